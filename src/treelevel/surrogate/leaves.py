"""From fitted polynomials to the leaves of a model: values with bounds, and their error."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treelevel.surrogate.coordinates import axes_at, extent
from treelevel.surrogate.guide import Guide
from treelevel.surrogate.regression import Polynomial, Values
from treelevel.surrogate.terms import Prior, Terms, basis
from treelevel.surrogate.validation import Floats
from treelevel.trees.forest import Leaf, Split, Tree

# A leaf's box reaches this share of its rows' extent beyond them. Further out it is constant.
# A fit is sure of itself where its error is below the share _SURE of its range. Exact rows need
# the stricter values: they let a polynomial be very confident just short of a singularity.
_REACH, _NOISY_REACH = 0.3, 1.0
_SURE, _NOISY_SURE = 1e-3, 0.05
# Bounds are this share of their range wider than what is known.
ROOM = 0.15
_STIFFNESS = 1e-4
_CONTRAST = 0.4
# In logarithms: the posterior of noisy rows takes its prior and its cuts for known, and is too
# narrow. Errors of exact rows when left out are a little larger than those of the full fit.
_OPTIMISM, _PESSIMISM = 0.08, 0.04
# The mean of log|x| for a standard Gaussian x is −0.635.
LOG_PULL = 0.635


def max_terms(n_axes: int) -> int:
    """The size of a leaf, which trades the cost of a prediction against the number of leaves."""
    return (24, 100, 250, 450, 700)[min(n_axes, 5) - 1]


def leaf_box(u: Floats, cell: Floats, noisy: bool) -> Floats:
    """(2, axes): the part of the cell that is within reach of the rows u."""
    low, high = extent(u)
    reach = (_NOISY_REACH if noisy else _REACH) * (high - low)
    return np.array([np.clip(cell[0], low - reach, low), np.clip(cell[1], high, high + reach)])


def unit_box(u: Floats, box: Floats) -> Floats:
    """u mapped from the box to [−1, 1]^d."""
    width = box[1] - box[0]
    scale = np.divide(2.0, width, out=np.zeros_like(width), where=width > 0)
    return ((np.asfortranarray(u) - 0.5 * (box[0] + box[1])) * scale).clip(-1, 1)


class Part(NamedTuple):
    """One output of a leaf."""

    terms: Terms
    coefficients: Floats
    floor: float = -np.inf
    ceiling: float = np.inf


class _Probes(NamedTuple):
    """Points that fill the unit box, a small basis, its values there and its mean curvature²."""

    points: Floats
    terms: Terms
    values: Floats
    stiffness: Floats


@functools.cache
def _probes(n_axes: int) -> _Probes:
    count = min(max_terms(n_axes) // 4 + 3, 90)
    # Clipping puts points on the faces and in the corners, where errors are largest.
    points = np.random.default_rng(0).uniform(-1.15, 1.15, (8 * count, n_axes)).clip(-1, 1)
    terms = Prior.initial(n_axes, 1.0).with_best_terms(count, np.full(n_axes, 12), 1e-300).terms
    stiffness, step = np.zeros((len(terms), len(terms))), 1e-3
    for a, b in itertools.product(step * np.eye(n_axes), repeat=2):
        corners = [basis(points + shift, terms) for shift in (a + b, a - b, b - a, -a - b)]
        curvature = (corners[0] - corners[1] - corners[2] + corners[3]) / (4 * step**2)
        stiffness += curvature @ curvature.T / len(points)
    return _Probes(points, terms, basis(points, terms), stiffness)


@dataclass(frozen=True)
class FittedCell:
    """A box, the rows in it mapped to [−1, 1]^d, and each output's values and fit."""

    box: Floats
    rows: NDArray[np.int64]
    t: Floats
    values: Sequence[Values]
    fits: Sequence[Polynomial]

    def error_tree(self, cell: Floats) -> Tree:
        """The logarithm of each output's standard deviation, in a cell that holds the box."""
        small = _probes(self.t.shape[1])
        at_rows = basis(self.t, small.terms)
        parts = [_error_polynomial(fit, at_rows, small) for fit in self.fits]
        tree: Tree = join_parts(self.box, parts)
        # Beyond the box, the value is only a guess.
        ranges = np.array([np.ptp(output.z) for output in self.values])
        guess = Leaf(np.log(0.5 * ranges + np.exp([part.ceiling for part in parts])))
        for axis, (low, high) in enumerate(self.box.T):
            if cell[0, axis] < low < high:
                tree = Split(axis, low, guess, tree)
            if low < high < cell[1, axis]:
                tree = Split(axis, high, tree, guess)
        return tree

    def value_leaves(
        self, guide: Guide, probes: Floats, u: Floats, everywhere: Sequence[Values]
    ) -> tuple[Leaf, Leaf]:
        """Two leaves that add up to the outputs: a safe one, and the detail.

        The safe one is a stiff polynomial in the guide's axes, which follow the others. The detail
        is the fit minus that, clipped to the range that it has wherever the fit is sure of itself.
        So no value is far from the safe one, which is zero if the fit is sure at all `probes`,
        whose axes are u. `everywhere` holds the outputs at all rows of the table.
        """
        n_rows, n_axes = self.t.shape
        small = _probes(n_axes)
        edges = np.concatenate([guide.at_rows[self.rows], axes_at(guide.edges, probes)])
        edge_box = extent(edges)
        t = np.concatenate([unit_box(u, self.box), small.points])
        beyond = ((u < self.box[0]) | (u > self.box[1])).any(axis=1)
        safe, detail = [], []
        for output, fit, whole in zip(self.values, self.fits, everywhere, strict=True):
            fitted, (predicted, std) = output.z - fit.residuals, fit.at(t)
            noisy = np.median(fit.table_variance) > fit.tau**2
            sure = std <= (_NOISY_SURE if noisy else _SURE) * np.ptp(fitted)
            doubtful = n_rows + np.flatnonzero(beyond | ~sure[: len(u)])
            if len(doubtful):
                phi = basis(unit_box(edges, edge_box), small.terms)
                wanted = np.concatenate([fitted, predicted[: len(u)]])
                wanted[doubtful] = guide.estimate(edges[doubtful], whole.z, whole.sigma)
                coefficients = _stiff_fit(phi, wanted, small)
                known = np.delete(wanted - coefficients @ phi, doubtful)
                safe.append(Part(np.pad(small.terms, [(0, 0), (n_axes, 0)]), coefficients))
            else:
                known = np.concatenate([fitted, predicted[sure]])
                safe.append(Part(np.zeros((1, 2 * n_axes), np.int64), np.zeros(1)))
            detail.append(_detail(fit, safe[-1], known))
        box = np.hstack([self.box, edge_box])
        return join_parts(box, safe), join_parts(box, detail)


