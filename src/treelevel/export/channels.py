"""From surrogates that know their process to the channels of a one-loop provider."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from treelevel.amplitudes.catalogue import ALPHA_S
from treelevel.amplitudes.couplings import coupling_terms
from treelevel.amplitudes.process import Process
from treelevel.errors import InputError
from treelevel.export import parameters as keys
from treelevel.export.virtual import Convention, coupling_factor, laurent_series
from treelevel.model import Model, Program
from treelevel.polynomial import Term

# The reported accuracy is meant as a bound.
_STANDARD_DEVIATIONS = 3.0
_ROUNDING = 1e-12
_TINY = 1e-300


@dataclass(frozen=True)
class Source:
    """One exported model. `worst_errors` stands in for a model's missing error estimate."""

    name: str
    model: Model
    process: Process
    worst_errors: Sequence[float] | None

    def __post_init__(self) -> None:
        quantities, outputs = self.process.quantities, self.model.output_names
        if len(quantities) != (1 if self.terms else len(outputs)):
            raise InputError(
                f"the process {self.process.name} has the quantities {', '.join(quantities)}, but "
                f"the model has the outputs {', '.join(outputs)}"
            )

    @cached_property
    def terms(self) -> list[Term] | None:
        return coupling_terms(self.model.output_names)

    @cached_property
    def couplings(self) -> dict[str, tuple[str, float]]:
        """For each variable of a polynomial in couplings: its key, and its value where it is 0."""
        recorded = self.process.parameters
        return {
            name: (keys.canonical(name[1:]), recorded[name[1:]])
            if name.startswith("d") and name[1:] in recorded
            else (keys.canonical(name), 0.0)
            for name in sorted({name for term in self.terms or () for name in term})
        }

    @cached_property
    def columns(self) -> Program:
        """From (√ŝ, cos θ, m3, m4) to the model's inputs."""
        space = self.process.phase_space

        def columns(sqrt_s: Any, cos_theta: Any, *masses: Any) -> Any:
            # A point at the largest √ŝ must not be lost to the rounding of its momenta.
            near = sqrt_s <= space.sqrt_s_max * (1 + _ROUNDING)
            sqrt_s = np.where(near, np.minimum(sqrt_s, space.sqrt_s_max), sqrt_s)
            return space.to_columns(sqrt_s, cos_theta, *(masses if space.offshell else ()))

        return Program.trace(columns, 4)

    @property
    def n_results(self) -> int:
        return len(self.model.output_names) * (2 if self.model.spread else 1)

    def quantities(self, results: Sequence[Any], sqrt_s: Any, couplings: Any) -> dict[str, Any]:
        """Each quantity's value and error without α_s, from the model's values and deviations."""
        k = len(self.model.output_names)
        values = results[:k]
        if self.model.spread:
            errors = [_STANDARD_DEVIATIONS * std for std in results[k:]]
        else:
            worst = self.worst_errors or [0.0] * k
            errors = [share * abs(value) for share, value in zip(worst, values, strict=True)]
        if self.terms:
            at = {name: couplings[key] - zero for name, (key, zero) in self.couplings.items()}
            weights = [math.prod(at[name] for name in term) for term in self.terms]
            values = [sum(w * value for w, value in zip(weights, values, strict=True))]
            errors = [sum(abs(w) * error for w, error in zip(weights, errors, strict=True))]
        stripped = {}
        for quantity, value, error in zip(self.process.quantities, values, errors, strict=True):
            factor = coupling_factor(self.process, quantity, sqrt_s)
            stripped["virtual" if quantity == "virtual" else "born"] = (
                value / factor,
                error / factor,
            )
        return stripped


def _is_loop_induced(process: Process) -> bool:
    """Whether the Standard Model has no tree with these particles and this power of α_s."""
    legs = [abs(pdg) for pdg in (*process.initial, *process.final)]
    n_coloured = sum(pdg <= 6 or pdg == 21 for pdg in legs)
    only_neutral_bosons = set(legs) <= {21, 22, 23, 25} and n_coloured < 4
    return only_neutral_bosons or process.alpha_s_power > max(n_coloured - 2, 0)


