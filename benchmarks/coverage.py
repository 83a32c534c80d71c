"""How often 95% intervals hold the true value, in ZH pseudo-experiments.

Each is drawn event by event from a sample that neither the model nor the limits have seen.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats

import treelevel as tl
from benchmarks.harness import Bench

LUMI = 138.0
POINTS = [{"cHW": 0.0}, {"cHWtil": 0.0}, {"cHW": -0.4}, {"cHWtil": 0.5}, {"cHq3": 0.03}]


@cache
def sample(seed: int, n_events: int = 100_000) -> tl.Sample:
    """Seed 0 trains, 1 sets the limits, and 2 is nature."""
    events = tl.ZHModel(background=2.0).simulate(n_events, seed)
    if seed:
        events.features["row"] = np.arange(n_events) + 100_000 * (seed - 1)
    return events


@cache
def model(trained: bool) -> tl.BoostedInformationTree:
    if trained:
        return tl.BoostedInformationTree().fit(sample(0).features, sample(0).weights)
    few = sample(0)[:2000]
    stump = tl.BoostedInformationTree(n_trees=3, max_depth=2, leaves="constant")
    return stump.fit(few.features, few.weights)


@cache
def tabulated(trained: bool) -> tl.KnownRatio:
    """The same model, evaluated once for each event however often that is drawn."""
    table = np.vstack([model(trained).predict(s.features) for s in (sample(1), nature())])
    return tl.KnownRatio(lambda X: table[X["row"].to_numpy(int)], model(trained).terms_, ["row"])


def pseudo_experiments(bench: Bench, pool: tl.Sample, truth: dict, lumi: float = LUMI):
    rng = np.random.default_rng(0)
    cumulative = np.cumsum(pool.weights.at(truth)) * 1000 * lumi
    values = np.ascontiguousarray(pool.features)
    for _ in range(100 if bench.quick else 2000):
        places = np.sort(rng.random(rng.poisson(cumulative[-1]))) * cumulative[-1]
        yield pd.DataFrame(
            values[np.searchsorted(cumulative, places)], columns=pool.features.columns
        )


def nature() -> tl.Sample:
    return sample(2, 1_000_000)


def show(bench: Bench, name: str, point: dict, p_values: list[float]) -> None:
    where = ", ".join(f"{key} = {value:g}" for key, value in point.items())
    p = np.array(p_values)
    bench.value(f"{name}, {where}", f"{np.mean(p > 0.05):.2%} (68%: {np.mean(p > 0.3173):.1%})")


def measure(bench: Bench, name: str, experiment: tl.Experiment, point: dict) -> None:
    datasets = pseudo_experiments(bench, nature(), point, experiment.lumi)
    show(bench, name, point, [experiment.p_value(point, data) for data in datasets])


def models(bench: Bench) -> None:
    for name, trained in (("trained", True), ("undertrained", False)):
        experiment = tl.Experiment(tabulated(trained), sample(1), LUMI)
        for point in POINTS:
            measure(bench, name, experiment, point)
        measure(bench, f"{name}, Wilks", experiment.using(asymptotic=True), POINTS[3])


def _over_simulations(
    bench: Bench, trained: bool, size: int, repeats: int, point: dict, statistic: str = "unbinned"
) -> None:
    """Where `models` keeps one simulated sample, this draws many, as their errors assume."""
    p_values = []
    for number, data in enumerate(pseudo_experiments(bench, nature(), point)):
        if number % (2000 // repeats) == 0:
            events = tl.ZHModel(background=2.0).simulate(size, 10 + number)
            settings = {"statistic": statistic, "toys": 1999, "random_state": number}
            experiment = tl.Experiment(model(trained), events, LUMI, **settings)
        p_values.append(experiment.p_value(point, data))
    show(bench, f"{statistic}, {repeats} simulations of {size:,}", point, p_values)


def simulations(bench: Bench) -> None:
    _over_simulations(bench, True, 100_000, 20, POINTS[1])
    _over_simulations(bench, True, 1000, 200, POINTS[2])
    _over_simulations(bench, True, 3000, 200, POINTS[3], "binned")


def undertrained(bench: Bench) -> None:
    _over_simulations(bench, False, 100_000, 20, POINTS[3])


def variants(bench: Bench) -> None:
    experiment = tl.Experiment(tabulated(True), sample(1), LUMI)
    measure(bench, "binned", experiment.using(statistic="binned"), POINTS[2])
    measure(bench, "binned in pT", experiment.using(features="pT"), POINTS[2])
    measure(bench, "contour", experiment, {"cHW": 0.2, "cHWtil": 0.3})
    measure(bench, "2/fb (14 events)", tl.Experiment(tabulated(True), sample(1), 2.0), {"cHW": 1.0})
    same = tl.BoostedInformationTree(n_folds=2).fit(
        sample(1).features.drop(columns="row"), sample(1).weights
    )
    measure(bench, "cross-fitted", tl.Experiment(same, sample(1), LUMI), POINTS[3])


def intervals(bench: Bench) -> None:
    """Whole scans, where the other parts test only the true point."""
    experiment = tl.Experiment(model(False), sample(1, 30_000), LUMI / 5, toys=500)
    scans = (
        experiment.scan("cHW", d)
        for d in pseudo_experiments(bench, nature(), {"cHW": -0.4}, LUMI / 5)
    )
    held = [any(low <= -0.4 <= high for low, high in scan.intervals(95)) for scan in scans]
    bench.value("undertrained, 27.6/fb, cHW = -0.4", f"{np.mean(held):.2%}")


def counting(bench: Bench) -> None:
    """The exact coverage of rate-only intervals with 7 events, from those for every count."""
    experiment = tl.Experiment(model(False), sample(1, 30_000), 1.0, statistic="rate")
    values = np.linspace(-2, 2, 401)
    means = np.array([1000 * sample(1, 30_000).weights.at({"cHW": v}).sum() for v in values])
    covered = np.zeros(len(values))
    for count in range(int(means.max() + 5 * np.sqrt(means.max()))):
        scan = experiment.scan("cHW", nature().features.iloc[:count])
        for low, high in scan.intervals(95):
            covered += stats.poisson.pmf(count, means) * ((low <= values) & (values <= high))
    bench.value("lowest over cHW from -2 to 2", f"{covered.min():.2%}")
    bench.value("mean", f"{covered.mean():.2%}")


def with_systematics(events: tl.Sample) -> tl.Analysis:
    """Luminosity 2.5%, background 10%, a slope in pT of the signal, and a 2% energy scale."""
    samples, is_signal = [], events.weights.monomials.any(axis=1)
    for name, part in (("signal", events[is_signal]), ("background", events[~is_signal])):
        energies = part.features[["pT", "sqrt_s_hat"]]
        copies = [
            replace(part, features=part.features.assign(**(energies * f))) for f in (1.02, 0.98)
        ]
        systematics = {"lumi": tl.Systematic(1.025, 0.975), "energy": tl.Systematic(*copies)}
        if name == "signal":
            slope = (part.features["pT"].to_numpy() / 200) ** 0.1
            systematics["scale"] = tl.Systematic(slope, 1 / slope)
        else:
            systematics["background"] = tl.Systematic(1.1, 0.9)
        samples.append(replace(part, name=name, systematics=systematics))
    return tl.Analysis(samples)


def nuisances(bench: Bench) -> None:
    """All four nuisances at once. Their measurements fluctuate about the true values."""
    # The p-value (1 + k)/(1 + toys) is exact at 5% for 199 toys.
    experiment = tl.Experiment(model(True), with_systematics(sample(1)), LUMI, toys=199)
    for side, shift, point in (("up", 1, POINTS[0]), ("down", -1, POINTS[2])):
        parts = []
        for part in with_systematics(nature()).samples:
            factors = [getattr(s, side) for name, s in part.systematics.items() if name != "energy"]
            weights = part.weights.scaled(factors[0] * factors[1])
            parts.append(tl.Sample(part.varied("energy", side).features, weights))
        rng, p_values = np.random.default_rng(1), []
        for seed, data in enumerate(
            pseudo_experiments(bench, tl.Analysis(parts).combined(), point)
        ):
            outcomes = {name: rng.normal(shift) for name in experiment.analysis.nuisances}
            p_values.append(experiment.p_value(point, data, auxiliary=outcomes, random_state=seed))
        show(bench, f"nuisances at {shift:+}σ", point, p_values)


def profiled(bench: Bench) -> None:
    """The first coefficient is tested, and the others are profiled."""
    experiment = tl.Experiment(tabulated(True), sample(1), LUMI, toys=199)
    for truth in ({"cHW": 0.0}, {"cHW": 0.2, "cHWtil": 0.3, "cHq3": -0.02}):
        datasets = enumerate(pseudo_experiments(bench, nature(), truth))
        point = {"cHW": truth["cHW"]}
        p_values = [experiment.p_value(point, d, profile=True, random_state=i) for i, d in datasets]
        show(bench, "profiled", truth, p_values)


def run(bench: Bench) -> None:
    bench.run_parts(
        models, simulations, undertrained, variants, intervals, counting, nuisances, profiled
    )
