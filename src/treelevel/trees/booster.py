"""Boosting: fit a tree to the residuals r = t − w·F(x), add a share of it to F, and repeat."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treelevel.trees import stopping
from treelevel.trees.binning import N_CODES, UNIT, Batch, Encoding, Floats, Summary
from treelevel.trees.directions import find_directions, local_slopes
from treelevel.trees.grower import Rules, grow, is_leaf, prune, random_bins
from treelevel.trees.growth import Growth, divided, find_growth
from treelevel.trees.histogram import FEATURE, LEAF, N_PROBES, Integers, Singles
from treelevel.trees.lanes import LANES, padded_zeros
from treelevel.trees.probes import draw, gradient_probes, linear_probes
from treelevel.trees.shard import MAX_SLOPES, Layout, Search, Stage
from treelevel.trees.shards import Shards
from treelevel.trees.shrinkage import Moments, fit_leaves, thresholds
from treelevel.trees.state import Record, Settings, State

# Few axes get finer bins.
_ALL_BINS = 128
_LEAST_BINS = 8
_CONSTANT_BINS = 48
_SEARCH_EVENTS = 60_000
_LEAST_SEARCH_SHARE = 0.25
_MOST_SEARCH_EVENTS = 2_000_000
_VALIDATION_SHARE = 0.1
_VALIDATION_EVENTS = 200_000
_FORGETTING = 0.1
# Targets count in units of the variance learned so far, plus this share of their spread².
_VARIANCE_FLOOR = 0.01
# The trees whose slopes give the oblique axes.
_PILOT = range(6, 16)
_PILOT_TARGETS = 16
# After these, validation decides between linear and constant leaves.
_TRIAL_TREES = 30


class _Targets(NamedTuple):
    worth: Floats
    """Of a change in each target's loss; zero once validation has stopped it."""
    explained: Floats
    """The share of its variance that the trees explain."""


