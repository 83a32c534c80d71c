"""The phase space of a 2→2 process with massless initial particles, on or off shell."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from treelevel.amplitudes.chart import Chart, Columns
from treelevel.errors import InputError
from treelevel.model import Domain, Program

Range = tuple[float, float]

ENERGY_MEANINGS = ("sqrt_s", "s", "beta")
ANGLE_MEANINGS = ("cos_theta", "abs_cos_theta", "t")
MASS_MEANINGS = ("m3", "m4")

# At 14 TeV and pT = 1 GeV, rounding cos θ to a double moves pT by 1e-8. A point that was placed
# on the cut must not be refused for that.
_CUT_SLACK = 1e-7
_EDGE_SLACK = 1e-14
_TINY = 1e-300


def momentum_squared(sqrt_s: Any, m3: Any, m4: Any) -> Any:
    """p² = λ(s, m₃², m₄²)/4s of a final particle, in factors that stay exact at threshold."""
    total, difference = m3 + m4, m3 - m4
    leading = 0.25 * (sqrt_s - total) * (sqrt_s + total)
    if isinstance(difference, float) and difference == 0:
        return leading
    return leading * (1 - difference * difference / (sqrt_s * sqrt_s))


def sqrt_s_at(p2: Any, m3: Any, m4: Any) -> Any:
    """The inverse of `momentum_squared`."""
    return np.sqrt(p2 + m3 * m3) + np.sqrt(p2 + m4 * m4)


@dataclass(frozen=True)
class PhaseSpace:
    """Where a 2→2 amplitude is wanted, and how a table spells a point. Energies are in GeV.

    θ is the angle between particles 1 and 3 in the centre-of-mass frame. With `mass_ranges`, the
    virtualities m3 and m4 are variables too, and `masses` are the pole masses. `thresholds` are
    values of √s at which particles in the loop go on shell. `symmetric` states that the amplitude
    is even in cos θ. `columns` lists (name, meaning) in the order of a model's inputs.
    """

    masses: tuple[float, float]
    sqrt_s_max: float
    sqrt_s_min: float = 0.0
    pt_min: float = 0.0
    mass_ranges: tuple[Range, Range] | None = None
    thresholds: tuple[float, ...] = ()
    symmetric: bool = False
    columns: tuple[tuple[str, str], ...] = ()

    def __post_init__(self) -> None:
        usual = ("sqrt_s", "cos_theta", *(MASS_MEANINGS if self.offshell else ()))
        plain = {
            "masses": _numbers(self.masses, "masses", 2),
            "thresholds": tuple(sorted(set(_numbers(self.thresholds, "thresholds")))),
            "columns": tuple(map(tuple, self.columns or zip(usual, usual, strict=True))),
        }
        for name in ("sqrt_s_max", "sqrt_s_min", "pt_min"):
            (plain[name],) = _numbers([getattr(self, name)], name)  # type: ignore[assignment]
        if self.mass_ranges is not None:
            ranges = tuple(_numbers(pair, "each of mass_ranges", 2) for pair in self.mass_ranges)
            if len(ranges) != 2 or not all(0 < low < high for low, high in ranges):
                raise InputError(f"mass_ranges must be two ranges 0 < low < high, got {ranges}")
            plain["mass_ranges"] = ranges
        for name, value in plain.items():
            object.__setattr__(self, name, value)
        self._check_limits()
        self._check_columns()

    def _check_limits(self) -> None:
        if self.offshell and self.sqrt_s_min:
            raise InputError("sqrt_s_min is for on-shell particles; off shell, use mass_ranges")
        needed = max(self.sqrt_s_min, self._threshold(heaviest=True))
        if self.sqrt_s_max <= needed:
            raise InputError(f"sqrt_s_max must be above {needed:g} GeV, got {self.sqrt_s_max:g}")
        if self.lowest_sqrt_s == 0:
            raise InputError("massless final particles need pt_min or sqrt_s_min above zero")

    def _check_columns(self) -> None:
        groups = [ENERGY_MEANINGS, ANGLE_MEANINGS, *([("m3",), ("m4",)] if self.offshell else [])]
        counts = [sum(meaning in group for meaning in self.meanings) for group in groups]
        if counts != [1] * len(groups) or len(self.columns) != len(groups):
            wanted = "; ".join(" or ".join(group) for group in groups)
            raise InputError(f"columns need one each of: {wanted}. Got {', '.join(self.meanings)}")
        if "abs_cos_theta" in self.meanings and not self.symmetric:
            raise InputError("a column abs_cos_theta needs symmetric = true")
        if "beta" in self.meanings and not self.offshell and not any(self.masses):
            raise InputError("a column beta needs a massive final particle")

    @property
    def offshell(self) -> bool:
        return self.mass_ranges is not None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.columns)

    @property
    def meanings(self) -> tuple[str, ...]:
        return tuple(meaning for _, meaning in self.columns)

    @property
    def lowest_sqrt_s(self) -> float:
        """The smallest √s that the masses and the cuts allow."""
        return max(self.sqrt_s_min, self._threshold(heaviest=False))

    def _extreme_masses(self, heaviest: bool) -> tuple[float, ...]:
        if self.mass_ranges is None:
            return self.masses
        return tuple(pair[heaviest] for pair in self.mass_ranges)

    def _threshold(self, heaviest: bool) -> float:
        return float(sqrt_s_at(self.pt_min**2, *self._extreme_masses(heaviest)))

    def to_columns(self, sqrt_s: Any, cos_theta: Any, *masses: Any) -> Columns:
        """The columns at (√s, cos θ) or, off shell, at (√s, cos θ, m3, m4)."""
        m3, m4 = masses or self.masses
        spell = {
            "sqrt_s": lambda: sqrt_s,
            "s": lambda: sqrt_s * sqrt_s,
            "beta": lambda: np.sqrt(np.maximum(1 - ((m3 + m4) / sqrt_s) ** 2, 0.0)),
            "cos_theta": lambda: cos_theta,
            "abs_cos_theta": lambda: abs(cos_theta),
            "t": lambda: _central_t(sqrt_s, m3, m4) + _t_slope(sqrt_s, m3, m4) * cos_theta,
            "m3": lambda: m3,
            "m4": lambda: m4,
        }
        return [spell[meaning]() for meaning in self.meanings]

    def from_columns(self, x: Columns) -> tuple[Any, Any, Any, Any]:
        """(√s, cos θ, m3, m4) at the columns `x`. On shell, the masses are plain numbers."""
        given = dict(zip(self.meanings, x, strict=True))
        m3, m4 = (given["m3"], given["m4"]) if self.offshell else self.masses
        if "beta" in given:
            sqrt_s = (m3 + m4) / np.sqrt((1 - given["beta"]) * (1 + given["beta"]))
        else:
            sqrt_s = np.sqrt(given["s"]) if "s" in given else given["sqrt_s"]
        if "t" in given:
            slope = np.maximum(_t_slope(sqrt_s, m3, m4), _TINY)
            return sqrt_s, (given["t"] - _central_t(sqrt_s, m3, m4)) / slope, m3, m4
        return sqrt_s, given["cos_theta" if "cos_theta" in given else "abs_cos_theta"], m3, m4

    def columns_program(self) -> Program:
        """`to_columns` as a program."""
        return Program.trace(self.to_columns, len(self.columns))

    def domain(self) -> Domain:
        """The allowed values of the columns."""
        lowest, highest = self.lowest_sqrt_s * (1 - _EDGE_SLACK), self.sqrt_s_max
        lightest = sum(self._extreme_masses(heaviest=False))
        box = {
            "sqrt_s": (lowest, highest),
            "s": (lowest**2, highest**2),
            "beta": (0.0, math.sqrt(1 - (lightest / highest) ** 2)),
            "cos_theta": (-1.0, 1.0),
            "abs_cos_theta": (0.0, 1.0),
            "t": (-(highest**2), 0.0),
            **dict(zip(MASS_MEANINGS, self.mass_ranges or (), strict=False)),
        }
        limits = {}
        if "beta" in self.meanings:
            limits["sqrt_s"] = (lowest, highest * (1 + _CUT_SLACK))
        if self.offshell:
            limits["sqrt_s - m3 - m4"] = (0.0, math.inf)
        if "t" in self.meanings:
            limits["cos_theta"] = (-1 - _CUT_SLACK, 1 + _CUT_SLACK)
        if self.pt_min:
            limits["pT"] = (self.pt_min * (1 - _CUT_SLACK), math.inf)

        def derived(*x: Any) -> Columns:
            sqrt_s, cos_theta, m3, m4 = self.from_columns(x)
            pt2 = _pt_squared(momentum_squared(sqrt_s, m3, m4), cos_theta)
            values = {
                "sqrt_s": sqrt_s,
                "sqrt_s - m3 - m4": sqrt_s - m3 - m4,
                "cos_theta": cos_theta,
                "pT": np.sqrt(np.maximum(pt2, 0.0)),
            }
            return [values[name] for name in limits]

        low, high = np.array([box[meaning] for meaning in self.meanings]).T
        if not limits:
            return Domain(self.names, low, high)
        least, most = zip(*limits.values(), strict=True)
        program = Program.trace(derived, len(low))
        return Domain(self.names, low, high, program, list(limits), least, most)

    def chart(self) -> Chart:
        """Coordinates (energy, angle[, log m3, log m4]) that make the phase space a box.

        Both are logarithms of momenta, which straightens the rise above the pT cut and the forward
        peak. docs/processes.md has the formulas. Raising `sqrt_s_max` only lengthens the box.
        """
        return _Coordinates(self).chart()


class _Coordinates:
    """The two directions of `PhaseSpace.chart`."""

    def __init__(self, space: PhaseSpace) -> None:
        self.space = space
        # Without a cut, the lightest mass (else the lowest momentum) is the scale of the peak.
        masses = [m for m in space._extreme_masses(heaviest=False) if m > 0]
        self.shift = 0.0 if space.pt_min else min(masses, default=space.sqrt_s_min / 2) ** 2
        self.scale = space.pt_min**2 + self.shift
        # Off shell, a threshold is at a fixed coordinate only if all masses can reach it.
        start = max(space.lowest_sqrt_s, space._threshold(heaviest=True))
        self.thresholds = [t for t in space.thresholds if start < t < space.sqrt_s_max]
        self.joint = min(self.thresholds, default=space.sqrt_s_max)

    def chart(self) -> Chart:
        space = self.space
        if space.mass_ranges is None:
            marks = [space.lowest_sqrt_s, *self.thresholds, space.sqrt_s_max]
            energies = [self.level(momentum_squared(mark, *space.masses)) for mark in marks]
            energies[0] = energies[0] if space.sqrt_s_min == space.lowest_sqrt_s else 0.0
        else:
            marks = [*self.thresholds, space.sqrt_s_max]
            energies = [0.0, *(1 + math.log(mark / self.joint) for mark in marks)]
        cusps = energies[1:-1]
        # The part that is odd in cos θ opens like a square root.
        if not space.symmetric and energies[0] == 0:
            cusps.insert(0, 0.0)
        box = [
            (energies[0], energies[-1]),
            (0.0 if space.symmetric else -1.0, 1.0),
            *np.log(space.mass_ranges or np.ones((0, 2))),
        ]
        low, high = (tuple(map(float, side)) for side in zip(*box, strict=True))
        return Chart(self.forward, self.inverse, low, high, tuple((0, float(u)) for u in cusps))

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
        energy = self.level(p2)
        if self.space.symmetric:
            angle = self.level(_pt_squared(p2, cos_theta)) / np.maximum(energy, _TINY)
        else:
            slope = cos_theta * np.sqrt(np.maximum(p2, 0.0) / (p2 + self.shift))
            rapidity = 0.5 * np.log((1 + slope) / (1 - slope))
            angle = rapidity / np.maximum(self.widest_rapidity(p2), _TINY)
        # At the lowest energy all angles coincide, and the ratio is only rounding.
        angle = np.clip(angle, 0.0 if self.space.symmetric else -1.0, 1.0)
        if not self.space.offshell:
            return [energy, angle]
        below = np.minimum(energy / self.level(momentum_squared(self.joint, m3, m4)), 1.0)
        above = np.maximum(np.log(sqrt_s * (1 / self.joint)), 0.0)
        return [below + above, angle, np.log(m3), np.log(m4)]

    def inverse(self, u: Columns) -> Columns:
        energy, angle, *log_masses = u
        m3, m4 = np.exp(log_masses) if log_masses else self.space.masses
        if log_masses:
            below = energy * self.level(momentum_squared(self.joint, m3, m4))
            beyond = self.joint * np.exp(np.maximum(energy - 1, 0.0))
            energy = np.where(energy <= 1, below, self.level(momentum_squared(beyond, m3, m4)))
        p2 = np.maximum(self.squared(energy), _TINY)
        if self.space.symmetric:
            cos_theta = np.sqrt(np.maximum(1 - self.squared(angle * energy) / p2, 0.0))
        else:
            slope = np.tanh(angle * self.widest_rapidity(p2))
            cos_theta = np.clip(slope * np.sqrt((p2 + self.shift) / p2), -1, 1)
        sqrt_s = np.minimum(sqrt_s_at(p2, m3, m4), self.space.sqrt_s_max)
        return self.space.to_columns(sqrt_s, cos_theta, m3, m4)


def _pt_squared(p2: Any, cos_theta: Any) -> Any:
    return p2 * ((1 - cos_theta) * (1 + cos_theta))


def _central_t(sqrt_s: Any, m3: Any, m4: Any) -> Any:
    """t = (p₁ − p₃)² at cos θ = 0."""
    return 0.5 * (m3 * m3 + m4 * m4 - sqrt_s * sqrt_s)


def _t_slope(sqrt_s: Any, m3: Any, m4: Any) -> Any:
    return sqrt_s * np.sqrt(np.maximum(momentum_squared(sqrt_s, m3, m4), 0.0))


def _numbers(values: Any, what: str, count: int | None = None) -> tuple[float, ...]:
    try:
        numbers = tuple(float(value) for value in values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numeric, got {values!r}") from error
    if count not in (None, len(numbers)):
        raise InputError(f"{what} must be {count} numbers, got {values!r}")
    if not all(0 <= number < math.inf for number in numbers):
        raise InputError(f"{what} must be finite and not negative, got {values!r}")
    return numbers
