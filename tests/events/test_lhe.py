import gzip
import json
import re
import warnings
from dataclasses import replace

import numpy as np
import pytest

import treelevel as tl
from treelevel.events import lhe, lhe_header, lhe_records
from treelevel.polynomial import as_term

ODDITIES = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "double quotes": lambda text: text.replace("'", '"'),
    "no quotes": lambda text: re.sub(r"id='(\w+)'", r"id=\1", text),
    "spaces in tags": lambda text: re.sub(r"id='(\w+)'", r"id = ' \1 ' ", text),
    "fortran": lambda text: re.sub(r"(\d)e([+-]\d\d)", r"\1D\2", text),
    "three-digit exponents": lambda text: re.sub(r"(\d)e([+-])(\d\d) </", r"\1\g<2>0\3 </", text),
    "tabs": lambda text: re.sub(r"(\d) ([+-]\d)", "\\1\t\\2", text),
    "attributes": lambda text: text.replace("<event>", "  <event id='1' npLO=\" -1 > \">"),
    "xml comments": lambda text: text.replace("<event>", "<!-- <event> </event> -->\n<event>"),
    "comment in an event": lambda text: text.replace("<event>\n", "<event>\n<!-- x -->\n# y\n\n"),
    "hash comments": lambda text: text.replace("<rwgt>", "#aMCatNLO 1 2 3\n<rwgt>"),
    "weights on one line": lambda text: text.replace("</wgt>\n", "</wgt>"),
    "events on one line": lambda text: text.replace("</event>\n", "</event>"),
    "no final newline": lambda text: text.rstrip(),
    "trailer": lambda text: text + "# random seeds 1 2\n",
    "declaration": lambda text: '\ufeff<?xml version="1.0"?>\n' + text,
    "invalid header": lambda text: text.replace("<header>", "<header><a> & b < c é <b x=>"),
    "misordered tags": lambda text: text.replace(
        "</weightgroup>\n</initrwgt>", "</initrwgt></weightgroup>"
    ),
    "long blanks": lambda text: text.replace("</weight>", "mur" + " \n" * 50_000 + "</weight>", 1),
    "no group": lambda text: re.sub("</?weightgroup[^>]*>", "", text),
    "shuffled weights": lambda text: re.sub(r"<rwgt>\n(.*\n)(.*\n)", r"<rwgt>\n\2\1", text),
    "entities": lambda text: (
        '<!DOCTYPE x [<!ENTITY a "aa"><!ENTITY b SYSTEM "missing.txt">]>\n'
        + text.replace("<header>", "<header>&a;&b;")
    ),
}


def test_weights_match_a_plain_reading(zh, zh_sample):
    found = np.column_stack([zh_sample.weights.at(point) for point in zh.points])
    np.testing.assert_allclose(found * len(zh.events), zh.weights, atol=1e-6)
    assert zh_sample.sigma_sm_pb == pytest.approx(0.037907, rel=1e-6)


@pytest.mark.parametrize("oddity", ODDITIES)
def test_oddities_change_nothing(oddity, zh, zh_sample, write, assert_same, monkeypatch):
    monkeypatch.setattr(lhe, "BLOCK_BYTES", 50_021)
    text = ODDITIES[oddity](zh.text)
    assert text != zh.text
    sample = tl.read_events(write("odd.lhe", text))
    assert_same(sample, zh_sample, 1e-12)
    assert sample.features.equals(zh_sample.features)
    assert np.array_equal(sample.event_ids, zh_sample.event_ids)


