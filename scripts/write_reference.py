"""Write docs/commands.md and docs/api.md from the help texts and docstrings."""

import ast
import inspect
import sys
import textwrap
from pathlib import Path

import typer

import treelevel
from treelevel.cli import build_app

NOTICE = "<!-- Written by scripts/write_reference.py. -->"


def command_pages(command, path):
    if hasattr(command, "commands"):
        for name, subcommand in command.commands.items():
            yield from command_pages(subcommand, f"{path} {name}")
        return
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    usage = " ".join([path, *(argument_name(p) for p in arguments), "[OPTIONS]"])
    yield f"## {path}\n\n```\n{usage}\n```\n\n{inspect.cleandoc(command.help)}\n"
    yield "| | Default | Meaning |\n|---|---|---|"
    for p in command.params:
        if p in arguments:
            name = argument_name(p)
        else:
            name = f"{', '.join(p.opts + p.secondary_opts)} {p.metavar or ''}".strip()
        default = "required" if p.required else "" if p.default is None else p.default
        cells = (f"`{name}`", "" if default is False else str(default), p.help or "")
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
    yield ""


def argument_name(parameter):
    return parameter.metavar or parameter.name.upper()


def signature(function):
    """As the source has it, without annotations, so that it is the same in every Python."""
    arguments = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0].args
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    arguments.args = [a for a in arguments.args if a.arg not in ("self", "cls")]
    return f"({ast.unparse(arguments)})"


def api_page(name, item):
    call = ""
    if inspect.isfunction(item):
        call = signature(item)
    elif "__dataclass_fields__" in vars(item):
        call = f"({', '.join(inspect.signature(item).parameters)})"
    elif inspect.isfunction(item.__init__):
        call = signature(item.__init__)
    head = textwrap.fill(f"treelevel.{name}{call}", 96, subsequent_indent="    ")
    yield f"## {name}\n\n```\n{head}\n\n{inspect.getdoc(item)}\n```\n"
    for member in dir(item) if inspect.isclass(item) else ():
        value = inspect.getattr_static(item, member)
        function = next(
            (getattr(value, a) for a in ("__func__", "fget", "func") if hasattr(value, a)), value
        )
        if member[0] == "_" or not inspect.isfunction(function) or not function.__doc__:
            continue
        call = signature(function) if callable(getattr(item, member)) else ""
        yield f"- `{member}{call}`: {' '.join(inspect.getdoc(function).split())}"
    yield ""


def public_names():
    for module, prefix in ((treelevel, ""), (treelevel.amplitudes, "amplitudes.")):
        for name in sorted(module.__all__, key=str.lower):
            if not inspect.ismodule(item := getattr(module, name)):
                yield prefix + name, item


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[1] / "docs")
    introduction = (
        "Bad input ends a command with one message and status 2. Outputs appear whole or not at "
        "all.\nEnergies are in GeV and cross sections in pb.\n"
    )
    commands = command_pages(typer.main.get_command(build_app()), "treelevel")
    (folder / "commands.md").write_text(
        "\n".join([NOTICE, "# Commands\n", introduction, *commands])
    )
    names = [line for name, item in public_names() for line in api_page(name, item)]
    (folder / "api.md").write_text("\n".join([NOTICE, "# Python interface\n", *names]))
