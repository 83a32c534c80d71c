"""From a Boosted Information Tree's parameters and events to the model of each fold."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from treelevel import polynomial, store
from treelevel.eft.parts import FoldSelector, Header, survey
from treelevel.eft.provenance import TrainingRecord
from treelevel.errors import InputError
from treelevel.model import Domain, Model, Program
from treelevel.polynomial import Point, Term
from treelevel.progress import progress
from treelevel.trees import checkpoint
from treelevel.trees.assembly import to_forest
from treelevel.trees.binning import Encoding, Floats
from treelevel.trees.booster import Booster
from treelevel.trees.cluster import open_shards
from treelevel.trees.shard import MAX_SLOPES
from treelevel.trees.shards import Part
from treelevel.trees.state import Settings, State

MAX_DEPTH = 12
MAX_TREES = 100_000
MAX_FOLDS = 20
MAX_TREE_NUMBERS = 2**23

_LINEAR = {"auto": None, "linear": True, "constant": False}
_LOSSES = ("squared-error", "cross-entropy")
# The default depth leaves this many events in a leaf, and at most this many numbers in a tree.
_LEAF_EVENTS = 600
_TREE_NUMBERS = 80_000
# Beyond this many terms, a model with linear leaves would outgrow its file.
_MOST_LINEAR_TERMS = 500
_DEPTHS = 4, 8
# Without `n_trees`, training ends here at the latest, so that the model fits into its file.
_MOST_DEFAULT_TREES = 1000
_MODEL_BYTES = store.MAX_BYTES * 3 // 4


class Fold(NamedTuple):
    model: Model
    linear: bool
    sizes: list[int]
    curves: dict[str, Floats]
    importances: Floats


def check_parameters(parameters: Mapping[str, Any]) -> None:
    """Refuse a parameter of the wrong type or range."""
    for name, least, most, optional in (
        ("n_trees", 1, MAX_TREES, True),
        ("max_depth", 0, MAX_DEPTH, True),
        ("min_size", 1, 2**31, False),
        ("n_folds", 1, MAX_FOLDS, False),
        ("random_state", 0, 2**63, True),
    ):
        value = parameters[name]
        if not (
            (value is None and optional)
            or (isinstance(value, Integral) and least <= int(value) <= most)
        ):
            raise InputError(f"{name} must be an integer from {least} to {most:,}, got {value!r}")
    rate = parameters["learning_rate"]
    if not (rate is None or (isinstance(rate, Real) and 0 < float(rate) <= 1)):
        raise InputError(f"learning_rate must be above 0 and at most 1, got {rate!r}")
    for name, choices in (("leaves", tuple(_LINEAR)), ("loss", _LOSSES)):
        if parameters[name] not in choices:
            raise InputError(
                f"{name} must be one of {', '.join(choices)}; got {parameters[name]!r}"
            )


def train(
    parts: Sequence[Part],
    parameters: Mapping[str, Any],
    cluster: Any = None,
    folder: Path | None = None,
    base_points: Sequence[Point] | None = None,
) -> tuple[Header, TrainingRecord, list[Fold]]:
    """Fit every fold, with checkpoints in `folder`; given `base_points`, as published."""
    check_parameters(parameters)
    n_folds, n_trees, folds = parameters["n_folds"], parameters["n_trees"], []
    with (
        open_shards(parts, cluster, parameters["n_jobs"]) as shards,
        progress("Boosting", n_trees and n_trees * n_folds, "trees") as bar,
    ):
        header, record, summaries = survey(shards, n_folds)
        for fold in range(n_folds):
            encoding = Encoding.of(summaries[fold])
            settings = _settings(parameters, encoding, header.terms, base_points)
            tree_bytes = 8 * _leaf_numbers(encoding, settings.linear) * 2**settings.max_depth
            most = min(_MOST_DEFAULT_TREES, max(1, _MODEL_BYTES // (tree_bytes * n_folds)))
            booster = Booster(shards, FoldSelector(record, fold), encoding, settings, most)
            path = folder and checkpoint_file(folder, fold)
            state = checkpoint.run(booster, summaries[fold], path, bar.update)
            folds.append(_fold(booster, state, header))
    return header, record, folds


def checkpoint_file(folder: Path, fold: int) -> Path:
    return folder / f"fold-{fold + 1}"


def _leaf_numbers(encoding: Encoding, linear: bool | None) -> int:
    n_slopes = 0 if linear is False else min(len(encoding.edges), MAX_SLOPES)
    return len(encoding.mean) * (1 + n_slopes)


def _settings(
    parameters: Mapping[str, Any],
    encoding: Encoding,
    terms: Sequence[Term],
    base_points: Sequence[Point] | None,
) -> Settings:
    linear, depth = _LINEAR[parameters["leaves"]], parameters["max_depth"]
    if linear is None and len(terms) > _MOST_LINEAR_TERMS:
        linear = False
    per_leaf = _leaf_numbers(encoding, linear)
    if depth is None:
        n_leaves = min(encoding.n_events / _LEAF_EVENTS, _TREE_NUMBERS / per_leaf)
        depth = np.clip(np.floor(np.log2(n_leaves)), *_DEPTHS)
    if per_leaf * 2 ** int(depth) > MAX_TREE_NUMBERS:
        raise InputError(
            f"a tree of depth {depth} with {per_leaf:,} numbers in each leaf is over the limit of "
            f"{MAX_TREE_NUMBERS:,} numbers; lower max_depth, or use constant leaves"
        )
    cross_entropy = parameters["loss"] == "cross-entropy"
    names, points = polynomial.coefficients_of(terms), None
    if base_points is not None:
        points = polynomial.monomial_matrix(
            terms, names, polynomial.point_matrix(base_points, names)
        )
    elif cross_entropy:
        points = polynomial.monomial_matrix(terms, names, _base_points(terms, names, encoding))
    return Settings(
        parameters["n_trees"],
        int(depth),
        int(parameters["min_size"]),
        parameters["learning_rate"],
        linear,
        int(parameters["random_state"] or 0),
        points,
        cross_entropy,
        plain=base_points is not None,
    )


def _base_points(terms: Sequence[Term], names: Sequence[str], encoding: Encoding) -> Floats:
    """One point per term, in steps of each coefficient that change a weight by about a tenth."""
    powers = np.array([[term.count(name) for name in names] for term in terms])
    sizes = np.sqrt(encoding.mean**2 + encoding.variance)
    steps = (0.1 / sizes) ** (1 / powers.sum(axis=1))
    pure = powers == powers.sum(axis=1, keepdims=True)
    own = np.where(pure, steps[:, None], np.inf).min(axis=0)
    return np.asarray(powers * np.where(pure.any(axis=0), own, steps.min()))


def _fold(booster: Booster, state: State, header: Header) -> Fold:
    layout, directions, sizes = booster.layout(state), state.directions, booster.sizes(state)
    encoding, growth = layout.encoding, state.growth
    edges = booster.edges(state)

    def axes(*x: Any) -> list[Any]:
        if directions is None:
            return list(x)
        positions = [
            np.clip((x[f] - (low + high) / 2) * (2 / (high - low)), -1.0, 1.0)
            for f, (low, high) in zip(
                directions.columns, encoding.ranges.T[directions.columns], strict=True
            )
        ]
        lines = directions.weights.T
        return [
            *x,
            *(sum(t * w for t, w in zip(positions, line, strict=True) if w) for line in lines),
        ]

    def outputs(*columns: Any) -> Sequence[Any]:
        return growth.restore(columns[:n], columns[n:]) if growth else columns[n:]

    n = booster.n_features
    model = Model(
        Domain.unbounded(header.feature_names, allow_missing=True),
        Program.trace(axes, n),
        to_forest(
            [record.stage for record in state.records], sizes, layout.offset, encoding, edges
        ),
        Program.trace(outputs, n + booster.n_targets),
        [polynomial.label(term) for term in header.terms],
    )
    unit = encoding.n_events * encoding.variance / encoding.spread**2
    shares_of_events = {
        "train": 1 - booster.validation_share,
        "validation": booster.validation_share,
    }
    curves = {
        name: np.cumsum(np.pad(changes, ((1, 0), (0, 0))), axis=0) / (unit * share)
        for (name, share), changes in zip(shares_of_events.items(), state.changes, strict=False)
        if share
    }
    learned = np.maximum(-curves["train"][-1], 0) * encoding.variance
    return Fold(model, state.linear, sizes.tolist(), curves, _importances(state, encoding, learned))


def _importances(state: State, encoding: Encoding, learned: Floats) -> Floats:
    """Each feature's share of the gains, with its parts in oblique axes and in the growth."""
    own, oblique = np.split(state.axis_gains.copy(), [len(encoding.edges)])
    if directions := state.directions:
        shares = (directions.weights * encoding.width[directions.columns, None]) ** 2
        own[directions.columns] += shares / shares.sum(axis=0) @ oblique
    own /= own.sum() or 1
    if growth := state.growth:
        share = growth.importance(learned)
        own *= 1 - share
        own[growth.energy.feature] += share
    return np.asarray(own / (own.sum() or 1))
