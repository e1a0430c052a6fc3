"""The results of the choice models."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Protocol, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from ..base.blas import single_threaded_blas
from ..base.newton import invert
from ..base.results import Results
from ..base.threads import takes_n_jobs
from ..formula.design import Design
from .binding import Bound
from .families.family import Family
from .families.membership import MembershipFamily
from .fitted import Fit, Fitted
from .fitting import Outcome
from .likelihood.nesting import is_nested, spans
from .post.checks import Checks
from .post.customary import Customary
from .post.economics import Economics

if TYPE_CHECKING:
    from .model import ChoiceModel

LLF_ROUNDING = 1e-3


class Model(Protocol):
    """What results need of their model."""

    family: ClassVar[type[Family]]
    bound: Bound


def contains(general: Bound, restricted: Bound) -> bool:
    """Tell whether one model is nested in another of the same choices and sample."""
    if general.layout.n_modes > 1 and not np.array_equal(_units(general), _units(restricted)):
        return False
    if not general.family.includes(restricted.family):
        return False
    sizes = len(general.family.data.weights), max(general.layout.widths)
    with single_threaded_blas():
        return is_nested(spans(restricted.open(), *sizes), spans(general.open(), *sizes))


def _equations(fitted: Fitted) -> pd.DataFrame:
    """Tabulate a fit's constraints by parameter. The last column has what each adds up to."""
    names, restriction = fitted.bound.layout.names, fitted.record.restriction
    rows = (
        np.empty((0, len(names) + 1))
        if restriction is None or restriction.constraints is None
        else restriction.constraints
    )
    return pd.DataFrame(np.column_stack([rows[:, : len(names)], rows[:, -1]]), columns=[*names, None])


def _obeys(restricted: Fitted, general: Fitted) -> bool:
    """Tell whether the constraints of `general` follow from those of `restricted`, whose missing terms are 0."""
    needed, given = _equations(general), _equations(restricted)
    if needed.empty:
        return True
    absent = needed.columns.difference(given.columns, sort=False)
    extras = general.bound.layout.names[general.bound.layout.n_terms :]
    if not given.columns.isin(needed.columns).all() or needed[absent.intersection(extras)].any(axis=None):
        return False
    known = np.vstack([given, np.zeros(given.shape[1])])
    return np.linalg.matrix_rank(np.vstack([known, needed[given.columns]])) == np.linalg.matrix_rank(known)


def _units(bound: Bound) -> np.ndarray:
    """Number each choice by the independent unit that it belongs to, in order of appearance."""
    people = bound.family.people
    return np.arange(len(bound.data.weights)) if people is None else pd.factorize(people)[0]


