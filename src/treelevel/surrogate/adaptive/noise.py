"""Measure noise that an amplitude does not declare: evaluate it again, right beside a point.

A smooth function barely changes over such a step, however badly a cell fits it. Rounding errors
and Monte Carlo errors change entirely.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from treelevel.surrogate.adaptive.cell import Cell, Rows
from treelevel.surrogate.adaptive.evaluation_store import Floats
from treelevel.surrogate.adaptive.features import Feature, Spike
from treelevel.surrogate.adaptive.polynomials import fit_size
from treelevel.surrogate.adaptive.sample import Evaluate, Sample
from treelevel.surrogate.adaptive.target import Target

FIRST_PROBES = 2
N_RANDOM_PROBES = 8

# The step, in local coordinates, grows with the error: it must change values of few digits too.
_STEP_RANGE = (1e-6, 1e-3)
# A residual is put down to noise if the step changes the value by this share of it.
_SIGNIFICANT = 0.15
# A change of up to this many times a cell's known noise is more of the same.
_USUAL = 10.0


@dataclass(frozen=True)
class NoiseTest:
    """`calls_left` tells what it may spend. What turns out to be real is added to `features`."""

    target: Target
    evaluate: Evaluate
    calls_left: Callable[[], int]
    features: list[Feature]

    def changes(self, points: Sample, cells: Sequence[Cell]) -> Floats:
        """How much f changes right beside each point, beyond the slope of its cell's fit."""
        beside, changes = np.empty_like(points.u), np.empty(len(points))
        for row, cell in enumerate(cells):
            t = cell.box.local(points.u[row])
            beside[row] = cell.box.coordinates(t + _step(cell, t))
        twins = self.evaluate(beside)
        for row, cell in enumerate(cells):
            pair = points[np.array([row])] + twins[np.array([row])]
            changes[row] = np.ptp(cell.misfit(pair, self.target), axis=0).max()
        # A declared resonance may be so near that it, not noise, explains a change.
        for resonance in self.target.amplitude.resonances:
            z, moved = resonance.offset(points.X.T), resonance.offset(twins.X.T)
            changes[np.abs(moved - z) > _SIGNIFICANT / 2 * np.hypot(z, resonance.half_width)] = 0.0
        return np.nan_to_num(changes, posinf=1.0)

    def errors(
        self, points: Sample, cells: Sequence[Cell], changes: Floats, residuals: Floats
    ) -> Floats:
        """The error to give each tested point: enough to explain its residual, or none."""
        errors = np.where(changes > _SIGNIFICANT * residuals, np.maximum(changes, residuals / 3), 0)
        for row in np.flatnonzero(errors).tolist():
            point, cell = points[np.array([row])], cells[row]
            if changes[row] < _USUAL * cell.sigma(point)[0]:
                continue
            step = _step(cell, cell.box.local(point.u))
            spike = Spike(point, cell, step, changes[row], self.target, self.evaluate)
            # A value that cannot be examined is not excused.
            if self.calls_left() < spike.most_calls:
                errors[row] = 0.0
            elif feature := spike.examine():
                errors[row] = 0.0
                self.features.append(feature)
        return errors

    def probe(self, cells: Sequence[Cell], sample: Sample, rng: np.random.Generator) -> list[Cell]:
        """Test the worst points of each cell, and return the cells in which they were noisy.

        Such a cell gets more tests next time, also of random points. These map the noise that all
        its values have, and so tell it from a single bad value.
        """
        chosen = [_choose(cell, sample, rng) for cell in cells]
        rows = [cell.fitted[np.concatenate(pair)] for cell, pair in zip(cells, chosen, strict=True)]
        owners = [cell for cell, some in zip(cells, rows, strict=True) for _ in some]
        changes = self.changes(sample[np.concatenate(rows)], owners)

        noisy = []
        for cell, (worst, random) in zip(cells, chosen, strict=True):
            at_worst, at_random, changes = np.split(changes, np.cumsum([len(worst), len(random)]))
            residuals = np.abs(cell.fit.residuals[worst]).max(axis=1)
            errors = self.errors(
                sample[cell.fitted[worst]], [cell] * len(worst), at_worst, residuals
            )
            sample.scatter[cell.fitted[worst]] = errors
            found = int(np.count_nonzero(errors))
            cell.n_probes = FIRST_PROBES + found if found else 0
            if found:
                cell.scatter = cell.scatter | dict(zip(cell.fitted[random], at_random, strict=True))
                noisy.append(cell)
            if found and cell.scatter:
                t = cell.box.local(sample.u[list(cell.scatter)])
                cell.noise = fit_size(t, np.array(list(cell.scatter.values()))[:, None], 4)
        return noisy


def _step(cell: Cell, t: Floats) -> Floats:
    """Inwards. Near a face, which may be singular, it stays small against the distance to it."""
    return -np.copysign(np.minimum(np.clip(30 * cell.worst, *_STEP_RANGE), (1 - np.abs(t)) / 30), t)


def _choose(cell: Cell, sample: Sample, rng: np.random.Generator) -> tuple[Rows, Rows]:
    """Positions in `cell.fitted`."""
    untested = cell.suspects[sample.scatter[cell.fitted[cell.suspects]] == 0]
    worst, others = np.split(untested, [cell.n_probes])
    # In a corner the step is too small to show values that have few digits.
    others = others[np.abs(cell.box.local(sample.u[cell.fitted[others]])).min(axis=1) < 0.95]
    n_random = N_RANDOM_PROBES * (cell.n_probes > FIRST_PROBES)
    return np.append(worst, others[:1]), rng.permutation(others[1:])[:n_random]
