"""The maps are held against plain Monte Carlo and quadrature in other variables."""

import numpy as np
import pytest

import treelevel as tl
from treelevel.generate import Cuts, EventGenerator, generate_events
from treelevel.generate.kinematics import PeakMap

PB = 0.3893793721e9


def test_a_peak_map_covers_its_range_and_knows_its_slope():
    u = np.linspace(0, 1, 200_001)
    values, slopes = PeakMap((40.0, 3000.0), [(125.0, 4e-3), (750.0, 10.0), (5000.0, 1.0)])(u)
    assert (values[0], values[-1]) == pytest.approx((40, 3000))
    np.testing.assert_allclose(np.gradient(values, u), slopes, rtol=1e-3)


def test_cuts_and_flux_match_a_plain_integral_over_pt_and_rapidities(toy, read_lhe, tmp_path):
    def m2(sqrt_s, cos_theta):
        return (1 + cos_theta) ** 2 * 300 / sqrt_s

    # dσ = x₁f x₂f |M|²/(16π ŝ²) dpT² dy₃ dy₄
    pt, y3, y4 = np.random.default_rng(0).uniform([50, -1.5, -1.5], [200, 1.5, 1.5], (400_000, 3)).T
    mt3, mt4 = np.hypot(125, pt), np.hypot(90, pt)
    x1, x2 = ((mt3 * np.exp(sign * y3) + mt4 * np.exp(sign * y4)) / 13000 for sign in (1, -1))
    sqrt_s, along = 13000 * np.sqrt(x1 * x2), mt3 * np.sinh(y3 - np.log(x1 / x2) / 2)
    cos_theta = along / np.hypot(along, pt)
    first, second = tl.load_pdf().xf([2, 21], [x1, x2], sqrt_s)
    density = first[:, 0] * second[:, 1] * m2(sqrt_s, cos_theta)
    density += first[:, 1] * second[:, 0] * m2(sqrt_s, -cos_theta)
    weights = (
        PB
        * density
        / (16 * np.pi * sqrt_s**4)
        * 2
        * pt
        * 150
        * 9
        * ((sqrt_s > 260) & (sqrt_s < 600))
    )

    cuts = Cuts(sqrt_s_min=260, sqrt_s_max=600, pt_min=50, pt_max=200, rapidity_max=1.5)
    amplitude = toy(m2, initial=(2, 21), final=(6, 23))
    run = generate_events(
        amplitude, tmp_path / "a.lhe", 2000, cuts=cuts, scale="sqrt_s", precision=1e-3
    )
    error = np.hypot(run.cross_section.error, weights.std() / np.sqrt(len(weights)))
    assert abs(run.cross_section.value - weights.mean()) < 4 * error < 0.01 * weights.mean()
    file = read_lhe(tmp_path / "a.lhe")
    assert 50 <= file.pt.min() < file.pt.max() <= 200
    assert 260 <= file.sqrt_s.min() < file.sqrt_s.max() <= 600
    assert 1.45 < abs(file.y).max() <= 1.5


def test_a_narrow_resonance_gives_the_narrow_width_cross_section(toy):
    mass, width = 400.0, 1e-3
    amplitude = toy(
        lambda sqrt_s, c: 1 / ((sqrt_s**2 - mass**2) ** 2 + (mass * width) ** 2),
        process={"resonances": [(mass, width)]},
    )
    sigma = EventGenerator(amplitude, precision=1e-3).cross_section()
    y = np.linspace(-1, 1, 2001) * np.log(13000 / mass)
    gluons = tl.load_pdf().xf([21], np.minimum(mass / 13000 * np.exp(y), 1), 91.1876)[:, 0]
    momentum = np.sqrt((mass**2 - 215**2) * (mass**2 - 35**2)) / (2 * mass)
    partonic = momentum / (8 * np.pi * mass**3) * np.pi / (mass**3 * width)
    expected = PB * np.trapezoid(gluons * gluons[::-1], y) * partonic
    assert sigma.value == pytest.approx(expected, rel=4e-3)


def test_off_shell_masses_follow_the_line_shape_and_keep_the_rate(toy, read_lhe, tmp_path):
    widths, cuts = (0.01, 2.5), Cuts(sqrt_s_min=900)
    off_shell = toy(
        lambda sqrt_s, *rest: np.ones_like(sqrt_s),
        mass_ranges=((120.0, 130.0), (20.0, 150.0)),
        process={"widths": widths},
    )
    run = generate_events(off_shell, tmp_path / "a.lhe", 5000, cuts=cuts, precision=1e-3)
    on_shell = EventGenerator(toy(lambda sqrt_s, c: np.ones_like(c)), cuts=cuts, precision=1e-3)
    m2 = np.linspace(20, 150, 20_001) ** 2
    line_shape = m2 * 2.5 / 90 / np.pi / ((m2 - 90**2) ** 2 + (90 * 2.5) ** 2)
    cumulative = np.cumsum(line_shape * np.gradient(m2))
    expected = on_shell.cross_section().value * cumulative[-1]
    assert run.cross_section.value == pytest.approx(expected, rel=6e-3)
    m3, m4 = read_lhe(tmp_path / "a.lhe").p[:, 2:, 4].T
    assert np.mean(abs(m3 - 125) < 0.005) == pytest.approx(0.5, abs=0.025)
    quantiles = np.interp(np.sort(m4) ** 2, m2, cumulative / cumulative[-1])
    assert abs(quantiles - np.linspace(0, 1, len(m4))).max() < 0.025
