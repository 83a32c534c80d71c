"""Events in columns: NanoAOD, topcoffea, `p_C`, Delphes or a flat table, from any store."""

from collections.abc import Generator
from functools import cache, partial

import numpy as np

from treelevel.errors import InputError
from treelevel.events.branches import Branches
from treelevel.events.conventions import (
    GENERATOR_WEIGHTS,
    RELATIVE_WEIGHTS,
    WeightColumns,
    find_weights,
    weight_id,
)
from treelevel.events.layouts import Layout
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


class ColumnarEvents(Source):
    """The events of one store."""

    def __init__(self, store: Store) -> None:
        self.store, self.name, self.size, self.process = store, store.name, store.size, {}
        self._columns = WeightColumns()
        if not store.n_rows:
            raise InputError("the table is empty: it has no events")

    def read_layout(self, options: ReadOptions) -> Layout:
        count = min(PROBE.stop, self.store.n_rows)
        with self.store.open(0, count) as read:
            first = Branches(self.store.names, cache(read), slice(0, count))
            self._columns, layout = find_weights(self.store, first, options)
        if not (self._columns.nominal or self._columns.eft or options.cross_section_pb):
            raise InputError(
                "there is no column of weights, such as 'weight'; name it (--weight-column), "
                "or give the cross section of unweighted events (--cross-section)"
            )
        return layout

    def spans(self) -> list[Span]:
        starts = self.store.boundaries()
        return [Span(*ends) for ends in zip(starts, [*starts[1:], self.store.n_rows], strict=True)]

    def chunks(self, span: Span) -> Generator[Chunk, None, None]:
        count = min(span.stop, self.store.n_rows) - span.start
        weight_columns = {*filter(weight_id, self.store.names), *self._columns.table}
        weight_columns.add(self._columns.nominal or "")
        with self.store.open(span.start, span.start + count) as read:
            cached = cache(read)
            for offset in range(0, count, CHUNK_ROWS):
                rows = slice(offset, min(offset + CHUNK_ROWS, count))
                branches = Branches(self.store.names, cached, rows, weight_columns)
                weights = cache(partial(self._weights, span.start + offset, branches))
                ids = partial(branches.event_ids, weights)
                yield Chunk(span.start + offset, branches.content(), weights, ids)

    def normalization(self, totals: Totals) -> Normalization:
        runs = self.store.run_totals()
        if runs and runs[0] > 0:
            generated, total = runs
            return Normalization(1 / generated, generated, total / (totals.tally or total))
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
            return Normalization(1 / totals.events, totals.events, notes=[note])
        note = "a file's cross section in pb is the sum of its weights"
        return Normalization(1.0, totals.events, may_be_part=True, notes=[note])

    def _weights(self, first: int, branches: Branches) -> StoredWeights:
        columns, ones = self._columns, np.ones(branches.n_events)
        read = partial(_weight_matrix, branches, first)
        blocks = [read(name, width) for name, width in columns.table.items()]
        table = np.hstack(blocks) if blocks else np.empty((len(ones), 0))
        eft = table if len(columns.eft) == table.shape[1] else table.take(columns.eft, axis=1)
        is_relative = RELATIVE_WEIGHTS in columns.table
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
        tally = read("genWeight", 1) if "genWeight" in branches.names else nominal
        unit = nominal if is_relative else None
        return StoredWeights(nominal, eft, unit, variations, float(tally.sum(dtype=np.float64)))


def _weight_matrix(branches: Branches, first: int, name: str, width: int) -> np.ndarray:
    values, counts = branches.column(name)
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
