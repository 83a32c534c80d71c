"""A made-up process in which many operators differ only in their angular and energy dependence.

Each weight is |A₀ + Σ θ_a A_a|² with an unobserved helicity. All operators change the rate and grow
with the energy, so a histogram of one or two features tells few of them apart.
"""

from itertools import combinations_with_replacement, product

import numpy as np
import pandas as pd

import treelevel as tl

# Powers of cos Θ and cos θ, and the multiple of φ, in each operator's amplitude.
_SHAPES = sorted(product(range(3), range(3), (0, 1, -1, 2, -2)), key=lambda s: sum(map(abs, s)))


def simulate(n_events: int, n_coefficients: int, seed: int) -> tl.Sample:
    """Unweighted events of 1 pb, with 15 features. The weights are in single precision."""
    rng = np.random.default_rng(seed)
    energy = (1 - rng.random(n_events) * (1 - 5.0**-3)) ** (-1 / 3)
    cos_prod, cos_decay = rng.uniform(-1, 1, (2, n_events))
    phi, helicity = rng.uniform(-np.pi, np.pi, n_events), rng.choice([-1, 1], n_events)
    pt = energy * np.sqrt(1 - cos_prod**2)
    features = {
        "energy": energy,
        "pt": pt,
        "cos_prod": cos_prod,
        "cos_decay": cos_decay,
        "phi": phi,
    }
    features |= {"lepton_pt": pt * (1 + cos_decay) / 2, "eta": np.arctanh(cos_prod)}
    features |= {f"{f.__name__}_{m}phi": f(m * phi) for f in (np.cos, np.sin) for m in (1, 2)}
    features |= {f"noise_{i}": rng.normal(size=n_events) for i in range(4)}

    amplitudes = np.ones((n_coefficients + 1, n_events), np.complex64)
    for index, (prod, decay, turns) in enumerate(_SHAPES[:n_coefficients], start=1):
        shape = np.polynomial.Chebyshev.basis(prod)(cos_prod)
        shape = shape * np.polynomial.Chebyshev.basis(decay)(cos_decay)
        wave = np.exp(1j * (turns * phi + np.pi / 2 * (turns < 0)))
        growth = energy ** (1 + index % 3 / 2)
        amplitudes[index] = 0.1 * growth * (0.5 + shape * wave * (1 + 0.4 * helicity))

    pairs = list(combinations_with_replacement(range(n_coefficients + 1), 2))[1:]
    first, second = np.transpose(pairs)
    factors = ((2 - (first == second)) / n_events).astype(np.float32)
    monomials = np.empty((n_events, len(pairs)), np.float32)
    for start in range(0, n_events, 2000):
        block = amplitudes[:, start : start + 2000]
        monomials[start : start + 2000] = (block[first] * block[second].conj()).real.T * factors
    terms = [tuple(f"c{i:02d}" for i in pair if i) for pair in pairs]
    weights = tl.PolynomialWeights(terms, np.full(n_events, 1 / n_events), monomials)
    return tl.Sample(pd.DataFrame(features), weights)
