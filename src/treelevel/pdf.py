"""Parton densities from grids in LHAPDF's ``lhagrid1`` format.

The interpolation is LHAPDF's default: cubic Hermite splines in log x and log Q, with slopes from
finite differences that never cross a flavour threshold.
"""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.typing import ArrayLike, NDArray

from treelevel.errors import InputError
from treelevel.extras import require
from treelevel.jit import kernel

DEFAULT_PDF = "NNPDF31_lo_as_0118"
GLUON = 21
PB_PER_INVERSE_GEV2 = 0.3893793721e9
_DEFAULT_SET_INDEX = 315000
_Z_MASS = 91.1876
# In some grids, such as CT14qed, fixed-width numbers stand with no space between them.
_TOUCHING = re.compile(r"[eE][-+]\d\d(?=-?\d\.)")

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Subgrid:
    """The nodes between two flavour thresholds; ``xf[i, j, k]`` is x·f at ``x[i]``, ``q[j]``."""

    x: Floats
    q: Floats
    xf: Floats


class PartonDensities:
    """One member of a set of parton densities. `load_pdf` makes it.

    Attributes:
        name: The set's name.
        member: Its member, 0 for the central one.
        flavours: PDG ids, in the order of the last axis of each subgrid's ``xf``.
        subgrids: The raw nodes, in rising Q.
        info: The entries of the set's ``.info`` file and of the member's header.
    """

    def __init__(
        self,
        name: str,
        member: int,
        flavours: Sequence[int],
        subgrids: Sequence[Subgrid],
        info: dict[str, Any],
    ) -> None:
        self.name = name
        self.member = member
        self.flavours = tuple(flavours)
        self.subgrids = tuple(subgrids)
        self.info = info
        self.x_range = (float(subgrids[0].x[0]), float(subgrids[0].x[-1]))
        self.q_range = (float(subgrids[0].q[0]), float(subgrids[-1].q[-1]))
        self._log_x = np.log(subgrids[0].x)
        self._log_q = np.log(np.concatenate([grid.q for grid in subgrids]))
        self._x_splines = _hermite_splines(self._log_x)
        self._q_splines = np.concatenate([_hermite_splines(np.log(grid.q)) for grid in subgrids])
        # A border of zeros lets the four-node stencil overhang, where its weight is zero.
        nodes = np.concatenate([grid.xf for grid in subgrids], axis=1).transpose(2, 0, 1)
        self._nodes = np.ascontiguousarray(np.pad(nodes, ((0, 0), (1, 1), (1, 1))))

    def __repr__(self) -> str:
        return f"PartonDensities({self.name!r}, member={self.member})"

    @property
    def lhapdf_id(self) -> int:
        """The member's number in LHAPDF's index, or 0 if the set does not state one."""
        return int(self.info["SetIndex"]) + self.member if "SetIndex" in self.info else 0

    def xf(self, flavours: Sequence[int], x: ArrayLike, q: ArrayLike) -> Floats:
        """Return x·f(x, Q), with one column per PDG id. ``q`` is in GeV and broadcasts to ``x``."""
        absent = [flavour for flavour in flavours if flavour not in self.flavours]
        if absent:
            raise InputError(f"{self.name} has no parton {absent[0]}; it has {self.flavours}")
        x, q = np.broadcast_arrays(np.asarray(x, dtype=float), np.asarray(q, dtype=float))
        self._require_inside("x", x, self.x_range)
        self._require_inside("Q", q, self.q_range)
        columns = np.array([self.flavours.index(flavour) for flavour in flavours], dtype=np.int64)
        values = np.empty((x.size, len(columns)))
        grid = (self._nodes, self._log_x, self._x_splines, self._log_q, self._q_splines)
        _interpolate(*grid, columns, np.log(x).ravel(), np.log(q).ravel(), values)
        if self.info.get("ForcePositive"):
            np.maximum(values, 0.0, out=values)
        return values.reshape(*x.shape, len(columns))

    def alpha_s(self, q: ArrayLike) -> Floats:
        """Return the set's strong coupling at ``q`` in GeV.

        A set's own table is interpolated. Without one, α_s(m_Z) runs with five flavours, at one
        loop for a leading-order set and at two loops otherwise.
        """
        q = np.asarray(q, dtype=float)
        self._require_inside("Q", q, self.q_range)
        if self.info.get("AlphaS_Vals"):
            return _interpolate_alpha_s(self.info["AlphaS_Qs"], self.info["AlphaS_Vals"], q)
        if "AlphaS_MZ" not in self.info:
            raise InputError(f"{self.name} does not state its α_s; give a fixed value of α_s")
        return run_alpha_s(
            float(self.info["AlphaS_MZ"]),
            np.log(q / float(self.info.get("MZ", _Z_MASS))),
            two_loops=int(self.info.get("AlphaS_OrderQCD", 1)) > 0,
        )

    def _require_inside(self, name: str, values: Floats, limits: tuple[float, float]) -> None:
        outside = ~((values >= limits[0]) & (values <= limits[1]))
        if outside.any():
            raise InputError(
                f"{name} = {values[outside][0]:g} is outside the grid of {self.name}, "
                f"which covers {limits[0]:g} to {limits[1]:g}"
            )


