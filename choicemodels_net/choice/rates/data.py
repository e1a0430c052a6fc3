"""The events of a rate model, and the period in which they were watched for."""

from collections.abc import Iterator
from datetime import timedelta
from functools import cached_property

import numpy as np

from ...base.aliases import Time
from ...events.clock import Clock
from ...events.columns import LogColumns
from ...events.history import History
from ...events.log import EventLog
from ...events.risk_set import risk_set_of
from ...events.variables import AtSender, NodeVariable, Query
from ...formula.expression import Environment, Expression
from ...sampling.collapse import sort_into_classes
from ..data.log_data import LogData
from ..data.source import Modes
from ..mode import BoundMode
from .history import in_continuous_time
from .namespace import RateNamespace
from .rounding import Grid, rounding_grid
from .source import RateSource
from .timing import Intervals, cut_period, scheduled_changes

Period = tuple[Time, Time]
_LEVEL_GRID = 200_000  # times
_ROUNDING = 1e-15  # of a tick as a float


def _period_ticks(clock: Clock, period: Period) -> tuple[float, float]:
    if not isinstance(period, tuple | list) or len(period) != 2 or any(edge is None for edge in period):
        raise ValueError(
            f"period= takes the start and the end of the observation, as (start, end), not {period!r}."
        )
    clock = (
        Clock("float") if clock.is_numeric else clock
    )  # among whole numbers too, an end may have a fraction
    start, end = (float(clock.tick(edge, "period")) for edge in period)
    if not np.isfinite([start, end]).all():
        raise ValueError(f"period= needs finite times, not {period!r}.")
    return start, end


