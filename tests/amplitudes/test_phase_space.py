import numpy as np
import pandas as pd
import pytest

from treelevel.amplitudes import PhaseSpace, load_process
from treelevel.amplitudes.phase_space import momentum_squared
from treelevel.errors import DomainError, InputError

RANGES = ((20.0, 150.0), (30.0, 100.0))
SPACES = {
    "ggzz": load_process("ggzz").phase_space,
    "off shell": load_process("ggzz-offshell").phase_space,
    "no cut": load_process("gghh").phase_space,
    "grid columns": load_process("gghh-virtual").phase_space,
    "unequal": PhaseSpace((91.0, 125.0), 2000, pt_min=5, thresholds=(346, 100, 5000)),
    "massless": PhaseSpace((0, 0), 1000, sqrt_s_min=100, pt_min=20),
    "massless, no cut": PhaseSpace((0, 0), 1000, sqrt_s_min=100),
    "mandelstam": PhaseSpace((173, 80), 3000, pt_min=1, columns=(("t", "t"), ("shat", "s"))),
    "off shell, odd": PhaseSpace((91, 80), 1000, mass_ranges=RANGES),
    "window": PhaseSpace((91, 91), 170, 0, 1, ((20, 150),) * 2, (125,), symmetric=True),
    "window, odd": PhaseSpace((91, 80), 120, sqrt_s_min=70, mass_ranges=RANGES),
}


@pytest.mark.parametrize("name", SPACES)
def test_the_chart_maps_its_box_into_the_domain_and_back(name):
    chart = SPACES[name].chart()
    unit = np.random.default_rng(0).uniform(1e-3, 1 - 1e-3, (2000, len(chart.low)))
    u = chart.low + unit * np.subtract(chart.high, chart.low)
    X = chart.points(u)
    SPACES[name].domain().check(X)
    np.testing.assert_allclose(chart.coordinates(X), u, atol=1e-6)
    np.testing.assert_allclose(chart.program()(X), u, atol=1e-6)


@pytest.mark.parametrize("name", SPACES)
def test_the_box_covers_the_domain(name):
    domain, chart = SPACES[name].domain(), SPACES[name].chart()
    unit = np.random.default_rng(1).beta(0.3, 0.3, (20_000, len(domain.names)))
    X = domain.low + unit * (domain.high - domain.low)
    u = chart.coordinates(X[domain.contains(X)])
    assert len(u) > 1000
    assert np.all((u >= np.subtract(chart.low, 1e-6)) & (u <= np.add(chart.high, 1e-6)))


@pytest.mark.parametrize("name", ["ggzz", "off shell", "unequal"])
def test_the_top_threshold_is_a_cusp_at_one_coordinate(name):
    chart = SPACES[name].chart()
    X = np.array([[346.0, 0.3, 25.0, 140.0], [346.0, -0.9, 150.0, 150.0]])[:, : len(chart.low)]
    np.testing.assert_allclose(chart.coordinates(X)[:, 0], chart.cusps[-1][1], rtol=1e-14)


def test_in_a_window_a_resonance_is_a_cusp_at_one_coordinate():
    chart = SPACES["window"].chart()
    X = np.array([[125.0, 0.3, 25.0, 91.0], [125.0, -0.9, 60.0, 20.0]])
    np.testing.assert_allclose(chart.coordinates(X)[:, 0], chart.cusps[-1][1], rtol=1e-14)


def test_t_and_p_follow_from_four_momenta():
    space, sqrt_s, cos = SPACES["mandelstam"], 700.0, 0.4
    energy = (sqrt_s**2 + 173**2 - 80**2) / (2 * sqrt_s)
    p = np.sqrt(energy**2 - 173**2)
    assert momentum_squared(sqrt_s, 173.0, 80.0) == pytest.approx(p**2)
    t = 173**2 - sqrt_s * (energy - p * cos)
    np.testing.assert_allclose(space.columns_program()([[sqrt_s, cos]]), [[t, sqrt_s**2]])


def test_points_outside_are_named():
    with pytest.raises(DomainError, match="pT"):
        SPACES["ggzz"].domain().check([[500.0, 0.9999999]])
    # Below |m3 − m4| the Källén function is positive again.
    with pytest.raises(DomainError, match="m3 - m4"):
        SPACES["off shell"].domain().check([[50.0, 0.0, 20.0, 150.0]])


@pytest.mark.parametrize(
    ("process", "file"),
    [
        ("ggzz", "ggzz_corners.csv.gz"),
        ("ggzz-offshell", "ggzz_offshell.csv"),
        ("gghh", "gghh.csv.gz"),
    ],
)
def test_reference_points_are_inside(reference_data, process, file):
    domain = load_process(process).domain()
    assert domain.contains(pd.read_csv(reference_data / "amplitudes" / file)).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sqrt_s_max": 100}, "must be above 182"),
        ({"masses": (0, 0)}, "massless"),
        ({"masses": (1, 2, 3)}, "2 numbers"),
        ({"pt_min": -1}, "not negative"),
        ({"columns": (("a", "s"), ("b", "beta"))}, "one each of"),
        ({"columns": (("a", "s"), ("b", "abs_cos_theta"))}, "symmetric"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        PhaseSpace(**{"masses": (91, 91), "sqrt_s_max": 1000, **settings})
