"""An amplitude from its name on the command line."""

import importlib
import inspect
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from treelevel.amplitudes.base import Amplitude
from treelevel.amplitudes.function import FunctionAmplitude, Space
from treelevel.errors import InputError

BUILT_IN = {"ggzz": "treelevel.amplitudes.gg_zz:ggzz"}


def open_amplitude(
    source: str,
    parameters: Mapping[str, Any] | None = None,
    process: Space | None = None,
    outputs: Sequence[str] | None = None,
    version: str | None = None,
) -> Amplitude:
    """A built-in amplitude by name, or `package.module:name`, which is imported and so runs code.

    That name is an `Amplitude`, a subclass of it, or a function, which needs a `process` or a
    domain. `parameters` are keywords of the built-in, the subclass or the function.
    """
    parameters = dict(parameters or {})
    found = _import(BUILT_IN.get(source.lower(), source))
    is_class = isinstance(found, type) and issubclass(found, Amplitude)
    if not (is_class or isinstance(found, Amplitude) or source.lower() in BUILT_IN):
        if process is None:
            raise InputError(f"{source} needs a domain: give --process, or --range for each input")
        return FunctionAmplitude(
            found, process, outputs=outputs, parameters=parameters, version=version
        )
    if process is not None or outputs or version:
        raise InputError(f"{source} brings its own domain and outputs; change them with --set")
    if isinstance(found, Amplitude):
        if parameters:
            raise InputError(f"{source} is a finished amplitude and takes no parameters")
        return found
    signature = inspect.signature(found)
    try:
        signature.bind(**parameters)
    except TypeError as error:
        known = ", ".join(signature.parameters) or "none"
        raise InputError(f"{source}: {error}; its parameters are: {known}") from error
    return found(**parameters)


def _import(source: str) -> Any:
    module_name, _, attribute = source.partition(":")
    if not attribute or not all(part.isidentifier() for part in module_name.split(".")):
        raise InputError(
            f"unknown amplitude {source!r}: expected {', '.join(BUILT_IN)} "
            "or package.module:function"
        )
    # As with `python -m`, modules in the working directory are found. Local workers inherit this.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except ImportError as error:
        raise InputError(f"{source}: cannot be imported: {error}") from error
    if not hasattr(module, attribute):
        raise InputError(f"{source}: the module {module_name} has no {attribute!r}")
    return getattr(module, attribute)
