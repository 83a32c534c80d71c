"""A classifier between the SM and a mixture of points, which knows nothing of θ."""

from typing import Any

import numpy as np

from treelevel.eft.classifiers.base import Classifier
from treelevel.eft.classifiers.network import Loss, Network
from treelevel.eft.ratio_estimator import Floats

_MOST_BINS, _EVENTS_PER_BIN = 100, 500


class MixtureClassifier(Classifier):
    """Learns one observable, the mean of dσ(θ)/dσ(SM) over `base_points`.

    `predict` gives the mean coefficients of training events with the same value of that
    observable. Linear terms of opposite sign cancel in the mixture, so their information is lost.
    It takes the arguments of `Classifier`.
    """

    kind = "mixture-classifier"

    def _objective(self, theta: Floats) -> tuple[int, Loss]:
        mixture = self._monomials(theta).mean(axis=0)[:, None].astype(np.float32)

        def loss(outputs: Any, weights: Any, xp: Any) -> Any:
            return self._loss(
                xp.exp(xp.clip(outputs, -20, 20)), weights @ mixture, weights[:, :1], xp
            )

        return 1, loss

    def _tabulate(self, network: Network, X: Floats, weights: Floats) -> Floats:
        """Rows of the observable and the mean coefficients, in bins that are finer in the tails."""
        observable = network(X)[:, 0]
        order = np.argsort(observable)
        count = np.clip(len(X) // _EVENTS_PER_BIN, 2, _MOST_BINS)
        starts = len(X) * np.sin(np.linspace(0, np.pi / 2, count, endpoint=False)) ** 2
        starts = np.unique(starts.astype(int))
        sums = np.add.reduceat(weights[order], starts)
        centres = np.add.reduceat(observable[order], starts) / np.diff(starts, append=len(X))
        filled = sums[:, 0] > 0
        return np.column_stack([centres[filled], sums[filled, 1:] / sums[filled, :1]])

    def _decode(self, outputs: Floats, table: Floats) -> Floats:
        return np.column_stack([np.interp(outputs[:, 0], table[:, 0], c) for c in table[:, 1:].T])
