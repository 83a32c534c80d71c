"""One file's way from stored events to features and polynomial weights. Workers run this."""

import filecmp
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from treelevel.errors import InputError
from treelevel.events.definitions import Definitions, Scope
from treelevel.events.layouts import Layout, Problem, Solver
from treelevel.events.source import PROBE, Chunk, Source, Span, StoredWeights, Totals, located
from treelevel.files import existing_file


def file_kind(path: Path) -> str:
    """One of "root", "parquet", "lhe" and "table", by the first bytes where they tell."""
    with existing_file(path).open("rb") as stream:
        start = stream.read(1024)
    name = path.name.lower()
    if name.endswith(".toml"):
        raise InputError(f"{path}: is an analysis file, not events; read_analysis reads it")
    if start.startswith(b"root\0") or name.endswith(".root"):
        return "root"
    if start.startswith(b"PAR1") or name.endswith((".parquet", ".pq")):
        return "parquet"
    return "lhe" if b"<LesHouchesEvents" in start or ".lhe" in name[-8:] else "table"


def as_list(files: Any) -> list[Any]:
    """One input or several, as a list."""
    return list(files) if isinstance(files, list | tuple | Iterator) else [files]


def distinct_inputs(files: Any) -> tuple[list[Any], list[str]]:
    """The inputs with each file once, under whatever name, and a note on any repeats."""
    kept: list[Any] = []
    notes: list[str] = []
    by_glance: dict[tuple[int, int], list[Any]] = {}
    for item in as_list(files):
        if isinstance(item, str | os.PathLike):
            alike = by_glance.setdefault(_glance(existing_file(item)), [])
            if first := next((f for f in alike if filecmp.cmp(f, item, shallow=False)), None):
                notes.append(Problem(f"{item} repeats {first}: it is given twice, and read once"))
                continue
            alike.append(item)
        kept.append(item)
    return kept, notes


