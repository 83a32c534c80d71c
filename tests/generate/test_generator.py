import gzip
import re

import numpy as np
import pytest

import treelevel as tl
from treelevel.errors import InputError
from treelevel.generate import Cuts, EventGenerator, generate_events

# Gauss quadrature over OpenLoops: 13 TeV, NNPDF31_lo_as_0118 at m_Z, α_s = 0.118.
REFERENCE_PB = 1.4504
EDGES = [0, 190, 250, 346, 500, 1000, 3000]
BINS_PB = [0.10411, 0.73829, 0.41926, 0.14309, 0.043788, 0.0018487]

pytestmark = pytest.mark.usefixtures("hadronic")


def test_gg_to_zz_matches_the_reference_cross_section_and_its_bins(
    ggzz_generator, read_lhe, tmp_path
):
    run = ggzz_generator.write(tmp_path / "zz.lhe.gz", 20_000)
    file = read_lhe(tmp_path / "zz.lhe.gz")
    assert run.cross_section.value == pytest.approx(REFERENCE_PB, rel=1e-3)
    assert run.efficiency > 0.7
    assert len(file.weights) == 20_000
    assert file.weights.mean() == pytest.approx(file.init.procInfo[0].xSection, rel=1e-9)
    weights = file.weights / len(file.weights)
    sums, squares = (np.histogram(file.sqrt_s, EDGES, weights=w)[0] for w in (weights, weights**2))
    assert (abs(sums - BINS_PB) < 3 * np.sqrt(squares)).all()


def test_events_conserve_momentum_and_are_on_shell(toy, read_lhe, tmp_path):
    generate_events(toy(lambda s, c: 1 + c), tmp_path / "a.lhe", 2000, precision=0.01, energy=900)
    p = read_lhe(tmp_path / "a.lhe").p
    np.testing.assert_allclose(p[:, :2, :4].sum(axis=1), p[:, 2:, :4].sum(axis=1), atol=1e-7)
    np.testing.assert_allclose(np.linalg.norm(p[..., [0, 1, 2, 4]], axis=2), p[..., 3], rtol=1e-9)
    assert (p[:, 2:, 4] == [125, 90]).all()
    assert (p[:, :2, 3] <= 450).all()
    assert abs(np.exp(1j * np.arctan2(p[:, 2, 1], p[:, 2, 0])).mean()) < 0.07


def test_the_angle_is_measured_from_the_first_parton_on_either_side(toy, read_lhe, tmp_path):
    amplitude = toy(lambda s, c: 1.0 * (c > 0), initial=(2, -2))
    generate_events(amplitude, tmp_path / "a.lhe", 2000, precision=0.01)
    file = read_lhe(tmp_path / "a.lhe")
    quark_side = np.sign(file.ids[:, 0])
    assert (file.p[:, 0, 2] > 0).all()
    assert abs(quark_side.mean()) < 0.08
    assert (quark_side * (file.y[:, 0] - file.y[:, 1]) > 0).all()
    # Valence quarks carry more momentum than antiquarks.
    assert np.mean(quark_side * file.p[:, :2, 2].sum(axis=1) > 0) > 0.6


def test_the_same_seed_gives_the_same_file_for_any_number_of_workers(tmp_path):
    def content(name, **settings):
        generate_events("ggzz", tmp_path / name, 40_000, precision=0.01, **settings)
        return (tmp_path / name).read_bytes()

    first = content("a.lhe.gz", random_state=3, n_jobs=1)
    assert content("b.lhe.gz", random_state=3, n_jobs=3) == first
    assert content("c.lhe", random_state=3, n_jobs=2) == gzip.decompress(first)
    assert content("d.lhe", random_state=4)[-500:] != gzip.decompress(first)[-500:]


def test_jobs_without_a_seed_differ_and_can_be_repeated(run_cli, tmp_path, monkeypatch):
    monkeypatch.undo()

    def content(*seed):
        run_cli("generate", "ggzz", "-n", 5, *seed, "-o", tmp_path / "a.lhe")
        return (tmp_path / "a.lhe").read_text()

    first = content()
    assert content()[-500:] != first[-500:]
    assert content("--seed", re.search(r"seed: +(\d+)", first)[1]) == first


def test_a_dynamic_scale_sets_each_events_scale_and_coupling(read_lhe, tmp_path):
    settings = {"scale": "sqrt_s/2", "renormalization_scale": "2*HT", "precision": 0.01}
    generate_events("ggzz", tmp_path / "a.lhe", 200, **settings)
    file = read_lhe(tmp_path / "a.lhe")
    scale, alpha_s = np.transpose([(e.eventinfo.scale, e.eventinfo.aqcd) for e in file.events])
    np.testing.assert_allclose(scale, file.sqrt_s / 2, rtol=1e-9)
    np.testing.assert_allclose(alpha_s, tl.load_pdf().alpha_s(4 * np.hypot(91.1876, file.pt)))


