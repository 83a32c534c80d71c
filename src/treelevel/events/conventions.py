"""The ways in which experiments keep EFT weights in columns, and which one a file follows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations_with_replacement, count
from math import comb

import numpy as np

from treelevel import polynomial
from treelevel.errors import InputError, abridged
from treelevel.events import cards, points
from treelevel.events.branches import Columns
from treelevel.events.column_names import COEFFICIENT_NAME
from treelevel.events.layouts import Layout, Problem
from treelevel.events.lhe_header import WeightTag
from treelevel.events.options import ReadOptions
from treelevel.events.stores import Store
from treelevel.events.variations import scale_factors, scale_name

TERM_PREFIX = "eft_"
VARIATION_PREFIX = "weight_"
_RELATIVE_WEIGHTS = "LHEReweightingWeight"
_XWGTUP = "LHEWeight_originalXWGTUP"
# Nominal weights as generators give them, whose mean is the cross section, and as analysts do.
GENERATOR_WEIGHTS = ("genWeight", _XWGTUP, "Event_Weight", "eventinfo_weight", "XWGTUP")
_ANALYSIS_WEIGHTS = ("weight", "weights", "event_weight", "eventweight", "weight_nominal")
_SUSPECT = re.compile(rf"(?i:(weights?|wgt|eft)[\W_]+c)|w_{COEFFICIENT_NAME}")
_POLYNOMIAL_ARRAYS = ("EFTfitCoefficients", "p_C")
_UNNAMED_WEIGHTS = (_RELATIVE_WEIGHTS, "Rwgt_Weight", "Weight_Weight", "weights", "rwgt")


@dataclass(frozen=True)
class WeightColumns:
    """Where a file's weights are.

    Attributes:
        table: columns and their widths. Side by side, they make the table of stored weights.
        eft: the positions in that table of the layout's points or terms.
        variations: the positions of other weights.
        relative: whether the table holds factors on the nominal weight.
        factors: columns of factors on the nominal weight, with a name for each entry.
    """

    nominal: str | None = None
    table: Mapping[str, int] = field(default_factory=dict)
    eft: Sequence[int] = ()
    variations: Mapping[str, int] = field(default_factory=dict)
    relative: bool = False
    factors: Mapping[str, Sequence[str]] = field(default_factory=dict)


def find_weights(
    store: Store, first: Columns, options: ReadOptions
) -> tuple[WeightColumns, Layout]:
    """Recognise the convention from the columns' names and the `first` events."""
    found = WeightColumns(_nominal(store, first, options), factors=_nanoaod_factors(store, first))
    if options.background:
        return found, Layout()
    given = points.read_cards(options)
    for array in _POLYNOMIAL_ARRAYS:
        # A background in these formats stores the constant alone, or nothing.
        if (width := first.width(array)) > 1 or (width == 1 and array == "p_C"):
            names = _coefficient_names(array, first, given, options) if width > 1 else []
            layout = _stored_polynomial(array, names, width, options)
            return replace(found, table={array: width}, eft=range(width)), layout
    if any(name.lower().startswith(TERM_PREFIX) for name in store.names):
        return _term_columns(found, store.names)
    offset = 0
    fewest = 1 if options.card else 2  # without a card, one entry is a placeholder
    if array := next((name for name in _UNNAMED_WEIGHTS if first.width(name) >= fewest), ""):
        table = {array: first.width(array)}
        # Delphes copies its weights from HepMC, where the nominal one can come first.
        tags = points.positional_tags(table[array], array == "Weight_Weight", given, array, options)
        offset = table[array] - len(tags)
    else:
        table, tags = _named_columns(store.names, found.nominal, given)
    catalogue = points.catalogue(tags, given.header, given, options)
    found = replace(
        found,
        table=table,
        eft=[offset + position for position in catalogue.eft],
        variations={name: offset + position for name, position in catalogue.variations.items()},
        relative=_RELATIVE_WEIGHTS in table,
    )
    layout = catalogue.layout
    unused = [n for n in store.names if _SUSPECT.match(n) and n != found.nominal and n not in table]
    if unused and not layout.points:
        note = f"the columns {abridged(unused, 5)} name no EFT point or term, and are not used"
        layout = replace(layout, notes=[*layout.notes, Problem(note)])
    has_nominal = layout.has_nominal and (found.nominal is not None or found.relative)
    return found, replace(layout, has_nominal=has_nominal)


