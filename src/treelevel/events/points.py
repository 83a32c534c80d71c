"""Decide which stored weights are EFT points and where they lie: by header, card, or id."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from treelevel.errors import InputError, abridged
from treelevel.events import cards
from treelevel.events.cards import ALL_DEGREES, Launch, ParamCard
from treelevel.events.layouts import Layout, Problem
from treelevel.events.lhe_header import Header, WeightTag, read_header
from treelevel.events.morphing import check_size
from treelevel.events.options import ReadOptions
from treelevel.events.parameters import NEGLIGIBLE, Names
from treelevel.events.variations import pdf_errors, variation_names
from treelevel.files import PathLike, existing_file, read_text

# Ids give values with few digits: m0p936.
_ID_PRECISION = 0.02


@dataclass(frozen=True)
class Catalogue:
    """The meaning of each stored weight: `eft` are the positions of the layout's points."""

    layout: Layout
    eft: list[int]
    variations: dict[str, int]


@dataclass(frozen=True)
class Cards:
    """What the user's card and param card say."""

    launches: list[Launch]
    param_card: ParamCard
    header: Header | None  # if the card is an LHE file or a banner


def read_cards(options: ReadOptions) -> Cards:
    """Read `options.card` and `options.param_card`, either of which may be an LHE header."""
    launches, param_card, header = [], ParamCard(), None
    if options.card is not None and _is_header(options.card):
        header = read_header(existing_file(options.card))[0]
        param_card = header.param_card
    elif options.card is not None:
        launches = cards.parse_reweight_card(read_text(options.card), str(options.card))
    if (path := options.param_card) is not None:
        if _is_header(path):
            param_card = read_header(existing_file(path))[0].param_card
        else:
            param_card = cards.parse_param_card(read_text(path))
        if not param_card.values:
            raise InputError(f"{path}: holds no BLOCK of parameters, so it is no param card")
    return Cards(launches, param_card, header)


def catalogue(
    tags: Sequence[WeightTag], header: Header | None, given: Cards, options: ReadOptions
) -> Catalogue:
    """Sort the weights into EFT points and variations, and locate the points."""
    param_card = header.param_card if header and header.param_card.values else given.param_card
    theory = variation_names(tags)
    candidates = {i: tag for i, tag in enumerate(tags) if i not in theory}
    layout = Layout()
    eft: list[int] = []
    if not options.background:
        sources = {
            "the header": _from_header(candidates, param_card),
            "the card": _from_card(candidates, given.launches, options),
            "the ids": _from_ids(candidates),
        }
        layout, eft = _locate(sources, param_card, _generated_degrees(header), options)
        numbered = [t.id for t in candidates.values() if re.match(r"(?i)rw(gt)?_?\d", t.id)]
        if numbered and not eft and not any(tag.body for tag in candidates.values()):
            raise InputError(
                f"nothing says at which coefficients the weights {numbered[0]}... were computed; "
                "give the reweight card (--card)"
            )
    others = sorted(set(range(len(tags))) - set(eft))
    variations = {theory.get(i, tags[i].id): i for i in others}
    return Catalogue(replace(layout, pdf_errors=pdf_errors(tags)), eft, variations)


def positional_tags(
    count: int, nominal_may_lead: bool, given: Cards, column: str, options: ReadOptions
) -> list[WeightTag]:
    """Ids for the `count` weights of a column that has no names, or for all but its first."""
    if given.header:
        tags = given.header.weights
        theory = variation_names(tags)
        choices = [tags, [tag for i, tag in enumerate(tags) if i not in theory]]
    elif given.launches:
        tags = [WeightTag(launch.name) for launch in given.launches]
        choices = [tags, tags[1:]] if _is_dummy(given.launches[0]) else [tags]
    else:
        raise InputError(
            f"{column} holds {count} weights without names; give the reweight card or the LHE "
            "file that they came from (--card), or set background = true for its sample"
        )
    for length in (count, count - nominal_may_lead):
        if choice := next((choice for choice in choices if len(choice) == length), None):
            return choice
    raise InputError(
        f"event 1: {column} holds {count} weights, but the card {options.card} has {len(tags)}"
    )


