"""Exact values for a batch of points: from the store where possible, else through an executor."""

import math
import time
from collections import deque
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from concurrent.futures import ThreadPoolExecutor as Threads
from contextlib import ExitStack
from typing import Any, NamedTuple, Self

import numpy as np

from treelevel.amplitudes.base import Amplitude, Values
from treelevel.amplitudes.round_trip import RoundTrip
from treelevel.errors import InputError
from treelevel.executors import open_executor
from treelevel.progress import progress
from treelevel.surrogate.adaptive.evaluation_store import EvaluationStore, Floats
from treelevel.threads import resolve_jobs

# Cheap points travel together, in tasks of about this length. A kill loses no more than that.
_TASK_SECONDS = 0.1
_MAX_TASK_POINTS = 4096
_MAX_START_UP_SECONDS = 60.0
_MAX_REMOTE_TASKS = 2048
# So many errors in a row are a broken program or machine, not bad points.
_MAX_ERRORS_IN_A_ROW = 200
_MAX_CRASHES = 20


class _Result(NamedTuple):
    rows: Floats
    seconds: float
    error: str = ""


def _rows(X: Floats, pieces: Any, accuracy: Any) -> Floats:
    return np.column_stack([X, np.reshape(pieces, (len(X), -1)), accuracy])


def _run_task(amplitude: Amplitude, X: Floats) -> _Result:
    """Runs in a worker. An `InputError` is the user's to fix; any other is a failed point."""
    start = time.perf_counter()
    try:
        return _Result(_rows(X, *amplitude.compute(X)), time.perf_counter() - start)
    except InputError:
        raise
    except Exception as error:
        return _Result(X, 0.0, f"{type(error).__name__}: {error}")


class TaskSize:
    """The number of `points` to send at once: as many as fit in a short task.

    A function of many points may start a program. Its tasks double while that costs little more.
    """

    def __init__(self, has_start_up: bool) -> None:
        self.points = self._nearly_free = 1
        self._doubling, self._quickest = has_start_up, math.inf

    def record(self, points: int, seconds: float) -> None:
        self._quickest = min(self._quickest, seconds)
        if self._doubling and seconds <= min(1.5 * self._quickest, _MAX_START_UP_SECONDS):
            self._nearly_free = max(self._nearly_free, points)
        elif points >= self._nearly_free:
            self._doubling = False
        affordable = min(int(_TASK_SECONDS * points / max(seconds, 1e-9)), 4 * self.points)
        least = self._nearly_free * (2 if self._doubling else 1)
        self.points = min(max(affordable, least), _MAX_TASK_POINTS)


