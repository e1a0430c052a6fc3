"""The maximum pseudo-likelihood estimate, with errors that allow for the dependence between dyads."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from operator import add

import numpy as np

from ...base.newton import Derivatives
from ...base.threads import progress
from .component import Component, DegeneracyError, Fit
from .exact import fit_table
from .simulation import draw_states
from .table import Table

COV_TYPES = ("godambe", "bootstrap", "nonrobust")
# Resampling fewer transitions than this gives intervals that are too short.
FEWEST_TRANSITIONS = 20
_FEWEST_DRAWS, _MOST_DRAWS, _AFFORDABLE_ROWS = 50, 400, 1e8
# The pseudo-score forgets the past faster than the statistics do, so past this many ties, where a pilot run
# would cost more than all the rest, a fixed burn-in and interval serve.
_MANY_TIES, _SWEEPS = 200_000, (12.0, 3.0)

Likelihood = Callable[[np.ndarray], Derivatives]


def fit_pseudo(
    component: Component,
    table: Table,
    fit: Fit,
    seed: int,
    n_jobs: int | None,
    cov_type: str,
    n_draws: int | None,
    resample: bool,
) -> Fit:
    """Maximise the pseudo-likelihood. With `resample`, the bootstrap draws pieces instead of simulating them."""
    fit, found = fit_table(component, table, fit)
    exact = component.design.independent
    fit = replace(fit, pseudo_llf=found.at.llf, llf=found.at.llf if exact else np.nan)
    if exact and not resample or not fit.free.any():
        return fit
    if cov_type == "nonrobust":
        return replace(
            fit, notes=["The errors treat dyads as independent, which they are not, and are not valid."]
        )
    n = n_draws or int(np.clip(_AFFORDABLE_ROWS / table.work, _FEWEST_DRAWS, _MOST_DRAWS))
    parameters, eta = component.parameters, component.parameters.eta(fit.theta)
    if resample:
        source, likelihoods = "resamples of the transitions", _resampled(component, n, seed, n_jobs)
    else:
        source, likelihoods = (
            "simulated networks",
            _simulated(component, fit, n, seed, n_jobs, cov_type == "bootstrap"),
        )
    estimates = []
    with progress("Estimating errors", n, "network") as bar:
        for likelihood in likelihoods:
            if cov_type == "godambe":  # one Newton step, whose covariance is the sandwich
                estimates.append(fit.cov @ parameters.in_theta(likelihood(eta), fit.theta).score)
            else:
                again = parameters.climb(likelihood, fit.theta, fit.free, tol=1e-5)
                # A step that stays long while the gain vanishes is on its way to infinity.
                if again.converged and (np.abs(again.step) <= 0.05 * np.sqrt(np.diag(fit.cov))).all():
                    estimates.append(again.params)
            bar.update()
    if len(estimates) < max(n // 2, 2):
        raise ValueError(
            f"Most of the {source} have no finite estimate, so the bootstrap fails. Use method='mle'."
        )
    note = f"The errors come from {n} {source}, and are themselves uncertain by {(2 * len(estimates)) ** -0.5:.0%}."
    if len(estimates) < n:
        note += f" {n - len(estimates)} had no finite estimate and were left out."
    return replace(fit, cov=np.atleast_2d(np.cov(np.transpose(estimates))), cov_type=cov_type, notes=[note])


def _simulated(
    component: Component, fit: Fit, n: int, seed: int, n_jobs: int | None, reused: bool
) -> Iterator[Likelihood]:
    etas = component.parameters.eta(fit.theta)[None]
    sweeps = _SWEEPS if component.n_ties > _MANY_TIES else None
    try:
        for state in draw_states(component.pieces, etas, fit.density, n, seed, n_jobs, sweeps=sweeps):
            table = Table(
                [piece.with_ties(ties) for piece, ties in zip(component.pieces, state, strict=True)], n_jobs
            )
            yield (table.store() if reused else table).likelihood
    except DegeneracyError as error:
        raise DegeneracyError(
            f"{error} This was at the pseudo-likelihood's estimate, whose errors need simulations; method='mle' may "
            "still find a stable one."
        ) from None


def _resampled(component: Component, n: int, seed: int, n_jobs: int | None) -> Iterator[Likelihood]:
    tables = [Table([piece], n_jobs).store() for piece in component.pieces]

    def likelihood(times: np.ndarray, eta: np.ndarray) -> Derivatives:
        parts = [(times[k], tables[k].likelihood(eta)) for k in np.flatnonzero(times)]
        return reduce(add, (Derivatives(w * at.llf, w * at.score, w * at.information) for w, at in parts))

    for times in np.random.default_rng(seed).multinomial(
        len(tables), np.full(len(tables), 1 / len(tables)), n
    ):
        yield partial(likelihood, times)