class Booster:
    """Grows the trees of one model. It sees the events only through `shards`."""

    def __init__(
        self,
        shards: Shards,
        select: Callable[[Any], Batch],
        encoding: Encoding,
        settings: Settings,
        most_trees: int,
    ) -> None:
        self.shards, self.select, self.encoding, self.settings = shards, select, encoding, settings
        self.n_features, self.n_targets = len(encoding.edges), len(encoding.mean)
        self.most_trees = most_trees
        validated = settings.n_trees is None or settings.linear is None
        self.validation_share = validated * min(
            _VALIDATION_SHARE, _VALIDATION_EVENTS / encoding.n_events
        )

    def start(self, summaries: Sequence[Summary]) -> State:
        """The state before the first tree."""
        linear = self.settings.linear is not False
        # Base points need the targets as they are, and constant leaves promise a step function.
        if not linear or self.settings.points is not None:
            return self._fresh(linear, None)
        return self._fresh(linear, find_growth(self.shards.survey, self.select, summaries))

    def _fresh(self, linear: bool, growth: Growth | None) -> State:
        gains = np.full((1 + self.n_features, self.n_targets), 1e-3)
        return State(linear, (), gains, gains, np.zeros(self.n_features), growth=growth)

    def layout(self, state: State) -> Layout:
        """Its encoding is that of the targets with their growth divided out."""
        encoding, settings = divided(self.encoding, state.growth), self.settings
        offset, share = encoding.mean * (not settings.plain), self.validation_share
        return Layout(
            self.select, encoding, state.growth, offset, state.linear, share, settings.seed
        )

    def restore(self, state: State) -> None:
        """Bring the shards to `state`."""
        self.shards.load(self.layout(state))
        if state.directions is not None:
            self.shards.total("extend", state.directions)
        for record in state.records:
            self.shards.total("replay", record.stage)

    def edges(self, state: State) -> Floats:
        """Of the features, then of the oblique axes."""
        oblique = [] if state.directions is None else [state.directions.edges]
        return np.vstack([self.encoding.edges, *oblique])

    def finished(self, state: State) -> bool:
        if self.settings.n_trees is not None:
            return len(state.records) >= self.settings.n_trees
        if len(state.records) >= self.most_trees:
            return True
        worth = self._targets(state).worth
        n_events = max(self.encoding.n_events * self.validation_share, 1)
        return not worth.any() or stopping.converged(*state.changes[1:] * worth / n_events)

    def sizes(self, state: State) -> NDArray[np.int64]:
        """The number of trees that each target keeps."""
        if self.settings.n_trees is None:
            return stopping.best_sizes(*state.changes[1:])
        return np.full(self.n_targets, len(state.records))

    def _targets(self, state: State) -> _Targets:
        encoding, changes = divided(self.encoding, state.growth), state.changes
        n_events = encoding.n_events * (1 - self.validation_share)
        learned = np.maximum(-changes[0].sum(axis=0), 0) / n_events
        active = self.settings.n_trees is not None or stopping.improving(*changes[1:])
        explained = np.minimum(learned * encoding.spread**2 / encoding.variance, 1)
        return _Targets(active / (learned + _VARIANCE_FLOOR), explained)

    def step(self, state: State) -> State:
        """Add one tree."""
        settings, index, targets = self.settings, len(state.records), self._targets(state)
        rng = np.random.default_rng([settings.seed, index])
        columns = self._columns(state, targets.worth, rng)
        rows, lanes = [0, *1 + columns], slice(1, 1 + self.n_targets)
        nodes, split_gains = self._grow(state, columns, targets, rng)

        training, validation = self._moments(nodes, len(rows))
        values, changed, gains = self._fit(
            nodes, training, columns, state.gains[rows], targets, rng
        )
        values *= settings.learning_rate or stopping.learning_rate(index, settings.n_trees)
        # Eight significant bits of a slope are plenty, and halve the model file.
        values[:, 1:].view(np.uint32)[:] &= 0xFFFF0000
        # The leaves of a branch that is pruned share one polynomial; the first stands for all.
        pruned, kept = prune(nodes, changed)
        firsts = np.unique(nodes[kept, LEAF])
        heirs = firsts.repeat(np.diff([*firsts, len(values)]))
        stage = Stage(pruned, columns, training.centres[firsts], values[firsts, :, : lanes.stop])
        self.shards.commit(stage, training.centres[heirs], values[heirs])

        noise = 2 * np.sqrt(np.einsum("ljk,ljk,ljk->k", values, values, validation.second))
        losses = [_loss_change(values, training), _loss_change(values, validation), noise]
        changes = np.array(losses, float)[:, lanes]
        slope_gains = _loss_change(values[:, :1], validation)[lanes] - changes[1]
        gains = gains[:, lanes] / np.float32(self.encoding.n_events)
        total, recent = state.gains.copy(), state.recent_gains.copy()
        total[rows] += gains
        recent[rows] += _FORGETTING * (gains - recent[rows])
        shares = _axis_shares(
            stage, split_gains[kept], gains @ targets.worth, len(state.axis_gains)
        )
        state = replace(
            state,
            records=(*state.records, Record(stage, changes)),
            gains=total,
            recent_gains=recent,
            axis_gains=state.axis_gains + shares * max(-changes[0] @ targets.worth, 0),
            slope_gain=state.slope_gain + float(slope_gains @ targets.worth),
        )
        if state.linear and index in _PILOT:
            state = self._pilot(state, nodes, training, rng)
        decisive = index + 1 == min(_TRIAL_TREES, settings.n_trees or _TRIAL_TREES)
        if decisive and settings.linear is None and state.slope_gain < 0:
            state = self._fresh(False, state.growth)
            self.restore(state)
        return state

    def _widths(self, columns: Integers) -> Floats:
        return self.encoding.width[columns] * UNIT

    def _columns(self, state: State, worth: Floats, rng: np.random.Generator) -> Integers:
        """The features in which this tree's leaves are linear."""
        if not state.linear or self.n_features <= MAX_SLOPES:
            return np.arange(self.n_features * state.linear, dtype=np.int32)
        if len(state.records) in _PILOT[1:]:
            return state.records[-1].stage.columns
        if len(state.records) == _PILOT.start:
            return np.sort(np.argsort(-state.gains[1:] @ worth)[:MAX_SLOPES]).astype(np.int32)
        return np.sort(draw(np.sqrt(state.recent_gains[1:] @ worth), MAX_SLOPES, rng))

    def _grow(
        self, state: State, columns: Integers, targets: _Targets, rng: np.random.Generator
    ) -> tuple[Integers, Floats]:
        settings, encoding, edges = self.settings, self.encoding, self.edges(state)
        many = self.n_targets > N_PROBES
        if settings.points is not None:
            points = settings.points * encoding.spread * (targets.worth > 0)
            probes = linear_probes(points if settings.plain else rng.permutation(points)[:N_PROBES])
        elif many and not state.linear:
            # Random sums of all targets have, on average, the gain of the targets themselves.
            signs: Floats = rng.choice(np.array([-1.0, 1.0]), (2 * N_PROBES, self.n_targets))
            probes = linear_probes(signs * np.sqrt(targets.worth))
        else:
            gains, centres = state.recent_gains[[0, *1 + columns]], encoding.centre[columns] * UNIT
            probes = gradient_probes(gains, targets.worth, centres, self._widths(columns), rng)
        # Among noise, a cut is judged by its significance; without any, by its gain.
        tempering = 0.95 * (1 - float(targets.explained.mean()) ** 15)
        share = np.clip(_SEARCH_EVENTS / encoding.n_events, _LEAST_SEARCH_SHARE, 1)
        share = min(share, _MOST_SEARCH_EVENTS / encoding.n_events)
        n_bins = max(_LEAST_BINS, _ALL_BINS // (len(edges) + 2))
        if settings.plain:
            n_bins, share, tempering = N_CODES, 1.0, 0.0
        elif not state.linear:
            # Constant leaves follow a target by their cuts alone, which are worth a closer search.
            n_bins, tempering = _CONSTANT_BINS, tempering / 2
            share = max(share, 0.5) if many else share
        search = Search(
            columns, *probes, random_bins(edges, n_bins, rng), n_bins, share, rng.random()
        )
        # Among noise, more axes mostly offer more chance gains.
        favour = np.ones(len(edges))
        favour[self.n_features :] = 0.4 + 0.6 * targets.explained.mean()
        rules = Rules(
            settings.max_depth, settings.min_size, tempering, settings.cross_entropy, favour
        )
        return grow(self.shards, search, rules)

    def _moments(self, nodes: Integers, n_basis: int) -> tuple[Moments, Moments]:
        """Of the training and of the validation events."""
        centres = padded_zeros(len(nodes) // 2 + 1, LANES)
        if n_basis == 1:
            totals = self.shards.total("constant_moments", nodes, centres)
        else:
            weighted = self.shards.total("locate", nodes)[0]
            centres[:, 1:] = weighted[:, 1:] / np.maximum(weighted[:, :1], 1e-30)
            totals = self.shards.total("moments", centres, n_basis)
        singles = [total.astype(np.float32) for total in totals]
        training, validation = (Moments(centres, *sums) for sums in zip(*singles, strict=True))
        return training, validation

    def _fit(
        self,
        nodes: Integers,
        moments: Moments,
        columns: Integers,
        gains: Floats,
        targets: _Targets,
        rng: np.random.Generator,
    ) -> tuple[Singles, NDArray[np.bool_], Singles]:
        if self.settings.plain:
            values = moments.first / moments.gram[:, :1, :1]
            values[..., 0] = 0
            return values, is_leaf(nodes), np.zeros_like(values[0])
        shares = gains / gains.sum(axis=0)
        # Of two correlated features, the one that is solved first takes the slope.
        order = np.array([0, *1 + draw(shares[1:].mean(axis=1) ** 2, len(columns), rng)], np.int32)
        least = np.where(targets.worth, thresholds(shares, targets.explained), np.inf)
        return fit_leaves(nodes, moments, self._widths(columns), order, least)

    def _pilot(
        self, state: State, nodes: Integers, moments: Moments, rng: np.random.Generator
    ) -> State:
        """Collect this tree's slopes; after the last pilot tree, turn them into directions."""
        columns = state.records[-1].stage.columns
        widths, targets = self._widths(columns), draw(np.ones(self.n_targets), _PILOT_TARGETS, rng)
        slopes = local_slopes(nodes, moments, widths, targets)
        slopes = slopes if state.slopes is None else np.vstack([state.slopes, slopes])
        if len(state.records) < _PILOT.stop:
            return replace(state, slopes=slopes)
        usable = ~self.encoding.missing[columns]
        directions = find_directions(slopes, moments, widths, columns, usable, rng)
        if directions is None:
            return replace(state, slopes=None)
        self.shards.total("extend", directions)
        gains = np.append(state.axis_gains, np.zeros(len(directions.edges)))
        return replace(state, slopes=None, directions=directions, axis_gains=gains)


def _loss_change(values: Singles, moments: Moments) -> Singles:
    """Σ (w f² − 2 r f) for each target."""
    size = values.shape[1]
    slope = moments.gram[:, :size, :size] @ values - 2 * moments.first[:, :size]
    return np.asarray(np.einsum("ljk,ljk->k", values, slope))


def _axis_shares(stage: Stage, split_gains: Floats, gains: Floats, n_axes: int) -> Floats:
    """A tree's gain, shared among its slopes and, for the constants' part, among its splits."""
    parts = gains / gains.sum() if gains.any() else np.eye(len(gains))[0]
    splits = np.maximum(split_gains, 0) * ~is_leaf(stage.nodes)
    shares = np.bincount(stage.nodes[:, FEATURE], splits * parts[0] / (splits.sum() or 1), n_axes)
    shares[stage.columns] += parts[1:]
    return np.asarray(shares, float)
