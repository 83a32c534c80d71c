"""A rough but safe estimate for the parts of a domain that have no rows.

It is a straight-line fit to the nearest rows, in edge coordinates: the logarithm of the distance
to the table's edges, down to the spacing of its rows. A function that is singular at an edge keeps
rising in them, and one that is regular levels off.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from treelevel.model import Domain
from treelevel.surrogate.coordinates import Warps, axes_at, edge_warp, extent
from treelevel.surrogate.region import edges
from treelevel.surrogate.validation import Floats

_NEIGHBOURS = 40
# The search for neighbours is limited to this many rows.
_ROWS = 200_000


class Guide:
    """Edge coordinates for the rows X, points that probe the domain, and estimates at them."""

    def __init__(self, X: Floats, domain: Domain) -> None:
        self.X, self.domain = X, domain
        spacings = np.array([[edge.spacing for edge in edges(column)] for column in X.T])
        self.edges = Warps(list(map(edge_warp, X.T, spacings, strict=True)))
        self.at_rows = axes_at(self.edges, X)
        # The edge coordinates end almost one spacing beyond the rows.
        self._first = np.maximum(X.min(axis=0) - 0.8 * spacings[:, 0], domain.low)
        self._last = np.minimum(X.max(axis=0) + 0.8 * spacings[:, 1], domain.high)

    def probes(self, rows: NDArray[np.int64], count: int) -> Floats:
        """Up to `count` points of the domain: these rows, with some of their inputs drawn anew.

        A new value lies anywhere, or near those of the rows, or ever closer to an edge.
        """
        rng, domain = np.random.default_rng(0), self.domain
        X, shape = self.X[rng.choice(rows, count)], (count, self.X.shape[1])
        depth = np.minimum(rng.uniform(0.1, 1.3, shape), 1)
        distance = (self._last - self._first) * (0.01 / len(self.X)) ** depth
        low, high = extent(X)
        options = [
            X,
            low + (high - low) * rng.uniform(-0.3, 1.3, shape),
            rng.uniform(domain.low, domain.high, shape),
            self._first + distance,
            self._last - distance,
        ]
        edge = min(0.22, 0.7 / shape[1])
        shares = [*(1 - 2 * edge) * np.array([0.25, 0.5, 0.25]), edge, edge]
        probes = np.choose(rng.choice(len(options), shape, p=shares), options)
        return probes[domain.contains(probes)]

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.at_rows[:_ROWS], balanced_tree=False)

    def estimate(self, points: Floats, z: Floats, sigma: Floats | None) -> Floats:
        """At points in edge coordinates, from the values z of all rows."""
        count = min(_NEIGHBOURS, len(z))
        distances, rows = self._tree.query(points, count, eps=0.05 * points.shape[1])
        weights = ((distances[:, :1] + 1e-9) / (distances + 1e-9)) ** 4
        if sigma is not None:
            weights /= 1 + (sigma[rows] / (z[rows].std(axis=1, keepdims=True) + 1e-100)) ** 2
        weights /= weights.sum(axis=1, keepdims=True)
        centre = np.einsum("nk,nki->ni", weights, self.at_rows[rows])
        mean = np.einsum("nk,nk->n", weights, z[rows])
        offsets = (self.at_rows[rows] - centre[:, None]).transpose(0, 2, 1)
        weighted = offsets * weights[:, None]
        # The ridge lets a slope count for some 30 times the distance over which it was measured.
        ridge = 1e-3 * np.square(points - centre).sum(axis=1) + 1e-12
        gram = weighted @ offsets.transpose(0, 2, 1) + ridge[:, None, None] * np.eye(len(centre.T))
        slopes = np.linalg.solve(gram, weighted @ (z[rows] - mean[:, None])[:, :, None])[:, :, 0]
        reach = np.ptp(z[rows], axis=1)
        change = np.einsum("ni,ni->n", slopes, points - centre)
        return np.clip(mean + change, z[rows].min(axis=1) - reach, z[rows].max(axis=1) + reach)
