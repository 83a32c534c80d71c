"""Input that looks sound but could give a wrong result, checked against a closed form."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import treelevel as tl
from treelevel.events.analysis import read_data

pytestmark = pytest.mark.filterwarnings("error::treelevel.TreelevelWarning")

X = np.linspace(0.1, 1, 500)
SM = (1 + X) / 500
POINTS = {"cHW_0p5": 0.5, "cHW_m0p5": -0.5, "cHW_1p5": 1.5, "cHW_2p5": 2.5}


def table(unit=SM, points=POINTS, prefix="weight_", **more):
    """w(θ) = SM · (1 + θx)², with the points' weights in the given unit."""
    weights = {prefix + name: unit * (1 + value * X) ** 2 for name, value in points.items()}
    return pd.DataFrame({"x": X, "weight": SM, **weights, **more})


def assert_exact(sample):
    assert list(sample.features) == ["x"]
    assert sample.weights.terms == [("cHW",), ("cHW", "cHW")]
    np.testing.assert_allclose(sample.weights.sm, SM)
    np.testing.assert_allclose(sample.weights.monomials.T, [2 * X * SM, X**2 * SM])


def test_weights_stored_as_factors_on_the_nominal_one():
    assert_exact(tl.read_events(table(unit=1.0)))


def test_weights_in_other_units_than_the_nominal_one():
    with pytest.raises(tl.InputError, match=r"DataFrame: 'weight' sums to 1\.55.* 775.*same units"):
        tl.read_events(table(unit=500 * SM))
    assert_exact(tl.read_events(table(unit=500 * SM), normalization="mean"))


def test_the_analysts_weight_comes_before_the_generators():
    assert_exact(tl.read_events(table(genWeight=37.0)))
    terms = {"eft_cHW": 2 * X * SM, "eft_cHW__cHW": X**2 * SM}
    assert_exact(tl.read_events(table(points={}, genWeight=37.0, **terms)))


def test_unit_weights_hold_no_cross_section():
    unweighted = {"x": X, "genWeight": np.ones(500)}
    with pytest.warns(tl.TreelevelWarning, match="every weight is ±1"):
        tl.read_events(unweighted)
    assert tl.read_events(unweighted, cross_section_pb=3).sigma_sm_pb == pytest.approx(3)


@pytest.mark.parametrize("prefix, half", [("weight_", {}), ("w_", {}), ("", {"cHW_0p5": 0.5})])
def test_points_at_whole_numbers(prefix, half):
    points = {"cHW_1": 1, "cHW_m1": -1, "cHW_2": 2, **half}
    sample = tl.read_events(table(points=points, prefix=prefix))
    assert_exact(sample)
    assert len(sample.origin.points) == len(points)


def test_default_features_hold_no_weights_labels_or_truth():
    hidden = "w0 w1 wt evt_wt w_ctW cHW_lin label isSignal target mc_pt truthMET genpt nuPt id1 pid"
    hidden += " Generator_x1 jet1_genPt Jet1PartonFlavour HTXS_Higgs_pt nTrueInt ptTruth alphaS"
    visible = ["x1", "w_pt", "w_cosTheta_1", "cosTheta", "num_jets", "m_w", "mct", "generalized_kt"]
    visible += ["btagDeepFlavour", "cosHelicity", "nMuon", "genuine_tau"]
    sample = tl.read_events(table(**dict.fromkeys([*hidden.split(), *visible], X)))
    assert list(sample.features) == ["x", *visible]


@pytest.mark.parametrize("name", ["cHW_cHW", "cHW^2", "cHW_quad", "cHW_0p1", "SM"])
def test_misnamed_terms_are_no_new_coefficients(name):
    with pytest.raises(tl.InputError, match="names no term"):
        tl.read_events(table(points={}, eft_cHW=X, **{f"eft_{name}": X}))


def test_other_variations_are_no_coefficients(zh, write):
    ids = ["alphaS_0p117", "alphaS_0p119"]
    events = zh.with_weights(ids, np.outer(zh.nominal, [0.99, 1.01]))
    sample = tl.read_events(write("a.lhe", events.text))
    assert (sample.weights.terms, list(sample.variations)) == ([], ids)


def test_options_that_cannot_apply(zh_file):
    for options in ({"weight_column": "w"}, {"card": 3}):
        with pytest.raises(tl.InputError, match=r"no columns|must be a path"):
            tl.read_events(zh_file, **options)
    with pytest.raises(tl.InputError, match="list of dicts"):
        tl.PolynomialWeights.from_points(np.ones((2, 1)), np.ones((3, 2)))


