"""What fresh points say about the cells, and how far neighbouring leaves disagree."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from treelevel.amplitudes.base import Amplitude
from treelevel.amplitudes.chart import Chart
from treelevel.surrogate.adaptive.cell import Box, Cell, Rows
from treelevel.surrogate.adaptive.evaluation_store import Floats
from treelevel.surrogate.adaptive.judging import NOISE_SIGMAS
from treelevel.surrogate.adaptive.noise import attributed, scatter
from treelevel.surrogate.adaptive.refinement import Refiner
from treelevel.surrogate.adaptive.sample import Sample
from treelevel.surrogate.adaptive.target import Target
from treelevel.trees.forest import Split, Tree

# One in this many of the calls for a check is kept to test its worst points for noise.
_RETEST_SHARE = 10
_FACE_POINTS = 50
_HOLE_NEIGHBOURS = 7


@dataclass(frozen=True)
class Check:
    """Points that trained nothing. The arrays cover those that did not fail."""

    points: Sample
    cells: list[Cell]  # of each point
    errors: Floats
    noisy: NDArray[np.bool_]  # whether the value's own noise explains its error


def check(refiner: Refiner, n_calls: int, tolerance: float) -> Check:
    """Fresh points, in thirds: uniform in the inputs, uniform in the chart, and leaf by leaf."""
    leaves, rng, target = refiner.leaves, refiner.rng, refiner.target
    domain = target.amplitude.domain
    n_points = n_calls - n_calls // _RETEST_SHARE
    X, owners = _uniform_in_inputs(refiner, n_points // 3)
    volumes = np.array([np.prod(cell.box.high - cell.box.low) for cell in leaves])
    shares = (volumes / volumes.sum() + 1 / len(leaves)) / 2
    others = rng.choice(len(leaves), n_points - len(X), p=shares)
    t = rng.uniform(-1, 1, (len(others), X.shape[1]))
    u = np.array([leaves[i].box.coordinates(row) for i, row in zip(others, t, strict=True)])
    X = np.vstack([X, np.clip(refiner.chart.points(u), domain.low, domain.high)])
    points, owners = Sample.at(X, refiner.chart, refiner.evaluator), np.append(owners, others)
    points, owners = points[points.valid], owners[points.valid]

    f = np.empty_like(points.pieces)
    for i in np.unique(owners):
        f[owners == i] = leaves[i].fit(leaves[i].box.local(points.u[owners == i]))
    exact = target.amplitude.outputs(points.X, points.pieces)
    errors = target.errors(points.X, f, exact)

    cells = [leaves[i] for i in owners]
    sigma = np.array([cell.sigma(points[np.array([i])])[0] for i, cell in enumerate(cells)])
    # Measured noise is known only roughly; the cell's own points tell how far it can reach.
    sigma = np.maximum(sigma, [cell.worst / 2 if cell.noise else 0.0 for cell in cells])
    doubted = np.argsort(-errors)[: n_calls - n_points]
    doubted = doubted[errors[doubted] > np.maximum(tolerance, NOISE_SIGMAS * sigma[doubted])]
    changes = scatter(points[doubted], [cells[i] for i in doubted], target, refiner.evaluate)
    points.scatter[doubted] = attributed(changes, errors[doubted])
    return Check(points, cells, errors, errors < NOISE_SIGMAS * np.maximum(sigma, points.scatter))


def _uniform_in_inputs(refiner: Refiner, most: int) -> tuple[Floats, Rows]:
    """The points, and the number of each one's leaf. Only these test a declared symmetry."""
    domain = refiner.target.amplitude.domain
    X = refiner.rng.uniform(domain.low, domain.high, (3 * most, len(domain.low)))
    X = _onto_peaks(X[domain.contains(X)], refiner.target.amplitude, refiner.rng)
    X = X[domain.contains(X)]
    u, owners = refiner.chart.coordinates(X), np.full(len(X), -1)
    for i, cell in enumerate(refiner.leaves):
        owners[cell.box.contains(u)] = i
    return X[owners >= 0][:most], owners[owners >= 0][:most]


def _onto_peaks(X: Floats, amplitude: Amplitude, rng: np.random.Generator) -> Floats:
    """Move every other point to a resonance that stays in the values; none would hit it."""
    process = amplitude.process
    if not process or not process.resonances or amplitude.has_pieces:
        return X
    space, moved = process.phase_space, X[::2]
    mass, width = rng.choice(process.resonances, len(moved)).T
    nearest = np.maximum(width / 10, 1e-9 * mass)
    distance = nearest * (0.1 * mass / nearest) ** rng.random(len(moved))
    sqrt_s = mass + rng.choice([-1, 1], len(moved)) * distance
    _, cos_theta, *masses = space.from_columns(list(moved.T))
    moved[:] = np.column_stack(space.to_columns(sqrt_s, cos_theta, *masses))
    return X


def holes(cell: Cell, sample: Sample) -> Floats:
    """The failed points of a cell around which all others failed too."""
    points = sample[cell.rows]
    failed, t = ~points.valid, cell.box.local(points.u)
    if np.count_nonzero(failed) < min(_HOLE_NEIGHBOURS, len(failed)) or not failed.any():
        return points.X[:0]
    _, nearest = KDTree(t).query(t[failed], range(1, min(_HOLE_NEIGHBOURS, len(t)) + 1))
    return points.X[failed][failed[nearest].all(axis=1)]


def largest_jump(
    tree: Tree, chart: Chart, target: Target, leaf_values: Callable[[Floats], Floats]
) -> float:
    """The largest relative difference between the two sides of any split, on random points.

    `leaf_values` gives f at coordinates u.
    """
    rng = np.random.default_rng(0)
    faces = list(_faces(tree, Box(np.array(chart.low), np.array(chart.high)), rng))
    if not faces:
        return 0.0
    left, right = map(np.concatenate, zip(*faces, strict=True))
    X = chart.points(left)
    return float(target.errors(X, leaf_values(left), target.outputs(X, leaf_values(right))).max())


def _faces(tree: Tree, box: Box, rng: np.random.Generator) -> Iterator[Sequence[Floats]]:
    if isinstance(tree, Split):
        left = box.coordinates(rng.uniform(-1, 1, (_FACE_POINTS, len(box.low))))
        left[:, tree.axis] = tree.threshold
        right = left.copy()
        right[:, tree.axis] = np.nextafter(tree.threshold, np.inf)
        yield left, right
        below, above = box.halves(tree.axis, tree.threshold)
        yield from _faces(tree.left, below, rng)
        yield from _faces(tree.right, above, rng)