def _glance(path: Path) -> tuple[int, int]:
    """A file's size and a hash of its middle, by which few files have to be compared whole."""
    size = path.stat().st_size
    with path.open("rb") as stream:
        stream.seek(size // 2)
        return size, hash(stream.read(2**16))


def open_source(events: Any, tree: str | None = None) -> Source:
    """The source for a path, a data frame or an awkward array."""
    path = Path(events) if isinstance(events, str | os.PathLike) else None
    kind = file_kind(path) if path else "memory"
    # Each format's libraries take a while to import.
    with located(str(path or f"the {type(events).__name__}")):
        if path and kind == "lhe":
            from treelevel.events.lhe import LHEFile

            return LHEFile(path)
        from treelevel.events import stores
        from treelevel.events.columnar import ColumnarEvents

        if path is None:
            return ColumnarEvents(stores.MemoryStore(events))
        if kind == "root":
            from treelevel.events.root import RootStore

            return ColumnarEvents(RootStore(path, tree))
        return ColumnarEvents(
            (stores.ParquetStore if kind == "parquet" else stores.TextStore)(path)
        )


@contextmanager
def probe(source: Source) -> Iterator[Chunk]:
    """The first events of a source."""
    with located(source.name), closing(source.chunks(PROBE)) as chunks:
        yield next(chunks)


@dataclass
class Piece:
    """The selected events of one chunk, with weights not yet normalised."""

    columns: dict[str, np.ndarray]  # "features", "ids", and with weights "sm" and "monomials"
    variations: dict[str, np.ndarray] = field(default_factory=dict)
    helpers: dict[str, np.ndarray] = field(default_factory=dict)
    totals: Totals = field(default_factory=Totals)
    residual: float = 0.0
    n_infinite: int = 0


@dataclass(frozen=True)
class Plan:
    """All that is needed to read a span of one file.

    Attributes:
        solver: None to read no weights.
        selection: applies on top of that of the definitions.
        weight: an expression for a factor on the weights.
        helpers: further expressions to evaluate, such as those of channels and systematics.
    """

    source: Source
    definitions: Definitions
    layout: Layout = field(default_factory=Layout)
    solver: Solver | None = None
    selection: str | None = None
    weight: str | None = None
    helpers: Mapping[str, str] = field(default_factory=dict)

    def read(self, span: Span, advance: Callable[[int], Any] = int) -> list[Piece]:
        """The selected events of a span."""
        return self._each(self._piece, span, advance)

    def count(self, span: Span, advance: Callable[[int], Any] = int) -> list[Piece]:
        """Only the totals of a span."""

        def totals(chunk: Chunk) -> Piece:
            return Piece({}, totals=self._weights(chunk, chunk.weights()).totals)

        return self._each(totals, span, advance)

    def _each(
        self, work: Callable[[Chunk], Piece], span: Span, advance: Callable[[int], Any]
    ) -> list[Piece]:
        pieces = []
        with located(self.source.name):
            for chunk in self.source.chunks(span):
                pieces.append(work(chunk))
                advance(chunk.content.n_events)
        return pieces

    def _weights(self, chunk: Chunk, stored: StoredWeights) -> Piece:
        solver = self.solver or Solver([])
        sm, monomials, residual = solver.solve(stored.eft, stored.nominal_as_stored, chunk.first)
        if stored.unit is not None:
            sm, monomials = sm * stored.unit, monomials * stored.unit[:, None]
        nominal = stored.nominal
        sums = nominal.sum(), nominal @ nominal, sm.sum(), sm @ sm
        totals = Totals(len(sm), *map(float, [*sums, stored.tally]))
        return Piece({"sm": sm, "monomials": monomials}, stored.variations, {}, totals, residual)

    def _piece(self, chunk: Chunk) -> Piece:
        scope = Scope(chunk.content, self.definitions)
        piece = Piece({}, totals=Totals(chunk.content.n_events))
        if self.solver:
            piece = self._weights(chunk, chunk.weights())
            scope.extra = piece.variations
        keep = scope.test(self.definitions.selection or "1", "the selection")
        keep = keep & scope.test(self.selection or "1", "the selection")
        rows = slice(None) if keep.all() else np.flatnonzero(keep)
        features = np.stack(list(scope.features.values()), axis=1)
        ids = chunk.event_ids(features[:, : self.definitions.n_identifying])
        piece.columns |= {"features": features, "ids": ids}
        piece.helpers = {name: scope.number(text, name) for name, text in self.helpers.items()}
        factor = scope.number(self.weight, "the weight")[rows] if self.weight else None
        piece.columns, piece.variations, piece.helpers = (
            {name: values[rows] for name, values in group.items()}
            for group in (piece.columns, piece.variations, piece.helpers)
        )
        if factor is not None:
            if not np.isfinite(factor).all():
                event = chunk.first + np.flatnonzero(keep)[np.isfinite(factor).argmin()] + 1
                raise InputError(f"event {event}: the weight {self.weight!r} is not finite")
            piece.columns["sm"] = piece.columns["sm"] * factor
            piece.columns["monomials"] = piece.columns["monomials"] * factor[:, None]
        infinite = np.isinf(piece.columns["features"])
        piece.columns["features"][infinite] = np.nan
        piece.n_infinite = int(infinite.sum())
        return piece


def gather(groups: Sequence[dict[str, np.ndarray]], name: str) -> np.ndarray:
    """Concatenate one entry of all groups, and free each part as soon as it is copied."""
    parts = [group.pop(name) for group in groups]
    if len(parts) == 1:
        return np.require(parts[0], requirements=["C", "W"])
    dtype = np.result_type(*{part.dtype for part in parts})
    whole = np.empty((sum(map(len, parts)), *parts[0].shape[1:]), dtype)
    stop = len(whole)
    while parts:
        part = parts.pop()
        whole[stop - len(part) : stop] = part
        stop -= len(part)
    return whole
