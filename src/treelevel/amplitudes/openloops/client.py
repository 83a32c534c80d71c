"""Child processes that run `server`, and the questions put to them."""

import json
import os
import re
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from treelevel.amplitudes.openloops import server
from treelevel.errors import InputError


class Stopped(InputError):
    """The child process ended in place of an answer."""


class Connection:
    """A running server for the OpenLoops in `folder`. It ends with this object."""

    def __init__(self, folder: Path, setup: str) -> None:
        library = folder / "lib" / f"libopenloops.{'dylib' if sys.platform == 'darwin' else 'so'}"
        if not library.is_file():
            raise InputError(f"{folder} is no OpenLoops installation: it has no lib/{library.name}")
        arguments = {"library": str(library), **json.loads(setup)}
        self.title = f"OpenLoops in {folder}, {arguments['channel']}"
        with ExitStack() as resources:
            self.log = resources.enter_context(tempfile.TemporaryFile())
            self.child: Any = subprocess.Popen(
                [sys.executable, "-I", "-S", server.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.log,
                bufsize=0,
                env={**os.environ, "OpenLoopsPath": str(folder)},
                # Ctrl-C must not end the idle ones. They end when their input closes.
                start_new_session=True,
            )
            resources.enter_context(self.child)
            resources.callback(self.child.kill)
            weakref.finalize(self, resources.pop_all().close)
        try:
            self.ask(arguments)
        except Stopped as error:
            raise InputError(str(error)) from None

    def ask(self, question: Any) -> Any:
        with suppress(BrokenPipeError):
            self.child.stdin.write(json.dumps(question).encode() + b"\n")
        if answer := self.child.stdout.readline():
            return json.loads(answer)
        status = self.child.wait()
        self.log.seek(0)
        causes = re.findall(r"(?i)error: *(.+)", self.log.read().decode(errors="replace"))
        raise Stopped(f"{self.title}: {causes[-1] if causes else f'ended with status {status}'}")


@contextmanager
def connect(folder: Path, setup: str) -> Iterator[Connection]:
    """An idle connection, or a new one. One that fails or is interrupted is not used again.

    `setup` holds, as JSON, the arguments of `server.Channel` after the library.
    """
    idle = _idle(folder, setup, os.getpid())
    try:
        connection = idle.pop()
    except IndexError:
        connection = Connection(folder, setup)
    yield connection
    idle.append(connection)


@lru_cache(maxsize=4)
def _idle(folder: Path, setup: str, process_id: int) -> list[Connection]:
    """Kept between calls, since a worker gets a fresh copy of the amplitude with each task."""
    return []
