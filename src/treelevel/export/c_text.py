"""Numbers, text and programs as C99 source."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from treelevel.model.program import Op, Program

_EXPRESSIONS = {
    Op.ADD: "{0} + {1}",
    Op.SUBTRACT: "{0} - {1}",
    Op.MULTIPLY: "{0} * {1}",
    Op.DIVIDE: "{0} / {1}",
    # Not fmin and fmax, which treat a missing value differently from the interpreter.
    Op.MINIMUM: "{1} < {0} ? {1} : {0}",
    Op.MAXIMUM: "{1} > {0} ? {1} : {0}",
    Op.LESS: "{0} < {1} ? 1.0 : 0.0",
    Op.LESS_EQUAL: "{0} <= {1} ? 1.0 : 0.0",
    Op.WHERE: "{0} != 0.0 ? {1} : {2}",
    Op.NEGATIVE: "-{0}",
    Op.ABSOLUTE: "fabs({0})",
    Op.COPYSIGN: "copysign({0}, {1})",
    Op.POWER: "pow({0}, {1})",
    Op.ARCTAN2: "atan2({0}, {1})",
}


def number(value: float) -> str:
    """A double, exactly: hexadecimal constants leave a compiler nothing to round."""
    if math.isnan(value):
        return "NAN"
    if math.isinf(value):
        return "INFINITY" if value > 0 else "-INFINITY"
    digits, exponent = float(value).hex().split("p")
    return f"{digits.rstrip('0').rstrip('.')}p{exponent}"


def string(text: str) -> str:
    """A string literal that is also safe inside a comment, and holds no trigraph."""
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
        for byte in text.encode()
    )
    return '"' + escaped.replace("*/", "*\\057").replace("/*", "\\057*") + '"'


def initializer(values: ArrayLike) -> str:
    """The braced initializer of a flat array of numbers or of records."""
    array = np.asarray(values).ravel()
    if array.dtype.names:
        columns = [_literals(array[name]) for name in array.dtype.names]
        items: Iterable[str] = ("{" + ",".join(row) + "}" for row in zip(*columns, strict=True))
    else:
        items = _literals(array)
    per_line = 3 if array.dtype.names else 4 if array.dtype.kind == "f" else 16
    return "{\n" + ",\n".join(_lines(iter(items), per_line)) + "\n}"


def _literals(array: np.ndarray[Any, Any]) -> Iterator[str]:
    return map(number if array.dtype.kind == "f" else str, array.tolist())


def _lines(items: Iterator[str], per_line: int) -> Iterator[str]:
    while line := ",".join(islice(items, per_line)):
        yield line


def function(program: Program, name: str) -> str:
    """`static void name(const double *in, double *out)`, step for step as the interpreter runs."""
    registers = [f"in[{i}]" for i in range(program.n_inputs)]
    body = ["(void)in;"]
    for code, *operands in program.steps.tolist():
        op = Op(code)
        if op == Op.CONSTANT:
            constant = program.constants[operands[0]]
            value = f"{number(constant)} /* {constant:.15g} */"
        else:
            # The other steps are functions of one argument, spelt as in NumPy but for "arc".
            pattern = _EXPRESSIONS.get(op, op.name.lower().replace("arc", "a") + "({0})")
            value = pattern.format(*(registers[r] for r in operands))
        registers.append(f"r{len(registers)}")
        body.append(f"const double {registers[-1]} = {value};")
    body += [f"out[{i}] = {registers[r]};" for i, r in enumerate(program.results.tolist())]
    lines = "".join(f"    {line}\n" for line in body)
    return f"static void {name}(const double *in, double *out)\n{{\n{lines}}}"
