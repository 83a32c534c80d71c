"""An amplitude that runs elsewhere: points go out in one table, and values come back in another."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from treelevel.amplitudes.base import Amplitude, Values
from treelevel.amplitudes.function import ACCURACY, Space, as_space, default_outputs
from treelevel.errors import InputError
from treelevel.files import PathLike
from treelevel.tables import Table, read_table, write_table

POINT = "point"

# Inputs that come back are only compared with those sent, so six printed digits are enough.
_ECHO_TOLERANCE = 1e-5


class PointsNeeded(Exception):
    """Training goes on once the file `values` answers the `n_points` in the file `points`."""

    def __init__(self, points: Path, values: Path, n_points: int, outputs: Sequence[str]) -> None:
        super().__init__(
            f"Evaluate the {n_points:,} points of {points}, write the columns "
            f"{', '.join([POINT, *outputs])} to {values}, and run this again."
        )
        self.points, self.values, self.n_points = points, values, n_points


class RoundTrip(Amplitude):
    """Values that you supply in `folder`, as `values-N.csv` for each `points-N.csv` written there.

    Asking for a point that has no value yet raises `PointsNeeded`. A values file has a column for
    each of `outputs`, with nan where a point failed, and may have a column "accuracy". Its rows
    are matched by the column "point" or, without that, by their order.
    """

    def __init__(
        self, folder: PathLike, domain: Space, outputs: Sequence[str] | None = None
    ) -> None:
        space = as_space(domain)
        names = [name for name in outputs or default_outputs(space) if name != ACCURACY]
        super().__init__("round trip", space, output_names=names)
        self.folder = Path(folder)
        self._known: dict[bytes, NDArray[np.float64]] = {}
        self._rounds_read = 0

    def compute(self, X: NDArray[np.float64]) -> Values:
        for number in count(self._rounds_read + 1):
            missing = [row.tobytes() not in self._known for row in X]
            if not any(missing):
                break
            self._exchange(number, X[missing])
        rows = np.array([self._known[row.tobytes()] for row in X])
        return rows[:, :-1], rows[:, -1]

    def _exchange(self, number: int, wanted: NDArray[np.float64]) -> None:
        """Read round `number`, or ask for it."""
        points, values = (self.folder / f"{kind}-{number:03}.csv" for kind in ("points", "values"))
        if not points.exists():
            if values.exists():
                raise InputError(f"{values}: answers no {points.name}; move it away")
            inputs = dict(zip(self.domain.names, wanted.T, strict=True))
            write_table(points, {POINT: _ids(number, len(wanted)), **inputs})
        X = read_table(points).numbers(self.domain.names)
        if not values.exists():
            raise PointsNeeded(points, values, len(X), self.output_names)
        answers = self._answers(read_table(values), X, _ids(number, len(X)))
        self._known.update(zip((row.tobytes() for row in X), answers, strict=True))
        self._rounds_read = number

    def _answers(
        self, table: Table, X: NDArray[np.float64], ids: NDArray[np.int64]
    ) -> NDArray[np.float64]:
        """The outputs and the accuracy, in the order of the points X."""
        columns = {name.casefold() for name in table.names}
        with table.locate():
            order = np.arange(len(table))
            if POINT in columns:
                order = np.array(list(_positions(table.numbers([POINT])[:, 0], ids)))
            if len(table) != len(X):
                raise InputError(
                    f"has {len(table)} rows for {len(X)} points; write nan where a point failed"
                )
            for name, sent in zip(self.domain.names, X[order].T, strict=True):
                if name.casefold() in columns:
                    _check_echo(name, table.numbers([name])[:, 0], sent)
        answers = np.zeros((len(X), len(self.output_names) + 1))
        wanted = [*self.output_names, *([ACCURACY] if ACCURACY in columns else [])]
        answers[order, : len(wanted)] = table.numbers(wanted, allow_missing=True)
        return answers


def _ids(number: int, n_points: int) -> NDArray[np.int64]:
    """Ids differ between rounds, so that an answer to another round is noticed."""
    return number * 1_000_000 + np.arange(n_points)


def _positions(given: NDArray[np.float64], ids: NDArray[np.int64]) -> Iterator[int]:
    unanswered = {point: position for position, point in enumerate(ids.tolist())}
    for row, point in enumerate(given.tolist()):
        if point not in unanswered:
            raise InputError(f"point {point:.15g} is repeated, or was not asked for", row=row)
        yield unanswered.pop(point)


def _check_echo(name: str, returned: NDArray[np.float64], sent: NDArray[np.float64]) -> None:
    differs = np.abs(returned - sent) > _ECHO_TOLERANCE * np.abs(sent).max()
    if differs.any():
        row = int(differs.argmax())
        raise InputError(f"{name} is {returned[row]:g}, but {sent[row]:g} was asked for", row=row)
