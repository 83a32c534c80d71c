"""python -m benchmarks [TOPIC[:PART,...]]... [--quick]"""

import argparse
import importlib
import subprocess
import sys

from benchmarks.harness import Bench

TOPICS = (
    "tables",
    "boosting",
    "amplitude",
    "adaptive",
    "export",
    "generate",
    "events",
    "limits",
    "coverage",
    "scaling",
    "interfaces",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Figures beside peers.")
parser.add_argument("topics", nargs="*", metavar="TOPIC[:PART,...]", help=", ".join(TOPICS))
parser.add_argument("--quick", action="store_true", help="small sizes; not the documented figures")


def run_topic(request: str, quick: bool) -> bool:
    """Whether no part failed."""
    topic, _, parts = request.partition(":")
    print(f"\n== {topic} ==", flush=True)
    bench = Bench(quick, parts.split(",") if parts else ())
    with bench.attempt():
        importlib.import_module(f"benchmarks.{topic}").run(bench)
    return not bench.failures


if __name__ == "__main__":
    arguments = parser.parse_args()
    requests = arguments.topics or TOPICS
    if unknown := [text for text in requests if text.partition(":")[0] not in TOPICS]:
        parser.error(f"no topic {unknown[0]!r}")
    if len(requests) == 1:
        sys.exit(not run_topic(requests[0], arguments.quick))
    # In a process of its own, a topic inherits no memory, threads or settings from another.
    command = [sys.executable, "-m", "benchmarks", *["--quick"] * arguments.quick]
    if failed := [text for text in requests if subprocess.run([*command, text]).returncode]:
        sys.exit(f"failed: {', '.join(failed)}")