def test_files_with_different_terms_are_not_averaged():
    linear = table(points={}, eft_cHW=2 * X * SM)
    with pytest.raises(tl.InputError, match=r"only one has cHW\*cHW"):
        tl.read_events([linear, linear.assign(eft_cHW__cHW=X)], normalization="sum")


def test_a_renamed_copy_is_read_once(zh, zh_file, zh_sample, write, assert_same):
    files = [zh_file, write("copy.lhe", zh.text), zh_file]
    with pytest.warns(tl.TreelevelWarning, match="given twice"):
        assert_same(
            tl.read_events(files, normalization="total"),
            tl.read_events(zh_file, normalization="total"),
        )
    with pytest.warns(tl.TreelevelWarning, match="given twice"):
        assert len(read_data(files, tl.Analysis([zh_sample]))["all"]) == len(zh_sample)


def test_files_that_share_events_are_refused(zh, zh_file, zh_sample, write):
    files = [zh_file, write("part.lhe", replace(zh, events=zh.events[:150:-1]).text)]
    for read in (
        tl.read_events,
        tl.BoostedInformationTree(n_trees=1).fit_files,
        lambda files: read_data(files, tl.Analysis([zh_sample])),
    ):
        with pytest.raises(tl.InputError, match=r"part\.lhe: holds events .* in .*zh\.lhe"):
            read(files)


@pytest.mark.parametrize("n_values", [3, 1000, 100_000])
def test_events_that_coincide_by_chance_are_kept(n_values):
    draws = np.random.default_rng(0).integers(n_values, size=(3, 6000))
    tables = [pd.DataFrame({"x": x, "weight": 0.1}) for x in draws]
    with pytest.warns(tl.TreelevelWarning, match="same id"):
        assert len(tl.read_events(tables, normalization="sum")) == draws.size


def test_events_in_two_samples(zh_file, write):
    sample = "[samples.{}]\nfiles = ['" + str(zh_file) + "']\nselection = '{}'\n"
    apart = sample.format("a", "pt_ll > 80") + sample.format("b", "pt_ll <= 80")
    tl.read_analysis(write("a.toml", apart))
    with pytest.warns(tl.TreelevelWarning, match="300 events are in several samples"):
        tl.read_analysis(write("a.toml", apart + sample.format("c", "1")))


def varied(write, zh_file, name, expression):
    return write(
        "a.toml",
        f"objects.z = 'leptons[0] + leptons[1]'\nfeatures.pt = 'z.pt'\n"
        f"samples.zh.files = ['{zh_file}']\n[systematics]\n"
        f"scale.up.objects.{name} = '{expression} * 1.1'\n"
        f"scale.down.objects.{name} = '{expression} * 0.9'\n",
    )


@pytest.mark.parametrize("expression", ["z", "sum(leptons)"])
def test_an_object_of_the_analysis_can_be_varied(expression, zh_file, write):
    (sample,) = tl.read_analysis(varied(write, zh_file, "z", expression)).samples
    np.testing.assert_allclose(sample.varied("scale", "up").features, 1.1 * sample.features)


def test_a_variation_that_changes_nothing(zh_file, write):
    with pytest.warns(tl.TreelevelWarning, match="'scale' changes no"):
        tl.read_analysis(varied(write, zh_file, "lepton", "leptons"))


def test_shorthands_follow_a_redefined_collection(zh_file, zh_sample):
    objects = {"before": "l1", "leptons": "leptons * 2"}
    sample = tl.read_events(zh_file, objects=objects, features={"pt": "l1.pt"})
    np.testing.assert_allclose(sample.features["pt"], 2 * zh_sample.features["pt_l1"])


def test_a_table_that_lacks_what_the_selection_needs(zh_file):
    sample = tl.read_events(zh_file, features=["m_all"], selection="pt_ll > 50")
    with pytest.raises(tl.InputError, match="unknown column or name 'pt_ll'"):
        tl.read_events(table(m_all=X), definitions=sample.feature_definitions)


def test_samples_from_arrays_are_checked():
    weights = tl.PolynomialWeights.from_monomials({(): SM})
    with pytest.raises(tl.InputError, match="must be a data frame"):
        tl.Sample(X[:, None], weights)
    for side in (X[:3], np.nan, [1.0] * 500):
        with pytest.raises(tl.InputError, match="systematic 'a'"):
            tl.Sample(pd.DataFrame({"x": X}), weights, systematics={"a": tl.Systematic(side, 1.0)})
