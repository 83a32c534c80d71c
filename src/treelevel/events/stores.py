"""Named columns of events, wherever they are kept: ROOT, Parquet, a text table, or memory.

Nested fields are flattened to NanoAOD's style of name: Delphes's `Jet.PT` becomes `Jet_PT`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute, parquet

from treelevel.errors import InputError
from treelevel.tables import read_table

# Parquet is decoded from the start of a row group, so only one this many times too long is cut.
_OVERSIZE = 4.2


class Column(NamedTuple):
    """One value per event, or `counts[i]` values for event i."""

    values: np.ndarray
    counts: np.ndarray | None = None


Reader = Callable[[str], Column]


class Store(ABC):
    """Columns that are read by name and range of rows. Counting rows starts at 0."""

    name: str
    size: int
    names: list[str]
    n_rows: int

    @abstractmethod
    def open(self, start: int, stop: int) -> AbstractContextManager[Reader]:
        """A reader for these rows."""

    def boundaries(self, size: int) -> list[int]:
        """Rows at which reading can start cheaply, about `size` apart."""
        return list(range(0, self.n_rows, size))

    def description(self, name: str) -> str:
        """What the file says about a column."""
        return ""

    def run_totals(self) -> tuple[float, float] | None:
        """The number of events generated and the sum of their weights, if recorded."""
        return None


@contextmanager
def unreadable(name: str, kind: str) -> Iterator[None]:
    """Report whatever a library raises on a damaged file as bad input."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(
            f"{name}: cannot be read as {kind}, and may be truncated: {cause}"
        ) from error


class TextStore(Store):
    """A table that `read_table` understands. It is held whole."""

    def __init__(self, path: Path) -> None:
        self._table = read_table(path)
        self.name, self.size = str(path), 0
        self.names, self.n_rows = self._table.names, len(self._table)
        self._columns: dict[str, np.ndarray] = {}

    @contextmanager
    def open(self, start: int, stop: int) -> Iterator[Reader]:
        def read(name: str) -> Column:
            if name not in self._columns:
                self._columns[name] = self._parse(name)
            return Column(self._columns[name][start:stop])

        yield read

    def _parse(self, name: str) -> np.ndarray:
        cells = self._table.frame[name]
        # Labels and remarks stay text. One bad cell among numbers is an error.
        if cells.dtype.kind not in "biuf" and not cells.astype(str).str.match(r"\W*\d").any():
            return cells.to_numpy(dtype=object)
        return self._table.numbers([name], allow_missing=True)[:, 0]


class MemoryStore(Store):
    """A data frame, an awkward array, an Arrow table or a dict of arrays."""

    def __init__(self, events: Any) -> None:
        self.name, self.size = f"the {type(events).__name__}", 0
        try:
            self._table = _as_arrow(events)
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise InputError(f"{self.name} is no table of events: {error}") from error
        self._paths = _leaves(self._table.schema)
        self.names, self.n_rows = list(self._paths), len(self._table)

    @contextmanager
    def open(self, start: int, stop: int) -> Iterator[Reader]:
        rows = self._table.slice(start, stop - start)
        yield lambda name: _extract(rows[self._paths[name][0]], self._paths[name][1:])


class ParquetStore(Store):
    """A Parquet file, read by row group."""

    def __init__(self, path: Path) -> None:
        self._path, self.name, self.size = path.absolute(), str(path), path.stat().st_size
        with unreadable(self.name, "Parquet"), parquet.ParquetFile(path) as file:
            self._paths = _leaves(file.schema_arrow)
            rows = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
        self._edges = np.cumsum([0, *rows])
        self.names, self.n_rows = list(self._paths), int(self._edges[-1])

    def boundaries(self, size: int) -> list[int]:
        starts = [0]
        for start, stop in zip(self._edges[:-1], self._edges[1:], strict=True):
            if stop - starts[-1] > size:
                starts += range(start, stop, int(_OVERSIZE * size))
        return sorted({int(start) for start in starts})

    @contextmanager
    def open(self, start: int, stop: int) -> Iterator[Reader]:
        groups = np.flatnonzero((self._edges[:-1] < stop) & (self._edges[1:] > start)).tolist()

        def read(name: str) -> Column:
            top, *path = self._paths[name]
            row, pieces = self._edges[groups[0]], []
            with unreadable(self.name, "Parquet"):
                size = min(stop - start, 2**16)
                for batch in file.iter_batches(size, groups, [top], use_threads=False):
                    if row + len(batch) > start:
                        pieces.append(batch[top][max(start - row, 0) : stop - row])
                    if (row := row + len(batch)) >= stop:
                        break
                return _extract(pa.chunked_array(pieces), path)

        with parquet.ParquetFile(self._path) as file:
            yield read


def _as_arrow(events: Any) -> pa.Table:
    library = type(events).__module__.partition(".")[0]
    if hasattr(events, "layout"):
        import awkward

        return awkward.to_arrow_table(events, extensionarray=False)
    if library == "pandas":
        return pa.Table.from_pandas(events.rename(columns=str), preserve_index=False, nthreads=1)
    if isinstance(events, Mapping):
        return pa.table({name: _arrow_column(values) for name, values in events.items()})
    return pa.table(events)


def _arrow_column(values: Any) -> Any:
    if hasattr(values, "layout"):
        import awkward

        return awkward.to_arrow(values, extensionarray=False)
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    return values


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _leaves(fields: Any, path: tuple[str, ...] = ()) -> dict[str, tuple[str, ...]]:
    """The path of each column below `fields`, by flattened name."""
    leaves = {}
    for field in fields:
        kind = getattr(field.type, "storage_type", field.type)
        while _is_list(kind):
            kind = getattr(kind.value_type, "storage_type", kind.value_type)
        if pa.types.is_struct(kind):
            leaves.update(_leaves(kind, (*path, field.name)))
        elif not field.name.startswith("__index_level"):
            leaves["_".join((*path, field.name))] = (*path, field.name)
    return leaves


def _extract(column: pa.ChunkedArray, path: Any) -> Column:
    # Arrow's own pool would keep the memory of a part after it is freed.
    array = column.combine_chunks(pa.system_memory_pool())
    counts, path = None, list(path)
    while True:
        array = getattr(array, "storage", array)
        if _is_list(array.type) and counts is None:
            counts = compute.list_value_length(array).fill_null(0).to_numpy().astype(np.int64)
            array = array.flatten()
        elif pa.types.is_struct(array.type):
            array = compute.struct_field(array, [path.pop(0)])
        else:
            if pa.types.is_boolean(array.type) or pa.types.is_null(array.type):
                array = array.cast(pa.float32())
            return Column(array.to_numpy(zero_copy_only=False), counts)
