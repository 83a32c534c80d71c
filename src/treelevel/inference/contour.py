"""Confidence regions for two coefficients."""

from dataclasses import dataclass

import numpy as np
from contourpy import contour_generator

from treelevel.inference.fit import best_of, fit
from treelevel.inference.likelihood import Data
from treelevel.inference.settings import LEVELS
from treelevel.inference.statistic import Statistic
from treelevel.inference.toys import TIE, Hypothesis, wilks

_NODES = (6, 10)
_MAX_WIDENINGS = 3


@dataclass(frozen=True)
class Contour:
    """The test of two coefficients on a grid. Arrays over it have the shape (y, x).

    Attributes:
        t: −2 ln of the profile likelihood ratio.
        critical: (2, y, x) the largest t that the 68% and the 95% region accept.
        valid: False where a yield is negative. Such a point is neither allowed nor excluded.
    """

    coefficients: tuple[str, str]
    x: np.ndarray
    y: np.ndarray
    t: np.ndarray
    critical: np.ndarray
    valid: np.ndarray

    def excess(self, level: int = 95) -> np.ma.MaskedArray:
        """√t less its critical value: positive where a point is excluded, masked where invalid."""
        values = np.sqrt(self.t) - np.sqrt(self.critical[LEVELS.index(level)] + TIE)
        return np.ma.masked_array(values, ~self.valid)

    def lines(self, level: int = 95) -> list[np.ndarray]:
        """The boundary of the allowed region, as (points, 2) curves."""
        generator = contour_generator(self.x, self.y, self.excess(level), line_type="Separate")
        return [np.asarray(line) for line in generator.lines(0.0)]

    def is_closed(self, level: int = 95) -> bool:
        """Whether the allowed region stays clear of the edge of the grid."""
        return not _touches(self.excess(level).filled(1.0) <= 0).any()

    def area(self, level: int = 95) -> float:
        """The area of the allowed region within the grid."""
        generator = contour_generator(self.x, self.y, self.excess(level), fill_type="OuterOffset")
        area = 0.0
        for points, offsets in zip(*generator.filled(-np.inf, 0.0), strict=True):
            # The shoelace formula. Holes run the other way round.
            for ring in np.split(np.asarray(points), np.asarray(offsets)[1:-1]):
                area += (ring[:-1, 0] @ ring[1:, 1] - ring[1:, 0] @ ring[:-1, 1]) / 2
        return float(area)


def scan_pair(
    statistic: Statistic, data: Data, coefficients: tuple[str, str], box: np.ndarray
) -> Contour:
    """Test two coefficients, with the statistic's other parameters profiled.

    The grid starts on `box`, ((x low, x high), (y low, y high)), and widens where it is too small.
    """
    axes = [statistic.basis.coefficients.index(name) for name in coefficients]
    profiled = len(statistic.basis.coefficients) > 2
    box = box.astype(np.float64)
    for _ in range(_MAX_WIDENINGS):
        t = _grid(statistic, data, axes, box, 11 if profiled else 17)[1]
        if not (open_sides := _touches(t < 1.5 * wilks(2)[-1])).any():
            break
        box += 0.35 * np.diff(box) * open_sides * [-1, 1]
    contour = _tested(statistic, data, coefficients, box)
    # Toys can allow far more than Wilks' theorem, where the learned ratio is poor. A flat
    # direction would never close.
    for _ in range(_MAX_WIDENINGS):
        open_sides = _touches(contour.excess().filled(1.0) <= 0)
        if not open_sides.any() or _touches(contour.t < wilks(2)[0]).any():
            break
        box += 0.5 * np.diff(box) * open_sides * [-1, 1]
        contour = _tested(statistic, data, coefficients, box)
    return contour


