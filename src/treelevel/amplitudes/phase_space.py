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


def pt_squared(p2: Any, cos_theta: Any) -> Any:
    return p2 * ((1 - cos_theta) * (1 + cos_theta))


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
        if self.sqrt_s_max <= self.lowest_sqrt_s:
            raise InputError(
                f"sqrt_s_max must be above {self.lowest_sqrt_s:g} GeV, got {self.sqrt_s_max:g}"
            )
        if self.offshell and not self.energy_bounds_masses:
            bound = f"at most {self._first_upper_mass():g} GeV, where a mass reaches its upper end"
            if self.sqrt_s_min:
                raise InputError(f"off shell, sqrt_s_min needs a sqrt_s_max of {bound}")
            if self.sqrt_s_max <= (needed := self.threshold(heaviest=True)):
                raise InputError(
                    f"sqrt_s_max must be above {needed:g} GeV, where both masses can be largest, "
                    f"or {bound}; got {self.sqrt_s_max:g}"
                )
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
        return max(self.sqrt_s_min, self.threshold(heaviest=False))

    @property
    def energy_bounds_masses(self) -> bool:
        """Whether √s is too low for either off-shell mass to pass the end of its range."""
        return self.offshell and self.sqrt_s_max <= self._first_upper_mass()

    def _first_upper_mass(self) -> float:
        """The lowest √s at which one mass can be at the upper end of its range."""
        (low3, low4), (high3, high4) = map(self.extreme_masses, (False, True))
        return min(sqrt_s_at(self.pt_min**2, *pair) for pair in ((low3, high4), (high3, low4)))

    def extreme_masses(self, heaviest: bool) -> tuple[float, ...]:
        if self.mass_ranges is None:
            return self.masses
        return tuple(pair[heaviest] for pair in self.mass_ranges)

    def threshold(self, heaviest: bool) -> float:
        """The √s at which the lightest or the heaviest masses pass the pT cut."""
        return float(sqrt_s_at(self.pt_min**2, *self.extreme_masses(heaviest)))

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
        lightest = sum(self.extreme_masses(heaviest=False))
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
            pt2 = pt_squared(momentum_squared(sqrt_s, m3, m4), cos_theta)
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
        """Coordinates that make the phase space a box, and an amplitude smooth in it."""
        from treelevel.amplitudes.coordinates import chart_of

        return chart_of(self)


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
