"""From weights at reweighting points to monomial coefficients, with a check of the result.

With A[p, t] the value of term t at point p, an event's weights are w = A c. Least squares gives
c = A⁺w. Term t is determined if its unit vector lies in the row space of A, and the residual
(1 − AA⁺)w must vanish up to the rounding of w.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import comb

import numpy as np

from treelevel import polynomial
from treelevel.errors import InputError, abridged
from treelevel.polynomial import Point, Term, label

HIGHEST_GUESSED_ORDER = 4
# Parameter cards hold seven digits, so weights agree no better however they are stored.
FINEST_PRECISION = 5e-7
MAX_POINTS = 5000
MAX_COEFFICIENTS = 500
_RANK_TOLERANCE = 1e-10


class OpenTermsError(InputError):
    """The reweighting points leave some terms of the polynomial undetermined."""

    def __init__(self, message: str, terms: Sequence[Term] = ()) -> None:
        super().__init__(message)
        self.terms = list(terms)


class NotPolynomialError(InputError):
    """An event's weights lie on no polynomial of the order that was fitted."""


@dataclass(frozen=True)
class Morphing:
    """The linear map from an event's weights to its polynomial.

    Attributes:
        terms: the terms that are kept, without the constant.
        solver: (points, 1 + terms); the first column gives the SM weight.
        residual: (points, points), the projector on what no polynomial can describe.
        tolerance: the largest residual allowed, relative to an event's largest weight.
        open_terms: higher terms that the points leave open, and that are taken as zero.
    """

    points: list[Point]
    terms: list[Term]
    fitted_order: int
    solver: np.ndarray
    residual: np.ndarray
    spare_points: int
    tolerance: float
    open_terms: list[Term]

    def solve(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The SM weights and the monomial coefficients of (events, points) weights."""
        return weights @ self.solver[:, 0], weights @ self.solver[:, 1:]

    def check(self, weights: np.ndarray, first_event: int = 0) -> float:
        """The largest relative residual. Raises NotPolynomialError beyond the tolerance."""
        if not self.spare_points or not len(weights):
            return 0.0
        residuals = np.abs(weights @ self.residual)
        # Single weights can be 1e-6 of the others, so the largest sets the scale of rounding.
        relative = residuals.max(axis=1) / np.maximum(np.abs(weights).max(axis=1), 1e-300)
        event = int(relative.argmax())
        if relative[event] <= self.tolerance:
            return float(relative[event])
        # Projecting out a single faulty weight leaves the residual r_p/√R_pp largest at it.
        pulls = residuals[event] / np.sqrt(np.maximum(np.diag(self.residual), 1e-12))
        suspects = [self.points[p] for p in np.flatnonzero(pulls > 0.7 * pulls.max())]
        names = sorted({name for point in suspects for name, value in point.items() if value})
        raise NotPolynomialError(
            f"the weights are not a polynomial of order {self.fitted_order} in the terms of "
            f"{', '.join(names) or 'the SM point'}: event {first_event + event + 1} has a residual "
            f"of {relative[event]:.1e} of its largest weight at "
            f"{describe_point(self.points[int(pulls.argmax())])}, where {self.tolerance:.1e} is "
            f"allowed ({np.mean(relative > self.tolerance):.1%} of the events checked fail). "
            "Check that the points belong to these weights; a width that depends on the "
            "coefficients also has this effect. A larger tolerance accepts the approximation"
        )


def fit_weights(
    points: Sequence[Point],
    weights: np.ndarray,
    *,
    degrees: Sequence[tuple[int, int]] | None = None,
    order: int | None = None,
    coefficients: Sequence[str] | None = None,
    tolerance: float | None = None,
) -> Morphing:
    """The morphing of lowest order that describes `weights`, (events, points).

    The fit is at least quadratic whatever `order` is: linear terms are then the true slopes at
    the SM, not those of a straight line through a parabola. `degrees` gives, for each point, the
    lowest and highest degree that its weight contains: (1, 1) for the interference alone.
    """
    if order is not None and (not isinstance(order, int | np.integer) or order < 1):
        raise InputError(f"the order must be a whole number, at least 1; got {order!r}")
    if not len(points) or not all(isinstance(point, Mapping) for point in points):
        raise InputError("the points must be a list of dicts, such as [{}, {'cHW': 0.1}]")
    names = polynomial.coefficients_of(polynomial.as_term(tuple(point)) for point in points)
    check_size(len(points), len(names))
    polynomial.require_known(coefficients or (), names)
    precision = stored_precision(weights)
    design = _Design(list(points), names, polynomial.point_matrix(points, names), degrees)

    def attempt(fitted_order: int) -> Morphing:
        kept = names if coefficients is None else coefficients
        wanted = polynomial.all_terms(kept, order or fitted_order)
        morphing = _morphing(design, wanted, fitted_order, precision, tolerance)
        morphing.check(weights)
        return morphing

    lowest = max(order or 2, 2)
    try:
        return attempt(lowest)
    except NotPolynomialError:
        for higher in range(lowest + 1, HIGHEST_GUESSED_ORDER + 1):
            # Without a point to spare, any weights at all would pass as a polynomial.
            if design.distinct > comb(len(names) + higher, higher):
                try:
                    return attempt(higher)
                except InputError:
                    continue
        raise


def check_size(n_points: int, n_coefficients: int) -> None:
    """Refuse more points or coefficients than are supported."""
    if n_points > MAX_POINTS or n_coefficients > MAX_COEFFICIENTS:
        raise InputError(
            f"there are {n_points:,} points in {n_coefficients:,} coefficients; "
            f"the limits are {MAX_POINTS:,} and {MAX_COEFFICIENTS}"
        )


def stored_precision(weights: np.ndarray) -> float:
    """The relative rounding error of weights kept with few mantissa bits or decimal digits."""
    values = np.abs(weights[:200], dtype=np.float64).ravel()
    values = np.unique(values[values > 1e-300])
    # A few round numbers, such as 1 and 2.5, say nothing about how they were stored.
    if len(values) < 8:
        return FINEST_PRECISION
    binary, decimal = np.frexp(values)[0], values / 10.0 ** np.floor(np.log10(values))
    grids = [(binary * 2.0 ** (bits + 1), 2.0 ** -(bits + 1)) for bits in range(10, 20)]
    grids += [(decimal * 10.0 ** (digits - 1), 5 * 10.0**-digits) for digits in range(4, 7)]
    # The nominal weight is often printed with more digits than the others.
    exact = [error for x, error in grids if np.mean(np.abs(x - np.rint(x)) < 1e-6) > 0.6]
    return max([FINEST_PRECISION, *exact])


def describe_point(point: Point) -> str:
    """A point as "cHW = 1, cHq3 = 0.1"."""
    return ", ".join(f"{name} = {value:g}" for name, value in point.items() if value) or "the SM"


def describe_terms(terms: Sequence[Term], most: int = 12) -> str:
    """The first terms' labels, squares first since one more point settles each of them."""
    return abridged([label(term) for term in sorted(terms, key=lambda t: len(set(t)))], most)


@dataclass(frozen=True)
class _Design:
    points: list[Point]
    names: list[str]
    theta: np.ndarray
    degrees: Sequence[tuple[int, int]] | None

    @property
    def distinct(self) -> int:
        return len(np.unique(self.theta, axis=0))

    def invert(self, terms: list[Term]) -> tuple[np.ndarray, np.ndarray, list[Term]]:
        """A⁺, the projector 1 − AA⁺, and the terms that A leaves open."""
        matrix = polynomial.monomial_matrix(terms, self.names, self.theta)
        if self.degrees is not None:
            lowest, highest = np.array(self.degrees).T[..., None]
            degree = np.array([len(term) for term in terms])
            matrix *= (lowest <= degree) & (degree <= highest)
        # Real cards have values from 1e-6 to 100; the rank must not depend on their units.
        scale = np.abs(matrix).max(axis=0)
        if not np.isfinite(scale).all():
            raise InputError("the coefficients at the reweighting points are too large")
        scale[scale == 0] = 1
        u, singular, vt = np.linalg.svd(matrix / scale, full_matrices=False)
        rank = int(np.sum(singular > _RANK_TOLERANCE * singular[0]))
        u, singular, vt = u[:, :rank], singular[:rank], vt[:rank]
        overlap = np.sum(vt**2, axis=0)
        open_terms = [term for term, value in zip(terms, overlap, strict=True) if value < 1 - 1e-9]
        return (vt.T / singular) @ u.T / scale[:, None], np.eye(len(u)) - u @ u.T, open_terms


def _morphing(
    design: _Design,
    wanted: list[Term],
    fitted_order: int,
    precision: float,
    tolerance: float | None,
) -> Morphing:
    names = design.names
    if comb(len(names) + 2, 2) > polynomial.MAX_TERMS and all(len(term) == 1 for term in wanted):
        # A linear analysis can have too many coefficients for all their pairs.
        terms = [(), *polynomial.all_terms(names, 1), *((name, name) for name in names)]
    else:
        terms = [(), *polynomial.all_terms(names, fitted_order)]
    inverse, residual, open_terms = design.invert(terms)
    kept = [(), *wanted]
    assumed_zero: list[Term] = []
    if not set(open_terms).isdisjoint(kept):
        highest = max(map(len, kept))
        assumed_zero = [term for term in open_terms if len(term) > highest]
        terms = polynomial.sort_terms(set(terms) - set(assumed_zero))
        inverse, _, still_open = design.invert(terms)
        if missing := polynomial.sort_terms(set(still_open) & set(kept)):
            raise _open_terms_error(missing, design, highest)
    position = {term: index for index, term in enumerate(terms)}
    # Each weight is off by at most `precision`, and a residual sums those errors.
    rounding = 2 * precision * max(float(np.abs(residual).sum(axis=1).max()), 1.0)
    return Morphing(
        points=design.points,
        terms=wanted,
        fitted_order=fitted_order,
        solver=np.ascontiguousarray(inverse[[position[term] for term in kept]].T),
        residual=residual,
        spare_points=round(float(np.trace(residual))),
        tolerance=rounding if tolerance is None else tolerance,
        open_terms=assumed_zero,
    )


def _open_terms_error(missing: list[Term], design: _Design, order: int) -> OpenTermsError:
    advice = "add reweighting points, or keep fewer coefficients"
    if order > 1 and not design.invert([(), *polynomial.all_terms(design.names, 1)])[2]:
        advice = "use --order 1 (order=1 in Python) for the linear terms alone, or add points"
    highest_first = [term for term in missing if len(term) == order] or missing
    count = len(design.names)
    return OpenTermsError(
        f"{design.distinct} distinct points do not determine a polynomial of order {order} in "
        f"{count} coefficient{'s' * (count != 1)}. Open terms: {describe_terms(highest_first)}. "
        f"To go on, {advice}",
        highest_first,
    )
