"""From the unit cube to 2→2 collisions inside the cuts, and on to four-momenta."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelevel.amplitudes.phase_space import Range, momentum_squared
from treelevel.amplitudes.process import Process
from treelevel.errors import InputError
from treelevel.generate.cuts import Region

Floats = NDArray[np.float64]

_VECTOR_BOSONS = (23, 24)
_TINY = 1e-30


@dataclass(frozen=True)
class Collisions:
    """Points of phase space. `measure` is d ln ŝ dy dΦ₂/2ŝ per volume of the cube, in GeV⁻².

    Off shell it includes the Breit–Wigner densities. It is zero where a point is not allowed.
    `rapidity` is that of the pair, and `momentum` that of each particle in the pair's rest frame.
    """

    sqrt_s: Floats
    cos_theta: Floats
    m3: Any
    m4: Any
    rapidity: Floats
    momentum: Floats
    measure: Floats

    @property
    def variables(self) -> list[Floats]:
        """The arguments of the amplitude."""
        masses = [self.m3, self.m4] if np.ndim(self.m3) else []
        return [self.sqrt_s, self.cos_theta, *masses]

    @property
    def pt(self) -> Floats:
        return self.momentum * np.sqrt((1 - self.cos_theta) * (1 + self.cos_theta))

    def momenta(self, azimuth: Floats) -> Floats:
        """(n, 4, 5): px, py, pz, E and mass of each particle in the laboratory frame."""
        pt, along = self.pt, self.momentum * self.cos_theta
        cosh, sinh = np.cosh(self.rapidity), np.sinh(self.rapidity)
        px, py = pt * np.cos(azimuth), pt * np.sin(azimuth)
        momenta = np.zeros((len(pt), 4, 5))
        for side, (sign, mass) in enumerate(((1, self.m3), (-1, self.m4))):
            beam, energy = (
                self.sqrt_s / 2 * np.exp(sign * self.rapidity),
                np.hypot(mass, self.momentum),
            )
            momenta[:, side, 2], momenta[:, side, 3] = sign * beam, beam
            final = momenta[:, 2 + side].T
            final[0], final[1], final[4] = sign * px, sign * py, mass
            final[2] = sign * along * cosh + energy * sinh
            final[3] = energy * cosh + sign * along * sinh
        return momenta


class PeakMap:
    """A map of [0, 1] onto a range: linear within each peak's width, and logarithmic beyond."""

    def __init__(self, limits: Range, peaks: Sequence[tuple[float, float]]) -> None:
        self.limits = limits
        inside = sorted(peak for peak in peaks if limits[0] < peak[0] < limits[1])
        self.centres, widths = np.array(inside or [(limits[0], 0.2 * limits[0])]).T
        self.scales = widths / 2
        joints = np.array([limits[0], *(self.centres[1:] + self.centres[:-1]) / 2, limits[1]])
        self.starts = np.arcsinh((joints[:-1] - self.centres) / self.scales)
        ends = np.arcsinh((joints[1:] - self.centres) / self.scales)
        self.edges = np.cumsum([0.0, *(ends - self.starts)])

    def __call__(self, u: Floats) -> tuple[Floats, Floats]:
        """The values and their derivatives by `u`."""
        t = u * self.edges[-1]
        peak = np.searchsorted(self.edges[1:-1], t) if len(self.centres) > 1 else 0
        t += self.starts[peak] - self.edges[peak]
        values = np.clip(self.centres[peak] + self.scales[peak] * np.sinh(t), *self.limits)
        return values, self.scales[peak] * self.edges[-1] * np.cosh(t)


