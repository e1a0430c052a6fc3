"""The batches of a rate model, and the check of its integral."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from ...base.estimation import pilot_start
from ...base.newton import Derivatives
from ...events.columns import LogColumns
from ...events.stream import ranges
from ...events.variables import Query
from ...sampling.collapse import cut
from ...sampling.pair_sampler import PairSample, PairSampler
from ...sampling.proposals import Lookup
from ...sampling.walks import ModeRows
from ..data.log_source import LogChoices
from ..data.self_check import passes_audits
from ..data.source import PILOT_SHARE, Modes, RowSource
from ..data.tuning import noise_shortfall
from ..likelihood.block import Block
from ..likelihood.row_block import RowBlock
from ..likelihood.row_job import RowJob
from ..likelihood.store import Batch
from ..mode import BoundMode
from ..pairs.drawn import PILOT_CHOICES, PILOT_DRAWS, PairAudit, tune_pairs
from ..pairs.engines import DrawEngine
from ..pairs.source import describe, pilot_rows, plan_engines
from .block import DrawnRateBlock, RateBlock
from .namespace import RateNamespace
from .timing import Intervals, Moments

# The integral's relative error that counts as none, and the error in standard errors that is good enough where it
# is drawn, or where finer rules gain little because a term is not smooth.
EXACT_WITHIN, NEAR_ENOUGH = 1e-6, 0.02
NEAR_FROM_EFFORT, MOST_EFFORT = 16, 1_024
MOST_NOISE = 0.25  # standard errors
_CHECKED_INTERVALS, _LONGEST_INTERVALS = 5_000, 500
_CERTAIN_ONE_IN = 50  # of a pilot's events, for each of two reasons
_EARLY_SHARE, _EARLY_EVENTS = 0.2, 10  # of the draws, for the time until so many events
_EPOCHS = 40  # in each of which a pilot gives the total rate
_NEIGHBOURS = 200  # events on either side, which give the local rate


class Events(LogChoices, Protocol):
    """What a source needs of a rate model's data."""

    namespace: RateNamespace

    @property
    def intervals(self) -> Intervals: ...


