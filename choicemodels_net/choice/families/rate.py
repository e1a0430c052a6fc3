"""Rates of events. Its blocks hold the likelihood, and given that an event happens it is a conditional logit."""

import numpy as np

from ...base.estimation import Estimate, Evaluate
from ..data.source import RowSource
from ..likelihood.problem import Problem
from ..likelihood.store import Batch, Store
from ..rates.block import RateBlock
from ..rates.source import RateSource
from .logit import LogitFamily

_FAR_TOO_MANY = 20  # events, where one happened


def _expected_events(batch: Batch, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    (block,) = batch.blocks
    assert isinstance(block, RateBlock)
    logit = block.at(params)
    return batch.choices, np.array([logit.log_p, logit.log_totals - logit.log_p])


class RateFamily(LogitFamily):
    """One rate for each pair or sender."""

    title = "Rate Model Results"
    reads_times, is_logit_mixture = True, False

    def origin(self, source: RowSource) -> np.ndarray:
        assert isinstance(source, RateSource)
        return np.append(source.mean_log_rate(), np.zeros(self.layout.size - 1))

    def null_information(self, store: Store, evaluate: Evaluate) -> np.ndarray:
        assert isinstance(store.source, RateSource)
        return evaluate(self.origin(store.source)).information

    def by_event(self, store: Store, params: np.ndarray) -> np.ndarray:
        """Compute each event's log-density, and the number of events that were expected up to it."""
        table = np.empty((2, len(self.data.weights)))
        for events, part in store.map(_expected_events, params):
            table[:, events] = part
        return table

    def summarize(self, problem: Problem, estimate: Estimate, cov: np.ndarray) -> tuple[float, None]:
        source, (mode,) = problem.store.source, self.modes.distinct
        assert isinstance(source, RateSource)
        origin, n = self.origin(source), self.nobs
        if mode.where is None and mode.offset is None:
            return n * (origin[0] - 1), None
        log_density, expected = self.by_event(problem.store, problem.parameters(origin)).sum(axis=1)
        return log_density + expected + n * (np.log(n / expected) - 1), None

    def unidentified(self, problem: Problem, estimate: Estimate) -> tuple[np.ndarray, list[str]]:
        source = problem.store.source
        notes: list[str] = []
        assert isinstance(source, RateSource)
        if source.data.namespace.has_recency and source.data.namespace.oldest is None:
            first = source.subset(source.order[:1]).batch(0)
            if (expected := _expected_events(first, problem.point(estimate.params))[1][1, 0]) > _FAR_TOO_MANY:
                notes.append(
                    f"The model expects {expected:,.0f} events until the first. A recency counts from the log's origin "
                    "where there was no event, so all are high just after it. Begin the period= later, or leave "
                    "origin= out of the EventLog."
                )
        return np.zeros(len(estimate.params), bool), notes
