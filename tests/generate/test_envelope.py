import numpy as np
import pytest

from treelevel.generate.envelope import Envelope


def test_points_follow_the_envelope_that_they_state():
    edges = [np.array([0, 0.3, 1]), np.array([0.0, 1])]
    envelope = Envelope(edges, np.array([2.0, 0.5]), np.array([[0.7, -0.4], [0.0, -0.7]]))
    (x, y), cells, bounds = envelope.draw(np.random.default_rng(0), 200_000)
    left = 2 * (1 + 0.7 * (2 * x / 0.3 - 1))
    right = 0.5 * (1 - 0.4 * (2 * (x - 0.3) / 0.7 - 1)) * (1 - 0.7 * (2 * y - 1))
    np.testing.assert_allclose(bounds, np.where(cells, right, left))
    areas = np.histogram2d(x, y, 4, weights=envelope.integral / bounds / len(x))[0]
    np.testing.assert_allclose(areas, 1 / 16, rtol=0.05)


def test_a_correlated_density_in_five_dimensions_is_bounded_tightly(hadronic):
    def density(x):
        return np.exp(-4 * (x[0] - x[3]) ** 2 - 3 * x[1] * x[4] - 2 * x[2])

    rng = np.random.default_rng(0)
    cube, _, bounds = Envelope.fit(density, 5, rng).draw(rng, 20_000)
    ratios = density(cube) / bounds
    assert ratios.mean() > 0.85
    assert ratios.max() == pytest.approx(0.97, abs=0.03)
