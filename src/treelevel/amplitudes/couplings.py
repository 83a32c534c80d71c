"""Outputs that are the terms of a polynomial in couplings.

The output names say so: the first is "SM", the value at the reference point, where all couplings
are zero. The others are monomials, such as "dkappa_t" and "dkappa_t*dkappa_t".
"""

from collections.abc import Sequence
from dataclasses import replace

from treelevel.amplitudes.process import Process
from treelevel.errors import InputError
from treelevel.model import Model, Program, Spread
from treelevel.polynomial import Point, Term, as_term, label, monomials_at


def coupling_terms(output_names: Sequence[str]) -> list[Term] | None:
    """The term of each output, starting with (), or None if the outputs are no polynomial."""
    if len(output_names) < 2 or output_names[0] != label(()):
        return None
    return [(), *map(as_term, output_names[1:])]


def at_couplings(model: Model, point: Point) -> Model:
    """The model with one output, its polynomial at `point`. Omitted couplings are zero."""
    terms = coupling_terms(model.output_names)
    if terms is None:
        raise InputError(
            f"the outputs {', '.join(model.output_names)} are not the terms of a polynomial in "
            f'couplings, whose first is named "{label(())}"'
        )
    factors = monomials_at(terms, point).tolist()

    def summed(program: Program, weights: Sequence[float], power: int) -> Program:
        def total(*inputs: object) -> object:
            parts = zip(weights, program.apply(*inputs), strict=True)
            return sum((weight * part) ** power for weight, part in parts) ** (1 / power)

        return Program.trace(total, program.n_inputs)

    spread = model.spread and Spread(model.spread.forest, summed(model.spread.program, factors, 2))
    outputs = summed(model.outputs, factors, 1)
    return replace(model, outputs=outputs, output_names=("m2",), spread=spread)


def process_at(process: Process, point: Point) -> Process:
    """The process with `point` in its parameters. A coupling "dNAME" shifts the parameter NAME."""
    parameters = dict(process.parameters)
    for coupling, value in point.items():
        name = coupling.removeprefix("d") if coupling.removeprefix("d") in parameters else coupling
        parameters[name] = parameters.get(name, 0.0) + float(value)
    return replace(process, parameters=parameters)
