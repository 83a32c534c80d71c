"""From fitted polynomials to the leaves of a model: values with bounds, and their error."""

import functools
from collections.abc import Sequence

import numpy as np

from treelevel.surrogate.regression import Polynomial, Values
from treelevel.surrogate.terms import Prior, Terms, basis, term_keys
from treelevel.surrogate.validation import Floats
from treelevel.trees.forest import Leaf

# A leaf's box reaches this share of its rows' extent beyond them. Further out it is constant.
_REACH = 0.3
# The mean of log|x| for a standard Gaussian x is −0.635.
_LOG_PULL = 0.635


def max_terms(n_axes: int) -> int:
    """The size of a leaf, which trades the cost of a prediction against the number of leaves."""
    return (24, 100, 250, 450, 700)[min(n_axes, 5) - 1]


def leaf_box(u: Floats, cell: Floats) -> Floats:
    """(2, axes): the part of the cell that is within reach of the rows u."""
    low, high = u.min(axis=0), u.max(axis=0)
    reach = _REACH * (high - low)
    return np.array([np.clip(cell[0], low - reach, low), np.clip(cell[1], high, high + reach)])


def unit_box(u: Floats, box: Floats) -> Floats:
    """u mapped from the box to [−1, 1]^d."""
    width = box[1] - box[0]
    scale = np.divide(2.0, width, out=np.zeros_like(width), where=width > 0)
    return np.clip((u - 0.5 * (box[0] + box[1])) * scale, -1, 1)


@functools.cache
def _probes(n_axes: int) -> tuple[Floats, Terms]:
    """Points that fill the unit box and touch its faces, and the terms of an error polynomial."""
    count = min(max_terms(n_axes) // 4 + 6, 90)
    points = np.random.default_rng(0).uniform(-1.15, 1.15, (6 * count, n_axes)).clip(-1, 1)
    prior = Prior.initial(n_axes, 1.0).with_best_terms(count, np.full(n_axes, 12), 1e-300)
    return points, prior.terms


def make_leaves(
    t: Floats, box: Floats, values: Sequence[Values], fits: Sequence[Polynomial]
) -> tuple[Leaf, Leaf]:
    """The leaf of the outputs, and that of the logarithm of their standard deviation."""
    probes, error_terms = _probes(t.shape[1])
    rows = slice(None, None, 1 + len(t) // 2000)
    at_rows, at_probes = basis(t[rows], error_terms), basis(probes, error_terms)
    bounds, kept, error_fits, error_bounds = [], [], [], []
    for output, fit in zip(values, fits, strict=True):
        predicted, std = fit.at(probes)
        bounds.append(_bounds(output.z - fit.residuals, predicted, std))
        # Together, the terms that are dropped add a few per cent to the error.
        needed = np.abs(fit.coefficients) > 0.03 * np.sqrt(fit.model_variance.min())
        needed[0] = True
        kept.append((fit.prior.terms[needed], fit.coefficients[needed]))
        coefficients, limits = _error_polynomial(fit, rows, at_rows, at_probes, np.log(std))
        error_fits.append((error_terms, coefficients))
        error_bounds.append(limits)
    return _leaf(box, kept, bounds), _leaf(box, error_fits, error_bounds)


def _bounds(fitted: Floats, predicted: Floats, std: Floats) -> tuple[float, float]:
    """The range at the rows and at the probes that the rows determine well, with some room."""
    known = np.concatenate([fitted, predicted[std < 0.03 * np.ptp(fitted)]])
    room = 0.15 * np.ptp(known)
    return known.min() - room, known.max() + room


def _error_polynomial(
    fit: Polynomial, rows: slice, at_rows: Floats, at_probes: Floats, probed: Floats
) -> tuple[Floats, tuple[float, float]]:
    """The posterior's log standard deviation, corrected by the errors that were really made."""
    model, table = fit.model_variance[rows], fit.table_variance[rows]
    # Rows weigh as much as probes, however many there are.
    weight = at_probes.shape[1] / at_rows.shape[1]
    ridge = np.eye(len(at_rows))
    ridge[0, 0] = 1e-3
    posterior = np.linalg.solve(
        weight * at_rows @ at_rows.T + at_probes @ at_probes.T + 1e-3 * ridge,
        weight * at_rows @ (0.5 * np.log(model)) + at_probes @ probed,
    )
    # A row tells of the model's error as far as that, and not the table's, makes up its variance.
    smooth = np.exp(2 * posterior @ at_rows)
    share = smooth / (smooth + table)
    pulls = 0.5 * np.log(fit.errors[rows] ** 2 / (smooth + table) + 1e-4) + _LOG_PULL
    weighted = at_rows * share
    ridge[0, 0] = 0.3
    correction = np.linalg.solve(weighted @ weighted.T + 10 * ridge, weighted @ (share * pulls))
    coefficients = posterior + correction
    reached = np.concatenate([coefficients @ at_rows, coefficients @ at_probes])
    # An error needs few digits, and zeros compress.
    return np.round(coefficients * 256) / 256, (reached.min(), reached.max())


def _leaf(
    box: Floats, outputs: Sequence[tuple[Terms, Floats]], bounds: Sequence[tuple[float, float]]
) -> Leaf:
    """One leaf from each output's own terms. In sorted order they are quickest to evaluate."""
    terms = np.concatenate([own for own, _ in outputs])
    keys, first = np.unique(term_keys(terms), return_index=True)
    coefficients = np.zeros((len(keys), len(outputs)))
    for column, (own, values) in zip(coefficients.T, outputs, strict=True):
        column[np.searchsorted(keys, term_keys(own))] = values
    floor, ceiling = np.transpose(bounds)
    return Leaf(coefficients, np.arange(box.shape[1]), *box, terms[first], floor, ceiling)
