"""pp → ZH, Z → ℓℓ: simulated events whose true likelihood ratio is known.

It is the test case of Chatterjee, Schöfbeck and Schwarz, and the ceiling for every learner.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treelevel import polynomial
from treelevel.amplitudes import zh
from treelevel.errors import InputError
from treelevel.events.sample import Sample
from treelevel.events.weights import PolynomialWeights
from treelevel.files import PathLike
from treelevel.pdf import DEFAULT_PDF, PB_PER_INVERSE_GEV2, PartonDensities, load_pdf
from treelevel.progress import progress
from treelevel.tables import as_matrix, require_finite
from treelevel.threads import thread_map

Floats = NDArray[np.float64]

#: The five variables that fix an event; the other features are functions of them.
_INDEPENDENT = ["sqrt_s_hat", "y", "cos_theta", "cos_theta_hat", "phi_hat"]
FEATURES = (
    *("sqrt_s_hat", "pT", "y", "cos_theta", "phi_hat", "cos_theta_hat"),
    *("fLL", "f1TT", "f2TT", "f1LT", "f2LT", "f1tildeLT", "f2tildeLT", "fTTprime", "ftildeTTprime"),
)

_QUARKS = (1, 2, 3, 4)
_LEPTON_FLAVOURS = 2
_BLOCK = 4096

# Events follow the cross section averaged over θ = ± these values rather than the SM one. That
# bounds every term's weight where an SM helicity amplitude vanishes, and fills the energy tail.
_TYPICAL_POINT = {"cHW": 1.0, "cHWtil": 1.0, "cHq3": 0.1}
_SAMPLED_TERMS = np.array(
    [1.0] + [_TYPICAL_POINT[t[0]] ** 2 if t[1:] == t[:1] else 0.0 for t in zh.TERMS[1:]]
)

# Gauss nodes in √ŝ, y, cos Θ and cos θ, and midpoints in φ. The last two are exact.
_NODES = (48, 12, 12, 2, 3)


class ZHModel:
    """q q̄ → ZH with Z → e⁺e⁻ or μ⁺μ⁻ at leading order, in cHW, cHWtil and cHq3.

    The Z is on shell, the quarks are u, d, s and c, and the factorisation scale is the ZH mass.
    The z axis of each event points along the boost of the ZH system, so that y ≥ 0.

    Args:
        pt_min: cut on the transverse momentum of the Z, in GeV.
        background: cross section of a background that does not depend on the coefficients, as a
            multiple of the SM signal after the cut. It has the shape of a transverse Z that
            recoils against a vector boson of the Higgs mass.
        energy: of the pp collision, in GeV.
        pdf: parton densities, by name or path.

    Attributes:
        terms: the nine monomials, in the order of `true_coefficients` and of a sample's weights.
        feature_names: the 15 columns of a sample's features.
    """

    def __init__(
        self,
        pt_min: float = 200.0,
        background: float = 0.0,
        energy: float = 13000.0,
        pdf: PathLike | PartonDensities = DEFAULT_PDF,
    ) -> None:
        for name, value in (("pt_min", pt_min), ("background", background)):
            if not 0 <= value < np.inf:
                raise InputError(f"{name} must be a finite number, at least 0; got {value!r}")
        self._threshold = np.hypot(zh.Z_MASS, pt_min) + np.hypot(zh.HIGGS_MASS, pt_min)
        if not self._threshold < energy < np.inf:
            raise InputError(
                f"energy must exceed {self._threshold:.1f} GeV to make a ZH pair with "
                f"pT > {pt_min:g} GeV; got {energy!r}"
            )
        self.pt_min = pt_min
        self.background = background
        self.energy = energy
        self.pdf = load_pdf(pdf)
        self.terms = list(zh.TERMS[1:])
        self.feature_names = list(FEATURES)

    def __repr__(self) -> str:
        return (
            f"ZHModel(pt_min={self.pt_min:g}, background={self.background:g}, "
            f"energy={self.energy:g}, pdf={self.pdf.name!r})"
        )

    @property
    def cross_section_terms(self) -> dict[polynomial.Term, float]:
        """The monomial coefficients of the cross section in pb, by quadrature.

        The constant, under the key `()`, includes the background.
        """
        totals = self._cells[0].sum(axis=(1, 2))
        totals[0] *= 1 + self.background
        return dict(zip(zh.TERMS, totals.tolist(), strict=True))

    def cross_section(self, point: polynomial.Point | None = None) -> float:
        """The cross section in pb, background included. The default point is the SM."""
        monomials = polynomial.monomials_at(zh.TERMS, point or {})
        return float(monomials @ list(self.cross_section_terms.values()))

    def simulate(
        self,
        n_events: int,
        random_state: int | None = 0,
        *,
        summed: bool = False,
        n_jobs: int | None = None,
    ) -> Sample:
        """Return weighted events, in pb. Independent samples need different seeds.

        As in a generator's file, each event has one quark type, quark direction and set of
        helicities, or is background, and its weights belong to that hidden state. With `summed`
        they are summed over all states instead, so that their ratios are the true ones.
        """
        if not isinstance(n_events, int | np.integer) or n_events < 1:
            raise InputError(f"n_events must be a positive integer, got {n_events!r}")
        features = np.empty((n_events, len(FEATURES)))
        sm, monomials = np.empty(n_events), np.empty((n_events, len(self.terms)))
        entropy = np.random.SeedSequence(random_state).entropy

        def fill(rows: slice) -> None:
            rng = np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=[rows.start]))
            features[rows], weights = self._draw(rng, len(sm[rows]), summed)
            sm[rows], monomials[rows] = weights[0] / n_events, weights[1:].T / n_events

        self._for_blocks("Simulating ZH", fill, n_events, n_jobs)
        frame = pd.DataFrame(features, columns=self.feature_names, copy=False)
        return Sample(frame, PolynomialWeights(self.terms, sm, monomials), name="ZH")

    def true_coefficients(self, X: Any, n_jobs: int | None = None) -> Floats:
        """Return the (n, 9) monomial coefficients of dσ(θ)/dσ(SM) at the features `X`.

        This is what an ideal learner's `predict` gives: both cross sections are summed over
        flavours, quark directions and helicities, and include the background.
        """
        values, _ = as_matrix(X, self.feature_names)
        values = values[:, [FEATURES.index(name) for name in _INDEPENDENT]]
        require_finite(values, "the features", _INDEPENDENT)
        sqrt_s, y, cos_theta, cos_theta_hat, _ = values.T
        valid = (sqrt_s > zh.Z_MASS + zh.HIGGS_MASS) & (sqrt_s * np.exp(abs(y)) < self.energy)
        valid &= (abs(cos_theta) <= 1) & (abs(cos_theta_hat) <= 1)
        if not valid.all():
            row = int(np.argmin(valid))
            point = dict(zip(_INDEPENDENT, values[row].tolist(), strict=True))
            raise InputError(f"row {row} is outside the phase space of pp → ZH: {point}")
        coefficients = np.empty((len(values), len(self.terms)))

        def fill(rows: slice) -> None:
            sqrt_s, y, *angles = values[rows].T
            total = self._states(zh.Kinematics(sqrt_s, *angles), y).sum(axis=1)
            coefficients[rows] = np.divide(
                total[1:], total[0], out=np.zeros_like(total[1:]), where=total[0] > 0
            ).T

        self._for_blocks("True ratio", fill, len(values), n_jobs)
        return coefficients

    def true_ratio(self, X: Any, point: polynomial.Point) -> Floats:
        """Return dσ(θ)/dσ(SM) at the features `X`, for one point such as `{"cHW": 0.1}`."""
        return 1 + self.true_coefficients(X) @ polynomial.monomials_at(self.terms, point)

    def _for_blocks(
        self, text: str, fill: Callable[[slice], None], count: int, n_jobs: int | None
    ) -> None:
        _ = self._cells  # Computed once, before the threads start.
        with progress(text, count, "events") as bar:

            def run(start: int) -> None:
                fill(slice(start, start + _BLOCK))
                bar.update(min(_BLOCK, count - start))

            thread_map(run, range(0, count, _BLOCK), n_jobs)

    def _draw(self, rng: np.random.Generator, count: int, summed: bool) -> tuple[Floats, Floats]:
        """Features and (terms, events) weights, from the quadrature's cells as a proposal."""
        signal, background = self._cells
        shares = np.tensordot(_SAMPLED_TERMS, signal, 1) + self._background_scale * background
        shares = shares / shares.sum() + 1e-3 / shares.size
        shares /= shares.sum()
        cells = np.unravel_index(rng.choice(shares.size, count, p=shares.ravel()), shares.shape)
        cube = rng.random((5, count))
        inverse_density = 1 / shares[cells]
        for axis, cell in enumerate(cells):
            widths = _gauss_rule(_NODES[axis])[1]
            cube[axis] = np.cumsum(widths)[cell] - cube[axis] * widths[cell]
            inverse_density *= widths[cell]
        points, y, jacobian = self._phase_space(cube)
        states = self._states(points, y) * (jacobian * inverse_density)
        weights = states.sum(axis=1) if summed else _choose_state(states, rng)
        return _features(points, y), weights

    @cached_property
    def _cells(self) -> tuple[Floats, Floats]:
        """The signal's terms and the unscaled background, integrated per cell in √ŝ and y."""
        rules = [_gauss_rule(n) for n in _NODES[:-1]]
        rules.append(
            ((np.arange(_NODES[-1]) + 0.5) / _NODES[-1], np.full(_NODES[-1], 1 / _NODES[-1]))
        )
        cube, weights = (
            np.reshape(np.meshgrid(*part, indexing="ij"), (5, -1))
            for part in zip(*rules, strict=True)
        )
        points, y, jacobian = self._phase_space(cube)
        signal, background = self._densities(points, y)
        measure = jacobian * weights.prod(axis=0)
        return (
            (signal.sum(axis=1) * measure).reshape(-1, *_NODES).sum(axis=(3, 4, 5)),
            (background * measure).reshape(_NODES).sum(axis=(2, 3, 4)),
        )

    @property
    def _background_scale(self) -> float:
        signal, background = self._cells
        return float(self.background * signal[0].sum() / background.sum())

    def _phase_space(self, cube: Floats) -> tuple[zh.Kinematics, Floats, Floats]:
        """Map the unit cube to points, y, and the factor that turns `_densities` into pb."""
        span = np.log(self.energy / self._threshold)
        sqrt_s = self._threshold * np.exp(span * cube[0] ** 2)
        y_max = np.log(self.energy / sqrt_s)
        cos_theta, cos_theta_hat, phi_hat = 2 * cube[2:] - 1
        momentum = zh.Kinematics(sqrt_s, cos_theta, cos_theta_hat, phi_hat).momentum
        cos_max = np.sqrt(np.maximum(1 - (self.pt_min / momentum) ** 2, 0.0))
        points = zh.Kinematics(sqrt_s, cos_max * cos_theta, cos_theta_hat, np.pi * phi_hat)
        partons = (4 * span * cube[0]) * (2 * y_max)  # d ln ŝ dy, for both signs of y
        production = momentum / (8 * np.pi * sqrt_s) * 2 * cos_max / (2 * sqrt_s**2)
        # In the narrow-width limit, ∫ dm²/2π is m_Z Γ_Z / 2 times the value at the pole.
        decay = _LEPTON_FLAVOURS * zh.Z_MASS * zh.Z_WIDTH / 2 / (8 * np.pi)
        return points, y_max * cube[1], PB_PER_INVERSE_GEV2 * partons * production * decay

    def _densities(self, points: zh.Kinematics, y: Floats) -> tuple[Floats, Floats]:
        """x₁f x₂f |M|² of the signal, (terms, states, points), and of the unscaled background."""
        partons = _QUARKS + tuple(-quark for quark in _QUARKS)
        x = np.minimum(points.sqrt_s / self.energy * np.exp([y, -y]), 1.0)
        scale = np.minimum(points.sqrt_s, self.pdf.q_range[1])  # Some grids end at 10 TeV.
        # Interpolation dips below zero near x = 1, where the densities vanish.
        forward, backward = np.maximum(self.pdf.xf(partons, x, scale), 0.0)
        pairs = (forward * np.roll(backward, len(_QUARKS), axis=1)).T
        luminosity = pairs.reshape(2, 2, 2, -1).sum(axis=1).swapaxes(0, 1)  # type, direction
        signal = zh.helicity_terms(points)
        signal *= luminosity[:, :, None, None]
        background = pairs.sum(axis=0) * _background_shape(points)
        return signal.reshape(len(zh.TERMS), -1, len(y)), background

    def _states(self, points: zh.Kinematics, y: Floats) -> Floats:
        """`_densities` with the normalised background as one more state."""
        signal, background = self._densities(points, y)
        states = np.concatenate([signal, np.zeros_like(signal[:, :1])], axis=1)
        states[0, -1] = self._background_scale * background
        return states


