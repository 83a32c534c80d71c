"""The generator interfaces, on models whose values are known formulas."""

import ctypes
import subprocess
from ctypes import byref, c_double, c_int, c_long
from dataclasses import replace

import numpy as np
import pytest

import treelevel as tl
from treelevel.amplitudes.catalogue import ggzz_process, load_process
from treelevel.amplitudes.phase_space import PhaseSpace
from treelevel.amplitudes.process import Process
from treelevel.errors import InputError, TreelevelWarning
from treelevel.export import export_c
from treelevel.model import Model, Program
from treelevel.trees.forest import Forest, Leaf

M_Z, M_H = 91.1876, 125.0
TREE, LOOP, LOOP_INDUCED = 1, 11, 12

# Uneven in cos θ, between particles that all differ, so that every swap shows.
ZH = Process(
    "zh",
    (2, -2),
    (23, 25),
    PhaseSpace((M_Z, M_H), 1000.0, pt_min=5.0),
    parameters={"mass(6)": 172.5, "alpha": 0.0075},
    quantities=("born", "virtual"),
    virtual={"scale": 50.0},
)


def formula(process, function, names=("m2",)):
    """A surrogate that is exactly `function` of its columns."""
    domain = process.domain()
    n = len(domain.names)
    outputs = Program.trace(lambda *v: function(*v[:n]), n + 1)
    model = Model(domain, Program.select(n), Forest.from_trees([Leaf([0.0])], n), outputs, names)
    errors = {"outputs": {name: {"worst": 1e-7} for name in names}}
    return tl.Surrogate.from_model(model, process, errors)


def drell_yan(sqrt_s, cos_theta, mu=50.0, alpha_s=0.118):
    """A Born, and the quark form factor C_F (μ²/s)^ε (−2/ε² − 3/ε − 8 + π²) to order ε⁰."""
    born, log = sqrt_s * (2 + cos_theta), np.log(mu**2 / sqrt_s**2)
    series = [np.pi**2 - 8 - 3 * log - log**2, -3 - 2 * log, -2]
    return [born, *(alpha_s / (2 * np.pi) * 4 / 3 * born * term for term in series)]


def gluon_fusion(sqrt_s, cos_theta):
    return (1 + cos_theta**2) / sqrt_s


MODELS = {
    "zz": formula(ggzz_process(), gluon_fusion),
    "zh": formula(ZH, lambda *x: drell_yan(*x)[:2], ("born", "virtual")),
}


def doubles(values):
    return (c_double * np.size(values))(*np.ravel(values))


class Client:
    """Calls as a generator makes them."""

    def __init__(self, dll):
        self.dll = dll

    def register(self, process, kind):
        return self.dll.ol_register_process(process.encode(), kind)

    def set(self, key, value, imaginary=0.0):
        status = c_int()
        self.dll.OLP_SetParameter(key.encode(), doubles(value), doubles(imaginary), byref(status))
        return status.value

    def start(self, path, text=None):
        if text is not None:
            path.write_bytes(text.encode())
        status = c_int(-1)
        self.dll.OLP_Start(bytes(path), byref(status))
        return status.value

    def blha(self, label, p, mu=100.0):
        rval, accuracy = doubles([-7] * 4), c_double()
        self.dll.OLP_EvalSubProcess2(
            byref(c_int(label)), doubles(p), doubles(mu), rval, byref(accuracy)
        )
        return list(rval), accuracy.value

    def loop2(self, label, p):
        m2, accuracy = c_double(), c_double()
        self.dll.ol_evaluate_loop2(label, doubles(p), byref(m2), byref(accuracy))
        return m2.value


@pytest.fixture(scope="module")
def compiled(build):
    return build(MODELS, "olp")


@pytest.fixture
def client(compiled, tmp_path):
    """A copy of the library, and so fresh global state."""
    (tmp_path / "copy.so").write_bytes(compiled.path.read_bytes())
    return Client(ctypes.CDLL(str(tmp_path / "copy.so")))


def test_any_frame_and_alpha_s(client, momenta):
    rng = np.random.default_rng(0)
    label = client.register("g g -> Z Z", LOOP_INDUCED)
    for key in ("alphaS", "alphas", "alpha_s") * 10:
        sqrt_s, cos_theta, alpha_s = rng.uniform([190, -0.99, 0.05], [3000, 0.99, 0.2])
        assert client.set(key, alpha_s) == 1
        p = momenta(sqrt_s, cos_theta, M_Z, M_Z, rng)
        expected = gluon_fusion(sqrt_s, cos_theta) * (alpha_s / 0.118) ** 2
        assert client.loop2(label, p) == pytest.approx(expected, rel=1e-11)
        # OpenLoops writes one number, so a caller may have room for no more.
        assert client.blha(label, p) == ([client.loop2(label, p), -7, -7, -7], pytest.approx(1e-7))
        assert np.isfinite(client.loop2(label, momenta(3000, cos_theta, M_Z, M_Z, rng)))


