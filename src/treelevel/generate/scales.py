"""Factorisation and renormalisation scales, fixed or computed for each event."""

import math
import re
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treelevel.errors import InputError
from treelevel.generate.kinematics import Collisions

_DYNAMIC = {
    "sqrt_s": lambda points: points.sqrt_s,
    "ht": lambda points: np.hypot(points.m3, points.pt) + np.hypot(points.m4, points.pt),
    "pt": lambda points: points.pt,
}
_EXPRESSION = re.compile(rf"(?:(.+)\*)?({'|'.join(_DYNAMIC)})(?:\*(.+)|/(.+))?")


@dataclass(frozen=True)
class Scale:
    """`factor` times a variable of the event or, without one, `factor` GeV."""

    factor: float
    variable: str | None = None

    @classmethod
    def parse(cls, scale: float | str) -> Self:
        """From a number, or from text such as "sqrt_s/2" or "2*ht"."""
        text = str(scale).lower().replace(" ", "")
        try:
            if match := _EXPRESSION.fullmatch(text):
                before, variable, after, divisor = match.groups(default="1")
                parsed = cls(float(before) * float(after) / float(divisor), variable)
            else:
                parsed = cls(float(text))
        except ValueError, ZeroDivisionError:
            parsed = cls(math.nan)
        if not 0 < parsed.factor < math.inf:
            raise InputError(
                f"a scale is a positive number of GeV, or a multiple of one of "
                f"{', '.join(_DYNAMIC)}, as in sqrt_s/2; got {scale!r}"
            )
        return parsed

    def __call__(self, points: Collisions) -> NDArray[np.float64]:
        """The scale of each point, or one value for all."""
        return np.asarray(self.factor * (_DYNAMIC[self.variable](points) if self.variable else 1))

    def __str__(self) -> str:
        return f"{self.factor:g} {'* ' + self.variable if self.variable else 'GeV'}"
