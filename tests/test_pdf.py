import shutil
from importlib import metadata

import numpy as np
import pytest

from treelevel.errors import InputError
from treelevel.pdf import DEFAULT_PDF, load_pdf

X = np.geomspace(1e-6, 1, 25)
SCALES = ([1.5, 2.0, 3.0, 4.5], [4.5, 10.0, 100.0, 1000.0, 20000.0])


def bilinear(x, q, flavour):
    """Splines reproduce this exactly. It jumps at the flavour threshold."""
    return (1 - np.log(x)) * (flavour + np.log(q))


def grid_text():
    lines = ["PdfType: central", "Format: lhagrid1", "---"]
    for jump, scales in enumerate(SCALES):
        lines += [" ".join(map(str, X)), " ".join(map(str, scales)), "2 0"]
        lines += [f"{bilinear(x, q, 2) + jump} {bilinear(x, q, 21)}" for x in X for q in scales]
        lines.append("---")
    return "\n".join(lines) + "\n"


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "Mine"
    folder.mkdir()
    for member in (0, 3):
        (folder / f"Mine_{member:04d}.dat").write_text(grid_text())
    (folder / "Mine.info").write_text(
        "SetIndex: 900\nAlphaS_Qs: [1, 4.5, 4.5,\n  100, 1e5]\n"
        "AlphaS_Vals: [0.4, 0.2, 0.21, 0.12, 0.06]\n"
    )
    return folder


def test_a_bilinear_function_is_reproduced_on_both_sides_of_a_threshold(folder):
    rng = np.random.default_rng(0)
    x = np.append(np.exp(rng.uniform(np.log(1e-6), 0, 500)), [1e-6, 1, 0.1])
    q = np.append(np.exp(rng.uniform(np.log(1.5), np.log(50), 500)), [1.5, 20000, 4.5])
    gluon, up = load_pdf(folder).xf([21, 2], x, q).T
    np.testing.assert_allclose(gluon, bilinear(x, q, 21), rtol=1e-12)
    np.testing.assert_allclose(up, bilinear(x, q, 2) + (q >= 4.5), rtol=1e-12)


def test_sets_are_found_by_name_member_folder_and_file(folder, monkeypatch):
    monkeypatch.setenv("LHAPDF_DATA_PATH", str(folder.parent))
    sources = ["Mine", "Mine/3", folder, f"{folder}/3", folder / "Mine_0003.dat"]
    assert [load_pdf(source).lhapdf_id for source in sources] == [900, 903, 900, 903, 903]
    with pytest.raises(InputError, match="no parton densities 'Mine/4'"):
        load_pdf("Mine/4")


def test_alpha_s_follows_the_table_of_the_set(folder):
    values = load_pdf(folder).alpha_s([np.sqrt(4.5), 4.5, 100])
    np.testing.assert_allclose(values, [0.3, 0.21, 0.12])


def test_alpha_s_runs_at_two_loops_without_a_table(folder):
    (folder / "Mine.info").write_text("AlphaS_MZ: 0.118\nAlphaS_OrderQCD: 1\n")
    q = np.array([10.0, 91.1876, 3000.0])
    low, alpha, high = load_pdf(folder).alpha_s(q * np.exp([[-1e-4], [0], [1e-4]]))
    a = alpha / (4 * np.pi)
    np.testing.assert_allclose((high - low) / 4e-4, -alpha * a * (23 / 3 + 116 / 3 * a), rtol=1e-6)
    assert alpha[1] == pytest.approx(0.118)


@pytest.mark.parametrize(
    ("flavour", "x", "q", "message"),
    [
        (21, 1e-7, 10, "x = 1e-07"),
        (21, 0.1, 1, "Q = 1 "),
        (21, np.nan, 9, "x = nan"),
        (5, 0.1, 9, "no parton 5"),
    ],
)
def test_nothing_is_extrapolated(folder, flavour, x, q, message):
    with pytest.raises(InputError, match=message):
        load_pdf(folder).xf([flavour], x, q)


