"""From a channel and a user's parameters to a `Process`, and from that to OpenLoops' settings."""

import re
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

from treelevel.amplitudes.catalogue import M_Z, ggzz_process
from treelevel.amplitudes.phase_space import PhaseSpace
from treelevel.amplitudes.process import Process
from treelevel.errors import InputError

_COLOURED = {1, 2, 3, 4, 5, 6, 21}
_CHANNEL = re.compile(r"\s*(-?\d+)\s+(-?\d+)\s*->\s*(-?\d+)\s+(-?\d+)\s*")
# Keys whose effect a process must record, in the one spelling that it does.
_PHYSICS = re.compile(r"(mass|width|yuk)\(\d+\)|alpha|alpha_s|gmu|kappa_t|lambda_\w+|vckm\w+")
_OTHER_SPELLINGS = re.compile(
    r"\w+_(mass|width|yuk)|[rw]m\w{1,2}|[my][btzwh]|alpha\w+|mu|muren|renscale|ew_scheme"
)


def parse_channel(channel: str) -> tuple[int, ...]:
    if not (match := _CHANNEL.fullmatch(str(channel))):
        raise InputError(
            f'OpenLoops: expected a 2→2 channel in PDG ids, as "21 21 -> 23 23", got {channel!r}'
        )
    return tuple(map(int, match.groups()))


def _lower_keys(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {"".join(key.lower().split()): value for key, value in settings.items()}


def checked_options(given: Mapping[str, Any]) -> dict[str, Any]:
    options = _lower_keys(given)
    for key, value in options.items():
        if _PHYSICS.fullmatch(key) or _OTHER_SPELLINGS.fullmatch(key):
            raise InputError(f"OpenLoops: {key} changes the physics, so it cannot be an option")
        if not isinstance(value, str | Real):
            raise InputError(f"OpenLoops: the option {key} must be a number or text, got {value!r}")
        if not isinstance(value, str):
            options[key] = int(value) if isinstance(value, Integral) else float(value)
    return options


def _with_defaults(given: Mapping[str, float]) -> dict[str, float]:
    defaults = dict(ggzz_process().parameters)
    if "gmu" in given:
        del defaults["alpha"]
    return {**defaults, **given}


def default_process(ids: tuple[int, ...], given: Mapping[str, float], virtual: bool) -> Process:
    template, values = ggzz_process(), _with_defaults(_lower_keys(given))
    alpha_s = values.pop("alpha_s", template.alpha_s)
    template = replace(template, parameters=values, alpha_s=alpha_s)  # checks the numbers
    space = PhaseSpace(
        masses=(values.get(f"mass({abs(ids[2])})", 0.0), values.get(f"mass({abs(ids[3])})", 0.0)),
        sqrt_s_max=template.phase_space.sqrt_s_max,
        pt_min=template.phase_space.pt_min,
        thresholds=(2 * values["mass(6)"],),
        symmetric=ids[0] == ids[1] or ids[2] == ids[3],
    )
    return replace(
        template,
        name="_".join(map(str, ids)).replace("-", "m"),
        initial=(ids[0], ids[1]),
        final=(ids[2], ids[3]),
        phase_space=space,
        quantities=("born", "virtual") if virtual else ("squared",),
        virtual={"scale": M_Z} if virtual else {},
    )


def completed(process: Process, ids: tuple[int, ...]) -> Process:
    """The process with every parameter that OpenLoops will be given, if it can compute it."""
    where, space = f"OpenLoops cannot compute the process {process.name}", process.phase_space
    if ids != (*process.initial, *process.final):
        raise InputError(f"{where}: its particles are {process.initial} -> {process.final}")
    if space.offshell:
        raise InputError(f"{where}: its final particles are off shell")
    convention = process.virtual
    if (
        not process.quantities
        or convention.get("running_alpha_s")
        or not convention.get("includes_coupling", True)
    ):
        raise InputError(f"{where}: its values are not plain ones at a fixed alpha_s")
    if "virtual" in process.quantities and bool(convention.get("scale")) == bool(
        convention.get("scale_over_sqrt_s")
    ):
        raise InputError(f"{where}: its table [virtual] needs either scale or scale_over_sqrt_s")

    masses = list(zip((f"mass({abs(pdg)})" for pdg in ids), (0.0, 0.0, *space.masses), strict=True))
    given = _lower_keys(process.parameters)
    values = _with_defaults({key: mass for key, mass in masses if mass} | given)
    for key, mass in masses:
        if values.get(key, 0.0) != mass:
            raise InputError(f"{where}: {key} is {values[key]:g}, but {mass:g} in its phase space")
    for key in given:
        if key == "alpha_s" or (_OTHER_SPELLINGS.fullmatch(key) and not _PHYSICS.fullmatch(key)):
            raise InputError(
                f"{where}: {key} is no parameter; write mass(6), width(25), yuk(6), alpha or gmu"
            )
    if "alpha" in given and "gmu" in given:
        raise InputError(f"{where}: alpha and gmu cannot both be set")
    return replace(process, parameters=values)


def library_settings(process: Process, options: Mapping[str, Any]) -> dict[str, Any]:
    """What OpenLoops is told, in order: setting a mass resets its Yukawa coupling."""
    values = {key: float(value) for key, value in process.parameters.items()}
    values.setdefault("yuk(6)", values.pop("kappa_t") * values["mass(6)"])
    if "alpha" in values:
        values["alpha_qed_0"] = values.pop("alpha")
    settings = {"ew_scheme": int("gmu" in values), "alpha_s": float(process.alpha_s)}
    settings |= {key: values[key] for key in sorted(values, key=lambda k: not k.startswith("mass"))}
    if not any(key.startswith(("order_", "coupling_", "loop_order_")) for key in options):
        particles = (*process.initial, *process.final)
        settings["order_ew"] = min(2, sum(abs(pdg) not in _COLOURED for pdg in particles))
    return {**options, **settings}
