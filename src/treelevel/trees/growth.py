"""A power of the energy that is divided out of each target, so that the trees learn what is left.

EFT terms grow like powers of the energy, up into a tail with few events. Trees alone follow such a
growth step by step, and repeat in each step what the bulk has already taught them. They also
overshoot where a few heavy events are all that there is of a background.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treelevel.jit import kernel
from treelevel.trees.binning import Batch, Encoding, Floats, Summary, moments, pooled_quantiles
from treelevel.trees.sums import add_up

_LEAST_EVENTS = 300
# The targets must lie higher than the weights by so many standard deviations of log(feature).
_LEAST_SHIFT = 0.2
_BINS_PER_E_FOLD, _N_BINS = 12, 170
_HIGHEST_POWER = 6.0
# The size of a target includes its noise, which often grows faster than its mean.
_CAUTION = 0.4
# The growth ends at the highest mean size that a tail of so many events shows.
_TAIL_EVENTS = 30


class Energy(NamedTuple):
    """The feature with which the targets grow, and the value below which that is ignored."""

    feature: int
    floor: float

    @classmethod
    def among(cls, summaries: Sequence[Summary]) -> Energy | None:
        """Of the features that are never negative, the one in which the targets lie highest."""
        if sum(summary.n_events for summary in summaries) < _LEAST_EVENTS:
            return None
        best, found = _LEAST_SHIFT, None
        for feature, pooled in enumerate(pooled_quantiles(summaries)):
            points, masses = (np.concatenate(by_summary, axis=1) for by_summary in pooled)
            if np.any(points < 0):
                continue
            points = np.nan_to_num(points)
            median = np.quantile(points[1], 0.5, weights=masses[1], method="inverted_cdf")
            if not median > 0:
                continue
            energy = cls(feature, float(median) / 2)
            u = energy.logarithm(points)
            _, by_weight, by_size = np.vecdot(u, masses) / (masses.sum(axis=1) + 1e-300)
            variance = np.average((u[1] - by_weight) ** 2, weights=masses[1])
            shift = (by_size - by_weight) / np.sqrt(variance + 1e-6)
            if shift > best:
                best, found = shift, energy
        return found

    def logarithm(self, x: Any) -> Any:
        """u = log(x/floor), for arrays or symbols. It is 0 below the floor and for NaN."""
        return np.log(np.where(x > self.floor, x / self.floor, 1.0))

    def of(self, features: NDArray[np.floating]) -> Floats:
        """The `logarithm` for each event."""
        return np.asarray(self.logarithm(features[:, self.feature].astype(float)))


class Growth(NamedTuple):
    """Target k is divided by s = exp(powers[k] · min(u, ends[k])).

    That leaves it this `mean` and `variance`. `contrast` is Var(s)/E(s²), with the weights |w|.
    """

    energy: Energy
    powers: Floats
    ends: Floats
    mean: Floats
    variance: Floats
    contrast: Floats

    def importance(self, learned: Floats) -> float:
        """The factors' mean share of a model's variance, if the trees' own is `learned`."""
        own = self.contrast * (self.mean**2 + learned)
        return float(np.mean(own / (own + (1 - self.contrast) * learned + 1e-300)))

    def factors(self, features: NDArray[np.floating]) -> Floats:
        """s, (events, targets)."""
        return _factors(self.energy.of(features), self.powers, self.ends)

    def restore(self, x: Sequence[Any], learned: Sequence[Any]) -> list[Any]:
        """The same factors times what the trees have learned, for the symbols of a program."""
        u = self.energy.logarithm(x[self.energy.feature])
        return [
            value * np.exp(power * np.minimum(u, end)) if power else value
            for value, power, end in zip(learned, self.powers, self.ends, strict=True)
        ]


@dataclass
class _Tally:
    """Takes from a part its sums in bins of u: (bins, 2) of the weights, (bins, 4, targets)."""

    select: Callable[[Any], Batch]
    energy: Energy

    def __call__(self, part: Any) -> tuple[Floats, Floats]:
        batch = self.select(part)
        bins = np.rint(self.energy.of(batch.features) * _BINS_PER_E_FOLD).clip(max=_N_BINS - 1)
        sums = np.zeros((_N_BINS, 2)), np.zeros((_N_BINS, 4, batch.targets.shape[1]))
        events = (np.require(array, float, ["C", "W"]) for array in (batch.weight, batch.targets))
        _add(bins.astype(np.intp), *events, *sums)
        return sums


@kernel
def _add(
    bins: NDArray[np.intp], weight: Floats, targets: Floats, of_weights: Floats, of_targets: Floats
) -> None:
    """The count and Σ|w|; then Σ|t|, Σt, Σwt and Σt²."""
    for i in range(len(bins)):
        w, sums = weight[i], of_targets[bins[i]]
        of_weights[bins[i], 0] += 1
        of_weights[bins[i], 1] += abs(w)
        for k in range(targets.shape[1]):
            t = targets[i, k]
            sums[0, k] += abs(t)
            sums[1, k] += t
            sums[2, k] += w * t
            sums[3, k] += t * t


def find_growth(
    survey: Callable[[Any], list[Any]], select: Callable[[Any], Batch], summaries: Sequence[Summary]
) -> Growth | None:
    """From the law |t| ≈ |w| exp(b + p u) with the right Σ|t| and Σ|t| u. It reads all events."""
    if (energy := Energy.among(summaries)) is None:
        return None
    of_weights, of_targets = add_up(survey(_Tally(select, energy)))
    u, (counts, weights) = np.arange(_N_BINS) / _BINS_PER_E_FOLD, of_weights.T
    sizes = of_targets[:, 0]
    powers = np.zeros(sizes.shape[1])
    for step in _HIGHEST_POWER / 2 ** np.arange(1, 12):
        law = weights[:, None] * np.exp(np.outer(u, powers + step))
        powers += step * (u @ law / law.sum(axis=0) * sizes.sum(axis=0) < u @ sizes)
    growing = powers > _CAUTION
    if not growing.any():
        return None

    n, w, t = (np.cumsum(sums[::-1], axis=0) for sums in (counts, weights, sizes[:, growing]))
    tails = (n >= _TAIL_EVENTS) & (w > 0)
    highest = np.max(t[tails] / w[tails, None], axis=0)
    at_floor = t[-1] / (weights @ np.exp(np.outer(u, powers[growing])))
    ends = np.zeros_like(powers)
    ends[growing] = np.minimum(np.log(highest / at_floor) / powers[growing], u[counts > 0].max())
    powers = (powers - _CAUTION) * growing
    s = _factors(u, powers, ends)
    sums = of_targets[:, 1:] / s[:, None] ** np.array([[1], [1], [2]])
    contrast = growing * (1 - (weights @ s) ** 2 / (weights @ s**2) / weights.sum())
    return Growth(energy, powers, ends, *moments(summaries, sums.sum(axis=0)), contrast)


def _factors(u: Floats, powers: Floats, ends: Floats) -> Floats:
    return np.asarray(np.exp(powers * np.minimum(u[:, None], ends)))


def divided(encoding: Encoding, growth: Growth | None) -> Encoding:
    """The encoding of the targets that the trees see."""
    return replace(encoding, mean=growth.mean, variance=growth.variance) if growth else encoding
