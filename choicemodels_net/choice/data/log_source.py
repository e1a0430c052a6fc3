"""A log's batches: deciding what "auto" means, and which walk makes each mode's rows."""

import copy
import itertools
from collections.abc import Callable
from typing import Protocol, Self

import numpy as np

from ...base.newton import Derivatives
from ...events.history import History
from ...events.log import EventLog
from ...events.variables import Choices
from ...sampling.collapse import OWN_ROWS, Collapser, Workload, cut
from ...sampling.designs import Auto, Exact
from ...sampling.locality import can_draw_directly, check_quotas, offered_localities
from ...sampling.rows import Rows
from ...sampling.thinning import choice_seeds
from ...sampling.walks import (
    AdaptiveWalk,
    ListingWalk,
    LocalityWalk,
    ModeFinder,
    ModeRows,
    Walk,
    union_of_keys,
)
from ..mode import BoundMode
from ..sums.plan import SumPlan
from ..sums.source import SumSource
from .self_check import Audit, passes_audits
from .source import PILOT_SHARE, Data, Modes, RowSource, overlap_error
from .tuning import tune

# Costs are in the units of `Workload.cost`, about 100 ns of one core.
EXACT_UP_TO = 3e8
ADAPTIVE_COST = 1_500  # for each choice; twice what it takes, since exact is worth some more time
LAST_RESORT_UP_TO = 1e11  # where no sample will do
SUMS_FROM, SUMS_SHARE = 3e7, 0.7  # rows cheaper than this stay, as do those that sums would hardly beat
_FEW_NODES, _PERIODS = 50_000, 48
_BUSY_SENDER, _MOST_ENLARGEMENT = 20_000, 8  # events, and times the usual size of a batch
MOST_EFFORT = 16  # the multiple of the usual draws beyond which a fit is exact


class LogChoices(Data, Protocol):
    """What a source needs of a log's data."""

    log: EventLog
    history: History
    choices: Choices
    copy_numbers: np.ndarray | None


def _exact_cost(data: LogChoices, modes: Modes, exact: list[BoundMode]) -> tuple[float, SumPlan | None]:
    """Estimate the cost of the `exact` modes, and return the plan if they are cheaper without rows."""
    keys = union_of_keys([mode.request(exact=True) for mode in exact])
    cost = Workload(Collapser(data.namespace, keys), data.choices).cost
    # Only rows show whether modes overlap whose where= is about more than locality.
    is_known_apart = (
        len(exact) == 1
        or not modes.are_disjoint
        or all(offered_localities(data.namespace, mode.where) is not None for mode in exact)
    )
    if cost > SUMS_FROM and exact == modes.distinct and is_known_apart:
        plan = SumPlan(data.namespace, exact, data.choices)
        if (summed := plan.cost()) < SUMS_SHARE * cost:
            return summed, plan
    return cost, None


def decide(
    modes: Modes,
    effort: int,
    adaptive_cost: float,
    n_rows: float,
    exact_cost: Callable[[list[BoundMode]], float],
) -> Modes:
    """Make "auto" exact wherever that is affordable, or not much dearer than adaptive.

    After a failed check, that goes for modes that asked to be adaptive too. `n_rows` counts all alternatives.
    """
    undecided = [
        mode
        for mode in modes.distinct
        if mode.sampling == Auto() or (effort > 1 and mode.sampling.is_adaptive)
    ]
    if not undecided:
        return modes
    # The costs are for ten names. More make every row dearer, keep fewer in memory and take more passes.
    n_names = max(len(mode.request(exact=True).keys) for mode in undecided)
    # Most failed checks are narrow misses, so the first gets more draws unless the exact fit was affordable anyway.
    times = effort if effort >= MOST_EFFORT else 1
    limit = max(EXACT_UP_TO / np.clip((n_names / 10) ** 3, 1, 10), times * adaptive_cost)
    cost = n_rows if n_rows < limit / 20 else exact_cost(undecided)
    hours = f"{cost * 1e-7 / 3600:,.0f} core-hours"
    if not modes.can_be_sampled and cost > LAST_RESORT_UP_TO:
        raise ValueError(
            f"The exact likelihood takes about {hours}, and this model cannot be sampled. Fit fewer choices, or "
            "for a mixture use demix(), which can be. To go ahead anyway, give it sampling='exact'."
        )
    if effort > MOST_EFFORT and cost > LAST_RESORT_UP_TO:
        raise ValueError(
            "Adaptive sampling failed its check even with more draws: a few alternatives that it cannot "
            f"find hold much of the probability. The exact fit takes about {hours}. "
            "Fit fewer choices with log.sample(), or go ahead with sampling='exact'."
        )
    if cost <= limit or effort > MOST_EFFORT or not modes.can_be_sampled:
        return modes.map(lambda mode: mode.with_sampling(Exact()) if mode in undecided else mode)
    return modes.decided(False)


