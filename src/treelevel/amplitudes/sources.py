"""An amplitude from its name on the command line."""

import importlib
import inspect
import os
import sys
from annotationlib import Format
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from treelevel.amplitudes.base import Amplitude
from treelevel.amplitudes.fingerprint import fingerprint
from treelevel.amplitudes.function import FunctionAmplitude, Space, as_space
from treelevel.amplitudes.round_trip import RoundTrip
from treelevel.errors import InputError
from treelevel.model import Domain

BUILT_IN = {"ggzz": "treelevel.amplitudes.gg_zz:ggzz"}


def open_amplitude(
    source: str,
    parameters: Mapping[str, Any] | None = None,
    process: Space | None = None,
    outputs: Sequence[str] | None = None,
    version: str | None = None,
) -> Amplitude:
    """A built-in name, `openloops:CHANNEL`, `round-trip:FOLDER` or `package.module:name`.

    The last is imported, and so runs code. It is an `Amplitude`, a subclass of it, or a function,
    which needs a `process` or a domain. `parameters` are keywords of what the source names.
    """
    parameters = dict(parameters or {})
    kind, _, place = source.partition(":")
    if kind.lower() == "openloops":
        if outputs or version:
            raise InputError("OpenLoops brings its own outputs; change them with --set")
        return _openloops(place, parameters, process)
    if kind.lower() == "round-trip":
        if not place or process is None or parameters or version:
            raise InputError("round-trip:FOLDER needs --process or --range, and has no parameters")
        return RoundTrip(place, process, outputs)
    found = import_name(BUILT_IN.get(source.lower(), source))
    is_class = isinstance(found, type) and issubclass(found, Amplitude)
    if not (is_class or isinstance(found, Amplitude) or source.lower() in BUILT_IN):
        if process is None:
            raise InputError(f"{source} needs a domain: give --process, or --range for each input")
        return FunctionAmplitude(
            found, process, outputs=outputs, parameters=parameters, version=version
        )
    if process is not None or outputs or (version and not is_class):
        raise InputError(f"{source} brings its own domain and outputs; change them with --set")
    if isinstance(found, Amplitude):
        if parameters:
            raise InputError(f"{source} is a finished amplitude and takes no parameters")
        return found
    signature = inspect.signature(found, annotation_format=Format.STRING)
    try:
        signature.bind(**parameters)
    except TypeError as error:
        known = ", ".join(signature.parameters) or "none"
        raise InputError(f"{source}: {error}; its parameters are: {known}") from error
    amplitude = found(**parameters)
    if is_class:
        # Stored values must not outlive an edit, or a keyword that the class does not record.
        recorded = {"version": version or fingerprint(found), **amplitude.parameters}
        amplitude.parameters = parameters | recorded
    return amplitude


def _openloops(channel: str, parameters: dict[str, Any], process: Space | None) -> Amplitude:
    from treelevel.amplitudes.openloops import OpenLoops

    path = parameters.pop("path", os.environ.get("OPENLOOPS_PATH"))
    if path is None:
        raise InputError("say where OpenLoops is installed: --set path=FOLDER, or OPENLOOPS_PATH")
    space = None if process is None else as_space(process)
    if isinstance(space, Domain):
        raise InputError("OpenLoops needs a process, not ranges")
    keywords = inspect.signature(OpenLoops).parameters
    named = {key: parameters.pop(key) for key in list(parameters) if key in keywords}
    return OpenLoops(path, channel, space, **{"parameters": parameters, **named})


def import_name(source: str) -> Any:
    """What `package.module:name` stands for."""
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
