import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import treelevel as tl
from treelevel.events import reading
from treelevel.events.analysis import analysis_parts, read_data

# The ZH events stand in for the background too.
pytestmark = pytest.mark.filterwarnings("ignore:.*events are in several samples")
SIGMA = 0.037907
ANALYSIS = """
selection = "pt > 30"
[objects]
z = "leptons[0] + leptons[1]"
[features]
pt = "z.pt"
[channels.high]
selection = "pt > 100"
[channels.low]
selection = "pt <= 100"
control = true
[systematics]
lumi = 1.02
[samples.zh]
files = ["zh_*.lhe"]
[samples.zh.systematics]
slope = { up = "1 + pt / 1000", down = "1 - pt / 1000" }
scale = { up = { objects = { leptons = "leptons * 1.1" } }, down = { files = "zh_1.lhe" } }
[samples.other]
files = "other.lhe"
cross_section_pb = 2
weight = "0.5"
[samples.other.systematics]
lumi = { up = 1.03, down = 0.98 }
"""


@pytest.fixture
def halves(zh, write):
    parts = zh.events[:100], zh.events[100:]
    return [write(f"zh_{i}.lhe", replace(zh, events=part).text) for i, part in enumerate(parts, 1)]


@pytest.fixture
def toml(zh, halves, write):
    write("other.lhe", zh.with_weights(["ctG_1p0", "ctG_2p0"], zh.nominal[:, None] * [3, 7]).text)
    return write("analysis.toml", ANALYSIS)


def test_files_of_one_process_are_averaged(halves, zh_sample, assert_same, write):
    assert_same(tl.read_events(halves), zh_sample, 1e-12)
    with pytest.warns(tl.TreelevelWarning, match="read once"):
        copy = write("copy.lhe", halves[0].read_bytes())
        assert tl.read_events([halves[0], copy]).sigma_sm_pb == pytest.approx(SIGMA)


def test_workers_change_nothing(halves, zh_sample, assert_same, monkeypatch):
    monkeypatch.setattr(reading, "_WORTH_PROCESSES", 0)
    with ThreadPoolExecutor(2) as pool:
        for sample in (tl.read_events(halves, executor=pool), tl.read_events(halves, n_jobs=2)):
            assert_same(sample, zh_sample, 1e-12)
            assert sample.features.equals(zh_sample.features)


def test_different_processes_are_refused(zh, zh_file, write):
    for text, message in [
        (zh.text.replace("generate p p > z h", "generate p p > z a"), "process 'p p > z a"),
        (zh.text.replace("6.500000e+03", "6.800000e+03"), "beams"),
        (zh.text.replace("\n25 1 ", "\n22 1 "), "photons in 100%"),
        (zh.with_weights(zh.ids[:2], zh.weights[:, :2]).text, "coefficients"),
    ]:
        with pytest.raises(tl.InputError, match=f"b.lhe: is a different process.*{message}"):
            tl.read_events([zh_file, write("b.lhe", text)])
    small, large = ({"x": np.arange(400) + k / 4, "weight": np.full(400, k)} for k in (1, 3))
    with pytest.raises(tl.InputError, match="1200 pb, but"):
        tl.read_events([small, large])
    assert tl.read_events([small, large], normalization="total").sigma_sm_pb == 1600


def test_an_analysis(toml, zh_sample):
    analysis = tl.read_analysis(toml)
    pt = zh_sample.features["pt_h1"].to_numpy()
    high, low = np.mean(pt > 100), np.mean((pt > 30) & (pt <= 100))
    rates = {(s.name, s.channel): s.sigma_sm_pb for s in analysis.samples}
    assert rates == pytest.approx(
        {
            ("zh", "high"): SIGMA * high,
            ("zh", "low"): SIGMA * low,
            ("other", "high"): high,
            ("other", "low"): low,
        }
    )
    assert analysis.coefficients == ["cHW", "cHWtil", "cHq3", "ctG"]
    assert analysis.nuisances == ["lumi", "scale", "slope"]
    assert analysis.combined().weights.at({"ctG": 1}).sum() == pytest.approx((SIGMA + 3) * high)

    zh, other = analysis.channels["high"]
    assert zh.varied("lumi", "down").sigma_sm_pb == pytest.approx(SIGMA * high / 1.02)
    assert other.varied("lumi", "up").sigma_sm_pb == pytest.approx(1.03 * high)
    np.testing.assert_allclose(zh.systematics["slope"].up, 1 + pt[pt > 100] / 1000)
    raised = zh.varied("scale", "up")
    np.testing.assert_allclose(raised.features["pt"], 1.1 * pt[1.1 * pt > 100])
    assert set(zh.event_ids) < set(raised.event_ids)
    assert zh.varied("scale", "down").sigma_sm_pb == pytest.approx(SIGMA * np.mean(pt[:100] > 100))
    cut = zh.where(lambda sample: sample.features["pt"] < 150)
    assert cut.varied("scale", "up").features["pt"].max() < 150


