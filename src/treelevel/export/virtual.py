"""The dependence on α_s and μ_R, and the poles, of NLO QCD colour-singlet production.

With L = ln(μ²/ŝ), the interference of the virtual correction with a Born B ∝ α_sⁿ is, in CDR and
MS-bar (Catani, hep-ph/9802439),

    (4π)^ε/Γ(1−ε) · α_s/2π · [−2C·B/ε² − 2(γ + C·L)·B/ε + V(μ)],
    V(μ) = V(√ŝ) − B·[C·L² + (2γ − n·β₀/2)·L],

with C = C_A and γ = β₀/2 for gluons, C = C_F and γ = 3C_F/2 for quarks, β₀ = 11 − 2n_f/3.
"""

from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Self

import numpy as np

from treelevel.amplitudes.catalogue import M_Z
from treelevel.amplitudes.process import Process
from treelevel.errors import InputError

_GLUON = 21
_SINGLETS = {*range(11, 17), *range(22, 26), *range(32, 38)}


@dataclass(frozen=True)
class Convention:
    """How a table states its values: the `virtual` table of its process.

    The table was computed at μ_R = `scale` in GeV or at `scale_over_sqrt_s` · √ŝ. Its virtual part
    holds the factor α_s/2π if `includes_coupling`. With `running_alpha_s`, the process's `alpha_s`
    is the value at m_Z, and the table holds α_s(μ_R) from two-loop running with five flavours.
    """

    scale: float = 0.0
    scale_over_sqrt_s: float = 0.0
    includes_coupling: bool = True
    running_alpha_s: bool = False
    n_light_flavours: int = 5

    @classmethod
    def of(cls, process: Process) -> Self:
        where = f"the table [virtual] of the process {process.name}"
        defaults = {item.name: item.default for item in fields(cls)}
        for key, value in process.virtual.items():
            if key not in defaults:
                raise InputError(
                    f"{where}: unknown key {key!r}; the keys are {', '.join(defaults)}"
                )
            is_flag = isinstance(defaults[key], bool)
            is_number = isinstance(value, Real) and 0 <= float(value) < np.inf
            if isinstance(value, bool) != is_flag or not is_number:
                wanted = "true or false" if is_flag else "a number that is not negative"
                raise InputError(f"{where}: {key} must be {wanted}, got {value!r}")
        self = cls(**process.virtual)
        needs_scale = "virtual" in process.quantities or self.running_alpha_s
        if needs_scale and bool(self.scale) == bool(self.scale_over_sqrt_s):
            raise InputError(f"{where}: needs either scale or scale_over_sqrt_s")
        return self

    def mu_r(self, sqrt_s: Any) -> Any:
        return self.scale or self.scale_over_sqrt_s * sqrt_s


def coupling_factor(process: Process, quantity: str, sqrt_s: Any) -> Any:
    """What a table's value is divided by, to give B/α_sⁿ or V/α_sⁿ."""
    convention = Convention.of(process)
    alpha_s: Any = process.alpha_s
    if convention.running_alpha_s:
        from treelevel.pdf import run_alpha_s

        alpha_s = run_alpha_s(alpha_s, np.log(convention.mu_r(sqrt_s) / M_Z), two_loops=True)
    factor = alpha_s**process.alpha_s_power
    if quantity == "virtual" and convention.includes_coupling:
        return factor * alpha_s / (2 * np.pi)
    return factor


def laurent_series(process: Process, born: Any, virtual: Any, sqrt_s: Any, mu_r: Any) -> list[Any]:
    """The finite part, single pole and double pole at `mu_r`, from V at the table's own scale.

    All are in units of α_s/2π.
    """
    convention = Convention.of(process)
    beta_0 = 11 - 2 * convention.n_light_flavours / 3
    if _is_gluon_fusion(process, convention):
        casimir, gamma = 3.0, beta_0 / 2
    else:
        casimir, gamma = 4 / 3, 2.0
    slope = 2 * gamma - process.alpha_s_power * beta_0 / 2
    log, trained_log = (2 * np.log(mu / sqrt_s) for mu in (mu_r, convention.mu_r(sqrt_s)))
    finite = virtual - born * (log - trained_log) * (casimir * (log + trained_log) + slope)
    return [finite, -2 * (gamma + casimir * log) * born, -2 * casimir * born]


def _is_gluon_fusion(process: Process, convention: Convention) -> bool:
    a, b = process.initial
    gluons = a == b == _GLUON
    quarks = a * b < 0 and max(abs(a), abs(b)) <= convention.n_light_flavours
    if not (gluons or quarks) or not {abs(pdg) for pdg in process.final} <= _SINGLETS:
        raise InputError(
            f"the process {process.name}: poles and μ_R dependence are known only for gg or light "
            "q q̄ → colour singlets, so its virtual part cannot go into a generator interface"
        )
    return gluons
