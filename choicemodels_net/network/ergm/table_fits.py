"""Fits that need no simulation: exact ones, the pseudo-likelihood, and the start of all others."""

from dataclasses import replace

import numpy as np
from scipy import special

from ...base.errors import listing
from ...base.newton import Optimum
from .component import Component, ComponentFit
from .dyad_table import DyadTable, MoveTable
from .limits import hold_at_limits
from .parameters import Penalty, free_inverse

# Stand-ins for infinite coefficients. That of a dependent term also ends the path to the log-likelihood.
_RULES_OUT_DYADS, _RULES_OUT_STRUCTURE = 1e6, 30.0
_CERTAIN = -1e-6  # the log-likelihood of a model that predicts every dyad
_ZERO = 1e-7  # a statistic
_CAUGHT_UP = (
    1e-10  # the score, for a move of 1 in the log-odds, of a limit that is no longer as good as reached
)


def _at_zero(component: Component) -> np.ndarray:
    """Tell for each parameter whether its statistics are all 0."""
    parameters = component.parameters
    return np.bincount(parameters.owner, np.abs(component.statistics), len(parameters.names)) < _ZERO


def blank_fit(component: Component, table: DyadTable, offsets: np.ndarray) -> ComponentFit:
    """Make the fit in which only the offsets have values."""
    parameters, ranges = component.parameters, table.ranges
    size, offset = len(parameters.names), parameters.offset
    theta, limits = parameters.start.copy(), np.zeros(size)
    theta[offset] = offsets
    limits[np.isinf(theta)] = theta[np.isinf(theta)]
    signs = limits[parameters.owner]
    wrong = ((signs > 0) & ranges.can_rise) | ((signs < 0) & ranges.can_fall)
    if wrong.any():
        raise ValueError(
            f"The infinite coefficient of {listing(component.names[parameters.owner[wrong]])} rules out the "
            "observed network. Give it a finite one."
        )
    theta = finite(component, theta)
    anchor = np.where(parameters.independent, theta, parameters.start)
    return ComponentFit(theta, ~offset, limits, np.zeros((size, size)), np.zeros(size), anchor)


def finite(component: Component, theta: np.ndarray) -> np.ndarray:
    """Replace infinite coefficients by values that are as good."""
    large = np.where(component.parameters.independent, _RULES_OUT_DYADS, _RULES_OUT_STRUCTURE)
    return np.where(np.isinf(theta), np.sign(theta) * large, theta)


def within_reach(eta: np.ndarray) -> np.ndarray:
    """Shorten the stand-ins for infinite coefficients, so that a path from 0 to them can be followed."""
    return np.where(np.abs(eta) == _RULES_OUT_DYADS, np.sign(eta) * _RULES_OUT_STRUCTURE, eta)


def fit_independent_terms(
    component: Component,
    table: DyadTable,
    fit: ComponentFit,
    n_jobs: int | None,
    penalty: Penalty | None = None,
) -> ComponentFit:
    """Fit the dyad-independent terms exactly, with the others at 0. Under a `penalty`, nothing is infinite.

    Where that fit is only the start of another, a sketch will do.
    """
    own, is_final = component.parameters.independent, component.dyads_are_independent
    if not own.all():
        component = component.independent_part()
        table = DyadTable(component.pieces, n_jobs).store()
    is_exact = is_final or table.sketch is table
    parameters, table = component.parameters, table if is_final else table.sketch
    part = replace(fit, theta=fit.theta[own], free=fit.free[own], limits=fit.limits[own])
    if "edges" in parameters.names:
        share = (component.n_ties + 0.5) / (component.n_observed + 1)
        part.theta[parameters.names.index("edges")] = special.logit(share)
    if penalty is not None:
        penalty = Penalty(penalty.mean[own], penalty.fixed_precision[own], (), np.zeros(0))
    found = parameters.climb(table.sketch.likelihood, part.theta, part.free, penalty)
    if table.sketch is not table:
        found = parameters.climb(table.likelihood, found.params, part.free, penalty)
    if penalty is None:
        part = hold_at_limits(part, found, parameters, table)
    theta, free, limits, anchor = fit.theta.copy(), fit.free.copy(), fit.limits.copy(), fit.anchor.copy()
    theta[own], free[own], limits[own], anchor[own] = found.params, part.free, part.limits, found.params
    cov = np.zeros_like(fit.cov)
    cov[np.ix_(own, own)] = free_inverse(found.at.information, part.free)
    if penalty is None and component.n_ties in (0, component.n_observed) and "edges" in parameters.names:
        limits[np.flatnonzero(own)[parameters.names.index("edges")]] = np.inf if component.n_ties else -np.inf
    density = table.sketch.expected_ties(found.params) / component.n_observed
    fit = replace(fit, theta=theta, free=free, limits=limits, cov=cov, converged=part.converged)
    return replace(fit, anchor=anchor, anchor_llf=found.at.llf, density=density, is_anchor_exact=is_exact)


