"""The model of when events happen."""

from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from ..base.blas import single_threaded_blas
from ..base.random import Seed, resolve_seed
from ..base.threads import takes_n_jobs
from ..events.log import EventLog
from ..formula.design import Formula
from ..formula.formulaic_adapter import keeps_intercept
from ..sampling.designs import Auto, SamplingOption
from .families.rate import RateFamily
from .likelihood.store import Budget, Store
from .mode import Mode
from .model import ChoiceModel
from .rates.data import Period
from .rates.namespace import INTERCEPT
from .results import ChoiceResults
from .spec import Spec

if TYPE_CHECKING:
    from ..base.gof import GoodnessOfFit


class RateResults(ChoiceResults):
    """The fit of a `RateModel`.

    `llnull` is the log-likelihood with the intercept alone. `predict` gives the probability of each event's pair, or
    sender, given that an event happened at its time.
    """

    @property
    def prsquared(self) -> float:
        """NaN, since the log of a density depends on the unit of time."""
        return np.nan

    @takes_n_jobs
    def waiting_times(self, log: EventLog | None = None, *, n_jobs: int | None = None) -> pd.DataFrame:
        """Compare the time before each event with what the model expects.

        Parameters
        ----------
        log : EventLog, optional
            The events to score, from their first time to their last; by default, the model's.
        n_jobs : int, optional
            The number of threads; by default, all cores.

        Returns
        -------
        DataFrame
            For each event, the number of events that the model ``expected`` since the previous one, and its
            ``log_density``, which sums to the log-likelihood. Under the model, the former are independent and
            exponential with mean 1. Tied events share theirs, and the last also has the rest of the period.
        """
        bound, family = self.fitted.bound, self.fitted.bound.family
        assert isinstance(family, RateFamily)
        data, source = bound.data, bound.source
        with single_threaded_blas():
            if log is not None:
                data, modes = bound.on(log)
                automatic = modes.map(lambda mode: mode.with_sampling(Auto()))
                source = data.source(automatic, bound.spec.seed, bound.spec.effort)
            log_density, expected = replace(family, data=data).by_event(
                Store(source, Budget(0)), self.fitted.point
            )
        return pd.DataFrame({"expected": expected, "log_density": log_density}, index=data.labels)

    @takes_n_jobs
    def surprise(
        self, log: EventLog | pd.DataFrame | None = None, *, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """Measure how unexpected each event's pair, or sender, and its time are.

        Parameters
        ----------
        log : EventLog, optional
            The events to score; by default, the model's.
        n_jobs : int, optional
            The number of threads; by default, all cores.

        Returns
        -------
        DataFrame
            The columns of `ChoiceResults.surprise`, given the event's time, and those of `waiting_times`.
        """
        return pd.concat([super().surprise(log), self.waiting_times(log)], axis=1)

    def simulate(self, n_events: int, seed: Seed = None) -> EventLog:
        """Continue the log from the end of its period, with events and times drawn exactly from the fitted rates.

        Only modelled events happen, each with the other columns of a random fitted one. With ``choose="sender"``, an
        event goes to the receiver of a random real event of its sender. Every event costs work for all pairs.

        Parameters
        ----------
        n_events : int
            The number of new events.
        seed : int, optional
            Fixes them.

        Returns
        -------
        EventLog
            Its choices are the new events, and the old ones are its history.
        """
        from .simulation.timed import continue_in_time

        return continue_in_time(self.fitted, n_events, seed)

    def gof(self, n: int = 50, seed: Seed = None, n_jobs: int | None = None) -> "GoodnessOfFit":
        """Compare the log's structure, waiting times and number of events with those that the fit produces.

        Each simulation keeps the events that are history only, and draws all others of the period anew. It runs on
        one thread. The arguments and the result are those of `ChoiceResults.gof`.
        """
        from .post.gof import goodness_of_rates

        return goodness_of_rates(self.fitted, n, seed)

    def _scores_of(self, scores: pd.DataFrame) -> dict[str, float]:
        return {"llf_per_event": scores["log_density"].mean(), **super()._scores_of(scores)}

    def _facts(self) -> list[tuple[str, str]]:
        facts = [fact for fact in super()._facts() if fact[0] != "Pseudo R-squ."]
        return [("No. events" if name == "No. choices" else name, value) for name, value in facts]


class RateModel(ChoiceModel[RateResults]):
    """The relational event model in exact time: each pair, or sender, acts at the rate exp(Intercept + utility).

    The likelihood integrates the rates over the whole period, through every expiry, change, entry and exit, and
    while features fade. Tied events do not see each other, and share the time since the previous ones. A recency
    is never read at an age below the shortest gap in the log. Where there was no such event, it has one constant age:
    the time from the start of the log, or of the period if that is earlier, to the period's end. If the log has an
    ``origin``, it counts from there instead.

    Times that are rounded, such as whole seconds or dates without a time of day, make steps in which the rates are
    constant. That is so if the log has at least 20 events, nearly all gaps between them are multiples of one step, and
    the shortest is at most three steps. The summary then says so. All other times are taken as exact.

    Parameters
    ----------
    formula : str
        The utility, such as ``"chosen ~ sender.log_sent + has_repeat"``. Terms of ``event.time``, such as
        ``C(event.time.dt.hour)``, make a baseline that varies. Rates are per unit of time, and per second for dates.
    data : EventLog
        The log. Events that are not selected are history only.
    choose : {"pair", "sender"}
        Who has a rate. For pairs, plain names describe the receiver or the pair, and ``sender.x`` the sender.
    period : (time, time), optional
        The start and the end of the observation. Every selected event in it counts. By default it runs from the
        first selected time, whose events are history only, to the last.
    where : str, optional
        An expression that is true for the pairs, or senders, that are at risk.
    offset : str, optional
        An expression that is added to the log of the rate.
    sampling : {"auto", "exact", "adaptive"} or Adaptive
        "auto" is exact wherever that is affordable, and otherwise draws pairs and checks the result.
    seed : int, optional
        Fixes the draws.

    References
    ----------
    Butts, C. T. (2008). A relational event framework for social action. Sociological Methodology 38.

    Examples
    --------
    >>> import pandas as pd
    >>> import choicemodels_net as cmn
    >>> events = pd.DataFrame({"sender": [1, 2, 1], "receiver": [2, 1, 2], "time": [1, 2, 4]})
    >>> model = cmn.RateModel("chosen ~ 1", cmn.EventLog(events, available="all"), period=(0, 6))
    >>> round(float(model.fit().params["Intercept"]), 3)  # 3 events among 2 pairs in 6 units of time
    -1.386
    """

    family, results_class = RateFamily, RateResults

    def __init__(
        self,
        formula: str,
        data: EventLog,
        *,
        choose: Literal["pair", "sender"] = "pair",
        period: Period | None = None,
        where: str | None = None,
        offset: str | None = None,
        sampling: SamplingOption = "auto",
        seed: Seed = None,
    ) -> None:
        if not isinstance(data, EventLog):
            raise ValueError(f"A RateModel needs the times of an EventLog, not a {type(data).__name__}.")
        outcome, utility = Formula(formula).text.split("~", 1)
        if not keeps_intercept(f"{outcome}~ 1 +{utility}"):
            raise ValueError(
                "A RateModel always has an intercept, which sets the unit of time. Remove the 0 or the -1."
            )
        modes = {"": Mode(f"{outcome}~ {INTERCEPT} +{utility}", None, sampling, None, offset)}
        super().__init__(
            Spec(self.family, modes, resolve_seed(seed), choose=choose, where=where, period=period), data
        )

    @property
    def formula(self) -> str:
        """The formula as it was given."""
        return self.bound.spec.modes[""].formula.replace(f"~ {INTERCEPT} +", "~", 1)
