"""Runs a long `Program` in double or double-double precision, each step over a block of points.

The interpreter of models keeps every step's value. For 40,000 steps that would leave the cache,
so here a register is used again once its value is dead.
"""

import math
from collections.abc import Callable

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


class Interpreter:
    """A step is (op, target, a, b, c). A target is never an operand, so the loops vectorise."""

    def __init__(self, program: Program) -> None:
        self.n_inputs, self.constants = program.n_inputs, program.constants
        steps = program.steps.tolist()
        operands = [step[1 : 1 + _ARITY[step[0]]] for step in steps]
        last_use = {value: i for i, values in enumerate(operands) for value in values}
        last_use |= dict.fromkeys(program.results.tolist(), -1)

        register = list(range(program.n_inputs))
        free: list[int] = []
        self.n_registers = program.n_inputs
        allocated = []
        for i, (step, values) in enumerate(zip(steps, operands, strict=True)):
            if not free:
                free.append(self.n_registers)
                self.n_registers += 1
            register.append(free.pop())
            sources = [register[value] for value in values] or step[1:]
            allocated.append([step[0], register[-1], *sources, 0, 0][:5])
            free += {register[value] for value in values if last_use[value] == i}
        self.steps = np.array(allocated, np.uint32)
        self.results = np.array(register)[program.results]

    def double(self, X: Floats) -> Floats:
        """The results, (n, n_outputs), for the rows of X."""
        return self._run(X, _run_double, parts=1)

    def double_double(self, X: Floats) -> Floats:
        """The same, computed with 32 digits and then rounded."""
        return self._run(X, _run_double_double, parts=2)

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
def _run_double(steps: Steps, constants: Floats, r: Floats, n: int) -> None:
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
def _run_double_double(steps: Steps, constants: Floats, r: Floats, n: int) -> None:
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
