import numpy as np
import pytest

import treelevel as tl
from treelevel.eft.zh_model import ZHModel
from treelevel.errors import InputError


@pytest.fixture
def model(need):
    need("pythia8mc")
    return ZHModel(background=2.0)


def test_events_sum_to_the_cross_section_from_quadrature(model):
    weights = model.simulate(40_000).weights
    for point in ({}, {"cHW": 1.0}, {"cHq3": -0.1, "cHWtil": 2.0}):
        w = weights.at(point)
        assert abs(w.sum() - model.cross_section(point)) < 4 * w.std() * np.sqrt(len(w))
    background = weights.sm[~weights.monomials.any(axis=1)].sum()
    assert background / weights.sm.sum() == pytest.approx(2 / 3, abs=0.015)


def test_the_true_ratio_is_the_mean_of_the_hidden_weights_given_the_features(model):
    sample = model.simulate(60_000, random_state=1)
    truth = model.true_coefficients(sample.features)
    residuals = sample.weights.monomials - sample.weights.sm[:, None] * truth
    assert (abs(residuals).sum(axis=0) > 0.2 * abs(sample.weights.monomials).sum(axis=0)).all()
    for probe in (np.ones(1), np.sign(truth), np.sign(sample.features[["f1tildeLT"]].to_numpy())):
        moments = residuals * probe
        assert (abs(moments.sum(axis=0)) < 5 * np.linalg.norm(moments, axis=0)).all()


def test_summed_weights_are_the_true_ratio(model):
    sample = model.simulate(500, summed=True)
    point = {"cHW": 0.3, "cHq3": 0.05}
    np.testing.assert_allclose(
        sample.weights.at(point), sample.weights.sm * model.true_ratio(sample.features, point)
    )
    assert sample.features.shape == (500, 15)
    assert sample.features["pT"].min() > 200


def test_the_seed_alone_fixes_the_sample(model):
    one, two = (model.simulate(9000, 5, n_jobs=n) for n in (1, 2))
    np.testing.assert_array_equal(one.features, two.features)
    np.testing.assert_array_equal(one.weights.monomials, two.weights.monomials)
    assert not np.isin(model.simulate(9000, 6).event_ids, one.event_ids).any()


def test_cross_sections_match_a_madgraph_sample(reference_data, need):
    need("pythia8mc")
    weights = tl.read_events([reference_data / "eft" / "zh_smeft_a.lhe.gz"]).weights
    model = ZHModel(pt_min=0.0, pdf="NNPDF23_lo_as_0130_qed")
    ours = np.array([model.cross_section_terms[term] for term in weights.terms])
    ratios = weights.monomials / weights.sm[:, None]
    errors = ratios.std(axis=0) / np.sqrt(len(ratios))
    assert (abs(ours / model.cross_section() - ratios.mean(axis=0)) < 3 * errors).all()
    # The sample has m(ℓℓ) within 15 widths, which holds this share of the resonance.
    window = 2 / np.pi * np.arctan(30)
    assert model.cross_section() * window == pytest.approx(weights.sm.sum(), rel=0.01)


def test_bad_input_is_refused(model):
    features = model.simulate(5).features.assign(y=9.0)
    with pytest.raises(InputError, match="row 0 is outside the phase space"):
        model.true_coefficients(features)
    with pytest.raises(InputError, match="energy must exceed"):
        ZHModel(pt_min=7000)
    with pytest.raises(InputError, match="n_events"):
        model.simulate(0)