def weight_id(column: str) -> str | None:
    """The id of a column such as weight_cHW_0p1 or rwgt_3. A name like pt_1 is no weight."""
    bare = _bare(column)
    prefixed = bare != column.strip()
    decimal = re.search(r"(?i)\d[p.](\d|_|$)", bare) and (prefixed or bare.lower().startswith("c"))
    named = prefixed and re.match(COEFFICIENT_NAME, bare)
    spelled = cards.point_in_id(bare) is not None and (decimal or named or bare.lower() == "sm")
    numbered = re.match(r"(?i)(eftrwgt|rwgt|rw)_?\d", bare)
    theory = prefixed and re.match(r"(?i)(mur|pdf)_?\d", bare)
    return bare if spelled or numbered or theory else None


def _bare(column: str) -> str:
    return re.sub(r"(?i)^(weights?|wgt|w)_(?=.)", "", column.strip())


def _nominal(store: Store, first: Columns, options: ReadOptions) -> str | None:
    if options.weight_column is not None:
        if options.weight_column not in first.names:
            raise InputError(f"there is no column {options.weight_column!r} of weights")
        return options.weight_column
    candidates = [name for name in GENERATOR_WEIGHTS if name in first.names]
    # Where Pythia does not pass the LHE weight on, genWeight is ±1.
    if candidates[:2] == ["genWeight", _XWGTUP] and np.all(abs(first.numbers("genWeight")) == 1):
        del candidates[0]
    spelling = {name.strip().lower(): name for name in first.names}
    own = [spelling[name] for name in _ANALYSIS_WEIGHTS if name in spelling]
    # An analyst's weight includes the generator's. But Runs and these arrays are in its units.
    raw = not own or store.run_totals() or set(_POLYNOMIAL_ARRAYS) & set(first.names)
    candidates = candidates + own if raw else own + candidates
    candidates += [spelling["w"]] if "w" in spelling else []
    return next((name for name in candidates if first.width(name) <= 1), None)


def _nanoaod_factors(store: Store, first: Columns) -> dict[str, Sequence[str]]:
    factors: dict[str, Sequence[str]] = {}
    if width := first.width("LHEScaleWeight"):
        described = re.split(r"\[\d+\] is", store.description("LHEScaleWeight"))[1:]
        stated = [pair for text in described if (pair := scale_factors(text))]
        usual = [(r, f) for r in (0.5, 1, 2) for f in (0.5, 1, 2) if width == 9 or not r == f == 1]
        pairs = next((p for p in (stated, usual) if len(set(p)) == len(p) == width), [])
        names = [scale_name(*pair) for pair in pairs]
        factors["LHEScaleWeight"] = names or [f"scale{i}" for i in range(width)]
    if width := first.width("LHEPdfWeight"):
        # "LHA IDs 292201 - 292302": a set whose central member is left out.
        start = bool(re.search(r"IDs \d*1 ", store.description("LHEPdfWeight")))
        factors["LHEPdfWeight"] = [f"pdf{start + i}" for i in range(width)]
    return factors


def _named_columns(
    names: Sequence[str], nominal: str | None, given: points.Cards
) -> tuple[dict[str, int], list[WeightTag]]:
    known = {cards.plain_id(launch.name): WeightTag(launch.name) for launch in given.launches}
    known |= {cards.plain_id(tag.id): tag for tag in given.header.weights} if given.header else {}
    spelled = {name: set(cards.point_in_id(_bare(name)) or ()) for name in names}
    coefficients = {c for name in filter(weight_id, names) for c in spelled[name]}
    tags = {}
    for name in names:
        if name != nominal and cards.plain_id(_bare(name)) in known:
            tags[name] = known[cards.plain_id(_bare(name))]
        # Beside ctp_0p5, ctp_1 is a point too.
        elif weight_id(name) or (spelled[name] and spelled[name] <= coefficients):
            tags[name] = WeightTag(_bare(name))
    return dict.fromkeys(tags, 1), list(tags.values())


