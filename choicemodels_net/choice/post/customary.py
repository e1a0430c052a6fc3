"""The names that users of statsmodels' ``Logit`` reach for."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ...base.threads import takes_n_jobs
from ..binding import Given
from ..families.logit import LogitFamily
from ..fitted import Fitted
from ..fitting import FitOptions, fit
from ..mode import Mode
from .choice_sets import ChoiceSets
from .predictions import Prediction, outcomes, prediction, utilities
from .uses import Uses


class Customary(Uses):
    """Fitted values and residuals, on the index of `predict`: a table's rows, or a log's chosen alternatives."""

    fitted: Fitted
    llf: float

    @takes_n_jobs
    def get_prediction(self, data: Given | None = None, *, n_jobs: int | None = None) -> Prediction:
        """Compute the probabilities of `predict` with their standard errors and intervals.

        `n_jobs` is the number of threads; by default, all cores.
        """
        return prediction(self.fitted, data)

    @property
    def fittedvalues(self) -> pd.Series:
        """The linear predictor with its offset, as in statsmodels' ``Logit``. `predict` has the probabilities."""
        return utilities(self.fitted)

    @property
    def resid_response(self) -> pd.Series:
        """The outcome, 1 or 0, less its probability."""
        return (outcomes(self.fitted) - self.predict()).rename("residual")

    resid_generalized = resid_response

    @property
    def resid_pearson(self) -> pd.Series:
        """`resid_response` over its standard deviation. It is NaN where the outcome is certain."""
        p = self.predict()
        return ((outcomes(self.fitted) - p) / np.sqrt((p * (1 - p)).where((p > 0) & (p < 1)))).rename(
            "residual"
        )

    @property
    def resid_dev(self) -> pd.Series:
        """For each choice, the root of -2 times the log-probability of what was chosen."""
        if self.fitted.bound.family.reads_times:
            raise ValueError("A rate's likelihood is a density, so it has no deviance. Use waiting_times().")
        return np.sqrt(-2 * np.log(self.surprise()["probability"].clip(1e-300, 1))).rename("residual")

    def null_of_constants(self, by: str, availability: bool = True) -> pd.Series:
        """Compare the fit with a model that has only a constant for each kind of alternative.

        Parameters
        ----------
        by : str
            The column or the expression that says what kind each alternative is.
        availability : bool
            Whether that model is fitted to the real choice sets. If not, each kind has its share of all choices,
            on offer or not, which is the null that mlogit reports. The two agree if all sets are alike.

        Returns
        -------
        Series
            Its log-likelihood ``llnull``, McFadden's ``prsquared`` against it, and ``llr``, twice the gain.
        """
        bound = self.fitted.bound
        if self.fitted.record.sample is not None or not bound.family.picks_one or bound.family.reads_times:
            raise ValueError("null_of_constants() is for an exact fit to choices of one alternative.")
        sets = ChoiceSets.of(self.fitted, None, [by], has_outcome=True)
        weights, (kind,) = sets.weights_in(self.fitted), sets.extras
        if availability:
            text, is_name = bound.modes.distinct[0].formula.outcome
            outcome, name = (
                f"`{text}`" if is_name else text,
                f"Q({by!r})" if kind.is_plain and not by.isidentifier() else by,
            )
            modes = {"": Mode(f"{outcome} ~ C({name})", sampling="exact")}
            spec = replace(bound.spec, family=LogitFamily, modes=modes, panel=None, nests=None, options=None)
            null = bound.respecified(spec)
            if len(null.data.weights) != len(bound.data.weights):
                raise ValueError(
                    "The fit dropped choices with missing values. Leave them out of the data first."
                )
            llnull = fit(null, FitOptions()).llf
        else:
            parts = sets.map(
                lambda whole, own: pd.Series(
                    weights[own], np.asarray(whole.by_row(kind(whole.columns)))[whole.starts[:-1]]
                ),
                "Counting",
            )
            counts = pd.concat(parts).groupby(level=0).sum().loc[lambda counts: counts > 0]
            llnull = counts @ np.log(counts / counts.sum())
        return pd.Series(
            {"llnull": llnull, "prsquared": 1 - self.llf / llnull, "llr": 2 * (self.llf - llnull)}
        )