@pytest.mark.parametrize(
    ("process", "order"),
    [
        ("2 -2 -> 23 25", [0, 1, 2, 3]),
        ("-2 2 -> 23 25", [1, 0, 2, 3]),
        ("u u~ -> H Z", [0, 1, 3, 2]),
        ("-2 2->25 23", [1, 0, 3, 2]),
    ],
)
def test_virtual_correction_of_quarks_in_every_order(client, momenta, process, order):
    label = client.register(process, LOOP)
    p = momenta(400, 0.3, M_Z, M_H, np.random.default_rng(1))[order]
    client.set("alphas", 0.1)
    client.set("mu", 333.0)
    expected = drell_yan(400, 0.3, mu=333.0, alpha_s=0.1)
    np.testing.assert_allclose(client.blha(label, p, 333.0)[0], expected[::-1], rtol=1e-11)
    born, loop = doubles(0), doubles([0] * 3)
    client.dll.ol_evaluate_loop(label, doubles(p), born, loop, doubles(0))
    np.testing.assert_allclose([*born, *loop], expected, rtol=1e-11)
    client.dll.ol_evaluate_tree(label, doubles(p), loop)
    assert loop[0] == born[0]
    assert np.isnan(client.loop2(label, p))


def test_virtual_correction_of_gluons_from_two_models(build, momenta):
    """The heavy-top form factor, 11 + C_A π² − C_A ln²(μ²/s), in the two-loop grid's convention."""

    def finite(log):
        return 11 + 3 * np.pi**2 - 3 * log**2

    fixed = replace(load_process("gghh-born"), virtual={})
    models = {
        "born": formula(fixed, lambda beta, c: 0.118**2 * (beta + c)),
        "virtual": formula(
            load_process("gghh-virtual"), lambda b, c: (b + c) * finite(np.log(0.25))
        ),
    }
    client = Client(build(models, "hh").dll)
    label = client.register("21 21 -> 25 25", LOOP)
    client.set("alphas", 0.1)
    born, log = 0.1**2 * (np.sqrt(0.75) + 0.4), np.log(70**2 / 500**2)
    series = 0.1 / (2 * np.pi) * born * np.array([-6, -23 / 3 - 6 * log, finite(log)])
    rval, _ = client.blha(label, momenta(500, -0.4, M_H, M_H), mu=70)
    np.testing.assert_allclose(rval, [*series, born], rtol=1e-12)


def test_other_processes_types_and_orders_are_refused(client):
    for process in ("21 21 -> 25 25", "1 -1 -> 23 25", "21 21 -> 23 23 21", "", "g" * 999):
        assert client.register(process, LOOP_INDUCED) == -1
    for kind in (TREE, LOOP, 2, -1, 99):
        assert client.register("21 21 -> 23 23", kind) == -1
    client.set("order_ew", 3)
    assert client.register("21 21 -> 23 23", LOOP_INDUCED) == -1
    client.set("order_ew", 2)
    assert client.register("21 21 -> 23 23", LOOP_INDUCED) == 1


@pytest.mark.parametrize(
    ("key", "trained", "other"),
    [
        ("mass(6)", 173, 172.5),
        ("MZ", M_Z, 91.188),
        ("mass(5)", 0, 4.75),
        ("width(6)", 0, 1.4),
        ("yuk(6)", 173, 0),
        ("alpha_qed_0", 0.00754717, 1 / 137),
        ("Gmu", 1.163599e-5, 1.1663787e-5),
        ("kappa_t", 1, np.nan),
        ("alphas", 0.118, -1),
    ],
)
def test_other_parameters_give_no_number(client, momenta, capfd, key, trained, other):
    label, p = client.register("21 21 -> 23 23", LOOP_INDUCED), momenta(400, 0, M_Z, M_Z)
    assert client.set(key, other) == 0
    assert "is refused" in capfd.readouterr().err
    assert np.isnan(client.loop2(label, p))
    assert client.set(key, trained) == 1
    assert client.loop2(label, p) == pytest.approx(1 / 400)


def test_a_value_for_one_channel_closes_the_other(client):
    assert client.set("mass(6)", 172.5) == 1
    assert client.register("2 -2 -> 23 25", LOOP) == 1
    assert client.register("21 21 -> 23 23", LOOP_INDUCED) == -1
    assert client.set("mass(24)", 80.379) == 0, "the model of ZH does not record it"
    assert client.set("mass(6)", 172.5, imaginary=1.0) == 0


