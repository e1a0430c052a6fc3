"""Ways to draw a candidate, each with the exact chance that it gives any node.

None of them lists a neighbourhood. A draw of -1 is a blank, which counts as a draw and adds nothing.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numba import int64

from ..base.jit import lean_kernel
from ..base.prefetch import prefetch
from ..events.index_kernels import first_not_before
from ..events.stream import Stream
from ..events.variables import Choices, Paths, Query, Tied

Found = TypeVar("Found")


@dataclass
class Draws:
    """One proposal's draws for some choices: `values` are uniform, and choice `c` has ``starts[c]:starts[c + 1]``."""

    choices: Choices
    starts: np.ndarray
    values: np.ndarray
    totals: Any = None  # for each choice, what `chances` must divide by

    def spread(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, np.diff(self.starts))

    def among(self, first: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Pick one of each choice's `size` positions from `first` on."""
        self.totals = size
        return self.spread(first) + (self.values * self.spread(size)).astype(np.int64)


class Proposal:
    """A distribution over nodes, for each choice."""

    #: The share of the draws that it keeps whatever the pilot finds, for the nodes that little else reaches.
    least_share = 0.0

    def has_any(self, choices: Choices) -> np.ndarray:
        return np.ones(len(choices), bool)

    def draws_partners_in(self, stream: Stream) -> bool:
        """Tell whether it draws only nodes that have a row of `stream` with the sender."""
        return False

    def draw(self, draws: Draws) -> np.ndarray:
        raise NotImplementedError

    def ways(self, query: Query, lookup: "Lookup") -> np.ndarray | float:
        """Count the ways, of ``draws.totals``, in which each candidate can be drawn."""
        raise NotImplementedError


class Lookup:
    """Reads each pair variable once for a query, whether a proposal or the formula asks."""

    def __init__(self, query: Query) -> None:
        self.query = query
        self.values: dict[Any, Any] = {}

    def get(self, key: Hashable, read: Callable[[Query], Found]) -> Found:
        if key not in self.values:
            self.values[key] = read(self.query)
        return self.values[key]


@dataclass(eq=False)
class Weighted(Proposal):
    """Any node, by the weights of the choice's epoch. A node holds a whole number of an epoch's slots."""

    ends: np.ndarray  # the last tick of each epoch
    held: np.ndarray  # epochs by nodes
    slots: np.ndarray  # epochs by slots

    least_share = 0.04

    @classmethod
    def of(cls, ends: np.ndarray, weights: list[np.ndarray]) -> "Weighted":
        n_slots = max(2 * len(weights[0]), 4096)
        edges = [np.round(np.cumsum(one) * (n_slots / one.sum())).astype(np.int32) for one in weights]
        held = np.array([np.diff(one, prepend=np.int32(0)) for one in edges])
        return cls(
            ends, held, np.array([np.repeat(np.arange(len(one), dtype=np.int32), one) for one in held])
        )

    def _epochs(self, choices: Choices) -> np.ndarray:
        return np.searchsorted(self.ends[:-1], choices.ticks)

    def draw(self, draws: Draws) -> np.ndarray:
        size = self.slots.shape[1]
        return self.slots.take(
            draws.among(self._epochs(draws.choices) * size, np.full(len(draws.choices), size))
        )

    def ways(self, query: Query, lookup: Lookup) -> np.ndarray | float:
        return self.held.take(query.spread(self._epochs(query.choices) * self.held.shape[1]) + query.nodes)


@dataclass(eq=False)
class Anyone(Proposal):
    """Any node, with equal chances."""

    n_nodes: int

    least_share = 0.04

    def draw(self, draws: Draws) -> np.ndarray:
        n = len(draws.choices)
        return draws.among(np.zeros(n, np.int64), np.full(n, self.n_nodes))

    def ways(self, query: Query, lookup: Lookup) -> np.ndarray | float:
        return 1.0


@dataclass(eq=False)
class Recent(Proposal):
    """The receiver ("in") or the sender ("out") of one of the `last` events of the whole log."""

    stream: Stream
    side: str
    last: int

    def has_any(self, choices: Choices) -> np.ndarray:
        return self.stream.now(choices.ticks) > 0

    def draw(self, draws: Draws) -> np.ndarray:
        now = self.stream.now(draws.choices.ticks)
        size = np.minimum(now, self.last)
        return (self.stream.receivers if self.side == "in" else self.stream.senders)[
            draws.among(now - size, size)
        ]

    def ways(self, query: Query, lookup: Lookup) -> np.ndarray | float:
        lists, now = self.stream.rows(self.side), self.stream.now(query.choices.ticks)
        ever = lookup.get((self.stream, self.side), lambda _: lists.search(query.nodes, query.starts, now)[0])
        if self.last >= len(self.stream):
            return ever
        return ever - lists.search(query.nodes, query.starts, now - np.minimum(now, self.last))[0]


@dataclass(eq=False)
class Partners(Proposal):
    """One of the sender's partners, with equal chances."""

    tied: Tied

    least_share = 0.15

    def draws_partners_in(self, stream: Stream) -> bool:
        return self.tied.stream is stream

    def has_any(self, choices: Choices) -> np.ndarray:
        return self.tied.work(choices) > 0

    def draw(self, draws: Draws) -> np.ndarray:
        ties = self.tied.ties
        return ties.node[draws.among(ties.ptr[draws.choices.senders], self.tied.work(draws.choices))]

    def ways(self, query: Query, lookup: Lookup) -> np.ndarray | float:
        return lookup.get(self.tied, self.tied.at)


@dataclass(eq=False)
class OwnRecent(Proposal):
    """The other party to one of the `last` events that the sender sent ("out") or received ("in")."""

    stream: Stream
    side: str
    last: int

    def draws_partners_in(self, stream: Stream) -> bool:
        return self.stream is stream

    def _span(self, choices: Choices) -> tuple[np.ndarray, np.ndarray]:
        starts, now = np.arange(len(choices) + 1), self.stream.now(choices.ticks)
        rank, last = self.stream.rows(self.side).search(choices.senders, starts, now)
        size = np.minimum(rank, self.last)
        return last + 1 - size, size

    def has_any(self, choices: Choices) -> np.ndarray:
        return self._span(choices)[1] > 0

    def draw(self, draws: Draws) -> np.ndarray:
        positions = self.stream.rows(self.side).when[draws.among(*self._span(draws.choices))]
        return (self.stream.senders if self.side == "in" else self.stream.receivers)[positions]

    def ways(self, query: Query, lookup: Lookup) -> np.ndarray | float:
        stream, choices = self.stream, query.choices

        def read(_: Query) -> tuple[np.ndarray, np.ndarray]:
            pairs = stream.pairs_of(
                stream.ties(self.side).find(choices.senders, query.starts, query.nodes), self.side
            )
            return pairs, stream.rows("pair").search(pairs, query.starts, stream.now(choices.ticks))[0]

        pairs, ever = lookup.get((stream, self.side, "pair"), read)
        if self.last >= len(stream):
            return ever
        since = stream.rows(self.side).when.take(self._span(choices)[0], mode="clip")
        return np.maximum(ever - stream.rows("pair").search(pairs, query.starts, since)[0], 0)


class HubRecent(OwnRecent):
    """The same for busy senders alone. A pilot sees too few of their choices to be trusted with dropping it."""

    least_share = 0.05

    def has_any(self, choices: Choices) -> np.ndarray:
        ptr = self.stream.rows(self.side).ptr
        is_busy = ptr[choices.senders + 1] - ptr[choices.senders] > max(200, 4 * self.last)
        return is_busy & super().has_any(choices)


@dataclass(eq=False)
class TwoSteps(Proposal):
    """The end of one of the two-step paths from the sender, all paths being equally likely."""

    paths: Paths

    least_share = 0.04

    def has_any(self, choices: Choices) -> np.ndarray:
        return Tied(self.paths.stream, self.paths.first).work(choices) > 0

    def draw(self, draws: Draws) -> np.ndarray:
        stream, choices = self.paths.stream, draws.choices
        first, second = stream.ties(self.paths.first), stream.ties(self.paths.second)
        nodes, draws.totals = np.empty(len(draws.values), np.int32), np.empty(len(choices))
        line = np.empty((first.ptr[choices.senders + 1] - first.ptr[choices.senders]).max() + 1, np.int64)
        moments = choices.senders, stream.now(choices.ticks)
        _draw_paths(*first[:3], *second[:3], *moments, draws.starts, draws.values, line, nodes, draws.totals)
        return nodes

    def ways(self, query: Query, lookup: Lookup) -> np.ndarray | float:
        return lookup.get(self.paths, self.paths.at)


@lean_kernel
def _draw_paths(
    ptr1: np.ndarray,
    node1: np.ndarray,
    when1: np.ndarray,
    ptr2: np.ndarray,
    node2: np.ndarray,
    when2: np.ndarray,
    senders: np.ndarray,
    now: np.ndarray,
    starts: np.ndarray,
    values: np.ndarray,
    line: np.ndarray,
    nodes: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Line up the paths as of the end of a run of choices by one sender. Those that are too new are blanks."""
    run_end = 0
    for choice in range(len(senders)):
        sender, begin = senders[choice], int64(ptr1[senders[choice]])
        if choice == run_end:
            # The longer the sender's list, the more choices share the work of lining it up.
            longest = choice + 1 + (ptr1[sender + 1] - begin) // 32
            run_end = choice + 1
            while (
                run_end < min(longest, len(senders))
                and senders[run_end] == sender
                and now[run_end] >= now[run_end - 1]
            ):
                run_end += 1
            moment = now[run_end - 1]
            line[0] = 0
            steps = first_not_before(when1, begin, int64(ptr1[sender + 1]), moment) - begin
            for step in range(steps):
                prefetch(when2, ptr2[node1[begin + step] + 1] - 1)
            for step in range(steps):
                first, last = int64(ptr2[node1[begin + step]]), int64(ptr2[node1[begin + step] + 1])
                line[step + 1] = line[step] + first_not_before(when2, first, last, moment) - first
        steps = first_not_before(when1, begin, int64(ptr1[sender + 1]), now[choice]) - begin
        totals[choice] = line[steps]
        for draw in range(starts[choice], starts[choice + 1]):
            nodes[draw] = -1
            if line[steps]:
                place = int64(values[draw] * line[steps])
                step = first_not_before(line, int64(0), steps + 1, place + 1) - 1
                nodes[draw] = ptr2[node1[begin + step]] + place - line[step]
    # The entries become nodes in a loop of their own, so that their cache misses overlap.
    for choice in range(len(senders)):
        for draw in range(starts[choice], starts[choice + 1]):
            entry = max(nodes[draw], 0)
            is_path = (nodes[draw] >= 0) & (when2[entry] < now[choice])
            nodes[draw] = (node2[entry] + 1) * is_path - 1
