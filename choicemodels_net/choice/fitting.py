"""Fitting a bound model: the maximum, the check of any adaptive draws, the covariance and the notes."""

from collections.abc import Hashable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
import pandas as pd

from ..base.blas import single_threaded_blas
from ..base.errors import SeparationWarning, unknown_name, warn
from ..base.estimation import Estimate, remembering, restrict
from ..base.newton import Derivatives, maximize
from ..base.separation import separation_note
from ..base.subspace import RestrictedEstimate
from .binding import MEMORY_LIMIT, Bound
from .clusters import Clusters
from .data.source import PerChoice
from .data.weights import NOTES
from .fitted import Fit, Fitted, Restriction
from .identification import set_up
from .likelihood.layout import Params, read_params
from .likelihood.problem import Problem
from .likelihood.store import Store
from .restrictions import Penalty

if TYPE_CHECKING:
    from distributed import Client

CovType = Literal["nonrobust", "HC0", "cluster"]
MORE_EFFORT = 4  # after adaptive draws have failed their check
FAR = 1e4  # the utility that stands in for an infinite coefficient's


@dataclass(frozen=True)
class FitOptions:
    """The arguments of ``fit()``."""

    start_params: Params | None = None
    maxiter: int = 100
    cov_type: CovType = "nonrobust"
    cov_kwds: Mapping[str, PerChoice] = field(default_factory=dict)
    n_jobs: int | None = None
    client: "Client | None" = None
    memory_limit: int | str = MEMORY_LIMIT
    use_t: bool = False
    constraints: np.ndarray | None = None
    penalty: Penalty | None = None


@dataclass(frozen=True)
class Outcome:
    """A fit, and what its summary says besides."""

    fitted: Fitted
    llf: float
    cov_type: CovType
    notes: list[str]


def fit(bound: Bound, options: FitOptions) -> Outcome:
    """Maximise the likelihood, again with more effort for as long as adaptive draws fail their check."""
    groups, start = _clusters(bound, options), None
    if options.cov_type == "nonrobust" and bound.spec.weight_type == "sampling":
        options = replace(options, cov_type="HC0")
    if options.start_params is not None:
        given = read_params(options.start_params, bound.layout.names, "start_params", default=np.nan)
        given = np.where(np.isnan(given), bound.family.origin(bound.source)[: len(given)], given)
        start = np.append(np.nan_to_num(given, posinf=0, neginf=0), np.zeros(bound.layout.n_modes - 1))
    while True:
        with (
            single_threaded_blas(),
            closing(bound.open(options.memory_limit, options.n_jobs, options.client)) as store,
        ):
            problem = _problem(bound, store, options.n_jobs, start)
            estimate = _maximize(bound, problem, options)
            if _passes_check(bound, problem, estimate, options.n_jobs):
                return _outcome(bound, problem, estimate, options, groups)
        bound = replace(bound, spec=replace(bound.spec, effort=MORE_EFFORT * bound.spec.effort))


def _equations(bound: Bound, options: FitOptions) -> np.ndarray:
    return np.vstack(
        [bound.family.equations(), *([] if options.constraints is None else [options.constraints])]
    )


def _maximize(bound: Bound, problem: Problem, options: FitOptions) -> Estimate:
    if options.penalty is not None:
        return options.penalty.maximize(bound, problem, options.maxiter)
    if options.constraints is not None:
        return bound.family.maximize_within(problem, _equations(bound, options), options.maxiter)
    return bound.family.maximize(problem, options.maxiter)


def _n_params(estimate: Estimate) -> float:
    return estimate.df if isinstance(estimate, RestrictedEstimate) else len(estimate.params)


def _restriction(
    bound: Bound, estimate: Estimate, options: FitOptions
) -> tuple[Restriction | None, list[str]]:
    """Record what kept the fit from the plain maximum, and say it."""
    df, equations = _n_params(estimate), _equations(bound, options)
    if options.penalty is not None:
        errors = (
            "A lasso selects terms, so it has no standard errors."
            if options.penalty.net.lasso.any()
            else "The errors are from the penalised information, and leave out the bias."
        )
        return Restriction(df, None, True), [
            f"The estimates are penalised, to {df:.4g} parameters in effect. {errors}"
        ]
    if not len(equations):
        return None, []
    return Restriction(df, equations), [f"Constraints leave {df} free parameters."]


