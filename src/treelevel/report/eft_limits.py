"""The limits in a report: intervals, scans, contours, energy cuts and the Fisher information."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from treelevel.inference.contour import Contour
from treelevel.inference.experiment import window
from treelevel.inference.results import Limits, describe
from treelevel.inference.scan import Scan
from treelevel.inference.settings import LEVELS
from treelevel.report.page import COLOURS, Report, new_figure, plain, plot_style

_COLOURS = {
    "observed": "black",
    "expected": COLOURS[0],
    "rate_only": COLOURS[1],
    "observed_profiled": COLOURS[2],
    "expected_profiled": COLOURS[4],
}
_LINES: dict[int, Any] = {68: "--", 95: "-"}
_INVALID: dict[str, Any] = {"facecolor": "0.9", "edgecolor": "0.7", "hatch": "//", "linewidth": 0}
_SCAN_TOP = 9.0


def panels(count: int, size: tuple[float, float] = (3.5, 3.0)) -> tuple[Figure, list[Any]]:
    """A figure with `count` axes in rows of three, or of four if there are many."""
    columns = 2 if count == 4 else min(count, 3 if count <= 9 else 4)
    figure, grid = new_figure(math.ceil(count / columns), columns, size=size, squeeze=False)
    for unused in grid.flat[count:]:
        unused.remove()
    for axes in grid.flat[:count]:
        axes.xaxis.set_major_locator(MaxNLocator(5))
    return figure, list(grid.flat[:count])


@plot_style()
def add_limits(report: Report, limits: Limits) -> None:
    """The intervals, with their scans and contours."""
    report.section("Limits")
    report.text(f"{limits.summary()} Other coefficients are zero unless they are profiled.")
    for note in limits.notes:
        report.text(note, warning=True)
    for level in LEVELS[::-1]:
        report.table(*limits.table(level))
    caption = (
        "The test statistic. A 95% interval ends where it crosses the dotted critical value of "
        "its colour. The bars show the 68% (thick) and 95% (thin) intervals within this range."
    )
    report.figure(scan_figure(limits), "scans", caption)
    if limits.contours["expected"]:
        others = "profiled" if limits.profiled else "at zero"
        caption = f"Confidence regions, with the other coefficients {others}. The cross is the SM."
        report.figure(_contour_figure(limits), "contours", caption)
    if limits.below:
        caption = f"95% intervals from the events with {limits.energy} below a cut."
        report.figure(_energy_figure(limits), "energy_cuts", caption)


@plot_style()
def add_details(report: Report, limits: Limits) -> None:
    """The Fisher information, the yields, the nuisances and the simulation's statistics."""
    fisher, experiment = limits.fisher, limits.experiment
    report.section("Fisher information")
    report.text("At the SM, from the linear terms, with the statistical error of the data alone.")
    errors = ["flat" if math.isinf(error) else error for error in fisher.errors]
    rows = zip(fisher.names, fisher.eigenvalues, errors, strict=True)
    report.table(["direction", "eigenvalue", "standard deviation"], rows)
    names = fisher.coefficients
    report.table(["", *names], ([n, *row] for n, row in zip(names, fisher.matrix, strict=True)))

    report.section("Samples")
    if experiment.simulation.learned.cross_fitted:
        report.text("These events trained the model, so each goes to the fold that never saw it.")
    samples: list[Sequence[Any]] = [
        [
            part.sample.channel,
            part.sample.name,
            f"{len(part.sample):,}",
            part.scale * part.sample.sigma_sm_pb,
            ", ".join(part.sample.systematics) or "none",
        ]
        for part in experiment.simulation.parts
    ]
    samples += [[name, "observed", "", n, ""] for name, n in limits.observed_counts().items()]
    report.table(["channel", "sample", "simulated", "events", "nuisances"], samples)
    report.text(
        "How the simulated events share each expected 95% limit. The last column is the variance "
        "of the statistic from the simulation over that from the data."
    )
    report.table(
        ["coefficient", "limit", "effective events", "largest share", "variance ratio"],
        (
            [
                name,
                at.value,
                f"{at.effective_events:,.0f}",
                f"{at.largest_share:.1%}",
                at.variance_ratio,
            ]
            for name in limits.coefficients
            for at in limits.influences[name]
        ),
    )


