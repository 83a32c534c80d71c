"""Run a booster to its end, saving its state so that an interrupted run can go on."""

import hashlib
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from treelevel import store
from treelevel.errors import TreelevelWarning
from treelevel.trees.binning import Summary
from treelevel.trees.booster import Booster
from treelevel.trees.growth import Energy, Growth
from treelevel.trees.shard import Directions, Stage
from treelevel.trees.state import Record, State

_KIND = "boosting-checkpoint"
_INTERVAL_SECONDS = 30.0
# Saving may take this share of the run at most.
_SHARE = 0.05


def run(
    booster: Booster, summaries: Sequence[Summary], path: Path | None, on_tree: Callable[[], Any]
) -> State:
    """Grow all trees, going on from `path` if that holds the start of this very run."""
    fingerprint = _fingerprint(booster)
    state = _load(path, fingerprint) if path and path.exists() else None
    saved = state
    state = state or booster.start(summaries)
    started = time.monotonic()
    due = started + _INTERVAL_SECONDS
    try:
        if not booster.finished(state):
            booster.restore(state)
        while not booster.finished(state):
            state = booster.step(state)
            on_tree()
            if path and (now := time.monotonic()) > due:
                _save(path, fingerprint, saved := state)
                due = time.monotonic() + max(_INTERVAL_SECONDS, (time.monotonic() - now) / _SHARE)
    finally:
        worth_it = not booster.finished(state) or time.monotonic() > started + _INTERVAL_SECONDS
        if path and state.records and state is not saved and worth_it:
            _save(path, fingerprint, state)
    return state


def _fingerprint(booster: Booster) -> str:
    """A hash of the settings and of sums and quantiles that depend on all events."""
    digest = hashlib.sha256()
    for value in (*booster.settings, *vars(booster.encoding).values()):
        digest.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
    return digest.hexdigest()


def _save(path: Path, fingerprint: str, state: State) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    store.save(path, _KIND, {"fingerprint": fingerprint, "state": vars(state)})


def _load(path: Path, fingerprint: str) -> State | None:
    kind, content = store.load(path)
    if kind != _KIND or content["fingerprint"] != fingerprint:
        message = f"{path} comes from other events or settings; training starts from the beginning"
        warnings.warn(message, TreelevelWarning, stacklevel=2)
        return None
    fields = content["state"]
    fields["records"] = tuple(
        Record(Stage(*stage), changes) for stage, changes in fields["records"]
    )
    fields["directions"] = fields["directions"] and Directions(*fields["directions"])
    if growth := fields.get("growth"):
        fields["growth"] = Growth(Energy(*growth[0]), *growth[1:])
    return State(**fields)
