"""The rounds of adaptive training: find the worst cells, and give them more terms or split them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from treelevel.amplitudes.chart import Chart, Cusp
from treelevel.errors import InputError
from treelevel.surrogate.adaptive.box import Box
from treelevel.surrogate.adaptive.cell import Cell
from treelevel.surrogate.adaptive.cusps import MAX_CALLS, find_cusp
from treelevel.surrogate.adaptive.design import new_points
from treelevel.surrogate.adaptive.evaluation_store import Floats
from treelevel.surrogate.adaptive.evaluator import Evaluator
from treelevel.surrogate.adaptive.features import Feature
from treelevel.surrogate.adaptive.judging import judge, reaches_zero, relative_noise
from treelevel.surrogate.adaptive.noise import FIRST_PROBES, N_RANDOM_PROBES, NoiseTest
from treelevel.surrogate.adaptive.poles import Poles, Reference
from treelevel.surrogate.adaptive.sample import Sample
from treelevel.surrogate.adaptive.target import Target
from treelevel.threads import thread_map

# The most terms in a leaf, by the number of inputs. It sets the time of one prediction.
_MAX_TERMS = {1: 18, 2: 105, 3: 286}
_MAX_TERMS_BEYOND = 495
_GROWTH = 1.7
# Where calls are scarce, a round takes the cells within this factor of the most urgent one.
_URGENCY_WINDOW = 10.0
_CLUSTER = 1e-4
_MAX_DEPTH = 60
_MIN_WIDTH = 1e-11
_MAX_SEARCHES = 3
_MAX_CUSPS = 30
_BESIDE_CUT = 1e-9


@dataclass
class _Step:
    """`cell` gives way to one successor or two, each of which needs the new points `u`."""

    cell: Cell
    successors: list[Cell]
    u: list[Floats]
    cut: tuple[int, float] = (0, 0.0)

    @property
    def cost(self) -> int:
        return sum(map(len, self.u))

    @property
    def is_stocked(self) -> bool:
        """Whether old points, as after a restart, are enough if no new ones can be afforded."""
        grows = len(self.successors) > 1 or self.successors[0].size > self.cell.size
        return grows and all(len(c.rows) >= 1.5 * c.size for c in self.successors)


class Refiner:
    """Grows one tree in each of `boxes`, until no leave-one-out error is above `goal`.

    Noise is averaged down with up to `averaging` points for each term.
    Its choices depend on the seed and on the values alone. A restarted run therefore asks for the
    same points again, and finds them in the store.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        chart: Chart,
        boxes: Sequence[Box],
        poles: Poles,
        goal: float,
        averaging: int,
        rng: np.random.Generator,
        n_jobs: int | None,
    ) -> None:
        self.evaluator, self.chart, self.boxes, self.poles = evaluator, chart, boxes, poles
        self.goal, self.averaging, self.n_jobs = goal, averaging, n_jobs
        self.cusps: list[Cusp] = list(chart.cusps)
        self.rng = rng
        self.max_terms = _MAX_TERMS.get(len(chart.low), _MAX_TERMS_BEYOND)
        self.roots: list[Cell] = []
        self.features: list[Feature] = []
        self.budget = self._n_placed = 0

    @property
    def leaves(self) -> list[Cell]:
        return [leaf for root in self.roots for leaf in root.leaves()]

    @property
    def calls_left(self) -> int:
        return self.budget - self.evaluator.n_calls

    def evaluate(self, u: Floats) -> Sample:
        return Sample.evaluate(u, self.chart, self.evaluator)

    def noise_test(self, budget: int) -> NoiseTest:
        return NoiseTest(
            self.target, self.evaluate, lambda: budget - self.evaluator.n_calls, self.features
        )

    def start(
        self, earlier: Sample, budget: int, reference: Reference | None, target: Target | None
    ) -> None:
        """Fit the `earlier` points and a first sample. Without a `target`, choose one."""
        self.budget, self._target_is_fixed = budget, target is not None
        # Tests for noise and thresholds leave clusters, which would make the errors look small.
        unit = (earlier.u - self.chart.low) / np.subtract(self.chart.high, self.chart.low)
        self.sample = earlier[np.unique(np.round(unit / _CLUSTER), axis=0, return_index=True)[1]]
        self._plant()
        share = budget // len(self.leaves)
        if share < 4:
            raise InputError(f"the domain has {len(self.leaves)} parts; allow more calls")
        for cell in self.leaves:
            cell.size = int(np.clip(share // 4, 1, max(self.max_terms // 5, 6)))
        steps = self._design([_Step(cell, [cell], []) for cell in self.leaves])
        most = self.calls_left // len(steps)
        first = self.sample + self.evaluate(np.concatenate([step.u[0][:most] for step in steps]))
        amplitude, good = self.evaluator.amplitude, first[first.valid]
        if len(good) < 2:
            cause = self.evaluator.last_error or "it gave NaN or infinity"
            raise InputError(f"{amplitude.name} failed at its first {len(first)} points: {cause}")
        self.target = target or Target.choose(amplitude, reference, good.X, good.pieces)
        self.sample = first
        self._retarget(self.target.broken(good.X, good.pieces))
        self._restart()

    def refine(self, budget: int) -> bool:
        """Go on within a total of `budget` calls. False if they ran out before the work did."""
        self.budget = budget
        while True:
            self._place_features()
            leaves = self.leaves
            self.evaluator.show(f"{len(leaves)} leaves, error {max(c.worst for c in leaves):.1e}")
            wrong = self._urgent([c for c in leaves if c.error > self.goal and not c.frozen])
            if self._probe(wrong) or self._notice_zeros(wrong) or self._search(wrong):
                continue
            steps = [self._improvement(cell) for cell in wrong]
            steps = steps or self._mending(leaves) or self._averaging(leaves)
            if not steps:
                return True
            if not self._take(steps):
                return False

    def learn(self, points: Sample) -> None:
        """Add points that were evaluated for another purpose."""
        start, touched = len(self.sample), []
        self.sample += points
        for cell in self.leaves:
            if len(inside := np.flatnonzero(cell.box.contains(points.u))):
                cell.rows = np.concatenate([cell.rows, start + inside])
                touched.append(cell)
        self._fit(touched, points)

    def _plant(self) -> None:
        self.roots = []
        for box in self.boxes:
            rows = np.flatnonzero(box.contains(self.sample.u))
            self.roots.append(Cell(box, rows, 1, np.ones(len(box.low))))
            self.roots[-1].separate(self.cusps, self.sample.u)
        for cell in self.leaves:
            cell.expansion = self.poles.expansion(cell.box.locator(self.chart), len(cell.reach))

    def _restart(self) -> None:
        """Grow the trees anew. All points stay, so it costs few calls."""
        self._plant()
        for cell in self.leaves:
            cell.size = self._affordable(cell, 1)
        self._fit(self.leaves)

    def _affordable(self, cell: Cell, least: float) -> int:
        """The number of terms that a cell's points can carry, but at least `least`."""
        return int(np.clip(len(cell.rows) / 1.5, least, self.max_terms))

    def _fit(self, cells: Sequence[Cell], new: Sample | None = None) -> None:
        if new is not None and self._retarget(
            self.target.broken(new.X[new.valid], new.pieces[new.valid])
        ):
            return self._restart()
        thread_map(
            lambda cell: judge(cell, self.sample, self.target, self.goal), cells, self.n_jobs
        )
        return None

    def _retarget(self, zeros: np.ndarray) -> bool:
        """Stop taking the logarithm of the pieces in the mask `zeros`, if there are any."""
        if not zeros.any():
            return False
        if self._target_is_fixed:
            raise InputError(
                "the amplitude reaches zero in the new region, which the model to extend cannot "
                "describe; train one model on the whole domain"
            )
        good = self.sample[self.sample.valid]
        self.sample.scatter[:] = 0
        self.target = self.target.with_zeros(zeros, good.X, good.pieces)
        return True

    def _notice_zeros(self, cells: Sequence[Cell]) -> bool:
        if self._target_is_fixed or not cells:
            return False
        zeros = np.any([reaches_zero(cell, self.sample, self.target) for cell in cells], axis=0)
        if found := self._retarget(zeros):
            self._restart()
        return found

    def _urgent(self, cells: list[Cell]) -> list[Cell]:
        """The cells for this round, worst first.

        Weighting by √volume keeps a singular line from taking all calls from the rest.
        """
        urgency = np.array([c.error * np.sqrt(c.box.volume) for c in cells])
        scarce = self.calls_left < 10 * self.evaluator.n_calls
        least = urgency.max(initial=0) / _URGENCY_WINDOW if scarce else 0
        return [cells[i] for i in np.argsort(-urgency, kind="stable") if urgency[i] >= least]

    def _probe(self, cells: Sequence[Cell]) -> bool:
        """Before a cell that converges slowly is refined, test whether its values are noisy."""
        suspects = [
            cell
            for cell in cells
            if cell.n_probes and (cell.slow or (cell.stalled and cell.size == self.max_terms))
        ]
        costs = np.cumsum([cell.n_probes + 1 + N_RANDOM_PROBES for cell in suspects])
        suspects = suspects[: np.count_nonzero(costs <= self.calls_left // 8)]
        if suspects:
            self._fit(self.noise_test(self.budget).probe(suspects, self.sample, self.rng))
        return bool(suspects)

    def _place_features(self) -> None:
        """Cut through a narrow feature as at a threshold. Points then crowd there, all along it."""
        new, self._n_placed = self.features[self._n_placed :], len(self.features)
        for feature in new:
            box, cusp = feature.around, feature.plane
            if cusp is None or len(self.cusps) >= _MAX_CUSPS:
                continue
            axis = cusp[0]
            if any(j == axis and box.low[j] <= at <= box.high[j] for j, at in self.cusps):
                continue
            if self.calls_left >= 1.5 * MAX_CALLS:
                point = box.local(self.chart.coordinates(feature.X[None])[0])
                cusp = find_cusp(self._encoded, box, point, axis, self.goal / 9) or cusp
            self._cut_at(cusp)

    def _cut_at(self, cusp: Cusp) -> None:
        """Both sides get points at the cut, or one could miss the flank of a narrow peak."""
        axis, at = cusp
        for box in self.boxes:
            d, gap = len(box.low), _BESIDE_CUT * (box.high[axis] - box.low[axis])
            u = np.repeat(box.coordinates(self.rng.uniform(-1, 1, (2 * d - 1, d))), 2, axis=0)
            u[:, axis] = at + gap * np.resize([-1, 1], len(u))
            new = self.evaluate(u[box.contains(u)][: max(self.calls_left, 0)])
            self.sample += new
            self._retarget(self.target.broken(new.X[new.valid], new.pieces[new.valid]))
        self.cusps.append(cusp)
        self._restart()

    def _search(self, cells: Sequence[Cell]) -> bool:
        """Before a cell that converges slowly is split, look for a threshold in it."""
        for cell in cells:
            is_due = cell.slow and cell.size == self.max_terms and not cell.searched
            if not is_due or cell.searches >= _MAX_SEARCHES or self.calls_left < 1.5 * MAX_CALLS:
                continue
            cell.searched, cell.searches = True, cell.searches + 1
            point = cell.box.local(self.sample.u[cell.fitted[cell.suspects[0]]])
            cusp = find_cusp(
                self._encoded, cell.box, point, int(cell.reach.argmax()), self.goal / 9
            )
            if cusp is not None and cusp not in self.cusps:
                self._cut_at(cusp)
                return True
        return False

    def _encoded(self, u: Floats) -> Floats:
        line = self.evaluate(u)
        with np.errstate(divide="ignore"):
            f = self.target.encode(line.X, line.pieces)
        return np.where(np.isfinite(f).all(axis=1, keepdims=True), f, np.nan)

    def _improvement(self, cell: Cell) -> _Step:
        if cell.size < self.max_terms:
            size = int(np.ceil(cell.size * _GROWTH))
            size = self.max_terms if size > 0.85 * self.max_terms else size
            return _Step(cell, [replace(cell, size=size, n_probes=FIRST_PROBES)], [])
        axis = int(cell.reach.argmax())
        cut = axis, cell.box.middle(axis)
        halves = cell.halves(*cut, self.sample.u)
        for half in halves:
            half.size = self._affordable(half, self.max_terms / _GROWTH)
            half.reach = cell.reach * np.where(np.arange(len(cell.reach)) == axis, 0.75, 1)
            half.expansion = self.poles.expansion(half.box.locator(self.chart), len(cell.reach))
            low, high = half.box.low[axis], half.box.high[axis]
            half.frozen = half.depth >= _MAX_DEPTH or bool(high - low < _MIN_WIDTH * abs(high))
        return _Step(cell, halves, [], cut)

    def _mending(self, leaves: Sequence[Cell]) -> list[_Step]:
        """Replace points that turned out to be bad, since the fit is free where they are."""
        bad = ~self.sample.sound
        broken = [c for c in leaves if np.count_nonzero(bad[c.rows]) > c.n_replaced]
        return [_Step(cell, [replace(cell)], []) for cell in broken if not cell.frozen]

    def _averaging(self, leaves: Sequence[Cell]) -> list[_Step]:
        """When only noise is left, more points average it down."""
        most = self.averaging * self.max_terms
        noisy = [c for c in leaves if c.worst > self.goal and len(c.rows) < most and not c.frozen]
        noisy = [c for c in noisy if relative_noise(c, self.sample) > self.goal]
        steps = []
        for cell in sorted(noisy, key=lambda cell: len(cell.rows)):
            extra = min(len(cell.rows), most - len(cell.rows), self.calls_left // len(noisy))
            size = min(int(cell.size * 1.3) + 1, self.max_terms)
            steps.append(_Step(cell, [replace(cell, size=size, wanted=len(cell.rows) + extra)], []))
        return steps if self.calls_left >= 2 * len(steps) else []

    def _design(self, steps: list[_Step]) -> list[_Step]:
        design = partial(new_points, sample=self.sample, sound=self.sample.sound, chart=self.chart)
        cells = [cell for step in steps for cell in step.successors]
        jobs = zip(cells, self.rng.spawn(len(cells)), strict=True)
        points = iter(thread_map(lambda job: design(*job), jobs, self.n_jobs))
        return [replace(step, u=[next(points) for _ in step.successors]) for step in steps]

    def _take(self, steps: list[_Step]) -> bool:
        """Take as many of the steps as the budget allows."""
        taken, left = [], self.calls_left
        steps = sorted(steps, key=lambda step: not step.is_stocked)
        # No other step is much cheaper than this, so the designs of later ones would be wasted.
        n_steps = sum(step.is_stocked for step in steps) + 1 + 8 * left // self.max_terms
        for step in self._design(steps[:n_steps]):
            if step.is_stocked and 4 * step.cost > left:
                step.u = [u[:0] for u in step.u]
            if step.cost <= left:
                taken.append(step)
                left -= step.cost
        if not taken:
            return False
        start = len(self.sample)
        new = self.evaluate(np.concatenate([u for step in taken for u in step.u]))
        self.sample += new
        for step in taken:
            for cell, u in zip(step.successors, step.u, strict=True):
                cell.rows = np.concatenate([cell.rows, start + np.arange(len(u))])
                start += len(u)
            step.cell.give_way(step.successors, step.cut)
        self._fit([leaf for step in taken for leaf in step.cell.leaves()], new)
        return True
