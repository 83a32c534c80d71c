"""The interpreter of programs, and a whole model in one compiled call."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelevel.jit import kernel
from treelevel.model.program import Op
from treelevel.trees.predict import BLOCK, sum_trees

Floats = NDArray[np.float64]


@kernel
def _rare_step(op: int, a: float, b: float, c: float) -> float:
    if op == Op.LESS.value:
        return 1.0 if a < b else 0.0
    if op == Op.LESS_EQUAL.value:
        return 1.0 if a <= b else 0.0
    if op == Op.WHERE.value:
        return b if a != 0.0 else c
    if op == Op.POSITIVE.value:
        return a
    if op == Op.NEGATIVE.value:
        return -a
    if op == Op.ABSOLUTE.value:
        return math.fabs(a)
    if op == Op.COPYSIGN.value:
        return math.copysign(a, b)
    if op == Op.LOG1P.value:
        return math.log1p(a)
    if op == Op.EXPM1.value:
        return math.expm1(a)
    if op == Op.POWER.value:
        return math.pow(a, b)
    if op == Op.SIN.value:
        return math.sin(a)
    if op == Op.COS.value:
        return math.cos(a)
    if op == Op.ARCSIN.value:
        return math.asin(a)
    if op == Op.ARCCOS.value:
        return math.acos(a)
    if op == Op.ARCTAN2.value:
        return math.atan2(a, b)
    if op == Op.SINH.value:
        return math.sinh(a)
    if op == Op.COSH.value:
        return math.cosh(a)
    if op == Op.TANH.value:
        return math.tanh(a)
    if op == Op.ARCSINH.value:
        return math.asinh(a)
    return math.atanh(a)


@kernel
def _run(code: Any, r: Floats, n: int) -> None:
    """Fill the registers r[register, :n] that follow the inputs, one step over all points."""
    steps = code.steps
    for step in range(len(steps)):
        op, to = steps[step, 0], np.uint64(code.n_inputs + step)
        a, b, c = np.uint64(steps[step, 1]), np.uint64(steps[step, 2]), np.uint64(steps[step, 3])
        if op == Op.CONSTANT.value:
            constant = code.constants[a]
            for i in range(n):
                r[to, i] = constant
        elif op == Op.ADD.value:
            for i in range(n):
                r[to, i] = r[a, i] + r[b, i]
        elif op == Op.SUBTRACT.value:
            for i in range(n):
                r[to, i] = r[a, i] - r[b, i]
        elif op == Op.MULTIPLY.value:
            for i in range(n):
                r[to, i] = r[a, i] * r[b, i]
        elif op == Op.DIVIDE.value:
            for i in range(n):
                r[to, i] = r[a, i] / r[b, i]
        elif op == Op.WEIGHTED_SUM.value:
            total = r[to]
            total.fill(code.constants[c])
            for j in range(steps[step, 2]):
                weight, term = code.constants[steps[step, 3] + 1 + j], r[steps[step, 1] + j]
                for i in range(n):
                    total[i] += weight * term[i]
        elif op == Op.MINIMUM.value:
            for i in range(n):
                r[to, i] = r[b, i] if r[b, i] < r[a, i] else r[a, i]
        elif op == Op.MAXIMUM.value:
            for i in range(n):
                r[to, i] = r[b, i] if r[b, i] > r[a, i] else r[a, i]
        elif op == Op.LOG.value:
            for i in range(n):
                r[to, i] = math.log(r[a, i])
        elif op == Op.EXP.value:
            for i in range(n):
                r[to, i] = math.exp(r[a, i])
        elif op == Op.SQRT.value:
            for i in range(n):
                r[to, i] = math.sqrt(r[a, i])
        else:
            for i in range(n):
                r[to, i] = _rare_step(op, r[a, i], r[b, i], r[c, i])


@kernel
def _run_on_rows(code: Any, X: Floats, start: int, n: int, registers: Floats) -> None:
    for column in range(X.shape[1]):
        for i in range(n):
            registers[column, i] = X[np.uint64(start + i), column]
    _run(code, registers, n)


@kernel
def _write_rows(results: Any, registers: Floats, n: int, out: Floats, start: int) -> None:
    for column in range(len(results)):
        result = np.uint64(results[column])
        for i in range(n):
            out[np.uint64(start + i), column] = registers[result, i]


@kernel
def _block(n_points: int, n_registers: int) -> int:
    """Points at a time: fewer for a long program, so that its registers stay in the cache."""
    return max(1, min(n_points, BLOCK, max(128, 2**17 // n_registers)))


@kernel
def run_rows(code: Any, X: Floats) -> Floats:
    """A program on each row of X."""
    out = np.empty((len(X), len(code.results)))
    block = _block(len(X), code.n_inputs + len(code.steps))
    registers = np.empty((code.n_inputs + len(code.steps), block))
    for start in range(0, len(X), block):
        n = min(block, len(X) - start)
        _run_on_rows(code, X, start, n, registers)
        _write_rows(code.results, registers, n, out, start)
    return out


@kernel
def evaluate(
    X: Floats, out: Floats, missing: bool, ranges: Floats, inputs: Any, trees: Any, outputs: Any
) -> bool:
    """Write a model's values to `out`. Stops and returns False at a point outside the domain.

    The first results of `inputs` are the quantities that `ranges` bounds; the rest are the axes.
    """
    n_checks, n_columns = len(ranges), X.shape[1]
    n_registers = max(n_columns + len(inputs.steps), outputs.n_inputs + len(outputs.steps))
    block = _block(len(X), n_registers)
    memory = np.empty((n_registers + len(inputs.results) - n_checks, block))
    registers, axes = memory[:n_registers], memory[n_registers:]
    for start in range(0, len(X), block):
        n = min(block, len(X) - start)
        _run_on_rows(inputs, X, start, n, registers)
        n_outside = 0
        for j in range(len(inputs.results)):
            result = np.uint64(inputs.results[j])
            if j < n_checks:
                low, high = ranges[j, 0], ranges[j, 1]
                for i in range(n):
                    value = registers[result, i]
                    n_outside += (value < low) | (value > high) | ((value != value) > missing)
            else:
                for i in range(n):
                    axes[np.uint64(j - n_checks), i] = registers[result, i]
        if n_outside:
            return False
        sum_trees(trees[0], trees[1], axes, n, registers[n_columns : outputs.n_inputs])
        _run(outputs, registers, n)
        _write_rows(outputs.results, registers, n, out, start)
    return True
