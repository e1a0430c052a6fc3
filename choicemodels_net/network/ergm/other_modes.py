"""A check for probable networks that chains from the data do not reach.

A chain that starts at the observed network can stay among networks like it for ages, although the model puts most of
its mass on far denser or far sparser ones. Its draws then look calm, and the estimate is not the likelihood's maximum.

The check does not rest on those draws. Mean-field iteration, from the complete and from the empty network, either
comes back to the data's density or stalls at another mode. There its independent ties are the proposal of an
importance sample, which estimates that mode's mass without bias, and so is unlikely to overstate it by much.

Independent ties would not obey a rule on degrees. Under one, a chain is driven away from the data by stronger
dependence, and must find its way back at the estimate.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from ..terms.graph import empty_graph
from ..terms.term_set import change_rows
from .component import HOPELESS, Component, ComponentFit, DegeneracyError, degenerate
from .dyad_table import DyadTable
from .path_sampling import log_likelihood
from .sample_space import Piece
from .sampler import PILOT, ChainRun, TieSampler
from .simulation import SPARE_TIES_PER_NODE
from .steps import Runaway

_SETTLING, _DRAWS = 12, 12  # iterations
_LIKE_DATA = 1.5  # a ratio of numbers of ties
_RECOVERY_TAUS, _SAMPLED_DYADS = 5, 500
# A rough log-likelihood decides if it is this many errors, and this share of its integral, from the bound.
_ROUGH_POINTS, _CLEAR_ERRORS, _ROUGH_BIAS = 3, 4, 0.05
_DRIVE, _DRIVEN_TAUS, _RETURN_TAUS = 3.0, 10, 100
_BACK = 4.0  # the squared distance from the data for each parameter, in standard deviations
_TOLERATED = 0.1  # the share by which a mode may raise the variance of a statistic


class RemoteDraws(NamedTuple):
    """Networks at another mode: their statistics less the observed ones, their ties, and their log weights."""

    gaps: np.ndarray
    ties: np.ndarray
    log_weights: np.ndarray


def check_no_other_mode(component: Component, fit: ComponentFit, seed: int, n_jobs: int | None) -> None:
    """Raise if networks that the chains missed are probable enough to change the estimate or its errors."""
    eta, rng = component.parameters.eta(fit.theta), np.random.default_rng(seed)
    jacobian = component.parameters.jacobian(fit.theta)
    metric = jacobian @ fit.cov @ jacobian.T
    if component.rule is not None and not component.design.independent:
        _check_chains_return(component, fit, metric, seed)
    for window in component.windows:
        for dense in (True, False):
            # Nodes that were cut off from their other partners may well be sparser on their own.
            is_cut = len(window.nodes) == component.window_nodes
            if not dense and (is_cut or _recovers_from_empty(window, fit, eta, seed)):
                continue
            if (remote := _remote_draws(window, eta, dense, rng, fit)) is None:
                continue
            # What each draw adds to the variance, in units of the observed network's probability.
            squares = np.einsum("dk,kl,dl->d", remote.gaps, metric, remote.gaps)
            effects = remote.log_weights + np.log1p(np.maximum(squares, 0)) - np.log(_DRAWS * _TOLERATED)
            # The pseudo-likelihood sees more of the data, and is on average the higher. That spares most simulations.
            pseudo_llf = DyadTable([window], 1).likelihood(eta).llf
            if special.logsumexp(effects) + min(pseudo_llf + HOPELESS, 0) < 0:
                continue
            reached = _ties_near_data(window, fit, eta, seed, n_jobs)
            missed = remote.ties > reached.max() if dense else remote.ties < reached.min()
            if missed.any() and _llf_exceeds(-special.logsumexp(effects[missed]), window, fit, seed, n_jobs):
                raise _other_mode(dense)


def _check_chains_return(component: Component, fit: ComponentFit, metric: np.ndarray, seed: int) -> None:
    parameters = component.parameters
    eta, is_driven = parameters.eta(fit.theta), (fit.free & ~parameters.independent)[parameters.owner]
    with TieSampler(component.pieces, fit.density, seed, 1, SPARE_TIES_PER_NODE) as sampler:
        tau = max(fit.steps_per_draw / sampler.sweep, 1.0)
        driven = ChainRun(sampler, np.where(is_driven, _DRIVE * eta, eta), chains=1)
        try:
            driven.advance(1, _DRIVEN_TAUS * tau)
            run = ChainRun(sampler, eta, driven)
            for _ in range(_RETURN_TAUS):
                gap = run.advance(1, tau)[0, 0, :-1]
                if gap @ metric @ gap < _BACK * (1 + fit.free.sum()):
                    return
        except Runaway:  # too dense to follow
            return
    raise degenerate("at its best, chains that start at networks unlike the observed one stay there")


def _other_mode(dense: bool) -> DegeneracyError:
    return degenerate(
        f"at its best, it also gives far {'denser' if dense else 'sparser'} networks than the observed one, which "
        "chains that start at the data are slow to find"
    )


def _remote_draws(
    window: Piece, eta: np.ndarray, dense: bool, rng: np.random.Generator, fit: ComponentFit
) -> RemoteDraws | None:
    """Iterate from the complete or the empty network. None means that this comes back to the data's density."""
    dyads, n_ties, draws = window.space.dyads(), len(window.ties), []
    start = _highest_chance_when_complete(window, dyads, eta, rng) if dense else 0.0
    state, chances = window.with_ties(dyads[rng.random(len(dyads)) < start]), None
    for _ in range(_SETTLING + _DRAWS):
        conditional = special.expit(state.changes(*dyads.T)[0] @ eta)
        # Averaging damps the swings that terms with negative coefficients cause.
        chances = conditional if chances is None else (chances + conditional) / 2
        if chances.sum() <= _LIKE_DATA * n_ties if dense else chances.sum() >= n_ties / _LIKE_DATA:
            return None
        tied = rng.random(len(dyads)) < chances
        state = window.with_ties(dyads[tied])
        gap = state.observed[1] - window.observed[1]
        draws.append((gap, tied.sum(), gap @ eta - np.log(np.where(tied, chances, 1 - chances)).sum()))
        if draws[-1][2] > HOPELESS - fit.anchor_llf:  # then even the independent terms alone fit far better
            raise _other_mode(dense)
    return RemoteDraws(*map(np.array, zip(*draws[_SETTLING:], strict=True)))


