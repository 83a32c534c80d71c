"""The simulated events of one process, and the analysis that several such samples make up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from treelevel import polynomial
from treelevel.errors import InputError
from treelevel.events.identity import hash_rows
from treelevel.events.options import is_number
from treelevel.events.stamps import stamp
from treelevel.events.weights import PolynomialWeights
from treelevel.polynomial import Term

DEFAULT_CHANNEL = "all"


@dataclass(frozen=True, eq=False)
class Systematic:
    """A sample at +1σ and −1σ of one nuisance parameter.

    Each side is a factor on the normalisation (float), a factor on each event's weights (array),
    or a varied copy of the sample.
    """

    up: float | np.ndarray | Sample
    down: float | np.ndarray | Sample

    @property
    def is_normalization(self) -> bool:
        """Whether only the rate changes."""
        return isinstance(self.up, int | float) and isinstance(self.down, int | float)


@dataclass(frozen=True)
class Origin:
    """Where a sample came from. `points` and `generation_point` are those of its first file.

    Attributes:
        n_read: the events before any selection.
        residual: the largest misfit of the polynomial, relative to an event's largest weight.
        pdf_errors: how the PDF members combine, if the file says.
    """

    files: list[str]
    n_read: int
    points: list[Mapping[str, float]] = field(default_factory=list)
    generation_point: Mapping[str, float] | None = None
    residual: float | None = None
    tolerance: float | None = None
    pdf_errors: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """The selected events of one process in one channel.

    Attributes:
        features: one row per event; NaN where an object is missing.
        weights: in pb. They sum to the cross section after the selection.
        feature_definitions: JSON that `read_events(..., definitions=)` turns into the same
            columns for another file. None for features that were not read from a file.
        variations: the scale, PDF and other stored weights, as factors on the nominal weight.
        systematics: by nuisance parameter. Equal names are one parameter across an analysis.
        notes: what a user should know about how the files were understood.
    """

    features: pd.DataFrame
    weights: PolynomialWeights
    name: str = "signal"
    channel: str = DEFAULT_CHANNEL
    feature_definitions: dict[str, Any] | None = None
    variations: Mapping[str, np.ndarray] = field(default_factory=dict)
    systematics: Mapping[str, Systematic] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    origin: Origin | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.features, pd.DataFrame):
            raise InputError(
                f"the features of sample {self.name!r} must be a data frame, "
                f"got {type(self.features).__name__}"
            )
        if len(self.features) != len(self.weights):
            raise InputError(
                f"sample {self.name!r} has {len(self.features)} rows of features "
                f"but {len(self.weights)} weights"
            )
        for name, systematic in self.systematics.items():
            if not all(map(self._is_side, (systematic.up, systematic.down))):
                raise InputError(
                    f"sample {self.name!r}: each side of the systematic {name!r} must be a finite "
                    f"number, an array of {len(self):,} such factors, or a Sample"
                )
        if self.feature_definitions is not None:
            stamp(self.features, self.feature_definitions, self.weights.event_ids)

    @property
    def event_ids(self) -> np.ndarray:
        """A uint64 hash of each event as stored in its file, or else of its features."""
        if self.weights.event_ids is not None:
            return self.weights.event_ids
        return hash_rows(self.features.to_numpy())

    @property
    def sigma_sm_pb(self) -> float:
        """The SM cross section of the selected events."""
        return float(self.weights.sm.sum())

    def varied(self, nuisance: str, side: Literal["up", "down"]) -> Sample:
        """The sample at ±1σ of a nuisance parameter; itself if it does not depend on that one."""
        if nuisance not in self.systematics:
            return self
        change = getattr(self.systematics[nuisance], side)
        if isinstance(change, Sample):
            return change
        return replace(self, weights=self.weights.scaled(change), systematics={})

    def _is_side(self, side: Any) -> bool:
        if isinstance(side, np.ndarray):
            return side.shape == (len(self),) and bool(np.isfinite(side).all())
        return isinstance(side, Sample) or is_number(side)

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: Any) -> Sample:
        """The events at a slice, mask or index array, with their weights unchanged.

        Varied copies hold other events, and are kept whole: cut on features with `where`.
        """
        rows = rows if isinstance(rows, slice) else np.atleast_1d(rows)

        def take(change: Any) -> Any:
            return change[rows] if isinstance(change, np.ndarray) else change

        return replace(
            self,
            features=self.features.iloc[rows].reset_index(drop=True),
            weights=self.weights[rows],
            variations={name: factors[rows] for name, factors in self.variations.items()},
            systematics={
                name: Systematic(take(s.up), take(s.down)) for name, s in self.systematics.items()
            },
        )

    def where(self, passes: Any) -> Sample:
        """The events for which `passes(sample)` is true, in the varied copies too."""

        def cut(change: Any) -> Any:
            return change.where(passes) if isinstance(change, Sample) else change

        kept = self[np.asarray(passes(self), dtype=bool)]
        systematics = {
            name: Systematic(cut(s.up), cut(s.down)) for name, s in kept.systematics.items()
        }
        return replace(kept, systematics=systematics)

    def __repr__(self) -> str:
        return (
            f"Sample({self.name!r}, {len(self):,} events, {self.features.shape[1]} features, "
            f"coefficients {self.weights.coefficients}, σ_SM = {self.sigma_sm_pb:.6g} pb)"
        )


@dataclass(frozen=True, eq=False)
class Analysis:
    """Samples that add up, in channels that share no events. All have the same features.

    Attributes:
        samples: one for each process and channel.
        control_regions: channels that constrain nuisance parameters, and train no model.
        selections: each channel's selection, by which observed events are sorted.
    """

    samples: Sequence[Sample]
    control_regions: tuple[str, ...] = ()
    selections: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.samples:
            raise InputError("an analysis needs at least one sample")
        for sample in self.samples:
            if list(sample.features.columns) != self.feature_names:
                raise InputError(
                    f"sample {sample.name!r} has the features {list(sample.features.columns)}, "
                    f"but {self.samples[0].name!r} has {self.feature_names}"
                )

    @property
    def feature_names(self) -> list[str]:
        """The columns of every sample's features."""
        return list(self.samples[0].features.columns)

    @property
    def feature_definitions(self) -> dict[str, Any] | None:
        """How every sample's features were computed."""
        return self.samples[0].feature_definitions

    @property
    def terms(self) -> list[Term]:
        """The terms of all samples. `sample.weights.with_terms` brings a sample to them."""
        return polynomial.sort_terms(t for sample in self.samples for t in sample.weights.terms)

    @property
    def coefficients(self) -> list[str]:
        """The Wilson coefficients of all samples."""
        return polynomial.coefficients_of(self.terms)

    @property
    def channels(self) -> dict[str, list[Sample]]:
        """The samples of each channel, control regions included."""
        names = dict.fromkeys(sample.channel for sample in self.samples)
        return {name: [s for s in self.samples if s.channel == name] for name in names}

    @property
    def nuisances(self) -> list[str]:
        """The names of all nuisance parameters."""
        return sorted({name for sample in self.samples for name in sample.systematics})

    @property
    def notes(self) -> list[str]:
        """The distinct notes of all samples."""
        return list(dict.fromkeys(note for sample in self.samples for note in sample.notes))

    def combined(self, channel: str | None = None) -> Sample:
        """The nominal events of one channel, or by default of all but the control regions."""
        if channel is None:
            parts = [s for s in self.samples if s.channel not in self.control_regions]
        else:
            parts = self.channels[channel]
        if len(parts) == 1 and parts[0].weights.terms == self.terms:
            return parts[0]
        return Sample(
            pd.concat([part.features for part in parts], ignore_index=True),
            PolynomialWeights.concatenate([part.weights for part in parts]).with_terms(self.terms),
            name=" + ".join(dict.fromkeys(part.name for part in parts)),
            channel=channel or DEFAULT_CHANNEL,
            feature_definitions=self.feature_definitions,
            notes=tuple(self.notes),
        )
