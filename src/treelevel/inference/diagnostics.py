"""Checks of a limit and of the model behind it, against the simulation's true weights."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from treelevel.inference.likelihood import positive
from treelevel.inference.simulation import Simulation
from treelevel.inference.statistic import Statistic
from treelevel.polynomial import Term

#: Below this many effective events, a limit's own statistical error exceeds about 5%.
FEW_EVENTS = 100

_CURVE_EVENTS = 200_000
_CURVE_BINS = 20


@dataclass(frozen=True)
class Influence:
    """How the simulated events share the separation of a point from the SM, Σ Δw·ln r.

    Attributes:
        effective_events: (Σc)²/Σc² of their contributions c.
        largest_share: that of the largest one.
        variance_ratio: the variance of the statistic from the simulation over that from the data.
    """

    value: float
    effective_events: float
    largest_share: float
    variance_ratio: float


def influence(statistic: Statistic, value: float) -> Influence:
    """For a statistic in one coefficient, at this value of it."""
    simulation, phi = statistic.simulation, statistic.basis(np.array([value]))
    if statistic.is_unbinned:
        ratio = simulation.ratio @ phi
    else:
        yields = statistic.truth.bin_yields
        ratio = (yields @ phi / yields[:, 0])[statistic.cell_bins[statistic.cells]]
    log, weights = positive(ratio)[0], simulation.at(phi)
    shares = (weights - simulation.sm) * log
    with np.errstate(divide="ignore", invalid="ignore"):
        return Influence(
            value,
            float(shares.sum() ** 2 / (shares @ shares)),
            float(np.abs(shares).max() / abs(shares.sum())),
            float(weights**2 @ log**2 / (np.abs(weights) @ log**2)),
        )


@dataclass(frozen=True)
class Curve:
    """A term's learned and true coefficient, averaged in bins of `variable`."""

    variable: str
    edges: np.ndarray
    learned: np.ndarray
    true: np.ndarray
    error: np.ndarray


def coefficient_curves(simulation: Simulation, terms: list[Term]) -> list[tuple[Curve, Curve]]:
    """For each term: along the feature that it depends on most, and along its own prediction."""
    events, sm = simulation.thinned(_CURVE_EVENTS)
    signal = np.isin(simulation.channels[events], simulation.signal_channels)
    events, sm = events[signal], sm[signal]
    samples = simulation.analysis.samples
    features = pd.concat([sample.features for sample in samples]).iloc[events]
    binnings = {str(name): _bins(features[name].to_numpy(np.float64)) for name in features}
    boost = np.divide(sm, simulation.sm[events], out=np.ones_like(sm), where=sm != 0)
    curves = []
    for column in simulation.basis.columns(terms)[1:]:
        learned = simulation.ratio[events, column].astype(np.float64)
        phi = np.arange(len(simulation.basis)) == column
        true = (simulation.at(phi.astype(np.float64)) - simulation.sm)[events] * boost
        centred = sm * (learned - sm @ learned / sm.sum())
        explained = {
            name: np.nansum(_means(bins, len(edges), centred, np.abs(sm))[bins] * centred)
            for name, (edges, bins) in binnings.items()
        }
        name = max(explained, key=explained.__getitem__)
        along_feature = _curve(name, *binnings[name], sm, learned, true)
        curves.append((along_feature, _curve("prediction", *_bins(learned), sm, learned, true)))
    return curves


def _bins(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Edges at quantiles that are denser in the tails, and bins. Missing values get a last one."""
    known = values[np.isfinite(values)]
    levels = np.sin(np.linspace(0.02, 0.98, _CURVE_BINS + 1) * np.pi / 2) ** 2
    edges = np.unique(np.quantile(known, levels)) if len(known) else np.zeros(1)
    if len(edges) == 1:
        edges = edges + np.array([-0.5, 0.5])
    inside = (values >= edges[0]) & (values <= edges[-1])
    return edges, np.where(inside, np.searchsorted(edges[1:-1], values, "right"), len(edges) - 1)


def _means(bins: np.ndarray, count: int, values: np.ndarray, sm: np.ndarray) -> np.ndarray:
    total = np.bincount(bins, sm, count)
    return np.bincount(bins, values, count) / np.where(total > 0, total, np.nan)


def _curve(
    name: str,
    edges: np.ndarray,
    bins: np.ndarray,
    sm: np.ndarray,
    learned: np.ndarray,
    true: np.ndarray,
) -> Curve:
    count = len(edges)
    mean = _means(bins, count, true, sm)
    variance = _means(bins, count, (true - sm * mean[bins]) ** 2, sm) / np.bincount(bins, sm, count)
    learned = _means(bins, count, sm * learned, sm)
    return Curve(name, edges, learned[:-1], mean[:-1], np.sqrt(variance[:-1]))
