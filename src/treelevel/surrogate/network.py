"""A small gated network, for functions whose ridges run across several inputs at once.

Each layer adds s(A h) · (B h)/2 to its input h, with s(a) = a/√(1 + a²). It is trained with SOAP
(Vyas et al., arXiv:2409.11321): Adam in the eigenbasis of each layer's gradient covariance.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Singles = NDArray[np.float32]

_MOMENTUM, _MEMORY, _WEIGHT_DECAY = 0.98, 0.99, 0.01
_WARM_UP, _EIGENBASIS_EVERY = 100, 20
# Errors above this, in standard deviations of the target, count in proportion and not squared.
_KNEE = 0.003


class Network:
    """Each layer is a matrix whose last column is the bias. Points are columns."""

    def __init__(self, sizes: Sequence[int], rng: np.random.Generator) -> None:
        self.rng = rng
        rows = [*(2 * size for size in sizes[1:-1]), sizes[-1]]
        self.layers = [
            np.hstack([rng.normal(0, np.sqrt(0.7 / n), (m, n)), rng.normal(0, 0.3, (m, 1))])
            for m, n in zip(rows, sizes, strict=False)
        ]
        self.layers[-1] *= 0.1
        self.layers = [layer.astype(np.float32) for layer in self.layers]

    def forward(self, h: Singles, tape: list[tuple[Singles, Singles]] | None = None) -> Singles:
        """The outputs. `tape` collects each layer's input and derivatives for `gradients`."""
        ones = np.ones((1, h.shape[1]), np.float32)
        for depth, layer in enumerate(self.layers[:-1]):
            padded = np.concatenate([h, ones])
            gate, value = (layer @ padded).reshape(2, -1, h.shape[1])
            inverse = 1 / np.sqrt(1 + gate * gate)
            opened = 0.5 * gate * inverse
            if tape is not None:
                tape.append((padded, np.stack([0.5 * inverse * inverse * inverse * value, opened])))
            h = opened * value + h if depth else opened * value
        padded = np.concatenate([h, ones])
        if tape is not None:
            tape.append((padded, ones))
        return self.layers[-1] @ padded

    def gradients(self, tape: Sequence[tuple[Singles, Singles]], slope: Singles) -> list[Singles]:
        """Of a loss whose derivative by the outputs is `slope`, for each layer."""
        gradients = [slope @ tape[-1][0].T]
        slope = self.layers[-1][:, :-1].T @ slope
        for depth in reversed(range(len(self.layers) - 1)):
            padded, derivatives = tape[depth]
            inner = (derivatives * slope).reshape(-1, slope.shape[1])
            gradients.append(inner @ padded.T)
            if depth:
                slope = slope + self.layers[depth][:, :-1].T @ inner
        return gradients[::-1]

    def trace(self, h: Sequence[Any]) -> list[Any]:
        """`forward` for one symbol per input."""
        for depth, layer in enumerate(self.layers[:-1]):
            half = len(layer) // 2
            gates = [_weighted_sum(h, row[:-1], row[-1]) for row in layer[:half]]
            values = [_weighted_sum(h, row[:-1], row[-1]) for row in 0.5 * layer[half:]]
            added = [a / np.sqrt(1 + a * a) * b for a, b in zip(gates, values, strict=True)]
            h = [a + b for a, b in zip(added, h, strict=True)] if depth else added
        return [_weighted_sum(h, row[:-1], row[-1]) for row in self.layers[-1]]

    def train(
        self,
        rows: tuple[Singles, Singles, Singles],
        steps: int,
        rate: float,
        after_step: Callable[[int], None],
    ) -> None:
        """Fit rows of (inputs, targets, their errors), at a rate that falls linearly to zero."""
        inputs, targets, sigma = rows
        batch = min(512, len(inputs))
        knees = np.hypot(_KNEE, 2 * sigma)
        optimisers = [_Soap(layer) for layer in self.layers]
        for step in range(steps):
            chosen = self.rng.integers(len(inputs), size=batch)
            tape: list[tuple[Singles, Singles]] = []
            errors = self.forward(inputs[chosen].T, tape) - targets[chosen].T
            knee = knees[chosen].T
            slope = errors / np.sqrt(errors * errors + knee * knee) * (_KNEE / knee)
            size = rate * min((step + 1) / _WARM_UP, 1 - step / steps)
            for optimiser, gradient in zip(optimisers, self.gradients(tape, slope), strict=True):
                optimiser.update(gradient, size, step)
            after_step(step)


def _weighted_sum(values: Sequence[Any], weights: Singles, bias: float) -> Any:
    return sum((float(w) * v for w, v in zip(weights, values, strict=True)), float(bias))


class _Soap:
    """The optimiser's state for one layer, which it changes in place."""

    def __init__(self, layer: Singles) -> None:
        self.layer = layer
        self.mean, self.square = np.zeros_like(layer), np.zeros_like(layer)
        self.left, self.right = (np.zeros((n, n), np.float32) for n in layer.shape)

    def update(self, gradient: Singles, size: float, step: int) -> None:
        self.left += (1 - _MEMORY) * (gradient @ gradient.T - self.left)
        self.right += (1 - _MEMORY) * (gradient.T @ gradient - self.right)
        if step % _EIGENBASIS_EVERY == 0 or step < _EIGENBASIS_EVERY:
            self.bases = np.linalg.eigh(self.left)[1], np.linalg.eigh(self.right)[1]
        u, v = self.bases
        self.mean += (1 - _MOMENTUM) * (gradient - self.mean)
        self.square += max(1 - _MEMORY, 1 / (step + 1)) * ((u.T @ gradient @ v) ** 2 - self.square)
        direction = u @ (u.T @ self.mean @ v / (np.sqrt(self.square) + 1e-12)) @ v.T
        self.layer -= size * (direction + _WEIGHT_DECAY * self.layer)
