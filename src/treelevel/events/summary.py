"""What `eft inspect` finds out about some events."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from treelevel.errors import TreelevelWarning
from treelevel.events.analysis import read_analysis
from treelevel.events.layouts import Problem
from treelevel.events.morphing import OpenTermsError
from treelevel.events.options import ReadOptions
from treelevel.events.sample import Sample
from treelevel.polynomial import label


def inspect_events(
    files: Any, options: ReadOptions, n_jobs: int | None = None, executor: Any = None
) -> dict[str, Any]:
    """The cross-section polynomial, features and problems of event files or an analysis.

    Where the points leave terms open, those are listed, and the rest describes a linear fit.
    """
    open_terms, problems = [], []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TreelevelWarning)  # they are in the result
        try:
            analysis = read_analysis(files, options, n_jobs=n_jobs, executor=executor)
        except OpenTermsError as error:
            open_terms, problems = [label(term) for term in error.terms], [str(error)]
            try:
                linear = replace(options, order=1)
                analysis = read_analysis(files, linear, n_jobs=n_jobs, executor=executor)
            except OpenTermsError:
                raise error from None
    whole = analysis.combined()
    if not whole.sigma_sm_pb > 0:
        problems.append(f"the SM cross section is {whole.sigma_sm_pb:g} pb, so ratios to it fail")
    if not analysis.terms:
        problems.append("there are no EFT weights; these events can only serve as a background")
    problems += [note for note in analysis.notes if isinstance(note, Problem)]
    definitions = analysis.feature_definitions or {}
    return {
        **_describe(whole),
        "open_terms": open_terms,
        "features": definitions.get("features", {}),
        "objects": definitions.get("objects", {}),
        "shorthands": definitions.get("shorthands", {}),
        "selection": definitions.get("selection"),
        "control_regions": analysis.control_regions,
        "samples": [
            {"name": s.name, "channel": s.channel, **_describe(s)} for s in analysis.samples
        ],
        "problems": problems,
        "notes": [note for note in analysis.notes if not isinstance(note, Problem)],
    }


def _describe(sample: Sample) -> dict[str, Any]:
    weights = sample.weights
    labels = [label(term) for term in weights.terms]
    sigma, totals = weights.totals()
    ratios = totals / (sigma or np.nan)
    # The error of a ratio of two sums over the same events, one column at a time to save memory.
    errors = [
        np.linalg.norm(w - r * weights.sm) for w, r in zip(weights.monomials.T, ratios, strict=True)
    ]
    return {
        "n_events": len(sample),
        "coefficients": weights.coefficients,
        "order": weights.order,
        "sigma_sm_pb": sigma,
        "terms": dict(zip(labels, ratios.tolist(), strict=True)),
        "term_errors": dict(
            zip(labels, np.divide(errors, abs(sigma) or np.nan).tolist(), strict=True)
        ),
        "effective_events": sigma**2 / (weights.sm @ weights.sm or np.nan),
        "negative_fraction": float(np.mean(weights.sm < 0)),
        "variations": list(sample.variations),
        "systematics": list(sample.systematics),
        **(vars(sample.origin) if sample.origin else {}),
    }
