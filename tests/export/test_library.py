import ctypes
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import treelevel as tl
from treelevel.errors import InputError
from treelevel.export import c_text, export_c
from treelevel.model import Domain, Model, Program, Spread
from treelevel.model.program import Op, weighted_sum
from treelevel.trees.forest import Forest, Leaf, Split

CLIENTS = Path(__file__).parent / "clients"
THRESHOLDS = np.random.default_rng(0).uniform(-1, 1, 12)


def random_forest(rng, kind, n_trees, depth, n_outputs=3):
    def leaf():
        if kind == "constant":
            return Leaf(rng.normal(size=n_outputs))
        axes = rng.permutation(3)[: rng.integers(4)]
        degrees = np.eye(len(axes) + 1, len(axes), -1)
        if kind == "polynomial":
            degrees = np.unique(rng.integers(7, size=(20, len(axes))), axis=0)
        coefficients, ends = rng.normal(size=(len(degrees), n_outputs)), np.ones(len(axes))
        return Leaf(coefficients, axes, -0.8 * ends, 0.9 * ends, degrees, -3, 2.5)

    def tree(levels):
        if levels == 0:
            return leaf()
        left, right = tree(levels - 1), tree(rng.integers(min(levels, 3)))
        return Split(rng.integers(3), rng.choice(THRESHOLDS), left, right, rng.random() < 0.5)

    return Forest.from_trees([tree(depth) for _ in range(n_trees)], 3)


def random_model(kind="polynomial", n_trees=2, depth=3, names=("a", "b", "c")):
    domain = Domain(names, [-1] * 3, [1] * 3, allow_missing=True)
    return Model.plain(domain, random_forest(np.random.default_rng(1), kind, n_trees, depth), names)


@pytest.mark.parametrize(
    ("kind", "n_trees", "depth"),
    [("constant", 43, 4), ("constant", 3, 0), ("affine", 9, 14), ("polynomial", 1, 5)],
)
def test_c_equals_python_on_and_beside_thresholds(build, kind, n_trees, depth):
    model, rng = random_model(kind, n_trees, depth), np.random.default_rng(2)
    values = [*THRESHOLDS, *np.nextafter(THRESHOLDS, 2), *np.nextafter(THRESHOLDS, -2), np.nan]
    X = np.vstack([rng.choice(values, (3000, 3)), rng.uniform(-1, 1, (1000, 3))])
    # These flags allow fused multiply-adds, which the source must turn off itself.
    out, outside = build(model, flags=["-O3", "-march=native", "-ffp-contract=fast"]).predict(X, 3)
    assert outside == 0
    np.testing.assert_array_equal(out, model.predict(X))


@pytest.mark.parametrize("kind", ["affine", "polynomial"])
def test_tables_written_as_bytes(build, monkeypatch, kind):
    monkeypatch.setattr(c_text, "_MOST_BYTES_AS_NUMBERS", 0)
    model, X = random_model(kind, 9, 6), np.random.default_rng(7).uniform(-1, 1, (1000, 3))
    np.testing.assert_array_equal(build(model).predict(X, 3)[0], model.predict(X))


def test_a_forest_whose_nodes_need_64_bits(build):
    rng = np.random.default_rng(8)
    cuts = rng.uniform(-1, 1, 6000)
    trees = [Split(0, cut, Leaf([0.0]), Leaf([1.0])) for cut in cuts]
    model = Model.plain(Domain.unbounded(["x"]), Forest.from_trees(trees, 1), ["cuts_below"])
    library, x = build(model), np.array([*cuts[:100], -1e308, 1e308])
    assert "uint64_t value_nodes" in library.sources[0].read_text()
    assert library.predict(x[:, None], 1)[0][:, 0].tolist() == [(cuts < v).sum() for v in x]


