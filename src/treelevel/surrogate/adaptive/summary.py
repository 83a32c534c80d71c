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


def record(
    refiner: Refiner, checked: Check, tolerance: float | None, finished: bool
) -> dict[str, Any]:
    """What a model's `training_` says about the run. "cells" is what an extension needs."""
    evaluator, target, chart = refiner.evaluator, refiner.target, refiner.chart
    amplitude, leaves = evaluator.amplitude, refiner.leaves
    failing = np.concatenate([holes(cell, refiner.sample) for cell in leaves])
    estimate = max(cell.error for cell in leaves)
    met = None
    if tolerance is not None:
        above = checked.errors > tolerance
        met = bool(
            len(above)
            and not np.any(above & ~checked.noisy)
            and above.mean() <= _MAX_NOISY_SHARE
            and estimate <= tolerance
            and not len(failing)
        )
    centre = (np.array(chart.low) + chart.high) / 2
    found = [
        chart.points(np.where(np.arange(len(centre)) == axis, position, centre)[None])[0]
        for axis, position in refiner.cusps[len(chart.cusps) :]
    ]
    names = amplitude.domain.names
    noise = max(relative_noise(cell, refiner.sample) for cell in leaves)
    points = refiner.sample + checked.points
    stands_out = points.scatter.max() > max(_OUTLIER_NOISES * noise, tolerance or estimate)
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
            f" The value at {_point(training['outlier'])} stands out from its neighbours and was "
            "taken for a numerical fault; if it lies on a narrow resonance, declare that."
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
    lines += [f"Found a threshold through {_point(at)}." for at in training["thresholds_found"]]
    lines += [
        f"{name} reaches zero, so its errors are relative to √({name}² + {floor:.3g}²)."
        for name, floor in training["floors"].items()
    ]
    return "\n".join([*lines, verdict(training)])
