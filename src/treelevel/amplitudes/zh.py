"""Helicity amplitudes of q q̄ → ZH, Z → ℓ⁺ℓ⁻ with the operators cHq3, cHW and cHWtil.

The conventions are those of SMEFTsim 3 in the m_W scheme, with Λ = 1 TeV. cHq3 shifts the
left-handed Zqq vertex and adds the qqZH contact term. cHW and cHWtil add HZZ and HγZ vertices.

Every amplitude is a coupling times Σ_λ d¹_{σλ}(Θ) F_λ e^{iλφ} d¹_{λτ}(θ), where σ is the spin of
the quark pair along the axis, λ the helicity of the Z and τ that of the ℓ⁻. The form factors are

    vertex                        F_±           F_0
    g^{μν}                        1             E/m
    q·k g^{μν} − k^μ q^ν          √s E          √s m
    ε^{μνρσ} q_ρ k_σ              ∓i √s |k|     0

for a Z of mass m, energy E and momentum k in the ZH rest frame.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

COEFFICIENTS = ("cHW", "cHWtil", "cHq3")
_FACTORS = [(0, i) for i in range(4)] + [(i, j) for i in range(1, 4) for j in range(i, 4)]
#: The monomials of the squared amplitude, in the order of every result here.
TERMS = tuple(tuple(COEFFICIENTS[i - 1] for i in pair if i) for pair in _FACTORS)

Z_MASS = 91.1876
Z_WIDTH = 2.4952
W_MASS = 80.387
HIGGS_MASS = 125.09
FERMI_CONSTANT = 1.166379e-5
CUTOFF = 1000.0

_VEV = (np.sqrt(2) * FERMI_CONSTANT) ** -0.5
_COS2_W = (W_MASS / Z_MASS) ** 2
_SIN2_W = 1 - _COS2_W
_Z_COUPLING = 2 * Z_MASS / _VEV
_HANDEDNESS = np.array([-1.0, 1.0])


@dataclass(frozen=True)
class Kinematics:
    """Points of phase space, described in the ZH rest frame.

    Attributes:
        sqrt_s: The ZH mass.
        cos_theta: cos Θ, of the Z to the z axis.
        cos_theta_hat: cos θ, of the ℓ⁻ in the Z's rest frame to the Z's flight direction z′.
        phi_hat: φ, the azimuth of the ℓ⁻ about z′, with y′ along z × z′.
        z_mass: The mass of the lepton pair.
    """

    sqrt_s: Floats
    cos_theta: Floats
    cos_theta_hat: Floats
    phi_hat: Floats
    z_mass: Floats | float = Z_MASS

    @classmethod
    def from_momenta(
        cls, quark: Floats, positive: Floats, negative: Floats, higgs: Floats
    ) -> Kinematics:
        """Take the angles from (n, 4) momenta (E, px, py, pz), with the z axis along the quark."""
        total = positive + negative + higgs
        quark, negative, boson = (
            _to_rest_frame(p, total) for p in (quark, negative, positive + negative)
        )
        axis, z = _unit(quark[:, 1:]), _unit(boson[:, 1:])
        y = _unit(np.cross(axis, z))
        lepton = _unit(_to_rest_frame(negative, boson)[:, 1:])
        phi = np.arctan2(np.vecdot(lepton, y), np.vecdot(lepton, np.cross(y, z)))
        return cls(_mass(total), np.vecdot(axis, z), np.vecdot(lepton, z), phi, _mass(boson))

    @property
    def energy(self) -> Floats:
        """The energy of the Z."""
        return (self.sqrt_s**2 + self.z_mass**2 - HIGGS_MASS**2) / (2 * self.sqrt_s)

    @property
    def momentum(self) -> Floats:
        """The momentum of the Z."""
        return np.sqrt(np.maximum(self.energy**2 - self.z_mass**2, 0.0))


def helicity_terms(points: Kinematics) -> Floats:
    """Return the monomial coefficients of |M|², with the initial average, in GeV⁻².

    The axes are: term (as in `TERMS`), quark type (down, up), the quark's direction (along z,
    against it), its handedness (left, right), that of the lepton, and the point.
    """
    metric, even, odd = _lorentz_structures(points)
    standard, contact, field_strength = _production_couplings(points.sqrt_s**2)
    couplings = (standard, field_strength, field_strength, contact)
    # A quark that runs against the axis has the opposite spin along it.
    structures = [np.stack([part, part[::-1]]) for part in (metric, even, odd, metric)]
    lepton = _Z_COUPLING * np.array([_SIN2_W - 0.5, _SIN2_W])[:, None]
    currents = 4 * (points.sqrt_s * points.z_mass) ** 2
    decay = lepton**2 * currents * np.abs(_z_propagator(points.z_mass**2)) ** 2 / 12
    terms = np.empty((len(TERMS), 2, 2, 2, 2, len(points.sqrt_s)))
    for term, (i, j) in zip(terms, _FACTORS, strict=True):
        coupling = (couplings[i] * couplings[j].conj())[:, None, :, None]
        structure = structures[i] * structures[j].conj() * (decay if i == j else 2 * decay)
        term[...] = coupling.real * structure.real - coupling.imag * structure.imag
    return terms


def squared_amplitude(
    quark_pdg: ArrayLike,
    quark: ArrayLike,
    positive: ArrayLike,
    negative: ArrayLike,
    higgs: ArrayLike,
) -> Floats:
    """Return the (n, 10) monomial coefficients of |M|² for one lepton flavour, in GeV⁻².

    It is summed over final and averaged over initial helicities and colours. The momenta of the
    quark, ℓ⁺, ℓ⁻ and Higgs boson are (n, 4) arrays of (E, px, py, pz), in any frame.
    """
    momenta = (np.asarray(p, dtype=float) for p in (quark, positive, negative, higgs))
    down, up = (
        helicity_terms(Kinematics.from_momenta(*momenta))[:, :, 0].sum(axis=(2, 3)).swapaxes(0, 1)
    )
    return np.where(np.asarray(quark_pdg) % 2 == 0, up, down).T


def _lorentz_structures(points: Kinematics) -> tuple[NDArray[np.complex128], ...]:
    """The three vertices between the two currents, each with the axes σ, τ and point."""
    spin, lepton = _HANDEDNESS[:, None, None], _HANDEDNESS[None, :, None]
    production, decay = spin * points.cos_theta, lepton * points.cos_theta_hat
    phase = np.exp(1j * points.phi_hat)
    plus = (1 + production) * (1 + decay) / 4 * phase
    minus = (1 - production) * (1 - decay) / 4 * phase.conj()
    longitudinal = -spin * lepton * np.sqrt((1 - production**2) * (1 - decay**2)) / 2
    energy, mass = points.energy, points.z_mass
    return (
        plus + minus + energy / mass * longitudinal,
        points.sqrt_s * (energy * (plus + minus) + mass * longitudinal),
        -1j * points.sqrt_s * points.momentum * (plus - minus),
    )


def _production_couplings(s: Floats) -> tuple[NDArray[np.complex128], ...]:
    """The SM, cHq3 and cHW factors, each with the axes quark type, handedness and point."""
    charge = np.array([-1 / 3, 2 / 3])[:, None, None]
    isospin = np.array([[-0.5, 0.0], [0.5, 0.0]])[:, :, None]
    z_exchange = _Z_COUPLING * (isospin - charge * _SIN2_W) * _z_propagator(s)
    photon_exchange = _Z_COUPLING * _SIN2_W * charge / s
    shift = _Z_COUPLING * isospin * (_VEV / CUTOFF) ** 2
    return (
        2 * Z_MASS**2 / _VEV * z_exchange,
        2 * shift / _VEV * (Z_MASS**2 * _z_propagator(s) + 1),
        4 * _VEV / CUTOFF**2 * _COS2_W * (z_exchange + photon_exchange),
    )


def _z_propagator(s: Floats | float) -> NDArray[np.complex128]:
    return 1 / (np.asarray(s) - Z_MASS**2 + 1j * Z_MASS * Z_WIDTH)


def _mass(p: Floats) -> Floats:
    return np.sqrt(p[:, 0] ** 2 - np.vecdot(p[:, 1:], p[:, 1:]))


def _unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _to_rest_frame(p: Floats, frame: Floats) -> Floats:
    mass = _mass(frame)
    energy = (p[:, 0] * frame[:, 0] - np.vecdot(p[:, 1:], frame[:, 1:])) / mass
    shift = (p[:, 0] + energy) / (frame[:, 0] + mass)
    return np.column_stack([energy, p[:, 1:] - shift[:, None] * frame[:, 1:]])
