import json
import re
from dataclasses import replace

import awkward as ak
import numpy as np
import pytest

import treelevel as tl
from treelevel.events import expressions
from treelevel.events.objects import Objects
from treelevel.events.reading import event_features
from treelevel.events.stamps import definitions_of

pytestmark = pytest.mark.filterwarnings("ignore:no event of the")

# Two, no and three jets, not ordered by pT.
JETS = {
    "pt": [[20, 50], [], [40, 10, 35]],
    "eta": [[1, -1], [], [0, 2, 3]],
    "tag": [[1, 0], [], [0, 0, 1]],
}
SMALL = {f"Jet_{name}": values for name, values in JETS.items()} | {
    "Jet_phi": JETS["eta"],
    "a b": [1, 2, 3],
}
NAN = np.nan


def values_of(expression, events=SMALL):
    return event_features(events, {"features": {"x": expression}})["x"].to_numpy()


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("jets[0].pt", [50, NAN, 40]),
        ("Jet.pt[0] + Jet_pt[1]", [70, NAN, 50]),
        ("jets[2].tag", [NAN, NAN, 0]),
        ("jets[99].pt", [NAN, NAN, NAN]),
        ("count(jets[not jets.pt > 30])", [1, 0, 1]),
        ("count(~(jets.pt > 30) | (jets.tag == 1))", [1, 0, 2]),
        ("jets[jets.tag == 1][0].eta", [1, NAN, 3]),
        ("sum(jets[:2].pt)", [70, 0, 75]),
        ("sum(jets[1:].pt)", [20, 0, 45]),
        ("max(jets.pt) - min(jets.pt)", [30, NAN, 30]),
        ("sort(jets, jets.eta)[0].pt", [20, NAN, 35]),
        ("all(jets.pt > 15) + 2 * any(jets.pt > 45)", [3, 1, 0]),
        ("30 < jets[0].pt < 45", [0, 0, 1]),
        ("jets[0].pt != 50", [0, 0, 1]),
        ("not jets[0].pt > 45", [0, 1, 1]),
        ("(jets * 1.1)[0].pt + (2 * jets)[1].tag", [56, NAN, 45]),
        ("count(jets[deltaR(jets, jets[0]) > 1])", [1, 0, 2]),
        ("where(count(jets) > 2, jets[2], jets[0]).pt", [50, NAN, 10]),
        ("join(jets[1], jets[0])[0].pt", [50, NAN, 40]),
        ("-column('a b') ** 2 % 5 + cos(pi)", [3, 0, 0]),
    ],
)
def test_expressions(expression, expected):
    np.testing.assert_allclose(values_of(expression), expected)


def test_kinematics_agree_with_vector(need):
    p = np.random.default_rng(0).normal(size=(2, 4, 50)) * 100
    p[:, 3] = np.sqrt((p**2).sum(axis=1))
    a, b = (need("vector").array(dict(zip(("px", "py", "pz", "E"), v, strict=True))) for v in p)
    attributes = ["pt", "eta", "phi", "mass", "rapidity", "p", "theta", "costheta", "mt", "et"]
    expected = {f"(a + b).{name}": getattr(a + b, name) for name in attributes}
    methods = ["deltaphi", "deltaeta", "deltaR", "dot"]
    expected |= {f"a.{name}(b)": getattr(a, name)(b) for name in methods}
    expected |= {f"a.boostCM_of(b).{k}": getattr(a.boostCM_of(b), k) for k in ("px", "pz", "E")}
    expected["cos_angle(a, b)"] = np.cos(a.deltaangle(b))
    for text, value in expected.items():
        found = expressions.evaluate(text, {"a": Objects(p[0]), "b": Objects(p[1])}.get)
        np.testing.assert_allclose(found, value, rtol=1e-9, err_msg=text)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("__import__('os')", "unknown function"),
        ("jets.__class__", "no attribute"),
        ("(1).real", "no attribute"),
        ("[x for x in jets]", "not allowed"),
        ("lambda: 1", "not allowed"),
        ("'text'", "not allowed"),
        ("jets[0].pt ^ 2", r"\*\*"),
        ("jets[0].pt > 1 & 2 < 3", "bind before"),
        ("1 && 2", "write and"),
        ("sqrt(1, jets.pt)", "1 argument"),
        ("deltaR(jets[0])", "missing"),
        ("jets[-1].pt", "index"),
        ("jets[0]", r"such as \.pt"),
        ("jets.pt", "several numbers"),
        ("jest[0].pt", "did you mean jets"),
        ("count(deltaR(jets[jets.pt != 20], jets) > 1)", "cannot be paired"),
        ("1+" * 2000, "limit"),
        ("-" * 1990 + "1", "nested|invalid"),
    ],
)
def test_refused_expressions(expression, message):
    with pytest.raises(tl.InputError, match=message):
        values_of(expression)


