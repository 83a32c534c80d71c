"""Read an analysis: whole, or in parts that fit in memory, and its observed events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treelevel import polynomial
from treelevel.errors import InputError
from treelevel.events.analysis_file import Copy, Description, SampleEntry, describe
from treelevel.events.definitions import Definitions, both
from treelevel.events.functions import holds
from treelevel.events.identity import content_keys, count_repeated
from treelevel.events.layouts import Problem
from treelevel.events.options import ReadOptions
from treelevel.events.pipeline import Plan, distinct_inputs, gather, open_source
from treelevel.events.process import (
    ProcessFiles,
    absent_features,
    common_spelling,
    feature_frame,
    normalize,
    require_distinct_events,
)
from treelevel.events.reading import StoredDefinitions, require_events, run_plans, warn_of_problems
from treelevel.events.sample import DEFAULT_CHANNEL, Analysis, Origin, Sample, Systematic
from treelevel.events.source import Span, Totals
from treelevel.events.theory import with_theory_systematics
from treelevel.events.weights import PolynomialWeights

_SIDES = ("up", "down")


def read_analysis(
    files: Any,
    options: ReadOptions | None = None,
    *,
    definitions: StoredDefinitions = None,
    extra_features: Mapping[str, str] | None = None,
    n_jobs: int | None = None,
    executor: Any = None,
) -> Analysis:
    """The samples of an analysis file (TOML), or the one sample of a list of event files.

    Args:
        options: as for `read_events`; they add to those in an analysis file.
        definitions: a model's feature definitions. Its features are then the first columns.
        extra_features: further columns, by name and expression.
    """
    description = describe(files, options or ReadOptions())
    nominal, common, spelling = _open(description, definitions)
    common = common.extended(ReadOptions(features=extra_features or {}))
    channel_tests = _channel_tests(description.channels)
    processes: dict[tuple[str, ...], ProcessFiles] = {}
    for entry, process in zip(description.samples, nominal, strict=True):
        extras = {"selection": entry.selection, "weight": entry.weight}
        factors = {}
        for nuisance, sides in entry.systematics.items():
            for label, side in zip(_SIDES, sides, strict=True):
                if isinstance(side, str):
                    factors[f"{nuisance} {label}"] = side
                elif isinstance(side, Copy):
                    copy = ProcessFiles(side.files or entry.files, entry.options, entry.name)
                    varied = replace(common, varied_objects=dict(side.objects))
                    copy.prepare(varied, spelling, helpers=channel_tests, **extras)
                    processes[entry.name, nuisance, label] = copy
        process.prepare(common, spelling, helpers=channel_tests | factors, **extras)
        processes[entry.name,] = process

    plans = [plan for process in processes.values() for plan in process.plans]
    pieces = iter(run_plans(Plan.read, plans, n_jobs, executor))
    read = {key: p.assemble([next(pieces) for _ in p.plans]) for key, p in processes.items()}
    samples = [s for entry in description.samples for s in _by_channel(entry, read, description)]
    require_events(samples, common.selection)
    samples = _occupied(samples, description)
    if problems := [*_counted_twice(samples), *_idle_copies(samples)]:
        samples[0] = replace(samples[0], notes=(*samples[0].notes, *problems))
    analysis = Analysis(
        with_theory_systematics(samples, description.options.theory),
        description.control_regions,
        description.channels,
    )
    warn_of_problems(analysis.notes)
    return analysis


def read_data(
    files: Any, analysis: Analysis, *, tree: str | None = None, n_jobs: int | None = None
) -> dict[str, Sample]:
    """Observed events by channel, with the analysis's features and selection, and weight 1."""
    definitions = Definitions.from_content(analysis.feature_definitions or analysis.feature_names)
    selections = analysis.selections or {DEFAULT_CHANNEL: "1"}
    tests = _channel_tests(selections)
    items, repeats = distinct_inputs(files)
    plans = [Plan(open_source(item, tree), definitions, helpers=tests) for item in items]
    by_file = run_plans(Plan.read, plans, n_jobs, None)
    require_distinct_events(plans, by_file)
    pieces = [piece for part in by_file for piece in part]
    features, ids = (gather([p.columns for p in pieces], name) for name in ("features", "ids"))
    weights = PolynomialWeights([], np.ones(len(ids)), np.empty((len(ids), 0)), ids)
    data = Sample(feature_frame(features, definitions), weights, "data")
    warn_of_problems(repeats + absent_features(data.features, "the data"))
    helpers = {name: gather([piece.helpers for piece in pieces], name) for name in tests}
    return _split(data, helpers, list(selections))


@dataclass(frozen=True)
class Part:
    """Some events of an analysis, read when called. It can be sent to a worker."""

    plan: Plan
    span: Span
    scale: float
    terms: list[polynomial.Term]
    name: str

    def __call__(self) -> Sample:
        """The events, with the normalisation and the terms of the whole analysis."""
        pieces = self.plan.read(self.span)
        normalize(self.plan, pieces, self.scale, self.terms)
        features, *weights = (
            gather([piece.columns for piece in pieces], name)
            for name in ("features", "sm", "monomials", "ids")
        )
        return Sample(
            feature_frame(features, self.plan.definitions),
            PolynomialWeights(self.terms, *weights),
            name=self.name,
            feature_definitions=self.plan.definitions.to_content(),
            origin=Origin([self.plan.source.name], sum(piece.totals.events for piece in pieces)),
        )