def _tested(
    statistic: Statistic, data: Data, coefficients: tuple[str, str], box: np.ndarray
) -> Contour:
    axes = [statistic.basis.coefficients.index(name) for name in coefficients]
    tested = np.isin(np.arange(len(statistic.likelihood.scales)), axes)
    profiled = len(statistic.basis.coefficients) > 2
    points, t = _grid(statistic, data, axes, box, 25 if profiled else 61)
    flat = points.reshape(-1, len(tested))
    valid = statistic.truth.is_valid(flat).reshape(t.shape)
    critical = wilks(2)[:, None, None] * np.ones_like(t)
    x, y = points[0, :, axes[0]], points[:, 0, axes[1]]
    contour = Contour(coefficients, x, y, t, critical, valid)
    if not statistic.settings.asymptotic:
        _construct(statistic, data, contour, flat, tested)
    return contour


def _unit_grid(size: int) -> np.ndarray:
    return np.stack(np.meshgrid(*[np.linspace(0, 1, size)] * 2), axis=-1).reshape(-1, 2)


def _touches(region: np.ndarray) -> np.ndarray:
    """Whether a region meets ((x low, x high), (y low, y high)) of its grid."""
    return np.array([region[:, [0, -1]].any(axis=0), region[[0, -1]].any(axis=1)])


def _grid(
    statistic: Statistic, data: Data, axes: list[int], box: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """(y, x, parameters) conditional best fits, and t."""
    likelihood = statistic.likelihood
    free = ~np.isin(np.arange(len(likelihood.scales)), axes)
    shape, starts = (size, size, len(free)), np.zeros((size**2, len(free)))
    starts[:, axes] = box[:, 0] + _unit_grid(size) * (box[:, 1] - box[:, 0])
    points, values = fit(likelihood, data, starts, free)
    if len(statistic.basis.coefficients) > 2:
        # Restart from the neighbours' fits, so that a better local minimum takes over.
        for shift in ((2, 1), (-2, -1)):
            others = np.roll(points.reshape(shape), shift, axis=(0, 1)).reshape(starts.shape)
            again = fit(likelihood, data, np.where(free, others, starts), free)
            points, values = best_of((points, values), again)
    lowest = fit(likelihood, data, points[np.argsort(values)[:8]], np.ones_like(free))[1].min()
    return points.reshape(shape), np.maximum(values - lowest, 0).reshape(size, size)


def _construct(
    statistic: Statistic, data: Data, contour: Contour, points: np.ndarray, tested: np.ndarray
) -> None:
    """Fill `contour.critical` from toys at nodes spread along each boundary.

    Half of the nodes lie on Wilks' boundaries, and the others on those that these give.
    """
    size, valid = len(contour.x), np.flatnonzero(contour.valid)
    origin = np.array([contour.x[0], contour.y[0]])
    span = np.array([np.ptp(contour.x), np.ptp(contour.y)])
    grid = _unit_grid(size)
    n_toys = statistic.settings.toys // 10
    nodes: dict[int, np.ndarray] = {}
    for _ in range(2):
        for level, count in zip(LEVELS, _NODES, strict=True):
            curve = (np.vstack([np.empty((0, 2)), *contour.lines(level)]) - origin) / span
            for _ in range(count // 2 if len(curve) else 0):
                taken = np.vstack([grid[list(nodes)], [[-9, -9]]])
                place = curve[_distances(curve, taken).min(axis=1).argmax()]
                node = int(valid[_distances(grid[valid], place[None]).argmin()])
                if node not in nodes:
                    seed = statistic.settings.random_state, node
                    hypothesis = Hypothesis(statistic, points[node], tested, data, n_toys, seed)
                    nodes[node] = hypothesis.critical_values()
        if nodes:
            # A softened inverse-distance mean, which also averages the noise of nearby nodes.
            weights = (_distances(grid, grid[list(nodes)]) ** 2 + 0.1**2) ** -2
            mean = weights @ np.array(list(nodes.values())) / weights.sum(axis=1, keepdims=True)
            contour.critical[:] = mean.T.reshape(contour.critical.shape)


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.linalg.norm(first[:, None] - second, axis=-1)
