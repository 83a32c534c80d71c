"""The files of one process: check that they belong together, and give them one normalisation.

Each file estimates the whole cross section, so the files are averaged, in proportion to the
events that were generated for each.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treelevel import polynomial
from treelevel.errors import InputError, abridged
from treelevel.events import detector
from treelevel.events.definitions import Definitions, Scope
from treelevel.events.identity import content_keys, count_repeated, fingerprint, require_independent
from treelevel.events.layouts import Problem, Solver, make_solver
from treelevel.events.morphing import describe_terms
from treelevel.events.options import ReadOptions
from treelevel.events.pipeline import (
    Piece,
    Plan,
    distinct_inputs,
    gather,
    open_source,
    probe,
)
from treelevel.events.sample import Origin, Sample
from treelevel.events.source import Content, Normalization, Totals, located
from treelevel.events.weights import PolynomialWeights

_ADVICE = "A list of files is one process; add different processes in an analysis file"


class ProcessFiles:
    """Opening reads the headers. `prepare` then makes a plan for each file."""

    def __init__(self, files: Any, options: ReadOptions, name: str = "signal") -> None:
        self.options, self.name = options, name
        items, self._repeats = distinct_inputs(files)
        if not items:
            raise InputError("no event files were given")
        self.sources = [open_source(item, options.tree) for item in items]
        self.layouts = []
        for source in self.sources:
            with located(source.name):
                self.layouts.append(source.read_layout(options))
        self.plans: list[Plan] = []
        self._unused: list[str] = []

    @property
    def coefficients(self) -> list[str]:
        """The coefficients as each file spells them."""
        return [name for layout in self.layouts for name in layout.coefficients]

    @property
    def terms(self) -> list[polynomial.Term]:
        """The terms, which are the same in all files."""
        return next((plan.solver.terms for plan in self.plans if plan.solver), [])

    @property
    def notes(self) -> list[str]:
        """How the files were understood."""
        notes = [n for p in self.plans if p.solver for n in (*p.layout.notes, *p.solver.notes)]
        unused = [f"these columns are no features: {abridged(self._unused, 20)}"]
        return self._repeats + notes + unused * bool(self._unused)

    def complete(self, definitions: Definitions) -> Definitions:
        """The definitions, with default features for these events if they have none."""
        with probe(self.sources[0]) as chunk:
            if self.options.smearing and not chunk.content.generator_level:
                raise InputError("smearing needs generator-level particles, and these are none")
            complete = definitions.completed(chunk.content)
            if not definitions.features and not complete.from_collections:
                self._unused = [c for c in chunk.content.columns if c not in complete.features]
            return complete

    def prepare(self, definitions: Definitions, spelling: Mapping[str, str], **extras: Any) -> None:
        """Solve for each file's polynomial on its first events. `extras` go to `Plan`."""
        options, contents = self.options, []
        wanted = options.coefficients and [spelling[name.lower()] for name in options.coefficients]
        for source, stated in zip(self.sources, self.layouts, strict=True):
            layout = stated.respelled(spelling)
            plan = Plan(source, definitions, layout, **extras)
            if len(self.sources) == 1 and not layout.coefficients and not layout.terms:
                self.plans.append(replace(plan, solver=Solver([])))  # nothing to solve or compare
                continue
            with probe(source) as chunk:
                contents.append(_object_shares(chunk.content) if len(self.sources) > 1 else {})
                self._require_same_process(plan, contents[0], contents[-1])
                stored = chunk.weights()
                weights = stored.eft, stored.nominal_as_stored
                solver = make_solver(layout, *weights, options.order, wanted, options.tolerance)
            # A term that one file lacks would be diluted by the average.
            if self.plans and (unshared := set(solver.terms) ^ set(self.terms)):
                raise InputError(
                    f"{source.name}: its terms differ from those of {self.sources[0].name}: only "
                    f"one has {describe_terms(polynomial.sort_terms(unshared), 4)}; "
                    "lower the order, or keep fewer coefficients"
                )
            self.plans.append(replace(plan, solver=solver))

    def scales(self, totals: Sequence[Totals]) -> tuple[list[float], list[str]]:
        """The factor that takes each file's weights to pb, and notes on how it was found."""
        convention, found = self.options.normalization, []
        for source, total in zip(self.sources, totals, strict=True):
            own = source.normalization(total)
            to_pb = 1 / own.generated if convention == "mean" else 1.0
            found.append(replace(own, to_pb=to_pb, notes=()) if convention else own)
        generated = sum(own.generated for own in found)
        if convention == "total":
            scales = [1.0] * len(found)
        else:
            self._require_same_rate(totals, found)
            scales = [own.to_pb * own.generated / generated for own in found]
        notes = [note for own in found for note in own.notes]
        if self.options.cross_section_pb:
            sums = zip(scales, totals, found, strict=True)
            current = sum(scale * total.nominal * own.skimmed for scale, total, own in sums)
            if not current > 0:
                raise InputError(f"{self.sources[0].name}: the weights sum to {current:g}")
            scales, notes = (
                [scale * self.options.cross_section_pb / current for scale in scales],
                [],
            )
        elif len(found) > 1 and convention != "total":
            note = f"the cross section is the average over {len(found)} files"
            if not convention and found[0].may_be_part:
                note = Problem(f"{note}; state the normalization 'sum', or 'total' to add them")
            notes.append(note)
        return [scale * (self.options.k_factor or 1.0) for scale in scales], notes

    def assemble(self, by_file: Sequence[list[Piece]]) -> tuple[Sample, dict[str, np.ndarray]]:
        """The sample from each file's pieces, which are used up, and the helper expressions."""
        totals = [sum((piece.totals for piece in pieces), Totals()) for pieces in by_file]
        scales, notes = self.scales(totals)
        require_distinct_events(self.plans, by_file)
        ids_by_file = [np.concatenate([p.columns["ids"] for p in pieces]) for pieces in by_file]
        for plan, scale, pieces in zip(self.plans, scales, by_file, strict=True):
            normalize(plan, pieces, scale, self.terms)
        pieces = [piece for pieces in by_file for piece in pieces]
        columns, variations, helpers = (
            _gather_shared([getattr(piece, group) for piece in pieces])
            for group in ("columns", "variations", "helpers")
        )
        first = self.plans[0]
        notes += self.notes + _problems(pieces, ids_by_file)
        features = feature_frame(columns["features"], first.definitions)
        notes += absent_features(features, self.sources[0].name)
        morphing = first.solver.morphing if first.solver else None
        origin = Origin(
            files=[source.name for source in self.sources],
            n_read=sum(total.events for total in totals),
            points=list(first.layout.points),
            generation_point=first.layout.generation_point,
            residual=max(piece.residual for piece in pieces) if morphing else None,
            tolerance=morphing.tolerance if morphing else None,
            pdf_errors=first.layout.pdf_errors,
        )
        sample = Sample(
            features,
            PolynomialWeights(self.terms, columns["sm"], columns["monomials"], columns["ids"]),
            name=self.name,
            feature_definitions=first.definitions.to_content(),
            variations=variations,
            notes=tuple(dict.fromkeys(notes)),
            origin=origin,
        )
        return sample, helpers

    def _require_same_process(
        self, plan: Plan, first_shares: Mapping[str, float], shares: Mapping[str, float]
    ) -> None:
        if not self.plans:
            return
        first = self.plans[0]
        theirs, ours = (
            {**p.source.process, "coefficients": ", ".join(p.layout.coefficients) or "none"}
            for p in (first, plan)
        )
        differences = [
            f"{key} {ours[key]!r}, against {theirs[key]!r}"
            for key in ours
            if theirs.get(key, ours[key]) != ours[key]
        ] + [
            f"{kind} in {share:.0%} of the events, against {first_shares[kind]:.0%}"
            for kind, share in shares.items()
            if abs(share - first_shares.get(kind, share)) > 0.9
        ]
        if differences:
            raise InputError(
                f"is a different process from {first.source.name}: {differences[0]}. {_ADVICE}"
            )

    def _require_same_rate(self, totals: Sequence[Totals], found: Sequence[Normalization]) -> None:
        pairs = list(zip(totals, found, strict=True))
        rates = [total.sm * own.to_pb * own.skimmed for total, own in pairs]
        errors = [np.sqrt(total.sm_squared) * own.to_pb * abs(own.skimmed) for total, own in pairs]
        for source, rate, error in zip(self.sources, rates, errors, strict=True):
            if abs(rate - rates[0]) > 0.1 * abs(rates[0]) + 5 * np.hypot(error, errors[0]):
                raise InputError(
                    f"{source.name}: has an SM cross section of {rate:.4g} pb, but "
                    f"{self.sources[0].name} has {rates[0]:.4g} pb, so they are different "
                    f"processes. {_ADVICE}. If the files are parts whose weights add up, "
                    "use the normalization 'total'"
                )


