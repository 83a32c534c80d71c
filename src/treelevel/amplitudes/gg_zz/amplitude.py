"""gg → ZZ as an `Amplitude`: its parameters, couplings and outputs."""

import math
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treelevel.amplitudes import catalogue
from treelevel.amplitudes.base import Amplitude, Values
from treelevel.amplitudes.chart import Columns
from treelevel.amplitudes.gg_zz.diagrams import Couplings
from treelevel.amplitudes.gg_zz.precision import polarised
from treelevel.amplitudes.resonance import PIECE_NAMES, breit_wigner, combine_pieces
from treelevel.errors import InputError
from treelevel.polynomial import label

TERM_NAMES = tuple(label(("dkappa_t",) * power) for power in range(3))

# A point whose estimated error is larger has no value.
_WORST_ACCURACY = 1e-7


def ggzz(
    *,
    offshell: bool = False,
    kappa_t: float = 1.0,
    higgs_width: float | None = None,
    sqrt_s_max: float = 3000.0,
    pt_min: float = 1.0,
    mass_range: tuple[float, float] = catalogue.OFFSHELL_MASS_RANGE,
    m_z: float = catalogue.M_Z,
    m_w: float = catalogue.M_W,
    m_h: float = catalogue.M_H,
    m_t: float = catalogue.M_T,
    alpha: float = catalogue.ALPHA,
    alpha_s: float = catalogue.ALPHA_S,
    terms: bool = False,
    pieces: bool | None = None,
) -> GluonFusionZZ:
    """The exact one-loop |M|² of gg → ZZ, a function of the columns sqrt_s and cos_theta.

    It is averaged over initial and summed over final colours and helicities, and includes the
    factor 1/2 for identical particles. Masses are in GeV, and sin²θ_W = 1 − m_W²/m_Z².

    `offshell` adds the columns m3 and m4, within `mass_range`. `kappa_t` scales Higgs exchange.
    `higgs_width` defaults to 4.07 MeV off shell and to zero on shell. With `terms`, the outputs
    are the three coefficients of the polynomial in dkappa_t = κ_t − `kappa_t`. With `pieces`, a
    surrogate learns smooth sums without the Higgs propagator; that is the default where the pole
    is within reach.

    >>> f"{ggzz()([[500.0, 0.3]])[0]:.6e}"
    '8.788385e-05'
    """
    return GluonFusionZZ(dict(locals()))


