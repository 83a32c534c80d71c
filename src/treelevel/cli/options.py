"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from treelevel.errors import InputError

ModelFile = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A model file, or a pretrained name such as ggzz.")
]
OutputFile = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
OutputFolder = Annotated[Path, typer.Option("--output", "-o", help="The folder to write into.")]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", "--n-jobs", "-j", help="CPUs to use. Default: all that the job has."),
]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask scheduler at this address.")
]


def split_names(text: str) -> list[str]:
    """The names in "a,b"."""
    return [name.strip() for name in text.split(",") if name.strip()]


def check_output(output: Path, *inputs: Path | str) -> None:
    """Refuse, before long work, an output file that is a folder or would replace an input."""
    if output.is_dir():
        raise InputError(f"{output}: is a folder; name the file to write")
    if output.exists() and any(Path(path).exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output}: is also an input; name another file to write")
