"""What can be known about a candidate, about its pair with the sender, or about the event.

Every feature is read through these, whether its rows are sampled or collapsed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..base.aliases import Column, Positions
from . import index_kernels, path_kernels
from .aggregates import Gauge, State, Timeline, pick
from .array_store import scratch
from .stream import Stream, TieLists

_REVERSED = {"out": "in", "in": "out", "either": "either"}
_MOST_PEERS = 1_000_000  # listed at once for four-cycles


class Choices(NamedTuple):
    """Some choices: their positions among the events, and who chose whom when. -1 stands for nobody."""

    events: np.ndarray
    senders: np.ndarray
    chosen: np.ndarray
    ticks: np.ndarray

    def take(self, positions: Positions) -> "Choices":
        return Choices(*(np.ascontiguousarray(array[positions]) for array in self))

    def __len__(self) -> int:
        return len(self.events)

    def but(self, **fields: np.ndarray) -> "Choices":
        """Replace some fields. A named tuple's own method for that fails here, since it relies on the length."""
        return Choices(**self._asdict() | fields)

    def by_sender(self) -> np.ndarray:
        """Order the choices so that each sender's come together, which lets them share their work."""
        return np.lexsort((self.ticks, self.senders))


class Query(NamedTuple):
    """Candidates for some choices: choice `c` has ``nodes[starts[c]:starts[c + 1]]``."""

    choices: Choices
    starts: np.ndarray
    nodes: np.ndarray

    @classmethod
    def one_each(cls, choices: Choices, nodes: np.ndarray) -> "Query":
        return cls(choices, np.arange(len(nodes) + 1), nodes)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Repeat each choice's value for its candidates."""
        return np.repeat(values, np.diff(self.starts))


class Listing(NamedTuple):
    """For each choice, the nodes whose value may differ from that of a stranger, and their values."""

    starts: np.ndarray
    nodes: np.ndarray
    values: np.ndarray


PairChanges = tuple[np.ndarray, np.ndarray, np.ndarray]  # senders, candidates, and positions among some ticks


def new_pairs(stream: Stream, side: str, now: np.ndarray) -> PairChanges:
    """List the rows that each count in `now` adds to the previous one, as their sender sees them on one `side`."""
    ends = stream.senders[now[0] : now[-1]], stream.receivers[now[0] : now[-1]]
    moments = np.repeat(np.arange(1, len(now)), np.diff(now))
    if side == "either":
        return np.append(*ends), np.append(*ends[::-1]), np.tile(moments, 2)
    return (ends[0], ends[1], moments) if side == "out" else (ends[1], ends[0], moments)


class NodeVariable:
    """A property of the candidate alone."""

    drifts = False

    @property
    def drifts_for_strangers(self) -> bool:
        return self.drifts

    def singularity(self, state: State) -> tuple[np.ndarray, float]:
        """Tell, for a variable that drifts, where it is smooth in time. See `Gauge.singularity`."""
        raise NotImplementedError

    def state(self, query: Query) -> State:
        raise NotImplementedError

    def value(self, state: State, elapsed: Callable[[], np.ndarray]) -> np.ndarray:
        return state[0]

    def changes(self, ticks: np.ndarray) -> list[np.ndarray]:
        """List ``choice * n_nodes + node`` wherever a state may differ from that at the previous tick."""
        return []


@dataclass(eq=False)
class Fixed(NodeVariable):
    """An attribute that never changes."""

    values: np.ndarray

    def state(self, query: Query) -> State:
        return [self.values[query.nodes]]


@dataclass(eq=False)
class NodeGauge(NodeVariable):
    """A gauge of the candidate's own rows."""

    gauge: Gauge

    def __post_init__(self) -> None:
        self.drifts = self.gauge.drifts

    def state(self, query: Query) -> State:
        return self.gauge.state(query.nodes, query.starts, query.choices.ticks)

    def value(self, state: State, elapsed: Callable[[], np.ndarray]) -> np.ndarray:
        return self.gauge.value(state, elapsed)

    def singularity(self, state: State) -> tuple[np.ndarray, float]:
        return self.gauge.singularity(state)

    def changes(self, ticks: np.ndarray) -> list[np.ndarray]:
        found = []
        for now in self.gauge.moments(ticks):
            changes = np.empty(2 * int(now[-1] - now[0]), np.int64)
            found.append(changes[: index_kernels.find_changes(*self.gauge.lists, now, changes)])
        return found


