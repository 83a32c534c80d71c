import numpy as np
import pytest

from treelevel.amplitudes.catalogue import load_process
from treelevel.errors import DomainError, InputError
from treelevel.surrogate.dataset import Dataset
from treelevel.surrogate.region import process_for, table_domain


def table(X):
    return Dataset.checked(X, np.ones(len(X)))


@pytest.mark.parametrize("distribution", ["uniform", "normal", "exponential", "lognormal"])
@pytest.mark.parametrize("n", [60, 1000, 30_000])
def test_fresh_points_fall_inside(distribution, n):
    draw = getattr(np.random.default_rng(n), distribution)
    outside = [
        ~table_domain(table(draw(size=n)), None, None).contains(draw(size=n)) for _ in range(20)
    ]
    assert np.sum(outside) <= (0 if distribution == "uniform" else 10)


def test_the_margin_is_narrow_for_many_points_and_for_a_grid():
    for x in (np.random.default_rng(0).random(10_000), np.linspace(0, 1, 200)):
        domain = table_domain(table(x), None, None)
        assert -0.01 < domain.low[0] < 0 and 1 < domain.high[0] < 1.01


def test_a_stated_range_replaces_the_margin_and_must_hold_the_table():
    data = table(np.random.default_rng(0).random((100, 2)))
    assert table_domain(data, {"x1": (-3, 1)}, None).low[1] == -3
    with pytest.raises(DomainError, match="x1 = "):
        table_domain(data, {"x1": (0, 0.5)}, None)
    with pytest.raises(InputError, match="no column 'z'"):
        table_domain(data, {"z": (0, 1)}, None)


def test_a_process_cuts_the_domain_and_follows_the_table_in_energy():
    rng = np.random.default_rng(0)
    data = table(np.column_stack([rng.uniform(2000, 5000, 500), rng.uniform(0, 1, 500)]))
    domain = table_domain(data, None, process_for(load_process("ggzz"), data))
    points = [[4990, -0.5], [1000, 0.5], [3000, 1.0], [7000, 0]]
    assert domain.contains(points).tolist() == [True, False, False, False]