class RateSource(RowSource):
    """Batches of events, each with the moments since the previous one. Tied events share theirs equally."""

    data: Events
    needs_short_steps = True

    def __init__(self, data: Events, modes: Modes, seed: int, effort: int) -> None:
        super().__init__(data, modes, seed)
        self._effort, self._fineness = effort, round(effort**0.5)
        self.order, self._weights = np.arange(len(data.choices)), data.weights
        self._place(is_rough=False)

        def tune(number: int, mode: BoundMode) -> PairSampler:
            self._place(is_rough=True)
            step, typical = -(-len(self.order) // PILOT_CHOICES), data.choices.take([len(self.order) // 2])
            first = _RatePilot(self._every(step), mode)
            block = first.draw(PairSampler.untuned(data.namespace, mode.request(), typical, PILOT_DRAWS))[1]
            assert isinstance(block, RateBlock)
            self._follow(block, first.fit(block, None))
            pilot = _RatePilot(self._every(step), mode)
            return tune_pairs(data.namespace, mode, data.choices, pilot)

        self.modes, (self.engine,) = plan_engines(data, modes, self._moments, tune, seed, effort)
        self._is_drawn = isinstance(self.engine, DrawEngine)

    def _place(self, is_rough: bool) -> None:
        """Place the moments at which anyone is at risk, and find each event's."""
        events, intervals = self.data.choices, self.data.intervals
        placed, ticks = intervals.moments(self._fineness, is_rough=is_rough), events.ticks.astype(float)
        times, first, tie = np.unique(ticks, return_index=True, return_inverse=True)
        following = np.searchsorted(
            times[:-1], intervals.edges[placed.interval + 1]
        )  # the last gets what follows it
        moments = self.data.namespace.risk_set.with_any_chosen(
            events.take(first[following]).but(ticks=placed.ticks)
        )
        kept = moments.chosen >= 0
        self._moments, self._exposure, following = moments.take(kept), placed.exposure[kept], following[kept]
        starts, n_tied = np.searchsorted(following, np.arange(len(times) + 1)), np.bincount(tie)
        self._first, self._count, self._n_tied = starts[tie], np.diff(starts)[tie], n_tied[tie]
        # Draws go half to the events' moments equally, and half to where the local rate expects events.
        near = [np.clip(first[following] + side * _NEIGHBOURS, 0, len(ticks) - 1) for side in (-1, 1)]
        span = np.maximum(ticks[near[1]] - ticks[near[0]], 1e-300) * intervals.unit
        expected = np.minimum(self._exposure * (near[1] - near[0]), _NEIGHBOURS * span) / span
        self._shares = (expected + n_tied[following] / np.diff(starts)[following]) / 2
        self._shares += _EARLY_SHARE * len(events) * self._just_after_origin()

    def _follow(self, pilot: RateBlock, params: np.ndarray) -> None:
        """Move half of the draws to where a pilot expects events. A model may expect most of them in a quiet spell."""
        n, weights = len(self.order), pilot.weights[pilot.owner]
        epochs = pilot.choices[pilot.owner] * _EPOCHS // n
        expected, exposure = (
            np.bincount(epochs, weights * own, _EPOCHS) for own in (pilot.at(params).expected, pilot.exposure)
        )
        owners = np.searchsorted(self._first, np.arange(len(self._moments)), side="right") - 1
        shares = self._exposure * (expected / np.maximum(exposure, 1e-300))[owners * _EPOCHS // n]
        self._shares = (self._shares + n * shares / shares.sum()) / 2

    def _just_after_origin(self) -> np.ndarray:
        """Spread 1 over the first moments, evenly in the log of time, if every recency is high then."""
        history, shares = self.data.history, np.zeros(len(self._moments))
        if self.data.namespace.has_recency and self.data.namespace.oldest is None:
            age = history.timeline.elapsed(self._moments.ticks) - history.timeline.never
            is_early = (age > 0) & (history.events.now(self._moments.ticks) < _EARLY_EVENTS)
            shares[is_early] = (
                self._exposure[is_early] / np.maximum(age, self.data.namespace.shortest_gap)[is_early]
            )
        return shares / max(shares.sum(), history.clock.unit)

    def subset(self, positions: np.ndarray) -> Self:
        source = copy.copy(self)
        source.order = positions
        vars(source).pop("cuts", None)
        return source

    def _every(self, step: int) -> Self:
        """Thin the events, but for those that may expect very many: the first ones, and those after long waits."""
        totals = np.append(0, np.cumsum(self._shares))
        expected = (totals[self._first + self._count] - totals[self._first]) / self._n_tied
        n_certain = len(self.order) // step // _CERTAIN_ONE_IN
        is_certain = np.zeros(len(expected), bool)
        is_certain[:n_certain] = is_certain[np.argsort(-expected, kind="stable")[:n_certain]] = True
        others = np.flatnonzero(~is_certain)[step // 2 :: step]
        source = self.subset(np.union1d(np.flatnonzero(is_certain), others))
        source._weights = np.where(is_certain, 1 / step, 1.0)  # noqa: SLF001 (its own copy)
        return source

    @property
    def weight(self) -> float:
        return float(self._weights[self.order].sum())

    @cached_property
    def _loads(self) -> np.ndarray:
        """The share of a batch that each event fills."""
        totals = np.append(0, np.cumsum(self.engine.loads(self._moments, self._shares, False)))
        return (totals[self._first + self._count] - totals[self._first]) / (
            self._n_tied if self._is_drawn else 1
        ) + 1e-6

    @cached_property
    def cuts(self) -> np.ndarray:  # type: ignore[override]
        return cut((self._loads * (self._weights if self._is_drawn else 1))[self.order], 1)

    @property
    def n_rows(self) -> float:  # type: ignore[override]
        return pilot_rows([self.engine], self._loads[self.order])

    def rehearsal(self) -> Self:
        return self._every(PILOT_SHARE)

    def describe(self, mode: BoundMode) -> str:
        return describe(self.engine)

    def depends_on_terms(self, mode: BoundMode) -> bool:
        return self._is_drawn

    def job(self, positions: np.ndarray) -> tuple[RowJob, np.ndarray, np.ndarray]:
        """Return the job of some events' moments, and the exposure and the event of each."""
        owner = np.repeat(np.arange(len(positions)), self._count[positions])
        moments = ranges(self._first[positions], self._count[positions])[1]
        in_time = np.argsort(moments, kind="stable")
        owner, moments = owner[in_time], moments[in_time]
        share = 1 / self._n_tied[positions][owner]
        job = self.engine.job(
            self._moments.take(moments),
            np.arange(len(moments)),
            self._shares[moments] * share * self._weights[positions][owner],
            False,
        )
        return job, self._exposure[moments] * share, owner

    def batch(self, number: int) -> Batch:
        positions = self.positions(number)
        block, n = self.summed(positions)[1], len(positions)
        return Batch(positions, block.weights, np.ones((1, n), bool), [block], [np.arange(n)])

    def summed(self, positions: np.ndarray) -> tuple[PairSample | None, RateBlock]:
        """Make the block of some events. Any draws come with it."""
        mode, namespace = self.engine.mode, self.data.namespace
        (job, exposure, owner), events = self.job(positions), self.data.choices.take(positions)
        order = events.by_sender()
        query = Query.one_each(events.take(order), events.chosen[order])
        terms = mode.matrix(LogColumns.read(namespace, mode.request().keys, query).take(np.argsort(order)))
        own = positions, self._weights[positions], terms
        if not len(owner):
            return None, RateBlock(*own, RowBlock.empty(terms.n_terms), exposure, owner)
        if isinstance(self.engine, DrawEngine):
            sample, sampler = self.engine.sample(job), self.engine.sampler
            rows = sample.rows
            assert rows.drawn is not None and rows.draws is not None
            last = np.maximum(self._first + self._count - 1, 0)[positions[order]]
            density = self.engine.draws(self._shares[last], False) / self._exposure[last]
            coverage = sampler.expected_draws(sampler.chances(query, Lookup(query)), density)[
                np.argsort(order)
            ]
            sums = mode.block(rows, job.positions, job.weights)
            return sample, DrawnRateBlock(
                *own, sums, exposure[sums.choices], owner[sums.choices], rows.drawn, rows.draws, coverage
            )
        exact = self.engine.block(job)
        return None, RateBlock(*own, exact, exposure[exact.choices], owner[exact.choices])

    def mean_log_rate(self) -> float:
        """Return the intercept of a model without other terms, were there no offset and no where=."""
        at_risk = self._exposure @ self.data.namespace.risk_set.sizes(self._moments.ticks)
        if not at_risk > 0:
            raise ValueError("Nobody is at risk for any time during the period.")
        return float(np.log(len(self.data.choices) / at_risk))

    def is_accurate(self, params: np.ndarray, at: Derivatives, cov: np.ndarray, n_jobs: int | None) -> bool:
        error = self._integration_error(params)
        is_near = error * np.sqrt(len(self.data.choices)) < NEAR_ENOUGH
        if not (error < EXACT_WITHIN or (is_near and (self._is_drawn or self._effort >= NEAR_FROM_EFFORT))):
            if self._effort >= MOST_EFFORT:
                raise ValueError(
                    f"The rates could not be integrated: the error stays near {error:.0e} of the total. Some term "
                    "jumps or runs away between events, as a threshold on a recency does. Use a window= for that, "
                    "and recencies in their log_ form."
                )
            return False
        if not isinstance(self.engine, DrawEngine) or at.noise is None:
            return True
        if (np.diag(cov @ at.noise @ cov) > MOST_NOISE**2 * np.diag(cov)).any():
            return False
        (mode,), draws = self.modes.distinct, self.engine.draws(self._shares, False)
        audit = PairAudit(mode, self.engine.sampler, self._moments, self._exposure, 1, draws, False)
        return passes_audits(self.modes, {mode: audit}, params, at.missed, cov, self.seed, n_jobs)

    def _integration_error(self, params: np.ndarray) -> float:
        """Compare the rule with a finer one, on the rates that change most: those of the last event's ends."""
        intervals, namespace = self.data.intervals, self.data.namespace
        if intervals.since is None and namespace.time_key not in namespace.readings:
            return 0.0
        lengths = np.diff(intervals.edges)
        step = -(-len(lengths) // _CHECKED_INTERVALS)
        stands_for = np.where(np.arange(len(lengths)) % step == 0, step, 0)
        stands_for[np.argsort(lengths)[-_LONGEST_INTERVALS:]] = 1
        some = np.flatnonzero(stands_for)
        used = self._integrals(intervals.moments(self._fineness, some, self._is_drawn), params)
        finer = self._integrals(intervals.drifting().moments(3 * self._fineness, some), params)
        return float((np.abs(used - finer) @ stands_for).sum() / max((finer @ stands_for).sum(), 1e-300))

    def _integrals(self, placed: Moments, params: np.ndarray) -> np.ndarray:
        """Integrate three rates over each interval: of the last event's pair, of its reverse, and of the next."""
        history, namespace, mode = self.data.history, self.data.namespace, self.engine.mode
        edges, risk_set = self.data.intervals.edges, namespace.risk_set
        following = np.searchsorted(history.events.ticks, edges[placed.interval], side="right")
        last, next_ = (
            history.choices(np.clip(following - back, 0, len(history.events) - 1)) for back in (1, 0)
        )
        integrals = []
        for sender, receiver in (last[1:3], last[2:0:-1], next_[1:3]):
            guesses = risk_set.choices(next_.events).but(chosen=sender, ticks=placed.ticks)
            if risk_set.is_of_pairs:
                guesses = guesses.but(senders=sender, chosen=receiver)
            moments = risk_set.with_any_chosen(guesses)
            kept = moments.by_sender()
            kept = kept[moments.chosen[kept] >= 0]
            columns = LogColumns.read(
                namespace, mode.request().keys, Query.one_each(moments.take(kept), moments.chosen[kept])
            )
            if mode.where is not None:
                inside = np.flatnonzero(mode.where.truth(columns))
                columns, kept = columns.take(inside), kept[inside]
            rates = np.exp(np.minimum(mode.matrix(columns).utilities(params), 300))
            integrals.append(
                np.bincount(placed.interval[kept], rates * placed.exposure[kept], len(edges) - 1)
            )
        return np.array(integrals)

    def rows(self, positions: np.ndarray, named: bool = False) -> ModeRows:
        raise ValueError(
            "A rate model has no table of choices. ConditionalLogit with the same choose= lists each event's risk set."
        )


@dataclass
class _RatePilot:
    """Some of a rate model's events, with their moments."""

    source: RateSource
    mode: BoundMode

    def draw(self, sampler: PairSampler) -> tuple[PairSample, Block]:
        self.source.seed += 1
        self.source.engine = DrawEngine(sampler.namespace, self.mode, sampler, self.source.seed)
        sample, block = self.source.summed(self.source.order)
        assert sample is not None
        return sample, block

    def fit(self, block: Block, start: np.ndarray | None) -> np.ndarray:
        assert isinstance(block, RateBlock)
        if start is None:
            start = np.append(self.source.mean_log_rate(), np.zeros(block.n_terms - 1))
        return pilot_start(lambda params: block.at(params).derivatives(), start, block.sizes(), tol=1)

    def losses(self, block: Block, params: np.ndarray) -> np.ndarray:
        assert isinstance(block, DrawnRateBlock)
        return block.losses(params)

    def shortfall(self, block: Block, params: np.ndarray) -> float:
        return noise_shortfall(block.derivatives(params), block.sizes())
