"""`treelevel amp fit` and `treelevel amp validate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from treelevel.cli.assignments import parse_ranges
from treelevel.cli.options import (
    Jobs,
    ModelFile,
    OutputFile,
    OutputFolder,
    Seed,
    check_output,
    split_names,
)
from treelevel.errors import InputError

if TYPE_CHECKING:
    from treelevel.tables import Table

TableFile = Annotated[
    Path, typer.Argument(metavar="TABLE", help="CSV, whitespace columns, Parquet, .npy or .npz.")
]
Errors = Annotated[
    str, typer.Option(metavar="COLUMNS", help="The absolute error of each target, if it is noisy.")
]
Relative = Annotated[
    bool, typer.Option("--relative", help="The --error columns hold relative errors.")
]


def fit(
    file: TableFile,
    inputs: Annotated[str, typer.Option(metavar="A,B", help="The columns of the variables.")],
    target: Annotated[str, typer.Option(metavar="COLUMNS", help="The column or columns to fit.")],
    output: OutputFile,
    error: Errors = "",
    relative: Relative = False,
    process: Annotated[
        str | None,
        typer.Option(help="Known 2→2 kinematics: a name such as ggzz or gghh, or a TOML file."),
    ] = None,
    ranges: Annotated[
        list[str] | None,
        typer.Option(
            "--range",
            metavar="NAME=LOW:HIGH",
            help="The domain of an input. Default: the table's range, slightly widened.",
        ),
    ] = None,
    method: Annotated[
        str,
        typer.Option(help="auto (by validation), trees, gaussian, network, or paper (XGBoost)."),
    ] = "auto",
    tolerance: Annotated[
        float, typer.Option(help="The relative error at which the tree stops refining.")
    ] = 1e-8,
    regions: Annotated[int, typer.Option(help="1 or 10, for --method paper.")] = 1,
    seed: Seed = 0,
    jobs: Jobs = None,
) -> None:
    """Fit a surrogate to a table of values.

    In a table without a header, give columns by number, as in --inputs 1,2 --target 3 --error 4,
    or name all of them in that order.
    """
    from treelevel.amplitudes.catalogue import load_process
    from treelevel.surrogate import Surrogate
    from treelevel.surrogate.validation import describe
    from treelevel.tables import read_table

    check_output(output, file, process or file)
    surrogate = Surrogate(
        method=method,
        process=None if process is None else load_process(process),
        domain=parse_ranges(ranges, "--range") if ranges else None,
        tolerance=tolerance,
        n_regions=regions,
        random_state=seed,
        n_jobs=jobs,
    )
    table = read_table(file)
    names = [table.named(split_names(text)) for text in (inputs, target, error)]
    X, y, sigma = _read(table, names[0], names[1], names[2], relative)
    with table.locate():
        surrogate.fit(
            dict(zip(names[0], X.T, strict=True)), dict(zip(names[1], y.T, strict=True)), sigma
        )
    surrogate.training_["errors"] = {"columns": names[2], "relative": relative}
    surrogate.save(output)
    print(f"Fitted {len(X):,} rows with the method {surrogate.training_['method']!r}.")
    print(f"Domain: {surrogate.domain_}")
    if surrogate.validation_:
        print(describe(surrogate.validation_))
    print(f"Wrote {output} ({output.stat().st_size / 1000:,.1f} kB)")


def validate(
    model: ModelFile,
    file: TableFile,
    output: OutputFolder,
    inputs: Annotated[
        str, typer.Option(metavar="A,B", help="The model's inputs. Default: their own names.")
    ] = "",
    target: Annotated[
        str, typer.Option(metavar="COLUMNS", help="The exact values. Default: the outputs' names.")
    ] = "",
    error: Errors = "",
    relative: Relative = False,
    skip_outside: Annotated[
        bool, typer.Option("--skip-outside", help="Count rows outside the domain, and go on.")
    ] = False,
    jobs: Jobs = None,
) -> None:
    """Compare a surrogate with known values: errors, pulls and the error on an integral.

    Writes report.html, its plots as PDF, and validation.json. Use rows that did not train the
    model. Error columns that the fit used are used again, if the table has them.
    """
    import treelevel
    from treelevel.files import write_json
    from treelevel.report.page import Report
    from treelevel.report.surrogate import add_validation
    from treelevel.surrogate import Surrogate
    from treelevel.surrogate.validation import describe
    from treelevel.tables import read_table

    surrogate = treelevel.load(model)
    if not isinstance(surrogate, Surrogate):
        raise InputError(f"{model}: is not a surrogate, but a {type(surrogate).__name__}")
    surrogate.n_jobs, domain = jobs, surrogate.domain_
    table = read_table(file)
    columns = _stated(inputs, domain.names, "--inputs")
    targets = _stated(target, surrogate.model_.output_names, "--target")
    errors, fitted = split_names(error), surrogate.training_.get("errors")
    if not errors and fitted and _has(table, [*columns, *targets, *fitted["columns"]]):
        errors, relative = fitted["columns"], fitted["relative"]
    X, y, sigma = _read(table, columns, targets, errors, relative, "; see --inputs and --target")

    inside = domain.contains(X)
    with table.locate():
        if not (skip_outside and inside.any()):
            domain.check(X)
        comparison = surrogate.compare(
            X[inside], y[inside], None if sigma is None else sigma[inside]
        )
    figures = comparison.figures(f"rows of {file.name}") | {"n_outside": int((~inside).sum())}
    report = Report(f"{model.name} against {file.name}")
    if figures["n_outside"]:
        notice = f"{figures['n_outside']:,} of {len(X):,} rows are outside the domain and left out."
        report.text(notice, warning=True)
        print(notice)
    add_validation(report, surrogate, X[inside], comparison)
    page = report.write(output)
    write_json(output, {"validation.json": figures})
    print(describe(figures))
    print(f"Wrote {page}")


def _stated(text: str, names: Sequence[str], option: str) -> Sequence[str]:
    stated = split_names(text) or names
    if len(stated) != len(names):
        raise InputError(f"{option} must name one column for each of {', '.join(names)}")
    return stated


def _in_order(table: Table, names: Sequence[str]) -> bool:
    """Whether the names stand for all columns of a table without a header, in their order."""
    numbered = any(name.isdecimal() for name in names)
    return not table.has_header and not numbered and len(names) == len(table.names)


def _has(table: Table, names: Sequence[str]) -> bool:
    return _in_order(table, names) or names[-1].casefold() in map(str.casefold, table.names)


def _read(
    table: Table,
    inputs: Sequence[str],
    targets: Sequence[str],
    errors: Sequence[str],
    relative: bool,
    hint: str = "",
) -> tuple[Any, Any, Any]:
    """X, y and the absolute errors or None."""
    from treelevel.tables import find_columns

    if not inputs or not targets:
        raise InputError("--inputs and --target must each name at least one column")
    if errors and len(errors) != len(targets):
        raise InputError(f"--error must name one column for each of {', '.join(targets)}")
    if relative and not errors:
        raise InputError("--relative needs --error")
    names = [*inputs, *targets, *errors]
    if _in_order(table, names):
        names = table.names
    try:
        places = find_columns(table.names, table.named(names))
    except InputError as problem:
        numbered = "" if table.has_header else " (the table has no header, so they are numbered)"
        raise InputError(f"{table.path}: {problem}{numbered}{hint}") from problem
    d, k = len(inputs), len(targets)
    # Several targets may share one error column.
    for i, place in enumerate(places):
        if place in places[: min(i, d + k)]:
            raise InputError(f"{table.path}: the column {table.names[place]!r} is named twice")
    values = table.numbers(names)
    y, sigma = values[:, d : d + k], values[:, d + k :]
    return values[:, :d], y, (sigma * abs(y) if relative else sigma) if errors else None
