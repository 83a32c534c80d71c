"""Cuts on the hard process, held against the domain of its matrix element."""

import math
from dataclasses import asdict, dataclass
from numbers import Real

import numpy as np

from treelevel.amplitudes.phase_space import Range, momentum_squared, sqrt_s_at
from treelevel.errors import InputError
from treelevel.generate.matrix_element import MatrixElement

_EDGE_POINTS = 200
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Cuts:
    """Cuts in GeV. Each one that is None is the edge of the model's domain.

    Attributes:
        sqrt_s_min, sqrt_s_max: on the mass of the pair.
        pt_min, pt_max: on the transverse momentum of the two final particles.
        rapidity_max: on the |y| of each of them.
        mass_min, mass_max: on each of their masses, for an off-shell model.
    """

    sqrt_s_min: float | None = None
    sqrt_s_max: float | None = None
    pt_min: float | None = None
    pt_max: float | None = None
    rapidity_max: float | None = None
    mass_min: float | None = None
    mass_max: float | None = None

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value is not None and not (isinstance(value, Real) and float(value) >= 0):
                raise InputError(f"the cut {name} must be a number, at least 0; got {value!r}")


@dataclass(frozen=True)
class Region:
    """Where events are generated. On shell, the two ends of each mass range are equal."""

    sqrt_s: Range
    pt: Range
    masses: tuple[Range, Range]
    rapidity_max: float

    @classmethod
    def of(cls, cuts: Cuts, element: MatrixElement, energy: float) -> Region:
        """The part of the element's domain that passes the cuts. Cuts past it are refused."""
        space = element.process.phase_space
        if not space.offshell and (cuts.mass_min, cuts.mass_max) != (None, None):
            raise InputError("cuts on the masses need an off-shell model")
        sqrt_s_limits, *mass_limits = _limits(element)
        m3, m4 = (_narrowed("mass", m, cuts.mass_min, cuts.mass_max) for m in mass_limits)
        pt = _narrowed("pt", (space.pt_min, math.inf), cuts.pt_min, cuts.pt_max)
        threshold = float(sqrt_s_at(pt[0] ** 2, m3[0], m4[0]))
        # A cut that the kinematics make void does not reach past the domain.
        low, high = _narrowed(
            "sqrt_s",
            sqrt_s_limits,
            None if cuts.sqrt_s_min is None else max(cuts.sqrt_s_min, threshold),
            None if cuts.sqrt_s_max is None else min(cuts.sqrt_s_max, energy),
        )
        sqrt_s = (max(low, threshold), min(high, energy))
        rapidity = math.inf if cuts.rapidity_max is None else cuts.rapidity_max
        ranges = {"sqrt_s": sqrt_s, "pT": pt, "|y|": (0, rapidity)}
        for name, (low, high) in (
            ranges | ({"m3": m3, "m4": m4} if space.offshell else {})
        ).items():
            if not low < high:
                raise InputError(
                    f"the cuts and the energy leave no phase space: {name} would have to be "
                    f"above {low:g} and below {high:g}"
                )
        region = cls(sqrt_s, pt, (m3, m4), rapidity)
        if cuts.pt_min is not None and (point := region.uncovered(element)):
            raise InputError(
                f"the cut pt_min = {pt[0]:g} GeV reaches past the domain of the model, "
                f"{element.domain}, which lacks {point}; raise pt_min or lower sqrt_s_max"
            )
        return region

    def uncovered(self, element: MatrixElement) -> str:
        """A point on the pT cut that the element's range of angles leaves out, if there is one."""
        (m3, _), (m4, _) = self.masses
        sqrt_s = np.tile(np.geomspace(*self.sqrt_s, _EDGE_POINTS + 2)[1:-1], 2)
        cos_theta = np.sqrt(1 - self.pt[0] ** 2 / momentum_squared(sqrt_s, m3, m4))
        cos_theta[_EDGE_POINTS:] *= -1
        offshell = element.process.phase_space.offshell
        masses = [np.full_like(sqrt_s, mass) for mass in (m3, m4) if offshell]
        inside = element.locate([sqrt_s, (1 - _ROUNDING) * cos_theta, *masses])[1]
        first = inside.argmin()
        return (
            "" if inside[first] else f"sqrt_s = {sqrt_s[first]:g}, cos_theta = {cos_theta[first]:g}"
        )

    def require_inside(self, element: MatrixElement, owner: str) -> None:
        """Refuse an element whose domain does not cover this region."""
        limits = [*_limits(element), (element.process.phase_space.pt_min, math.inf)]
        ranges = [self.sqrt_s, *self.masses, self.pt]
        for name, limit, wanted in zip(("sqrt_s", "m3", "m4", "pt"), limits, ranges, strict=True):
            _narrowed(name, limit, *wanted, owner=owner)

    def __str__(self) -> str:
        ranges = {"sqrt_s": self.sqrt_s, "pT": self.pt, "m3": self.masses[0], "m4": self.masses[1]}
        parts = [
            f"{name} >= {low:g} GeV" if high == math.inf else f"{low:g} <= {name} <= {high:g} GeV"
            for name, (low, high) in ranges.items()
            if low < high and (low, high) != (0, math.inf)
        ]
        if self.rapidity_max < math.inf:
            parts.append(f"|y| <= {self.rapidity_max:g}")
        return ", ".join(parts)


def _limits(element: MatrixElement) -> list[Range]:
    """The ranges of √ŝ, m3 and m4. A model's box may be narrower than its phase space."""
    space, domain = element.process.phase_space, element.domain
    boxes = zip(domain.low.tolist(), domain.high.tolist(), strict=True)
    box = dict(zip(space.meanings, boxes, strict=True))
    whole = [
        (space.lowest_sqrt_s, space.sqrt_s_max),
        *(space.mass_ranges or [(m, m) for m in space.masses]),
    ]
    narrow = [
        box.get(name, limit) for name, limit in zip(("sqrt_s", "m3", "m4"), whole, strict=True)
    ]
    if "s" in box:
        narrow[0] = (math.sqrt(max(box["s"][0], 0.0)), math.sqrt(box["s"][1]))
    if "beta" in box and not space.offshell:
        low, high = (sum(space.masses) / math.sqrt(max(1 - b * b, _ROUNDING)) for b in box["beta"])
        narrow[0] = (low, high)
    return [(max(a[0], b[0]), min(a[1], b[1])) for a, b in zip(whole, narrow, strict=True)]


def _narrowed(
    name: str, limits: Range, low: float | None, high: float | None, owner: str = "the model"
) -> Range:
    if low is not None and low < limits[0] * (1 - _ROUNDING):
        raise InputError(
            f"the cut {name}_min = {low:g} GeV reaches past the domain of {owner}, "
            f"which starts at {limits[0]:g} GeV"
        )
    if high is not None and high > limits[1] * (1 + _ROUNDING):
        raise InputError(
            f"the cut {name}_max = {high:g} GeV reaches past the domain of {owner}, "
            f"which ends at {limits[1]:g} GeV"
        )
    return (limits[0] if low is None else low, limits[1] if high is None else high)
