"""What the learned ratio buys: against the ideal, the other estimators and binned analyses."""

import json
import sys
import tempfile
from functools import cache
from itertools import combinations, combinations_with_replacement
from pathlib import Path

import numpy as np

import treelevel as tl
from benchmarks import many_operators
from benchmarks.harness import Bench, measure, run_process

LUMI = 138.0
COMMAND = [sys.executable, "-m", "treelevel", "eft"]
NAMES = ["cHW", "cHWtil", "cHq3"]
PT_EDGES = [200, 250, 300, 400, 500, 700, 1000, np.inf]


class ZH:
    """Three independent samples: to train, to set limits, and to integrate over."""

    def __init__(self, quick: bool, background: float) -> None:
        size = 30_000 if quick else 500_000
        self.process = tl.ZHModel(background=background)
        self.train, self.test = (self.process.simulate(size, seed) for seed in (0, 1))
        self.fresh = self.process.simulate(size, 2, summed=True)
        self.scores = self.process.true_coefficients(self.fresh.features)[:, :3]
        self.toys = 1000 if quick else 20_000
        tl.BoostedInformationTree(5).fit(self.train.features[:5000], self.train.weights[:5000])
        self.seconds, self.tree = self.fit(tl.BoostedInformationTree(n_jobs=1))

    def fit(self, estimator):
        return measure(lambda: estimator.fit(self.train.features, self.train.weights))

    def kept(self, prediction: np.ndarray) -> np.ndarray:
        """(∫ŝs dσ)²/(∫ŝ²dσ ∫s²dσ) for each coefficient."""
        w, learned = self.fresh.weights.sm, prediction[:, :3]
        return (w @ (learned * self.scores)) ** 2 / (w @ learned**2) / (w @ self.scores**2)

    def kept_by(self, estimator) -> np.ndarray:
        return self.kept(estimator.predict(self.fresh.features))

    def experiment(self, estimator) -> tl.Experiment:
        return tl.Experiment(estimator, self.test, LUMI, toys=self.toys)

    def authors(self) -> np.ndarray:
        """The information kept by the published algorithm with the slides' settings."""
        weights = self.train.weights
        columns = zip(weights.terms, weights.monomials.T, strict=True)
        bit = tl.MultiBoostedInformationTree(
            training_features=self.train.features.to_numpy(),
            training_weights={(): weights.sm} | {t: w * (1 + (t[1:] == t[:1])) for t, w in columns},
            base_points=[
                {name: term.count(name) for name in NAMES}
                for order in (1, 2)
                for term in combinations_with_replacement(NAMES, order)
            ],
            feature_names=self.process.feature_names,
            n_trees=200,
            max_depth=5,
            min_size=50,
            learning_rate=0.2,
        )
        bit.boost()
        return self.kept(bit.vectorized_predict(self.fresh.features.to_numpy()))


zh = cache(ZH)


def width(scan) -> float:
    return sum(high - low for low, high in scan.intervals(95))


def widths(experiment: tl.Experiment) -> np.ndarray:
    return np.array([width(experiment.scan(name)) for name in NAMES])


def show(bench: Bench, what: str, values: np.ndarray, style: str = ".2%") -> None:
    bench.value(what, "  ".join(f"{value:{style}}" for value in values))


def optimality(bench: Bench) -> None:
    for background in (0.0, 2.0):
        case = zh(bench.quick, background)
        bench.heading(f"background {background:g} × signal; columns {', '.join(NAMES)}")
        ours, theirs = case.kept_by(case.tree), case.authors()
        show(bench, f"Fisher information kept, tree ({case.seconds:.1f} s)", ours)
        show(bench, "Fisher information kept, authors' settings", theirs)
        show(bench, "loss of the tree over that of the authors", (1 - ours) / (1 - theirs), ".2f")
        clean = case.process.simulate(len(case.train), 0, summed=True)
        tree = tl.BoostedInformationTree().fit(clean.features, clean.weights)
        show(bench, "Fisher information kept, tree, noise-free weights", case.kept_by(tree))
        ideal = widths(
            case.experiment(tl.KnownRatio(case.process.true_coefficients, case.process.terms))
        )
        show(bench, "width of the ideal 95% interval", ideal, ".4g")
        show(bench, "excess width, tree", widths(case.experiment(case.tree)) / ideal - 1, "+.1%")


