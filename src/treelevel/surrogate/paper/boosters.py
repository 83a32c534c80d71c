"""XGBoost with the paper's Table I, converted to a `Model`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelevel.amplitudes.process import Process
from treelevel.errors import InputError
from treelevel.extras import require
from treelevel.model import Domain, Model, Program
from treelevel.progress import progress
from treelevel.surrogate.paper import regions
from treelevel.threads import resolve_jobs
from treelevel.trees.forest import Forest

Floats = NDArray[np.float64]

N_TREES = 200
TABLE_ONE = {
    "max_depth": 50,
    "learning_rate": 0.1,
    "min_child_weight": 1,
    "gamma": 0,
    "colsample_bytree": 1,
    "subsample": 0.75,
    "booster": "gbtree",
    "objective": "reg:squarederror",
    # XGBoost's default in 2020. Today's 256 bins cannot resolve the forward peak.
    "tree_method": "exact",
}
_FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Regressor:
    """A booster whose prediction, times `scale`, is one output in one region."""

    booster: Any
    scale: float


def fit_paper(
    X: Floats,
    y: Floats,
    domain: Domain,
    output_names: Sequence[str],
    *,
    n_regions: int = 1,
    process: Process | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> Model:
    """One booster for each region and each column of `y`, as one model."""
    regressors = fit_regressors(X, y, n_regions, process, random_state, n_jobs)
    return to_model(regressors, domain, output_names, process)


def fit_regressors(
    X: Floats,
    y: Floats,
    n_regions: int,
    process: Process | None,
    random_state: int | None,
    n_jobs: int | None,
) -> list[list[Regressor]]:
    """The boosters, by output and then by region."""
    regions.check_regions(n_regions, process)
    if np.abs(X).max() > _FLOAT32_MAX:
        raise InputError(f"XGBoost needs inputs below {_FLOAT32_MAX:.1e} in size")
    region = np.zeros(len(X), np.intp)
    if process and n_regions == 10:
        region = regions.region_of(*_axes(X.shape[1], process)(X)[:, -2:].T)
    if (empty := np.flatnonzero(np.bincount(region, minlength=n_regions) == 0)).size:
        raise InputError(
            f"no point lies in region {empty[0] + 1} of the paper's ten; use one region"
        )
    xgboost = require("xgboost", extra="paper")
    seed = int(np.random.default_rng(random_state).integers(2**31))
    settings = TABLE_ONE | {"seed": seed, "nthread": resolve_jobs(n_jobs)}

    with progress("Boosting", y.shape[1] * n_regions * N_TREES, "trees") as bar:

        class Advance(xgboost.callback.TrainingCallback):  # type: ignore[name-defined]
            def after_iteration(self, *_: Any, **__: Any) -> bool:
                bar.update(1)
                return False

        def fit(points: Floats, values: Floats) -> Regressor:
            # XGBoost makes no split whose gain is below 1e-6, whatever the units of the target.
            scale = float(np.abs(values).mean()) or 1.0
            data = xgboost.DMatrix(points, values / scale, nthread=settings["nthread"])
            return Regressor(xgboost.train(settings, data, N_TREES, callbacks=[Advance()]), scale)

        return [
            [fit(X[region == r], column[region == r]) for r in range(n_regions)] for column in y.T
        ]


def _axes(n_inputs: int, process: Process) -> Program:
    space = process.phase_space
    return Program.trace(lambda *x: [*x, *regions.region_axes(space, *x)], n_inputs)


def to_model(
    regressors: Sequence[Sequence[Regressor]],
    domain: Domain,
    output_names: Sequence[str],
    process: Process | None,
) -> Model:
    """Tree t of the model first finds the region, and then is tree t of that region's booster."""
    n_inputs, k = len(domain.names), len(regressors)
    has_regions = process is not None and len(regressors[0]) > 1
    inputs = _axes(n_inputs, process) if process and has_regions else Program.select(n_inputs)
    nodes = _Nodes(k)
    roots: list[int] = []
    for output, by_region in enumerate(regressors):
        tops = [nodes.add_router(n_inputs) for _ in range(N_TREES)] if has_regions else []
        trees = np.array([nodes.add_booster(regressor, output) for regressor in by_region])
        for (_, children), column in zip(tops, trees.T, strict=False):
            children[children < 0] = column[~children[children < 0]]
        roots += [root for root, _ in tops] if has_regions else trees[0].tolist()
    forest = nodes.forest(roots, inputs.n_outputs)
    return Model(domain, inputs, forest, Program.select(n_inputs + k, start=n_inputs), output_names)