def test_the_power_of_alpha_s_is_restored():
    low, high = (
        EventGenerator("ggzz", alpha_s=a, precision=0.01).cross_section() for a in (0.1, 0.2)
    )
    assert high.value / low.value == pytest.approx(4, rel=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cuts": Cuts(pt_min=0.5)}, "pt_min = 0.5 GeV reaches past the domain"),
        ({"cuts": Cuts(sqrt_s_max=2e4), "energy": 1e5}, "sqrt_s_max = 20000 GeV reaches past"),
        ({"cuts": Cuts(sqrt_s_min=500, sqrt_s_max=400)}, "no phase space"),
        ({"cuts": Cuts(mass_min=60)}, "off-shell model"),
        ({"energy": 150}, "no phase space"),
        ({"energy": -1}, "energy must be a positive number"),
        ({"scale": "mt"}, "a scale is a positive number"),
        ({"scale": "sqrt_s/0"}, "a scale is a positive number"),
        ({"scale": 1.0}, "leaves the grid"),
        ({"couplings": {"dkappa_t": 1}}, "polynomial in couplings"),
        ({"process": "gghh"}, "already has the process"),
        ({"quantity": "born"}, "one of m2"),
        ({"exact": "ggzz"}, "past the domain of the exact amplitude"),
        ({"exact": True, "exact_parameters": {"m_z": 95}}, "differs from the model in its masses"),
    ],
)
def test_bad_settings_are_refused_and_an_earlier_file_stays(tmp_path, settings, message):
    path = tmp_path / "a.lhe"
    path.write_text("earlier")
    with pytest.raises(InputError, match=message):
        generate_events("ggzz", path, 10, **settings)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_the_command_states_its_cuts_in_the_log_and_in_the_header(run_cli, tmp_path):
    outcome = run_cli(
        "generate", "ggzz", "--events", 10, "--alpha-s", 0.118, "-o", tmp_path / "a.lhe"
    )
    assert outcome.status == 0
    assert "13000 GeV, pT >= 1 GeV (the model's domain)" in outcome.out
    assert "GeV (the model's domain)" in (tmp_path / "a.lhe").read_text().split("</header>")[0]
    refusal = run_cli("generate", "ggzz", "-n", 10, "--pt-min", 0, "-o", tmp_path / "b.lhe")
    assert refusal.status == 2
    assert "starts at 1 GeV" in refusal.err


def flat_table(columns, low, high, **settings):
    X = np.random.default_rng(0).uniform(low, high, (60, 2))
    domain = dict(zip(columns, zip(low, high, strict=True), strict=True))
    model = tl.Surrogate(method="trees", domain=domain, **settings)
    return model.fit(dict(zip(columns, X.T, strict=True)), np.ones(len(X)))


def test_a_table_of_one_hemisphere_gives_the_whole_cross_section():
    half, whole = (
        EventGenerator(flat_table(["sqrt_s", "cos_theta"], [300, low], [900, 1]), process="gghh")
        for low in (0, -1)
    )
    assert half.cross_section().value == pytest.approx(whole.cross_section().value, rel=3e-3)


def test_cuts_are_held_against_the_angles_and_velocities_of_a_table():
    central = flat_table(["sqrt_s", "cos_theta"], [300, -0.9], [900, 0.9], process="gghh")
    assert "limits the angle" in EventGenerator(central).settings["cuts"]
    assert "angle" not in EventGenerator(central, cuts=Cuts(pt_min=200)).settings["cuts"]
    with pytest.raises(InputError, match="pt_min = 50 GeV reaches past the domain"):
        EventGenerator(central, cuts=Cuts(pt_min=50))
    columns = (("beta", "beta"), ("cos_theta", "cos_theta"))
    process = tl.amplitudes.load_process("gghh").with_phase_space(columns=columns)
    slow = flat_table(["beta", "cos_theta"], [0, -1], [0.6, 1], process=process)
    with pytest.raises(InputError, match=r"ends at 312\.5 GeV"):
        EventGenerator(slow, cuts=Cuts(sqrt_s_max=500))


def test_a_compression_that_is_not_written_is_refused(ggzz_generator, tmp_path):
    with pytest.raises(InputError, match="plain or gzipped"):
        ggzz_generator.write(tmp_path / "a.lhe.xz", 1)
