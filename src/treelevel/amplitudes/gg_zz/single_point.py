"""Runs a long `Program` at one point, in both precisions at once.

One point cannot fill a vector, and choosing each step would cost more than doing it. So the steps
are sorted into long runs of one operation that do not depend on each other.
"""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from treelevel.amplitudes.gg_zz import double_double as dd
from treelevel.amplitudes.gg_zz.interpreter import (
    BLOCK,
    Floats,
    Steps,
    allocate,
    operands_of,
    run_double,
    run_double_double,
)
from treelevel.jit import kernel
from treelevel.model.program import Op, Program

# Nine steps in ten. They run first, so that the others gather into few runs.
_FREQUENT = (Op.MULTIPLY, Op.ADD, Op.SUBTRACT)


class PointInterpreter:
    """Gives the very numbers that `Interpreter` does."""

    def __init__(self, program: Program) -> None:
        runs = _independent_runs(program)
        order = [step for run in runs for step in run]
        self.steps, self.results, self.n_registers = allocate(program, order)
        self.starts = np.cumsum([0, *map(len, runs)], dtype=np.int64)
        self.constants = program.constants

    def both(self, X: Floats) -> tuple[Floats, Floats]:
        """The results, (n, n_outputs), in double-double and in double precision."""
        precise, rough = np.empty((2, len(X), len(self.results)))
        registers = np.empty((self.n_registers, 3))
        for row, x in enumerate(X):
            registers[: len(x)] = x[:, None]
            registers[: len(x), 1] = 0.0
            _run(self.steps, self.starts, self.constants, registers)
            precise[row], _, rough[row] = registers[self.results].T
        return precise, rough


def _independent_runs(program: Program) -> list[list[int]]:
    ops, users = program.steps[:, 0].tolist(), defaultdict(list)
    needs = [{v for v in values if v >= program.n_inputs} for values in operands_of(program)]
    ready = defaultdict(list)
    for step, values in enumerate(needs):
        for value in values:
            users[value].append(step)
        if not values:
            ready[ops[step]].append(step)
    runs = []
    while ready:
        runs.append(ready.pop(max(ready, key=lambda op: (op in _FREQUENT, len(ready[op])))))
        for value in (program.n_inputs + step for step in runs[-1]):
            for user in users[value]:
                needs[user].remove(value)
                if not needs[user]:
                    ready[ops[user]].append(user)
    return runs


@kernel
def _run(steps: Steps, starts: NDArray[np.int64], constants: Floats, r: Floats) -> None:
    """A register is (high, low, the value in double precision)."""
    precise, rough = np.zeros((4, 2, BLOCK)), np.zeros((4, 1, BLOCK))
    one_step = np.array([[0, 3, 0, 1, 2]], np.uint32)
    for run in range(len(starts) - 1):
        start, end = starts[run], starts[run + 1]
        op = steps[start, 0]
        if op == Op.MULTIPLY.value:
            for k in range(start, end):
                to, a, b = steps[k, 1], steps[k, 2], steps[k, 3]
                high, low = dd.multiply((r[a, 0], r[a, 1]), (r[b, 0], r[b, 1]))
                r[to, 0], r[to, 1], r[to, 2] = high, low, r[a, 2] * r[b, 2]
        elif op == Op.ADD.value:
            for k in range(start, end):
                to, a, b = steps[k, 1], steps[k, 2], steps[k, 3]
                high, low = dd.add((r[a, 0], r[a, 1]), (r[b, 0], r[b, 1]))
                r[to, 0], r[to, 1], r[to, 2] = high, low, r[a, 2] + r[b, 2]
        elif op == Op.SUBTRACT.value:
            for k in range(start, end):
                to, a, b = steps[k, 1], steps[k, 2], steps[k, 3]
                high, low = dd.subtract((r[a, 0], r[a, 1]), (r[b, 0], r[b, 1]))
                r[to, 0], r[to, 1], r[to, 2] = high, low, r[a, 2] - r[b, 2]
        elif op == Op.CONSTANT.value:
            for k in range(start, end):
                to, value = steps[k, 1], constants[steps[k, 2]]
                r[to, 0], r[to, 1], r[to, 2] = value, 0.0, value
        else:
            # The steps of the run take the place of a block's points.
            one_step[0, 0] = op
            for first in range(start, end, BLOCK):
                n = min(BLOCK, end - first)
                for j in range(3):
                    for i in range(n):
                        a = steps[first + i, 2 + j]
                        precise[j, 0, i], precise[j, 1, i], rough[j, 0, i] = (
                            r[a, 0],
                            r[a, 1],
                            r[a, 2],
                        )
                run_double_double(one_step, constants, precise, n)
                run_double(one_step, constants, rough, n)
                for i in range(n):
                    to = steps[first + i, 1]
                    r[to, 0], r[to, 1], r[to, 2] = (
                        precise[3, 0, i],
                        precise[3, 1, i],
                        rough[3, 0, i],
                    )
