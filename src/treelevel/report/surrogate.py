"""The report of a surrogate against known values."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from treelevel.report.page import COLOURS, Report, new_figure, plain, plot_style
from treelevel.surrogate import Comparison, Surrogate
from treelevel.surrogate.validation import Floats

_PLOTTED_OUTPUTS = 12
_BINS = 20
_SMALLEST_ERROR = 1e-16
_COLUMNS = {
    "median": ("median", ".1e"),
    "percentile_99": ("99th percentile", ".1e"),
    "worst": ("worst", ".1e"),
    "chi2": ("mean χ²", ".3g"),
    "coverage_68": ("in the 68% band", ".1%"),
    "coverage_95": ("in the 95% band", ".1%"),
}


@plot_style()
def add_validation(report: Report, surrogate: Surrogate, X: Floats, comparison: Comparison) -> None:
    """Error figures, their dependence on the inputs, pulls and integrals at the points X."""
    names = surrogate.domain_.names
    figures = comparison.figures("points")["outputs"]
    report.section("Relative error of the surrogate")
    report.text(f"{len(X):,} points. The domain is {surrogate.domain_}.")
    if comparison.relative_to_first:
        report.text(f"All errors are relative to {comparison.names[0]}.")
    keys = [key for key in _COLUMNS if any(key in values for values in figures.values())]
    report.table(
        ["output", *(_COLUMNS[key][0] for key in keys)],
        (
            [name, *(format(values[k], _COLUMNS[k][1]) if k in values else "" for k in keys)]
            for name, values in figures.items()
        ),
    )
    report.text(
        "The sum over the points is a Monte Carlo integral with the table's density. Its error "
        "is relative to the sum of the absolute values; the ± is the scatter from the finite "
        "number of points, which includes any noise in the table."
    )
    report.table(
        ["output", "error on the integral"],
        ([name, f"{v['integral']:+.1e} ± {v['integral_std']:.1e}"] for name, v in figures.items()),
    )
    if len(figures) > _PLOTTED_OUTPUTS:
        report.text(f"The plots show the first {_PLOTTED_OUTPUTS} of {len(figures)} outputs.")
    for j, name in enumerate(comparison.names[:_PLOTTED_OUTPUTS]):
        if len(figures) > 1:
            report.section(name)
        errors = np.maximum(np.abs(comparison.errors[:, j]), _SMALLEST_ERROR)
        pulls = None if comparison.pulls is None else comparison.pulls[:, j]
        unit = "own error" if comparison.sigma is None else "and the table's errors together"
        report.figure(
            _overview(X, names, errors, pulls),
            f"errors_{j}_{name}",
            f"The relative error of {name}."
            + ("" if pulls is None else f" Pulls are in units of the surrogate's {unit}."),
        )
        report.figure(
            _profiles(X, names, errors, comparison.predicted[:, j], comparison.exact[:, j]),
            f"profiles_{j}_{name}",
            f"The error of {name} in bins of each input: of single points, and of the bin's sum.",
        )
        worst = np.argsort(-errors)[:5]
        rows = np.column_stack(
            [X[worst], comparison.exact[worst, j], comparison.predicted[worst, j]]
        )
        report.text(f"The points at which {name} is furthest off:")
        report.table(
            [*names, "known", "surrogate", "error"],
            (
                [*(f"{v:.8g}" for v in row), f"{e:.1e}"]
                for row, e in zip(rows, errors[worst], strict=True)
            ),
        )


def _overview(X: Floats, names: Sequence[str], errors: Floats, pulls: Floats | None) -> Figure:
    panels = 1 + (len(names) > 1) + (pulls is not None)
    figure, grid = new_figure(1, panels, size=(4.2, 3.5), squeeze=False)
    axes = list(grid[0])
    shares = np.geomspace(1, 1 / len(errors), 200)
    axes[0].loglog(np.quantile(errors, 1 - shares), shares)
    axes[0].set(xlabel="relative error", ylabel="share of points above it")
    if len(names) > 1:
        image = axes[1].hexbin(
            X[:, 0],
            X[:, 1],
            errors,
            gridsize=int(np.clip(np.sqrt(len(X)) / 3, 5, 40)),
            reduce_C_function=np.max,
            norm=LogNorm(),
            linewidths=0.2,
        )
        figure.colorbar(image, label="largest relative error")
        axes[1].set(xlabel=plain(names[0]), ylabel=plain(names[1]))
    if pulls is not None:
        _draw_pulls(axes[-1], pulls)
    return figure


def _draw_pulls(axes: Axes, pulls: Floats) -> None:
    axes.hist(
        pulls.clip(-4.99, 4.99),
        40,
        range=(-5, 5),
        density=True,
        histtype="step",
        label="pulls (overflow in end bins)",
    )
    x = np.linspace(-5, 5, 200)
    axes.plot(x, np.exp(-x * x / 2) / np.sqrt(2 * np.pi), color=COLOURS[3], label="unit Gaussian")
    axes.set(xlabel="pull", ylabel="density", xlim=(-5, 5), ylim=(0, 1.3 * axes.get_ylim()[1]))
    axes.legend(loc="upper right")


def _profiles(
    X: Floats, names: Sequence[str], errors: Floats, predicted: Floats, exact: Floats
) -> Figure:
    columns = min(len(names), 3)
    figure, grid = new_figure(-(-len(names) // columns), columns, size=(4.2, 3.3), squeeze=False)
    for axes in grid.flat[len(names) :]:
        axes.remove()
    for axes, name, x in zip(grid.flat, names, X.T, strict=False):
        logarithmic = x.min() > 0 and x.max() > 100 * x.min()
        scaled = np.log(x) if logarithmic else x
        edges = np.histogram_bin_edges(scaled, _BINS)
        bins = np.digitize(scaled, edges[1:-1])
        curves = np.full((3, _BINS), np.nan)
        for b in np.unique(bins):
            rows = bins == b
            total = abs((predicted[rows] - exact[rows]).sum()) / (abs(exact[rows]).sum() or 1.0)
            curves[:, b] = errors[rows].max(), np.median(errors[rows]), max(total, _SMALLEST_ERROR)
        for curve, label in zip(curves, ("worst", "median", "sum"), strict=True):
            axes.stairs(curve, np.exp(edges) if logarithmic else edges, baseline=None, label=label)
        axes.set(xlabel=plain(name), ylabel="relative error", yscale="log")
        axes.set_xscale("log" if logarithmic else "linear")
    figure.legend(*grid.flat[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure
