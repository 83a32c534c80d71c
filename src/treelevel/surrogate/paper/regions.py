"""The paper's phase space (Eq. 1) and its ten regions (Eq. 2)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelevel.amplitudes.phase_space import PhaseSpace, momentum_squared
from treelevel.amplitudes.process import Process
from treelevel.errors import InputError

Floats = NDArray[np.float64]

SQRT_S_EDGE = 1300.0
# In units of the largest |cos θ| that the pT cut allows.
ANGLE_EDGES = (-0.94, -0.7, 0.7, 0.94)


def check_regions(n_regions: int, process: Process | None) -> None:
    if n_regions not in (1, 10):
        raise InputError(f"the paper's method has 1 or 10 regions, got {n_regions!r}")
    if n_regions == 1:
        return
    if process is None:
        raise InputError("ten regions are regions of a phase space: name the process, such as ggzz")
    space = process.phase_space
    if space.offshell or "abs_cos_theta" in space.meanings:
        raise InputError("ten regions need on-shell particles and both signs of cos θ")
    if not space.lowest_sqrt_s < SQRT_S_EDGE < space.sqrt_s_max:
        raise InputError(f"ten regions need a phase space on both sides of {SQRT_S_EDGE:g} GeV")


def widest_cos_theta(space: PhaseSpace, sqrt_s: Any) -> Any:
    """The largest |cos θ| inside the pT cut, on shell."""
    p2 = np.maximum(momentum_squared(sqrt_s, *space.masses), 1e-300)
    return np.sqrt(np.maximum(1 - space.pt_min**2 / p2, 0.0))


def region_axes(space: PhaseSpace, *columns: Any) -> list[Any]:
    """√ŝ and cos θ over its largest value, in which the regions are rectangles."""
    sqrt_s, cos_theta, _, _ = space.from_columns(list(columns))
    return [sqrt_s, cos_theta / np.maximum(widest_cos_theta(space, sqrt_s), 1e-300)]


def region_of(sqrt_s: Floats, angle: Floats) -> NDArray[np.intp]:
    """0 to 4 along the angle below the edge in √ŝ, and 5 to 9 above. An edge belongs below."""
    return 5 * (sqrt_s > SQRT_S_EDGE) + np.searchsorted(ANGLE_EDGES, angle)


def points_at(space: PhaseSpace, sqrt_s: Floats, angle: Floats) -> Floats:
    """The inverse of `region_axes`."""
    return np.column_stack(space.to_columns(sqrt_s, angle * widest_cos_theta(space, sqrt_s)))


def paper_points(process: Process, n: int, n_regions: int, rng: np.random.Generator) -> Floats:
    """n points, uniform in each region, which take turns: any first rows have a tenth in each."""
    check_regions(n_regions, process)
    space = process.phase_space
    if space.offshell:
        raise InputError("the paper's points are on shell; off shell, fit a table instead")
    energies, angles = [space.lowest_sqrt_s, space.sqrt_s_max], [-1.0, 1.0]
    if n_regions == 10:
        energies[1:1], angles[1:1] = [SQRT_S_EDGE], ANGLE_EDGES
    row, column = np.divmod(np.arange(n) % n_regions, 5)
    sqrt_s = rng.uniform(np.take(energies, row), np.take(energies, row + 1))
    return points_at(
        space, sqrt_s, rng.uniform(np.take(angles, column), np.take(angles, column + 1))
    )
