"""Any Python callable as an amplitude."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelevel.amplitudes.base import Amplitude, Values
from treelevel.amplitudes.catalogue import load_process
from treelevel.amplitudes.chart import Columns
from treelevel.amplitudes.fingerprint import fingerprint
from treelevel.amplitudes.process import Process
from treelevel.amplitudes.resonance import Resonance
from treelevel.errors import InputError
from treelevel.files import PathLike
from treelevel.model import Domain

ACCURACY = "accuracy"

Space = Process | Domain | Mapping[str, Sequence[float]] | PathLike


def as_space(space: Space) -> Process | Domain:
    """A process (itself, a built-in name or a TOML file), or a domain such as {"x": (0, 1)}."""
    if isinstance(space, Mapping):
        space = Domain.box(space)
    if not isinstance(space, Domain):
        return load_process(space)
    for name, low, high in zip(space.names, space.low, space.high, strict=True):
        if not -np.inf < low < high < np.inf:
            raise InputError(
                f"{name} needs a finite range with low < high, got {low:g} to {high:g}"
            )
    return space


def default_outputs(space: Process | Domain) -> tuple[str, ...]:
    """Output names for an amplitude that was given none."""
    if not isinstance(space, Process):
        return ("value",)
    return tuple("m2" if name == "squared" else name for name in space.quantities) or ("value",)


class FunctionAmplitude(Amplitude):
    """`function` on `domain`: ranges such as {"x": (0, 1)}, or a process.

    A function of one argument gets an (n, d) matrix. One with an argument for each input is called
    point by point. `parameters` are passed as keywords. It returns one value or column for each of
    `outputs`; one named "accuracy" is no output but the relative accuracy of the others.

    With `pieces` and `combine(x, pieces)`, it returns smooth pieces in place of the outputs.
    `resonances` are narrow poles that stay in its values, besides those of a process.

    Stored evaluations are tied to `version`. By default that is a hash of the function's code and
    of the numbers that it reads, so values from before an edit are not reused by accident.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        domain: Space,
        *,
        outputs: Sequence[str] | None = None,
        parameters: Mapping[str, Any] | None = None,
        pieces: Sequence[str] | None = None,
        combine: Callable[[Columns, Columns], Any] | None = None,
        resonances: Sequence[Resonance] = (),
        version: str | None = None,
    ) -> None:
        if not callable(function):
            raise InputError(f"an amplitude must be callable, got {function!r}")
        if (pieces is None) != (combine is None):
            raise InputError("pieces and combine must be given together")
        if not all(isinstance(resonance, Resonance) for resonance in resonances):
            raise InputError(f"resonances must be a list of Resonance, got {resonances!r}")
        space, self._resonances = as_space(domain), tuple(resonances)
        outputs = [outputs] if isinstance(outputs, str) else outputs or default_outputs(space)
        self._function, self._combine, self._keywords = function, combine, dict(parameters or {})
        self._returned = tuple(pieces or outputs)
        name = getattr(function, "__qualname__", type(function).__qualname__)
        super().__init__(
            name,
            space,
            {**self._keywords, "version": version or fingerprint(function)},
            [column for column in outputs if column != ACCURACY],
            [column for column in self._returned if column != ACCURACY],
        )
        self._pointwise = self._takes_columns()
        self.has_start_up = not self._pointwise

    @property
    def resonances(self) -> tuple[Resonance, ...]:
        return super().resonances + self._resonances

    def _takes_columns(self) -> bool:
        names = self.domain.names
        try:
            signature = inspect.signature(self._function, annotation_format=Format.STRING)
        except ValueError:  # Compiled functions need not have one.
            return False
        needed = [
            parameter.name
            for parameter in signature.parameters.values()
            if parameter.default is parameter.empty
            and parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
            and parameter.name not in self._keywords
        ]
        if len(needed) > 1 and len(needed) != len(names):
            raise InputError(
                f"{self.name} takes {', '.join(needed)}, but the inputs are {', '.join(names)}"
            )
        if needed != list(names) and sorted(needed) == sorted(names):
            raise InputError(f"list the inputs as {self.name} takes them: {', '.join(needed)}")
        return len(needed) > 1 or needed == list(names)

    def compute(self, X: NDArray[np.float64]) -> Values:
        result: Any
        if self._pointwise:
            result = [self._function(*row, **self._keywords) for row in X.tolist()]
        else:
            result = self._function(X.copy(), **self._keywords)
            result = np.column_stack(result) if isinstance(result, tuple) else result
        if np.iscomplexobj(result):
            raise InputError(f"{self.name} returned complex numbers; return real columns")
        table, count = np.asarray(result, float), len(self._returned)
        if table.size != len(X) * count or table.shape[:1] not in ((), (len(X),)):
            raise InputError(
                f"{self.name} returned shape {table.shape} for {len(X)} points; expected "
                f"{(len(X), count)}, a column for each of the outputs {', '.join(self._returned)}"
            )
        table = table.reshape(len(X), count)
        is_accuracy = np.array(self._returned) == ACCURACY
        return table[:, ~is_accuracy], np.abs(table[:, is_accuracy]).sum(axis=1)

    def combine(self, x: Columns, pieces: Columns) -> Columns:
        if self._combine is None:
            return pieces
        outputs = self._combine(x, pieces)
        return outputs if isinstance(outputs, list | tuple) else [outputs]
