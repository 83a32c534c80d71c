"""The outcome of adaptive training, in words."""

from collections.abc import Mapping
from typing import Any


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
    else:
        text = f"The tolerance {training['tolerance']:g} was NOT met: {worst}."
        if training["noise"] > training["tolerance"] / 4:
            text += f" The amplitude's own noise is up to {training['noise']:.1e}."
        if training["budget_spent"]:
            text += f" The budget of {training['max_calls']:,} calls is spent."
    if training["failing_region"]:
        text += (
            f" The amplitude fails throughout a region around {_point(training['failing_region'])};"
            " values there are extrapolated, and their stated error is 100%."
        )
    return text


def describe_training(training: Mapping[str, Any]) -> str:
    """A model's `training_` as lines for a terminal."""
    lines = [
        f"{training['n_calls']:,} exact calls, {training['n_leaves']:,} leaves. "
        f"The largest jump between two leaves is {training['largest_jump']:.1e}."
    ]
    if training["n_failed"]:
        cause = training["last_error"] and f" The last error was {training['last_error']}"
        lines.append(f"{training['n_failed']:,} calls failed and were left out.{cause}")
    lines += [f"Found a threshold through {_point(at)}." for at in training["thresholds_found"]]
    lines += [
        f"{name} reaches zero, so its errors are relative to √({name}² + {floor:.3g}²)."
        for name, floor in training["floors"].items()
    ]
    return "\n".join([*lines, verdict(training)])
