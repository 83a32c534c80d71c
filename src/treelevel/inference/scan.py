"""Intervals on one coefficient: a scan of t, and a Neyman construction along it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, xlogy

from treelevel.inference.fit import best_of, fit
from treelevel.inference.likelihood import Data
from treelevel.inference.settings import LEVELS
from treelevel.inference.statistic import Statistic
from treelevel.inference.toys import TIE, Hypothesis, wilks

Intervals = list[tuple[float, float]]

# The scan works in √t, which is close to linear in the coefficient.
_RESOLVED_BELOW = 5.0
_ENDS_ABOVE = 9.0
_FIRST_GRID = np.array([-4, -2, -1, -0.5, 0, 0.5, 1, 2, 4])
#: An interval that is still open this many reference scales from the SM is called unbounded.
REACH = 1e4
# Toys run where t has these values, in case the critical value is far from Wilks' there.
_LOOKOUTS = (3.2, 5.0, 8.0)
_NODE_TOLERANCE = 0.12
# How closely a jump of the critical value is located. Ties get as much as a margin.
_STEP = 0.03
_MAX_ROUNDS = 16


@dataclass(frozen=True)
class Scan:
    """The test of one coefficient against one data set.

    Attributes:
        values: rising values of the coefficient.
        t: −2 ln of the profile likelihood ratio at each.
        critical: (2, values) the largest t that the 68% and the 95% interval accept.
        valid: False where a yield is negative. Such a point is neither allowed nor excluded.
        points: (values, parameters) the conditional best fits, named by `parameters`.
        goodness_of_fit: the asymptotic p-value of the bins' counts at the best fit.
    """

    coefficient: str
    values: np.ndarray
    t: np.ndarray
    critical: np.ndarray
    valid: np.ndarray
    parameters: list[str]
    points: np.ndarray
    goodness_of_fit: float

    @property
    def best_fit(self) -> float:
        """The value with the highest likelihood; among ties, the nearest to the SM."""
        tied = self.values[self.t <= TIE / 10]
        return float(tied[np.abs(tied).argmin()])

    @property
    def invalid(self) -> Intervals:
        """The ranges in which a yield is negative."""
        return _ranges(self.values, np.where(self.valid, 1.0, -1.0))

    def intervals(self, level: int = 95) -> Intervals:
        """The allowed ranges, each as (low, high). An open end is infinite."""
        excess = np.sqrt(self.t) - np.sqrt(self.critical[LEVELS.index(level)] + TIE)
        return _without(_ranges(self.values, excess), self.invalid)

    def point_at(self, value: float) -> np.ndarray:
        """The conditional best fit of the nearest scanned value, moved to `value`."""
        point = self.points[np.abs(self.values - value).argmin()].copy()
        point[self.parameters.index(self.coefficient)] = value
        return point

    def __repr__(self) -> str:
        shown = (f"{level}%: {format_intervals(self.intervals(level))}" for level in LEVELS)
        return f"Scan({self.coefficient}, {', '.join(shown)})"


def format_intervals(intervals: Intervals) -> str:
    """Such as "[-1.2, -0.8] ∪ [-0.1, 0.1]", with enough digits to tell the ends apart."""
    parts = []
    for low, high in intervals:
        size = max(abs(low), abs(high)) / (high - low) if np.isfinite(high - low) else 1
        digits = 3 + int(np.log10(max(size, 1)))
        parts.append(f"[{low:.{digits}g}, {high:.{digits}g}]")
    return " ∪ ".join(parts) or "none"


def scan_coefficient(statistic: Statistic, data: Data, coefficient: str) -> Scan:
    """Test `coefficient`, with all other parameters of the statistic profiled."""
    parameters = statistic.basis.coefficients + statistic.truth.nuisances.names
    axis = parameters.index(coefficient)
    points, values = _Profile(statistic, data, axis).run()
    critical = np.tile(wilks(1)[:, None], len(points))
    valid = statistic.truth.is_valid(points)
    t = values - values.min()
    goodness = _goodness_of_fit(statistic, data, points[t.argmin()])
    scan = Scan(coefficient, points[:, axis], t, critical, valid, parameters, points, goodness)
    if not statistic.settings.asymptotic:
        _Construction(statistic, data, scan).run()
    return scan


def _goodness_of_fit(statistic: Statistic, data: Data, point: np.ndarray) -> float:
    """From the likelihood ratio to a model that predicts every count exactly."""
    truth, counts = statistic.truth, data.counts[0]
    nuisances = np.arange(len(point)) >= len(statistic.basis.coefficients)
    value = fit(truth, data.binned(), point[None], nuisances)[1][0]
    sm = truth.bin_yields[:, 0]
    saturated = 2 * np.sum(counts - sm - xlogy(counts, counts / sm))
    return float(chdtrc(len(counts), max(value - saturated, 0)))


class _Profile:
    """Conditional fits on a grid that is refined until it resolves every dip of t."""

    def __init__(self, statistic: Statistic, data: Data, axis: int) -> None:
        self.statistic, self.likelihood, self.data = statistic, statistic.likelihood, data
        self.axis, self.scale = axis, statistic.reference.scales[axis]
        self.free = np.arange(len(self.likelihood.scales)) != axis
        self.profiled = len(statistic.basis.coefficients) > 1
        self.points, self.values = np.empty((0, len(self.free))), np.empty(0)

    def run(self) -> tuple[np.ndarray, np.ndarray]:
        statistic, step = self.statistic, self.likelihood.scales * ~self.free
        total, direction = self.likelihood.bin_yields.sum(axis=0), self.likelihood.split(step)[0]
        same_rate = statistic.basis.crossings(
            total, self.data.counts.sum(), 0 * direction, direction
        )
        same_rate = same_rate[np.abs(same_rate) < REACH]
        grid = np.concatenate([_FIRST_GRID, same_rate - 1, same_rate, same_rate + 1])
        starts = np.unique(grid.round(1))[:, None] * step
        self._add(starts, *self._displaced(starts))
        self._refine()
        if self.profiled:
            self._spread_best_fits()
        root = self._curve()[1]
        dips = self.points[_minima(root) & (root < _RESOLVED_BELOW)]
        self._add(fit(self.likelihood, self.data, dips, np.ones_like(self.free))[0])
        self._refine()
        return self.points, self.values

    def _curve(self) -> tuple[np.ndarray, np.ndarray]:
        return self.points[:, self.axis], np.sqrt(self.values - self.values.min())

    def _displaced(self, starts: np.ndarray) -> list[np.ndarray]:
        """Other starts for the profiled coefficients, which sit on a saddle at zero."""
        if not self.profiled:
            return []
        directions = self.statistic.reference.directions
        signs = np.random.default_rng(0).normal(size=(len(starts), len(directions)))
        shift = np.zeros_like(starts)
        shift[:, : len(directions)] = signs @ directions / np.sqrt(len(directions))
        return [starts + shift * self.free, starts - shift * self.free]

    def _add(self, *starts: np.ndarray) -> None:
        """Fit from each set of starts, and keep the best fit at each value of the coefficient."""
        points, values = best_of(*(fit(self.likelihood, self.data, s, self.free) for s in starts))
        points, values = np.vstack([self.points, points]), np.concatenate([self.values, values])
        order = np.lexsort([values, points[:, self.axis]])
        order = order[np.unique(points[order, self.axis], return_index=True)[1]]
        self.points, self.values = points[order], values[order]

    def _moved(self, sources: np.ndarray, x: np.ndarray) -> np.ndarray:
        starts = self.points[sources]
        starts[:, self.axis] = x
        return starts

    def _spread_best_fits(self) -> None:
        """Restart each fit from its neighbours', so that a better local minimum takes over."""
        for _ in range(4):
            x, root = self._curve()
            before, near = self.values, np.flatnonzero(root < _ENDS_ABOVE)
            sides = (np.clip(near + side, 0, len(x) - 1) for side in (-1, 1))
            self._add(*(self._moved(side, x[near]) for side in sides))
            if np.max(before - self.values) < 0.05:
                break

    def _refine(self) -> None:
        resolution = 0.4 if self.profiled else 0.15
        for _ in range(60):
            x, root = self._curve()
            valid, dips = self.statistic.truth.is_valid(self.points), _minima(root)
            gap, size = np.diff(x), np.maximum(np.minimum(abs(x[1:]), abs(x[:-1])), self.scale)
            low = np.minimum(root[1:], root[:-1])
            steep = np.abs(np.diff(root)) > resolution * np.maximum(1, low - 2)
            # Equal ends can hide a peak, which the slopes on either side give away.
            slopes = np.pad(np.abs(np.diff(root)) / gap, 1)
            hidden = gap * np.minimum(slopes[:-2], slopes[2:]) > 1.5 * resolution * np.maximum(
                1, low - 2
            )
            coarse = (low < _RESOLVED_BELOW) & (steep | hidden | (gap > 1.01 * size))
            coarse |= (dips[1:] | dips[:-1]) & steep
            coarse &= gap > self.scale * (0.03 if self.profiled else 1e-3)
            coarse |= (valid[1:] != valid[:-1]) & (gap > size * (0.03 if self.profiled else 2e-3))
            left = np.flatnonzero(coarse)
            open_ends = (root < _ENDS_ABOVE) | (valid & self.statistic.settings.linear)
            ends = np.array([0, len(x) - 1])
            ends = ends[open_ends[ends] & (np.abs(x[ends]) < REACH * self.scale)]
            if not len(left) + len(ends):
                return
            new = np.concatenate([(x[left] + x[left + 1]) / 2, 2 * x[ends]])
            lower = left + (root[left + 1] < root[left])
            self._add(self._moved(np.concatenate([lower, ends]), new))


