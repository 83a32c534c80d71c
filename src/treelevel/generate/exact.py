"""The exact amplitude behind a surrogate: which one it is, and where it runs."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelevel.amplitudes.base import Amplitude
from treelevel.amplitudes.function import FunctionAmplitude
from treelevel.amplitudes.process import Process
from treelevel.amplitudes.sources import BUILT_IN, import_name, open_amplitude
from treelevel.errors import InputError
from treelevel.executors import open_executor
from treelevel.generate.matrix_element import MatrixElement
from treelevel.polynomial import label
from treelevel.surrogate.estimator import Surrogate
from treelevel.threads import resolve_jobs

# Fixed, so that no value can depend on the number of workers.
_POINTS_PER_TASK = 256


def find_exact(
    exact: Amplitude | Callable[..., Any] | str | bool,
    parameters: Mapping[str, Any],
    model: Surrogate | Amplitude,
    element: MatrixElement,
) -> Amplitude:
    """The amplitude that `exact` stands for. A function or OpenLoops gets the model's process."""
    process = element.process
    if exact is True:
        name, recorded = _built_in_behind(model, process)
        return open_amplitude(name, {**recorded, **parameters})
    if isinstance(exact, Amplitude):
        if parameters:
            raise InputError(f"{exact.name} is a finished amplitude and takes no parameters")
        return exact
    if isinstance(exact, str) and exact.lower().startswith("openloops:"):
        return open_amplitude(exact, parameters, process)
    found: Any = import_name(exact) if isinstance(exact, str) and ":" in exact else exact
    if isinstance(exact, str) and isinstance(found, str | type | Amplitude):
        return open_amplitude(exact, parameters)
    outputs = [label(term) for term in element.terms] if len(element.terms) > 1 else None
    return FunctionAmplitude(found, process, outputs=outputs, parameters=parameters)


def _built_in_behind(model: Surrogate | Amplitude, process: Process) -> tuple[str, dict[str, Any]]:
    """A user's amplitude is never looked up, because a model file must not choose code to run."""
    recorded = model.training_.get("amplitude", {}) if isinstance(model, Surrogate) else {}
    if recorded.get("name") in BUILT_IN:
        return recorded["name"], recorded["parameters"]
    if not recorded and process.name in BUILT_IN:
        parameters = {"offshell": process.phase_space.offshell}
        own = open_amplitude(process.name, parameters).process
        if own and own.parameters == process.parameters:
            return process.name, parameters
    raise InputError("the model comes from no built-in amplitude; name one with --amplitude")


@contextmanager
def on_workers(
    element: MatrixElement, executor: Any, n_jobs: int | None
) -> Iterator[MatrixElement]:
    """For the length of a `with` block, share the calls of an exact amplitude among workers."""
    amplitude = element.function
    if not isinstance(amplitude, Amplitude):
        yield element
        return
    threads = executor is None and amplitude.thread_safe
    with (
        ThreadPoolExecutor(resolve_jobs(n_jobs)) if threads else open_executor(executor, n_jobs)
    ) as pool:

        def shared(X: NDArray[np.float64]) -> NDArray[np.float64]:
            tasks = np.split(X, range(_POINTS_PER_TASK, len(X), _POINTS_PER_TASK))
            try:
                return np.concatenate(list(pool.map(amplitude, tasks)))
            except BrokenExecutor as error:
                raise InputError(f"a worker died while it ran {amplitude.name}") from error
            except InputError:
                raise
            except Exception as error:
                raise InputError(f"the amplitude {amplitude.name} raised {error!r}") from error

        yield replace(element, function=shared)
