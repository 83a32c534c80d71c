"""A made-up process with a known likelihood ratio, which needs no training."""

import numpy as np
import pandas as pd
import pytest

import treelevel as tl
from treelevel.inference.learned import KnownRatio

TERMS = [("a",), ("b",), ("a", "a"), ("a", "b"), ("b", "b")]


def monomials(energy, angle, hidden):
    """|1 + a·A + b·B|², where B has a part whose sign nobody sees."""
    first = 0.3 * energy + 0j
    second = 0.4 * np.sqrt(energy) * np.exp(1j * angle) + 0.3 * hidden
    cross = 2 * (first * second.conj()).real
    return np.column_stack(
        [2 * first.real, 2 * second.real, abs(first) ** 2, cross, abs(second) ** 2]
    )


def true_coefficients(X):
    return sum(monomials(X["energy"].to_numpy(), X["angle"].to_numpy(), s) for s in (-1, 1)) / 2


class Toy:
    """1 pb in the SM, so that 1/fb gives 1,000 events."""

    terms = TERMS
    ideal = KnownRatio(true_coefficients, TERMS)

    @staticmethod
    def sample(n, seed=0, negative=0.0, **options):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(
            {"energy": rng.exponential(size=n), "angle": rng.uniform(-np.pi, np.pi, n)}
        )
        sm = np.where(rng.random(n) < negative, -1.0, 1.0)
        sm /= sm.sum()
        terms = monomials(X["energy"].to_numpy(), X["angle"].to_numpy(), rng.choice([-1, 1], n))
        return tl.Sample(X, tl.PolynomialWeights(TERMS, sm, sm[:, None] * terms), **options)

    @classmethod
    def background(cls, n, seed=1, pb=1.0, **options):
        features = cls.sample(n, seed).features * [0.6, 1.0]
        weights = tl.PolynomialWeights.from_monomials({(): np.full(n, pb / n)})
        return tl.Sample(features, weights, name="background", **options)

    @staticmethod
    def draw(pool, point, lumi, rng):
        """One pseudo-experiment, event by event."""
        cumulative = np.cumsum(pool.weights.at(point)) * 1000 * lumi
        places = rng.random(rng.poisson(cumulative[-1])) * cumulative[-1]
        return pool.features.iloc[np.searchsorted(cumulative, places)]

    @classmethod
    def full_analysis(cls):
        """Two samples, a control region, and every kind of nuisance."""
        signal, background = cls.sample(6000), cls.background(4000)
        tilt = 1 + 0.05 * np.tanh(signal.features["energy"].to_numpy() - 1)
        shifted = [
            tl.Sample(background.features * [f, 1.0], background.weights) for f in (1.05, 0.96)
        ]
        shared = {"lumi": tl.Systematic(1.03, 0.98), "rate": tl.Systematic(1.2, 0.85)}
        return tl.Analysis(
            [
                cls.sample(
                    6000,
                    systematics={"lumi": shared["lumi"], "scale": tl.Systematic(tilt, 1 / tilt)},
                ),
                cls.background(4000, systematics=shared | {"jes": tl.Systematic(*shifted)}),
                cls.background(2000, seed=2, pb=3.0, channel="control", systematics=shared),
            ],
            control_regions=("control",),
        )


@pytest.fixture(scope="session")
def toy():
    return Toy
