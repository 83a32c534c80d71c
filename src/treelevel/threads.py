"""How many CPUs to use, and an ordered map over threads."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from numbers import Integral

from treelevel.errors import InputError

# Batch systems that do not bind a job to its cores state their number here.
# HTCondor sets OMP_NUM_THREADS.
_BATCH_VARIABLES = (
    "SLURM_CPUS_PER_TASK",
    "NSLOTS",
    "PBS_NP",
    "LSB_DJOB_NUMPROC",
    "OMP_NUM_THREADS",
)


@cache
def _granted_cpus() -> int:
    import loky

    return int(loky.cpu_count())


def available_cpus() -> int:
    """The CPUs that this process may use, given its affinity, its cgroup and its batch job."""
    stated = (os.environ.get(name, "") for name in _BATCH_VARIABLES)
    return min([_granted_cpus(), *(int(n) for n in stated if n.isdecimal() and int(n) > 0)])


def resolve_jobs(n_jobs: int | None) -> int:
    """The number of workers for `n_jobs`: None and -1 mean all CPUs, -2 all but one."""
    if n_jobs is None:
        return available_cpus()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a non-zero integer or None, got {n_jobs!r}")
    return int(n_jobs) if n_jobs > 0 else max(1, available_cpus() + 1 + int(n_jobs))


def thread_map[T, R](function: Callable[[T], R], items: Iterable[T], n_jobs: int | None) -> list[R]:
    """`[function(item) for item in items]`, computed on up to `n_jobs` threads."""
    items = list(items)
    workers = min(resolve_jobs(n_jobs), len(items)) if len(items) > 1 else 1
    if workers == 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(function, items))