@pytest.mark.parametrize("block", [97, 1000])
def test_blocks_may_end_anywhere(block, zh, write, monkeypatch):
    path = write(
        "a.lhe.gz",
        gzip.compress(ODDITIES["xml comments"](replace(zh, events=zh.events[:20]).text).encode()),
    )
    whole = tl.read_events(path, features=["visible.mass"])
    monkeypatch.setattr(lhe, "BLOCK_BYTES", block)
    monkeypatch.setattr(lhe, "_CHUNK_NUMBERS", 200)
    pieces = tl.read_events(path, features=["visible.mass"])
    assert pieces.features.equals(whole.features)
    np.testing.assert_allclose(pieces.weights.monomials, whole.weights.monomials, atol=1e-15)


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        (r"<wgt.*\n", "", "11 of 12 weights; weight 'cHq3_0p1_cHW_0p0_cHWtil_0p0' is missing"),
        (r"(?s)<rwgt>.*</rwgt>", "", "0 of 12 weights"),
        (r"(<wgt.*\n)", r"\1\1", "one weight twice"),
        (r"<rwgt>", "<rwgt><wgt id='new'> 1 </wgt>", "that the first event lacks"),
        (r"\S+ </wgt>", "NaN </wgt>", "not a finite number"),
        (r"\S+ </wgt>", "1e999 </wgt>", "not a finite number"),
        (r"\S+ </wgt>", "1,5 </wgt>", "not a finite number"),
        (r"\S+ </wgt>", "1 5 </wgt>", "not a finite number"),
        (r"\S+ </wgt>", "</wgt>", "not a finite number"),
        (r"25 1 .*\n", "", "particle line"),
        (r"(25 1 .*\n)", r"\1\1", "more particle lines"),
        (r"\n25 1 ", "\n25 ", "particle line"),
        (r"<event>\n\d", "<event>\n99999999", "1 to 1000 particles"),
        (r"</event>", "", "without </event>"),
        (r"<event>", "", "without <event>"),
        (r"<event>", "<eventgroup><event>", "eventgroup"),
    ],
)
def test_a_faulty_event_is_named(pattern, replacement, message, zh, write):
    events = list(zh.events)
    events[41] = re.sub(pattern, replacement, events[41], count=1)
    with pytest.raises(tl.InputError, match=f"bad.lhe, event 42: .*{message}"):
        tl.read_events(write("bad.lhe", replace(zh, events=events).text))


def test_a_weight_missing_from_the_first_event(zh, write):
    with pytest.raises(tl.InputError, match=r"event 1: .* is missing"):
        tl.read_events(write("a.lhe", re.sub(r"<wgt.*\n", "", zh.text, count=1)))


@pytest.mark.parametrize("extra", [0, 3, 30, 200, 900])
def test_truncated_text(extra, zh, write):
    text = zh.header + "".join(zh.events[:7]) + zh.events[7][:extra]
    with pytest.raises(tl.InputError, match=r"a\.lhe, event 8: .*truncated"):
        tl.read_events(write("a.lhe", text))


