"""The `treelevel` command. Its modules import numerics only when they run."""

import importlib
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

import treelevel
from treelevel.errors import InputError, MissingExtraError

# group: {module: its commands}
_COMMANDS = {
    "": {
        "demo": ["demo"],
        "info": ["info"],
        "predict": ["predict"],
        "export": ["export"],
        "generate": ["generate"],
    },
    "amp": {"amp_fit": ["fit", "validate"], "amp_train": ["train"], "amp_paper": ["paper"]},
    "eft": {"eft_inspect": ["inspect"], "eft_train": ["train"], "eft_limits": ["limits"]},
}
_HELP = {
    "": "Amplitude surrogates and Boosted Information Trees for LHC physics.",
    "amp": "Train and check surrogates for slow amplitudes.",
    "eft": "From reweighted events to limits on Wilson coefficients.",
}


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"treelevel {treelevel.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def build_app() -> typer.Typer:
    """All commands."""
    apps = {}
    for group, modules in _COMMANDS.items():
        app = apps[group] = typer.Typer(
            help=_HELP[group],
            no_args_is_help=True,
            add_completion=False,
            pretty_exceptions_enable=False,
            rich_markup_mode=None,
            context_settings={"help_option_names": ["-h", "--help"]},
        )
        for module, commands in modules.items():
            for command in commands:
                function = getattr(importlib.import_module(f"{__name__}.{module}"), command)
                # Left alone, the list of commands would cut each summary short.
                app.command(short_help=function.__doc__.partition("\n")[0])(function)
        if group:
            apps[""].add_typer(app, name=group)
    apps[""].callback()(_root)
    return apps[""]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Bad input ends in one message and status 2."""
    # Batch systems end a job with SIGTERM. As after Ctrl-C, save progress and leave no part file.
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: print(f"warning: {text}", file=sys.stderr)
            build_app()(args=arguments, prog_name="treelevel")
    except (InputError, MissingExtraError) as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        _fail("out of memory; use fewer events or points, or ask for more memory")
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _fail(message: str) -> None:
    print(f"error: {message}", file=sys.stderr)
    raise SystemExit(2)
