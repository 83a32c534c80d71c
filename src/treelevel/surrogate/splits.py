"""Where to cut a cell in two."""

from collections.abc import Sequence

import numpy as np

from treelevel.surrogate.regression import Polynomial
from treelevel.surrogate.terms import basis
from treelevel.surrogate.validation import Floats

_BINS = 16
# Each side of a cut keeps this many distinct values along the axis, so that a grid is never cut
# into strips that pass through its nodes and say nothing between them.
_DISTINCT = 8


def ranked_cuts(t: Floats, fits: Sequence[Polynomial], least_rows: int) -> list[tuple[int, float]]:
    """Cuts (axis, t), the most promising first.

    A cut is scored by how much of the residuals a polynomial on either side of it explains. That
    favours thin slices, which extrapolate badly, so the first cut is one near the middle. The
    second is the best anywhere, as at a threshold; then come the middles of the other axes.
    """
    n, n_axes = t.shape
    count = min(12 + 8 * n_axes, max(n // 6, 2))
    designs = []
    for fit in fits:
        weight = 1 / np.sqrt(fit.noise)
        designs.append(np.vstack([basis(t, fit.prior.terms[:count]), fit.residuals]) * weight)
    central: list[tuple[float, int, float]] = []
    free: list[tuple[float, int, float]] = []
    for axis in range(n_axes):
        order = np.argsort(t[:, axis], kind="stable")
        ordered = t[order, axis]
        ends = _candidate_ends(ordered, least_rows)
        if len(ends):
            gain = np.sum([_gains(design.take(order, axis=1), ends) for design in designs], axis=0)
            positions = 0.5 * (ordered[ends - 1] + ordered[ends])
            share = (positions - ordered[0]) / np.ptp(ordered)
            for scored, score in ((central, gain * (4 * share * (1 - share)) ** 3), (free, gain)):
                scored.append((score.max(), axis, float(positions[score.argmax()])))
    central.sort(reverse=True)
    ranked = [*central[:1], *sorted(free)[-1:], *central[1:]]
    return list(dict.fromkeys((axis, position) for _, axis, position in ranked))


def _candidate_ends(ordered: Floats, least_rows: int) -> np.ndarray:
    """Numbers of rows to the left of a cut, spread evenly over both the rows and the range."""
    n = len(ordered)
    changes = np.flatnonzero(np.diff(ordered)) + 1
    allowed = changes[_DISTINCT - 1 : len(changes) - _DISTINCT + 1]
    allowed = allowed[(allowed >= least_rows) & (allowed <= n - least_rows)]
    if not len(allowed):
        return allowed
    place = 0.5 * (allowed / n + (ordered[allowed] - ordered[0]) / np.ptp(ordered))
    chosen = np.searchsorted(place, np.arange(2, _BINS - 1) / _BINS)
    return np.unique(allowed[np.minimum(chosen, len(allowed) - 1)])


def _gains(design: Floats, ends: np.ndarray) -> Floats:
    """The sum of squares of the last row of `design` that the others explain, for each cut."""
    left = np.cumsum([block @ block.T for block in np.split(design, ends, axis=1)], axis=0)
    sides = np.concatenate([left[:-1], left[-1] - left[:-1]])
    total = sides[:, -1, -1].copy()
    sides += np.diag(1e-11 * left[-1].diagonal() + 1e-30)
    explained = total - np.linalg.cholesky(sides)[:, -1, -1] ** 2
    return explained[: len(ends)] + explained[len(ends) :]
