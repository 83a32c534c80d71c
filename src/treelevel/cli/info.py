"""`treelevel info`."""

from collections.abc import Iterator
from typing import Any

from treelevel.cli.options import ModelFile


def info(model: ModelFile) -> None:
    """Show what a model file records: names, domain, settings and validation figures."""
    import treelevel as tl

    estimator = tl.load(model)
    settings = {k: v for k, v in estimator.get_params().items() if v is not None and k != "process"}
    print(f"kind: {estimator.kind}")
    print("settings:", ", ".join(f"{name}={value}" for name, value in settings.items()))
    print(*(_surrogate if estimator.kind == "surrogate" else _ratio)(estimator), sep="\n")


def _surrogate(surrogate: Any) -> Iterator[str]:
    from treelevel.surrogate.validation import describe

    model = surrogate.model_
    if process := surrogate.process_:
        values = {"alpha_s": process.alpha_s, **process.parameters}
        yield f"process: {process.name}; " + ", ".join(f"{k}={v}" for k, v in values.items())
    yield f"inputs: {', '.join(model.domain.names)}"
    yield f"domain: {model.domain}"
    yield f"outputs: {', '.join(model.output_names)}"
    yield f"forest: {model.forest.n_trees:,} trees, {model.forest.n_leaves:,} leaves"
    record = {k: v for k, v in surrogate.training_.items() if isinstance(v, str | int)}
    yield "training: " + ", ".join(f"{name}={value}" for name, value in record.items())
    if surrogate.validation_:
        yield describe(surrogate.validation_)


def _ratio(estimator: Any) -> Iterator[str]:
    from treelevel.files import to_json
    from treelevel.polynomial import label

    yield f"features: {', '.join(estimator.feature_names_)}"
    if estimator.feature_definitions_:
        yield f"feature definitions: {to_json(estimator.feature_definitions_)}"
    yield f"terms: {', '.join(map(label, estimator.terms_))}"
    yield f"training: {estimator.training_.n_events:,} events, {estimator.training_.n_folds} folds"
    for name, curve in estimator.loss_curves_.items():
        yield f"{name} loss, less a constant's: {curve.min(axis=0).mean():.4g}"
