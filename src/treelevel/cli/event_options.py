"""The arguments and options by which every `eft` command reads events."""

import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from treelevel.cli.assignments import parse_settings
from treelevel.cli.options import split_names
from treelevel.errors import InputError
from treelevel.events.options import ReadOptions

__all__ = ["EventFiles", "ReadOptions", "with_read_options"]

EventFiles = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...",
        help="LHE, ROOT, Parquet or CSV files of one process, or one analysis file (TOML).",
    ),
]


def _named(texts: list[str]) -> dict[str, str]:
    """NAME=EXPRESSION pairs. A bare expression is its own name, and a,b,c are three columns."""
    pairs: list[tuple[str, str]] = []
    for text in texts:
        if match := re.fullmatch(r"\s*(\w+)\s*=(?!=)(.*)", text, re.DOTALL):
            pairs.append((match[1], match[2].strip()))
        else:
            bare = split_names(text) if re.fullmatch(r"[\w\s,]*", text) else [text.strip()]
            pairs += [(name, name) for name in bare]
    if len(dict(pairs)) < len(set(pairs)):
        raise InputError(f"one name is defined twice in {texts}")
    return dict(pairs)


def _numbers(text: str) -> dict[str, float]:
    return parse_settings(split_names(text), "the entry")


def _option(kind: Any, flags: str, metavar: str, text: str, convert: Any = None) -> tuple[Any, Any]:
    option = typer.Option(*flags.split(), metavar=metavar, help=text)
    return Annotated[kind | None, option], convert or (lambda value: value)


# By field of ReadOptions: the annotation, and how its value is converted.
_WEIGHT_OPTIONS = {
    "order": _option(int, "--order", "N", "Highest power of the coefficients. Default: 2."),
    "coefficients": _option(
        str, "--coefficients", "A,B", "Keep these coefficients; the others are zero.", split_names
    ),
    "card": _option(
        Path, "--card", "FILE", "Reweight card, or the LHE file whose header names the weights."
    ),
    "param_card": _option(
        Path, "--param-card", "FILE", "Param card with the names and the generation point."
    ),
    "generation_point": _option(
        str, "--generation-point", "A=X,B=Y", "Where the events were generated.", _numbers
    ),
    "stored_coefficients": _option(
        str, "--stored-coefficients", "A,B", "The names for p_C, in stored order.", split_names
    ),
    "tolerance": _option(
        float, "--tolerance", "X", "Largest relative residual. Default: by stored precision."
    ),
    "tree": _option(str, "--tree", "NAME", "The tree to read in a ROOT file."),
    "weight_column": _option(str, "--weight-column", "NAME", "The column of nominal weights."),
    "normalization": _option(
        str,
        "--normalization",
        "mean|sum|total",
        "The cross section is each file's mean weight, its sum, or the total of all files.",
    ),
    "cross_section_pb": _option(
        float, "--cross-section", "PB", "Cross section of the nominal weights, before selection."
    ),
    "k_factor": _option(float, "--k-factor", "K", "A factor on all weights."),
    "selection": _option(str, "--select", "EXPR", "Keep the events for which this is true."),
    "theory": _option(
        str, "--theory", "scale,pdf", "Make nuisance parameters of these weights.", split_names
    ),
}
_FEATURE_OPTIONS = {
    "objects": _option(
        list[str], "--object", "NAME=EXPR", "Name a four-vector. Repeatable.", _named
    ),
    "features": _option(
        list[str],
        "--feature --features",
        "NAME=EXPR",
        "A feature, in place of the defaults. Repeatable.",
        _named,
    ),
    "smearing": _option(
        str, "--smear", "jets=0.1,leptons=0.02", "Relative resolutions for LHE particles.", _numbers
    ),
}


def with_read_options(command: Any = None, /, *, features: bool = True) -> Any:
    """Give a command these options in place of its parameter `reading: ReadOptions`."""
    if command is None:
        return functools.partial(with_read_options, features=features)
    return _with_options(command, _WEIGHT_OPTIONS | (_FEATURE_OPTIONS if features else {}))


def _with_options(command: Callable[..., Any], options: dict[str, tuple[Any, Any]]) -> Any:
    @functools.wraps(command)
    def run(**arguments: Any) -> Any:
        given = {name: arguments.pop(f"read_{name}") for name in options}
        stated = {name: options[name][1](v) for name, v in given.items() if v not in (None, [])}
        return command(**arguments, reading=ReadOptions(**stated))

    own = [p for name, p in inspect.signature(command).parameters.items() if name != "reading"]
    keyword = inspect.Parameter.KEYWORD_ONLY
    added = [
        inspect.Parameter(f"read_{name}", keyword, default=None, annotation=annotation)
        for name, (annotation, _) in options.items()
    ]
    run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
    return run
