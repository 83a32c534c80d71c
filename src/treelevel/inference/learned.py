"""A model's likelihood ratio as limits use it: blind to its training events, and calibrated."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from treelevel.errors import InputError
from treelevel.events.sample import Analysis, Sample
from treelevel.inference.basis import Basis
from treelevel.polynomial import Term

_BLOCK_ELEMENTS = 2**21
# A slope moves from one by the share 1 − c/z² of a change of z standard errors, with this c.
_DOUBT = 2.0


def blocks(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Slices of rows that keep temporary arrays small."""
    step = max(1, _BLOCK_ELEMENTS // max(1, n_columns))
    return (slice(start, start + step) for start in range(0, n_rows, step))


def require_ratio_model(model: Any, name: str) -> None:
    """Refuse a surrogate, or an estimator that is not fitted."""
    if not hasattr(model, "terms_"):
        raise InputError(
            f"{name} is no fitted model of a likelihood ratio, as from `eft train`; "
            f"got {type(model).__name__}"
        )


def feature_columns(sample: Sample, names: Sequence[str]) -> pd.DataFrame:
    """These features of a sample."""
    if missing := [name for name in names if name not in sample.features]:
        raise InputError(
            f"sample {sample.name!r} has no feature {missing[0]!r}; "
            f"it has {', '.join(map(str, sample.features.columns))}"
        )
    return sample.features[list(names)]


@dataclass(frozen=True)
class KnownRatio:
    """A ratio that was not trained on these events, in the place of a model.

    `predict` takes a data frame of the features and returns (events, terms) monomial coefficients
    of dσ(θ)/dσ(SM), such as `ZHModel.true_coefficients`.
    """

    predict: Callable[[pd.DataFrame], np.ndarray]
    terms_: Sequence[Term]
    feature_names_: Sequence[str] | None = None
    training_: None = None


class LearnedRatio:
    """R(x) = offset + slope·prediction(x), for each channel and term.

    Attributes:
        cross_fitted: whether some events trained the model. Every event, observed ones too,
            then goes to the one fold of the model that cannot have seen it.
        unlearned: terms of the samples that the model lacks. Only their rate is used.
        slopes, offsets: by channel, (terms,).
    """

    def __init__(self, model: Any, analysis: Analysis, basis: Basis) -> None:
        require_ratio_model(model, "the model")
        self.model, self._basis = model, basis
        self._names = list(model.feature_names_ or analysis.feature_names)
        learned = {tuple(term): column for column, term in enumerate(model.terms_)}
        shared = [term for term in basis.terms if term in learned]
        if not shared:
            raise InputError(
                f"the model has the coefficients {sorted({n for t in learned for n in t})}, "
                f"but the samples have {basis.coefficients or 'no EFT weights'}"
            )
        self.unlearned = [term for term in basis.terms[1:] if term not in learned]
        self._sources = [learned[term] for term in shared]
        self._targets = basis.columns(shared)[1:]
        copies = [
            side
            for sample in analysis.samples
            for systematic in sample.systematics.values()
            for side in (systematic.up, systematic.down)
            if isinstance(side, Sample)
        ]
        record = model.training_
        seen = [
            sample
            for sample in ([*analysis.samples, *copies] if record else [])
            if len(sample)
            and record.overlaps(feature_columns(sample, self._names), sample.weights.event_ids)
        ]
        for sample in seen:
            if record.id_keys is not None and sample.weights.event_ids is None:
                raise InputError(
                    f"sample {sample.name!r} trained the model, but lacks the event ids by which "
                    "its folds were chosen; give them as PolynomialWeights(..., event_ids=)"
                )
        self.cross_fitted = bool(seen)
        self.slopes: dict[str, np.ndarray] = {}
        self.offsets: dict[str, np.ndarray] = {}

    def __call__(self, sample: Sample, channel: str, basis: Basis | None = None) -> np.ndarray:
        """(events, terms) the calibrated ratio, in all terms or in those of `basis`."""
        ratio = np.empty((len(sample), len(self._basis)), np.float32)
        self.predict(sample, ratio)
        self._correct(ratio, channel)
        return ratio if basis is None else ratio[:, self._basis.columns(basis.terms[1:])]

    def predict(self, sample: Sample, out: np.ndarray) -> None:
        """Write the model's own prediction."""
        features = feature_columns(sample, self._names)
        ids = sample.event_ids if self.cross_fitted else np.empty(0)
        out[:] = self._basis.degrees == 0
        for rows in blocks(*out.shape):
            if self.cross_fitted:
                values = self.model.predict_out_of_fold(features.iloc[rows], ids[rows])
            else:
                values = self.model.predict(features.iloc[rows])
            if not np.isfinite(values).all():
                raise InputError(f"the model's ratio is not finite on sample {sample.name!r}")
            out[rows, self._targets] = values[:, self._sources]

    def calibrate(self, samples: Sequence[Sample], ratios: Sequence[np.ndarray]) -> None:
        """Regress each term's true weights on its prediction, and correct `ratios` in place.

        The offset makes the ratio reproduce the total rate. The slope undoes the shrinkage of an
        undertrained model; it stays at one as far as the noise of the weights explains the change.
        The regression's instrument is clipped, so that no far tail decides the slope of the bulk.
        """
        for channel in dict.fromkeys(sample.channel for sample in samples):
            own = [(s, r) for s, r in zip(samples, ratios, strict=True) if s.channel == channel]
            total = sum(sample.sigma_sm_pb for sample, _ in own)
            sums = [(w0 @ r, w.sum(axis=0)) for w0, w, r in self._walk(own)]
            mean, true_mean = np.sum(sums, axis=0) / total
            spread = sum(np.abs(w0) @ np.abs(r - mean) for w0, _, r in self._walk(own)) / total
            variance, excess, noise = np.zeros((3, len(mean)))
            for w0, w, r in self._walk(own):
                r -= mean
                instrument = np.clip(r, -3 * spread, 3 * spread)
                w -= w0[:, None] * (r + true_mean)
                w *= instrument
                variance += w0 @ (r * instrument)
                excess += w.sum(axis=0)
                noise += np.einsum("it,it->t", w, w)
            # A term that is constant up to single precision has no slope to measure.
            varies = variance > 1e-12 * total * mean**2
            with np.errstate(divide="ignore", invalid="ignore"):
                change = excess / variance * np.fmax(0, 1 - _DOUBT * noise / excess**2)
            self.slopes[channel] = np.where(varies, np.maximum(0, 1 + change), 0.0)
            self.offsets[channel] = true_mean - self.slopes[channel] * mean
            for _, ratio in own:
                self._correct(ratio, channel)

    def _walk(self, pairs: Sequence[tuple[Sample, np.ndarray]]) -> Iterator[tuple[np.ndarray, ...]]:
        """Blocks of SM weights, weights of all terms and ratios, in double precision."""
        for sample, ratio in pairs:
            weights, columns = sample.weights, self._basis.columns(sample.weights.terms)
            for rows in blocks(*ratio.shape):
                terms = np.zeros(ratio[rows].shape)
                terms[:, 0], terms[:, columns[1:]] = weights.sm[rows], weights.monomials[rows]
                yield weights.sm[rows], terms, ratio[rows].astype(np.float64)

    def _correct(self, ratio: np.ndarray, channel: str) -> None:
        ratio *= self.slopes[channel].astype(np.float32)
        ratio += self.offsets[channel].astype(np.float32)
