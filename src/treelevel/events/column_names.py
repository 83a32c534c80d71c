"""What the name of a column says about it."""

import re

# A stored hash comes in halves, which survive a table of floats.
HASH_COLUMNS = ("hash_high", "hash_low")
EVENT_NUMBERS = (
    "run",
    "luminosityblock",
    "lumi",
    "event",
    "event_number",
    "eventnumber",
    "event_id",
)
# How Wilson coefficients begin, unlike cosTheta and other words with a c: cHW, ctG, cQq13.
COEFFICIENT_NAME = r"c(?!os|hi|ut|Tag|Theta|Jet)[a-z]{0,2}[A-Z]"

_WEIGHT = re.compile(
    rf"weight|wgt|^w\d*$|(^|_)wt(_|$)|(?-i:^w_{COEFFICIENT_NAME})|_(lin|quad)$|"
    r"^eft[_ ]|^n?p_c|^n?eftfit|^n?wcnames|xsec|cross_?section",
    re.IGNORECASE,
)
_BOOKKEEPING = re.compile(
    rf"{'|'.join((*HASH_COLUMNS, *EVENT_NUMBERS))}|selected|index|entry|unnamed.*|"
    r"run_?(number|num|id)|lumi_?(block|section)|(event|evt)_?(id|nr|num|index)?|"
    r"label|target|class|process|is_?(signal|sig|bkg|background)|(process|sample)_?id|dsid",
    re.IGNORECASE,
)
# What only a generator knows, as words of a name in lower case with _ between them.
_TRUTH_WORDS = (
    "gen|generator|true|mc|parton|particle_level|mother|nu|neutrino|spin|pdg_?id|bjorken|"
    "alpha_?(s|qcd|qed)|(?<!deep_)(hadron|parton)?flavou?r|(?<!cos_)helicity(?!_angle)"
)
_TRUTH = re.compile(
    r"^(pid|id_[12]|aqcdup|aqedup|scalup|idprup)$|^((n_?)?lhe|htxs|stxs)|"
    rf"(^|_)(truth|gen(p|eta|mass|met|jet)|({_TRUTH_WORDS})(_|$))"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


def may_be_feature(name: str) -> bool:
    """Whether nothing in a name suggests a weight, bookkeeping, a label or generator truth."""
    words = "_".join(_WORD.findall(name)).lower()
    return not (_WEIGHT.search(name) or _BOOKKEEPING.fullmatch(name) or _TRUTH.search(words))
