import ctypes
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import treelevel as tl
from treelevel.amplitudes import FunctionAmplitude, Resonance, breit_wigner
from treelevel.errors import InputError, TreelevelWarning
from treelevel.surrogate.adaptive import describe_training

SQUARE = {"x": (0, 1), "y": (0, 1)}
RNG = np.random.default_rng(7)
FRESH = RNG.uniform(0, 1, (3000, 2))
OFFSETS = RNG.choice([-1, 1], 3000) * 10 ** RNG.uniform(-8, -2, 3000)


def train(amplitude, **settings):
    return tl.Surrogate.from_amplitude(amplitude, n_jobs=1, **settings)


def worst(model, function, X):
    return np.abs(model.predict(X) / function(X) - 1).max()


def smooth(X):
    return np.exp(np.sin(3 * X[:, 0]) * X[:, -1])


def curved(x, y):
    return x + 0.3 * y * y


def across(mass):
    return np.c_[mass**2 + OFFSETS - 0.3 * FRESH[:, 1] ** 2, FRESH[:, 1]]


def interfering(X, masses=(0.7,), width=1e-6):
    """Two helicities, of which one has poles."""
    poles = sum(1 / (curved(*X.T) - m * m + 1j * m * width) for m in masses)
    return smooth(X) + np.abs(np.exp(2j * X[:, 1]) + 0.01 * (1 + X[:, 0]) * poles) ** 2


def declared(function=interfering, domain=SQUARE, masses=(0.7,), width=1e-6, **settings):
    resonances = [Resonance(mass, width, curved) for mass in masses]
    return FunctionAmplitude(function, domain, resonances=resonances, **settings)


@pytest.fixture(scope="module")
def slanted():
    return train(declared(), tolerance=1e-6)


def test_a_slanted_resonance_costs_few_calls_and_has_calibrated_errors(slanted):
    assert slanted.training_["tolerance_met"]
    assert slanted.training_["n_calls"] < 3000
    for X in (FRESH, across(0.7)):
        assert worst(slanted, interfering, X) < 1e-6
    X = np.vstack([FRESH, across(0.7)[:600]])
    value, std = slanted.predict(X, return_std=True)
    assert np.mean(np.abs(value - interfering(X)) < std) == pytest.approx(0.683, abs=0.08)


def test_pole_terms_survive_the_file_and_export(slanted, tmp_path, need_program):
    slanted.save(tmp_path / "m.tlm")
    tl.export_c(tl.load(tmp_path / "m.tlm"), tmp_path, name="m")
    command = ["-O1", "-fPIC", "-shared", tmp_path / "m.c", "-lm", "-o", tmp_path / "m.so"]
    subprocess.run([need_program("cc"), *command], check=True)
    X = np.vstack([FRESH, across(0.7)])
    out = np.empty(len(X))
    arrays = [ctypes.c_void_p(array.ctypes.data) for array in (X, out)]
    ctypes.CDLL(str(tmp_path / "m.so")).m_eval_batch(ctypes.c_size_t(len(X)), *arrays)
    np.testing.assert_allclose(out, slanted.predict(X), rtol=1e-8)


@pytest.mark.parametrize(
    ("reference", "has_peak"),
    [
        (lambda x, y: 1 + 1e-4 * breit_wigner(curved(x, y), 0.7, 1e-6), True),
        (lambda x, y: 1 / ((y - 0.5) ** 2 + 1e-6), False),
    ],
    ids=["with the peak", "with another sharp factor"],
)
def test_a_reference_of_the_user(reference, has_peak):
    def function(X):
        return interfering(X) * (1 if has_peak else reference(*X.T))

    model = train(declared(function), reference=reference, tolerance=1e-6)
    assert model.training_["n_calls"] < 3000
    assert worst(model, function, np.vstack([FRESH, across(0.7)])) < 1e-6


@pytest.mark.parametrize(("masses", "width"), [((0.7, 0.72), 1e-6), ((0.7,), 0.0), ((0.7,), 0.03)])
def test_two_poles_and_other_widths(masses, width):
    def function(X):
        return interfering(X, masses, width)

    model = train(declared(function, masses=masses, width=width), tolerance=1e-5)
    assert model.training_["tolerance_met"]
    assert worst(model, function, np.vstack([FRESH, *map(across, masses)])) < 1e-5