def _detail(fit: Polynomial, safe: Part, known: Floats) -> Part:
    # Together, the terms that are dropped add a few per cent to the error.
    needed = np.abs(fit.coefficients) > 0.03 * np.sqrt(fit.model_variance.min())
    own, room = fit.prior.terms[needed], ROOM * np.ptp(known)
    return Part(
        np.vstack([np.hstack([own, np.zeros_like(own)]), safe.terms]),
        np.concatenate([fit.coefficients[needed], -safe.coefficients]),
        known.min() - room,
        known.max() + room,
    )


def _stiff_fit(phi: Floats, wanted: Floats, probes: _Probes) -> Floats:
    """The coefficients of a thin-plate smoothing spline."""
    # The ridge settles slopes along which the points do not vary.
    penalty = _STIFFNESS * probes.stiffness + 1e-6 * np.diag(probes.terms.any(axis=1))
    return np.asarray(np.linalg.solve(phi @ phi.T + penalty, phi @ wanted), float)


def _error_polynomial(fit: Polynomial, at_rows: Floats, probes: _Probes) -> Part:
    """The posterior's log standard deviation, corrected by the errors that were really made."""
    model, table, at_probes = fit.model_variance, fit.table_variance, probes.values
    # Rows weigh as much as probes, however many there are.
    weight = at_probes.shape[1] / at_rows.shape[1]
    ridge = np.eye(len(at_rows))
    ridge[0, 0] = 1e-3
    posterior = np.linalg.solve(
        weight * at_rows @ at_rows.T + at_probes @ at_probes.T + 1e-3 * ridge,
        weight * at_rows @ (0.5 * np.log(model)) + at_probes @ np.log(fit.at(probes.points)[1]),
    )
    if not table.any():
        # The terms that an exact fit lacks also grow fastest where its variance is large.
        level = np.median(posterior @ at_rows)
        posterior *= 1 + _CONTRAST
        posterior[0] -= _CONTRAST * level + _PESSIMISM
    else:
        posterior[0] += _OPTIMISM
    # A row tells of the model's error as far as that, and not the table's, makes up its variance.
    smooth = np.exp(2 * posterior @ at_rows)
    share = smooth / (smooth + table)
    pulls = 0.5 * np.log(fit.errors**2 / (smooth + table) + 1e-4) + LOG_PULL
    weighted = at_rows * share
    ridge[0, 0] = 0.1
    correction = np.linalg.solve(weighted @ weighted.T + 30 * ridge, weighted @ (share * pulls))
    coefficients = posterior + correction
    reached = np.concatenate([coefficients @ at_rows, coefficients @ at_probes])
    # An error needs few digits, and zeros compress.
    return Part(probes.terms, np.round(coefficients * 256) / 256, reached.min(), reached.max())


def join_parts(box: Floats, parts: Sequence[Part]) -> Leaf:
    """One leaf from each output's own terms. In sorted order they are quickest to evaluate."""
    terms = np.vstack([part.terms for part in parts])
    words = terms.astype(np.uint8).view(f"V{terms.shape[1]}")[:, 0]
    _, first, places = np.unique(words, return_index=True, return_inverse=True)
    terms = terms[first]
    outputs = np.repeat(np.arange(len(parts)), [len(part.terms) for part in parts])
    coefficients = np.zeros((len(terms), len(parts)))
    np.add.at(coefficients, (places, outputs), np.concatenate([p.coefficients for p in parts]))
    floor, ceiling = [part.floor for part in parts], [part.ceiling for part in parts]
    axes = np.flatnonzero(terms.any(axis=0))
    return Leaf(coefficients, axes, box[0, axes], box[1, axes], terms[:, axes], floor, ceiling)