def _problem(bound: Bound, store: Store, n_jobs: int | None, start: np.ndarray | None) -> Problem:
    # Where the likelihood is not concave, a pilot's maximum may be the wrong one.
    pilot = bound.batches.pilot() if bound.family.can_be_sampled else None
    return set_up(bound, store, None if pilot is None else Store(pilot, store.budget, n_jobs), start)


def _passes_check(bound: Bound, problem: Problem, estimate: Estimate, n_jobs: int | None) -> bool:
    at, free = problem.of_coefficients(estimate.at), np.ix_(problem.free, problem.free)
    cov, noise = np.zeros((2, bound.layout.size, bound.layout.size))
    cov[free] = problem.covariance(estimate.bread())
    if at.noise is not None and at.missed is not None:
        noise[free] = at.noise
        at = replace(at, noise=noise, missed=problem.expand(at.missed))
    return bound.source.is_accurate(problem.point(estimate.params), at, cov, n_jobs)


def _clusters(bound: Bound, options: FitOptions) -> Clusters | None:
    if options.cov_type not in get_args(CovType):
        raise unknown_name("cov_type", options.cov_type, get_args(CovType))
    if options.cov_type != "cluster":
        if options.cov_kwds:
            raise ValueError(f"cov_kwds is for cov_type='cluster', and {options.cov_type!r} would ignore it.")
        return None
    return Clusters.read(bound, options.cov_kwds)


def _covariance(
    bound: Bound, problem: Problem, estimate: Estimate, options: FitOptions, groups: Clusters | None
) -> np.ndarray:
    bread, noise, family = estimate.bread(), estimate.at.noise, bound.family
    if options.cov_type == "nonrobust":
        # The robust kinds hold the sampling noise already, in their scores.
        cov = bread if noise is None else bread + bread @ noise @ bread
    else:
        if groups is None:
            meat = family.meat(problem.store, problem.expand(estimate.params), None)[
                np.ix_(problem.free, problem.free)
            ]
        else:
            meat = groups.meat(bound, problem, estimate.params, _n_params(estimate))
        if groups is None and noise is not None and family.weight_power == 1:
            # The copies of a weighted choice share its draws, so their noise grows as w² where HC0 counts w.
            weights = family.data.weights
            meat += (1 - weights.sum() / (weights @ weights)) * noise
        cov = bread @ meat @ bread
    return (cov + cov.T) / 2


@lru_cache(maxsize=32)
def _index_of(names: tuple[str, ...]) -> pd.Index:
    """Making an index of text takes a tenth of a small fit, which a bootstrap would pay each time."""
    return pd.Index(list(names))


