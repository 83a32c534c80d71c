"""Both workflows on real input, and their report."""

import shutil
from importlib import resources
from pathlib import Path

import treelevel as tl
from treelevel.executors import open_executor
from treelevel.files import atomic_path
from treelevel.report.eft_limits import add_limits
from treelevel.report.eft_model import add_model
from treelevel.report.page import Report
from treelevel.report.surrogate import add_validation
from treelevel.surrogate.adaptive import describe_training
from treelevel.threads import resolve_jobs

_DATA = Path(str(resources.files("treelevel") / "data"))
_TABLE, _EVENTS = "ggzz_openloops.csv.gz", "zh_smeft.lhe.gz"
_CALLS = 10_000
_LUMI = 3.0


def run_demo(folder: Path, n_jobs: int | None = None) -> Path:
    """Write the inputs, both models, the limits and report.html, and return the page's path."""
    for name in (_TABLE, _EVENTS):
        with atomic_path(folder / name) as temporary:
            shutil.copyfile(_DATA / name, temporary)
    # Most of a first run is compilation, which only another process can share.
    with open_executor(None, min(2, resolve_jobs(n_jobs))) as pool:
        amplitude_half = pool.submit(_surrogate, folder)
        eft_half = _limits(folder)
        report = Report("A gg→ZZ surrogate, and SMEFT limits from ZH")
        report.extend(amplitude_half.result())
    report.extend(eft_half)
    return report.write(folder)


def _surrogate(folder: Path) -> Report:
    print(f"gg→ZZ: training on {_CALLS:,} calls of the one-loop amplitude ...", flush=True)
    surrogate = tl.Surrogate.from_amplitude(tl.amplitudes.ggzz(), max_calls=_CALLS, n_jobs=1)
    surrogate.save(folder / "ggzz.tlm")
    table = tl.read_table(folder / _TABLE)
    X = table.numbers(["sqrt_s", "cos_theta"])
    comparison = surrogate.compare(X, table.numbers(["m2"])[:, 0])
    figures = comparison.figures("OpenLoops")["outputs"]["m2"]
    agreement = (
        f"Against {len(X):,} points from OpenLoops, the median relative error is "
        f"{figures['median']:.1e} and the worst is {figures['worst']:.1e}."
    )
    print(f"gg→ZZ: {agreement}", flush=True)

    report = Report("")
    report.section("A surrogate for gg→ZZ")
    report.text(
        "ggzz.tlm was trained on the built-in one-loop amplitude, for √ŝ up to 3 TeV and pT above "
        f"1 GeV. {describe_training(surrogate.training_)}"
    )
    report.text(
        f"{agreement} OpenLoops is by Buccioni et al., Eur. Phys. J. C 79, 866. At some points its "
        "own rounding error is larger than the surrogate's error, which widens the pulls below."
    )
    add_validation(report, surrogate, X, comparison)
    return report


def _limits(folder: Path) -> Report:
    sample = tl.read_events(folder / _EVENTS, n_jobs=1)
    print(f"ZH: training a Boosted Information Tree on {len(sample):,} events ...", flush=True)
    bit = tl.BoostedInformationTree(n_folds=2, n_jobs=1).fit(sample.features, sample.weights)
    bit.save(folder / "zh.tlm")
    print(f"ZH: setting limits at {_LUMI:g}/fb ...", flush=True)
    limits = tl.limits(bit, sample, _LUMI, toys=4000, n_jobs=1)
    limits.write(folder)
    print(limits, flush=True)

    report = Report("")
    report.section("A Boosted Information Tree for ZH")
    report.text(
        f"zh.tlm was trained on {len(sample):,} parton-level events of pp → ZH, Z → ℓℓ at 13 TeV, "
        "from MadGraph5_aMC@NLO with SMEFTsim 3 (Λ = 1 TeV). Each event enters the limits through "
        "the half of the model that did not see it. There is no background or detector here."
    )
    add_model(report, limits.experiment)
    add_limits(report, limits)
    return report