def test_an_electroweak_correction_is_refused(client):
    client.set("order_qcd", 0)
    assert client.register("2 -2 -> 23 25", LOOP) == -1
    client.set("order_ew", 2)
    assert client.register("2 -2 -> 23 25", LOOP) == 1


def test_the_calls_of_sherpa(build, momenta):
    client = Client(build(MODELS["zz"], "zz").dll)
    client.dll.ol_set_init_error_fatal(0)
    texts = {"verbose": "0", "model": "SM", "install_path": "/opt/surrogate"}
    numbers = {"ew_scheme": 2, "ew_renorm_scheme": 1, "ckmorder": 0, "minnf_alphasrun": 5}
    numbers |= {"mass(15)": 1.777, "mass(6)": 173, "alpha": 1 / 132.5, "alphas": 0.118}
    numbers |= {"coupling_qcd_0": 2, "coupling_qcd_1": 0, "coupling_ew_0": 2, "coupling_ew_1": 0}
    for key, value in (texts | numbers).items():
        client.dll.ol_setparameter_string(key.encode(), str(value).encode())
        assert client.dll.ol_get_error() == 0, key
    length = c_int()
    client.dll.ol_getparameter_int(b"welcome_length", byref(length))
    client.dll.ol_welcome(text := ctypes.create_string_buffer(700))
    assert len(text.value) + 1 == length.value
    p = momenta(400, 0, M_Z, M_Z) * [1, 1, 1, 1, 0]
    assert client.loop2(client.register("21 21 -> 23 23 ", LOOP_INDUCED), p) == pytest.approx(
        1 / 400
    )


def test_unknown_keys(client):
    assert client.set("cHW", 1.0) == 2
    client.dll.ol_setparameter_int(b"stability_mode", 11)
    client.dll.ol_setparameter_string(b"install_path", b"/opt")
    client.dll.ol_setparameter_string(b"mass(6)", b"1.73d2")
    assert (client.dll.ol_get_error(), client.register("g g -> Z Z", LOOP_INDUCED)) == (0, 1)
    client.dll.ol_setparameter_double(b"cHW", c_double(1))
    assert (client.dll.ol_get_error(), client.register("g g -> Z Z", LOOP_INDUCED)) == (1, -1)


def test_no_guess_outside_and_a_counted_fallback(client, momenta):
    label = client.register("21 21 -> 23 23", LOOP_INDUCED)
    unbalanced = momenta(400, 0.5, M_Z, M_Z)
    unbalanced[2, 1] *= -1
    outside = [momenta(3001, 0, M_Z, M_Z), momenta(400, 1 - 1e-6, M_Z, M_Z)]
    unfit = [momenta(400, 0, 91.2, M_Z), unbalanced, np.zeros(20), np.full(20, np.nan)]
    for p in outside + unfit:
        rval, accuracy = client.blha(label, p)
        assert np.isnan(rval[0])
        assert accuracy == np.inf

    array = ctypes.POINTER(c_double)

    @ctypes.CFUNCTYPE(c_int, c_int, array, c_double, c_double, array, ctypes.c_void_p)
    def exact(_label, p, alpha_s, _mu, result, _data):
        result[0] = p[0] * alpha_s
        return 0

    client.dll.olp_set_fallback(label, exact, None)
    assert [client.loop2(label, p) for p in outside] == [1500.5 * 0.118, 200 * 0.118]
    assert np.isnan(client.loop2(label, unfit[0]))
    assert client.loop2(label, momenta(400, 0, M_Z, M_Z)) == pytest.approx(1 / 400)
    counts = c_long(), c_long()
    client.dll.olp_counts(*map(byref, counts))
    assert [count.value for count in counts] == [2, 7]


def test_off_shell_masses_and_a_free_coupling(build, momenta):
    terms = ("SM", "dkappa_t", "dkappa_t*dkappa_t")
    model = formula(ggzz_process(offshell=True), lambda s, c, m3, m4: [s, m3, m4], terms)
    client = Client(build(model, "zz", ignore=["width(23)"]).dll)
    label = client.register("21 21 -> 23 23", LOOP_INDUCED)
    p = momenta(300, 0.2, 40, 110, np.random.default_rng(2))
    assert client.loop2(label, p) == pytest.approx(300)
    assert client.set("kappa_t", 3.0) == client.set("width(23)", 2.5) == 1
    assert client.loop2(label, p) == pytest.approx(300 + 2 * 40 + 4 * 110)
    assert np.isnan(client.loop2(label, momenta(300, 0.2, 10, 110)))


ORDER = """\
# an order
InterfaceVersion BLHA2
CorrectionType   QCD  # comment
mass(23) 91.1876

AmplitudeType LoopInduced
CouplingPower QCD 2
21 21 -> 23 23
"""
CONTRACT = """\
# an order
InterfaceVersion BLHA2 | OK
CorrectionType   QCD | OK # comment
mass(23) 91.1876 | OK

AmplitudeType LoopInduced | OK
CouplingPower QCD 2 | OK
21 21 -> 23 23 | 1 1
"""


