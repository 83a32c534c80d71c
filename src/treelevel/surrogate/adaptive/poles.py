"""Resonances that stay in an amplitude's values: the terms and the points of the cells near them.

With z = (s − m²)/(s + m²) and the Breit–Wigner factor P = 1/(z² + γ²), a squared amplitude is
C + P·S + zP·R, where C, S and R are smooth. A cell near the pole fits just that, by linear least
squares, with a polynomial for each of the three. It needs no coordinate that follows the peak.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from operator import mul
from typing import Any, Self

import numpy as np

from treelevel.amplitudes.base import Amplitude
from treelevel.amplitudes.chart import Columns
from treelevel.amplitudes.resonance import Resonance
from treelevel.surrogate.adaptive.evaluation_store import Floats
from treelevel.surrogate.adaptive.polynomials import lowest_terms
from treelevel.surrogate.terms import Terms

Reference = Callable[..., Any]
# From some coordinates of points to their inputs.
Locate = Callable[[Floats], Floats]

# C gets this many terms for each one of S and of R, which matter only close to the peak.
_CONTINUUM_SHARE = 3
_FLANK = 1.5
_BISECTIONS = 36
# Any nearer to a pole without a width, rounding of the inputs would show in the values.
_NEAREST = 1e-7
_INNER_POINTS = 200


def breit_wigner_reference(amplitude: Amplitude) -> Reference | None:
    """The default reference. |B + H/D|² = |BD + H|²/|D|², and that numerator has no peak."""
    if not amplitude.resonances:
        return None
    return lambda *x: reduce(mul, (resonance.peak(x) for resonance in amplitude.resonances))


def spanning_points(d: int) -> Floats:
    """The corners of [−1, 1]^d and fixed points inside it, to find the range of a function."""
    inner = np.random.default_rng(0).uniform(-1, 1, (_INNER_POINTS, d))
    return np.vstack([list(product((-1.0, 1.0), repeat=d)), inner])


def around_peak(
    resonance: Resonance, t: Floats, locate: Locate, n: int, rng: np.random.Generator
) -> Floats:
    """n points between those of `t`, log-uniform in their distance from the peak.

    There are none if all of `t` lie on one side of it.
    """
    span = np.ptp(resonance.offset(locate(t).T))
    nearest = max(resonance.half_width / 4, _NEAREST)
    distances = nearest * max(span / 10 / nearest, 4) ** rng.random(n)
    return _crossings(resonance, t, locate, rng.choice([-1, 1], n) * distances, rng)


def _crossings(
    resonance: Resonance, t: Floats, locate: Locate, offsets: Floats, rng: np.random.Generator
) -> Floats:
    """Bisect lines from one side of the peak to the other, towards z = `offsets`."""
    is_below = resonance.offset(locate(t).T) < 0
    if is_below.all() or not is_below.any():
        return t[:0]
    low, high = (rng.choice(t[side], len(offsets)) for side in (is_below, ~is_below))
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        short = (resonance.offset(locate(middle).T) < offsets)[:, None]
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return (low + high) / 2


@dataclass(frozen=True)
class Poles:
    """The resonances of a model. `divisor` is its reference, unless that has no peak itself."""

    resonances: tuple[Resonance, ...] = ()
    divisor: Reference | None = None

    @classmethod
    def of(cls, amplitude: Amplitude, reference: Reference | None, locate: Locate) -> Self:
        """`locate` maps the cube [−1, 1]^d onto the domain."""
        t = spanning_points(len(amplitude.domain.names))
        peaked = reference and any(_has_peak(reference, r, t, locate) for r in amplitude.resonances)
        return cls(amplitude.resonances, reference if peaked else None)

    @property
    def n_axes(self) -> int:
        return 3 * len(self.resonances) + bool(self.resonances)

    def axes(self, x: Columns) -> list[Any]:
        """What leaves need besides the chart: the `factors`, then each |z|."""
        return [*self.factors(x), *(abs(resonance.offset(x)) for resonance in self.resonances)]

    def factors(self, x: Columns) -> list[Any]:
        """What multiplies the polynomials in the ratio to the reference: 1, then each P and zP."""
        if not self.resonances:
            return []
        unit = 1 / self.divisor(*x) if self.divisor else 1.0
        peaks = [(unit * r.peak(x), r.offset(x)) for r in self.resonances]
        return [unit, *(factor for peak, z in peaks for factor in (peak, z * peak))]

    def expansion(self, locate: Locate, d: int) -> Expansion | None:
        """For the cell onto which `locate` maps the cube, if it is within its size of a pole."""
        if not self.resonances:
            return None
        x = locate(spanning_points(d)).T
        offsets = np.array([resonance.offset(x) for resonance in self.resonances])
        spans = np.ptp(offsets, axis=1)
        widths = [resonance.half_width for resonance in self.resonances]
        near = np.flatnonzero(np.hypot(np.abs(offsets).min(axis=1), widths) < spans)
        return Expansion(self, tuple(near), spans[near] / 10) if len(near) else None


def _has_peak(reference: Reference, resonance: Resonance, t: Floats, locate: Locate) -> bool:
    """Whether the logarithm of the reference bends within a few widths of the pole."""
    step = max(resonance.half_width, _NEAREST)
    logs = []
    for multiple in (1, 2, 3):
        offsets = np.full(9, multiple * step)
        X = locate(_crossings(resonance, t, locate, offsets, np.random.default_rng(0)))
        if not len(X):
            return True
        with np.errstate(divide="ignore", invalid="ignore"):
            logs.append(np.log(np.abs(reference(*X.T))))
    return not np.median(np.abs(logs[0] - 2 * logs[1] + logs[2])) < 0.01


@dataclass(frozen=True, eq=False)
class Expansion:
    """A cell's form C + Σ (P·S + zP·R), for the resonances with the numbers `near`.

    Its terms have a further column for each factor, of which one holds a 1. `crossovers` are the
    |z| at which the peaks sink into the continuum.
    """

    poles: Poles
    near: tuple[int, ...]
    crossovers: Floats

    @property
    def factor_axes(self) -> list[int]:
        """The places of its factors among `Poles.axes`."""
        return [0, *(2 * number + k for number in self.near for k in (1, 2))]

    @property
    def distance_axes(self) -> list[int]:
        """The places of its |z| among `Poles.axes`."""
        return [1 + 2 * len(self.poles.resonances) + number for number in self.near]

    @property
    def flanks(self) -> Floats:
        """(2, resonances): the range of |z| in which errors are unlike those off the peak."""
        return np.outer([0, _FLANK], self.crossovers)

    def distances(self, X: Floats) -> Floats:
        """Each |z|, from −1 to 1 over its flank."""
        distances = np.abs([resonance.offset(X.T) for resonance in self.resonances]).T
        return np.minimum(2 * distances / self.flanks[1] - 1, 1)

    @property
    def resonances(self) -> list[Resonance]:
        return [self.poles.resonances[number] for number in self.near]

    def terms(self, reach: Floats, size: int) -> Terms:
        """The terms of all polynomials, so mixed that any first few are a fair choice."""
        lowest, n_factors = lowest_terms(reach, size), len(self.factor_axes)
        pace = np.where(np.arange(n_factors) == 0, 1, _CONTINUUM_SHARE)
        turns = np.arange(len(lowest))[:, None] * pace
        rows, factors = np.divmod(np.argsort(turns, axis=None, kind="stable")[:size], n_factors)
        return np.hstack([lowest[rows], np.eye(n_factors, dtype=np.int64)[factors]])

    def factors(self, X: Floats) -> Floats:
        factors = self.poles.factors(list(X.T))
        return np.column_stack([np.broadcast_to(factors[j], len(X)) for j in self.factor_axes])

    def shares(self, X: Floats) -> Floats:
        """The factors as they count in a relative error, before any value is known."""
        columns = [np.ones(len(X))]
        for resonance, crossover in zip(self.resonances, self.crossovers, strict=True):
            peak = crossover * resonance.peak(X.T)
            columns += [crossover * peak, resonance.offset(X.T) * peak]
        return np.column_stack(columns) / sum(columns[1::2], columns[0])[:, None]

    def adapted(self, X: Floats, sizes: Floats) -> Self:
        """With the crossovers that these sizes of the ratio to the reference show."""
        values, crossovers = sizes / np.abs(self.factors(X)[:, 0]), []
        for resonance in self.resonances:
            peak = resonance.peak(X.T)
            low, high = np.quantile(peak, [0.3, 0.9])
            strength = np.median((values / peak)[peak >= high]) / np.median(values[peak <= low])
            crossovers.append(np.sqrt(np.clip(strength, 1 / peak.max(), 1 / low)))
        return replace(self, crossovers=np.array(crossovers))
