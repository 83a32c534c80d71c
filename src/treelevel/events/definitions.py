"""How features and a selection are computed from events. Models store this, as JSON."""

import keyword
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from treelevel.errors import InputError, within
from treelevel.events import detector, expressions
from treelevel.events.default_features import default_features
from treelevel.events.functions import Value, holds
from treelevel.events.objects import Objects
from treelevel.events.options import ReadOptions, is_text_table
from treelevel.events.source import Content

MAX_DEFINITIONS = 2000
_STATED = ("objects", "features", "selection", "smearing")
# An object that fewer events have gets no default features.
_RAREST_OBJECT = 0.05


@dataclass(frozen=True)
class Definitions:
    """Named expressions, evaluated in order: objects, features, and then the selection.

    Attributes:
        shorthands: every default object and feature, evaluated only if an expression names it.
        from_collections: whether they were written for events with leptons, jets and so on. A
            table without those can stand in if it has a column for each feature.
        varied_objects: what a varied copy changes, such as `jets = jets * 1.02`.
        n_identifying: how many of the features identify an event that has no other identity.
    """

    objects: dict[str, str] = field(default_factory=dict)
    features: dict[str, str] = field(default_factory=dict)
    selection: str | None = None
    smearing: dict[str, float] = field(default_factory=dict)
    shorthands: dict[str, str] = field(default_factory=dict)
    from_collections: bool = False
    varied_objects: dict[str, str] = field(default_factory=dict)
    n_identifying: int = 0

    def __post_init__(self) -> None:
        if len(self.objects) + len(self.features) > MAX_DEFINITIONS:
            raise InputError(f"at most {MAX_DEFINITIONS} objects and features are supported")
        detector.check_smearing(self.smearing)

    @classmethod
    def from_content(cls, content: Mapping[str, Any] | Sequence[str]) -> Definitions:
        """From `to_content`, or from the names of the columns that a model was fitted on."""
        if not isinstance(content, Mapping):
            content = {"features": {name: _column(name) for name in content}}
        stated = ReadOptions(**{key: content[key] for key in _STATED if key in content})
        if not is_text_table(shorthands := content.get("shorthands", {})):
            raise InputError("the shorthands of feature definitions must be expressions by name")
        return replace(
            cls().extended(stated),
            shorthands=dict(shorthands),
            from_collections=bool(content.get("from_collections")),
            n_identifying=len(stated.features),
        )

    def to_content(self) -> dict[str, Any]:
        content = asdict(self)
        return {key: content[key] for key in (*_STATED, "shorthands", "from_collections")}

    def extended(self, options: ReadOptions) -> Definitions:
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

    def completed(self, content: Content) -> Definitions:
        """With the shorthands for these events, and with default features if there are none."""
        result = self
        if not content.collections({}):
            columns = [] if self.features else content.plain_columns()
            result = replace(self, features=self.features or {n: _column(n) for n in columns})
        elif not self.n_identifying:  # a model's definitions are complete
            objects, features = _defaults(Scope(content, replace(self, objects={}, features={})))
            result = replace(self, shorthands=objects | features, from_collections=True)
            if not self.features:
                values = Scope(content, replace(result, features=features)).features
                result = replace(result, features={n: features[n] for n in _informative(values)})
        return replace(result, n_identifying=self.n_identifying or len(result.features))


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
        self._evaluated: dict[str, Value] = {}
        self.features: dict[str, np.ndarray] = {}
        self.extra: Mapping[str, np.ndarray] = {}
        precomputed = definitions.from_collections and not self._collections
        self._shorthands = {} if precomputed else definitions.shorthands
        for name, text in [] if precomputed else self._ordered_objects(definitions):
            with within(f"object {name} = {text[:200]!r}: "):
                self._objects[name] = expressions.evaluate(text, self._lookup)
            self._evaluated.clear()  # shorthands may depend on what was just redefined
        for name, text in definitions.features.items():
            self.features[name] = self.number(
                _column(name) if precomputed else text, f"feature {name}"
            )

    def number(self, text: str, what: str) -> np.ndarray:
        """An expression that gives one number per event."""
        with within(f"{what} = {text[:200]!r}: "):
            value = expressions.evaluate(text, self._lookup)
            if isinstance(value, Objects):
                raise InputError("it gives four-vectors; take an attribute such as .pt")
            if value.ndim > 1:
                raise InputError("it gives several numbers per event; use [0], sum() or max()")
        return np.broadcast_to(value, self._content.n_events)

    def test(self, text: str, what: str) -> np.ndarray:
        """Where an expression is true."""
        return holds(self.number(text, what))

    def _ordered_objects(self, definitions: Definitions) -> list[tuple[str, str]]:
        """Each object is varied as soon as it exists, so that later ones see the change."""
        late = {
            name: text
            for name, text in definitions.varied_objects.items()
            if name in definitions.objects
            and name not in self._collections
            and self._content.stored(name) is None
        }
        ordered = [item for item in definitions.varied_objects.items() if item[0] not in late]
        for name, text in definitions.objects.items():
            ordered += [(name, text), (name, late[name])] if name in late else [(name, text)]
        return ordered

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
        if name in self._shorthands:
            if name not in self._evaluated:
                self._evaluated[name] = expressions.evaluate(self._shorthands[name], self._lookup)
            return self._evaluated[name]
        if name == "pi":
            return np.asarray(np.pi)
        known = list(
            dict.fromkeys(
                [
                    *self._objects,
                    *self._collections,
                    *self.features,
                    *self._shorthands,
                    *self._content.columns,
                ]
            )
        )
        close = get_close_matches(name, known, cutoff=0.7)
        hint = (
            f"did you mean {' or '.join(close)}?" if close else f"there are {', '.join(known[:30])}"
        )
        raise InputError(f"unknown column or name {name!r}; {hint}")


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


def _defaults(scope: Scope) -> tuple[dict[str, str], dict[str, str]]:
    def common(text: str) -> float:
        """A value that enough events reach."""
        values = np.sort(np.nan_to_num(scope.number(text, "default features")))
        return float(values[int(len(values) * (1 - _RAREST_OBJECT))])

    counts = {kind: int(common(f"count({kind})")) for kind in detector.KINDS}
    return default_features(counts, has_met=common("met.pt") > 0.1)


def _informative(values: Mapping[str, np.ndarray]) -> list[str]:
    """Without the features that are constant or repeat another, up to single precision."""
    # A missing value counts as one more value, far from all others.
    table = np.nan_to_num(np.stack(list(values.values())), nan=1e30, posinf=1e30, neginf=1e30)
    kept = []
    for row, name in enumerate(values):
        repeats = (np.abs(table[:row] - table[row]) < 1e-3 * (1 + np.abs(table[row]))).all(axis=1)
        idle = table.shape[1] >= 10 and (np.ptp(table[row]) < 0.05 or repeats.any())
        if not idle or name == "m_all":
            kept.append(name)
    return kept
