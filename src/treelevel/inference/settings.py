"""The choices that define a statistical analysis."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from treelevel.errors import InputError

STATISTICS = ("unbinned", "binned", "feature", "rate")
#: The confidence levels, in per cent, and the probabilities that they stand for.
LEVELS = (68, 95)
PROBABILITIES = np.array([0.6827, 0.95])

MAX_BINS = 2_000
MIN_TOYS, MAX_TOYS = 100, 10_000_000


@dataclass(frozen=True)
class Settings:
    """How data are tested.

    Attributes:
        statistic: "unbinned" in the learned ratio, "binned" in it, binned in "feature", or "rate".
        features: the features to bin in. They imply the statistic "feature".
        bins: the largest number of bins in a channel, or the edges for one feature. The first and
            last bins take the underflow and the overflow, and the first takes missing values.
        linear: drop all terms beyond the linear ones, from the statistic and from the yields.
        simulation_statistics: count the statistical error of the simulation.
        asymptotic: use Wilks' theorem instead of toys. It is quick, and has no sure coverage.
        toys: pseudo-experiments at each end of an interval. Profiling uses from a third to a
            tenth as many, and each of the 16 points on a contour a tenth.
    """

    statistic: str = "unbinned"
    features: Sequence[str] = ()
    bins: int | Sequence[float] | None = None
    linear: bool = False
    simulation_statistics: bool = True
    asymptotic: bool = False
    toys: int = 10_000
    random_state: int = 0

    def __post_init__(self) -> None:
        features = (self.features,) if isinstance(self.features, str) else tuple(self.features)
        object.__setattr__(self, "features", features)
        if features and self.statistic == "unbinned":
            object.__setattr__(self, "statistic", "feature")
        if self.statistic not in STATISTICS:
            raise InputError(f"statistic is one of {', '.join(STATISTICS)}; got {self.statistic!r}")
        if (self.statistic == "feature") != bool(features):
            raise InputError(
                "the statistic 'feature', and no other, takes features to bin in; "
                f"got {self.statistic!r} with {', '.join(features) or 'none'}"
            )
        if not isinstance(self.toys, Integral) or not MIN_TOYS <= self.toys <= MAX_TOYS:
            raise InputError(f"toys must be from {MIN_TOYS} to {MAX_TOYS:,}; got {self.toys!r}")
        if not isinstance(self.random_state, Integral) or self.random_state < 0:
            raise InputError(f"random_state must be 0 or more; got {self.random_state!r}")
        if self.bins is not None:
            self._check_bins()

    def _check_bins(self) -> None:
        if isinstance(self.bins, Integral):
            count = int(self.bins)
        else:
            edges = np.atleast_1d(np.asarray(self.bins, np.float64))
            if len(self.features) != 1:
                raise InputError("bin edges need exactly one feature; give a number of bins")
            if len(edges) < 2 or not np.all(np.diff(edges) > 0):
                raise InputError(f"bin edges must be two or more rising numbers; got {self.bins}")
            object.__setattr__(self, "bins", tuple(edges.tolist()))
            count = len(edges) - 1
        if not 1 <= count <= MAX_BINS:
            raise InputError(f"the number of bins must be from 1 to {MAX_BINS:,}; got {count}")

    def default_bins(self, n_coefficients: int, has_shapes: bool) -> int:
        """Bins in a channel. Those of the unbinned statistic only carry its uncertainties."""
        if self.statistic == "unbinned":
            return 32 if has_shapes else 12
        if self.statistic == "feature":
            return min(10 ** len(self.features), 200)
        return min(24 * n_coefficients, 200)

    def describe(self) -> str:
        """The statistic in words."""
        return {
            "unbinned": "unbinned, learned ratio",
            "binned": "binned, learned ratio",
            "feature": f"binned in {', '.join(self.features)}",
            "rate": "rate only",
        }[self.statistic]
