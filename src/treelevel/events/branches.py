"""Some rows of a store as expressions see them: columns, and groups such as Jet_pt, Jet_eta..."""

import re
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cache

import numpy as np

from treelevel.errors import InputError
from treelevel.events import detector
from treelevel.events.functions import Value
from treelevel.events.identity import hash_groups, hash_rows, mix
from treelevel.events.objects import Objects, from_pt_eta_phi, padded
from treelevel.events.source import Content, StoredWeights
from treelevel.events.stores import Column, Reader

# A stored hash comes in halves, which survive a table of floats.
HASH_COLUMNS = ("hash_high", "hash_low")
MAX_OBJECTS = 10_000
_EVENT_NUMBERS = (
    "run",
    "luminosityblock",
    "lumi",
    "event",
    "event_number",
    "eventnumber",
    "event_id",
)
_RECONSTRUCTED = ("Electron", "Muon", "Jet")
_PARTICLES = ("LHEPart", "particles", "Particle", "GenPart")
_ALIASES = {
    "pt": ("pt", "met"),
    "mass": ("mass", "m"),
    "energy": ("energy", "e", "vector_e"),
    "pdg_id": ("pdg_id", "pdgid", "pid", "id"),
    **{name: (name, f"vector_{name}") for name in ("px", "py", "pz")},
}
# How Wilson coefficients begin, unlike cosTheta and other words with a c: cHW, ctG, cQq13.
COEFFICIENT_NAME = r"c(?!os|hi|ut|Tag|Theta|Jet)[a-z]{0,2}[A-Z]"
# Weights, bookkeeping, labels, and what only a generator knows.
_NO_FEATURE = re.compile(
    rf"weight|wgt|^w\d*$|(^|_)wt(_|$)|(?-i:^w_{COEFFICIENT_NAME})|_(lin|quad)$|"
    r"^(label|target|class|process|is_?(signal|sig|bkg|background))$|^(pid|id[12])$|"
    r"(?-i:^(true|True|truth|Truth|nu|mc|MC)[A-Z])|^gen(pt|eta|phi|mass|met|jet)|^mc_|"
    r"^eft[_ ]|^n?p_c|^n?eftfit|^n?wcnames|xsec|cross_?section|^selected$|^index$|"
    rf"^unnamed|^({'|'.join((*HASH_COLUMNS, *_EVENT_NUMBERS))})$|(?-i:^n?[gG]en[A-Z])|^n?lhe|"
    r"(^|_)(truth|true|gen|parton|nu\d?|neutrino\d?|spin|helicity|pdg_?id|flavou?r)(_|$)",
    re.IGNORECASE,
)


