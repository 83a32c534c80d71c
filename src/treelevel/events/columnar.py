"""Events in columns: NanoAOD, topcoffea, `p_C`, Delphes or a flat table, from any store."""

from collections.abc import Generator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from treelevel.errors import InputError
from treelevel.events.branches import Branches, Columns
from treelevel.events.conventions import (
    GENERATOR_WEIGHTS,
    WeightColumns,
    find_weights,
    weight_id,
)
from treelevel.events.layouts import Layout, Problem, confirms_nominal
from treelevel.events.options import ReadOptions
from treelevel.events.source import (
    PROBE,
    Chunk,
    Normalization,
    Source,
    Span,
    StoredWeights,
    Totals,
    relative,
)
from treelevel.events.stores import Store

CHUNK_ROWS = 50_000
SPAN_ROWS = 250_000
# Beyond this ratio of σ_SM to the sum of nominal weights, other units are likelier than a
# generation point that the user did not mention.
_OTHER_UNITS = 30


class ColumnarEvents(Source):
    """The events of one store."""

    def __init__(self, store: Store) -> None:
        self.store, self.name, self.size, self.process = store, store.name, store.size, {}
        self._columns, self._units_unknown = WeightColumns(), False
        if not store.n_rows:
            raise InputError("the table is empty: it has no events")

    def read_layout(self, options: ReadOptions) -> Layout:
        count = min(PROBE.stop, self.store.n_rows)
        with self.store.open(0, count) as read:
            first = Columns(self.store.names, cache(read), slice(0, count))
            self._columns, layout = find_weights(self.store, first, options)
            if layout.points and self._are_factors(layout, self._weights(0, first), options):
                self._columns = replace(self._columns, relative=True)
                note = f"the points' weights are factors on {self._columns.nominal!r}"
                layout = replace(layout, notes=[*layout.notes, note])
        stated = self._columns.relative or layout.generation_point or options.normalization
        self._units_unknown = not stated
        if not (self._columns.nominal or self._columns.eft or options.cross_section_pb):
            raise InputError(
                "there is no column of weights, such as 'weight'; name it (--weight-column), "
                "or give the cross section of unweighted events (--cross-section)"
            )
        return layout

    def spans(self) -> list[Span]:
        # A span is held whole, so with many weights it has fewer rows: 40 million numbers or so.
        n_weights = sum(self._columns.table.values())
        starts = self.store.boundaries(min(SPAN_ROWS, 10_000 * max(4000 // (n_weights or 1), 1)))
        return [Span(*ends) for ends in zip(starts, [*starts[1:], self.store.n_rows], strict=True)]

    def chunks(self, span: Span) -> Generator[Chunk]:
        count = min(span.stop, self.store.n_rows) - span.start
        weight_columns = {*filter(weight_id, self.store.names), *self._columns.table}
        weight_columns.add(self._columns.nominal or "")
        with self.store.open(span.start, span.start + count) as read:
            cached = cache(read)
            for offset in range(0, count, CHUNK_ROWS):
                rows = slice(offset, min(offset + CHUNK_ROWS, count))
                columns = Columns(self.store.names, cached, rows)
                branches = Branches(columns, weight_columns)
                weights = cache(partial(self._weights, span.start + offset, columns))
                ids = partial(branches.event_ids, weights)
                yield Chunk(span.start + offset, branches.content(), weights, ids)

    def normalization(self, totals: Totals) -> Normalization:
        notes: list[str] = []
        squares = totals.nominal_squared if self._columns.relative else totals.sm_squared
        if (
            np.isclose(squares, totals.events, rtol=1e-6)
            and totals.nominal_squared == totals.events
        ):
            advice = "which is no cross section in pb; give one (--cross-section)"
            notes.append(Problem(f"every weight is ±1, {advice}"))
        runs = self.store.run_totals()
        if runs and runs[0] > 0:
            generated, total = runs
            skimmed = total / (totals.tally or total)
            return Normalization(1 / generated, generated, skimmed, notes=notes)
        if "Event_CrossSection" in self.store.names and totals.nominal:
            # The generator's running estimate, which accounts for events that merging dropped.
            with self.store.open(self.store.n_rows - 1, self.store.n_rows) as read:
                stated = float(read("Event_CrossSection").values.sum())
            if stated > 0:
                return Normalization(stated / totals.nominal, totals.events)
        nominal, table = self._columns.nominal, self._columns.table
        in_an_array = "p_C" in table or any(width > 1 for width in table.values())
        if nominal in GENERATOR_WEIGHTS or (in_an_array and not nominal):
            note = "the cross section is the mean weight, as if no event had been dropped"
            return Normalization(1 / totals.events, totals.events, notes=[*notes, note])
        low, high = sorted([abs(totals.sm), abs(totals.nominal)])
        if self._units_unknown and nominal and high > _OTHER_UNITS * low:
            raise InputError(
                f"{self.name}: {nominal!r} sums to {totals.nominal:.4g}, but the EFT weights at "
                f"the SM to {totals.sm:.4g}. Store them in the same units, or give the "
                "normalization of the EFT weights, or the generation point if it is not the SM"
            )
        note = f"a file's cross section in pb is the sum of {nominal or 'its weights'}"
        return Normalization(1.0, totals.events, may_be_part=True, notes=[*notes, note])

    def _are_factors(self, layout: Layout, stored: StoredWeights, options: ReadOptions) -> bool:
        """Whether the points' weights are 1 at the generation point, not the nominal weight."""
        if self._columns.relative or not layout.has_nominal:
            return False
        as_they_are, as_factors = (
            partial(confirms_nominal, layout, stored.eft, nominal, options.tolerance)
            for nominal in (stored.nominal, np.ones(len(stored.nominal)))
        )
        return as_factors() and not as_they_are()

    def _weights(self, first: int, stored: Columns) -> StoredWeights:
        columns, ones = self._columns, np.ones(stored.n_events)
        read = partial(_weight_matrix, stored, first)
        # Each column stays contiguous: filling rows from hundreds of columns is slow.
        blocks = [read(name, width).T for name, width in columns.table.items()]
        table = np.concatenate(blocks).T if blocks else np.empty((len(ones), 0))
        eft = table if len(columns.eft) == table.shape[1] else table[:, columns.eft]
        is_relative = columns.relative
        if columns.nominal:
            nominal = read(columns.nominal, 1)[:, 0].astype(np.float64)
        else:
            nominal = eft[:, 0].astype(np.float64) if eft.size and not is_relative else ones
        varied = table[:, list(columns.variations.values())]
        factors = relative(varied, ones if is_relative else nominal)
        variations = dict(zip(columns.variations, factors, strict=True))
        for column, names in columns.factors.items():
            variations.update(zip(names, relative(read(column, len(names)), ones), strict=True))
        # NanoAOD's Runs tree sums genWeight, whichever weight is the nominal one here.
        tally = read("genWeight", 1) if "genWeight" in stored.names else nominal
        unit = nominal if is_relative else None
        return StoredWeights(nominal, eft, unit, variations, float(tally.sum(dtype=np.float64)))


def _weight_matrix(stored: Columns, first: int, name: str, width: int) -> np.ndarray:
    values, counts = stored.column(name)
    if counts is not None and (wrong := np.flatnonzero(counts != width)).size:
        raise InputError(
            f"event {first + wrong[0] + 1}: {name} holds {counts[wrong[0]]} weights, "
            f"where {width} are expected"
        )
    if (wrong := np.flatnonzero(~np.isfinite(values))).size:
        raise InputError(
            f"event {first + wrong[0] // width + 1}: the weight in {name} is {values[wrong[0]]}; "
            "weights must be finite, and none may be missing"
        )
    return values.reshape(-1, width).astype(np.result_type(values, np.float32), copy=False)
