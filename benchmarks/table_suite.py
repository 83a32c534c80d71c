"""Parts of the topic `tables` that run over many closed forms, exact and with noise."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.interpolate import RegularGridInterpolator

import treelevel as tl
from benchmarks import peers
from benchmarks.harness import Bench


def ridge(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (2 + np.sin(5 * x * y)) / (0.01 + (x - y * y) ** 2)


def threshold(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    root = np.sqrt(np.abs(x - 0.37))
    return (3 + x * y) * np.exp(np.where(x < 0.37, -root, root * (0.5 + 0.2 * y * y)))


# The number of inputs, which lie in [−1, 1], and the function.
FUNCTIONS: dict[str, tuple[int, Callable[..., np.ndarray]]] = {
    "resonance": (1, lambda x: 1 / ((x + 0.3) ** 2 + 0.005) + 30 * np.exp(x)),
    "threshold": (2, threshold),
    "ridge": (2, ridge),
    "forward peak": (2, lambda x, y: (2 + np.cos(3 * x)) / (1.02 + 0.01 * x - y * y)),
    "wave": (2, lambda x, y: np.cos(5 * x * y + x) * np.exp(y)),
    "thin slice": (2, lambda x, y: np.exp(np.cos(5 * x) + x * y) / (1.2 + y)),
    "two bumps": (3, lambda x, y, z: np.exp(-4 * (x * x + y * y)) - 1 / (1 + 3 * (x - z) ** 2)),
    "propagator": (4, lambda a, b, c, d: (2 + a * d) / (0.5 + (a - b + c * c - d) ** 2)),
    "five inputs": (5, lambda a, b, c, d, e: np.sin(2 * a * b + c) + np.log(2 + d * e) * (1 + a)),
}
# "stated" noise differs from row to row and is passed as `sigma`; "hidden" noise is not passed.
NOISES = ("exact", "stated", "hidden")
_FRESH = 4000


class Table(NamedTuple):
    """Rows to fit, and fresh points with their true values, noisy values and errors."""

    rows: tuple
    X: np.ndarray
    truth: np.ndarray
    y: np.ndarray
    sigma: np.ndarray

    def fit(self) -> tl.Surrogate:
        box = {f"x{axis}": (-1, 1) for axis in range(self.X.shape[1])}
        return tl.Surrogate(domain=box, n_jobs=1).fit(*self.rows)


def table(name: str, n: int, noise: str) -> Table:
    """The noise is about 1%: of the value if that is positive, or else of the values' spread."""
    rng = np.random.default_rng([n, list(FUNCTIONS).index(name), NOISES.index(noise)])
    n_inputs, function = FUNCTIONS[name]
    X = rng.uniform(-1, 1, (n + _FRESH, n_inputs))
    if name == "thin slice":
        X[:, 1] = 0.96 * X[:, 0] + 0.04 * X[:, 1]
    truth = function(*X.T)
    size = {"exact": 0.0, "stated": rng.lognormal(0, 0.7, len(X)), "hidden": 1.0}[noise]
    sigma = 0.01 * size * (truth if truth.min() > 0 else np.full(len(X), truth.std()))
    y = rng.normal(truth, sigma)
    rows = X[:n], y[:n], sigma[:n] if noise == "stated" else None
    return Table(rows, X[n:], truth[n:], y[n:], sigma[n:])