@dataclass(frozen=True)
class Channel:
    """One partonic process: a Born or loop-induced |M|², and perhaps its virtual correction."""

    sources: Sequence[Source]

    def __post_init__(self) -> None:
        names = " and ".join(source.name for source in self.sources)
        n_virtual = self._quantities.count("virtual")
        if len(self._quantities) - n_virtual > 1 or n_virtual > 1:
            raise InputError(f"{names}: give the same quantity of {self.label}; export them apart")
        if len(self._quantities) == n_virtual:
            raise InputError(f"{names}: the virtual part of {self.label} needs a model of its Born")
        first, last = (self._identity(self.sources[i]) for i in (0, -1))
        for key in sorted(first.keys() & last.keys()):
            if not np.allclose(first[key], last[key], rtol=1e-6, atol=0):
                raise InputError(f"{names}: differ in {key}, {first[key]} against {last[key]}")

    @staticmethod
    def _identity(source: Source) -> dict[str, Any]:
        process = source.process
        return keys.trained_parameters(process) | {
            "the order of their particles": process.initial + process.final,
            "alpha_s_power": process.alpha_s_power,
            "being off shell": process.phase_space.offshell,
        }

    @property
    def _quantities(self) -> list[str]:
        return [quantity for source in self.sources for quantity in source.process.quantities]

    @property
    def process(self) -> Process:
        return self.sources[0].process

    @property
    def label(self) -> str:
        return "{} {} -> {} {}".format(*self.process.initial, *self.process.final)

    @property
    def types(self) -> list[str]:
        """The amplitude types that it answers."""
        types = ["LOOP_INDUCED" if _is_loop_induced(self.process) else "TREE"]
        return [*types, "LOOP"] if "virtual" in self._quantities else types

    @cached_property
    def couplings(self) -> list[str]:
        """The parameters that may take any value: those in which all models are polynomials."""
        free = [{key for key, _ in source.couplings.values()} for source in self.sources]
        return sorted(set.intersection(*free))

    @cached_property
    def parameters(self) -> dict[str, float]:
        trained: dict[str, float] = {}
        for source in self.sources:
            trained |= keys.trained_parameters(source.process) | dict(source.couplings.values())
            if "virtual" in source.process.quantities:
                trained[keys.RUNNING_FLAVOURS] = Convention.of(source.process).n_light_flavours
        return trained

    @property
    def offsets(self) -> list[int]:
        """Where each model's results start among the inputs of `program`."""
        sizes = [source.n_results for source in self.sources]
        return list(accumulate(sizes, initial=3 + len(self.couplings)))

    def program(self) -> Program:
        """From √ŝ, α_s, μ_R, the couplings and the models' results to the Born and its accuracy,
        then, for a virtual correction, its Laurent series and the accuracy of both."""
        return Program.trace(self._combine, self.offsets[-1])

    def _combine(self, *inputs: Any) -> list[Any]:
        sqrt_s, alpha_s, mu_r = inputs[:3]
        couplings = self.parameters | dict(zip(self.couplings, inputs[3:], strict=False))
        parts: dict[str, Any] = {}
        for source, start in zip(self.sources, self.offsets, strict=False):
            parts |= source.quantities(inputs[start : start + source.n_results], sqrt_s, couplings)
        is_known = all(source.model.spread or source.worst_errors for source in self.sources)

        born, born_error = parts["born"]
        size = np.maximum(abs(born), _TINY)
        power = alpha_s**self.process.alpha_s_power
        results = [power * born, born_error / size if is_known else -1.0]
        if "virtual" not in parts:
            return results
        virtual, error = parts["virtual"]
        process = next(s.process for s in self.sources if "virtual" in s.process.quantities)
        series = laurent_series(process, born, virtual, sqrt_s, mu_r)
        # The finite part changes sign, so near its zeros the Born is the measure of its error.
        error = error + abs(series[0] - virtual) * born_error / size
        accuracy = np.maximum(error / np.maximum(abs(series[0]), size), results[1])
        terms = [power * alpha_s / (2 * np.pi) * term for term in series]
        return [*results, *terms, accuracy if is_known else -1.0]


class Provider:
    """All channels of a library, and the parameters that it knows."""

    aliases = keys.ALIASES

    def __init__(self, sources: Sequence[Source], ignore: Sequence[str]) -> None:
        groups: dict[Any, list[Source]] = {}
        for source in sources:
            particles = (*sorted(source.process.initial), *sorted(source.process.final))
            groups.setdefault(particles, []).append(source)
        self.channels = [Channel(group) for group in groups.values()]
        self.programs = [channel.program() for channel in self.channels]
        known = {key for channel in self.channels for key in channel.parameters}
        self.parameters = sorted(known.union(keys.ESSENTIAL))
        # What any model records is checked, even if it is a lepton's mass.
        self.irrelevant = [key for key in keys.IRRELEVANT if key not in known]
        self.irrelevant += map(keys.canonical, ignore)
        # Until the caller sets it. A table without α_s records it as 1.
        self.alpha_s = next((s.process.alpha_s for s in sources if s.process.alpha_s < 1), ALPHA_S)
