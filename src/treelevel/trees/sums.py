"""Totals of what shards and parts answer, in double precision and in a fixed order."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelevel.trees.binning import Floats


def add_up(results: Iterable[Sequence[NDArray[Any]]]) -> list[Floats]:
    """Sum tuples of arrays, holding one tuple at a time."""
    totals: list[Floats] = []
    for result in results:
        add_to(totals, result)
    return totals


def add_to(totals: list[Floats], result: Sequence[NDArray[Any]]) -> None:
    """Add one tuple to `totals`, which starts empty."""
    if not totals:
        totals += [np.array(array, float) for array in result]
    elif len(result):
        for total, array in zip(totals, result, strict=True):
            total += array
