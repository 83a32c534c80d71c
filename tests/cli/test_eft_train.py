from importlib import resources

import numpy as np

import treelevel as tl

ZH = resources.files("treelevel") / "data" / "zh_smeft.lhe.gz"


def test_a_model_knows_its_features_and_its_events_under_any_name(run_cli, tmp_path):
    outcome = run_cli("eft", "train", ZH, "--trees", 20, "-o", tmp_path / "zh.tlm")
    assert outcome.status == 0
    assert "cHW*cHq3" in outcome.out
    assert [path.name for path in tmp_path.iterdir()] == ["zh.tlm"]

    (tmp_path / "renamed.lhe.gz").write_bytes(ZH.read_bytes())
    bit, sample = tl.load(tmp_path / "zh.tlm"), tl.read_events(tmp_path / "renamed.lhe.gz")
    assert bit.feature_definitions_ == sample.feature_definitions
    assert bit.training_.overlaps(sample.features, sample.event_ids)
    in_memory = tl.BoostedInformationTree(n_trees=20, n_folds=2).fit(
        sample.features, sample.weights
    )
    np.testing.assert_allclose(
        bit.predict_out_of_fold(sample.features, sample.event_ids),
        in_memory.predict_out_of_fold(sample.features, sample.event_ids),
        atol=1e-6,
    )


def test_open_terms_are_refused_unless_the_order_is_one(run_cli, reference_data, tmp_path):
    command = "eft", "train", reference_data / "eft" / "dy1j.lhe.gz", "-o", tmp_path / "dy.tlm"
    refused = run_cli(*command)
    assert refused.status == 2
    assert "--order 1" in refused.err
    assert run_cli(*command, "--order", 1, "--trees", 5).status == 0
    assert {len(term) for term in tl.load(tmp_path / "dy.tlm").terms_} == {1}


def test_options_of_the_tree_do_not_go_with_a_network(run_cli, tmp_path):
    outcome = run_cli(
        "eft", "train", ZH, "--estimator", "neural", "--depth", 3, "-o", tmp_path / "m"
    )
    assert outcome.status == 2
    assert "--depth" in outcome.err
