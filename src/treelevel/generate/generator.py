"""The event generator: its settings, and the way from a model to a file."""

import math
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from secrets import randbits
from typing import IO, Any

import numpy as np
from isal import igzip

from treelevel.amplitudes.base import Amplitude
from treelevel.amplitudes.catalogue import M_Z
from treelevel.amplitudes.process import Process
from treelevel.errors import InputError
from treelevel.files import PathLike, atomic_path
from treelevel.generate import lhe
from treelevel.generate.cuts import Cuts, Region
from treelevel.generate.envelope import Envelope
from treelevel.generate.exact import find_exact, on_workers
from treelevel.generate.integrand import Integrand
from treelevel.generate.kinematics import CubeMap
from treelevel.generate.matrix_element import MatrixElement
from treelevel.generate.reweighting import Reweighting
from treelevel.generate.scales import Scale
from treelevel.generate.summary import CrossSection, Generation
from treelevel.generate.unweighting import PILOT_TRIALS, Unweighter
from treelevel.loading import load
from treelevel.pdf import DEFAULT_PDF, PartonDensities, load_pdf
from treelevel.polynomial import Point
from treelevel.progress import progress
from treelevel.surrogate.estimator import Surrogate
from treelevel.threads import resolve_jobs, thread_map

_EVENTS_PER_CHUNK = 4096
_OTHER_COMPRESSIONS = (".bz2", ".xz", ".zst", ".zip")
_ENVELOPE_STREAM, _TRIAL_STREAM, _EVENT_STREAM = range(3)


