"""Evaluate a user's expression, such as `(leptons[0] + leptons[1]).mass`, on many events.

Python parses the text, and this module walks the tree. Nothing is compiled or executed: the
only names are the events' own, and the only calls are those in `functions.FUNCTIONS`.
"""

import ast
import inspect
import re
import warnings
from collections.abc import Callable
from functools import lru_cache, reduce

import numpy as np

from treelevel.errors import InputError
from treelevel.events.functions import (
    FUNCTIONS,
    Value,
    aligned,
    collection,
    holds,
    logical,
    numbers,
    vectors,
)
from treelevel.events.objects import Objects

MAX_LENGTH = 2000

Lookup = Callable[[str], Value]

_SIGNATURES = {name: inspect.signature(function) for name, function in FUNCTIONS.items()}
_ARITHMETIC = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Mod: np.mod,
}
_LOGIC: dict[type, Callable[..., np.ndarray]] = {
    **dict.fromkeys((ast.And, ast.BitAnd), lambda a, b: holds(a) & holds(b)),
    **dict.fromkeys((ast.Or, ast.BitOr), lambda a, b: holds(a) | holds(b)),
    **dict.fromkeys((ast.Not, ast.Invert), lambda a: ~holds(a)),
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: lambda a, b: (a < b) | (a > b),  # like the others, false for what is missing
}


@lru_cache(maxsize=4096)
def parse(text: str) -> ast.expr:
    """The syntax tree of an expression."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"the expression is longer than {MAX_LENGTH} characters, the limit")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(re.sub(r"\s", " ", text.strip()), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        hint = "; write and, or, not" if any(s in text for s in ("&&", "||", "!")) else ""
        raise InputError(f"invalid expression: {getattr(error, 'msg', error)}{hint}") from None


def evaluate(text: str, lookup: Lookup) -> Value:
    """The value of an expression whose names `lookup` resolves."""
    try:
        with np.errstate(all="ignore"):
            return _value(parse(text), lookup)
    except RecursionError:
        raise InputError("the expression is nested too deeply") from None


def _value(node: ast.expr, lookup: Lookup) -> Value:
    match node:
        case ast.Constant(value=int() | float() as number) if abs(number) < 1e300:
            return np.asarray(float(number))
        case ast.Name(id=name):
            return lookup(name)
        case ast.Attribute(value=owner, attr=name):
            return _attribute(_value(owner, lookup), name)
        case ast.Subscript(value=owner, slice=index):
            return _subscript(_value(owner, lookup), index, lookup)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            factor = np.asarray(-1.0 if isinstance(sign, ast.USub) else 1.0)
            return _arithmetic(np.multiply, factor, _value(operand, lookup))
        case ast.UnaryOp(op=operator, operand=operand):
            return logical(_LOGIC[type(operator)], _value(operand, lookup))
        case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _ARITHMETIC:
            operands = _value(left, lookup), _value(right, lookup)
            return _arithmetic(_ARITHMETIC[type(operator)], *operands)
        case ast.BinOp(left=left, op=ast.BitAnd() | ast.BitOr() as operator, right=right):
            return logical(_LOGIC[type(operator)], _value(left, lookup), _value(right, lookup))
        case ast.BoolOp(op=joint, values=operands_):
            values = (_value(operand, lookup) for operand in operands_)
            return reduce(lambda a, b: logical(_LOGIC[type(joint)], a, b), values)
        case ast.Compare(ops=tests) if all(type(test) in _LOGIC for test in tests):
            return _compare(node, lookup)
        case ast.Call(func=ast.Name(id="column"), args=[ast.Constant(value=str() as column)]):
            return lookup(column)
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            return _call(name, arguments, lookup)
        case ast.Call(func=ast.Attribute(value=owner, attr=name), args=arguments, keywords=[]):
            return _call(name, [owner, *arguments], lookup)
    hint = "; a power is written **" if "^" in ast.unparse(node) else ""
    raise InputError(f"{ast.unparse(node)[:60]!r} is not allowed in an expression{hint}")


def _attribute(owner: Value, name: str) -> Value:
    if not isinstance(owner, Objects):
        raise InputError(f"a number has no attribute {name!r}")
    return owner.attribute(name)


def _subscript(owner: Value, index: ast.expr, lookup: Lookup) -> Value:
    def position(node: ast.expr | None) -> int | None:
        if node is None:
            return None
        if isinstance(node, ast.Constant) and type(node.value) is int and node.value < 2**31:
            return node.value
        raise InputError("objects are counted 0, 1, 2... from the first")

    def slots(value: Value, chosen: int | slice) -> Value:
        if isinstance(value, Objects) or value.ndim != 2:
            return collection(value).slots(chosen)
        return Objects(value[None]).slots(chosen).p4[0]

    if isinstance(index, ast.Slice) and index.step is None:
        return slots(owner, slice(position(index.lower), position(index.upper)))
    if isinstance(index, ast.Constant):
        return slots(owner, position(index) or 0)
    (mask,) = numbers(_value(index, lookup))
    if mask.ndim != 2:
        raise InputError(
            "an index is 0, 1, 2..., or a test of each object, as in jets[jets.pt > 30]"
        )
    aligned(collection(owner), mask)
    return collection(owner).arranged(holds(mask))


def _arithmetic(operation: np.ufunc, left: Value, right: Value) -> Value:
    n_vectors = isinstance(left, Objects) + isinstance(right, Objects)
    if n_vectors and operation in (np.add, np.subtract):
        return Objects(operation(*vectors(left, right)))
    scales = operation is np.multiply or (operation is np.divide and isinstance(left, Objects))
    if n_vectors == 1 and scales:
        scaled = next(value for value in (left, right) if isinstance(value, Objects))
        p4 = operation(*aligned(left, right))
        return Objects(p4, scaled.field) if p4.shape == scaled.p4.shape else Objects(p4)
    return np.asarray(operation(*numbers(left, right)))


def _compare(node: ast.Compare, lookup: Lookup) -> Value:
    sides = [node.left, *node.comparators]
    if any(isinstance(s, ast.BinOp) and isinstance(s.op, ast.BitAnd | ast.BitOr) for s in sides):
        raise InputError("& and | bind before comparisons: write (a > 1) & (b > 2), or use and, or")
    values = [_value(side, lookup) for side in sides]
    tests = (logical(_LOGIC[type(op)], *values[i : i + 2]) for i, op in enumerate(node.ops))
    return reduce(lambda a, b: logical(_LOGIC[ast.And], a, b), tests)


def _call(name: str, arguments: list[ast.expr], lookup: Lookup) -> Value:
    if name not in FUNCTIONS:
        raise InputError(f"unknown function {name!r}; there are {', '.join(FUNCTIONS)}")
    try:
        _SIGNATURES[name].bind(*arguments)
    except TypeError as error:
        raise InputError(f"{name}(): {error}") from None
    return FUNCTIONS[name](*(_value(argument, lookup) for argument in arguments))
