"""The 68% and 95% bands over varied tables. One small table alone can miss by chance."""

import numpy as np
import pytest

import treelevel as tl

FUNCTIONS = [
    (1, lambda x: np.sin(9 * x) + 1 / (x * x + 0.05)),
    (2, lambda x, y: (2 + x) / (0.05 + (x - y * y) ** 2)),
    (2, lambda x, y: np.sin(4 * x * y) * np.exp(y)),
    (3, lambda x, y, z: np.tanh(2 * x - y * z) + z * z),
    (5, lambda a, b, c, d, e: np.exp(a * b - c * c) + 1 / (2.5 + d + e)),
]


@pytest.mark.parametrize(("noise", "stated"), [(0.0, False), (0.02, True), (0.02, False)])
def test_the_bands_of_small_tables_hold(noise, stated):
    n, pulls = 150, []
    for seed, (n_inputs, function) in enumerate(FUNCTIONS):
        rng = np.random.default_rng(seed)
        X = rng.uniform(-1, 1, (n + 1000, n_inputs))
        truth = function(*X.T)
        sigma = np.full(len(X), noise * truth.std())
        y = rng.normal(truth, sigma)
        model = tl.Surrogate(domain={f"x{axis}": (-1, 1) for axis in range(n_inputs)})
        model.fit(X[:n], y[:n], sigma[:n] if stated else None)
        pulls.append(model.compare(X[n:], y[n:], sigma[n:] if stated else None).pulls)
    shares = [np.mean(np.abs(pulls) <= z) for z in (1, 1.96)]
    # Errors of small exact tables have long tails, which the 68% band pays for by being too wide.
    assert -0.05 < shares[0] - 0.6827 < (0.05 if noise else 0.08)
    assert shares[1] == pytest.approx(0.95, abs=0.05)
