"""Add a region to a trained model, and leave its leaves as they are."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from treelevel.amplitudes.base import Amplitude
from treelevel.amplitudes.chart import Chart
from treelevel.errors import InputError
from treelevel.surrogate.adaptive.assembly import output_programs
from treelevel.surrogate.adaptive.box import Box
from treelevel.surrogate.adaptive.evaluation_store import differences
from treelevel.surrogate.adaptive.poles import Poles, Reference
from treelevel.surrogate.adaptive.target import Target
from treelevel.surrogate.estimator import Surrogate
from treelevel.trees.forest import Split, Tree


class Extension:
    """The `boxes` that the domain of `amplitude` adds to that of the model `old`."""

    def __init__(self, old: Surrogate, amplitude: Amplitude, reference: Reference | None) -> None:
        model, record = old.model_, getattr(old, "training_", {}).get("cells")
        if record is None or model.spread is None:
            raise InputError("only a model that was trained on a live amplitude can be extended")
        if changed := differences(record["identity"], amplitude.identity):
            raise InputError(f"the model to extend was trained with {changed}")
        self.old = old
        self._trees = model.forest.to_trees()[0], model.spread.forest.to_trees()[0]
        self.target = Target(amplitude, reference, tuple(record["signs"]), tuple(record["floors"]))
        self.poles = Poles(
            amplitude.resonances[: record.get("poles", 0)],
            reference if record.get("peaked_reference") else None,
        )

        chart = amplitude.chart
        if not amplitude.process:
            domain = amplitude.domain
            logs = np.not_equal(record["high"], model.domain.high).tolist()
            if np.any(domain.low[logs] <= 0):
                raise InputError("the model to extend needs its positive inputs to stay positive")
            chart = Chart.of_box(domain.low.tolist(), domain.high.tolist(), logs)
        cusps = [(int(axis), float(position)) for axis, position in record["cusps"]]
        self.chart = replace(chart, cusps=(*cusps, *(c for c in chart.cusps if c not in cusps)))
        inner = Box(np.array(record["low"]), np.array(record["high"]))
        self._require_same_programs(inner)
        self._slice(inner)

    def _require_same_programs(self, inner: Box) -> None:
        model, chart = self.old.model_, self.chart
        if np.any(inner.low < chart.low) or np.any(inner.high > chart.high):
            raise InputError(
                f"the new domain, {self.target.amplitude.domain}, must contain that of the model "
                f"to extend, {model.domain}"
            )
        t = np.random.default_rng(0).uniform(-0.9, 0.9, (20, len(inner.low)))
        u = inner.coordinates(t)
        X = chart.points(u)
        given = model.inputs(X)
        if not np.allclose(given[:, : u.shape[1]], u, rtol=1e-9, atol=1e-9):
            raise InputError(
                "a model can be extended in √s or in a plain range, but a new pT cut or mass range "
                "may change its coordinates; train a new model"
            )
        values = np.hstack([X, model.forest.predict(given)])
        outputs, _ = output_programs(self.target, self.poles)
        same_size = outputs.n_inputs == values.shape[1]
        if not (same_size and np.allclose(model.outputs(values), outputs(values), atol=0)):
            raise InputError("the model to extend was trained with another reference")

    def _slice(self, inner: Box) -> None:
        """Cut slabs off the new box until the old one is left."""
        box = Box.of(self.chart)
        self.boxes: list[Box] = []
        self._cuts: list[tuple[int, float, bool]] = []
        for axis in range(len(box.low)):
            for above, edge in ((False, inner.low[axis]), (True, inner.high[axis])):
                if box.low[axis] < edge < box.high[axis]:
                    halves = box.halves(axis, edge)
                    slab, box = halves[::-1] if above else halves
                    self.boxes.append(slab)
                    # A point on the old edge stays with the old leaves.
                    threshold = edge if above else np.nextafter(edge, -np.inf)
                    self._cuts.append((axis, float(threshold), above))
        if not self.boxes:
            raise InputError(f"the model already covers this domain: {self.old.model_.domain}")

    def join(self, new: Sequence[tuple[Tree, Tree]]) -> tuple[Tree, Tree]:
        """The old trees of values and of errors, with those of the `boxes` grafted on."""
        trees = self._trees
        for (axis, threshold, above), added in zip(self._cuts[::-1], new[::-1], strict=True):
            left, right = (trees, added) if above else (added, trees)
            trees = (
                Split(axis, threshold, left[0], right[0]),
                Split(axis, threshold, left[1], right[1]),
            )
        return trees
