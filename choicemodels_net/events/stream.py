"""A stream of rows from one node to another in the order of time, and its index.

The index answers for any moment, so blocks of choices need no replay and can run in any order.
"""

import threading
import weakref
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..base.aliases import Positions, SavedState
from ..base.threads import progress
from . import index_kernels as kernels
from .array_store import Arrays, Shelf, scratch

MOST_ROWS = 2**30 - 1  # positions are int32, and a row is listed under both of its nodes
HUB = 1024  # entries from which a list may be searched instead of walked
_STEP = 2_000_000  # rows between chances for Ctrl-C
_MANY_TICKS = 100_000
_LAST_ASKED = threading.local()
_NONE = np.empty(0, np.int32)


class Lists(NamedTuple):
    """The positions of each key's rows."""

    ptr: np.ndarray
    when: np.ndarray

    def search(self, keys: np.ndarray, starts: np.ndarray, now: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Count each row's entries before its choice's `now`, and find the last of them, or -1."""
        rank, last = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
        is_dense = len(keys) > _MANY_TICKS and len(keys) > 3 * (len(self.ptr) + np.ptp(now))
        (kernels.search_by_replay if is_dense else kernels.search)(
            self.ptr, self.when, keys, starts, now, rank, last
        )
        return rank, last

    def before(self, keys: np.ndarray, now: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """List each key's entries before its own `now`, as the lists' starts and the entries."""
        lengths = self.search(keys, np.arange(len(keys) + 1), now)[0]
        return ranges(self.ptr[keys], lengths)


class TieLists(NamedTuple):
    """Each node's ties, as they begin (`sign` 1) and end (-1). `sign` is empty if none can end."""

    ptr: np.ndarray
    node: np.ndarray
    when: np.ndarray
    sign: np.ndarray

    @property
    def lists(self) -> Lists:
        return Lists(self.ptr, self.when)

    def find(self, senders: np.ndarray, starts: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Find each row's entry in its sender's list of lasting ties, at any time, or -1."""
        entries = np.empty(len(nodes), np.int32)
        kernels.find_entries(
            self.ptr, self.node, senders, starts, nodes, scratch("zeros", 2 * len(self.ptr)), entries
        )
        return entries


class HubTies(NamedTuple):
    """The ties of the nodes that have most, in hash tables.

    Hub ``owners[h]`` has a power of two of buckets, from ``firsts[h]`` on, and a node's low bits pick one.
    Bucket b holds ``ties[ptr[b]:ptr[b + 1]]``, each a node and a position, with its `sign` as in `TieLists`.
    """

    owners: np.ndarray
    firsts: np.ndarray
    ptr: np.ndarray
    ties: np.ndarray
    sign: np.ndarray


def ranges(begins: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate ranges. Return where each starts, and their elements."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts, np.repeat(begins - starts[:-1], lengths) + np.arange(starts[-1])


def _steps(total: int, step: int = _STEP) -> Iterator[slice]:
    if total <= step:
        yield slice(0, total)
        return
    with progress("Indexing", total, "row") as bar:
        for begin in range(0, total, step):
            yield slice(begin, min(begin + step, total))
            bar.update(step)


def group(keys: np.ndarray, n_keys: int) -> Lists:
    """List the positions of each key, by a counting sort."""
    ptr, when = np.zeros(n_keys + 2, np.int32), np.empty(len(keys), np.int32)
    for part in _steps(len(keys)):
        kernels.count_keys(keys[part], ptr[2:])
    np.cumsum(ptr, out=ptr)
    for part in _steps(len(keys)):
        kernels.scatter_positions(keys[part], part.start, ptr[1:], when)
    return Lists(ptr[:-1], when)


@dataclass(eq=False)
class Stream:
    """Rows from `senders` to `receivers` at `ticks`. A choice sees those with a strictly earlier tick.

    Attributes
    ----------
    change : ndarray or None
        Where ties can end: 1 for a row that supports its pair's tie, and -1 for one that withdraws that.
    lasting : Stream or None
        Where they can, a stream that has the same ties and never ends them.
    """

    name: str
    shelf: Shelf
    n_nodes: int
    ticks: np.ndarray
    senders: np.ndarray
    receivers: np.ndarray
    change: np.ndarray | None = None
    lasting: "Stream | None" = None

    def __len__(self) -> int:
        return len(self.ticks)

    def __getstate__(self) -> dict[str, Any]:
        if self.shelf.folder is None:
            return vars(self)
        self.part("rows", lambda: (self.ticks, self.senders, self.receivers))
        return {**vars(self), "ticks": None, "senders": None, "receivers": None}

    def __setstate__(self, state: SavedState) -> None:
        vars(self).update(state)
        if self.ticks is None:
            self.ticks, self.senders, self.receivers = self.part("rows", tuple)

    def part(self, name: str, build: Callable[[], Arrays]) -> Arrays:
        """Return a part of the index, building it on first use."""
        return self.shelf.get(f"{self.name}: {name}", build)

    def now(self, ticks: np.ndarray) -> np.ndarray:
        """Count the rows strictly before each tick."""
        # Every variable of a batch asks about the same ticks, so each thread remembers its last answer.
        own, asked, answer = getattr(_LAST_ASKED, "question", (None, _NONE, _NONE))
        is_same = own is not None and own() is self.ticks and asked.dtype == ticks.dtype
        if not (is_same and np.array_equal(asked, ticks)):
            answer = self._count_before(ticks)
            _LAST_ASKED.question = weakref.ref(self.ticks), ticks.copy(), answer
        return answer.copy()

    def _count_before(self, ticks: np.ndarray) -> np.ndarray:
        if len(self) < _STEP and len(ticks) < _MANY_TICKS or not len(ticks):
            # numpy's search needs no compiling, but waits for every cache miss and every branch.
            return np.searchsorted(self.ticks, ticks).astype(np.int32)
        first, last = (bisect_left(self.ticks, tick) for tick in (ticks.min(), ticks.max()))
        counts = np.empty(len(ticks), np.int32)
        kernels.count_less(self.ticks[first:last], np.ascontiguousarray(ticks), counts)
        return counts + np.int32(first)

    def before_latest(self, now: np.ndarray) -> np.ndarray:
        """Count the rows that are earlier than the last of the first `now`."""
        return self.now(self.ticks[np.maximum(now - 1, 0)])

    def rows(self, side: str) -> Lists:
        """List the rows that go "out" of each node, come "in" to it, or belong to each "pair"."""

        def build() -> Lists:
            if side == "pair":
                return group(self._pairs(slice(None)), len(self.ties("out").node))
            return group(self.senders if side == "out" else self.receivers, self.n_nodes)

        return Lists(*self.part(f"rows {side}", build))

    def _pairs(self, positions: Positions) -> np.ndarray:
        """Number the pairs of some rows by their entry in the senders' ties."""
        ties, sent = self.ties("out"), self.rows("out")
        pairs = np.empty(len(self), np.int32)
        for nodes in self._node_steps(sent.ptr):
            starts = sent.ptr[nodes.start : nodes.stop + 1].astype(np.int64)
            own = sent.when[starts[0] : starts[-1]]
            senders = np.arange(nodes.start, nodes.stop, dtype=np.int32)
            pairs[own] = ties.find(senders, starts - starts[0], self.receivers[own])
        return pairs[positions]

    def pairs_of(self, entries: np.ndarray, side: str) -> np.ndarray:
        """Number the pair behind each entry of the ties of one `side`, keeping -1 for none."""
        if side == "out" or not len(self):
            return entries.astype(np.int32, copy=False)
        (pairs,) = self.part("incoming pairs", lambda: (self._pairs(self.ties("in").when),))
        return np.where(entries >= 0, pairs.take(entries, mode="clip"), np.int32(-1))

    def _node_steps(self, ptr: np.ndarray) -> Iterator[slice]:
        return _steps(self.n_nodes, max(1, self.n_nodes * _STEP // max(int(ptr[-1]), 1)))

    def ties(self, side: str) -> TieLists:
        """List each node's ties: going "out", coming "in", or "either" way."""

        def build() -> TieLists:
            sent = Lists(_NONE, _NONE) if side == "in" else self.rows("out")
            received = Lists(_NONE, _NONE) if side == "out" else self.rows("in")
            room = len(sent.when) + len(received.when)
            change = np.empty(0, np.int8) if self.change is None else self.change
            ptr = np.zeros(self.n_nodes + 1, np.int32)
            entries = (
                np.empty(room, np.int32),
                np.empty(room, np.int32),
                np.empty(room * bool(len(change)), np.int8),
            )
            for nodes in self._node_steps(received.ptr if side == "in" else sent.ptr):
                rows = self.senders, self.receivers, change, scratch("zeros", self.n_nodes)
                kernels.list_ties(nodes.start, nodes.stop, *sent, *received, *rows, ptr, *entries)
            for array in entries:
                array.resize(min(ptr[-1], len(array)), refcheck=False)
            return TieLists(ptr, *entries)

        return TieLists(*self.part(f"ties {side}", build))

    def hubs(self, side: str) -> HubTies:
        """Sort the longest lists of ties into buckets by node."""

        def build() -> HubTies:
            ties = self.ties(side)
            lengths = np.diff(ties.ptr)
            owners = np.flatnonzero(lengths > HUB).astype(np.int32)
            lengths = lengths[owners]
            entries, n_buckets = ranges(ties.ptr[owners], lengths)[1], 1 << np.log2(lengths).astype(np.int64)
            firsts = np.append(0, np.cumsum(n_buckets))
            buckets = np.repeat(firsts[:-1], lengths) + (
                ties.node[entries] & np.repeat(n_buckets - 1, lengths)
            )
            ptr, order = group(buckets.astype(np.int32), firsts[-1])
            entries = entries[order]
            sign = ties.sign[entries] if len(ties.sign) else ties.sign
            return HubTies(
                owners, firsts, ptr, np.column_stack([ties.node[entries], ties.when[entries]]), sign
            )

        return HubTies(*self.part(f"buckets of hubs {side}", build))

    def within(self, window: float) -> "Stream":
        """Make the stream whose ties last for `window` after each row."""

        def build() -> Arrays:
            ticks = np.concatenate([self.ticks, self.ticks + window])
            order = np.argsort(ticks, kind="stable")
            rows = order % len(self)
            return (
                ticks[order],
                self.senders[rows],
                self.receivers[rows],
                np.where(order < len(self), 1, -1).astype(np.int8),
            )

        name = f"window {window!r}"
        ticks, senders, receivers, change = self.part(name, build)
        return Stream(
            f"{self.name}: {name}", self.shelf, self.n_nodes, ticks, senders, receivers, change, self
        )
