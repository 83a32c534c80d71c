"""Runs a long `Program` in double or double-double precision, each step over a block of points.

The interpreter of models keeps every step's value. For 40,000 steps that would leave the cache,
so here a register is used again once its value is dead.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from treelevel.amplitudes.gg_zz import double_double as dd
from treelevel.jit import kernel
from treelevel.model.program import Op, Program

Floats = NDArray[np.float64]
Steps = NDArray[np.uint32]

BLOCK = 64
_ARITY = {
    Op.CONSTANT: 0,
    **dict.fromkeys((Op.NEGATIVE, Op.ABSOLUTE, Op.SQRT, Op.LOG), 1),
    **dict.fromkeys((Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.DIVIDE, Op.LESS, Op.ARCTAN2), 2),
    Op.WHERE: 3,
}


def operands_of(program: Program) -> list[list[int]]:
    """The values that each step reads."""
    return [step[1 : 1 + _ARITY[step[0]]] for step in program.steps.tolist()]


def allocate(program: Program, order: Sequence[int]) -> tuple[Steps, NDArray[np.int64], int]:
    """The steps in this order, the registers of the results, and the number of registers.

    A step is (op, target, a, b, c). A target is never an operand, so the loops vectorise.
    """
    steps, operands = program.steps.tolist(), operands_of(program)
    last_use = {value: i for i in order for value in operands[i]}
    last_use |= dict.fromkeys(program.results.tolist(), -1)
    n_registers = program.n_inputs
    register = list(range(n_registers + len(steps)))
    free: list[int] = []
    allocated = []
    for i in order:
        if not free:
            free.append(n_registers)
            n_registers += 1
        register[program.n_inputs + i] = target = free.pop()
        sources = [register[value] for value in operands[i]] or steps[i][1:]
        allocated.append([steps[i][0], target, *sources, 0, 0][:5])
        free += {register[value] for value in operands[i] if last_use[value] == i}
    return np.array(allocated, np.uint32), np.array(register)[program.results], n_registers


class Interpreter:
    def __init__(self, program: Program) -> None:
        self.n_inputs, self.constants = program.n_inputs, program.constants
        self.steps, self.results, self.n_registers = allocate(program, range(len(program.steps)))

    def both(self, X: Floats) -> tuple[Floats, Floats]:
        return self.double_double(X), self.double(X)

    def double(self, X: Floats) -> Floats:
        """The results, (n, n_outputs), for the rows of X."""
        return self._run(X, run_double, parts=1)

    def double_double(self, X: Floats) -> Floats:
        """The same, computed with 32 digits and then rounded."""
        return self._run(X, run_double_double, parts=2)

    def _run(self, X: Floats, run: Callable[..., None], parts: int) -> Floats:
        out = np.empty((len(X), len(self.results)))
        registers = _aligned(self.n_registers, parts, BLOCK)
        for start in range(0, len(X), BLOCK):
            block = X[start : start + BLOCK]
            # Whole vectors only: a scalar remainder would take longer than the rest.
            n = -(-len(block) // 8) * 8
            registers[: self.n_inputs] = 0.0
            registers[: self.n_inputs, 0, :n] = np.resize(block, (n, self.n_inputs)).T
            run(self.steps, self.constants, registers, n)
            out[start : start + BLOCK] = registers[self.results, 0, : len(block)].T
        return out


def _aligned(*shape: int) -> Floats:
    """An empty array that starts on a cache line."""
    memory = np.empty(math.prod(shape) + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + math.prod(shape)].reshape(shape)


@kernel
def run_double(steps: Steps, constants: Floats, r: Floats, n: int) -> None:
    for k in range(len(steps)):
        op, to, a, b, c = steps[k, 0], steps[k, 1], steps[k, 2], steps[k, 3], steps[k, 4]
        if op == Op.MULTIPLY.value:
            for i in range(n):
                r[to, 0, i] = r[a, 0, i] * r[b, 0, i]
        elif op == Op.ADD.value:
            for i in range(n):
                r[to, 0, i] = r[a, 0, i] + r[b, 0, i]
        elif op == Op.SUBTRACT.value:
            for i in range(n):
                r[to, 0, i] = r[a, 0, i] - r[b, 0, i]
        elif op == Op.DIVIDE.value:
            for i in range(n):
                r[to, 0, i] = r[a, 0, i] / r[b, 0, i]
        elif op == Op.LESS.value:
            for i in range(n):
                r[to, 0, i] = r[a, 0, i] < r[b, 0, i]
        elif op == Op.SQRT.value:
            for i in range(n):
                r[to, 0, i] = math.sqrt(r[a, 0, i])
        elif op == Op.LOG.value:
            for i in range(n):
                r[to, 0, i] = math.log(r[a, 0, i])
        elif op == Op.ARCTAN2.value:
            for i in range(n):
                r[to, 0, i] = math.atan2(r[a, 0, i], r[b, 0, i])
        else:
            _move(op, to, a, b, c, constants, r, n)


@kernel
def run_double_double(steps: Steps, constants: Floats, r: Floats, n: int) -> None:
    for k in range(len(steps)):
        op, to, a, b, c = steps[k, 0], steps[k, 1], steps[k, 2], steps[k, 3], steps[k, 4]
        if op == Op.MULTIPLY.value:
            for i in range(n):
                x, y = (r[a, 0, i], r[a, 1, i]), (r[b, 0, i], r[b, 1, i])
                r[to, 0, i], r[to, 1, i] = dd.multiply(x, y)
        elif op in (Op.ADD.value, Op.SUBTRACT.value, Op.LESS.value):
            sign = 1.0 if op == Op.ADD.value else -1.0
            for i in range(n):
                x, y = (r[a, 0, i], r[a, 1, i]), (sign * r[b, 0, i], sign * r[b, 1, i])
                r[to, 0, i], r[to, 1, i] = dd.add(x, y)
            if op == Op.LESS.value:
                for i in range(n):
                    r[to, 0, i], r[to, 1, i] = 1.0 if r[to, 0, i] < 0 else 0.0, 0.0
        elif op == Op.DIVIDE.value:
            for i in range(n):
                x, y = (r[a, 0, i], r[a, 1, i]), (r[b, 0, i], r[b, 1, i])
                r[to, 0, i], r[to, 1, i] = dd.divide(x, y)
        elif op == Op.SQRT.value:
            for i in range(n):
                r[to, 0, i], r[to, 1, i] = dd.sqrt((r[a, 0, i], r[a, 1, i]))
        elif op == Op.LOG.value:
            dd.log(r[a], r[to], n)
        elif op == Op.ARCTAN2.value:
            dd.arctan2(r[a], r[b], r[to], n)
        else:
            _move(op, to, a, b, c, constants, r, n)


@kernel
def _move(op: int, to: int, a: int, b: int, c: int, constants: Floats, r: Floats, n: int) -> None:
    """The steps that round nothing, and so are the same in both precisions."""
    for part in range(r.shape[1]):
        if op == Op.CONSTANT.value:
            value = 0.0 if part else constants[a]
            for i in range(n):
                r[to, part, i] = value
        elif op == Op.WHERE.value:
            for i in range(n):
                x, y = r[b, part, i], r[c, part, i]
                r[to, part, i] = x if r[a, 0, i] != 0 else y
        elif op == Op.NEGATIVE.value:
            for i in range(n):
                r[to, part, i] = -r[a, part, i]
        else:
            for i in range(n):
                r[to, part, i] = r[a, part, i] * math.copysign(1.0, r[a, 0, i])