def test_order_becomes_contract_and_the_contract_is_only_read(client, tmp_path):
    path = tmp_path / "order.lh"
    assert client.start(path, ORDER) == 1
    assert path.read_text() == CONTRACT
    written = path.stat().st_mtime_ns
    assert client.start(path) == 1
    assert path.stat().st_mtime_ns == written
    assert client.start(path, CONTRACT.replace("| 1 1", "| 1 5")) == 0
    assert client.start(tmp_path / "none.lh") == 0
    assert client.start(path, "# no process") == 0


@pytest.mark.parametrize(
    "text",
    ["\ufeff" + ORDER.replace("\n", "\r\n"), ORDER.upper().replace(" ", "\t"), ORDER.strip()],
)
def test_orders_as_editors_save_them(client, tmp_path, momenta, text):
    extras = f"\nExtra AnswerFile {tmp_path / 'Answer'}\nExtra LoopInducedSlot 2"
    assert client.start(tmp_path / "order.lh", text + extras) == 1
    assert (tmp_path / "order.lh").read_bytes().decode() == text + extras
    assert "23 | 1 1\n" in (tmp_path / "Answer").read_text()
    assert client.blha(1, momenta(400, 0, M_Z, M_Z))[0] == [0, 0, pytest.approx(1 / 400), 0]


@pytest.mark.parametrize(
    "lines",
    [
        "CorrectionType EW",
        "Model HEFT",
        "OperationMode CouplingsStrippedOff",
        "mass(6) heavy",
        "MassiveParticles 5 6",
        "AmplitudeType ccTree",
        "IRregularisation DRED\n2 -2 -> 23 25",
        "CouplingPower QCD 1\n2 -2 -> 23 25",
        "21 21 -> 24 -24",
    ],
)
def test_lines_that_cannot_be_agreed(client, tmp_path, capfd, lines):
    assert client.start(tmp_path / "order.lh", lines) == 0
    assert "| Error: " in (tmp_path / "order.lh").read_text().splitlines()[-1]
    assert "order.lh, line " in capfd.readouterr().err


def test_the_contract_program_under_the_sanitizers(tmp_path, need_program):
    export_c(MODELS, tmp_path, name="olp")
    flags = "CFLAGS=-Werror -fsanitize=address,undefined -fno-sanitize-recover"
    subprocess.run([need_program("make"), "-s", flags, "olp_contract"], cwd=tmp_path, check=True)
    noise = np.random.default_rng(3).bytes(5000)
    for text, status in ((ORDER.encode(), 0), (noise, 2), (b"x" * 5000, 2), (b"\n" * 2**21, 2)):
        (tmp_path / "order").write_bytes(text)
        ran = subprocess.run(
            ["./olp_contract", "order", "contract"], cwd=tmp_path, capture_output=True
        )
        assert ran.returncode == status, ran.stderr
        assert status or (tmp_path / "contract").read_text() == CONTRACT


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ([{"quantities": ("virtual",)}], "needs a model of its Born"),
        ([{"quantities": ("born",)}] * 2, "the same quantity"),
        ([{}], "has the quantities born, virtual"),
        ([{"quantities": ("born",)}, {"quantities": ("virtual",), "virtual": {}}], "needs either"),
        ([{"quantities": ("born",), "virtual": {"mu": 1}}], "unknown key 'mu'"),
        (
            [{"quantities": ("born",)}, {"quantities": ("virtual",), "parameters": {"mt": 175}}],
            r"differ in mass\(6\)",
        ),
        ([{"quantities": (q,), "final": (6, -6)} for q in ("born", "virtual")], "colour singlets"),
    ],
)
def test_models_that_make_no_channel(tmp_path, changes, message):
    models = {f"m{i}": formula(replace(ZH, **c), gluon_fusion) for i, c in enumerate(changes)}
    if len(models) == 1:
        with pytest.warns(TreelevelWarning, match=message):
            assert not export_c(models, tmp_path, name="olp").channels
        return
    with pytest.raises(InputError, match=message):
        export_c(models, tmp_path, name="olp")
    assert not list(tmp_path.iterdir())


def test_a_process_given_at_export(tmp_path):
    known = formula(load_process("gghh-born"), lambda beta, c: beta)
    bare = tl.Surrogate.from_model(known.model_)
    assert export_c(bare, tmp_path, name="hh", process="gghh-born").channels
    assert not export_c(bare, tmp_path, name="hh").channels
    assert not (tmp_path / "hh_provider.c").exists()
    with pytest.raises(InputError, match="already knows its process"):
        export_c(known, tmp_path, name="hh", process="gghh-virtual")
