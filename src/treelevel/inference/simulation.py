"""Simulated events at one luminosity, each with the ratio that a model predicts for it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from treelevel.errors import InputError
from treelevel.events.sample import Analysis, Sample
from treelevel.events.weights import PolynomialWeights
from treelevel.inference.basis import Basis
from treelevel.inference.learned import LearnedRatio, blocks

_EVENTS_PER_PB_AND_INVERSE_FB = 1000.0


def group_sums(
    groups: np.ndarray, count: int, weights: np.ndarray, matrix: np.ndarray
) -> np.ndarray:
    """(count, columns) Σ weights·matrix over the rows of each group, in double precision."""
    sums = np.zeros((count, matrix.shape[1]))
    for rows in blocks(*matrix.shape):
        size = len(groups[rows])
        member = sparse.csc_array((weights[rows], groups[rows], np.arange(size + 1)), (count, size))
        sums += member @ matrix[rows]
    return sums


@dataclass(frozen=True)
class Events:
    """One sample in one channel, or a varied copy of it.

    Attributes:
        weights: in pb, with only the terms of `basis`.
        ratio: (events, terms) the learned ratio, in single precision to halve the memory.
        scale: events per pb.
    """

    sample: Sample
    channel: int
    basis: Basis
    weights: PolynomialWeights
    ratio: np.ndarray
    scale: float

    def at(self, phi: np.ndarray) -> np.ndarray:
        """The expected number of events that each simulated one stands for."""
        monomials = self.weights.monomials
        own = phi[self.basis.columns(self.weights.terms)[1:]].astype(monomials.dtype)
        return self.scale * (self.weights.sm + monomials @ own)

    def yields(self, groups: np.ndarray, count: int) -> np.ndarray:
        """(count, terms) the polynomial of the expected number of events in each group."""
        yields = np.zeros((count, len(self.basis)))
        columns, scale = self.basis.columns(self.weights.terms), np.full(len(groups), self.scale)
        yields[:, 0] = np.bincount(groups, scale * self.weights.sm, count)
        yields[:, columns[1:]] = group_sums(groups, count, scale, self.weights.monomials)
        return yields

    def restricted(self, basis: Basis, ratio: np.ndarray) -> Events:
        """The same events with fewer terms."""
        weights = self.weights.with_terms(set(self.weights.terms) & set(basis.terms))
        return replace(self, basis=basis, weights=weights, ratio=ratio)


@dataclass(frozen=True)
class Simulation:
    """All samples of an analysis. Arrays over events run through `parts` in turn.

    Attributes:
        ratio: (events, terms); the ratio of each part is a view of it.
        copies: the varied copies, by part, nuisance and side.
    """

    analysis: Analysis
    learned: LearnedRatio
    basis: Basis
    parts: list[Events]
    ratio: np.ndarray
    copies: dict[tuple[int, str, str], Events]

    @classmethod
    def of(cls, model: object, analysis: Analysis, lumi: float) -> Simulation:
        """Apply a model to every event, and calibrate it on them."""
        channels = list(analysis.channels)
        for name, samples in analysis.channels.items():
            if not (total := sum(sample.sigma_sm_pb for sample in samples)) > 0:
                raise InputError(
                    f"channel {name!r} has an SM cross section of {total:g} pb; limits need a "
                    "positive one, so loosen its selection or add its samples"
                )
        basis = Basis(analysis.coefficients, analysis.terms)
        learned = LearnedRatio(model, analysis, basis)
        ratio = np.empty((sum(map(len, analysis.samples)), len(basis)), np.float32)
        views = _split(ratio, analysis.samples)
        for sample, view in zip(analysis.samples, views, strict=True):
            learned.predict(sample, view)
        learned.calibrate(analysis.samples, views)

        def events(sample: Sample, channel: str, values: np.ndarray) -> Events:
            scale = lumi * _EVENTS_PER_PB_AND_INVERSE_FB
            return Events(sample, channels.index(channel), basis, sample.weights, values, scale)

        parts = [
            events(s, s.channel, view) for s, view in zip(analysis.samples, views, strict=True)
        ]
        copies = {
            (index, name, side): events(copy, sample.channel, learned(copy, sample.channel))
            for index, sample in enumerate(analysis.samples)
            for name, systematic in sample.systematics.items()
            for side in ("up", "down")
            if isinstance(copy := getattr(systematic, side), Sample)
        }
        return cls(analysis, learned, basis, parts, ratio, copies)

    def restricted(self, coefficients: Sequence[str], linear: bool) -> Simulation:
        """With all other coefficients at zero, and with `linear` no terms of higher order."""
        names = set(coefficients)
        terms = [t for t in self.basis.terms[1:] if set(t) <= names and not (linear and t[1:])]
        if len(terms) + 1 == len(self.basis):
            return self
        basis, columns = Basis(sorted(names), terms), self.basis.columns(terms)
        ratio = self.ratio.take(columns, axis=1)
        views = _split(ratio, self.analysis.samples)
        return replace(
            self,
            basis=basis,
            parts=[p.restricted(basis, view) for p, view in zip(self.parts, views, strict=True)],
            ratio=ratio,
            copies={
                key: copy.restricted(basis, copy.ratio.take(columns, axis=1))
                for key, copy in self.copies.items()
            },
        )

    @cached_property
    def sm(self) -> np.ndarray:
        """Every event's SM weight, in events."""
        return np.concatenate([part.scale * part.weights.sm for part in self.parts])

    @cached_property
    def channels(self) -> np.ndarray:
        """Every event's channel."""
        return np.concatenate([np.full(len(part.ratio), part.channel) for part in self.parts])

    @cached_property
    def signal_channels(self) -> np.ndarray:
        """The channels that are not control regions."""
        controls = self.analysis.control_regions
        return np.flatnonzero([name not in controls for name in self.analysis.channels])

    def at(self, phi: np.ndarray) -> np.ndarray:
        """Every event's weight at the monomials φ, in events."""
        return np.concatenate([part.at(phi) for part in self.parts])

    def by_part(self, values: np.ndarray) -> Iterator[tuple[Events, np.ndarray]]:
        """Each part with its share of an array over events."""
        return zip(self.parts, _split(values, self.analysis.samples), strict=True)

    def thinned(self, limit: int) -> tuple[np.ndarray, np.ndarray]:
        """About `limit` events, and SM weights that let them stand for all.

        Every part keeps an equal number, so that a large background does not crowd out a signal.
        """
        rng = np.random.default_rng(0)
        chance = np.concatenate(
            [
                np.full(len(part.ratio), min(1, limit / len(self.parts) / max(1, len(part.ratio))))
                for part in self.parts
            ]
        )
        events = np.flatnonzero(rng.random(len(chance)) < chance)
        return events, self.sm[events] / chance[events]


def _split(values: np.ndarray, samples: Sequence[Sample]) -> list[np.ndarray]:
    return np.split(values, np.cumsum([len(sample) for sample in samples])[:-1])
