"""The diagrams of g(p₁) g(p₂) → Z(p₃) Z(p₄), in units of the top mass.

The gluons run along z and the Z bosons in the x–z plane. With linear polarisations every
coefficient is real, and reflection in y leaves 18 of the 36 amplitudes. Charge conjugation doubles
each box and cancels its vector × axial part.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from treelevel.amplitudes.gg_zz.algebra import Complex, Real, Vector, combination, is_zero, times
from treelevel.amplitudes.gg_zz.scalar import massive_integrals, massless_integrals
from treelevel.amplitudes.gg_zz.tensor import Box, TensorIntegrals
from treelevel.amplitudes.gg_zz.traces import Traces
from treelevel.amplitudes.phase_space import momentum_squared


class Couplings(NamedTuple):
    """For Z vertices γ^μ(v − aγ₅): Σ(v² + a²) of the light quarks, v² + a² and a² of the top."""

    light: Real
    top: Real
    top_axial: Real


class Polarisation(NamedTuple):
    """ε, and ε less a multiple of the momentum, which a conserved current cannot tell apart.

    The second stays small for a fast longitudinal Z, where the first would cost digits.
    """

    full: Vector
    reduced: Vector


class Kinematics:
    def __init__(self, sqrt_s: Real, cos_theta: Real, m3: Real, m4: Real) -> None:
        p = np.sqrt(momentum_squared(sqrt_s, m3, m4))
        forward, backward = 1 + cos_theta, 1 - cos_theta
        sin = np.sqrt(forward * backward)
        pt = p * sin
        x, y = Vector(x=1), Vector(y=1)
        gluon = [Polarisation(x, x), Polarisation(y, y)]
        self.polarisations = [gluon, gluon]

        outgoing = []
        for m, along, against, sign in ((m3, forward, backward, 1), (m4, backward, forward, -1)):
            energy = np.sqrt(p * p + m * m)
            slip = m / (energy + p)  # (E − p)/m
            outgoing.append(Vector(0.5 * (m * slip + p * along), m * slip + p * against, sign * pt))
            gamma = energy / m
            longitudinal = Polarisation(
                Vector(0.5 * (gamma * along - slip), gamma * against - slip, sign * gamma * sin),
                Vector(-0.5 * slip * against, -slip * along, sign * slip * sin),
            )
            in_plane = Vector(-0.5 * sin, sin, cos_theta)
            self.polarisations.append([longitudinal, Polarisation(in_plane, in_plane), gluon[1]])
        self.p1, self.p2 = Vector(plus=0.5 * sqrt_s), Vector(minus=sqrt_s)
        self.p3, self.p4 = p3, p4 = outgoing
        self.total = Vector(self.p1.plus, self.p2.minus)
        self.exchange_t = t = Vector(-p4.plus, p3.minus, pt)  # p₃ − p₁
        self.exchange_u = u = Vector(-p3.plus, p4.minus, -pt)  # p₄ − p₁
        s = sqrt_s * sqrt_s
        self.invariants = {
            "s": s,
            "t": t.dot(t),
            "u": u.dot(u),
            "3": m3 * m3,
            "4": m4 * m4,
            "N": s * pt * pt,
        }

    def boxes(self) -> list[tuple[tuple[int, int, int, int], Box]]:
        """The three orders of the particles (counted from 0) around the loop."""
        legs = [(self.p1, "0"), (self.p2, "0"), (-self.p3, "3"), (-self.p4, "4")]
        s, t, u = (-self.total, "s"), (self.exchange_t, "t"), (self.exchange_u, "u")
        boxes = []
        for order, diagonals in (
            ((1, 2, 3, 0), (u, s)),
            ((1, 3, 2, 0), (t, s)),
            ((2, 1, 3, 0), (u, t)),
        ):
            edges = {(i, i + 1): legs[order[i]] for i in range(3)}
            edges |= {(0, 3): (-self.p1, "0"), (0, 2): diagonals[0], (1, 3): diagonals[1]}
            boxes.append((order, Box(edges, self.invariants)))
        return boxes

    def states(self) -> list[tuple[Polarisation, ...]]:
        """The polarisations of the four particles, where an even number is along y."""
        states = product(*self.polarisations)
        return [state for state in states if sum(not is_zero(e.full.y) for e in state) % 2 == 0]


def amplitudes(
    point: Kinematics, couplings: Couplings, states: list[tuple[Polarisation, ...]]
) -> tuple[list[Complex], list[Complex]]:
    """B and H of each state in M ∝ B + H/(s − m_H²): the quark boxes, and Higgs exchange.

    B is a quarter of Σ (v² + a²) ∫ d⁴l/(iπ²) Tr/(D₀D₁D₂D₃) over the three boxes.
    """
    light, top = massless_integrals(point.invariants), massive_integrals(point.invariants)
    terms: list[list[tuple[Real, Complex]]] = [[] for _ in states]
    for order, box in point.boxes():
        first, second = sorted((order.index(2), order.index(3)))
        traces = Traces(box, flipped=range(first + 1, second + 1))
        vector = TensorIntegrals(box, [(couplings.light, light), (couplings.top, top)])
        axial = TensorIntegrals(box, [(couplings.top_axial, top)])
        for state, found in zip(states, terms, strict=True):
            found.append((1, traces.integrate([state[i].reduced for i in order], vector, False)))
            found.append((1, traces.integrate([state[i].full for i in order], axial, True)))

    # The top triangle, with the Yukawa and HZZ couplings in units of two Zqq couplings.
    form_factor = top.values["00s"] * (point.invariants["s"] - 4) - 2
    higgs = [form_factor * times(a.full.dot(b.full), c.full.dot(d.full)) for a, b, c, d in states]
    return [combination(found) for found in terms], higgs
