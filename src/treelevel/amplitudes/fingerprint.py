"""A hash that changes when a function is edited, to keep stale values out of a resumed run."""

import dis
import hashlib
from collections.abc import Iterator
from functools import partial
from numbers import Number
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_LITERALS = ("LOAD_CONST", "LOAD_SMALL_INT")


def fingerprint(function: Any) -> str:
    """Of a callable or class: its code, what it calls in its module, and the settings they read.

    Comments do not count. Neither do other modules, files or programs, which it cannot see.
    The hash is of bytecode, so it also changes with the minor version of Python.
    """
    inner = getattr(function, "func", function)
    module = getattr(inner, "__module__", None)
    subject = _members(function) if isinstance(function, type) else function
    text = "\n".join(_describe(subject, module, set()))
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _describe(value: Any, module: str | None, seen: set[int]) -> Iterator[str]:
    if value is None or isinstance(value, Number | str | bytes):
        yield repr(value)
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield hashlib.sha256(value.tobytes()).hexdigest()
    elif isinstance(value, frozenset):
        yield from sorted(map(repr, value))
    elif id(value) not in seen:
        seen.add(id(value))
        for part in _parts(value, module):
            yield from _describe(part, module, seen)
        seen.remove(id(value))


def _parts(value: Any, module: str | None) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, ModuleType | type) or getattr(value, "__module__", None) != module:
        return []
    if isinstance(value, FunctionType):
        return [value.__code__, value.__defaults__, value.__kwdefaults__, _settings(value)]
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    return [_members(type(value)), getattr(value, "__dict__", None)]


def _members(cls: type) -> dict[str, Any]:
    """The methods and constants of a class."""
    return {k: v for k, v in vars(cls).items() if callable(v) or not k.startswith("__")}


def _settings(function: FunctionType) -> dict[str, Any]:
    """The outer variables that a function reads, without its counters and logs."""
    code = function.__code__
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    steps = list(_instructions(code))
    changed = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    outer = {
        name: function.__globals__[name] for name in _loaded(steps) & function.__globals__.keys()
    }
    outer |= {name: cell.cell_contents for name, cell in cells.items()}
    changed |= _filled(steps)
    return {name: value for name, value in sorted(outer.items()) if name not in changed}


def _filled(steps: list[dis.Instruction]) -> set[str]:
    """The outer names in `name.append(...)`, `name.extend(...)` and `name[0] += ...`."""
    return {
        step.argval
        for step, second, third in zip(steps, steps[1:], steps[2:], strict=False)
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF")
        and (
            second.argval in ("append", "extend")
            or (second.opname in _LITERALS and third.opname == "COPY" and third.arg == 2)
        )
    }


def _loaded(steps: list[dis.Instruction]) -> set[str]:
    return {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
