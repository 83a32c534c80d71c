from itertools import product

import numpy as np
import pytest

from treelevel.amplitudes.gg_zz.algebra import vector_sum
from treelevel.amplitudes.gg_zz.diagrams import Couplings, Kinematics, Polarisation, amplitudes

ALL_QUARKS = Couplings(light=1.7, top=0.3, top_axial=0.25)


def random_point(scale=1.0):
    """Arrays of points on both sides of the top threshold, in s and in the virtualities."""
    rng = np.random.default_rng(3)
    m3, m4 = rng.uniform(0.2, 2.6, (2, 50)) * scale
    return Kinematics((m3 + m4) * rng.uniform(1.1, 3, 50), rng.uniform(-0.8, 0.8, 50), m3, m4)


def as_array(values):
    return np.array(np.broadcast_arrays(*(z.re + 1j * z.im for z in values)))


def contracted(point, leg, momentum, couplings):
    """The amplitudes with the momentum of one leg as its polarisation."""
    choices = list(point.polarisations)
    choices[leg] = [Polarisation(momentum, momentum)]
    boxes, higgs = amplitudes(point, couplings, list(product(*choices)))
    return abs(as_array(boxes + higgs))


@pytest.mark.parametrize("leg", [0, 1])
def test_gauge_invariance(leg):
    point = random_point()
    physical = abs(as_array(amplitudes(point, ALL_QUARKS, point.states())[0])).max(axis=0)
    assert physical.min() > 1
    assert contracted(point, leg, [point.p1, point.p2][leg], ALL_QUARKS).max() < 1e-9


def test_a_change_of_gauge_for_both_gluons_leaves_the_boxes():
    point = random_point()

    def shifted(polarisation, momentum):
        vector = vector_sum([(1, polarisation.full), (0.7, momentum)])
        return Polarisation(vector, vector)

    states = point.states()
    moved = [(shifted(a, point.p1), shifted(b, point.p2), c, d) for a, b, c, d in states]
    before, after = (as_array(amplitudes(point, ALL_QUARKS, s)[0]) for s in (states, moved))
    np.testing.assert_allclose(after, before, atol=1e-9)


def test_only_the_top_mass_breaks_the_conservation_of_the_z_current():
    point = random_point()
    assert contracted(point, 2, point.p3, Couplings(1.7, 0.3, 0.0))[:12].max() < 1e-9
    assert contracted(point, 2, point.p3, ALL_QUARKS)[:12].max() > 0.1


def test_a_light_top_is_a_massless_quark():
    point = random_point(scale=3e3)
    light, top = (
        as_array(amplitudes(point, couplings, point.states())[0])
        for couplings in (Couplings(1.0, 0.0, 0.0), Couplings(0.0, 1.0, 0.0))
    )
    assert np.median(abs(top - light).max(axis=0)) < 1e-4 * np.median(abs(light).max(axis=0))


def test_states_that_are_left_out_vanish():
    point = random_point()
    others = [state for state in product(*point.polarisations) if state not in point.states()]
    assert len(others) == 18
    assert not as_array(amplitudes(point, ALL_QUARKS, others)[0]).any()
