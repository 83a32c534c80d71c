"""Les Houches event files, plain or gzipped, streamed in blocks."""

import re
import sys
from collections.abc import Generator, Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np

from treelevel.errors import InputError
from treelevel.events import cards, detector, lhe_scan, points
from treelevel.events.identity import hash_groups, hash_rows
from treelevel.events.layouts import Layout, Problem
from treelevel.events.lhe_header import (
    MAX_WEIGHTS,
    WeightTag,
    attributes_of,
    read_blocks,
    read_header,
    read_until,
)
from treelevel.events.lhe_scan import EVENT_FIELDS, PARTICLE_FIELDS, Stop
from treelevel.events.objects import Objects, padded
from treelevel.events.options import ReadOptions
from treelevel.events.source import (
    PROBE,
    Chunk,
    Content,
    Normalization,
    Source,
    Span,
    StoredWeights,
    Totals,
    relative,
)

MAX_EVENT_BYTES = 16 * 2**20  # also the longest line
BLOCK_BYTES = 8 * 2**20
_PROBE_BYTES = 2**19
_PADDING = b"\n" * 16
_PARTICLE_COLUMNS = {"pdg_id": 0, "status": 1, "spin": 12}

_FAULTS = {
    Stop.BAD_EVENT_LINE: f"expected 6 numbers, for 1 to {lhe_scan.MAX_PARTICLES} particles",
    Stop.BAD_PARTICLE_LINE: "expected a particle line of 13 finite numbers",
    Stop.EXTRA_PARTICLE: "has more particle lines than its first line states",
    Stop.BAD_WEIGHT: "a weight is not a finite number",
    Stop.UNKNOWN_WEIGHT: "has a weight that the first event lacks",
    Stop.REPEATED_WEIGHT: "has one weight twice",
    Stop.UNCLOSED_EVENT: "ends without </event>",
    Stop.UNOPENED_EVENT: "begins without <event>",
    Stop.EVENT_GROUP: "groups of correlated events (<eventgroup>) are not supported",
}


