"""The limits of one analysis: as numbers, as text and as files."""

import re
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from treelevel.errors import abridged
from treelevel.files import PathLike, write_json
from treelevel.inference.contour import Contour
from treelevel.inference.diagnostics import FEW_EVENTS, Influence
from treelevel.inference.experiment import Experiment, Observed, window
from treelevel.inference.fisher import Fisher
from treelevel.inference.scan import Scan, format_intervals
from treelevel.inference.settings import LEVELS
from treelevel.polynomial import label

KINDS = ("observed", "expected", "rate_only", "observed_profiled", "expected_profiled")

_PATCHES = 21


@dataclass(repr=False)
class Limits:
    """What `limits` returns. `limits["cHW"]["expected_95"]` is a list of (low, high).

    Attributes:
        scans: by kind, one of `KINDS`, and coefficient.
        contours: by "expected" or "observed", and pair. They are profiled if `profiled`.
        below: scans by upper cut on `energy`, kind and coefficient.
        influences: at the ends of each coefficient's expected 95% intervals.
    """

    experiment: Experiment
    data: Observed | None
    coefficients: list[str]
    fisher: Fisher
    energy: str
    profiled: bool
    scans: dict[str, dict[str, Scan]] = field(default_factory=dict)
    contours: dict[str, dict[tuple[str, str], Contour]] = field(default_factory=dict)
    below: dict[float, dict[str, dict[str, Scan]]] = field(default_factory=dict)
    influences: dict[str, list[Influence]] = field(default_factory=dict)

    @property
    def kinds(self) -> list[str]:
        """The kinds of scan that were made."""
        return [kind for kind in KINDS if kind in self.scans]

    def __getitem__(self, name: str) -> dict[str, Any]:
        entry = _entry({kind: self.scans[kind][name] for kind in self.kinds})
        entry["simulation"] = [asdict(item) for item in self.influences[name]]
        if self.below:
            entry["energy_cuts"] = [
                {"cut": cut} | _entry({kind: scans[name] for kind, scans in by_kind.items()})
                for cut, by_kind in self.below.items()
            ]
        return entry

    def table(self, level: int = 95) -> tuple[list[str], list[list[str]]]:
        """The header and the rows of the intervals at one level."""
        header = ["coefficient", *(f"{describe(kind)} {level}%" for kind in self.kinds)]
        return header, [
            [name, *(format_intervals(self.scans[k][name].intervals(level)) for k in self.kinds)]
            for name in self.coefficients
        ]

    def summary(self) -> str:
        """How the limits were made, in one sentence."""
        settings, expected = self.experiment.settings, self.experiment.simulation.sm.sum()
        method = "Wilks' theorem, without sure coverage" if settings.asymptotic else None
        parts = [
            f"{self.experiment.lumi:g}/fb",
            f"{expected:,.{0 if expected >= 100 else 2}f} events expected in the SM",
            settings.describe(),
            "linear terms only" if settings.linear else "all terms",
            method or "Neyman construction",
            "blind" if self.data is None else f"{sum(self.observed_counts().values()):,} observed",
        ]
        return "; ".join(parts) + "."

    def observed_counts(self) -> dict[str, int]:
        """The number of observed events by channel; nothing if blind."""
        events = {} if self.data is None else self.experiment.observed_events(self.data)
        return {name: len(sample) for name, sample in events.items()}

    @property
    def notes(self) -> list[str]:
        """What a reader of these limits should know."""
        notes = []
        if unlearned := self.experiment.simulation.learned.unlearned:
            shown = abridged(list(map(label, unlearned)))
            notes.append(f"The model has not learned {shown}; only their effect on rates is used.")
        items = [(name, item) for name in self.coefficients for item in self.influences[name]]
        if few := [
            f"{name} = {item.value:.3g} ({item.effective_events:.0f} effective events)"
            for name, item in items
            if item.effective_events < FEW_EVENTS
        ]:
            notes.append(f"A few simulated events drive the limits at {abridged(few)}.")
        if noisy := [name for name, item in items if item.variance_ratio > 0.5]:
            counted = self.experiment.settings.simulation_statistics
            notes.append(
                f"The simulation's statistical error rivals or exceeds that of the data for "
                f"{', '.join(dict.fromkeys(noisy))}. "
                + (
                    "More simulated events would tighten the limits."
                    if counted
                    else "It is ignored."
                )
            )
        for name in self.coefficients:
            notes += self._invalid_ends(name)
        for kind, contours in self.contours.items():
            if unclosed := [" and ".join(p) for p, c in contours.items() if not c.is_closed()]:
                notes.append(f"The {kind} 95% region runs off its grid for {'; '.join(unclosed)}.")
        for direction in np.array(self.fisher.names)[self.fisher.flat]:
            notes.append(f"The linear terms leave the direction {direction} flat.")
        return notes + self._bad_fit()

    def _invalid_ends(self, name: str) -> list[str]:
        for kind in self.kinds:
            scan = self.scans[kind][name]
            if set(np.ravel(scan.intervals(95))) & set(np.ravel(scan.invalid)) - {-np.inf, np.inf}:
                return [
                    f"The {describe(kind)} interval on {name} ends where a yield turns negative. "
                    f"The range {format_intervals(scan.invalid)} is invalid, not excluded."
                ]
        return []

    def _bad_fit(self) -> list[str]:
        """A likelihood ratio gives an interval even if no point describes the data."""
        scans = [s for kind in self.kinds if "observed" in kind for s in self.scans[kind].values()]
        if scans and max(scan.goodness_of_fit for scan in scans) < 1e-5:
            return [
                "No tested point describes the observed counts. Check the luminosity, the "
                "selection and the backgrounds before you quote an observed limit."
            ]
        return []

    def write(self, folder: PathLike) -> None:
        """Write limits.json, with the intervals, and analysis.json, with all the rest."""
        fisher = self.fisher
        intervals = {name: self[name] for name in self.coefficients}
        analysis = {
            "lumi": self.experiment.lumi,
            "settings": asdict(self.experiment.settings),
            "nuisances": self.experiment.analysis.nuisances,
            "cross_fitted": self.experiment.simulation.learned.cross_fitted,
            "energy": self.energy if self.below else None,
            "notes": self.notes,
            "fisher": asdict(fisher) | {"names": fisher.names},
            "scans": {
                kind: {
                    name: {key: getattr(scan, key) for key in ("values", "t", "critical", "valid")}
                    for name, scan in scans.items()
                }
                for kind, scans in self.scans.items()
            },
            "contours": [
                {"kind": kind, "coefficients": pair, "profiled": self.profiled}
                | {f"lines_{level}": contour.lines(level) for level in LEVELS}
                | {f"closed_{level}": contour.is_closed(level) for level in LEVELS}
                for kind, contours in self.contours.items()
                for pair, contour in contours.items()
            ],
        }
        write_json(folder, {"limits.json": intervals, "analysis.json": analysis})

    def write_pyhf(self, folder: PathLike) -> None:
        """Write each coefficient's binned model, with patches across its 95% interval."""
        binned = self.experiment.binned()
        contents: dict[str, Any] = {}
        for name in self.coefficients:
            scans = [
                self.scans[kind][name] for kind in ("expected", "observed") if kind in self.scans
            ]
            values = np.linspace(*window(scans), _PATCHES)
            valid = binned.statistic([name]).is_valid(values[:, None])
            workspace, patches = binned.pyhf([{name: v} for v in values[valid]], self.data)
            stem = re.sub(r"[^\w-]", "_", name)
            contents |= {f"{stem}.workspace.json": workspace, f"{stem}.patchset.json": patches}
        write_json(folder, contents)

    def __repr__(self) -> str:
        header, rows = self.table()
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        lines = [
            "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in (header, *rows)
        ]
        return "\n".join([self.summary(), "", *lines, *(f"note: {note}" for note in self.notes)])


def describe(kind: str) -> str:
    """A kind of scan in words."""
    return kind.replace("_profiled", ", profiled").replace("_", " ")


def _entry(scans: dict[str, Scan]) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    for kind, scan in scans.items():
        entry |= {f"{kind}_{level}": scan.intervals(level) for level in LEVELS}
        entry[f"{kind}_invalid"] = scan.invalid
        if kind.startswith("observed"):
            entry[f"{kind}_goodness_of_fit"] = scan.goodness_of_fit
            entry[f"{kind}_best_fit"] = scan.best_fit
    return entry
