"""Identify events by their content, so that renamed, merged or reordered files are recognised."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from treelevel.errors import InputError

_FINGERPRINT_SIZE = 4096


def mix(state: np.ndarray) -> np.ndarray:
    """The SplitMix64 finaliser: a bijection of uint64 in which every bit affects every other."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def hash_rows(values: np.ndarray) -> np.ndarray:
    """A uint64 for each row of a 2D array.

    Values are rounded to single precision first, so that a row keeps its hash in a ROOT file.
    """
    state = np.full(len(values), 0x9E3779B97F4A7C15, dtype=np.uint64)
    for column in values.T:
        with np.errstate(over="ignore"):
            single = column.astype(np.float32) + np.float32(0)  # −0 becomes +0
        single[np.isnan(single)] = np.nan  # NaN has many bit patterns
        state = mix(state + single.view(np.uint32))
    return state


def hash_groups(row_hashes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """One hash for each run of `counts` rows, whatever the order of the rows within it."""
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(row_hashes, dtype=np.uint64)])
    ends = np.cumsum(counts)
    return mix(running[ends] - running[ends - counts])


def count_repeated(groups: Sequence[np.ndarray]) -> int:
    """How many of each group's distinct hashes occur in an earlier group too."""
    if len(groups) < 2:
        return 0
    distinct = [np.unique(hashes) for hashes in groups]
    return sum(map(len, distinct)) - len(np.unique(np.concatenate(distinct)))


def content_keys(ids: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Hashes that only the same events share. Ids alone may count from 1 in every table."""
    return ids + hash_rows(features)


def fingerprint(keys: np.ndarray) -> np.ndarray:
    """The smallest keys: a random share of the events, which is alike wherever they are stored."""
    return np.sort(keys)[:_FINGERPRINT_SIZE].copy()


def require_independent(names: Sequence[str], fingerprints: Sequence[np.ndarray]) -> None:
    """Refuse files that hold the same events, as copies, merged files or runs with one seed do."""
    distinct = [np.unique(keys) for keys in fingerprints]
    keys = np.concatenate(distinct)
    owners = np.repeat(np.arange(len(names)), list(map(len, distinct)))
    order = np.argsort(keys, kind="stable")
    matches = np.flatnonzero(np.diff(keys[order]) == 0)
    shared = Counter(zip(owners[order[matches]], owners[order[matches + 1]], strict=True))
    for (first, second), count in shared.items():
        # Events with few or discrete features coincide by chance, as often within a file.
        chance = sum(len(fingerprints[i]) - len(distinct[i]) for i in (first, second))
        if count > 10 + 3 * chance:
            raise InputError(
                f"{names[second]}: holds events that are also in {names[first]}, and would count "
                "twice; leave one file out, or generate each with its own seed"
            )
