"""From the simplest Gaussian process to the likeliest: thresholds, then a second component.

Outliers are judged before the model grows, because a second component can explain any single row.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from treelevel.amplitudes.chart import Cusp
from treelevel.surrogate.gaussian.covariance import Covariance, threshold_factors
from treelevel.surrogate.gaussian.posterior import Posterior, Rows

# Evaluations of the likelihood in one round of optimisation.
_STEPS = 25
# The log likelihood that the first threshold, a second component and an extra error must gain.
_CUSP_COST, _COMPONENT_COST, _NOISE_COST = 6.0, 2.0, 2.5
_MAX_CUSPS = 2
# A threshold has at least so many distinct values on either side.
_SIDE = 6


def first_fit(rows: Rows, cusps: Sequence[Cusp]) -> Posterior:
    """One component, with the thresholds that are known."""
    fit = Posterior(rows, Covariance.initial(rows.t, cusps))
    return fit.optimised(_STEPS // 5).reweighted().optimised(_STEPS)


def refined(fit: Posterior) -> Posterior:
    """The likeliest process that grows from a first fit."""
    fit = fit.reweighted()
    cusp = _likeliest_cusp(fit)
    fit = fit.optimised(_STEPS)
    while cusp and len(fit.covariance.cusps) < _MAX_CUSPS:
        trial = replace(fit, covariance=fit.covariance.extended(cusps=[cusp]))
        trial = _moved(_moved(trial.optimised(_STEPS // 2)).optimised(_STEPS)).optimised(
            _STEPS // 2
        )
        if trial.loss > fit.loss - _CUSP_COST * (1 + len(fit.covariance.cusps)):
            break
        fit = trial.reweighted()
        cusp = _likeliest_cusp(fit)
    fit = fit.reweighted().optimised(_STEPS // 2)
    smoother = replace(fit, covariance=replace(fit.covariance, squarings=3)).optimised(_STEPS)
    richer = replace(fit, covariance=fit.covariance.extended(components=1)).optimised(2 * _STEPS)
    if smoother.loss < min(fit.loss, richer.loss + _COMPONENT_COST):
        fit = smoother
        richer = replace(fit, covariance=fit.covariance.extended(components=1)).optimised(_STEPS)
    fit = richer if richer.loss < fit.loss - _COMPONENT_COST else fit
    return _without_idle_noise(fit).reweighted()


def retuned(fit: Posterior) -> Posterior:
    """The same form, with the settings that these rows make likeliest."""
    return _without_idle_noise(fit.optimised(_STEPS))


def _without_idle_noise(fit: Posterior) -> Posterior:
    """An error beyond the table's own counts towards `std`, so chance alone must not set it."""
    if fit.rows.values.sigma is None:
        return fit
    settings = fit.covariance.settings
    quiet = settings._replace(noise=settings.noise - [2.5, 0])
    trial = replace(fit, covariance=replace(fit.covariance, settings=quiet))
    return trial if trial.loss < fit.loss + _NOISE_COST else fit


def _likeliest_cusp(fit: Posterior) -> Cusp | None:
    """Where square roots and a step of constant sizes raise the marginal likelihood most."""
    z, best, cusp = fit.whitened(fit.rows.z), 0.0, None
    for axis, column in enumerate(fit.rows.t.T):
        values = np.unique(column)
        gaps = 0.5 * (values[1:] + values[:-1])[_SIDE - 1 : 1 - _SIDE]
        if not len(gaps):
            continue
        even = np.searchsorted(gaps, np.linspace(gaps[0], gaps[-1], 80)).clip(max=len(gaps) - 1)
        positions = np.union1d(gaps[even], gaps[:: 1 + len(gaps) // 40])
        factors = np.stack(threshold_factors(column[:, None] - positions, (0.5, 0.5)), axis=-1)
        factors *= [0.5, 0.5, 0.1]
        design = fit.whitened(factors.reshape(len(z), -1)).T.reshape(len(positions), 3, -1)
        gram, moments = design @ design.transpose(0, 2, 1) + np.eye(3), design @ z
        explained = np.einsum("pi,pij,pj->p", moments, np.linalg.pinv(gram), moments)
        gains = 0.5 * (explained - np.linalg.slogdet(gram)[1])
        if gains.max() > best:
            best, cusp = gains.max(), (axis, float(positions[gains.argmax()]))
    return cusp


def _moved(fit: Posterior) -> Posterior:
    """With the last threshold at a likelier place. The likelihood has a spike at each row."""
    *others, (axis, position) = fit.covariance.cusps
    values = np.unique(fit.rows.t[:, axis])
    ranks = np.arange(len(values))
    rank = np.interp(position, values, ranks)
    for step in (4, 2, 1, 1, 0.4, 0.15):
        for moved in (rank - step, rank + step):
            if _SIDE - 1 < moved < len(values) - _SIDE:
                cusps = [*others, (axis, float(np.interp(moved, ranks, values)))]
                trial = replace(fit, covariance=replace(fit.covariance, cusps=cusps))
                if trial.loss < fit.loss:
                    fit, rank = trial, moved
                    break
    return fit
