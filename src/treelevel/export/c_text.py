"""Numbers, text and programs as C99 source."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from treelevel.model.program import Op, Program

# The types in templates/model.c.j2, as they lie in memory.
_LAYOUTS = {
    "double": "<f8",
    "uint8_t": "u1",
    "uint16_t": "<u2",
    "uint32_t": "<u4",
    "uint64_t": "<u8",
    "struct box": "<f8,<f8,<i8",
    "struct affine": "<i4,<i4,<i4",
    "struct polynomial": "<u4,<u4,<u4,<u4",
}
# A compiler reads a string of bytes many times faster than numbers, and in far less memory.
_MOST_BYTES_AS_NUMBERS = 2**18
_ESCAPES = [
    chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
    for byte in range(256)
]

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
    Op.POSITIVE: "{0}",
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
    escaped = text.encode().decode("latin-1").translate(_ESCAPES)
    return '"' + escaped.replace("*/", "*\\057").replace("/*", "\\057*") + '"'


def table(values: ArrayLike, name: str, c_type: str | None = None) -> str:
    """The definition of a flat constant array. Without a `c_type`, it holds indices."""
    c_type = c_type or f"{np.min_scalar_type(np.asarray(values).max(initial=0))}_t"
    array = np.asarray(values).ravel().astype(_LAYOUTS[c_type])
    if array.nbytes > _MOST_BYTES_AS_NUMBERS:
        return _table_of_bytes(array, c_type, name)
    if array.dtype.names:
        columns = [_literals(array[name]) for name in array.dtype.names]
        items = ("{" + ",".join(row) + "}" for row in zip(*columns, strict=True))
        lines = _lines(items, 2)
    else:
        lines = _lines(_literals(array), 4 if c_type == "double" else 16)
    return f"static const {c_type} {name}[] = {{\n" + ",\n".join(lines) + "\n};"


def _table_of_bytes(array: np.ndarray[Any, Any], c_type: str, name: str) -> str:
    data = array.tobytes()
    lines = (
        data[start : start + 1000].decode("latin-1").translate(_ESCAPES)
        for start in range(0, len(data), 1000)
    )
    strings = "".join(f'"{line}"\n' for line in lines)
    members = f"unsigned char bytes[{len(data) + 1}]; {c_type} values[{len(array)}];"
    return (
        '#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__\n#error "a little-endian table"\n#endif\n'
        f"static const union {{ {members} }} {name}_data = {{\n{strings}}};\n"
        f"static const {c_type} *const {name} = {name}_data.values;"
    )


def _literals(array: np.ndarray[Any, Any]) -> Iterator[str]:
    spelling: Any = {"f": number, "u": "{}u".format}.get(array.dtype.kind, str)
    return map(spelling, array.tolist())


def _lines(items: Iterator[str], per_line: int) -> Iterator[str]:
    while line := ",".join(islice(items, per_line)):
        yield line


def function(program: Program, name: str) -> str:
    """`static void name(const double *in, double *out)`, step for step as the interpreter runs."""
    steps = program.steps.tolist()
    # Weighted sums over the same registers make one layer, which is computed at the first of them.
    layers: dict[tuple[int, int], list[int]] = {}
    for code, first, count, offset in steps:
        if code == Op.WEIGHTED_SUM:
            layers.setdefault((first, count), []).append(offset)

    registers = [f"in[{i}]" for i in range(program.n_inputs)]
    body = ["(void)in;"]
    for code, *operands in steps:
        op = Op(code)
        if op == Op.CONSTANT:
            constant = program.constants[operands[0]]
            value = f"{number(constant)} /* {constant:.15g} */"
        elif op == Op.WEIGHTED_SUM:
            first, count, offset = operands
            layer, offsets = f"layer_{first}_{count}", layers[first, count]
            if offset == offsets[0]:
                weights = program.constants[np.add.outer(np.arange(count + 1), offsets)]
                body += _layer(layer, weights, registers[first : first + count])
            value = f"{layer}[{offsets.index(offset)}]"
        else:
            # The other steps are functions of one argument, spelt as in NumPy but for "arc".
            pattern = _EXPRESSIONS.get(op, op.name.lower().replace("arc", "a") + "({0})")
            value = pattern.format(*(registers[r] for r in operands))
        registers.append(f"r{len(registers)}")
        body.append(f"const double {registers[-1]} = {value};")
    body += [f"out[{i}] = {registers[r]};" for i, r in enumerate(program.results.tolist())]
    lines = "".join(f"    {line}\n" for line in body)
    return f"static void {name}(const double *in, double *out)\n{{\n{lines}}}"


def _layer(name: str, weights: np.ndarray[Any, Any], values: list[str]) -> list[str]:
    """name[i] = weights[0, i] + Σ_j weights[1 + j, i] · values[j], with all i side by side."""
    n, w = weights.shape[1], f"{name}_weights"
    return [
        *table(weights, w, "double").splitlines(),
        f"const double {name}_in[] = {{{', '.join(values)}}};",
        f"double {name}[{n}];",
        f"for (int i = 0; i < {n}; i++)",
        f"    {name}[i] = {w}[i];",
        f"for (int j = 0; j < {len(values)}; j++)",
        f"    for (int i = 0; i < {n}; i++)",
        f"        {name}[i] += {w}[(j + 1) * {n} + i] * {name}_in[j];",
    ]
