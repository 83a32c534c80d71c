"""Fit a table: validate each method on held-out rows, then fit the best one to every row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from treelevel.amplitudes.catalogue import load_process
from treelevel.amplitudes.process import Process
from treelevel.errors import InputError
from treelevel.files import PathLike
from treelevel.model import Domain, Model
from treelevel.surrogate.coordinates import Coordinates, Unfolded, Warps
from treelevel.surrogate.dataset import Dataset
from treelevel.surrogate.learners import Learner, Problem, TreeLearner
from treelevel.surrogate.pilot import Pilot
from treelevel.surrogate.region import process_for, table_domain
from treelevel.surrogate.validation import BANDS, Comparison, Floats
from treelevel.threads import resolve_jobs

METHODS = ("auto", "trees", "network", "paper")
MAX_INPUTS = 20
MAX_OUTPUTS = 200
LEAST_ROWS = 5


class Fitted(NamedTuple):
    model: Model
    process: Process | None
    validation: dict[str, Any] | None
    training: dict[str, Any]


def fit_table(
    data: Dataset,
    *,
    method: str,
    process: Process | PathLike | None,
    domain: Domain | Mapping[str, Sequence[float]] | None,
    tolerance: float,
    n_regions: int,
    random_state: int | None,
    n_jobs: int | None,
) -> Fitted:
    """`Surrogate.fit`, whose settings these are."""
    _check(data, method, tolerance, n_regions, random_state)
    n_jobs = resolve_jobs(n_jobs)
    process = None if process is None else process_for(load_process(process), data)
    domain = table_domain(data, domain, process)
    training: dict[str, Any] = {"method": method, "n_points": len(data)}
    if method == "paper":
        from treelevel.surrogate.paper import fit_paper

        settings = {"n_regions": n_regions, "random_state": random_state, "n_jobs": n_jobs}
        model = fit_paper(data.X, data.y, domain, data.output_names, process=process, **settings)
        return Fitted(model, process, None, training)

    rng = np.random.default_rng(random_state)
    data = data[rng.permutation(len(data))]
    # BLAS sums in an order that depends on its threads, and is slow on them for small matrices.
    with threadpool_limits(1):
        pilot = Pilot(data, rng)
        coordinates: Coordinates = (
            Unfolded(process.phase_space.chart()) if process else pilot.warps()
        )
        problem = Problem(domain, coordinates, pilot.targets(coordinates), tolerance, n_jobs)
        best = _validate(TreeLearner(problem), data)
        scales = _calibration(best.comparison)
        model = best.learner.fit(data, scales)
    training |= {"method": best.learner.name, "targets": list(map(str, problem.targets))}
    if isinstance(coordinates, Warps):
        pairs = zip(coordinates.warps, data.input_names, strict=True)
        training["axes"] = [warp.formula(name) for warp, name in pairs]
    comparison = replace(best.comparison, std=best.comparison.std * scales)
    return Fitted(model, process, comparison.figures("held-out rows"), training)


def _check(
    data: Dataset, method: str, tolerance: float, n_regions: int, random_state: int | None
) -> None:
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}; got {method!r}")
    if not isinstance(tolerance, Real) or not 0 < tolerance < 1:
        raise InputError(f"tolerance is a relative error between 0 and 1, got {tolerance!r}")
    if n_regions != 1 and method != "paper":
        raise InputError(f"only the method 'paper' has regions, but the method is {method!r}")
    if random_state is not None and (not isinstance(random_state, Integral) or random_state < 0):
        raise InputError(f"the seed must be an integer ≥ 0 or None, got {random_state!r}")
    if len(data) < LEAST_ROWS:
        raise InputError(f"a surrogate needs at least {LEAST_ROWS} rows, got {len(data)}")
    for what, names, limit in (
        ("inputs", data.input_names, MAX_INPUTS),
        ("outputs", data.output_names, MAX_OUTPUTS),
    ):
        if len(names) > limit:
            raise InputError(f"a surrogate takes at most {limit} {what}, got {len(names)}")


@dataclass(frozen=True)
class _Validated:
    learner: Learner
    comparison: Comparison


def _validate(learner: Learner, data: Dataset) -> _Validated:
    """Predict held-out rows: a tenth of the table up to 3,000, or several folds of a small one."""
    n = len(data)
    size = min(n // 10, 3000) if n >= 2000 else n // 5
    parts = []
    for fold in range(1 if n >= 2000 else min(5, -(-400 // size))):
        held = np.arange(n) // size == fold
        parts.append(data[held].compare(learner.fit(data[~held])))
    held_out = data[np.arange(len(parts) * size)]
    predicted = np.concatenate([part.predicted for part in parts])
    std = np.concatenate([part.std for part in parts])
    return _Validated(
        learner, Comparison(data.output_names, predicted, held_out.y, held_out.sigma, std)
    )


def _calibration(comparison: Comparison) -> Floats:
    """For each output, the factor on `std` with which the 68% and 95% bands hold best.

    It stays near 1 where the rows cannot tell: when they are few, or their own errors dominate.
    """
    factors = np.exp(np.linspace(-2, 2, 81))
    n = len(comparison.exact)
    cost = np.tile((np.log(factors) / 0.4)[:, None] ** 2, len(comparison.names))
    for row, factor in zip(cost, factors, strict=True):
        pulls = np.abs(replace(comparison, std=factor * comparison.std).pulls)
        for z, share in zip(BANDS.values(), (0.6827, 0.95), strict=True):
            variance = share * (1 - share) / n + 0.015**2
            row += (np.mean(pulls <= z, axis=0) - share) ** 2 / variance
    return factors[np.argmin(cost, axis=0)]
