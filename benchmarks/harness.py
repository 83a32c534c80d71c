"""What every benchmark uses: its settings, clocks, and one way to print a figure."""

import json
import os
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from treelevel.errors import MissingExtraError


class Unavailable(Exception):
    """Something that a benchmark needs is not on this machine."""


def folder_in(variable: str) -> Path:
    """The folder that an environment variable names."""
    if not os.environ.get(variable):
        raise Unavailable(f"{variable} is not set")
    return Path(os.environ[variable])


@dataclass(frozen=True)
class Bench:
    """`quick` asks for small sizes. `parts` are the parts of a topic to run; none means all."""

    quick: bool = False
    parts: Sequence[str] = ()
    failures: list[Exception] = field(default_factory=list)

    @property
    def data(self) -> Path:
        """The folder of reference data."""
        return folder_in("TREELEVEL_REFERENCE_DATA").resolve()

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Go on after work that lacks a peer or data, or that fails."""
        try:
            yield
        except (Unavailable, ModuleNotFoundError, MissingExtraError) as error:
            print(f"  skipped: {error}", flush=True)
        except Exception as error:
            traceback.print_exc()
            self.failures.append(error)

    def run_parts(self, *parts: Callable[[Bench], None]) -> None:
        """Run those of the functions that were asked for, as in `topic:part`."""
        named = {part.__name__: part for part in parts}
        if unknown := set(self.parts) - set(named):
            raise SystemExit(f"no part {', '.join(unknown)}; there are {', '.join(named)}")
        for name in self.parts or named:
            self.heading(name)
            with self.attempt():
                named[name](self)

    def heading(self, text: str) -> None:
        print(f"\n{text}", flush=True)

    def value(self, what: str, value: Any, unit: str = "") -> None:
        """A figure that has no peer."""
        shown = f"{value:.4g}" if isinstance(value, float) else value
        print(f"  {what:<58} {shown} {unit}".rstrip(), flush=True)

    def compare(self, what: str, ours: float, peers: dict[str, float], unit: str = "") -> None:
        """A figure for which less is better, beside each peer's and its ratio to ours."""
        others = "".join(
            f" | {name} {value:.3g} ({value / ours if ours else float('inf'):.3g}×)"
            for name, value in peers.items()
        )
        self.value(what, f"{ours:.3g} {unit}".rstrip() + others)


def measure(
    work: Callable[[], Any], repeats: int = 1, clock: Callable[[], float] = time.process_time
) -> tuple[float, Any]:
    """The shortest of `repeats` runs, in CPU seconds by default, and the last result."""
    best, result = float("inf"), None
    for _ in range(repeats):
        start = clock()
        result = work()
        best = min(best, clock() - start)
    return best, result


@dataclass(frozen=True)
class Usage:
    wall_seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str


# A child's peak memory starts at its parent's, so a small process stands between.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, used = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{[time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss]}", end="")
sys.exit(status != 0)
"""


def run_process(command: Sequence[Any], env: dict[str, str] | None = None) -> Usage:
    """Run a program to its end. Its peak memory is that of its largest process."""
    arguments = [str(part) for part in command]
    done = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, *arguments],
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, **(env or {})},
    )
    if done.returncode:
        raise RuntimeError(f"failed: {' '.join(arguments)}")
    output, _, figures = done.stdout.rpartition("\n")
    wall, cpu, peak = json.loads(figures)
    return Usage(wall, cpu, peak * (1 if sys.platform == "darwin" else 1024) / 1e6, output)
