"""Event generation: cross sections against references, speed, memory, and the ZH model.

`speed` compares with the OpenLoops in the folder OPENLOOPS_PATH, which needs the library ppvv2.
"""

import os
import runpy
import sys
import tempfile
import time
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

import treelevel as tl
from benchmarks.amplitude import openloops_seconds
from benchmarks.harness import Bench, measure, run_process
from treelevel.amplitudes import zh
from treelevel.generate import Cuts, EventGenerator
from treelevel.polynomial import as_term, label

# Gauss quadrature over OpenLoops: 13 TeV, NNPDF31_lo_as_0118 at m_Z, α_s = 0.118.
_REFERENCE_PB = 1.4504
_EDGES = [0, 190, 250, 346, 500, 1000, 3000]
_BINS_PB = [0.10411, 0.73829, 0.41926, 0.14309, 0.043788, 0.0018487]
_SETTINGS = {"cuts": Cuts(sqrt_s_max=3000.0), "n_jobs": 1, "random_state": 0}


def _events(generator: EventGenerator, n_events: int) -> tuple[object, pd.DataFrame]:
    """A run, and the weight in pb, √ŝ and cos θ of each event as its file has them."""
    with tempfile.NamedTemporaryFile(suffix=".lhe") as file:
        run = generator.write(file.name, n_events)
        lines = Path(file.name).read_text().split("</init>\n")[1].splitlines()[:-1]
    weight = np.loadtxt(lines[1::7], usecols=2)
    first, second = (np.loadtxt(lines[row::7], usecols=9) for row in (2, 3))
    px, py, pz, energy = np.loadtxt(lines[4::7], usecols=(6, 7, 8, 9)).T
    sqrt_s = 2 * np.sqrt(first * second)
    along = (pz * (first + second) - energy * (first - second)) / sqrt_s
    cos_theta = along / np.sqrt(along**2 + px**2 + py**2)
    return run, pd.DataFrame({"weight": weight / n_events, "sqrt_s": sqrt_s, "cos": cos_theta})


def _pulls(events: pd.DataFrame) -> str:
    sums, squares = (
        np.histogram(events.sqrt_s, _EDGES, weights=events.weight**k)[0] for k in (1, 2)
    )
    return " ".join(f"{pull:+.1f}" for pull in (sums - _BINS_PB) / np.sqrt(squares))


def reference(bench: Bench) -> None:
    run, events = _events(EventGenerator("ggzz", **_SETTINGS), 20_000 if bench.quick else 500_000)
    bench.value(f"cross section, reference {_REFERENCE_PB}", run.cross_section)
    bench.value("pulls of the events in the six bins", _pulls(events))
    bench.value("unweighting efficiency", run.efficiency)
    bench.value("events above the assumed maximum", run.n_overweight)
    for limits, expected in zip(pairwise(_EDGES), _BINS_PB, strict=True):
        sigma = EventGenerator("ggzz", **{**_SETTINGS, "cuts": Cuts(*limits)}).cross_section()
        bench.value(f"integral over {limits} GeV, reference {expected}", sigma)
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/pythia_user_process.py"))
    sigma, error = example["cross_section"](5000 if bench.quick else 200_000)
    bench.value("Pythia with the surrogate as a user process", f"{sigma:.4f} +- {error:.4f} pb")


def exact_stage(bench: Bench) -> None:
    X = np.random.default_rng(0).uniform([183, -0.99], [3000, 0.99], (30, 2))
    poor = tl.Surrogate(process="ggzz").fit(X, tl.amplitudes.ggzz()(X))
    for name, model, exact in (
        ("poor", poor, False),
        ("poor", poor, True),
        ("pretrained", "ggzz", True),
    ):
        generator = EventGenerator(model, exact=exact, **_SETTINGS)
        run, events = _events(generator, 5000 if bench.quick else 100_000)
        name += ", --exact" * exact
        bench.value(f"{name}: cross section", run.cross_section)
        bench.value(f"{name}: pulls in the six bins", _pulls(events))
        if run.exact:
            bench.value(f"{name}: exact calls per event", run.exact.n_calls / run.n_events)
            bench.value(
                f"{name}: overweight events", f"{run.n_overweight}, up to {run.largest_weight:.3g}"
            )


