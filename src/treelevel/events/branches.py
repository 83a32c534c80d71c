"""Some rows of a store as expressions see them: columns, and groups such as Jet_pt, Jet_eta...

Nothing here may refer back to its owner. A cycle would keep all the columns of a part in memory
until the garbage collector next runs.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from treelevel.errors import InputError
from treelevel.events import detector
from treelevel.events.column_names import EVENT_NUMBERS, HASH_COLUMNS, may_be_feature
from treelevel.events.functions import Value
from treelevel.events.identity import hash_groups, hash_rows, mix
from treelevel.events.objects import Objects, from_pt_eta_phi, padded
from treelevel.events.source import Content, StoredWeights
from treelevel.events.stores import Column, Reader

MAX_OBJECTS = 10_000
_RECONSTRUCTED = ("Electron", "Muon", "Jet")
_PARTICLES = ("LHEPart", "particles", "Particle", "GenPart")
_CARTESIAN = ("px", "py", "pz", "energy")
_POLAR = ("pt", "eta", "phi", "mass")
_ALIASES = {
    "pt": ("pt", "met"),
    "mass": ("mass", "m"),
    "energy": ("energy", "e", "vector_e"),
    "pdg_id": ("pdg_id", "pdgid", "pid", "id"),
    **{name: (name, f"vector_{name}") for name in ("px", "py", "pz")},
}


class Columns:
    """Some `rows` of the columns that `read` gives. `spelling` has their names by lower case."""

    def __init__(self, names: Sequence[str], read: Reader, rows: slice) -> None:
        self.names, self.read, self._rows = names, read, rows
        self.spelling = {name.lower(): name for name in names}
        self.n_events = rows.stop - rows.start

    def column(self, name: str) -> Column:
        """A column of numbers."""
        values, counts = self.read(name)
        if values.dtype.kind not in "biuf" or values.ndim != 1:
            raise InputError(f"column {name!r} does not hold numbers")
        if counts is None:
            return Column(values[self._rows])
        offset, counts = counts[: self._rows.start].sum(), counts[self._rows]
        return Column(values[offset : offset + counts.sum()], counts)

    def width(self, name: str) -> int:
        """The length of an array column in its first filled event; 0 for any other name."""
        counts = self.read(name).counts if name in self.names else None
        return 0 if counts is None else int(counts[(counts > 0).argmax()])

    def numbers(self, name: str) -> np.ndarray:
        """A column as (events,), or padded as (events, slots)."""
        values, counts = self.column(name)
        if counts is not None and counts.max(initial=0) > MAX_OBJECTS:
            raise InputError(f"column {name!r} has over {MAX_OBJECTS} values in one event")
        return values.astype(np.float64) if counts is None else padded(values, counts)

    def first_values(self, name: str) -> np.ndarray:
        """One number for each event, also of an array column."""
        values, counts = self.column(name)
        return values if counts is None else np.nan_to_num(padded(values, counts)[:, 0])


@dataclass(frozen=True)
class _Group:
    """The columns that begin with `prefix`."""

    columns: Columns
    prefix: str

    def branch(self, field: str) -> str | None:
        spellings = (f"{self.prefix}_{alias}".lower() for alias in _ALIASES.get(field, (field,)))
        return next(filter(None, map(self.columns.spelling.get, spellings)), None)

    def has(self, *fields: str) -> bool:
        return all(map(self.branch, fields))

    def is_jagged(self) -> bool:
        names = filter(None, map(self.branch, ("pt", "px")))
        return any(self.columns.read(name).counts is not None for name in names)

    def field(self, name: str) -> np.ndarray:
        if branch := self.branch(name):
            return self.columns.numbers(branch)
        if name == "status" and self.has("pdg_id"):
            return np.where(np.isnan(self.field("pdg_id")), np.nan, 1.0)  # early NanoAOD
        if name == "charge" and self.has("pdg_id") and self.prefix in ("Electron", "Muon"):
            return -np.sign(self.field("pdg_id"))
        raise InputError(f"{self.prefix} has no attribute {name!r}: no column {self.prefix}_{name}")


def _four_vectors(columns: Columns, prefix: str) -> Objects | None:
    group = _Group(columns, prefix)
    if cartesian := group.has(*_CARTESIAN):
        components = [group.field(name) for name in _CARTESIAN]
    elif group.has("pt", "phi"):
        # Missing momentum has no η, although Delphes stores one.
        wanted = ("pt", "phi") if "MET" in prefix or "Missing" in prefix else _POLAR
        zero = 0 * group.field("pt")
        components = [group.field(n) if n in wanted and group.has(n) else zero for n in _POLAR]
    else:
        return None
    if len({component.shape for component in components}) > 1:
        raise InputError(f"the columns of {prefix} have different lengths")
    return Objects(np.stack(components) if cartesian else from_pt_eta_phi(*components), group.field)


class Branches:
    """The events in some columns. `weight_columns` are no default features."""

    def __init__(self, columns: Columns, weight_columns: Container[str]) -> None:
        self._columns, self._weight_columns = columns, weight_columns
        self._objects = cache(partial(_four_vectors, columns))

    def content(self) -> Content:
        """The events for expressions."""
        reconstructed, n_events = self._reconstructed(), self._columns.n_events
        particles = None if reconstructed else self._particles(_PARTICLES)

        def collections(smearing: Mapping[str, float]) -> detector.Collections:
            if reconstructed:
                return detector.from_reconstruction(self._objects, n_events)
            return detector.from_particles(particles, smearing) if particles else {}

        generator_level, names = particles is not None, self._columns.names
        return Content(n_events, collections, generator_level, names, self._stored, self._features)

    def event_ids(self, stored: Callable[[], StoredWeights], features: np.ndarray) -> np.ndarray:
        """Hashes of what an event shares with its varied copies, or else of its features."""
        columns = self._columns
        if set(HASH_COLUMNS) <= set(columns.names):
            high, low = (columns.first_values(name).astype(np.uint64) for name in HASH_COLUMNS)
            return high << np.uint64(32) | low
        # A detector simulation also stores the thousands of particles of the shower.
        if particles := self._particles(_PARTICLES[:1] if self._reconstructed() else _PARTICLES):
            present = particles.present
            return hash_groups(hash_rows(particles.p4[:3, present].T), present.sum(axis=1))
        # Independent events can share their numbers or features, but hardly their weights too.
        weights = stored().eft[:, :8].astype(np.float64)
        ids = hash_rows(weights / np.abs(weights).max(axis=1, initial=1e-300)[:, None])
        numbers = [columns.spelling[name] for name in EVENT_NUMBERS if name in columns.spelling]
        if not any(name.lower().startswith("event") for name in numbers):
            return mix(ids + hash_rows(features))
        for name in numbers:
            ids = mix(ids + columns.first_values(name).astype(np.int64).view(np.uint64))
        return ids

    def _features(self) -> list[str]:
        stored = self._columns.names
        names = [
            name for name in stored if name not in self._weight_columns and may_be_feature(name)
        ]
        # pandas saves its index as a first column without a name, which is read as "1".
        names = names[1:] if names[:1] == ["1"] and "2" not in stored else names
        columns = zip(names, map(self._columns.read, names), strict=True)
        names = [n for n, c in columns if c.counts is None and c.values.dtype.kind in "biuf"]
        if not names:
            raise InputError("no column can serve as a feature; name the features")
        return names

    def _stored(self, name: str) -> Value | None:
        return self._columns.numbers(name) if name in self._columns.names else self._objects(name)

    def _collection(self, prefix: str) -> Objects | None:
        return self._objects(prefix) if _Group(self._columns, prefix).is_jagged() else None

    def _reconstructed(self) -> bool:
        return any(map(self._collection, _RECONSTRUCTED))

    def _particles(self, prefixes: Sequence[str]) -> Objects | None:
        typed = (prefix for prefix in prefixes if _Group(self._columns, prefix).has("pdg_id"))
        return next(filter(None, map(self._collection, typed)), None)
