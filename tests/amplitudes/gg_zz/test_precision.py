import numpy as np
import pytest

from treelevel.amplitudes.gg_zz.diagrams import Couplings
from treelevel.amplitudes.gg_zz.precision import polarised, program
from treelevel.amplitudes.phase_space import momentum_squared

COUPLINGS = Couplings(1.7, 0.3, 0.25)


@pytest.mark.parametrize(
    ("sqrt_s", "pt", "m3", "m4", "claimed"),
    [
        (182.4, 1.0, 91.1876, 91.1876, 1e-14),
        (346.0, 1.0, 91.1876, 91.1876, 1e-14),
        (3000.0, 1.0, 20.0, 150.0, 1e-13),
        (14000.0, 1.0, 91.1876, 91.1876, 1e-10),
        (14000.0, 0.05, 60.0, 30.0, 1e-4),
    ],
)
def test_the_estimate_bounds_the_true_error(run_exactly, sqrt_s, pt, m3, m4, claimed):
    point = [sqrt_s, np.sqrt(1 - pt**2 / momentum_squared(sqrt_s, m3, m4)), m3, m4]
    found = polarised(np.array([point]).T, 173.0, COUPLINGS)
    exact = run_exactly(program(), [*point, 173.0, *COUPLINGS]).view(complex)[:18]
    assert np.linalg.norm(found.boxes[0] - exact) <= found.error[0]
    assert found.accuracy(found.boxes)[0] < claimed
