"""How features and a selection are computed from events. Models store this, as JSON."""

import keyword
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from treelevel.errors import InputError
from treelevel.events import detector, expressions
from treelevel.events.default_features import default_features
from treelevel.events.functions import Value, holds
from treelevel.events.objects import Objects
from treelevel.events.options import ReadOptions
from treelevel.events.source import Content

MAX_DEFINITIONS = 2000
# An object that fewer events have gets no default features.
_RAREST_OBJECT = 0.05


@dataclass(frozen=True)
class Definitions:
    """Named expressions, evaluated in order: objects, features, and then the selection.

    Attributes:
        from_collections: whether they were written for events with leptons, jets and so on. A
            table without those can stand in if it has a column for each feature.
        varied_objects: come before the objects in a varied copy, such as `jets = jets * 1.02`.
    """

    objects: dict[str, str] = field(default_factory=dict)
    features: dict[str, str] = field(default_factory=dict)
    selection: str | None = None
    smearing: dict[str, float] = field(default_factory=dict)
    from_collections: bool = False
    varied_objects: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if len(self.objects) + len(self.features) > MAX_DEFINITIONS:
            raise InputError(f"at most {MAX_DEFINITIONS} objects and features are supported")
        detector.check_smearing(self.smearing)

    @classmethod
    def from_content(cls, content: Mapping[str, Any] | Sequence[str]) -> "Definitions":
        """From `to_content`, or from the names of the columns that a model was fitted on."""
        if not isinstance(content, Mapping):
            return cls(features={name: _column(name) for name in content})
        keys = ("objects", "features", "selection", "smearing")
        stated = ReadOptions(**{key: content[key] for key in keys if key in content})
        return replace(
            cls().extended(stated), from_collections=bool(content.get("from_collections"))
        )

    def to_content(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "varied_objects"}

    def extended(self, options: ReadOptions) -> "Definitions":
        """With the user's further objects, features and selection. Existing names must agree."""
        features = {
            name: _listed(text) if text == name else text
            for name, text in options.named_features.items()
        }
        for known, new in ((self.objects, options.objects), (self.features, features)):
            for name, text in new.items():
                if known.get(name, text) != text and text != name:
                    raise InputError(
                        f"{name!r} is defined as {text!r}, but the model has {known[name]!r}"
                    )
        return replace(
            self,
            objects={**self.objects, **options.objects},
            features={**self.features, **features, **self.features},
            selection=both(self.selection, options.selection),
            smearing=dict(options.smearing or self.smearing),
        )

    def completed(self, content: Content) -> "Definitions":
        """With default features for these events if there are none."""
        has_collections = bool(content.collections({}))
        stated = replace(self, from_collections=self.from_collections or has_collections)
        if self.features:
            return stated
        if not has_collections:
            return replace(stated, features={n: _column(n) for n in content.plain_columns()})
        scope = Scope(content, stated)

        def common(text: str) -> float:
            """A value that is reached in enough events."""
            values = np.sort(np.nan_to_num(scope.number(text, "default features")))
            return float(values[int(len(values) * (1 - _RAREST_OBJECT))])

        counts = {kind: int(common(f"count({kind})")) for kind in detector.KINDS}
        objects, features = default_features(counts, has_met=common("met.pt") > 0.1)
        # The user's objects come first, so that a tighter `jets` applies to the defaults too.
        if clash := set(self.objects) & set(objects):
            raise InputError(f"the default features use the name {min(clash)!r}; choose another")
        full = replace(stated, objects=self.objects | objects, features=features)
        return replace(full, features=_informative(full, Scope(content, full).features))


def both(first: str | None, second: str | None) -> str | None:
    """The selection that requires both."""
    if first is None or second is None or first == second:
        return first or second
    return f"({first}) and ({second})"


class Scope:
    """The values of all names for some events. Later definitions see earlier ones."""

    def __init__(self, content: Content, definitions: Definitions) -> None:
        self._content = content
        self._collections = content.collections(definitions.smearing)
        self._objects: dict[str, Value] = {}
        self.features: dict[str, np.ndarray] = {}
        self.extra: Mapping[str, np.ndarray] = {}
        precomputed = definitions.from_collections and not self._collections
        objects = [*definitions.varied_objects.items(), *definitions.objects.items()]
        for name, text in [] if precomputed else objects:
            with _about(f"object {name}", text):
                self._objects[name] = expressions.evaluate(text, self._lookup)
        for name, text in definitions.features.items():
            self.features[name] = self.number(
                _column(name) if precomputed else text, f"feature {name}"
            )

    def number(self, text: str, what: str) -> np.ndarray:
        """An expression that gives one number per event."""
        with _about(what, text):
            value = expressions.evaluate(text, self._lookup)
            if isinstance(value, Objects):
                raise InputError("it gives four-vectors; take an attribute such as .pt")
            if value.ndim > 1:
                raise InputError("it gives several numbers per event; use [0], sum() or max()")
        return np.broadcast_to(value, self._content.n_events)

    def test(self, text: str, what: str) -> np.ndarray:
        """Where an expression is true."""
        return holds(self.number(text, what))

    def _lookup(self, name: str) -> Value:
        if name in self._objects:
            return self._objects[name]
        if name in self._collections:
            self._objects[name] = self._collections[name]()
            return self._objects[name]
        for values in (self.features, self.extra):
            if name in values:
                return values[name]
        if (stored := self._content.stored(name)) is not None:
            return stored
        if name == "pi":
            return np.asarray(np.pi)
        known = list(
            dict.fromkeys(
                [*self._objects, *self._collections, *self.features, *self._content.columns]
            )
        )
        close = get_close_matches(name, known, cutoff=0.7)
        hint = (
            f"did you mean {' or '.join(close)}?" if close else f"there are {', '.join(known[:30])}"
        )
        raise InputError(f"unknown column or name {name!r}; {hint}")


@contextmanager
def _about(what: str, text: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{what} = {text[:200]!r}: {error}") from error


def _column(name: str) -> str:
    return (
        name
        if name.isidentifier() and name.isascii() and not keyword.iskeyword(name)
        else f"column({name!r})"
    )


def _listed(text: str) -> str:
    """An entry in a list of features: an expression, or else a column's name."""
    try:
        expressions.parse(text)
    except InputError:
        return _column(text)
    return text


def _informative(definitions: Definitions, values: Mapping[str, np.ndarray]) -> dict[str, str]:
    """Without the features that are constant or repeat another, up to single precision."""
    # A missing value counts as one more value, far from all others.
    table = np.nan_to_num(np.stack(list(values.values())), nan=1e30, posinf=1e30, neginf=1e30)
    formulas = " ".join(definitions.features.values())
    kept = {}
    for row, (name, text) in enumerate(definitions.features.items()):
        repeats = (np.abs(table[:row] - table[row]) < 1e-3 * (1 + np.abs(table[row]))).all(axis=1)
        idle = table.shape[1] >= 10 and (np.ptp(table[row]) < 0.05 or repeats.any())
        if not idle or name == "m_all" or name in formulas:
            kept[name] = text
    return kept
