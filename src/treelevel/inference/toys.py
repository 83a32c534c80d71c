"""The profile likelihood ratio t = −2 ln[L(θ)/L(θ̂)], and its distribution in toys."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import chdtri

from treelevel.inference.fit import TOLERANCE, best_of, fit
from treelevel.inference.likelihood import Data, positive
from treelevel.inference.settings import MIN_TOYS, PROBABILITIES
from treelevel.inference.statistic import Statistic

#: Values of t this close are ties. Counts are discrete, so ties occur, and they are accepted.
TIE = 10 * TOLERANCE

_ROWS_PER_CELL = 2
_BATCH = 500
# Starts for the global fit, in steps of about two standard deviations.
_STEPS = np.array([0.2, 0.4, 0.7, 1.0, 1.5, 2.2, 3.5, 6.0])
_TOWARDS_THE_SM = np.array([-3, -2.5, -2, -1.6, -1.3, -1, -0.75, -0.5, -0.25, 0, 0.5, 1])
_LARGEST_MEAN = 1e15


def wilks(n_tested: int) -> np.ndarray:
    """The critical values of t at each level, if it follows a χ² distribution."""
    return chdtri(n_tested, 1 - PROBABILITIES)


class Hypothesis:
    """One point under test.

    Args:
        point: the tested coefficients, with the conditional best fit of all other parameters.
        tested: which parameters of the point are tested.
        data: the data set of that fit.
        seed: of the toys. By default that of the settings.
    """

    def __init__(
        self,
        statistic: Statistic,
        point: np.ndarray,
        tested: np.ndarray,
        data: Data,
        n_toys: int,
        seed: int | Sequence[int] | None = None,
    ) -> None:
        self._seed = statistic.settings.random_state if seed is None else seed
        self.statistic, self.tested, self.n_toys = statistic, tested, max(n_toys, MIN_TOYS)
        truth = statistic.truth
        self._nuisances = np.arange(len(point)) >= len(statistic.basis.coefficients)
        # The simulation's own yields, so that errors of the learned ratio pull no nuisance.
        self.point = fit(truth, data.binned(), point[None], self._nuisances)[0][0]
        self._expected = np.maximum(truth.expected(self.point[None]), 0)
        self._starts = self._find_starts()
        self._distribution: np.ndarray | None = None

    def is_at(self, statistic: Statistic, point: np.ndarray) -> bool:
        """Whether this tests that point with that statistic."""
        return statistic is self.statistic and np.array_equal(point, self.point)

    def critical_values(self, caution: float = 0.0) -> np.ndarray:
        """At each level, the smallest value that t exceeds no more often than the level allows.

        `caution` raises each level by that many of its standard errors.
        """
        levels = PROBABILITIES + caution * np.sqrt(
            PROBABILITIES * (1 - PROBABILITIES) / self.n_toys
        )
        return np.quantile(self.distribution(), levels, method="higher")

    def is_discrete(self) -> bool:
        """Whether a notable share of the toys ties with a critical value."""
        ties = np.sum(np.abs(self.distribution()[:, None] - self.critical_values()) < TIE, axis=0)
        return bool(np.any(ties > 4 + 0.1 * (1 - PROBABILITIES) * self.n_toys))

    def distribution(self) -> np.ndarray:
        """t in pseudo-experiments at this point."""
        if self._distribution is None:
            self._distribution = np.concatenate([self.t(toys) for toys in self.toys()])
        return self._distribution

    def t(self, data: Data) -> np.ndarray:
        """t for each data set."""
        likelihood, everything = self.statistic.likelihood, np.ones_like(self.tested)
        here = fit(likelihood, data, np.tile(self.point, (len(data), 1)), ~self.tested)
        starts = self._starts[likelihood.table(self._starts, data).argmin(axis=1)]
        best = fit(likelihood, data, starts, everything)
        if (~self.tested & ~self._nuisances).any():
            # Profiled quadratic terms make local minima. Each fit restarts from the other's.
            best = best_of(best, fit(likelihood, data, here[0], everything))
            restart = np.where(self.tested, self.point, best[0])
            here = best_of(here, fit(likelihood, data, restart, ~self.tested))
        return np.maximum(here[1] - best[1], 0)

    def toys(self) -> Iterator[Data]:
        """Batches of pseudo-experiments: Poisson counts about the summed yield of each cell.

        The simulation's statistical error widens each count's distribution by Σw², and the
        measurements that constrain the nuisances fluctuate about their fitted values.
        """
        statistic, settings = self.statistic, self.statistic.settings
        rng = np.random.default_rng(self._seed)
        theta, alpha = statistic.truth.split(self.point)
        phi = statistic.basis(theta)
        factors = statistic.truth.nuisances.factors(alpha[None]).value[0]
        weights = statistic.simulation.at(phi) * factors[statistic.entries]
        mean, variance = self._cell_yields(weights)
        if settings.simulation_statistics and not statistic.is_unbinned:
            sm = statistic.simulation.sm * factors[statistic.entries]
            mean = np.maximum(mean - _imagined_change(statistic, weights, sm), 1e-100)
        copies = _ROWS_PER_CELL if statistic.is_unbinned else 1
        cells = np.repeat(np.arange(len(mean)), copies)
        mean, variance = mean[cells] / copies, variance[cells] / copies
        membership = np.eye(statistic.n_bins)[statistic.cell_bins[cells]]
        condenser = statistic.condenser(weights, phi) if statistic.is_unbinned else None
        batch = _BATCH if condenser else max(_BATCH, 2**15 // len(mean))
        for start in range(0, self.n_toys, batch):
            size = min(batch, self.n_toys - start), len(mean)
            smeared = mean
            if settings.simulation_statistics:
                smeared = rng.standard_gamma(mean**2 / variance, size) * (variance / mean)
            events = rng.poisson(np.minimum(smeared, _LARGEST_MEAN), size).astype(np.float64)
            auxiliary = alpha + rng.standard_normal((len(events), len(alpha)))
            rows = condenser.draw(copies, rng) if condenser else np.empty((0, len(phi)))
            yield statistic.data(events @ membership, rows, cells, events, auxiliary)

    def _cell_yields(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's yield and its variance. The rest of its bin makes up for a negative cell."""
        cells, bins = self.statistic.cells, self.statistic.cell_bins
        mean = np.maximum(np.bincount(cells, weights, len(bins)), 1e-100)
        mean *= (self._expected[0] / np.bincount(bins, mean))[bins]
        variance = np.bincount(cells, weights**2, len(bins))
        return np.maximum(mean, 1e-100), np.maximum(variance, 1e-100)

    def _find_starts(self) -> np.ndarray:
        """Points along lines through this one, with the nuisances that best hide each of them."""
        statistic, likelihood = self.statistic, self.statistic.likelihood
        theta, alpha = likelihood.split(self.point)
        directions = statistic.reference.directions
        if len(theta) > 1:
            following = np.roll(directions, 1, axis=0)
            diagonals = [directions + following, directions - following]
            directions = np.vstack([directions, *(d / np.sqrt(2) for d in diagonals)])
        total = likelihood.bin_yields.sum(axis=0)
        rate = total @ statistic.basis(theta)
        starts = [theta + _TOWARDS_THE_SM[:, None] * theta]
        for direction in directions:
            mirror = statistic.basis.crossings(total, rate, theta, direction)
            around = (mirror[:, None] + [-1, -0.5, 0, 0.5, 1])[np.abs(mirror) > 1].ravel()
            starts.append(theta + np.concatenate([_STEPS, -_STEPS, around])[:, None] * direction)
        thetas = np.vstack(starts)
        points = np.hstack([thetas, np.tile(alpha, (len(thetas), 1))])
        if not len(alpha):
            return points
        empty = np.empty((0, len(total))), np.empty((1, 0))
        expected = Data(self._expected, alpha[None], *empty)
        return fit(likelihood, expected, points, self._nuisances)[0]


def _imagined_change(statistic: Statistic, weights: np.ndarray, sm: np.ndarray) -> np.ndarray:
    """The part of the bins' change from the SM that is the simulation's own noise.

    A binned likelihood is built from the same events as the toys, so it would find their noise in
    the toys, though not in nature. The share is what the separation Σ w ln r loses when each event
    meets the ratio r of its bin without itself.
    """
    bins = statistic.cells
    varied, nominal = (np.bincount(bins, w, statistic.n_bins) for w in (weights, sm))

    def log_ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
        return positive(np.divide(above, below, out=np.ones_like(above), where=below > 0))[0]

    log, tau = log_ratio(varied, nominal), statistic.truth.data_shares
    without = log_ratio(varied[bins] - weights, nominal[bins] - sm)
    imagined = tau[bins] * weights @ (log[bins] - without)
    separation = tau * (varied - nominal) @ log
    return np.clip(imagined / max(separation, 1e-100), 0, 1) * (varied - nominal)
