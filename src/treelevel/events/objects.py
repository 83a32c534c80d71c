"""Four-vectors of many events at once, with the attribute names of the `vector` library.

A collection is padded to its largest multiplicity with NaN. An object that an event lacks then
gives NaN in whatever is computed from it, which the trees treat as a missing value.
"""

import dataclasses
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from treelevel.errors import InputError


def _no_field(name: str) -> np.ndarray:
    raise InputError(f"a four-vector has no attribute {name!r}; it has {', '.join(KINEMATICS)}")


@dataclasses.dataclass(frozen=True)
class Objects:
    """One four-vector per event, (4, events), or a collection, (4, events, slots).

    Attributes:
        p4: px, py, pz and E in GeV.
        field: gives another property by name, such as "charge", in the shape of one component.
    """

    p4: np.ndarray
    field: Callable[[str], np.ndarray] = _no_field
    _computed: dict[str, np.ndarray] = dataclasses.field(default_factory=dict, repr=False)

    @property
    def is_collection(self) -> bool:
        return self.p4.ndim == 3

    @property
    def present(self) -> np.ndarray:
        return ~np.isnan(self.p4[3])

    def attribute(self, name: str) -> np.ndarray:
        """A kinematic quantity or a field; NaN where there is no object."""
        if name not in KINEMATICS:
            return np.where(self.present, self.field(name), np.nan)
        if name not in self._computed:
            self._computed[name] = KINEMATICS[name](self.p4)
        return self._computed[name]

    def slots(self, index: int | slice) -> Objects:
        """One slot of a collection, or a range of them. Slots beyond the last are missing."""
        width = self.p4.shape[2]
        chosen = range(width)[index] if isinstance(index, slice) else range(index, width)[:1]

        def pick(values: np.ndarray) -> np.ndarray:
            kept = values[..., chosen.start : chosen.stop]
            kept = kept if len(chosen) else np.full((*values.shape[:-1], 1), np.nan)
            return kept if isinstance(index, slice) else kept[..., 0]

        return Objects(pick(self.p4), lambda name: pick(self.field(name)))

    def arranged(self, keep: np.ndarray, key: np.ndarray | None = None) -> Objects:
        """The objects where `keep` holds, moved to the front, by decreasing `key` if given."""
        keep = keep & self.present
        if not keep.any():
            return self.slots(slice(0))
        rank = ~keep if key is None else np.where(keep, np.nan_to_num(-key, nan=1e300), np.inf)
        width = int(np.count_nonzero(keep, axis=1).max())
        order = np.argsort(rank, axis=1, kind="stable")[:, :width]
        flat = order + keep.shape[1] * np.arange(len(keep))[:, None]
        empty = ~keep.ravel()[flat]
        has_gaps = empty.any()

        def pick(values: np.ndarray) -> np.ndarray:
            picked = values.reshape(*values.shape[:-2], -1).take(flat, axis=-1)
            if has_gaps:
                np.copyto(picked, np.nan, where=empty)
            return picked

        return Objects(pick(self.p4), lambda name: pick(self.field(name)))

    def by_pt(self) -> Objects:
        """The collection from its hardest object to its softest."""
        return self.arranged(self.present, self.attribute("pt"))

    def total(self) -> Objects:
        """The sum over a collection; zero where it is empty."""
        return Objects(reduce(np.add, np.where(self.present, self.p4, 0).transpose(2, 0, 1)))


def join(parts: Sequence[Objects]) -> Objects:
    """One collection of all the objects, ordered by pT."""

    def stack(arrays: list[np.ndarray], ndim: int) -> np.ndarray:
        return np.concatenate([a if a.ndim == ndim else a[..., None] for a in arrays], axis=-1)

    return Objects(
        stack([part.p4 for part in parts], 3),
        lambda name: stack([part.field(name) for part in parts], 2),
    ).by_pt()


