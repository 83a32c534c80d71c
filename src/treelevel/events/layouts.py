"""What a file's stored weights mean, and the linear map from them to the polynomial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from treelevel import polynomial
from treelevel.errors import InputError
from treelevel.events.cards import ALL_DEGREES, Degrees
from treelevel.events.morphing import (
    Morphing,
    NotPolynomialError,
    describe_point,
    describe_terms,
    fit_weights,
)
from treelevel.polynomial import Term


class Problem(str):
    """A note that deserves a warning."""


@dataclass(frozen=True)
class Layout:
    """The EFT columns of a file: weights at `points`, or the coefficients of `terms`, or none.

    Attributes:
        degrees: for each point, the degrees that its weight contains.
        terms: in stored order, with the constant; monomials in θ − `generation_point`.
        has_nominal: whether the nominal weight can serve as one more point.
        generation_point: where the nominal weight belongs; None if the file does not say.
        pdf_errors: how the PDF members combine, "replicas", "hessian" or "symmhessian", if known.
    """

    points: Sequence[Mapping[str, float]] = ()
    degrees: Sequence[Degrees] = ()
    terms: Sequence[Term] = ()
    generation_point: Mapping[str, float] | None = None
    has_nominal: bool = True
    nominal_degrees: Degrees = ALL_DEGREES
    pdf_errors: str = ""
    notes: Sequence[str] = ()

    @property
    def coefficients(self) -> list[str]:
        return polynomial.coefficients_of([*self.terms, *map(tuple, self.points)])

    def respelled(self, spelling: Mapping[str, str]) -> Layout:
        """With each coefficient as `spelling` has it under its lower-case name."""

        def point(values: Mapping[str, float]) -> dict[str, float]:
            return {spelling.get(name.lower(), name): value for name, value in values.items()}

        origin = self.generation_point
        return replace(
            self,
            points=[point(values) for values in self.points],
            terms=[polynomial.as_term(spelling.get(n.lower(), n) for n in t) for t in self.terms],
            generation_point=None if origin is None else point(origin),
        )


@dataclass(frozen=True)
class Solver:
    """Turns a file's stored weights into the SM weight and the monomial coefficients of `terms`."""

    terms: list[Term]
    morphing: Morphing | None = None
    uses_nominal: bool = False
    # For stored coefficients: the columns to take, after a change of origin if there is one.
    columns: Sequence[int] = ()
    recentring: np.ndarray | None = None
    notes: Sequence[str] = ()

    @property
    def checks_nominal(self) -> bool:
        """Whether the nominal weight is a point, and a wrong one would leave a residual."""
        return bool(self.morphing and self.uses_nominal and self.morphing.residual[-1, -1] > 1e-9)

    def solve(
        self, eft: np.ndarray, nominal: np.ndarray, first_event: int
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """The SM weights, the monomial coefficients, and the largest relative residual."""
        if self.morphing:
            values = _with_nominal(eft, nominal) if self.uses_nominal else eft
            return *self.morphing.solve(values), self.morphing.check(values, first_event)
        if not self.columns:
            return nominal, np.empty((len(nominal), 0)), 0.0
        values = eft if self.recentring is None else eft @ self.recentring
        if list(self.columns) != list(range(values.shape[1])):
            values = values[:, self.columns]
        return values[:, 0].astype(np.float64), values[:, 1:], 0.0


def make_solver(
    layout: Layout,
    eft: np.ndarray,
    nominal: np.ndarray,
    order: int | None,
    coefficients: Sequence[str] | None,
    tolerance: float | None,
) -> Solver:
    """The solver for a layout, checked on some events. `coefficients` may name absent ones."""
    kept = [name for name in layout.coefficients if coefficients is None or name in coefficients]
    if layout.terms:
        return _stored_terms(layout, kept, order)
    if not layout.points:
        return Solver([])
    degrees = list(layout.degrees)

    def attempt(uses_nominal: bool, notes: Sequence[str] = ()) -> Solver:
        origin = {name: (layout.generation_point or {}).get(name, 0.0) for name in names}
        morphing = fit_weights(
            [*layout.points, origin] if uses_nominal else layout.points,
            _with_nominal(eft, nominal) if uses_nominal else eft,
            degrees=[*degrees, layout.nominal_degrees] if uses_nominal else degrees,
            order=order or (1 if linear_only else None),
            coefficients=kept,
            tolerance=tolerance,
        )
        return Solver(morphing.terms, morphing, uses_nominal, notes=[*notes, *_notes(morphing)])

    names = layout.coefficients
    linear_only = max(highest for _, highest in degrees) <= 1
    if not layout.has_nominal:
        return attempt(uses_nominal=False)
    try:
        solver = attempt(uses_nominal=True)
    except NotPolynomialError as error:
        place = describe_point(layout.generation_point or {})
        note = f"the nominal weight is not the polynomial's value at {place}, and is left out"
        try:
            solver = attempt(False, [Problem(note)] if layout.generation_point is not None else [])
        except InputError:
            raise error from None
        # With no point to spare, nothing shows that the nominal weight is the one at fault.
        if solver.morphing and not solver.morphing.spare_points:
            if layout.generation_point is not None:
                raise
            note = "the nominal weight is not that of the SM, and no point is spare to check why"
            return replace(solver, notes=[*solver.notes, Problem(note)])
        return solver
    if layout.generation_point is None and not solver.checks_nominal:
        note = (
            "the fit needs the nominal weight, and takes it to be that of the SM; "
            "give a param card or a generation point if it is not"
        )
        return replace(solver, notes=[*solver.notes, Problem(note)])
    return solver


def confirms_nominal(
    layout: Layout, eft: np.ndarray, nominal: np.ndarray, tolerance: float | None
) -> bool:
    """Whether the other points prove `nominal` to be the weight at the generation point."""
    try:
        solver = make_solver(layout, eft, nominal, 1, None, tolerance)
    except InputError:
        return False
    return solver.checks_nominal


def _with_nominal(eft: np.ndarray, nominal: np.ndarray) -> np.ndarray:
    return np.column_stack([eft, nominal])


def _notes(morphing: Morphing) -> list[str]:
    notes: list[str] = []
    if morphing.open_terms:
        notes.append(
            Problem(
                f"the points leave {describe_terms(morphing.open_terms, 4)} open; they are taken "
                "as zero, and whatever they contribute at the points is absorbed in lower terms"
            )
        )
    if not morphing.spare_points:
        notes.append("no point is spare, so the weights cannot be checked to be polynomial")
    if morphing.fitted_order > 2:
        notes.append(f"the weights are fitted with a polynomial of order {morphing.fitted_order}")
    return notes


def _stored_terms(layout: Layout, kept: Sequence[str], order: int | None) -> Solver:
    stored = list(layout.terms)
    highest = max(map(len, stored))
    if order and order > highest:
        raise InputError(
            f"order {order} was asked for, but the stored terms end at order {highest}"
        )
    terms = polynomial.sort_terms(
        term for term in stored if 0 < len(term) <= (order or highest) and set(term) <= set(kept)
    )
    origin = layout.generation_point or {}
    recentring = polynomial.recentring_matrix(stored, origin) if any(origin.values()) else None
    position = {term: index for index, term in enumerate(stored)}
    return Solver(terms, columns=[position[term] for term in [(), *terms]], recentring=recentring)
