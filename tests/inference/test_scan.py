from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import treelevel as tl
from treelevel.inference.experiment import Experiment
from treelevel.inference.learned import KnownRatio


def counting(polynomial, lumi, n=1000, systematics=None, **settings):
    """1 pb times a polynomial that is the same for every event."""
    features = pd.DataFrame({"x": np.arange(n, dtype=float)})
    weights = {term: np.full(n, value / n) for term, value in ({(): 1.0} | polynomial).items()}
    weights = tl.PolynomialWeights.from_monomials(weights)
    model = KnownRatio(lambda X: np.zeros((len(X), len(polynomial))), list(polynomial))
    sample = tl.Sample(features, weights, systematics=systematics or {})
    return Experiment(model, sample, lumi, **({"simulation_statistics": False} | settings))


def events(count):
    return pd.DataFrame({"x": np.zeros(count)})


def test_rate_interval_matches_the_poisson_likelihood_with_its_distant_twin():
    scan = counting({("c",): 0.2, ("c", "c"): 0.01}, 10.0, asymptotic=True).scan("c")
    rates = [
        optimize.brentq(lambda r: 2e4 * (r - 1 - np.log(r)) - 3.8415, *side)
        for side in ((0.5, 1), (1, 2))
    ]
    low, high = 10 * (np.sqrt(rates) - 1)
    np.testing.assert_allclose(
        scan.intervals(95), [(-20 - high, -20 - low), (low, high)], atol=1e-4
    )


@pytest.mark.parametrize("observed", [6, 12])
def test_interval_is_feldman_and_cousins(observed):
    """A signal c² over a known background of five, against the construction by enumeration."""
    scan = counting({("c", "c"): 0.2}, 0.005, toys=10_000).scan("c", events(observed))
    n, allowed = np.arange(80), []
    for signal in np.arange(0, 20, 0.01):
        chance = stats.poisson.pmf(n, 5 + signal)
        rank = chance / stats.poisson.pmf(n, np.maximum(n, 5))
        if chance[rank > rank[observed]].sum() < 0.95:
            allowed.append(signal)
    positive = np.clip(scan.intervals(95)[-1], 0, None) ** 2
    exact = np.array([min(allowed), max(allowed)])
    assert np.all(np.abs(positive - exact) < 0.12 * np.sqrt(5 + exact))


def test_errors_of_data_simulation_and_normalisation_add_in_quadrature():
    lumi = {"lumi": tl.Systematic(1.01, 1 / 1.01)}
    experiment = counting({("c",): 1.0}, 10.0, 10_000, lumi, simulation_statistics=True)
    ((low, high),) = experiment.scan("c").intervals(95)
    assert (high - low) / 2 == pytest.approx(1.96 * 0.01 * np.sqrt(3), rel=0.03)


def test_negative_yields_are_invalid_and_not_excluded(toy):
    experiment = Experiment(toy.ideal, toy.sample(5000), 0.01, linear=True, toys=500)
    scan = experiment.scan("a")
    ((_, edge),) = scan.invalid
    assert edge < 0
    assert scan.intervals(95)[0][0] == edge
    assert np.isnan(experiment.p_value({"a": 2 * edge}))


def test_a_coefficient_without_effect_is_unbounded():
    assert counting({("c",): 0.0}, 1.0, toys=200).scan("c").intervals(95) == [(-np.inf, np.inf)]


def test_a_pure_rescaling_gives_the_rate_only_interval():
    experiment = counting({("c",): 0.12, ("c", "c"): 0.0036}, 1.0, toys=1000)
    rate = experiment.using(statistic="rate")
    np.testing.assert_allclose(experiment.scan("c").intervals(), rate.scan("c").intervals())


def width(scan):
    return sum(high - low for low, high in scan.intervals(95))


def test_more_information_gives_tighter_intervals(toy):
    experiment = Experiment(toy.ideal, toy.sample(30_000), 1.0, asymptotic=True)
    choices = (
        {},
        {"statistic": "binned", "bins": 3},
        {"features": "energy"},
        {"statistic": "rate"},
    )
    widths = [width(experiment.using(**choice).scan("b")) for choice in choices]
    assert widths == sorted(widths)
    assert width(experiment.below("energy", 1.0).scan("b")) > 1.3 * widths[0]


def test_profiled_interval_and_contour_follow_the_fisher_matrix(toy):
    sample = toy.sample(30_000)
    mixing = np.array([[1.0, 0.8], [0.0, 1.0]])
    weights = tl.PolynomialWeights(
        toy.terms[:2], sample.weights.sm, sample.weights.monomials[:, :2] @ mixing
    )
    model = KnownRatio(lambda X: toy.ideal.predict(X)[:, :2] @ mixing, toy.terms[:2])
    experiment = Experiment(
        model, replace(sample, weights=weights), 100.0, simulation_statistics=False, toys=5000
    )
    scores = model.predict(sample.features)
    information = 1e5 * scores.T @ scores / len(scores)
    np.testing.assert_allclose(experiment.fisher().matrix, information, rtol=0.03)
    error = np.sqrt(np.linalg.inv(information)[0, 0])
    assert width(experiment.scan("a", profile=True)) == pytest.approx(2 * 1.96 * error, rel=0.06)
    contour = experiment.contour("a", "b")
    assert contour.is_closed()
    ellipse = np.pi * 5.99 / np.sqrt(np.linalg.det(information))
    assert contour.area(95) == pytest.approx(ellipse, rel=0.08)


def test_a_flat_direction_is_named(toy):
    sample = toy.sample(5000)
    mixing = np.array([[3.0, 4.0], [0.0, 0.0]])
    weights = tl.PolynomialWeights(
        toy.terms[:2], sample.weights.sm, sample.weights.monomials[:, :2] @ mixing
    )
    fisher = Experiment(toy.ideal, replace(sample, weights=weights), 1.0).fisher()
    assert fisher.flat.tolist() == [False, True]
    assert fisher.names[1] == "0.80 a − 0.60 b"


@pytest.mark.parametrize("seed", range(3))
def test_bins_do_not_take_the_noise_of_the_weights_for_an_effect(toy, seed):
    """The weights of c are noise about zero, so every value of c describes the SM."""
    features = toy.sample(4000, seed).features
    noise = np.random.default_rng(seed).normal(size=(4000, 1))
    weights = tl.PolynomialWeights([("c",)], np.full(4000, 1 / 4000), noise / 4000)
    known = tl.KnownRatio(lambda X: np.zeros((len(X), 1)), [("c",)])
    experiment = tl.Experiment(known, tl.Sample(features, weights), 1.0, features="energy", bins=40)
    assert all(experiment.p_value({"c": value}) > 0.05 for value in (-1.5, 1.0))
