"""`treelevel eft train`."""

import contextlib
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from treelevel.cli.event_options import EventFiles, ReadOptions, with_read_options
from treelevel.cli.options import Cluster, Jobs, OutputFile, Seed, check_output
from treelevel.errors import InputError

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
    estimator: Annotated[
        Literal["tree", "neural", "mixture"],
        typer.Option(
            help="The Boosted Information Tree, the parametrised neural classifier, or the "
            "classifier trained on a mixture of points. The last two need the extra 'nn'."
        ),
    ] = "tree",
    trees: Annotated[
        int | None, typer.Option(help="Trees to grow. Default: chosen by validation, per term.")
    ] = None,
    depth: Annotated[
        int | None, typer.Option(help="Splits from root to leaf. Default: by the sample's size.")
    ] = None,
    leaves: Annotated[
        Literal["linear", "constant"] | None,
        typer.Option(help="What a leaf holds. Default: linear, unless validation disfavours it."),
    ] = None,
    learning_rate: Annotated[
        float | None,
        typer.Option(help="Share of each tree that is added. Default: rises as training goes on."),
    ] = None,
    loss: Annotated[
        Literal["squared-error", "cross-entropy"] | None,
        typer.Option(help="What training minimises. Default: squared-error."),
    ] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Learn the likelihood ratio from events with EFT weights.

    Trees keep their progress beside the model, in OUTPUT.checkpoint. After an interruption, the
    same command goes on from there.
    """
    check_output(output, *files)
    shared = _given(
        learning_rate=learning_rate, loss=loss, n_folds=folds, random_state=seed, n_jobs=jobs
    )
    if estimator == "tree":
        from treelevel.eft.bit import BoostedInformationTree
        from treelevel.eft.training import checkpoint_file

        own = _given(n_trees=trees, max_depth=depth, leaves=leaves)
        bit = BoostedInformationTree(**shared, **own)
        folder = output.with_name(f"{output.name}.checkpoint")
        bit.fit_files(files, reading, cluster=cluster, checkpoint=folder).save(output)
        for fold in range(folds):
            checkpoint_file(folder, fold).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            folder.rmdir()
        print(*_lines(bit), sep="\n")
    else:
        for name in _given(trees=trees, depth=depth, leaves=leaves, cluster=cluster):
            raise InputError(f"--{name} goes with --estimator tree, not with {estimator}")
        from treelevel.eft.classifiers import MixtureClassifier, NeuralClassifier
        from treelevel.events.analysis import read_analysis

        classifier = (NeuralClassifier if estimator == "neural" else MixtureClassifier)(**shared)
        sample = read_analysis(files, reading, n_jobs=jobs).combined()
        classifier.fit(sample.features, sample.weights).save(output)
    print(f"Wrote {output}")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _lines(bit: BoostedInformationTree) -> Iterator[str]:
    labels, record = bit.fold_models_[0].output_names, bit.training_
    yield (
        f"{record.n_events:,} events, {len(bit.feature_names_)} features, {len(labels)} terms; "
        f"folds: {record.n_folds}; leaves: {' and '.join(sorted(set(bit.leaves_)))}"
    )
    yield textwrap.fill(f"Features: {', '.join(bit.feature_names_)}", 100, subsequent_indent="  ")
    use = "validation" if "validation" in bit.loss_curves_ else "train"
    width = max(len(label) for label in (*labels[:_MOST_TERMS], "term"))
    yield f"  {'term':<{width}}  trees  variance of the weights explained ({use})"
    for column, label in enumerate(labels[:_MOST_TERMS]):
        size = bit.n_trees_[:, column].max()
        yield f"  {label:<{width}}  {size:5}  {-bit.loss_curves_[use][size, column]:z6.1%}"
    if len(labels) > _MOST_TERMS:
        yield f"  ... and {len(labels) - _MOST_TERMS} more terms"
    ranked = sorted(zip(bit.feature_importances_, bit.feature_names_, strict=True), reverse=True)
    if used := [f"{name} {share:.0%}" for share, name in ranked[:_MOST_FEATURES] if share]:
        yield f"Most used: {', '.join(used)}"
