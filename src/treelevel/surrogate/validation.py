"""How far predictions are from known values: relative errors, χ², pulls and the integral."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# The half widths, in standard deviations, of a Gaussian's central 68.27% and 95% bands.
BANDS = {"coverage_68": 1.0, "coverage_95": 1.959964}


def relative_errors(predicted: Floats, exact: Floats, scale: Floats | None = None) -> Floats:
    """(predicted − exact)/|scale or exact|. Where that is zero, its mean size stands in."""
    size = np.abs(exact if scale is None else scale)
    typical = size.mean(axis=0)
    return (predicted - exact) / np.where(size > 0, size, np.where(typical > 0, typical, 1.0))


@dataclass(frozen=True, eq=False)
class Comparison:
    """Predictions beside known values, all of shape (n, len(names)).

    `sigma` holds the errors of noisy values, and `std` the model's estimate of its own error.
    """

    names: Sequence[str]
    predicted: Floats
    exact: Floats
    sigma: Floats | None = None
    std: Floats | None = None

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The rows of several comparisons of one table, in turn."""
        columns = zip(*((p.predicted, p.exact, p.sigma, p.std) for p in parts), strict=True)
        arrays: list[Any] = [None if same[0] is None else np.vstack(same) for same in columns]
        return cls(parts[0].names, *arrays)

    @property
    def relative_to_first(self) -> bool:
        """Whether the outputs are corrections to the first, which then sets their scale.

        That holds for a Born with its virtual, and for the terms of a polynomial in couplings.
        """
        return len(self.names) > 1 and self.names[0].lower() in ("born", "sm")

    @cached_property
    def errors(self) -> Floats:
        """The signed relative error of each value."""
        scale = self.exact[:, :1] if self.relative_to_first else None
        return relative_errors(self.predicted, self.exact, scale)

    @cached_property
    def pulls(self) -> Floats | None:
        """Each difference in units of the model's and the value's errors, added in quadrature."""
        if self.std is None:
            return None
        total = self.std if self.sigma is None else np.hypot(self.std, self.sigma)
        return (self.predicted - self.exact) / np.maximum(total, np.finfo(float).tiny ** 0.5)

    def with_std_times(self, factor: Any) -> Self:
        """The same with `std` multiplied, by one factor or by one for each output."""
        return replace(self, std=None if self.std is None else factor * self.std)

    def figures(self, source: str) -> dict[str, Any]:
        """The summary that a model file records. `source` says which points these are.

        Under "outputs" and each name: the "median", "percentile_99" and "worst" of the absolute
        relative error; "integral", the error of the sum over the points relative to the sum of
        their sizes, with its standard error "integral_std"; "chi2", the mean over the rows that
        have a `sigma`; and, with `std`, the shares "coverage_68" and "coverage_95".
        """
        outputs = {name: self._column_figures(j) for j, name in enumerate(self.names)}
        return {"source": source, "n_points": len(self.exact), "outputs": outputs}

    def _column_figures(self, j: int) -> dict[str, float]:
        difference = self.predicted[:, j] - self.exact[:, j]
        share = difference / (np.abs(self.exact[:, j]).mean() or 1.0)
        median, tail, worst = np.quantile(np.abs(self.errors[:, j]), [0.5, 0.99, 1.0])
        figures = {
            "median": median,
            "percentile_99": tail,
            "worst": worst,
            "integral": share.mean(),
            "integral_std": share.std() / np.sqrt(len(share)),
        }
        if self.sigma is not None and (noisy := self.sigma[:, j] > 0).any():
            pulls = np.abs(difference[noisy]) / self.sigma[noisy, j]
            figures["chi2"] = np.mean(np.minimum(pulls, 1e100) ** 2)
        if self.pulls is not None:
            figures |= {key: np.mean(np.abs(self.pulls[:, j]) <= z) for key, z in BANDS.items()}
        return {key: float(value) for key, value in figures.items()}


def describe(figures: dict[str, Any]) -> str:
    """The result of `Comparison.figures` as lines for a terminal."""
    lines = [f"On {figures['n_points']:,} {figures['source']}:"]
    for name, values in figures["outputs"].items():
        lines.append(
            f"  {name}: relative error {values['median']:.1e} (median), "
            f"{values['percentile_99']:.1e} (99th percentile), {values['worst']:.1e} (worst)"
        )
        lines.append(f"    their sum: {values['integral']:+.1e} ± {values['integral_std']:.1e}")
        if "chi2" in values:
            lines.append(f"    mean χ²: {values['chi2']:.3g}")
        if "coverage_68" in values:
            lines.append(
                f"    inside the 68% band: {values['coverage_68']:.1%}, "
                f"inside the 95% band: {values['coverage_95']:.1%}"
            )
    return "\n".join(lines)