def hold_extreme_counts(component: Component, table: DyadTable, fit: ComponentFit) -> ComponentFit:
    """Give a dependent count that is 0 the coefficient minus infinity.

    If the independent terms already decide every dyad, as in an empty or a complete network, the data say nothing
    about the others.
    """
    parameters = component.parameters
    held = fit.free & (~parameters.independent | isinstance(table, MoveTable))
    if fit.anchor_llf > _CERTAIN:
        limits = np.where(held, np.nan, fit.limits)
        return replace(
            fit, free=fit.free & ~held, limits=limits, llf=np.nan if component.rule else 0.0, pseudo_llf=0.0
        )
    if component.has_missing:  # the count need not be 0 among the missing dyads
        return fit
    can_fall = np.bincount(parameters.owner, table.ranges.can_fall, len(held)) > 0
    held &= _at_zero(component) & ~can_fall & ~parameters.penalised
    held[parameters.decays] = held[np.array(parameters.decays, int) - 1]
    limits = np.full(len(held), -np.inf)
    limits[parameters.decays] = np.nan
    theta = np.where(held & np.isinf(limits), -_RULES_OUT_STRUCTURE, fit.theta)
    return replace(fit, theta=theta, free=fit.free & ~held, limits=np.where(held, limits, fit.limits))


def fit_table(component: Component, table: DyadTable, fit: ComponentFit) -> tuple[ComponentFit, Optimum]:
    """Maximise the likelihood of a table: the exact one of independent pairs, or else the pseudo-likelihood."""
    # Another estimate that runs off must not be able to catch up with a stand-in for infinity.
    parameters = component.parameters
    held = np.isinf(fit.limits) & (np.abs(fit.theta) == _RULES_OUT_STRUCTURE)
    fit = replace(fit, theta=(theta := np.where(held, 10 * fit.theta, fit.theta)))
    if parameters.decays:  # a decay has no information until its coefficient has left 0
        theta = climb_without_decays(component, table.sketch, fit).params
    found = parameters.climb_over_decays(table.sketch.likelihood, theta, fit.free)
    if table.sketch is not table:
        found = parameters.climb(table.likelihood, found.params, fit.free)
    # Independent terms are held where they stopped on their way to infinity, so they may have to run further.
    is_pushed = np.abs(found.at.score) > _CAUGHT_UP * parameters.units(table.ranges.largest)
    stopped = ~fit.free & (fit.limits != 0) & parameters.independent & ~parameters.offset
    if is_pushed[stopped].any():
        fit = replace(fit, free=fit.free | stopped)
        found = parameters.climb(table.likelihood, found.params, fit.free)
    return hold_at_limits(fit, found, parameters, table), found


def climb_without_decays(
    component: Component, table: DyadTable, fit: ComponentFit, penalty: Penalty | None = None
) -> Optimum:
    """Find a finite start: the pseudo-likelihood's maximum at the given decays, with a weak ridge."""
    parameters = component.parameters
    penalty = penalty or parameters.penalty()
    units = parameters.units(table.ranges.largest)
    is_fitted = parameters.independent & (not isinstance(table, MoveTable))
    ridge = np.where(is_fitted, 0, np.minimum(units, 3) ** 2 / 100)
    free = fit.free.copy()
    free[parameters.decays] = False
    penalty = replace(penalty, fixed_precision=penalty.fixed_precision + ridge)
    return parameters.climb(table.likelihood, fit.theta, free, penalty, tol=1e-4)
