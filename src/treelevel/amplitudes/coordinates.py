"""The charts of a 2→2 phase space. docs/processes.md has the formulas."""

import math
from typing import Any

import numpy as np

from treelevel.amplitudes.chart import Chart, Columns, Cusp
from treelevel.amplitudes.phase_space import PhaseSpace, momentum_squared, pt_squared, sqrt_s_at

_TINY = 1e-300


def chart_of(space: PhaseSpace) -> Chart:
    """Coordinates (energy, angle[, two for the masses]) that make the phase space a box."""
    kind = _OnShell
    if space.offshell:
        kind = _BoundedMasses if space.energy_bounds_masses else _FreeMasses
    return kind(space).chart()


class _OnShell:
    """Energy and angle are logarithms of momenta, which straightens the rise above the pT cut and
    the forward peak. Raising `sqrt_s_max` only lengthens the box.
    """

    def __init__(self, space: PhaseSpace) -> None:
        self.space = space
        self.lightest = space.extreme_masses(heaviest=False)
        # Without a cut, the lightest mass (else the lowest momentum) is the scale of the peak.
        masses = [m for m in self.lightest if m > 0]
        self.shift = 0.0 if space.pt_min else min(masses, default=space.sqrt_s_min / 2) ** 2
        self.scale = space.pt_min**2 + self.shift
        self.lowest_angle = 0.0 if space.symmetric else -1.0

    def chart(self) -> Chart:
        energies = self.energy_marks()
        cusps = [(0, float(u)) for u in energies[1:-1]]
        # The part that is odd in cos θ opens like a square root.
        if not self.space.symmetric:
            cusps = self.openings(energies[0]) + cusps
        box = [(energies[0], energies[-1]), (self.lowest_angle, 1.0), *self.mass_box()]
        low, high = (tuple(map(float, side)) for side in zip(*box, strict=True))
        return Chart(self.forward, self.inverse, low, high, tuple(cusps))

    def energy_marks(self) -> list[float]:
        """The energy coordinate at its start, at each threshold and at its end."""
        space = self.space
        marks = [space.lowest_sqrt_s, *self.thresholds_above(space.lowest_sqrt_s), space.sqrt_s_max]
        energies = [self.level(momentum_squared(mark, *self.lightest)) for mark in marks]
        return energies if space.sqrt_s_min == space.lowest_sqrt_s else [0.0, *energies[1:]]

    def thresholds_above(self, start: float) -> list[float]:
        return [t for t in self.space.thresholds if start < t < self.space.sqrt_s_max]

    def openings(self, lowest_energy: float) -> list[Cusp]:
        """The faces of the box on which the momentum is at the cut."""
        return [(0, 0.0)] if lowest_energy == 0 else []

    def mass_box(self) -> list[Any]:
        return []

    def level(self, q2: Any) -> Any:
        """The logarithm of a squared momentum, counted from the cut."""
        return np.log((q2 + self.shift if self.shift else q2) * (1 / self.scale))

    def squared(self, level: Any) -> Any:
        return self.space.pt_min**2 + self.scale * np.expm1(level)

    def widest_rapidity(self, p2: Any) -> Any:
        along = np.sqrt(np.maximum(p2 - self.space.pt_min**2, 0.0))
        return np.log((np.sqrt(p2 + self.shift) + along) / math.sqrt(self.scale))

    def forward(self, x: Columns) -> Columns:
        sqrt_s, cos_theta, m3, m4 = self.space.from_columns(x)
        p2 = momentum_squared(sqrt_s, m3, m4)
        level = self.level(p2)
        if self.space.symmetric:
            angle = self.level(pt_squared(p2, cos_theta)) / np.maximum(level, _TINY)
        else:
            slope = cos_theta * np.sqrt(np.maximum(p2, 0.0) / (p2 + self.shift))
            rapidity = 0.5 * np.log((1 + slope) / (1 - slope))
            angle = rapidity / np.maximum(self.widest_rapidity(p2), _TINY)
        # At the lowest momentum all angles coincide, and the ratio is only rounding.
        angle = np.clip(angle, self.lowest_angle, 1.0)
        energy, *masses = self.others(sqrt_s, p2, level, m3, m4)
        return [energy, angle, *masses]

    def inverse(self, u: Columns) -> Columns:
        energy, angle, *masses = u
        level, m3, m4 = self.level_and_masses(energy, *masses)
        p2 = np.maximum(self.squared(level), _TINY)
        if self.space.symmetric:
            cos_theta = np.sqrt(np.maximum(1 - self.squared(angle * level) / p2, 0.0))
        else:
            slope = np.tanh(angle * self.widest_rapidity(p2))
            cos_theta = np.clip(slope * np.sqrt((p2 + self.shift) / p2), -1, 1)
        sqrt_s = np.minimum(sqrt_s_at(p2, m3, m4), self.space.sqrt_s_max)
        return self.space.to_columns(sqrt_s, cos_theta, m3, m4)

    def others(self, sqrt_s: Any, p2: Any, level: Any, m3: Any, m4: Any) -> Columns:
        """All coordinates but the angle. `level` is that of p²."""
        return [level]

    def level_and_masses(self, *others: Any) -> Columns:
        """The inverse of `others`."""
        return [others[0], *self.lightest]


