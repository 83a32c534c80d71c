"""All the shards of one fit, and those of one process in particular.

Growing a tree sees only sums over them, so it cannot tell where the events are kept.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

from treelevel.threads import resolve_jobs
from treelevel.trees.binning import Batch, Floats
from treelevel.trees.histogram import Singles
from treelevel.trees.shard import SHARD_SIZE, Layout, Shard, Stage
from treelevel.trees.sums import add_to

Part = Callable[[], Any]
"""Reads some of the events, the same ones at every call."""

_TASKS_PER_THREAD = 8
_PARTS_AT_ONCE = 4


class Shards(Protocol):
    """All the events of one fit, wherever they are."""

    def survey[T](self, function: Callable[[Any], T]) -> list[T]:
        """`function` of each part, in order."""

    def load(self, layout: Layout) -> None:
        """Read the parts into shards."""

    def total(self, method: str, *arguments: Any) -> list[Floats]:
        """Call a method of every `Shard`, and add up the results."""

    def commit(self, stage: Stage, centres: Singles, values: Singles) -> None:
        """End a tree with `Shard.finish`. Replaying `stage` has the same effect."""


def cut(n_events: int, multiple: int = 1) -> list[slice]:
    """Equal runs of at most `SHARD_SIZE` rows; if several, a multiple of `multiple` of them."""
    count = -(-n_events // SHARD_SIZE)
    count += -count % multiple if count > 1 else 0
    return [slice(n_events * i // count, n_events * (i + 1) // count) for i in range(count)]


class LocalShards:
    """Shards in this process, served by threads."""

    def __init__(self, parts: dict[int, Part], n_jobs: int | None) -> None:
        self.parts = parts
        self.shards: list[Shard] = []
        self._n_threads = resolve_jobs(n_jobs)
        self._pool = ThreadPoolExecutor(self._n_threads)
        self._unfinished: tuple[Singles, Singles] | None = None

    def _map[T](self, function: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
        """Results in order, a few for each thread at a time, which bounds their memory."""
        size = _TASKS_PER_THREAD * self._n_threads
        for start in range(0, len(items), size):
            yield from self._wave(function, items[start : start + size])

    def _wave[T](self, function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
        # A task takes a tenth of a millisecond, so a future for each would cost as much again.
        tasks, results = iter(range(len(items))), {}

        def work() -> None:
            for index in tasks:
                results[index] = function(items[index])

        helpers = [self._pool.submit(work) for _ in range(min(self._n_threads, len(items)) - 1)]
        work()
        for helper in helpers:
            helper.result()
        return [results[index] for index in range(len(items))]

    def survey[T](self, function: Callable[[Any], T]) -> list[T]:
        parts, results = list(self.parts.values()), []
        for start in range(0, len(parts), _PARTS_AT_ONCE):
            results += self._wave(lambda part: function(part()), parts[start:][:_PARTS_AT_ONCE])
        return results

    def load(self, layout: Layout) -> None:
        # Reading a part takes many times the memory of its shards. So large parts are read one at
        # a time, and the threads share out their shards instead.
        large = layout.encoding.n_events > 4 * SHARD_SIZE * len(self.parts)
        over_parts: Callable[..., Iterable[Any]]
        over_shards: Callable[..., Iterable[Any]]
        over_parts, over_shards = (map, self._map) if large else (self._map, map)

        def read(number: int) -> list[Shard]:
            batch = layout.select(self.parts[number]())
            runs = cut(len(batch.weight))

            def make(index: int) -> Shard:
                rows = Batch(*(array[runs[index]] for array in batch))
                return Shard(rows, layout, (number, index))

            return list(over_shards(make, range(len(runs))))

        self.shards, self._unfinished = [], None
        self.shards = [shard for group in over_parts(read, list(self.parts)) for shard in group]

    def total(self, method: str, *arguments: Any) -> list[Floats]:
        unfinished, self._unfinished = self._unfinished, None

        totals: list[Floats] = []
        waiting: dict[int, Any] = {}
        turn, adding = 0, threading.Lock()

        def add_waiting() -> None:
            nonlocal turn
            while turn in waiting:
                add_to(totals, waiting.pop(turn))
                turn += 1

        def call(index: int) -> None:
            if unfinished:
                self.shards[index].finish(*unfinished)
            waiting[index] = getattr(self.shards[index], method)(*arguments)
            # One thread adds, always in the shards' order, while the others go on.
            if adding.acquire(blocking=False):
                add_waiting()
                adding.release()

        for _ in self._map(call, range(len(self.shards))):
            add_waiting()
        return totals

    def commit(self, stage: Stage, centres: Singles, values: Singles) -> None:
        # Left to the next call, which then finds the residuals in the cache.
        self._unfinished = centres, values

    def close(self) -> None:
        self._pool.shutdown()
        self.shards = []
