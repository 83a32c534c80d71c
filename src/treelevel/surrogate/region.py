"""The domain of a surrogate that is fitted to a table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treelevel.amplitudes.process import Process
from treelevel.errors import DomainError, InputError
from treelevel.model import Domain
from treelevel.surrogate.dataset import Dataset
from treelevel.surrogate.repeats import distinct
from treelevel.surrogate.validation import Floats
from treelevel.tables import find_columns

# The margin is twice the distance to the 12th value from the edge. For a uniform distribution,
# a fresh sample of the same size then has a point outside with the probability 2 · 3⁻¹².
_EDGE_ROWS = 12
# An input with at least so many values, each of them repeated, is taken for a grid's.
_GRID_LINES = 5


class Edge(NamedTuple):
    """The distance between values at one end of a column, and how far out a fresh one may fall."""

    spacing: float
    margin: float


def edges(values: Floats) -> tuple[Edge, Edge]:
    """The lower and the upper edge."""
    ordered = np.sort(values)
    return _edge(ordered - ordered[0]), _edge(ordered[-1] - ordered[::-1])


def _edge(distances: Floats) -> Edge:
    n, width = len(distances), float(distances[-1])
    if width == 0:
        return Edge(0.0, 0.0)
    steps = np.diff(distances[: _EDGE_ROWS + 1])
    if n > 3 and (not steps[:2].any() or np.allclose(steps, steps[0], rtol=1e-3, atol=0)):
        # A grid. One step covers a grid of bin centres.
        step = max(float(distances[distances > 0][0]), 1e-13 * width)
        return Edge(step / 2, min(step, 0.05 * width))
    rank = min(_EDGE_ROWS, 2 + n // 10, n - 1)
    spacing = max(float(distances[rank]) / rank, 1e-13 * width)
    # Where the values thin out, as in a Gaussian's tail, the next gaps are wider still.
    thinning = np.clip(np.log2(2 + spacing * n / width), 2, 6)
    margin = max(2 * rank * spacing, min(thinning * _EDGE_ROWS * spacing, 0.5 * width))
    return Edge(spacing, margin if rank == _EDGE_ROWS else max(margin, min(20 / n, 0.5) * width))


def grid_lines(values: Floats) -> Floats:
    """The distinct values, if they are repeated as a grid's are, or else none."""
    nodes = np.unique(values)
    return nodes if _GRID_LINES <= len(nodes) <= len(values) / 3 else nodes[:0]


def is_grid(X: Floats) -> bool:
    """Whether rows share lines. The rest of its line pins down a node that is left out."""
    return any(len(grid_lines(column)) for column in X.T)


def process_for(process: Process, data: Dataset) -> Process:
    """The process with the table's columns, its quantities and its highest energy."""
    process = process.for_table(data.input_names, data.X)
    space = process.phase_space
    with np.errstate(all="ignore"):
        energies = space.from_columns(list(data.X.T))[0]
    if np.isfinite(energies).all() and energies.max() > space.sqrt_s_max:
        process = process.with_phase_space(sqrt_s_max=energies.max() + edges(energies)[1].margin)
    names = tuple(name.lower() for name in data.output_names)
    return replace(process, quantities=names) if set(names) <= {"born", "virtual"} else process


def table_domain(
    data: Dataset, stated: Domain | Mapping[str, Sequence[float]] | None, process: Process | None
) -> Domain:
    """The stated ranges or else the table's widened ones, within the process's physical region."""
    names = list(data.input_names)
    # Repeated rows would pass for a grid.
    points = data.X[distinct(data.X)[0]]
    widths = np.array([[edge.margin for edge in edges(column)] for column in points.T])
    low, high = data.X.min(axis=0) - widths[:, 0], data.X.max(axis=0) + widths[:, 1]
    domain = Domain(names, low, high)
    if stated is not None:
        stated = stated if isinstance(stated, Domain) else Domain.box(stated)
        columns = find_columns(names, stated.names)
        if not np.isfinite([stated.low, stated.high]).all():
            raise InputError(f"a surrogate needs a finite domain, got {stated}")
        if stated.derived and (process or list(stated.names) != names):
            raise InputError("a domain with derived limits must name every input, and no process")
        low[columns], high[columns] = stated.low, stated.high
        domain = replace(stated, names=names, low=low, high=high)
    if process is not None:
        physical = process.domain()
        try:
            physical.check(data.X)
        except DomainError as error:
            raise DomainError(f"for the process {process.name}, {error.cause}", error.row) from None
        if process.phase_space.symmetric and "cos_theta" in process.phase_space.meanings:
            angle = process.phase_space.meanings.index("cos_theta")
            if stated is None or angle not in columns:
                high[angle] = max(high[angle], -low[angle])
                low[angle] = -high[angle]
        low, high = np.maximum(low, physical.low), np.minimum(high, physical.high)
        domain = replace(physical, low=low, high=high)
    domain.check(data.X)
    return domain
