"""s-channel propagators, to be kept out of what a surrogate learns."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from treelevel.amplitudes.chart import Columns
from treelevel.errors import InputError

PIECE_NAMES = ("continuum", "signal", "real", "imaginary")


def breit_wigner(s: Any, mass: float, width: float) -> Any:
    """|P|² for the propagator P = 1/(s − m² + i m Γ)."""
    return 1 / ((s - mass**2) ** 2 + (mass * width) ** 2)


@dataclass(frozen=True)
class Resonance:
    """A narrow pole in the squared invariant mass `s`, a function with an argument for each input.

    Like a reference, `s` is written with operators and NumPy ufuncs.
    """

    mass: float
    width: float
    s: Callable[..., Any]

    def __post_init__(self) -> None:
        numbers = all(isinstance(v, Real) and 0 <= v < math.inf for v in (self.mass, self.width))
        if not (numbers and self.mass > 0 and callable(self.s)):
            raise InputError(
                "a resonance needs a positive mass, a width that is not negative and a function "
                f"for s, got {self.mass!r}, {self.width!r} and {self.s!r}"
            )

    @property
    def half_width(self) -> float:
        """γ: the `offset` at which the peak has half its height."""
        return self.width / (2 * self.mass)

    def offset(self, x: Any) -> Any:
        """z = (s − m²)/(|s| + m²) at the columns x."""
        s = self.s(*x)
        return (s - self.mass**2) / (abs(s) + self.mass**2)

    def peak(self, x: Any) -> Any:
        """The Breit–Wigner factor without a dimension, 1/(z² + γ²)."""
        s = self.s(*x)
        return (abs(s) + self.mass**2) ** 2 * breit_wigner(s, self.mass, self.width)


def combine_pieces(s: Any, mass: float, width: float, pieces: Columns) -> Any:
    """Σ|B + P·H|² from the smooth sums Σ|B|², Σ|H|², Re ΣHB* and Im ΣHB*."""
    continuum, signal, real, imaginary = pieces
    interference = 2 * ((s - mass**2) * real + mass * width * imaginary)
    return continuum + breit_wigner(s, mass, width) * (signal + interference)