def analysis_parts(
    files: Any,
    options: ReadOptions | None = None,
    *,
    n_jobs: int | None = None,
    executor: Any = None,
) -> list[Part]:
    """The events of `read_analysis(...).combined()`, in parts that are read one at a time.

    One pass over the weights finds the normalisation. A part is an LHE file, or a range of rows of
    another file; a selection can leave it empty.
    """
    description = describe(files, options or ReadOptions())
    processes, common, spelling = _open(description, None)
    for entry, process in zip(description.samples, processes, strict=True):
        names = set(entry.channels or description.channels) - set(description.control_regions)
        tests = [f"({text})" for name, text in description.channels.items() if name in names]
        selection = both(entry.selection, " or ".join(tests) or "0")
        process.prepare(common, spelling, selection=selection, weight=entry.weight)
    terms = polynomial.sort_terms(term for process in processes for term in process.terms)
    plans = [plan for process in processes for plan in process.plans]
    counted = iter(run_plans(Plan.count, plans, n_jobs, executor))
    parts = []
    for process in processes:
        totals = [sum((piece.totals for piece in next(counted)), Totals()) for _ in process.plans]
        scales, notes = process.scales(totals)
        warn_of_problems(dict.fromkeys([*notes, *process.notes]))
        for plan, scale in zip(process.plans, scales, strict=True):
            parts += [Part(plan, span, scale, terms, process.name) for span in plan.source.spans()]
    return parts


def _open(
    description: Description, definitions: StoredDefinitions
) -> tuple[list[ProcessFiles], Definitions, dict[str, str]]:
    """Each sample's files, the definitions for all, and the spelling of the coefficients."""
    processes = [ProcessFiles(e.files, e.options, e.name) for e in description.samples]
    signal = next((process for process in processes if process.coefficients), processes[0])
    stated = Definitions.from_content(definitions or {}).extended(description.options)
    spelling = common_spelling(processes, description.options.coefficients)
    return processes, signal.complete(stated), spelling


def _channel_tests(selections: Mapping[str, str]) -> dict[str, str]:
    return {f"channel {name}": text for name, text in selections.items()}


def _split(
    sample: Sample, helpers: Mapping[str, np.ndarray], channels: Sequence[str]
) -> dict[str, Sample]:
    masks = {name: holds(helpers[f"channel {name}"]) for name in channels}
    if (shared := np.flatnonzero(np.sum(list(masks.values()), axis=0) > 1)).size:
        first, second, *_ = (name for name, mask in masks.items() if mask[shared[0]])
        raise InputError(
            f"channels {first!r} and {second!r} overlap: {len(shared):,} events of "
            f"{sample.name!r} would count twice"
        )
    return {
        name: replace(sample if mask.all() else sample[mask], channel=name)
        for name, mask in masks.items()
    }


def _by_channel(
    entry: SampleEntry,
    read: Mapping[tuple[str, ...], tuple[Sample, dict[str, np.ndarray]]],
    description: Description,
) -> list[Sample]:
    """One process in each of its channels, with its systematics."""
    channels = entry.channels or list(description.channels)
    sample, helpers = read[entry.name,]
    nominal = _split(sample, helpers, channels)
    changes: dict[tuple[str, str], Mapping[str, Any]] = {}
    for nuisance, sides in entry.systematics.items():
        for label, side in zip(_SIDES, sides, strict=True):
            if isinstance(side, Copy):
                changes[nuisance, label] = _split(*read[entry.name, nuisance, label], channels)
            elif isinstance(side, str):
                factors = helpers[f"{nuisance} {label}"]
                kept = {name: factors[holds(helpers[f"channel {name}"])] for name in channels}
                if not all(np.isfinite(values).all() for values in kept.values()):
                    raise InputError(
                        f"sample {entry.name!r}: the factor {side!r} of {nuisance!r} is not "
                        "finite for every selected event"
                    )
                changes[nuisance, label] = kept
            else:
                changes[nuisance, label] = dict.fromkeys(channels, side)
    return [
        replace(
            part,
            systematics={
                nuisance: Systematic(*(changes[nuisance, label][name] for label in _SIDES))
                for nuisance in entry.systematics
            },
        )
        for name, part in nominal.items()
    ]


def _counted_twice(samples: Sequence[Sample]) -> list[str]:
    repeated = count_repeated([s.event_ids for s in samples]) and count_repeated(
        [content_keys(s.event_ids, s.features.to_numpy()) for s in samples]
    )
    note = f"{repeated:,} events are in several samples, whose cross sections add up"
    return [Problem(note)] if repeated else []


def _idle_copies(samples: Sequence[Sample]) -> list[str]:
    """A problem for each nuisance whose copies equal the nominal events, as after a typing slip."""
    idle: dict[str, bool] = {}
    for sample in samples:
        for name, systematic in sample.systematics.items():
            idle[name] = idle.get(name, True) and all(
                isinstance(copy, Sample)
                and np.array_equal(copy.weights.sm, sample.weights.sm)
                and np.array_equal(copy.weights.monomials, sample.weights.monomials)
                and copy.features.equals(sample.features)
                for copy in (systematic.up, systematic.down)
            )
    advice = "check the names of its objects and files"
    return [
        Problem(f"the systematic {name!r} changes no feature, weight or selection; {advice}")
        for name, unchanged in idle.items()
        if unchanged
    ]


def _occupied(samples: Sequence[Sample], description: Description) -> list[Sample]:
    """Without the samples that have no event in a channel. Every channel must have some."""
    kept = [sample for sample in samples if len(sample)]
    for name, selection in description.channels.items():
        if all(sample.channel != name for sample in kept):
            raise InputError(f"no simulated event passes channel {name!r}: {selection}")
    if lost := sorted({sample.name for sample in samples} - {sample.name for sample in kept}):
        note = Problem(f"no event of {', '.join(lost)} passes the selection")
        kept[0] = replace(kept[0], notes=(*kept[0].notes, note))
    return kept
