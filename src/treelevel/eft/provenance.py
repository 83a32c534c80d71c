"""Which events trained a model, by their content, and which fold each event belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treelevel.errors import InputError
from treelevel.events.identity import hash_rows, mix
from treelevel.tables import as_matrix

Keys = NDArray[np.uint64]

_KEPT = 2**16


def as_event_ids(event_ids: ArrayLike, n_events: int) -> Keys:
    """One integer for each event, as uint64."""
    ids = np.asarray(event_ids)
    if ids.dtype.kind not in "iu" or ids.shape != (n_events,):
        raise InputError(
            f"expected {n_events} integer event ids, one per event; "
            f"got {ids.dtype} of shape {ids.shape}"
        )
    return ids.astype(np.uint64, copy=False)


def _keys(X: Any, event_ids: ArrayLike | None) -> Keys:
    """Uniform hashes, also of ids that merely count the events."""
    if event_ids is None:
        return hash_rows(as_matrix(X)[0])
    return mix(as_event_ids(event_ids, len(X)) + np.uint64(0x9E3779B97F4A7C15))


def _smallest(keys: Keys) -> Keys:
    ordered = np.sort(keys)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(keys)]][:_KEPT].copy()


@dataclass(frozen=True, eq=False)
class TrainingRecord:
    """The 65,536 smallest hashes of the training events: all of them, or a random share.

    A sample that has m of the n training events escapes notice with probability
    exp(−65,536 m/n).

    Attributes:
        id_keys: hashes of the events' ids, or None if training was given no ids.
        feature_keys: hashes of their rows of features.
    """

    n_events: int
    n_folds: int
    id_keys: Keys | None
    feature_keys: Keys

    @classmethod
    def of(cls, X: Any, event_ids: ArrayLike | None, n_folds: int = 1) -> Self:
        """The record of training on these events."""
        ids = None if event_ids is None else _smallest(_keys(X, event_ids))
        return cls(len(X), n_folds, ids, _smallest(_keys(X, None)))

    @classmethod
    def merge(cls, records: Sequence[Self]) -> Self:
        """The record of training on the events of all `records`."""
        ids = [record.id_keys for record in records if record.id_keys is not None]
        if 0 < len(ids) < len(records):
            raise InputError("either all training events have ids, or none")
        return cls(
            sum(record.n_events for record in records),
            records[0].n_folds,
            _smallest(np.concatenate(ids)) if ids else None,
            _smallest(np.concatenate([record.feature_keys for record in records])),
        )

    def overlaps(self, X: Any, event_ids: ArrayLike | None = None) -> bool:
        """Whether any of these events trained the model. X has the model's features, in order."""
        if self.id_keys is None or event_ids is None:
            return bool(np.isin(self.feature_keys, _keys(X, None)).any())
        if np.isin(self.id_keys, _keys(X, event_ids)).any():
            return True
        if self._shares_rows_with(X):
            raise InputError(
                "these events have the features of events that trained the model, but other ids, "
                "so their folds are unknown; use the files that it was trained on, or a table "
                "written by write_events"
            )
        return False

    def _shares_rows_with(self, X: Any) -> bool:
        """Whether more rows of features match than chance, or discrete features, would explain."""
        known = self.feature_keys
        coverage = float(known[-1]) / 2**64 if len(known) == _KEPT else 1.0
        if len(known) < 0.98 * coverage * self.n_events:
            return False
        matches = np.isin(known, _keys(X, None)).sum()
        return bool(matches > max(3, 0.1 * min(len(known), coverage * len(X))))

    def folds(self, X: Any, event_ids: ArrayLike | None = None) -> NDArray[np.intp]:
        """For any event, the fold that cannot have been trained on it."""
        if self.id_keys is not None and event_ids is None:
            raise InputError("this model assigns events to folds by their ids; give event_ids")
        keys = _keys(X, None if self.id_keys is None else event_ids)
        return (keys % np.uint64(self.n_folds)).astype(np.intp)

    def to_content(self) -> dict[str, Any]:
        return vars(self)

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        return cls(**content)
