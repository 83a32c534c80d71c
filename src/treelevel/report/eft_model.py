"""A learned likelihood ratio in a report: against the truth, and how it was trained."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from treelevel.inference.diagnostics import Curve, coefficient_curves
from treelevel.inference.experiment import Experiment
from treelevel.polynomial import label
from treelevel.report.eft_limits import panels
from treelevel.report.page import COLOURS, Report, new_figure, plain, plot_style

_MOST_TERMS = 12
_MOST_FEATURES = 15


@plot_style()
def add_model(report: Report, experiment: Experiment) -> None:
    """Coefficient functions, calibration, loss curves and feature importance."""
    simulation, model = experiment.simulation, experiment.model
    report.section("The learned ratio")
    terms = simulation.basis.terms[1:]
    if len(terms) > _MOST_TERMS:
        count, terms = len(terms), [term for term in terms if len(set(term)) == 1][:_MOST_TERMS]
        report.text(f"The plots show {len(terms)} of the {count} terms.")
    labels = [plain(label(term)) for term in terms]
    functions, calibrations = zip(*coefficient_curves(simulation, terms), strict=True)
    report.figure(
        _function_figure(labels, functions),
        "coefficient_functions",
        "Each term of dσ(θ)/dσ(SM) along the feature that it depends on most. The points are "
        "sums of true weights, from events that the model has not seen.",
    )
    report.figure(
        _calibration_figure(labels, calibrations),
        "calibration",
        "The true coefficient in bins of the learned one. A departure from the diagonal costs "
        "sensitivity; the Neyman construction keeps the coverage.",
    )
    slopes = [
        [channel, label(term), slope]
        for channel, values in simulation.learned.slopes.items()
        for term, slope in zip(simulation.basis.terms, values, strict=True)
        if term in terms and slope not in (0, 1)
    ]
    if slopes:
        report.text("These terms were rescaled to match the true weights, also in the plots.")
        report.table(["channel", "term", "factor"], slopes)
    if hasattr(model, "loss_curves_"):
        caption = "The loss, averaged over the terms, and each feature's share in the model."
        report.figure(_training_figure(model), "training", caption)


def _function_figure(labels: list[str], curves: tuple[Curve, ...]) -> Figure:
    figure, grid = panels(len(curves), (3.3, 2.6))
    for axes, name, curve in zip(grid, labels, curves, strict=True):
        centres = (curve.edges[1:] + curve.edges[:-1]) / 2
        axes.stairs(curve.learned, curve.edges, baseline=None, label="learned", linewidth=1.6)
        axes.errorbar(centres, curve.true, curve.error, fmt="k.", linewidth=1, label="true")
        axes.set(xlabel=plain(curve.variable), ylabel=name, ylim=_limits(curve))
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def _calibration_figure(labels: list[str], curves: tuple[Curve, ...]) -> Figure:
    figure, grid = panels(len(curves), (3.3, 2.6))
    for axes, name, curve in zip(grid, labels, curves, strict=True):
        ends = _limits(curve)
        axes.plot(ends, ends, color=COLOURS[0])
        axes.errorbar(curve.learned, curve.true, curve.error, fmt="k.", linewidth=1)
        axes.set(xlabel=f"learned {name}", ylabel="true", xlim=ends, ylim=ends)
    return figure


def _limits(curve: Curve) -> tuple[float, float]:
    """A range in which a constant term looks constant, whatever its rounding."""
    values = np.concatenate([curve.learned, curve.true])
    low, high = np.nanmin(values), np.nanmax(values)
    margin = max(0.12 * (high - low), 0.05 * max(abs(low), abs(high))) or 1.0
    return low - margin, high + margin


def _training_figure(model: Any) -> Figure:
    figure, (loss, importance) = new_figure(1, 2)
    for name, values in model.loss_curves_.items():
        loss.plot(np.reshape(values, (len(values), -1)).mean(axis=1), label=name)
    loss.set(xlabel=getattr(model, "LOSS_STEP", "trees"), ylabel="loss")
    loss.legend()
    shares = np.asarray(model.feature_importances_)
    top = np.argsort(shares)[-_MOST_FEATURES:]
    names = model.feature_names_ or range(1, len(shares) + 1)
    importance.barh(range(len(top)), shares[top], tick_label=[plain(str(names[i])) for i in top])
    importance.tick_params(axis="y", which="both", left=False, right=False)
    importance.set_xlabel("feature importance")
    return figure
