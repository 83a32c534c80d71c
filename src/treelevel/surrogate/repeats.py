"""Rows that share a point.

Every choice in a fit is judged on rows that were left out of it. A row whose twin stays in is
predicted by any polynomial that passes through the twin, however wildly it swings elsewhere.
"""

import warnings
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from treelevel.errors import TreelevelWarning
from treelevel.surrogate.dataset import Dataset
from treelevel.surrogate.validation import Floats

# The leading bits in which two points, or a value and its copy, agree.
_BITS = 40
# Rows agree if they are within so many of their errors, or this share, of their mean. Larger
# differences stay in the table, where the validation shows them.
_PULL, _SHARE = 5.0, 1e-2
# Smaller relative differences are put down to the digits with which the table was written.
_PRINTED = 1e-5


def distinct(points: Floats) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The first row at each point, up to rounding, and the number of each row's point."""
    fraction, exponent = np.frexp(points)
    rounded = np.ldexp(np.rint(fraction * 2.0**_BITS), exponent - _BITS)
    if any(np.diff(np.sort(column)).all() for column in rounded.T):
        return np.arange(len(points)), np.arange(len(points))
    order = np.lexsort(rounded.T)
    starts = np.concatenate([[True], np.diff(rounded[order], axis=0).any(axis=1)])
    groups = np.empty_like(order)
    groups[order] = starts.cumsum() - 1
    return order[starts], groups


def merged(data: Dataset, points: Floats) -> Dataset:
    """One row, with the weighted mean, for rows that share their `points` and agree."""
    if len(distinct(points)[0]) == len(data):
        return data
    # A copy is no second measurement, and must not shrink the error.
    rows = np.sort(distinct(np.hstack([points, data.y]))[0])
    data, (first, groups) = data[rows], distinct(points[rows])

    def over_groups(function: np.ufunc, values: Floats, start: float) -> Floats:
        result = np.full((len(first), values.shape[1]), start)
        function.at(result, groups, values)
        return result[groups]

    sigma = np.zeros_like(data.y) if data.sigma is None else data.sigma
    least = over_groups(np.minimum, sigma, np.inf)
    weights = np.divide(least, sigma, out=np.ones_like(sigma), where=sigma > 0) ** 2
    total = over_groups(np.add, weights, 0.0)
    mean = over_groups(np.add, weights / total * data.y, 0.0)
    size = np.abs(mean) + np.finfo(float).tiny
    excess = np.maximum(np.abs(data.y - mean) - _PULL * sigma, 0)
    excess = (excess / np.maximum(size, excess)).max(axis=1, keepdims=True)
    agree = over_groups(np.maximum, excess, 0.0) <= _SHARE
    if (largest := excess.max(where=agree, initial=0)) > _PRINTED:
        warnings.warn(
            f"rows at the same point are up to {largest:.1e} of their mean away from it, beyond "
            "any stated errors; the mean is fitted and validated. Is an input or an error missing?",
            TreelevelWarning,
            stacklevel=4,
        )
    kept = ~agree[:, 0]
    kept[first] = True
    errors = None if data.sigma is None else np.where(agree, least / np.sqrt(total), sigma)
    return replace(data, y=np.where(agree, mean, data.y), sigma=errors)[kept]
