"""Hit-or-miss unweighting against a surrogate, and then optionally against the exact amplitude.

A point with the weight w in units of the assumed maximum is kept with the probability
p = min(|w|, 1) and then has the weight w/p. That is ±1 unless the maximum was too low, and the
expected weight is w in either case.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treelevel.errors import InputError
from treelevel.generate.envelope import Envelope
from treelevel.generate.integrand import Integrand
from treelevel.generate.summary import CrossSection, ExactStage
from treelevel.threads import thread_map

Floats = NDArray[np.float64]

# A block has its own random numbers, so that it does not matter which thread runs it.
_BLOCK = 8192
_ROUND = 16 * _BLOCK
_MOST_INTEGRATION_TRIALS = 2**26
_SMALLEST_EFFICIENCY = 1e-5

PILOT_TRIALS = 1024
_EXACT_HEADROOM = 1.001
_MOST_FAILURES = 0.01


@dataclass
class _Mean:
    count: int = 0
    sums: Floats = field(default_factory=lambda: np.zeros(3))

    def add(self, count: int, weights: Floats, absolute: Floats) -> None:
        """Count `count` trials. Those that are not listed have no weight."""
        self.count += count
        self.sums += (weights.sum(), absolute.sum(), np.square(weights).sum())

    def figures(self) -> Floats:
        """The means of the weights and of their absolute values, and the variance of the first."""
        mean, absolute, square = self.sums / max(self.count, 1)
        return np.array([mean, absolute, max(square - mean**2, 0.0) / max(self.count - 1, 1)])


class _Candidates(NamedTuple):
    """Points that passed the first stage.

    `factor` turns the integrand's columns into `weights`. `chance` decides the second stage.
    """

    cube: Floats
    weights: Floats
    factor: Floats
    chance: Floats


class Unweighter:
    """One run of trials. Its results depend on the seed alone, and not on `n_jobs`."""

    def __init__(
        self,
        integrand: Integrand,
        exact: Integrand | None,
        envelope: Envelope,
        seed: np.random.SeedSequence,
        n_jobs: int | None,
    ) -> None:
        self.integrand, self.exact, self.envelope = integrand, exact, envelope
        self._seed, self._n_jobs = seed, n_jobs
        self._trials, self._correction = _Mean(), _Mean()
        self._n_passed = self._n_exact_calls = self._n_failures = 0
        self._n_offered = self._n_accepted = 0

    @property
    def n_trials(self) -> int:
        return self._trials.count

    @property
    def efficiency(self) -> float:
        """The share of the trials that passed the first stage."""
        return self._n_passed / self.n_trials

    @property
    def exact_stage(self) -> ExactStage | None:
        if self.exact is None:
            return None
        return ExactStage(self._n_exact_calls, self._n_accepted / self._n_offered, self._n_failures)

    def events(self, n_events: int) -> Iterator[Floats]:
        """Batches of rows: the point in the cube, then its weights, of which the first is ±1."""
        limit = self.pilot(min(PILOT_TRIALS, 64 + n_events))
        trials_before = self.n_trials
        while (missing := n_events - self._n_accepted) > 0:
            efficiency = (self._n_accepted + 1) / (self.n_trials - trials_before + 1)
            if efficiency < _SMALLEST_EFFICIENCY:
                raise InputError("almost no trial point is accepted; loosen the cuts")
            count = int(min(missing / efficiency + 16, _BLOCK if self.exact else _ROUND))
            batch = self._first_stage(count)
            cube, weights = batch.cube, batch.weights
            if self.exact:
                weights = self._exact_weights(self.exact, batch, count) / limit
                probability = np.minimum(abs(weights[:, 0]), 1.0)
                kept = batch.chance < probability
                cube, weights = cube[kept], weights[kept] / probability[kept, None]
            self._n_offered += len(batch.cube)
            self._n_accepted += len(cube)
            yield np.hstack([cube, weights])[:missing]

    def pilot(self, count: int) -> float:
        """The maximum to assume in the second stage: the largest ratio in `count` trials."""
        if self.exact is None:
            return 1.0
        batch = self._first_stage(count)
        exact = self._exact_weights(self.exact, batch, count)[:, 0]
        ratios = abs(exact) / np.maximum(abs(batch.weights[:, 0]), 1.0)
        if not ratios.any():
            raise InputError(f"the exact amplitude is zero at all of {len(ratios)} trial points")
        return _EXACT_HEADROOM * float(ratios.max())

    def cross_section(self, precision: float) -> CrossSection:
        """The estimate from all trials, after enough for the first stage to reach `precision`."""
        while self.n_trials < _MOST_INTEGRATION_TRIALS:
            _, absolute, variance = self._trials.figures()
            if self.n_trials >= _BLOCK and variance < (precision * absolute) ** 2:
                break
            self._first_stage(int(np.clip(self.n_trials, _BLOCK, _ROUND)))
        mean, absolute, variance = (self._trials.figures() + self._correction.figures()).tolist()
        unit = self.envelope.integral
        return CrossSection(unit * mean, unit * variance**0.5, unit * absolute)

    def _first_stage(self, count: int) -> _Candidates:
        sizes = [min(_BLOCK, count - start) for start in range(0, count, _BLOCK)]
        tasks = zip(self._seed.spawn(len(sizes)), sizes, strict=True)
        blocks = thread_map(self._block, tasks, self._n_jobs)
        for ratios, _ in blocks:
            self._trials.add(len(ratios), ratios, abs(ratios))
        batch = _Candidates(*map(np.concatenate, zip(*(kept for _, kept in blocks), strict=True)))
        self._n_passed += len(batch.cube)
        return batch

    def _block(self, task: tuple[np.random.SeedSequence, int]) -> tuple[Floats, _Candidates]:
        seed, count = task
        rng = np.random.default_rng(seed)
        cube, _, heights = self.envelope.draw(rng, count)
        values, density = self.integrand.trial(cube)
        weights, probability = values / heights[:, None], np.minimum(density / heights, 1.0)
        kept = np.flatnonzero(rng.random(count) < probability)
        probability = probability[kept]
        return weights[:, 0], _Candidates(
            cube.T[kept],
            weights[kept] / probability[:, None],
            1 / (heights[kept] * probability),
            rng.random(len(kept)),
        )

    def _exact_weights(self, exact: Integrand, batch: _Candidates, n_trials: int) -> Floats:
        weights = exact(batch.cube.T) * batch.factor[:, None]
        failed = ~np.isfinite(weights).all(axis=1)
        weights[failed] = batch.weights[failed]
        self._n_exact_calls += len(weights)
        self._n_failures += int(failed.sum())
        if self._n_failures > 3 + _MOST_FAILURES * self._n_exact_calls:
            raise InputError(
                f"the exact amplitude gave no finite value at {self._n_failures} of "
                f"{self._n_exact_calls} points; at most {_MOST_FAILURES:.0%} may fail"
            )
        # The surrogate is a control variate: exact calls only have to measure the difference.
        true, approximate = weights[:, 0], batch.weights[:, 0]
        self._correction.add(n_trials, true - approximate, abs(true) - abs(approximate))
        return weights
