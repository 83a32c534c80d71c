"""An event's `leptons`, `jets`, `met` and so on, from particles or from a detector."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from treelevel.errors import InputError
from treelevel.events.functions import min_delta_r
from treelevel.events.identity import hash_rows, mix
from treelevel.events.objects import Objects, join

# Final-state particles that a detector sees, or whose decay products it would.
KINDS = {
    "leptons": (11, 13),
    "taus": (15,),
    "photons": (22,),
    "jets": (1, 2, 3, 4, 5, 21),
    "higgs": (25,),
    "z_bosons": (23,),
    "w_bosons": (24,),
    "tops": (6,),
}
# By |PDG code|. The last entry stands for all higher codes, and for empty slots.
_IS_VISIBLE = np.isin(np.arange(27), [code for group in KINDS.values() for code in group])
_SUBSETS = {"electrons": (11,), "muons": (13,), "bjets": (5,)}
_CHARGES = {11: -1.0, 13: -1.0, 15: -1.0, 24: 1.0, 6: 2 / 3}
_OVERLAP_RADIUS = 0.4

Collections = dict[str, Callable[[], Objects]]


def check_smearing(smearing: Mapping[str, float]) -> None:
    """Refuse unknown kinds of object, and resolutions that are no fractions."""
    for kind, resolution in smearing.items():
        if kind not in KINDS:
            raise InputError(f"cannot smear {kind!r}; choose from {', '.join(KINDS)}")
        if not 0 <= resolution <= 1:
            raise InputError(
                f"the resolution of {kind} is {resolution:g}; give a fraction, 0.1 for 10%"
            )


def from_particles(particles: Objects, smearing: Mapping[str, float]) -> Collections:
    """The collections of generator-level particles with the fields `pdg_id` and `status`.

    They are ordered by pT, so a file's order, which can follow the flavours, leaves no trace.
    """
    codes = np.fmin(np.abs(particles.field("pdg_id")), len(_IS_VISIBLE) - 1)
    visible = _IS_VISIBLE[codes.astype(np.intp)]
    seen = particles.arranged(visible & (particles.field("status") == 1))
    pdg_id = seen.field("pdg_id")
    codes, p4 = np.abs(pdg_id), seen.p4
    if smearing:
        widths = sum(np.isin(codes, KINDS[kind]) * width for kind, width in smearing.items())
        p4 = p4 * np.exp(widths * _normal(p4) - widths**2 / 2)

    def field(name: str) -> np.ndarray:
        if name != "charge":
            return seen.field(name)
        return np.sign(pdg_id) * sum((codes == code) * q for code, q in _CHARGES.items())

    final = Objects(p4, field)
    pt = final.attribute("pt")

    def having(group: tuple[int, ...]) -> Objects:
        return final.arranged(np.isin(codes, group), pt)

    return {
        **{name: partial(having, group) for name, group in (KINDS | _SUBSETS).items()},
        "visible": final.total,
        "met": lambda: _missing(final.total()),
        "particles": lambda: particles,
    }


def from_reconstruction(group: Callable[[str], Objects | None], n_events: int) -> Collections:
    """The collections of NanoAOD or Delphes. `group` finds branches such as Jet_pt by prefix."""
    nothing = Objects(np.full((4, n_events, 1), np.nan), lambda _: np.full((n_events, 1), np.nan))

    def stored(*prefixes: str) -> Objects:
        found = next(filter(None, map(group, prefixes)), nothing)
        return join([found])

    def leptons() -> Objects:
        return join([stored("Electron"), stored("Muon")])

    def apart_from_leptons(prefix: str) -> Objects:
        # NanoAOD lists a lepton among the jets and photons too.
        candidates = stored(prefix)
        return candidates.arranged(min_delta_r(candidates, leptons()) > _OVERLAP_RADIUS)

    return {
        **dict.fromkeys(KINDS, lambda: nothing),
        "electrons": partial(stored, "Electron"),
        "muons": partial(stored, "Muon"),
        "leptons": leptons,
        "jets": partial(apart_from_leptons, "Jet"),
        "photons": partial(apart_from_leptons, "Photon"),
        "visible": lambda: join([leptons(), apart_from_leptons("Jet")]).total(),
        "met": lambda: stored("MET", "MissingET", "PuppiMET").slots(0),
    }


def _missing(visible: Objects) -> Objects:
    px, py = -visible.p4[:2]
    return Objects(np.stack([px, py, np.zeros_like(px), np.hypot(px, py)]))


def _normal(p4: np.ndarray) -> np.ndarray:
    """A standard normal number for each particle that depends on its momentum alone.

    An event is then smeared alike in every file, chunk and worker.
    """
    first = hash_rows(p4.reshape(4, -1).T).reshape(p4.shape[1:])
    u, v = (((bits >> np.uint64(11)) + 0.5) / 2**53 for bits in (first, mix(first)))
    return np.sqrt(-2 * np.log(u)) * np.cos(2 * np.pi * v)  # Box–Muller
