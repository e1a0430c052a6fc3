"""The events of a rate model, and the period in which they were watched for."""

import copy
from collections.abc import Iterator
from dataclasses import fields, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ...base.aliases import Duration, Ticks, Time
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
from .namespace import RateNamespace
from .rounding import Grid, rounding_grid
from .source import RateSource
from .timing import Intervals, cut_period, scheduled_changes

Period = tuple[Time, Time]
_LEVEL_GRID = 200_000  # times
_ROUNDING = 1e-15  # of a tick as a float
_NANOSECOND, _MICROSECOND = 1e-9, 1_000  # in seconds; in nanoseconds


class _InNanoseconds(History):
    """A history whose ticks have more digits than the floats at which rates are read, but are whole microseconds."""

    def window(self, length: Duration) -> Ticks:
        return super().window(length) + _MICROSECOND - 1


def _in_continuous_time(history: History) -> History:
    """Let times be read as floats: a window ends when it says, and a node is seen right after its event."""
    clock, presence, events = history.clock, history.presence, history.events
    is_whole = clock.kind == "int"
    if not is_whole and (clock.unit > _NANOSECOND or (events.ticks % _MICROSECOND).any()):
        return history
    if presence is not None:
        enter, leave = (own.astype(float if is_whole else own.dtype) for own in presence.arrays[:2])
        if history.options.available == "seen":
            for nodes in (events.senders, events.receivers):
                is_first = presence.enter[nodes] == events.ticks + 1
                first = events.ticks[is_first]
                enter[nodes[is_first]] = np.nextafter(first, np.inf) if is_whole else first + _MICROSECOND - 1
        presence = replace(presence, enter=enter, leave=leave)
    if is_whole:
        return replace(history, clock=Clock("float"), presence=presence)
    parts = {field.name: getattr(history, field.name) for field in fields(history) if field.init}
    return replace(_InNanoseconds(**parts), presence=presence)


def _period_ticks(clock: Clock, period: Period) -> tuple[float, float]:
    if not isinstance(period, tuple | list) or len(period) != 2 or any(edge is None for edge in period):
        raise ValueError(
            f"period= takes the start and the end of the observation, as (start, end), not {period!r}."
        )
    start, end = (float(clock.tick(edge, "period")) for edge in period)
    if not np.isfinite([start, end]).all():
        raise ValueError(f"period= needs finite times, not {period!r}.")
    return start, end


def _with_early_origin(log: EventLog, period: Period | None) -> EventLog:
    """Let recencies count from the start of a period that begins no later than the log.

    Up to the origin a logged recency is 0, as for an event one unit of time ago, so the fit would depend on that unit.
    """
    history, clock = log.history, log.history.clock
    if period is None or log.options.origin is not None:
        return log
    start, gaps = _period_ticks(clock, period)[0], np.diff(history.events.ticks)
    if start > history.origin or not gaps.any():
        return log
    tick = min(start, float(history.origin - gaps[gaps > 0].min()))
    origin = tick if clock.is_numeric else clock.times(np.array([tick], np.int64))[0]
    log = copy.copy(log)
    log.history = replace(history, options=replace(log.options, origin=origin))
    return log


class RateData(LogData):
    """The selected events of a log that fall in a `period`, whose ends are ticks."""

    namespace: RateNamespace
    grid: Grid | None = None
    other_way_with_gaps = "or leave such nodes out of nodes="

    def __init__(self, log: EventLog, choose: str, period: Period | None, environment: Environment) -> None:
        if choose not in ("pair", "sender"):
            raise ValueError(f"A RateModel takes choose='pair' or choose='sender', not {choose!r}.")
        if log.is_sample:
            raise ValueError(
                "A RateModel needs every event of its period, and this log is a sample. Use a shorter period=."
            )
        super().__init__(_with_early_origin(log, period), choose, None, "raise", environment)
        selected = log.selected_ticks.astype(float)
        if not len(selected):
            raise ValueError(
                "The log has no events left. Check the period and the conditions given to select()."
            )
        self.period = (selected[0], selected[-1]) if period is None else self._read_period(period, selected)
        (start, end), ticks = self.period, self.choices.ticks.astype(float)
        if not start < end:
            raise ValueError(
                "A RateModel needs a period of some length. Give period=(start, end), with start < end."
            )
        self.choices = self.choices.take(
            ((ticks > start) if period is None else (ticks >= start)) & (ticks <= end)
        )
        first, last = (self._time_text(tick) for tick in self.period)
        unit = "unit of time" if self.history.clock.is_numeric else "second"
        self.notes.append(f"Rates are per {unit}, from {first} to {last}.")

    def _namespace_of(self, history: History, choose: str) -> RateNamespace:
        return RateNamespace(risk_set_of(_in_continuous_time(history), choose))

    def _lacks_intercept(self, mode: BoundMode) -> bool:
        return False

    def _time_text(self, tick: float) -> str:
        clock = self.history.clock
        return f"{tick:.12g}" if clock.is_numeric else str(clock.times(np.array([tick], np.int64))[0])

    def _read_period(self, period: Period, selected: np.ndarray) -> tuple[float, float]:
        history = self.history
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
            step = self.grid.step * self.history.clock.unit
            length = f"{step:.6g}" if self.history.clock.is_numeric else str(pd.Timedelta(seconds=step))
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
        self._refuse_gaps()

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
