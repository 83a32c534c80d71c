"""A surrogate or an exact amplitude, seen as the |M|² of a process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treelevel.amplitudes.base import Amplitude
from treelevel.amplitudes.catalogue import load_process
from treelevel.amplitudes.couplings import coupling_terms
from treelevel.amplitudes.process import Process
from treelevel.errors import InputError
from treelevel.files import PathLike
from treelevel.model import Domain
from treelevel.polynomial import Term
from treelevel.surrogate.estimator import Surrogate

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class MatrixElement:
    """`function(X)[:, columns]` are the coefficients of `terms` in |M|², () being the constant.

    An exact amplitude has the `model` that it corrects, and is confined to that one's domain.
    """

    process: Process
    domain: Domain
    function: Callable[[Floats], Floats]
    columns: Sequence[int]
    terms: Sequence[Term]
    model: MatrixElement | None = None

    @classmethod
    def of(
        cls,
        source: Surrogate | Amplitude,
        process: Process | PathLike | None = None,
        quantity: str | None = None,
    ) -> Self:
        """`process` is for a source that has none, and `quantity` picks one output by name."""
        function: Callable[[Floats], Floats]
        if isinstance(source, Surrogate):
            own, model = source.process_, source.model_
            domain, names = model.domain, model.output_names

            def function(X: Floats) -> Floats:
                return model.predict(X, n_jobs=1)

        elif isinstance(source, Amplitude):
            own, domain, names = source.process, source.domain, source.output_names
            function = source
        else:
            raise InputError(
                f"events need a surrogate or an amplitude, not a {type(source).__name__}"
            )
        if process is not None and own is not None:
            raise InputError(f"the model already has the process {own.name}; give no other")
        if process is not None:
            own = load_process(process).for_table(domain.names, np.array([domain.low, domain.high]))
        if own is None:
            raise InputError(
                "the model does not say which process it describes; "
                "give --process, with a built-in name such as ggzz or a TOML file"
            )
        return cls(own, domain, function, *_select_outputs(own, names, quantity))

    def __call__(self, variables: Sequence[Floats]) -> Floats:
        """The terms at (√ŝ, cos θ[, m3, m4]) without their powers of α_s; zero off the domain."""
        process, (X, inside) = self.process, self.locate(variables)
        if self.model:
            inside &= self.model.locate(variables)[1]
        values = np.zeros((len(X), len(self.columns)))
        if inside.any():
            outputs = self.function(X if inside.all() else X[inside])
            values[inside] = outputs.reshape(len(outputs), -1)[:, self.columns]
        return values / process.alpha_s**process.alpha_s_power

    def locate(self, variables: Sequence[Floats]) -> tuple[Floats, NDArray[np.bool_]]:
        """The inputs at (√ŝ, cos θ[, m3, m4]), and which of them are inside the domain."""
        space, (sqrt_s, cos_theta, *masses) = self.process.phase_space, variables
        X = np.column_stack(space.to_columns(*variables))
        inside = self.domain.contains(X)
        if space.symmetric and not inside.all():
            # A table of an even amplitude may hold one hemisphere only.
            X[~inside] = np.column_stack(space.to_columns(sqrt_s, -cos_theta, *masses))[~inside]
            inside[~inside] = self.domain.contains(X[~inside])
        return X, inside

    def exact_partner(self, amplitude: Amplitude, quantity: str | None) -> Self:
        """The amplitude to which this element's events are corrected. It must fit them."""
        if amplitude.process is None:
            raise InputError(f"the exact amplitude {amplitude.name} must have a process")
        exact = self.of(amplitude, quantity=quantity)
        for what, describe in {
            "particles": lambda m: (m.process.initial, m.process.final),
            "masses": lambda m: m.process.phase_space.masses,
            "off-shell widths": lambda m: m.process.phase_space.offshell and m.process.widths,
            "power of α_s": lambda m: m.process.alpha_s_power,
            "terms in the couplings": lambda m: list(m.terms),
        }.items():
            if describe(self) != describe(exact):
                raise InputError(
                    f"the exact amplitude differs from the model in its {what}: "
                    f"{describe(exact)} against {describe(self)}"
                )
        return replace(exact, model=self)


def _select_outputs(
    process: Process, names: Sequence[str], quantity: str | None
) -> tuple[list[int], list[Term]]:
    if not process.quantities or process.virtual.get("running_alpha_s"):
        raise InputError(f"the values of {process.name} are not |M|² at a known, fixed α_s")
    meanings = dict(zip(names, process.quantities, strict=False))
    usable = [name for name in names if meanings.get(name) != "virtual"]
    if quantity is None and (terms := coupling_terms(names)):
        return list(range(len(names))), terms
    if not usable:
        raise InputError(f"{process.name} is a virtual correction, which alone is no cross section")
    if quantity is None and len(usable) == 1:
        quantity = usable[0]
    if quantity not in usable:
        raise InputError(f"give --quantity, the output that is |M|²: one of {', '.join(usable)}")
    return [list(names).index(quantity)], [()]