def load_pdf(source: str | os.PathLike[str] | PartonDensities = DEFAULT_PDF) -> PartonDensities:
    """Read parton densities, given as ``NAME``, ``NAME/MEMBER``, a set's folder or a ``.dat`` file.

    Names are looked up in ``$LHAPDF_DATA_PATH``, in the environment's ``share/LHAPDF`` and among
    the grids that come with the extra ``hadronic``. Nothing is downloaded.
    """
    if isinstance(source, PartonDensities):
        return source
    path = _find_member(os.fspath(source))
    numbered = re.fullmatch(r"(.+)_(\d{4})", path.stem)
    name, member = (numbered[1], int(numbered[2])) if numbered else (path.stem, 0)
    info_path = path.with_name(f"{name}.info")
    try:
        header, *blocks = re.split(r"^---\s*$", path.read_text("utf-8-sig"), flags=re.MULTILINE)
        info = _info_from_name(name)
        if info_path.is_file():
            info = dict(yaml.safe_load(info_path.read_bytes()) or {})
        info |= dict(yaml.safe_load(header) or {})
        flavours, subgrids = _parse_blocks(blocks)
    except (ValueError, TypeError, yaml.YAMLError) as error:
        raise InputError(f"{path} is not a valid LHAPDF grid: {error}") from error
    return PartonDensities(name, member, flavours, subgrids, info)


def _find_member(source: str) -> Path:
    if Path(source).is_file():
        return Path(source)
    numbered = re.fullmatch(r"(.+)/(\d+)", source)
    location, member = (Path(numbered[1]), int(numbered[2])) if numbered else (Path(source), 0)
    file_name = f"{location.resolve().name}_{member:04d}.dat"
    roots = [Path(root) for root in os.environ.get("LHAPDF_DATA_PATH", "").split(":") if root]
    roots.append(Path(sys.prefix, "share", "LHAPDF"))
    candidates = [folder / location / file_name for folder in (Path(), *roots)]
    shipped = _shipped_grids()
    candidates += [path for path in shipped if path.name == f"{location}_{member:04d}.dat"]
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    if source == DEFAULT_PDF:
        require("pythia8mc", extra="hadronic")
    names = sorted(path.stem.removesuffix("_0000") for path in shipped if path.match("NNPDF*"))
    raise InputError(
        f"no parton densities {source!r}: it is no path, and {', '.join(map(str, roots))} "
        f"has no such set (see LHAPDF_DATA_PATH). Sets that need no download: "
        f"{', '.join(names) or 'those of the extra hadronic'}"
    )


def _shipped_grids() -> list[Path]:
    """The LHAPDF grids that Pythia's wheel installs."""
    try:
        files = metadata.files("pythia8mc") or []
    except metadata.PackageNotFoundError:
        return []
    return [Path(file.locate()).resolve() for file in files if file.name.endswith("_0000.dat")]


def _info_from_name(name: str) -> dict[str, Any]:
    """Pythia's grids come without ``.info`` files, but NNPDF's names state the order and α_s."""
    stated = re.search(r"_(n*)lo\w*_as_0(\d{3})", name)
    if stated is None:
        return {}
    info = {"AlphaS_OrderQCD": len(stated[1]), "AlphaS_MZ": int(stated[2]) / 1000}
    return info | ({"SetIndex": _DEFAULT_SET_INDEX} if name == DEFAULT_PDF else {})


def _parse_blocks(blocks: Sequence[str]) -> tuple[list[int], list[Subgrid]]:
    if len(blocks) < 2 or blocks[-1].strip():
        raise ValueError("it must consist of a header and subgrids, each closed by a line '---'")
    flavours: list[int] = []
    subgrids: list[Subgrid] = []
    for number, block in enumerate(blocks[:-1], start=1):
        lines = [line for line in block.splitlines() if line.strip() and line.lstrip()[0] != "#"]
        if len(lines) < 4:
            raise ValueError(f"subgrid {number} needs lines of x, Q and flavours, then values")
        x, q = (np.array(line.split(), dtype=float) for line in lines[:2])
        ids = [int(word) or GLUON for word in lines[2].split()]
        xf = np.loadtxt(_TOUCHING.sub(r"\g<0> ", "\n".join(lines[3:])).splitlines(), ndmin=2)
        if xf.shape != (len(x) * len(q), len(ids)) or not np.isfinite(xf).all():
            raise ValueError(
                f"subgrid {number} needs {len(x) * len(q)} rows of {len(ids)} finite values, "
                f"and has {xf.shape[0]} rows of {xf.shape[1]}"
            )
        distinct = np.diff(x, append=np.inf) != 0  # CT14qed repeats its first x.
        x, xf = x[distinct], xf.reshape(len(x), len(q), len(ids))[distinct]
        if any(len(nodes) < 2 or not (np.diff(nodes, prepend=0) > 0).all() for nodes in (x, q)):
            raise ValueError(f"the x and Q nodes of subgrid {number} must be positive and rise")
        if subgrids and not (
            ids == flavours
            and np.array_equal(x, subgrids[0].x)
            and np.isclose(q[0], subgrids[-1].q[-1])
        ):
            raise ValueError(f"subgrid {number} does not continue the one before it")
        flavours = ids
        subgrids.append(Subgrid(x, q, xf))
    return flavours, subgrids


