"""Find a threshold that nobody declared, by zooming in on it along a line."""

from collections.abc import Callable

import numpy as np

from treelevel.amplitudes.chart import Cusp
from treelevel.surrogate.adaptive.cell import Box
from treelevel.surrogate.adaptive.evaluation_store import Floats

# A fourth difference spans 4 of the 16 intervals, so each zoom is by 4 and needs 12 new points.
_POINTS, _ORDER = 17, 4
_MAX_ZOOMS = 22
_MIN_ZOOMS = 4
MAX_CALLS = (_POINTS - _ORDER - 1) * _MAX_ZOOMS + 2 * _POINTS

# One zoom shrinks the fourth difference by 4⁴ for a smooth function, and by 4^α for |u − u₀|^α.
_SMOOTH_FALL = 80.0
# Noise spreads over all differences. A singularity stands out from them.
_CONTRAST = 8.0


def find_cusp(
    function: Callable[[Floats], Floats], box: Box, point: Floats, axis: int, precision: float
) -> Cusp | None:
    """A singular plane u[axis] = u₀ that crosses the line through the local `point`, if any.

    `function` gives f, (n, k), at coordinates u. The zoom ends when what is left of the singular
    part is below `precision`. A singularity that is not at the same u₀ on a second line is ignored.
    """

    def scan(through: Floats, window: tuple[float, float]) -> tuple[float, tuple[float, float]]:
        t = np.tile(through, (_POINTS, 1))
        t[:, axis] = np.linspace(*window, _POINTS)
        return _sharpest(t[:, axis], function(box.coordinates(t)))

    windows, previous = [(-1.0, 1.0)], 0.0
    for _ in range(_MAX_ZOOMS):
        size, window = scan(point, windows[-1])
        if not size or size * _SMOOTH_FALL < previous:
            break
        windows.append(window)
        previous = size
        if size < precision and len(windows) > _MIN_ZOOMS:
            break
    if len(windows) <= _MIN_ZOOMS:
        return None
    elsewhere = np.where(point > 0, point - 0.9, point + 0.9)
    if len(point) > 1 and not scan(elsewhere, windows[max(_MIN_ZOOMS - 1, len(windows) - 5)])[0]:
        return None

    low, high = windows[-1]
    position = np.zeros_like(point)
    position[axis] = low if low == -1 else high if high == 1 else (low + high) / 2
    at = float(box.coordinates(position)[axis])
    if abs(position[axis]) == 1:
        at = float(min(box.low[axis], box.high[axis], key=lambda edge: abs(edge - at)))
    return axis, at


def _sharpest(t: Floats, f: Floats) -> tuple[float, tuple[float, float]]:
    """The largest fourth difference and the interval that it spans; 0 if it does not stand out."""
    step, valid = t[1] - t[0], ~np.isnan(f[:, 0])
    t, differences = t[valid], f[valid]
    if len(t) < _POINTS - _ORDER:
        return 0.0, (0.0, 0.0)
    for order in range(1, _ORDER + 1):
        spans = (t[order:] - t[:-order]) / (order * step)
        differences = np.diff(differences, axis=0) / spans[:, None]
    sizes = np.abs(differences).max(axis=1)
    start = int(sizes.argmax())
    stands_out = sizes[start] > _CONTRAST * np.median(sizes)
    return float(sizes[start] * stands_out), (float(t[start]), float(t[start + _ORDER]))