class EventGenerator:
    """pp collisions at leading order from a 2→2 matrix element. Energies are in GeV.

    Args:
        model: a surrogate, its file or pretrained name, or an exact amplitude.
        energy: of the pp collision.
        scale: the factorisation scale: a number, or a multiple of "sqrt_s", "ht" (the sum of the
            two transverse masses) or "pt", such as "sqrt_s/2".
        renormalization_scale: in the same form. The default is `scale`.
        alpha_s: a fixed strong coupling. By default it runs as in the parton densities.
        pdf: an LHAPDF set, by name or path.
        cuts: the default is the model's domain.
        exact: an amplitude against which accepted points are unweighted once more, so that the
            model's errors leave no bias: an `Amplitude`, a function of the model's inputs, a
            source as for `amp train`, or True for the built-in amplitude behind the model.
        exact_parameters: keywords for that amplitude.
        couplings: for a polynomial in couplings, the point at which events are generated.
        reweight: its reweighting points. The default ones determine the polynomial.
        process: for a model that was trained without one.
        quantity: the name of the output to use, where there is a choice.
        precision: the relative Monte Carlo error to which the model is integrated, at least.
        random_state: the same seed gives the same file, whatever `n_jobs` and `executor` are.
            By default a new one is drawn, so that jobs differ; `settings` records it.
        executor: where an exact amplitude runs: an executor, or a Dask client or address.

    Attributes:
        settings: the run in words, as the log and the file's header give it.
    """

    def __init__(
        self,
        model: Surrogate | Amplitude | PathLike,
        *,
        energy: float = 13000.0,
        scale: float | str = M_Z,
        renormalization_scale: float | str | None = None,
        alpha_s: float | None = None,
        pdf: PathLike | PartonDensities = DEFAULT_PDF,
        cuts: Cuts | None = None,
        exact: Amplitude | Callable[..., Any] | str | bool = False,
        exact_parameters: Mapping[str, Any] | None = None,
        couplings: Point | None = None,
        reweight: Sequence[Point] | None = None,
        process: Process | PathLike | None = None,
        quantity: str | None = None,
        precision: float = 5e-4,
        random_state: int | None = None,
        n_jobs: int | None = None,
        executor: Any = None,
    ) -> None:
        for name, value in {"energy": energy, "alpha_s": alpha_s, "precision": precision}.items():
            if value is not None and not (isinstance(value, Real) and 0 < value < math.inf):
                raise InputError(f"{name} must be a positive number, got {value!r}")
        if not (random_state is None or (isinstance(random_state, Integral) and random_state >= 0)):
            raise InputError(f"the seed must be an integer, at least 0; got {random_state!r}")
        source = load(model) if isinstance(model, str | os.PathLike) else model
        element, cuts = MatrixElement.of(source, process, quantity), cuts or Cuts()
        region = Region.of(cuts, element, energy)
        self._exact = None
        if exact:
            amplitude = find_exact(exact, exact_parameters or {}, source, element)
            self._exact = element.exact_partner(amplitude, quantity)
            region.require_inside(self._exact, "the exact amplitude")
        self._reweighting = Reweighting.of(element.terms, couplings, reweight)
        self._integrand = Integrand(
            CubeMap(element.process, region, energy),
            element,
            self._reweighting.projection,
            load_pdf(pdf),
            Scale.parse(scale),
            Scale.parse(scale if renormalization_scale is None else renormalization_scale),
            alpha_s,
        )
        self._format = lhe.EventFormatter(self._integrand, self._reweighting.ids)
        self._entropy = randbits(63) if random_state is None else random_state
        self._precision, self._n_jobs, self._executor = precision, resolve_jobs(n_jobs), executor
        self._envelope: Envelope | None = None
        self.settings = self._describe(cuts, quantity)

    def cross_section(self) -> CrossSection:
        """Integrate, without making events."""
        with self._unweighter() as unweighter:
            unweighter.pilot(PILOT_TRIALS)
            return unweighter.cross_section(self._precision)

    def write(self, path: PathLike, n_events: int) -> Generation:
        """Write an LHE file, gzipped if its name ends in ".gz". The mean weight is σ in pb."""
        if not isinstance(n_events, Integral) or n_events < 1:
            raise InputError(f"the number of events must be a positive integer, got {n_events!r}")
        if (suffix := Path(path).suffix.lower()) in _OTHER_COMPRESSIONS:
            raise InputError(f"{path}: events are written plain or gzipped (.gz), not as {suffix}")
        # The header states figures of the whole run, so the points wait on disk until it is over.
        with (
            atomic_path(path) as target,
            target.open("wb") as out,
            tempfile.TemporaryFile(dir=target.parent) as spool,
        ):
            run, unit = self._spool_events(spool, n_events)
            out.writelines(self._chunks(spool, run, unit, suffix == ".gz"))
        return run

    def _seed(self, *stream: int) -> np.random.SeedSequence:
        return np.random.SeedSequence(self._entropy, spawn_key=stream)

    @contextmanager
    def _unweighter(self) -> Iterator[Unweighter]:
        with ExitStack() as stack:

            def running(element: MatrixElement) -> Integrand:
                shared = stack.enter_context(on_workers(element, self._executor, self._n_jobs))
                return replace(self._integrand, element=shared)

            integrand = running(self._integrand.element)
            exact = running(self._exact) if self._exact else None
            rng = np.random.default_rng(self._seed(_ENVELOPE_STREAM))
            integrand = integrand.guarded(rng) if exact else integrand
            self._envelope = self._envelope or Envelope.fit(
                lambda cube: integrand.trial(cube)[1], integrand.cube_map.dimension, rng
            )
            yield Unweighter(
                integrand, exact, self._envelope, self._seed(_TRIAL_STREAM), self._n_jobs
            )

    def _spool_events(self, spool: IO[bytes], n_events: int) -> tuple[Generation, float]:
        """Return the run's figures, and the weight in pb of an ordinary event."""
        n_negative, n_overweight, largest, total = 0, 0, 1.0, 0.0
        with self._unweighter() as unweighter, progress("Unweighting", n_events, "events") as bar:
            for rows in unweighter.events(n_events):
                spool.write(rows.tobytes())
                weights = rows[:, self._integrand.cube_map.dimension]
                n_negative += int((weights < 0).sum())
                n_overweight += int((abs(weights) > 1).sum())
                largest = float(abs(weights).max(initial=largest))
                total += float(abs(weights).sum())
                bar.update(len(rows))
            sigma = unweighter.cross_section(self._precision)
        trials = (unweighter.n_trials, unweighter.efficiency, unweighter.exact_stage)
        run = Generation(self.settings, sigma, n_events, n_negative, n_overweight, largest, *trials)
        return run, sigma.absolute * n_events / total

    def _chunks(
        self, spool: IO[bytes], run: Generation, unit: float, gzipped: bool
    ) -> Iterator[Any]:
        """The file's bytes. Each chunk is a gzip member, so threads can share the compression."""
        dimension = self._integrand.cube_map.dimension
        width = dimension + len(self._reweighting.theta)

        def pack(text: Any) -> Any:
            return igzip.compress(text, compresslevel=1, mtime=0) if gzipped else text

        def events(task: tuple[int, bytes]) -> Any:
            rows = np.frombuffer(task[1]).reshape(-1, width)
            rng = np.random.default_rng(self._seed(_EVENT_STREAM, task[0]))
            return pack(self._format(rows[:, :dimension].T, unit * rows[:, dimension:], rng))

        yield pack(lhe.header(run, self._integrand, self._reweighting, unit))
        spool.seek(0)
        starts, at_once = range(0, run.n_events, _EVENTS_PER_CHUNK), 4 * self._n_jobs
        with progress("Writing", run.n_events, "events") as bar:
            for first in range(0, len(starts), at_once):
                tasks = [
                    (start, spool.read(8 * width * _EVENTS_PER_CHUNK))
                    for start in starts[first : first + at_once]
                ]
                yield from thread_map(events, tasks, self._n_jobs)
                bar.update(sum(len(data) for _, data in tasks) // (8 * width))
        yield pack(lhe.FOOTER)

    def _describe(self, cuts: Cuts, quantity: str | None) -> dict[str, str]:
        integrand, reweighting = self._integrand, self._reweighting
        element, pdf = integrand.element, integrand.pdf
        process = element.process
        particles = "{} {} -> {} {}".format(*process.initial, *process.final)
        origin = "the model's domain" if cuts == Cuts() else "as given, and else the model's domain"
        if integrand.cube_map.region.uncovered(element):
            origin += ", which also limits the angle"
        alpha_s = integrand.fixed_alpha_s
        settings = {
            "process": f"{process.name}, {particles}, at leading order"
            + (f", output {quantity}" if quantity else ""),
            "beams": f"pp at {integrand.cube_map.energy:g} GeV, {pdf.name} member {pdf.member}",
            "scale": str(integrand.factorization_scale),
            "alpha_s": f"fixed at {alpha_s:g}"
            if alpha_s
            else f"of the parton densities at {integrand.renormalization_scale}",
            "cuts": f"{integrand.cube_map.region} ({origin})",
            "model's domain": str(element.domain).replace("≤", "<="),
            "seed": str(self._entropy),
        }
        if self._exact and isinstance(amplitude := self._exact.function, Amplitude):
            keywords = ", ".join(f"{key}={value}" for key, value in amplitude.parameters.items())
            settings["exact amplitude"] = f"{amplitude.name}({keywords})"
        if reweighting.names:
            couplings = zip(reweighting.names, reweighting.theta[0], strict=True)
            settings["couplings"] = ", ".join(f"{name} = {value:g}" for name, value in couplings)
            settings["reweighted to"] = ", ".join(reweighting.ids) or "no other point"
        return settings


def generate_events(
    model: Surrogate | Amplitude | PathLike, path: PathLike, n_events: int, **settings: Any
) -> Generation:
    """Write `n_events` unweighted events to an LHE file. `EventGenerator` lists the settings."""
    return EventGenerator(model, **settings).write(path, n_events)
