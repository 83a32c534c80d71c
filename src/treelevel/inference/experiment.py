"""An analysis at one luminosity, ready to test Wilson coefficients against data."""

import copy
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import chdtrc
from threadpoolctl import ThreadpoolController

from treelevel import polynomial
from treelevel.errors import InputError
from treelevel.events.sample import Analysis, Sample
from treelevel.events.weights import PolynomialWeights
from treelevel.inference.contour import Contour, scan_pair
from treelevel.inference.fisher import Fisher, fisher_information
from treelevel.inference.fit import fit
from treelevel.inference.learned import feature_columns
from treelevel.inference.likelihood import Data
from treelevel.inference.scan import Scan, scan_coefficient
from treelevel.inference.settings import Settings
from treelevel.inference.simulation import Simulation
from treelevel.inference.statistic import Statistic
from treelevel.inference.toys import TIE, Hypothesis
from treelevel.inference.workspace import to_pyhf
from treelevel.polynomial import Point

type Observed = Sample | pd.DataFrame | Mapping[str, Sample | pd.DataFrame]
Profile = bool | Sequence[str]

_KEPT_STATISTICS = 4
_POOLS = ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The last bits of a product depend on the number of threads, and toys would amplify them."""
    with _POOLS.limit(limits=1, user_api="blas"):
        yield


class Experiment:
    """Intervals, contours and p-values from a model, simulated events and a luminosity.

    Args:
        model: a fitted estimator of the likelihood ratio, or a `KnownRatio`.
        samples: a `Sample`, several that add up, or an `Analysis`. Weights are in pb.
        lumi: integrated luminosity in 1/fb.
        **settings: see `Settings`.

    In every method, `data` holds the features of the observed events: a `Sample` or a data frame,
    or a dict of them by channel. Without it the result is the one expected in the SM. `profile`
    is True to profile all other coefficients, or names some; the rest are zero.
    """

    @one_blas_thread()
    def __init__(
        self,
        model: Any,
        samples: Sample | Sequence[Sample] | Analysis,
        lumi: float,
        **settings: Any,
    ) -> None:
        if not isinstance(lumi, int | float | np.number) or not 0 < float(lumi) < np.inf:
            raise InputError(f"the luminosity must be a positive number of 1/fb; got {lumi!r}")
        self.model, self.lumi, self.settings = model, lumi, Settings(**settings)
        if not isinstance(samples, Analysis):
            samples = Analysis([samples] if isinstance(samples, Sample) else list(samples))
        self.analysis = samples
        if shared := set(samples.coefficients) & set(samples.nuisances):
            raise InputError(f"{min(shared)!r} names both a coefficient and a nuisance parameter")
        self.simulation = Simulation.of(model, samples, lumi)
        self._statistics: dict[tuple[str, ...], Statistic] = {}
        self._lock = threading.Lock()
        self._last_hypothesis: Hypothesis | None = None
        self._cuts: list[tuple[str, float]] = []
        self._all_channels = list(samples.channels)

    @property
    def coefficients(self) -> list[str]:
        """The Wilson coefficients of the samples."""
        return self.analysis.coefficients

    def using(self, **settings: Any) -> Self:
        """The same events and predictions with other settings, such as `statistic="rate"`."""
        if settings.keys() & {"statistic", "features"}:
            settings = {"statistic": "unbinned", "features": (), "bins": None} | settings
        other = copy.copy(self)
        other.settings, other._statistics = replace(self.settings, **settings), {}
        return other

    def binned(self) -> Self:
        """This experiment if it has bins, or else its counterpart binned in the learned ratio."""
        return self.using(statistic="binned") if self.settings.statistic == "unbinned" else self

    def below(self, feature: str, cut: float) -> Experiment:
        """The experiment with only the events whose `feature` is at most `cut`.

        It drops channels that the cut empties, and applies the cut to observed events too.
        """
        samples = [s.where(partial(_passes, [(feature, cut)])) for s in self.analysis.samples]
        filled = {sample.channel for sample in samples if len(sample)}
        if not filled - set(self.analysis.control_regions):
            raise InputError(f"no simulated event has {feature} ≤ {cut:g}")
        samples = [sample for sample in samples if sample.channel in filled]
        analysis = replace(self.analysis, samples=samples)
        other = Experiment(self.model, analysis, self.lumi, **vars(self.settings))
        other._cuts, other._all_channels = [*self._cuts, (feature, cut)], self._all_channels
        return other

    @one_blas_thread()
    def scan(
        self, coefficient: str, data: Observed | None = None, *, profile: Profile = False
    ) -> Scan:
        """The 68% and 95% intervals on one coefficient."""
        statistic = self.statistic([coefficient], profile)
        return scan_coefficient(statistic, self.data(statistic, data), coefficient)

    @one_blas_thread()
    def contour(
        self,
        x: str,
        y: str,
        data: Observed | None = None,
        *,
        profile: Profile = False,
        box: Sequence[Sequence[float]] | None = None,
    ) -> Contour:
        """The 68% and 95% regions for two coefficients.

        The grid starts on `box`, ((x low, x high), (y low, y high)), and widens if it must.
        """
        if x == y:
            raise InputError(f"a contour needs two different coefficients; got {x!r} twice")
        if box is None:
            quick = self.using(asymptotic=True)
            box = [window([quick.scan(name, data, profile=profile)]) for name in (x, y)]
        statistic = self.statistic([x, y], profile)
        return scan_pair(statistic, self.data(statistic, data), (x, y), np.array(box))

    @one_blas_thread()
    def p_value(
        self,
        point: Point,
        data: Observed | None = None,
        *,
        profile: Profile = False,
        auxiliary: Mapping[str, float] | None = None,
        random_state: int | None = None,
    ) -> float:
        """The p-value of the coefficients in `point`; NaN if a yield is negative there.

        `auxiliary` gives outcomes other than zero to the measurements that constrain nuisances,
        and `random_state` other toys, as a pseudo-experiment needs.
        """
        if not point:
            raise InputError("name at least one coefficient to test, such as {'cHW': 0.0}")
        if unknown := set(auxiliary or ()) - set(self.analysis.nuisances):
            raise InputError(f"unknown nuisance parameter {min(unknown)!r}")
        statistic = self.statistic(list(point), profile)
        names, observed = statistic.basis.coefficients, self.data(statistic, data, auxiliary)
        start = np.zeros((1, len(statistic.likelihood.scales)))
        start[:, : len(names)] = polynomial.point_matrix([point], names)
        tested = np.isin(np.arange(start.size), [names.index(name) for name in point])
        conditional = fit(statistic.likelihood, observed, start, ~tested)[0]
        if not statistic.truth.is_valid(conditional)[0]:
            return np.nan
        # With nothing to fit, many data sets can share one hypothesis and its toys.
        hypothesis = self._last_hypothesis
        shared, n_toys = tested.all() and random_state is None, self.settings.toys
        if not (shared and hypothesis and hypothesis.is_at(statistic, conditional[0])):
            hypothesis = Hypothesis(
                statistic, conditional[0], tested, observed, n_toys, random_state
            )
        self._last_hypothesis = hypothesis if shared else None
        t = hypothesis.t(observed)[0]
        if self.settings.asymptotic:
            return float(chdtrc(len(point), t))
        toys = hypothesis.distribution()
        return float((1 + np.sum(toys >= t - TIE)) / (1 + len(toys)))

    def pyhf(
        self, points: Sequence[Point], data: Observed | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """A pyhf workspace of the SM, and a patch set with one patch for each point.

        The bins are those for the coefficients that the points name. An unbinned experiment
        exports its binned counterpart.
        """
        if not (names := sorted({name for point in points for name in point})):
            raise InputError("name at least one point to patch, such as [{'cHW': 0.1}]")
        binned = self.binned()
        statistic = binned.statistic(names)
        counts = binned.data(statistic, data).counts[0]
        return to_pyhf(statistic, counts, polynomial.point_matrix(points, names))

    def fisher(self) -> Fisher:
        """The Fisher information of all coefficients at the SM, without nuisances."""
        return fisher_information(self.simulation)

    def statistic(self, tested: Sequence[str], profile: Profile = False) -> Statistic:
        """The bins and the likelihood for these coefficients."""
        others = self.coefficients if profile is True else profile or []
        names = tuple(sorted({*tested, *([others] if isinstance(others, str) else others)}))
        polynomial.require_known(names, self.coefficients)
        with self._lock:
            statistic = self._statistics.pop(names, None) or Statistic(
                self.simulation.restricted(names, self.settings.linear), self.settings
            )
            self._statistics[names] = statistic
            for oldest in list(self._statistics)[:-_KEPT_STATISTICS]:
                del self._statistics[oldest]
        return statistic

    def observed_events(self, data: Observed) -> dict[str, Sample]:
        """`data` as one sample for each channel."""
        channels = self._all_channels
        if not isinstance(data, Mapping):
            data = {channels[0]: data}
        if set(data) != set(channels):
            raise InputError(
                f"data must be a dict with the channels {', '.join(channels)}; "
                f"got {', '.join(data)}"
            )
        events = {name: _as_sample(data[name]) for name in self.analysis.channels}
        if self._cuts:
            return {name: s.where(partial(_passes, self._cuts)) for name, s in events.items()}
        return events

    def data(
        self,
        statistic: Statistic,
        data: Observed | None,
        auxiliary: Mapping[str, float] | None = None,
    ) -> Data:
        """Observed events, or the SM expectation, in the terms of a statistic."""
        if data is None:
            return statistic.asimov
        return statistic.observed(self.observed_events(data), auxiliary)


def _passes(cuts: Sequence[tuple[str, float]], sample: Sample) -> np.ndarray:
    """Whether each event is above none of the cuts. A missing value is above none."""
    values = feature_columns(sample, [feature for feature, _ in cuts]).to_numpy()
    return ~np.any(values > [cut for _, cut in cuts], axis=1)


def window(scans: Sequence[Scan]) -> tuple[float, float]:
    """A range that shows the 95% intervals around each best fit, but no distant second one."""
    ends = []
    for scan in scans:
        typical = np.abs(scan.values[scan.values != 0]).min() * 20
        finite = np.nan_to_num(scan.intervals(95), neginf=-typical, posinf=typical).reshape(-1, 2)
        if not len(finite):
            finite = np.array([[-typical, typical]])
        gaps = np.maximum(finite[:, 0] - scan.best_fit, scan.best_fit - finite[:, 1])
        ends += finite[gaps < 4 * np.ptp(finite[gaps.argmin()])].ravel().tolist()
    low, high = min(ends), max(ends)
    return low - 0.35 * (high - low), high + 0.35 * (high - low)


def _as_sample(events: Sample | pd.DataFrame) -> Sample:
    if isinstance(events, Sample):
        return events
    if not isinstance(events, pd.DataFrame):
        raise InputError(
            f"observed events are a Sample or a data frame; got {type(events).__name__}"
        )
    count = len(events)
    return Sample(events, PolynomialWeights([], np.ones(count), np.empty((count, 0))), name="data")