def exact_thresholds(conditions: NDArray[np.float32]) -> Floats:
    """XGBoost sends x left if float32(x) < c. This is the largest float64 x that it sends left."""
    below = np.nextafter(conditions, np.float32(-np.inf))
    middle = 0.5 * (below.astype(float) + conditions.astype(float))
    return np.where(middle.astype(np.float32) < conditions, middle, np.nextafter(middle, -np.inf))


class _Nodes:
    """The flat arrays of a forest, block by block: linked objects would not fit in memory."""

    def __init__(self, n_outputs: int) -> None:
        self.n_outputs, self.n_splits, self.n_leaves = n_outputs, 0, 0
        self.splits: list[tuple[Any, Any, Any]] = []
        self.values: list[Floats] = []

    def _add_splits(self, axis: Any, threshold: Any, children: Any) -> None:
        self.splits.append((axis, threshold, children))
        self.n_splits += len(axis)

    def add_router(self, first_axis: int) -> tuple[int, NDArray[np.int32]]:
        """Nine splits into the regions: the root, and children in which ~r stands for region r."""
        root = self.n_splits
        links = [(root + 1, root + 5)]
        for at, region in ((root + 1, 0), (root + 5, 5)):
            links += [(~(region + i), at + i + 1 if i < 3 else ~(region + 4)) for i in range(4)]
        children = np.array(links, np.int32)
        thresholds = [regions.SQRT_S_EDGE, *regions.ANGLE_EDGES * 2]
        self._add_splits([first_axis] + [first_axis + 1] * 8, thresholds, children)
        return root, children

    def add_booster(self, regressor: Regressor, output: int) -> list[int]:
        """Add all trees, with the base score in the first. Returns their roots."""
        roots = []
        # Tree by tree, since a whole booster as JSON objects takes gigabytes.
        for index in range(N_TREES):
            learner = json.loads(regressor.booster[index].save_raw("json"))["learner"]
            (tree,) = learner["gradient_booster"]["model"]["trees"]
            base = np.float32(learner["learner_model_param"]["base_score"].strip("[]"))
            roots.append(
                self._add_tree(tree, 0.0 if index else float(base), regressor.scale, output)
            )
        return roots

    def _add_tree(self, tree: dict[str, Any], offset: float, scale: float, output: int) -> int:
        children = np.column_stack([tree["left_children"], tree["right_children"]])
        conditions = np.array(tree["split_conditions"], np.float32)
        # Pruned nodes stay in XGBoost's arrays, so follow the links.
        levels = [np.zeros(1, int)]
        while len(level := children[levels[-1]].ravel()):
            levels.append(level[level >= 0])
        reached = np.concatenate(levels)
        splits, leaves = reached[children[reached, 0] >= 0], reached[children[reached, 0] < 0]
        reference = np.zeros(len(children), np.int32)
        reference[splits] = self.n_splits + np.arange(len(splits))
        reference[leaves] = ~(self.n_leaves + np.arange(len(leaves)))

        axis = np.array(tree["split_indices"], np.int32)[splits]
        self._add_splits(axis, exact_thresholds(conditions[splits]), reference[children[splits]])
        values = np.zeros((len(leaves), self.n_outputs))
        values[:, output] = (conditions[leaves].astype(float) + offset) * scale
        self.values.append(values)
        self.n_leaves += len(leaves)
        return int(reference[0])

    def forest(self, roots: Sequence[int], n_axes: int) -> Forest:
        axis, threshold, children = (
            np.concatenate(part) for part in zip(*self.splits, strict=True)
        )
        nothing: Any = np.empty(0)
        return Forest(
            n_axes=n_axes,
            roots=np.array(roots),
            axis=axis,
            threshold=threshold,
            children=children,
            missing_left=np.zeros(self.n_splits, bool),
            leaf_basis=np.zeros(self.n_leaves, np.int32),
            box_axis=nothing,
            box_low=nothing,
            box_high=nothing,
            coefficients=np.concatenate(self.values),
            bounds=np.empty((0, 2, self.n_outputs)),
            bases=[np.zeros((1, 0), np.uint8)],
        )
