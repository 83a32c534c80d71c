"""`treelevel amp train`."""

from pathlib import Path
from typing import Annotated

import typer

from treelevel.cli.assignments import parse_ranges, parse_settings
from treelevel.cli.options import Cluster, Jobs, OutputFile, Seed, check_output, split_names
from treelevel.errors import InputError

POINTS_NEEDED_STATUS = 3


def train(
    source: Annotated[
        str,
        typer.Argument(
            help="ggzz; package.module:function; 'openloops:21 21 -> 23 23'; or round-trip:FOLDER "
            "for a program that runs elsewhere (exits with status 3 while it needs values)."
        ),
    ],
    output: OutputFile,
    max_calls: Annotated[
        int | None,
        typer.Option(help="The budget of exact calls. Default: 10000, or 200000 with a tolerance."),
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="Stop when no relative error is above this.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME=VALUE",
            help="A parameter of the amplitude, such as sqrt_s_max=14000, offshell=true or "
            "terms=true. Repeat it for several.",
        ),
    ] = None,
    process: Annotated[
        str | None, typer.Option(help="The 2→2 phase space of a function: a name or a TOML file.")
    ] = None,
    ranges: Annotated[
        list[str] | None,
        typer.Option(
            "--range", metavar="NAME=LOW:HIGH", help="In place of --process: one for each input."
        ),
    ] = None,
    outputs: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="What a function returns; 'accuracy' is its own error."),
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(metavar="MODULE:FUNCTION", help="Learn the ratio to this cheap function."),
    ] = None,
    extend: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="Keep this model, and train only the added region."),
    ] = None,
    store: Annotated[
        Path | None,
        typer.Option(help="Where evaluations are kept. Default: beside the model, *.evaluations."),
    ] = None,
    code_version: Annotated[
        str | None, typer.Option(help="Ties stored values to this, not to the function's code.")
    ] = None,
    table: Annotated[
        Path | None, typer.Option(help="Also write the exact values to this table.")
    ] = None,
    method: Annotated[
        str, typer.Option(help="adaptive, or paper: XGBoost on --max-calls uniform points.")
    ] = "adaptive",
    regions: Annotated[int, typer.Option(help="1 or 10, for --method paper.")] = 1,
    cluster: Cluster = None,
    seed: Seed = 0,
    jobs: Jobs = None,
) -> None:
    """Train a surrogate on a live amplitude, at points of its own choice.

    Every evaluation is stored as it arrives. If a run stops, the same command goes on from there.
    """
    import treelevel
    from treelevel.amplitudes.round_trip import PointsNeeded
    from treelevel.amplitudes.sources import import_name, open_amplitude
    from treelevel.surrogate.adaptive import describe_training
    from treelevel.surrogate.validation import describe
    from treelevel.tables import is_table, write_table

    store = store or output.with_name(f"{output.name}.evaluations")
    files = [path.resolve() for path in (output, store, table) if path]
    if len(set(files)) < len(files):
        raise InputError("the model, the store and the table need a file each")
    for path in filter(None, (output, table)):
        check_output(path, extend or "", process or "")
    if table and not is_table(table):
        raise InputError(f"{table}: cannot tell the format; end the name in .csv or .parquet")
    if process and ranges:
        raise InputError("give either --process or --range")
    amplitude = open_amplitude(
        source,
        parse_settings(settings, "--set"),
        process or parse_ranges(ranges, "--range") or None,
        split_names(outputs) if outputs else None,
        code_version,
    )
    try:
        surrogate = treelevel.Surrogate.from_amplitude(
            amplitude,
            max_calls=max_calls,
            tolerance=tolerance,
            reference=reference and import_name(reference),
            extend=extend and treelevel.load(extend),
            store=store,
            executor=cluster,
            method=method,
            n_regions=regions,
            random_state=seed,
            n_jobs=jobs,
        )
    except PointsNeeded as request:
        print(request)
        raise typer.Exit(POINTS_NEEDED_STATUS) from None
    surrogate.save(output)
    if surrogate.validation_:
        print(describe(surrogate.validation_))
    if method == "adaptive":
        print(describe_training(surrogate.training_))
    print(f"Wrote {output} ({output.stat().st_size / 1e3:,.0f} kB); evaluations are in {store}.")
    if table:
        write_table(table, surrogate.evaluations_)
