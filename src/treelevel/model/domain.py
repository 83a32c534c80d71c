"""The region in which a model or an amplitude is valid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treelevel.errors import DomainError, InputError
from treelevel.model.program import Program
from treelevel.tables import as_matrix

_LARGEST = np.finfo(float).max


@dataclass(frozen=True, eq=False)
class Domain:
    """A closed range for each input, and for each quantity that `derived` computes from them.

    Infinite values are never inside. Missing ones (NaN) are if `allow_missing` is set.
    """

    names: Sequence[str]
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    derived: Program | None = None
    derived_names: Sequence[str] = ()
    derived_low: Sequence[float] = ()
    derived_high: Sequence[float] = ()
    allow_missing: bool = False

    def __post_init__(self) -> None:
        for name in ("names", "derived_names"):
            object.__setattr__(self, name, tuple(map(str, getattr(self, name))))
        for name in ("derived_low", "derived_high"):
            object.__setattr__(self, name, tuple(map(float, getattr(self, name))))
        for name in ("low", "high"):
            object.__setattr__(self, name, np.array(getattr(self, name), float))
        if not self.names or len(set(self.names)) != len(self.names):
            raise InputError(f"a domain needs inputs with distinct names, got {list(self.names)}")
        if not self.low.shape == self.high.shape == (len(self.names),):
            raise InputError(f"expected one range for each of {', '.join(self.names)}")
        n_derived = self.derived.n_outputs if self.derived else 0
        if (
            not len(self.derived_names)
            == len(self.derived_low)
            == len(self.derived_high)
            == n_derived
        ):
            raise InputError(f"expected a name and a range for each of {n_derived} derived values")
        for name, (low, high) in zip((*self.names, *self.derived_names), self.ranges, strict=True):
            if not low <= high:
                raise InputError(f"the range of {name} is empty: {low:g} to {high:g}")

    @classmethod
    def box(cls, ranges: Mapping[str, Sequence[float]]) -> Self:
        """From `{name: (low, high)}`."""
        try:
            low, high = np.array(list(ranges.values()), float).T
        except (TypeError, ValueError, AttributeError) as error:
            raise InputError(f"expected {{name: (low, high)}}, got {ranges!r}") from error
        return cls(list(ranges), low, high)

    @classmethod
    def unbounded(cls, names: Sequence[str], *, allow_missing: bool = False) -> Self:
        """All finite values."""
        infinity = np.full(len(names), np.inf)
        return cls(names, -infinity, infinity, allow_missing=allow_missing)

    @cached_property
    def ranges(self) -> NDArray[np.float64]:
        """(checks, 2): the finite low and high of each input, then of each derived quantity."""
        ends = [[*self.low, *self.derived_low], [*self.high, *self.derived_high]]
        return np.clip(ends, -_LARGEST, _LARGEST).T.copy()

    def checked(self, *inputs: Any) -> list[Any]:
        """The quantities that `ranges` bounds, for symbols inside `Program.trace`."""
        return [*inputs, *(self.derived.apply(*inputs) if self.derived else ())]

    def contains(self, X: ArrayLike) -> NDArray[np.bool_]:
        """Whether each row of X, an array or a data frame, is inside."""
        return np.asarray(self._test(X)[1].all(axis=1))

    def check(self, X: ArrayLike) -> None:
        """Raise a `DomainError` that names the first point outside, if there is one."""
        values, inside = self._test(X)
        rows = np.flatnonzero(~inside.all(axis=1))
        if not len(rows):
            return
        row, column = int(rows[0]), int(np.argmin(inside[rows[0]]))
        name = (*self.names, *self.derived_names)[column]
        low, high = (
            float(np.copysign(np.inf, end) if abs(end) == _LARGEST else end)
            for end in self.ranges[column]
        )
        others = f"; {len(rows)} of {len(values)} points are outside" if len(rows) > 1 else ""
        raise DomainError(
            f"{name} = {values[row, column]:.15g} is outside the domain, "
            f"{low:.15g} ≤ {name} ≤ {high:.15g}{others}",
            row=row,
        )

    def _test(self, X: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        values, _ = as_matrix(X, self.names)
        if self.derived:
            values = np.hstack([values, self.derived(values)])
        inside = (values >= self.ranges[:, 0]) & (values <= self.ranges[:, 1])
        return values, inside | np.isnan(values) if self.allow_missing else inside

    def __str__(self) -> str:
        names = (*self.names, *self.derived_names)
        ends = zip([*self.low, *self.derived_low], [*self.high, *self.derived_high], strict=True)
        return ", ".join(
            f"{low:g} ≤ " * bool(low > -np.inf) + name + f" ≤ {high:g}" * bool(high < np.inf)
            for name, (low, high) in zip(names, ends, strict=True)
        )

    def to_content(self) -> dict[str, Any]:
        return {
            "names": self.names,
            "low": self.low,
            "high": self.high,
            "derived": self.derived.to_content() if self.derived else None,
            "derived_names": self.derived_names,
            "derived_low": np.array(self.derived_low),
            "derived_high": np.array(self.derived_high),
            "allow_missing": self.allow_missing,
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        derived = content["derived"] and Program.from_content(content["derived"])
        return cls(**{**content, "derived": derived})
