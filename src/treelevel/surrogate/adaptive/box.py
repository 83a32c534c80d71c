"""A box in the chart's coordinates, and its local coordinates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelevel.amplitudes.chart import Chart, Cusp
from treelevel.surrogate.adaptive.evaluation_store import Floats


def cusp_axis(u: Any, position: float) -> Any:
    """√|u − u₀|, in which an amplitude is smooth on either side of a threshold at u₀."""
    return np.sqrt(abs(u - position))


@dataclass(frozen=True, eq=False)
class Box:
    """[low, high] in u. Along an axis in `cusps`, local coordinates are linear in √|u − u₀|."""

    low: Floats
    high: Floats
    cusps: tuple[Cusp, ...] = ()

    @classmethod
    def of(cls, chart: Chart) -> Self:
        return cls(np.array(chart.low), np.array(chart.high))

    @property
    def volume(self) -> float:
        return float(np.prod(self.high - self.low))

    def warp(self, u: Floats) -> Floats:
        warped = np.array(u)
        for axis, position in self.cusps:
            warped[..., axis] = cusp_axis(u[..., axis], position)
        return warped

    @property
    def ends(self) -> Floats:
        """(2, d): the warped coordinates at t = −1 and t = 1."""
        return np.sort(self.warp(np.array([self.low, self.high])), axis=0)

    def local(self, u: Floats) -> Floats:
        """t in [−1, 1]^d."""
        low, high = self.ends
        return np.clip((2 * self.warp(u) - low - high) / (high - low), -1, 1)

    def coordinates(self, t: Floats) -> Floats:
        """The inverse of `local`."""
        low, high = self.ends
        u = low + (high - low) * (t + 1) / 2
        for axis, position in self.cusps:
            side = 1 if self.low[axis] + self.high[axis] > 2 * position else -1
            u[..., axis] = position + side * u[..., axis] ** 2
        return np.clip(u, self.low, self.high)

    def locator(self, chart: Chart) -> Callable[[Floats], Floats]:
        """The map from local coordinates to inputs."""
        return lambda t: chart.points(self.coordinates(t))

    def middle(self, axis: int) -> float:
        return float(self.coordinates(np.zeros(len(self.low)))[axis])

    def halves(self, axis: int, threshold: float) -> tuple[Self, Self]:
        cut = np.arange(len(self.low)) == axis
        return (
            replace(self, high=np.where(cut, threshold, self.high)),
            replace(self, low=np.where(cut, threshold, self.low)),
        )

    def contains(self, u: Floats) -> NDArray[np.bool_]:
        return np.all((u >= self.low) & (u <= self.high), axis=1)
