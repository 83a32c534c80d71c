"""Shards that stay on the workers of a Dask cluster.

Each worker reads its own parts and answers with sums. If it is lost, its parts go to the others,
which read them again and repeat the calls made so far, to the same result.
"""

import asyncio
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

from treelevel.errors import InputError, TreelevelWarning
from treelevel.executors import open_client
from treelevel.trees.binning import Floats
from treelevel.trees.histogram import Singles
from treelevel.trees.shard import Layout, Stage
from treelevel.trees.shards import LocalShards, Part, Shards
from treelevel.trees.sums import add_up

Call = tuple[Any, ...]
"""The name of a method of `LocalShards`, then its arguments."""

_WAIT_SECONDS = 3600
_MOST_LOSSES = 3
_MOST_CONNECTIONS = 256

# On a worker: the shards that it holds, by the key of their group.
_held: dict[str, LocalShards] = {}


async def _serve(
    key: str, parts: dict[int, Part] | None, calls: Sequence[Call], dask_worker: Any
) -> Any:
    """Runs on a worker. An error is returned, to tell it apart from the loss of the worker."""
    if parts is not None:
        _held[key] = LocalShards(parts, dask_worker.state.nthreads)
    if key not in _held:
        raise ConnectionResetError("the worker was restarted")
    try:
        for method, *arguments in calls:
            result = await asyncio.to_thread(getattr(_held[key], method), *arguments)
    except Exception as error:
        return error
    return result


def _release(keys: Sequence[str]) -> None:
    for key in _held.keys() & keys:
        _held.pop(key).close()


class _Group(NamedTuple):
    key: str
    address: str
    parts: dict[int, Part]
    losses: int


class ClusterShards:
    """The `Shards` of a Dask client's workers, as they are when the fit starts."""

    def __init__(self, parts: dict[int, Part], client: Any) -> None:
        self._client = client
        self._pool = ThreadPoolExecutor(_MOST_CONNECTIONS)
        self._groups = self._place(parts, 0)
        self._placed: set[str] = set()
        # What a new group must repeat: the finished trees, then the steps of the current one.
        self._settled: list[Call] = []
        self._pending: list[Call] = []

    def _place(self, parts: dict[int, Part], losses: int, lost: Sequence[str] = ()) -> list[_Group]:
        try:
            self._client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        except TimeoutError as error:
            raise InputError(f"the Dask cluster has had no worker for {_WAIT_SECONDS} s") from error
        addresses = sorted(self._client.nthreads())
        addresses = [address for address in addresses if address not in lost] or addresses
        items = list(parts.items())
        return [
            _Group(uuid.uuid4().hex, address, dict(items[index :: len(addresses)]), losses)
            for index, address in enumerate(addresses[: len(items)])
        ]

    def _ask(self, group: _Group, call: Call) -> Any:
        """The group's answer, or `None` if its worker is gone."""
        new = group.key not in self._placed
        self._placed.add(group.key)
        calls = [*self._settled, *self._pending, call] if new else [call]
        arguments = group.key, group.parts if new else None, calls
        try:
            answer = self._client.run(_serve, *arguments, workers=[group.address])[group.address]
        except OSError:
            return None
        if isinstance(answer, Exception):
            raise answer
        return (answer,)

    def _broadcast(self, *call: Any) -> list[tuple[_Group, Any]]:
        answers, waiting = [], self._groups
        while waiting:
            results = list(self._pool.map(lambda group: self._ask(group, call), waiting))
            answers += [(g, r[0]) for g, r in zip(waiting, results, strict=True) if r]
            lost = [group for group, result in zip(waiting, results, strict=True) if not result]
            waiting = self._replace(lost) if lost else []
        self._groups = [group for group, _ in answers]
        return answers

    def _replace(self, lost: Sequence[_Group]) -> list[_Group]:
        addresses = sorted({group.address for group in lost})
        # Only a group that fails before its first answer counts, so long runs survive any number.
        losses = 1 + max(group.losses * (group not in self._groups) for group in lost)
        if losses > _MOST_LOSSES:
            raise InputError(
                f"{losses} Dask workers in a row died on the same events, the last at "
                f"{addresses[0]}; they may lack the memory"
            )
        parts = {number: part for group in lost for number, part in group.parts.items()}
        message = f"lost the Dask worker at {', '.join(addresses)}; reading its events elsewhere"
        warnings.warn(message, TreelevelWarning, stacklevel=2)
        return self._place(parts, losses, addresses)

    def survey[T](self, function: Callable[[Any], T]) -> list[T]:
        results: dict[int, T] = {}
        for group, answer in self._broadcast("survey", function):
            results.update(zip(group.parts, answer, strict=True))
        return [results[number] for number in sorted(results)]

    def load(self, layout: Layout) -> None:
        self._settled, self._pending = [], []
        self._broadcast("load", layout)
        self._settled = [("load", layout)]

    def total(self, method: str, *arguments: Any) -> list[Floats]:
        totals = add_up(answer for _, answer in self._broadcast("total", method, *arguments))
        journal = self._settled if method in ("extend", "replay") else self._pending
        journal.append(("total", method, *arguments))
        return totals

    def commit(self, stage: Stage, centres: Singles, values: Singles) -> None:
        self._broadcast("commit", stage, centres, values)
        self._settled.append(("total", "replay", stage))
        self._pending = []

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        with suppress(OSError):
            self._client.run(_release, list(self._placed), on_error="ignore")


@contextmanager
def open_shards(parts: Sequence[Part], cluster: Any, n_jobs: int | None) -> Iterator[Shards]:
    """Shards in this process, or on `cluster`: a Dask client or a scheduler's address."""
    numbered = dict(enumerate(parts))
    with open_client(cluster) as client:
        shards = (
            LocalShards(numbered, n_jobs) if client is None else ClusterShards(numbered, client)
        )
        with closing(shards):
            yield shards