class GluonFusionZZ(Amplitude):
    """What `ggzz` returns. `ggzz(**amplitude.parameters)` builds it again."""

    thread_safe = True
    domain_parameters = ("sqrt_s_max", "pt_min", "mass_range")

    def __init__(self, parameters: dict[str, Any]) -> None:
        parameters = _checked(parameters)
        physics = {k: v for k, v in parameters.items() if k not in ("terms", "pieces")}
        process = catalogue.ggzz_process(**physics)
        self.phase_space = process.phase_space
        parameters["higgs_width"] = process.parameters["width(25)"]
        if parameters["pieces"] is None:
            parameters["pieces"] = bool(process.resonances)
        outputs = TERM_NAMES if parameters["terms"] else ("m2",)
        pieces = PIECE_NAMES if parameters["pieces"] else None
        super().__init__("ggzz", process, parameters, outputs, pieces)

        sin2 = 1 - (parameters["m_w"] / parameters["m_z"]) ** 2
        # v = T₃ − 2Q sin²θ_W and a = T₃, in units of e/(2 sinθ_W cosθ_W).
        up, down = (0.5 - 4 / 3 * sin2) ** 2 + 0.25, (0.5 - 2 / 3 * sin2) ** 2 + 0.25
        self.couplings = Couplings(light=2 * up + 3 * down, top=up, top_axial=0.25)
        # 8 colours over 256 initial states, halved for identical particles.
        self.prefactor = (
            parameters["alpha"] * parameters["alpha_s"] / (sin2 * (1 - sin2))
        ) ** 2 / 64

    def compute(self, X: NDArray[np.float64]) -> Values:
        values, accuracy = self._compute(X)
        values[~(accuracy <= _WORST_ACCURACY)] = np.nan
        return values, accuracy

    @cached_property
    def _whole(self) -> GluonFusionZZ:
        """Summing amplitudes before squaring keeps the digits that the pieces cancel."""
        return GluonFusionZZ(self.parameters | {"pieces": False})

    def evaluate(self, X: ArrayLike) -> Values:
        if self.parameters["pieces"]:
            return self._whole.evaluate(X)
        values, accuracy = super().evaluate(X)
        if not (reached := accuracy <= _WORST_ACCURACY).all():
            raise InputError(
                f"ggzz cannot reach a relative accuracy of {_WORST_ACCURACY:g} at this point: "
                "keep pt_min above 3e-5·sqrt_s_max, and higgs_width above 0 at the Higgs pole",
                row=int(reached.argmin()),
            )
        return values, accuracy

    def _compute(self, X: NDArray[np.float64]) -> Values:
        p = self.parameters
        points = self.phase_space.from_columns(list(X.T))
        found = polarised(points, p["m_t"], self.couplings)
        total, higgs = found.boxes, found.higgs * p["m_t"] ** 2
        if p["pieces"]:
            mixed = np.vecdot(total, higgs)
            sums = [np.vecdot(total, total), np.vecdot(higgs, higgs), mixed, mixed.imag]
        else:
            sqrt_s, m_h = X[:, :1], p["m_h"]
            with np.errstate(invalid="ignore", divide="ignore"):
                higgs /= (sqrt_s - m_h) * (sqrt_s + m_h) + 1j * m_h * p["higgs_width"]
                total = total + p["kappa_t"] * higgs
            sums = [np.vecdot(total, total)]
            if p["terms"]:
                sums += [2 * np.vecdot(total, higgs), np.vecdot(higgs, higgs)]
        return self.prefactor * np.column_stack(sums).real, found.accuracy(total)

    def combine(self, x: Columns, pieces: Columns) -> Columns:
        p = self.parameters
        if not p["pieces"]:
            return pieces
        pole, kappa = (x[0] * x[0], p["m_h"], p["higgs_width"]), p["kappa_t"]
        continuum, signal, real, imaginary = pieces
        total = combine_pieces(
            *pole, [continuum, kappa**2 * signal, kappa * real, kappa * imaginary]
        )
        if not p["terms"]:
            return [total]
        slope = combine_pieces(*pole, [0.0, 2 * kappa * signal, real, imaginary])
        return [total, slope, breit_wigner(*pole) * signal]


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    """The parameters as plain JSON values."""
    parameters = dict(given)
    for name, value in given.items():
        if name == "mass_range" or (value is None and name in ("higgs_width", "pieces")):
            continue
        if name in ("offshell", "terms", "pieces"):
            if not isinstance(value, bool | np.bool_):
                raise InputError(f"ggzz: {name} must be true or false, got {value!r}")
            parameters[name] = bool(value)
            continue
        if not isinstance(value, Real) or not math.isfinite(value):
            raise InputError(f"ggzz: {name} must be a finite number, got {value!r}")
        parameters[name] = number = float(value)
        may_vanish = name == "higgs_width"
        if name != "kappa_t" and (number < 0 or (number == 0 and not may_vanish)):
            wanted = "must not be negative" if may_vanish else "must be positive"
            raise InputError(f"ggzz: {name} {wanted}, got {value!r}")
    try:
        low, high = map(float, given["mass_range"])
    except (TypeError, ValueError) as error:
        raise InputError(
            f"ggzz: mass_range must be two masses, got {given['mass_range']!r}"
        ) from error
    if parameters["m_w"] >= parameters["m_z"]:
        raise InputError("ggzz: m_w must be below m_z, since sin²θ_W = 1 − m_W²/m_Z²")
    return {**parameters, "mass_range": [low, high]}
