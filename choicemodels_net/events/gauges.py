"""Gauges turn a key's earlier rows into a number: a total, a level, a recency or a fading total.

The key is a node or a pair. A gauge's state changes only when a row arrives or leaves its window, so nodes
with equal states can share one row. Its value may also depend on the time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import index_kernels as kernels
from .stream import Lists, Stream

State = list[np.ndarray]


@dataclass(frozen=True)
class Timeline:
    """Measures time from the log's first event."""

    origin: Any
    unit: float
    shortest: float  # the least time between distinct ticks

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


@dataclass(eq=False)
class Gauge:
    """Counts rows or, given `totals` for every entry, reads the last of those."""

    stream: Stream
    lists: Lists
    window: Any = None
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

    def _search(self, keys: np.ndarray, starts: np.ndarray, ticks: np.ndarray) -> list[Any]:
        return [self.lists.search(keys, starts, now) for now in self.moments(ticks)]

    def state(self, keys: np.ndarray, starts: np.ndarray, ticks: np.ndarray) -> State:
        """Read the state of each row's key at its choice's tick."""
        totals = [
            rank.astype(float) if self.totals is None else pick(self.totals, last, self.otherwise)
            for rank, last in self._search(keys, starts, ticks)
        ]
        return [totals[0] if self.window is None else totals[0] - totals[1]]

    def value(self, state: State, elapsed: Callable[[], np.ndarray]) -> np.ndarray:
        """Turn states into values. `elapsed` gives the time of each."""
        return state[0]


@dataclass(eq=False, kw_only=True)
class _Timed(Gauge):
    timeline: Timeline

    drifts = True

    def _time_of(self, entries: np.ndarray) -> np.ndarray:
        """Tell when `entries` happened, with the log's start for -1."""
        ticks = self.stream.ticks[self.lists.when.take(entries, mode="clip")]
        return np.where(entries >= 0, self.timeline.elapsed(ticks), 0.0)


@dataclass(eq=False, kw_only=True)
class Recency(_Timed):
    """One over the time since the last row, or since the log began."""

    drifts_when_empty = True

    def state(self, keys: np.ndarray, starts: np.ndarray, ticks: np.ndarray) -> State:
        (_, last), *earlier = self._search(keys, starts, ticks)
        return [self._time_of(np.where(last == earlier[0][1], -1, last) if earlier else last)]

    def value(self, state: State, elapsed: Callable[[], np.ndarray]) -> np.ndarray:
        now = elapsed()
        age = now - state[0]
        np.maximum(age, self.timeline.shortest, out=age)
        if not now.all():
            age[now == 0] = np.inf
        return np.divide(1 / self.timeline.unit, age, out=age)


@dataclass(eq=False, kw_only=True)
class Fading(_Timed):
    """A total in which each row loses half of its weight every `half_life`."""

    half_life: float

    def state(self, keys: np.ndarray, starts: np.ndarray, ticks: np.ndarray) -> State:
        assert self.totals is not None
        (_, last), *earlier = self._search(keys, starts, ticks)
        total, time = pick(self.totals, last), self._time_of(last)
        if earlier:
            gone = earlier[0][1]
            total -= pick(self.totals, gone) * np.exp2((self._time_of(gone) - time) / self.half_life)
            time[gone == last] = 0
        return [total, time]

    def value(self, state: State, elapsed: Callable[[], np.ndarray]) -> np.ndarray:
        return state[0] * np.exp2((state[1] - elapsed()) / self.half_life)
