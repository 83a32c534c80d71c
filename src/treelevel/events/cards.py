"""MadGraph's param cards, reweight cards and weight ids, each read on its own."""

import math
import re
from dataclasses import dataclass, field

from treelevel.errors import InputError

# A parameter is addressed as ("smeft", "7"), or by its name as ("", "cHW").
Address = tuple[str, str]
# The lowest and highest degree in the coefficients that a weight contains.
Degrees = tuple[int, int]
ALL_DEGREES: Degrees = (0, 99)

_SQUARED_ORDER = re.compile(r"\b(?:NP|DIM6)\^2\s*(==|<=|=)\s*(\d{1,2})\b", re.IGNORECASE)
_ID_VALUE = re.compile(r"[m-]?\d{1,20}(?:[p.]\d{0,30})?(?:e[m+-]?\d{1,2})?", re.IGNORECASE)
_ID_PREFIX = re.compile(r"^(?:eftrwgt|rwgt|rw)_?\d*(?:_|$)", re.IGNORECASE)
_ID_SUFFIX = re.compile(r"_(?:nlo|lo|tree)$", re.IGNORECASE)
# Ids such as alphaS_0p117 or Weight_1 look like points, but belong to other variations.
_NO_COEFFICIENT = re.compile(
    r"alpha_?s|hdamp|mass|mtop|width|weight|wgt|scale|(lha)?pdf|isr|fsr|qcut", re.IGNORECASE
)


@dataclass
class ParamCard:
    """The values in a param card, and the names that its comments give them."""

    values: dict[Address, float] = field(default_factory=dict)
    names: dict[Address, str] = field(default_factory=dict)


@dataclass
class Launch:
    """One reweighting point as a card or an LHE header states it: only what it sets."""

    name: str
    settings: dict[Address, float] = field(default_factory=dict)
    degrees: Degrees = ALL_DEGREES


def parse_number(text: str) -> float:
    """A finite number, also with Fortran's D exponent. Raises ValueError otherwise."""
    value = float(text.lower().replace("d", "e"))
    if not math.isfinite(value):
        raise ValueError(text)
    return value


def parse_param_card(text: str) -> ParamCard:
    """Read SLHA text. Where an entry occurs twice, the last one holds."""
    card, block = ParamCard(), ""
    for line in text.splitlines():
        content, _, comment = line.partition("#")
        words = content.lower().split()
        if len(words) < 2:
            continue
        if words[0] == "block":
            block = words[1]
            continue
        if words[0] == "decay":
            # Branching ratios follow, and belong to no block.
            block, address = "", ("decay", words[1])
        elif block:
            address = (block, " ".join(words[:-1]))
        else:
            continue
        try:
            card.values[address] = parse_number(words[-1])
        except ValueError:
            continue  # "auto" widths, and the text entries of information blocks
        if comment.split():
            card.names[address] = comment.split()[0]
    return card


def parse_reweight_card(text: str, where: str) -> list[Launch]:
    """The points of a reweight card in order. Unnamed ones get MadGraph's names, rwgt_1..."""
    launches: list[Launch] = []
    degrees = ALL_DEGREES
    for number, line in enumerate(text.splitlines(), 1):
        place = f"{where}, line {number}"
        words = line.partition("#")[0].split()
        command = words[0].lower() if words else "done"
        if command == "launch":
            named = re.search(r"--rwgt_name[=\s]+['\"]?([^\s'\"]+)", " ".join(words), re.IGNORECASE)
            launches.append(Launch(named[1] if named else f"rwgt_{len(launches) + 1}", {}, degrees))
        elif command == "change" and words[1:] and words[1].lower() == "process":
            added = "--add" in words and degrees != squared_order(" ".join(words))
            degrees = ALL_DEGREES if added else squared_order(" ".join(words))
        elif command == "set" and launches:
            launches[-1].settings.update(_setting(words, place))
        elif command == "set":
            raise InputError(f"{place}: 'set' comes before the first 'launch'")
        elif command not in ("change", "done"):
            raise InputError(
                f"{place}: expected launch, set, change or done, got {line.strip()[:60]!r}"
            )
    if not launches:
        raise InputError(f"{where}: has no 'launch' line, so it is no reweight card")
    return launches


def parse_weight_body(name: str, body: str) -> Launch:
    """The point that the text of a `<weight>` tag in an LHE header describes."""
    launch = Launch(name, degrees=squared_order(body))
    for line in body.splitlines():
        words = line.partition("#")[0].split()
        if words and words[0].lower() == "set":
            launch.settings.update(_setting(words, f"weight {name!r} of the header"))
    return launch


def squared_order(process: str) -> Degrees:
    """The degrees that a process keeps: `NP^2==1` is the interference alone."""
    match = _SQUARED_ORDER.search(process)
    if not match:
        return ALL_DEGREES
    # SMEFT@NLO counts each insertion as NP=2, and shows it in the amplitude's own order.
    step = 2 if re.search(r"\bNP\s*<?=\s*2\b", process) and int(match[2]) % 2 == 0 else 1
    degree = int(match[2]) // step
    return (degree if match[1] == "==" else 0, degree)


def plain_id(weight_id: str) -> str:
    """An id in the form in which it is compared with a card's names."""
    return _ID_SUFFIX.sub("", weight_id.strip()).lower()


def point_in_id(weight_id: str) -> dict[str, float] | None:
    """The point that an id such as `cHB_0p1_cHW_m0p1` spells out; None for an opaque id."""
    text = _ID_PREFIX.sub("", _ID_SUFFIX.sub("", weight_id.strip()))
    if text.lower() in ("sm", "sm_point"):
        return {}
    point: dict[str, float] = {}
    name: list[str] = []
    for word in text.split("_"):
        if name and _ID_VALUE.fullmatch(word):
            point["_".join(name)] = float(word.lower().replace("m", "-").replace("p", "."))
            name = []
        elif word.isidentifier():
            name.append(word)
        else:
            return None
    return None if name or (point and all(map(_NO_COEFFICIENT.fullmatch, point))) else point


def _setting(words: list[str], place: str) -> dict[Address, float]:
    arguments = " ".join(words[1:]).replace("=", " ").split()
    if arguments and arguments[0].lower() == "param_card":
        arguments = arguments[1:]
    if len(arguments) >= 2 and arguments[-1].lower().startswith("auto"):
        return {}  # a recomputed width, whose effect the residual shows
    try:
        *target, text = arguments
        value = parse_number(text.strip("'\""))
        if len(target) == 1 and target[0].strip("'\"").isidentifier():
            return {("", target[0].strip("'\"")): value}
        block, first, *rest = target
        return {(block.lower(), " ".join(str(int(index)) for index in (first, *rest))): value}
    except ValueError:
        raise InputError(
            f"{place}: expected 'set NAME NUMBER' or 'set BLOCK INDEX NUMBER', "
            f"got {' '.join(words)[:80]!r}"
        ) from None
