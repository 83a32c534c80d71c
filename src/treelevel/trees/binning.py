"""What boosting needs to know of the events before it starts, and their compact encoding.

A feature becomes one byte for the search for splits (0 if missing) and two for linear leaves.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from treelevel.errors import InputError
from treelevel.jit import kernel

Floats = NDArray[np.float64]

N_CODES = 256
UNIT = 2**14
"""The int16 that stands for the upper end of a feature's range."""

_N_QUANTILES = 2048
_OUTLIER_REACH = 3.0


class Batch(NamedTuple):
    """Events whose E[targets | x] / E[weight | x] is to be learned. Features may be NaN."""

    features: NDArray[np.floating]
    weight: NDArray[np.floating]
    targets: NDArray[np.floating]


@dataclass
class Summary:
    """Sums and one-dimensional quantiles of a batch. It holds no event."""

    n_events: int
    weight_sums: Floats
    """Σw, Σ|w| and Σw²."""
    target_sums: Floats
    """Σt, Σwt and Σt², for each target."""
    quantiles: Floats
    """(3, features, quantiles), by count, by |w| and by the size of the targets; NaN last."""
    missing: NDArray[np.bool_]
    values: list[Floats]
    """Each feature's distinct values, or just its extremes and enough others to overflow a byte."""

    @classmethod
    def of(cls, batch: Batch) -> Self:
        weight, targets = np.asarray(batch.weight, float), np.asarray(batch.targets, float)
        squares = np.einsum("nk,nk->k", targets, targets)
        size = np.sqrt(np.einsum("nk,nk,k->n", targets, targets, 1 / np.where(squares, squares, 1)))
        levels = (np.arange(_N_QUANTILES) + 0.5) / _N_QUANTILES
        quantiles = []
        for measure in (np.ones(len(weight)), np.abs(weight), size):
            cumulative = np.cumsum(measure)
            rows = np.searchsorted(cumulative, levels * cumulative[-1])
            quantiles.append(np.sort(batch.features[rows].T))
        return cls(
            len(weight),
            np.array([weight.sum(), np.abs(weight).sum(), np.square(weight).sum()]),
            np.array([targets.sum(axis=0), np.einsum("n,nk->k", weight, targets), squares]),
            np.array(quantiles, float),
            np.isnan(batch.features).any(axis=0),
            [_distinct(column) for column in batch.features.T],
        )


def _distinct(column: NDArray[np.floating]) -> Floats:
    # The first few values of a continuous feature are enough, and spare sorting all.
    first = column[: 2 * N_CODES]
    if len(np.unique(first)) > N_CODES + 1:
        column = np.append(first, [np.nanmin(column), np.nanmax(column)])
    values = np.unique(column[~np.isnan(column)]).astype(float)
    return values if len(values) <= N_CODES else np.append(values[:N_CODES], values[-1])


@dataclass
class Encoding:
    """Bin edges and ranges of the features, and the scales that bring weights near 1."""

    edges: Floats
    """(features, 255), padded with infinity. Code c holds edges[c − 2] < x ≤ edges[c − 1]."""
    ranges: Floats
    """(2, features): low and high, beyond which linear leaves do not follow a feature."""
    centre: Floats
    """The mean of each feature, with [low, high] mapped to [−1, 1]."""
    width: Floats
    """Its standard deviation, likewise."""
    missing: NDArray[np.bool_]
    n_events: int
    weight_unit: float
    mean: Floats
    """Σt / Σw for each target."""
    variance: Floats
    """Σ(t − w·mean)² / Σw², or 1 for a target that is zero. No event's own w divides."""

    @property
    def spread(self) -> Floats:
        """The unit of each target in the shards: the power of two nearest to √variance."""
        return np.asarray(2 ** np.round(np.log2(self.variance) / 2))

    @classmethod
    def of(cls, summaries: Sequence[Summary]) -> Self:
        total, absolute, _ = np.sum([s.weight_sums for s in summaries], axis=0)
        if not total > 0:
            raise InputError(
                f"the weights of the training events sum to {total:g}; it must be positive"
            )
        mean, variance = moments(summaries, np.sum([s.target_sums for s in summaries], axis=0))
        missing = np.any([s.missing for s in summaries], axis=0)
        columns = [
            _describe(
                points.ravel(),
                masses.ravel(),
                np.unique(np.concatenate([s.values[f] for s in summaries])),
                missing[f],
            )
            for f, (points, masses) in enumerate(pooled_quantiles(summaries))
        ]
        edges, low, high, centre, width = map(np.array, zip(*columns, strict=True))
        n_events = sum(s.n_events for s in summaries)
        return cls(
            edges,
            np.array([low, high]),
            centre,
            width,
            missing,
            n_events,
            absolute / n_events,
            mean,
            variance,
        )


