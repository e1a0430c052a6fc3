"""Fits that need no simulation: exact ones, the pseudo-likelihood, and the start of all others."""

from dataclasses import replace

import numpy as np
from scipy import linalg, special

from ...base.errors import listing
from ...base.newton import Optimum, unit_scale
from .component import Component, Fit
from .parameters import Parameters, Penalty, free_inverse
from .table import Table

# Stand-ins for infinite coefficients. That of a dependent term also ends the path to the log-likelihood.
_RULES_OUT_DYADS, _RULES_OUT_STRUCTURE = 1e6, 30.0
# Less information than this, for a move of 1 in the log-odds, is none.
_FLAT = 1e-9


def check_estimable(component: Component, table: Table) -> None:
    """Raise if a statistic cannot vary, or is a combination of others."""
    parameters, names, weights = component.parameters, component.names, component.design.weights
    theta = parameters.start.copy()
    theta[np.array(parameters.decays, int) - 1] = 1
    gram = parameters.in_theta(table.likelihood(np.zeros(len(parameters.owner))), theta).information
    tested = ~parameters.offset & ~parameters.penalised
    tested[parameters.decays] = False
    counted = np.bincount(parameters.owner[weights.indices], np.abs(weights.data), len(names)) > 0
    reachable = counted & ~parameters.independent  # several ties together may change what one cannot
    if (constant := tested & (np.diag(gram) == 0) & ~reachable).any():
        raise ValueError(
            f"No tie changes {listing(names[constant])} in this network, so it cannot be estimated. Leave it out, "
            "or leave out the level with levels=."
        )
    tested &= np.diag(gram) > 0
    if component.n_ties in (0, component.n_free):  # every tie changes the counts alike, but only here
        tested &= parameters.independent
    scale = unit_scale(gram)
    values, vectors = np.linalg.eigh((gram * np.outer(scale, scale))[np.ix_(tested, tested)])
    if (values < 1e-12).any():
        involved = np.linalg.norm(vectors[:, values < 1e-12], axis=1) > 1e-4
        raise ValueError(
            f"The terms {listing(names[tested][involved], 8)} are collinear in this network. Leave one out, or "
            "centre a covariate that is nearly constant."
        )


def _at_zero(component: Component) -> np.ndarray:
    """Tell for each parameter whether its statistics are all 0."""
    parameters = component.parameters
    return np.bincount(parameters.owner, np.abs(component.statistics), len(parameters.names)) < 1e-7


def hold_at_limits(fit: Fit, found: Optimum, parameters: Parameters, table: Table) -> Fit:
    """Take over an optimum. Along directions without information, it has run towards an infinite estimate."""
    free, limits, units = fit.free.copy(), fit.limits.copy(), parameters.units(table.ranges.largest)
    places = np.flatnonzero(free)
    values, vectors = np.linalg.eigh((found.at.information / np.outer(units, units))[np.ix_(free, free)])
    rounding = 1e-14 * (1 + values.max(initial=0))
    values, flat = values[values < _FLAT + rounding], vectors[:, values < _FLAT + rounding]
    if flat.size:
        # Nearly collinear terms and outliers leave little information too, but then no dyad's log-odds move much
        # along the direction, or Newton's method has come to rest on it.
        directions = parameters.jacobian(found.params)[:, free] @ (flat / units[free, None])
        unseen = np.abs(directions[table.ranges.largest == 0]).max(axis=0, initial=0)
        moves = np.maximum(table.largest_moves(directions), unseen)
        restless = np.abs((found.step * units)[free] @ flat).max() > 1e-5
        flat = flat[:, (values < rounding) | (restless & (values < _FLAT * moves**2))]
    if flat.size:
        drift = flat @ (flat.T @ (found.step * units)[free])
        if np.abs(drift).max() < 1e-5:
            drift = flat @ (flat.T @ ((found.params - fit.anchor) * units)[free])
        involved = np.linalg.norm(flat, axis=1) > 1e-3
        drifting = np.abs(drift) > 1e-3 * np.abs(drift).max() + 1e-9
        limits[places[involved]] = np.where(drifting, np.copysign(np.inf, drift), np.nan)[involved]
        free[places[linalg.qr(flat.T, mode="r", pivoting=True)[1][: flat.shape[1]]]] = False
    cov = free_inverse(found.at.information, free)
    return replace(
        fit,
        theta=found.params,
        free=free,
        limits=limits,
        cov=cov,
        converged=found.converged or bool(flat.size),
    )


def blank_fit(component: Component, table: Table, offsets: np.ndarray) -> Fit:
    """Make the fit in which only the offsets have values."""
    parameters, ranges = component.parameters, table.ranges
    size, offset = len(parameters.names), parameters.offset
    theta, limits = parameters.start.copy(), np.zeros(size)
    theta[offset] = offsets
    limits[np.isinf(theta)] = theta[np.isinf(theta)]
    wrong = np.where(limits[parameters.owner] > 0, ranges.can_rise, ranges.can_fall) & (
        limits[parameters.owner] != 0
    )
    if wrong.any():
        raise ValueError(
            f"The infinite coefficient of {listing(component.names[parameters.owner[wrong]])} rules out the "
            "observed network. Give it a finite one."
        )
    theta = finite(component, theta)
    anchor = np.where(parameters.independent, theta, parameters.start)
    return Fit(theta, ~offset, limits, np.zeros((size, size)), np.zeros(size), anchor)