class Branches:
    """Some `rows` of the columns that `read` gives. `weight_columns` are no default features."""

    def __init__(
        self, names: Sequence[str], read: Reader, rows: slice, weight_columns: Container[str] = ()
    ) -> None:
        self.names, self._read, self._rows = names, read, rows
        self._weight_columns = weight_columns
        self._spelling = {name.lower(): name for name in names}
        self._group = cache(self._find_group)
        self.n_events = rows.stop - rows.start

    def column(self, name: str) -> Column:
        """A column of numbers."""
        values, counts = self._read(name)
        if values.dtype.kind not in "biuf" or values.ndim != 1:
            raise InputError(f"column {name!r} does not hold numbers")
        if counts is None:
            return Column(values[self._rows])
        offset, counts = counts[: self._rows.start].sum(), counts[self._rows]
        return Column(values[offset : offset + counts.sum()], counts)

    def width(self, name: str) -> int:
        """The length of an array column in its first filled event; 0 for any other name."""
        counts = self._read(name).counts if name in self.names else None
        return 0 if counts is None else int(counts[(counts > 0).argmax()])

    def numbers(self, name: str) -> np.ndarray:
        """A column as (events,), or padded as (events, slots)."""
        values, counts = self.column(name)
        if counts is not None and counts.max(initial=0) > MAX_OBJECTS:
            raise InputError(f"column {name!r} has over {MAX_OBJECTS} values in one event")
        return values.astype(np.float64) if counts is None else padded(values, counts)

    def content(self) -> Content:
        """The events for expressions."""
        reconstructed = self._reconstructed()
        particles = None if reconstructed else self._particles(_PARTICLES)

        def collections(smearing: Mapping[str, float]) -> detector.Collections:
            if reconstructed:
                return detector.from_reconstruction(self._group, self.n_events)
            return detector.from_particles(particles, smearing) if particles else {}

        generator_level = particles is not None
        return Content(
            self.n_events,
            collections,
            generator_level,
            self.names,
            self._stored,
            self._plain_columns,
        )

    def event_ids(self, stored: Callable[[], StoredWeights], features: np.ndarray) -> np.ndarray:
        """Hashes of what an event shares with its varied copies, or else of its features."""
        if set(HASH_COLUMNS) <= set(self.names):
            high, low = (self._first(name).astype(np.uint64) for name in HASH_COLUMNS)
            return high << np.uint64(32) | low
        # A detector simulation also stores the thousands of particles of the shower.
        if particles := self._particles(_PARTICLES[:1] if self._reconstructed() else _PARTICLES):
            present = particles.present
            return hash_groups(hash_rows(particles.p4[:3, present].T), present.sum(axis=1))
        # Independent events can share their numbers or features, but hardly their weights too.
        weights = stored().eft[:, :8].astype(np.float64)
        ids = hash_rows(weights / np.abs(weights).max(axis=1, initial=1e-300)[:, None])
        numbers = [self._spelling[name] for name in _EVENT_NUMBERS if name in self._spelling]
        if not any(name.lower().startswith("event") for name in numbers):
            return mix(ids + hash_rows(features))
        for name in numbers:
            ids = mix(ids + self._first(name).astype(np.int64).view(np.uint64))
        return ids

    def _first(self, name: str) -> np.ndarray:
        values, counts = self.column(name)
        return values if counts is None else np.nan_to_num(padded(values, counts)[:, 0])

    def _plain_columns(self) -> list[str]:
        names = [
            n for n in self.names if n not in self._weight_columns and not _NO_FEATURE.search(n)
        ]
        # pandas saves its index as a first column without a name, which is read as "1".
        names = names[1:] if names[:1] == ["1"] and "2" not in self.names else names
        columns = zip(names, map(self._read, names), strict=True)
        names = [n for n, c in columns if c.counts is None and c.values.dtype.kind in "biuf"]
        if not names:
            raise InputError("no column can serve as a feature; name the features")
        return names

    def _stored(self, name: str) -> Value | None:
        return self.numbers(name) if name in self.names else self._group(name)

    def _branch(self, prefix: str, field: str) -> str | None:
        spellings = (f"{prefix}_{alias}".lower() for alias in _ALIASES.get(field, (field,)))
        return next(filter(None, map(self._spelling.get, spellings)), None)

    def _is_jagged(self, prefix: str) -> bool:
        names = [self._branch(prefix, field) for field in ("pt", "px")]
        return any(name and self._read(name).counts is not None for name in names) and bool(
            self._group(prefix)
        )

    def _reconstructed(self) -> bool:
        return any(self._is_jagged(prefix) for prefix in _RECONSTRUCTED)

    def _particles(self, prefixes: Sequence[str]) -> Objects | None:
        prefix = next(
            (p for p in prefixes if self._branch(p, "pdg_id") and self._is_jagged(p)), None
        )
        return self._group(prefix) if prefix else None

    def _find_group(self, prefix: str) -> Objects | None:
        def has(*fields: str) -> bool:
            return all(self._branch(prefix, field) for field in fields)

        def field(name: str) -> np.ndarray:
            if branch := self._branch(prefix, name):
                return self.numbers(branch)
            if name == "status" and has("pdg_id"):
                return np.where(np.isnan(field("pdg_id")), np.nan, 1.0)  # early NanoAOD
            if name == "charge" and has("pdg_id") and prefix in ("Electron", "Muon"):
                return -np.sign(field("pdg_id"))
            raise InputError(f"{prefix} has no attribute {name!r}: no column {prefix}_{name}")

        if has("px", "py", "pz", "energy"):
            components = [field(name) for name in ("px", "py", "pz", "energy")]
        elif has("pt", "phi"):
            # Missing momentum has no η, although Delphes stores one.
            wanted = (
                ("pt", "phi")
                if "MET" in prefix or "Missing" in prefix
                else ("pt", "eta", "phi", "mass")
            )
            zero = 0 * field("pt")
            components = [
                field(n) if n in wanted and has(n) else zero for n in ("pt", "eta", "phi", "mass")
            ]
        else:
            return None
        if len({component.shape for component in components}) > 1:
            raise InputError(f"the columns of {prefix} have different lengths")
        cartesian = has("px", "py", "pz", "energy")
        return Objects(np.stack(components) if cartesian else from_pt_eta_phi(*components), field)
