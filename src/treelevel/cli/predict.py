"""`treelevel predict`."""

import atexit
import gc
from pathlib import Path
from typing import Annotated, Any

import typer

from treelevel.cli.assignments import parse_settings
from treelevel.cli.options import Jobs, ModelFile, OutputFile, check_output, split_names
from treelevel.errors import InputError


def predict(
    model: ModelFile,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table, or an LHE or ROOT file.")],
    output: OutputFile,
    inputs: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="A table's columns, if named other than the model's."),
    ] = None,
    keep_inputs: Annotated[
        bool, typer.Option("--keep-inputs", help="Write the model's inputs before its outputs.")
    ] = False,
    std: Annotated[
        bool, typer.Option("--std", help="Add a surrogate's error on each output, as NAME_std.")
    ] = False,
    at: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE",
            help="Evaluate the polynomial at these coefficients or couplings. Repeatable.",
        ),
    ] = None,
    tree: Annotated[str | None, typer.Option(help="The tree to read in a ROOT file.")] = None,
    jobs: Jobs = None,
) -> None:
    """Apply a model to a table or an event file.

    The output has one row for each input row or event, in order. Its suffix picks the format:
    .csv, .tsv, .txt, .dat, .parquet, .npy, .npz or .root. A surrogate gives its outputs. An EFT
    model gives the monomial coefficients of dσ(θ)/dσ(SM), as cHW, cHW*cHW, ..., and with --at
    also their sum at that point, as ratio.
    """
    import treelevel as tl
    from treelevel.jit import skip_extensions
    from treelevel.tables import write_table

    skip_extensions()
    # The collection at exit takes a tenth of a small prediction. Commands that run the user's
    # code need it, to flush the files that this left open.
    atexit.register(gc.freeze)
    check_output(output, model, file)
    point = parse_settings(at, "--at")
    estimator = tl.load(model)
    estimator.n_jobs = jobs
    if estimator.kind == "surrogate":
        surrogate = estimator.at(point) if point else estimator
        given, columns = _amplitudes(surrogate, file, inputs, std)
    elif std:
        raise InputError(f"{model}: --std needs a surrogate, and this is a {estimator.kind}")
    else:
        given, columns = _ratios(estimator, file, inputs, point, tree)
    if keep_inputs:
        if shared := [name for name in given if name in columns]:
            raise InputError(f"{model}: {shared[0]!r} names an input and an output")
        columns = {**given, **columns}
    if output.suffix.lower() == ".root":
        from treelevel.events.root import write_root

        write_root(output, columns)
    else:
        write_table(output, columns)
    print(f"Wrote {len(next(iter(columns.values()))):,} rows to {output}")


def _amplitudes(surrogate: Any, file: Path, inputs: str | None, std: bool) -> tuple[Any, Any]:
    from treelevel.tables import read_table

    model, table = surrogate.model_, read_table(file)
    X = table.numbers(table.input_columns(model.domain.names, split_names(inputs or "")))
    with table.locate():
        columns = dict(zip(model.output_names, model.predict(X, surrogate.n_jobs).T, strict=True))
        if std:
            names = [f"{name}_std" for name in model.output_names]
            columns.update(zip(names, model.predict_std(X).T, strict=True))
    return dict(zip(model.domain.names, X.T, strict=True)), columns


def _ratios(
    estimator: Any, file: Path, inputs: str | None, point: dict[str, Any], tree: str | None
) -> tuple[Any, Any]:
    from treelevel.events.reading import event_features, is_event_file
    from treelevel.polynomial import label, monomials_at
    from treelevel.tables import read_table

    names, definitions, selected = estimator.feature_names_, estimator.feature_definitions_, {}
    if not inputs and (definitions or is_event_file(file)):
        frame = event_features(file, definitions or names, tree=tree, n_jobs=estimator.n_jobs)
        X = frame[list(names)].to_numpy()
        if "selected" in frame and "selected" not in names:
            selected["selected"] = frame["selected"].to_numpy()
    else:
        table = read_table(file)
        X = table.numbers(table.input_columns(names, split_names(inputs or "")), allow_missing=True)
    monomials, terms = monomials_at(estimator.terms_, point), estimator.predict(X)
    columns = dict(zip(map(label, estimator.terms_), terms.T, strict=True))
    if point:
        columns["ratio"] = 1 + terms @ monomials
    return dict(zip(names, X.T, strict=True)), {**columns, **selected}