class Evaluator:
    """Call it with points, inside a `with` block. `n_calls` counts the distinct ones asked for."""

    def __init__(
        self, amplitude: Amplitude, store: EvaluationStore, executor: Any, n_jobs: int | None
    ) -> None:
        self.amplitude, self.store = amplitude, store
        self.last_error = ""
        self._executor, self._workers = executor, resolve_jobs(n_jobs)
        self._seen: dict[bytes, Floats] = {}
        self._unsaved: list[Floats] = []
        self._size, self._crashes = TaskSize(amplitude.has_start_up), 0
        self._pool: Executor | None = None
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._bar = progress("Exact amplitude", None, "calls")
        return self

    def __exit__(self, *error: Any) -> None:
        self._bar.close()
        self._stack.__exit__(*error)

    @property
    def n_calls(self) -> int:
        return len(self._seen)

    @property
    def n_failed(self) -> int:
        return int(np.sum(~np.isfinite([row[:-1] for row in self._seen.values()]).all(axis=1)))

    def table(self) -> dict[str, Floats]:
        """The columns of all points that were asked for."""
        X = np.frombuffer(b"".join(self._seen)).reshape(self.n_calls, -1)
        names = [*self.amplitude.domain.names, *self.amplitude.piece_names, "accuracy"]
        return dict(zip(names, np.hstack([X, list(self._seen.values())]).T, strict=True))

    def show(self, status: str) -> None:
        self._bar.set_postfix_str(status, refresh=False)

    def __call__(self, X: Floats) -> Values:
        """The pieces and their accuracy. All pieces of a failed point are NaN."""
        if isinstance(self.amplitude, RoundTrip) and len(X):
            self._read_tables(X)
        missing = {}
        for point in X:
            if point.tobytes() in self._seen:
                continue
            if (known := self.store.get(point)) is not None:
                self._seen[point.tobytes()] = known
            else:
                missing[point.tobytes()] = point
        if missing:
            self._compute(np.array(list(missing.values())))
        rows = np.array([self._seen[point.tobytes()] for point in X])
        rows = rows.reshape(len(X), len(self.amplitude.piece_names) + 1)
        pieces, accuracy = rows[:, :-1], np.abs(rows[:, -1])
        pieces[~np.isfinite(pieces).all(axis=1) | np.isinf(accuracy)] = np.nan
        return pieces, np.where(np.isfinite(accuracy), accuracy, 0.0)

    def _read_tables(self, X: Floats) -> None:
        """A round trip's tables are read in every run, so that a corrected value counts."""
        rows = _rows(X, *self.amplitude.compute(X))
        if any(new := [self.store.get(point) is None for point in X]):
            self.store.add(rows[new])
        self._count(rows)

    def _compute(self, X: Floats) -> None:
        waiting, retries = deque(X), deque[Floats]()
        running: dict[Future[_Result], Floats] = {}
        try:
            while waiting or retries or running:
                while (waiting or retries) and len(running) < self._slots():
                    task = retries.popleft() if retries else self._take(waiting)
                    running[self._submit(task)] = task
                done, _ = wait(running, return_when=FIRST_COMPLETED)
                if any(isinstance(future.exception(), BrokenExecutor) for future in done):
                    retries.extend(self._recover(running))
                    continue
                for future in done:
                    retries.extend(self._collect(future, running.pop(future)))
        finally:
            for future in running:
                if not future.cancel() and future.done() and not future.exception():
                    self._collect(future, running[future])

    def _slots(self) -> int:
        return self._workers if self._executor is None else _MAX_REMOTE_TASKS

    def _take(self, waiting: deque[Floats]) -> Floats:
        return np.array([waiting.popleft() for _ in range(min(self._size.points, len(waiting)))])

    def _submit(self, task: Floats) -> Future[_Result]:
        if self._pool is None:
            threads = self._executor is None and self.amplitude.thread_safe and self._workers > 1
            self._pool = self._stack.enter_context(
                Threads(self._workers) if threads else open_executor(self._executor, self._workers)
            )
        try:
            return self._pool.submit(_run_task, self.amplitude, task)
        except BrokenExecutor as error:
            future: Future[_Result] = Future()
            future.set_exception(error)
            return future

    def _collect(self, future: Future[_Result], task: Floats) -> list[Floats]:
        """Keep a finished task. If it failed as a whole, return its halves to try again."""
        try:
            result = future.result()
        except Exception as error:
            # Dask gives up on a task that has killed several workers.
            if type(error).__name__ != "KilledWorker":
                raise
            result = _Result(task, 0.0, "it ended its worker")
        if not result.error:
            self._keep(result)
        elif len(task) > 1:
            return np.array_split(task, 2)
        else:
            self._fail(task, result.error)
        return []

    def _recover(self, running: dict[Future[_Result], Floats]) -> list[Floats]:
        """A local worker has died. Run the lost points one at a time to find the fatal one."""
        self._crashes += 1
        if self._executor is not None or self._crashes > _MAX_CRASHES:
            raise InputError(
                f"workers died while they ran {self.amplitude.name}. The values computed so far "
                f"are in {self.store.path}"
            )
        wait(running)
        lost = [task for future, task in running.items() if future.exception()]
        finished = [(future, task) for future, task in running.items() if not future.exception()]
        retries = [half for pair in finished for half in self._collect(*pair)]
        running.clear()
        self._close_pool()
        for point in np.concatenate(lost)[:, None]:
            try:
                self._collect(self._submit(point), point)
            except BrokenExecutor:
                self._close_pool()
                self._fail(point, "it ended its worker")
        return retries

    def _close_pool(self) -> None:
        self._stack.close()
        self._pool = None

    def _keep(self, result: _Result) -> None:
        # A point that raised is stored with the next one that works. A missing licence or
        # library, for which all points raise, thus leaves no failures behind.
        self.store.add(np.concatenate([*self._unsaved, result.rows]))
        self._unsaved.clear()
        self._count(result.rows)
        self._size.record(len(result.rows), result.seconds)

    def _fail(self, task: Floats, error: str) -> None:
        rows = _rows(task, np.full(len(self.amplitude.piece_names), np.nan), [0.0])
        self._unsaved.append(rows)
        self._count(rows)
        self.last_error = error
        if len(self._unsaved) >= _MAX_ERRORS_IN_A_ROW:
            raise InputError(
                f"{self.amplitude.name} failed at {len(self._unsaved)} points in a row: {error}. "
                f"The values computed so far are in {self.store.path}"
            )

    def _count(self, rows: Floats) -> None:
        split = len(self.amplitude.domain.names)
        self._seen.update((row[:split].tobytes(), row[split:]) for row in rows)
        self._bar.update(len(rows))
