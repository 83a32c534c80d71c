"""One statistic on one set of coefficients: its bins, its likelihood, and data in its terms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from treelevel.errors import InputError
from treelevel.events.sample import Sample
from treelevel.inference.condense import Condenser
from treelevel.inference.learned import blocks, feature_columns
from treelevel.inference.likelihood import BINNED_FLOOR, LEARNED_FLOOR, Data, Likelihood
from treelevel.inference.nuisances import Nuisances
from treelevel.inference.partition import Partition
from treelevel.inference.reference import Reference
from treelevel.inference.settings import Settings
from treelevel.inference.simulation import Events, Simulation, group_sums

_GROWING_EVENTS = 100_000
_ASIMOV_ROWS = 16_000
_CELLS_PER_COEFFICIENT, _MOST_CELLS = 32, 256
# Effective simulated events.
_MIN_BIN_EVENTS = 50
_MIN_CELL_EVENTS = 10
# A cut must be worth this much of −2 ln L at a reference point, where the whole is about 4.
_MIN_GAIN = 1e-4


class Statistic:
    """Events fall into cells, and cells into bins. Only the unbinned statistic has finer cells.

    Attributes:
        cells, entries: of each simulated event. An entry is one sample in one bin.
        cell_bins, bin_channels, entry_parts: what each cell, bin and entry belongs to.
        entry_at: (parts, bins) the entry of a sample in a bin of its channel.
        truth: the binned likelihood with the simulation's own yields, from which toys come.
        likelihood: the one in the test statistic. If unbinned, its yields are the learned ones.
    """

    def __init__(self, simulation: Simulation, settings: Settings) -> None:
        self.simulation, self.settings, self.basis = simulation, settings, simulation.basis
        growing, weights = simulation.thinned(_GROWING_EVENTS)
        if settings.simulation_statistics:
            # A simulation that is smaller than the data limits how fine a change can be seen.
            weights /= 1 + simulation.sm @ simulation.sm / simulation.sm.sum()
        self.reference = Reference.of(self.basis, simulation.ratio[growing], weights)
        n_channels = len(simulation.analysis.channels)
        self.partition = Partition(np.arange(n_channels))
        n_bins = self._grow(growing, weights)
        self.cell_bins = self.partition.ancestors(n_bins)
        self.bin_channels = self.partition.ancestors(n_channels)[:n_bins]
        self.is_unbinned = settings.statistic == "unbinned" and len(self.partition) > n_channels

        by_part = [self._cells_of(p.sample, p.ratio, p.channel) for p in simulation.parts]
        self.cells = np.concatenate(by_part)
        present = np.array([self.bin_channels == part.channel for part in simulation.parts])
        self.entry_parts, entry_bins = np.nonzero(present)
        self.entry_at = np.cumsum(present).reshape(present.shape) - 1
        self.entries = np.concatenate(
            [self.entry_at[part, self.cell_bins[cells]] for part, cells in enumerate(by_part)]
        )
        self.truth = self._binned_likelihood(entry_bins)
        self.likelihood = self._learned_likelihood() if self.is_unbinned else self.truth

    @property
    def n_bins(self) -> int:
        """The number of bins in all channels."""
        return len(self.bin_channels)

    def is_valid(self, thetas: np.ndarray) -> np.ndarray:
        """Whether no nominal yield is negative at each θ."""
        return self.truth.is_valid(np.pad(thetas, ((0, 0), (0, len(self.truth.nuisances)))))

    def bins_of(self, channel: int) -> np.ndarray:
        """The bins of a channel, in the order of their coordinates."""
        order = self.partition.order(self.n_bins)
        return order[self.bin_channels[order] == channel]

    @cached_property
    def asimov(self) -> Data:
        """The data set that equals the SM expectation."""
        simulation, counts = self.simulation, self.truth.bin_yields[:, 0]
        if not self.is_unbinned or len(simulation.sm) <= _ASIMOV_ROWS:
            return self.data(counts[None], simulation.ratio, self.cells, simulation.sm[None])
        origin = self.basis(np.zeros(len(self.basis.coefficients)))
        draws = max(8, _ASIMOV_ROWS // len(self.partition))
        rows = self.condenser(simulation.sm, origin).draw(draws, np.random.default_rng(0))
        shares = np.bincount(self.cells, simulation.sm, len(self.partition)) / draws
        cells = np.repeat(np.arange(len(shares)), draws)
        return self.data(counts[None], rows, cells, shares[cells][None])

    def condenser(self, weights: np.ndarray, phi: np.ndarray) -> Condenser:
        """A source of rows that stand for each cell's events, with these weights, at φ."""
        return Condenser(self.simulation.ratio, self.cells, self._by_cell, weights, phi)

    def observed(
        self, events: Mapping[str, Sample], auxiliary: Mapping[str, float] | None = None
    ) -> Data:
        """Observed events, by channel."""
        learned, channels = self.simulation.learned, list(self.simulation.analysis.channels)
        rows, by_channel = [], []
        for name, sample in events.items():
            rows.append(learned(sample, name, self.basis))
            by_channel.append(self._cells_of(sample, rows[-1], channels.index(name)))
        cells = np.concatenate(by_channel)
        counts = np.bincount(self.cell_bins[cells], minlength=self.n_bins).astype(np.float64)
        outcomes = np.array([[(auxiliary or {}).get(n, 0.0) for n in self.truth.nuisances.names]])
        return self.data(counts[None], np.vstack(rows), cells, np.ones((1, len(cells))), outcomes)

    def data(
        self,
        counts: np.ndarray,
        rows: np.ndarray,
        cells: np.ndarray,
        multiplicity: np.ndarray,
        auxiliary: np.ndarray | None = None,
    ) -> Data:
        """Data sets with these counts in the bins, made of these rows in these cells."""
        if auxiliary is None:
            auxiliary = np.zeros((len(counts), len(self.truth.nuisances)))
        if not self.is_unbinned:
            return Data(counts, auxiliary, rows, multiplicity).binned()
        yields = self.likelihood.bin_yields
        rows = np.vstack([rows, yields / yields[:, :1]])
        tau = self.likelihood.data_shares
        multiplicity = np.hstack([multiplicity * tau[self.cell_bins[cells]], -counts * tau])
        return Data(counts, auxiliary, rows, multiplicity)

    @cached_property
    def _by_cell(self) -> np.ndarray:
        return np.argsort(self.cells, kind="stable")

    def _features(self, sample: Sample) -> np.ndarray:
        return feature_columns(sample, self.settings.features).to_numpy(np.float64)

    def _cells_of(self, sample: Sample, ratio: np.ndarray, channel: int) -> np.ndarray:
        cells = np.full(len(ratio), channel)
        if self.settings.features:
            return self.partition.assign(self._features(sample) / self._units, cells)
        if self.partition.rounds:
            for rows in blocks(*ratio.shape):
                z = self.reference.coordinates(ratio[rows])
                cells[rows] = self.partition.assign(z, cells[rows])
        return cells

    def _grow(self, events: np.ndarray, weights: np.ndarray) -> int:
        """Cut the signal channels into bins and cells, and return the number of bins."""
        simulation, settings, partition = self.simulation, self.settings, self.partition
        signal, self._units = simulation.signal_channels, np.ones(1)
        if settings.statistic == "rate":
            return len(partition)
        if isinstance(settings.bins, Sequence):
            partition.cut_at_edges(signal, np.array(settings.bins[1:-1], np.float64))
            return len(partition)
        inside = np.isin(simulation.channels[events], signal)
        events, weights = events[inside], weights[inside]
        channels, min_gain = simulation.channels[events], _MIN_GAIN
        if settings.statistic == "feature":
            parts = [self._features(part.sample) for part in simulation.parts]
            z, min_gain = np.vstack(parts)[events], 0.0
            # A missing value is below every cut, here and in `Partition.assign`.
            lowest = np.nan_to_num(np.fmin.reduce(z))
            z = np.where(np.isnan(z), lowest, z)
            self._units = np.where(z.std(axis=0) > 0, z.std(axis=0), 1.0)
            z /= self._units
        else:
            z = self.reference.coordinates(simulation.ratio[events])
        shapes = any(
            not systematic.is_normalization
            for sample in simulation.analysis.samples
            for systematic in sample.systematics.values()
        )
        per_channel = settings.bins or settings.default_bins(len(self.basis.coefficients), shapes)
        size = len(partition) + (per_channel - 1) * len(signal)
        partition.grow(
            z, channels, weights, size=size, min_events=_MIN_BIN_EVENTS, min_gain=min_gain
        )
        n_bins = len(partition)
        if settings.statistic == "unbinned":
            size = min(_CELLS_PER_COEFFICIENT * len(self.basis.coefficients), _MOST_CELLS)
            size = max(size, 2 * n_bins)
            partition.grow(
                z, channels, weights, size=size, min_events=_MIN_CELL_EVENTS, min_gain=min_gain
            )
        return n_bins

    def _binned_likelihood(self, entry_bins: np.ndarray) -> Likelihood:
        simulation, n_entries = self.simulation, len(entry_bins)
        yields = sum(p.yields(own, n_entries) for p, own in simulation.by_part(self.entries))
        bins = entry_bins[self.entries]
        sm = np.bincount(bins, simulation.sm, self.n_bins)
        for empty in np.flatnonzero(sm <= 0)[:1]:
            channel = self.bin_channels[empty]
            raise InputError(
                f"bin {np.sum(self.bin_channels[: empty + 1] == channel)} of channel "
                f"{list(simulation.analysis.channels)[channel]!r} has an SM yield of "
                f"{sm[empty]:g}; choose wider bins"
            )
        typical = simulation.at(self.reference.phi)
        errors = np.sqrt(np.bincount(bins, typical**2, self.n_bins))
        errors /= np.maximum(np.bincount(bins, typical, self.n_bins), sm)
        nuisances = self._nuisances(typical, n_entries)
        return Likelihood(
            self.basis,
            np.asarray(yields),
            entry_bins,
            errors * self.settings.simulation_statistics,
            nuisances,
            BINNED_FLOOR,
            np.concatenate([self.reference.scales, np.ones(len(nuisances))]),
        )

    def _nuisances(self, typical: np.ndarray, n_entries: int) -> Nuisances:
        """Relative changes of each entry, with the weights of the reference point."""
        simulation, names = self.simulation, self.simulation.analysis.nuisances
        nominal = np.bincount(self.entries, typical, n_entries)
        shapes, owners, factors, reach = np.zeros((2, len(names), n_entries)), [], [], []
        weights = [own for _, own in simulation.by_part(typical)]
        for index, (part, entries) in enumerate(simulation.by_part(self.entries)):
            own = self.entry_parts == index
            for name, systematic in part.sample.systematics.items():
                if systematic.is_normalization:
                    owners.append(names.index(name))
                    factors.append(_normalisation(part, name))
                    reach.append(own)
                    continue
                for shape, side in zip(shapes, ("up", "down"), strict=True):
                    if (copy := simulation.copies.get((index, name, side))) is not None:
                        cells = self._cells_of(copy.sample, copy.ratio, copy.channel)
                        moved = self.entry_at[index, self.cell_bins[cells]]
                        varied = np.bincount(moved, copy.at(self.reference.phi), n_entries)
                    else:
                        changed = weights[index] * getattr(systematic, side)
                        varied = np.bincount(entries, changed, n_entries)
                    filled = own & (nominal != 0)
                    shape[names.index(name), filled] = varied[filled] / nominal[filled] - 1
        up, down = np.reshape(factors, (-1, 2)).T
        applies = np.reshape(reach, (-1, n_entries)).astype(np.float64)
        return Nuisances(names, shapes[0], shapes[1], np.array(owners, int), up, down, applies)

    def _learned_likelihood(self) -> Likelihood:
        """Yields that are sums of the learned ratio, and so free of the noise of single weights.

        Within a bin, the samples share the correction as they share the EFT effect.
        """
        simulation, truth = self.simulation, self.truth
        bins = self.cell_bins[self.cells]
        learned = group_sums(bins, self.n_bins, simulation.sm, simulation.ratio)
        effects = np.abs(truth.yields[:, 1:]) @ self.basis(self.reference.scales)[1:]
        effects += 1e-9 * np.abs(truth.yields[:, 0])
        shares = effects / np.bincount(truth.bins, effects)[truth.bins]
        yields = truth.yields + shares[:, None] * (learned - truth.bin_yields)[truth.bins]
        return replace(truth, yields=yields, floor=LEARNED_FLOOR)


def _normalisation(part: Events, name: str) -> list[float]:
    systematic = part.sample.systematics[name]
    factors = np.array([systematic.up, systematic.down], np.float64)
    if not np.all((factors > 0) & np.isfinite(factors)):
        raise InputError(
            f"normalisation {name!r} of sample {part.sample.name!r} needs positive factors; "
            f"got {factors[0]:g} and {factors[1]:g}"
        )
    return factors.tolist()
