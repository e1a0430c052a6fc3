"""Drawing events in continuous time, by thinning (Lewis and Shedler 1979; Ogata 1981).

Between two *cuts*, at which a term can jump, the rates are constant or change smoothly. Over a short step they get an
upper bound. Candidate times come at the rate of that bound, and each is an event with the chance rate / bound.

A column that is monotone in time is bounded by its values at the ends of the step. For any other the steps are so short
that it changes little, the bound has a margin, and every candidate checks it.

A fit to rounded times has constant rates in each step, and so a Poisson number of tied events. The same bounds
let it pass over the steps of a fine grid in which nothing happens.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...base.errors import check_count
from ...base.random import Seed
from ...base.threads import progress
from ...events.log import EventLog
from ..fitted import Fitted
from ..mode import keys_of
from ..rates.data import RateData
from ..rates.rounding import Grid
from ..rates.timing import given_cuts
from .fitted import partners_of, refuse_aggregates
from .general import alternatives, pick
from .state import Layout, Schedule
from .state_kernels import SHIFT, advance

EXPLOSION, _LEAST_LIMIT = (
    3,
    100,
)  # a simulation stops at this multiple of the real number of events, plus that many
_MARGIN = 1.5  # of a bound on columns that are not monotone
_CANDIDATES, _MOST_CANDIDATES = 2.0, 8.0  # expected in one step
_FADED = 40  # half-lives, after which nothing is left
_JUST_BEFORE, _MOST_IN_A_STEP = 1e-3, 1e15  # of a step; expected events
_MOST_PERIODS = 100  # as long as the fitted one, that may pass without an event


class Events(NamedTuple):
    """Events in the order of time. Each has the other columns of the real one at `like`."""

    senders: np.ndarray
    receivers: np.ndarray
    ticks: np.ndarray
    like: np.ndarray
    is_drawn: np.ndarray


class _Rates(NamedTuple):
    """The alternatives at one time, and their terms times the coefficients, which are -inf for those not at risk."""

    ends: tuple[np.ndarray, np.ndarray]
    terms: np.ndarray


def _check_bound(rate: float, bound: float) -> None:
    if rate > bound:
        raise ValueError(
            "Cannot simulate this model, since a term rises and falls too quickly between events to be "
            "bounded. Use recencies and half-lives in their plain or log_ form, and window= for thresholds."
        )


class Process:
    """A fitted rate model and a growing log, which has room for `most` events of its own."""

    def __init__(self, fitted: Fitted, most: int, generator: np.random.Generator, ticks: np.ndarray) -> None:
        data, (mode,) = fitted.bound.data, fitted.bound.modes.distinct
        assert isinstance(data, RateData)
        self._data, self._mode, self._params, self._generator = data, mode, fitted.point, generator
        history, events, expressions = (
            data.history,
            data.history.events,
            [*mode.utility_expressions, mode.where],
        )
        self._layout = layout = Layout(data.namespace, keys_of(expressions))
        self._copies = 1 if history.options.directed else 2
        size = (len(events) + most + 1) * self._copies
        self._real = layout.slots(Schedule(events.senders, events.receivers, events.ticks))
        self._schedule = Schedule(
            np.zeros(size, np.int32), np.zeros(size, np.int32), np.zeros(size), None, self._copies
        )
        self._like, self._is_drawn = np.zeros(size, np.int64), np.zeros(size, bool)
        self._shortest = data.namespace.shortest_gap
        self._slots = layout.slots(self._schedule, self._like)
        self._state, self._size, self.n_drawn = layout.empty_state(self._schedule), 0, 0
        self._latest = np.zeros(len(layout.features), np.int64)  # for shifts, the first row of the last time
        self._partners = partners_of(history, ticks) if data.risk_set.open_ends == ("sender",) else None
        scopes = [scope for _, scope in layout.features]
        self._windows = {slot: scope.window for slot, scope in enumerate(scopes) if scope.window is not None}
        self._half_lives = [scope.half_life for scope in scopes if scope.half_life is not None]
        drifting = {key for key, slot in layout.slot_of.items() if layout.drifts(slot)}
        moving = [one for one in expressions if one and drifting & set(data.namespace.with_parts(one.keys))]
        self._drifts = bool(moving)
        self._is_monotone = all(one.is_plain and one.keys[0] in drifting for one in moving) and all(
            sum(mode.design.factors[number].expression in moving for number in factors) <= 1
            for factors in mode.design.column_factors
        )

    @property
    def events(self) -> Events:
        """All events so far."""
        rows, state = slice(0, self._size, self._copies), self._state
        return Events(
            *(
                own[rows]
                for own in (state.senders, state.receivers, self._schedule.ticks, self._like, self._is_drawn)
            )
        )

    def add_real(self, positions: np.ndarray) -> None:
        """Append some real events."""
        events = self._data.history.events
        self._append(
            events.senders[positions], events.receivers[positions], events.ticks[positions], positions
        )

    def _append(
        self, senders: np.ndarray, receivers: np.ndarray, ticks: np.ndarray, like: np.ndarray
    ) -> slice:
        new = Schedule(senders, receivers, ticks.astype(float))
        new, like = new if self._copies == 1 else new.mirrored(), like.repeat(self._copies)
        rows, state, slots = slice(self._size, self._size + len(like)), self._state, self._slots
        state.senders[rows], state.receivers[rows], self._like[rows] = new.senders, new.receivers, like
        self._schedule.ticks[rows], state.elapsed[rows] = (
            new.ticks,
            self._data.history.timeline.elapsed(new.ticks),
        )
        slots.amounts[:, rows], slots.counted[:, :, rows] = (
            self._real.amounts[:, like],
            self._real.counted[:, :, like],
        )
        self._size = rows.stop
        for slot in np.flatnonzero(slots.measure == SHIFT):
            if len(own := new.ticks[slots.counted[slot, 0, rows]]):
                self._latest[slot] = np.searchsorted(self._schedule.ticks[: self._size], own[-1])
        return rows

    def _take_in(self, tick: float, cut: float) -> float:
        """Bring the features to just after `tick`. Return the next `cut`, or an earlier end of an event's window."""
        row, ticks = self._size, self._schedule.ticks[: self._size]
        self._state.earlier[row], self._slots.outside[:, row] = row, self._latest
        for slot, window in self._windows.items():
            gone = self._state.expired[slot]
            gone = max(gone, np.searchsorted(ticks, tick - window) - self._copies)
            while gone < row and ticks[gone] + window <= tick:
                gone += 1
            self._slots.outside[slot, row] = gone
            cut = min(cut, ticks[gone] + window) if gone < row else cut
        advance(self._slots, self._state, row)
        return cut

    def _rates(self, tick: float) -> _Rates:
        row, mode = self._size, self._mode
        self._schedule.ticks[row], self._state.elapsed[row] = tick, tick - self._data.history.origin
        columns = alternatives(self._layout, self._slots, self._state, self._schedule, row)
        is_open = np.ones(len(columns), bool)
        if mode.where is not None and len(columns):
            is_open = mode.where.truth(columns)
        terms = np.full((len(self._params) + 1, len(columns)), -np.inf)
        if is_open.any():
            inside = slice(None) if is_open.all() else is_open
            matrix = mode.matrix(columns if is_open.all() else columns.take(np.flatnonzero(is_open)))
            terms[:-1, inside] = matrix.full() * self._params[:, None]
            terms[-1, inside] = 0.0 if matrix.offset is None else matrix.offset
        return _Rates(columns.ends, terms)

    def _per_tick(self, terms: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(terms.sum(axis=0)) * (self._data.history.clock.unit / self._copies)

    def _longest_step(self, tick: float, pace: float) -> float:
        """Limit a step to a time in which no column that may turn changes much."""
        if self._is_monotone:
            return pace
        age = tick - self._schedule.ticks[self._size - 1] if self._size else self._shortest
        fading = [half_life / 2 for half_life in self._half_lives if age < _FADED * half_life]
        return min(pace, max(age, self._shortest) / 2, *fading)

    def _bound(self, now: _Rates, tick: float, cut: float, pace: float) -> tuple[float, float]:
        """Choose the end of a step from `tick`, and bound the total rate until then."""
        rate, least = self._per_tick(now.terms).sum(), 4 * np.spacing(abs(tick))
        step = min(cut - tick, self._longest_step(tick, pace), _CANDIDATES / rate if rate > 0 else np.inf)
        while True:
            end = min(tick + max(step, least), cut)
            later = self._rates(max(np.nextafter(end, -np.inf), np.nextafter(tick, np.inf)))
            bound = self._per_tick(np.maximum(now.terms, later.terms)).sum()
            if bound * step <= _MOST_CANDIDATES or step <= least:
                return end, bound * (1.0 if self._is_monotone and pace == np.inf else _MARGIN)
            step /= 4

    def draw_until(self, tick: float, cut: float, pace: float, most: int) -> None:
        """Draw events from `tick` until the next given `cut`, or until there are `most`.

        `pace` is a length of time in which no term of the time itself changes much.
        """
        generator, is_constant = self._generator, not self._drifts and pace == np.inf
        while tick < cut and self.n_drawn < most:
            end = self._take_in(tick, cut)
            now = self._rates(np.nextafter(tick, np.inf))
            end, bound = (
                (end, self._per_tick(now.terms).sum()) if is_constant else self._bound(now, tick, end, pace)
            )
            if bound == np.inf:
                raise OverflowError
            while (
                bound > 0
                and (tick := max(tick + generator.exponential() / bound, np.nextafter(tick, np.inf))) < end
            ):
                rates = self._per_tick((now if is_constant else self._rates(tick)).terms)
                _check_bound(rates.sum(), bound * (1 + 1e-9))
                if generator.random() * bound < rates.sum():
                    self._record(now.ends, pick(rates, generator), tick)
                    break
            else:
                tick = end

    def _record(self, ends: tuple[np.ndarray, np.ndarray], row: int, tick: float) -> None:
        sender, receiver = ends[0][row], ends[1][row]
        if self._partners is not None:
            ptr, partners = self._partners
            sender, receiver = receiver, partners[self._generator.integers(ptr[receiver], ptr[receiver + 1])]
        like = self._generator.choice(self._data.choices.events, 1)
        self._is_drawn[self._append(np.array([sender]), np.array([receiver]), np.array([tick]), like)] = True
        self.n_drawn += 1

    def _draw_steps(self, grid: Grid, done: float, last: float, pace: float, most: int) -> float:
        """Draw the events of the steps after `done`, up to the first that may have some or `last`. Return that step."""
        generator, begin, end = self._generator, float(grid.times(done)), float(grid.times(done + 1))
        cut = self._take_in(end - _JUST_BEFORE * (end - begin), float(grid.times(last)))
        now = self._rates(end)
        if last == done + 1 or cut <= end or not self._per_tick(now.terms).sum() * (end - begin) < 1:
            step, rates = done + 1, self._per_tick(now.terms) * (end - begin)
            if not rates.sum() < _MOST_IN_A_STEP:
                raise OverflowError
            n_events = generator.poisson(rates.sum())
        else:
            is_constant = not self._drifts and pace == np.inf
            cut, bound = (
                (cut, self._per_tick(now.terms).sum()) if is_constant else self._bound(now, end, cut, pace)
            )
            last, bound = float(grid.last_until(cut)), bound * (1 + _JUST_BEFORE)
            if bound == np.inf:
                raise OverflowError
            first_candidate = begin + generator.exponential() / bound if bound > 0 else np.inf
            if first_candidate >= grid.times(last):
                return last
            step = float(grid.last_until(first_candidate)) + 1
            end = float(grid.times(step))
            now = now if is_constant else self._rates(end)
            rates = self._per_tick(now.terms)
            _check_bound(rates.sum(), bound)
            n_candidates = 1 + generator.poisson(bound * (end - first_candidate))
            n_events = generator.binomial(n_candidates, rates.sum() / bound)
        for _ in range(min(n_events, most - self.n_drawn)):
            self._record(now.ends, pick(rates, generator), end)
        return step

    def run_steps(self, grid: Grid, real: np.ndarray, most: int) -> None:
        """Draw the events at the end of each step of the `grid`. The `real` ones at some positions happen too."""
        data = self._data
        ticks, added = data.history.events.ticks[real].astype(float), 0
        if grid.is_coarse:
            cuts, pace = np.arange(grid.n_steps + 1.0), np.inf
        else:
            period = grid.ends[0], grid.ends[-1]
            jumps, pace = given_cuts(data.namespace, self._mode, period, data.choices, grid)
            cuts = np.union1d(grid.around(jumps), grid.last_until(np.append(ticks, period)))
        for done, last in itertools.pairwise(cuts):
            upto = int(np.searchsorted(ticks, grid.times(done + 1)))
            self.add_real(real[added:upto])
            added = upto
            while done < last and self.n_drawn < most:
                done = self._draw_steps(grid, done, last, pace, most)
            if self.n_drawn == most:
                break
        self.add_real(real[added:])

    def run(self, period: tuple[float, float], real: np.ndarray, most: int) -> None:
        """Draw the events of a period, in which the `real` ones at some positions happen too."""
        data = self._data
        cuts, pace = given_cuts(data.namespace, self._mode, period, data.choices, None)
        ticks = data.history.events.ticks[real].astype(float)
        never = data.history.origin + data.history.timeline.never
        cuts = np.unique(np.concatenate([cuts, ticks, period, [never]]))
        cuts = cuts[(cuts >= period[0]) & (cuts <= period[1])]
        added = 0
        for begin, end in zip(cuts, [*cuts[1:], period[1]], strict=True):
            upto = np.searchsorted(ticks, begin, side="right")
            self.add_real(real[added:upto])
            self.draw_until(begin, end, pace, most)
            added = upto


def replay_period(fitted: Fitted, n: int, seed: Seed) -> Iterator[tuple[Events, bool]]:
    """Yield the log up to the period's end with its modelled events drawn anew, and whether that exploded."""
    data, generator = fitted.bound.data, np.random.default_rng(seed)
    assert isinstance(data, RateData)
    most = EXPLOSION * len(data.choices) + _LEAST_LIMIT
    real = np.setdiff1d(np.flatnonzero(data.history.events.ticks <= data.period[1]), data.choices.events)
    with progress("Simulating", n, "log") as bar:
        for _ in range(n):
            process = Process(fitted, most, generator, data.choices.ticks)
            try:
                if data.grid is None:
                    process.run(data.period, real, most)
                else:
                    process.run_steps(data.grid, real, most)
                yield process.events, process.n_drawn == most
            except OverflowError:
                yield process.events, True
            bar.update()


def continue_in_time(fitted: Fitted, n_events: int, seed: Seed) -> EventLog:
    """Go on from the end of the period or of the log, whichever is later."""
    data = fitted.bound.data
    assert isinstance(data, RateData)
    check_count(n_events, "n_events", 1)
    history, old = data.history, data.history.events
    refuse_aggregates(history)
    start, length = max(data.period[1], float(old.ticks[-1])), np.ptp(data.period)
    if data.grid is not None:
        last = float(old.ticks[-1])  # which is on the grid
        n_quiet = np.floor(max(data.grid.ends[-1] - last, 0) / data.grid.step + _JUST_BEFORE)
        start, length = last + n_quiet * data.grid.step, data.grid.n_steps * data.grid.step
    process = Process(
        fitted, n_events, np.random.default_rng(seed), np.array([start + length / 1e6, start + length])
    )
    process.add_real(np.arange(len(old)))
    n_empty = 0
    with progress("Simulating", n_events, "event") as bar:
        while (before := process.n_drawn) < n_events:
            try:
                if data.grid is None:
                    process.run((start, start + length), np.empty(0, int), n_events)
                else:
                    process.run_steps(data.grid.continued(start), np.empty(0, int), n_events)
            except OverflowError:
                raise ValueError(
                    f"The rates become infinite after {process.n_drawn:,} more events, since events raise them without "
                    "limit. Ask for fewer, or use counts in their log_ form."
                ) from None
            start, n_empty = start + length, 0 if process.n_drawn > before else n_empty + 1
            if n_empty == _MOST_PERIODS:
                raise ValueError(
                    f"After {before:,} more events, nothing happens in {n_empty} periods as long as the fitted one. "
                    "Ask for fewer, or give later exits."
                )
            bar.update(process.n_drawn - before)
    events, options = process.events, data.log.options
    frame, new = data.log.listed(events.like).reset_index(drop=True), events.ticks[len(old) :]
    if history.clock.is_numeric:
        frame[options.time] = np.append(old.ticks, new)
    else:
        frame[options.time] = history.clock.times(np.append(old.ticks, np.ceil(new).astype(np.int64)))
    for name, nodes in ((options.sender, events.senders), (options.receiver, events.receivers)):
        frame[name] = history.ids[nodes].infer_objects()
    return EventLog.of_rows(frame, options, np.arange(len(old), len(frame)))
