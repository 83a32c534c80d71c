"""`treelevel amp paper`."""

from dataclasses import asdict
from typing import Annotated

import typer

from treelevel.cli.options import Jobs, OutputFolder, Seed, split_names


def paper(
    output: OutputFolder,
    quick: Annotated[
        bool,
        typer.Option(
            "--quick/--full",
            help="10,000 training and 200,000 test points, in about a minute; or the paper's 1.5 "
            "and 15 million, in about an hour.",
        ),
    ] = True,
    train: Annotated[int | None, typer.Option(help="Another number of training points.")] = None,
    test: Annotated[int | None, typer.Option(help="Another number of test points.")] = None,
    methods: Annotated[
        str,
        typer.Option(
            metavar="A,B",
            help="Some of one-region, ten-region, random-forest, network, spline, table, adaptive. "
            "Default: all.",
        ),
    ] = "",
    seed: Seed = 0,
    jobs: Jobs = None,
) -> None:
    """Redo Figs. 2-5 and Table II of Bishara and Montull, beside other methods and ours.

    Exact values and finished fits are kept in the folder, so a stopped run goes on where it was.
    """
    from treelevel.extras import require
    from treelevel.files import write_json
    from treelevel.report.page import Report
    from treelevel.report.paper import HEADER, add_study, table_two
    from treelevel.surrogate.paper.methods import METHODS
    from treelevel.surrogate.paper.study import PAPER_SIZE, QUICK_SIZE, Study

    for module in ("xgboost", "sklearn"):
        require(module, extra="paper")
    n_train, n_test = QUICK_SIZE if quick else PAPER_SIZE
    study = Study(
        n_train if train is None else train,
        n_test if test is None else test,
        folder=output / "work",
        seed=seed,
        n_jobs=jobs,
    )
    results = study.run(list(dict.fromkeys(split_names(methods) or METHODS)))
    scans = {name: [asdict(result) for result in scan] for name, scan in results.items()}
    sizes = {"n_train": study.n_train, "n_test": study.n_test, "seed": seed}
    write_json(output, {"results.json": {**sizes, "methods": scans}})
    report = Report("Machine learning amplitudes for faster event generation, redone")
    add_study(report, study, results)
    page = report.write(output)

    rows = [HEADER, *table_two(results)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *others in rows:
        print(first.ljust(widths[0]), *map(str.rjust, others, widths[1:], strict=True), sep="  ")
    print(f"Report: {page}")
