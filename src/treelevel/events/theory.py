"""Nuisance parameters from the stored scale and PDF weights."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from treelevel.errors import InputError
from treelevel.events.layouts import Problem
from treelevel.events.sample import Sample, Systematic
from treelevel.events.variations import scale_name

_SCALES = {"mu_r": ((2, 1), (0.5, 1)), "mu_f": ((1, 2), (1, 0.5))}
_PDF_VARIANCE_KEPT = 0.99


def with_theory_systematics(samples: Sequence[Sample], theory: Sequence[str]) -> list[Sample]:
    """Add mu_r and mu_f for "scale", and pdf_1, pdf_2... for "pdf"."""
    samples = list(samples)
    for choice in theory:
        kind, _, errors = choice.partition(":")
        added = [_scales(s) for s in samples] if kind == "scale" else _pdfs(samples, errors)
        if not any(added):
            raise InputError(f"{kind} uncertainties were asked for, but no sample has such weights")
        for index, (sample, new) in enumerate(zip(samples, added, strict=True)):
            note = Problem(f"sample {sample.name!r} has no {kind} weights, so no such uncertainty")
            notes = sample.notes if new else (*sample.notes, note)
            samples[index] = replace(sample, systematics={**sample.systematics, **new}, notes=notes)
    return samples


def _scales(sample: Sample) -> dict[str, Systematic]:
    found = {}
    for nuisance, sides in _SCALES.items():
        names = [scale_name(*side) for side in sides]
        if all(name in sample.variations for name in names):
            found[nuisance] = Systematic(*(sample.variations[name] for name in names))
    return found


def _pdfs(samples: Sequence[Sample], errors: str) -> list[dict[str, Systematic]]:
    """The principal components of the members' shifts, in one basis for all samples.

    A rotation among independent unit Gaussians changes nothing, and a few components then carry
    nearly all of the events' variance.
    """
    shifts = [_member_shifts(sample, errors) for sample in samples]
    sizes = {shift.shape[1] for shift in shifts if shift is not None}
    if len(sizes) > 1:
        raise InputError("the samples have different PDF sets, whose members cannot be correlated")
    if not sizes:
        return [{} for _ in samples]
    covariance = sum(
        (shift.T * np.abs(sample.weights.sm)) @ shift / np.abs(sample.weights.sm).sum()
        for sample, shift in zip(samples, shifts, strict=True)
        if shift is not None and sample.weights.sm.any()
    )
    variances, directions = (part[..., ::-1] for part in np.linalg.eigh(covariance))
    count = 1 + int(np.searchsorted(np.cumsum(variances), _PDF_VARIANCE_KEPT * variances.sum()))

    def systematics(shift: np.ndarray) -> dict[str, Systematic]:
        components = directions[:, :count].T @ shift.T
        return {f"pdf_{i}": Systematic(1 + c, 1 - c) for i, c in enumerate(components, 1)}

    return [{} if shift is None else systematics(shift) for shift in shifts]


def _member_shifts(sample: Sample, errors: str) -> np.ndarray | None:
    """(events, parameters): each event's relative change at 1σ of each independent parameter."""
    names = [name for name in sample.variations if re.fullmatch(r"pdf[1-9]\d*", name)]
    if len(names) < 2:
        return None
    errors = errors or (sample.origin.pdf_errors if sample.origin else "")
    members = np.stack([sample.variations[name] for name in names], axis=1).astype(np.float64)
    central = np.asarray(sample.variations.get("pdf0", np.float64(1)))[..., None]
    members = np.divide(members, central, out=np.ones_like(members), where=central != 0)
    if errors == "replicas":
        return (members - members.mean(axis=1, keepdims=True)) / np.sqrt(len(names) - 1)
    if errors == "symmhessian":
        return members - 1
    if errors == "hessian" and len(names) % 2 == 0:
        return (members[:, 0::2] - members[:, 1::2]) / 2
    raise InputError(
        f"sample {sample.name!r} does not say how its {len(names)} PDF members combine; choose "
        "pdf:replicas, pdf:symmhessian, or pdf:hessian for members in pairs"
    )
