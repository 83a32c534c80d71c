from collections import Counter

import pytest

from treelevel.errors import InputError
from treelevel.generate.colour import colour_flows


@pytest.mark.parametrize(
    ("particles", "count"),
    [
        ((21, 21, 23, 23), 1),
        ((2, -2, 23, 25), 1),
        ((21, 21, 25, 21), 2),
        ((-1, 21, 23, -1), 1),
        ((2, -2, 23, 21), 1),
        ((21, 21, 6, -6), 2),
        ((2, -2, 21, 21), 2),
        ((21, 21, 21, 21), 6),
        ((2, 2, 2, 2), 2),
    ],
)
def test_every_line_has_two_ends_and_every_parton_its_tags(particles, count):
    flows = colour_flows(particles[:2], particles[2:], 2)
    assert len(flows) == count
    for flow in flows:
        for pdg, (colour, anticolour) in zip(particles, flow, strict=True):
            assert bool(colour) == (pdg == 21 or 0 < pdg <= 6)
            assert bool(anticolour) == (pdg == 21 or pdg < 0)
            assert colour != anticolour or not colour
        crossed = [tags[::-1] for tags in flow[:2]] + flow[2:]
        starts, ends = (Counter(tag for tag in tags if tag) for tags in zip(*crossed, strict=True))
        assert starts == ends
        assert set(starts.values()) == {1}


@pytest.mark.parametrize("initial", [(21, 22), (2, 2), (2, 21)])
def test_a_process_that_does_not_conserve_colour_is_refused(initial):
    with pytest.raises(InputError, match="does not conserve colour"):
        colour_flows(initial, (23, 23), 0)


@pytest.mark.parametrize(
    ("particles", "alpha_s_power", "partner"),
    [((2, -2, 6, -6), 2, 2), ((2, -2, 6, -6), 0, 1), ((2, -1, 6, -5), 0, 1), ((2, 3, 2, 3), 2, 3)],
)
def test_four_quarks_swap_colour_only_through_a_gluon(particles, alpha_s_power, partner):
    (flow,) = colour_flows(particles[:2], particles[2:], alpha_s_power)
    assert flow[0][0] in flow[partner]
