"""Choose the warps of the inputs and the transforms of the outputs, by quick fits to a sample."""

from collections.abc import Sequence

import numpy as np

from treelevel.surrogate.coordinates import Coordinates, Warp, Warps, axes_at, pole_candidates
from treelevel.surrogate.dataset import Dataset
from treelevel.surrogate.leaves import max_terms, unit_box
from treelevel.surrogate.regression import Polynomial, fit_polynomial
from treelevel.surrogate.targets import Target, candidates

# What a choice must gain, in log likelihood per row, to replace the simpler one. A logarithm is
# worth more than the sample shows: it keeps the sign, and relative errors even, in the tails.
_WARP_GAIN = 0.01
_TARGET_GAIN = 0.3
# Warps are judged on this many outputs at most.
_OUTPUTS = 3


class Pilot:
    """One polynomial over the whole domain, scored by its leave-one-out likelihood."""

    def __init__(self, data: Dataset, rng: np.random.Generator) -> None:
        self.data = data
        self.terms = min(max_terms(data.X.shape[1]) // 2, 150)
        self.sample = data[rng.permutation(len(data))[: max(800, 8 * self.terms)]]

    def _fit(
        self, coordinates: Coordinates, target: Target, start: Polynomial | None = None
    ) -> Polynomial:
        u = axes_at(coordinates, self.sample.X)
        t = unit_box(u, np.array([u.min(axis=0), u.max(axis=0)]))
        guess = start and (start.prior, 0.3 * start.tau)
        return fit_polynomial(t, target.values(self.sample), self.terms, guess)

    def _best(self, coordinates: Coordinates, options: Sequence[Target]) -> Target:
        def loss(target: Target) -> float:
            slope = target.slope(target.values(self.sample).z, self.sample.y.T)
            handicap = 0.0 if target is options[0] else _TARGET_GAIN
            return self._fit(coordinates, target).loss + float(np.mean(np.log(slope))) + handicap

        return min(options, key=loss) if len(options) > 1 else options[0]

    def targets(self, coordinates: Coordinates) -> list[Target]:
        """The best transform of each output. An exact, positive output may divide the others."""
        data, n_outputs = self.data, len(self.data.output_names)
        options = [candidates(data, column) for column in range(n_outputs)]
        positive = [
            column
            for column, (first, *_) in enumerate(options)
            if first.kind == "log" and first.one_sign
        ]
        for column in range(n_outputs):
            if positive and column != positive[0]:
                options[column] += candidates(data, column, positive[0])
        return [self._best(coordinates, choices) for choices in options]

    def warps(self) -> Warps:
        """The best warp of each input, found one edge at a time."""
        columns = self.data.X.T
        poles = {
            (axis, side): pole_candidates(self.data.X[:, axis], side)
            for axis in range(len(columns))
            for side in ("below", "above")
        }
        warps = Warps([Warp()] * len(columns))
        targets = self.targets(warps)
        targets = targets[:: -(-len(targets) // _OUTPUTS)]
        fits = [self._fit(warps, target) for target in targets]
        # Small samples tell warps apart by chance.
        needed = max(_WARP_GAIN, 3 / len(self.sample)) * len(targets)
        for _ in range(2):
            before = warps
            for (axis, side), choices in poles.items():
                scored = []
                for pole in choices:
                    trial = warps.with_pole(axis, side, pole)
                    tried = [self._fit(trial, *pair) for pair in zip(targets, fits, strict=True)]
                    cost = 0.0 if trial == warps else needed
                    scored.append((sum(fit.loss for fit in tried) + cost, trial, tried))
                _, warps, fits = min(scored, key=lambda entry: entry[0])
            if warps == before:
                break
        return warps
