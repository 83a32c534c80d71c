"""The ZH events in each layout, with its rounding, must give the answer of the LHE file."""

import gc
import tracemalloc
from itertools import combinations_with_replacement

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot

import treelevel as tl
from treelevel.events import columnar, stores
from treelevel.events.analysis import analysis_parts
from treelevel.events.reading import event_features
from treelevel.events.root import write_root
from treelevel.events.writing import write_events

pytestmark = pytest.mark.filterwarnings("error::treelevel.TreelevelWarning")
NAMES = ["cHq3", "cHWtil", "cHW"]


def rounded(values, bits=14):
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa * 2 ** (bits + 1)) / 2 ** (bits + 1), exponent).astype("f4")


def jagged(matrix):
    return ak.from_regular(ak.from_numpy(np.ascontiguousarray(matrix)))


def final_state(zh):
    rows = np.array([particles[particles[:, 1] == 1] for particles in zh.particles])
    px, py, pz, _, mass = np.moveaxis(rows[..., 6:11], -1, 0)
    pt = np.hypot(px, py)
    columns = {"pt": pt, "eta": np.arcsinh(pz / pt), "phi": np.arctan2(py, px), "mass": mass}
    columns = {name: values.astype("f4") for name, values in columns.items()}
    return ak.zip(
        {k: jagged(v) for k, v in (columns | {"pdgId": rows[..., 0].astype("i4")}).items()}
    )


def write_trees(path, rntuple=False, **trees):
    with uproot.recreate(path) as file:
        for name, branches in trees.items():
            if rntuple:
                file.mkrntuple(name, branches)
            else:
                kinds = {key: ak.Array(value).type.content for key, value in branches.items()}
                file.mktree(name, kinds).extend(branches)
    return path


def nanoaod(zh, rows=slice(None), **more):
    branches = {
        "LHEPart": final_state(zh),
        "genWeight": np.ones(300, "f4"),
        "LHEWeight_originalXWGTUP": zh.nominal.astype("f4"),
        "LHEReweightingWeight": jagged(rounded(zh.weights / zh.nominal[:, None])),
    } | more
    runs = {"genEventCount": np.array([100, 200]), "genEventSumw": np.array([100.0, 200.0])}
    return {"Events": {name: values[rows] for name, values in branches.items()}, "Runs": runs}


def monomial(weights, term):
    return weights.monomials[:, weights.terms.index(tuple(sorted(term)))] if term else weights.sm


@pytest.fixture
def card(zh, write):
    return write("card.dat", zh.card)


@pytest.mark.parametrize("rntuple", [False, True])
def test_nanoaod(rntuple, zh, zh_sample, card, tmp_path, assert_same):
    sample = tl.read_events(write_trees(tmp_path / "a.root", rntuple, **nanoaod(zh)), card=card)
    assert_same(sample, zh_sample, 5e-3)
    np.testing.assert_allclose(sample.weights.totals()[1], zh_sample.weights.totals()[1], atol=1e-5)
    np.testing.assert_allclose(sample.features, zh_sample.features, rtol=1e-3, atol=1e-3)


def test_a_skim_keeps_its_normalisation(zh, card, tmp_path):
    path = write_trees(tmp_path / "a.root", **nanoaod(zh, slice(60)))
    assert tl.read_events(path, card=card).sigma_sm_pb == pytest.approx(0.037907 / 5, rel=1e-4)
    rescaled = tl.read_events([path], card=card, cross_section_pb=10, k_factor=1.5)
    assert rescaled.sigma_sm_pb == pytest.approx(3, rel=1e-4)


def test_nanoaod_weights_need_the_right_card(zh, card, write, tmp_path):
    path = write_trees(tmp_path / "a.root", **nanoaod(zh))
    with pytest.raises(tl.InputError, match=r"a\.root: LHEReweightingWeight holds 12 .*--card"):
        tl.read_events(path)
    assert tl.read_events(path, background=True).weights.terms == []
    with pytest.raises(tl.InputError, match=r"a\.root, event 1: .* 12 weights, but .* has 13"):
        tl.read_events(path, card=write("long.dat", zh.card + "launch\nset cHW 5\n"))
    with pytest.raises(tl.InputError, match="not a polynomial"):
        tl.read_events(path, card=write("wrong.dat", zh.card.replace("cHW 2.0", "cHW 2.1")))
    ratios = (zh.weights / zh.nominal[:, None]).tolist()
    ratios[77].pop()
    short = write_trees(tmp_path / "b.root", **nanoaod(zh, LHEReweightingWeight=ak.Array(ratios)))
    with pytest.raises(tl.InputError, match=r"b\.root, event 78: .* 11 weights, where 12"):
        tl.read_events(short, card=card)


