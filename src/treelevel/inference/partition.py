"""Bins, and finer cells within them, that follow the variation of a few coordinates."""

from dataclasses import dataclass, field

import numpy as np


@dataclass
class Partition:
    """Rounds of binary cuts. It starts from one cell per channel; new cells get the next numbers.

    Attributes:
        parents: for each cell, the cell that it was cut from, or itself for a channel.
        rounds: for each round and each cell, the axis, the threshold, and the cell above it.
    """

    parents: np.ndarray
    rounds: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.parents)

    def assign(self, z: np.ndarray, channels: np.ndarray) -> np.ndarray:
        """The cell of each event, from its coordinates and its channel."""
        cells, events = channels.copy(), np.arange(len(z))
        for axes, thresholds, upper in self.rounds:
            cells = np.where(z[events, axes[cells]] > thresholds[cells], upper[cells], cells)
        return cells

    def ancestors(self, count: int) -> np.ndarray:
        """For each cell, the cell that held it when there were only `count` cells."""
        found = np.arange(len(self))
        while (late := found >= count).any():
            found[late] = self.parents[found[late]]
        return found

    def order(self, count: int) -> np.ndarray:
        """The first `count` cells, with the lower side of every cut before the upper one."""
        order: list[int] = []
        for cell, parent in enumerate(self.parents[:count].tolist()):
            order.insert(len(order) if parent == cell else order.index(parent) + 1, cell)
        return np.array(order)

    def cut(self, cells: np.ndarray, axes: np.ndarray, thresholds: np.ndarray) -> None:
        """Add a round that cuts each of `cells` in two."""
        count = len(self)
        cuts = np.zeros(count, int), np.full(count, np.inf), np.arange(count)
        for column, values in zip(
            cuts, (axes, thresholds, count + np.arange(len(cells))), strict=True
        ):
            column[cells] = values
        self.rounds.append(cuts)
        self.parents = np.concatenate([self.parents, cells])

    def cut_at_edges(self, channels: np.ndarray, edges: np.ndarray) -> None:
        """Cut `channels` at each inner edge of axis 0. A value on an edge goes up."""
        cells = channels
        for edge in edges:
            first = len(self)
            below = np.full(len(cells), np.nextafter(edge, -np.inf))
            self.cut(cells, np.zeros(len(cells), int), below)
            cells = np.arange(first, len(self))

    def grow(
        self,
        z: np.ndarray,
        channels: np.ndarray,
        weights: np.ndarray,
        *,
        size: int,
        min_events: float,
        min_gain: float = 0.0,
    ) -> None:
        """Cut the cells with the largest weighted scatter in z at their mean, up to `size` cells.

        Both halves keep a positive sum of weights and `min_events` effective events, so that
        negative weights cancel within a cell.
        """
        cells, events = self.assign(z, channels), np.arange(len(z))
        mass, squares = np.abs(weights), weights**2
        scatter, mean = _moments(z, cells, mass, len(self))
        while len(self) < size:
            count, gains, axes = len(self), scatter.max(axis=1), scatter.argmax(axis=1)
            if gains.max() <= min_gain:
                break
            chosen = np.argsort(-gains, kind="stable")[: size - count]
            chosen = chosen[gains[chosen] > max(min_gain, gains.max() / 4)]
            thresholds = mean[np.arange(count), axes]
            inside = events[np.isin(np.arange(count), chosen)[cells]]
            own = cells[inside]
            above = z[inside, axes[own]] > thresholds[own]
            sums, norms = (
                np.bincount(2 * own + above, values[inside], 2 * count).reshape(count, 2)
                for values in (weights, squares)
            )
            filled = np.all((sums > 0) & (sums**2 >= min_events * norms), axis=1)[chosen]
            scatter[chosen[~filled], axes[chosen[~filled]]] = 0
            if not len(chosen := chosen[filled]):
                continue
            self.cut(chosen, axes[chosen], thresholds[chosen])
            cells[inside] = np.where(above, self.rounds[-1][2][own], own)
            changed = _moments(z[inside], cells[inside], mass[inside], len(self))
            for moment, old in zip(changed, (scatter, mean), strict=True):
                kept = np.setdiff1d(np.arange(count), chosen)
                moment[kept] = old[kept]
            scatter, mean = changed


def _moments(
    z: np.ndarray, cells: np.ndarray, mass: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """(cells, axes) weighted sums of squares about the mean, and the means."""
    total = np.maximum(np.bincount(cells, mass, count), 1e-300)[:, None]
    first, second = (
        np.column_stack([np.bincount(cells, mass * axis**power, count) for axis in z.T])
        for power in (1, 2)
    )
    return np.maximum(second - first**2 / total, 0), first / total