def test_fuzzed_expressions_are_evaluated_or_refused():
    rng = np.random.default_rng(0)
    forms = ["{}.pt", "{}.tag", "{}[0]", "{}[1:]", "{}[{}]", "(-{})", "(not {})", "({} and {})"]
    forms += [f"({{}} {operator} {{}})" for operator in ("+", "*", "/", "**", "<", "|")]
    forms += [
        f"{name}({', '.join(['{}'] * n)})" for name in expressions.FUNCTIONS for n in range(1, 5)
    ]

    def expression(depth):
        if not depth or rng.random() < 0.3:
            return rng.choice(
                ["jets", "Jet", "jets[0]", "jets.pt", "met", "9e99", "0", "jets[0].pt"]
            )
        form = forms[rng.integers(14 if rng.random() < 0.5 else len(forms))]
        return form.format(*(expression(depth - 1) for _ in range(form.count("{}"))))

    events, accepted = ak.Array(SMALL), 0
    for _ in range(1200):
        try:
            accepted += values_of(expression(2), events).shape == (3,)
        except tl.InputError as error:
            assert "feature x" in str(error)
    assert accepted > 50


def transformed(zh, change):
    """The events with `change` applied to the 13 numbers of each particle."""

    def line(match):
        return " ".join(f"{x:.12g}" for x in change(np.array(match[0].split(), float)))

    return replace(zh, events=[re.sub(r"(?m)^(\S+ ){12}\S+$", line, e) for e in zh.events]).text


def signs(px, py, pz):
    return lambda row: row * np.array([1] * 6 + [px, py, pz] + [1] * 4)


def as_vbf(row):
    """Leptons become a u and a b quark."""
    return np.r_[(2 if row[0] > 0 else 5) if abs(row[0]) in (11, 13) else row[0], row[1:]]


@pytest.mark.parametrize("final_state", [lambda row: row, as_vbf])
def test_default_features_are_the_measurable_ones(final_state, zh, write):
    def features(change):
        return tl.read_events(
            write("a.lhe", transformed(zh, lambda r: change(final_state(r))))
        ).features

    def hide_truth(row):
        row[0], row[12] = (21 if abs(row[0]) < 6 else row[0]), 9
        return row if row[1] == 1 else np.r_[row[:6], np.ones(7)]

    plain = features(lambda row: row)
    assert plain.equals(features(hide_truth))
    np.testing.assert_allclose(features(signs(1, -1, -1)), plain, atol=1e-6)  # swap the beams
    mirrored = features(signs(1, -1, 1))
    odd = {name for name in plain if not np.allclose(mirrored[name], plain[name], atol=1e-6)}
    assert odd in ({"phi_l", "f_lt1_odd", "f_lt2_odd", "f_tt_odd"}, {"dphi_jj", "pt_cross_jj"})
    np.testing.assert_allclose(mirrored[list(odd)], -plain[list(odd)], atol=1e-6)


