"""Tables as text, the way people save them: any separator, titles, comments and empty rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treelevel.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 2**31 - 2**20
MAX_LINE_BYTES = 2**17

_CHUNKS_ON_TRUST = 1024  # 128 MiB or more
_HEAD_LINES = 200
_WHITESPACE = " "
_SEPARATORS = (";", "\t", ",", "|", _WHITESPACE)
_NUMBER = re.compile(r"[-+−]?((\d+[.,]?\d*|[.,]\d+)([eEdD][-+−]?\d+)?|nan|inf(inity)?)", re.I)
_UNIT = re.compile(r"[-–]|\[.*\]|\(.*\)|(1/)?([kMGT]eV|[npf]b)(\W.*)?")
_COMMENT = ("#", "%", "!", "//")
_FORMULA = ("=", "+", "-", "@", "\t", "\r")


class _Layout(NamedTuple):
    separator: str
    width: int
    names: list[str] | None
    first: int  # the first line of data, among those that are not blank


def check_size(path: Path, n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise InputError(f"{path}: takes more than 2 GiB, the limit for a table read whole")


def read(path: Path) -> tuple[pd.DataFrame, bool, NDArray[np.int64]]:
    """The columns, whether a header named them, and the line of each row."""
    import pandas as pd
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv as arrow_csv

    lines = _lines(path)
    bare = pc.utf8_trim(lines, ' \t,;|"\x1a\xa0')
    numbers = np.flatnonzero(pc.binary_length(bare).to_numpy())
    comments = pc.match_substring_regex(bare, f"^({'|'.join(_COMMENT)})(\\s|$)|^#[^NDVR]")
    is_comment = comments.to_numpy(zero_copy_only=False)[numbers]
    content = np.flatnonzero(~is_comment)
    head = numbers[: content[:_HEAD_LINES].max(initial=-1) + 1]
    layout = _find_layout(lines.take(head).to_pylist(), is_comment)
    if layout is None:
        return pd.DataFrame(), False, numbers[:0]

    keep = numbers[content[content >= layout.first]]
    if layout.names:
        # Files joined with `cat` repeat their header.
        repeats = pc.equal(lines, lines[numbers[layout.first - 1]])
        keep = keep[~repeats.to_numpy(zero_copy_only=False)[keep]]
    rows = lines.take(keep)
    if layout.separator == _WHITESPACE:
        cells = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(rows))
        rows = pc.binary_join(cells, _WHITESPACE)
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\n")[0].as_py()

    ragged: list[Any] = []
    cells = arrow_csv.read_csv(
        pa.BufferReader(f"{joined}\n".encode()),
        arrow_csv.ReadOptions(column_names=list(map(str, range(layout.width))), use_threads=False),
        arrow_csv.ParseOptions(
            delimiter=layout.separator, invalid_row_handler=lambda row: _note(ragged, row)
        ),
    )
    if ragged:
        raise InputError(
            f"{path}, line {keep[ragged[0].number - 1] + 1}: has {ragged[0].actual_columns} "
            f"columns, where the other rows have {layout.width}: {ragged[0].text[:80]!r}"
        )
    if len(cells) != len(keep):
        raise InputError(f"{path}: a quoted cell runs past the end of its line")
    frame = cells.to_pandas(use_threads=False)
    names = (layout.names or []) + [""] * layout.width
    frame.columns = [name or str(i + 1) for i, name in enumerate(names[: layout.width])]
    unused = [not names[i] and column.null_count == len(cells) for i, column in enumerate(cells)]
    return frame.loc[:, ~np.array(unused)], layout.names is not None, keep + 1


def _note(ragged: list[Any], row: Any) -> str:
    if not ragged:
        ragged.append(row)
    return "skip"


def _lines(path: Path) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    check_size(path, path.stat().st_size)
    stream = _chunks(path)
    chunks = list(islice(stream, _CHUNKS_ON_TRUST))
    # A compressed file shows its size only at its end, so a long one is measured before it is held.
    if sum(1 for _ in stream):
        chunks = list(_chunks(path))
    return pc.split_pattern(pa.array(chunks, pa.string()), "\n").flatten()


def _chunks(path: Path) -> Iterator[str]:
    """The text in runs of whole lines."""
    import pyarrow as pa

    size = 0
    with io.TextIOWrapper(pa.input_stream(path), encoding="utf-8-sig") as stream:
        try:
            while chunk := stream.read(MAX_LINE_BYTES):
                rest = stream.readline(MAX_LINE_BYTES)
                if len(rest) == MAX_LINE_BYTES:
                    raise InputError(f"{path}: has a line over {MAX_LINE_BYTES >> 10} KiB long")
                # Even an empty line takes memory, for its offset and its number.
                size += len(chunk) + len(rest) + 16 * chunk.count("\n")
                check_size(path, size)
                yield (chunk + rest).removesuffix("\n")
        except UnicodeDecodeError as error:
            raise InputError(f"{path}: is not UTF-8 text; save the table as UTF-8") from error


def _cells(line: str, separator: str) -> list[str]:
    if separator == _WHITESPACE:
        line = " ".join(line.split())
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]


def _count_numbers(cells: list[str]) -> int:
    return sum(_NUMBER.fullmatch(cell) is not None for cell in cells)


def _above_units(cells: list[str], above: list[str]) -> list[str]:
    """The names in the row above, if these cells are their units; or else the cells."""
    named = len(above) == len(cells) and all(above) and not _count_numbers(above)
    return above if named and any(map(_UNIT.fullmatch, cells)) else cells


def _find_layout(head: list[str], is_comment: NDArray[np.bool_]) -> _Layout | None:
    """The separator is the one that turns the largest share of the cells into numbers."""
    body = [line for line, comment in zip(head, is_comment, strict=False) if not comment]

    def share(separator: str) -> tuple[float, bool]:
        rows = [_cells(line, separator) for line in body[len(body) // 2 :]]
        filled = sum(bool(cell) for row in rows for cell in row)
        return sum(map(_count_numbers, rows)) / max(filled, 1), any(len(row) > 1 for row in rows)

    separator = max(_SEPARATORS, key=share)
    shapes = [(len(c), _count_numbers(c)) for c in (_cells(line, separator) for line in body)]
    counts = Counter(shape for shape in reversed(shapes) if shape[1])
    if not counts:
        return None
    usual = counts.most_common(1)[0][0]
    typical = int(np.flatnonzero(~is_comment)[shapes.index(usual)])
    filled = max(i for i, cell in enumerate(_cells(head[typical], separator)) if cell) + 1

    # The header is the last line above a typical row that names its cells. A comment can be one,
    # split by spaces whatever the rows use, as numpy.savetxt writes it.
    for commented in (False, True):
        for i in reversed(range(typical)):
            if is_comment[i] != commented:
                continue
            line = head[i].lstrip(" #%!/") if commented else head[i]
            for names in [_cells(line, separator)] + commented * [re.findall(r"[^,\s]+", line)]:
                named = [name for name in names if name]
                fits = filled - 1 <= len(named) <= usual[0] and len(names) >= filled
                if named and fits and not _count_numbers(names):
                    if not commented and i and not is_comment[i - 1]:
                        names = _above_units(names, _cells(head[i - 1], separator))
                    return _Layout(separator, usual[0], names, i + 1)
    # With no header, a line that starts with a number is a row, however short or faulty.
    starts = (
        i
        for i, line in enumerate(head)
        if not is_comment[i] and (i == typical or _count_numbers(_cells(line, separator)[:1]))
    )
    return _Layout(separator, usual[0], None, next(starts))


def parse_numbers(column: pd.Series) -> NDArray[np.float64]:
    """A column as float64. Text may have Fortran exponents or decimal commas."""
    if column.dtype.kind in "fiub":
        return column.to_numpy(np.float64, na_value=np.nan)
    cells = column.astype("string").fillna("").str.strip().replace(["", "NA", "N/A"], "nan")

    def refuse(wrong: pd.Series, cause: str) -> None:
        if wrong.any():
            row = int(np.argmax(wrong))
            raise InputError(f"column {column.name!r} has {cells.iloc[row][:40]!r}, {cause}", row)

    refuse(~cells.str.fullmatch(_NUMBER.pattern, case=False), "which is not a number")
    commas = cells.str.contains(",", regex=False)
    decimal = commas & ~cells.str.fullmatch(r"[-+−]?[1-9]\d{0,2},\d{3}")
    if not decimal.any() or cells.str.contains(".", regex=False).any():
        refuse(commas, "where the comma could mark decimals or thousands; use a decimal point")
    return np.array(cells.str.translate(str.maketrans(",dD−", ".ee-")).tolist(), np.float64)


def write(path: Path, frame: pd.DataFrame, separator: str) -> None:
    """Numbers keep every digit. Text that a spreadsheet would run gets a leading apostrophe."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    def inert(cell: Any) -> str:
        cell = str(cell)
        return f"'{cell}" if cell.startswith(_FORMULA) and not _NUMBER.fullmatch(cell) else cell

    columns = [
        pa.array(c.to_numpy() if c.dtype.kind in "fiub" else c.map(inert, na_action="ignore"))
        for _, c in frame.items()
    ]
    header = io.StringIO()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(map(inert, frame.columns))
    with pa.output_stream(path) as stream:
        stream.write(header.getvalue().encode())
        arrow_csv.write_csv(
            pa.table(columns, names=list(map(str, range(len(columns))))),
            stream,
            arrow_csv.WriteOptions(include_header=False, delimiter=separator),
        )