class RateData(LogData):
    """The selected events of a log that fall in a `period`, whose ends are ticks.

    New data for a fit is read `like` the data of that fit.
    """

    namespace: RateNamespace
    grid: Grid | None = None
    other_way_with_gaps = "or leave such nodes out of nodes="

    def __init__(
        self,
        log: EventLog,
        choose: str,
        period: Period | None,
        environment: Environment,
        like: "RateData | None" = None,
    ) -> None:
        if choose not in ("pair", "sender"):
            raise ValueError(f"A RateModel takes choose='pair' or choose='sender', not {choose!r}.")
        if log.is_sample:
            raise ValueError(
                "A RateModel needs every event of its period, and this log is a sample. Use a shorter period=."
            )
        self.log, self._like = log, like
        selected = log.selected_ticks.astype(float)
        if not len(selected):
            raise ValueError(
                "The log has no events left. Check the period and the conditions given to select()."
            )
        self.period = (selected[0], selected[-1]) if period is None else self._read_period(period, selected)
        start, end = self.period
        if not start < end:
            raise ValueError(
                "A RateModel needs a period of some length. Give period=(start, end), with start < end."
            )
        super().__init__(log, choose, None, "raise", environment)
        ticks = self.choices.ticks.astype(float)
        self.choices = self.choices.take(
            ((ticks > start) if period is None else (ticks >= start)) & (ticks <= end)
        )
        first, last = (self._time_text(tick) for tick in self.period)
        unit = "unit of time" if self.history.clock.is_numeric else "second"
        self.notes.append(f"Rates are per {unit}, from {first} to {last}.")

    def _namespace_of(self, history: History, choose: str) -> RateNamespace:
        # A "never" that aged from the first event would give all such rates a steep trend from there on.
        earliest, unit = min(float(history.origin), self.period[0]), history.clock.unit
        oldest = (self.period[1] - earliest) * unit if history.options.origin is None else None
        oldest = oldest if self._like is None else self._like.namespace.oldest
        never = None if oldest is None else earliest - float(history.origin) - 2 * oldest / unit
        return RateNamespace(risk_set_of(in_continuous_time(history, never), choose), oldest)

    def _lacks_intercept(self, mode: BoundMode) -> bool:
        return False

    def _time_text(self, tick: float) -> str:
        clock = self.log.history.clock
        return f"{tick:.12g}" if clock.is_numeric else str(clock.times(np.array([tick], np.int64))[0])

    def _read_period(self, period: Period, selected: np.ndarray) -> tuple[float, float]:
        history = self.log.history
        start, end = _period_ticks(history.clock, period)
        # Events that were cut off by their time would count as a stretch in which nothing happened.
        ticks = history.events.ticks.astype(float)
        n_between = np.count_nonzero((ticks > selected[0]) & (ticks < selected[-1]))
        is_a_stretch = n_between == np.count_nonzero((selected > selected[0]) & (selected < selected[-1])) > 0
        is_left_out = (ticks >= start) & (ticks <= end) & ((ticks < selected[0]) | (ticks > selected[-1]))
        first, stop = self.log.span
        is_cut_off = (ticks >= start) & (ticks < end) & ((ticks < first) | (ticks >= stop))
        is_aggregated = history.whole_from is not None and start < history.whole_from
        if (is_a_stretch and is_left_out.any()) or is_cut_off.any() or is_aggregated:
            raise ValueError(
                f"period= reaches beyond the selected events, from {self._time_text(selected[0])} to "
                f"{self._time_text(selected[-1])}, into a time whose events are not selected. Narrow the period."
            )
        return start, end

    def settle(self, modes: list[BoundMode]) -> None:
        has_baseline = self.namespace.time_key in self.namespace.readings
        self.grid = rounding_grid(self.history.events.ticks, self.period, self.choices.ticks, has_baseline)
        if self.grid is not None:
            length = self._length_text(self.grid.step * self.history.clock.unit)
            self.notes.append(f"Times are rounded to steps of {length}, within which the rates are constant.")
        super().settle(modes)
        (self._mode,) = modes
        origin = self.history.origin + self.history.timeline.never
        if self.grid is None:
            is_early = self.period[0] < origin - _ROUNDING * abs(origin)
        else:
            is_early = bool(self.grid.times(1) <= origin)
        if is_early and self.namespace.has_recency:
            raise ValueError(
                "The period has times up to the log's origin=, at which recencies have no value. Give an earlier "
                "origin=, or a later period=."
            )
        if self.namespace.has_recency and (oldest := self.namespace.oldest) is not None:
            self.notes.append(f"A recency that never was has the constant age {self._length_text(oldest)}.")
        self._refuse_gaps()

    def _length_text(self, length: float) -> str:
        return f"{length:.6g}" if self.history.clock.is_numeric else str(timedelta(seconds=length))

    def _refuse_gaps(self) -> None:
        """Raise if a node lacks an attribute while it is at risk, which may be between events."""
        cuts = np.concatenate([self.period, *scheduled_changes(self.history)])
        edges = np.unique(cuts.clip(*self.period))
        ticks = (edges[:-1] + edges[1:]) / 2
        if self.grid is not None:
            ticks = self.grid.times(np.unique(self.grid.around(edges)) + 1)
        moments = self.choices.take(np.zeros(len(ticks), np.intp)).but(ticks=ticks)
        for variable, name in list(self.namespace.incomplete.items()):
            if isinstance(variable, NodeVariable | AtSender) and self.namespace.where is None:
                side, gap = self._gap_of(variable)
                classes = sort_into_classes(
                    self.history.n_nodes, [gap], self.history.candidates(side), moments
                )
                if classes.states[gap][0][classes.is_open].any():
                    raise ValueError(
                        f"{name!r} is missing for a node that is at risk between events of the period. Fill it in (a "
                        "node has no value before its first row), give the node a later entry, or narrow period=."
                    )

    @cached_property
    def intervals(self) -> Intervals:
        return cut_period(self.namespace, self._mode, self.period, self.choices, self.grid)

    def is_constant(self, expression: Expression) -> bool:
        return False

    def alternatives(self, mode: BoundMode, expression: Expression) -> Iterator[LogColumns]:
        yield from super().alternatives(mode, expression)
        if self.namespace.time_key in expression.keys:  # an hour without events is a level too
            ticks = np.linspace(self.period[0], self.period[1], _LEVEL_GRID)[1:-1]
            if (grid := self.grid) is not None:
                n_times = grid.n_steps if grid.is_coarse else min(grid.n_steps, _LEVEL_GRID)
                ticks = grid.times(np.linspace(1, grid.n_steps, n_times).round())
            moments = self.choices.take(np.searchsorted(self.choices.ticks[:-1], ticks)).but(ticks=ticks)
            yield LogColumns.read(self.namespace, expression.keys, Query.one_each(moments, moments.chosen))

    def fingerprint(self) -> str:
        return f"{super().fingerprint()} rates {self.period}"

    def source(self, modes: Modes, seed: int, effort: int = 1) -> RateSource:
        return RateSource(self, modes, seed, effort)
