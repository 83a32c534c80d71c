"""Where independent tasks run: local processes, a Dask cluster, or any executor."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from typing import Any

from treelevel.errors import InputError
from treelevel.extras import require
from treelevel.threads import resolve_jobs


class InlineExecutor(Executor):
    """Runs each task in the calling thread, as it is submitted."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


@contextmanager
def open_client(cluster: Any) -> Iterator[Any]:
    """A Dask client: the one given, or a new one for a scheduler's address."""
    if not isinstance(cluster, str):
        yield cluster
        return
    distributed = require("distributed", extra="cluster")
    try:
        client = distributed.Client(cluster, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {cluster!r}: {error}") from error
    with client:
        yield client


def _exit_with(parent: int) -> None:
    """A worker would outlive a killed parent, and wait for tasks for ever."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def open_executor(executor: Any = None, n_jobs: int | None = None) -> Iterator[Executor]:
    """A `concurrent.futures` executor for the length of a `with` block.

    `executor` is an executor (left running afterwards), a Dask client or scheduler address, or
    None for `n_jobs` local processes. One job runs in this process. Local processes come from
    loky, so closures and notebook functions work and scripts need no `__main__` guard.
    """
    if isinstance(executor, Executor):
        yield executor
    elif executor is not None:
        with open_client(executor) as client:
            yield client.get_executor(pure=False)
    elif (workers := resolve_jobs(n_jobs)) == 1:
        yield InlineExecutor()
    else:
        import loky

        pool = loky.ProcessPoolExecutor(
            workers, initializer=_exit_with, initargs=(os.getpid(),), env={"OMP_NUM_THREADS": "1"}
        )
        try:
            yield pool
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise
        pool.shutdown()
