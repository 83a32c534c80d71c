"""Les Houches event files, plain or gzipped, streamed in blocks."""

import re
import sys
from collections.abc import Generator, Iterator, Mapping
from pathlib import Path

import numpy as np

from treelevel.errors import InputError
from treelevel.events import cards, detector, points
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
from treelevel.events.lhe_records import (
    MAX_EVENT_BYTES,
    PARTICLE_COLUMNS,
    Records,
    batched,
    read_records,
)
from treelevel.events.objects import Objects, padded
from treelevel.events.options import ReadOptions
from treelevel.events.source import (
    Chunk,
    Content,
    Normalization,
    Source,
    Span,
    StoredWeights,
    Totals,
    relative,
)

BLOCK_BYTES = 2**19
_CHUNK_NUMBERS = 2**19


class LHEFile(Source):
    """An LHE file. Its first event decides which weights every event must have."""

    def __init__(self, path: Path) -> None:
        self.path, self.name, self.size = path.absolute(), str(path), path.stat().st_size
        self.header, self._offset = read_header(path)
        self._read_init()
        event = self._first_event()
        self._counts_trials = "trials" in attributes_of(event.partition(">")[0])
        self._tags, self._positional = self._weight_tags(event)
        self._catalogue = points.Catalogue(Layout(), [], {})

    def read_layout(self, options: ReadOptions) -> Layout:
        if options.weight_column is not None:
            raise InputError("an LHE file has no columns, so no weight column can be chosen")
        given = points.read_cards(options)
        described = {tag.id: tag for tag in given.header.weights} if given.header else {}
        tags = [tag if tag.body else described.get(tag.id, tag) for tag in self._tags]
        self._catalogue = points.catalogue(tags, self.header, given, options)
        return self._catalogue.layout

    def spans(self) -> list[Span]:
        return [Span(0, sys.maxsize)]  # gzip cannot be entered in the middle

    def chunks(self, span: Span) -> Generator[Chunk]:
        ids = [tag.id for tag in self._tags]
        stream = read_records(self._blocks(BLOCK_BYTES), ids, self._positional, self._counts_trials)
        first = 0
        for records in batched(stream, span.stop, _CHUNK_NUMBERS):
            yield self._chunk(first, records)
            first += len(records.counts)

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
        words = (process.lower().replace(",", " , ").split() for process in self.header.processes)
        particles = {" ".join(w for w in line if not re.search("[=@]", w)) for line in words}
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
            if tag.id in present or tag.group in groups or tag.sets_parameters
        ]
        return [*required, *(WeightTag(name) for name in present if name not in declared)], False

    def _chunk(self, first: int, records: Records) -> Chunk:
        counts, nominal, particles, weights, trials = records

        def field(name: str) -> np.ndarray:
            if name not in PARTICLE_COLUMNS:
                raise InputError(
                    f"LHE particles have no attribute {name!r}; they have charge, pdg_id, status, "
                    "spin and those of four-vectors"
                )
            return padded(particles[list(PARTICLE_COLUMNS).index(name)], counts)

        def collections(smearing: Mapping[str, float]) -> detector.Collections:
            return detector.from_particles(Objects(padded(particles[:4], counts), field), smearing)

        def stored_weights() -> StoredWeights:
            positions = self._catalogue.variations
            factors = relative(weights[list(positions.values())].T, nominal)
            variations = dict(zip(positions, factors, strict=True))
            return StoredWeights(
                nominal, weights[self._catalogue.eft].T, None, variations, trials.sum()
            )

        def event_ids(_: np.ndarray) -> np.ndarray:
            return hash_groups(hash_rows(particles[:3].T), counts)

        content = Content(len(counts), collections, generator_level=True)
        return Chunk(first, content, stored_weights, event_ids)