class Absences(NamedTuple):
    """The stretches between spells of presence, from `begins` until before `ends`, by node and then by time."""

    nodes: np.ndarray
    begins: np.ndarray
    ends: np.ndarray


@dataclass(eq=False)
class Availability(NodeVariable):
    """Whether a node is an alternative: from the tick `enter` until before `leave`, but for its `absences`."""

    enter: np.ndarray
    leave: np.ndarray
    absences: Absences | None = None

    def not_before(self, ticks: np.ndarray) -> "Availability":
        """Keep each node away until its tick."""
        enter = np.maximum(self.enter, ticks)
        if self.absences is None:
            return Availability(enter, self.leave)
        nodes, begins, ends = self.absences
        begins = np.maximum(begins, enter[nodes])
        return Availability(
            enter, self.leave, Absences(*(part[begins < ends] for part in (nodes, begins, ends)))
        )

    @cached_property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """What `index_kernels.is_present` reads."""
        if self.absences is None:
            return self.enter, self.leave, np.empty(0, np.int64), self.enter[:0], self.enter[:0]
        nodes, begins, ends = self.absences
        return self.enter, self.leave, np.searchsorted(nodes, np.arange(len(self.enter) + 1)), begins, ends

    def holds(self, nodes: np.ndarray, ticks: np.ndarray | float) -> np.ndarray:
        inside = (self.enter[nodes] <= ticks) & (ticks < self.leave[nodes])
        return inside if self.absences is None else inside & ~self.is_between_spells(nodes, ticks)

    def is_between_spells(self, nodes: np.ndarray, ticks: np.ndarray | float) -> np.ndarray:
        """Mark the nodes that have left and will return."""
        nodes, ticks = np.broadcast_arrays(nodes, ticks)
        marks = np.zeros(nodes.shape, bool)
        if self.absences is not None:
            ptr, begins, ends = self.arrays[2:]
            index_kernels.mark_absent(ptr, begins, ends, nodes.flatten(), ticks.flatten(), marks.reshape(-1))
        return marks

    def state(self, query: Query) -> State:
        return [self.holds(query.nodes, query.spread(query.choices.ticks)).astype(float)]

    def changes(self, ticks: np.ndarray) -> list[np.ndarray]:
        found = []
        for edges in (self.enter, self.leave):
            nodes = np.flatnonzero((edges > ticks[0]) & (edges <= ticks[-1]))
            found.append(np.searchsorted(ticks, edges[nodes]) * len(edges) + nodes)
        if self.absences is not None:
            for edges in (self.absences.begins, self.absences.ends):
                inside = (edges > ticks[0]) & (edges <= ticks[-1])
                found.append(
                    np.searchsorted(ticks, edges[inside]) * len(self.enter) + self.absences.nodes[inside]
                )
        return found

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        begins, ends = self.arrays[3:]
        return np.sort(np.append(self.enter, ends)), np.sort(
            np.append(np.maximum(self.leave, self.enter), begins)
        )

    def count(self, ticks: np.ndarray) -> np.ndarray:
        """Count the nodes that are alternatives at each tick."""
        entered, left = (np.searchsorted(edges, ticks, side="right") for edges in self._sorted)
        return entered - left


class PairVariable:
    """A property of the sender and the candidate, which is the same for all strangers."""

    drifts = drifts_for_strangers = False
    #: Whether it has `changes`.
    lists_changes = False

    def changes(self, ticks: np.ndarray) -> list[PairChanges]:
        """List the pairs whose value may differ from that at the previous tick."""
        raise NotImplementedError

    def at(self, query: Query) -> np.ndarray:
        """Read the values of given candidates."""
        raise NotImplementedError

    def listing(self, choices: Choices) -> Listing:
        """List all that are no strangers."""
        raise NotImplementedError

    def work(self, choices: Choices) -> np.ndarray:
        """Bound the steps that each choice's listing takes, and so its length."""
        raise NotImplementedError

    def of_strangers(self, elapsed: np.ndarray) -> np.ndarray:
        """Return a stranger's value at some times."""
        return np.zeros(len(elapsed))


