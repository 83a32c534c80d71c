"""The interface of an exact amplitude. A new process is one subclass with one method."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treelevel.amplitudes.chart import Chart, Columns
from treelevel.amplitudes.process import Process
from treelevel.amplitudes.resonance import Resonance
from treelevel.files import to_json
from treelevel.model import Domain
from treelevel.progress import progress
from treelevel.tables import as_matrix

Values = tuple[NDArray[np.float64], NDArray[np.float64]]

_CHUNK = 4096


class Amplitude(ABC):
    """An exact function on a domain: `amplitude(X)` gives its values.

    `space` is a 2→2 `Process` or a plain `Domain`. `parameters` is JSON that, with `name`,
    identifies the function: stored evaluations are reused only where both agree. Instances are
    sent to workers, so they must survive pickling.

    An amplitude with a resonance may compute smooth pieces (`piece_names`, the first one
    positive) and `combine` them with its propagators. A surrogate then learns the pieces.
    """

    #: Set where `compute` releases the GIL and keeps no global state. Threads then run it.
    thread_safe = False
    #: Set where one call of `compute` may cost much more than a further point in it.
    has_start_up = False
    #: The `parameters` that only bound the domain, and so change no value.
    domain_parameters: tuple[str, ...] = ()

    def __init__(
        self,
        name: str,
        space: Process | Domain,
        parameters: Mapping[str, Any] | None = None,
        output_names: Sequence[str] = ("m2",),
        piece_names: Sequence[str] | None = None,
    ) -> None:
        self.name = name
        self.process = space if isinstance(space, Process) else None
        self.domain = space.domain() if isinstance(space, Process) else space
        self.parameters = dict(parameters or {})
        self.output_names = tuple(output_names)
        self.piece_names = tuple(piece_names or output_names)

    @abstractmethod
    def compute(self, X: NDArray[np.float64]) -> Values:
        """The pieces, (n, k), and each point's relative accuracy, (n,), 0 where it is unknown.

        X is a float64 matrix of points inside the domain. A point that fails gets NaN.
        """

    def combine(self, x: Columns, pieces: Columns) -> Columns:
        """The outputs, linear in the pieces. It is traced: use operators and NumPy ufuncs only."""
        return pieces

    @cached_property
    def chart(self) -> Chart:
        if not self.process:
            return Chart.of_box(self.domain.low.tolist(), self.domain.high.tolist())
        return self.process.phase_space.chart()

    @property
    def resonances(self) -> tuple[Resonance, ...]:
        """The poles that stay in the values: by default the process's, unless there are pieces."""
        if not self.process or self.has_pieces:
            return ()
        columns = self.process.phase_space.from_columns
        return tuple(
            Resonance(*pole, lambda *x: columns(x)[0] ** 2) for pole in self.process.resonances
        )

    @property
    def has_pieces(self) -> bool:
        return self.piece_names != self.output_names

    @property
    def identity(self) -> dict[str, Any]:
        """All that the value at a point depends on, as flat JSON. The domain is no part of it."""
        identity: dict[str, Any] = {
            "amplitude": self.name,
            "inputs": self.domain.names,
            "values": self.piece_names,
        }
        if process := self.process:
            identity |= {
                "particles": (*process.initial, *process.final),
                "masses": process.phase_space.masses,
                "columns": process.phase_space.meanings,
                "alpha_s": process.alpha_s,
                **process.parameters,
            }
        identity |= {k: v for k, v in self.parameters.items() if k not in self.domain_parameters}
        return json.loads(to_json(identity))

    def outputs(self, X: NDArray[np.float64], pieces: NDArray[np.float64]) -> NDArray[np.float64]:
        """`combine` for the rows of two matrices."""
        return np.column_stack(self.combine(list(X.T), list(pieces.T)))

    def evaluate(self, X: ArrayLike) -> Values:
        """The values, (n,) or (n, k) for several outputs, and their relative accuracy, (n,)."""
        points, _ = as_matrix(X, self.domain.names)
        self.domain.check(points)
        pieces, accuracy = (self.compute if 0 < len(points) <= _CHUNK else self._in_chunks)(points)
        values = self.outputs(points, np.reshape(pieces, (-1, len(self.piece_names))))
        return values[:, 0] if len(self.output_names) == 1 else values, np.broadcast_to(
            accuracy, len(points)
        ).copy()

    def _in_chunks(self, X: NDArray[np.float64]) -> Values:
        pieces, accuracy = np.empty((len(X), len(self.piece_names))), np.empty(len(X))
        with progress(self.name, len(X), "points") as bar:
            for start in range(0, len(X), _CHUNK):
                rows = slice(start, start + _CHUNK)
                chunk, accuracy[rows] = self.compute(X[rows])
                pieces[rows] = chunk.reshape(-1, pieces.shape[1])
                bar.update(len(chunk))
        return pieces, accuracy

    def __call__(self, X: ArrayLike) -> NDArray[np.float64]:
        """The exact values at the rows of X, an array or a data frame."""
        return self.evaluate(X)[0]

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "chart"}

    def __repr__(self) -> str:
        return f"<amplitude {self.name}: {', '.join(self.output_names)} on {self.domain}>"