def test_a_virtual_that_changes_sign_across_the_peak():
    def function(X):
        z = curved(*X.T) - 0.49
        return interfering(X), np.sin(5 * X[:, 0]) + 0.01 * z / (z * z + 0.7e-6**2)

    model = train(declared(function, outputs=["born", "virtual"]), tolerance=1e-6)
    X = np.vstack([FRESH, across(0.7)])
    exact = np.column_stack(function(X))
    assert np.max(np.abs(model.predict(X) - exact) / exact[:, :1]) < 1e-6


def test_an_extension_reaches_a_resonance():
    old = train(declared(domain={"x": (0, 0.3), "y": (0, 1)}), tolerance=1e-6)
    new = train(declared(), tolerance=1e-6, extend=old)
    assert worst(new, interfering, np.vstack([FRESH, across(0.7)])) < 1e-6


def test_the_resonance_of_a_process_on_shell():
    def function(X):
        propagator = 1 / (X[:, 0] ** 2 - 400**2 + 0.4j)
        return np.abs(1 + X[:, 1] ** 2 + 1e3 * propagator) ** 2 + 300 / X[:, 0]

    process = replace(tl.amplitudes.load_process("gghh"), resonances=((400.0, 1e-3),))
    model = train(function, process=process, tolerance=1e-7)
    assert worst(model, function, np.c_[400 + 1e3 * OFFSETS, FRESH[:, 1]]) < 1e-7


@pytest.mark.parametrize("route", ["reference", "pieces"])
def test_a_peak_that_is_only_in_the_reference_or_in_combine(route):
    def peak(x):
        return breit_wigner(x, 0.7, 1e-6)

    if route == "reference":
        exact = FunctionAmplitude(lambda X: smooth(X) * peak(X[:, 0]), SQUARE)
        settings = {"reference": lambda x, y: peak(x)}
    else:
        exact = FunctionAmplitude(
            lambda X: (smooth(X), 1e-9 * (1 + X[:, 1])),
            SQUARE,
            pieces=["continuum", "signal"],
            combine=lambda x, pieces: pieces[0] + pieces[1] * peak(x[0]),
        )
        settings = {}
    model = train(exact, tolerance=1e-6, **settings)
    assert worst(model, exact, np.c_[0.49 + OFFSETS, FRESH[:, 1]]) < 1e-6


def test_bad_resonances():
    with pytest.raises(InputError, match="positive mass"):
        Resonance(0.7, -1, curved)
    with pytest.raises(InputError, match="list of Resonance"):
        FunctionAmplitude(smooth, SQUARE, resonances=[(0.7, 1e-6)])
    with pytest.raises(InputError, match="s takes x, y"):
        train(FunctionAmplitude(smooth, SQUARE, resonances=[Resonance(0.7, 1e-6, lambda x: x)]))


class Ambush:
    """Smooth, but for a peak that it puts on the fifth point that it is asked for."""

    def __init__(self, shape, slope=0.0):
        self.shape, self.slope, self.seen = shape, slope, []

    def __call__(self, X):
        position = X[:, 0] + self.slope * X[:, -1]
        self.seen += position.tolist()[: 5 - len(self.seen)]
        if len(self.seen) < 5:
            return smooth(X)
        return smooth(X) * (1 + self.shape((position - self.seen[4]) / 1e-6 - 0.3))


@pytest.mark.parametrize("tolerance", [1e-4, None])
@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("shape", [lambda z: 2 / (1 + z * z), lambda z: 2 * np.exp(-z * z)])
def test_an_undeclared_peak_that_one_point_hits_is_resolved(shape, d, tolerance):
    function, domain = Ambush(shape), dict(list(SQUARE.items())[:d])
    model = train(function, domain=domain, tolerance=tolerance, max_calls=6000)
    X = np.c_[function.seen[4] + np.linspace(-1e-5, 1e-5, 3000), FRESH[:, 1]][:, :d]
    assert worst(model, function, X) < 1e-4
    assert model.training_["outlier"] is None


def test_an_undeclared_slanted_peak_is_a_warning():
    with pytest.warns(TreelevelWarning, match="narrow peak"):
        train(Ambush(lambda z: 2 * np.exp(-z * z), slope=0.4), domain=SQUARE, max_calls=2000)


def test_a_single_wrong_value_is_a_fault():
    function = Ambush(lambda z: 2.0 * (z == -0.3))
    model = train(function, domain={"x": (0, 1)}, tolerance=1e-6)
    assert model.training_["outlier"] == {"x": function.seen[4]}
    assert "numerical fault" in describe_training(model.training_)
    assert worst(model, smooth, FRESH[:, :1]) < 1e-6