def gain(bench: Bench) -> None:
    case = zh(bench.quick, 2.0)
    learned = case.experiment(case.tree).using(toys=case.toys // 2)
    binned = learned.using(features="pT", bins=PT_EDGES)
    for linear in (False, True):
        ours, theirs = (widths(e.using(linear=linear)) for e in (learned, binned))
        terms = "linear terms" if linear else "all terms"
        show(bench, f"95% width, {terms}, tree", ours, ".4g")
        show(bench, f"95% width, {terms}, binned in pT(Z)", theirs, ".4g")
    show(
        bench, "95% width, all terms, binned in the learned ratio", widths(learned.binned()), ".4g"
    )
    for pair in combinations(NAMES, 2):
        ours, theirs = (e.contour(*pair).area() for e in (learned, binned))
        bench.compare(f"95% area, {' and '.join(pair)}", ours, {"binned in pT(Z)": theirs})


def network(bench: Bench) -> None:
    case = zh(bench.quick, 2.0)
    show(bench, f"Fisher information, default tree, {case.seconds:.1f} s", case.kept_by(case.tree))
    for n_trees in (5, 15, 40):
        tree = tl.BoostedInformationTree(n_trees, learning_rate=min(0.5, 5 / n_trees), n_jobs=1)
        seconds = min(case.fit(tree)[0] for _ in range(2))
        show(bench, f"Fisher information, {n_trees} trees, {seconds:.1f} s", case.kept_by(tree))
        if n_trees == 15:
            show(bench, "95% width, 15 trees", widths(case.experiment(tree)), ".4g")
    for n_epochs in (4, 40):
        seconds, net = case.fit(tl.NeuralClassifier(n_epochs=n_epochs))
        show(
            bench,
            f"Fisher information, network, {n_epochs} epochs, {seconds:.1f} s",
            case.kept_by(net),
        )
    show(bench, "95% width, network", widths(case.experiment(net)), ".4g")


def mixture(bench: Bench) -> None:
    """At 3000/fb the linear terms dominate; the simulation's statistics are left out there."""
    case = zh(bench.quick, 2.0)
    models = {"tree": case.tree}
    one_sided = [{"cHW": 0.5}, {"cHWtil": 0.5}, {"cHq3": 0.05}]
    for name, points in (("mixture of ±θ", None), ("mixture of +θ", one_sided)):
        models[name] = case.fit(tl.MixtureClassifier(n_epochs=10, base_points=points))[1]
        show(bench, f"Fisher information, {name}", case.kept_by(models[name]))
    for lumi in (LUMI, 3000.0):
        for name, model in models.items():
            experiment = tl.Experiment(model, case.test, lumi, simulation_statistics=lumi == LUMI)
            show(bench, f"95% width, {lumi:g}/fb, {name}", widths(experiment), ".4g")


def vbfh(bench: Bench) -> None:
    files = sorted((bench.data / "eft").glob("smeftsim_VBFH-*.lhe.gz"))
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "vbfh.tlm")
        for step in (
            ["train", *files, "-o", model],
            ["limits", model, *files, "--lumi", 1, "-o", folder],
        ):
            usage = run_process([*COMMAND, *step])
            bench.value(step[0], f"{usage.wall_seconds:.1f} s, {usage.cpu_seconds:.1f} CPU s")
        for name, entry in json.loads(Path(folder, "limits.json").read_text()).items():
            ours, rate = (
                np.round(entry[key], 3).tolist() for key in ("expected_95", "rate_only_95")
            )
            bench.value(name, f"{ours} | rate only {rate}")


def sixteen(bench: Bench) -> None:
    """Profiled limits on every fifth coefficient, with 10,000 events expected."""
    size, count = (20_000, 4) if bench.quick else (500_000, 16)
    train, test = (many_operators.simulate(size, count, seed) for seed in (0, 1))
    tree = tl.BoostedInformationTree(n_trees=100).fit(train.features, train.weights)
    learned = tl.Experiment(tree, test, 10.0, toys=4000)
    others = {
        "10 bins in pT": learned.using(features="pt"),
        "200 bins in 4 features": learned.using(
            features=["energy", "cos_prod", "cos_decay", "phi"]
        ),
    }
    for name in learned.coefficients[::5]:
        for profile in (False, True):
            ours, *theirs = (
                width(e.scan(name, profile=profile)) for e in (learned, *others.values())
            )
            what = f"95% width, {name}, {'profiled' if profile else 'alone'}"
            bench.compare(what, ours, dict(zip(others, theirs, strict=True)))


def run(bench: Bench) -> None:
    bench.run_parts(optimality, gain, network, mixture, vbfh, sixteen)
