"""Fit a table: validate each method on held-out rows, then fit the best one to every row."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from treelevel.amplitudes.catalogue import load_process
from treelevel.amplitudes.process import Process
from treelevel.errors import InputError
from treelevel.files import PathLike
from treelevel.model import Domain, Model
from treelevel.surrogate.coordinates import Coordinates, Unfolded, Warps, axes_at
from treelevel.surrogate.dataset import Dataset
from treelevel.surrogate.learners import Problem
from treelevel.surrogate.pilot import Pilot
from treelevel.surrogate.region import process_for, table_domain
from treelevel.surrogate.repeats import merged
from treelevel.surrogate.selection import select
from treelevel.threads import resolve_jobs

METHODS = ("auto", "trees", "gaussian", "network", "paper")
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

        settings: dict[str, Any] = {
            "n_regions": n_regions,
            "random_state": random_state,
            "n_jobs": n_jobs,
        }
        model = fit_paper(data.X, data.y, domain, data.output_names, process=process, **settings)
        return Fitted(model, process, None, training)

    # A process's symmetry makes mirror images the same point.
    chart = Unfolded(process.phase_space.chart()) if process else None
    data = merged(data, axes_at(chart, data.X) if chart else data.X)
    if len(data) < LEAST_ROWS:
        raise InputError(f"a surrogate needs at least {LEAST_ROWS} distinct rows, got {len(data)}")
    rng = np.random.default_rng(random_state)
    data = data[rng.permutation(len(data))]
    # BLAS sums in an order that depends on its threads, and is slow on them for small matrices.
    with threadpool_limits(1):
        pilot = Pilot(data)
        coordinates: Coordinates = chart or pilot.warps()
        problem = Problem(domain, coordinates, pilot.targets(coordinates), tolerance, n_jobs)
        best = select(problem, data, method, rng)
        scales = best.scales()
        model = best.learner.fit(data, scales)
    training |= {
        "method": best.learner.name,
        "targets": list(map(str, best.learner.problem.targets)),
    }
    if best.learner.name == "trees" and isinstance(coordinates, Warps):
        pairs = zip(coordinates.warps, data.input_names, strict=True)
        training["axes"] = [warp.formula(name) for warp, name in pairs]
    comparison = best.comparison.with_std_times(scales)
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
