"""What fresh points say about the cells, and how far neighbouring leaves disagree."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from treelevel.amplitudes.chart import Chart
from treelevel.surrogate.adaptive.box import Box
from treelevel.surrogate.adaptive.cell import Cell, Rows, fitted
from treelevel.surrogate.adaptive.evaluation_store import Floats
from treelevel.surrogate.adaptive.judging import NOISE_SIGMAS
from treelevel.surrogate.adaptive.poles import around_peak, spanning_points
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
    domain, test = target.amplitude.domain, refiner.noise_test(refiner.evaluator.n_calls + n_calls)
    n_points = n_calls - n_calls // _RETEST_SHARE
    X, owners = _uniform_in_inputs(refiner, n_points // 3)
    volumes = np.array([cell.box.volume for cell in leaves])
    shares = (volumes / volumes.sum() + 1 / len(leaves)) / 2
    others = rng.choice(len(leaves), n_points - len(X), p=shares)
    t = rng.uniform(-1, 1, (len(others), X.shape[1]))
    u = np.array([leaves[i].box.coordinates(row) for i, row in zip(others, t, strict=True)])
    X = np.vstack([X, np.clip(refiner.chart.points(u), domain.low, domain.high)])
    points, owners = Sample.at(X, refiner.chart, refiner.evaluator), np.append(owners, others)
    points, owners = points[points.valid], owners[points.valid]

    cells = [leaves[i] for i in owners]
    exact = target.amplitude.outputs(points.X, points.pieces)
    errors = target.errors(points.X, fitted(points, cells, target), exact)

    sigma = np.array([cell.sigma(points[np.array([i])])[0] for i, cell in enumerate(cells)])
    # Measured noise is known only roughly; the cell's own points tell how far it can reach.
    sigma = np.maximum(sigma, [cell.worst / 2 if cell.noise else 0.0 for cell in cells])
    doubted = np.argsort(-errors)[: (n_calls - n_points) // 2]
    doubted = doubted[errors[doubted] > np.maximum(tolerance, NOISE_SIGMAS * sigma[doubted])]
    suspects = points[doubted], [cells[i] for i in doubted]
    points.scatter[doubted] = test.errors(*suspects, test.changes(*suspects), errors[doubted])
    return Check(points, cells, errors, errors < NOISE_SIGMAS * np.maximum(sigma, points.scatter))


def _uniform_in_inputs(refiner: Refiner, most: int) -> tuple[Floats, Rows]:
    """The points, and the number of each one's leaf. Only these test a declared symmetry."""
    domain = refiner.target.amplitude.domain
    X = refiner.rng.uniform(domain.low, domain.high, (3 * most, len(domain.low)))
    X = np.vstack([*_on_peaks(refiner, most // 2), X])
    X = X[domain.contains(X)]
    u, owners = refiner.chart.coordinates(X), np.full(len(X), -1)
    for i, cell in enumerate(refiner.leaves):
        owners[cell.box.contains(u)] = i
    return X[owners >= 0][:most], owners[owners >= 0][:most]


def _on_peaks(refiner: Refiner, n: int) -> Iterator[Floats]:
    """Up to n points around the resonances that stay in the values; no others would hit them."""
    resonances = refiner.target.amplitude.resonances
    for resonance, box in product(resonances, refiner.boxes):
        t, locate = 0.999 * spanning_points(len(box.low)), box.locator(refiner.chart)
        share = n // (len(resonances) * len(refiner.boxes))
        yield locate(around_peak(resonance, t, locate, share, refiner.rng))


def holes(cell: Cell, sample: Sample) -> Floats:
    """The failed points of a cell around which all others failed too."""
    points = sample[cell.rows]
    failed, t = ~points.valid, cell.box.local(points.u)
    if np.count_nonzero(failed) < min(_HOLE_NEIGHBOURS, len(failed)) or not failed.any():
        return points.X[:0]
    _, nearest = KDTree(t).query(t[failed], range(1, min(_HOLE_NEIGHBOURS, len(t)) + 1))
    return points.X[failed][failed[nearest].all(axis=1)]


def largest_jump(
    tree: Tree, chart: Chart, target: Target, outputs: Callable[[Floats, Floats], Floats]
) -> float:
    """The largest relative difference between the two sides of any split, on random points.

    `outputs` gives the values at the inputs X of the leaves that hold the coordinates u.
    """
    rng = np.random.default_rng(0)
    faces = list(_faces(tree, Box.of(chart), rng))
    if not faces:
        return 0.0
    left, right = map(np.concatenate, zip(*faces, strict=True))
    X = chart.points(left)
    y = outputs(X, right)
    return float(np.max(np.abs(outputs(X, left) - y) / target.scales(X, y)))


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
