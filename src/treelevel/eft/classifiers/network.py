"""A multilayer perceptron: trained with JAX, stored as arrays, evaluated with NumPy."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from treelevel.errors import InputError
from treelevel.extras import require
from treelevel.progress import progress
from treelevel.threads import resolve_jobs

#: (outputs, weights, array module) -> the loss of each event.
Loss = Callable[[Any, Any, Any], Any]

_BLOCK = 4096
_SCALING_EVENTS = 100_000


@dataclass(frozen=True)
class Network:
    """`layers` hold a matrix and a bias each. An input that had missing values gets a flag too."""

    centre: np.ndarray
    width: np.ndarray
    flagged: np.ndarray
    layers: Sequence[Sequence[np.ndarray]]

    @classmethod
    def untrained(cls, X: np.ndarray, sizes: Sequence[int], rng: np.random.Generator) -> Network:
        """Scaled to the features `X`, with layers of these sizes."""
        some = np.ma.masked_invalid(X[:: max(1, len(X) // _SCALING_EVENTS)])
        centre, width = np.ma.median(some, axis=0).filled(0), some.std(axis=0).filled(0)
        flagged = np.flatnonzero(np.isnan(X).any(axis=0))
        layers = [
            [rng.normal(0, math.sqrt(2 / inputs), (inputs, outputs)), np.zeros(outputs)]
            for inputs, outputs in pairwise([X.shape[1] + len(flagged), *sizes])
        ]
        layers[-1][0] *= 0.05
        arrays = [[array.astype(np.float32) for array in layer] for layer in layers]
        return cls(centre, np.where(width > 0, width, 1), flagged, arrays)

    def inputs(self, X: np.ndarray) -> np.ndarray:
        """Standardised features, with their far tails compressed."""
        scaled = 3 * np.arcsinh(np.clip((X - self.centre) / self.width, -1e6, 1e6) / 3)
        return np.hstack([np.nan_to_num(scaled), np.isnan(X[:, self.flagged])], dtype=np.float32)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """(events, outputs)."""
        blocks = np.array_split(X, max(1, len(X) // _BLOCK))
        return np.vstack([_forward(self.layers, self.inputs(x), np) for x in blocks], dtype=float)


def _forward(layers: Any, values: Any, xp: Any) -> Any:
    for matrix, bias in layers[:-1]:
        half = (values @ matrix + bias) / 2
        values = half * (1 + xp.tanh(half))  # SiLU
    return values @ layers[-1][0] + layers[-1][1]


def train(
    network: Network,
    X: np.ndarray,
    weights: np.ndarray,
    loss: Loss,
    *,
    n_epochs: int,
    batch_size: int,
    learning_rate: float,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[Network, np.ndarray]:
    """Adam with a cosine schedule. A tenth of the events pick the best epoch.

    Returns that epoch's network, and the (epochs, 2) training and validation losses.
    """
    # The size of XLA's thread pools. It knows no batch system.
    os.environ.setdefault("PJRT_NPROC", str(resolve_jobs(n_jobs)))
    jax, optax = require("jax", extra="nn"), require("optax", extra="nn")
    order = rng.permutation(len(X))
    held, used = np.split(order, [max(1, len(X) // 10)])
    batch_size = min(batch_size, len(used))
    n_batches = len(used) // batch_size
    steps = n_epochs * n_batches
    schedule = optax.warmup_cosine_decay_schedule(0, learning_rate, steps // 20, steps)
    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(schedule))

    def mean_loss(layers: Any, inputs: Any, own: Any) -> Any:
        return loss(_forward(layers, inputs, jax.numpy), own, jax.numpy).mean()

    @jax.jit
    def epoch(state: Any, inputs: Any, weights: Any, batches: Any, held: Any) -> Any:
        def step(state: Any, rows: Any) -> Any:
            layers, moments = state
            value, gradient = jax.value_and_grad(mean_loss)(layers, inputs[rows], weights[rows])
            updates, moments = optimiser.update(gradient, moments)
            return (optax.apply_updates(layers, updates), moments), value

        state, values = jax.lax.scan(step, state, batches)
        return state, (values.mean(), mean_loss(state[0], inputs[held], weights[held]))

    arrays = jax.device_put((network.inputs(X), weights.astype(np.float32, copy=False)))
    state, best = (network.layers, optimiser.init(network.layers)), None
    history = np.full((n_epochs, 2), np.inf)
    with progress("Training the network", n_epochs, "epochs") as bar:
        for number in range(n_epochs):
            batches = rng.permutation(used)[: n_batches * batch_size].reshape(n_batches, -1)
            state, history[number] = epoch(state, *arrays, batches, held)
            if not np.isfinite(history[number]).all():
                raise InputError(f"training diverged; lower learning_rate from {learning_rate:g}")
            if history[:, 1].argmin() == number:
                best = state[0]
            bar.update(1)
    layers = jax.tree.map(np.asarray, best)
    return Network(network.centre, network.width, network.flagged, layers), history