def _errors(values: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.abs(values - truth) / (truth if truth.min() > 0 else truth.std())


def _ratios(bench: Bench, what: str, ratios: np.ndarray) -> None:
    """`ratios` holds a peer's error divided by ours, for each table."""
    typical, wins = np.exp(np.log(ratios).mean()), np.count_nonzero(ratios > 1)
    shown = (
        f"{typical:.2f}× (least {ratios.min():.2f}×); ours is smaller in {wins} of {len(ratios)}"
    )
    bench.value(what, shown)


def small(bench: Bench) -> None:
    """The error against the truth from 100 and 300 rows, beside a Gaussian process's."""
    for noise in NOISES:
        ratios = []
        for name, n in itertools.product(FUNCTIONS, (100,) if bench.quick else (100, 300)):
            case = table(name, n, noise)
            ours, theirs = (
                np.quantile(_errors(model.predict(case.X), case.truth), [0.5, 0.99])
                for model in (case.fit(), peers.gaussian_process(*case.rows))
            )
            ratios.append(theirs / ours)
            bench.value(f"  {noise}, {name}, {n} rows", "{:.3g}×, {:.3g}×".format(*ratios[-1]))
        for what, column in zip(("median", "99th percentile"), np.array(ratios).T, strict=True):
            _ratios(bench, f"{noise}: the process's {what} over ours", column)


def coarse_grids(bench: Bench) -> None:
    """Even grids of the functions of two inputs, beside a bicubic spline."""
    X, ratios, shares = np.random.default_rng(0).uniform(-1, 1, (_FRESH, 2)), [], []
    functions = [function for n_inputs, function in FUNCTIONS.values() if n_inputs == 2]
    for function, n in itertools.product(functions, (8,) if bench.quick else (8, 12, 20)):
        lines = np.linspace(-1, 1, n)
        nodes = np.stack(np.meshgrid(lines, lines, indexing="ij"))
        known, truth = function(*nodes), function(*X.T)
        model = tl.Surrogate(n_jobs=1).fit(nodes.reshape(2, -1).T, known.ravel())
        values, std = model.predict(X, return_std=True)
        cubic = RegularGridInterpolator((lines, lines), known, method="cubic")(X)
        ours, theirs = (np.quantile(_errors(v, truth), [0.5, 1]) for v in (values, cubic))
        ratios.append(theirs / ours)
        shares.append(np.mean(np.abs(values - truth) <= std))
    for what, column in zip(("median", "worst error"), np.array(ratios).T, strict=True):
        _ratios(bench, f"the cubic's {what} over ours", column)
    bench.value("in the 68% band", ", ".join(f"{share:.0%}" for share in sorted(shares)))


def bands(bench: Bench) -> None:
    """The shares of fresh rows in the 68% and 95% bands. From 1,000 rows on, noises take turns."""
    sizes = (100,) if bench.quick else (100, 300, 1000, 3000, 10_000, 100_000)
    for turn, n in enumerate(sizes):
        shares = []
        for number, (name, (n_inputs, _)) in enumerate(FUNCTIONS.items()):
            # These would each train a network for minutes. `uuzzg` measures one.
            if n_inputs > 3 and n > 10_000:
                continue
            for noise in NOISES if n < 1000 else [NOISES[(number + turn) % 3]]:
                case = table(name, n, noise)
                model = case.fit()
                values, std = model.predict(case.X, return_std=True)
                total = np.hypot(std, case.sigma) if noise == "stated" else std
                pulls = np.abs(values - case.y) / total
                shares.append([100 * np.mean(pulls <= z) for z in (1, 1.96)])
                shown = "{:.0f}%, {:.0f}%".format(*shares[-1])
                if noise == "stated":
                    inside = (np.mean(np.abs(values - case.truth) <= z * std) for z in (1, 1.96))
                    shown += "; of the truth {:.0%}, {:.0%}".format(*inside)
                bench.value(f"  {name}, {noise}, {model.training_['method']}", shown)
        held = np.all(np.abs(np.array(shares) - [68.27, 95]) <= 5, axis=1)
        low, mean, high = np.min(shares, axis=0), np.mean(shares, axis=0), np.max(shares, axis=0)
        ranges = (f"{m:.1f}% ({a:.0f} to {b:.0f})" for a, m, b in zip(low, mean, high, strict=True))
        bench.value(
            f"{n:,} rows", f"{', '.join(ranges)}; {held.sum()} of {len(held)} within 5 points"
        )
