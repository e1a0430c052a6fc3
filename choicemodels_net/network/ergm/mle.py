"""Monte Carlo maximum likelihood: Newton steps in a trust region, then importance sampling.

Problem
-------
An ERGM gives the network y the log-likelihood ``eta @ s(y) - log(kappa(eta))``, where kappa sums over all networks and
cannot be computed. Its derivatives can be simulated: the score in eta is s(y) less the mean of s, and the information
is the covariance of s.

Notation
--------
theta are the parameters, and eta = eta(theta) the coefficients of the statistics s. They differ in curved terms. A
run's draws hold ``s(z) - s(y)`` for simulated networks z. A distance is the squared Newton step in standard errors.

Method
------
1. Start at the pseudo-likelihood's maximum, or nearer to the independent model if chains fail there.
2. Take damped Newton steps. A step into another phase is refused, and adds curvature across that wall.
3. Close to the maximum, lengthen the run. Its draws give ``l(eta) - l(eta0) = -log(mean(exp((eta - eta0) @ draws)))``,
   and the estimate is the maximum of that. Where chains scan the dyads, `controls` take most of the noise out of it.
4. Check for a better decay and, in `other_modes`, for networks that the chains missed.

With missing dyads the likelihood sums over their states. A second chain then imputes them, its mean takes the place of
s(y), and its covariance is taken from the information.

Sources
-------
Step 3 is that of Geyer and Thompson (1992), Constrained Monte Carlo maximum likelihood for dependent data, Journal of
the Royal Statistical Society B 54(3), 657-699. Missing dyads are treated as by Handcock and Gile (2010), Modeling
social networks from sampled data, Annals of Applied Statistics 4(1), 5-25.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ...base.newton import Derivatives, unit_scale
from .component import Component, ComponentFit, DegeneracyError, degenerate
from .controls import variance_of_mean
from .dyad_table import DyadTable
from .limits import hold_at_limits
from .moments import LEAST_KNOWN, covariance, known_part, missing_shares, reweighted, too_much_missing
from .other_modes import check_no_other_mode
from .parameters import Penalty, free_inverse
from .path_sampling import log_likelihood
from .sample_space import Piece
from .sampler import PILOT, SLOWEST, ChainRun, TieSampler, Watch
from .scanning import without_blocked_dyads
from .steps import Runaway
from .table_fits import climb_without_decays

# By default a fit is worth this many independent networks: the more, unless it takes too many proposals.
FEWEST_DRAWS, MOST_DRAWS, AFFORDABLE_STEPS = 100, 1000, 1e8
# Control variates sharpen the estimates but not their standard errors, so they cut a run to no fewer draws than this.
_DRAWS_FOR_ERRORS = 400
_MOST_ITERATIONS = 100
_MOST_FAILURES = 14
_MOST_REFITS = 30
_MOST_REFUSALS = 5
_CLOSE = 0.25  # the squared distance, in standard errors, that importance sampling bridges at little loss
# Such a distance for each parameter, and the sweeps per draw that make it worth a look.
_FAR, _COSTLY = 4.0, 50.0
# The least share of draws within this many standard deviations of the data. It is 0.24 if they are normal.
_FEWEST_LIKE_DATA, _LIKE_DATA = 0.03, 0.3
_SLOW_TAU = SLOWEST / 5
_LONG_ENOUGH = 0.9  # the share of its goal that a run must be worth
_DRAWS_PER_PARAMETER = 12
# By this much, a plausible start's ties and non-ties may differ from the data's.
_DENSITY_RATIO, _SPARE_TIES = 1.5, 3
# The shares of the way from the independent model that are tried: at first, and when a longer run has failed.
_FIRST_SHARES, _LATER_SHARES = (1, 0.8, 0.5, 0), (0.9, 0.7, 0.4, 0)
_START_SHIFT = 2.0  # in log-odds, by which bounds on degrees typically move the start
_WORST_WEIGHTS = 2.5  # the mean square of the importance weights
_LONGEST_DECAY_STEP = 0.5
_MOST_INFLATION = 12.0
# The information is a difference of covariances. This many draws, over its share squared, give errors to a tenth.
_DRAWS_FOR_DIFFERENCE, _LEAST_RESOLVED = 100, 0.07
_TRACE_LENGTH = 1000
_KEPT_PER_RUN = 200
_RIVAL_GAIN = 0.25  # in log-likelihood, which another decay must promise to be worth a second search
_SLOW = "The chains mix slowly, as they do close to degeneracy. Look at plot_trace() and gof()."


@dataclass
class SampledPoint:
    """A run at `theta`, with the quadratic that it gives of the log-likelihood, before any penalty.

    With missing dyads, it takes `inflation` times as many draws to locate the maximum. Control variates
    make each draw worth `gain` draws for that.
    """

    theta: np.ndarray
    run: ChainRun
    at: Derivatives
    inflation: float = 1.0
    gain: float = 1.0


class LikelihoodSearch:
    """The way from the pseudo-likelihood's maximum to the likelihood's, or to the mode under a `penalty`."""

    def __init__(
        self, component: Component, table: DyadTable, fit: ComponentFit, sampler: TieSampler, penalty: Penalty
    ) -> None:
        self.parameters, self.fit, self.sampler, self.penalty = component.parameters, fit, sampler, penalty
        self.free, self.size = fit.free, int(fit.free.sum())
        self._table, self._names = table, component.names
        self.start = climb_without_decays(component, table, fit, penalty).params
        if sampler.scans and component.rule is not None:
            self.start = self._start_under_bounds(component, table)
        # A share of this stands in for the variance of statistics that a short run saw no change in.
        self._pseudo = table.likelihood(self.parameters.eta(self.start))
        diagonal = np.einsum("kk->k", self._pseudo.information)
        diagonal[diagonal < 1e-8 * table.ranges.largest**2 + 1e-300] += 1e-2
        self._radius = max(4.0, 0.05 * np.sqrt(sampler.sweep))
        self._walls = np.zeros((len(fit.theta),) * 2)
        self._pilot = max(PILOT, 4 * self.size)
        self._fewest = max(_DRAWS_FOR_ERRORS, _DRAWS_PER_PARAMETER * self.size)
        self._failures: dict[str, float] = defaultdict(float)
        # The statistics of some networks on the way, which show on which sides of the data there are any.
        empty = Component([piece.with_ties(piece.ties[:0]) for piece in component.pieces])
        self._seen = [(empty.statistics - component.statistics)[None] * (component.rule is None)]
        self._uses_controls = sampler.scans and not sampler.imputes and not penalty.groups
        self._has_fixed_count = component.rule is not None and component.rule.fixes_count

    def _start_under_bounds(self, component: Component, table: DyadTable) -> np.ndarray:
        """Refit the start without the dyads that bounds keep untied, which would make ties seem rarer than they are."""
        unblocked = DyadTable(list(map(without_blocked_dyads, component.pieces)), 1).store()
        precision = (self.parameters.units(table.ranges.largest) / _START_SHIFT) ** 2
        near_start = replace(self.penalty, mean=self.start, fixed_precision=precision)
        return climb_without_decays(component, unblocked, self.fit, near_start).params

    def _goal(self, run: ChainRun, mc_error: float | None) -> float:
        affordable = np.clip(AFFORDABLE_STEPS / (run.tau * self.sampler.sweep), FEWEST_DRAWS, MOST_DRAWS)
        wanted = affordable if mc_error is None else mc_error**-2
        return max(wanted, _DRAWS_PER_PARAMETER * self.size, self._pilot)

    def _controlled(self, point: SampledPoint) -> SampledPoint:
        """Sharpen a point's score by control variates, and note what they gain for the least precise estimate."""
        jacobian = self.parameters.jacobian(point.theta)
        information = self.penalty.added_to(point.at, point.theta).information
        cov = np.nan_to_num(free_inverse(information, self.free))
        scores = point.run.draws[..., :-1] @ jacobian
        influence = scores @ cov[:, self.free]
        mean, variance = point.run.mean_of(influence, jacobian[:, self.free])
        score = point.at.score - information[:, self.free] @ (mean - influence.mean(axis=(0, 1)))
        errors = np.array([variance_of_mean(influence), variance]) / (np.diag(cov)[self.free] + 1e-300)
        plain, lowered = errors.max(axis=1, initial=1e-300)
        return replace(point, at=replace(point.at, score=score), gain=plain / lowered)

    def _least_known(self, point: SampledPoint) -> tuple[float, np.ndarray]:
        """Find the least share of the information that the observed dyads hold, and its direction."""
        jacobian = self.parameters.jacobian(point.theta)[:, self.free]
        whole, imputed = (covariance(side @ jacobian) for side in point.run.sides)
        whole += np.diag(self.penalty.precision[self.free])
        whole += jacobian.T @ self._pseudo.information @ jacobian / (10 * point.run.ess)
        shares, directions = missing_shares(whole, imputed)
        return 1 - shares[-1], directions[:, -1] / unit_scale(whole)

    def _quadratic(self, theta: np.ndarray, sides: list[np.ndarray]) -> Derivatives:
        """Take derivatives from the `sides` of a run."""
        cov = covariance(sides[0]) + self._pseudo.information / (10 * len(sides[0]))
        at = self.parameters.in_theta(Derivatives(0.0, -sides[0].mean(axis=0), cov), theta)
        for imputed in sides[1:]:
            own = self.parameters.in_theta(Derivatives(0.0, imputed.mean(axis=0), covariance(imputed)), theta)
            at = Derivatives(0.0, at.score + own.score, known_part(at.information, own.information))
        at.information[self.parameters.decays, self.parameters.decays] += 1e-3  # none if the coefficient is 0
        return at

    def _watch(self, theta: np.ndarray) -> Watch:
        """Follow what each draw would do to each estimate, and the scores."""
        jacobian = self.parameters.jacobian(theta)

        def series(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            at = self.penalty.added_to(self._quadratic(theta, [draws.reshape(-1, draws.shape[2])]), theta)
            influence = np.nan_to_num(free_inverse(at.information, self.free))
            return draws @ (jacobian @ influence[:, self.free]), draws @ jacobian[:, self.free]

        return series

    def _distance(self, theta: np.ndarray, run: ChainRun) -> float:
        """Give the squared distance to the maximum in standard errors, for each parameter."""
        at = self.penalty.added_to(self._quadratic(theta, run.sides), theta)
        return at.score @ free_inverse(at.information, self.free) @ at.score / max(self.size, 1)

    def _sample(self, theta: np.ndarray, run: ChainRun, goal: float) -> SampledPoint | None:
        def is_far() -> bool:  # slow chains need not go on once they have shown that
            return run.tau > _COSTLY and run.ess > self._pilot / 4 and self._distance(theta, run) > _FAR

        try:
            mixes = run.extend(goal, self._watch(theta), is_far)
        except Runaway:
            self._fail("its simulated networks fill up with ties")
            return None
        self._seen.append(run.sides[0][:: 1 + len(run.statistics) // _KEPT_PER_RUN].copy())
        if run.tau > _SLOW_TAU and self._distance(theta, run) < _CLOSE:
            scores = np.abs(run.statistics @ self.parameters.jacobian(theta)[:, self.free])
            like_data = scores <= _LIKE_DATA * np.sqrt((scores**2).mean(axis=0)) + 1e-9
            if like_data.mean(axis=0).min(initial=1) < _FEWEST_LIKE_DATA:
                raise degenerate("at its best, it jumps between networks on either side of the observed one")
        if mixes:
            at = self._quadratic(theta, run.sides)
            inflation = self._inflation(theta, run, at) if self.sampler.imputes else 1.0
            point = SampledPoint(theta, run, at, inflation)
            return self._controlled(point) if self._uses_controls else point
        weight = 1 + run.tau / SLOWEST / 4
        self._fail("its simulated networks stay in one of several very different states", weight)
        return None

    def _inflation(self, theta: np.ndarray, run: ChainRun, at: Derivatives) -> float:
        cov = free_inverse(self.penalty.added_to(at, theta).information, self.free)[:, self.free]
        influence = run.statistics @ self.parameters.jacobian(theta) @ cov
        ratios = np.nan_to_num(influence.var(axis=0) / np.diag(cov[self.free]))
        return float(np.clip(ratios.max(initial=1), 1, _MOST_INFLATION))

    def _fail(self, symptom: str, weight: float = 1) -> None:
        self._failures[symptom] += weight
        if sum(self._failures.values()) >= _MOST_FAILURES:
            raise self._error()

    def _error(self) -> DegeneracyError:
        commonest = max(self._failures, key=self._failures.__getitem__)
        return degenerate(f"on the way to the observed statistics, {commonest}")

    def _retreat(self, theta: np.ndarray, shares: tuple[float, ...]) -> SampledPoint:
        """Find a point on the way from the independent model to `theta` whose networks have sensible density."""
        anchor = np.where(self.free, self.fit.anchor, self.fit.theta)
        for share in (0,) if np.allclose(theta, anchor) else shares:
            nearer = anchor + share * (theta - anchor)
            point = self._sample(nearer, ChainRun(self.sampler, self.parameters.eta(nearer)), self._pilot)
            if point is not None and (share == 0 or self._is_plausible(point.run)):
                return point
        raise self._error()

    def _is_plausible(self, run: ChainRun) -> bool:
        ties, typical, dyads = run.draws[..., -1], self.sampler.typical_ties, self.sampler.n_free
        if self._has_fixed_count:
            return bool(np.ptp(run.statistics, axis=0).any())
        return bool(
            ties.var() > 0
            and ties.mean() - _SPARE_TIES < _DENSITY_RATIO * typical
            and ties.mean() + _SPARE_TIES > typical / _DENSITY_RATIO
            and dyads - ties.mean() + _SPARE_TIES > (dyads - typical) / _DENSITY_RATIO
        )

    def approach(
        self, mc_error: float | None, finish: Callable[[SampledPoint, np.ndarray], ComponentFit | None]
    ) -> ComponentFit:
        """Step until a long enough run is close to the maximum, and `finish` makes a fit of it and the step."""
        self.point = self._retreat(self.start, _FIRST_SHARES)
        refusals = 0
        for _ in range(_MOST_ITERATIONS):
            theta, run = self.point.theta, self.point.run
            at, step, distance = self._solve()
            goal, noise = self._goal(run, mc_error) * self.point.inflation, self.size * self.point.inflation
            if self.sampler.imputes:
                goal = max(
                    goal, _DRAWS_FOR_DIFFERENCE / max(self._least_known(self.point)[0], _LEAST_RESOLVED) ** 2
                )
            # What control variates save goes into a shorter run, which must then be that much closer.
            saving = 1.0 if mc_error is None else min(self.point.gain / (1 + _CLOSE), goal / self._fewest)
            goal, distance = goal / max(saving, 1), distance * max(saving, 1)
            if not np.isfinite(distance):
                raise degenerate("some of its statistics do not vary in simulated networks")
            if run.ess < _LONG_ENOUGH * goal and distance < _CLOSE:
                longer = self._sample(theta, run, min(goal, 5 * run.ess))
                self.point = longer or self._retreat(theta, _LATER_SHARES)
                continue
            if run.ess >= _LONG_ENOUGH * goal and distance < _CLOSE + noise / run.ess:
                if (fit := finish(self.point, step)) is not None:
                    return fit
                if (refusals := refusals + 1) == _MOST_REFUSALS:
                    break
            # The closer the maximum, the longer the run that it takes to tell where it lies.
            self._move(at, np.clip(8 * noise / (distance + 1e-12), self._pilot, goal))
        if distance > _FAR + _FAR * noise / run.ess:
            raise degenerate("its simulated networks do not come close to the observed statistics")
        return replace(self.conclude(self.point, self.point.theta, self.point.at), converged=False)

    def _solve(self) -> tuple[Derivatives, np.ndarray, float]:
        """Give the penalised quadratic, the step to its maximum, and that step's squared length in standard errors."""
        theta = self.point.theta
        for round_ in range(_MOST_REFITS + 1):
            at = self.penalty.added_to(self.point.at, theta)
            step = self.parameters.step(at, theta, self.free)
            distance = float(step @ at.information @ step)
            # Far from its centre, the quadratic says nothing reliable about the variances.
            if not self.penalty.groups or round_ == _MOST_REFITS or not distance < _FAR + self.size / 4:
                break
            refitted = self.penalty.refitted(at, theta + step, self.free)
            if np.allclose(refitted.variances, self.penalty.variances, rtol=0.01):
                break
            self.penalty = refitted
        return at, step, distance

    def _move(self, at: Derivatives, goal: float) -> None:
        """Try one step, and keep it unless the likelihood falls."""
        theta, run = self.point.theta, self.point.run
        # Simulations that have collapsed to one state hardly vary, so the data's own scale limits steps too.
        metric = at.information + self.parameters.in_theta(self._pseudo, theta).information
        metric[self.parameters.decays, self.parameters.decays] += (self._radius / _LONGEST_DECAY_STEP) ** 2
        for damping in (0, *np.geomspace(1e-3, 1e9, 80)):
            damped = replace(at, information=at.information + self._walls + damping * metric)
            step = self.parameters.step(damped, theta, self.free)
            length = float(np.sqrt(step @ metric @ step))
            if length <= self._radius:
                break
        attempt = ChainRun(self.sampler, self.parameters.eta(theta + step), run)
        trial = self._sample(theta + step, attempt, goal)
        fall = (attempt.reached - run.statistics.mean(axis=0)) @ self.parameters.jacobian(theta)
        if trial is not None:
            # The trapezoid rule on the two scores gives the gain in log-likelihood.
            gain = step @ (at.score + self.penalty.added_to(trial.at, trial.theta).score) / 2
            promised = step @ at.score - step @ at.information @ step / 2
            noise = np.sqrt(step @ at.information @ step * trial.inflation / min(run.ess, attempt.ess))
            if gain >= min(promised, 0) - 2 * noise:
                self.point, self._walls = trial, self._walls / 4
                if gain > promised / 2:
                    self._radius = max(self._radius, 2 * length)
                return
            self._fail("small changes in its coefficients make its simulated networks jump", 0.5)
        # The step ran into another phase. Curvature across that wall lets later steps slide along it.
        if (rise := step @ fall) > 0:
            self._walls = self._walls + np.outer(fall, fall) * max(1, 2 * (step @ at.score) / rise) / rise
            self._radius = max(0.7 * min(self._radius, length), 1.0)
        else:
            self._radius = length / 2

    def maximum(self, point: SampledPoint, step: np.ndarray) -> ComponentFit | None:
        """Reweight a run's draws to find the maximum, if it is near enough for that."""
        if self.penalty.groups:
            return self.conclude(point, point.theta + step, point.at)
        sides, own = point.run.sides, point.run.eta
        if self.sampler.imputes and (least := self._least_known(point))[0] < LEAST_KNOWN:
            raise too_much_missing(self._names[self.free], least[1], "Leave out a term.")

        def likelihood(eta: np.ndarray) -> Derivatives:
            at = reweighted(sides[0], eta - own)[1]
            return at + reweighted(sides[1], eta - own)[1].times(-1) if self.sampler.imputes else at

        found = self.parameters.climb(likelihood, point.theta, self.free)
        shares = [reweighted(side, self.parameters.eta(found.params) - own)[0] for side in sides]
        if max(side @ side * len(side) for side in shares) > _WORST_WEIGHTS:
            return None
        relative: np.ndarray | float = len(shares[0]) * shares[0].reshape(*point.run.draws.shape[:2], 1)
        if self.sampler.imputes:  # a difference of two covariances need not be one
            scale, relative = unit_scale(point.at.information), 1.0
            scaled = (found.at.information * np.outer(scale, scale))[np.ix_(self.free, self.free)]
            if np.linalg.eigvalsh(scaled)[0] < -1e-9:
                return None
        fit = replace(self.conclude(point, found.params, found.at, relative), theta=point.theta)
        seen = np.vstack(self._seen) - (sides[1][-1] if self.sampler.imputes else 0)  # less one completion's
        fit = hold_at_limits(fit, found, self.parameters, self._table, seen)
        if self._uses_controls and (fit.free == self.free).all():
            fit = self._sharpened(fit, point, found.at, relative)
        return fit if fit.converged else None

    def _sharpened(
        self, fit: ComponentFit, point: SampledPoint, at: Derivatives, weights: np.ndarray | float
    ) -> ComponentFit:
        """Take a last step from the maximum of the reweighted draws, by what control variates find of their error."""
        jacobian = self.parameters.jacobian(fit.theta)
        influence = weights * point.run.draws[..., :-1] @ jacobian @ fit.cov
        mean, variance = point.run.mean_of(influence, jacobian[:, self.free])
        score = at.score - at.information @ (mean - influence.mean(axis=(0, 1)))
        step = self.parameters.step(replace(at, score=score), fit.theta, self.free)
        return replace(fit, theta=fit.theta + step, mc_error=np.sqrt(variance))

    def rival(self, fit: ComponentFit) -> np.ndarray | None:
        """Find parameters with other decays that are better than `fit`, if the last run's statistics are normal."""
        (drawn, *imputed), own = self.point.run.sides, self.point.run.eta
        mean = self.point.run.statistics.mean(axis=0)
        cov = covariance(drawn) + self._pseudo.information / (10 * len(drawn))
        cov = known_part(cov, covariance(imputed[0])) if imputed else cov

        def likelihood(eta: np.ndarray) -> Derivatives:
            move = eta - own
            return Derivatives(-mean @ move - move @ cov @ move / 2, -mean - cov @ move, cov)

        best = self.parameters.climb_over_decays(likelihood, fit.theta, fit.free)
        gain = best.at.llf - likelihood(self.parameters.eta(fit.theta)).llf
        return best.params if gain > _RIVAL_GAIN else None

    def conclude(
        self, point: SampledPoint, theta: np.ndarray, at: Derivatives, weights: np.ndarray | float = 1.0
    ) -> ComponentFit:
        """Make the fit at `theta`, with the Monte Carlo error that the run and its `weights` leave in it."""
        run = point.run
        cov = np.nan_to_num(free_inverse(self.penalty.added_to(at, theta).information, self.free))
        scores = run.draws[..., :-1] @ self.parameters.jacobian(theta)
        influence = weights * scores @ cov
        return replace(
            self.fit,
            theta=theta,
            cov=cov,
            mc_error=np.sqrt(variance_of_mean(influence)),
            shrinkage=float(self.penalty.precision @ np.diag(cov)),
            converged=True,
            notes=self.fit.notes + [_SLOW] * bool(run.tau > _SLOW_TAU),
            trace=scores[:, :: -(-scores.shape[1] // _TRACE_LENGTH)].copy(),
            steps_per_draw=run.tau * self.sampler.sweep,
        )


def fit_monte_carlo(
    component: Component,
    table: DyadTable,
    fit: ComponentFit,
    seed: int,
    n_jobs: int | None,
    mc_error: float | None,
) -> ComponentFit:
    """Maximise the likelihood of a dyad-dependent component, penalised if it has smooth terms."""
    parameters = component.parameters
    with TieSampler(component.with_imputations, fit.density, seed, n_jobs) as sampler:
        search = LikelihoodSearch(component, table, fit, sampler, parameters.penalty())
        best = search.approach(mc_error, search.maximum)
        completed = component.filled(Piece.completed, search.point.run.imputed_ties)
        if parameters.decays and not parameters.smooth and (start := search.rival(best)) is not None:
            with suppress(
                DegeneracyError
            ):  # the first maximum stands if the model is unstable at the other decay
                restart = replace(fit, theta=start)
                search = LikelihoodSearch(component, table, restart, sampler, parameters.penalty())
                peaks = [best, search.approach(mc_error, search.maximum)]
                best = max(peaks, key=lambda peak: log_likelihood(component, peak, seed, n_jobs, None)[0])
    anchor_llf = best.anchor_llf
    if component.has_missing:  # the check needs a whole network, for which one imputation serves
        anchor_llf = DyadTable(completed.pieces, n_jobs).sketch.likelihood(parameters.eta(best.anchor)).llf
    check_no_other_mode(completed, replace(best, anchor_llf=anchor_llf), seed, n_jobs)
    return best