def test_topcoffea(zh, zh_sample, tmp_path, assert_same):
    factors = [(), *((name,) for name in NAMES)]
    stored = [
        300 * monomial(zh_sample.weights, factors[i] + factors[j])
        for i in range(4)
        for j in range(i + 1)
    ]
    packed = [int.from_bytes(text, "big") for text in (b"cHq3", b"cHWt", b"-il", b"cHW")]
    trees = nanoaod(
        zh,
        EFTfitCoefficients=jagged(rounded(np.column_stack(stored))),
        WCnames=jagged(np.tile(np.array(packed, "i4"), (300, 1))),
    )
    assert_same(tl.read_events(write_trees(tmp_path / "a.root", **trees)), zh_sample, 4e-5)


@pytest.mark.parametrize("order", [2, 3])
def test_p_c_about_a_reference_point(order, zh, zh_sample, tmp_path, assert_same):
    origin = {"cHq3": 0.1, "cHWtil": -1.0, "cHW": 0.5}
    shifts = np.random.default_rng(0).normal(size=(40, 3))
    combinations = [c for k in range(order + 1) for c in combinations_with_replacement(range(3), k)]
    design = np.column_stack([shifts[:, list(c)].prod(axis=1) for c in combinations])
    points = [{n: origin[n] + d for n, d in zip(NAMES, row, strict=True)} for row in shifts]
    p_c = np.linalg.lstsq(design, [300 * zh_sample.weights.at(point) for point in points])[0].T
    events = {"pt_h": zh_sample.features["pt_h1"].to_numpy(), "p_C": jagged(p_c.astype("f4"))}
    path = write_trees(tmp_path / "a.root", Events=events)
    with pytest.raises(tl.InputError, match="does not name its coefficients"):
        tl.read_events(path)
    sample = tl.read_events(path, stored_coefficients=NAMES, generation_point=origin, order=2)
    assert_same(sample, zh_sample, 1e-5)
    assert list(sample.features) == ["pt_h"]


def test_delphes_after_merging(zh, zh_file, zh_sample, tmp_path, assert_same):
    kept, leptons = np.arange(300) % 3 > 0, final_state(zh)[:, :2]
    fields = {"PT": leptons.pt, "Eta": leptons.eta, "Phi": leptons.phi}
    weights = np.column_stack([zh.nominal, zh.weights]).astype("f4")
    events = {
        **{f"Muon.{name}": values for name, values in fields.items()},
        "Muon.Charge": -np.sign(leptons.pdgId),
        "Event.Number": jagged(np.arange(300)[:, None]),
        "Event.Weight": jagged(weights[:, :1]),
        "Event.CrossSection": jagged(np.full((300, 1), 0.037907 * 2 / 3, "f4")),
        "Weight.Weight": jagged(weights),
    }
    path = write_trees(tmp_path / "a.root", Delphes={k: v[kept] for k, v in events.items()})
    sample = tl.read_events(path, card=zh_file)
    assert_same(sample, zh_sample[kept], 1e-4)
    np.testing.assert_allclose(
        sample.features["m_all"], zh_sample.features["m_ll"][kept], rtol=1e-4
    )


@pytest.mark.parametrize("suffix", ["root", "parquet", "csv"])
def test_saved_samples_come_back(suffix, zh_sample, tmp_path, assert_same):
    write_events(tmp_path / f"a.{suffix}", zh_sample)
    sample = tl.read_events(tmp_path / f"a.{suffix}")
    assert_same(sample, zh_sample, 1e-14)
    assert np.array_equal(sample.event_ids, zh_sample.event_ids)
    np.testing.assert_allclose(sample.features, zh_sample.features)
    again = event_features(tmp_path / f"a.{suffix}", zh_sample.feature_definitions)
    np.testing.assert_allclose(again, zh_sample.features)


@pytest.fixture
def frame(zh, zh_sample):
    weights = {f"weight_{i}": w / 300 for i, w in zip(zh.ids, zh.weights.T, strict=True)}
    features = {"pt_1": zh_sample.features["pt_l1"], "m ll": zh_sample.features["m_ll"]}
    hidden = {"event": np.arange(300), "nu_pt": 1.0, "helicity": -1, "GenMET": 2.0}
    return pd.DataFrame({**features, **hidden, "weight": zh.nominal / 300, **weights})


@pytest.mark.parametrize("kind", ["frame", "dict", "awkward", "root", "parquet", "csv"])
def test_flat_tables(kind, frame, zh_sample, tmp_path, assert_same, monkeypatch):
    monkeypatch.setattr(columnar, "SPAN_ROWS", 130)
    monkeypatch.setattr(stores, "_OVERSIZE", 1.15)
    monkeypatch.setattr(columnar, "CHUNK_ROWS", 70)
    columns = {name: values.to_numpy() for name, values in frame.items()}
    write_root(tmp_path / "a.root", columns)
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=200)
    frame.to_csv(tmp_path / "a.csv")
    memory = {"frame": frame, "dict": columns, "awkward": ak.Array(columns)}
    sample = tl.read_events(memory.get(kind, tmp_path / f"a.{kind}"))
    assert_same(sample, zh_sample)
    assert list(sample.features) == ["pt_1", "m ll"]
    np.testing.assert_allclose(sample.features, frame[["pt_1", "m ll"]])


