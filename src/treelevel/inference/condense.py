"""A few rows that stand for all the simulated events of a cell in an unbinned likelihood."""

import numpy as np

from treelevel.inference.likelihood import LEARNED_FLOOR, positive
from treelevel.inference.simulation import group_sums


class Condenser:
    """Draws events from each cell, and moves them so that their mean score is the cell's own.

    The mean score decides where the likelihood peaks, so it must hold to a small part of a
    standard deviation; it is summed over all events, with their signs. The scatter about it only
    needs to be right on average, and comes from the drawn events.

    Args:
        ratio: (events, terms) the learned ratio.
        cells: of each event; `by_cell` sorts the events by it.
        weights: of each event, at the point with the monomials `phi`.
    """

    def __init__(
        self,
        ratio: np.ndarray,
        cells: np.ndarray,
        by_cell: np.ndarray,
        weights: np.ndarray,
        phi: np.ndarray,
    ) -> None:
        self._ratio, self._by_cell, self._phi = ratio, by_cell, phi
        count, size = cells[by_cell[-1]] + 1, np.bincount(cells)
        self._reach = positive((ratio @ phi.astype(np.float32)).astype(np.float64))[1]
        # A cell without a positive yield gets no events, so any finite row will do for it.
        weights = np.where(np.bincount(cells, weights)[cells] > 0, weights, 1e-100)
        total = np.bincount(cells, weights)
        # ∂ ln P(R·φ)/∂φ = R/reach.
        self._score = group_sums(cells, count, weights / self._reach, ratio) / total[:, None]
        self._level = np.maximum(np.bincount(cells, weights * self._reach) / total, LEARNED_FLOOR)
        chance = np.maximum(weights, 0)
        chance /= np.bincount(cells, chance)[cells]
        self._cumulative = np.cumsum(chance[by_cell])
        self._last = np.cumsum(size)[:, None] - 1
        self._first = self._last - size[:, None] + 1

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(cells·count, terms) `count` rows for each cell in turn; at least two."""
        n_cells = len(self._score)
        quantiles = np.arange(n_cells)[:, None] + rng.random((n_cells, count))
        places = np.clip(np.searchsorted(self._cumulative, quantiles), self._first, self._last)
        events = self._by_cell[places]
        rows = self._ratio[events] / self._reach[events, None]
        rows -= rows.mean(axis=1, keepdims=True)
        rows *= np.sqrt(count / (count - 1))
        rows += self._score[:, None]
        # The constant has no score. It is set so that R·φ is the same for all rows of a cell.
        rows[..., 0] += 1 - rows @ self._phi
        return (rows * self._level[:, None, None]).reshape(n_cells * count, -1)
