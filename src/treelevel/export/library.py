"""Write the sources of a library."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

import treelevel
from treelevel.amplitudes.catalogue import load_process
from treelevel.amplitudes.process import Process
from treelevel.errors import InputError, TreelevelWarning
from treelevel.export import c_text
from treelevel.export.channels import Provider, Source
from treelevel.export.forest_tables import ForestTables
from treelevel.files import PathLike, write_files
from treelevel.model import Model

# Fortran allows 63 characters, of which the longest suffix takes 14.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,47}")
# NAME.h would hide these headers.
_RESERVED = {"ctype", "float", "math", "stdarg", "stddef", "stdint", "stdio", "stdlib", "string"}
_MARK = "Written by treelevel export"
_PROVIDER_FILES = ("provider.c", "blha.c", "openloops.c", "provider.h", "channels.h", "olp.h")


@dataclass(frozen=True)
class Library:
    """What `export_c` wrote.

    `functions` names the `..._eval` function of each model. `channels` gives the amplitude types of
    each process behind the generator interfaces; it is empty if no model knows its process.
    """

    files: list[Path]
    functions: list[str]
    channels: dict[str, list[str]]


def export_c(
    model: Any,
    directory: PathLike,
    *,
    name: str,
    process: Process | PathLike | Sequence[Process | PathLike] | None = None,
    ignore: Sequence[str] = (),
) -> Library:
    """Write `name`.c, `name`.h, a Fortran module and a Makefile into `directory`.

    `model` is a fitted estimator, or `{label: estimator}` for one library of several, whose
    functions are named `name_label_eval`. Surrogates that know their process also get the BLHA2
    and OpenLoops interfaces. `process` says what a model's values are, where its file does not:
    one process for each model. `ignore` lists parameters that a generator may set to any value.
    """
    if isinstance(model, Mapping):
        estimators = {f"{name}_{label}": item for label, item in model.items()}
    else:
        estimators = {name: model}
    _check_names(name, list(estimators))
    models = {key: _model_of(estimator) for key, estimator in estimators.items()}
    try:
        sources = _sources(estimators, process)
        provider = Provider(sources, ignore) if sources else None
    except InputError as error:
        if len(models) > 1 or process is not None:
            raise
        # Any model can be a plain function, and nothing here has asked for more.
        warnings.warn(f"no generator interface: {error}", TreelevelWarning, stacklevel=2)
        provider = None

    texts = {}
    for key, item in models.items():
        forests = {"value": item.forest} | ({"spread": item.spread.forest} if item.spread else {})
        tables = {part: ForestTables(forest) for part, forest in forests.items()}
        texts[f"{key}.c"] = _render("model.c", name=key, model=item, forests=tables)
        texts[f"{key}.h"] = _render("model.h", name=key, model=item)
    context = {"name": name, "models": models, "provider": provider}
    if provider:
        texts |= {f"{name}_{file}": _render(file, **context) for file in _PROVIDER_FILES}
    c_files, headers = ([file for file in texts if file.endswith(end)] for end in (".c", ".h"))
    texts[f"{name}_mod.f90"] = _render("module.f90", **context)
    texts["Makefile"] = _render("Makefile", sources=c_files, headers=headers, **context)

    files = _write(Path(directory), texts, stale=[f"{name}_{file}" for file in _PROVIDER_FILES])
    channels = {c.label: c.types for c in provider.channels} if provider else {}
    return Library(files, [f"{key}_eval" for key in models], channels)


def _check_names(name: str, model_names: Sequence[str]) -> None:
    if not model_names:
        raise InputError("there is no model to export")
    for text in (name, *model_names):
        if not _NAME.fullmatch(text):
            raise InputError(
                f"{text!r} cannot name C and Fortran functions: use a letter, then up to 47 "
                "letters, digits and underscores"
            )
    suffixes = ("mod", *(Path(file).stem for file in _PROVIDER_FILES))
    taken = _RESERVED | {f"{name.lower()}_{suffix}" for suffix in suffixes}
    for text in model_names:
        if text.lower() in taken:
            raise InputError(f"the name {text!r} is taken by another source file; choose another")
        taken.add(text.lower())


def _model_of(estimator: Any) -> Model:
    model = estimator if isinstance(estimator, Model) else getattr(estimator, "model_", None)
    if not isinstance(model, Model):
        raise InputError(
            f"expected a fitted surrogate or Boosted Information Tree, got {estimator!r}"
        )
    return model


def _sources(estimators: Mapping[str, Any], given: Any) -> list[Source]:
    """The models whose values have a known meaning."""
    if given is None:
        given = [None] * len(estimators)
    elif not isinstance(given, list | tuple):
        given = [given]
    if len(given) != len(estimators):
        raise InputError(
            f"expected one process for each of {len(estimators)} models, got {len(given)}"
        )
    sources = []
    for (name, estimator), declared in zip(estimators.items(), given, strict=True):
        model, process = _model_of(estimator), getattr(estimator, "process_", None)
        if declared is not None:
            process = _declared(load_process(declared), process, model)
        if process and process.quantities:
            figures = getattr(estimator, "validation_", None)
            worst = figures and [figures["outputs"][key]["worst"] for key in model.output_names]
            sources.append(Source(name, model, process, worst))
    return sources


def _declared(declared: Process, fitted: Process | None, model: Model) -> Process:
    """A process for a finished model, which keeps the columns that it was fitted with."""
    if fitted is None:
        middle = np.clip(model.domain.ranges[: len(model.domain.names)], -1e30, 1e30).mean(axis=1)
        return declared.for_table(model.domain.names, middle[None, :])
    if fitted.quantities:
        raise InputError(
            f"the model already knows its process, {fitted.name}; a process can be given only to "
            "a model that does not"
        )
    if (fitted.final, fitted.phase_space.masses) != (declared.final, declared.phase_space.masses):
        raise InputError(f"the model has the kinematics of {fitted.name}, not of {declared.name}")
    return replace(declared, phase_space=fitted.phase_space)


def _write(directory: Path, texts: Mapping[str, str], stale: Sequence[str]) -> list[Path]:
    """Replace only what an earlier export wrote: the folder may be the user's own project."""

    def is_ours(path: Path) -> bool:
        with path.open("rb") as stream:
            return _MARK.encode() in stream.readline(200)

    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory}: is not a folder")
    paths = [directory / file for file in texts]
    for path in paths:
        if path.exists() and not is_ours(path):
            raise InputError(f"{path}: exists and is not from an export; choose another folder")
    write_files({path: texts[path.name].encode() for path in paths})
    for path in (directory / file for file in stale if file not in texts):
        if path.exists() and is_ours(path):
            path.unlink()
    return paths


def _render(template: str, **context: Any) -> str:
    return _templates().get_template(f"{template}.j2").render(context)


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("treelevel.export"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals |= {
        "version": treelevel.__version__,
        "banner": f"{_MARK}, version {treelevel.__version__}.",
    }
    environment.filters |= {
        "number": c_text.number,
        "string_literal": c_text.string,
        "table": c_text.table,
        "function": c_text.function,
        "range_text": _range_text,
    }
    return environment


def _range_text(ends: Sequence[float]) -> str:
    limits = [
        f"{word} {end:.12g}"
        for word, end in zip(("from", "to"), ends, strict=True)
        if abs(end) < 1e308
    ]
    return " ".join(limits) or "any finite value"
