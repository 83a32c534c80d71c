import json
from importlib import resources

import numpy as np
import pytest

import treelevel as tl

EVENTS = str(resources.files("treelevel") / "data" / "zh_smeft.lhe.gz")
QUICK = ("--toys", 200, "--contour", "none", "--no-report")


@pytest.fixture(scope="module")
def sample():
    return tl.read_events(EVENTS)


def trained(sample, folder, n_folds):
    path = folder / f"{n_folds}.tlm"
    tree = tl.BoostedInformationTree(10, 3, 0.3, leaves="constant", n_folds=n_folds)
    tree.fit(sample.features, sample.weights).save(path)
    return path


@pytest.fixture(scope="module")
def model(sample, tmp_path_factory):
    return trained(sample, tmp_path_factory.mktemp("model"), 2)


def read(folder, name="limits.json"):
    return json.loads((folder / name).read_text())


def test_blind_limits_with_their_report(run_cli, model, tmp_path):
    options = ("--toys", 200, "--coefficients", "cHW,cHq3", "--energy-cuts", "500", "--pyhf")
    result = run_cli("eft", "limits", model, EVENTS, "--lumi", 10, "-o", tmp_path, *options)
    assert result.status == 0, result.err
    limits = read(tmp_path)
    assert list(limits) == ["cHW", "cHq3"]
    entry = limits["cHq3"]
    assert not [key for key in entry if "observed" in key]
    ((low, high),) = entry["expected_95"]
    assert len(entry["rate_only_95"]) == 2
    assert entry["rate_only_95"][1][0] < low < 0 < high
    assert entry["energy_cuts"][0]["expected_95"][-1][1] > high
    assert read(tmp_path, "analysis.json")["cross_fitted"]
    plots = {path.stem for path in (tmp_path / "plots").glob("*.pdf")}
    assert plots >= {"scans", "contours", "energy_cuts", "calibration", "training"}
    assert len(read(tmp_path, "pyhf/cHW.patchset.json")["patches"]) > 10


def test_observed_limits_find_an_injected_signal(run_cli, sample, model, tmp_path):
    counts = np.random.default_rng(0).poisson(1e4 * sample.weights.at({"cHW": 0.5}))
    sample.features.iloc[np.repeat(np.arange(len(sample)), counts)].to_csv(tmp_path / "data.csv")
    options = ("--data", tmp_path / "data.csv", "--coefficients", "cHW", *QUICK)
    result = run_cli("eft", "limits", model, EVENTS, "--lumi", 10, "-o", tmp_path, *options)
    assert result.status == 0, result.err
    low, high = read(tmp_path)["cHW"]["observed_95"][-1]
    assert 0 < low < 0.5 < high


def test_training_events_never_set_limits(run_cli, sample, tmp_path):
    model = trained(sample[:500], tmp_path, 1)
    result = run_cli("eft", "limits", model, EVENTS, "--lumi", 10, "-o", tmp_path, *QUICK)
    assert result.status == 2
    assert "trained without folds" in result.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--lumi", -1), "luminosity"),
        (("--lumi", 1, "--statistic", "bayes"), "statistic is one of"),
        (("--lumi", 1, "--bins", "1,2"), "exactly one feature"),
        (("--lumi", 1, "--bin-in", "m_all", "--bins", "0,1,2"), "bin 1 of channel"),
        (("--lumi", 1, "--contour", "cHW,cX"), "unknown coefficient 'cX'"),
        (("--lumi", 1, "--energy-cuts", "1"), "no simulated event"),
    ],
)
def test_bad_options_are_named(run_cli, model, tmp_path, options, message):
    result = run_cli("eft", "limits", model, EVENTS, "-o", tmp_path, *options)
    assert result.status == 2
    assert message in result.err
    assert not (tmp_path / "limits.json").exists()
