"""The posterior, by the exchange algorithm (Murray, Ghahramani and MacKay 2006; Caimo and Friel 2011).

The likelihood's unknown constant cancels against a network simulated at the proposed parameters. That adds
noise which grows with the step, so proposals waste none of it: they are autoregressive moves that leave a
t-shaped approximation of the posterior unchanged, and a move of a variance carries its effects along. Missing dyads are
imputed anew before each move, which then takes them for data.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ...base.errors import listing
from ...base.newton import Derivatives
from ...base.threads import map_blocks, progress
from .chain import TieChain
from .component import Component, ComponentFit, DegeneracyError, degenerate
from .diagnostics import effective_size, r_hat
from .dyad_table import DyadTable
from .mle import LikelihoodSearch
from .parameters import Penalty, free_inverse
from .sampler import STEPS_PER_BLOCK, ChainRun, TieSampler, proposing
from .steps import Runaway, StepRange

GOAL = 400
_MOST_DRAWS = 20_000
_WARM_UP, _MOST_STARTS = 100, 1000
_ACCEPTANCE = 0.3
_LARGEST_R_HAT, _LEAST_WORTH = 1.05, 50  # for the chains to have converged
_MODE_ERROR, _FARTHEST_MODE = 0.06, 3.0  # in posterior standard deviations
_TAILS = 8.0  # the degrees of freedom of the approximation
_TAUS_PER_NETWORK, _FEWEST_STEPS, _MOST_STEPS = 2.0, 500, 2**21


class WalkerState(NamedTuple):
    """`standard` is theta in the units of the approximation. `log_weight` is the prior over that approximation."""

    standard: np.ndarray
    log_variances: np.ndarray
    theta: np.ndarray
    log_weight: float


class Approximation:
    """The posterior that a quadratic log-likelihood, `at` near `theta`, would give at any variances."""

    def __init__(self, at: Derivatives, theta: np.ndarray, free: np.ndarray, penalty: Penalty) -> None:
        self.theta, self.free, self.penalty = theta, free, penalty
        self._information, self._score = at.information[np.ix_(free, free)], at.score[free]
        self._shape = self._at(penalty)

    def _at(self, penalty: Penalty) -> tuple[np.ndarray, np.ndarray]:
        precision = penalty.precision[self.free]
        factor = np.linalg.cholesky(self._information + np.diag(precision))
        pull = self._score - precision * (self.theta - penalty.mean)[self.free]
        return factor, linalg.blas.dtrsv(factor, pull, lower=1)

    def state(self, standard: np.ndarray, log_variances: np.ndarray) -> WalkerState:
        penalty, (factor, centre) = self.penalty, self._shape
        if penalty.groups:
            penalty = replace(penalty, variances=np.exp(log_variances))
            factor, centre = self._at(penalty)
        theta = self.theta.copy()
        theta[self.free] += linalg.blas.dtrsv(factor, centre + standard, lower=1, trans=1)
        tails = (_TAILS + len(standard)) / 2 * np.log1p(standard @ standard / _TAILS)
        own = np.log(factor.diagonal()).sum() - tails
        return WalkerState(standard, log_variances, theta, penalty.log_density(theta) - own)

    def propose(self, state: WalkerState, size: float, rng: np.random.Generator) -> WalkerState:
        now = state.standard
        spread = np.sqrt((_TAILS + now @ now) / rng.chisquare(_TAILS + len(now)))
        standard = np.sqrt(1 - size**2) * now + size * spread * rng.standard_normal(len(now))
        steps = [rng.normal(0, 3 / np.sqrt(place.stop - place.start)) for place, _, _ in self.penalty.groups]
        return self.state(standard, state.log_variances + steps)


@dataclass
class _Exact:
    """The likelihood ratio where it can be computed."""

    table: DyadTable
    steps: float = 0.0
    block: int = STEPS_PER_BLOCK

    def log_ratio(self, eta: np.ndarray, proposed: np.ndarray, rng: np.random.Generator) -> float:
        return self.table.likelihood(proposed).llf - self.table.likelihood(eta).llf


class _Exchange:
    """Its stand-in, from a network simulated at the proposed coefficients, starting at the observed one.

    It keeps the state of the missing dyads, so each chain over the parameters needs its own.
    """

    def __init__(self, run: ChainRun) -> None:
        self._imputations = [chain.clone() for chain in proposing(run.chains[0]) if chain.piece.sign < 0]
        self._sampler, self._targets, self.block = run.sampler, run.targets, run.sampler.block
        sweeps = max(_TAUS_PER_NETWORK * run.tau, _FEWEST_STEPS / run.sampler.sweep)
        self._lengths = [int(sweeps * sweep) for sweep in run.sampler.sweeps]
        self.steps = float(sum(self._lengths))
        if self.steps > _MOST_STEPS:
            raise ValueError(
                f"Each of thousands of posterior draws would take {self.steps:,.0f} proposals on this network. Use "
                "method='mle', which with this much data gives nearly the same estimates."
            )

    def log_ratio(self, eta: np.ndarray, proposed: np.ndarray, rng: np.random.Generator) -> float:
        sampler, state = self._sampler, rng.bit_generator.random_raw(1)
        imputed, drawn = np.zeros((2, 1, len(eta) + 1))
        n_whole = len(sampler.pieces) - len(self._imputations)
        for k, chain in enumerate(self._imputations, n_whole):
            self._advance(chain, k, eta, state, imputed)
        imputations = iter(self._imputations)
        try:
            for k, chain in enumerate(proposing(sampler.observed[:n_whole])):
                start = chain.continuing(next(imputations)) if len(chain.piece.missing) else chain.clone()
                self._advance(start, k, proposed, state, drawn)
        except Runaway:  # the observed network is as good as impossible there
            return -np.inf
        return float((eta - proposed) @ (drawn - imputed)[0, :-1])

    def _advance(self, chain: TieChain, k: int, eta: np.ndarray, state: np.ndarray, out: np.ndarray) -> None:
        target, length = self._targets[k]._replace(energy=self._sampler.weights @ eta), self._lengths[k]
        for step in range(0, length, self.block):
            chain.walk(target, state, StepRange(step, min(step + self.block, length), length), out)


class _Walker:
    """One chain over the parameters."""

    def __init__(
        self,
        eta: Callable[[np.ndarray], np.ndarray],
        allows: Callable[[np.ndarray], bool],
        approximation: Approximation,
        ratio: _Exact | _Exchange,
        seed: list[int],
    ) -> None:
        self._eta, self._allows, self._approximation, self._ratio = eta, allows, approximation, ratio
        self._rng = np.random.default_rng(seed)
        size, log_variances = approximation.free.sum(), np.log(approximation.penalty.variances)
        for _ in range(_MOST_STARTS):
            self.state = approximation.state(self._rng.standard_normal(size), log_variances)
            if allows(self.state.theta):
                break
        else:
            raise degenerate(
                "wherever it gives networks like the observed one, far denser ones are more probable"
            )
        self._log_size, self._moves = min(np.log(2 / np.sqrt(size)), 0), 0
        self.kept: list[np.ndarray] = []

    def advance(self, moves: int, thin: int) -> None:
        """Make some moves. The first `_WARM_UP` times `thin` tune their size, and then every `thin`-th is kept."""
        eta, rng = self._eta, self._rng
        for _ in range(moves):
            proposed, accepted = self._approximation.propose(self.state, np.exp(self._log_size), rng), False
            if self._allows(proposed.theta):
                log_ratio = self._ratio.log_ratio(eta(self.state.theta), eta(proposed.theta), rng)
                log_odds = log_ratio + proposed.log_weight - self.state.log_weight
                accepted = log_odds > -rng.standard_exponential()
            self.state = proposed if accepted else self.state
            self._moves += 1
            if self._moves <= _WARM_UP * thin:
                nudge = (accepted - _ACCEPTANCE) / (10 + self._moves) ** 0.6
                self._log_size = np.clip(self._log_size + nudge, -5, 0)
            elif self._moves % thin == 0:
                self.kept.append(np.append(self.state.theta, np.exp(self.state.log_variances)))


def _find_mode(
    component: Component, table: DyadTable, fit: ComponentFit, sampler: TieSampler, penalty: Penalty
) -> LikelihoodSearch:
    """Search for the mode, or if it lies at the brink of degeneracy, for a stable point close to it."""
    parameters = component.parameters
    try:
        search = LikelihoodSearch(component, table, fit, sampler, penalty)
        search.approach(_MODE_ERROR, lambda point, step: fit)
    except DegeneracyError:
        stable = fit.free & (parameters.independent | parameters.is_random)
        if not (stable.any() and component.prefers_complete(parameters.eta(search.start), fit)):
            raise
        search = LikelihoodSearch(component, table, replace(fit, free=stable), sampler, penalty)
        search.approach(_MODE_ERROR, lambda point, step: fit)
        at = search.penalty.added_to(search.point.at, search.point.theta)
        if at.score @ free_inverse(at.information, fit.free) @ at.score > _FARTHEST_MODE**2:
            raise
    return search


def fit_posterior(
    component: Component,
    table: DyadTable,
    fit: ComponentFit,
    penalty: Penalty,
    seed: int,
    n_jobs: int | None,
    chains: int,
    draws: int | None,
) -> ComponentFit:
    """Sample `draws` from each chain, or by default until every reported parameter is worth `GOAL`."""
    parameters = component.parameters
    if not fit.free.any():
        raise ValueError(
            f"The constraints fix {listing(component.names)}, so there is no parameter to sample."
        )
    ratios: list[_Exact] | list[_Exchange]
    if is_exact := parameters.independent.all() and component.rule is None:
        mode = parameters.climb(table.likelihood, fit.theta, fit.free, penalty).params
        approximation = Approximation(table.likelihood(mode), mode, fit.free, penalty)
        ratios = [_Exact(table)] * chains
    else:
        with TieSampler(component.with_imputations, fit.density, seed, n_jobs, may_scan=False) as sampler:
            search = _find_mode(component, table.sketch, fit, sampler, penalty)
        approximation = Approximation(search.point.at, search.point.theta, fit.free, search.penalty)
        ratios = [_Exchange(search.point.run) for _ in range(chains)]

    def allows(theta: np.ndarray) -> bool:
        if is_exact:
            return True
        return parameters.allows(theta) and not component.prefers_complete(parameters.eta(theta), fit)

    walkers = [_Walker(parameters.eta, allows, approximation, ratios[k], [seed, k]) for k in range(chains)]
    ratio = ratios[0]
    thin = 1 + int(fit.free.sum()) // 2
    reported = np.append(fit.free & ~parameters.penalised, np.ones(len(penalty.groups), bool))
    block = int(np.clip(ratio.block // (ratio.steps + 1), 1, 200))
    # Shorter simulations would only queue for the GIL, and longer ones could not be stopped on another thread.
    threads = n_jobs if 1000 < ratio.steps < 4 * ratio.block else 1
    done, wanted = 0, draws or 2 * GOAL // chains + 4
    with progress("Sampling the posterior", unit="move") as bar:
        while True:
            while (moves := min(block, (_WARM_UP + wanted) * thin - done)) > 0:
                list(map_blocks(lambda walker: walker.advance(moves, thin), walkers, threads))
                done += moves
                bar.update(moves * chains)
            kept = np.array([walker.kept for walker in walkers])
            worth = effective_size(kept[..., reported]).min()
            if draws or worth >= GOAL or wanted >= _MOST_DRAWS:
                break
            wanted = min(int(wanted * np.clip(1.1 * GOAL / worth, 1.15, 3)), _MOST_DRAWS)
    trace, variances = np.split(kept, [len(fit.theta)], axis=2)
    flat = trace.reshape(-1, len(fit.theta))
    return replace(
        fit,
        theta=flat.mean(axis=0),
        cov=np.atleast_2d(np.cov(flat.T)),
        mc_error=flat.std(axis=0) / np.sqrt(effective_size(trace)),
        llf=np.nan,
        converged=bool((r_hat(kept[..., reported]) < _LARGEST_R_HAT).all() and worth >= _LEAST_WORTH),
        cov_type="posterior",
        trace=trace,
        variance_trace=variances,
    )
