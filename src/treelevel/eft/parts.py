"""Training events in parts: what the first pass finds in them, and what each fold takes."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from treelevel.eft.provenance import Keys, TrainingRecord, as_event_ids
from treelevel.errors import InputError
from treelevel.events.identity import content_keys, fingerprint, require_independent
from treelevel.events.stamps import definitions_of
from treelevel.events.weights import PolynomialWeights
from treelevel.polynomial import Term
from treelevel.tables import as_matrix
from treelevel.trees.binning import Batch, Summary
from treelevel.trees.shards import Part, Shards, cut

MAX_FEATURES = 1000

_CACHE_BYTES = 2**29


@dataclass
class Rows:
    """Events that are already in memory. It is its own part."""

    features: Any
    weights: PolynomialWeights
    feature_definitions: Any
    first_row: int = 0

    def __call__(self) -> Self:
        return self

    @classmethod
    def checked(
        cls, X: Any, weights: PolynomialWeights, event_ids: ArrayLike | None, definitions: Any
    ) -> Self:
        """From the arguments of `fit`."""
        if not isinstance(weights, PolynomialWeights):
            raise InputError(
                f"weights must be PolynomialWeights, got {type(weights).__name__}; "
                "see PolynomialWeights.from_monomials"
            )
        if definitions is None:
            definitions = definitions_of(X, weights.event_ids)
        if getattr(X, "ndim", 0) != 2:
            matrix, names = as_matrix(X)
            X = matrix.view([(name, float) for name in names])[:, 0]
        if len(X) != len(weights):
            raise InputError(
                f"the features have {len(X)} rows, but the weights have {len(weights)}"
            )
        if event_ids is not None:
            ids = as_event_ids(event_ids, len(X))
            weights = PolynomialWeights(weights.terms, weights.sm, weights.monomials, ids)
        return cls(X, weights, definitions)

    def parts(self) -> list[Part]:
        """Views, whose features become float64 one part at a time."""
        by_position = getattr(self.features, "iloc", self.features)
        return [
            Rows(by_position[rows], self.weights[rows], self.feature_definitions, rows.start)
            for rows in cut(len(self.weights), 2)
        ]


def cached(parts: Sequence[Part]) -> list[Part]:
    """The same parts, which are read only once if together they take under half a gigabyte."""
    kept: dict[int, Any] = {}
    lock, room = threading.Lock(), _CACHE_BYTES

    def read(number: int) -> Any:
        nonlocal room
        if number in kept:
            return kept[number]
        sample = parts[number]()
        with lock:
            room -= 8 * (sample.features.size + sample.weights.monomials.size)
            if room > 0:
                kept[number] = sample
            else:
                kept.clear()
        return sample

    return [lambda number=number: read(number) for number in range(len(parts))]  # type: ignore[misc]


class Header(NamedTuple):
    """What all parts have in common."""

    feature_names: list[str]
    terms: list[Term]
    feature_definitions: Any


@dataclass
class FoldSelector:
    """Takes from a part the events that train fold `fold`: all that are not its own."""

    record: TrainingRecord
    fold: int

    def __call__(self, sample: Any) -> Batch:
        weights = sample.weights
        batch = Batch(as_matrix(sample.features)[0], weights.sm, weights.monomials)
        if self.record.n_folds == 1:
            return batch
        rows = self.record.folds(batch.features, weights.event_ids) != self.fold
        return Batch(*(array[rows] for array in batch))


class _Finding(NamedTuple):
    """`origin` is the process and the file of a part, and `fingerprint` that of its events."""

    header: Header
    record: TrainingRecord
    summaries: list[Summary | None]
    origin: tuple[str, str] | None
    fingerprint: Keys


@dataclass
class _Surveyor:
    n_folds: int

    def __call__(self, sample: Any) -> _Finding | None:
        if not len(sample.weights):
            return None
        features, names = as_matrix(sample.features)
        if not 0 < len(names) <= MAX_FEATURES:
            raise InputError(f"expected 1 to {MAX_FEATURES} features, got {len(names)}")
        if np.isinf(features).any():
            row, column = np.argwhere(np.isinf(features))[0]
            raise InputError(
                f"feature {names[column]!r} is {features[row, column]}; a missing value is NaN",
                row=int(row) + sample.first_row if isinstance(sample, Rows) else None,
            )
        record = TrainingRecord.of(features, sample.weights.event_ids, self.n_folds)
        batches = (FoldSelector(record, fold)(sample) for fold in range(self.n_folds))
        summaries = [Summary.of(batch) if len(batch.weight) else None for batch in batches]
        header = Header(list(names), sample.weights.terms, sample.feature_definitions)
        if not getattr(sample, "origin", None):
            return _Finding(header, record, summaries, None, np.empty(0, np.uint64))
        origin = sample.name, ", ".join(sample.origin.files)
        keys = content_keys(sample.event_ids, features)
        return _Finding(header, record, summaries, origin, fingerprint(keys))


def _require_distinct_files(found: Sequence[_Finding]) -> None:
    processes: dict[str, dict[str, list[Keys]]] = {}
    for finding in found:
        if finding.origin:
            process, file = finding.origin
            processes.setdefault(process, {}).setdefault(file, []).append(finding.fingerprint)
    for files in processes.values():
        require_independent(list(files), [fingerprint(np.concatenate(k)) for k in files.values()])


def survey(shards: Shards, n_folds: int) -> tuple[Header, TrainingRecord, list[list[Summary]]]:
    """Read every part once. Returns, for each fold, the summaries of its training events."""
    found = [result for result in shards.survey(_Surveyor(n_folds)) if result]
    if not found:
        raise InputError("there are no events to train on")
    _require_distinct_files(found)
    headers, records, summaries, *_ = zip(*found, strict=True)
    for header in headers:
        for name, first, other in zip(Header._fields[:2], headers[0], header, strict=False):
            if first != other:
                raise InputError(f"the parts differ in their {name}: {first} and {other}")
    if not headers[0].terms:
        raise InputError("the events have no EFT weights, so there is no ratio to learn")
    by_fold = [[summary for summary in fold if summary] for fold in zip(*summaries, strict=True)]
    record = TrainingRecord.merge(records)
    if not all(by_fold):
        raise InputError(f"{record.n_events} events are too few, or too alike, for {n_folds} folds")
    return headers[0], record, by_fold