def test_parts_add_up_to_the_training_sample(toml, assert_same):
    parts = [pickle.loads(pickle.dumps(part))() for part in analysis_parts(toml)]
    assert len(parts) == 3
    assert_same(tl.Analysis(parts).combined(), tl.read_analysis(toml).combined(), 1e-12)


def test_observed_events_need_no_weights(toml, write):
    analysis = tl.read_analysis(toml, extra_features={"half": "pt / 2"})
    data = read_data(write("data.csv", "half,pt\n10,20\n25,50\n60,120\n70,140\n"), analysis)
    assert data["high"].features.to_numpy().tolist() == [[120, 60], [140, 70]]
    assert data["low"].weights.sm.tolist() == [1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pt <= 100", "pt <= 120", "'high' and 'low' overlap"),
        ("pt <= 100", "pt < 0", "no simulated event passes channel 'low'"),
        (
            "cross_section_pb",
            "cross_section",
            r"\[samples.other\] .* did you mean 'cross_section_pb'",
        ),
        ("= 2\n", '= "2"\n', "must be a positive number"),
        ("zh_*", "wh_*", "no such file"),
        ("lumi = 1.02", "lumi = 0.02", "1.1 for 10%"),
        (", down = 0.98", "", "both up and down"),
        ("control = true", 'control = "yes"', "true or false"),
        ("[samples.zh]", "[[samples.zh]]", r"as a table \[samples.NAME\]"),
        ('weight = "0.5"', 'channels = ["mid"]', "no channel 'mid'"),
        ('weight = "0.5"', 'weight = "log(50 - pt)"', r"other.lhe, event \d+: .* not finite"),
        ("z.pt", "z.ptt", "feature pt = 'z.ptt'"),
        ("[objects]", "[objects", "not valid TOML"),
    ],
)
def test_bad_analysis_files(old, new, message, toml):
    toml.write_text(ANALYSIS.replace(old, new))
    with pytest.raises(tl.InputError, match=message):
        tl.read_analysis(toml)


def test_theory_weights_become_nuisance_parameters(zh, write):
    rng = np.random.default_rng(0)
    replicas = 1 + 0.03 * rng.normal(size=(300, 2)) @ rng.normal(size=(2, 20))
    scales = {"s1": "muR=2 muF=1", "s2": "muR=0.5 muF=1"}
    header = "".join(f"<weight id='{i}'>{text}</weight>" for i, text in scales.items())
    header += "<weightgroup name='set' combine='replicas'>"
    header += (
        "".join(f"<weight id='{i}' PDF='{247000 + i}'/>" for i in range(21)) + "</weightgroup>"
    )
    factors = np.column_stack([np.full(300, 0.9), np.full(300, 1.2), np.ones(300), replicas])
    events = zh.with_weights([*scales, *range(21)], factors * zh.nominal[:, None], header)
    sample = tl.read_events(write("a.lhe", events.text), theory=["scale", "pdf"])
    assert list(sample.systematics) == ["mu_r", "pdf_1", "pdf_2"]
    assert sample.varied("mu_r", "down").sigma_sm_pb == pytest.approx(1.2 * SIGMA)
    spread = np.hypot(*(sample.systematics[name].up - 1 for name in ("pdf_1", "pdf_2")))
    np.testing.assert_allclose(spread, replicas.std(axis=1, ddof=1), rtol=1e-3)


def test_inspect(run_cli, zh_file, zh_sample, toml):
    summary = json.loads(run_cli("eft", "inspect", zh_file, "--json").out)
    assert (summary["n_events"], summary["coefficients"]) == (300, ["cHW", "cHWtil", "cHq3"])
    linear = zh_sample.weights.monomials[:, 0] / zh_sample.weights.sm
    assert summary["terms"]["cHW"] == pytest.approx(linear.mean())
    assert summary["term_errors"]["cHW"] == pytest.approx(linear.std() / 300**0.5, rel=1e-4)
    options = ["--order", 1, "--feature", "x=higgs[0].pt", "--select", "x>=50", "--k-factor", 2]
    text = run_cli("eft", "inspect", zh_file, *options, "--smear", "higgs=0.1").out
    assert "selected of 300" in text and "cHW*cHW" not in text
    assert "Sample other, channel low (control region)" in run_cli("eft", "inspect", toml).out
    failure = run_cli("eft", "inspect", toml, "--card", "card.dat")
    assert failure.status == 2 and "[samples.NAME]" in failure.err


def test_inspect_lists_open_terms(run_cli, reference_data):
    path = reference_data / "eft/dy1j.lhe.gz"
    summary = json.loads(run_cli("eft", "inspect", path, "--json").out)
    assert len(summary["open_terms"]) == 22 * 23 // 2 and "cuG" not in summary["coefficients"]
    assert any("cuG_0p1" in problem for problem in summary["problems"])
    with pytest.raises(tl.InputError, match="--order 1"):
        tl.read_events(path)
