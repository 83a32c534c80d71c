"""Measure noise that an amplitude does not declare: evaluate it again, right beside a point.

A smooth function barely changes over such a step, however badly a cell fits it. Rounding errors
and Monte Carlo errors change entirely.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from treelevel.amplitudes.base import Amplitude
from treelevel.surrogate.adaptive.cell import Cell, Rows
from treelevel.surrogate.adaptive.evaluation_store import Floats
from treelevel.surrogate.adaptive.polynomials import fit_size
from treelevel.surrogate.adaptive.sample import Sample
from treelevel.surrogate.adaptive.target import Target

FIRST_PROBES = 2
N_RANDOM_PROBES = 8

Evaluate = Callable[[Floats], Sample]

# The step, in local coordinates, grows with the error: it must change values of few digits too.
_STEP_RANGE = (1e-6, 1e-3)
# A residual is put down to noise if the step changes the value by this share of it.
_SIGNIFICANT = 0.15


def scatter(points: Sample, cells: Sequence[Cell], target: Target, evaluate: Evaluate) -> Floats:
    """How much f changes right beside each point, beyond the slope of its cell's fit."""
    beside, expected = np.empty_like(points.u), np.empty_like(points.pieces)
    for row, cell in enumerate(cells):
        t = cell.box.local(points.u[[row]])
        # Near a face, which may be singular, the step stays small against the distance to it.
        step = np.minimum(np.clip(30 * cell.worst, *_STEP_RANGE), (1 - np.abs(t)) / 30)
        moved = t - np.copysign(step, t)
        beside[row], expected[row] = cell.box.coordinates(moved), cell.fit(moved) - cell.fit(t)
    twins = evaluate(beside)
    with np.errstate(divide="ignore", invalid="ignore"):
        change = target.encode(twins.X, twins.pieces) - target.encode(points.X, points.pieces)
    changes = np.nan_to_num(np.abs(change - expected).max(axis=1), posinf=1.0)
    return np.where(_on_a_flank(points.X, twins.X, target.amplitude), 0.0, changes)


def _on_a_flank(X: Floats, beside: Floats, amplitude: Amplitude) -> NDArray[np.bool_]:
    """Where a declared resonance is so near that it, not noise, explains a change."""
    process = amplitude.process
    if not process or not process.resonances or amplitude.has_pieces:
        return np.zeros(len(X), bool)
    here, there = (process.phase_space.from_columns(list(x.T))[0] for x in (X, beside))
    distances = [np.hypot(here - mass, width / 2) for mass, width in process.resonances]
    return np.abs(there - here) > _SIGNIFICANT / 2 * np.min(distances, axis=0)


def attributed(changes: Floats, residuals: Floats) -> Floats:
    """The error to give each tested point: enough to explain its residual, or none."""
    return np.where(changes > _SIGNIFICANT * residuals, np.maximum(changes, residuals / 3), 0.0)


def probe(
    cells: Sequence[Cell],
    sample: Sample,
    target: Target,
    evaluate: Evaluate,
    rng: np.random.Generator,
) -> list[Cell]:
    """Test the worst points of each cell, and return the cells in which they were noisy.

    Such a cell gets more tests next time, also of random points. These map the noise that all its
    values have, and so tell it from a single bad value.
    """
    chosen = [_choose(cell, sample, rng) for cell in cells]
    rows = [cell.fitted[np.concatenate(pair)] for cell, pair in zip(cells, chosen, strict=True)]
    owners = [cell for cell, some in zip(cells, rows, strict=True) for _ in some]
    changes = scatter(sample[np.concatenate(rows)], owners, target, evaluate)

    noisy = []
    for cell, (worst, random) in zip(cells, chosen, strict=True):
        at_worst, at_random, changes = np.split(changes, np.cumsum([len(worst), len(random)]))
        errors = attributed(at_worst, np.abs(cell.fit.residuals[worst]).max(axis=1))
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


def _choose(cell: Cell, sample: Sample, rng: np.random.Generator) -> tuple[Rows, Rows]:
    """Positions in `cell.fitted`."""
    untested = cell.suspects[sample.scatter[cell.fitted[cell.suspects]] == 0]
    worst, others = np.split(untested, [cell.n_probes])
    # In a corner the step is too small to show values that have few digits.
    others = others[np.abs(cell.box.local(sample.u[cell.fitted[others]])).min(axis=1) < 0.95]
    n_random = N_RANDOM_PROBES * (cell.n_probes > FIRST_PROBES)
    return np.append(worst, others[:1]), rng.permutation(others[1:])[:n_random]
