"""The parametrised classifier of Chen, Glioti, Panico and Wulzer (JHEP 05 (2021) 247)."""

from typing import Any

import numpy as np

from treelevel.eft.classifiers.base import Classifier
from treelevel.eft.classifiers.network import Loss
from treelevel.eft.ratio_estimator import Floats
from treelevel.errors import InputError

# The squares have no gradient at zero, so each n_aa starts here.
_DIAGONAL_START = 0.3


class NeuralClassifier(Classifier):
    """A network for the n of R̂ = (1 + Σ_a θ_a n_a)² + Σ_a (Σ_{b≥a} θ_b n_ab)², which is ≥ 0.

    It takes the arguments of `Classifier`, and weights that are quadratic in the coefficients.
    """

    kind = "neural-classifier"

    def _objective(self, theta: Floats) -> tuple[int, Loss]:
        if (order := max(map(len, self.terms_))) != 2:
            raise InputError(f"the positive ansatz needs weights of order 2; got order {order}")
        count, phi = len(self.coefficients_), self._monomials(theta).T.astype(np.float32)
        # Every square is linear in the outputs, so one matrix product gives all of them.
        points = np.column_stack([np.ones(len(theta)), theta / self.scales_])
        n_outputs = count * (count + 3) // 2
        at_zero = self._factor(np.zeros((1, n_outputs))) @ points.T
        change = self._factor(np.eye(n_outputs)) @ points.T - at_zero
        offset, slope = (a.reshape(len(a), -1).astype(np.float32) for a in (at_zero, change))

        def loss(outputs: Any, weights: Any, xp: Any) -> Any:
            squares = ((offset + outputs @ slope) ** 2).reshape(len(outputs), count + 1, -1)
            return self._loss(squares.sum(axis=1), weights @ phi, weights[:, :1], xp)

        return n_outputs, loss

    def _factor(self, outputs: Floats) -> Floats:
        """The triangular matrices N with R̂ = |N·(1, θ/scales)|²."""
        size = len(self.coefficients_) + 1
        factor = np.tile(np.diag([1.0] + [_DIAGONAL_START] * (size - 1)), (len(outputs), 1, 1))
        rows, columns = np.triu_indices(size)
        factor[:, rows[1:], columns[1:]] += outputs
        return factor

    def _decode(self, outputs: Floats, table: Floats) -> Floats:
        factor = self._factor(outputs) / np.append(1, self.scales_)
        place = {name: index for index, name in enumerate(self.coefficients_, start=1)}
        a, b = np.transpose([(place[t[0]] * (len(t) - 1), place[t[-1]]) for t in self.terms_])
        return np.asarray((factor.transpose(0, 2, 1) @ factor)[:, a, b] * (2 - (a == b)))
