"""A rough but safe estimate for the parts of a domain that have no rows.

It is a straight-line fit to the nearest rows, in edge coordinates: the logarithm of the distance
to the table's edges, down to the spacing of its rows. A function that is singular at an edge keeps
rising in them, and one that is regular levels off.
"""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from treelevel.model import Domain
from treelevel.surrogate.coordinates import Pole, Warp, Warps, axes_at
from treelevel.surrogate.region import edges
from treelevel.surrogate.validation import Floats

_NEIGHBOURS = 40
_PROBES = 30_000
# The search for neighbours is limited to this many rows.
_ROWS = 200_000


class Guide:
    """Edge coordinates for the rows X, points that probe the domain, and estimates at them."""

    def __init__(self, X: Floats, domain: Domain) -> None:
        spacings = np.array([[edge.spacing for edge in edges(column)] for column in X.T])
        self.edges = Warps(list(map(_edge_warp, X.T, spacings)))
        self.at_rows = axes_at(self.edges, X)
        self.probes = _probes(X, domain, spacings)
        self.at_probes = axes_at(self.edges, self.probes)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.at_rows[:_ROWS], balanced_tree=False)

    def estimate(self, probes: np.ndarray, z: Floats, sigma: Floats | None) -> Floats:
        """At these probes, from the values z of all rows."""
        points, count = self.at_probes[probes], min(_NEIGHBOURS, len(z))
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


def _edge_warp(values: Floats, spacings: Floats) -> Warp:
    below, above = spacings
    if below == 0:
        return Warp()
    return Warp(Pole(values.min() - below, below / 4), Pole(values.max() + above, above / 4))


def _probes(X: Floats, domain: Domain, spacings: Floats) -> Floats:
    """Rows with some of their inputs drawn anew: evenly, or ever closer to the table's edges."""
    rng = np.random.default_rng(0)
    shape = (min(_PROBES, 30 * len(X)), X.shape[1])
    low, high = X.min(axis=0), X.max(axis=0)
    distance = (high - low) * (0.1 / len(X)) ** rng.random(shape)
    # The edge coordinates end almost one spacing beyond the rows.
    first, last = low - 0.8 * spacings[:, 0], high + 0.8 * spacings[:, 1]
    options = [
        X[rng.integers(len(X), size=shape[0])],
        rng.uniform(domain.low, domain.high, shape),
        first + distance,
        last - distance,
    ]
    edge = min(0.3, 0.7 / shape[1])
    choice = rng.choice(4, shape, p=[0.5 - edge, 0.5 - edge, edge, edge])
    probes = np.clip(np.choose(choice, options), domain.low, domain.high)
    return probes[domain.contains(probes)]
