import numpy as np
import pytest

from treelevel.model import Program
from treelevel.surrogate import Surrogate
from treelevel.surrogate.network import Network, _Soap


@pytest.fixture
def network():
    rng = np.random.default_rng(0)
    X, z = 5 + rng.normal(size=(20, 3)), 3 * rng.normal(size=(20, 2))
    return Network(X, z, [4, 4, 4], rng), X


def test_gradients_match_finite_differences(network):
    network, X = network
    network.layers = [layer.astype(float) for layer in network.layers]
    h, tape = network.inputs.standard(X).T.astype(float), []
    gradients = network.gradients(tape, network.forward(h, tape))
    for layer, gradient in zip(network.layers, gradients, strict=True):
        before = 0.5 * np.sum(network.forward(h) ** 2)
        layer[1, 2] += 1e-7
        change = 0.5 * np.sum(network.forward(h) ** 2) - before
        layer[1, 2] -= 1e-7
        assert change / 1e-7 == pytest.approx(gradient[1, 2], rel=1e-4)


def test_a_step_stays_small_when_the_gradient_turns():
    layer = np.zeros((3, 3), np.float32)
    optimiser = _Soap(layer)
    for step in range(200):
        before = layer.copy()
        optimiser.update(np.diag(np.float32([1, 0, 0] if step < 30 else [0, 9, 0])), 0.01, step)
        assert np.abs(layer - before).max() < 0.031


def test_the_traced_program_is_the_network(network):
    network, X = network
    program = Program.trace(lambda *x: network.trace(x), 3)
    np.testing.assert_allclose(program(X), network.predict(X), atol=1e-5)


def test_validation_picks_the_network_for_a_slanted_ridge():
    X = np.random.default_rng(1).uniform(-1, 1, (4000, 4))
    y = 1 / (0.02 + (X @ [0.5, 0.4, -0.6, 0.3]) ** 2)
    model = Surrogate().fit(X[:2000], y[:2000])
    values, std = model.predict(X[2000:], return_std=True)
    assert model.training_["method"] == "network"
    assert np.median(np.abs(values / y[2000:] - 1)) < 2e-3
    assert 0.55 < np.mean(np.abs(values - y[2000:]) < std) < 0.85