def speed(bench: Bench) -> None:
    n = 20_000 if bench.quick else 1_000_000
    # A coarse precision leaves the trials that the events themselves need.
    settings = {"precision": 0.01, **_SETTINGS}
    generator = EventGenerator("ggzz", **settings)
    _, events = _events(generator, 1000)
    bench.value(
        "set-up of the grid, CPU s", measure(EventGenerator("ggzz", **settings).cross_section)[0]
    )
    peers = {}
    if "OPENLOOPS_PATH" in os.environ:
        X = events[["sqrt_s", "cos"]].to_numpy()
        start, total = (openloops_seconds(X[:count]) for count in (1, len(X)))
        peers["OpenLoops call at the events' points"] = 1e6 * (total - start) / (len(X) - 1)
    with tempfile.TemporaryDirectory() as folder:
        for scale in (91.1876, "sqrt_s/2"):
            timed = EventGenerator("ggzz", scale=scale, **{**settings, "precision": 3e-4})
            n_trials = timed.write(Path(folder, "one.lhe"), 1).n_trials
            seconds, _ = measure(timed.cross_section, repeats=3)
            bench.compare(f"trial point, scale {scale}", 1e6 * seconds / n_trials, peers, "µs")
        sources = {
            "surrogate": (generator, n),
            "surrogate, --exact": (EventGenerator("ggzz", exact=True, **settings), n // 20),
            "built-in amplitude": (EventGenerator(tl.amplitudes.ggzz(), **settings), n // 20),
        }
        for name, (source, count) in sources.items():
            source.cross_section()
            for path in (Path(folder, "a.lhe"), Path(folder, "a.lhe.gz")):
                seconds, _ = measure(lambda s=source, p=path, c=count: s.write(p, c))
                size = f"events per CPU s, {path.stat().st_size / count:.0f} bytes each"
                bench.value(f"{name}, {path.suffix}", round(count / seconds), size)


def memory(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for count in (1000, 100_000 if bench.quick else 5_000_000):
            arguments = ["ggzz", "--events", count, "--jobs", 1, "-o", Path(folder, "a.lhe.gz")]
            usage = run_process([sys.executable, "-m", "treelevel", "generate", *arguments])
            bench.value(f"{count:,} events", usage.peak_mb, "MB")


def threads(bench: Bench) -> None:
    """Wall-clock time, so the machine must be idle."""
    for exact, count in ((False, 1_000_000), (True, 40_000)):
        count //= 20 if bench.quick else 1
        for n_jobs in (1, 2):
            generator = EventGenerator("ggzz", exact=exact, precision=0.01, n_jobs=n_jobs)
            with tempfile.TemporaryDirectory() as folder:
                write = partial(generator.write, Path(folder, "a.lhe.gz"))
                write(1000)
                seconds, _ = measure(partial(write, count), clock=time.perf_counter)
            name = f"{n_jobs} threads" + ", --exact" * exact
            bench.value(name, round(count / seconds), "events per s")


def off_shell(bench: Bench) -> None:
    amplitude = tl.amplitudes.ggzz(offshell=True)
    model = tl.Surrogate.from_amplitude(amplitude, max_calls=20_000 if bench.quick else 100_000)
    seeded = partial(EventGenerator, model, random_state=0, n_jobs=1)
    peak = seeded(cuts=Cuts(124.0, 126.0), precision=1e-3).cross_section()
    bench.value(f"Higgs peak, closed form {_higgs_peak_pb():.4f}", peak)
    generator = seeded(precision=2e-3)
    bench.value("set-up of the grid, CPU s", measure(generator.cross_section)[0])
    with tempfile.NamedTemporaryFile(suffix=".lhe") as file:
        seconds, run = measure(lambda: generator.write(file.name, 200_000))
    bench.value("cross section", run.cross_section)
    bench.value("unweighting efficiency", run.efficiency)
    bench.value("events above the assumed maximum", f"{run.n_overweight} of {run.n_events}")
    bench.value("events per CPU s", round(run.n_events / seconds))


def _higgs_peak_pb() -> float:
    """σ(gg → H) Γ(H → Z*Z*)/Γ_H at leading order, within 1 GeV of the pole."""
    m_h, m_z, m_w, width = 125.0, 91.1876, 80.379, 4.07e-3
    fermi = np.pi / 132.5 / (np.sqrt(2) * m_w**2 * (1 - (m_w / m_z) ** 2))
    tau = (m_h / (2 * 173.0)) ** 2
    loop = 1.5 * (tau + (tau - 1) * np.arcsin(np.sqrt(tau)) ** 2) / tau**2
    y = np.linspace(-1, 1, 2001) * np.log(13000 / m_h)
    gluons = tl.load_pdf().xf([21], np.minimum(m_h / 13000 * np.exp(y), 1), m_z)[:, 0]
    production = fermi * (0.118 * loop) ** 2 / (288 * np.sqrt(2) * np.pi)
    production *= 0.3893793721e9 * np.trapezoid(gluons * gluons[::-1], y)
    m = np.linspace(20, m_h - 20, 2001)
    shape = 2 * m * m_z * 2.4952 / np.pi / ((m**2 - m_z**2) ** 2 + (m_z * 2.4952) ** 2)
    x3, x4 = np.meshgrid(*[(m / m_h) ** 2] * 2)
    kallen = np.where(m[:, None] + m < m_h, (1 - x3 - x4) ** 2 - 4 * x3 * x4, 0).clip(0)
    rate = fermi * m_h**3 / (16 * np.sqrt(2) * np.pi) * np.sqrt(kallen) * (kallen + 12 * x3 * x4)
    decay = np.trapezoid(shape * np.trapezoid(shape * rate, m), m)
    return production * decay / width * 2 / np.pi * np.arctan(2 / width)


def zh_model(bench: Bench) -> None:
    table = pd.read_csv(bench.data / "eft/zh_points.csv")
    momenta = (table.filter(regex=f"^{name}_") for name in ("q", "lp", "lm", "h"))
    expected = table.iloc[:, -10:].rename(columns=lambda name: label(as_term(name)))
    ours = zh.squared_amplitude(table.quark_pdg, *momenta)
    worst = abs(ours / expected[list(map(label, zh.TERMS))] - 1).max(axis=None)
    bench.value("worst relative difference from zh_points.csv", worst)
    weights = tl.read_events([bench.data / "eft/zh_smeft_a.lhe.gz"]).weights
    terms = tl.ZHModel(pt_min=0.0, pdf="NNPDF23_lo_as_0130_qed").cross_section_terms
    for term, ratios in zip(weights.terms, weights.monomials.T / weights.sm, strict=True):
        sample = f"{ratios.mean():.4f} +- {ratios.std() / np.sqrt(len(ratios)):.4f}"
        bench.value(f"{label(term)}: model | MadGraph", f"{terms[term] / terms[()]:.4f} | {sample}")
    model = tl.ZHModel(background=2.0)
    seconds, sample = measure(lambda: model.simulate(500_000, n_jobs=1))
    bench.value("simulate 500,000 events, CPU s", seconds)
    bench.value(
        "their true ratio, CPU s", measure(lambda: model.true_coefficients(sample.features, 1))[0]
    )


def run(bench: Bench) -> None:
    bench.run_parts(reference, exact_stage, speed, memory, threads, off_shell, zh_model)