def _highest_chance_when_complete(
    window: Piece, dyads: np.ndarray, eta: np.ndarray, rng: np.random.Generator
) -> float:
    """Bound the density of any mode from a sample of dyads. Counting all statistics there would take far longer."""
    graph = empty_graph(np.full(len(window.nodes), len(window.nodes)), window.design.sides)
    idle = window.program._replace(instructions=window.program.instructions[:0])
    source, target = window.with_ties(dyads).all_ties.T
    change_rows(graph, idle, len(eta), source, target, insert=True)
    rows = change_rows(graph, window.program, len(eta), *rng.permutation(dyads)[:_SAMPLED_DYADS].T)[0]
    return float(special.expit(rows @ eta).max())


def _recovers_from_empty(window: Piece, fit: ComponentFit, eta: np.ndarray, seed: int) -> bool:
    """Tell whether chains soon get from no ties to about the observed number, which independent ties may not."""
    density = len(window.ties) / window.n_free
    with TieSampler([window.with_ties(window.ties[:0])], density, seed, 1) as sampler:
        tau = max(fit.steps_per_draw / sampler.sweep, 1.0)
        try:
            ties = ChainRun(sampler, eta).advance(_RECOVERY_TAUS, min(tau, PILOT))[..., -1]
        except Runaway:
            return True
    return bool((ties.max(axis=1) >= len(window.ties) / _LIKE_DATA).all())


def _ties_near_data(
    window: Piece, fit: ComponentFit, eta: np.ndarray, seed: int, n_jobs: int | None
) -> np.ndarray:
    with TieSampler([window], fit.density, seed, n_jobs) as sampler:
        run = ChainRun(sampler, eta)
        try:
            run.extend(PILOT)
        except Runaway:
            raise degenerate("at its best, its simulated networks fill up with ties") from None
    return np.append(run.draws[..., -1], len(window.ties))


def _llf_exceeds(bound: float, window: Piece, fit: ComponentFit, seed: int, n_jobs: int | None) -> bool:
    """Compare with `bound` the log-probability of a window's ties, among the networks that chains reach from them."""
    component = Component([window])
    anchor_llf = DyadTable([window], n_jobs).likelihood(component.parameters.eta(fit.anchor)).llf
    fit = replace(fit, anchor_llf=anchor_llf, is_anchor_exact=True)
    rough, error = log_likelihood(component, fit, seed, n_jobs, np.inf, _ROUGH_POINTS)
    if abs(rough - bound) > _CLEAR_ERRORS * error + _ROUGH_BIAS * abs(rough - anchor_llf) + 1:
        return rough > bound
    return log_likelihood(component, fit, seed, n_jobs, None)[0] > bound
