"""Synthetic event samples whose likelihood ratio is known in closed form.

None is a real process. Each weight is |A₀ + Σ θ_a A_a|² at the event's visible *and* unobserved
variables, and the truth is its exact conditional mean given the visible features.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np


@dataclass
class Events:
    """Features, weights and the true ratio; columns follow `terms`."""

    X: np.ndarray
    sm: np.ndarray
    monomials: np.ndarray
    truth: np.ndarray
    terms: list[tuple[str, ...]]

    def weights(self) -> dict[tuple[str, ...], np.ndarray]:
        """The argument of `PolynomialWeights.from_monomials`."""
        return {(): self.sm} | dict(zip(self.terms, self.monomials.T, strict=True))

    def unexplained(self, prediction: np.ndarray) -> float:
        """The share of the true ratio's variance that is left over, averaged over the terms."""
        mean = np.average(self.truth, axis=0, weights=self.sm)
        left = self.sm @ (prediction - self.truth) ** 2
        return float(np.mean(left / (self.sm @ (self.truth - mean) ** 2)))


def _pairs(n_coefficients: int) -> list[tuple[int, int]]:
    """Amplitude indices of each term, linear ones first; index 0 is the SM."""
    return list(combinations_with_replacement(range(n_coefficients + 1), 2))[1:]


def _terms(n_coefficients: int) -> list[tuple[str, ...]]:
    return [tuple(f"c{i:02d}" for i in pair if i) for pair in _pairs(n_coefficients)]


def _square(amplitudes: np.ndarray) -> np.ndarray:
    """Monomials of |Σ θ_a A_a|² from amplitudes (1 + coefficients, ...), along a last axis."""
    columns = [
        (1 if a == b else 2) * (amplitudes[a] * amplitudes[b].conj()).real
        for a, b in _pairs(len(amplitudes) - 1)
    ]
    return np.stack(columns, axis=-1)


def helicity(n: int, seed: int) -> Events:
    """Energy growth and angular interference; 12 features, weights that vary 100-fold.

    Unobserved: the helicity of the decaying fermion and the direction of the incoming quark.
    """
    rng = np.random.default_rng(seed)
    energy = (1 - rng.random(n) * (1 - 8.0**-2)) ** -0.5
    cos_prod, cos_decay = rng.uniform(-0.95, 0.95, n), rng.uniform(-1, 1, n)
    phi = rng.uniform(-np.pi, np.pi, n)
    rapidity = rng.normal(0, 1.2 / np.sqrt(energy))
    sin_prod, sin_decay = np.sqrt(1 - cos_prod**2), np.sqrt(1 - cos_decay**2)

    states, priors = [], []
    for direction in (1, -1):
        for spin, spin_share in ((1, 0.4), (-1, 0.6)):
            plus, minus = (
                (1 + s * direction * cos_prod)
                * (1 + s * spin * cos_decay)
                * np.exp(1j * s * phi)
                * (direction * spin / 4)
                for s in (1, -1)
            )
            longitudinal = sin_prod * sin_decay
            sm = longitudinal + 0.7 * (plus + minus) / energy
            even = 0.4 * (longitudinal + energy * (plus + minus))
            odd = 0.4j * energy * (plus - minus)
            states.append([sm, 0.3 * energy**1.5 * sm, even, odd])
            priors.append(spin_share / (1 + np.exp(-2 * direction * rapidity)))
    amplitudes, prior = np.swapaxes(states, 0, 1), np.array(priors)
    # An incoherent floor keeps the SM density away from zero.
    density = prior * (np.abs(amplitudes[0]) ** 2 + 0.1)
    terms = prior[..., None] * _square(amplitudes)
    total = density.sum(axis=0)
    state = (rng.random(n) * total > density.cumsum(axis=0)[:-1]).sum(axis=0)
    rows = np.arange(n)
    sm = total / energy
    pt = energy * sin_prod
    lepton_pt = pt * (1 + cos_decay) / 2
    X = [energy, cos_prod, cos_decay, phi, rapidity, pt, lepton_pt, pt - lepton_pt]
    X += [rapidity + np.arctanh(cos_prod), np.cos(phi), rng.normal(size=n), rng.random(n)]
    joint = terms[state, rows] / density[state, rows, None]
    truth = terms.sum(axis=0) / total[:, None]
    return Events(np.column_stack(X), sm, sm[:, None] * joint, truth, _terms(3))