class ChoiceResults(Customary, Checks, Economics, Results):
    """The fit of a choice model.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series
        As in statsmodels. A separated term's estimate is infinite, with a NaN error, and one that
        separation leaves undetermined is NaN.
    nobs : int
        The number of choices, each counted as often as its frequency weight says.
    llnull : float
        The log-likelihood with every coefficient 0.
    sampling : str
        The design that ran, such as "exact".
    is_exact : bool
        Whether all alternatives were used. If not, `llf` is that of the sample or, for an adaptive
        design, an estimate of the exact one.
    choice_set : str or None
        For a log, the sentence that says what the alternatives were.
    n_groups : int or None
        The number of clusters, if the errors are clustered.
    sampling_error : Series or None
        For an adaptive design, the standard deviation that the draws add to each estimate. `bse` includes it.
    """

    def __init__(self, model: Model, params: pd.Series, cov: ArrayLike, *, fit: Fit, **options: Any) -> None:
        super().__init__(model, params, cov, **options)
        self.fitted = Fitted(model.bound, self.params, self.normalized_cov_params, self.converged, fit)
        self._fit, self.choice_set = fit, model.bound.data.choice_set
        self.title = model.bound.family.title  # type: ignore[misc]
        self.llnull, self.sampling_error = fit.llnull, fit.sampling_error
        self.is_exact, self.n_groups = fit.sample is None, fit.n_groups
        self.df_inference = fit.df_inference
        self.mle_retvals = {"converged": self.converged, "iterations": fit.iterations}
        designs = set(fit.designs.values())
        self.sampling = designs.pop() if len(designs) == 1 else "; ".join(map(": ".join, fit.designs.items()))

    @classmethod
    def from_outcome(cls, model: Model, outcome: Outcome) -> Self:
        """Present what `fitting.fit` found."""
        fitted = outcome.fitted
        facts = {"nobs": model.bound.family.nobs, "llf": outcome.llf, "converged": fitted.converged}
        return cls(
            model,
            fitted.params,
            fitted.cov.to_numpy(),
            fit=fitted.record,
            cov_type=outcome.cov_type,
            notes=outcome.notes,
            **facts,
        )

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo-R²."""
        return 1 - self.llf / self.llnull if self.llnull else np.nan

    @property
    def df_model(self) -> float:  # type: ignore[override]
        """The number of estimated parameters, with any shares, and less what constraints or a penalty take."""
        if self._fit.restriction is not None:
            return self._fit.restriction.df
        return len(self.params) + self.fitted.bound.layout.n_modes - 1

    @property
    def llr(self) -> float:
        """Twice the gain in log-likelihood over `llnull`."""
        return 2 * (self.llf - self.llnull)

    @property
    def llr_pvalue(self) -> float:
        """The chi-squared p-value of `llr`. It is NaN where that has another distribution.

        That is so with robust errors, constraints or a penalty, for overlapping modes and for random coefficients.
        """
        family = self.fitted.bound.family
        is_regular = family.are_disjoint and family.can_be_restricted and self._fit.restriction is None
        if not is_regular or self._lr_obstacle() is not None:
            return np.nan
        return float(stats.chi2.sf(self.llr, len(self.params) - family.reads_times))

    @takes_n_jobs
    def score_test(
        self, larger: "ChoiceModel | None" = None, *, n_jobs: int | None = None
    ) -> tuple[float, float, int]:
        """Test this fit against a larger model, without fitting that one.

        Parameters
        ----------
        larger : model, optional
            A model of the same class and choices, with these terms and more. By default, for the results of
            ``fit_constrained``, the model without the constraints.
        n_jobs : int, optional
            The number of threads; by default, all cores.

        Returns
        -------
        statistic, pvalue, df
            The score statistic, its chi-squared p-value and its degrees of freedom.
        """
        if obstacle := self._lr_obstacle():
            raise ValueError(obstacle.replace("likelihood ratio", "score"))
        model, own = self.model if larger is None else larger, self.fitted.bound
        names, df = model.bound.layout.names, model.bound.layout.size - self.df_model
        if (
            not own.family.is_concave
            or not self.is_exact
            or model.bound.source.is_sampled
            or own.layout.n_modes > 1
        ):
            raise ValueError(
                "score_test() is for exact fits of one logit or rate. Use wald_test on the larger fit."
            )
        is_same = model.bound.fingerprint == own.fingerprint and model.bound.spec.family is own.spec.family
        if (
            df <= 0
            or not is_same
            or not self.params.index.isin(names).all()
            or not contains(model.bound, own)
        ):
            raise ValueError(
                "score_test() needs a model of the same choices that has all of these terms, and more."
            )
        params = self.params.reindex(names, fill_value=0)
        score = model.score(params)
        statistic = float(score @ invert(model.information(params)) @ score)
        return statistic, float(stats.chi2.sf(statistic, df)), int(df)

    def _names_by_term(self) -> dict[str, list[str]]:
        return {
            prefix + term: [prefix + name for name in names]
            for prefix, design in self._designs().items()
            for term, names in design.terms.items()
        }

    def _level_codings(self) -> dict[str, pd.DataFrame]:
        return {
            prefix + term: coding.add_prefix(prefix)
            for prefix, design in self._designs().items()
            for term, coding in design.level_codings().items()
        }

    def _designs(self) -> dict[str, Design]:
        """Return each mode's design, by the prefix of its parameters."""
        return {
            f"{name}." if name else "": mode.design for name, mode in self.model.bound.modes.by_name.items()
        }

    def _lr_obstacle(self) -> str | None:
        if self._fit.restriction is not None and self._fit.restriction.is_penalized:
            return "A penalised fit is no maximum of the likelihood. Compare fits by evaluate() on other choices."
        if self.model.weight_type == "sampling":
            return "With sampling weights, a likelihood ratio has no chi-squared distribution. Use wald_test."
        if self.cov_type != "nonrobust":
            return (
                "The likelihood ratio test assumes independent choices and a correct model, which cov_type="
                f"{self.cov_type!r} does not. Use wald_test, or compare fits with the default cov_type."
            )
        return None

    def _contains(self, restricted: Results) -> bool:
        assert isinstance(restricted, ChoiceResults)
        return _obeys(restricted.fitted, self.fitted) and contains(self.fitted.bound, restricted.fitted.bound)

    def _check_comparable(self, other: Results) -> None:
        super()._check_comparable(other)
        if (
            not isinstance(other, ChoiceResults)
            or other.fitted.bound.fingerprint != self.fitted.bound.fingerprint
        ):
            raise ValueError(
                "The fits are of different choices or choice sets, so their likelihoods cannot be compared."
            )
        if len(other.fitted.record.designs) != len(self._fit.designs):
            raise ValueError(
                "The models have different numbers of modes or latent classes. One is then not nested in the "
                "other, or only at its boundary, so their likelihood ratio has no chi-squared distribution. "
                "Compare their bic."
            )
        if other.fitted.record.sample != self._fit.sample:
            raise ValueError(
                f"The fits used different samples ({self.sampling}, and {other.sampling}), so their likelihoods "
                "cannot be compared. Use wald_test, or fit both with sampling='exact', or with one uniform or "
                "locality-stratified design and one seed."
            )

    def _facts(self) -> list[tuple[str, str]]:
        mark = "" if self.is_exact else " (sampled)"
        designs = {design.partition(",")[0] for design in self._fit.designs.values()}
        return [
            ("Dep. variable", self.model.bound.modes.distinct[0].formula.outcome[0].strip("()")),
            ("No. choices", f"{self.nobs:,.10g}"),
            ("Sampling", ", ".join(sorted(designs))),
            ("Covariance type", self.cov_type),
            ("Converged", str(self.converged)),
            (f"Log-likelihood{mark}", f"{self.llf:,.2f}"),
            (f"LL-null{mark}", f"{self.llnull:,.2f}"),
            ("Pseudo R-squ.", f"{self.prsquared:.4f}"),
            ("AIC", f"{self.aic:,.2f}"),
            ("BIC", f"{self.bic:,.2f}"),
        ]

    def _notes(self) -> list[str]:
        notes = [] if self.is_exact else [f"Sampling: {self.sampling}."]
        if self.sampling_error is not None and (ratio := (self.sampling_error / self.bse).dropna()).size:
            notes.append(
                f"The sampling error is at most {ratio.max():.2f} of a standard error, which includes it."
            )
        return [*filter(None, [self.choice_set]), *notes, *super()._notes()]

    def _state(self) -> dict[str, object]:
        bound = self.fitted.bound
        bound = replace(bound, spec=replace(bound.spec, clustered_by=self._fit.clustered_by))
        return {**super()._state(), "model": self.model.from_bound(bound), "fit": self._fit}