def _outcome(
    bound: Bound, problem: Problem, estimate: Estimate, options: FitOptions, groups: Clusters | None
) -> Outcome:
    cov, source = _covariance(bound, problem, estimate, options, groups), bound.source
    if options.penalty is not None and options.penalty.net.lasso.any():
        cov = cov * np.nan
    names, (restriction, restricted) = (
        bound.layout.names_of(problem.free),
        _restriction(bound, estimate, options),
    )
    values, is_limit = problem.coefficients(estimate.params).copy(), estimate.signs != 0
    values[is_limit] = estimate.signs[is_limit] * np.inf
    is_lost, reasons = bound.family.unidentified(problem, estimate)
    values[is_lost] = np.nan
    params = pd.Series(values[: len(names)], index=_index_of(tuple(names)).copy(deep=True))
    notes = [*bound.data.notes, *reasons, *restricted, *_notes(bound, problem, groups)]
    is_infinite, is_undetermined = np.isinf(values[: len(names)]), np.isnan(estimate.signs[: len(names)])
    if is_infinite.any() or is_undetermined.any():
        infinite, undetermined = params.index[is_infinite], params.index[is_undetermined]
        notes.append(separation_note(infinite, undetermined, source.is_sampled))
        warn(notes[-1], SeparationWarning)

    sampling_error = None
    if estimate.at.noise is not None:
        bread = estimate.bread()
        variances = np.diag(problem.covariance(bread @ estimate.at.noise @ bread))[: len(names)]
        sampling_error = pd.Series(np.sqrt(np.maximum(variances, 0)), names).where(np.isfinite(params))
    clustered_by: Hashable = options.cov_kwds.get("groups")
    is_finite, full_cov = np.isfinite(values), np.zeros((bound.layout.size, bound.layout.size))
    full_cov[np.ix_(problem.free, problem.free)] = np.where(
        np.outer(is_finite, is_finite), problem.covariance(cov), 0
    )
    record = Fit(
        problem.point(estimate.params),
        {name: source.describe(mode) for name, mode in source.modes.by_name.items()},
        source.signature(),
        estimate.iterations,
        sampling_error,
        *bound.family.summarize(problem, estimate, cov),
        n_groups=None if groups is None else len(groups),
        clustered_by=None if pd.api.types.is_list_like(clustered_by) else clustered_by,
        is_sandwich=options.cov_type != "nonrobust",
        details=bound.family.details(),
        cov=full_cov,
        restriction=restriction,
        df_inference=_df_inference(bound, estimate, groups) if options.use_t else None,
    )
    cov = np.where(np.outer(is_finite, is_finite), problem.covariance(cov), np.nan)[
        : len(names), : len(names)
    ]
    fitted = Fitted(bound, params, pd.DataFrame(cov, params.index, params.index), estimate.converged, record)
    return Outcome(fitted, estimate.at.llf, options.cov_type, notes)


def _df_inference(bound: Bound, estimate: Estimate, groups: Clusters | None) -> float:
    """Count the degrees of freedom of Student's distribution, as statsmodels does."""
    return bound.family.nobs - _n_params(estimate) if groups is None else len(groups) - 1


def _notes(bound: Bound, problem: Problem, groups: Clusters | None) -> list[str]:
    notes = [] if bound.spec.weight_type is None else [NOTES[bound.spec.weight_type]]
    if problem.basis is not None:
        notes.append(
            "Some terms are nearly collinear, so their own errors are large. Centre a variable before taking "
            "its powers or products, and remove any term that is a rounded copy of others."
        )
    if left_out := bound.layout.names_of(~problem.free):
        notes.append(f"Left out where they cannot vary: {', '.join(left_out)}.")
    if groups is not None:
        notes.append(groups.note)
    return notes


class ProfileLikelihood:
    """The likelihood of the parameters that a fit reports, at the best shares for them."""

    def __init__(self, bound: Bound) -> None:
        self.layout = bound.layout
        with single_threaded_blas():
            self._problem = _problem(bound, bound.open(MEMORY_LIMIT), None, np.zeros(bound.layout.size))

    def at(self, params: Params) -> Derivatives:
        problem = self._problem
        is_logit = ~self.layout.is_named[problem.free]
        values = read_params(params, self.layout.names_of(problem.free))
        if np.isinf(values).any():  # at that limit, the undetermined terms do not matter
            far = np.sign(values) * FAR / problem.sizes[~is_logit]
            values = np.where(np.isinf(values), far, np.where(np.isnan(values), 0, values))
        evaluate = remembering(lambda logits: problem.evaluate(problem.parameters(np.append(values, logits))))
        with single_threaded_blas():
            best = maximize(lambda logits: restrict(evaluate(logits), is_logit), np.zeros(is_logit.sum()))
            at = problem.of_coefficients(evaluate(best.params))
        # The best shares move with the coefficients, which takes some of the curvature away.
        own, cross = restrict(at, ~is_logit), at.information[np.ix_(~is_logit, is_logit)]
        lost = cross @ np.linalg.pinv(at.information[np.ix_(is_logit, is_logit)], hermitian=True) @ cross.T
        return Derivatives(own.llf, own.score, own.information - lost, own.noise)
