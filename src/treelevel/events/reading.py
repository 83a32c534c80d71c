"""Read the events of one process, or the features of any events."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import as_completed
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from treelevel.errors import InputError, TreelevelWarning
from treelevel.events.definitions import Definitions
from treelevel.events.functions import holds
from treelevel.events.layouts import Problem
from treelevel.events.options import ReadOptions
from treelevel.events.pipeline import Piece, Plan, file_kind, gather, open_source
from treelevel.events.process import ProcessFiles, absent_features, common_spelling, feature_frame
from treelevel.events.sample import Sample
from treelevel.events.theory import with_theory_systematics
from treelevel.executors import open_executor
from treelevel.files import PathLike
from treelevel.progress import progress
from treelevel.threads import resolve_jobs, thread_map

# Threads start at once but share the interpreter. Processes win above this many bytes of input.
_WORTH_PROCESSES = 500 * 2**20

StoredDefinitions = Mapping[str, Any] | Sequence[str] | None


def read_events(
    files: Any,
    *,
    definitions: StoredDefinitions = None,
    n_jobs: int | None = None,
    executor: Any = None,
    **options: Any,
) -> Sample:
    """The features and polynomial weights of one process.

    Args:
        files: an LHE, ROOT, Parquet or CSV file, a data frame, an awkward array, or a list of
            those. Several files are averaged, and files of different processes are refused.
        definitions: the `feature_definitions` of a model or sample, to get the same features.
        n_jobs: local threads, or processes for large inputs; by default all CPUs.
        executor: a `concurrent.futures` executor, or a Dask client or address, to read on.
        **options: the fields of `ReadOptions`, such as `order`, `card`, `features`, `selection`.
    """
    known = [field.name for field in fields(ReadOptions)]
    if unknown := sorted(set(options) - set(known)):
        raise InputError(f"unknown option {unknown[0]!r}; the options are {', '.join(known)}")
    stated = ReadOptions(**options)
    process = ProcessFiles(files, stated)
    complete = process.complete(Definitions.from_content(definitions or {}).extended(stated))
    process.prepare(complete, common_spelling([process], stated.coefficients))
    sample, _ = process.assemble(run_plans(Plan.read, process.plans, n_jobs, executor))
    require_events([sample], complete.selection)
    (sample,) = with_theory_systematics([sample], stated.theory)
    warn_of_problems(sample.notes)
    return sample


def event_features(
    events: Any,
    definitions: Mapping[str, Any] | Sequence[str],
    *,
    tree: str | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """A model's features for every event of a file, in order. No weights are needed.

    If the definitions have a selection, a last column `selected` says which events pass it.
    """
    stated = Definitions.from_content(definitions)
    helpers = {"selected": stated.selection} if stated.selection else {}
    plan = Plan(open_source(events, tree), replace(stated, selection=None), helpers=helpers)
    (pieces,) = run_plans(Plan.read, [plan], n_jobs, None)
    frame = feature_frame(gather([piece.columns for piece in pieces], "features"), stated)
    warn_of_problems(absent_features(frame, plan.source.name))
    if helpers:
        frame["selected"] = holds(gather([piece.helpers for piece in pieces], "selected"))
    return frame


def is_event_file(path: PathLike) -> bool:
    """Whether this is an LHE or ROOT file, which `read_table` cannot read."""
    return file_kind(Path(path)) in ("lhe", "root")


def run_plans(
    work: Callable[..., list[Piece]], plans: Sequence[Plan], n_jobs: int | None, executor: Any
) -> list[list[Piece]]:
    """Each plan's pieces, in the order of its events whichever worker read them."""
    tasks = [(index, span) for index, plan in enumerate(plans) for span in plan.source.spans()]
    workers = min(resolve_jobs(n_jobs), len(tasks)) if len(tasks) > 1 else 1
    small = sum(plan.source.size for plan in plans) < _WORTH_PROCESSES
    with progress("Reading", unit="events") as bar:
        if executor is None and (workers == 1 or small):
            results = thread_map(lambda t: work(plans[t[0]], t[1], bar.update), tasks, workers)
        else:
            with open_executor(executor, workers) as pool:
                futures = [pool.submit(work, plans[index], span) for index, span in tasks]
                try:
                    for future in as_completed(futures):
                        bar.update(sum(piece.totals.events for piece in future.result()))
                finally:
                    for future in futures:
                        future.cancel()
                results = [future.result() for future in futures]
    by_plan: list[list[Piece]] = [[] for _ in plans]
    for (index, _), pieces in zip(tasks, results, strict=True):
        by_plan[index] += pieces
    return by_plan


def require_events(samples: Sequence[Sample], selection: str | None) -> None:
    """Refuse a selection that leaves nothing."""
    if not np.any([len(sample) for sample in samples]):
        raise InputError(f"no event passes the selection {selection or 'of any channel'!r}")


def warn_of_problems(notes: Iterable[str]) -> None:
    """Warn of those notes that can mean a wrong result."""
    for note in notes:
        if isinstance(note, Problem):
            warnings.warn(str(note), TreelevelWarning, stacklevel=3)
