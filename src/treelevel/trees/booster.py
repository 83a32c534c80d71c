"""Boosting: fit a tree to the residuals r = t − w·F(x), add a share of it to F, and repeat."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treelevel.trees import stopping
from treelevel.trees.binning import N_CODES, UNIT, Batch, Encoding, Floats
from treelevel.trees.directions import find_directions, local_slopes
from treelevel.trees.grower import Rules, grow, is_leaf, prune, random_bins
from treelevel.trees.histogram import DEPTH, FEATURE, FIRST_PROBE, N_PROBES, Integers, Singles
from treelevel.trees.lanes import LANES, padded, padded_zeros
from treelevel.trees.shard import MAX_SLOPES, Directions, Layout, Search, Shards, Stage
from treelevel.trees.shrinkage import Moments, fit_nodes, node_moments

_N_BINS = 10
_TEMPERING = 0.9
_SEARCH_EVENTS = 60_000
_LEAST_SEARCH_SHARE = 0.25
_VALIDATION_SHARE = 0.1
_VALIDATION_EVENTS = 200_000
# Probes and features are drawn by their recent gains: the memory, and the power that evens them.
_FORGETTING = 0.1
_PROBE_POWER = 0.3
_CONSTANT_PROBES = 0.3
# Targets count in units of the variance learned so far, plus this share of their spread².
_VARIANCE_FLOOR = 0.01
# The trees whose slopes give the oblique axes, and the level at which they are measured.
_PILOT = range(15, 30)
_PILOT_DEPTH = 5
_PILOT_TARGETS = 16
_OBLIQUE_FAVOUR = 0.8
_ORDER = 0.0
_STRICT = 0.0
_SHARE = 0.02


class Settings(NamedTuple):
    """What to grow."""

    n_trees: int | None
    """None stops by validation."""
    max_depth: int
    min_size: int
    learning_rate: float | None
    linear: bool | None
    """None leaves the choice to validation."""
    seed: int
    points: Floats | None = None
    """(base points, targets). If given, splits are judged by the weights `targets @ point`."""
    cross_entropy: bool = False
    plain: bool = False
    """The published algorithm: all events, cuts and base points, and leaves Σr/Σw as they are."""


class Record(NamedTuple):
    """A tree and what it did. Losses are summed over events, in the units of the shards."""

    stage: Stage
    changes: Floats
    """(3, targets): in the training loss, in the validation loss, and the noise of the latter."""


@dataclass(frozen=True)
class State:
    """All that is needed to go on after the last tree."""

    linear: bool
    records: tuple[Record, ...]
    recent_gains: Floats
    """(1 + features, targets), of the constants and the slopes."""
    total_gains: Floats
    axis_gains: Floats
    """Of the splits on each feature and direction, and of the slopes, over all trees."""
    slope_gain: float = 0.0
    """By how much slopes have lowered the validation loss."""
    slopes: Floats | None = None
    directions: Directions | None = None

    @property
    def changes(self) -> Floats:
        """(3, trees, targets)."""
        stacked = np.array([record.changes for record in self.records])
        return stacked.reshape(-1, 3, self.recent_gains.shape[1]).swapaxes(0, 1)


class Booster:
    """Grows the trees of one model. It sees the events only through `shards`."""

    def __init__(
        self, shards: Shards, select: Callable[[Any], Batch], encoding: Encoding, settings: Settings
    ) -> None:
        self.shards, self.select, self.encoding, self.settings = shards, select, encoding, settings
        self.n_features, self.n_targets = len(encoding.edges), len(encoding.mean)
        self.offset = encoding.mean * (not settings.plain)
        validated = settings.n_trees is None or settings.linear is None
        self.validation_share = validated * min(
            _VALIDATION_SHARE, _VALIDATION_EVENTS / encoding.n_events
        )

    def start(self, linear: bool) -> State:
        """The state before the first tree."""
        gains = np.full((1 + self.n_features, self.n_targets), 1e-3)
        return State(linear, (), gains, gains, np.zeros(self.n_features))

    def restore(self, state: State) -> None:
        """Bring the shards to `state`."""
        share, seed = self.validation_share, self.settings.seed
        self.shards.load(Layout(self.select, self.encoding, self.offset, state.linear, share, seed))
        if state.directions is not None:
            self.shards.total("extend", state.directions)
        for record in state.records:
            self.shards.total("replay", record.stage)

    def finished(self, state: State) -> bool:
        if self.settings.n_trees is not None:
            return len(state.records) >= self.settings.n_trees
        changes = state.changes
        scales = self._variances(changes) * self.encoding.n_events * self.validation_share
        return not self._active(changes).any() or stopping.converged(changes[1], scales)

    def sizes(self, state: State) -> NDArray[np.int64]:
        """The number of trees that each target keeps."""
        if self.settings.n_trees is None:
            return stopping.best_sizes(*state.changes[1:])
        return np.full(self.n_targets, len(state.records))

    def _active(self, changes: Floats) -> NDArray[np.bool_]:
        if self.settings.n_trees is None:
            return stopping.improving(*changes[1:])
        return np.ones(self.n_targets, bool)

    def _variances(self, changes: Floats) -> Floats:
        learned = -changes[0].sum(axis=0) / self.encoding.n_events
        return np.asarray(np.maximum(learned, 0) + _VARIANCE_FLOOR)

    def step(self, state: State) -> State:
        """Add one tree."""
        settings, index, history = self.settings, len(state.records), state.changes
        rng = np.random.default_rng([settings.seed, index])
        active, variances = self._active(history), self._variances(history)
        columns = self._columns(state, variances, rng)
        widths = self.encoding.width[columns] * UNIT
        search = self._search(state, columns, active / variances, rng)
        favour = np.where(np.arange(len(search.slots)) < self.n_features, 1, _OBLIQUE_FAVOUR)
        tempering = 0.0 if settings.plain else _TEMPERING
        rules = Rules(
            settings.max_depth, settings.min_size, tempering, settings.cross_entropy, favour
        )
        nodes, split_gains = grow(self.shards, search, rules)

        sums = self.shards.total("locate", nodes)[0]
        centres = (sums / np.maximum(sums[:, :1], 1e-30)).astype(np.float32)
        centres[:, 0] = 0
        totals = self.shards.total("moments", centres, 1 + len(columns))
        gram, first, second = (total.astype(np.float32) for total in totals)
        moments = node_moments(nodes, Moments(centres, gram[0], first[0], second[0]))
        wanted = padded(np.array([0, *active], np.float32))
        if settings.plain:
            values = moments.first * wanted / moments.gram[:, :1, :1]
            changed, gains = is_leaf(nodes), np.zeros_like(values[0])
        else:
            total = state.total_gains[[0, *1 + columns]]
            shares = total / total.sum(axis=0)
            order = np.array(
                [0, *1 + _draw(shares[1:].mean(axis=1) ** _ORDER, len(columns), rng)], np.int32
            )
            wanted = np.full(moments.first.shape[1:], np.inf, np.float32)
            wanted[:, 1 : 1 + self.n_targets] = np.where(
                active, _STRICT / (1 + shares / _SHARE), np.inf
            )
            ridges = np.array([0, *widths], np.float32)
            values, changed, gains = fit_nodes(nodes, moments, ridges, order, wanted)
        values *= settings.learning_rate or stopping.learning_rate(index, settings.n_trees)
        # Eight significant bits of a slope are plenty, and halve the model file.
        values[:, 1:].view(np.uint32)[:] &= 0xFFFF0000

        pruned, origins, heirs = prune(nodes, changed)
        ends = origins[is_leaf(pruned)]
        targets = slice(1, 1 + self.n_targets)
        stage = Stage(
            pruned, columns, moments.centres[ends], values[ends, :, : targets.stop].copy()
        )
        self.shards.commit(stage, moments.centres[ends[heirs]], values[ends[heirs]])

        own = values[is_leaf(nodes)]
        changes = _loss_changes(own, gram, first)[:, targets]
        noise = 2 * np.sqrt(np.einsum("ljk,ljk,ljk->k", own, own, second[1]))[targets]
        flat = _loss_changes(own[:, :1], gram, first[:, :, :1])[1, targets]
        recent = state.recent_gains.copy()
        rows = [0, *1 + columns]
        total = state.total_gains.copy()
        total[rows] += gains[:, targets] / self.encoding.n_events
        recent[rows] += _FORGETTING * (gains[:, targets] / self.encoding.n_events - recent[rows])
        state = replace(
            state,
            records=(*state.records, Record(stage, np.vstack([changes, noise]).astype(float))),
            recent_gains=recent,
            total_gains=total,
            axis_gains=state.axis_gains
            + _axis_gains(
                state, stage, split_gains[origins], gains[:, targets], changes[0], variances
            ),
            slope_gain=state.slope_gain + float(np.sum((flat - changes[1]) / variances)),
        )
        if state.linear and index in _PILOT:
            state = self._pilot(state, nodes, moments, widths, rng)
        last = min(_PILOT.stop, settings.n_trees or _PILOT.stop) - 1
        if settings.linear is None and state.linear and index == last and state.slope_gain < 0:
            state = self.start(linear=False)
            self.restore(state)
        return state

    def _columns(self, state: State, variances: Floats, rng: np.random.Generator) -> Integers:
        """The features in which this tree's leaves are linear."""
        if not state.linear or self.n_features <= MAX_SLOPES:
            return np.arange(self.n_features * state.linear, dtype=np.int32)
        if len(state.records) in _PILOT[1:]:
            return state.records[-1].stage.columns
        gains = state.recent_gains[1:] @ (1 / variances) + 1e-30
        if len(state.records) == _PILOT.start:
            return np.sort(np.argsort(-gains)[:MAX_SLOPES]).astype(np.int32)
        return np.sort(_draw(np.sqrt(gains), MAX_SLOPES, rng)).astype(np.int32)

    def _search(
        self, state: State, columns: Integers, worth: Floats, rng: np.random.Generator
    ) -> Search:
        settings, encoding = self.settings, self.encoding
        on_basis = padded_zeros(LANES, LANES)
        if settings.points is not None:
            points = (
                settings.points if settings.plain else rng.permutation(settings.points)[:N_PROBES]
            )
            probes = points * encoding.spread * (worth > 0)
            on_basis[0] = 1
        else:
            # The probe z_j·r_k is the gradient of target k's slope in feature j, so a cut that
            # separates it finds where that slope changes. A few of them sketch all the others.
            odds = ((state.recent_gains[[0, *1 + columns]] + 1e-9) * worth) ** _PROBE_POWER
            if len(columns):
                odds[0] *= (
                    _CONSTANT_PROBES / (1 - _CONSTANT_PROBES) * odds[1:].sum() / odds[0].sum()
                )
            j, k = np.divmod(_draw(odds.ravel() + 1e-30, N_PROBES, rng), self.n_targets)
            probes = (k[:, None] == np.arange(self.n_targets)) * np.sqrt(worth)
            lanes = FIRST_PROBE + np.arange(len(j))
            on_basis[j, lanes] = 1 / np.array([1, *encoding.width[columns] * UNIT])[j]
            on_basis[0, lanes] -= np.array([0, *(encoding.centre / encoding.width)[columns]])[j]
        on_targets = padded_zeros(-(-len(probes) // N_PROBES), self.n_targets, LANES)
        block, lane = np.divmod(np.arange(len(probes)), N_PROBES)
        on_targets[block, :, FIRST_PROBE + lane] = probes

        edges = encoding.edges
        if state.directions is not None:
            edges = np.vstack([edges, state.directions.edges])
        n_bins = N_CODES if settings.plain else _N_BINS
        share = (
            1.0 if settings.plain else max(_LEAST_SEARCH_SHARE, _SEARCH_EVENTS / encoding.n_events)
        )
        slots = random_bins(edges, n_bins, rng)
        return Search(columns, on_targets, on_basis, slots, n_bins, min(share, 1.0), rng.random())

    def _pilot(
        self,
        state: State,
        nodes: Integers,
        moments: Moments,
        widths: Floats,
        rng: np.random.Generator,
    ) -> State:
        """Collect this tree's slopes; after the last pilot tree, turn them into directions."""
        level = nodes[:, DEPTH] == min(_PILOT_DEPTH, max(nodes[-1, DEPTH] - 1, 0))
        targets = rng.permutation(self.n_targets)[:_PILOT_TARGETS]
        slopes = local_slopes(Moments(*(array[level] for array in moments)), widths, targets)
        slopes = slopes if state.slopes is None else np.vstack([state.slopes, slopes])
        if len(state.records) < _PILOT.stop:
            return replace(state, slopes=slopes)
        columns, root = state.records[-1].stage.columns, Moments(*(array[0] for array in moments))
        usable = ~self.encoding.missing[columns]
        directions = find_directions(slopes, root, widths, columns, usable, rng)
        if directions is None:
            return replace(state, slopes=None)
        self.shards.total("extend", directions)
        gains = np.append(state.axis_gains, np.zeros(len(directions.edges)))
        return replace(state, slopes=None, directions=directions, axis_gains=gains)


def _draw(odds: Floats, count: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """Up to `count` distinct indices, each the likelier the greater its odds."""
    return np.argsort(rng.exponential(size=len(odds)) / odds)[:count]


def _loss_changes(values: Singles, gram: Singles, first: Singles) -> Singles:
    """Σ (w f² − 2 r f) for each target, in training and in validation."""
    size = values.shape[1]
    return np.asarray(
        np.einsum("ljk,uljk->uk", values, gram[..., :size, :size] @ values - 2 * first)
    )


def _axis_gains(
    state: State, stage: Stage, splits: Floats, gains: Singles, change: Floats, variances: Floats
) -> Floats:
    """A tree's gain, shared among its slopes and, for the constants' part, among its splits."""
    parts = gains @ (1 / variances)
    parts = parts / parts.sum() if parts.any() else np.eye(len(parts))[0]
    splits = np.maximum(splits, 0) * ~is_leaf(stage.nodes)
    shares = np.bincount(stage.nodes[:, FEATURE], splits, len(state.axis_gains))
    shares *= parts[0] / (shares.sum() or 1)
    shares[stage.columns] += parts[1:]
    return shares * max(-change @ (1 / variances), 0)
