"""A program that holds one OpenLoops channel, and answers each line of JSON with another.

OpenLoops keeps global state, prints banners, needs a large stack and ends its process on an error.
It therefore never runs inside the user's. Only the standard library is imported, to start quickly.
"""

import ctypes
import json
import os
import sys
import threading
from ctypes import byref, c_double, c_int
from queue import SimpleQueue
from typing import Any, TextIO

TREE, LOOP, LOOP_INDUCED = 1, 11, 12

_STACK_BYTES = 1 << 29


class Channel:
    def __init__(self, library: str, channel: str, types: list[int], settings: dict) -> None:
        """Register the channel with the first of the amplitude types that is installed."""
        # The process libraries, which OpenLoops loads itself, need its symbols.
        self.library = ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
        self.set(settings)
        for self.type in types:
            self.id = c_int(self.library.ol_register_process(channel.encode(), self.type))
            if self.id.value > 0:
                self.library.ol_start()
                return
        raise LookupError("no installed process library has it with these orders and masses")

    def set(self, settings: dict[str, Any]) -> None:
        for key, value in settings.items():
            if isinstance(value, str):
                self.library.ol_setparameter_string(key.encode(), value.encode())
            elif isinstance(value, int):
                self.library.ol_setparameter_int(key.encode(), c_int(value))
            else:
                self.library.ol_setparameter_double(key.encode(), c_double(value))

    def evaluate(self, momenta: list[float], settings: dict[str, Any]) -> list[float]:
        """The lowest-order |M|², the finite virtual part, and OpenLoops' accuracy."""
        self.set(settings)
        point = (c_double * len(momenta))(*momenta)
        lowest, laurent, accuracy = c_double(), (c_double * 3)(), c_double()
        if self.type == TREE:
            self.library.ol_evaluate_tree(self.id, point, byref(lowest))
        elif self.type == LOOP:
            self.library.ol_evaluate_loop(self.id, point, byref(lowest), laurent, byref(accuracy))
        else:
            self.library.ol_evaluate_loop2(self.id, point, byref(lowest), byref(accuracy))
        return [lowest.value, laurent[0], accuracy.value]


def serve(questions: SimpleQueue[Any], answers: TextIO) -> None:
    """The first question sets up the channel. Each further one is a point."""
    try:
        channel = Channel(**questions.get())
        print(channel.type, file=answers, flush=True)
        while True:
            print(json.dumps(channel.evaluate(*questions.get())), file=answers, flush=True)
    except Exception as error:
        print(f"Error: {error}", file=sys.stderr, flush=True)
        os._exit(1)


def main() -> None:
    """Reads in this thread and computes in another, to end with its parent if OpenLoops hangs."""
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    questions: SimpleQueue[Any] = SimpleQueue()
    threading.stack_size(_STACK_BYTES)
    threading.Thread(target=serve, args=[questions, answers], daemon=True).start()
    for line in sys.stdin:
        questions.put(json.loads(line))
    os._exit(0)


if __name__ == "__main__":
    main()