@dataclass(eq=False)
class Tied(PairVariable):
    """Whether the two have ever had a row, going "out" of the sender, "in" to it, or "either" way."""

    stream: Stream
    side: str

    lists_changes = True

    @property
    def ties(self) -> TieLists:
        return self.stream.ties(self.side)

    def changes(self, ticks: np.ndarray) -> list[PairChanges]:
        return [new_pairs(self.stream, self.side, self.stream.now(ticks))]

    def spread_changes(self, changes: PairChanges, ticks: np.ndarray) -> PairChanges:
        """Pair each sender in `changes` with all whom the candidate there is tied to by then."""
        senders, middles, moments = changes
        starts, entries = self.ties.lists.before(middles, self.stream.now(ticks)[moments])
        return (
            np.repeat(senders, np.diff(starts)),
            self.ties.node[entries],
            np.repeat(moments, np.diff(starts)),
        )

    def _values(self, entries: np.ndarray, query: Query) -> np.ndarray:
        now = query.spread(self.stream.now(query.choices.ticks))
        return (pick(self.ties.when, entries, np.inf) < now).astype(float)

    def at(self, query: Query) -> np.ndarray:
        return self._values(self.ties.find(query.choices.senders, query.starts, query.nodes), query)

    def listing(self, choices: Choices) -> Listing:
        starts, entries = self.ties.lists.before(choices.senders, self.stream.now(choices.ticks))
        nodes = self.ties.node[entries]
        return Listing(starts, nodes, self._values(entries, Query(choices, starts, nodes)))

    def work(self, choices: Choices) -> np.ndarray:
        now = self.stream.now(choices.ticks)
        return self.ties.lists.search(choices.senders, np.arange(len(choices) + 1), now)[0].astype(float)


@dataclass(eq=False)
class PairGauge(Tied):
    """A gauge of the pair's rows in one direction."""

    gauge: Gauge
    timeline: Timeline

    def __post_init__(self) -> None:
        self.drifts, self.drifts_for_strangers = self.gauge.drifts, self.gauge.drifts_when_empty

    def changes(self, ticks: np.ndarray) -> list[PairChanges]:
        return [new_pairs(self.stream, self.side, now) for now in self.gauge.moments(ticks)]

    def _values(self, entries: np.ndarray, query: Query) -> np.ndarray:
        state = self.gauge.state(self.stream.pairs_of(entries, self.side), query.starts, query.choices.ticks)
        return self.gauge.value(state, lambda: query.spread(self.timeline.elapsed(query.choices.ticks)))

    def of_strangers(self, elapsed: np.ndarray) -> np.ndarray:
        if not self.drifts_for_strangers:
            return np.zeros(len(elapsed))
        return self.gauge.value([np.full(len(elapsed), self.timeline.never)], lambda: elapsed)