def _locate(
    sources: Mapping[str, Mapping[int, Launch]],
    param_card: ParamCard,
    generated: cards.Degrees,
    options: ReadOptions,
) -> tuple[Layout, list[int]]:
    """The points of the first source that has any, checked against the other sources."""
    origin = next((name for name in sources if sources[name]), "the ids")
    launches = sources[origin]
    names = Names(param_card, [launch for found in sources.values() for launch in found.values()])
    names.learn(launches, sources["the ids"])
    varied = sorted({name for launch in launches.values() for name in names.settings(launch)})
    check_size(len(launches), len(varied))
    generation = names.generation_point(varied, options.generation_point)
    start = generation or dict.fromkeys(varied, 0.0)
    points = {i: start | names.settings(launch) for i, launch in launches.items()}
    # A parameter that no point moves, or that every point switches off, is no coefficient.
    off = [name for name in varied if not any(point[name] for point in points.values())]
    used = [n for n in varied if n not in off and any(p[n] != start[n] for p in points.values())]
    if not used:
        return Layout(), []
    notes = [f"the reweighting points come from {origin}"]
    for other, stated in sources.items():
        # An id can leave out a coefficient because it is unchanged, or because it is zero.
        bases, precision = ([start, {}], _ID_PRECISION) if other == "the ids" else ([start], 1e-5)
        if differing := [
            launches[i].name
            for i, launch in stated.items()
            if i in points
            if all(_differ(points[i], base | names.settings(launch), precision) for base in bases)
        ]:
            listed = abridged(differing, 16)
            notes.append(Problem(f"{origin} and {other} disagree about {listed}; the former holds"))
    notes += map(Problem, names.doubts(used, off, list(launches.values()), generation is not None))

    def degrees(i: int) -> cards.Degrees:
        stated = (found[i].degrees for found in sources.values() if i in found)
        return next((pair for pair in stated if pair != ALL_DEGREES), generated)

    return Layout(
        points=[{name: point[name] for name in used} for point in points.values()],
        degrees=[degrees(i) for i in points],
        generation_point=generation and {name: generation[name] for name in used},
        has_nominal=all(abs(start[name]) <= NEGLIGIBLE for name in off),
        nominal_degrees=generated,
        notes=notes,
    ), list(points)


def _is_header(path: PathLike) -> bool:
    with existing_file(path).open("rb") as stream:
        start = stream.read(4096)
    return start.startswith(b"\x1f\x8b") or bool(
        re.search(rb"(?m)^\W*<(LesHouches|header|init)", start)
    )


def _is_dummy(launch: Launch) -> bool:
    return not launch.settings or launch.name.lower().startswith("dummy")


def _from_header(tags: Mapping[int, WeightTag], param_card: ParamCard) -> dict[int, Launch]:
    launches = {i: cards.parse_weight_body(tag.id, tag.body) for i, tag in tags.items()}
    names = Names(param_card, [])
    setting = [i for i, launch in launches.items() if names.settings(launch)]
    groups = {tags[i].group for i in setting}

    def at_generation_point(i: int) -> bool:
        # MadGraph writes only what differs from the param card, whatever the id suggests.
        tag, launch = tags[i], launches[i]
        unchanged = not launch.settings and (not tag.body or launch.degrees != ALL_DEGREES)
        belongs = tag.group or cards.point_in_id(tag.id) is not None
        return unchanged and tag.group in groups and bool(belongs)

    chosen = {*setting, *filter(at_generation_point, launches)}
    return {i: launch for i, launch in launches.items() if i in chosen}


def _from_card(
    tags: Mapping[int, WeightTag], launches: Sequence[Launch], options: ReadOptions
) -> dict[int, Launch]:
    if not launches:
        return {}
    position = {cards.plain_id(tag.id): i for i, tag in tags.items()}
    names = [cards.plain_id(launch.name) for launch in launches]
    if _is_dummy(launches[0]) and names[0] not in position and len(tags) != len(launches):
        launches, names = launches[1:], names[1:]
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise InputError(f"{options.card}: names two points {twice!r}")
    listed = set(names)
    spare = [i for name, i in position.items() if name not in listed and re.match(r"rwgt_\d", name)]
    if listed <= set(position) and not spare:
        return {position[name]: launch for name, launch in zip(names, launches, strict=True)}
    if len(tags) != len(launches):
        raise InputError(
            f"event 1: has {len(tags)} reweighting weights, "
            f"but the card {options.card} has {len(launches)}"
        )
    return dict(zip(tags, launches, strict=True))


def _from_ids(tags: Mapping[int, WeightTag]) -> dict[int, Launch]:
    points = {i: cards.point_in_id(tag.id) for i, tag in tags.items()}
    names = {name for point in points.values() for name in point or ()}
    # "SM" is every coefficient at zero, wherever the events were generated.
    return {
        i: Launch(tags[i].id, {("", n): v for n, v in (point or dict.fromkeys(names, 0.0)).items()})
        for i, point in points.items()
        if point is not None and names
    }


def _generated_degrees(header: Header | None) -> cards.Degrees:
    orders = {cards.squared_order(process) for process in header.processes} if header else set()
    return orders.pop() if len(orders) == 1 else ALL_DEGREES


def _differ(point: Mapping[str, float], other: Mapping[str, float], precision: float) -> bool:
    pairs = [(point.get(name, 0.0), other.get(name, 0.0)) for name in {*point, *other}]
    return any(abs(a - b) > precision * max(abs(a), abs(b)) + 1e-12 for a, b in pairs)
