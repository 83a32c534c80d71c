"""Coverage, in pseudo-experiments drawn event by event from an independent sample."""

import numpy as np
import pytest

from treelevel.inference.experiment import Experiment
from treelevel.inference.learned import KnownRatio


def distorted(toy):
    """Wrong in shape, and often negative."""
    return KnownRatio(lambda X: toy.ideal.predict(X**2) * [0.3, 2, -1, 1, 0.2], toy.terms)


@pytest.mark.parametrize(
    ("point", "is_wrong", "negative"),
    [({"a": 0.0}, False, 0.0), ({"b": 0.5}, False, 0.2), ({"a": 0.7}, True, 0.0)],
)
def test_p_values_are_uniform(toy, point, is_wrong, negative):
    model = distorted(toy) if is_wrong else toy.ideal
    experiment = Experiment(model, toy.sample(50_000, negative=negative), 0.1, toys=4000)
    pool, rng = toy.sample(50_000, 1), np.random.default_rng(0)
    p = np.array([experiment.p_value(point, toy.draw(pool, point, 0.1, rng)) for _ in range(600)])
    assert 0.925 < np.mean(p > 0.05) < 0.975
    assert 0.62 < np.mean(p > 0.3173) < 0.74


def test_a_small_simulation_still_covers(toy):
    pool, rng, point = toy.sample(100_000, 0), np.random.default_rng(0), {"a": 0.1}
    covered = {True: [], False: []}
    for seed in range(1, 121):
        experiment = Experiment(toy.ideal, toy.sample(500, seed), 2.0, toys=199)
        data = toy.draw(pool, point, 2.0, rng)
        for counted, outcomes in covered.items():
            outcomes.append(
                experiment.using(simulation_statistics=counted).p_value(point, data) > 0.05
            )
    assert np.mean(covered[True]) > 0.89
    assert np.mean(covered[False]) < 0.8


def test_intervals_end_where_the_p_value_is_five_per_cent(toy):
    experiment = Experiment(toy.ideal, toy.full_analysis(), 0.2, toys=3000)
    rng = np.random.default_rng(3)
    data = {
        channel: toy.draw(experiment.analysis.combined(channel), {"a": 0.3}, 0.2, rng)
        for channel in experiment.analysis.channels
    }
    for end in experiment.scan("a", data).intervals(95)[-1]:
        assert experiment.p_value({"a": end}, data) == pytest.approx(0.05, abs=0.015)
