"""A small gated network, for functions whose ridges run across several inputs at once.

Each layer adds s(A h) · (B h)/2 to its input h, with s(a) = a/√(1 + a²). It is trained with SOAP
(Vyas et al., arXiv:2409.11321): Adam in the eigenbasis of each layer's gradient covariance.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from treelevel.model.program import weighted_sum
from treelevel.surrogate.validation import Floats

Singles = NDArray[np.float32]

_MOMENTUM, _MEMORY, _WEIGHT_DECAY = 0.98, 0.99, 0.01
_BATCH, _WARM_UP, _EIGENBASIS_EVERY = 512, 100, 20
# Errors above this, in standard deviations of the target, count in proportion and not squared.
_KNEE = 0.001


class _Units(NamedTuple):
    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, columns: Floats) -> Self:
        varies = np.ptp(columns, axis=0) > 0
        return cls(columns.mean(axis=0), np.where(varies, columns.std(axis=0), 1.0))

    def standard(self, columns: Floats) -> Singles:
        return ((columns - self.centre) / self.scale).astype(np.float32)


class Network:
    """An untrained network in the units of these inputs and targets, with layers of one width.

    Each layer is a matrix whose last column is the bias. Inside, points are columns.
    """

    def __init__(
        self, inputs: Floats, targets: Floats, widths: Sequence[int], rng: np.random.Generator
    ) -> None:
        self.rng, self.inputs, self.targets = rng, _Units.of(inputs), _Units.of(targets)
        rows = [*(2 * width for width in widths), targets.shape[1]]
        layers = [
            np.hstack([rng.normal(0, np.sqrt(0.7 / n), (m, n)), rng.normal(0, 0.3, (m, 1))])
            for m, n in zip(rows, [inputs.shape[1], *widths], strict=True)
        ]
        layers[-1] *= 0.1
        self.layers = [layer.astype(np.float32) for layer in layers]

    def predict(self, inputs: Floats) -> Floats:
        outputs = self.forward(self.inputs.standard(inputs).T)
        return outputs.T * self.targets.scale + self.targets.centre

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

    def trace(self, inputs: Sequence[Any]) -> list[Any]:
        """`predict` for one symbol per input."""
        h = [
            (x - centre) * (1 / scale)
            for x, centre, scale in zip(inputs, *self.inputs, strict=True)
        ]
        for depth, layer in enumerate(self.layers[:-1]):
            half = len(layer) // 2
            gates = [weighted_sum(h, row[:-1], row[-1]) for row in layer[:half]]
            values = [weighted_sum(h, row[:-1], row[-1]) for row in 0.5 * layer[half:]]
            added = [a / np.sqrt(1 + a * a) * b for a, b in zip(gates, values, strict=True)]
            h = [a + b for a, b in zip(added, h, strict=True)] if depth else added
        last = zip(self.layers[-1], *self.targets, strict=True)
        return [weighted_sum(h, row[:-1], row[-1]) * scale + centre for row, centre, scale in last]

    def train(
        self, inputs: Floats, targets: Floats, sigma: Floats, steps: int, rate: float
    ) -> Iterator[int]:
        """Yield each step once it is made. The rate falls linearly to zero."""
        x, z = self.inputs.standard(inputs), self.targets.standard(targets)
        knees = np.hypot(_KNEE, 2 * sigma / self.targets.scale).astype(np.float32)
        optimisers = [_Soap(layer) for layer in self.layers]
        for step in range(steps):
            rows = self.rng.integers(len(x), size=min(_BATCH, len(x)))
            tape: list[tuple[Singles, Singles]] = []
            knee = knees[rows].T
            errors = self.forward(x[rows].T, tape) - z[rows].T
            slope = errors / np.sqrt(errors * errors + knee * knee) * (_KNEE / knee)
            size = rate * min((step + 1) / _WARM_UP, 1 - step / steps)
            for optimiser, gradient in zip(optimisers, self.gradients(tape, slope), strict=True):
                optimiser.update(gradient, size, step)
            yield step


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
        # After a change of basis the squares lag behind, and the ratio could be arbitrarily large.
        ratio = (u.T @ self.mean @ v / (np.sqrt(self.square) + 1e-12)).clip(-1, 1)
        direction = u @ ratio @ v.T
        self.layer -= size * (direction + _WEIGHT_DECAY * self.layer)
