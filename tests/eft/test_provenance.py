import numpy as np
import pytest

from treelevel.eft.provenance import TrainingRecord
from treelevel.errors import InputError

X = np.random.default_rng(0).random((200_000, 2))
IDS = np.arange(len(X))


def test_a_small_record_knows_every_single_event():
    record = TrainingRecord.of(X[:500], None)
    assert record.overlaps(X[499:])
    assert record.overlaps(X[:1].astype(np.float32))
    assert not record.overlaps(X[500:])


def test_a_large_record_is_bounded_and_independent_of_the_parts():
    whole = TrainingRecord.of(X[:150_000], IDS[:150_000])
    parts = [TrainingRecord.of(X[r], IDS[r]) for r in (slice(70_000, 150_000), slice(70_000))]
    merged = TrainingRecord.merge(parts)
    assert merged.n_events == 150_000
    assert len(merged.id_keys) == 2**16
    np.testing.assert_array_equal(merged.id_keys, whole.id_keys)
    assert merged.overlaps(X[149_950:], IDS[149_950:])
    assert not merged.overlaps(X[150_000:], IDS[150_000:])


def test_ids_identify_an_event_whose_features_were_varied():
    record = TrainingRecord.of(X, 2 * IDS, n_folds=2)
    assert record.overlaps(1.01 * X, 2 * IDS)
    assert record.overlaps(X)
    folds = record.folds(X, 2 * IDS)
    np.testing.assert_array_equal(record.folds(1.01 * X, 2 * IDS), folds)
    assert folds.mean() == pytest.approx(0.5, abs=0.01)
    with pytest.raises(InputError, match="give event_ids"):
        record.folds(X)


def test_training_events_under_other_ids_are_refused_unless_features_are_discrete():
    with pytest.raises(InputError, match="other ids"):
        TrainingRecord.of(X, IDS).overlaps(X[:1000], IDS[:1000] + len(X))
    assert not TrainingRecord.of(X.round(1), IDS).overlaps(X.round(1), IDS + len(X))