def common_spelling(
    processes: Iterable[ProcessFiles], wanted: Sequence[str] | None
) -> dict[str, str]:
    """One spelling for each coefficient, by lower-case name: MadGraph ignores letter case."""
    stored = [name for process in processes for name in process.coefficients]
    spelling = {name.lower(): name for name in sorted(stored, key=str.islower)[::-1]}
    for name in wanted or ():
        known = spelling.get(name.lower(), name)
        polynomial.require_known([known], sorted(spelling.values()))
        spelling[name.lower()] = known if name.islower() else name
    return spelling


def normalize(
    plan: Plan, pieces: Sequence[Piece], scale: float, terms: Sequence[polynomial.Term]
) -> None:
    """Bring the weights of one file's pieces to pb, and to the given terms."""
    own = plan.solver.terms if plan.solver else []
    for columns in (piece.columns for piece in pieces):
        stored = PolynomialWeights(own, columns["sm"], columns["monomials"])
        weights = stored.scaled(scale).with_terms(terms)
        columns |= {"sm": weights.sm, "monomials": weights.monomials}


def require_distinct_events(plans: Sequence[Plan], by_file: Sequence[list[Piece]]) -> None:
    """Refuse files of which two hold the same events."""
    if len(plans) > 1:
        keys = (
            np.concatenate([content_keys(p.columns["ids"], p.columns["features"]) for p in pieces])
            for pieces in by_file
        )
        require_independent([plan.source.name for plan in plans], list(map(fingerprint, keys)))


