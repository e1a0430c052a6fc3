"""The methods of results that economists ask for after a fit."""

from collections.abc import Hashable, Sequence

import pandas as pd

from ...base.threads import takes_n_jobs
from ..binding import Given
from ..fitted import Fitted
from .iia import hausman_mcfadden
from .marginal_effects import MarginalEffects
from .margins import At, Margins, Method, Question, as_names
from .welfare import Interval, logsum_table, surplus_table, willingness_to_pay


class Economics:
    """Values in money, effects on probabilities and the test of IIA. Their errors follow the fit's `cov_type`."""

    fitted: Fitted

    def wtp(self, price: str, alpha: float = 0.05, interval: Interval = "delta") -> pd.DataFrame:
        """Compute the willingness to pay for one more unit of each term: −β / β of the price.

        Parameters
        ----------
        price : str
            The term whose units are money. No other term may hold the price.
        alpha : float
            The intervals have the level ``1 - alpha``.
        interval : {"delta", "fieller"}
            The estimate plus or minus a multiple of its error, or the ratios that a Wald test accepts. Those
            hold their level when the price's coefficient is imprecise, and are unbounded if it may be 0.

        Returns
        -------
        DataFrame
            For each other term, ``wtp``, ``se``, ``lower`` and ``upper``. It is negative for what people would pay
            to avoid. With several modes, each one's terms are divided by its own price.

        References
        ----------
        Train, K. (2009). *Discrete Choice Methods with Simulation*. doi:10.1017/CBO9780511805271.
        """
        return willingness_to_pay(self.fitted, price, alpha, interval)

    @takes_n_jobs
    def logsum(
        self,
        data: Given | None = None,
        *,
        errors: bool = False,
        alpha: float = 0.05,
        n_jobs: int | None = None,
    ) -> pd.Series | pd.DataFrame:
        """Compute each choice's expected greatest utility, up to a constant.

        In a logit it is the log of the denominator. A mixture averages that over its modes, by their shares.

        Parameters
        ----------
        data : EventLog or DataFrame, optional
            As in `predict`.
        errors : bool
            Whether to return a table, with ``se`` and the ``lower`` and ``upper`` ends of an interval.
        alpha : float
            That interval has the level ``1 - alpha``.
        n_jobs : int, optional
            The number of threads; by default, all cores.
        """
        table = logsum_table(self.fitted, data, errors, alpha)
        return table if errors else table["logsum"]

    @takes_n_jobs
    def surplus_change(
        self,
        new: Given,
        price: str,
        *,
        old: Given | None = None,
        errors: bool = False,
        mean: bool = False,
        alpha: float = 0.05,
        n_jobs: int | None = None,
    ) -> pd.Series | pd.DataFrame:
        """Compute what a change of the alternatives is worth to each chooser, in units of the price.

        It is the change of the logsum over minus the price's coefficient, within each mode or class.

        Parameters
        ----------
        new : EventLog or DataFrame
            The same choices after the change. Alternatives may be added or removed.
        price : str
            As in `wtp`. Its coefficient must be negative.
        old : EventLog or DataFrame, optional
            The choices before the change; by default, the model's.
        errors, alpha
            As in `logsum`.
        mean : bool
            Whether to return the table of one row for the mean over the choices, under the fit's weights.
        n_jobs : int, optional
            The number of threads; by default, all cores.

        References
        ----------
        Train, K. (2009). *Discrete Choice Methods with Simulation*. doi:10.1017/CBO9780511805271.
        """
        table = surplus_table(self.fitted, new, price, old, errors, mean, alpha)
        return table if errors or mean else table["surplus_change"]

    @takes_n_jobs
    def get_margeff(
        self,
        at: At = "overall",
        method: Method = "dydx",
        *,
        variables: str | Sequence[str] | None = None,
        by: str | None = None,
        dummy: bool = False,
        n_jobs: int | None = None,
    ) -> MarginalEffects:
        """Compute the slopes of `predict` in each variable, through all of its transforms and interactions.

        Without `by`, one alternative changes: each of a table's in turn, and on a log the chosen one. The "own"
        effect is on its probability, and the "cross" effect on that of each other alternative.

        Parameters
        ----------
        at : {"overall", "mean"}
            The mean of the effects under the fit's weights or, with `by` on a table, the effects in one choice
            among the means of each kind of alternative, as in mlogit.
        method : {"dydx", "eyex", "dyex", "eydx"}
            As in statsmodels: an "e" takes the log of the probability, y, or of the variable, x.
        variables : str or list of str, optional
            By default, all that are numbers. Those that describe the chooser need `by`.
        by : str, optional
            A name or an expression that says what kind each alternative is. All alternatives of one kind then
            change together, and the effect is on the mean probability of those of each kind.
        dummy : bool
            Whether a variable that is 0 or 1 gets the change from 0 to 1 in place of its slope.
        n_jobs : int, optional
            The number of threads; by default, all cores.
        """
        margins = Margins(self.fitted, Question(method, at, by, dummy))
        table = margins.table(margins.variables() if variables is None else as_names(variables), method, 0.05)
        return MarginalEffects(table, method, at, self.fitted.record.df_inference)

    @takes_n_jobs
    def elasticities(
        self,
        variable: str,
        by: str | None = None,
        at: At = "overall",
        alpha: float = 0.05,
        *,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """Compute by what percentage the shares of the alternatives change when a variable rises by 1%.

        These are elasticities of the predicted shares, in which each choice counts by its probability.
        ``get_margeff(method="eyex")`` gives the plain mean of the choices' own elasticities.

        Parameters
        ----------
        variable : str
            A variable of the formula. On a log, a count such as ``deg`` also moves its ``log_`` form.
        by, at
            As in `get_margeff`.
        alpha : float
            The intervals have the level ``1 - alpha``.
        n_jobs : int, optional
            The number of threads; by default, all cores.

        Returns
        -------
        DataFrame
            ``elasticity``, ``se``, ``lower`` and ``upper``, by the kind that is ``changed`` and the kind that is
            ``responding``, or without `by` for "own" and "cross". ``["elasticity"].unstack()`` makes the matrix.
        """
        margins = Margins(self.fitted, Question("eyex", at, by, of_shares=True))
        return margins.table([variable], "elasticity", alpha).droplevel("variable")

    @takes_n_jobs
    def test_iia(
        self,
        drop: Hashable | Sequence[Hashable],
        by: str | None = None,
        sandwich: bool = False,
        *,
        n_jobs: int | None = None,
    ) -> pd.Series:
        """Test that the coefficients stay the same when some alternatives, and the choices of them, are left out.

        Parameters
        ----------
        drop : str, label or list of labels
            An expression that is true for those alternatives, such as ``"alt == 'train'"``, or their labels.
        by : str, optional
            The column that holds the labels. By default, the formula's one category that has them.
        sandwich : bool
            Whether to take the variance of the difference from both fits' scores, and not as the difference of
            their variances. That is always done with robust errors, and where the statistic would be negative.
        n_jobs : int, optional
            The number of threads; by default, all cores.

        Returns
        -------
        Series
            The chi-squared ``statistic``, its ``df`` and its ``pvalue``. The Series is named "classical" or "sandwich".

        References
        ----------
        Hausman, J. and McFadden, D. (1984). Specification tests for the multinomial logit model.
        """
        return hausman_mcfadden(self.fitted, drop, by, sandwich)
