"""The likelihood of every statistic, for many data sets or many points at once.

    ln L = Σ_b [n_b ln(γ_b λ_b) − γ_b λ_b − (γ_b − 1)²/2δ_b²] − Σ_k (α_k − a_k)²/2
           + Σ_m k_m ln P(R_m·φ(θ))

The first line is HistFactory's. The second makes it unbinned: it has one row m for each event
with k = τ_b, and one for each bin with k = −τ_b n_b and the bin's mean ratio. τ_b ≤ 1 is the share
of the variance that comes from the data, and not from the simulation.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from treelevel.inference.basis import Basis
from treelevel.inference.nuisances import Nuisances

#: Where the positive map departs from the identity, as a fraction of the SM prediction.
LEARNED_FLOOR = 0.05
BINNED_FLOOR = 1e-6

# Elements of the largest temporary array: it stays in the cache.
_BLOCK = 2**15


def positive(ratio: np.ndarray, floor: float = LEARNED_FLOOR) -> tuple[np.ndarray, np.ndarray]:
    """ln P(r) and 1/(d ln P/dr), where P(r) = r above the floor ε and ε²/(2ε − r) below it."""
    reach = np.maximum(ratio, 2 * floor - ratio)
    log = np.log(reach)
    np.subtract(2 * np.log(floor), log, out=log, where=ratio < floor)
    return log, reach


@dataclass(frozen=True)
class Data:
    """Data sets that share their rows. A first axis of length one serves every point.

    Attributes:
        counts: (sets, bins) n_b.
        auxiliary: (sets, nuisances) a_k, the outcomes of the constraining measurements.
        rows: (rows, terms) R_m. There are none for a binned statistic.
        multiplicity: (sets, rows) k_m.
    """

    counts: np.ndarray
    auxiliary: np.ndarray
    rows: np.ndarray
    multiplicity: np.ndarray

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, sets: np.ndarray) -> Data:
        if len(self) in (1, len(sets)):
            return self
        return Data(self.counts[sets], self.auxiliary[sets], self.rows, self.multiplicity[sets])

    def mean(self) -> Data:
        """The average data set."""
        counts, auxiliary, multiplicity = (
            values.mean(axis=0, keepdims=True)
            for values in (self.counts, self.auxiliary, self.multiplicity)
        )
        return Data(counts, auxiliary, self.rows, multiplicity)

    def binned(self) -> Data:
        """Without the unbinned part."""
        return replace(self, rows=self.rows[:0], multiplicity=self.multiplicity[:, :0])


@dataclass(frozen=True)
class Likelihood:
    """−2 ln L up to a constant. A point is the coefficients θ followed by the nuisances α.

    Attributes:
        yields: (entries, terms) the polynomial of one sample in one bin, in events.
        bins: (entries,) the bin of each entry.
        errors: (bins,) δ_b, the relative statistical error of the simulation, or zero.
        floor: of the positive map on each bin's yield.
        scales: the size of a typical step in each coefficient and nuisance.
    """

    basis: Basis
    yields: np.ndarray
    bins: np.ndarray
    errors: np.ndarray
    nuisances: Nuisances
    floor: float
    scales: np.ndarray

    @cached_property
    def _membership(self) -> np.ndarray:
        return np.eye(len(self.errors))[self.bins]

    @cached_property
    def bin_yields(self) -> np.ndarray:
        """(bins, terms) the nominal polynomial of each bin."""
        return self._membership.T @ self.yields

    @cached_property
    def data_shares(self) -> np.ndarray:
        """(bins,) τ_b."""
        return 1 / (1 + self.bin_yields[:, 0] * self.errors**2)

    def split(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """θ and α."""
        count = len(self.basis.coefficients)
        return points[..., :count], points[..., count:]

    def expected(self, points: np.ndarray) -> np.ndarray:
        """(points, bins) λ_b, as it is."""
        theta, alpha = self.split(points)
        entries = self.basis(theta) @ self.yields.T * self.nuisances.factors(alpha).value
        return entries @ self._membership

    def is_valid(self, points: np.ndarray) -> np.ndarray:
        """Whether no bin's yield is negative by more than the rounding of stored weights."""
        rounding = 1e-6 * np.abs(self.basis(self.split(points)[0])) @ np.abs(self.bin_yields).T
        return np.all(self.expected(points) >= -rounding, axis=1)

    def value(self, points: np.ndarray, data: Data) -> np.ndarray:
        """(points,) −2 ln L."""
        phi = self.basis(self.split(points)[0])
        return self(points, data.binned())[0] + self._unbinned(phi, data, None)

    def __call__(self, points: np.ndarray, data: Data) -> tuple[np.ndarray, np.ndarray]:
        """(points,) −2 ln L and its gradient, with every γ_b at its best value."""
        theta, alpha = self.split(points)
        phi = self.basis(theta)
        gradient = np.empty_like(points)
        by_theta, by_alpha = self.split(gradient)
        if len(self.nuisances):
            entries, factors = phi @ self.yields.T, self.nuisances.factors(alpha)
            value, slope, _ = self._poisson((entries * factors.value) @ self._membership, data)
            slope, pull = slope[:, self.bins], alpha - data.auxiliary
            value += np.sum(pull**2, axis=1)
            by_alpha[:] = factors.pull_back(slope * entries) + 2 * pull
            by_phi = (slope * factors.value) @ self.yields
        else:
            value, slope, _ = self._poisson(phi @ self.bin_yields.T, data)
            by_phi = slope @ self.bin_yields
        value += self._unbinned(phi, data, by_phi)
        by_theta[:] = self.basis.pull_back(theta, by_phi)
        return value, gradient

    def table(self, points: np.ndarray, data: Data) -> np.ndarray:
        """(sets, points) −2 ln L to first order about the average data set, up to a constant.

        One matrix product ranks the starting points of all fits.
        """
        theta, alpha = self.split(points)
        mean = data.mean()
        value, _, log = self._poisson(self.expected(points), mean)
        linear = (data.counts - mean.counts) @ log.T + data.auxiliary @ alpha.T
        linear += data.multiplicity @ positive(data.rows @ self.basis(theta).T)[0]
        return value + np.sum(alpha**2, axis=1) - 2 * linear

    def _poisson(self, expected: np.ndarray, data: Data) -> tuple[np.ndarray, ...]:
        """The bins' part of −2 ln L, its slope in each λ_b, and ln(γ_b λ_b/λ_b^SM)."""
        sm, counts = self.bin_yields[:, 0], data.counts
        ratio = expected / sm
        log, reach = positive(ratio, self.floor)
        mean = sm * np.where(ratio < self.floor, self.floor**2 / reach, ratio)
        # Barlow and Beeston: the best γ solves γ² − (1 − λδ²)γ − nδ² = 0.
        variance = self.errors**2
        half = (1 - mean * variance) / 2
        product = counts * variance
        larger = np.abs(half) + np.sqrt(half**2 + product) + 1e-100
        gamma = np.where(half > 0, larger, product / larger + 1e-100)
        log += np.log(gamma)
        mean *= gamma
        precision = np.divide(1, variance, out=np.zeros_like(variance), where=variance > 0)
        value = (mean - sm - counts * log) @ np.full(len(sm), 2.0) + (gamma - 1) ** 2 @ precision
        return value, (mean - counts) / reach * (2 / sm), log

    @staticmethod
    def _unbinned(phi: np.ndarray, data: Data, by_phi: np.ndarray | None) -> np.ndarray:
        """The rows' part of −2 ln L. Its slope in φ is added to `by_phi`."""
        value = np.zeros(len(phi))
        step = max(32, _BLOCK // len(phi), 2 * phi.shape[1])
        for start in range(0, len(data.rows), step):
            rows = data.rows[start : start + step]
            multiplicity = data.multiplicity[:, start : start + step]
            log, reach = positive(phi @ rows.T)
            value -= 2 * np.vecdot(log, multiplicity)
            if by_phi is not None:
                by_phi -= 2 * (np.divide(multiplicity, reach, out=reach) @ rows)
        return value
