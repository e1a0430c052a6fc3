"""The methods of results that check a fit."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from ...base.random import Seed
from ...base.threads import takes_n_jobs
from ..data.source import PerChoice
from ..fitted import Fitted

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from ...base.gof import GoodnessOfFit
    from ...events.log import EventLog
    from ..stability import Stability


class Checks:
    """Diagnostics, simulation and plots of a fitted choice model."""

    fitted: Fitted

    def stability(
        self,
        sizes: Sequence[int] = (12, 24, 48, 96),
        alpha: float = 0.05,
        seed: Seed = None,
        n_jobs: int | None = None,
    ) -> "Stability":
        """Refit under several sampling designs, and test whether the estimates move more than noise allows.

        Every design is consistent if the model is right, and not otherwise. Each sample's likelihood ratio
        tests the estimates from all alternatives, and Bonferroni's rule joins the tests.

        Parameters
        ----------
        sizes : list of int
            Each size s gives a uniform design of s rows, and a stratified one with s/3 (at least 2) from each
            stratum. The strata are the model's own or, on a log, the localities.
        alpha : float
            The most that a correct model's chance of being called unstable may be.
        seed : int, optional
            Fixes the samples.
        n_jobs : int, optional
            The number of threads.

        Returns
        -------
        Stability
            With ``stable``, ``table``, ``summary()`` and ``plot()``.
        """
        if self.fitted.record.restriction is not None:
            raise ValueError(
                "stability() repeats the plain fit(), so it takes no fit with constraints or a penalty."
            )
        from ..stability import check_stability

        return check_stability(self.fitted, sizes, alpha, seed, n_jobs)

    def effect(self, name: str, reference: float | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """Sum the terms that depend on one variable alone, over the values that it was chosen with.

        Parameters
        ----------
        name : str
            A numeric variable. On a log, ``"received"`` also covers ``log_received`` and ``has_received``.
            Interactions with other variables, and offsets, are left out.
        reference : float, optional
            The value at which the effect is 0. By default the smallest at which all of those terms are 0,
            as at the reference of ``each()``, and otherwise the smallest of all.
        alpha : float
            The pointwise intervals have the level ``1 - alpha``.

        Returns
        -------
        DataFrame
            The ``mode`` (where there are several), the ``value``, the ``reference``, and in units of utility
            the ``effect``, its ``std err``, ``lower`` and ``upper``. They are NaN where a term separates.
        """
        from .effects import effect_table

        return effect_table(self.fitted, name, reference, alpha)

    def plot_effect(
        self, name: str, reference: float | None = None, alpha: float = 0.05, ax: "Axes | None" = None
    ) -> "Figure":
        """Plot `effect` as a relative probability, with a curve and a band for each mode."""
        from .effects import plot_effect

        return plot_effect(self.effect(name, reference, alpha), name, ax)

    @property
    def resid_score(self) -> pd.DataFrame:
        """Each choice's score, as choices by parameters, before weighting.

        In a conditional logit it is the chosen alternative's terms less their expected values.
        """
        from .drift import score_residuals

        return score_residuals(self.fitted)

    @takes_n_jobs
    def test_constant_effects(
        self, degree: int = 1, by: PerChoice = None, *, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """Test whether each coefficient, and any of them, changes with time.

        It is the score test of a trend in the rank of the time, in the manner of R's ``cox.zph``. The test of
        one coefficient leaves the others free to change. It follows the fit's weights and `cov_type`.

        Parameters
        ----------
        degree : int
            That of the trend's polynomial. With 2 or more, it also finds an effect that rises and falls again.
        by : str or Series, optional
            What orders the choices, if not a log's time. A table needs it.
        n_jobs : int, optional
            The number of threads; by default, all cores.

        Returns
        -------
        DataFrame
            The chi-squared ``statistic``, its ``df`` and its ``pvalue``, for each parameter and for ``"(all)"``.
        """
        from .drift import constancy_test

        return constancy_test(self.fitted, degree, by)

    @takes_n_jobs
    def drift(
        self, periods: int = 8, by: PerChoice = None, alpha: float = 0.05, *, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """Estimate the coefficients in each of some periods, which hold about equally many choices.

        Parameters
        ----------
        periods : int
            Their number. Choices at one time stay together, so there may be fewer.
        by : str or Series, optional
            As in `test_constant_effects`.
        alpha : float
            The intervals have the level ``1 - alpha``. They follow the fit's weights and `cov_type`.
        n_jobs : int, optional
            The number of threads; by default, all cores.

        Returns
        -------
        DataFrame
            The ``term``, the period's ``middle`` (its median time, or a quantile of `by`), its number of
            ``choices``, and the ``coef``, ``std err``, ``lower`` and ``upper``. They are NaN where a period says
            next to nothing about a term.
        """
        from .drift import drift_table

        return drift_table(self.fitted, periods, by, alpha)

    @takes_n_jobs
    def plot_drift(
        self,
        terms: str | Sequence[str] | None = None,
        periods: int = 8,
        by: PerChoice = None,
        alpha: float = 0.05,
        ax: "Axes | Sequence[Axes] | None" = None,
        *,
        n_jobs: int | None = None,
    ) -> "Figure":
        """Plot `drift` about the estimates from all choices, with the p-values of `test_constant_effects`.

        By default it has a panel for all `terms`, or for the twelve with the smallest p-values.

        `n_jobs` is the number of threads; by default, all cores.
        """
        from .drift import plot_drift

        listed = None if terms is None else [terms] if isinstance(terms, str) else list(terms)
        return plot_drift(self.fitted, listed, periods, by, alpha, ax)

    def simulate(self, n_events: int, seed: Seed = None) -> "EventLog":
        """Continue the log from its last event, with choices drawn from the exact fitted probabilities.

        Each new event takes its other columns, and any sender that is given, from a random fitted choice, and the time
        since the previous event from a random gap of the log. With ``panel=``, each person's mode is drawn
        once, from their posterior, as are their random coefficients. With ``choose="sender"``, an event goes to
        the receiver of a random real event of its sender.

        Parameters
        ----------
        n_events : int
            The number of new events, or of messages in a log that has them.
        seed : int, optional
            Fixes them.

        Returns
        -------
        EventLog
            Its choices are the new events, and the old ones are its history.
        """
        from ..simulation.fitted import continue_log

        return continue_log(self.fitted, n_events, seed)

    def gof(self, n: int = 50, seed: Seed = None, n_jobs: int | None = None) -> "GoodnessOfFit":
        """Compare the log's degrees, repetition, reciprocity and closure with those that the fit produces.

        Each simulation keeps any given senders, the times and the events that are history only, and makes every
        fitted choice again, in order.

        Parameters
        ----------
        n : int
            The number of simulations. A p-value below 0.05 needs at least 40.
        seed : int, optional
            Fixes them.
        n_jobs : int, optional
            The number of threads. It does not change the result.

        Returns
        -------
        GoodnessOfFit
            With ``table``, ``summary()`` and ``plot()``.
        """
        from .gof import goodness_of_fit

        return goodness_of_fit(self.fitted, n, seed, n_jobs)
