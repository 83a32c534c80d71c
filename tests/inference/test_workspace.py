import json

import numpy as np
import pytest

import treelevel as tl
from treelevel.files import to_json
from treelevel.inference.experiment import Experiment


@pytest.mark.parametrize("settings", [{}, {"features": "energy", "bins": [0, 0.5, 1, 2, 9]}])
def test_pyhf_gives_the_same_likelihood(toy, need, settings):
    pyhf = need("pyhf")
    experiment = Experiment(toy.ideal, toy.full_analysis(), 0.5, **settings).binned()
    rng = np.random.default_rng(0)
    data = {c: toy.draw(experiment.analysis.combined(c), {}, 0.5, rng) for c in ("all", "control")}
    thetas = [(0.0, 0.0), (0.3, 0.0), (-0.2, 0.4)]
    files = experiment.pyhf([{"a": a, "b": b} for a, b in thetas], data)
    workspace, patches = json.loads(to_json(files))
    statistic = experiment.statistic(["a", "b"])
    likelihood, observed = statistic.likelihood, experiment.data(statistic, data)
    differences = []
    for theta in thetas:
        patched = pyhf.PatchSet(patches).apply(pyhf.Workspace(workspace), theta)
        model = patched.model()
        for alpha in rng.normal(size=(3, 4)):
            point = np.concatenate([theta, alpha])[None]
            parameters = np.array(model.config.suggested_init())
            for name, value in zip(likelihood.nuisances.names, alpha, strict=True):
                parameters[model.config.par_slice(name)] = value
            # The best γ of each bin, as the positive root of its quadratic.
            mean, variance = likelihood.expected(point)[0], likelihood.errors**2
            gamma = np.array(
                [
                    np.roots([1, m * v - 1, -n * v]).max()
                    for m, v, n in zip(mean, variance, observed.counts[0], strict=True)
                ]
            )
            for index, channel in enumerate(("all", "control")):
                parameters[model.config.par_slice(f"staterror_{channel}")] = gamma[
                    statistic.bins_of(index)
                ]
            theirs = -2 * model.logpdf(parameters, patched.data(model))[0]
            differences.append(theirs - likelihood.value(point, observed)[0])
    assert np.ptp(differences) < 1e-7


def test_an_invalid_point_is_not_exported(toy):
    experiment = Experiment(toy.ideal, toy.sample(3000), 1.0, linear=True)
    with pytest.raises(tl.InputError, match="negative"):
        experiment.pyhf([{"a": -5.0}])
