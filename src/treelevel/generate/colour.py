"""The leading-colour flows of a 2→2 process, as Les Houches tags."""

from collections.abc import Sequence
from itertools import permutations

from treelevel.errors import InputError
from treelevel.pdf import GLUON

#: The (colour, anticolour) tags of each particle, the two incoming ones first.
Flow = list[tuple[int, int]]

_FIRST_TAG = 501
_HEAVIEST_QUARK = 8


def colour_flows(initial: Sequence[int], final: Sequence[int], alpha_s_power: int) -> list[Flow]:
    """Every way to join colours to anticolours with the fewest closed rings of gluons.

    Particles other than quarks and gluons are taken to be colourless.
    """
    # An incoming particle counts as its outgoing antiparticle.
    outgoing = [pdg if pdg == GLUON else -pdg for pdg in initial] + list(final)
    sources, sinks = (
        [i for i, pdg in enumerate(outgoing) if pdg == GLUON or 0 < sign * pdg <= _HEAVIEST_QUARK]
        for sign in (1, -1)
    )
    joinings = [dict(zip(sources, order, strict=False)) for order in permutations(sinks)]
    joinings = [lines for lines in joinings if all(start != end for start, end in lines.items())]
    if len(sources) != len(sinks) or not joinings:
        raise InputError(f"the process {tuple(initial)} → {tuple(final)} does not conserve colour")
    fewest = min(map(_count_rings, joinings))
    joinings = [lines for lines in joinings if _count_rings(lines) == fewest]
    if len(sources) == 2 and GLUON not in outgoing:
        joinings = _four_quarks(joinings, outgoing, alpha_s_power)
    return [_tags(lines) for lines in joinings]


def _four_quarks(
    joinings: list[dict[int, int]], outgoing: list[int], alpha_s_power: int
) -> list[dict[int, int]]:
    """Colour follows the quark lines across a colourless boson, and a gluon swaps it.

    A line keeps its flavour in QCD, and else its generation. Where that leaves the lines open,
    both flows stay.
    """
    kind = [abs(pdg) if alpha_s_power else (abs(pdg) + 1) // 2 for pdg in outgoing]
    follows = [all(kind[start] == kind[end] for start, end in lines.items()) for lines in joinings]
    if sum(follows) != 1 or alpha_s_power not in (0, 2):
        return joinings
    return [joinings[follows.index(alpha_s_power == 0)]]


def _count_rings(lines: dict[int, int]) -> int:
    remaining, rings = dict(lines), 0
    while remaining:
        start, end = remaining.popitem()
        while end in remaining:
            end = remaining.pop(end)
        rings += end == start
    return rings


def _tags(lines: dict[int, int]) -> Flow:
    colour = {start: _FIRST_TAG + number for number, start in enumerate(lines)}
    anticolour = {end: colour[start] for start, end in lines.items()}
    tags = [(colour.get(particle, 0), anticolour.get(particle, 0)) for particle in range(4)]
    return [(second, first) for first, second in tags[:2]] + tags[2:]