def _gauss_rule(n: int) -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.legendre.leggauss(n)
    return (nodes + 1) / 2, weights / 2


def _background_shape(points: zh.Kinematics) -> Floats:
    """Quark exchange in q q̄ → V V′, times the decay distribution of a transverse Z."""
    s, m3, m4 = points.sqrt_s**2, zh.Z_MASS**2, zh.HIGGS_MASS**2
    t = m3 - points.sqrt_s * (points.energy - points.momentum * points.cos_theta)
    u = m3 + m4 - s - t
    production = t / u + u / t + 2 * s * (m3 + m4) / (t * u) - m3 * m4 * (t**-2 + u**-2)
    return production * (1 + points.cos_theta_hat**2)


def _choose_state(states: Floats, rng: np.random.Generator) -> Floats:
    """Keep one hidden state per event, with its weights divided by its probability."""
    shares = np.tensordot(_SAMPLED_TERMS, states, 1)
    running = np.cumsum(shares, axis=0)
    events = np.arange(shares.shape[1])
    chosen = (running[:-1] <= running[-1] * rng.random(len(events))).sum(axis=0)
    share = shares[chosen, events]
    inverse_probability = np.divide(running[-1], share, out=np.zeros_like(share), where=share > 0)
    return states[:, chosen, events] * inverse_probability


def _features(points: zh.Kinematics, y: Floats) -> Floats:
    """The columns of `FEATURES`: six variables and the nine angular functions of |M|²."""
    big, small, phi = points.cos_theta, points.cos_theta_hat, points.phi_hat
    cosines, sines = big * small, np.sqrt((1 - big**2) * (1 - small**2))
    even, odd = sines * np.cos(phi), sines * np.sin(phi)
    return np.column_stack(
        [
            *(points.sqrt_s, points.momentum * np.sqrt(1 - big**2), y, big, phi, small),
            *(sines**2, cosines, (1 + big**2) * (1 + small**2)),
            *(even, even * cosines, odd, odd * cosines, even**2 - odd**2, 2 * even * odd),
        ]
    )
