"""`treelevel eft train`."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from treelevel.cli.event_options import EventFiles, ReadOptions, with_read_options
from treelevel.cli.options import Cluster, Jobs, OutputFile, Seed, check_output

if TYPE_CHECKING:
    from treelevel.eft.bit import BoostedInformationTree

_MOST_TERMS = 30
_MOST_FEATURES = 6


@with_read_options
def train(
    files: EventFiles,
    output: OutputFile,
    reading: ReadOptions,
    folds: Annotated[
        int,
        typer.Option(
            help="Fit this many models, each blind to one fold of the events, so that the same "
            "files can set limits. With 1, limits need other events."
        ),
    ] = 2,
    trees: Annotated[
        int | None, typer.Option(help="Trees to grow. Default: chosen by validation, per term.")
    ] = None,
    depth: Annotated[
        int | None, typer.Option(help="Splits from root to leaf. Default: by the sample's size.")
    ] = None,
    learning_rate: Annotated[
        float | None, typer.Option(help="Share of each tree that is added. Default: rises to 0.15.")
    ] = None,
    leaves: Annotated[
        str, typer.Option(metavar="auto|linear|constant", help="What a leaf holds.")
    ] = "auto",
    loss: Annotated[
        str, typer.Option(metavar="squared-error|cross-entropy", help="How splits are chosen.")
    ] = "squared-error",
    seed: Seed = 0,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Learn the likelihood ratio of events with EFT weights: a Boosted Information Tree.

    Progress is kept beside the model, in OUTPUT.checkpoint. After an interruption, the same command
    goes on from there.
    """
    from treelevel.eft.bit import BoostedInformationTree
    from treelevel.eft.training import checkpoint_file

    check_output(output, *files)
    bit = BoostedInformationTree(
        trees, depth, learning_rate, leaves, loss, n_folds=folds, random_state=seed, n_jobs=jobs
    )
    folder = output.with_name(f"{output.name}.checkpoint")
    bit.fit_files(files, reading, cluster=cluster, checkpoint=folder)
    bit.save(output)
    for fold in range(folds):
        checkpoint_file(folder, fold).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        folder.rmdir()
    print(*_lines(bit), f"Wrote {output}", sep="\n")


def _lines(bit: "BoostedInformationTree") -> Iterator[str]:
    import numpy as np

    labels, record = bit.model_.output_names, bit.training_
    yield (
        f"{record.n_events:,} events, {len(bit.feature_names_)} features, {len(labels)} terms; "
        f"folds: {record.n_folds}; leaves: {' and '.join(sorted(set(bit.leaves_)))}"
    )
    use = "validation" if "validation" in bit.loss_curves_ else "train"
    sizes = bit.n_trees_.max(axis=0)
    explained = 0 - bit.loss_curves_[use][sizes, np.arange(len(labels))]
    width = max(len(label) for label in (*labels[:_MOST_TERMS], "term"))
    yield f"  {'term':<{width}}  trees  variance of the weights explained ({use})"
    for label, size, share in zip(labels[:_MOST_TERMS], sizes, explained, strict=False):
        yield f"  {label:<{width}}  {size:5}  {share:6.1%}"
    if len(labels) > _MOST_TERMS:
        yield f"  ... and {len(labels) - _MOST_TERMS} more terms"
    ranked = sorted(zip(bit.feature_importances_, bit.feature_names_, strict=True), reverse=True)
    yield "Most used: " + ", ".join(
        f"{name} {share:.0%}" for share, name in ranked[:_MOST_FEATURES]
    )
