"""`treelevel generate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from treelevel.cli.assignments import parse_settings
from treelevel.cli.options import Cluster, Jobs, ModelFile, check_output, split_names
from treelevel.errors import InputError


def _cut(text: str, unit: str = "GEV") -> Any:
    return typer.Option(metavar=unit, help=f"Cut: {text}. Default: the model's domain.")


def generate(
    model: ModelFile,
    events: Annotated[int, typer.Option("--events", "-n", min=1, help="The number of events.")],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help="The LHE file to write; gzipped if it ends in .gz."),
    ],
    energy: Annotated[
        float, typer.Option(metavar="GEV", help="The pp collision energy.")
    ] = 13000.0,
    scale: Annotated[
        str,
        typer.Option(
            metavar="GEV",
            help="The factorisation and renormalisation scale: a number, or a multiple of sqrt_s, "
            "ht (the sum of transverse masses) or pt, such as sqrt_s/2.",
        ),
    ] = "91.1876",
    renormalization_scale: Annotated[
        str | None, typer.Option(metavar="GEV", help="A separate scale for α_s, in the same form.")
    ] = None,
    alpha_s: Annotated[
        float | None,
        typer.Option(metavar="A", help="Fix α_s. Default: it runs as in the parton densities."),
    ] = None,
    pdf: Annotated[
        str,
        typer.Option(metavar="SET", help="An LHAPDF set: NAME, NAME/MEMBER, a folder or a file."),
    ] = "NNPDF31_lo_as_0118",
    sqrt_s_min: Annotated[float | None, _cut("the pair's lowest mass")] = None,
    sqrt_s_max: Annotated[float | None, _cut("the pair's highest mass")] = None,
    pt_min: Annotated[float | None, _cut("each particle's lowest pT")] = None,
    pt_max: Annotated[float | None, _cut("each particle's highest pT")] = None,
    rapidity_max: Annotated[float | None, _cut("each particle's highest |y|", "Y")] = None,
    mass_min: Annotated[float | None, _cut("each off-shell particle's lowest mass")] = None,
    mass_max: Annotated[float | None, _cut("each off-shell particle's highest mass")] = None,
    exact: Annotated[
        bool,
        typer.Option(
            "--exact",
            help="Unweight once more against the exact amplitude, to remove the model's errors.",
        ),
    ] = False,
    amplitude: Annotated[
        str | None,
        typer.Option(
            metavar="SOURCE",
            help="The exact amplitude, as for `amp train`; implies --exact. "
            "Default: the built-in one behind the model.",
        ),
    ] = None,
    parameters: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="NAME=VALUE", help="A parameter of the exact amplitude. Repeatable."
        ),
    ] = None,
    couplings: Annotated[
        str,
        typer.Option(
            metavar="POINT",
            show_default=False,
            help="For a polynomial in couplings: where to generate, as a=1,b=-2. Default: 0.",
        ),
    ] = "",
    reweight: Annotated[
        list[str] | None,
        typer.Option(
            metavar="POINT",
            help="A reweighting point, as dkappa_t=0.5. Repeatable. "
            "Default: points that determine the polynomial.",
        ),
    ] = None,
    process: Annotated[
        str | None,
        typer.Option(metavar="NAME|TOML", help="The process, for a model trained without one."),
    ] = None,
    quantity: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The output to use as |M|², such as one interference term."
        ),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(
            min=0,
            help="The same seed gives the same file. "
            "Default: a new one, which is printed and written in the header.",
        ),
    ] = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Write unweighted pp events from a 2→2 surrogate to an LHE file.

    The cuts default to the model's domain. Needs the extra 'hadronic'.
    """
    from treelevel.generate import Cuts, EventGenerator
    from treelevel.generate.summary import describe

    check_output(output, model, pdf, process or model)
    if (parameters or cluster) and not (exact or amplitude):
        raise InputError("--set and --cluster are for the exact amplitude, and so need --exact")
    generator = EventGenerator(
        model,
        energy=energy,
        scale=scale,
        renormalization_scale=renormalization_scale,
        alpha_s=alpha_s,
        pdf=pdf,
        cuts=Cuts(sqrt_s_min, sqrt_s_max, pt_min, pt_max, rapidity_max, mass_min, mass_max),
        exact=amplitude or exact,
        exact_parameters=parse_settings(parameters, "--set"),
        couplings=parse_settings(split_names(couplings), "--couplings"),
        reweight=[parse_settings(split_names(point), "--reweight") for point in reweight or []]
        or None,
        process=process,
        quantity=quantity,
        random_state=seed,
        n_jobs=jobs,
        executor=cluster,
    )
    print(describe(generator.settings), flush=True)
    print(describe(generator.write(output, events).results))
    print(f"Wrote {output}")
