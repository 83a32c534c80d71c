import json
import pickle

import numpy as np
import pandas as pd
import pytest

from treelevel.amplitudes import ggzz
from treelevel.errors import DomainError, InputError


def points(amplitude, n=200):
    chart = amplitude.chart
    return chart.points(
        np.random.default_rng(0).uniform(chart.low, chart.high, (n, len(chart.low)))
    )


def test_values_of_openloops():
    # Rows of the reference tables ggzz_corners, ggzz_to_14tev and ggzz_offshell (OpenLoops 2).
    on_shell = np.array(
        [
            [182.87948831334066, 0.017099709847018404, 0.00027089541839690805],
            [345.90784641806579, -0.92458708862754668, 0.00026337112625027779],
            [351.49371185026092, 0.21133168955029752, 7.0900627006495649e-05],
            [13373.617161296044, 0.16832858933644321, 0.00013402686554897514],
        ]
    )
    np.testing.assert_allclose(ggzz(sqrt_s_max=14e3)(on_shell[:, :2]), on_shell[:, 2], rtol=1e-8)
    off_shell = [293.0998596381005, -0.50933475652655935, 71.925284005244833, 141.7374680394604]
    found = ggzz(offshell=True, higgs_width=0.0)([off_shell])
    np.testing.assert_allclose(found, 8.9492042210462478e-05, rtol=1e-11)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("train.csv.gz", {}),
        ("test.csv.gz", {}),
        ("corners.csv.gz", {}),
        ("to_14tev.csv", {"sqrt_s_max": 14e3}),
        ("offshell.csv", {"offshell": True, "higgs_width": 0.0}),
    ],
)
def test_reference_tables(reference_data, name, parameters):
    table = pd.read_csv(reference_data / f"amplitudes/ggzz_{name}")
    amplitude = ggzz(**parameters)
    values, accuracy = amplitude.evaluate(table[list(amplitude.domain.names)])
    assert np.all(abs(values / table.m2 - 1) <= np.maximum(1e-7, 30 * table.accuracy))
    assert accuracy.max() < 1e-11


@pytest.mark.parametrize("kappa_t", [0, 1, 2])
def test_reference_values_for_kappa_t(reference_data, kappa_t):
    table = pd.read_csv(reference_data / "amplitudes/ggzz_kappa_t.csv")
    found = ggzz(kappa_t=kappa_t)(table[["sqrt_s", "cos_theta"]])
    np.testing.assert_allclose(found, table[f"m2_kt{kappa_t}"], rtol=1e-7)


def test_bose_symmetry():
    amplitude = ggzz(offshell=True, sqrt_s_max=14e3)
    X = points(amplitude)
    np.testing.assert_allclose(amplitude(X * [1, -1, 1, 1]), amplitude(X), rtol=1e-11)
    np.testing.assert_allclose(amplitude(X[:, [0, 1, 3, 2]]), amplitude(X), rtol=1e-11)


def test_off_shell_contains_on_shell():
    X = points(ggzz())
    found = ggzz(offshell=True, higgs_width=0.0)(
        np.column_stack([X, np.full((len(X), 2), 91.1876)])
    )
    np.testing.assert_allclose(found, ggzz()(X), rtol=1e-14)


def test_masses_enter_as_ratios_and_couplings_as_squares():
    plain = ggzz(higgs_width=3.0)
    scaled = {k: 2 * plain.parameters[k] for k in ("m_z", "m_w", "m_h", "m_t", "higgs_width")}
    other = ggzz(**scaled, sqrt_s_max=6e3, alpha=2 / 132.5, alpha_s=3 * 0.118)
    X = points(plain)
    np.testing.assert_allclose(other(X * [2, 1]), 36 * plain(X), rtol=1e-14)


@pytest.mark.parametrize("offshell", [False, True])
def test_terms_give_any_kappa_t(offshell):
    amplitude = ggzz(offshell=offshell, terms=True, kappa_t=0.5)
    X = points(amplitude)
    assert amplitude.output_names == ("SM", "dkappa_t", "dkappa_t*dkappa_t")
    expected = ggzz(offshell=offshell, kappa_t=-1.5)(X)
    np.testing.assert_allclose(amplitude(X) @ [1, -2, 4], expected, rtol=1e-12)


@pytest.mark.parametrize("terms", [False, True])
def test_pieces_are_smooth_and_give_the_higgs_peak(terms):
    amplitude = ggzz(offshell=True, kappa_t=1.3, terms=terms)
    X = np.array([[125 + step, 0.4, 30.0, 80.0] for step in np.linspace(-0.02, 0.02, 21)])
    pieces, _ = amplitude.compute(X)
    values = amplitude(X).reshape(len(X), -1)
    assert np.all(np.ptp(pieces, axis=0) < 0.01 * abs(pieces).max(axis=0))
    assert values[10, 0] > 50 * values[0, 0]
    combined = np.column_stack(amplitude.combine(list(X.T), list(pieces.T)))
    np.testing.assert_allclose(combined, values, rtol=1e-10)


def test_special_points_lie_between_their_neighbours():
    """The top threshold in s and in a virtuality, a right angle, and equal masses."""
    amplitude = ggzz(offshell=True, mass_range=(20, 400))
    for point in ([346, 0, 90, 90], [500, 0, 346, 100], [800, 0.5, 346, 346], [692, 0, 173, 173]):
        X = np.array(point) * (1 + 1e-15 * np.array([[-1], [0], [1]])) + [
            [0, -1e-9, 0, 0],
            [0] * 4,
            [0, 1e-9, 0, 0],
        ]
        values = amplitude(X)
        np.testing.assert_allclose(values, values[1], rtol=1e-6)


def test_a_value_does_not_depend_on_its_batch():
    amplitude = ggzz()
    X = points(amplitude, 5000)
    values = amplitude(X)
    np.testing.assert_array_equal(amplitude(X[4093:4100]), values[4093:4100])
    assert amplitude(X[:0]).shape == (0,)


def test_it_can_be_rebuilt_and_sent_to_workers():
    amplitude = ggzz(offshell=True, m_t=np.float32(170), mass_range=np.array([30, 100]))
    X = points(amplitude, 5)
    rebuilt = ggzz(**json.loads(json.dumps(amplitude.parameters)))
    np.testing.assert_array_equal(rebuilt(X), amplitude(X))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(amplitude))(X), amplitude(X))


def test_points_beyond_reach_get_no_value():
    amplitude, X = ggzz(pt_min=1e-4), np.array([[500, 0.1], [3000, 1 - 1e-13]])
    assert np.isnan(amplitude.compute(X)[0][:, 0]).tolist() == [False, True]
    with pytest.raises(InputError, match=r"row 1.*pt_min"):
        amplitude(X)
    with pytest.raises(DomainError, match="sqrt_s"):
        amplitude([[3001, 0.0]])


@pytest.mark.parametrize(
    "bad",
    [
        {"m_t": 0},
        {"m_w": 95},
        {"pt_min": 0},
        {"alpha_s": "0.1"},
        {"kappa_t": np.nan},
        {"higgs_width": -1},
        {"offshell": "false"},
        {"mass_range": 20},
    ],
)
def test_bad_parameters_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        ggzz(**bad)