def _term_columns(found: WeightColumns, names: Sequence[str]) -> tuple[WeightColumns, Layout]:
    """The layout that `write_events` writes: weight, eft_cHW, eft_cHW__cHq3, weight_pdf1..."""
    columns = [name for name in names if name.lower().startswith(TERM_PREFIX)]
    if found.nominal is None:
        raise InputError(f"there is a column {columns[0]}, but no column 'weight' for the SM")
    labels = (name[len(TERM_PREFIX) :].replace("__", "*") for name in columns)
    terms = [(), *map(polynomial.as_term, labels)]
    coefficients = polynomial.coefficients_of(terms)
    for column, term in zip(columns, terms[1:], strict=True):
        if any(_is_misnamed(name, coefficients) for name in term):
            raise InputError(
                f"the column {column} names no term. Write 'weight' for the SM, eft_cHW and "
                "eft_cHW__cHW for terms, and weight_cHW_0p1 for the weight at a point"
            )
    if len(set(terms)) < len(terms):
        raise InputError(f"two {TERM_PREFIX} columns stand for the same term")
    others = [name for name in names if name.startswith(VARIATION_PREFIX) and weight_id(name)]
    return replace(
        found,
        table=dict.fromkeys([found.nominal, *columns, *others], 1),
        eft=range(len(terms)),
        variations={_bare(name): len(terms) + i for i, name in enumerate(others)},
    ), Layout(terms=terms)


def _is_misnamed(name: str, coefficients: Sequence[str]) -> bool:
    """Whether a would-be coefficient is rather the SM, a point, or a term such as cHW_cHW."""
    powers = {*coefficients, "lin", "linear", "int", "quad", "quadratic", "sq", "squared"}
    is_term = "_" in name and name.rpartition("_")[2] in powers
    is_point = bool(re.search(r"_m?\d+p\d*$", name))
    return not name.isidentifier() or name.lower() == "sm" or is_term or is_point


def _coefficient_names(
    array: str, first: Columns, given: points.Cards, options: ReadOptions
) -> list[str]:
    if options.stored_coefficients:
        return list(options.stored_coefficients)
    if array != "p_C" and (width := first.width("WCnames")):
        return _unpack_names(first.column("WCnames").values[:width])
    # The tools that write these arrays take the order from ids that list every coefficient.
    ids = [tag.id for tag in given.header.weights] if given.header else []
    spelled = [cards.point_in_id(i) or {} for i in (*ids, *(x.name for x in given.launches))]
    orders = {tuple(point) for point in spelled if point}
    if len(orders) == 1:
        return list(orders.pop())
    raise InputError(
        f"{array} does not name its coefficients; list them in their stored order "
        "(--stored-coefficients)"
    )


def _stored_polynomial(array: str, names: list[str], width: int, options: ReadOptions) -> Layout:
    order = next(k for k in count(1) if not names or comb(len(names) + k, k) >= width)
    if comb(len(names) + order, order) != width or (array != "p_C" and order != 2):
        raise InputError(
            f"event 1: {array} holds {width} numbers, which make no polynomial in the "
            f"{len(names)} coefficients {', '.join(names)}"
        )
    if array != "p_C":
        factors = [(), *((name,) for name in names)]
        pairs = (a + b for i, a in enumerate(factors) for b in factors[: i + 1])
        return Layout(terms=[polynomial.as_term(pair) for pair in pairs])
    polynomial.all_terms(names, order)  # refuses too many terms
    products = (t for k in range(order + 1) for t in combinations_with_replacement(names, k))
    layout = Layout(terms=[polynomial.as_term(product) for product in products])
    if names and options.generation_point is None:
        note = "p_C is taken to be expanded about the SM; give the generation point if it is not"
        return replace(layout, notes=[Problem(note)])
    origin = (options.generation_point or {}) if names else {}
    polynomial.require_known(origin, names)
    return replace(layout, generation_point=origin)


def _unpack_names(packed: np.ndarray) -> list[str]:
    """topcoffea keeps up to four characters in an integer; a leading - continues a name."""
    names: list[str] = []
    for number in packed:
        text = (int(number) % 2**32).to_bytes(4, "big").replace(b"\0", b"").decode("latin-1")
        if text.startswith("-") and names:
            names[-1] += text[1:]
        else:
            names.append(text)
    if not all(name.isidentifier() for name in names) or len(set(names)) < len(names):
        raise InputError(f"WCnames does not spell distinct names: {names}")
    return names
