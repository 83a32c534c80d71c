"""python -m benchmarks [TOPIC[:PART,...]]... [--quick]"""

import argparse
import importlib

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

if __name__ == "__main__":
    arguments = parser.parse_args()
    for request in arguments.topics or TOPICS:
        topic, _, parts = request.partition(":")
        if topic not in TOPICS:
            parser.error(f"no topic {topic!r}")
        print(f"\n== {topic} ==", flush=True)
        bench = Bench(arguments.quick, parts.split(",") if parts else ())
        importlib.import_module(f"benchmarks.{topic}").run(bench)