@dataclass(eq=False)
class Paths(PairVariable):
    """The number of nodes that link the sender, by a `first` tie, to the candidate, by a `second`."""

    stream: Stream
    first: str
    second: str
    only_whether: bool = False  # lets more rows collapse

    lists_changes = True

    def changes(self, ticks: np.ndarray) -> list[PairChanges]:
        lasting, now = self.stream.lasting or self.stream, self.stream.now(ticks)

        def through(step: str, onward: str) -> PairChanges:
            """List the ends of the paths in which a tie of one `step` begins or ends."""
            ties = self.stream.ties(step)
            entries = np.flatnonzero((ties.when >= now[0]) & (ties.when < now[-1]))
            owners = (np.searchsorted(ties.ptr, entries, side="right") - 1).astype(np.int32)
            changed = owners, ties.node[entries], np.searchsorted(now, ties.when[entries], side="right")
            return Tied(lasting, onward).spread_changes(changed, ticks)

        candidates, senders, moments = through(_REVERSED[self.second], _REVERSED[self.first])
        return [through(self.first, self.second), (senders, candidates, moments)]

    def _count(
        self, choices: Choices, listing: bool, starts: np.ndarray, nodes: np.ndarray, counts: np.ndarray
    ) -> None:
        first, second = self.stream.ties(self.first), self.stream.ties(self.second)
        longest = (first.ptr[choices.senders + 1] - first.ptr[choices.senders]).max(initial=0)
        hubs, shortcuts = self.stream.hubs(self.second), None
        if len(hubs.owners) or self.stream.n_nodes >= path_kernels.SIEVE_FROM:
            shortcuts = hubs, np.zeros(path_kernels.SIEVE, bool), np.empty((2, 64), np.int32)
        path_kernels.two_steps(
            tuple(first),
            tuple(second),
            shortcuts,
            choices.senders,
            self.stream.now(choices.ticks),
            listing,
            starts,
            nodes,
            counts,
            *self._scratch(),
            np.empty((4, longest), np.int32),
            np.full(len(choices), -1, np.int32),
        )

    def _scratch(self) -> tuple[np.ndarray, np.ndarray]:
        return scratch("zeros", self.stream.n_nodes), scratch("touched", self.stream.n_nodes + 1)

    def _finish(self, counts: np.ndarray) -> np.ndarray:
        return np.minimum(counts, 1, out=counts) if self.only_whether else counts

    def at(self, query: Query) -> np.ndarray:
        counts = np.empty(len(query.nodes))
        self._count(query.choices, False, query.starts, query.nodes, counts)
        return self._finish(counts)

    def listing(self, choices: Choices) -> Listing:
        room = int(np.minimum(self.work(choices), self.stream.n_nodes).sum()) + 1
        starts, nodes, counts = np.zeros(len(choices) + 1, np.int64), np.empty(room, np.int32), np.empty(room)
        self._count(choices, True, starts, nodes, counts)
        return Listing(starts, nodes[: starts[-1]], self._finish(counts[: starts[-1]]))

    def lengths(self) -> np.ndarray:
        """Bound the steps that follow a first one to each node."""
        ptr = self.stream.ties(self.second).ptr
        return self.stream.part(f"lengths {self.second}", lambda: (np.diff(ptr).astype(np.float32),))[0]

    def work(self, choices: Choices) -> np.ndarray:
        sums, now = np.empty(len(choices)), self.stream.now(choices.ticks)
        path_kernels.sum_lengths(
            *self.stream.ties(self.first)[:3], self.lengths(), choices.senders, now, sums
        )
        return sums


@dataclass(eq=False)
class FourCycles(Paths):
    """The paths i→k←u→j: how often those who chose what the sender did also chose the candidate."""

    lists_changes = False

    def _count(
        self, choices: Choices, listing: bool, starts: np.ndarray, nodes: np.ndarray, counts: np.ndarray
    ) -> None:
        if not len(choices):
            return
        peers = Paths(self.stream, "out", "in")
        sent, received = tuple(self.stream.ties("out")), tuple(self.stream.ties("in"))
        # Peers are listed for a few choices at a time, because one popular item makes them very many.
        load = np.cumsum(np.minimum(peers.work(choices), self.stream.n_nodes)) // _MOST_PEERS
        for part in np.split(np.arange(len(choices)), np.flatnonzero(np.diff(load)) + 1):
            some, own = choices.take(part), starts[part[0] : part[-1] + 2]
            now, found = self.stream.now(some.ticks), tuple(peers.listing(some))
            path_kernels.three_steps(
                sent, received, some.senders, now, found, listing, own, nodes, counts, *self._scratch()
            )

    def lengths(self) -> np.ndarray:
        def build() -> tuple[np.ndarray]:
            users, sums = self.stream.ties("in"), np.empty(self.stream.n_nodes)
            items = np.arange(self.stream.n_nodes, dtype=np.int32)
            ever = np.full(len(items), len(self.stream), np.int32)
            path_kernels.sum_lengths(*users[:3], Paths(self.stream, "in", "out").lengths(), items, ever, sums)
            return (np.ceil(sums * 1.000001).astype(np.float32),)

        return self.stream.part("lengths of two steps", build)[0]


class EventVariable:
    """A property of the choice, the same for all of its alternatives."""

    drifts = drifts_for_strangers = False

    def of(self, choices: Choices) -> Column:
        raise NotImplementedError


@dataclass(eq=False)
class EventColumn(EventVariable):
    """A column of the events."""

    values: Column

    def of(self, choices: Choices) -> Column:
        return self.values[choices.events]


@dataclass(eq=False)
class AtSender(EventVariable):
    """A node variable, read for the sender."""

    variable: NodeVariable
    timeline: Timeline

    def __post_init__(self) -> None:
        self.drifts = self.variable.drifts

    def of(self, choices: Choices) -> Column:
        state = self.variable.state(Query.one_each(choices, choices.senders))
        return self.variable.value(state, lambda: self.timeline.elapsed(choices.ticks))


Variable = NodeVariable | PairVariable | EventVariable
