import mpmath
import numpy as np
import pytest

from treelevel.amplitudes.gg_zz.algebra import Complex
from treelevel.amplitudes.gg_zz.dilogarithm import real_dilog
from treelevel.amplitudes.gg_zz.interpreter import Interpreter
from treelevel.model import Program


@pytest.mark.parametrize("on_axis", [True, False])
def test_thirty_digits_in_the_whole_plane(on_axis):
    rng = np.random.default_rng(0)
    z = np.exp(rng.normal(0, 2, 40) + 1j * rng.uniform(-np.pi, np.pi, 40))
    z = np.append(z, [0, 1, -1, 0.5, 2, 1e-20, -1e20, 1j, np.exp(1j * np.pi / 3), 1.5 + 1e-25j])
    z = z.real + 0j if on_axis else z
    with mpmath.workdps(45):
        exact = [mpmath.polylog(2, mpmath.mpc(value)).real for value in z]
        high = np.array(exact, float)
        low = [float(value - float(value)) for value in exact]

    def residual(re, im, high, low):
        return real_dilog(Complex(re, 0 if on_axis else im)) - high - low

    rows = np.column_stack([z.real, z.imag, high, low])
    residuals = Interpreter(Program.trace(residual, 4)).double_double(rows)[:, 0]
    assert np.all(abs(residuals) < 1e-30 * (1 + abs(high)))
