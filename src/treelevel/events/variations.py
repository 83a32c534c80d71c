"""Recognise scale and PDF weights among the stored ones, and give them uniform names."""

import re
from collections.abc import Sequence

from treelevel.events.cards import parse_number
from treelevel.events.lhe_header import WeightTag

_NUMBER = r"[\s_=:'\"]{0,9}(\d{0,9}[.p]?\d{1,20}(?:[ed][+-]?\d{1,2})?)"
_MU_R = re.compile(rf"(?<![a-z])(?:mur|renscfact){_NUMBER}", re.IGNORECASE)
_MU_F = re.compile(rf"(?<![a-z])(?:muf|facscfact){_NUMBER}", re.IGNORECASE)
_PDF = re.compile(r"(?<![a-z])(?:lha)?pdf(?:set|\s?member)?[\s=:'\"_]{0,4}(\d{1,9})", re.IGNORECASE)
_OTHER_SCALE = re.compile(
    r"dyn(?:_scale(?:_choice)?)?\s?=[\s'\"]{0,9}[1-9a-z]|alpsfact", re.IGNORECASE
)


def scale_name(mu_r: float, mu_f: float) -> str:
    """The name of a scale variation, such as mur2_muf0p5."""
    return f"mur{mu_r:g}_muf{mu_f:g}".replace(".", "p")


def scale_factors(text: str) -> tuple[float, float] | None:
    """The factors on μ_R and μ_F that a description states, if it states any."""
    found = [pattern.search(text) for pattern in (_MU_R, _MU_F)]
    mu_r, mu_f = (parse_number(m[1].lower().replace("p", ".")) if m else 1.0 for m in found)
    return (mu_r, mu_f) if any(found) else None


def variation_names(tags: Sequence[WeightTag]) -> dict[int, str]:
    """The scale and PDF weights by position: mur2_muf1, pdf0, pdf1..., or else their ids.

    Only the first PDF set gets numbered names, since members of different sets do not combine.
    """
    names: dict[int, str] = {}
    taken: set[str] = set()
    members = _pdf_members(tags)
    for position, tag in enumerate(tags):
        text = _description(tag)
        factors = scale_factors(text)
        if position in members:
            name = f"pdf{members[position]}"
        elif factors and not _OTHER_SCALE.search(text):
            name = scale_name(*factors)
        elif factors or _PDF.search(text) or re.search("scale|pdf", tag.group, re.IGNORECASE):
            name = tag.id
        else:
            continue
        if not tag.sets_parameters:
            names[position] = tag.id if name in taken else name
            taken.add(name)
    return names


def pdf_errors(tags: Sequence[WeightTag]) -> str:
    """How the header says that the members of the first PDF set combine; empty if it does not."""
    combine = next((tags[position].combine for position in _pdf_members(tags)), "")
    kinds = {"replicas": "replicas", "gaussian": "replicas", "symmhessian": "symmhessian"}
    return (kinds | {"hessian": "hessian"}).get(combine.partition("+")[0], "")


def _description(tag: WeightTag) -> str:
    return f"{tag.attributes} {tag.body} {tag.id}"


def _pdf_members(tags: Sequence[WeightTag]) -> dict[int, int]:
    """Position and member number in the first group that runs through several PDF members."""
    groups: dict[str, dict[int, int]] = {}
    for position, tag in enumerate(tags):
        text = _description(tag)
        if (member := _PDF.search(text)) and scale_factors(text) in (None, (1.0, 1.0)):
            groups.setdefault(tag.group, {})[position] = int(member[1])
    for members in groups.values():
        if len(set(members.values())) > 2:
            # LHAPDF numbers a set's members from a round id, which is the central one.
            first = min(members.values())
            start = 1 if first % 10 == 1 else 0
            return {position: member - first + start for position, member in members.items()}
    return {}
