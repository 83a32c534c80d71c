"""`treelevel eft limits`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from treelevel.cli.event_options import EventFiles, ReadOptions, with_read_options
from treelevel.cli.options import Jobs, OutputFolder, Seed, split_names
from treelevel.errors import InputError


@with_read_options(features=False)
def limits(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model from `eft train`.")],
    files: EventFiles,
    lumi: Annotated[float, typer.Option(metavar="INVERSE_FB", help="Integrated luminosity.")],
    output: OutputFolder,
    data: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Observed events. Repeatable. Without it: blind."),
    ] = None,
    statistic: Annotated[
        str,
        typer.Option(
            metavar="unbinned|binned|rate", help="How to use the learned ratio, if at all."
        ),
    ] = "unbinned",
    bin_in: Annotated[
        list[str] | None,
        typer.Option(metavar="EXPR", help="Bin in this feature, not in the ratio. Repeatable."),
    ] = None,
    bins: Annotated[
        str | None,
        typer.Option(metavar="N|A,B,C", help="Bins in each channel, or the edges of one feature."),
    ] = None,
    linear: Annotated[bool, typer.Option("--linear", help="Keep only the linear terms.")] = False,
    profile: Annotated[
        bool, typer.Option("--profile", help="Add limits with the other coefficients profiled.")
    ] = False,
    contour: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B",
            help="Draw this pair, or 'none'. Repeatable. Default: all, for up to 5 coefficients.",
        ),
    ] = None,
    energy_cuts: Annotated[
        str | None,
        typer.Option(metavar="A,B,C", help="Repeat the limits below each of these energies."),
    ] = None,
    energy: Annotated[
        str, typer.Option(metavar="EXPR", help="The energy that --energy-cuts cuts on.")
    ] = "m_all",
    pyhf: Annotated[
        bool, typer.Option("--pyhf", help="Write the binned model as pyhf workspaces and patches.")
    ] = False,
    toys: Annotated[
        int, typer.Option(help="Pseudo-experiments at each end of an interval.")
    ] = 10_000,
    asymptotic: Annotated[
        bool, typer.Option("--asymptotic", help="Wilks' theorem: quick, but coverage is unsure.")
    ] = False,
    simulation_statistics: Annotated[
        bool, typer.Option(help="Count the statistical error of the simulation.")
    ] = True,
    report: Annotated[bool, typer.Option(help="Write report.html and plots/*.pdf.")] = True,
    seed: Seed = 0,
    jobs: Jobs = None,
    *,
    reading: ReadOptions,
) -> None:
    """Set intervals on Wilson coefficients, with contours and a report.

    FILE... is the simulation; it may be what trained the model. The intervals go to limits.json.
    """
    import treelevel as tl
    from treelevel.events.analysis import read_analysis, read_data
    from treelevel.inference.learned import require_ratio_model
    from treelevel.inference.settings import Settings

    if output.exists() and not output.is_dir():
        raise InputError(f"{output}: is a file; name a folder to write into")
    settings = Settings(
        statistic, bin_in or (), _bins(bins), linear, simulation_statistics, asymptotic, toys, seed
    )
    cuts = _numbers(energy_cuts or "", "--energy-cuts")
    pairs: Any = contour and [tuple(split_names(text)) for text in contour if text != "none"]
    estimator = tl.load(model)
    require_ratio_model(estimator, str(model))
    estimator.n_jobs = jobs
    names = list(estimator.feature_names_)
    needed = [*settings.features, *[energy] * bool(cuts)]
    analysis = read_analysis(
        files,
        reading,
        definitions=estimator.feature_definitions_ or names,
        extra_features={text: text for text in needed if text not in names},
        n_jobs=jobs,
    )
    result = tl.limits(
        estimator,
        analysis,
        lumi,
        read_data(data, analysis, tree=reading.tree, n_jobs=jobs) if data else None,
        profile=profile,
        contours=pairs if contour else None,
        energy_cuts=cuts,
        energy=energy,
        n_jobs=jobs,
        **vars(settings),
    )
    result.write(output)
    print(result)
    if pyhf:
        result.write_pyhf(output / "pyhf")
    if report:
        from treelevel.report.eft import write_limits_report

        write_limits_report(result, output)
    print(f"\nWrote {output / 'limits.json'}" + f" and {output / 'report.html'}" * report)


def _numbers(text: str, option: str) -> list[float]:
    try:
        return [float(item) for item in split_names(text)]
    except ValueError:
        raise InputError(f"{option} takes numbers with commas between; got {text!r}") from None


def _bins(text: str | None) -> int | list[float] | None:
    if text is None:
        return None
    return int(text) if text.isdecimal() else _numbers(text, "--bins")
