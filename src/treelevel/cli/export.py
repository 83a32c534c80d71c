"""`treelevel export`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from treelevel.cli.options import OutputFolder, split_names
from treelevel.errors import InputError


def export(
    models: Annotated[
        list[Path],
        typer.Argument(
            metavar="MODEL...",
            help="Model files or pretrained names. Several go into one library: other channels, "
            "or a virtual correction and its Born.",
        ),
    ],
    output: OutputFolder,
    name: Annotated[
        str | None,
        typer.Option(help="The prefix of files and functions. Default: the first model's name."),
    ] = None,
    process: Annotated[
        list[str] | None,
        typer.Option(
            help="For a model that does not know what its values are: a built-in process or a "
            "TOML file. Give it once for each model."
        ),
    ] = None,
    ignore: Annotated[
        str,
        typer.Option(
            metavar="KEY,KEY",
            help="Parameters, such as 'width(24)', that a generator may set to any value because "
            "the amplitude does not depend on them.",
        ),
    ] = "",
) -> None:
    """Write a model as dependency-free C99, with a header, a Fortran module and a Makefile.

    A surrogate that knows its process also gets the BLHA2 and OpenLoops interfaces.
    """
    from treelevel.export import export_c
    from treelevel.loading import load

    labels = [re.sub("[^A-Za-z0-9]", "_", path.stem) for path in models]
    if len(set(labels)) < len(labels):
        raise InputError("the names of the model files name their functions, and must differ")
    loaded = {label: load(path) for label, path in zip(labels, models, strict=True)}
    library = export_c(
        loaded if len(loaded) > 1 else loaded[labels[0]],
        output,
        name=labels[0] if name is None else name,
        process=process or None,
        ignore=split_names(ignore),
    )
    print(f"Wrote {', '.join(path.name for path in library.files)} to {output}")
    print(f"Functions: {', '.join(library.functions)}")
    for label, types in library.channels.items():
        print(f"BLHA2 and OpenLoops: {label} ({', '.join(types)})")
    if not library.channels and any(hasattr(model, "process_") for model in loaded.values()):
        print("No generator interface: that needs a model of |M|² that knows its process.")
    print(f"Build with: make -C {output}")