def test_other_damage(zh, write):
    packed = gzip.compress(zh.text.encode())
    for content, message in [
        (packed[: len(packed) // 2], r"event 1[45]\d: truncated"),
        (packed[:-8] + bytes(8), "damaged"),
        (b"", "no complete <init>"),
        (zh.header[:500], "no complete <init>"),
        (replace(zh, events=[]).text, "no events"),
        (zh.text * 2, "concatenated"),
    ]:
        with pytest.raises(tl.InputError, match=f"a.lhe.gz.*{message}"):
            tl.read_events(write("a.lhe.gz", content))


def test_stated_limits(zh, write, monkeypatch):
    monkeypatch.setattr(lhe_records, "MAX_EVENT_BYTES", 10**5)
    monkeypatch.setattr(lhe_header, "MAX_HEADER_BYTES", 2**20)
    with pytest.raises(tl.InputError, match=r"event 2: .*limit"):
        tl.read_events(write("a.lhe", zh.header + zh.events[0] + " " * 10**6))
    with pytest.raises(tl.InputError, match="no </init> within the limit"):
        tl.read_events(write("a.lhe", "<!-- <weight " * 200_000))
    monkeypatch.setattr(lhe_header, "_EXPANSION_ALLOWANCE", 2**20)
    repeated = zh.text + " " * 10**8
    with pytest.raises(tl.InputError, match="expands to over"):
        tl.read_events(write("a.lhe.gz", gzip.compress(repeated.encode(), 6)))


def test_fuzzed_files_are_read_or_refused(zh, write):
    rng = np.random.default_rng(0)
    original = replace(zh, events=zh.events[:3]).text.encode()
    insertions = [
        b"<",
        b">",
        b"'",
        b"#",
        b"\n",
        b"<!--",
        b"-->",
        b"\0",
        b"\xff",
        b"e999",
        b"-",
        b"9" * 30,
    ]
    refused = 0
    for _ in range(400):
        text = bytearray(original)
        for _ in range(rng.integers(1, 4)):
            at = rng.integers(len(text))
            text[at : at + rng.choice([0, 1, 40])] = insertions[rng.integers(len(insertions))]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", tl.TreelevelWarning)
                assert len(tl.read_events(write("a.lhe", bytes(text)), features=["met.pt"])) <= 3
        except tl.InputError as error:
            assert "a.lhe" in str(error)
            refused += 1
    assert 50 < refused < 400


@pytest.mark.parametrize(
    ("strategy", "convention", "weight"),
    [(-4, "sum", 1 / 300), (-4, "", 1 / 300), (-4, "", 1), (3, "", 17), (-4, "unity", 5)],
)
def test_every_normalisation_gives_the_cross_section(strategy, convention, weight, zh, write):
    text = zh.with_weights([], [[]] * 300).text.replace("247000 -4 1", f"247000 {strategy} 1")
    text = text.replace("average = event_norm", f"{convention} = event_norm" * bool(convention))
    text = text.replace(" 1 +3.7907000e-02 ", f" 1 {0.037907 * weight:e} ")
    assert tl.read_events(write("a.lhe", text)).sigma_sm_pb == pytest.approx(0.037907, rel=1e-5)


def test_reference_samples_match_a_separate_reader(reference_data):
    for name, expected in json.loads((reference_data / "eft/expected.json").read_text()).items():
        sample = tl.read_events(reference_data / "eft" / name, features=["visible.mass"])
        sigma, totals = sample.weights.totals()
        assert len(sample) == expected["n_events"]
        assert sigma == pytest.approx(expected["sigma_sm_pb"], rel=1e-9)
        terms = {as_term(label): value for label, value in expected["terms"].items()}
        assert dict(zip(sample.weights.terms, totals / sigma, strict=True)) == pytest.approx(terms)


@pytest.mark.filterwarnings("ignore")
def test_every_generator_agrees_with_pylhe(reference_data, need):
    pylhe = need("pylhe")
    paths = sorted((reference_data / "lhe").iterdir())
    assert len(paths) > 10
    for path in paths:
        events = list(pylhe.LHEFile.fromfile(path).events)
        names = {"pdg_id": "id", "status": "status", "px": "px", "py": "py", "pz": "pz", "E": "e"}
        width = max(len(event.particles) for event in events)
        features = [f"particles[{i}].{name}" for i in range(width) for name in names]
        sample = tl.read_events(path, features=features)
        expected = np.full((len(events), len(features)), np.nan)
        for row, event in zip(expected, events, strict=True):
            values = [getattr(p, name) for p in event.particles for name in names.values()]
            row[: len(values)] = values
        np.testing.assert_allclose(sample.features, expected, rtol=1e-15, err_msg=path.name)
        nominal = np.array([event.eventinfo.weight for event in events])
        np.testing.assert_allclose(sample.weights.sm / sample.sigma_sm_pb, nominal / nominal.sum())
        stored = np.array([list(event.weights.values()) for event in events])
        if stored.size:
            found = np.column_stack(list(sample.variations.values()))
            np.testing.assert_allclose(found, stored / nominal[:, None], rtol=1e-6)
        assert tl.read_events(path).features.shape[1] >= 4