@plot_style()
def scan_figure(limits: Limits) -> Figure:
    """One panel for each coefficient, with every kind of scan."""
    figure, grid = panels(len(limits.coefficients), (3.5, 3.3))
    for axes, name in zip(grid, limits.coefficients, strict=True):
        scans = {kind: limits.scans[kind][name] for kind in limits.kinds}
        low, high = _range(scans)
        for row, (kind, scan) in enumerate(scans.items(), start=1):
            colour = _COLOURS[kind]
            x = np.union1d(np.linspace(low, high, 200), scan.values)
            x = x[(x >= low) & (x <= high)]
            axes.plot(x, np.interp(x, scan.values, np.sqrt(scan.t)) ** 2, color=colour)
            near = np.where(scan.t < _SCAN_TOP, scan.critical[-1], np.nan)
            axes.plot(scan.values, near, ":", color=colour, linewidth=1)
            for level, width in zip(LEVELS, (5, 1.6), strict=True):
                ends = np.clip(np.reshape(scan.intervals(level), (-1, 2)), low, high)
                axes.hlines([-0.5 * row] * len(ends), *ends.T, color=colour, linewidth=width)
        for start, stop in np.clip(np.reshape(scans["expected"].invalid, (-1, 2)), low, high):
            axes.axvspan(start, stop, **_INVALID)
        axes.axhline(0, color="0.6", linewidth=0.6)
        axes.set(xlim=(low, high), ylim=(-0.5 * len(scans) - 0.6, _SCAN_TOP), xlabel=plain(name))
        axes.set(ylabel=r"$-2\,\Delta \ln L$", yticks=range(0, int(_SCAN_TOP), 2))
    handles: list[Any] = [
        Line2D([], [], color=_COLOURS[k], label=describe(k)) for k in limits.kinds
    ]
    if any(scan.invalid for scan in limits.scans["expected"].values()):
        handles.append(Patch(label="invalid", **_INVALID))
    return _labelled(figure, handles, limits)


def _range(scans: dict[str, Scan]) -> tuple[float, float]:
    """Wide enough for the rate-only interval too, unless that would dwarf the others."""
    low, high = window([scan for kind, scan in scans.items() if kind != "rate_only"])
    wider = window(list(scans.values()))
    return max(wider[0], low - (high - low) / 3), min(wider[1], high + (high - low) / 3)


def _contour_figure(limits: Limits) -> Figure:
    pairs = list(limits.contours["expected"])
    figure, grid = panels(len(pairs), (3.5, 3.3))
    for axes, pair in zip(grid, pairs, strict=True):
        for kind, contours in limits.contours.items():
            _draw_contour(axes, contours[pair], _COLOURS[kind], filled=kind == "expected")
        axes.plot(0, 0, "+", color="black", markersize=9)
        axes.set(xlabel=plain(pair[0]), ylabel=plain(pair[1]))
    handles: list[Any] = [
        Line2D([], [], color=_COLOURS[kind], linestyle=_LINES[level], label=f"{kind} {level}%")
        for kind in limits.contours
        for level in LEVELS
    ]
    if not all(contour.valid.all() for contour in limits.contours["expected"].values()):
        handles.append(Patch(label="invalid", **_INVALID))
    return _labelled(figure, handles, limits)


def _draw_contour(axes: Any, contour: Contour, colour: str, filled: bool) -> None:
    x, y = contour.x, contour.y
    for level in LEVELS:
        if filled:
            axes.contourf(x, y, contour.excess(level), [-1e9, 0], colors=colour, alpha=0.2)
        for line in contour.lines(level):
            axes.plot(*line.T, color=colour, linestyle=_LINES[level])
    if not contour.valid.all():
        axes.contourf(x, y, ~contour.valid, [0.01, 2], colors=_INVALID["facecolor"], hatches=["//"])


def _energy_figure(limits: Limits) -> Figure:
    figure, grid = panels(len(limits.coefficients), (3.5, 3.3))
    steps, kinds = [*limits.below.values(), limits.scans], list(limits.contours)
    for axes, name in zip(grid, limits.coefficients, strict=True):
        low, high = window([step[kind][name] for step in steps for kind in kinds])
        for place, step in enumerate(steps):
            for kind, width in zip(kinds, (10, 1.6), strict=False):
                ends = np.clip(np.reshape(step[kind][name].intervals(95), (-1, 2)), low, high)
                axes.vlines([place] * len(ends), *ends.T, color=_COLOURS[kind], linewidth=width)
        axes.axhline(0, color="0.6", linewidth=0.6)
        axes.set_xticks(range(len(steps)), [*(f"{cut:g}" for cut in limits.below), "none"])
        axes.tick_params(axis="x", which="minor", bottom=False, top=False)
        axes.set(xlim=(-0.5, len(steps) - 0.5), ylim=(low, high), ylabel=plain(name))
        axes.set_xlabel(f"upper cut on {plain(limits.energy)}")
    handles = [Line2D([], [], color=_COLOURS[kind], label=f"{kind} 95%") for kind in kinds]
    return _labelled(figure, handles, limits)


def _labelled(figure: Figure, handles: Sequence[Any], limits: Limits) -> Figure:
    columns = min(len(handles), 2 * round(figure.get_figwidth() / 3.5))
    figure.legend(handles=handles, loc="outside upper center", ncols=columns)
    for axes in figure.axes:
        axes.set_title(rf"{limits.experiment.lumi:g} fb$^{{-1}}$", loc="right", fontsize=10)
    if limits.data is None:
        figure.axes[0].set_title("Simulation", loc="left", style="italic", fontsize=10)
    return figure