def moments(summaries: Sequence[Summary], target_sums: Floats) -> tuple[Floats, Floats]:
    """`Encoding.mean` and `variance` of targets with these `Summary.target_sums`."""
    total, _, square = np.sum([s.weight_sums for s in summaries], axis=0)
    sums, products, squares = target_sums
    mean = sums / total
    variance = (squares - 2 * mean * products + mean**2 * square) / square
    variance = np.maximum(variance, (1e-6 * mean) ** 2)
    return mean, np.where(variance, variance, 1)


def pooled_quantiles(summaries: Sequence[Summary]) -> Iterator[tuple[Floats, Floats]]:
    """For each feature, (summaries, 3, quantiles) all `Summary.quantiles` and their masses."""
    squares = np.sum([s.target_sums[2] for s in summaries], axis=0)
    shares = [np.sum(s.target_sums[2] / np.where(squares, squares, 1)) for s in summaries]
    counts = np.array([s.n_events for s in summaries])
    sizes = np.sqrt(counts * shares)
    masses = np.column_stack([counts, [s.weight_sums[1] for s in summaries], sizes])
    masses = (masses / np.maximum(masses.sum(axis=0), 1e-300))[..., None].repeat(_N_QUANTILES, -1)
    for feature in range(len(summaries[0].missing)):
        yield np.array([s.quantiles[:, feature] for s in summaries]), masses


def encode(
    values: NDArray[np.floating], edges: Floats, ranges: Floats | None = None
) -> tuple[NDArray[np.uint8], NDArray[np.int16]]:
    """The codes of `values`, and their positions within `ranges`, (low, high), if given."""
    values = np.ascontiguousarray(values, float)
    codes = np.empty(values.shape, np.uint8)
    positions = np.empty((0 if ranges is None else len(values), values.shape[1]), np.int16)
    _encode(values, edges, edges if ranges is None else ranges, codes, positions)
    return codes, positions


def _describe(
    points: Floats, masses: Floats, values: Floats, missing: bool
) -> tuple[Floats, float, float, float, float]:
    """One feature's edges, range, centre and width from weighted points and distinct values."""
    edges = np.full(N_CODES - 1, np.inf)
    if len(values) < 2:
        return edges, -1.0, 1.0, 0.0, 1.0
    present = ~np.isnan(points)
    points = np.append(points[present], values[[0, -1]])
    order = np.argsort(points)
    points, masses = points[order], np.append(masses[present], [1e-12, 1e-12])[order]
    cumulative = np.cumsum(masses) / masses.sum()

    def quantiles(levels: Floats) -> Floats:
        return points[np.searchsorted(cumulative[:-1], levels)]

    cuts = values[:-1]
    if len(values) >= N_CODES:
        # Halfway to a cosine spacing: finer in the tails, where ratios grow fastest.
        even = np.arange(1, N_CODES - 1) / (N_CODES - 1)
        cuts = np.unique(quantiles((even + np.sin(even * np.pi / 2) ** 2) / 2))
    edges[: len(cuts)] = cuts

    # One far outlier or sentinel must not use up the 16 bits.
    first, last = quantiles(np.array([0.002, 0.998]))
    reach = _OUTLIER_REACH * (last - first) or np.inf
    low, high = max(values[0], first - reach), min(values[-1], last + reach)
    if missing:
        # A leaf puts missing values at the middle of the range; let that be a typical value.
        middle = quantiles(np.array([0.5]))[0]
        low, high = min(low, 2 * middle - high), max(high, 2 * middle - low)
    positions = np.clip(2 * (points - low) / (high - low) - 1, -1, 1)
    centre = np.average(positions, weights=masses)
    width = np.sqrt(np.average((positions - centre) ** 2, weights=masses))
    return edges, low, high, centre, max(width, 1e-3)


@kernel
def _encode(
    features: Floats,
    edges: Floats,
    ranges: Floats,
    codes: NDArray[np.uint8],
    positions: NDArray[np.int16],
) -> None:
    for i in range(features.shape[0]):
        for f in range(features.shape[1]):
            x = features[i, f]
            below = np.uint64(0)
            for step in (128, 64, 32, 16, 8, 4, 2, 1):
                below += np.uint64(step * (edges[f, below + np.uint64(step - 1)] < x))
            codes[i, f] = below + np.uint64(x == x)
            if len(positions):
                low, high = ranges[0, f], ranges[1, f]
                t = min(max(2 * (x - low) / (high - low) - 1, -1.0), 1.0)
                positions[i, f] = np.rint(UNIT * t) if x == x else 0.0
