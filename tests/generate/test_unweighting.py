from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import treelevel as tl
from treelevel.errors import InputError
from treelevel.generate import Cuts, EventGenerator, envelope, generate_events

EDGES = [0, 230, 260, 300, 400, 1000]


def largest_pull(file, amplitude, edges=EDGES):
    """Between the events' √ŝ spectrum and integrals of the amplitude over each bin."""
    weights = file.weights / len(file.weights)
    sums, squares = (np.histogram(file.sqrt_s, edges, weights=w)[0] for w in (weights, weights**2))
    bins = (Cuts(*limits) for limits in pairwise(edges))
    expected = [
        EventGenerator(amplitude, cuts=c, precision=2e-3).cross_section().value for c in bins
    ]
    return max(abs(sums - expected) / np.sqrt(squares))


def test_weights_above_the_assumed_maximum_are_kept(toy, read_lhe, tmp_path, monkeypatch):
    amplitude = toy(lambda s, c: np.ones_like(s))
    fit = envelope.Envelope.fit

    def too_low_at_high_energy(*arguments):
        good = fit(*arguments)
        half = len(good.heights) // 2
        return replace(good, heights=np.append(good.heights[:half], good.heights[half:] / 4))

    with monkeypatch.context() as patch:
        patch.setattr(envelope.Envelope, "fit", too_low_at_high_energy)
        run = generate_events(amplitude, tmp_path / "a.lhe", 8000, precision=2e-3)
    file = read_lhe(tmp_path / "a.lhe")
    assert run.n_overweight == (file.weights > file.weights.min()).sum() > 1000
    assert run.largest_weight == pytest.approx(file.weights.max() / file.weights.min())
    assert largest_pull(file, amplitude) < 3.5


def test_an_amplitude_that_changes_sign_gives_signed_events(toy, read_lhe, tmp_path):
    amplitude = toy(lambda s, c: 280 - s)
    run = generate_events(amplitude, tmp_path / "a.lhe", 8000, precision=2e-3)
    file = read_lhe(tmp_path / "a.lhe")
    assert (np.sign(file.weights) == np.sign(280 - file.sqrt_s)).all()
    assert file.init.initInfo.weightingStrategy == -4
    assert run.n_negative == (file.weights < 0).sum()
    assert largest_pull(file, amplitude) < 3.5


def test_the_exact_stage_mends_a_model_that_vanishes_and_has_the_wrong_sign(
    toy, read_lhe, tmp_path
):
    exact = toy(lambda s, c: np.ones_like(s))
    poor = toy(lambda s, c: np.where(s < 260, -1.0, 1.0) * (s < 400))
    run = generate_events(poor, tmp_path / "a.lhe", 4000, exact=exact, precision=2e-3)
    assert run.n_negative == 0
    truth = EventGenerator(exact, precision=2e-3).cross_section()
    assert abs(run.cross_section.value - truth.value) < 4 * np.hypot(
        run.cross_section.error, truth.error
    )
    assert largest_pull(read_lhe(tmp_path / "a.lhe"), exact) < 3.5


def test_the_exact_stage_removes_the_bias_of_a_poor_gg_to_zz_surrogate(
    hadronic, read_lhe, tmp_path
):
    exact = tl.amplitudes.ggzz()
    X = np.random.default_rng(0).uniform([183, -0.99], [3000, 0.99], (300, 2))
    distorted = exact(X) * (X[:, 0] / 300) * (1.3 - X[:, 1] ** 2)
    poor = tl.Surrogate(method="trees", process="ggzz", tolerance=0.1).fit(X, distorted)
    edges = [0, 200, 250, 346, 3000]
    for use_exact in (False, True):
        run = generate_events(poor, tmp_path / "a.lhe", 6000, exact=use_exact, precision=2e-3)
        pull = largest_pull(read_lhe(tmp_path / "a.lhe"), "ggzz", edges)
        assert pull < 3.5 if use_exact else pull > 10
    assert abs(run.cross_section.value - 1.4504) < 3.5 * run.cross_section.error < 0.03


def test_the_exact_stage_does_not_depend_on_where_it_runs(toy, tmp_path):
    model, settings = toy(lambda s, c: np.ones_like(s)), {"precision": 0.01}
    settings["exact"] = lambda X: 1 + X[:, 1] ** 2
    generate_events(model, tmp_path / "a.lhe", 500, n_jobs=1, **settings)
    with ThreadPoolExecutor(3) as pool:
        generate_events(model, tmp_path / "b.lhe", 500, executor=pool, **settings)
    assert (tmp_path / "a.lhe").read_bytes() == (tmp_path / "b.lhe").read_bytes()


def test_rare_failures_of_the_exact_amplitude_are_counted_and_many_are_refused(toy, tmp_path):
    def run(edge):
        exact = toy(lambda s, c: np.where(c > edge, np.nan, 1.0))
        model = toy(lambda s, c: np.ones_like(s))
        return generate_events(model, tmp_path / "a.lhe", 3000, exact=exact, precision=0.01)

    assert "failed and keep the model's value" in str(run(0.995))
    with pytest.raises(InputError, match="no finite value"):
        run(0.8)
    with pytest.raises(InputError, match="raised ZeroDivisionError"):
        generate_events("ggzz", tmp_path / "a.lhe", 10, exact=lambda X: 1 / 0, n_jobs=1)
