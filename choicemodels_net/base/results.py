"""What the results of every model share."""

import html
import itertools
from collections.abc import Hashable, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from patsy import DesignInfo, PatsyError
from scipy import stats
from statsmodels.base.model import LikelihoodModel, LikelihoodModelResults
from statsmodels.stats.contrast import ContrastResults, MultiCompResult, WaldTestResults, t_test_multi
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from .aliases import SavedState
from .contract import Contract
from .errors import listing, unknown_name, warn
from .plotting import axes_for
from .saving import Savable
from .summary import format_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Results(Contract, Savable, LikelihoodModelResults):
    """Estimates with statsmodels' names and types.

    A subclass sets `title`, and extends `_facts`, `_frames` and `_state`.

    Parameters
    ----------
    model : object
        The model that was fitted.
    params : Series
        The estimates by name. A separated term's is infinite.
    cov : array_like
        Their covariance, with NaN in the rows and columns of infinite estimates.
    nobs : float
        The number of observations.
    llf : float, optional
        The log-likelihood. Without it, `_compute_llf` is asked on first use.
    converged : bool
        Whether the fit reached its maximum.
    cov_type : str
        The kind of covariance, for the summary.
    notes : sequence of str
        Sentences for the foot of the summary.
    """

    title: ClassVar[str] = "Results"
    #: The degrees of freedom of Student's distribution, if tests and intervals use that and not the normal.
    df_inference: float | None = None

    def __init__(
        self,
        model: Any,
        params: pd.Series,
        cov: ArrayLike,
        *,
        nobs: float,
        llf: float | None = None,
        converged: bool = True,
        cov_type: str = "nonrobust",
        notes: Sequence[str] = (),
    ) -> None:
        cov = pd.DataFrame(np.asarray(cov, dtype=float), index=params.index, columns=params.index)
        LikelihoodModelResults.__init__(
            self, model, params if params.dtype == float else params.astype(float), cov
        )
        self.nobs = nobs
        self.converged = bool(converged)
        self.cov_type = cov_type
        self.notes = list(notes)
        self._llf = llf
        self._name_model()

    def _name_model(self) -> None:
        """Tell the model the parameters' names, since statsmodels' ``summary_col`` asks there."""
        if isinstance(self.model, LikelihoodModel):
            self.model.data.xnames = self.params.index.tolist()
        elif isinstance(self.model, Savable | SimpleNamespace):
            vars(self.model).update(exog_names=self.params.index, endog_names="y")

    @property
    def use_t(self) -> bool:
        """Whether tests and intervals use Student's distribution."""
        return self.df_inference is not None

    @use_t.setter
    def use_t(self, value: bool) -> None:
        if bool(value) != self.use_t:
            raise ValueError(
                "The distribution is fixed by the fit. For a choice model, give use_t= to fit()."
            )

    @property
    def _law(self) -> Any:
        return stats.norm if self.df_inference is None else stats.t(self.df_inference)

    def _compute_llf(self) -> float:
        return np.nan

    @property
    def llf(self) -> float:
        """The log-likelihood at the estimates."""
        if self._llf is None:
            self._llf = self._compute_llf()
        return self._llf

    @property
    def df_model(self) -> int:
        """The number of estimated parameters."""
        return len(self.params)

    @property
    def df_resid(self) -> float:
        """Observations less parameters."""
        return self.nobs - self.df_model

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return -2 * self.llf + 2 * self.df_model

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return -2 * self.llf + np.log(self.nobs) * self.df_model

    @cached_property
    def bse(self) -> pd.Series:
        """Standard errors."""
        variances = np.diag(self.normalized_cov_params)
        return pd.Series(np.sqrt(np.where(variances >= 0, variances, np.nan)), index=self.params.index)

    @cached_property
    def tvalues(self) -> pd.Series:
        """Estimates over their standard errors. One that a constraint fixes has none."""
        return self.params / self.bse.where(self.bse != 0)

    @cached_property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values from the normal distribution or, with `use_t`, from Student's."""
        return pd.Series(2 * self._law.sf(np.abs(self.tvalues)), index=self.params.index)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return intervals of level ``1 - alpha``, with the bounds in columns 0 and 1."""
        margin = self._law.isf(alpha / 2) * self.bse
        return pd.DataFrame({0: self.params - margin, 1: self.params + margin})

    def cov_params(
        self,
        r_matrix: object = None,
        column: str | int | Sequence[str | int] | None = None,
        *arguments: object,
        **options: object,
    ) -> Any:
        """Return the covariance, as statsmodels does. `column` selects parameters by name or by position."""
        if column is None or r_matrix is not None:
            return super().cov_params(r_matrix, column, *arguments, **options)
        cov = super().cov_params(None, None, *arguments, **options)
        by = cov.iloc if np.asarray(column).dtype.kind in "iu" else cov.loc
        return by[column, column]

    def t_test(self, r_matrix: object, cov_p: object = None, use_t: bool | None = None) -> ContrastResults:
        """Test each linear hypothesis, such as ``"log_deg = recip"``, as statsmodels does."""
        finite, constraint, cov_p = self._finite_part(r_matrix, cov_p)
        return finite.t_test(constraint, cov_p=cov_p, use_t=use_t)

    def wald_test(
        self, r_matrix: object, cov_p: object = None, scalar: bool = True, **options: object
    ) -> ContrastResults:
        """Test linear hypotheses jointly, as statsmodels does."""
        finite, constraint, cov_p = self._finite_part(r_matrix, cov_p)
        return finite.wald_test(constraint, cov_p=cov_p, scalar=scalar, **options)

    def _names_by_term(self) -> dict[str, list[str]]:
        """List the parameters of each term."""
        return {str(name): [name] for name in self.params.index}

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, object]] | None = None,
        combine_terms: Sequence[str] | None = None,
        scalar: bool = True,
    ) -> WaldTestResults:
        """Test for each term that all of its coefficients are 0.

        Parameters
        ----------
        skip_single : bool
            Whether to leave out the terms that have one coefficient.
        extra_constraints : list of (str, hypothesis), optional
            More rows, each with its label and a hypothesis for `wald_test`.
        combine_terms : list of str, optional
            Each gives a row that tests all terms whose names contain it.
        scalar : bool
            As in `wald_test`.

        Returns
        -------
        WaldTestResults
            Its ``table`` has ``statistic``, ``pvalue`` and ``df_constraint``. The first two are NaN for a term
            without finite estimates.
        """
        terms = {term: self.params.index.isin(names) for term, names in self._names_by_term().items()}
        tested = [(term, own) for term, own in terms.items() if own.sum() > (1 if skip_single else 0)]
        for part in combine_terms or ():
            if not (matches := [own for term, own in terms.items() if part in term]):
                raise unknown_name("term", part, terms)
            tested.append((part, np.any(matches, axis=0)))

        def row(hypothesis: object) -> tuple[float, float, int]:
            test = self.wald_test(hypothesis, scalar=scalar)
            df = test.df_num if self.use_t else test.df_denom
            return test.statistic, test.pvalue if not scalar else float(test.pvalue), int(df)

        usable, identity = np.isfinite(self.tvalues).to_numpy(), np.eye(len(self.params))
        rows = [row(identity[own]) if usable[own].all() else (np.nan, np.nan, own.sum()) for _, own in tested]
        rows += [row(hypothesis) for _, hypothesis in extra_constraints or ()]
        labels = [label for label, _ in [*tested, *(extra_constraints or ())]]
        table = pd.DataFrame(rows, labels, ["statistic", "pvalue", "df_constraint"])
        return WaldTestResults(
            None,
            "F" if self.use_t else "chi2",
            None,
            table=table.assign(df_denom=self.df_inference) if self.use_t else table,
        )

    def _level_codings(self) -> dict[str, pd.DataFrame]:
        """Return, for each term that is one categorical factor, its levels by its parameters."""
        return {}

    def t_test_pairwise(
        self,
        term_name: str,
        method: str | list[str] = "hs",
        alpha: float = 0.05,
        factor_labels: Sequence[str] | None = None,
    ) -> MultiCompResult:
        """Test the difference between every two levels of a categorical term, as statsmodels does.

        The ``result_frame`` has p-values that are corrected by `method`, one of statsmodels' ``multipletests``.
        """
        if term_name not in (codings := self._level_codings()):
            raise unknown_name("categorical term", term_name, codings)
        coding = codings[term_name]
        if factor_labels is not None:
            coding = coding.set_axis(factor_labels)
        rows = coding.reindex(columns=self.params.index, fill_value=0).to_numpy(float)
        pairs = list(itertools.combinations(range(len(rows)), 2))
        contrasts = np.array([rows[second] - rows[first] for first, second in pairs])
        labels = [f"{coding.index[second]}-{coding.index[first]}" for first, second in pairs]
        frame = t_test_multi(self, contrasts, method=method, alpha=alpha, contrast_names=labels)
        return MultiCompResult(
            result_frame=frame,
            contrasts=contrasts,
            term=term_name,
            contrast_labels=labels,
            term_encoding_matrix=coding.to_numpy(),
        )

    def _finite_part(
        self, hypothesis: object, cov_p: object
    ) -> tuple[Any, tuple[np.ndarray, np.ndarray], np.ndarray | None]:
        """Leave out the estimates without errors, which would turn every test into NaN."""
        names = [str(name) for name in self.params.index]
        try:
            constraint = DesignInfo(names).linear_constraint(hypothesis)
        except PatsyError as error:
            raise ValueError(f"{error}\nThe parameters are {listing(names, 30)}.") from None
        usable = (np.isfinite(self.params) & np.isfinite(self.bse)).to_numpy()
        if (untestable := constraint.coefs.any(axis=0) & ~usable).any():
            raise ValueError(
                f"{listing(self.params.index[untestable])} has no finite estimate and error to test. "
                "Compare likelihoods with and without it."
            )
        kept = np.ix_(usable, usable)
        labels = [name for name, keep in zip(names, usable, strict=True) if keep]
        model = SimpleNamespace(data=SimpleNamespace(cov_names=labels, param_names=labels))
        finite = LikelihoodModelResults(
            model, self.params.to_numpy()[usable], self.normalized_cov_params.to_numpy()[kept]
        )
        finite.df_resid, finite.use_t = self.df_inference or self.df_resid, self.use_t
        restriction = (constraint.coefs[:, usable], constraint.constants)
        return finite, restriction, None if cov_p is None else np.asarray(cov_p)[kept]

    def _data_identity(self) -> Hashable:
        """Return a value that is equal for two fits just if their likelihoods are of the same observations."""
        return None

    def _lr_obstacle(self) -> str | None:
        """Say why this fit can be on neither side of a likelihood ratio test, and what to do instead."""
        return None

    def _contains(self, restricted: "Results") -> bool:
        """Tell whether `restricted`, a fit to the same data, is this model with some parameters fixed."""
        return bool(restricted.params.index.isin(self.params.index).all())

    def _check_comparable(self, other: "Results") -> None:
        """Raise unless the two log-likelihoods are of the same data."""
        if self.nobs != other.nobs:
            raise ValueError(
                f"The fits have {self.nobs:,} and {other.nobs:,} observations, so their likelihoods "
                "cannot be compared. Fit both to the same data."
            )
        if self._data_identity() != other._data_identity():  # noqa: SLF001 (a hook of its own class)
            raise ValueError(
                "The fits are of different data, so their likelihoods cannot be compared. Fit both to the same."
            )

    def compare_lr_test(self, restricted: "Results") -> tuple[float, float, int]:
        """Test this model against one nested in it.

        Parameters
        ----------
        restricted : results
            A fit to the same data, of this model with some parameters or combinations of them fixed.

        Returns
        -------
        statistic, pvalue, df
            The likelihood ratio statistic, its chi-squared p-value and its degrees of freedom.

        Raises
        ------
        ValueError
            Where the statistic has no chi-squared distribution, as for models that are not nested.
        """
        if not isinstance(restricted, Results):
            raise ValueError(f"restricted must be the results of a fit(), not a {type(restricted).__name__}.")
        if obstacle := self._lr_obstacle() or restricted._lr_obstacle():  # noqa: SLF001 (its own hook)
            raise ValueError(obstacle)
        self._check_comparable(restricted)
        if not (self.converged and restricted.converged):
            raise ValueError("A likelihood ratio compares two maxima, and one of the fits did not converge.")
        df = self.df_model - restricted.df_model
        if df <= 0:
            raise ValueError(
                "A nested model must have fewer parameters: call this on the larger one. Compare models that "
                "are not nested by their aic or bic."
            )
        if not self._contains(restricted):
            raise ValueError(
                "The smaller model is not nested in the larger one, so their likelihood ratio has no "
                "chi-squared distribution. Add its terms to the larger one, or compare their aic or bic."
            )
        statistic = 2 * (self.llf - restricted.llf)
        if not np.isfinite(statistic):
            raise ValueError("One of the fits has no log-likelihood. Use wald_test.")
        return statistic, float(stats.chi2.sf(statistic, df)), df

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the summary's table of estimates."""
        bounds = self.conf_int(alpha)
        z = "t" if self.use_t else "z"
        columns = {"coef": self.params, "std err": self.bse, z: self.tvalues, f"P>|{z}|": self.pvalues}
        return pd.DataFrame({**columns, f"[{alpha / 2:g}": bounds[0], f"{1 - alpha / 2:g}]": bounds[1]})

    def _facts(self) -> list[tuple[str, str]]:
        """List the labelled facts at the head of the summary."""
        return [
            ("No. observations", f"{self.nobs:,.10g}"),
            ("Converged", str(self.converged)),
            ("Covariance type", self.cov_type),
            ("Log-likelihood", f"{self.llf:,.2f}"),
            ("AIC", f"{self.aic:,.2f}"),
            ("BIC", f"{self.bic:,.2f}"),
        ]

    def _frames(self, alpha: float) -> list[pd.DataFrame]:
        """List the tables of the summary."""
        return [self.summary_frame(alpha)]

    def _notes(self) -> list[str]:
        """List the sentences at the foot of the summary."""
        return self.notes if self.converged else [NOT_CONVERGED, *self.notes]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self.params)} parameters; see summary()>"

    def _repr_html_(self) -> str:
        """Show the estimates in a notebook, without the facts of `summary`, which can take time to compute."""
        table = self.summary_frame().to_html(max_rows=60, float_format=format_number, border=0)
        notes = self.notes if self.converged else [NOT_CONVERGED, *self.notes]
        return f"<b>{self.title}</b>{table}" + "".join(f"<p>{html.escape(note)}</p>" for note in notes)

    def plot_params(self, alpha: float = 0.05, ax: "Axes | None" = None) -> "Figure":
        """Plot the finite estimates with their intervals of level ``1 - alpha``."""
        params = self.params[np.isfinite(self.params)]
        bounds = self.conf_int(alpha).loc[params.index]
        figure, ax = axes_for(ax, figsize=(6, 1.2 + 0.3 * len(params)))
        rows = np.arange(len(params))
        ax.axvline(0, color="0.7", linewidth=1)
        ax.hlines(rows, bounds[0], bounds[1])
        ax.plot(params, rows, "o", markersize=4)
        ax.set_yticks(rows, params.index, parse_math=False)
        ax.set_ylim(len(params) - 0.5, -0.5)
        ax.set_xlabel(f"Estimate and {1 - alpha:.0%} interval")
        return figure

    def _state(self) -> SavedState:
        """Return the keyword arguments that `_from_state` makes these results from."""
        return {
            "model": self.model,
            "params": self.params,
            "cov": self.normalized_cov_params.to_numpy(),
            "nobs": self.nobs,
            "llf": self._llf,
            "converged": self.converged,
            "cov_type": self.cov_type,
            "notes": self.notes,
        }

    def warn_unless_converged(self) -> Self:
        """Give statsmodels' warning if the fit did not converge."""
        if not self.converged:
            warn(NOT_CONVERGED, ConvergenceWarning)
        return self


NOT_CONVERGED = "The fit did not converge, so these estimates are not reliable."
