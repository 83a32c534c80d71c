"""Everything that `treelevel eft limits` computes, in one call."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from treelevel import polynomial
from treelevel.errors import InputError
from treelevel.events.sample import Analysis, Sample
from treelevel.inference.diagnostics import influence
from treelevel.inference.experiment import Experiment, Observed, one_blas_thread, window
from treelevel.inference.results import Limits
from treelevel.inference.scan import Scan
from treelevel.progress import progress
from treelevel.threads import thread_map

#: With more coefficients than this, contours are drawn only for the pairs that are asked for.
MOST_COEFFICIENTS_PAIRED = 5


@one_blas_thread()
def limits(
    model: Any,
    samples: Sample | Sequence[Sample] | Analysis,
    lumi: float,
    data: Observed | None = None,
    *,
    coefficients: Sequence[str] | None = None,
    profile: bool = False,
    contours: Sequence[tuple[str, str]] | None = None,
    energy_cuts: Sequence[float] = (),
    energy: str = "m_all",
    n_jobs: int | None = None,
    **settings: Any,
) -> Limits:
    """Expected intervals and contours, and observed ones if there are `data`.

    Args:
        model, samples, lumi, data, **settings: as for `Experiment`.
        coefficients: the ones to test; the others stay at zero. By default all.
        profile: also test each with the other `coefficients` profiled, and profile the contours.
        contours: pairs of coefficients. By default all pairs, for up to five coefficients.
        energy_cuts: repeat the intervals with only the events whose `energy` is below each.
        energy: a feature that measures the energy of the collision.
    """
    experiment = Experiment(model, samples, lumi, **settings)
    if isinstance(coefficients, str):
        coefficients = [coefficients]
    names = list(dict.fromkeys(coefficients or experiment.coefficients))
    if contours is None:
        contours = list(combinations(names, 2)) if len(names) <= MOST_COEFFICIENTS_PAIRED else []
    polynomial.require_known(names, experiment.coefficients)
    for pair in contours:
        if isinstance(pair, str) or len(set(pair)) != 2 or len(pair) != 2:
            raise InputError(f"a contour needs two different coefficients; got {pair!r}")
        polynomial.require_known(pair, names)
    cuts = sorted(set(map(float, energy_cuts)))
    if not np.isfinite(cuts).all():
        raise InputError(f"energy cuts must be finite; got {list(energy_cuts)}")

    datasets: dict[str, Observed | None] = {"expected": None}
    if data is not None:
        datasets["observed"] = data
    profiled = names if profile and len(names) > 1 else []
    result = Limits(experiment, data, names, experiment.fisher(), energy, bool(profiled))
    steps = len(names) + len(datasets) * (len(names) * (1 + len(cuts)) + len(profiled))
    steps += len(datasets) * len(contours)
    with progress("Testing coefficients", steps, "scans") as bar:

        def run(task: Callable[[Any], Any], items: Sequence[Any]) -> dict[Any, Any]:
            def step(item: Any) -> Any:
                outcome = task(item)
                bar.update(1)
                return outcome

            return dict(zip(items, thread_map(step, items, n_jobs), strict=True))

        # The cuts come first, so that a mistake in them costs no time.
        for cut in cuts:
            below = experiment.below(energy, cut)
            result.below[cut] = {
                kind: run(partial(below.scan, data=events), names)
                for kind, events in datasets.items()
            }

        def expected(name: str) -> Scan:
            scan = experiment.scan(name)
            ends = [end for end in np.ravel(scan.intervals(95)).tolist() if np.isfinite(end)]
            result.influences[name] = [influence(experiment.statistic([name]), e) for e in ends]
            return scan

        result.scans["expected"] = run(expected, names)
        result.scans["rate_only"] = run(experiment.using(statistic="rate").scan, names)
        if data is not None:
            result.scans["observed"] = run(partial(experiment.scan, data=data), names)
        for kind, events in datasets.items() if profiled else ():
            task = partial(experiment.scan, data=events, profile=profiled)
            result.scans[f"{kind}_profiled"] = run(task, names)

        suffix = "_profiled" if profiled else ""

        def contour(kind: str, pair: tuple[str, str]) -> Any:
            box = [window([result.scans[kind + suffix][name]]) for name in pair]
            return experiment.contour(*pair, datasets[kind], profile=profiled, box=box)

        for kind in datasets:
            result.contours[kind] = run(partial(contour, kind), [tuple(p) for p in contours])
    return result