@pytest.mark.parametrize(
    "damage",
    [
        lambda t: t[: len(t) // 2],
        lambda t: t.replace("\n2 0\n", "\n2 0 1\n"),
        lambda t: "",
        lambda t: t.replace("3.0", "x"),
    ],
)
def test_a_damaged_grid_is_refused(folder, damage):
    (folder / "Mine_0000.dat").write_text(damage(grid_text()))
    with pytest.raises(InputError, match=r"Mine_0000\.dat is not a valid LHAPDF grid"):
        load_pdf(folder)


@pytest.mark.parametrize("name", [DEFAULT_PDF, "NNPDF31_nnlo_as_0118_luxqed", "CT14qed_proton"])
def test_real_sets_carry_the_momentum_of_the_proton(need, name):
    need("pythia8mc")
    pdf = load_pdf(name)
    x = np.geomspace(1e-9, 1, 4000)
    momentum = np.trapezoid(x * pdf.xf(pdf.flavours, x, 100.0).sum(axis=1), np.log(x))
    assert momentum == pytest.approx(1, abs=3e-3)


def test_the_default_set_agrees_with_the_reader_in_pythia(need):
    pythia8 = need("pythia8mc")
    pythia = pythia8.Pythia("", False)
    for line in (
        "Print:quiet = on",
        "HardQCD:all = on",
        "PDF:pSet = 18",
        "PartonLevel:all = off",
        "PhaseSpace:pTHatMin = 30",
    ):
        pythia.readString(line)
    assert pythia.init()
    pdf = load_pdf(DEFAULT_PDF)
    assert pdf.alpha_s(91.1876) == pytest.approx(0.118)
    for _ in range(50):
        pythia.next()
        info = pythia.infoPython()
        ours = pdf.xf([info.id1pdf()], info.x1pdf(), info.QFac())
        assert ours[0] == pytest.approx(info.pdf1(), rel=2e-3)


def test_the_default_set_agrees_with_neopdf(need, tmp_path):
    need("pythia8mc")
    neopdf = need("neopdf")
    grid = next(f for f in metadata.files("pythia8mc") if f.name == f"{DEFAULT_PDF}_0000.dat")
    member = shutil.copy(grid.locate(), tmp_path)
    (tmp_path / f"{DEFAULT_PDF}.info").write_text(
        "SetDesc: a copy\nSetIndex: 315000\nNumMembers: 1\nFormat: lhagrid1\n"
        "Flavors: [-5, -4, -3, -2, -1, 21, 1, 2, 3, 4, 5]\n"
        "XMin: 1.0e-9\nXMax: 1.0\nQMin: 1.65\nQMax: 100000.0\n"
        "AlphaS_Qs: [1.65, 10.0, 100.0, 100000.0]\nAlphaS_Vals: [0.3, 0.2, 0.12, 0.06]\n"
    )
    oracle = neopdf.pdf.PDF.mkPDF_lhapdf_file(str(member))
    pdf = load_pdf(member)
    rng = np.random.default_rng(1)
    x, q = np.exp(rng.uniform([-20, 0.6], [-0.1, 11], (300, 2))).T
    expected = [
        [oracle.xfxQ2(f, a, b * b) for f in pdf.flavours] for a, b in zip(x, q, strict=True)
    ]
    np.testing.assert_allclose(pdf.xf(pdf.flavours, x, q), expected, rtol=1e-9, atol=1e-12)


def test_fixed_width_numbers_may_touch(tmp_path):
    (tmp_path / "a.dat").write_text(
        "---\n0.1 1\n2 3\n1 2\n" + "1.0e+002.5e-01\n1.0e+00-2.5e-01\n" * 2 + "---\n"
    )
    assert load_pdf(tmp_path / "a.dat").subgrids[0].xf[0].tolist() == [[1, 0.25], [1, -0.25]]