class _Construction:
    """Fills `scan.critical` from toys, at nodes that move to wherever an interval ends.

    Nodes are placed along `path`, which is the distance travelled by √t.
    """

    def __init__(self, statistic: Statistic, data: Data, scan: Scan) -> None:
        self.statistic, self.data, self.scan = statistic, data, scan
        self.root, self.tested = np.sqrt(scan.t), np.array(scan.parameters) == scan.coefficient
        self.path = np.concatenate([[0], np.cumsum(np.abs(np.diff(self.root)))])
        self.path += 0.1 * np.arcsinh(scan.values / statistic.likelihood.scales[self.tested])
        self.rough: dict[float, np.ndarray] = {}
        self.exact: dict[float, np.ndarray] = {}
        self.discrete: list[float] = []

    def run(self) -> None:
        root, count = self.root, len(self.statistic.basis.coefficients)
        n_toys = self.statistic.settings.toys // min(2 * count - 1, 10)
        turns = (_minima(root) | _minima(-root)) & (root > 0.5) & (root < _LOOKOUTS[-1])
        places = [place for place, _ in self._ends()] + self.path[turns].tolist()
        places += [place for place, _ in self._crossings(_LOOKOUTS)]
        self._add(self.rough, places, n_toys // 10, 0.5)
        for _ in range(_MAX_ROUNDS):
            moved = self._add(self.exact, [p for p, _ in self._ends()], n_toys, _NODE_TOLERANCE)
            if not moved and not self._add(self.exact, self._beyond_ties(), n_toys, _STEP / 3):
                break

    def _crossings(self, limits: Iterable[np.ndarray | float]) -> list[tuple[float, int]]:
        """Where √t crosses each limit, and the direction in which it then lies above."""
        return [
            (place, outward)
            for limit in limits
            for interval in _ranges(self.path, self.root - limit)
            for place, outward in zip(interval, (-1, 1), strict=True)
            if np.isfinite(place)
        ]

    def _ends(self) -> list[tuple[float, int]]:
        return self._crossings(np.sqrt(self.scan.critical[::-1] + TIE))

    def _beyond_ties(self) -> list[float]:
        """With few events the critical value jumps, so an end needs a rejected node beside it."""
        places = []
        for end, outward in self._ends():
            if _distance(end, self.discrete) < 3 * _NODE_TOLERANCE:
                ahead = (np.array(list(self.exact)) - end) * outward
                if (gap := ahead[ahead > 0].min(initial=0.5)) > _STEP:
                    places.append(end + outward * gap / 2)
        return places

    def _add(
        self, nodes: dict[float, np.ndarray], places: list[float], n_toys: int, apart: float
    ) -> bool:
        """Run toys at the places that are not next to a node yet; say whether there were any."""
        before, scan = len(nodes), self.scan
        for place in places:
            point = scan.point_at(np.interp(place, self.path, scan.values))
            if _distance(place, nodes) > apart and self.statistic.truth.is_valid(point[None])[0]:
                hypothesis = Hypothesis(self.statistic, point, self.tested, self.data, n_toys)
                nodes[place] = np.sqrt(hypothesis.critical_values())
                if hypothesis.is_discrete():
                    # Where it jumps, the noise of the toys must not end an interval early.
                    nodes[place] = np.sqrt(hypothesis.critical_values(caution=1.5)) + _STEP
                    self.discrete.append(place)
        merged = {p: c for p, c in self.rough.items() if _distance(p, self.exact) > 0.5}
        if merged := dict(sorted((merged | self.exact).items())):
            for level, roots in enumerate(np.transpose(list(merged.values()))):
                scan.critical[level] = np.interp(self.path, list(merged), roots) ** 2
        return len(nodes) > before


def _distance(place: float, others: Iterable[float]) -> float:
    return min((abs(other - place) for other in others), default=np.inf)


def _minima(values: np.ndarray) -> np.ndarray:
    padded = np.pad(values, 1, constant_values=np.inf)
    return (values < padded[:-2]) & (values <= padded[2:])


def _ranges(x: np.ndarray, excess: np.ndarray) -> Intervals:
    """Where the linear interpolation of `excess` is not positive."""
    inside = excess <= 0
    left = np.flatnonzero(inside[1:] != inside[:-1])
    share = excess[left] / (excess[left] - excess[left + 1])
    ends = (x[left] + share * (x[left + 1] - x[left])).tolist()
    ends = [-np.inf] * int(inside[0]) + ends + [np.inf] * int(inside[-1])
    return list(zip(ends[::2], ends[1::2], strict=True))


def _without(intervals: Intervals, holes: Intervals) -> Intervals:
    for start, stop in holes:
        pieces = (
            piece
            for low, high in intervals
            for piece in ((low, min(high, start)), (max(low, stop), high))
        )
        intervals = [(low, high) for low, high in pieces if low < high]
    return intervals