class ModeResults(Results):
    """One mode's part of a fit, with its terms under their plain names.

    In a de-mixed model `nobs` and `llf` are those of the mode's own choices, without the shares. Where modes
    overlap, `nobs` is the expected number of choices that it made, and it has no `llf` of its own.
    """

    title = "Results of One Mode"

    def __init__(
        self, model: Model, params: pd.Series, cov: ArrayLike, *, mode: str, point: np.ndarray, **options: Any
    ) -> None:
        model = copy.copy(model)  # one that has this mode's names
        model.data = copy.deepcopy(model.data)  # type: ignore[attr-defined]
        super().__init__(model, params, cov, **options)
        self._mode, self._point, self.choice_set = mode, point, model.bound.data.choice_set

    def predict(self, *arguments: object, **options: object) -> NoReturn:
        """Refuse, since a mode's probabilities depend on the others."""
        raise ValueError(
            "One mode does not predict on its own. Call predict() on the results of the whole model."
        )

    def _notes(self) -> list[str]:
        return [*filter(None, [self.choice_set]), *super()._notes()]

    def _names_by_term(self) -> dict[str, list[str]]:
        return self.model.bound.modes.by_name[self._mode].design.terms

    def _level_codings(self) -> dict[str, pd.DataFrame]:
        return self.model.bound.modes.by_name[self._mode].design.level_codings()

    def _lr_obstacle(self) -> str | None:
        return "Test the results of the whole models, with the other modes the same in both."

    def _compute_llf(self) -> float:
        bound = self.model.bound
        if not bound.modes.are_disjoint:
            return np.nan
        with single_threaded_blas():
            log_p = bound.family.by_mode(bound.open(), self._point)[
                list(bound.modes.by_name).index(self._mode)
            ]
        return float(bound.family.data.weights[log_p > -np.inf] @ log_p[log_p > -np.inf])

    def _state(self) -> dict[str, object]:
        return {**super()._state(), "mode": self._mode, "point": self._point}


