import numpy as np
import pytest

from treelevel.amplitudes.gg_zz.diagrams import Kinematics
from treelevel.amplitudes.gg_zz.scalar import massive_integrals


def feynman_integral(squares, n_points=28):
    """Quadrature over Feynman parameters, for m = 1 and `squares` (qᵢ − qⱼ)² below threshold."""
    size = 1 + max(j for _, j in squares)
    nodes, weights = np.polynomial.legendre.leggauss(n_points)
    x, left, measure = [], 1.0, 1.0
    for node, weight in zip(
        np.ix_(*[nodes] * (size - 1)), np.ix_(*[weights] * (size - 1)), strict=True
    ):
        x.append(left * (1 + node) / 2)
        measure, left = measure * left * weight / 2, left * (1 - node) / 2
    x.append(left)
    delta = 1 - sum(square * x[i] * x[j] for (i, j), square in squares.items())
    return np.sum(measure * {2: -np.log(delta), 3: -1 / delta, 4: 1 / delta**2}[size])


@pytest.mark.parametrize("point", [(1.5, 0.3, 0.5, 0.7), (0.6, -0.95, 0.1, 0.4)])
def test_top_integrals_agree_with_quadrature(point):
    v = Kinematics(*map(np.float64, point)).invariants
    s, t, u, a, b = (v[name] for name in "stu34")
    cases = {
        "s": {(0, 1): s},
        "t": {(0, 1): t},
        "00s": {(0, 2): s},
        "04u": {(0, 1): b, (0, 2): u},
        "34s": {(0, 1): a, (1, 2): b, (0, 2): s},
        "st": {(2, 3): a, (0, 3): b, (0, 2): s, (1, 3): t},
        "su": {(2, 3): a, (0, 3): b, (0, 2): s, (1, 3): u},
        "tu": {(1, 2): a, (0, 3): b, (0, 2): t, (1, 3): u},
    }
    values = massive_integrals(v).values
    for name, squares in cases.items():
        found = values[name].re + 1j * values[name].im
        assert found == pytest.approx(feynman_integral(squares), rel=1e-10), name
