"""An installed OpenLoops as an `Amplitude`."""

import json
import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelevel.amplitudes.base import Amplitude, Values
from treelevel.amplitudes.catalogue import load_process
from treelevel.amplitudes.function import default_outputs
from treelevel.amplitudes.openloops.client import Stopped, connect
from treelevel.amplitudes.openloops.server import LOOP, LOOP_INDUCED, TREE
from treelevel.amplitudes.openloops.settings import (
    checked_options,
    completed,
    default_process,
    library_settings,
    parse_channel,
)
from treelevel.amplitudes.phase_space import momentum_squared
from treelevel.amplitudes.process import Process
from treelevel.errors import InputError, TreelevelWarning
from treelevel.files import PathLike


class OpenLoops(Amplitude):
    """A 2→2 `channel`, such as "21 21 -> 23 23", of the OpenLoops installed in the folder `path`.

    The value is the tree-level |M|², or the loop-induced one where there is no tree. With
    `virtual`, the outputs are the Born and the finite one-loop QCD correction at μ = m_Z.

    `parameters` are physical ones, such as {"mass(6)": 172.5, "alpha_s": 0.11}, and default to
    those of `ggzz`. `options` are switches of OpenLoops, such as {"order_ew": 2}. A `process`
    (itself, a built-in name or a TOML file) states phase space, parameters and outputs instead.
    """

    # Each thread talks to a child process of its own.
    thread_safe = True

    def __init__(
        self,
        path: PathLike,
        channel: str,
        process: Process | PathLike | None = None,
        *,
        parameters: Mapping[str, float] | None = None,
        options: Mapping[str, Any] | None = None,
        virtual: bool = False,
        sqrt_s_max: float | None = None,
        pt_min: float | None = None,
    ) -> None:
        ids, options = parse_channel(channel), checked_options(options or {})
        if process is None:
            declared = default_process(ids, parameters or {}, virtual)
        elif parameters or virtual:
            raise InputError("OpenLoops: a process states its own parameters and outputs")
        else:
            declared = load_process(process)
        limits = {"sqrt_s_max": sqrt_s_max, "pt_min": pt_min}
        declared = declared.with_phase_space(**{k: v for k, v in limits.items() if v is not None})
        self.declared = declared = completed(declared, ids)

        self.folder = Path(path).expanduser().resolve()
        self.channel = "{} {} -> {} {}".format(*ids)
        self.setup = json.dumps(
            {
                "channel": self.channel,
                "types": [LOOP] if "virtual" in declared.quantities else [TREE, LOOP_INDUCED],
                "settings": library_settings(declared, options),
            }
        )
        power = self._power_of_alpha_s()
        if process is not None and power != declared.alpha_s_power:
            raise InputError(
                f"the process {declared.name} has alpha_s_power = {declared.alpha_s_power}, "
                f"but OpenLoops' value goes with the power {power}"
            )
        super().__init__(
            "openloops",
            replace(declared, alpha_s_power=power),
            {"channel": self.channel, "options": options, "virtual": dict(declared.virtual)},
            default_outputs(declared),
        )

    def _power_of_alpha_s(self) -> int:
        """Measured at one point, which also shows at once whether the channel can be computed."""
        space = self.declared.phase_space
        sqrt_s = (space.lowest_sqrt_s + space.sqrt_s_max) / 2
        (momenta,) = _momenta(np.array([sqrt_s]), np.array([0.3]), *space.masses).tolist()
        with connect(self.folder, self.setup) as server:
            doubled, plain = (
                server.ask([momenta, {"alpha_s": factor * self.declared.alpha_s}])[0]
                for factor in (2.0, 1.0)
            )
        if not plain > 0:
            raise InputError(f"OpenLoops gives {plain} for {self.channel} at sqrt_s = {sqrt_s:g}")
        return round(math.log2(doubled / plain))

    def compute(self, X: NDArray[np.float64]) -> Values:
        sqrt_s, *rest = self.declared.phase_space.from_columns(list(X.T))
        # Only a virtual part needs a scale. Moving it spoils loop-induced values in 2.0 beta.
        convention = self.declared.virtual if "virtual" in self.declared.quantities else {}
        scales = convention.get("scale", 0) + convention.get("scale_over_sqrt_s", 0) * sqrt_s
        answers = np.full((len(X), 3), np.nan)
        for row, momenta in enumerate(_momenta(sqrt_s, *rest).tolist()):
            try:
                with connect(self.folder, self.setup) as server:
                    answers[row] = server.ask([momenta, {"mu": scales[row]} if scales[row] else {}])
            except Stopped as error:
                warnings.warn(
                    f"no value at {X[row].tolist()}: {error}", TreelevelWarning, stacklevel=2
                )
        values = answers[:, [int(name == "virtual") for name in self.declared.quantities]]
        # OpenLoops marks a point that it finds unstable with 0, and an unknown accuracy with −1.
        values[(values == 0).any(axis=1)] = np.nan
        return values, np.fmax(answers[:, 2], 0.0)


def _momenta(sqrt_s: NDArray, cos_theta: NDArray, m3: float, m4: float) -> NDArray[np.float64]:
    """(E, px, py, pz, m) of the four particles, (n, 20)."""
    p, beam = np.sqrt(np.maximum(momentum_squared(sqrt_s, m3, m4), 0.0)), sqrt_s / 2
    px, pz = p * np.sqrt(np.maximum((1 - cos_theta) * (1 + cos_theta), 0.0)), p * cos_theta
    incoming = (beam, 0, 0, beam, 0, beam, 0, 0, -beam, 0)
    outgoing = (np.hypot(p, m3), px, 0, pz, m3, np.hypot(p, m4), -px, 0, -pz, m4)
    return np.column_stack(np.broadcast_arrays(*incoming, *outgoing))