class _FreeMasses(_OnShell):
    """The masses are coordinates. √s is one too above the `joint`, which all of them can reach."""

    def __init__(self, space: PhaseSpace) -> None:
        super().__init__(space)
        self.thresholds = self.thresholds_above(space.threshold(heaviest=True))
        self.joint = min(self.thresholds, default=space.sqrt_s_max)

    def energy_marks(self) -> list[float]:
        marks = [*self.thresholds, self.space.sqrt_s_max]
        return [0.0, *(1 + math.log(mark / self.joint) for mark in marks)]

    def mass_box(self) -> list[Any]:
        return list(np.log(self.space.mass_ranges or ()))

    def others(self, sqrt_s: Any, p2: Any, level: Any, m3: Any, m4: Any) -> Columns:
        below = np.minimum(level / self.level(momentum_squared(self.joint, m3, m4)), 1.0)
        above = np.maximum(np.log(sqrt_s * (1 / self.joint)), 0.0)
        return [below + above, np.log(m3), np.log(m4)]

    def level_and_masses(self, *others: Any) -> Columns:
        energy, m3, m4 = others[0], *np.exp(others[1:])
        below = energy * self.level(momentum_squared(self.joint, m3, m4))
        beyond = self.joint * np.exp(np.maximum(energy - 1, 0.0))
        return [np.where(energy <= 1, below, self.level(momentum_squared(beyond, m3, m4))), m3, m4]


class _BoundedMasses(_OnShell):
    """√s is a coordinate throughout, so that every resonance and threshold has one place.

    The masses fill a triangle that grows with √s. Its coordinates are the momentum, from the cut
    to that of the lightest masses, and log(m3/m4) between its extremes at that momentum.
    """

    def openings(self, lowest_energy: float) -> list[Cusp]:
        return [*super().openings(lowest_energy), (2, 0.0)]

    def mass_box(self) -> list[Any]:
        return [(0.0, 1.0), (0.0, 1.0)]

    def odds(self, sqrt_s: Any, p2: Any) -> Any:
        """log(p²/m²) for equal masses, counted from the cut: logarithmic at both of its ends."""
        quarter = 0.25 * sqrt_s * sqrt_s
        return self.level(p2) - np.log((quarter - p2) / (quarter - self.space.pt_min**2))

    def ratio_range(self, sqrt_s: Any, p2: Any) -> tuple[Any, Any]:
        """log(m3/m4) where m3 is lightest, and where m4 is."""
        most4, most3 = (np.sqrt((sqrt_s - np.sqrt(p2 + m * m)) ** 2 - p2) for m in self.lightest)
        return np.log(self.lightest[0] / most4), np.log(most3 / self.lightest[1])

    def others(self, sqrt_s: Any, p2: Any, level: Any, m3: Any, m4: Any) -> Columns:
        fastest = momentum_squared(sqrt_s, *self.lightest)
        momentum = self.odds(sqrt_s, p2) / np.maximum(self.odds(sqrt_s, fastest), _TINY)
        low, high = self.ratio_range(sqrt_s, p2)
        ratio = (np.log(m3 / m4) - low) / np.maximum(high - low, _TINY)
        return [self.level(fastest), np.clip(momentum, 0.0, 1.0), np.clip(ratio, 0.0, 1.0)]

    def level_and_masses(self, *others: Any) -> Columns:
        energy, momentum, ratio = others
        fastest, cut2 = self.squared(energy), self.space.pt_min**2
        sqrt_s = sqrt_s_at(fastest, *self.lightest)
        s, odds = sqrt_s * sqrt_s, momentum * self.odds(sqrt_s, fastest)
        share = self.scale / (s / 4 - cut2)
        level = odds + np.log((1 + share) / (1 + share * np.exp(odds)))
        p2 = self.squared(level)
        low, high = self.ratio_range(sqrt_s, p2)
        k2 = np.exp(2 * (low + ratio * (high - low)))
        # The smaller root in m4² of λ(s, k²m4², m4²) = 4sp².
        rest = s - 4 * p2
        m4 = np.sqrt(rest / (k2 + 1 + np.sqrt((k2 + 1) ** 2 - (k2 - 1) ** 2 * rest / s)))
        return [level, *np.maximum([np.sqrt(k2) * m4, m4], np.c_[list(self.lightest)])]