def test_every_step_of_a_program_is_translated(build):
    functions = [getattr(np, op.name.lower()) for op in Op if hasattr(np, op.name.lower())]

    def everything(a, b, f):
        return [g(*(a, b, f + 0.1)[: getattr(g, "nin", 3)]) for g in functions]

    forest = Forest.from_trees([Leaf([1.0])], 2)
    names = [g.__name__ for g in functions]
    domain = Domain.box({"a": (-1, 1), "b": (-1, 1)})
    model = Model(domain, Program.select(2), forest, Program.trace(everything, 3), names)
    X = np.vstack([np.random.default_rng(0).uniform(-1, 1, (200, 2)), [[0, 0], [1, 1], [0, -1]]])
    np.testing.assert_allclose(build(model).predict(X, len(names))[0], model.predict(X), rtol=1e-15)


def test_weighted_sums_in_layers(build):
    rng = np.random.default_rng(9)

    def network(*values):
        for width in (5, 7, 2):
            rows = rng.normal(size=(width, len(values) + 1))
            values = [np.tanh(weighted_sum(values, row[1:], row[0])) for row in rows]
        return values

    forest, domain = Forest.from_trees([Leaf([1.0])], 2), Domain.unbounded(["a", "b"])
    model = Model(domain, Program.select(2), forest, Program.trace(network, 3), ["y", "z"])
    X = rng.normal(size=(100, 2))
    np.testing.assert_array_equal(build(model).predict(X, 2)[0], model.predict(X))


def test_points_outside_get_nan_and_the_number_of_their_range(build):
    radius = Program.trace(lambda a, b: np.hypot(a, b), 2)
    domain = Domain(("a", "b"), [0, 0], [1, 1], radius, ["r"], [0.0], [1.0])
    library = build(Model.plain(domain, Forest.from_trees([Leaf([7.0])], 2), ["y"]))
    cases = {(0, 1): 0, (-1e-300, 0): 1, (0, np.nan): 2, (np.inf, 0): 1, (0.8, 0.8): 3}
    for point, status in cases.items():
        out = (ctypes.c_double * 1)()
        assert library.function("eval")((ctypes.c_double * 2)(*point), out) == status
        np.testing.assert_equal(out[0], np.nan if status else 7)
    assert library.predict(list(cases), 1)[1] == 4


@pytest.mark.parametrize("same_splits", [False, True])
def test_standard_deviations(build, same_splits):
    plain, rng = random_model(n_trees=1), np.random.default_rng(3)
    program = Program.trace(lambda *v: [abs(f) * np.exp(v[6]) for f in v[3:6]], 7)
    forest = random_forest(rng, "affine", 1, 2, n_outputs=1)
    if same_splits:
        column = rng.normal(size=(len(plain.forest.coefficients), 1))
        forest = replace(plain.forest, coefficients=column, bounds=np.empty((0, 2, 1)))
    spread = Spread(forest, program)
    model = Model(plain.domain, plain.inputs, plain.forest, plain.outputs, "abc", spread)
    function = build(model).function("eval_std")
    for x in rng.uniform(-1, 1, (20, 3)):
        out, std = (ctypes.c_double * 3)(), (ctypes.c_double * 3)()
        assert function((ctypes.c_double * 3)(*x), out, std) == 0
        np.testing.assert_array_equal([out, std], [*model.predict([x]), *model.predict_std([x])])
    assert function((ctypes.c_double * 3)(2, 0, 0), out, std) == 1
    assert np.isnan([out, std]).all()


def test_fitted_models(build):
    rng = np.random.default_rng(4)
    X = rng.uniform(0.1, 3, (2000, 2))
    y = np.sin(3 * X[:, 0]) * np.exp(X[:, 1])
    surrogate = tl.Surrogate(method="trees").fit(X, y)
    np.testing.assert_allclose(build(surrogate).predict(X, 1)[0][:, 0], surrogate.predict(X), 1e-12)
    weights = tl.PolynomialWeights.from_monomials({(): np.ones(2000), ("c",): y, ("c", "c"): y * y})
    X[::7, 1] = np.nan
    bit = tl.BoostedInformationTree(n_trees=10).fit(X, weights)
    np.testing.assert_allclose(build(bit).predict(X, 2)[0], bit.predict(X), 1e-12)
    X = np.tile(X, (3, 1)) * np.random.default_rng(0).lognormal(size=(6000, 1))
    X[:, 0] = np.abs(X[:, 0])
    growing = tl.PolynomialWeights([("c",)], np.ones(6000), 1 + X[:, :1] ** 2)
    bit = tl.BoostedInformationTree(n_trees=10, n_folds=2).fit(X, growing)
    assert bit.model_.forest.n_outputs == 2
    X[::5, 0] = np.nan
    np.testing.assert_allclose(build(bit).predict(X, 1)[0], bit.predict(X), 1e-12)


