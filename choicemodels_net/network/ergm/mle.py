"""Monte Carlo maximum likelihood: Newton steps in a trust region, then importance sampling."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ...base.newton import Derivatives
from .chain import Runaway
from .component import Component, Fit, degenerate
from .diagnostics import effective_size
from .exact import climb_without_decays, hold_at_limits
from .parameters import Penalty, free_inverse
from .sampler import PILOT, Run, Sampler
from .table import Table

# By default a fit is worth this many independent networks: the more, unless it takes too many proposals.
FEWEST_DRAWS, MOST_DRAWS, AFFORDABLE_STEPS = 100, 1000, 2e8
_MOST_ITERATIONS = 100
_MOST_FAILURES = 10
_CLOSE = 0.25  # the squared distance, in standard errors, that importance sampling bridges at little loss
_LONGEST_DECAY_STEP = 0.5
_TRACE_LENGTH = 1000


@dataclass
class Point:
    """A run at `theta`, with the quadratic that it gives of the log-likelihood, before any penalty."""

    theta: np.ndarray
    run: Run
    at: Derivatives


class Search:
    """The way from the pseudo-likelihood's maximum to the likelihood's, or to the mode under a `penalty`."""

    def __init__(
        self, component: Component, table: Table, fit: Fit, sampler: Sampler, penalty: Penalty
    ) -> None:
        self.parameters, self.fit, self.sampler, self.penalty = component.parameters, fit, sampler, penalty
        self.free, self.size = fit.free, int(fit.free.sum())
        self.units = self.parameters.units(table.ranges.largest)
        self._start = climb_without_decays(component, table, fit, penalty).params
        # A share of this stands in for the variance of statistics that a short run saw no change in.
        self._floor = table.likelihood(self.parameters.eta(self._start)).information
        self._pilot = max(PILOT, 4 * self.size)
        self._failures: list[str] = []

    def _goal(self, run: Run, mc_error: float | None) -> float:
        affordable = np.clip(AFFORDABLE_STEPS / (run.tau * self.sampler.sweep), FEWEST_DRAWS, MOST_DRAWS)
        return max(affordable if mc_error is None else mc_error**-2, 12 * self.size, self._pilot)

    def _quadratic(self, theta: np.ndarray, statistics: np.ndarray) -> Derivatives:
        cov = np.atleast_2d(np.cov(statistics.T)) + self._floor / (10 * len(statistics))
        return self.parameters.in_theta(Derivatives(0.0, -statistics.mean(axis=0), cov), theta)

    def _watch(self, theta: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Follow the scores, and what each draw would do to each estimate, which shows slow contrasts."""
        jacobian = self.parameters.jacobian(theta)

        def series(draws: np.ndarray) -> np.ndarray:
            at = self.penalty.added_to(self._quadratic(theta, draws.reshape(-1, draws.shape[2])), theta)
            influence = np.nan_to_num(free_inverse(at.information, self.free))
            return draws @ np.hstack([jacobian[:, self.free], jacobian @ influence[:, self.free]])

        return series

    def _sample(self, theta: np.ndarray, run: Run, goal: float) -> Point | None:
        try:
            if run.extend(goal, self._watch(theta)):
                return Point(theta, run, self._quadratic(theta, run.statistics))
            self._fail("its simulated networks stay in one of several very different states")
        except Runaway:
            self._fail("its simulated networks fill up with ties")
        return None

    def _fail(self, symptom: str) -> None:
        self._failures.append(symptom)
        if len(self._failures) >= _MOST_FAILURES:
            raise degenerate(
                f"on the way to the observed statistics, {max(self._failures, key=self._failures.count)}"
            )

    def _visit(self, theta: np.ndarray, goal: float, after: Run | None = None) -> Point | None:
        return self._sample(theta, Run(self.sampler, self.parameters.eta(theta), after), goal)

    def _retreat(self, theta: np.ndarray, shares: tuple[float, ...]) -> Point:
        """Find a point on the way from the independent model to `theta` whose networks have sensible density."""
        anchor = np.where(self.free, self.fit.anchor, self.fit.theta)
        for share in shares:
            point = self._visit(anchor + share * (theta - anchor), self._pilot)
            if point is not None and (share == 0 or self._is_plausible(point.run)):
                return point
        raise degenerate(self._failures[-1])

    def _is_plausible(self, run: Run) -> bool:
        ties, typical, dyads = run.draws[..., -1], self.sampler.typical_ties, self.sampler.n_free
        return bool(
            ties.var() > 0
            and ties.mean() + 3 > typical / 3
            and dyads - ties.mean() + 3 > (dyads - typical) / 3
        )

    def approach(self, mc_error: float | None, finish: Callable[[Point, np.ndarray], Fit | None]) -> Fit:
        """Step until a long enough run is close to the maximum, and `finish` makes a fit of it and the step."""
        point = self._retreat(self._start, (1, 0.8, 0.5, 0))
        radius = max(4.0, 0.05 * np.sqrt(self.sampler.sweep))
        for _ in range(_MOST_ITERATIONS):
            self.point, theta, run = point, point.theta, point.run
            self.penalty = self.penalty.refitted(point.at, theta, self.free)
            at = self.penalty.added_to(point.at, theta)
            step = self.parameters.step(at, theta, self.free)
            distance, goal = float(step @ at.information @ step), self._goal(run, mc_error)
            if not np.isfinite(distance):
                raise degenerate("some of its statistics do not vary in simulated networks")
            if distance < _CLOSE + self.size / max(run.ess, 4 * self.size) * (run.ess >= 0.9 * goal):
                if run.ess < 0.9 * goal:
                    point = self._sample(theta, run, min(goal, 5 * run.ess)) or self._retreat(
                        theta, (0.9, 0.7, 0.4, 0)
                    )
                    continue
                if (fit := finish(point, step)) is not None:
                    return fit
            decay_step = np.abs(step[self.parameters.decays]).max(initial=1e-9)
            step = step * min(1, radius / np.sqrt(distance + 1e-12), _LONGEST_DECAY_STEP / decay_step)
            length = float(np.sqrt(step @ at.information @ step))
            # The closer the maximum, the longer the run that it takes to tell where it lies.
            needed = np.clip(12 * self.size / (distance + 1e-12), self._pilot, goal)
            trial = self._visit(theta + step, needed, run)
            if trial is None:
                radius = length / 2.5
                continue
            # The trapezoid rule on the two scores gives the gain in log-likelihood.
            gain = step @ (at.score + self.penalty.added_to(trial.at, trial.theta).score) / 2
            promised = step @ at.score - length**2 / 2
            noise = 2 * length / np.sqrt(min(run.ess, trial.run.ess))
            if gain < min(promised, 0) - noise:
                radius = length / 2.5
                if length < 0.3:
                    self._fail("small changes in its coefficients make its simulated networks jump")
            else:
                point, radius = trial, max(radius, (2 if gain > promised / 2 else 1) * length)
        if distance > 4 + 4 * self.size / run.ess:
            raise degenerate("its simulated networks do not come close to the observed statistics")
        return replace(self.conclude(point, point.theta, point.at), converged=False)

    def maximum(self, point: Point, step: np.ndarray) -> Fit | None:
        """Reweight a run's draws to find the maximum, if it is near enough for that."""
        if self.penalty.groups:
            return self.conclude(point, point.theta + step, point.at)
        statistics, own = point.run.statistics, point.run.eta

        def weights(eta: np.ndarray) -> tuple[np.ndarray, float]:
            logs = statistics @ (eta - own)
            total = special.logsumexp(logs)
            return np.exp(logs - total), total - np.log(len(logs))

        def likelihood(eta: np.ndarray) -> Derivatives:
            shares, log_mean = weights(eta)
            centred = statistics - (mean := shares @ statistics)
            return Derivatives(-log_mean, -mean, (centred.T * shares) @ centred)

        found = self.parameters.climb(likelihood, point.theta, self.free)
        shares = weights(self.parameters.eta(found.params))[0]
        efficiency = 1 / (shares @ shares * len(shares))
        if efficiency < 0.4:
            return None
        return hold_at_limits(self.conclude(point, found.params, found.at, efficiency), found, self.units)

    def conclude(self, point: Point, theta: np.ndarray, at: Derivatives, efficiency: float = 1.0) -> Fit:
        """Make the fit at `theta`, with the Monte Carlo error that the run leaves in it."""
        run = point.run
        cov = np.nan_to_num(free_inverse(self.penalty.added_to(at, theta).information, self.free))
        scores = run.draws[..., :-1] @ self.parameters.jacobian(theta)
        influence = scores @ cov
        return replace(
            self.fit,
            theta=theta,
            cov=cov,
            mc_error=influence.std(axis=(0, 1)) / np.sqrt(effective_size(influence) * efficiency),
            shrinkage=float(self.penalty.precision @ np.diag(cov)),
            converged=True,
            trace=scores[:, :: -(-scores.shape[1] // _TRACE_LENGTH)].copy(),
            steps_per_draw=run.tau * self.sampler.sweep,
        )


def fit_monte_carlo(
    component: Component, table: Table, fit: Fit, seed: int, n_jobs: int | None, mc_error: float | None
) -> Fit:
    """Maximise the likelihood of a dyad-dependent component, penalised if it has smooth terms."""
    with Sampler(component.pieces, fit.density, seed, n_jobs) as sampler:
        search = Search(component, table, fit, sampler, component.parameters.penalty())
        return search.approach(mc_error, search.maximum)
