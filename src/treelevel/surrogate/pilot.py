"""Choose the warps of the inputs and the transforms of the outputs, by quick fits to a sample."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from treelevel.surrogate.coordinates import (
    Coordinates,
    Warps,
    axes_at,
    extent,
    first_warps,
    pole_candidates,
)
from treelevel.surrogate.dataset import Dataset
from treelevel.surrogate.leaves import max_terms, unit_box
from treelevel.surrogate.region import grid_lines
from treelevel.surrogate.regression import Polynomial, fit_polynomial
from treelevel.surrogate.targets import Target, candidates
from treelevel.surrogate.validation import Floats

Mask = NDArray[np.bool_]

# What a choice must gain, in log likelihood per row, to replace the simpler one. A logarithm is
# worth more than the sample shows: it keeps the sign, and relative errors even, in the tails.
_WARP_GAIN, _GRID_GAIN = 0.01, 0.3
_TARGET_GAIN = 0.2
_LOGARITHM_WORTH = 1.5
# Warps are judged on this many outputs at most.
_OUTPUTS = 3
# A polynomial can pass through almost every line of a grid that has no more than so many.
_COARSE = 40
_ROWS = 300_000


class Pilot:
    """One polynomial over the whole domain, scored by its leave-one-out likelihood.

    The rows must be in random order.
    """

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self.terms = min(max_terms(data.X.shape[1]) // 2, 150)
        self.size = max(400, 6 * self.terms)
        self.sample = data[np.arange(min(len(data), 2 * self.size))]

    def _fit(
        self,
        sample: Dataset,
        coordinates: Coordinates,
        target: Target,
        start: Polynomial | None = None,
    ) -> Polynomial:
        u = axes_at(coordinates, sample.X)
        t = unit_box(u, extent(u))
        guess = (start.prior, 0.3 * start.tau) if start else None
        return fit_polynomial(t, target.values(sample), self.terms, guess)

    def _best(self, coordinates: Coordinates, options: Sequence[Target]) -> Target:
        def loss(target: Target) -> float:
            slope = target.slope(target.values(self.sample).z, self.sample.X.T, self.sample.y.T)
            handicap = 0.0 if target is options[0] else _TARGET_GAIN
            if options[0].kind == "log" and options[0].one_sign and target.kind != "log":
                handicap = _LOGARITHM_WORTH
            return (
                self._fit(self.sample, coordinates, target).loss
                + float(np.mean(np.log(slope)))
                + handicap
            )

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
        warps = first_warps(self.data.X[:_ROWS])
        targets = self.targets(warps)
        targets = targets[:: -(-len(targets) // _OUTPUTS)]
        for axis in range(len(warps.warps)):
            if (held := _held_lines(self.sample.X[:, axis])).any():
                warps = self._grid_warp(warps, targets, axis, held)
                continue
            tasks = list(itertools.product(self._slabs(axis), targets))
            fits = [self._fit(sample, warps, target) for sample, target in tasks]
            below, above = (pole_candidates(self.data.X[:, axis], sign) for sign in (1, -1))
            # Small samples tell warps apart by chance.
            needed = sum(max(_WARP_GAIN, 3 / len(sample)) for sample, _ in tasks)
            # Spreading out one edge squeezes the other, so both move together at first.
            for changes in (
                [{"below": a, "above": b} for a, b in zip(below, above, strict=False)],
                [{"below": pole} for pole in below],
                [{"above": pole} for pole in above],
            ):
                scored = []
                for change in changes:
                    trial = warps.changed(axis, **change)
                    tried = [
                        self._fit(sample, trial, target, fit)
                        for (sample, target), fit in zip(tasks, fits, strict=True)
                    ]
                    cost = 0.0 if trial == warps else needed
                    scored.append((sum(fit.loss for fit in tried) + cost, trial, tried))
                _, warps, fits = min(scored, key=lambda entry: entry[0])
        return warps

    def _grid_warp(self, warps: Warps, targets: Sequence[Target], axis: int, held: Mask) -> Warps:
        """The warp of a coarse grid's input with the least error on the rows `held`."""
        values = [target.values(self.sample) for target in targets]

        def loss(trial: Warps) -> float:
            u = axes_at(trial, self.sample.X)
            t, means = unit_box(u, extent(u)), []
            for output in values:
                fit = fit_polynomial(t[~held], output.take(~held), self.terms)
                errors = np.abs(fit.at(t[held])[0] - output.z[held]) / output.unit()[held]
                means.append(errors.mean() + 1e-13 * np.abs(output.z).max() + 1e-300)
            return float(np.log(means).mean()) + (0.0 if trial == warps else _GRID_GAIN)

        for side, sign in (("below", 1), ("above", -1)):
            poles = pole_candidates(self.data.X[:, axis], sign)
            warps = min([warps, *(warps.changed(axis, **{side: pole}) for pole in poles)], key=loss)
        return warps

    def _slabs(self, axis: int) -> list[Dataset]:
        """Samples that show the edges of one input, each from a slab of another input.

        A threshold in that other input then spoils only one of them.
        """
        X = self.data.X[:_ROWS]
        n_slabs = min(3, max(1, len(X) // self.size)) if 1 < X.shape[1] < 4 else 1
        samples = []
        for rows in np.array_split(np.argsort(X[:, axis - 1], kind="stable"), n_slabs):
            rows = np.sort(rows)
            ordered = rows[np.argsort(X[rows, axis], kind="stable")]
            ranks = np.geomspace(1, len(rows), self.size // 6).astype(int) - 1
            chosen = np.concatenate([rows[: self.size], ordered[ranks], ordered[~ranks]])
            samples.append(self.data[np.unique(chosen)])
        return samples


def _held_lines(values: Floats) -> Mask:
    """The rows on some lines of a coarse grid, or none if these values are not of one.

    Leaving out a single node says nothing there: the rest of its line pins it down.
    """
    lines = grid_lines(values)
    n = len(lines)
    # Counted from the nearer edge, next to which a polynomial swings most.
    depth = np.minimum(np.arange(n), np.arange(n)[::-1])
    return np.isin(values, lines[(depth % 4 == 1) & (depth < n // 2 - 1) & (n <= _COARSE)])
