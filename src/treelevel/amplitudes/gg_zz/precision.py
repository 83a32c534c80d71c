"""The polarised amplitudes with 32 digits, and an estimate of how many of them survive.

Small Gram determinants cost up to 20 digits.
Every point is therefore computed in double-double. A second pass in double precision detects the
loss: its error is then known exactly, and shrinks with the unit of rounding.
"""

import threading
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treelevel.amplitudes.gg_zz.algebra import Real
from treelevel.amplitudes.gg_zz.diagrams import Couplings, Kinematics, amplitudes
from treelevel.amplitudes.gg_zz.interpreter import Floats, Interpreter
from treelevel.amplitudes.gg_zz.single_point import PointInterpreter
from treelevel.model.program import Program

Complexes = NDArray[np.complex128]

# The ratio of the two units of rounding is about 2⁻⁵²; the rest allows for chance.
_SHRINK = 2.0**-46
# The sums over polarisations are taken in double precision.
_ROUNDING = 1e-15
# Up to here, one point after the other is quicker than a block.
_FEW_POINTS = 7

_tracing = threading.Lock()


class Polarised(NamedTuple):
    """B and H of `diagrams.amplitudes`, (n, 18), and the error of B as a Euclidean norm, (n,)."""

    boxes: Complexes
    higgs: Complexes
    error: Floats

    def accuracy(self, total: Complexes) -> Floats:
        """The relative error of Σ|total|², where `total` is B plus a multiple of H."""
        return 2 * self.error / _norm(total) + _ROUNDING


def _steps(sqrt_s: Real, cos_theta: Real, m3: Real, m4: Real, m_t: Real, *rest: Real) -> list[Real]:
    point = Kinematics(sqrt_s / m_t, cos_theta, m3 / m_t, m4 / m_t)
    boxes, higgs = amplitudes(point, Couplings(*rest), point.states())
    return [part for z in boxes + higgs for part in (z.re, z.im)]


@cache
def program() -> Program:
    """From (√s, cos θ, m₃, m₄, m_t, *couplings) to the real and imaginary parts of B, then H."""
    return Program.trace(_steps, 5 + len(Couplings._fields))


@cache
def _interpreter(single: bool) -> Interpreter | PointInterpreter:
    return PointInterpreter(program()) if single else Interpreter(program())


def polarised(points: Sequence[Real], m_t: float, couplings: Couplings) -> Polarised:
    """At the columns √s, cos θ, m₃ and m₄, in GeV. The masses may be plain numbers."""
    inputs = np.empty((len(points[0]), 5 + len(couplings)))
    for column, values in enumerate([*points, m_t, *couplings]):
        inputs[:, column] = values
    with _tracing:
        interpreter = _interpreter(len(inputs) <= _FEW_POINTS)
    precise, rough = (parts.view(complex) for parts in interpreter.both(inputs))
    half = precise.shape[1] // 2
    boxes = precise[:, :half]
    error = _SHRINK * _norm(rough[:, :half] - boxes) + _ROUNDING * _norm(boxes)
    return Polarised(boxes, precise[:, half:], error)


def _norm(z: Complexes) -> Floats:
    return np.sqrt(np.vecdot(z, z).real)