def test_decay_angles_undo_the_boosts(need):
    vector = need("vector")
    big_theta, theta, phi = 0.7, 2.1, -1.2
    z = vector.obj(px=0, py=0, pz=200, mass=91)
    lepton = vector.obj(pt=45.5 * np.sin(theta), theta=theta, phi=phi, mass=0).boost_p4(z)
    lab = [v.rotateY(big_theta).rotateZ(0.4).boostZ(beta=0.6) for v in (lepton, z)]
    lab.append(vector.obj(px=0, py=0, pz=0, mass=460).boostZ(beta=0.6))
    names = {
        n: Objects(np.array([[v.px], [v.py], [v.pz], [v.E]]))
        for n, v in zip("lzs", lab, strict=True)
    }
    texts = (
        "beam_frame(z, s).theta",
        "helicity_frame(l, z, s).theta",
        "helicity_frame(l, z, s).phi",
    )
    found = [expressions.evaluate(text, names.get)[0] for text in texts]
    assert found == pytest.approx([big_theta, theta, phi])


def test_default_names_serve_in_any_expression(zh, zh_file, zh_sample, write):
    sample = tl.read_events(zh_file, features=["f_tt_odd", "ll.pt"], selection="pt_ll > 100")
    expected = zh_sample.features.query("pt_h1 > 100")[["f_tt_odd", "pt_h1"]]
    np.testing.assert_allclose(sample.features, expected, rtol=1e-6)
    with pytest.warns(tl.TreelevelWarning, match="no event of .*a.lhe has pt_l1"):
        event_features(write("a.lhe", transformed(zh, as_vbf)), zh_sample.feature_definitions)


def test_definitions_travel_only_with_unchanged_features(zh_sample):
    frame, ids = zh_sample.features, zh_sample.event_ids
    rows = np.arange(300)[::-3]
    subset = frame.iloc[rows][["phi_l", "m_all"]].astype("f4")
    assert definitions_of(subset, ids[rows]) == zh_sample.feature_definitions
    for changed in (frame / 100, frame.assign(phi_l=frame["phi_l"].abs()), frame.assign(new=1)):
        with pytest.warns(tl.TreelevelWarning, match="is not as it was read"):
            assert definitions_of(changed, ids) is None


def test_smearing(zh, zh_all, write):
    path, features = write("a.lhe", zh_all.text), ["higgs[0].pt", "leptons[0].pt", "met.pt"]
    exact = tl.read_events(path, features=features)
    smeared = tl.read_events(path, features=features, smearing={"higgs": 0.1})
    higgs, lepton, _ = (smeared.features / exact.features).to_numpy().T
    assert (higgs.mean(), higgs.std()) == pytest.approx((1, 0.1), abs=0.005)
    assert np.all(lepton == 1)
    np.testing.assert_allclose(
        smeared.features["met.pt"], abs(higgs - 1) * exact.features["higgs[0].pt"], atol=1e-6
    )
    assert np.array_equal(smeared.event_ids, exact.event_ids)
    again = event_features(write("b.lhe", zh.text), smeared.feature_definitions)
    assert again.equals(smeared.features[:300])
    with pytest.raises(tl.InputError, match=r"0\.1 for 10%"):
        tl.read_events(path, smearing={"jets": 10})


def test_stored_definitions_give_one_row_per_event(zh_file, zh_sample):
    objects = {"z": "leptons[0] + leptons[1]"}
    sample = tl.read_events(zh_file, objects=objects, features={"pt": "z.pt"}, selection="pt > 100")
    passing = (zh_sample.features["pt_h1"] > 100).to_numpy()
    assert sample.sigma_sm_pb == pytest.approx(zh_sample.weights.sm[passing].sum())
    frame = event_features(zh_file, json.loads(json.dumps(sample.feature_definitions)))
    assert frame["selected"].tolist() == passing.tolist()
    np.testing.assert_allclose(frame["pt"], zh_sample.features["pt_h1"])
    with pytest.raises(tl.InputError, match="but the model has"):
        tl.read_events(zh_file, definitions=sample.feature_definitions, features={"pt": "z.eta"})
    with pytest.raises(tl.InputError, match="no event passes"):
        tl.read_events(zh_file, selection="m_all < 0")
