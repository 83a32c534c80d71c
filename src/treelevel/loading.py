"""Open a model file of any kind."""

from importlib import resources
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from treelevel import store
from treelevel.errors import InputError, ModelFileError
from treelevel.files import PathLike

# A file picks from this table; it cannot name code of its own.
_KINDS = {
    "surrogate": "treelevel.surrogate.estimator:Surrogate",
    "boosted-information-tree": "treelevel.eft.bit:BoostedInformationTree",
    "neural-classifier": "treelevel.eft.classifiers:NeuralClassifier",
    "mixture-classifier": "treelevel.eft.classifiers:MixtureClassifier",
}


def pretrained_models() -> dict[str, Path]:
    """The models that come with the package, by name."""
    folder = Path(str(resources.files("treelevel") / "data"))
    return {path.stem: path for path in sorted(folder.glob("*.tlm"))}


def load(path: PathLike) -> Any:
    """The model in a file, or a pretrained one by name, such as "ggzz"."""
    if not Path(path).is_file():
        pretrained = pretrained_models()
        if str(path) not in pretrained:
            raise InputError(
                f"{path}: no such model file (the pretrained models are: {', '.join(pretrained)})"
            )
        path = pretrained[str(path)]
    kind, content = store.load(path)
    if kind not in _KINDS:
        raise ModelFileError(f"{path}: holds a model of unknown kind {kind!r}; upgrade treelevel")
    try:
        return resolve_name(_KINDS[kind]).from_content(content)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ModelFileError(f"{path}: not a valid {kind}: {error}") from error
