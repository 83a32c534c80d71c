"""How yields depend on nuisance parameters: HistFactory's interpolation codes 4 and 4p."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_POWERS = np.arange(1, 7)
# The value, slope and curvature of α, α², ..., α⁶ at α = +1, and then at α = −1.
_MATCHING = np.array(
    [
        factor * side ** (_POWERS - order)
        for side in (1.0, -1.0)
        for order, factor in enumerate((_POWERS**0, _POWERS, _POWERS * (_POWERS - 1)))
    ]
)


@dataclass(frozen=True)
class Nuisances:
    """Factors on the yield of each entry, which is one sample in one bin.

    Attributes:
        shape_up, shape_down: (nuisances, entries) relative changes at α = +1 and −1. They add.
        owner: (normalisations,) the nuisance parameter of each normalisation. They multiply.
        norm_up, norm_down: (normalisations,) factors at α = +1 and −1.
        reach: (normalisations, entries) 1 where a normalisation applies, else 0.
    """

    names: list[str]
    shape_up: np.ndarray
    shape_down: np.ndarray
    owner: np.ndarray
    norm_up: np.ndarray
    norm_down: np.ndarray
    reach: np.ndarray

    def __len__(self) -> int:
        return len(self.names)

    def factors(self, alpha: np.ndarray) -> Factors:
        """The factors at α, (points, nuisances)."""
        return Factors(self, alpha)

    @cached_property
    def odd(self) -> np.ndarray:
        """The part of the shape changes that flips with the sign of α."""
        return (self.shape_up - self.shape_down) / 2

    @cached_property
    def even(self) -> np.ndarray:
        """The part of the shape changes that does not."""
        return (self.shape_up + self.shape_down) / 2

    @cached_property
    def bridge(self) -> np.ndarray:
        """(6, normalisations) coefficients of the polynomial that joins up^α to down^−α."""
        ends = []
        for side, factor in ((1, self.norm_up), (-1, self.norm_down)):
            rate = side * np.log(factor)
            ends += [factor - 1, factor * rate, factor * rate**2]
        return np.linalg.solve(_MATCHING, np.array(ends))


class Factors:
    """`value`, (points, entries), and its derivatives in α."""

    def __init__(self, nuisances: Nuisances, alpha: np.ndarray) -> None:
        self._nuisances = nuisances
        inner = np.clip(alpha, -1, 1)
        square = inner**2
        # A smooth |α|, which is exact beyond ±1.
        modulus = square * (15 + square * (3 * square - 10)) / 8 + np.abs(alpha - inner)
        self._modulus_slope = inner * (15 + square * (9 * square - 20)) / 4
        shape = 1 + alpha @ nuisances.odd + modulus @ nuisances.even

        inner, outer = inner[:, nuisances.owner], (alpha - inner)[:, nuisances.owner]
        quotient, slope = np.zeros_like(inner), np.zeros_like(inner)
        for power in _POWERS[::-1]:
            quotient = quotient * inner + nuisances.bridge[power - 1]
            slope = slope * inner + power * nuisances.bridge[power - 1]
        joined = np.maximum(1 + inner * quotient, 1e-12)
        self._log_slope = slope / joined
        self._norm = np.exp((np.log(joined) + outer * self._log_slope) @ nuisances.reach)
        self.value = shape * self._norm

    def pull_back(self, slope: np.ndarray) -> np.ndarray:
        """∂f/∂α from `slope` = ∂f/∂value."""
        nuisances = self._nuisances
        by_shape = slope * self._norm
        by_norm = (slope * self.value) @ nuisances.reach.T * self._log_slope
        return (
            by_shape @ nuisances.odd.T
            + by_shape @ nuisances.even.T * self._modulus_slope
            + by_norm @ np.eye(len(nuisances))[nuisances.owner]
        )