def finite(component: Component, theta: np.ndarray) -> np.ndarray:
    """Replace infinite coefficients by values that are as good."""
    large = np.where(component.parameters.independent, _RULES_OUT_DYADS, _RULES_OUT_STRUCTURE)
    return np.where(np.isinf(theta), np.sign(theta) * large, theta)


def fit_independent_terms(
    component: Component, table: Table, fit: Fit, n_jobs: int | None, penalty: Penalty | None = None
) -> Fit:
    """Fit the dyad-independent terms exactly, with the others at 0. Under a `penalty`, nothing is infinite."""
    own = component.parameters.independent
    if not own.all():
        component = component.independent_part()
        table = Table(component.pieces, n_jobs).store()
    parameters = component.parameters
    part = Fit(fit.theta[own], fit.free[own], fit.limits[own], np.zeros(0), np.zeros(0), fit.anchor[own])
    if "edges" in parameters.names:
        part.theta[parameters.names.index("edges")] = special.logit(
            (component.n_ties + 0.5) / (component.n_free + 1)
        )
    if penalty is not None:
        penalty = Penalty(penalty.mean[own], penalty.fixed_precision[own], (), np.zeros(0))
    found = parameters.climb(table.likelihood, part.theta, part.free, penalty)
    if penalty is None:
        part = hold_at_limits(part, found, parameters, table)
    theta, free, limits, anchor = fit.theta.copy(), fit.free.copy(), fit.limits.copy(), fit.anchor.copy()
    theta[own], free[own], limits[own], anchor[own] = found.params, part.free, part.limits, found.params
    cov = np.zeros_like(fit.cov)
    cov[np.ix_(own, own)] = free_inverse(found.at.information, part.free)
    density = table.expected_ties(found.params) / component.n_free
    return replace(
        fit,
        theta=theta,
        free=free,
        limits=limits,
        cov=cov,
        anchor=anchor,
        anchor_llf=found.at.llf,
        density=density,
        converged=part.converged,
    )


def hold_extreme_counts(component: Component, table: Table, fit: Fit) -> Fit:
    """Give a dependent count that is 0 the coefficient minus infinity.

    If the independent terms already decide every dyad, as in an empty or a complete network, nothing is left
    to estimate: a count that can move only one way is at its limit too, and the others are left open.
    """
    parameters, size = component.parameters, len(fit.theta)
    can_fall, can_rise = (
        np.bincount(parameters.owner, can, size) > 0 for can in (table.ranges.can_fall, table.ranges.can_rise)
    )
    lowest = _at_zero(component) & ~can_fall
    held = fit.free & ~parameters.independent
    decided = fit.anchor_llf > -1e-6
    if not decided:
        held &= lowest & ~parameters.penalised
        held[parameters.decays] = held[np.array(parameters.decays, int) - 1]
    limits = np.select([lowest | (can_rise & ~can_fall), can_fall & ~can_rise], [-np.inf, np.inf], np.nan)
    limits[parameters.decays] = np.nan
    theta = fit.theta if decided else np.where(held & np.isinf(limits), finite(component, limits), fit.theta)
    fit = replace(fit, theta=theta, free=fit.free & ~held, limits=np.where(held, limits, fit.limits))
    return replace(fit, llf=0.0, pseudo_llf=0.0) if decided else fit


def fit_table(component: Component, table: Table, fit: Fit) -> tuple[Fit, Optimum]:
    """Maximise the likelihood of a table: the exact one of independent pairs, or else the pseudo-likelihood."""
    # Another estimate that runs off must not be able to catch up with a stand-in for infinity.
    parameters, held = (
        component.parameters,
        np.isinf(fit.limits) & (np.abs(fit.theta) == _RULES_OUT_STRUCTURE),
    )
    fit = replace(fit, theta=(theta := np.where(held, 10 * fit.theta, fit.theta)))
    if parameters.decays:  # a decay has no information until its coefficient has left 0
        theta = climb_without_decays(component, table, fit).params
    found = parameters.climb(table.likelihood, theta, fit.free)
    return hold_at_limits(fit, found, parameters, table), found


def climb_without_decays(
    component: Component, table: Table, fit: Fit, penalty: Penalty | None = None
) -> Optimum:
    """Find a finite start: the pseudo-likelihood's maximum at the given decays, with a weak ridge."""
    parameters = component.parameters
    penalty = penalty or parameters.penalty()
    ridge = np.where(
        parameters.independent, 0, np.minimum(parameters.units(table.ranges.largest), 3) ** 2 / 100
    )
    free = fit.free.copy()
    free[parameters.decays] = False
    penalty = replace(penalty, fixed_precision=penalty.fixed_precision + ridge)
    return parameters.climb(table.likelihood, fit.theta, free, penalty, tol=1e-4)