class LHEFile(Source):
    """An LHE file. Its first event decides which weights every event must have."""

    def __init__(self, path: Path) -> None:
        self.path, self.name, self.size = path, str(path), path.stat().st_size
        self.header, self._offset = read_header(path)
        self._read_init()
        event = self._first_event()
        self._counts_trials = "trials" in attributes_of(event.partition(">")[0])
        self._tags, self._positional = self._weight_tags(event)
        self._catalogue = points.Catalogue(Layout(), [], {})

    def read_layout(self, options: ReadOptions) -> Layout:
        given = points.read_cards(options)
        described = {tag.id: tag for tag in given.header.weights} if given.header else {}
        tags = [tag if tag.body else described.get(tag.id, tag) for tag in self._tags]
        self._catalogue = points.catalogue(tags, self.header, given, options)
        return self._catalogue.layout

    def spans(self) -> list[Span]:
        return [Span(0, sys.maxsize)]  # gzip cannot be entered in the middle

    def chunks(self, span: Span) -> Generator[Chunk, None, None]:
        return self._chunks(_PROBE_BYTES if span == PROBE else BLOCK_BYTES)

    def normalization(self, totals: Totals) -> Normalization:
        count, stated = totals.events, self._cross_section
        convention = self.header.run_card.get("event_norm")
        notes: list[str] = []
        if self.header.run_card.get("ickkw", "0") in ("1", "3"):
            notes.append(Problem("the cross section is that before jet merging"))
        if self._counts_trials and totals.tally and stated == 1:
            return Normalization(1 / totals.tally, count, notes=notes)  # Sherpa's placeholder
        # Weights are in pb for IDWTUP = ±1 and ±4, and of arbitrary size otherwise.
        if (abs(self._strategy) in (2, 3) or convention == "unity") and stated > 0:
            return Normalization(stated / (totals.nominal or np.inf), count, notes=notes)
        error = np.sqrt(totals.nominal_squared)

        def matches(factor: float) -> bool:
            return abs(totals.nominal * factor - stated) < 5 * error * factor + 0.01 * stated

        # Few files say that their weights sum to the cross section, but the <init> block tells.
        ratio = totals.nominal / stated if stated > 0 else np.inf
        summed = convention == "sum" or (convention is None and 0.5 < ratio < min(2, count / 2))
        factor = 1.0 if summed else 1 / count
        if stated > 0 and not matches(factor):
            notes.append(
                Problem(
                    f"the weights give {totals.nominal * factor:.6g} pb, which is used, "
                    f"but <init> states {stated:.6g} pb"
                )
            )
        return Normalization(factor, count, notes=notes)

    def _read_init(self) -> None:
        lines = [line.partition("#")[0] for line in self.header.init.partition("<")[0].splitlines()]
        try:
            values = [cards.parse_number(word) for word in " ".join(lines).split()]
            beam1, beam2, energy1, energy2, *_, self._strategy, n_processes = values[:10]
            if not 10 <= 10 + 4 * abs(n_processes) <= len(values):
                raise ValueError
        except ValueError:
            raise InputError(
                f"{self.name}: has no complete <init> block before event 1; "
                "it is truncated, or no LHE file"
            ) from None
        self._cross_section = sum(values[10 : 10 + 4 * int(abs(n_processes)) : 4])
        self.process = {"beams": f"{beam1:.0f} and {beam2:.0f} at {energy1:g} and {energy2:g} GeV"}
        # Coupling orders and process numbers leave the particles the same.
        particles = {
            " ".join(re.sub(r"\S*[=@][^\s,]*", "", process).replace(",", " , ").lower().split())
            for process in self.header.processes
        }
        if particles:
            self.process["process"] = "; ".join(sorted(particles))

    def _blocks(self, size: int) -> Iterator[bytes]:
        """The text after the header."""
        skip = self._offset
        for block in read_blocks(self.path, size):
            if len(block) > skip:
                yield block[skip:]
            skip = max(skip - len(block), 0)

    def _first_event(self) -> str:
        text = read_until(self._blocks(2**16), "</event", MAX_EVENT_BYTES).partition("</event")[0]
        return re.split(r"<event(?=[\s>])", text, maxsplit=1)[-1]

    def _weight_tags(self, event: str) -> tuple[list[WeightTag], bool]:
        declared = {tag.id: tag for tag in self.header.weights}
        ids = [attributes_of(tag).get("id", "") for tag in re.findall(r"<wgt\b([^<>]*)>", event)]
        if len(ids) > MAX_WEIGHTS:
            raise InputError(f"{self.name}, event 1: has over {MAX_WEIGHTS:,} weights, the limit")
        if not ids and declared and re.search(r"<weights[\s>]", event):
            return list(declared.values()), True
        # A reweighting point that the header declares is required even of the first event.
        present = dict.fromkeys(ids)
        groups = {declared[name].group for name in present if name in declared}
        required = [
            tag
            for tag in declared.values()
            if tag.id in present or tag.group in groups or re.search(r"(?m)^\s*set\s", tag.body)
        ]
        return [*required, *(WeightTag(name) for name in present if name not in declared)], False

    def _chunks(self, block_bytes: int) -> Generator[Chunk, None, None]:
        keys = np.array([lhe_scan.id_key(tag.id) for tag in self._tags], dtype=np.int64)
        columns = np.argsort(keys)
        first, rest, ended = 0, b"", False
        blocks = self._blocks(block_bytes)
        while not ended:
            block = next(blocks, None)
            # The kernel sees whole lines, and may look a few bytes past them.
            text = b"".join([rest, block or b"", _PADDING])
            length = len(text) - len(_PADDING)
            end = text.rfind(b"\n", 0, length) + 1 if block else length + 1
            capacity = end // (2 * (EVENT_FIELDS + PARTICLE_FIELDS + len(keys))) + 2
            events = np.empty((capacity, EVENT_FIELDS))
            particles = np.empty((end // (2 * PARTICLE_FIELDS) + 2, PARTICLE_FIELDS))
            weights = np.empty((capacity, len(keys)))
            stop, n_events, n_particles, consumed, place = lhe_scan.scan(
                np.frombuffer(text, np.uint8), end, keys[columns], columns,
                self._positional, events, particles, weights,
            )  # fmt: skip
            where = f"{self.name}, event {first + n_events + 1}"
            rest, ended = text[consumed:length], stop == Stop.END_OF_EVENTS
            if not (ended or block) and (stop == Stop.NEEDS_MORE or b"</event" not in text[place:]):
                raise InputError(f"{where}: the file is truncated; it lacks </LesHouchesEvents>")
            if stop > Stop.END_OF_EVENTS:
                raise InputError(
                    f"{where}: {self._fault(Stop(stop), text, place, weights[n_events])}"
                )
            if len(rest) > MAX_EVENT_BYTES and not ended:
                raise InputError(f"{where}: is over the limit of {MAX_EVENT_BYTES >> 20} MiB")
            if ended:
                self._check_end(rest, blocks, first + n_events)
            if n_events:
                trials = self._trials(text[:consumed]) if self._counts_trials else 0.0
                yield self._chunk(
                    first, events[:n_events], particles[:n_particles], weights[:n_events], trials
                )
            first += n_events

    def _check_end(self, rest: bytes, blocks: Iterator[bytes], n_events: int) -> None:
        if not n_events:
            raise InputError(f"{self.name}: has no events")
        # Reading on also makes gzip verify its checksum.
        if any(re.search(rb"<event[\s>]", block) for block in chain([rest], blocks)):
            raise InputError(
                f"{self.name}: more events follow </LesHouchesEvents> after event {n_events}; "
                "give the files one by one instead of concatenated"
            )

    def _fault(self, stop: Stop, text: bytes, place: int, weights: np.ndarray) -> str:
        if stop == Stop.MISSING_WEIGHT:
            missing = np.flatnonzero(np.isnan(weights))
            found = f"has {len(weights) - len(missing)} of {len(weights)} weights"
            return f"{found}; weight {self._tags[missing[0]].id!r} is missing"
        start = max(text.rfind(b"\n", 0, place) + 1, place - 60)
        line = text[start : start + 200].partition(b"\n")[0]
        return f"{_FAULTS[stop]}: {' '.join(line.decode('latin-1').split())!r}"

    @staticmethod
    def _trials(text: bytes) -> float:
        return sum(map(float, re.findall(rb"""\btrials\s*=\s*['"]\s*(\d{1,18})""", text)))

    def _chunk(
        self, first: int, events: np.ndarray, rows: np.ndarray, weights: np.ndarray, trials: float
    ) -> Chunk:
        counts, nominal = events[:, 0].astype(np.int64), events[:, 2].copy()

        def field(name: str) -> np.ndarray:
            if name not in _PARTICLE_COLUMNS:
                raise InputError(
                    f"LHE particles have no attribute {name!r}; they have charge, "
                    f"{', '.join(_PARTICLE_COLUMNS)} and those of four-vectors"
                )
            return padded(rows[:, _PARTICLE_COLUMNS[name]], counts)

        def stored_weights() -> StoredWeights:
            variations = self._catalogue.variations
            factors = relative(weights[:, list(variations.values())], nominal)
            eft = weights.take(self._catalogue.eft, axis=1)
            return StoredWeights(
                nominal, eft, None, dict(zip(variations, factors, strict=True)), trials
            )

        def collections(smearing: Mapping[str, float]) -> detector.Collections:
            return detector.from_particles(
                Objects(padded(rows[:, 6:10].T, counts), field), smearing
            )

        content = Content(len(counts), collections, generator_level=True)
        return Chunk(
            first, content, stored_weights, lambda: hash_groups(hash_rows(rows[:, 6:9]), counts)
        )