class CubeMap:
    """The axes of the cube are √ŝ, the angle, the pair's rapidity and, off shell, m3 and m4."""

    def __init__(self, process: Process, region: Region, energy: float) -> None:
        self.process, self.region, self.energy = process, region, energy
        space = process.phase_space
        for mass, width in process.resonances:
            if width == 0 and region.sqrt_s[0] <= mass <= region.sqrt_s[1]:
                raise InputError(
                    f"the resonance at {mass:g} GeV has no width, so the cross section diverges; "
                    "cut it away with sqrt_s_min or sqrt_s_max"
                )
        if space.offshell and not all(process.widths):
            raise InputError(f"off-shell masses need widths, and {process.name} has none")
        self.sqrt_s_map = PeakMap(region.sqrt_s, process.resonances)
        poles = zip(region.masses, space.masses, process.widths, strict=True)
        self.mass_maps = [PeakMap(m, [(pole, width)]) for m, pole, width in poles if space.offshell]

    @property
    def dimension(self) -> int:
        return 3 + len(self.mass_maps)

    def __call__(self, cube: Floats) -> Collisions:
        """The collisions at the columns of `cube`, (dimension, n)."""
        sqrt_s, measure = self.sqrt_s_map(cube[0])
        masses: list[Any] = list(self.process.phase_space.masses)
        for side, mass_map in enumerate(self.mass_maps):
            masses[side], slope = mass_map(cube[3 + side])
            measure *= slope * self._line_shape(side, masses[side])
        m3, m4 = masses
        p2 = np.where(sqrt_s > m3 + m4, momentum_squared(sqrt_s, m3, m4), 0.0)
        momentum = np.sqrt(np.maximum(p2, _TINY))
        cos_theta, angle_slope = self._angle(cube[1], momentum, np.minimum(m3, m4))
        low, high = self._rapidity_range(sqrt_s, momentum, cos_theta, m3, m4)
        span = np.maximum(high - low, 0.0)
        # d ln ŝ = 2 d√ŝ/√ŝ, dΦ₂ = p dcos θ/8π√ŝ, and the flux factor is 1/2ŝ.
        measure *= np.sqrt(p2) * angle_slope * span / (8 * np.pi * np.square(sqrt_s * sqrt_s))
        rapidity = np.where(span > 0, low + span * cube[2], 0.0)
        return Collisions(sqrt_s, cos_theta, m3, m4, rapidity, momentum, measure)

    def _line_shape(self, side: int, mass: Floats) -> Floats:
        """The density of a final particle's mass, for a propagator with a fixed width."""
        pole, width = self.process.phase_space.masses[side], self.process.widths[side]
        # A vector boson decays to light fermions at a rate that is proportional to its mass.
        is_vector = abs(self.process.final[side]) in _VECTOR_BOSONS
        decay = width * (mass**2 / pole if is_vector else pole)
        return 2 * mass / np.pi * decay / ((mass**2 - pole**2) ** 2 + (pole * width) ** 2)

    def _angle(self, u: Floats, momentum: Floats, mass: Any) -> tuple[Floats, Floats]:
        """cos θ and its derivative, flat in a rapidity so that forward peaks are straightened."""
        pt_min, pt_max = self.region.pt
        # The peak is as narrow as the cut allows. Without a cut, a mass is taken to set its width.
        width = pt_min or np.hypot(mass, 0.01 * momentum)
        velocity = momentum / np.hypot(momentum, width)

        def rapidity_at(pt: float) -> Floats:
            return np.arctanh(velocity * np.sqrt(np.maximum(1 - (pt / momentum) ** 2, 0.0)))

        inner = rapidity_at(pt_max) if pt_max < np.inf else 0.0
        span, signed = rapidity_at(pt_min) - inner, 2 * u - 1
        tanh = np.tanh(inner + span * abs(signed))
        cos_theta = np.copysign(np.minimum(tanh / velocity, 1.0), signed)
        return cos_theta, 2 * span * (1 - tanh * tanh) / velocity

    def _rapidity_range(
        self, sqrt_s: Floats, momentum: Floats, cos_theta: Floats, m3: Any, m4: Any
    ) -> tuple[Floats, Floats]:
        high = np.log(self.energy / sqrt_s)
        low, cut = -high, self.region.rapidity_max
        for sign, mass in ((1, m3), (-1, m4)) if cut < np.inf else ():
            velocity = np.clip(
                cos_theta * momentum / np.hypot(mass, momentum), 1e-16 - 1, 1 - 1e-16
            )
            own = sign * np.arctanh(velocity)
            low, high = np.maximum(low, -cut - own), np.minimum(high, cut - own)
        return low, high
