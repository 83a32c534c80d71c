"""The scalar one-loop integrals of gg → Z*Z* in the physical region, in units of the top mass.

The measure is d⁴l/(iπ²). An integral is named by its invariants, "0" being a gluon's:
a bubble by one, a triangle by three in alphabetical order, a box by its two diagonals.
Ultraviolet poles cancel in the amplitude and are left out.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from treelevel.amplitudes.gg_zz.algebra import Complex, Real, combination, is_zero
from treelevel.amplitudes.gg_zz.dilogarithm import (
    PI,
    TINY,
    log_abs,
    phase,
    plus,
    real_dilog,
    times_pi,
)

# The keys are s, t, u, "3" and "4" for m₃² and m₄², and "N" for tu − m₃²m₄² = s pT².
Invariants = Mapping[str, Real]

_SPACELIKE, _TIMELIKE = "tu", "s34"


@dataclass(frozen=True, eq=False)
class ScalarIntegrals:
    mass_squared: int
    values: Mapping[str, Complex]


def massless_integrals(v: Invariants) -> ScalarIntegrals:
    """The limit of a light quark.

    Soft and collinear singularities sit in the triangles with a gluon leg and cancel in the
    amplitude. Those triangles are therefore zero here, and taken out of the boxes.
    """
    pi = times_pi(v["s"] > 0)
    log = {k: Complex(np.log(-v[k])) for k in _SPACELIKE}  # log(−p² − i0)
    log |= {k: Complex(np.log(v[k]), -pi) for k in _TIMELIKE}
    values = {k: Complex(2) - log[k] for k in log}
    values |= dict.fromkeys(("0", "00s", "03t", "03u", "04t", "04u"), Complex())
    values["34s"] = Complex(_massless_triangle(v))

    dilogs = {}  # Li₂(1 − m₃²/t) + Li₂(1 − m₄²/t), and the same for u
    for k in _SPACELIKE:
        a, b = 1 - v["3"] / v[k], 1 - v["4"] / v[k]
        dilogs[k] = Complex(real_dilog(Complex(a)) + real_dilog(Complex(b)), pi * np.log(a * b))
        ratio = log["s"] - log[k]
        masses = (log["s"] - log["3"]) * (log["s"] - log["4"])
        values["s" + k] = (masses - ratio * ratio - dilogs[k] * 2) / (v["s"] * v[k])
    share, ratio = v["N"] / (v["t"] * v["u"]), log["t"] - log["u"]
    crossed = Complex(real_dilog(Complex(share)), 2 * pi * np.log(share))
    values["tu"] = ((crossed - dilogs["t"] - dilogs["u"]) * 2 - ratio * ratio) / v["N"]
    return ScalarIntegrals(0, values)


def _massless_triangle(v: Invariants) -> Real:
    """Three massive legs: the one-loop ladder function of Usyukina and Davydychev."""
    root = _kallen_root(v)
    scale = 2 / (v["s"] - v["3"] - v["4"] + root)
    x, y = scale * v["3"], scale * v["4"]
    logs = np.log(x) * np.log(y) + np.log(y / x) * np.log((1 + y) / (1 + x))
    return plus(2 * (real_dilog(Complex(-x)) + real_dilog(Complex(-y))) + logs, PI**2 / 3) / root


def _kallen_root(v: Invariants) -> Real:
    """√λ(s, m₃², m₄²), as a sum of positive terms."""
    return np.sqrt((v["t"] - v["u"]) ** 2 + 4 * v["N"])


def massive_integrals(v: Invariants) -> ScalarIntegrals:
    """A quark of mass 1. docs/amplitudes.md derives the triangle and the boxes."""
    edges = {k: _Edge(v[k], spacelike=k in _SPACELIKE) for k in _SPACELIKE + _TIMELIKE}
    values = {k: edge.bubble for k, edge in edges.items()}
    values |= {"0": Complex(), "00s": edges["s"].at_endpoint / v["s"]}
    for k in _SPACELIKE:
        for m in "34":
            values[f"0{m}{k}"] = (edges[k].at_endpoint - edges[m].at_endpoint) / (v[k] - v[m])
        values["s" + k] = _adjacent_box(v, edges, k)
    values["34s"] = _massive_triangle(v, edges)
    values["tu"] = _opposite_box(v, edges)
    return ScalarIntegrals(1, values)


class _Edge:
    """Integrals of log Δ, where Δ(y) = 1 − p² y(1 − y) − i0 = (1 − y + xy)(1 − y + y/x)."""

    def __init__(self, p2: Real, spacelike: bool) -> None:
        speed = np.sqrt(abs(1 - 4 / p2))
        if spacelike:
            x = -4 / (p2 * (1 + speed) ** 2)
            self.above: Real = 0
            beta, self.roots = Complex(speed), (Complex(x), Complex(1 / x))
            log = Complex(np.log(x))
        else:
            self.above = p2 > 4
            beta = Complex(np.where(self.above, speed, 0), np.where(self.above, 0, speed))
            inverse = (beta + 1) * (beta + 1) * (-0.25 * p2)
            self.roots = (Complex(1) / inverse, inverse)
            log = Complex(-log_abs(inverse), phase(inverse))
        self.bubble = beta * log + 2
        #: ∫₀¹ log Δ dy/y
        self.at_endpoint = log * log * 0.5

    def integral(self, start: Real, end: Real) -> Complex:
        """The principal value of ∫₀¹ log Δ d log ξ, for ξ linear from `start` to `end`."""
        real = sum(_log_integral(Complex(1), root, start, end) for root in self.roots)
        if is_zero(self.above):
            return Complex(real)
        # Above threshold, Im log Δ = −π between the zeros y = 1/(1 − x) and 1/(1 − 1/x).
        x = self.roots[0].re
        across = log_abs(Complex(end - x * start)) - log_abs(Complex(start - x * end))
        return Complex(real, np.where(self.above, -times_pi(across), 0))


def _log_integral(first: Complex, last: Complex, start: Real, end: Real) -> Real:
    """The principal value of ∫₀¹ log|L| d log ξ, for L from `first` to `last`, both linear."""
    cross = combination([(end, first), (-start, last)]) + TINY
    slope = (first - last) / cross
    at_pole = log_abs(cross) - log_abs(Complex(end - start))
    span = log_abs(Complex(end)) - log_abs(Complex(start))
    return real_dilog(slope * start) - real_dilog(slope * end) + at_pole * span


def _massive_triangle(v: Invariants, edges: Mapping[str, _Edge]) -> Complex:
    s, a, b, root = v["s"], v["3"], v["4"], _kallen_root(v)
    # ξ at the three vertices, written without differences of large terms.
    first, second = s + a - b + root, s - a + b + root
    xi = (
        0.5 * (s - a - b + root),
        4 * s * a * b / (first * second),
        a * (second / (2 * s) + 2 * b / first),
    )
    sides = [edges[k].integral(xi[i], xi[(i + 1) % 3]) for i, k in enumerate("s34")]
    return (sides[0] + sides[1] + sides[2]) / -root


def _opposite_box(v: Invariants, edges: Mapping[str, _Edge]) -> Complex:
    """∫₀¹ dy (log Δ_t + log Δ_u − log Δ₃ − log Δ₄)/(s + y(1 − y) N)."""
    ratio = 4 * v["s"] / v["N"]
    root = np.sqrt(1 + ratio)
    start, end = ratio / (1 + root), 1 + root
    signs = {"t": 1, "u": 1, "3": -1, "4": -1}
    total = combination((sign, edges[k].integral(start, end)) for k, sign in signs.items())
    return total * (2 / (v["N"] * root))


def _adjacent_box(v: Invariants, edges: Mapping[str, _Edge], k: str) -> Complex:
    """The gluons side by side: the difference of two triangles that share a linear denominator."""
    s, t, m4 = v["s"], v[k], v["4"]
    root = np.sqrt(s * (s * t * t + 4 * v["N"]))
    # Feynman parameters (−L₂, w, L₀), of sum S, at which that denominator L and Δ both vanish.
    line = (s, 0, v["3"] - t)
    total = 2 * s * v["N"] / (root - s * t)
    w = total - m4 + v["u" if k == "t" else "t"]
    inner = (2 * total - m4 * s, root, 2 * total + m4 * line[2] - t * w)
    outer = (inner[0] - w * s, root, 2 * total + m4 * line[2] - v["3"] * w)

    def contour(xi: tuple[Real, Real, Real], names: str) -> Complex:
        value = Complex()
        for i, name in enumerate(names):
            j = (i + 1) % 3
            value -= 2 * _log_integral(Complex(line[i]), Complex(line[j]), xi[i], xi[j])
            if name != "0":
                value += edges[name].integral(xi[i], xi[j])
        return value

    ends = edges["s"].at_endpoint - edges["3"].at_endpoint + edges[k].at_endpoint
    return (contour(inner, f"0{k}4") - contour(outer, "s34") - ends) / root