def feature_frame(values: np.ndarray, definitions: Definitions) -> pd.DataFrame:
    """Features as a data frame whose `to_numpy` needs no copy."""
    return pd.DataFrame(values, columns=list(definitions.features), copy=False)


def absent_features(features: pd.DataFrame, name: str) -> list[str]:
    """A warning if no event has some feature, as when a model meets another final state."""
    values = features.to_numpy()
    doubtful = np.flatnonzero(np.isnan(values[:1]).any(axis=0))
    absent = [str(features.columns[i]) for i in doubtful if np.isnan(values[:, i]).all()]
    return [Problem(f"no event of {name} has {abridged(absent, 8)}")] if absent else []


def _gather_shared(groups: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    shared = [name for name in groups[0] if all(name in group for group in groups)]
    return {name: gather(groups, name) for name in shared}


def _object_shares(content: Content) -> dict[str, float]:
    """The fraction of events that have each kind of object."""
    if not content.collections({}) or content.n_events < 20:
        return {}
    scope = Scope(content, Definitions())
    return {kind: scope.test(f"count({kind})", kind).mean() for kind in detector.KINDS}


def _problems(pieces: Sequence[Piece], ids_by_file: Sequence[np.ndarray]) -> list[str]:
    problems = []
    if left := sorted({name for piece in pieces for name in piece.variations}):
        problems.append(f"the weights {abridged(left, 5)} are not in every file, and left out")
    if infinite := sum(piece.n_infinite for piece in pieces):
        problems.append(f"{infinite:,} values of features are infinite, and taken as missing")
    if repeated := count_repeated(ids_by_file):
        problems.append(f"{repeated:,} events have the same id in several files")
    return [Problem(problem) for problem in problems]