class MixtureResults(ChoiceResults):
    """The fit of a model with several modes. Its parameters have names such as ``local.log_deg``.

    `llf` includes the shares, so its `aic` and `bic` can be compared with a conditional logit's,
    and `llnull` keeps them.

    Attributes
    ----------
    shares, shares_bse : Series
        The modes' weights and their standard errors. In each choice the weights are renormalised over the
        modes that offer an alternative. With ``membership=`` they are the means over the people.
    modes : dict of ModeResults
        Each mode's own results.
    """

    def __init__(self, model: Model, params: pd.Series, cov: ArrayLike, *, fit: Fit, **options: Any) -> None:
        super().__init__(model, params, cov, fit=fit, **options)
        assert fit.modes is not None
        self._modes = fit.modes
        self.shares, self.shares_bse = fit.modes["share"], fit.modes["std err"]

    def _lr_obstacle(self) -> str | None:
        # A share's error is undefined at 0, and beyond any share where two modes coincide.
        if not self.model.bound.modes.are_disjoint and not (self.shares_bse < 1).all():
            return (
                "The modes of one of the fits are not identified, so a likelihood ratio has no chi-squared "
                "distribution. Fit fewer modes, or compare their bic."
            )
        return super()._lr_obstacle()

    def compare_lr_test(self, restricted: Results) -> tuple[float, float, int]:
        """Test this model against one with the same modes, each nested in its counterpart.

        Returns
        -------
        statistic, pvalue, df
            The likelihood ratio statistic, its chi-squared p-value and its degrees of freedom.
        """
        test = super().compare_lr_test(restricted)
        if test[0] < -LLF_ROUNDING:
            raise ValueError(
                "The larger model fits worse, so it missed its maximum. Refit it with more n_starts."
            )
        return test

    @cached_property
    def modes(self) -> dict[str, ModeResults]:
        """Each mode's own results."""
        results = {}
        for name, mode in self.model.bound.modes.by_name.items():
            terms = [term for term in mode.design.names if f"{name}.{term}" in self.params.index]
            own = [f"{name}.{term}" for term in terms]
            nobs = self._modes.loc[name, "choices"]
            results[name] = ModeResults(
                self.model,
                self.params[own].set_axis(terms),
                self.cov_params().loc[own, own],
                nobs=int(nobs) if float(nobs).is_integer() else nobs,
                mode=name,
                point=self._fit.point,
                converged=self.converged,
                cov_type=self.cov_type,
                notes=[f"Mode {name!r}. Sampling: {self._fit.designs[name]}."],
            )
            results[name].df_inference = self.df_inference
        return results

    @property
    def membership(self) -> pd.DataFrame:
        """With ``membership=``, the ``coef`` and ``std err`` of each class's logit against the first."""
        family = self.fitted.bound.family
        if not isinstance(family, MembershipFamily):
            raise ValueError(
                "The shares depend on nothing in this fit. See shares, or give the model membership=."
            )
        return family.table(self.fitted.point, self.fitted.full_cov())

    @takes_n_jobs
    def responsibilities(self, *, n_jobs: int | None = None) -> pd.DataFrame:
        """Return each choice's posterior probability of each mode. With a panel, it is that of its person.

        `n_jobs` is the number of threads; by default, all cores.
        """
        return pd.DataFrame(self.fitted.posterior(), self.fitted.bound.data.labels, self.shares.index)

    def _frames(self, alpha: float) -> list[pd.DataFrame]:
        shares = self._modes[["share", "std err"]].assign(
            choices=self._modes["choices"].map("{:,.0f}".format)
        )
        return [*([self.summary_frame(alpha)] if len(self.params) else []), shares.rename_axis("mode")]
