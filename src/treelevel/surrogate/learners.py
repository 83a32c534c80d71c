"""The learners that compete for a table, and how their results become a `Model`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from treelevel.model import Domain, Model, Program
from treelevel.model.model import Spread
from treelevel.surrogate.coordinates import Coordinates, axes_at
from treelevel.surrogate.dataset import Dataset
from treelevel.surrogate.guide import Guide
from treelevel.surrogate.leaves import ROOM
from treelevel.surrogate.partition import Cell, Partition
from treelevel.surrogate.targets import Target, restore_all
from treelevel.surrogate.validation import Floats
from treelevel.trees.forest import Forest, Leaf, Tree

# From this size on, the last fit keeps the cuts that were validated, and refits their leaves.
_KEEP_CUTS = 2000


@dataclass(frozen=True)
class Problem:
    """What is settled before any learner starts."""

    domain: Domain
    coordinates: Coordinates
    targets: Sequence[Target]
    tolerance: float
    n_jobs: int

    def model(
        self,
        axes: Callable[[Sequence[Any]], list[Any]],
        trees: Sequence[Tree],
        names: Sequence[str],
        scales: Floats | None,
        log_error: Callable[[Sequence[Any]], list[Any]] | None = None,
    ) -> Model:
        """From trees that add up to the targets, and last the tree of their log error.

        `log_error`, a function of the inputs, adds to that tree.
        """
        d, k, targets = len(self.domain.names), len(self.targets), self.targets
        factors = np.ones(k) if scales is None else scales

        def std(*columns: Any) -> list[Any]:
            x, z, log_std = columns[:d], columns[d : d + k], columns[d + k :]
            if log_error:
                log_std = tuple(a + b for a, b in zip(log_std, log_error(x), strict=True))
            y = restore_all(targets, z, x)
            own = [t.slope(z[j], x, y) * np.exp(log_std[j]) for j, t in enumerate(targets)]
            for j, target in enumerate(targets):
                if (r := target.reference) is not None:
                    own[j] = own[j] * np.hypot(1.0, y[j] / own[j] * (own[r] / y[r]))
            return [factor * value for factor, value in zip(factors, own, strict=True)]

        inputs = Program.trace(lambda *x: axes(x), d)
        outputs = Program.trace(lambda *c: restore_all(targets, c[d:], c[:d]), d + k)
        forest, errors = (
            Forest.from_trees(part, inputs.n_outputs) for part in (trees[:-1], trees[-1:])
        )
        spread = Spread(errors, Program.trace(std, d + 2 * k))
        return Model(self.domain, inputs, forest, outputs, names, spread)


def passing_leaf(z: Floats, first_axis: int) -> Leaf:
    """Output j is the axis `first_axis` + j, clamped a little beyond the range of z."""
    k, centre = z.shape[1], 0.5 * (z.min(axis=0) + z.max(axis=0))
    half = (0.5 + ROOM) * np.ptp(z, axis=0)
    coefficients, degrees = np.vstack([centre, np.diag(half)]), np.eye(k + 1, k, -1)
    return Leaf(coefficients, first_axis + np.arange(k), centre - half, centre + half, degrees)


class Learner(Protocol):
    name: str
    problem: Problem
    # By what logarithm the learner's own errors are typically off, before any validation.
    doubt: float

    def fit(self, data: Dataset, scales: Floats | None = None) -> Model:
        """A model of these rows. The last fit, to every row, gets the factors on its errors."""
        ...


class TreeLearner:
    """One tree with polynomial leaves."""

    name, doubt = "trees", 0.08

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.root: Cell | None = None

    def fit(self, data: Dataset, scales: Floats | None = None) -> Model:
        problem, coordinates = self.problem, self.problem.coordinates
        values = [target.values(data) for target in problem.targets]
        u = axes_at(coordinates, data.X)
        partition = Partition(u, values, problem.targets, problem.tolerance, problem.n_jobs)
        if self.root is None or len(data) < _KEEP_CUTS:
            self.root = partition.grow(coordinates.box(problem.domain), coordinates.cusps)
        guide = Guide(data.X, problem.domain)
        trees = partition.trees(self.root, guide, coordinates)
        return problem.model(
            lambda x: coordinates(x) + guide.edges(x), trees, data.output_names, scales
        )
