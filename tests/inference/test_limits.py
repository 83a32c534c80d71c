from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import treelevel as tl

QUICK = {"toys": 200, "contours": []}


def test_threads_do_not_change_the_result(toy):
    sample = toy.sample(3000)
    one, two = (tl.limits(toy.ideal, sample, 0.2, n_jobs=n, **QUICK) for n in (1, 2))
    assert one["a"] == two["a"]
    assert one["b"] == two["b"]


def test_a_model_that_memorises_its_events_gains_nothing():
    """The weights are pure noise, so only a leak could beat the rate."""
    rng = np.random.default_rng(0)
    weights = {(): np.full(4000, 1 / 4000), ("c",): rng.normal(0.2, 1, 4000) / 4000}
    features = pd.DataFrame(rng.random((4000, 3)), columns=list("xyz"))
    sample = tl.Sample(features, tl.PolynomialWeights.from_monomials(weights))
    tree = tl.BoostedInformationTree(30, 8, 0.5, leaves="constant", min_size=1, n_folds=2)
    result = tl.limits(tree.fit(features, sample.weights), sample, 1.0, asymptotic=True)
    np.testing.assert_allclose(result["c"]["expected_95"], result["c"]["rate_only_95"], rtol=0.05)


def test_calibration_undoes_shrinkage_and_offsets(toy):
    sample = toy.sample(20_000)
    shrunk = tl.KnownRatio(lambda X: 0.3 * toy.ideal.predict(X) + 1, toy.terms)
    scans = [tl.Experiment(m, sample, 1.0, asymptotic=True).scan("b") for m in (toy.ideal, shrunk)]
    np.testing.assert_allclose(*(scan.intervals() for scan in scans), rtol=0.03)


def test_notes_name_a_dominant_event_and_data_that_fit_nothing(toy):
    sample = toy.sample(20_000)
    options = {"coefficients": ["a"], "asymptotic": True}
    assert not tl.limits(toy.ideal, sample, 1.0, **options).notes
    monomials = sample.weights.monomials.copy()
    monomials[sample.features["energy"].argmax()] *= 1000
    heavy = replace(sample, weights=tl.PolynomialWeights(toy.terms, sample.weights.sm, monomials))
    notes = " ".join(tl.limits(toy.ideal, heavy, 1.0, sample.features[:100], **options).notes)
    assert "A few simulated events drive" in notes
    assert "No tested point describes" in notes


def test_a_control_region_constrains_a_shared_nuisance(toy):
    analysis = toy.full_analysis()
    without = tl.Analysis(analysis.samples[:2])
    scans = [
        tl.Experiment(toy.ideal, a, 2.0, statistic="rate", asymptotic=True).scan("a")
        for a in (analysis, without)
    ]
    assert scans[0].intervals()[-1][1] < 0.6 * scans[1].intervals()[-1][1]


def test_data_need_every_channel(toy):
    experiment = tl.Experiment(toy.ideal, toy.full_analysis(), 1.0)
    with pytest.raises(tl.InputError, match="channels all, control"):
        experiment.scan("a", toy.sample(10))