class LogSource(RowSource):
    """A log's batches."""

    data: LogChoices

    def __init__(self, data: LogChoices, modes: Modes, seed: int, effort: int = 1) -> None:
        n, given = len(data.choices), modes
        modes = decide(
            given,
            effort,
            ADAPTIVE_COST * n,
            n * data.history.n_nodes,
            lambda some: _exact_cost(data, given, some)[0],
        )
        super().__init__(data, modes, seed)
        self._check_modes()
        also = modes.wheres if self.checks_overlap else []
        requests = {mode: mode.request(also) for mode in modes.distinct}
        adaptive = [mode for mode in requests if mode.sampling.is_adaptive]
        direct = [mode for mode in requests if can_draw_directly(requests[mode])]
        listed = [mode for mode in requests if mode not in adaptive + direct]
        self._walks: list[tuple[Walk, list[BoundMode]]] = []
        self._audits: dict[BoundMode, Audit] = {}
        if listed:
            self._walks.append((ListingWalk(data.namespace, [requests[mode] for mode in listed]), listed))
        if direct:
            self._walks.append((LocalityWalk(data.namespace, [requests[mode] for mode in direct]), direct))
        if adaptive:
            finder = ModeFinder(data.namespace, [requests[mode] for mode in adaptive])
            audits = tune(finder, adaptive, data.choices, data.weights, seed, effort)
            self._walks.append((AdaptiveWalk(finder, [audit.sampler for audit in audits]), adaptive))
            self._audits = dict(zip(adaptive, audits, strict=True))
        self._draws = {mode: audit.sampler.draws for mode, audit in self._audits.items()}

    def _check_modes(self) -> None:
        for mode in self.modes.distinct:
            if mode.sampling.is_presampled:
                raise ValueError("Presampled describes a table that was sampled elsewhere, not an event log.")
            check_quotas(mode.request())
        offered = {
            name: offered_localities(self.data.namespace, mode.where)
            for name, mode in self.modes.by_name.items()
        }
        for (name, own), (other_name, other) in itertools.combinations(offered.items(), 2):
            if self.modes.are_disjoint and own is not None and other is not None and (own & other).any():
                raise overlap_error(name, other_name)
        self.checks_overlap &= any(own is None for own in offered.values())

    def cheapest(self) -> RowSource:
        choices = self.data.choices
        if self.is_sampled or len(choices) * self.data.history.n_nodes < SUMS_FROM:
            return self
        if (plan := _exact_cost(self.data, self.modes, self.modes.distinct)[1]) is None:
            return self
        return SumSource(self.data, self.modes, choices, plan).subset(self.order)

    def is_accurate(self, params: np.ndarray, at: Derivatives, cov: np.ndarray, n_jobs: int | None) -> bool:
        return passes_audits(self.modes, self._audits, params, at.missed, cov, self.seed, n_jobs)

    def describe(self, mode: BoundMode) -> str:
        return f"adaptive, {self._draws[mode]} draws" if mode in self._draws else super().describe(mode)

    def depends_on_terms(self, mode: BoundMode) -> bool:
        return mode.sampling.is_sample and not can_draw_directly(mode.request())

    def rehearsal(self) -> Self:
        return self._every(PILOT_SHARE)

    def subset(self, positions: np.ndarray) -> Self:
        source, walk = copy.copy(self), self._walks[0][0]
        choices = (
            self.data.choices
            if len(positions) == len(self.data.choices)
            else self.data.choices.take(positions)
        )
        drawn = max(self._draws.values(), default=0)
        drawn += sum(other.rows_per_choice for other, _ in self._walks if isinstance(other, LocalityWalk))
        cuts = cut(np.full(len(positions), drawn + 10), 2 * OWN_ROWS)
        source.order, source.cuts, source.n_rows = positions, cuts, drawn * len(positions)
        if isinstance(walk, ListingWalk):
            workload = Workload(walk.collapser, choices)
            source.cuts = np.union1d(workload.cuts(), cuts) if drawn else workload.cuts()
            source.n_rows += workload.rows / (4 if workload.is_shared else 1)
        elif isinstance(walk, LocalityWalk):
            source.order = positions[walk.order(choices)]
        else:
            # A sender's choices share their work. Among few nodes, so do choices that are near in time.
            is_dense = self.data.history.n_nodes < _FEW_NODES
            periods = np.arange(len(choices)) * (_PERIODS if is_dense else 1) // max(len(choices), 1)
            order = np.lexsort((choices.ticks, choices.senders, periods))
            source.order = positions[order]
            if not is_dense and self.data.namespace.risk_set.has_given_sender:
                source.cuts = cut((drawn + 10) / self._enlargements(choices.senders[order]), 2 * OWN_ROWS)
        return source

    def _enlargements(self, senders: np.ndarray) -> np.ndarray:
        """Tell how much larger their batches are. Each walks a hub's neighbourhood anew, so hubs get few."""
        ptr = self.data.history.events.rows("out").ptr
        return np.clip((ptr[senders + 1] - ptr[senders]) / _BUSY_SENDER, 1, _MOST_ENLARGEMENT)

    def rows(self, positions: np.ndarray, named: bool = False) -> ModeRows:
        choices = self.data.choices.take(positions)
        copies = 0 if self.data.copy_numbers is None else self.data.copy_numbers[positions] << 32
        seeds = choice_seeds(self.seed, choices.events + copies)
        parts: dict[BoundMode, tuple[Rows, np.ndarray]] = {}
        for walk, modes in self._walks:
            parts |= dict(zip(modes, (walk.named_rows if named else walk.rows)(choices, seeds), strict=True))
        return [parts[mode] for mode in self.modes.distinct]

    def whole_rows(self, positions: np.ndarray) -> Rows:
        ((walk, _),) = self._walks
        assert isinstance(walk, ListingWalk)
        return walk.collapser.rows(self.data.choices.take(positions))

    def identify(self, positions: np.ndarray, rows: Rows) -> dict[str, object]:
        history = self.data.history
        events = rows.spread(self.data.choices.events[positions[rows.members]])
        return {
            "event": self.data.log.labels_of(events).to_flat_index(),
            "sender": history.ids[history.events.senders[events]].infer_objects(),
            "alternative": history.ids[rows.origin].infer_objects(),
        }
