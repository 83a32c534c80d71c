"""Straight-line arithmetic, recorded from ordinary NumPy code.

Coordinates, warps, symmetries and prefactors are all programs, so a model file can hold them as
data and `export` needs to know no process.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, NDArray

from treelevel.errors import ModelFileError


class Op(IntEnum):
    """The steps, named after their NumPy functions. Model files hold the numbers."""

    CONSTANT = 0  # its operand is an index into the constants
    ADD = 1
    SUBTRACT = 2
    MULTIPLY = 3
    DIVIDE = 4
    MINIMUM = 5  # b < a ? b : a
    MAXIMUM = 6  # b > a ? b : a
    LESS = 7  # a < b ? 1 : 0
    LESS_EQUAL = 8
    WHERE = 9  # a != 0 ? b : c
    NEGATIVE = 10
    ABSOLUTE = 11
    COPYSIGN = 12
    SQRT = 13
    LOG = 14
    EXP = 15
    LOG1P = 16
    EXPM1 = 17
    POWER = 18
    SIN = 19
    COS = 20
    ARCSIN = 21
    ARCCOS = 22
    ARCTAN2 = 23
    SINH = 24
    COSH = 25
    TANH = 26
    ARCSINH = 27
    ARCTANH = 28
    POSITIVE = 29  # a copy
    WEIGHTED_SUM = 30  # constants[c] + Σ_{j<b} constants[c + 1 + j] · register[a + j], in order


# Functions that are spelt with other steps.
_REWRITES: dict[str, Callable[..., Any]] = {
    "square": lambda a: a * a,
    "reciprocal": lambda a: 1.0 / a,
    "greater": lambda a, b: np.less(b, a),
    "greater_equal": lambda a, b: np.less_equal(b, a),
    "sign": lambda a: (a > 0) - (a < 0),
    "hypot": lambda a, b: np.sqrt(a * a + b * b),
    "arctan": lambda a: np.arctan2(a, 1.0),
    "clip": lambda a, low, high: np.minimum(np.maximum(a, low), high),
}


class Symbol(NDArrayOperatorsMixin):
    """A value inside `Program.trace`. Operators, ufuncs, `where` and `clip` record steps."""

    def __init__(self, tape: _Tape, register: int) -> None:
        self.tape, self.register = tape, register

    def __array_ufunc__(self, ufunc: Any, method: Any, *args: Any, **_: Any) -> Any:
        return self.tape.call(ufunc.__name__, args) if method == "__call__" else NotImplemented

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return NotImplemented if kwargs else self.tape.call(function.__name__, args)

    def __bool__(self) -> bool:
        raise TypeError("a program cannot branch: use np.where")


class _Tape:
    def __init__(self, n_inputs: int) -> None:
        self.n_inputs = n_inputs
        # A step that is already here is reused. Constants are keyed by their exact digits.
        self.steps: dict[tuple[Any, ...], int] = {}

    def register(self, value: Any) -> int:
        if isinstance(value, Symbol):
            return value.register
        return self._record(Op.CONSTANT, float(value).hex())

    def _record(self, *step: Any) -> int:
        return self.steps.setdefault(step, self.n_inputs + len(self.steps))

    def weighted_sum(self, values: Sequence[Any], numbers: Sequence[float]) -> Symbol:
        # The values are copied side by side, once for all the sums over them.
        group = tuple(map(self.register, values))
        copies = [self._record(Op.POSITIVE, r, group, i) for i, r in enumerate(group)]
        digits = (float(number).hex() for number in numbers)
        return Symbol(self, self._record(Op.WEIGHTED_SUM, copies[0], len(copies), *digits))

    def call(self, name: str, args: Sequence[Any]) -> Any:
        if name in _REWRITES:
            return _REWRITES[name](*args)
        if name == "power" and not isinstance(args[1], Symbol) and args[1] in range(1, 5):
            return args[0] if args[1] == 1 else args[0] ** (args[1] - 1) * args[0]
        if name.upper() not in Op.__members__:
            raise TypeError(f"a program cannot hold np.{name}")
        return Symbol(self, self._record(Op[name.upper()], *map(self.register, args)))


def weighted_sum(values: Sequence[Any], weights: Iterable[float], bias: float = 0.0) -> Any:
    """bias + Σ weight · value, for arrays or, as a single step, for symbols."""
    terms = list(zip(map(float, weights), values, strict=True))
    for value in values:
        if isinstance(value, Symbol):
            return value.tape.weighted_sum(values, [bias, *(weight for weight, _ in terms)])
    return sum((weight * value for weight, value in terms), float(bias))


def _reads(op: int, operands: Sequence[Any]) -> Sequence[int]:
    """The registers that a step on a tape depends on."""
    if op == Op.WEIGHTED_SUM:
        return range(operands[0], operands[0] + operands[1])
    return operands[: {Op.CONSTANT: 0, Op.POSITIVE: 1}.get(Op(op))]


class Code(NamedTuple):
    """A program as kernels take it."""

    n_inputs: int
    steps: NDArray[np.int32]
    constants: NDArray[np.float64]
    results: NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Program:
    """Registers hold the inputs, then the value of each step in turn.

    A step is (op, a, b, c) with earlier registers as operands, padded with 0.
    """

    n_inputs: int
    steps: NDArray[np.int32]
    constants: NDArray[np.float64]
    results: NDArray[np.int32]

    def __post_init__(self) -> None:
        for name, dtype in (("steps", np.int32), ("constants", float), ("results", np.int32)):
            object.__setattr__(self, name, np.array(getattr(self, name), dtype))
        op, a, b, c = self.steps.T.astype(np.int64)
        n_earlier, n_constants = self.n_inputs + np.arange(len(op)), len(self.constants)
        valid = np.select(
            [op == Op.CONSTANT, op == Op.WEIGHTED_SUM],
            [a < n_constants, (b > 0) & (a + b <= n_earlier) & (c + b < n_constants)],
            (op < len(Op)) & (np.max([a, b, c], axis=0) < n_earlier),
        )
        if not (
            self.constants.ndim == self.results.ndim == 1
            and np.all(valid)
            and np.all(self.steps >= 0)
            and np.all((self.results >= 0) & (self.results < self.n_inputs + len(op)))
        ):
            raise ModelFileError("a program refers to a step that it does not have")

    @property
    def n_outputs(self) -> int:
        return len(self.results)

    @cached_property
    def code(self) -> Code:
        return Code(int(self.n_inputs), self.steps, self.constants, self.results)

    @classmethod
    def trace(cls, function: Callable[..., Any], n_inputs: int) -> Self:
        """Record `function(*symbols)`, which returns one value or a sequence of them.

        >>> Program.trace(lambda x, y: [x * y, np.sqrt(x)], 2)([[4.0, 3.0]])
        array([[12.,  2.]])
        """
        tape = _Tape(n_inputs)
        values = function(*(Symbol(tape, i) for i in range(n_inputs)))
        results = list(map(tape.register, values if np.iterable(values) else [values]))

        needed = set(results)
        for (op, *operands), register in reversed(tape.steps.items()):
            if register in needed:
                needed.update(_reads(op, operands))
        renamed = {i: i for i in range(n_inputs)}
        steps, constants = [], []
        for (op, *operands), register in tape.steps.items():
            if register not in needed:
                continue
            if op == Op.CONSTANT:
                constants.append(float.fromhex(operands[0]))
                operands = [len(constants) - 1]
            elif op == Op.WEIGHTED_SUM:
                first, count, *digits = operands
                operands = [renamed[first], count, len(constants)]
                constants.extend(map(float.fromhex, digits))
            else:
                operands = [renamed[operand] for operand in _reads(op, operands)]
            steps.append([op, *operands, 0, 0][:4])
            renamed[register] = len(renamed)
        return cls(
            n_inputs,
            np.array(steps).reshape(-1, 4),
            np.array(constants),
            np.array([renamed[result] for result in results]),
        )

    @classmethod
    def select(cls, n_inputs: int, start: int = 0) -> Self:
        """The program that passes on its inputs from `start` on, unchanged."""
        return cls.trace(lambda *inputs: inputs[start:], n_inputs)

    def apply(self, *inputs: Any) -> list[Any]:
        """Run on symbols, inside the trace of a larger program."""
        if len(inputs) != self.n_inputs:
            raise ValueError(f"expected {self.n_inputs} inputs, got {len(inputs)}")
        registers = list(inputs)
        for op, *operands in self.steps.tolist():
            if op == Op.CONSTANT:
                registers.append(self.constants[operands[0]])
            elif op == Op.WEIGHTED_SUM:
                first, count, at = operands
                bias, *weights = self.constants[at : at + count + 1]
                registers.append(weighted_sum(registers[first : first + count], weights, bias))
            elif op == Op.POSITIVE:
                registers.append(registers[operands[0]])
            else:
                function = getattr(np, Op(op).name.lower())
                arity = getattr(function, "nin", 3)
                value = function(*(registers[r] for r in operands[:arity]))
                registers.append(value if isinstance(value, Symbol) else value * 1.0)
        return [registers[result] for result in self.results]

    def __call__(self, X: ArrayLike) -> NDArray[np.float64]:
        """The results, (n, n_outputs), for inputs of shape (n, n_inputs)."""
        from treelevel.model.kernels import run_rows

        X = np.require(X, float, ["C", "W"])
        if X.ndim != 2 or X.shape[1] != self.n_inputs:
            raise ValueError(f"expected inputs of shape (n, {self.n_inputs}), got {X.shape}")
        return run_rows(self.code, X)

    def to_content(self) -> dict[str, Any]:
        return self.code._asdict()

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        return cls(**content)
