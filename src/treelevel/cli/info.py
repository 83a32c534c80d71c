"""`treelevel info`."""

from collections.abc import Iterator, Mapping
from typing import Any

from treelevel.cli.options import ModelFile


def info(model: ModelFile) -> None:
    """Show what a model file records: names, domain, settings and validation figures."""
    import treelevel as tl

    estimator = tl.load(model)
    print(f"kind: {estimator.kind}")
    print(*(_surrogate if estimator.kind == "surrogate" else _ratio)(estimator), sep="\n")


def _listed(values: Mapping[str, Any]) -> str:
    """The numbers and words among some values."""
    return ", ".join(
        f"{name}={value:.10g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in values.items()
        if isinstance(value, str | int | float) and value != ""
    )


def _surrogate(surrogate: Any) -> Iterator[str]:
    from treelevel.surrogate.validation import describe

    model = surrogate.model_
    if process := surrogate.process_:
        values = {"alpha_s": process.alpha_s, **process.parameters}
        yield f"process: {process.name}; {_listed(values)}"
    yield f"inputs: {', '.join(model.domain.names)}"
    yield f"domain: {model.domain}"
    yield f"outputs: {', '.join(model.output_names)}"
    yield f"trees: {model.forest.n_trees:,}; leaves: {model.forest.n_leaves:,}"
    # The constructor's settings are those of a fit to a table.
    if surrogate.training_.get("method") != "adaptive":
        yield f"settings: {_listed({**surrogate.get_params(), 'process': None})}"
    yield f"training: {_listed(surrogate.training_)}"
    if surrogate.validation_:
        yield describe(surrogate.validation_)


def _ratio(estimator: Any) -> Iterator[str]:
    from treelevel.polynomial import label

    yield f"settings: {_listed(estimator.get_params())}"
    yield f"features: {', '.join(estimator.feature_names_)}"
    definitions = estimator.feature_definitions_ or {}
    for name, text in definitions.get("features", {}).items():
        yield from [f"  {name} = {text}"] if text != name else []
    shorthands = definitions.get("shorthands", {})
    objects = {
        name: text for name, text in shorthands.items() if name not in estimator.feature_names_
    }
    if objects := objects | definitions.get("objects", {}):
        yield "other names:"
        yield from (f"  {name} = {text}" for name, text in objects.items())
    for key in filter(definitions.get, ("selection", "smearing")):
        yield f"{key}: {definitions[key]}"
    yield f"terms: {', '.join(map(label, estimator.terms_))}"
    yield f"training: {estimator.training_.n_events:,} events, {estimator.training_.n_folds} folds"
    for name, curve in estimator.loss_curves_.items():
        yield f"{name} loss, less a constant's: {curve.min(axis=0).mean():.4g}"
