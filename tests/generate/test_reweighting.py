import json

import numpy as np
import pytest

import treelevel as tl
from treelevel.errors import InputError
from treelevel.generate import generate_events
from treelevel.generate.reweighting import Reweighting
from treelevel.polynomial import all_terms


@pytest.fixture(scope="module")
def kappa_model():
    return tl.Surrogate.from_amplitude(tl.amplitudes.ggzz(terms=True), tolerance=1e-5)


def arguments(file):
    """√ŝ and |cos θ| of each event."""
    momentum = np.sqrt(file.sqrt_s**2 / 4 - 91.1876**2)
    return np.column_stack([file.sqrt_s, np.sqrt(1 - (file.pt / momentum) ** 2)])


@pytest.mark.parametrize(("names", "order"), [("a", 2), ("abc", 2), ("ab", 4)])
def test_the_default_points_determine_the_polynomial_and_check_it(names, order):
    terms = [(), *all_terms(names, order)]
    projection = Reweighting.of(terms, None, None).projection[:, 1:]
    assert projection.shape == (len(terms), len(terms) + 1)
    assert np.linalg.matrix_rank(projection) == len(terms)


def test_unknown_couplings_and_repeated_points_are_refused():
    with pytest.raises(InputError, match="unknown coefficient 'b'"):
        Reweighting.of([(), ("a",)], {"b": 1.0}, None)
    with pytest.raises(InputError, match="given twice"):
        Reweighting.of([(), ("a",)], None, [{"a": 0.0}, {}])


@pytest.mark.parametrize("settings", [{}, {"couplings": {"dkappa_t": 0.7}, "exact": True}])
def test_read_events_recovers_the_exact_dependence_on_kappa_t(
    hadronic, kappa_model, read_lhe, tmp_path, settings
):
    path = tmp_path / "a.lhe.gz"
    generate_events(kappa_model, path, 300, precision=0.01, **settings)
    weights, X = tl.read_events([path]).weights, arguments(read_lhe(path))
    assert weights.terms == [("dkappa_t",), ("dkappa_t", "dkappa_t")]
    for kappa_t in (0.0, 2.5):
        expected = tl.amplitudes.ggzz(kappa_t=kappa_t)(X) / tl.amplitudes.ggzz()(X)
        np.testing.assert_allclose(
            weights.at({"dkappa_t": kappa_t - 1}) / weights.sm, expected, rtol=1e-4
        )
    at_origin = weights.at(settings.get("couplings", {}))
    np.testing.assert_allclose(at_origin, at_origin[0], rtol=1e-2)


def test_the_command_takes_points_and_single_terms(
    hadronic, kappa_model, run_cli, read_lhe, tmp_path
):
    kappa_model.save(tmp_path / "kt.tlm")
    command = ["generate", tmp_path / "kt.tlm", "-n", 200, "-o", tmp_path / "a.lhe"]
    assert (
        run_cli(*command, "--couplings", "dkappa_t=1", "--reweight", "dkappa_t=-0.25").status == 0
    )
    assert list(read_lhe(tmp_path / "a.lhe").events[0].weights) == ["dkappa_t_m0p25"]
    assert run_cli(*command, "--quantity", "dkappa_t").status == 0
    assert 0 < (read_lhe(tmp_path / "a.lhe").weights < 0).sum() < 200


def test_generated_events_lead_to_a_limit_on_kappa_t(hadronic, kappa_model, run_cli, tmp_path):
    events, ratio = tmp_path / "zz.lhe.gz", tmp_path / "ratio.tlm"
    generate_events(kappa_model, events, 20_000, precision=0.01)
    assert run_cli("eft", "train", events, "-o", ratio).status == 0
    assert run_cli("eft", "limits", ratio, events, "--lumi", 1, "-o", tmp_path).status == 0
    limits = json.loads((tmp_path / "limits.json").read_text())["dkappa_t"]
    (low, high), (rate_low, rate_high) = limits["expected_95"][0], limits["rate_only_95"][0]
    assert rate_low < low < 0 < high < rate_high
