"""Where a cell should get its next points."""

import numpy as np
from numpy.typing import NDArray

from treelevel.amplitudes.chart import Chart
from treelevel.surrogate.adaptive.cell import Cell
from treelevel.surrogate.adaptive.evaluation_store import Floats
from treelevel.surrogate.adaptive.poles import around_peak, spanning_points
from treelevel.surrogate.adaptive.polynomials import choose_points, draw_candidates
from treelevel.surrogate.adaptive.sample import Sample

_POINTS_PER_TERM = 1.35


def new_points(
    cell: Cell, rng: np.random.Generator, sample: Sample, sound: NDArray[np.bool_], chart: Chart
) -> Floats:
    """The coordinates u of the points that the cell lacks, given which old ones are `sound`."""
    good = cell.rows[sound[cell.rows]]
    cell.n_replaced = len(cell.rows) - len(good)
    # Where many points have failed, trying the same places again would not help.
    known = good if len(good) > 0.7 * len(cell.rows) else cell.rows
    wanted = max(int(_POINTS_PER_TERM * cell.size) + 3, cell.wanted)
    shortfall, d = max(wanted - len(known), 0), len(cell.reach)
    t, candidates = cell.box.local(sample.u[known]), draw_candidates(d, cell.size, shortfall, rng)
    if expansion := cell.expansion:
        locate, n = cell.box.locator(chart), len(candidates) // 2
        ends = np.vstack([candidates, np.abs(candidates).max() * spanning_points(d)[: 2**d]])
        on_peaks = [around_peak(r, ends, locate, n, rng) for r in expansion.resonances]
        candidates = np.vstack([candidates, *on_peaks])
        candidates = np.hstack([candidates, expansion.shares(locate(candidates))])
        t = np.hstack([t, expansion.shares(sample.X[known])])
    chosen = choose_points(t, candidates, cell.terms(cell.size), shortfall)
    return cell.box.coordinates(chosen[:, :d])
