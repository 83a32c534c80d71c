"""x → axes = inputs(x) → f = forest(axes) → y = outputs(x, f)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treelevel.errors import InputError, ModelFileError
from treelevel.model.domain import Domain
from treelevel.model.program import Program
from treelevel.tables import as_matrix
from treelevel.threads import thread_map
from treelevel.trees.forest import Forest

_ROWS_PER_TASK = 32_768


class Spread(NamedTuple):
    """The error of a model: g = forest(axes), then one standard deviation = program(x, f, g)."""

    forest: Forest
    program: Program


@dataclass(frozen=True, eq=False)
class Model:
    """All that prediction and export need. It knows no physics and no learner."""

    domain: Domain
    inputs: Program
    forest: Forest
    outputs: Program
    output_names: Sequence[str]
    spread: Spread | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "output_names", tuple(map(str, self.output_names)))
        n_columns = len(self.domain.names)
        joints = [
            (n_columns, self.inputs.n_inputs),
            (self.inputs.n_outputs, self.forest.n_axes),
            (n_columns + self.forest.n_outputs, self.outputs.n_inputs),
            (self.outputs.n_outputs, len(self.output_names)),
        ]
        if self.spread:
            object.__setattr__(self, "spread", Spread(*self.spread))
            forest, program = self.spread
            joints += [
                (self.inputs.n_outputs, forest.n_axes),
                (self.outputs.n_inputs + forest.n_outputs, program.n_inputs),
                (program.n_outputs, len(self.output_names)),
            ]
        if any(given != taken for given, taken in joints):
            raise ModelFileError(f"the parts of the model differ in size: {joints}")

    @classmethod
    def plain(cls, domain: Domain, forest: Forest, output_names: Sequence[str]) -> Self:
        """A forest on the inputs as they are."""
        n = len(domain.names)
        outputs = Program.select(n + forest.n_outputs, start=n)
        return cls(domain, Program.select(n), forest, outputs, output_names)

    @cached_property
    def prologue(self) -> Program:
        """From x to the quantities that the domain bounds, followed by the axes."""
        return Program.trace(
            lambda *x: [*self.domain.checked(*x), *self.inputs.apply(*x)], self.inputs.n_inputs
        )

    @cached_property
    def _compiled(self) -> tuple[Callable[..., bool], tuple[Any, ...]]:
        from numba import typeof

        from treelevel.model.kernels import evaluate

        predictor = self.forest.predictor
        tables = (
            bool(self.domain.allow_missing),
            self.domain.ranges,
            self.prologue.code,
            (predictor.routes, predictor.leaves),
            self.outputs.code,
        )
        matrix = typeof(self.domain.ranges)
        # Calling the compiled function itself spares each call Numba's look at argument types,
        # which takes longer than one point does.
        signature = (matrix.copy(readonly=True), matrix, *map(typeof, tables))
        return evaluate.compile(signature), tables

    def predict(self, X: ArrayLike, n_jobs: int | None = None) -> NDArray[np.float64]:
        """The outputs, (n, k), for an array or a data frame. A point outside raises an error."""
        X, _ = as_matrix(X, self.domain.names)
        evaluate, tables = self._compiled
        out = np.empty((len(X), len(self.output_names)))

        def fill(start: int) -> bool:
            rows = slice(start, start + _ROWS_PER_TASK)
            return evaluate(X[rows], out[rows], *tables)

        if len(X) <= _ROWS_PER_TASK:
            inside = evaluate(X, out, *tables)
        else:
            inside = all(thread_map(fill, range(0, len(X), _ROWS_PER_TASK), n_jobs))
        if not inside:
            self.domain.check(X)
        return out

    def predict_std(self, X: ArrayLike) -> NDArray[np.float64]:
        """One standard deviation of each output, (n, k)."""
        if self.spread is None:
            raise InputError("this model has no error estimate")
        X, _ = as_matrix(X, self.domain.names)
        self.domain.check(X)
        axes = self.inputs(X)
        sums = self.forest.predict(axes), self.spread.forest.predict(axes)
        return self.spread.program(np.hstack([X, *sums]))

    def __reduce__(self) -> tuple[Any, ...]:
        # Workers get the data, and compile for themselves.
        return type(self), tuple(getattr(self, item.name) for item in fields(self))

    def to_content(self) -> dict[str, Any]:
        return {
            "domain": self.domain.to_content(),
            "inputs": self.inputs.to_content(),
            "forest": self.forest.to_content(),
            "outputs": self.outputs.to_content(),
            "output_names": self.output_names,
            "spread": self.spread and [part.to_content() for part in self.spread],
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        spread = content["spread"]
        return cls(
            Domain.from_content(content["domain"]),
            Program.from_content(content["inputs"]),
            Forest.from_content(content["forest"]),
            Program.from_content(content["outputs"]),
            content["output_names"],
            spread and Spread(Forest.from_content(spread[0]), Program.from_content(spread[1])),
        )
