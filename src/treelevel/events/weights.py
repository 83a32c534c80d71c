"""Event weights as polynomials in the Wilson coefficients."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from treelevel import polynomial
from treelevel.errors import InputError
from treelevel.events.morphing import fit_weights
from treelevel.polynomial import Point, Term, label
from treelevel.tables import as_numbers


class PolynomialWeights:
    """w_i(θ) = sm[i] + Σ_t monomials[i, t] · Π_{a in terms[t]} θ_a for each event i.

    Attributes:
        terms: sorted tuples of coefficient names, without the constant. Empty for a background.
        sm: (n,) weights at θ = 0. They may be zero or negative.
        monomials: (n, len(terms)) monomial coefficients; float32 if given so, else float64.
        event_ids: (n,) uint64 hashes of the events' content if they came from a file, else None.
    """

    def __init__(
        self,
        terms: Iterable[Term],
        sm: ArrayLike,
        monomials: ArrayLike,
        event_ids: np.ndarray | None = None,
    ) -> None:
        self.terms = [polynomial.as_term(term) for term in terms]
        self.sm = _numbers(sm, "the SM weights", ndim=1).astype(np.float64, copy=False)
        self.monomials = _numbers(monomials, "the monomial coefficients", ndim=2)
        self.event_ids = event_ids
        if () in self.terms or self.terms != polynomial.sort_terms(self.terms):
            raise InputError(
                "terms must be distinct, without (), and ordered by degree and then by name; "
                "PolynomialWeights.from_monomials takes them in any order"
            )
        expected = (len(self.sm), len(self.terms))
        if self.monomials.shape != expected:
            raise InputError(
                f"expected monomial coefficients of shape {expected} (events, terms), "
                f"got {self.monomials.shape}"
            )
        _require_finite(self.sm[:, None], ["the SM weight"])
        _require_finite(self.monomials, [f"the weight of term {label(t)}" for t in self.terms])

    @classmethod
    def from_monomials(cls, weights: Mapping[Any, ArrayLike]) -> Self:
        """From `{(): w0, ("cHW",): w1, ("cHW", "cHW"): w2}`, meaning w0 + w1·cHW + w2·cHW²."""
        if not isinstance(weights, Mapping):
            raise InputError(f"expected a dict of weights by term, got {type(weights).__name__}")
        columns: dict[Term, np.ndarray] = {}
        for key, values in weights.items():
            term = polynomial.as_term(key)
            if term in columns:
                raise InputError(f"term {label(term)} is given twice; give it once, in any order")
            columns[term] = _numbers(values, f"the weights of term {label(term)}", ndim=1)
        if () not in columns:
            raise InputError("the SM weights are missing: give them under the key ()")
        sm = columns.pop(())
        _require_events(len(sm))
        terms = polynomial.sort_terms(columns)
        dtype = np.result_type(np.float32, *{column.dtype for column in columns.values()})
        monomials = np.empty((len(sm), len(terms)), dtype)
        for position, term in enumerate(terms):
            if len(columns[term]) != len(sm):
                raise InputError(
                    f"term {label(term)} has length {len(columns[term])}, "
                    f"but the SM weights have length {len(sm)}"
                )
            monomials[:, position] = columns[term]
        return cls(terms, sm, monomials)

    @classmethod
    def from_derivatives(cls, weights: Mapping[Any, ArrayLike]) -> Self:
        """From derivatives at θ = 0, keyed as in `from_monomials`: d²w/dθ² is 2·w2."""
        result = cls.from_monomials(weights)
        result.monomials /= [polynomial.derivative_factor(term) for term in result.terms]
        return result

    @classmethod
    def from_points(
        cls,
        points: Sequence[Point],
        weights: ArrayLike,
        order: int | None = None,
        *,
        tolerance: float | None = None,
    ) -> Self:
        """Solve for the polynomial through `weights`, (events, points), by least squares.

        Args:
            points: one `{name: value}` per column. Omitted names are zero.
            order: highest degree to keep. By default 2, or more if the weights demand it and
                the points prove it.
            tolerance: largest residual allowed, relative to an event's largest weight.
                By default it follows from the precision with which the weights are stored.
        """
        values = _numbers(weights, "the weights", ndim=2)
        if values.shape[1] != len(points):
            raise InputError(
                f"expected weights of shape (events, {len(points)}), one column per point, "
                f"got {values.shape}"
            )
        _require_events(len(values))
        _require_finite(values, [f"the weight at point {i}" for i in range(len(points))])
        morphing = fit_weights(points, values, order=order, tolerance=tolerance)
        return cls(morphing.terms, *morphing.solve(values))

    @classmethod
    def concatenate(cls, parts: Sequence[PolynomialWeights]) -> Self:
        """The events of all parts in turn. A term that a part lacks is zero there."""
        terms = polynomial.sort_terms(term for part in parts for term in part.terms)
        ids = [part.event_ids for part in parts if part.event_ids is not None]
        return cls(
            terms,
            np.concatenate([part.sm for part in parts]),
            np.concatenate([part.with_terms(terms).monomials for part in parts]),
            np.concatenate(ids) if len(ids) == len(parts) else None,
        )

    @property
    def coefficients(self) -> list[str]:
        """The sorted names of the Wilson coefficients."""
        return polynomial.coefficients_of(self.terms)

    @property
    def order(self) -> int:
        """The highest degree among the terms."""
        return max(map(len, self.terms), default=0)

    def at(self, point: Point) -> np.ndarray:
        """Every event's weight at one point. Omitted coefficients are zero."""
        return self.sm + self.monomials @ polynomial.monomials_at(self.terms, point)

    def totals(self) -> tuple[float, np.ndarray]:
        """The sums over events of `sm` and of `monomials`: the cross section's polynomial."""
        return float(self.sm.sum()), self.monomials.sum(axis=0, dtype=np.float64)

    def with_terms(self, terms: Iterable[Term]) -> Self:
        """The same events with exactly these terms: others are dropped and new ones are zero."""
        terms = polynomial.sort_terms(terms)
        if terms == self.terms:
            return self
        source = {term: position for position, term in enumerate(self.terms)}
        monomials = np.zeros((len(self), len(terms)), self.monomials.dtype)
        for position, term in enumerate(terms):
            if term in source:
                monomials[:, position] = self.monomials[:, source[term]]
        return type(self)(terms, self.sm, monomials, self.event_ids)

    def restricted(
        self, coefficients: Sequence[str] | None = None, order: int | None = None
    ) -> Self:
        """Set all other coefficients to zero, and drop the terms above `order`."""
        names = self.coefficients if coefficients is None else coefficients
        polynomial.require_known(names, self.coefficients)
        highest = self.order if order is None else order
        return self.with_terms(t for t in self.terms if len(t) <= highest and set(t) <= set(names))

    def scaled(self, factor: float | np.ndarray) -> Self:
        """The weights times a number, or times one factor per event."""
        column = np.asarray(factor, dtype=self.monomials.dtype)[..., None]
        return type(self)(self.terms, self.sm * factor, self.monomials * column, self.event_ids)

    def __len__(self) -> int:
        return len(self.sm)

    def __getitem__(self, rows: Any) -> Self:
        """The events at a slice, a boolean mask or an array of indices."""
        rows = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        ids = None if self.event_ids is None else self.event_ids[rows]
        return type(self)(self.terms, self.sm[rows], self.monomials[rows], ids)

    def __repr__(self) -> str:
        return (
            f"PolynomialWeights({len(self):,} events, coefficients {self.coefficients}, "
            f"{len(self.terms)} terms, SM sum {self.sm.sum():.6g})"
        )


def _numbers(values: ArrayLike, what: str, ndim: int) -> np.ndarray:
    single = getattr(values, "dtype", None) == np.float32 and not np.ma.isMaskedArray(values)
    array = np.asarray(values) if single else as_numbers(values, what)
    if array.ndim != ndim:
        raise InputError(f"{what} must be a {ndim}D array, got shape {array.shape}")
    return array


def _require_events(count: int) -> None:
    if count == 0:
        raise InputError("the weights are empty: there are no events")


def _require_finite(values: np.ndarray, names: Sequence[str]) -> None:
    # A sum is finite only if every entry is, and needs no mask as large as the array.
    with np.errstate(invalid="ignore", over="ignore"):
        if np.isfinite(values.sum(dtype=np.float64)):
            return
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        raise InputError(
            f"{names[column]} is {values[row, column]} in row {row}; "
            "weights must be finite, neither NaN nor infinite"
        )
