"""Figs. 2–5 and Table II of Bishara and Montull, for every method of a study."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from treelevel.report.page import COLOURS, Report, new_figure, plot_style
from treelevel.surrogate.paper.methods import METHODS
from treelevel.surrogate.paper.regions import ANGLE_EDGES, SQRT_S_EDGE
from treelevel.surrogate.paper.study import ERROR_LEVELS, Result, Study

Results = Mapping[str, Sequence[Result]]

HEADER = (
    *("Method", "Exact calls", "Best bin", "Worst bin", "Median point", "99%", "Worst point"),
    *("Predict [µs]", "Train [s]", "Size [MB]"),
)
# The paper's Table II, with its percentages as fractions.
_PUBLISHED = (
    ("Published, one region", "1,500,000", "8e-06", "4e-03", "", "", "", "20", "254", "2.6"),
    ("Published, ten regions", "1,500,000", "6e-07", "7e-04", "", "", "", "10", "1374", "22"),
)
_CAPTIONS = {
    "Fig. 2": "The error of the sum of |M|² in each bin.",
    "Fig. 3": "The error of the sum of |M|² in each bin of √ŝ.",
    "Fig. 4": "Points beyond an error. A method with none has no marker.",
    "Fig. 5": "The time to predict one point of a batch, and to train.",
}
_SQRT_S = r"$\sqrt{\hat s}$ [GeV]"
_COLOUR = dict(zip(METHODS, COLOURS, strict=False))


def table_two(results: Results) -> list[Sequence[str]]:
    """The published rows, then each method at the full size."""
    rows: list[Sequence[str]] = list(_PUBLISHED)
    for name, (*_, result) in results.items():
        bins = np.abs(result.bin_errors)
        errors = np.nanmin(bins), np.nanmax(bins), result.median, result.percentile_99, result.worst
        costs = 1e6 * result.predict_seconds, result.train_seconds, result.size_bytes / 1e6
        cells = [*(f"{error:.1e}" for error in errors), *(f"{cost:.3g}" for cost in costs)]
        rows.append([METHODS[name].title, f"{result.n_calls:,}", *cells])
    return rows


def add_study(report: Report, study: Study, results: Results) -> None:
    report.text(
        "gg → ZZ up to 3 TeV with pT > 1 GeV, as in Bishara and Montull, Phys. Rev. D 107, "
        f"L071901. Each method has at most {study.n_train:,} exact calls (paper: 1,500,000) and is "
        f"tested on {study.n_test:,} fresh points (paper: 15,000,000). Errors are fractions."
    )
    report.section("Table II")
    report.table(HEADER, table_two(results))
    report.text("Times are CPU times. The published ones are from the authors' machine.")
    with plot_style():
        figures = _bins(study, results), _energy(study, results), _shares(results), _times(results)
    for (title, caption), figure in zip(_CAPTIONS.items(), figures, strict=True):
        report.section(title)
        report.figure(figure, title.lower().replace(". ", ""), caption)


def _bins(study: Study, results: Results) -> Figure:
    columns = min(len(results), 4)
    rows = -(-len(results) // columns)
    figure, axes = new_figure(rows, columns, size=(3.2, 2.9), sharey=True, squeeze=False)
    scale = LogNorm(1e-11, 1e-1, clip=True)
    for ax, (name, (*_, result)) in zip(axes.flat, results.items(), strict=False):
        errors = np.abs(result.bin_errors)
        mesh = ax.pcolormesh(*study.edges, errors.T, norm=scale, cmap="turbo")
        ax.set(xlabel=_SQRT_S, title=f"{METHODS[name].title}\nworst bin {np.nanmax(errors):.1e}")
        if name == "ten-region":
            ax.axvline(SQRT_S_EDGE, color="0.3", linestyle="--", linewidth=0.8)
            for edge in ANGLE_EDGES:
                ax.axhline(edge, color="0.3", linestyle="--", linewidth=0.8)
    for ax in axes.flat[len(results) :]:
        ax.remove()
    for ax in axes[:, 0]:
        ax.set_ylabel(r"$\cos\theta$")
    figure.colorbar(mesh, ax=figure.axes, label="|relative error| of the bin")
    return figure


def _energy(study: Study, results: Results) -> Figure:
    figure, ax = new_figure(size=(8, 4.2))
    for name, (*_, result) in results.items():
        style = {"color": _COLOUR[name], "label": METHODS[name].title, "linewidth": 1.6}
        ax.stairs(np.abs(result.energy_errors), study.edges[0], baseline=None, **style)
    ax.set(xlabel=_SQRT_S, ylabel="|relative error|", yscale="log")
    figure.legend(loc="outside right upper")
    return figure


def _scan(results: Results, panels: Mapping[str, Mapping[str, Sequence[float]]]) -> Figure:
    """For each label of a y axis, each method's values against its number of exact calls."""
    figure, axes = new_figure(1, len(panels), size=(4.0, 4.2))
    for ax, (label, curves) in zip(axes, panels.items(), strict=True):
        for name, values in curves.items():
            calls = [result.n_calls for result in results[name]]
            shown = np.where(np.array(values) > 0, values, np.nan)
            ax.plot(calls, shown, "o-", color=_COLOUR[name], label=METHODS[name].title)
        ax.set(xlabel="Exact calls", ylabel=label, xscale="log")
        ax.tick_params(axis="x", which="minor", labelbottom=False)
        if any(max(values) > 0 for values in curves.values()):
            ax.set_yscale("log")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def _shares(results: Results) -> Figure:
    panels = {
        f"Points with error > {level:.0%} [%]": {
            name: [100 * result.shares_above[i] for result in scan]
            for name, scan in results.items()
        }
        for i, level in enumerate(ERROR_LEVELS)
    }
    return _scan(results, panels)


def _times(results: Results) -> Figure:
    fields = {"Prediction [s per point]": "predict_seconds", "Training [s]": "train_seconds"}
    panels = {
        label: {name: [getattr(result, field) for result in scan] for name, scan in results.items()}
        for label, field in fields.items()
    }
    return _scan(results, panels)
