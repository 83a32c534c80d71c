"""`treelevel eft inspect`."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import typer

from treelevel.cli.event_options import EventFiles, ReadOptions, with_read_options
from treelevel.cli.options import Cluster, Jobs
from treelevel.files import to_json

_MOST_POINTS = 30


@with_read_options
def inspect(
    files: EventFiles,
    reading: ReadOptions,
    as_json: Annotated[bool, typer.Option("--json", help="Print everything as JSON.")] = False,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Show the coefficients, points, cross-section polynomial, features and problems of events."""
    from treelevel.events.summary import inspect_events
    from treelevel.jit import skip_extensions

    skip_extensions()
    summary = inspect_events(files, reading, jobs, cluster)
    print(to_json(summary) if as_json else "\n".join(_lines(summary)))


def _lines(summary: dict[str, Any]) -> Iterator[str]:
    for sample in summary["samples"]:
        title = f"Sample {sample['name']}, channel {sample['channel']}"
        control = " (control region)" * (sample["channel"] in summary["control_regions"])
        yield from [title + control] if len(summary["samples"]) > 1 else []
        yield from _sample_lines(sample)
        yield ""
    if len(summary["samples"]) == 1:
        yield from _point_lines(summary["samples"][0]["points"])
    if summary["terms"]:
        linear = ", from a linear fit" if summary["open_terms"] else ""
        sigma = f"{summary['sigma_sm_pb']:.6g} pb"
        yield f"Terms of sigma / sigma_SM{linear}, with sigma_SM = {sigma}:"
        width = max(map(len, summary["terms"]))
        for name, value in summary["terms"].items():
            yield f"  {name:<{width}}  {value:>12.6g} +- {summary['term_errors'][name]:.2g}"
        yield ""
    yield from _field("Open terms", summary["open_terms"])
    yield from _field("Features", summary["features"])
    yield from _field("Selection", [summary["selection"]] if summary["selection"] else [])
    for label, key in (("Note", "notes"), ("Problem", "problems")):
        for text in summary[key]:
            yield from _field(label, [text])


def _sample_lines(sample: dict[str, Any]) -> Iterator[str]:
    yield from _field("Files", sample["files"])
    events = f"{sample['n_events']:,}"
    if sample["n_events"] != sample["n_read"]:
        events += f" selected of {sample['n_read']:,}"
    weights = (
        f"{sample['effective_events']:,.0f} effective, {sample['negative_fraction']:.1%} negative"
    )
    yield from _field("Events", [f"{events} (SM weights: {weights})"])
    yield from _field("SM", [f"{sample['sigma_sm_pb']:.6g} pb"])
    yield from _field("Coefficients", sample["coefficients"] or ["none"])
    if sample["generation_point"]:
        yield from _field("Generated at", [_point(sample["generation_point"])])
    if sample["residual"]:
        yield from _field(
            "Residual", [f"{sample['residual']:.1e} (allowed {sample['tolerance']:.1e})"]
        )
    variations = sample["variations"]
    more = [f"... ({len(variations)} in all)"] if len(variations) > 10 else []
    yield from _field("Variations", [*variations[:10], *more])
    yield from _field("Systematics", sample["systematics"])


def _point_lines(points: list[dict[str, float]]) -> Iterator[str]:
    if points:
        shown = f", of which the first {_MOST_POINTS}" if len(points) > _MOST_POINTS else ""
        yield f"{len(points)} reweighting points{shown}:"
        yield from (f"  {_point(point)}" for point in points[:_MOST_POINTS])
        yield ""


def _point(point: dict[str, float]) -> str:
    from treelevel.events.morphing import describe_point

    return describe_point(point)


def _field(label: str, values: Iterable[str]) -> list[str]:
    text, head = ", ".join(values), f"{label:<14}"
    return textwrap.wrap(
        text,
        100,
        initial_indent=head,
        subsequent_indent=" " * len(head),
        break_on_hyphens=False,
        break_long_words=False,
    )
