"""Les Houches event files (LHEF 3.0) of a 2→2 process."""

from collections.abc import Sequence
from xml.sax.saxutils import escape, quoteattr

import numpy as np
from numpy.typing import NDArray

import treelevel
from treelevel.amplitudes.process import Process
from treelevel.generate.colour import Flow, colour_flows
from treelevel.generate.integrand import Integrand
from treelevel.generate.reweighting import Reweighting
from treelevel.generate.summary import Generation
from treelevel.jit import kernel

Floats = NDArray[np.float64]

FOOTER = b"</LesHouchesEvents>\n"

_PROTON = 2212
_BLOCK = "couplings"
# Every number is written as "%+.10e". In a template, a run of NUL bytes holds its place.
_DIGITS = 10
_SLOT = "\0" * (_DIGITS + 7)
_LARGEST_EXPONENT = 99
_SCALES = 10.0 ** (_DIGITS - np.arange(-_LARGEST_EXPONENT - 1, _LARGEST_EXPONENT + 2))


def header(run: Generation, integrand: Integrand, reweighting: Reweighting, unit: float) -> bytes:
    """All that precedes the events. `unit` is the weight of an ordinary event."""
    beam, pdf, sigma = integrand.cube_map.energy / 2, integrand.pdf.lhapdf_id, run.cross_section
    # ±4 makes a shower honour each event's weight, and take their mean as the cross section.
    strategy = -4 if run.n_negative else 4
    lines = [
        '<LesHouchesEvents version="3.0">',
        "<header>",
        f"<treelevel>\n{escape(str(run))}\n</treelevel>",
        *_describe_weights(reweighting),
        "</header>",
        "<init>",
        f"{_PROTON} {_PROTON} {beam:.10e} {beam:.10e} 0 0 {pdf} {pdf} {strategy} 1",
        f"{sigma.value:.10e} {sigma.error:.10e} {unit * run.largest_weight:.10e} 1",
        f'<generator name="treelevel" version="{treelevel.__version__}"></generator>',
        "</init>\n",
    ]
    return "\n".join(lines).encode("ascii", "xmlcharrefreplace")


def _describe_weights(reweighting: Reweighting) -> list[str]:
    """As MadGraph does: a card with the generation point, and each weight's changes to it."""
    if not reweighting.names:
        return []
    origin, *points = reweighting.theta.tolist()
    lines = ["<slha>", f"Block {_BLOCK}"]
    for index, (name, value) in enumerate(zip(reweighting.names, origin, strict=True), start=1):
        lines.append(f"    {index} {value!r} # {escape(name)}")
    lines += ["</slha>", "<initrwgt>", '<weightgroup name="mg_reweighting">']
    for name, point in zip(reweighting.ids, points, strict=True):
        changes = "".join(
            f"set param_card {_BLOCK} {index} {value!r} # orig: {start!r}\n"
            for index, (value, start) in enumerate(zip(point, origin, strict=True), start=1)
            if value != start
        )
        lines.append(f"<weight id={quoteattr(name)}>{changes}</weight>")
    return [*lines, "</weightgroup>", "</initrwgt>"]


class EventFormatter:
    """Turns points and weights into text. It draws each event's azimuth, side and colour flow."""

    def __init__(self, integrand: Integrand, weight_ids: Sequence[str]) -> None:
        self._integrand = integrand
        process = integrand.element.process
        flows = colour_flows(process.initial, process.final, process.alpha_s_power)
        sides = (False, True) if len(set(process.initial)) == 2 else (False,)
        variants = [(flow, mirrored) for flow in flows for mirrored in sides]
        texts = [_template(process, *variant, weight_ids) for variant in variants]
        self._mirrored = np.array([mirrored for _, mirrored in variants])
        self._templates = np.array([np.frombuffer(text, np.uint8) for text in texts])
        self._slots = np.flatnonzero(self._templates[0] == 0)[:: len(_SLOT)].copy()

    def __call__(self, cube: Floats, weights: Floats, rng: np.random.Generator) -> memoryview:
        """The events at the columns of `cube`. `weights` is (n, 1 + reweighting points), in pb."""
        integrand, count = self._integrand, len(weights)
        points = integrand.cube_map(cube)
        momenta = points.momenta(rng.uniform(0, 2 * np.pi, count))
        variants = rng.integers(len(self._templates), size=count)
        mirrored = self._mirrored[variants]
        momenta[mirrored] = momenta[mirrored][:, [1, 0, 2, 3]] * [1, 1, -1, 1, 1]
        numbers = np.column_stack(
            [
                *np.broadcast_arrays(
                    weights[:, 0], integrand.factorization_scale(points), integrand.alpha_s(points)
                ),
                momenta[:, :2, 2:4].reshape(count, -1),
                momenta[:, 2:].reshape(count, -1),
                weights[:, 1:],
            ]
        )
        text = self._templates[variants]
        _fill(text, self._slots, np.ascontiguousarray(numbers))
        return text.ravel().data


def _template(process: Process, flow: Flow, mirrored: bool, weight_ids: Sequence[str]) -> bytes:
    alpha = process.parameters.get("alpha", -1.0)
    lines = ["<event>", f"4 1 {_SLOT} {_SLOT} {alpha:.8e} {_SLOT}"]
    for side in (1, 0) if mirrored else (0, 1):
        tags = "{:3d} {:3d}".format(*flow[side])
        lines.append(f"{process.initial[side]:3d} -1 0 0 {tags} 0 0 {_SLOT} {_SLOT} 0 0 9")
    for pdg, (colour, anticolour) in zip(process.final, flow[2:], strict=True):
        lines.append(f"{pdg:3d}  1 1 2 {colour:3d} {anticolour:3d} {' '.join([_SLOT] * 5)} 0 9")
    if weight_ids:
        weights = [f"<wgt id={quoteattr(name)}> {_SLOT} </wgt>" for name in weight_ids]
        lines += ["<rwgt>", *weights, "</rwgt>"]
    return "\n".join([*lines, "</event>\n"]).encode("ascii", "xmlcharrefreplace")


@kernel
def _fill(text: NDArray[np.uint8], slots: NDArray[np.intp], numbers: Floats) -> None:
    """Write `numbers[i, j]` into row i of `text`, from byte `slots[j]` on."""
    zero, ten = np.uint64(ord("0")), np.uint64(10)
    for row in range(len(text)):
        for column in range(len(slots)):
            at, size = slots[column], abs(numbers[row, column])
            exponent, digits = 0, np.uint64(0)
            if size > 10.0**-_LARGEST_EXPONENT:
                exponent = min(int(np.floor(np.log10(size))), _LARGEST_EXPONENT)
                # Rounding may carry into one more digit.
                exponent += size * _SCALES[exponent + _LARGEST_EXPONENT + 1] + 0.5 >= 10.0 ** (
                    _DIGITS + 1
                )
                digits = np.uint64(size * _SCALES[exponent + _LARGEST_EXPONENT + 1] + 0.5)
            text[row, at] = ord("-") if numbers[row, column] < 0 else ord("+")
            for place in range(_DIGITS + 2, 2, -1):
                text[row, at + place] = zero + digits % ten
                digits //= ten
            text[row, at + 1], text[row, at + 2] = zero + digits, ord(".")
            at += _DIGITS + 3
            text[row, at], text[row, at + 1] = ord("e"), ord("-") if exponent < 0 else ord("+")
            text[row, at + 2] = ord("0") + abs(exponent) // 10
            text[row, at + 3] = ord("0") + abs(exponent) % 10