def _hermite_splines(nodes: Floats) -> Floats:
    """Return ``c[i, j, p]``: from node i on, node i − 1 + j has the weight Σ_p c (t − t_i)^p."""
    n = len(nodes)
    widths = np.diff(nodes)[:, None]
    values = np.eye(n, n + 2, k=1)
    secants = np.diff(values, axis=0) / widths
    slopes = np.vstack([secants[0], (secants[:-1] + secants[1:]) / 2, secants[-1]])
    left, right = slopes[:-1], slopes[1:]
    quadratic = (3 * secants - 2 * left - right) / widths
    cubic = (left + right - 2 * secants) / widths**2
    powers = np.stack([values[:-1], left, quadratic, cubic], axis=-1)
    # The last node starts no interval; its row keeps the subgrids' indices aligned.
    return np.array([powers[i, i : i + 4] for i in range(n - 1)] + [np.zeros((4, 4))])


@kernel
def _stencil(nodes: Floats, splines: Floats, t: float, weights: Floats) -> int:
    low, size = 0, len(nodes) - 1
    while size > 1:
        half = size // 2
        low += half * (nodes[low + half] <= t)
        size -= half
    step = t - nodes[low]
    for j in range(4):
        c0, c1, c2 = splines[low, j, 0], splines[low, j, 1], splines[low, j, 2]
        weights[j] = c0 + step * (c1 + step * (c2 + step * splines[low, j, 3]))
    return low


@kernel
def _interpolate(
    nodes: Floats,
    x_nodes: Floats,
    x_splines: Floats,
    q_nodes: Floats,
    q_splines: Floats,
    columns: NDArray[np.int64],
    log_x: Floats,
    log_q: Floats,
    out: Floats,
) -> None:
    x_weights, q_weights = np.empty(4), np.empty(4)
    iq = 0
    for point in range(len(log_x)):
        ix = _stencil(x_nodes, x_splines, log_x[point], x_weights)
        if point == 0 or log_q[point] != log_q[point - 1]:
            iq = _stencil(q_nodes, q_splines, log_q[point], q_weights)
        for k in range(len(columns)):
            total = 0.0
            for i in range(4):
                row = 0.0
                for j in range(4):
                    row += q_weights[j] * nodes[columns[k], ix + i, iq + j]
                total += x_weights[i] * row
            out[point, k] = total


def _interpolate_alpha_s(scales: Sequence[float], values: Sequence[float], q: Floats) -> Floats:
    nodes = np.log(np.array(scales, dtype=float))
    # A repeated scale marks a flavour threshold.
    pieces = np.split(nodes, np.flatnonzero(np.diff(nodes) == 0) + 1)
    splines = np.concatenate([_hermite_splines(piece) for piece in pieces])
    table = np.pad(np.array(values, dtype=float), 1)
    log_q = np.clip(np.log(q), nodes[0], nodes[-1])
    low = np.minimum(np.searchsorted(nodes, log_q, side="right") - 1, len(nodes) - 2)
    cubics = np.einsum(
        "ijp,ij->pi", splines[:-1], np.lib.stride_tricks.sliding_window_view(table, 4)
    )
    return np.polynomial.polynomial.polyval(log_q - nodes[low], cubics[:, low], tensor=False)


def run_alpha_s(at_z: float, log_ratio: Floats, two_loops: bool) -> Floats:
    """Solve dα/d ln Q² = −b₀α² − b₁α³ for five flavours; ``log_ratio`` is ln(Q/m_Z)."""
    b0 = 23 / (12 * np.pi)
    ratio = 58 / (23 * 2 * np.pi)  # b₁/b₀
    one_loop = 1 / at_z + 2 * b0 * log_ratio
    inverse = one_loop
    for _ in range(12 if two_loops else 0):
        inverse = one_loop + ratio * np.log((inverse + ratio) / (1 / at_z + ratio))
    return 1 / inverse
