import numpy as np
import pytest
from scipy import optimize

from treelevel.inference.basis import Basis
from treelevel.inference.experiment import Experiment
from treelevel.inference.fit import fit
from treelevel.inference.likelihood import LEARNED_FLOOR, positive
from treelevel.inference.toys import Hypothesis


def test_positive_map_is_the_identity_above_its_floor_and_smooth_below():
    ratio = np.linspace(-3, 3, 60_001)
    log, reach = positive(ratio)
    above = ratio >= LEARNED_FLOOR
    np.testing.assert_allclose(log[above], np.log(ratio[above]))
    np.testing.assert_allclose(np.exp(log[0]), LEARNED_FLOOR**2 / (2 * LEARNED_FLOOR + 3))
    np.testing.assert_allclose(np.gradient(log, ratio), 1 / reach, rtol=2e-3)


def test_basis_differentiates_cubic_terms():
    basis = Basis(["a", "b"], [("a",), ("a", "b"), ("a", "a", "b")])
    slope = np.array([[5.0, 1.0, 10.0, 100.0]])
    np.testing.assert_allclose(basis.pull_back(np.array([[2.0, 3.0]]), slope), [[1231, 420]])


def test_unbinned_likelihood_is_the_extended_one(toy):
    sample = toy.sample(20_000)
    experiment = Experiment(toy.ideal, sample, 0.3, simulation_statistics=False)
    events = toy.draw(toy.sample(20_000, 1), {"a": 0.2}, 0.3, np.random.default_rng(0))
    statistic = experiment.statistic(["a", "b"])
    ratio = experiment.simulation.learned(experiment.observed_events(events)["all"], "all")
    points = np.array([[0.0, 0.0], [0.3, 0.1], [-0.05, 0.2]])
    naive = [
        2 * 300 * (sample.weights.at({"a": a, "b": b}).sum() - 1)
        - 2 * np.log(ratio @ [1, a, b, a * a, a * b, b * b]).sum()
        for a, b in points
    ]
    values = statistic.likelihood.value(points, experiment.data(statistic, events))
    np.testing.assert_allclose(values, naive, atol=1e-4)


@pytest.fixture(scope="module")
def problem(toy):
    statistic = Experiment(toy.ideal, toy.full_analysis(), 0.3).statistic(["a", "b"])
    tested = np.arange(6) == 0
    hypothesis = Hypothesis(statistic, tested * 0.2, tested, statistic.asimov, 100)
    return statistic.likelihood, next(hypothesis.toys())


def test_gradient_matches_finite_differences(problem):
    likelihood, toys = problem
    data = toys.mean()
    for point in np.random.default_rng(0).normal(size=(6, 6)) * 1.2:
        steps = 1e-6 * np.eye(6)
        numeric = likelihood.value(point + steps, data) - likelihood.value(point - steps, data)
        np.testing.assert_allclose(likelihood(point[None], data)[1][0], numeric / 2e-6, atol=2e-3)


def test_batched_fits_find_scipys_minima(problem):
    likelihood, toys = problem
    values = fit(likelihood, toys, np.zeros((len(toys), 6)), np.ones(6, bool))[1]
    for index in range(8):
        data = toys[np.array([index])]
        best = optimize.minimize(lambda x, d=data: likelihood.value(x[None], d)[0], np.zeros(6))
        assert values[index] == pytest.approx(best.fun, abs=3e-3)


def test_condensed_rows_give_the_likelihood_of_all_events(toy):
    statistic = Experiment(toy.ideal, toy.sample(60_000, negative=0.1), 1.0).statistic(["a", "b"])
    simulation, condensed = statistic.simulation, statistic.asimov
    full = statistic.data(condensed.counts, simulation.ratio, statistic.cells, simulation.sm[None])
    assert len(condensed.rows) < len(full.rows) / 3
    points = np.array([[0.1, 0], [0, -0.15], [-0.1, 0.1]])
    np.testing.assert_allclose(
        *(statistic.likelihood.value(points, d) for d in (condensed, full)), 0.01
    )
