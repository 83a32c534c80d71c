"""From blocks of LHE text to arrays of events, or to an error that names the event."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from treelevel.errors import InputError
from treelevel.events import lhe_scan
from treelevel.events.lhe_scan import EVENT_FIELDS, PARTICLE_FIELDS, Stop

MAX_EVENT_BYTES = 16 * 2**20  # also the longest line
# The fields of a particle line that are kept, by position.
PARTICLE_COLUMNS = {"px": 6, "py": 7, "pz": 8, "energy": 9, "pdg_id": 0, "status": 1, "spin": 12}
_TRIALS = re.compile(rb"""\btrials\s*=\s*['"]\s*(\d{1,18})""")
_PADDING = b"\n" * 16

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


class Records(NamedTuple):
    """Consecutive events. The last axis of each array runs over events or particles."""

    counts: np.ndarray
    nominal: np.ndarray
    particles: np.ndarray  # (PARTICLE_COLUMNS, particles)
    weights: np.ndarray  # (ids, events)
    trials: np.ndarray  # Sherpa's count of attempts, if asked for


def read_records(
    blocks: Iterator[bytes], ids: Sequence[str], positional: bool, with_trials: bool
) -> Iterator[Records]:
    """The events in the text that follows a header, each with the weights `ids`."""
    keys = np.array([lhe_scan.id_key(name) for name in ids], dtype=np.int64)
    columns = np.argsort(keys)
    done, rest, ended = 0, b"", False
    while not ended:
        block = next(blocks, b"")
        # The kernel sees whole lines, and may look a few bytes past them.
        text = b"".join([rest, block, _PADDING])
        length = len(text) - len(_PADDING)
        end = text.rfind(b"\n", 0, length) + 1 if block else length + 1
        # A number takes at least two bytes, which bounds what the text can hold.
        capacity = end // (2 * (EVENT_FIELDS + PARTICLE_FIELDS + len(keys))) + 2
        events, weights = np.empty((capacity, EVENT_FIELDS)), np.empty((capacity, len(keys)))
        particles = np.empty((end // (2 * PARTICLE_FIELDS) + 2, PARTICLE_FIELDS))
        stop, n_events, n_particles, consumed, place = lhe_scan.scan(
            np.frombuffer(text, np.uint8), end, keys[columns], columns, positional,
            events, particles, weights,
        )  # fmt: skip
        done += n_events
        rest, ended = text[consumed:length], stop == Stop.END_OF_EVENTS
        if ended:
            _check_end(chain([rest], blocks), done)
        elif not block and stop == Stop.NEEDS_MORE:
            raise InputError(
                f"event {done + 1}: the file is truncated, without </LesHouchesEvents>"
            )
        elif stop != Stop.NEEDS_MORE:
            cause = _fault(Stop(stop), text, place, ids, weights[n_events])
            cut = not block and b"</event" not in text[max(place - 20, 0) :]
            raise InputError(f"event {done + 1}: {'the file is truncated; ' * cut}{cause}")
        elif len(rest) > MAX_EVENT_BYTES:
            raise InputError(f"event {done + 1}: is over the limit of {MAX_EVENT_BYTES >> 20} MiB")
        if n_events:
            trials = _TRIALS.findall(text, 0, consumed) if with_trials else []
            yield Records(
                events[:n_events, 0].astype(np.int64),
                events[:n_events, 2].copy(),
                particles[:n_particles].T[list(PARTICLE_COLUMNS.values())],
                weights[:n_events].T.copy(),
                np.array(trials, dtype=np.float64),
            )


def batched(stream: Iterator[Records], n_events: int, n_numbers: int) -> Iterator[Records]:
    """Records joined until they hold so many events or so many numbers.

    Parsing is fastest in blocks that stay in the cache, and NumPy on many events at once.
    """
    batch: list[Records] = []
    count = size = 0
    for records in chain(stream, [None]):
        if records:
            batch.append(records)
            count += len(records.counts)
            size += records.particles.size + records.weights.size
        if batch and (not records or count >= n_events or size >= n_numbers):
            yield Records(*(np.concatenate(parts, axis=-1) for parts in zip(*batch, strict=True)))
            batch, count, size = [], 0, 0


def _check_end(blocks: Iterator[bytes], n_events: int) -> None:
    if not n_events:
        raise InputError("has no events")
    # Reading on also makes gzip verify its checksum.
    if any(re.search(rb"<event[\s>]", block) for block in blocks):
        raise InputError(
            f"more events follow </LesHouchesEvents> after event {n_events}; "
            "give the files one by one instead of concatenated"
        )


def _fault(stop: Stop, text: bytes, place: int, ids: Sequence[str], weights: np.ndarray) -> str:
    if stop == Stop.MISSING_WEIGHT:
        missing = np.flatnonzero(np.isnan(weights))
        found = f"has {len(ids) - len(missing)} of {len(ids)} weights"
        return f"{found}; weight {ids[missing[0]]!r} is missing"
    start = max(text.rfind(b"\n", 0, place) + 1, place - 60)
    line = text[start : start + 200].partition(b"\n")[0]
    return f"{_FAULTS[stop]}: {' '.join(line.decode('latin-1').split())!r}"