def padded(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Runs of `counts` values along the last axis as rows, filled up with NaN."""
    width = max(int(counts.max(initial=0)), 1)
    shape = (*values.shape[:-1], len(counts), width)
    if values.shape[-1] == len(counts) * width:
        return values.reshape(shape).astype(np.float64, copy=False)
    rows = np.full(shape, np.nan)
    filled = np.flatnonzero(np.arange(width) < counts[:, None])
    for source, target in zip(
        np.atleast_2d(values), rows.reshape(-1, len(counts) * width), strict=True
    ):
        target[filled] = source
    return rows


def from_pt_eta_phi(
    pt: np.ndarray, eta: np.ndarray, phi: np.ndarray, mass: np.ndarray
) -> np.ndarray:
    """Cartesian components. The η of a particle along the beam, stored as huge, is ignored."""
    pz = pt * np.sinh(np.clip(eta, -50, 50))
    energy = np.sqrt(pt**2 + pz**2 + np.maximum(mass, 0) ** 2)
    return np.stack([pt * np.cos(phi), pt * np.sin(phi), pz, energy])


def dot3(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The scalar product of the spatial parts."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The vector product of the spatial parts."""
    return np.stack([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)])


def unit(a: np.ndarray) -> np.ndarray:
    """The direction of the spatial part."""
    return a[:3] / np.sqrt(dot3(a, a))


def rest_frame(p: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """`p` after the pure boost that brings `frame` to rest."""
    mass = np.sqrt(frame[3] ** 2 - dot3(frame, frame))
    energy = (p[3] * frame[3] - dot3(p, frame)) / mass
    along = (p[3] + energy) / (frame[3] + mass)
    return np.stack([*(p[i] - along * frame[i] for i in range(3)), energy])


def beam_frame(p: np.ndarray, system: np.ndarray) -> np.ndarray:
    """`p` in the rest frame of `system`, with z along the beam in the direction of its boost.

    In qq̄ collisions that is the quark's direction more often than not. The system is brought to
    rest along the beam and then across it, which gives the Collins–Soper axis.
    """
    longitudinal = system * np.array([0, 0, 1, 1]).reshape(4, *[1] * (system.ndim - 1))
    x, y, z, energy = rest_frame(rest_frame(p, longitudinal), rest_frame(system, longitudinal))
    # A rotation by π about x, not a reflection: CP-odd angles keep their sign. The margin stops
    # rounding from choosing the direction at a lepton collider.
    turn = np.where(system[2] < -1e-6 * system[3], -1.0, 1.0)
    return np.stack([x, turn * y, turn * z, energy])


def helicity_frame(daughter: np.ndarray, parent: np.ndarray, system: np.ndarray) -> np.ndarray:
    """`daughter` in the rest frame of `parent`, reached from the `beam_frame` of `system`.

    z is the parent's direction of flight there, and y is along beam × z.
    """
    flight = beam_frame(parent, system)
    decay = rest_frame(beam_frame(daughter, system), flight)
    z = unit(flight)
    y = unit(np.stack([-z[1], z[0], np.zeros_like(z[0])]))
    return np.stack([dot3(decay, cross(y, z)), dot3(decay, y), dot3(decay, z), decay[3]])


def _pt(p: np.ndarray) -> np.ndarray:
    return np.sqrt(p[0] ** 2 + p[1] ** 2)


def _mass(p: np.ndarray) -> np.ndarray:
    squared = p[3] ** 2 - dot3(p, p)
    return np.copysign(np.sqrt(np.abs(squared)), squared)


KINEMATICS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "pt": _pt,
    "eta": lambda p: np.arcsinh(p[2] / _pt(p)),
    "phi": lambda p: np.arctan2(p[1], p[0]),
    "mass": _mass,
    "m": _mass,
    "rapidity": lambda p: np.arctanh(p[2] / p[3]),
    "px": lambda p: p[0],
    "py": lambda p: p[1],
    "pz": lambda p: p[2],
    "energy": lambda p: p[3],
    "E": lambda p: p[3],
    "p": lambda p: np.sqrt(dot3(p, p)),
    "theta": lambda p: np.arctan2(_pt(p), p[2]),
    "costheta": lambda p: p[2] / np.sqrt(dot3(p, p)),
    "mt": lambda p: np.sqrt(np.maximum(p[3] ** 2 - p[2] ** 2, 0)),
    "et": lambda p: p[3] * _pt(p) / np.sqrt(dot3(p, p)),
}