def test_threads_agree_and_nothing_is_allocated(build, need_program):
    library, X = build(random_model()), np.random.default_rng(5).uniform(-1, 1, (50_000, 3))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: library.predict(X, 3)[0], range(4)))
    assert all(np.array_equal(result, results[0]) for result in results)
    symbols = subprocess.check_output([need_program("nm"), "-u", library.path], text=True)
    assert "alloc" not in symbols


@pytest.mark.parametrize(
    ("compiler", "client"), [("cc", "eval.c"), ("c++", "eval.cpp"), ("gfortran", "eval.f90")]
)
def test_clients_under_the_sanitizers(tmp_path, need_program, compiler, client):
    model = random_model("polynomial", 9, 13)
    export_c(model, tmp_path, name="model")
    flags = ["-Wall", "-Wextra", "-Werror", "-fsanitize=address,undefined", "-fno-sanitize-recover"]
    make = [need_program("make"), "-s", f"CFLAGS={' '.join(flags)}", "libmodel.a"]
    subprocess.run(make, cwd=tmp_path, check=True)
    sources = ["model_mod.f90"] * client.endswith("f90") + [CLIENTS / client, "libmodel.a", "-lm"]
    subprocess.run([need_program(compiler), *flags, "-I.", *sources], cwd=tmp_path, check=True)

    X = np.random.default_rng(6).uniform(-1, 1, (50, 3))
    X[-1, 1] = 1.5
    text = "\n".join(" ".join(map(repr, row)) for row in X.tolist())
    printed = subprocess.check_output([tmp_path / "a.out"], input=text + "\n", text=True)
    table = np.array([line.split() for line in printed.splitlines()], float)
    np.testing.assert_array_equal(table[:-1, 1:], model.predict(X[:-1]))
    assert table[-1, 0] > 0
    assert not table[:-1, 0].any()
    assert np.isnan(table[-1, 1:]).all()


def test_names_stay_text(build):
    names = ("*/ int x; /*", 'θ "%s" \\\n??/', "{{ 1 + 1 }}")
    library = build(random_model(names=names))
    stored = (ctypes.c_char_p * 3).in_dll(library.dll, "model_input_names")
    assert tuple(name.decode() for name in stored) == names


def test_fast_math_does_not_compile(build):
    with pytest.raises(subprocess.CalledProcessError):
        build(random_model(), flags=["-ffast-math"])


@pytest.mark.parametrize("name", ["", "2x", "a-b", "../a", "a\n", "é", "math", "x" * 49])
def test_bad_names_are_refused(tmp_path, name):
    with pytest.raises(InputError, match="name"):
        export_c(random_model(), tmp_path, name=name)
    assert not list(tmp_path.iterdir())


def test_only_exported_files_are_replaced(tmp_path):
    export_c(random_model(), tmp_path, name="model")
    export_c(random_model("constant"), tmp_path, name="model")
    (tmp_path / "Makefile").write_text("mine")
    with pytest.raises(InputError, match="Makefile: exists and is not from an export"):
        export_c(random_model(), tmp_path, name="other")
    assert (tmp_path / "Makefile").read_text() == "mine"
    assert not (tmp_path / "other.c").exists()


def test_command(tmp_path, run_cli):
    tl.Surrogate.from_model(random_model()).save(tmp_path / "my-fit.tlm")
    outcome = run_cli("export", tmp_path / "my-fit.tlm", "-o", tmp_path / "c")
    assert outcome.status == 0
    assert "my_fit_eval" in outcome.out
    assert "No generator interface" in outcome.out
    assert run_cli("export", tmp_path / "none.tlm", "-o", tmp_path / "c").status == 2
