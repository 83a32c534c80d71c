"""`treelevel demo`."""

from pathlib import Path
from typing import Annotated

import typer

from treelevel.cli.options import Jobs


def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to write into.")],
    jobs: Jobs = None,
) -> None:
    """Run both workflows on real input, and write a report.

    Trains a gg→ZZ surrogate on the built-in one-loop amplitude and checks it against OpenLoops.
    Then trains a Boosted Information Tree on ZH events, and sets limits with it.
    """
    from treelevel.report.demo import run_demo

    print(f"\nWrote {run_demo(folder, jobs)}")
