"""The axes that a learner sees: a process's own coordinates, or the inputs after a warp."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from treelevel.amplitudes.chart import Chart, Columns
from treelevel.model import Domain
from treelevel.surrogate.region import edges
from treelevel.surrogate.validation import Floats


class Coordinates(Protocol):
    """A map from the inputs to the axes, for arrays and for symbols."""

    def __call__(self, x: Columns) -> list[Any]: ...

    def box(self, domain: Domain) -> Floats:
        """(2, axes): the lowest and the highest value of each axis in the domain."""
        ...

    @property
    def cusps(self) -> list[tuple[int, float]]:
        """(axis, position) of the thresholds, at which a tree must split."""
        ...


def axes_at(coordinates: Callable[[Columns], Columns], X: Floats) -> Floats:
    return np.column_stack(coordinates(list(X.T)))


def extent(u: Floats) -> Floats:
    """(2, axes): the lowest and the highest u. NumPy is far quicker column by column."""
    return np.array([(column.min(), column.max()) for column in u.T]).T


@dataclass(frozen=True)
class Pole:
    """A point beyond a table's edge. Distances to it count as at least `closest`."""

    position: float
    closest: float


@dataclass(frozen=True)
class Warp:
    """u = log(x − below) − log(above − x), without the term of a missing pole, or else u = x.

    It spreads out the edge of a range where a function is steep, as in a forward peak.
    """

    below: Pole | None = None
    above: Pole | None = None

    def __call__(self, x: Any) -> Any:
        rising: Any = self.below and np.maximum(x - self.below.position, self.below.closest)
        falling: Any = self.above and np.maximum(self.above.position - x, self.above.closest)
        if falling is None:
            return x if rising is None else np.log(rising)
        return -np.log(falling) if rising is None else np.log(rising / falling)

    def formula(self, name: str) -> str:
        rising: Any = self.below and f"log({name} - {self.below.position:.6g})"
        falling: Any = self.above and f"-log({self.above.position:.6g} - {name})"
        return " ".join(filter(None, [rising, falling])).replace("- -", "+ ") or name


def edge_warp(values: Floats, gaps: Floats) -> Warp:
    """The warp with poles at these two distances from the ends of the values."""
    below, above = gaps
    if below == 0:
        return Warp()
    return Warp(Pole(values.min() - below, below / 4), Pole(values.max() + above, above / 4))


def _first_warp(values: Floats) -> Warp:
    if values.min() <= 0 or values.max() < 10 * values.min():
        return Warp()
    ordered = np.sort(values)
    even = np.linspace(0, 1, len(ordered))
    plain, logged = (
        np.abs((v - v[0]) / np.ptp(v) - even).mean() for v in (ordered, np.log(ordered))
    )
    return Warp(Pole(0.0, float(ordered[0]) / 30)) if logged < plain else Warp()


def pole_candidates(values: Floats, sign: int) -> list[Pole | None]:
    """Poles below (sign 1) or above (−1) the values: none, a ladder, a round edge and zero."""
    values = sign * values
    edge, width, (spacing, margin) = values.min(), np.ptp(values), edges(values)[0]
    if width == 0:
        return [None]
    nearest = min(12 * spacing, 0.03 * width)
    positions: list[float] = [edge - d for d in np.geomspace(0.5 * width, nearest, 5)]
    # Ranges tend to end at round numbers, such as cos θ = 1, and to be singular just there.
    unit = 10 ** np.floor(np.log10(width))
    roundest = np.floor(edge / unit) * unit
    if edge - roundest < margin:
        positions.append(roundest)
    if edge < 2 * width:
        positions.append(0.0)
    positions = [float(p) for p in dict.fromkeys(positions) if p < edge]
    return [None, *(Pole(sign * p, float(edge - p) / 30) for p in positions)]


@dataclass(frozen=True)
class Warps:
    """One warp for each input."""

    warps: Sequence[Warp]

    def __call__(self, x: Columns) -> list[Any]:
        return [warp(column) for warp, column in zip(self.warps, x, strict=True)]

    def box(self, domain: Domain) -> Floats:
        return axes_at(self, np.array([domain.low, domain.high]))

    @property
    def cusps(self) -> list[tuple[int, float]]:
        return []

    def changed(self, axis: int, **poles: Pole | None) -> Warps:
        warps = list(self.warps)
        warps[axis] = replace(warps[axis], **poles)
        return Warps(warps)


def first_warps(X: Floats) -> Warps:
    """The logarithm of each input that it spreads more evenly."""
    return Warps([_first_warp(column) for column in X.T])


@dataclass(frozen=True)
class Unfolded:
    """A process's chart, with ±√|u − u₀| in place of u about each threshold u₀."""

    chart: Chart

    def _unfold(self, axis: int, u: Any) -> Any:
        distances = [u - position for along, position in self.chart.cusps if along == axis]
        roots = [np.copysign(np.sqrt(abs(distance)), distance) for distance in distances]
        return sum(roots[1:], roots[0]) if roots else u

    def __call__(self, x: Columns) -> list[Any]:
        return [self._unfold(axis, u) for axis, u in enumerate(self.chart.forward(x))]

    def box(self, domain: Domain) -> Floats:
        ends = np.array([self.chart.low, self.chart.high])
        return np.column_stack([self._unfold(axis, u) for axis, u in enumerate(ends.T)])

    @property
    def cusps(self) -> list[tuple[int, float]]:
        return [(axis, float(self._unfold(axis, u))) for axis, u in self.chart.cusps]
