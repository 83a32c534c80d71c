"""The polarised amplitudes with 32 digits, and an estimate of how many of them survive.

Small Gram determinants cost up to 20 digits.
Every point is therefore computed in double-double. A second pass in double precision detects the
loss: its error is then known exactly, and shrinks with the unit of rounding.
"""

import threading
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treelevel.amplitudes.gg_zz.algebra import Real
from treelevel.amplitudes.gg_zz.diagrams import Couplings, Kinematics, amplitudes
from treelevel.amplitudes.gg_zz.interpreter import Floats, Interpreter
from treelevel.model.program import Program

Complexes = NDArray[np.complex128]

# The ratio of the two units of rounding is about 2⁻⁵²; the rest allows for chance.
_SHRINK = 2.0**-46
# The sums over polarisations are taken in double precision.
_ROUNDING = 1e-15

_tracing = threading.Lock()


class Polarised(NamedTuple):
    """B and H of `diagrams.amplitudes`, (n, 18), and the error of B as a Euclidean norm, (n,)."""

    boxes: Complexes
    higgs: Complexes
    error: Floats

    def accuracy(self, total: Complexes) -> Floats:
        """The relative error of Σ|total|², where `total` is B plus a multiple of H."""
        return 2 * self.error / np.linalg.norm(total, axis=1) + _ROUNDING


def _steps(sqrt_s: Real, cos_theta: Real, m3: Real, m4: Real, m_t: Real, *rest: Real) -> list[Real]:
    point = Kinematics(sqrt_s / m_t, cos_theta, m3 / m_t, m4 / m_t)
    boxes, higgs = amplitudes(point, Couplings(*rest), point.states())
    return [part for z in boxes + higgs for part in (z.re, z.im)]


def program() -> Program:
    """From (√s, cos θ, m₃, m₄, m_t, *couplings) to the real and imaginary parts of B, then H."""
    return Program.trace(_steps, 5 + len(Couplings._fields))


@cache
def _interpreter() -> Interpreter:
    return Interpreter(program())


def polarised(points: Floats, m_t: float, couplings: Couplings) -> Polarised:
    """At the rows (√s, cos θ, m₃, m₄), in GeV."""
    with _tracing:
        interpreter = _interpreter()
    inputs = np.column_stack([points, np.tile([m_t, *couplings], (len(points), 1))])
    boxes, higgs = np.split(interpreter.double_double(inputs).view(complex), 2, axis=1)
    rough, _ = np.split(interpreter.double(inputs).view(complex), 2, axis=1)
    lost, size = np.linalg.norm([rough - boxes, boxes], axis=2)
    return Polarised(boxes, higgs, _SHRINK * lost + _ROUNDING * size)
