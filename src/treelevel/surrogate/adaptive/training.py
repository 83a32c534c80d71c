"""`Surrogate.from_amplitude`: refine, check on fresh points, and say what was reached."""

import json
import secrets
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from treelevel.amplitudes.base import Amplitude
from treelevel.amplitudes.chart import Chart
from treelevel.amplitudes.function import FunctionAmplitude, Space
from treelevel.amplitudes.round_trip import RoundTrip
from treelevel.errors import InputError, TreelevelWarning
from treelevel.extras import require
from treelevel.files import PathLike, to_json
from treelevel.model import Program
from treelevel.surrogate.adaptive.assembly import axes, build_model, build_trees
from treelevel.surrogate.adaptive.box import Box
from treelevel.surrogate.adaptive.checking import Check, check, largest_jump
from treelevel.surrogate.adaptive.evaluation_store import EvaluationStore, Floats
from treelevel.surrogate.adaptive.evaluator import Evaluator
from treelevel.surrogate.adaptive.extension import Extension
from treelevel.surrogate.adaptive.poles import Poles, Reference, breit_wigner_reference
from treelevel.surrogate.adaptive.refinement import Refiner
from treelevel.surrogate.adaptive.sample import Sample
from treelevel.surrogate.adaptive.summary import SURPRISE, is_in_doubt, record, validation, verdict
from treelevel.surrogate.estimator import Surrogate

DEFAULT_CALLS = 10_000
DEFAULT_CALLS_WITH_TOLERANCE = 200_000
MIN_CALLS, MAX_CALLS = 30, 5_000_000
MIN_TOLERANCE = 1e-12
MAX_INPUTS = 10

# Cells aim at this share of the tolerance, so that two errors together, a jump, stay within it.
_MARGIN = 0.4


