import os
import signal
from functools import partial

import numpy as np
import pandas as pd
import pytest

import treelevel as tl
from treelevel.errors import InputError, TreelevelWarning
from treelevel.trees.cluster import ClusterShards


def make_parts():
    # Local, so that it travels to the workers by value.
    def part(seed):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(1500 * (seed != 2), 3))
        x[:, 2] = np.exp(x[:, 2] / 2)
        targets = np.sin(x[:, :1] + x[:, 1:2]) * x[:, 2:]
        weights = tl.PolynomialWeights([("a",)], np.ones(len(x)), targets)
        return tl.Sample(pd.DataFrame(x, columns=["x", "y", "z"]), weights)

    return [partial(part, seed) for seed in range(5)]


@pytest.fixture(scope="module")
def client(need):
    distributed = need("distributed")
    with distributed.Client(n_workers=3, threads_per_worker=1, dashboard_address=None) as client:
        yield client


def test_an_error_on_a_worker_reaches_the_user(client):
    def unreadable():
        raise InputError("events.root: no such file")

    with pytest.raises(InputError, match=r"events\.root"):
        tl.BoostedInformationTree().fit_parts([unreadable], cluster=client)


def test_the_model_is_that_of_one_machine_even_if_a_worker_is_lost(client, monkeypatch):
    parts = make_parts()
    settings = {"n_trees": 36, "max_depth": 3, "leaves": "linear"}
    alone = tl.BoostedInformationTree(**settings).fit_parts(parts)
    assert alone.model_.forest.n_axes > 3
    assert len(alone.model_.outputs.steps), "the growth with z is divided out"

    total, sizes = ClusterShards.total, []

    def total_with_a_loss(self, method, *arguments):
        if method == "moments":
            sizes.append(len(self._groups))
            if len(sizes) == 33:
                address = self._groups[0].address
                os.kill(client.run(os.getpid, workers=[address])[address], signal.SIGKILL)
        return total(self, method, *arguments)

    monkeypatch.setattr(ClusterShards, "total", total_with_a_loss)
    with pytest.warns(TreelevelWarning, match="lost the Dask worker"):
        shared = tl.BoostedInformationTree(**settings).fit_parts(parts, cluster=client)
    X = parts[0]().features
    np.testing.assert_array_equal(shared.predict(X), alone.predict(X))
    assert sizes[0] == 3
