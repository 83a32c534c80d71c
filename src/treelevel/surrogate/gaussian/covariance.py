"""The prior of the Gaussian process, for arrays and for symbols.

With the axes t scaled to [0, 1] over the rows,

    z(t) = a plane + Σ_c Σ_m F_cm(t) g_cm(v_c(t)),      cov(g(v), g(v')) = (1 + |v − v'|²/a)⁻ᵃ.

Each component c has its own length along each axis of the learned coordinates v. The factors F are
1 and, for each threshold t₀, powers of the distance to t₀ on either side and a step at it. So the
function may have a root, a kink or a jump there, and still shares what is smooth across it.
With a = 1 the correlation holds all length scales; with a = 8 it is nearly Gaussian. Either costs a
prediction one division.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist

from treelevel.amplitudes.chart import Columns, Cusp
from treelevel.model.program import weighted_sum
from treelevel.surrogate.coordinates import Pole, Warp
from treelevel.surrogate.region import edges
from treelevel.surrogate.validation import Floats


class Settings(NamedTuple):
    """What the marginal likelihood decides. All but `tilts` are logarithms."""

    warps: Floats  # (axes, shapes): the weight of each shape in a coordinate
    poles: Floats  # (axes, shapes − 1): the distance of each pole from its edge
    rates: Floats  # (components, axes): inverse lengths
    sizes: Floats  # (components, factors)
    tilts: Floats  # (components, axes): the slope of the logarithm of the size
    powers: Floats  # (thresholds, sides)
    noise: Floats  # an error of every row, and a factor on the table's own errors

    def flat(self) -> Floats:
        return np.concatenate([part.ravel() for part in self])

    def filled(self, flat: Floats) -> Self:
        """Settings of these shapes with other values."""
        parts = np.split(flat, np.cumsum([part.size for part in self[:-1]]))
        return type(self)(*(new.reshape(old.shape) for new, old in zip(parts, self, strict=True)))


def hyperprior(n_axes: int, n_components: int, n_cusps: int) -> tuple[Settings, Settings]:
    """The means and widths of the settings, for values with a standard deviation of 1."""
    later = np.arange(n_components)[:, None]
    mean = Settings(
        warps=np.tile([0.0, -2, -2, -2, -2], (n_axes, 1)),
        poles=np.tile(np.log([0.15, 0.15, 0.02, 0.02]), (n_axes, 1)),
        rates=later + np.full(n_axes, 0.5 - 0.5 * np.log(n_axes)),
        sizes=np.array([0.0, *[-1, -1, -3] * n_cusps]) - 2.5 * later,
        tilts=np.zeros((n_components, n_axes)),
        powers=np.full((n_cusps, 2), np.log(0.5)),
        noise=np.array([-6.0, 0.0]),
    )
    widths = [0.5, 1.5, 1.5, 1.5, 1.5], 1.0, 1.5, 2.5, 1.0, 0.4, [4.0, 0.15]
    return mean, Settings(*map(np.full_like, mean, widths, strict=True))


class Component(NamedTuple):
    """The coordinates v and the factors F at some points."""

    coordinates: Any
    factors: Any


def squared_distances(v: Columns, centres: Floats) -> list[Any]:
    """r² from v to each centre, as one step of a program each."""
    columns = [*v, sum(column * column for column in v)]
    return [weighted_sum(columns, [*(-2 * c), 1.0], c @ c) for c in centres]


def threshold_factors(distance: Any, powers: Sequence[float]) -> list[Any]:
    below, above = (np.maximum(side, 1e-30) for side in (-distance, distance))
    return [below ** powers[0], above ** powers[1], np.copysign(0.5, distance)]


def plane(t: Columns) -> list[Any]:
    return [0 * t[0] + 1, *(column - 0.5 for column in t)]


@dataclass(frozen=True)
class Covariance:
    """`nearest`, (axes, 2), is how close a pole may come to each edge: rows cannot tell less."""

    nearest: Floats
    cusps: Sequence[Cusp]
    settings: Settings
    # a is 2 to this power.
    squarings: int = 0

    @classmethod
    def initial(cls, t: Floats, cusps: Sequence[Cusp]) -> Self:
        spacings = np.array([[edge.spacing for edge in edges(column)] for column in t.T])
        settings = hyperprior(t.shape[1], 1, len(cusps))[0]
        return cls(
            np.clip(0.5 * spacings, 1e-3, 0.05),
            cusps,
            settings._replace(noise=np.array([-4.0, 0.0])),
        )

    def hyperprior(self) -> tuple[Settings, Settings]:
        return hyperprior(len(self.nearest), len(self.settings.rates), len(self.cusps))

    def extended(self, components: int = 0, cusps: Sequence[Cusp] = ()) -> Self:
        """With more components or thresholds, whose settings start at their means."""
        cusps = [*self.cusps, *cusps]
        settings = hyperprior(len(self.nearest), len(self.settings.rates) + components, len(cusps))[
            0
        ]
        for new, old in zip(settings, self.settings, strict=True):
            new[tuple(map(slice, old.shape))] = old
        return replace(self, cusps=cusps, settings=settings)

    def falloff(self, squares: Any) -> Any:
        """1/(1 + r²/a), whose power a is the correlation."""
        a = 2.0**self.squarings
        return a / (squares + a)

    def power(self, falloff: Any) -> Any:
        for _ in range(self.squarings):
            falloff = falloff * falloff
        return falloff

    def correlation(self, v: Floats, other: Floats) -> Floats:
        return np.asarray(self.power(self.falloff(cdist(v, other, "sqeuclidean"))))

    def shapes(self, t: Columns, nudge: float = 0.0) -> list[list[Any]]:
        """For each axis: itself, and logarithms that spread out either edge, all of range 1.

        `nudge` moves all poles, for a derivative.
        """
        shapes, poles = [], np.tile(self.nearest, 2) + np.exp(self.settings.poles + nudge)
        for column, gaps in zip(t, poles, strict=True):
            shapes.append([column - 0.5])
            for side, gap in zip((0, 1, 0, 1), gaps, strict=True):
                warp = Warp(None, Pole(1 + gap, gap / 4)) if side else Warp(Pole(-gap, gap / 4))
                shapes[-1].append((warp(column) - warp(0.5)) * (1 / np.log1p(1 / gap)))
        return shapes

    def warped(self, t: Columns) -> list[Any]:
        return list(map(weighted_sum, self.shapes(t), np.exp(self.settings.warps), strict=True))

    def components(self, t: Columns) -> list[Component]:
        """With one list entry for each coordinate and each factor."""
        settings, warped, factors = self.settings, self.warped(t), plane(t)[:1]
        for (axis, position), powers in zip(self.cusps, np.exp(settings.powers), strict=True):
            factors += threshold_factors(t[axis] - position, powers)
        centred = [2 * np.clip(column, -0.1, 1.1) - 1 for column in t]
        components = []
        for rates, sizes, tilts in zip(settings.rates, settings.sizes, settings.tilts, strict=True):
            tilt = np.exp(weighted_sum(centred, tilts))
            components.append(
                Component(
                    [rate * v for rate, v in zip(np.exp(rates), warped, strict=True)],
                    [size * f * tilt for size, f in zip(np.exp(sizes), factors, strict=True)],
                )
            )
        return components

    def at(self, t: Floats) -> list[Component]:
        """`components` as matrices, for the rows of t."""
        return [Component(*(np.array(part).T for part in c)) for c in self.components(list(t.T))]