def test_nested_awkward_arrays(zh, zh_sample, card, tmp_path, assert_same):
    events = ak.Array({"particles": final_state(zh), "weight": zh.nominal, "weights": zh.weights})
    ak.to_parquet(events, tmp_path / "a.parquet")
    for source in (events, tmp_path / "a.parquet"):
        sample = tl.read_events(source, card=card, normalization="mean")
        assert_same(sample, zh_sample)
        np.testing.assert_allclose(sample.features, zh_sample.features, rtol=1e-3, atol=1e-3)


def test_headers_as_people_write_them(frame, zh_sample, tmp_path):
    frame.assign(Remarks="checked").rename(columns=str.upper).to_csv(tmp_path / "a.csv", sep=";")
    sample = tl.read_events(tmp_path / "a.csv")
    assert sample.weights.at({"CHW": 1}) == pytest.approx(zh_sample.weights.at({"cHW": 1}))
    assert any("no features" in note and "REMARKS" in note for note in sample.notes)
    with pytest.warns(tl.TreelevelWarning, match="weight cHq3 .* name no EFT point"):
        tl.read_events(frame.rename(columns=lambda name: name.replace("_", " ")))


def test_identity_survives_new_columns_and_a_new_normalisation(frame):
    frame = frame.drop(columns="event")
    first = tl.read_events(frame)
    changed = frame.assign(
        new=1.5, **{name: 4 * frame[name] for name in frame.filter(like="weight")}
    )
    again = tl.read_analysis(
        changed[::-1], definitions=first.feature_definitions, extra_features={"n": "new"}
    )
    assert np.array_equal(again.samples[0].event_ids[::-1], first.event_ids)
    assert len(set(first.event_ids)) == 300


def test_bad_tables(frame, write, tmp_path):
    holed = frame.copy()
    holed.iloc[9, -1] = np.nan
    write_root(tmp_path / "whole.root", frame)
    frame.to_parquet(tmp_path / "whole.parquet")
    cut = {s: (tmp_path / f"whole.{s}").read_bytes()[:-2000] for s in ("root", "parquet")}
    for events, message in [
        (holed, "event 10: the weight in weight_cHq3_m0p2.* is nan"),
        (frame[:0], "empty"),
        (frame[["pt_1"]], "no column of weights"),
        (frame.assign(weight="x"), "column 'weight' does not hold numbers"),
        (write("a.csv", "x,weight\n1,1\nabc,1\n"), r"a\.csv, line 3"),
        (write("a.root", cut["root"]), r"a\.root.*: cannot be read"),
        (write("a.parquet", cut["parquet"]), r"a\.parquet: cannot be read"),
        (tmp_path / "none.root", "no such file"),
        (np.ones((3, 3)), "no table of events"),
    ]:
        with pytest.raises(tl.InputError, match=message):
            tl.read_events(events)


def test_real_nanoaod(reference_data):
    path = reference_data / "eft/nanoaod_ttbar_no_eft.root"
    features = {"n": "count(Jet[Jet.btagDeepB > 0.5])", "met": "met.pt"}
    sample = tl.read_events(path, features=features, cross_section_pb=831, theory=["scale"])
    with uproot.open(path) as file:
        stored = file["Events"].arrays(["Jet_btagDeepB", "MET_pt", "LHEScaleWeight"])
    assert sample.features["n"].tolist() == ak.sum(stored.Jet_btagDeepB > 0.5, axis=1).tolist()
    np.testing.assert_allclose(sample.features["met"], stored.MET_pt, rtol=1e-6)
    np.testing.assert_allclose(sample.systematics["mu_r"].up, stored.LHEScaleWeight[:, 7])
    assert sample.sigma_sm_pb == pytest.approx(831)


@pytest.mark.parametrize("name", ["events.root", "events.parquet"])
def test_a_part_frees_its_columns_without_the_garbage_collector(tmp_path, zh_sample, name):
    tl.write_events(tmp_path / name, zh_sample[np.arange(20_000) % len(zh_sample)])
    (part,) = analysis_parts([tmp_path / name])
    size = part().features.to_numpy().nbytes
    gc.collect()
    gc.disable()
    tracemalloc.start()
    try:
        part()
        left, _ = tracemalloc.get_traced_memory()
        cycles = gc.collect()
    finally:
        tracemalloc.stop()
        gc.enable()
    # uproot's description of a file has cycles of its own.
    assert left < size / 2 if name.endswith(".root") else cycles == 0


@pytest.mark.parametrize("name", ["events.root", "events.parquet", "events.lhe"])
def test_a_part_can_be_read_from_another_working_folder(tmp_path, zh, zh_sample, name, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if name.endswith(".lhe"):
        (tmp_path / name).write_text(zh.text)
    else:
        tl.write_events(name, zh_sample)
    (part,) = analysis_parts([name])
    monkeypatch.chdir(tmp_path.parent)
    np.testing.assert_array_equal(part().event_ids, zh_sample.event_ids)
