"""What a booster is to grow, and what it has grown so far."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treelevel.trees.binning import Floats
from treelevel.trees.growth import Growth
from treelevel.trees.shard import Directions, Stage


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
    gains: Floats
    """(1 + features, targets), of the constants and the slopes."""
    recent_gains: Floats
    axis_gains: Floats
    """Of the splits on each feature and direction, and of the slopes, over all trees."""
    slope_gain: float = 0.0
    """By how much slopes have lowered the validation loss."""
    slopes: Floats | None = None
    directions: Directions | None = None
    growth: Growth | None = None

    @property
    def changes(self) -> Floats:
        """(3, trees, targets)."""
        stacked = np.array([record.changes for record in self.records])
        return stacked.reshape(-1, 3, self.recent_gains.shape[1]).swapaxes(0, 1)
