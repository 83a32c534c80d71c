"""Tell a narrow peak that nobody declared from a faulty value, and find out how it lies.

Both stand out from a point right beside them. But a peak is continuous, so that a point a million
times nearer repeats it, and a fault is not. Staircases from rounding are continuous too, in parts;
unlike a peak they are everywhere.
"""

from dataclasses import dataclass

import numpy as np

from treelevel.amplitudes.chart import Cusp
from treelevel.surrogate.adaptive.box import Box
from treelevel.surrogate.adaptive.cell import Cell
from treelevel.surrogate.adaptive.evaluation_store import Floats
from treelevel.surrogate.adaptive.sample import Evaluate, Sample
from treelevel.surrogate.adaptive.target import Target

# In steps from the point: its nearest twin, and an uneven row of points further off.
_NEAREST = 1e-6
_ROW = 300 + np.array([0.0, 2.3, 5.9, 11.3, 17.1, 23.7])
# Both must be this much quieter than the change over one step.
_QUIET = 0.01
_STANDS_OUT = 5.0
# A feature that a step reveals lies within this many steps.
_REACH = 15.0


@dataclass(frozen=True, eq=False)
class Spike:
    """A single `point` whose f differs by `change` from that a `step` away in local coordinates."""

    point: Sample
    cell: Cell
    step: Floats
    change: float
    target: Target
    evaluate: Evaluate

    @property
    def most_calls(self) -> int:
        return 1 + len(_ROW) + 4 * self.step.size

    def examine(self) -> Feature | None:
        """None if it is a fault or noise."""
        t = self.cell.box.local(self.point.u)
        twin = self._at(t + _NEAREST * self.step)
        # Values with few digits do not change at all.
        if np.array_equal(twin.pieces, self.point.pieces):
            return None
        if not np.ptp(self._misfit(self.point + twin), axis=0).max() < _QUIET * self.change:
            return None
        row = self._misfit(self._at(t + _ROW[:, None] * self.step))
        trend = np.vander(_ROW - _ROW.mean(), 3)
        rough = row - trend @ np.linalg.pinv(trend) @ row
        if not np.abs(rough).max() < _QUIET * self.change:
            return None
        planes = (axis for axis in range(t.shape[1]) if self._extends(t, axis))
        if (axis := next(planes, None)) is None:
            return Feature(self.point.X[0], None, self.cell.box)
        reach = np.where(np.arange(t.shape[1]) == axis, _REACH * np.abs(self.step[0]), 2.0)
        ends = self.cell.box.coordinates(np.clip(t + np.outer([-1, 1], reach), -1, 1))
        around = Box(ends.min(axis=0), ends.max(axis=0))
        return Feature(self.point.X[0], (axis, float(self.point.u[0, axis])), around)

    def _extends(self, t: Floats, axis: int) -> bool:
        """Whether one step along the axis stands out when all other coordinates are moved far."""
        along = np.arange(t.shape[1]) == axis
        elsewhere = np.where(along, t, t - np.copysign(0.9, t))
        steps = np.outer([0, 1, _ROW[0], _ROW[0] + 1], along * self.step)
        here, beyond = np.abs(np.diff(self._misfit(self._at(elsewhere + steps)), axis=0)[::2])
        return bool(here.max() > max(_QUIET * self.change, _STANDS_OUT * beyond.max()))

    def _at(self, t: Floats) -> Sample:
        return self.evaluate(self.cell.box.coordinates(t))

    def _misfit(self, points: Sample) -> Floats:
        return self.cell.misfit(points, self.target)


@dataclass(frozen=True, eq=False)
class Feature:
    """A narrow peak or a step at the inputs `X`, and the `plane` in which it lies, if any.

    Its centre is in the thin box `around` that plane.
    """

    X: Floats
    plane: Cusp | None
    around: Box