def smeared(n: int, seed: int, n_coefficients: int = 3) -> Events:
    """Six unobserved Gaussian variables u, seen through 15 noisy, warped mixtures of them.

    Amplitudes are sums of exp(k·u) with complex k, whose posterior mean is exp(k·μ + kΣk/2).
    """
    fixed = np.random.default_rng(2023)
    n_latent, n_features, n_modes, noise = 6, 15, 8, 0.35
    mixing = np.eye(n_latent)[np.arange(n_features) % n_latent]
    mixing += 0.4 * fixed.normal(size=mixing.shape) * (fixed.random(mixing.shape) < 0.3)
    mixing[-3:] = 0
    k = 0.25 * fixed.normal(size=(n_modes, n_latent)) + 0.9j * fixed.normal(
        size=(n_modes, n_latent)
    )
    k *= fixed.random(k.shape) < 0.4
    k = np.vstack([np.zeros(n_latent), k])
    couplings = np.zeros((n_coefficients + 1, n_modes + 1), complex)
    couplings[0, 0] = 1
    for row in couplings[1:]:
        modes = fixed.choice(n_modes, 3, replace=False) + 1
        row[[0, *modes]] = 0.3 * (fixed.normal(size=4) + 1j * fixed.normal(size=4))

    rng = np.random.default_rng(seed)
    u = rng.normal(size=(n, n_latent))
    seen = u @ mixing.T + noise * rng.normal(size=(n, n_features))
    covariance = np.linalg.inv(np.eye(n_latent) + mixing.T @ mixing / noise**2)
    mean = seen @ mixing @ covariance / noise**2
    both = (k[:, None] + k.conj()).reshape(-1, n_latent)
    spread = np.exp(np.sum(both @ covariance * both, axis=1) / 2)
    products = np.array(
        [
            (1 if a == b else 2) * np.outer(couplings[a], couplings[b].conj()).ravel()
            for a, b in _pairs(n_coefficients)
        ]
    )
    sm = rng.uniform(0.5, 1.5, n)
    monomials, truth = np.empty((2, n, len(products)))
    for start in range(0, n, 10_000):
        rows = slice(start, start + 10_000)
        for out, centre, factor in ((monomials, u, 1), (truth, mean, spread)):
            waves = np.exp(centre[rows] @ k.T)
            pairs = (waves[:, :, None] * waves[:, None].conj()).reshape(len(waves), -1) * factor
            out[rows] = pairs.real @ products.real.T - pairs.imag @ products.imag.T
    monomials *= sm[:, None]
    seen[:, ::3] = 100 * np.exp(0.5 * seen[:, ::3])
    seen[:, 1::3] = np.tanh(0.4 * seen[:, 1::3])
    return Events(seen, sm, monomials, truth, _terms(n_coefficients))


def mixture(n: int, seed: int) -> Events:
    """A resonance over an equal background, with a jet count and missing values; 10 features.

    Unobserved: whether an event is signal, and a sign in one amplitude.
    """
    rng = np.random.default_rng(seed)
    signal = rng.random(n) < 0.5
    mass = np.where(signal, rng.normal(125, 10, n), rng.normal(110, 35, n))
    pt = rng.exponential(np.where(signal, 1.0, 0.7))
    tag = rng.normal(np.where(signal, 0.5, -0.5))
    jets = rng.poisson(np.where(signal, 1.5, 1.0))
    log_odds = np.log(3.5) - (mass - 125) ** 2 / 200 + (mass - 110) ** 2 / 2450
    log_odds += np.log(0.7) + pt * (1 / 0.7 - 1) + tag + jets * np.log(1.5) - 0.5
    phi, cos_theta, eta = rng.uniform(-np.pi, np.pi, n), rng.uniform(-1, 1, n), rng.normal(size=n)
    jet_pt = np.where(jets > 0, 0.3 + rng.exponential(0.5, n), np.nan)
    recoil = np.nan_to_num(jet_pt)

    def monomials(sign: np.ndarray | int) -> np.ndarray:
        threshold = np.sqrt(np.maximum(pt - 1.5, 0))
        first = 0.2 + 0.3 * pt * (1 - cos_theta**2) + 0.4j * threshold
        second = 0.4 * np.sqrt(pt + recoil) * np.exp(1j * phi) + 0.3 * sign * cos_theta
        third = 0.3 * np.tanh(eta) * cos_theta + 0.2 * (jets >= 2) + 0.3j * recoil
        return _square(np.array([np.ones(n), first, second, third]))

    forward = 1 / (1 + np.exp(-1.5 * eta))
    joint = signal[:, None] * monomials(np.where(rng.random(n) < forward, 1, -1))
    truth = forward[:, None] * monomials(1) + (1 - forward[:, None]) * monomials(-1)
    truth /= 1 + np.exp(-log_odds[:, None])
    X = [mass, pt, tag, jets, phi, cos_theta, eta, jet_pt, rng.normal(size=n), rng.random(n)]
    return Events(np.column_stack(X), np.ones(n), joint, truth, _terms(3))


MODELS = {"helicity": helicity, "smeared": smeared, "mixture": mixture}