def train_surrogate(
    amplitude: Any,
    *,
    max_calls: int | None = None,
    tolerance: float | None = None,
    domain: Space | None = None,
    process: Space | None = None,
    outputs: Sequence[str] | None = None,
    reference: Reference | None = None,
    extend: Surrogate | None = None,
    store: PathLike | None = None,
    executor: Any = None,
    method: str = "adaptive",
    n_regions: int = 1,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> Surrogate:
    """Train a surrogate on points of its own choice.

    Parameters
    ----------
    amplitude
        An `Amplitude`, or a function with its `domain` ({"x": (0, 1)}) or `process`, and the names
        of its `outputs` if it has several. `FunctionAmplitude` says how it is called.
    max_calls, tolerance
        Training stops at this many exact calls, check points included, or when no relative error
        is above the tolerance. The default is 10,000 calls, or 200,000 if there is a tolerance.
    reference
        A cheap function with one argument for each input, written with operators and NumPy
        ufuncs. The leaves learn the ratio to it, and the model holds it.
    extend
        A model of the same amplitude on a smaller domain. Only the rest is trained.
    store
        The file that keeps every evaluation, and from which a stopped run resumes. A run with a
        larger budget or a smaller tolerance starts from its points, and counts them as calls.
        Without it, a temporary file serves, which stays if training is stopped.
    executor, n_jobs
        Any `concurrent.futures` executor, or a Dask client or address; else `n_jobs` local workers.
    method, n_regions
        "paper" fits Bishara and Montull's XGBoost, in 1 or 10 regions, to uniform points instead.

    The result's `training_` tells whether the tolerance was met and how many calls were made, and
    its `evaluations_` holds the columns of all exact values.
    """
    amplitude = _as_amplitude(amplitude, domain, process, outputs)
    budget = _checked_budget(max_calls, tolerance)
    if random_state is not None and not (isinstance(random_state, Integral) and random_state >= 0):
        raise InputError(f"random_state must be None or an integer from 0, got {random_state!r}")
    if method not in ("adaptive", "paper"):
        raise InputError(f'method must be "adaptive" or "paper", got {method!r}')
    if method == "paper" and (tolerance or reference or extend or not amplitude.process):
        raise InputError("the paper's method needs a process, and has no tolerance or reference")
    if method == "adaptive" and n_regions != 1:
        raise InputError("only the paper's method has regions")
    reference = _checked_reference(reference, amplitude) or breit_wigner_reference(amplitude)
    extension = Extension(extend, amplitude, reference) if extend else None

    with (
        _open_store(store, amplitude) as evaluations,
        Evaluator(amplitude, evaluations, executor, n_jobs) as evaluator,
    ):
        if method == "paper":
            surrogate = _train_paper(evaluator, budget, n_regions, random_state, n_jobs)
        else:
            # The choice of points must not depend on how BLAS shares out its sums.
            with threadpool_limits(1, "blas"):
                surrogate = _train_cells(
                    evaluator, budget, tolerance, reference, extension, random_state, n_jobs
                )
        surrogate.evaluations_ = evaluator.table()
    training = surrogate.training_
    training["amplitude"] = {"name": amplitude.name, "parameters": amplitude.parameters}
    training |= json.loads(to_json(training))
    if is_in_doubt(training):
        warnings.warn(verdict(training), TreelevelWarning, stacklevel=3)
    return surrogate


def _train_cells(
    evaluator: Evaluator,
    budget: int,
    tolerance: float | None,
    reference: Reference | None,
    extension: Extension | None,
    seed: int | None,
    n_jobs: int | None,
) -> Surrogate:
    amplitude = evaluator.amplitude
    chart = extension.chart if extension else amplitude.chart
    boxes = extension.boxes if extension else [Box.of(chart)]
    poles = (
        extension.poles if extension else Poles.of(amplitude, reference, boxes[0].locator(chart))
    )
    # A plain budget is there to be spent. A tolerance below the noise is not worth many calls.
    averaging = 3 if tolerance else 10
    goal = _MARGIN * (tolerance or MIN_TOLERANCE)
    seed = secrets.randbits(32) if seed is None else seed
    settings = {"budget": budget, "goal": goal, "seed": seed, "domain": str(amplitude.domain)}
    earlier = _earlier_points(evaluator, chart, boxes, settings)
    reserve = int(np.clip(budget // 20, 10, 5000))
    budget = max(budget, len(earlier) + reserve)
    rng = np.random.default_rng([seed, len(earlier)])
    refiner = Refiner(evaluator, chart, boxes, poles, goal, averaging, rng, n_jobs)
    refiner.start(earlier, budget - reserve, reference, extension.target if extension else None)
    finished, checked = _refine_and_check(refiner, budget, reserve, tolerance)

    trees = build_trees(refiner, checked)
    values, spread = extension.join(trees) if extension else trees[0]
    model = build_model(refiner, values, spread)

    def outputs(X: Floats, u: Floats) -> Floats:
        columns = np.broadcast_arrays(*axes(list(X.T), list(u.T), poles, refiner.cusps))
        return model.outputs(np.hstack([X, model.forest.predict(np.column_stack(columns))]))

    training = record(refiner, checked, tolerance, finished) | {
        "max_calls": budget,
        "n_leaves": model.forest.n_leaves,
        "largest_jump": largest_jump(values, chart, refiner.target, outputs),
    }
    if extension:
        training["extends"] = {**extension.old.training_, "validation": extension.old.validation_}
    figures = validation(model, checked, amplitude, " in the added region" if extension else "")
    return Surrogate.from_model(
        model, amplitude.process, figures, training, random_state=seed, n_jobs=n_jobs
    )


def _earlier_points(
    evaluator: Evaluator, chart: Chart, boxes: Sequence[Box], settings: dict[str, Any]
) -> Sample:
    """What runs with other settings have left in the store, inside the `boxes`."""
    X = evaluator.store.points_before(settings)
    X = X[evaluator.amplitude.domain.contains(X)]
    u = chart.coordinates(X)
    return Sample.at(X[np.any([box.contains(u) for box in boxes], axis=0)], chart, evaluator)


def _train_paper(
    evaluator: Evaluator, budget: int, n_regions: int, seed: int | None, n_jobs: int | None
) -> Surrogate:
    import pandas as pd

    from treelevel.surrogate.paper.regions import paper_points

    require("xgboost", extra="paper")
    amplitude: Any = evaluator.amplitude
    X = paper_points(amplitude.process, budget, n_regions, np.random.default_rng(seed))
    y = amplitude.outputs(X, evaluator(X)[0])
    valid = ~np.isnan(y[:, 0])
    surrogate = Surrogate(
        method="paper",
        process=amplitude.process,
        n_regions=n_regions,
        random_state=seed,
        n_jobs=n_jobs,
    ).fit(
        pd.DataFrame(X[valid], columns=amplitude.domain.names),
        pd.DataFrame(y[valid], columns=amplitude.output_names).squeeze(axis=1),
    )
    surrogate.training_ |= {"n_calls": evaluator.n_calls, "n_failed": evaluator.n_failed}
    if not valid.all():
        message = f"{evaluator.n_failed:,} calls failed and were left out"
        warnings.warn(message, TreelevelWarning, stacklevel=4)
    return surrogate


def _refine_and_check(
    refiner: Refiner, budget: int, reserve: int, tolerance: float | None
) -> tuple[bool, Check]:
    """Check points that miss the tolerance join the sample, and new ones judge the result.

    Without a tolerance, they miss if they are far worse than any training point.
    """
    while True:
        finished = refiner.refine(budget - reserve)
        n_calls = min(reserve, max(300, refiner.evaluator.n_calls // 10))
        expected = max(refiner.goal, *(cell.worst for cell in refiner.leaves))
        allowed = tolerance or SURPRISE * expected
        checked = check(refiner, n_calls, allowed)
        missed = (checked.errors > allowed) & ~checked.noisy
        if not (finished and missed.any()) or refiner.calls_left < n_calls:
            return finished, checked
        refiner.learn(checked.points)


def _as_amplitude(
    amplitude: Any, domain: Space | None, process: Space | None, outputs: Sequence[str] | None
) -> Amplitude:
    spaces = [space for space in (domain, process) if space is not None]
    if isinstance(amplitude, Amplitude):
        if spaces or outputs:
            raise InputError(f"{amplitude.name} brings its own domain and outputs")
    elif len(spaces) != 1:
        raise InputError(
            'expected an Amplitude, or a function with either domain={"x": (0, 1)} or a process'
        )
    else:
        amplitude = FunctionAmplitude(amplitude, spaces[0], outputs=outputs)
    if len(amplitude.domain.names) > MAX_INPUTS:
        raise InputError(f"{amplitude.name} has over {MAX_INPUTS} inputs; fit a table instead")
    return amplitude


def _checked_budget(max_calls: int | None, tolerance: float | None) -> int:
    if tolerance is not None and not (
        isinstance(tolerance, Real) and MIN_TOLERANCE <= tolerance < 1
    ):
        raise InputError(f"tolerance must be from {MIN_TOLERANCE:g} to below 1, got {tolerance!r}")
    if max_calls is None:
        return DEFAULT_CALLS_WITH_TOLERANCE if tolerance else DEFAULT_CALLS
    if not (isinstance(max_calls, Integral) and MIN_CALLS <= max_calls <= MAX_CALLS):
        raise InputError(
            f"max_calls must be an integer from {MIN_CALLS} to {MAX_CALLS:,}, got {max_calls!r}"
        )
    return int(max_calls)


def _checked_reference(reference: Reference | None, amplitude: Amplitude) -> Reference | None:
    """Fail now, not after all calls, if a function cannot be put into a model."""
    d, k = len(amplitude.domain.names), len(amplitude.piece_names)
    try:
        Program.trace(lambda *v: amplitude.combine(v[:d], v[d:]), d + k)
        for function in filter(None, [reference, *(r.s for r in amplitude.resonances)]):
            Program.trace(function, d)
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"a reference or a resonance's s takes {', '.join(amplitude.domain.names)}; they and "
            f"combine may use only operators and NumPy ufuncs: {error}"
        ) from error
    return reference


@contextmanager
def _open_store(path: PathLike | None, amplitude: Amplitude) -> Iterator[EvaluationStore]:
    if path is None and isinstance(amplitude, RoundTrip):
        path = amplitude.folder / "evaluations"
    if path is not None:
        yield EvaluationStore(path, amplitude.identity)
        return
    with tempfile.NamedTemporaryFile(prefix="treelevel-", suffix=".evaluations", delete=False) as f:
        store = EvaluationStore(f.name, amplitude.identity)
    try:
        yield store
    except BaseException as error:
        if len(store):
            error.add_note(f"To go on from the values computed so far, pass store={f.name!r}")
        else:
            store.path.unlink()
        raise
    store.path.unlink()
