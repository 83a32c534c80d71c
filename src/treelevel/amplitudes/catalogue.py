"""The built-in processes, and `--process` by name or file."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from treelevel.amplitudes.phase_space import PhaseSpace, Range
from treelevel.amplitudes.process import Process
from treelevel.errors import InputError
from treelevel.files import PathLike

M_Z, M_W, M_H, M_T = 91.1876, 80.379, 125.0, 173.0
Z_WIDTH, HIGGS_WIDTH = 2.4952, 4.07e-3
ALPHA, ALPHA_S = 1 / 132.5, 0.118
OFFSHELL_MASS_RANGE = (20.0, 150.0)

_GLUONS = (21, 21)


def ggzz_process(
    *,
    offshell: bool = False,
    mass_range: Range = OFFSHELL_MASS_RANGE,
    sqrt_s_max: float = 3000.0,
    pt_min: float = 1.0,
    m_z: float = M_Z,
    m_w: float = M_W,
    m_h: float = M_H,
    m_t: float = M_T,
    higgs_width: float | None = None,
    kappa_t: float = 1.0,
    alpha: float = ALPHA,
    alpha_s: float = ALPHA_S,
) -> Process:
    """gg → ZZ at one loop. The Higgs width defaults to 4.07 MeV off shell and to zero on shell."""
    if higgs_width is None:
        higgs_width = HIGGS_WIDTH if offshell else 0.0
    space = PhaseSpace(
        masses=(m_z, m_z),
        mass_ranges=(mass_range, mass_range) if offshell else None,
        sqrt_s_max=sqrt_s_max,
        pt_min=pt_min,
        thresholds=(2 * m_t,),
        symmetric=True,
    )
    return Process(
        name="ggzz",
        initial=_GLUONS,
        final=(23, 23),
        phase_space=space,
        widths=(Z_WIDTH, Z_WIDTH) if offshell else (0.0, 0.0),
        resonances=((m_h, higgs_width),) if space.lowest_sqrt_s < m_h else (),
        parameters={
            **_standard_model(m_z, m_w, m_h, m_t, alpha),
            "width(25)": higgs_width,
            "kappa_t": kappa_t,
        },
        alpha_s=alpha_s,
        alpha_s_power=2,
    )


def gghh_process(*, sqrt_s_max: float = 3000.0, m_h: float = M_H, m_t: float = M_T) -> Process:
    """gg → HH through a top loop. It has no forward singularity, and so no pT cut."""
    space = PhaseSpace(
        masses=(m_h, m_h), sqrt_s_max=sqrt_s_max, thresholds=(2 * m_t,), symmetric=True
    )
    return Process(
        name="gghh",
        initial=_GLUONS,
        final=(25, 25),
        phase_space=space,
        parameters={**_standard_model(M_Z, M_W, m_h, m_t, ALPHA), "width(25)": 0.0},
        alpha_s=ALPHA_S,
        alpha_s_power=2,
    )


def _hhgrid_process(name: str, **convention: Any) -> Process:
    """gg → HH as the grids of github.com/mppmu/hhgrid give it, at the scale √s/2."""
    process = gghh_process().with_phase_space(
        columns=(("beta", "beta"), ("abs_cos_theta", "abs_cos_theta"))
    )
    parameters = {"mass(6)": M_T, "mass(25)": M_H, "gmu": 1.1663787e-5}
    return replace(process, name=name, parameters=parameters, **convention)


def _standard_model(
    m_z: float, m_w: float, m_h: float, m_t: float, alpha: float
) -> dict[str, float]:
    masses = {5: 0.0, 6: m_t, 23: m_z, 24: m_w, 25: m_h}
    return {
        **{f"mass({pdg})": mass for pdg, mass in masses.items()},
        **{f"width({pdg})": 0.0 for pdg in (6, 23, 24)},
        "alpha": alpha,
    }


PROCESSES: dict[str, Callable[[], Process]] = {
    "ggzz": ggzz_process,
    "ggzz-offshell": partial(ggzz_process, offshell=True),
    "gghh": gghh_process,
    "gghh-born": partial(
        _hhgrid_process, "gghh-born", virtual={"scale_over_sqrt_s": 0.5, "running_alpha_s": True}
    ),
    "gghh-virtual": partial(
        _hhgrid_process,
        "gghh-virtual",
        quantities=("virtual",),
        alpha_s=1.0,
        virtual={"scale_over_sqrt_s": 0.5, "includes_coupling": False},
    ),
}


def load_process(process: Process | PathLike) -> Process:
    """A built-in process by name, or the one that a TOML file declares."""
    if isinstance(process, Process):
        return process
    if (name := str(process).lower()) in PROCESSES:
        return PROCESSES[name]()
    if not Path(process).exists():
        raise InputError(
            f"{process}: no such process file, and the built-in processes are "
            + ", ".join(PROCESSES)
        )
    return Process.from_toml(process)
