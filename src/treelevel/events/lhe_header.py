"""What an LHE file or a MadGraph banner says before its first event.

Real headers are often not XML, so tags are found by pattern. No entity is ever expanded.
"""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isal import igzip, isal_zlib

from treelevel.errors import InputError
from treelevel.events import cards
from treelevel.events.source import located

MAX_HEADER_BYTES = 64 * 2**20
MAX_WEIGHTS = 20_000
# Real files shrink 4 to 15 times.
MAX_EXPANSION = 200
_EXPANSION_ALLOWANCE = 128 * 2**20

_DAMAGE: tuple[Any, ...] = (EOFError, zlib.error, isal_zlib.error, gzip.BadGzipFile)
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_WEIGHT_TAG = re.compile(r"<(/?weightgroup|weightinfo|weight)(?=[\s>/])([^<>]*)>([^<]*)", re.I)
_ATTRIBUTE = re.compile(r"""\b(\w{1,40})\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"'/]+))""")


@dataclass(frozen=True)
class WeightTag:
    """One stored weight: its id, its description, and the group that it stands in."""

    id: str
    body: str = ""
    attributes: str = ""
    group: str = ""
    combine: str = ""

    @property
    def sets_parameters(self) -> bool:
        """Whether this is a point of MadGraph's reweighting."""
        return any(line.split()[:1] == ["set"] for line in self.body.splitlines())


@dataclass(frozen=True)
class Header:
    """The parts of a header that bear on weights and normalisation."""

    weights: list[WeightTag]
    param_card: cards.ParamCard
    processes: list[str]
    run_card: dict[str, str]
    init: str


def read_blocks(path: Path, size: int) -> Iterator[bytes]:
    """The bytes of a plain or gzipped LHE file."""
    with path.open("rb") as raw:
        stream = igzip.IGzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        total = 0
        try:
            while block := stream.read(size):
                total += len(block)
                if total > _EXPANSION_ALLOWANCE + MAX_EXPANSION * raw.tell():
                    raise InputError(
                        f"expands to over {MAX_EXPANSION} times its size, "
                        "the limit for compressed files"
                    )
                yield block
        except _DAMAGE as error:
            event = _events_before_damage(path) + 1
            raise InputError(f"event {event}: truncated or damaged: {error}") from error


def read_until(blocks: Iterator[bytes], marker: str, limit: int) -> str:
    """The text as far as a marker or beyond, with each XML comment replaced by as many spaces.

    It is decoded as Latin-1, so that positions in it are offsets in bytes.
    """

    def text() -> str:
        return _COMMENT.sub(lambda comment: " " * len(comment[0]), raw.decode("latin-1"))

    raw, searched = bytearray(), 0
    for block in blocks:
        raw += block
        # Searching only when the text has doubled keeps the time linear.
        if len(raw) >= min(2 * searched, limit):
            searched = len(raw)
            if searched >= limit or marker in text():
                break
    return text()


def read_header(path: Path) -> tuple[Header, int]:
    """The header of an LHE file or banner, and the offset at which its events begin."""
    with located(str(path)):
        text = read_until(read_blocks(path, 2**16), "</init>", MAX_HEADER_BYTES)
        head, marker, _ = text.partition("</init>")
        if len(head) >= MAX_HEADER_BYTES:
            raise InputError(f"has no </init> within the limit of {MAX_HEADER_BYTES >> 20} MiB")
        return _parse(head + marker), len(head + marker)


def attributes_of(tag: str) -> dict[str, str]:
    """A tag's attributes by lower-case name, with either kind of quote or none."""
    return {m[1].lower(): (m[2] or m[3] or m[4] or "").strip() for m in _ATTRIBUTE.finditer(tag)}


def _events_before_damage(path: Path) -> int:
    # A failed read loses its whole block, so this one goes line by line.
    count = 0
    with gzip.open(path) as stream, suppress(*_DAMAGE):
        while line := stream.readline(2**16):
            count += line.count(b"</event>")
    return count


def _parse(text: str) -> Header:
    proc_card = _section(text, "mg5proccard").replace("\\\r\n", "").replace("\\\n", "")
    processes: list[str] = []
    for line in proc_card.splitlines():
        if match := re.match(r"\s*(generate|add process)\s(.*)", line.partition("#")[0]):
            processes = [*(processes if match[1] != "generate" else []), match[2].strip()]
    run_card = {}
    for line in (_section(text, "mgruncard") or text[: 2**20]).splitlines():
        value, equals, name = line.partition("!")[0].partition("#")[0].partition("=")
        if equals:
            run_card[name.strip().lower()] = value.strip().strip("'\"").lower()
    param_card = cards.parse_param_card(_section(text, "slha"))
    return Header(_weight_tags(text), param_card, processes, run_card, _section(text, "init"))


def _section(text: str, tag: str) -> str:
    """What stands between the last opening tag and its end; empty if there is none."""
    openings = list(re.finditer(rf"<{tag}(?:\s[^<>]*)?>", text, re.IGNORECASE))
    if not openings:
        return ""
    rest = text[openings[-1].end() :]
    end = re.search(rf"</{tag}\s*>", rest, re.IGNORECASE)
    return rest[: end.start()].replace("<![CDATA[", "").replace("]]>", "") if end else ""


def _weight_tags(text: str) -> list[WeightTag]:
    found: dict[str, dict[str, WeightTag]] = {"weight": {}, "weightinfo": {}}
    group, combine, n_groups = "", "", 0
    # In a weight's body, "NP^2<=1" would otherwise look like the start of a tag.
    for match in _WEIGHT_TAG.finditer(text.replace("<=", "=")):
        kind, attributes = match[1].lower(), attributes_of(match[2])
        if kind == "/weightgroup":
            group, combine = "", ""
        elif kind == "weightgroup":
            n_groups += 1
            group = f"{n_groups} {attributes.get('name', '')} {attributes.get('type', '')}"
            combine = attributes.get("combine", "").lower()
        elif name := attributes.get("id") or attributes.get("name"):
            tag = WeightTag(name, match[3].strip(), match[2], group, combine)
            if found[kind].setdefault(name, tag).body != tag.body:
                raise InputError(f"the header describes weight {name!r} in two ways")
            if len(found[kind]) > MAX_WEIGHTS:
                raise InputError(f"has over {MAX_WEIGHTS:,} weights, the limit")
    return list((found["weight"] or found["weightinfo"]).values())
