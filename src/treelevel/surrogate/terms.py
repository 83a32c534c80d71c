"""Products of Chebyshev polynomials, and a prior that says how large each one is expected to be.

A term is a row of degrees a = (a_1, ..., a_d). Its coefficient has the prior variance
exp(features(a) · θ). The prior regularises a fit, and ranks the terms that the next fit may use.
"""

import functools
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treelevel.jit import kernel
from treelevel.surrogate.validation import Floats
from treelevel.trees.forest import MAX_DEGREE

Terms = NDArray[np.int64]

_LOG_FACTORIAL = np.concatenate([[0.0], np.log(np.arange(1, 4096)).cumsum()])
# Before any data: the variance falls by this logarithm with each degree.
_DECAY = -1.5
# How a hint falls off to the same term, and to those one and two degrees higher.
_HINT_FADING = (0.0, 3.0, 3.0)
# ψ(x) = log(x + _SOFT) + _CENTRE has the mean zero for x ~ χ²₁. Unlike x − 1 it converges from
# far away in a few steps, and unlike log x it is not dragged down by coefficients that vanish.
_SOFT, _CENTRE = 0.05, 0.77


def basis(t: Floats, terms: Terms) -> Floats:
    """The terms at the points t of [−1, 1]^d, as (terms, points)."""
    table = np.empty((t.shape[1], max(int(terms.max()) + 1, 2), len(t)))
    table[:, 0], table[:, 1] = 1.0, t.T
    values = np.empty((len(terms), len(t)))
    _fill_basis(table, np.ascontiguousarray(terms, np.int64), values)
    return values


@kernel
def _fill_basis(table: Floats, terms: Terms, values: Floats) -> None:
    """`table[axis, degree]` comes with the degrees 0 and 1."""
    n_axes, n_degrees, n = table.shape
    for axis in range(n_axes):
        for k in range(2, n_degrees):
            for i in range(n):
                table[axis, k, i] = (
                    2 * table[axis, 1, i] * table[axis, k - 1, i] - table[axis, k - 2, i]
                )
    for term in range(len(terms)):
        row, first = values[term], table[0, terms[term, 0]]
        for i in range(n):
            row[i] = first[i]
        for axis in range(1, n_axes):
            if terms[term, axis]:
                factor = table[axis, terms[term, axis]]
                for i in range(n):
                    row[i] *= factor[i]


def term_keys(terms: Terms) -> NDArray[np.int64]:
    """One integer for each term: exact up to ten axes, and a hash beyond."""
    return terms @ _place_values(terms.shape[1])


@functools.cache
def _place_values(n_axes: int) -> NDArray[np.int64]:
    return (MAX_DEGREE + 4) ** np.arange(n_axes)[::-1]


@functools.cache
def _pairs(n_axes: int) -> tuple[NDArray[np.int64], ...]:
    return np.triu_indices(n_axes, 1)


def features(terms: Terms) -> Floats:
    """1; each degree; whether each axis and each pair of axes occurs; two of the total degree.

    The logarithm of the total degree describes a singularity, whose coefficients fall like a
    power. The multinomial coefficient describes a function of a sum of the inputs.
    """
    used, total = terms > 0, terms.sum(axis=1, keepdims=True)
    first, second = _pairs(terms.shape[1])
    multinomial = _LOG_FACTORIAL[total] - _LOG_FACTORIAL[terms].sum(axis=1, keepdims=True)
    parts = np.ones_like(total), terms, used, used[:, first] & used[:, second]
    return np.concatenate([*parts, np.log1p(total), multinomial], axis=1)


@functools.cache
def _hyperprior(n_axes: int) -> tuple[Floats, Floats]:
    """The mean and the precision of θ. The overall size is free."""
    sizes = [1, n_axes, n_axes, len(_pairs(n_axes)[0]), 2]
    return np.repeat([0, _DECAY, 0, 0, 0], sizes), np.repeat([1e-6, 1.0, 0.15, 0.1, 1.0], sizes)


@functools.cache
def _steps(n_axes: int) -> tuple[Terms, Floats]:
    """From a term to itself and to those one and two degrees higher, and how a hint fades."""
    unit = np.eye(n_axes, dtype=np.int64)
    return np.vstack([0 * unit[:1], unit, 2 * unit]), np.repeat(_HINT_FADING, [1, n_axes, n_axes])


@dataclass(frozen=True)
class Prior:
    """θ, and the terms that it was last used with. The first term is always the constant.

    `hints` are lower bounds on their log variances. They come from coefficients that a fit found
    surprisingly large, and cover what θ cannot describe, such as a series with even degrees only.
    """

    theta: Floats
    terms: Terms
    hints: Floats

    @classmethod
    def initial(cls, n_axes: int, variance: float) -> Self:
        theta = _hyperprior(n_axes)[0].copy()
        theta[0] = np.log(variance)
        return cls(theta, np.zeros((1, n_axes), np.int64), np.array([-np.inf]))

    def halved(self, axis: int) -> Self:
        """A first guess for half of the box, where the series along `axis` converges faster."""
        theta = self.theta.copy()
        theta[1 + axis] -= 0.6
        return type(self)(theta, self.terms, self.hints - 1.4 * self.terms[:, axis])

    def with_best_terms(self, count: int, highest: NDArray[np.int64], negligible: float) -> Self:
        """Up to `count` terms of the largest variance, searched outwards from the present ones.

        `highest` limits the degree along each axis. Variances below `negligible` are left out.
        """
        n_axes = self.terms.shape[1]
        steps, fading = _steps(n_axes)
        terms, hints = self.terms, self.hints
        for _ in range(MAX_DEGREE):
            known = len(terms)
            terms = np.minimum(terms[:, None] + steps, highest).reshape(-1, n_axes)
            hints = (hints[:, None] - fading).ravel()
            order = np.argsort(-hints, kind="stable")
            distinct = order[np.unique(term_keys(terms)[order], return_index=True)[1]]
            terms, hints = terms[distinct], hints[distinct]
            size = np.maximum(features(terms) @ self.theta, hints)
            # The constant and the slopes stay, so that an axis can come back into use.
            size += 1e3 * np.maximum(2 - terms.sum(axis=1), 0)
            order = np.argsort(-size, kind="stable")[:count]
            order = order[size[order] > np.log(negligible)]
            terms, hints = terms[order], hints[order]
            if len(terms) <= known or len(terms) == count:
                break
        return type(self)(self.theta, terms, hints)


def updated_theta(
    theta: Floats, n_axes: int, design: Floats, coefficients: Floats, gamma: Floats
) -> Floats:
    """θ after a fit, by a robust form of MacKay's evidence update.

    `design` holds the features of the terms, and γ is the share of each coefficient that the data
    determine. Under the prior, c²/γ is the term's variance times χ²₁.
    """
    mean, precision = _hyperprior(n_axes)
    weighted = design.T * gamma
    inverse = np.linalg.inv(weighted @ design + np.diag(precision))
    size = np.log(coefficients**2 / gamma + np.finfo(float).tiny)
    for _ in range(4):
        score = np.logaddexp(size - design @ theta, np.log(_SOFT)) + _CENTRE
        theta = theta + inverse @ (weighted @ score - precision * (theta - mean))
    theta[1 : 1 + n_axes] = np.minimum(theta[1 : 1 + n_axes], -0.02)
    return theta
