"""Gauges turn a key's earlier rows into a number: a total, a level, a recency or a fading total.

The key is a node or a pair. A gauge's state changes only when a row arrives or leaves its window, so nodes
with equal states can share one row. Its value may also depend on the time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from . import index_kernels as kernels
from .stream import Lists, Stream

State = list[np.ndarray]


@dataclass(frozen=True)
class Timeline:
    """Measures time from the log's first event."""

    origin: float
    unit: float
    shortest: float  # the least time between distinct ticks
    never: float  # the elapsed time from which a recency counts where there was no event

    def elapsed(self, ticks: np.ndarray) -> np.ndarray:
        return (ticks - self.origin).astype(float)


def pick(values: np.ndarray, entries: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    """Look up `entries` as floats, where -1 stands for none."""
    if not len(values):
        return np.full(len(entries), otherwise)
    return np.where(entries >= 0, values.take(entries, mode="clip"), np.float64(otherwise))


def running(lists: Lists, values: np.ndarray, half_lives: np.ndarray | None = None) -> np.ndarray:
    """Sum the `values` of each key's entries, up to each of them."""
    totals = values.astype(np.int32 if values.dtype.kind == "i" and half_lives is None else float)
    kernels.running_totals(lists.ptr, totals, np.empty(0) if half_lives is None else half_lives)
    return totals


class Runs(NamedTuple):
    """Sums within runs of entries, from which a window's total is added up.

    A window holds the tail of one run and the head of the next. A difference of running totals would be
    simpler, but a huge amount would then blur every later window, long after it had left.
    """

    heads: np.ndarray
    tails: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(
        cls, lists: Lists, values: np.ndarray, ticks: np.ndarray, window: float, half_lives: np.ndarray
    ) -> "Runs":
        runs = cls(values.astype(float), values.astype(float), np.empty(len(values), np.int32))
        kernels.totals_in_runs(lists.ptr, ticks, window, half_lives, *runs)
        return runs

    def split(self, last: np.ndarray, count: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the tail and the head that make up `count` entries up to `last`, and where the tail ends."""
        last = np.where(count > 0, last, -1)
        first = last - count + 1
        end = self.ends.take(first, mode="clip")
        tail = np.where(last >= end, first, -1)
        return (
            pick(self.tails, tail),
            pick(self.heads, np.where(last == end, -1, last)),
            np.minimum(end, last),
        )


@dataclass(eq=False)
class Gauge:
    """Counts rows or, given `totals` for every entry, reads the last of those."""

    stream: Stream
    lists: Lists
    window: float | None = None
    totals: np.ndarray | None = None
    otherwise: float = 0.0

    #: Whether the value drifts between rows, and whether it does so even where there were none.
    drifts = False
    drifts_when_empty = False

    def moments(self, ticks: np.ndarray) -> list[np.ndarray]:
        """Count the stream's rows before each tick, and before the start of its window."""
        return [
            self.stream.now(at) for at in ([ticks] if self.window is None else [ticks, ticks - self.window])
        ]

    def _search(
        self, keys: np.ndarray, starts: np.ndarray, ticks: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        return [self.lists.search(keys, starts, now) for now in self.moments(ticks)]

    def state(self, keys: np.ndarray, starts: np.ndarray, ticks: np.ndarray) -> State:
        """Read the state of each row's key at its choice's tick."""
        totals = [
            rank.astype(float) if self.totals is None else pick(self.totals, last, self.otherwise)
            for rank, last in self._search(keys, starts, ticks)
        ]
        return [totals[0] if len(totals) == 1 else totals[0] - totals[1]]

    def value(self, state: State, elapsed: Callable[[], np.ndarray]) -> np.ndarray:
        """Turn states into values. `elapsed` gives the time of each."""
        return state[0]

    def singularity(self, state: State) -> tuple[np.ndarray, float]:
        """Tell, for a gauge that drifts, on which spans of time its value and its log are smooth.

        A span may be as long as the time since each state's returned time, or as the returned length.
        """
        raise NotImplementedError


class LastCount(Gauge):
    """Counts the rows at the stream's latest earlier time."""

    def moments(self, ticks: np.ndarray) -> list[np.ndarray]:
        now = self.stream.now(ticks)
        return [now, self.stream.before_latest(now)]


@dataclass(eq=False, kw_only=True)
class WindowTotal(Gauge):
    """The sum of the amounts inside the window."""

    runs: Runs

    def state(self, keys: np.ndarray, starts: np.ndarray, ticks: np.ndarray) -> State:
        (count, last), (gone, _) = self._search(keys, starts, ticks)
        tail, head, _ = self.runs.split(last, count - gone)
        return [tail + head]


@dataclass(eq=False, kw_only=True)
class _Timed(Gauge):
    timeline: Timeline

    drifts = True

    def _time_of(self, entries: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
        """Tell when `entries` happened, with `otherwise` for -1."""
        ticks = self.stream.ticks.take(self.lists.when.take(entries, mode="clip"), mode="clip")
        return np.where(entries >= 0, self.timeline.elapsed(ticks), otherwise)


@dataclass(eq=False, kw_only=True)
class Recency(_Timed):
    """One over the time since the last row, or since the log's origin."""

    drifts_when_empty = True

    def state(self, keys: np.ndarray, starts: np.ndarray, ticks: np.ndarray) -> State:
        (_, last), *earlier = self._search(keys, starts, ticks)
        return [
            self._time_of(np.where(last == earlier[0][1], -1, last) if earlier else last, self.timeline.never)
        ]

    def value(self, state: State, elapsed: Callable[[], np.ndarray]) -> np.ndarray:
        now = elapsed()
        age = now - state[0]
        np.maximum(age, self.timeline.shortest, out=age)
        if (is_early := now <= self.timeline.never).any():
            age[is_early & (state[0] == self.timeline.never)] = np.inf
        return np.divide(1 / self.timeline.unit, age, out=age)

    def singularity(self, state: State) -> tuple[np.ndarray, float]:
        return state[0], 0.0


@dataclass(eq=False, kw_only=True)
class Fading(_Timed):
    """A total in which each row loses half of its weight every `half_life`."""

    half_life: float
    runs: Runs | None = None  # with a window, in place of `totals`

    def state(self, keys: np.ndarray, starts: np.ndarray, ticks: np.ndarray) -> State:
        (count, last), *earlier = self._search(keys, starts, ticks)
        if self.runs is None:
            assert self.totals is not None
            return [pick(self.totals, last), self._time_of(last)]
        count -= earlier[0][0]
        tail, head, end = self.runs.split(last, count)
        time = self._time_of(np.where(count > 0, last, -1))
        return [tail * np.exp2((self._time_of(end) - time) / self.half_life) + head, time]

    def value(self, state: State, elapsed: Callable[[], np.ndarray]) -> np.ndarray:
        # A question about a time before the first event must not fade nothing up to infinity.
        return state[0] * np.exp2(np.minimum((state[1] - elapsed()) / self.half_life, 64))

    def singularity(self, state: State) -> tuple[np.ndarray, float]:
        total, time = state
        has_faded_to_one = time + self.half_life * np.log2(np.maximum(np.abs(total), 1))
        return np.where(total == 0, -np.inf, has_faded_to_one), self.half_life
