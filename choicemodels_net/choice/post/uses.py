"""The methods of results that put a fit to use."""

import pandas as pd

from ...base.aliases import Time
from ...base.threads import takes_n_jobs
from ...events.log import EventLog
from ..fitted import Fitted
from .scoring import chosen_probabilities, score_choices, score_rows


class Uses:
    """Predictions of a fitted choice model.

    They are over the full choice set, whatever design the fit used, and see only strictly earlier events.
    A mixture predicts with its shares, not with what a person's other choices say about their mode.
    """

    fitted: Fitted

    @takes_n_jobs
    def predict(self, data: EventLog | pd.DataFrame | None = None, *, n_jobs: int | None = None) -> pd.Series:
        """Compute choice probabilities.

        Parameters
        ----------
        data : EventLog or DataFrame, optional
            Data of the same kind as the model's, which is the default. A table needs no outcome, and a log
            may have nodes that the fit never saw. A log's features come from its own events alone, so give
            it the earlier ones too, and narrow it with ``select(start=...)``. It takes the fit's `available`,
            `bipartite` and `origin`, unless it was given its own.
        n_jobs : int, optional
            The number of threads; by default, all cores.

        Returns
        -------
        Series
            For a table, the probability of each row, on the table's index. For a log, that of each chosen
            alternative, on the index of the events.
        """
        if isinstance(self.fitted.bound.given, EventLog):
            return chosen_probabilities(self.fitted, data)
        return score_rows(self.fitted, data)

    @takes_n_jobs
    def surprise(
        self, log: EventLog | pd.DataFrame | None = None, *, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """Measure how unexpected each choice is.

        Parameters
        ----------
        log : EventLog or DataFrame, optional
            The choices to score; by default, the model's.
        n_jobs : int, optional
            The number of threads; by default, all cores.

        Returns
        -------
        DataFrame
            For each choice, the ``probability`` of the chosen alternative, its ``rank`` among all (ties
            share their mean rank) and the ``surprise``, −log probability.
        """
        return score_choices(self.fitted, log)

    @takes_n_jobs
    def evaluate(self, log: EventLog | pd.DataFrame | None = None, *, n_jobs: int | None = None) -> pd.Series:
        """Score the model's predictions of some choices, each of which counts once.

        Parameters
        ----------
        log : EventLog or DataFrame, optional
            The choices, such as ``log.select(start=...)`` for those after the ones that were fitted.
        n_jobs : int, optional
            The number of threads; by default, all cores.

        Returns
        -------
        Series
            ``llf_per_choice``, the mean reciprocal rank ``mrr``, and the shares of choices with a rank of
            at most 1, 10 and 100: ``hits@1``, ``hits@10`` and ``hits@100``.
        """
        return pd.Series(self._scores_of(self.surprise(log)))

    def _scores_of(self, scores: pd.DataFrame) -> dict[str, float]:
        hits = {f"hits@{k}": (scores["rank"].dropna() <= k).mean() for k in (1, 10, 100)}
        return {"llf_per_choice": -scores["surprise"].mean(), "mrr": (1 / scores["rank"]).mean(), **hits}

    @takes_n_jobs
    def recommend(
        self,
        senders: object,
        k: int = 10,
        new_only: bool = False,
        *,
        log: EventLog | None = None,
        time: Time | None = None,
        event: dict[str, object] | None = None,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """List each sender's likeliest next receivers.

        Parameters
        ----------
        senders : id or list of ids
            Whom to recommend to.
        k : int
            The length of each list.
        new_only : bool
            Whether to leave out nodes that the sender has sent to. Probabilities stay those among all.
        log : EventLog, optional
            The history; by default, all of the model's log, whatever was selected from it.
        time : time, optional
            The moment of the choice. By default, one mean gap between events after the log's last.
        event : dict, optional
            The values of the ``event.`` columns that the formula uses.
        n_jobs : int, optional
            The number of threads; by default, all cores.

        Returns
        -------
        DataFrame
            The columns ``sender``, ``receiver``, ``probability`` and ``rank``. Equally likely nodes get
            consecutive ranks.
        """
        from .recommend import recommend

        return recommend(self.fitted, senders, k, new_only, log, time, event or {})
