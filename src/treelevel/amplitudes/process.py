"""What a 2→2 amplitude describes: particles, phase space, couplings and what its values mean."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelevel.amplitudes.phase_space import (
    ANGLE_MEANINGS,
    ENERGY_MEANINGS,
    MASS_MEANINGS,
    PhaseSpace,
)
from treelevel.errors import InputError
from treelevel.files import PathLike, read_toml
from treelevel.model import Domain

QUANTITIES = ("squared", "born", "virtual")


@dataclass(frozen=True)
class Process:
    """A 2→2 process. docs/processes.md describes each field, which is also a key of its TOML file.

    Values are averaged over initial and summed over final colours and helicities, and include the
    factor 1/2 for identical final particles. `quantities` says what each output is: a leading-order
    |M|² ("squared"), or the "born" and the finite "virtual" part in the convention of the table
    `virtual`; it is empty where that is unknown. |M|² and the Born are proportional to `alpha_s`
    to the `alpha_s_power`. `resonances` lists the (mass, width) of narrow s-channel poles.
    `parameters` records what else the values depend on, as OpenLoops spells it: "mass(6)".
    """

    name: str
    initial: tuple[int, int]
    final: tuple[int, int]
    phase_space: PhaseSpace
    widths: tuple[float, float] = (0.0, 0.0)
    resonances: tuple[tuple[float, float], ...] = ()
    parameters: Mapping[str, float] = field(default_factory=dict)
    alpha_s: float = 0.118
    alpha_s_power: int = 0
    quantities: tuple[str, ...] = ("squared",)
    virtual: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        plain = {
            "initial": _pair(self.initial, "initial", Integral),
            "final": _pair(self.final, "final", Integral),
            "widths": _pair(self.widths, "widths", Real),
            "resonances": tuple(_pair(pole, "a resonance", Real) for pole in self.resonances),
            "parameters": dict(self.parameters),
            "quantities": tuple(self.quantities),
            "virtual": dict(self.virtual),
        }
        for name, value in plain.items():
            object.__setattr__(self, name, value)
        for name, number in {**self.parameters, "alpha_s": self.alpha_s}.items():
            if not isinstance(number, Real) or not np.isfinite(number):
                raise InputError(f"{name} must be a finite number, got {number!r}")
        if self.alpha_s <= 0 or not isinstance(self.alpha_s_power, Integral):
            raise InputError("alpha_s must be positive and alpha_s_power an integer")
        if not set(self.quantities) <= set(QUANTITIES):
            raise InputError(f"quantities must be a list of {QUANTITIES}, got {self.quantities}")

    def domain(self) -> Domain:
        return self.phase_space.domain()

    def with_phase_space(self, **changes: Any) -> Self:
        """The same process with other fields of its `PhaseSpace`, such as `sqrt_s_max`."""
        return replace(self, phase_space=replace(self.phase_space, **changes))

    def for_table(self, names: Sequence[str], X: NDArray[np.float64]) -> Self:
        """This process with the columns `names`, whose values are the columns of `X`.

        A name that the process declares, or that is a meaning itself, says what its column is.
        Other names are taken in the declared order. There a √s column that lies wholly in [0, 1]
        below the lowest √s is β, as in published grids, which have conventions of their
        own: what their values are is then unknown.
        """
        space = self.phase_space
        if len(names) != len(space.columns):
            raise InputError(
                f"the process {self.name} has the inputs {', '.join(space.names)}, "
                f"but the table's inputs are {', '.join(names)}"
            )
        known = {meaning: meaning for meaning in ENERGY_MEANINGS + ANGLE_MEANINGS + MASS_MEANINGS}
        known |= {name.lower(): meaning for name, meaning in space.columns}
        meanings = [known.get(name.lower(), "") for name in names]
        for column, declared in enumerate(space.meanings):
            if not meanings[column]:
                is_beta = 0 <= X[:, column].min() <= X[:, column].max() <= 1 < space.lowest_sqrt_s
                meanings[column] = "beta" if declared == "sqrt_s" and is_beta else declared
        process = self.with_phase_space(columns=tuple(zip(names, meanings, strict=True)))
        if "beta" in meanings and "beta" not in space.meanings:
            return replace(process, quantities=())
        return process

    def to_content(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> Self:
        return cls(**{**content, "phase_space": PhaseSpace(**content["phase_space"])})

    @classmethod
    def from_toml(cls, path: PathLike) -> Self:
        """Read a process file. The keys of `Process` and `PhaseSpace` stand side by side in it."""
        content = read_toml(path)
        space_keys = [item.name for item in fields(PhaseSpace)]
        keys = [item.name for item in fields(cls) if item.name != "phase_space"] + space_keys
        if unknown := [key for key in content if key not in keys]:
            raise InputError(f"{path}: unknown key {unknown[0]!r}; the keys are {', '.join(keys)}")
        required = ("name", "initial", "final", "masses", "sqrt_s_max", "alpha_s_power")
        if missing := [key for key in required if key not in content]:
            raise InputError(f"{path}: needs {', '.join(missing)}")
        for key, value in content.items():
            kind = _TOML_TYPES.get(key, (list, "a list"))
            if not isinstance(value, kind[0]):
                raise InputError(f"{path}: {key} must be {kind[1]}, got {value!r}")
        space = {key: content.pop(key) for key in space_keys if key in content}
        space["columns"] = tuple(space.get("columns", {}).items())
        try:
            return cls.from_content({**content, "phase_space": space})
        except InputError as error:
            raise InputError(f"{path}: {error}") from error


_TOML_TYPES: dict[str, tuple[type, str]] = {
    "name": (str, "text"),
    "symmetric": (bool, "true or false"),
    "alpha_s_power": (int, "an integer"),
    **dict.fromkeys(("sqrt_s_max", "sqrt_s_min", "pt_min", "alpha_s"), (Real, "a number")),
    **dict.fromkeys(("columns", "parameters", "virtual"), (dict, "a table")),
}


def _pair(values: Any, what: str, kind: type) -> tuple[Any, ...]:
    """Two PDG ids, or two energies."""
    ids = kind is Integral
    if not (
        isinstance(values, list | tuple)
        and len(values) == 2
        and all(isinstance(v, kind) and (ids or 0 <= v < np.inf) for v in values)  # type: ignore[operator]
    ):
        wanted = "PDG ids" if ids else "numbers that are not negative"
        raise InputError(f"{what} must be two {wanted}, got {values!r}")
    return tuple(int(value) if ids else float(value) for value in values)
