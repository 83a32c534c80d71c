"""Polynomials in Wilson coefficients or couplings: their terms, labels and values.

A term is a sorted tuple of names: `()` is the constant and `("a", "a", "b")` is a²b. Terms are
ordered by degree and then by name, and names sort as Python sorts strings.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations_with_replacement, product
from math import comb, factorial, prod

import numpy as np

from treelevel.errors import InputError

Term = tuple[str, ...]
Point = Mapping[str, float]

MAX_TERMS = 5000


def as_term(key: str | Iterable[str]) -> Term:
    """The term that a tuple of names in any order, or a label such as "a*b", stands for."""
    if isinstance(key, str):
        key = [name.strip() for name in key.split("*")] if key else []
    names = tuple(key) if isinstance(key, Iterable) else (key,)
    if not all(isinstance(name, str) and name for name in names):
        raise InputError(f"a term is a tuple of coefficient names, such as ('cHW',); got {key!r}")
    return tuple(sorted(map(str, names)))


def label(term: Term) -> str:
    """The term as text: "cHW*cHq3", or "SM" for the constant."""
    return "*".join(term) or "SM"


def sort_terms(terms: Iterable[Term]) -> list[Term]:
    """Distinct terms in the standard order."""
    return sorted(set(terms), key=lambda term: (len(term), term))


def all_terms(coefficients: Iterable[str], order: int) -> list[Term]:
    """Every term of degree 1 to `order`, in the standard order."""
    names = sorted(set(coefficients))
    count = comb(len(names) + order, order) - 1
    if count > MAX_TERMS:
        raise InputError(
            f"{len(names)} coefficients at order {order} give {count:,} terms; "
            f"at most {MAX_TERMS:,} are supported; lower the order, or keep fewer coefficients"
        )
    degrees = range(1, order + 1) if names else ()
    return [term for degree in degrees for term in combinations_with_replacement(names, degree)]


def coefficients_of(terms: Iterable[Term]) -> list[str]:
    """The sorted names that occur in `terms`."""
    return sorted({name for term in terms for name in term})


def derivative_factor(term: Term) -> int:
    """The derivative at θ = 0 divided by the monomial coefficient: 2 for a², 1 for ab."""
    return prod(factorial(power) for power in Counter(term).values())


def require_known(names: Iterable[str], coefficients: Sequence[str]) -> None:
    """Refuse a name that is not among `coefficients`."""
    for name in names:
        if name not in coefficients:
            known = ", ".join(coefficients) or "none"
            raise InputError(f"unknown coefficient {name!r}; the coefficients are: {known}")


def point_matrix(points: Sequence[Point], coefficients: Sequence[str]) -> np.ndarray:
    """Points as rows of an array with one column per coefficient. Omitted names are zero."""
    theta = np.zeros((len(points), len(coefficients)))
    for row, point in enumerate(points):
        if not isinstance(point, Mapping):
            raise InputError(f"a point is a dict such as {{'cHW': 0.1}}; got {point!r}")
        require_known(point, coefficients)
        for name, value in point.items():
            if not isinstance(value, int | float | np.number) or not np.isfinite(value):
                raise InputError(f"coefficient {name!r} must be a finite number; got {value!r}")
            theta[row, coefficients.index(name)] = value
    return theta


def monomial_matrix(
    terms: Sequence[Term], coefficients: Sequence[str], theta: np.ndarray
) -> np.ndarray:
    """Each term's value, (..., terms), at `theta`, (..., coefficients)."""
    theta = np.asarray(theta, dtype=np.float64)
    column = {name: index for index, name in enumerate(coefficients)}
    # Terms of lower degree are padded with the index of an appended column of ones.
    padded = np.concatenate([theta, np.ones((*theta.shape[:-1], 1))], axis=-1)
    values = np.ones((*theta.shape[:-1], len(terms)))
    for position in range(max(map(len, terms), default=0)):
        values *= padded[..., [column[t[position]] if position < len(t) else -1 for t in terms]]
    return values


def monomials_at(terms: Sequence[Term], point: Point) -> np.ndarray:
    """Each term's value at one point. Omitted names are zero, and unknown ones are refused."""
    coefficients = coefficients_of(terms)
    return monomial_matrix(terms, coefficients, point_matrix([point], coefficients)[0])


def recentring_matrix(terms: Sequence[Term], origin: Point) -> np.ndarray:
    """M such that `c @ M` turns coefficients of monomials in θ − origin into those in θ.

    `terms` includes the constant, and every divisor of each of its terms.
    """
    index = {term: position for position, term in enumerate(terms)}
    matrix = np.zeros((len(terms), len(terms)))
    for row, term in enumerate(terms):
        for kept in product((True, False), repeat=len(term)):
            factors = list(zip(term, kept, strict=True))
            divisor = tuple(name for name, keep in factors if keep)
            shift = prod(-origin.get(name, 0.0) for name, keep in factors if not keep)
            matrix[row, index[divisor]] += shift
    return matrix
