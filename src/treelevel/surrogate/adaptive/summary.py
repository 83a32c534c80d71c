"""The outcome of adaptive training, as a record and in words."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from treelevel.amplitudes.base import Amplitude
from treelevel.model import Model
from treelevel.surrogate.adaptive.checking import Check, holes
from treelevel.surrogate.adaptive.judging import relative_noise
from treelevel.surrogate.adaptive.refinement import Refiner
from treelevel.surrogate.validation import Comparison

# The tolerance does not count as met if more of the check points than this miss it through noise.
_MAX_NOISY_SHARE = 0.05
_OUTLIER_NOISES = 100
_ROUNDING = 1e-9
# A check point this many times worse than all training points shows something that they missed.
SURPRISE = 30.0


def record(
    refiner: Refiner, checked: Check, tolerance: float | None, finished: bool
) -> dict[str, Any]:
    """What a model's `training_` says about the run. "cells" is what an extension needs."""
    evaluator, target, chart = refiner.evaluator, refiner.target, refiner.chart
    amplitude, leaves = evaluator.amplitude, refiner.leaves
    failing = np.concatenate([holes(cell, refiner.sample) for cell in leaves])
    estimate = max(cell.error for cell in leaves)
    loose = [feature.X for feature in refiner.features if feature.plane is None]
    errors = np.where(checked.noisy, 0.0, checked.errors)
    if errors.max(initial=0) > SURPRISE * max(refiner.goal, *(cell.worst for cell in leaves)):
        loose.append(checked.points.X[errors.argmax()])
    met = None
    if tolerance is not None:
        above = checked.errors > tolerance
        met = bool(
            len(above)
            and not np.any(above & ~checked.noisy)
            and above.mean() <= _MAX_NOISY_SHARE
            and estimate <= tolerance
            and not len(failing)
            and not loose
        )
    centre = (np.array(chart.low) + chart.high) / 2
    found = [
        chart.points(np.where(np.arange(len(centre)) == axis, position, centre)[None])[0]
        for axis, position in refiner.cusps[len(chart.cusps) :]
    ]
    names = amplitude.domain.names
    noise = max(relative_noise(cell, refiner.sample) for cell in leaves)
    points = refiner.sample + checked.points
    stands_out = points.scatter.max() > max(
        _OUTLIER_NOISES * noise, tolerance or estimate, _ROUNDING
    )
    return {
        "method": "adaptive",
        "n_calls": evaluator.n_calls,
        "n_failed": evaluator.n_failed,
        "last_error": evaluator.last_error,
        "tolerance": tolerance,
        "tolerance_met": met,
        "budget_spent": not finished,
        "n_checks": len(checked.errors),
        "check_error": checked.errors.max(initial=0),
        "leave_one_out_error": estimate,
        "noise": noise,
        "outlier": dict(zip(names, points.X[points.scatter.argmax()], strict=True))
        if stands_out
        else None,
        "narrow_feature": dict(zip(names, loose[0], strict=True)) if loose else None,
        "failing_region": dict(zip(names, failing[len(failing) // 2], strict=True))
        if len(failing)
        else None,
        "thresholds_found": [dict(zip(names, point, strict=True)) for point in found],
        "floors": {n: f for n, f in zip(amplitude.piece_names, target.floors, strict=True) if f},
        "cells": {
            "identity": amplitude.identity,
            "low": chart.low,
            "high": chart.high,
            "cusps": refiner.cusps,
            "signs": target.signs,
            "floors": target.floors,
            "poles": len(refiner.poles.resonances),
            "peaked_reference": bool(refiner.poles.divisor),
        },
    }


def validation(
    model: Model, checked: Check, amplitude: Amplitude, where: str
) -> dict[str, Any] | None:
    """A model's `validation_`."""
    X = checked.points.X
    if not len(X):
        return None
    exact = amplitude.outputs(X, checked.points.pieces)
    comparison = Comparison(model.output_names, model.predict(X), exact, std=model.predict_std(X))
    return comparison.figures(f"fresh check points{where}")


def _point(values: Mapping[str, float]) -> str:
    return ", ".join(f"{name} = {value:.12g}" for name, value in values.items())


def is_in_doubt(training: Mapping[str, Any]) -> bool:
    """Whether the `verdict` must be a warning."""
    flaws = training.get("failing_region") or training.get("narrow_feature")
    return bool(flaws) or training.get("tolerance_met") is False


def verdict(training: Mapping[str, Any]) -> str:
    """Whether the tolerance was met and, if not, why."""
    worst = (
        f"the worst of {training['n_checks']:,} fresh check points is off by "
        f"{training['check_error']:.1e}, and the worst training point, when left out, by "
        f"{training['leave_one_out_error']:.1e}"
    )
    if training["tolerance"] is None:
        text = f"{worst[0].upper()}{worst[1:]}."
    elif training["tolerance_met"]:
        text = f"The tolerance {training['tolerance']:g} was met: {worst}."
        if training["check_error"] > training["tolerance"]:
            text += " The few check points that miss it have noisy exact values."
    else:
        text = f"The tolerance {training['tolerance']:g} was NOT met: {worst}."
        if training["noise"] > training["tolerance"] / 4:
            text += f" The amplitude's own noise is up to {training['noise']:.1e}."
        if training["budget_spent"]:
            text += f" The budget of {training['max_calls']:,} calls is spent."
    if training.get("outlier"):
        text += (
            f" The value at {_point(training['outlier'])} is a numerical fault: points right "
            "beside it do not repeat it. It was left out."
        )
    if training.get("narrow_feature"):
        text += (
            f" There is a narrow peak or a step at {_point(training['narrow_feature'])}, which the "
            "leaves may not follow. Declare it as a resonance, or make it lie at one value of an "
            "input and allow more calls."
        )
    if training["failing_region"]:
        text += (
            f" The amplitude fails throughout a region around {_point(training['failing_region'])};"
            " values there are extrapolated, and their stated error is 100%."
        )
    return text


def describe_training(training: Mapping[str, Any]) -> str:
    """A model's `training_` as lines for a terminal."""
    size = "1 leaf."
    if training["n_leaves"] > 1:
        size = (
            f"{training['n_leaves']:,} leaves. "
            f"The largest jump between two leaves is {training['largest_jump']:.1e}."
        )
    lines = [f"{training['n_calls']:,} exact calls, {size}"]
    if training["n_failed"]:
        cause = training["last_error"] and f" The last error was {training['last_error']}"
        lines.append(f"{training['n_failed']:,} calls failed and were left out.{cause}")
    lines += [
        f"Found a threshold or a narrow peak through {_point(at)}."
        for at in training["thresholds_found"]
    ]
    lines += [
        f"{name} reaches zero, so its errors are relative to √({name}² + {floor:.3g}²)."
        for name, floor in training["floors"].items()
    ]
    return "\n".join([*lines, verdict(training)])
