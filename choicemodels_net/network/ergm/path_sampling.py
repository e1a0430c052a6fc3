"""The log-likelihood, integrated along the line from the independent model, whose own is exact.

Under a rule on degrees no model has a known one. The line then starts at 0, where all networks are equally likely, and
the result is relative to that model's.
"""

import numpy as np

from .component import Component, ComponentFit, degenerate
from .dyad_table import DyadTable
from .sampler import ChainRun, TieSampler, Watch
from .steps import Runaway
from .table_fits import within_reach

_POINTS = 12
# A line from 0 is longer, and gets this many points for each unit of its largest coefficient.
_POINTS_PER_UNIT, _MOST_POINTS = 2.5, 48
_PILOT = 32
_MOST_TIES = 10**8
# By default the error is this, but less where that is very cheap and more where it is very dear.
_USUAL_ERROR, _CHEAP_STEPS, _AFFORDABLE_STEPS = 0.2, 1e6, 1e8


def _highest_density(component: Component, fit: ComponentFit) -> float:
    """Give the share of tied dyads at the start of the line."""
    if component.rule is None or component.rule.fixes_count:
        return fit.density
    return max(min(component.rule.most_ties / component.n_free, 0.5), fit.density)


def least_steps(component: Component, fit: ComponentFit) -> float:
    """Guess the proposals that the log-likelihood takes at the least."""
    growth = (_highest_density(component, fit) + 1e-12) / (fit.density + 1e-12)
    return _POINTS * _PILOT * fit.steps_per_draw * growth


def _start_of_line(component: Component, fit: ComponentFit, n_jobs: int | None) -> tuple[np.ndarray, float]:
    parameters = component.parameters
    if component.rule is not None:
        return np.zeros(len(parameters.owner)), 0.0
    if fit.is_anchor_exact:
        return parameters.eta(fit.anchor), fit.anchor_llf
    table = DyadTable(component.independent_part().pieces, n_jobs)
    return parameters.eta(fit.anchor), table.likelihood(fit.anchor[parameters.independent]).llf


def log_likelihood(
    component: Component,
    fit: ComponentFit,
    seed: int,
    n_jobs: int | None,
    error: float | None,
    n_points: int = _POINTS,
) -> tuple[float, float]:
    """Return the log-likelihood at a fit and its Monte Carlo error.

    Its slope along the line is the observed less the expected statistics. Gauss-Legendre quadrature leaves no
    bias to speak of, and each point gets the share of the proposals that makes the total error least.
    """
    start, start_llf = _start_of_line(component, fit, n_jobs)
    line = component.parameters.eta(fit.theta) - start
    if component.rule is not None:
        line = within_reach(line)
        n_points = int(np.clip(_POINTS_PER_UNIT * np.abs(line).max(), _POINTS, _MOST_POINTS))
    density = _highest_density(component, fit)
    if density * component.n_free > _MOST_TIES:
        raise ValueError(
            "This log-likelihood is relative to that of coefficients of 0, whose networks have too many ties to "
            "simulate. Add an upper bound on the degrees, or use wald_test."
        )
    places, weights = np.polynomial.legendre.leggauss(n_points)
    places, weights = (1 + places[::-1]) / 2, weights / 2

    def slope(statistics: np.ndarray) -> np.ndarray:
        return -(statistics @ line)[..., None]

    def watch(statistics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return slope(statistics), statistics[..., :0]

    def mean_slope(run: ChainRun) -> np.ndarray:
        """Give the mean, and its variance."""
        return np.concatenate(run.mean_of(slope(run.draws[..., :-1]), jacobian))

    jacobian = component.parameters.jacobian(fit.theta)
    with TieSampler(component.with_imputations, density, seed, n_jobs) as sampler:
        runs: list[ChainRun] = []
        # Chains are slowest near the estimate, where a short pilot would miss what the fit's long run has seen.
        tau = max(fit.steps_per_draw / sampler.sweep, 1.0)
        for place in places:
            runs.append(ChainRun(sampler, start + place * line, runs[-1] if runs else None, tau=tau))
            _extend(runs[-1], _PILOT, watch)
        means, variances = np.transpose(list(map(mean_slope, runs)))
        # The standard deviation that each independent draw brings to the integral.
        spreads = weights * np.sqrt(variances * [run.ess for run in runs])
        costs = np.array([run.tau * sampler.sweep for run in runs])
        difficulty = spreads @ np.sqrt(costs)
        if error is None:
            steps = np.clip((difficulty / _USUAL_ERROR) ** 2, _CHEAP_STEPS, _AFFORDABLE_STEPS)
        else:
            steps = (difficulty / error) ** 2
        for k, goal in enumerate(steps * spreads / np.sqrt(costs) / max(difficulty, 1e-300)):
            if goal > runs[k].ess:
                _extend(runs[k], goal, watch)
                means[k], variances[k] = mean_slope(runs[k])
    return start_llf + float(weights @ means), float(np.sqrt(weights**2 @ variances))


def _extend(run: ChainRun, goal: float, watch: Watch) -> None:
    try:
        if run.extend(goal, watch):
            return
    except Runaway:
        pass
    raise degenerate(
        "it has an estimate, but the longer simulations for its log-likelihood do not stay near the data"
    )
