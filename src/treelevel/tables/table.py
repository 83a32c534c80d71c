"""A table from a file: CSV, whitespace columns, Parquet or NumPy."""

import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from treelevel.errors import InputError
from treelevel.files import PathLike, atomic_path, existing_file
from treelevel.tables import text
from treelevel.tables.arrays import find_columns, require_finite

if TYPE_CHECKING:
    import pandas as pd

_PARQUET = (".parquet", ".pq")
_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": " ", ".dat": " "}


@dataclass(frozen=True)
class Table:
    """Named columns. They can also be asked for as 1, 2, ..., their names if there is no header."""

    path: Path
    frame: pd.DataFrame
    has_header: bool = True
    lines: NDArray[np.int64] | None = None  # of each row, in a text file

    @property
    def names(self) -> list[str]:
        return list(self.frame.columns)

    def __len__(self) -> int:
        return len(self.frame)

    def input_columns(self, inputs: Sequence[str], stated: Sequence[str] = ()) -> Sequence[str]:
        """The columns that hold a model's `inputs`: those stated, or else those of that name.

        A table without a header serves as it is only if it has no other columns.
        """
        if not stated and self.has_header:
            return inputs
        columns = stated or self.names
        if len(columns) != len(inputs):
            found = f"--inputs names {len(stated)}" if stated else "the table has no header"
            raise InputError(
                f"{self.path}: the model has {len(inputs)} inputs ({', '.join(inputs)}) and "
                f"{found}; say which of the {len(self.names)} columns they are, as in --inputs 1,2"
            )
        return columns

    def named(self, columns: Sequence[str]) -> list[str]:
        """`columns`, with the name of each that is given by its position."""
        positions = {str(i + 1): name for i, name in enumerate(self.names)}
        return [name if name in self.names else positions.get(name, name) for name in columns]

    def numbers(self, names: Sequence[str], *, allow_missing: bool = False) -> NDArray[np.float64]:
        """The named columns as an (n, len(names)) array of finite numbers.

        With `allow_missing`, an empty cell or NaN is kept as NaN.
        """
        with self.locate():
            matrix = np.empty((len(self), len(names)))
            for i, position in enumerate(find_columns(self.names, self.named(names))):
                matrix[:, i] = text.parse_numbers(self.frame.iloc[:, position])
            checked = np.where(np.isnan(matrix), 0.0, matrix) if allow_missing else matrix
            require_finite(checked, "column", names)
        return matrix

    @contextmanager
    def locate(self) -> Iterator[None]:
        """Add the file and line to any `InputError` about arrays that have this table's rows."""
        try:
            yield
        except InputError as error:
            if error.cause.startswith(str(self.path)):
                raise
            place = str(self.path)
            if error.row is not None and self.lines is not None:
                place += f", line {self.lines[error.row]}"
            elif error.row is not None:
                place += f", row {error.row} (from 0)"
            raise type(error)(f"{place}: {error.cause}") from error


def _format(path: PathLike) -> str:
    return Path(str(path).lower().removesuffix(".gz")).suffix


def is_table(path: PathLike) -> bool:
    """Whether the name is one of those that `write_table` takes."""
    return _format(path) in (*_PARQUET, *_SEPARATORS, ".npy", ".npz")


def read_table(path: PathLike) -> Table:
    """Read Parquet, .npy or .npz by the file's suffix, and anything else as text."""
    path = existing_file(path)
    try:
        if _format(path) in _PARQUET:
            table = _read_parquet(path)
        elif _format(path) in (".npy", ".npz"):
            table = _read_numpy(path)
        else:
            table = Table(path, *text.read(path))
    except InputError:
        raise
    except (ValueError, OSError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: cannot be read as a table: {error}") from error
    if not len(table):
        raise InputError(f"{path}: the table is empty: it has no rows of numbers")
    return table


def _read_parquet(path: Path) -> Table:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        text.check_size(path, 8 * file.metadata.num_rows * file.metadata.num_columns)
        return Table(path, file.read().to_pandas().rename(columns=str))


def _read_numpy(path: Path) -> Table:
    import pandas as pd

    if zipfile.is_zipfile(path):
        with np.load(path) as archive:
            text.check_size(path, sum(item.file_size for item in archive.zip.infolist()))
            arrays = dict(archive)
    else:
        array = np.load(path, mmap_mode="r")
        text.check_size(path, array.nbytes)
        if not array.dtype.names:
            frame = pd.DataFrame(np.array(array)).rename(columns=lambda i: str(i + 1))
            return Table(path, frame, has_header=False)
        arrays = {name: array[name] for name in array.dtype.names}
    columns = {}
    for name, values in arrays.items():
        if values.ndim == 2:
            columns.update({f"{name}{i}": column for i, column in enumerate(values.T)})
        else:
            columns[name] = values
    return Table(path, pd.DataFrame(columns))


def write_table(path: PathLike, columns: Mapping[str, Any] | pd.DataFrame) -> None:
    """Write columns atomically, with every digit, in the format that the suffix names."""
    import pandas as pd

    kind = _format(path)
    if not is_table(path) or (kind not in _SEPARATORS and str(path).lower().endswith(".gz")):
        raise InputError(
            f"{path}: cannot tell the format; end the name in .csv, .tsv, .txt or .dat "
            "(each also with .gz), .parquet, .npy or .npz"
        )
    frame = pd.DataFrame(columns)
    with atomic_path(path) as temporary:
        if kind in _SEPARATORS:
            text.write(temporary, frame, _SEPARATORS[kind])
        elif kind in _PARQUET:
            # Readers hold a whole row group, and numbers that never repeat need no dictionary.
            frame.to_parquet(temporary, index=False, row_group_size=50_000, use_dictionary=False)
        else:
            arrays: dict[str, Any] = {
                name: np.asarray(column, str if column.dtype.kind == "O" else None)
                for name, column in frame.items()
            }
            with temporary.open("wb") as stream:
                if kind == ".npz":
                    np.savez(stream, **arrays)
                else:
                    record = [(name, column.dtype) for name, column in arrays.items()]
                    np.save(stream, np.rec.fromarrays(list(arrays.values()), record))
