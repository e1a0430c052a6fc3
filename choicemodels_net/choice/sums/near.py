"""The neighbourhoods of some choices' senders, as pools and singles.

A *pool* is some near nodes of one choice that have the same values of all pair variables, such as those at the end
of exactly two paths. A *single* is any other near node, or the chosen one, and gets an ordinary row.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import int64, uint32

from ...base.jit import helper, lean_kernel
from ...events.array_store import scratch
from ...events.columns import LogColumns
from ...events.variables import Choices, Listing
from ...sampling.collapse import Classes, Collapser
from ...sampling.rows import Rows

SINGLES, STRANGERS, FIRST_POOL = 0, 1, 2  # the places among each choice's pools
_SMALLEST_POOL = 4
_SLOTS = 2048  # of a choice's table of pools, which is at most half full
_SINGLE, _LISTED = -(2**63), 2**62  # bits of a node's key
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Neighbourhoods:
    """The near nodes of some choices.

    Attributes
    ----------
    singles : Rows
        The ordinary rows, each choice's chosen one first.
    pools : LogColumns
        The pair variables of each pool. Two with a stranger's values come first in each choice: `SINGLES`, which is
        empty, and `STRANGERS`, whose members are the singles and the sender, since they are to be taken out of it.
    pool_starts : ndarray
        Where each choice's pools begin.
    members : LogColumns
        The pools' nodes, as strangers.
    member_class : ndarray
        Their classes.
    member_starts : ndarray
        Where each pool's members begin.
    """

    singles: Rows
    pools: LogColumns
    pool_starts: np.ndarray
    members: LogColumns
    member_class: np.ndarray
    member_starts: np.ndarray


class _Listings(NamedTuple):
    """Variable v lists, for choice c, the entries from ``starts[v, c]``. Strangers have ``strangers[v, c]``."""

    starts: np.ndarray
    nodes: np.ndarray
    values: np.ndarray
    strangers: np.ndarray


class _Sorted(NamedTuple):
    """What `_sort_out` writes. The values are variables by singles or pools."""

    single_starts: np.ndarray
    single_class: np.ndarray
    single_values: np.ndarray
    pool_starts: np.ndarray
    pool_values: np.ndarray
    member_starts: np.ndarray
    member_class: np.ndarray


def neighbourhoods(
    collapser: Collapser, choices: Choices, classes: Classes, may_pool: bool
) -> Neighbourhoods:
    """List the near nodes by the variables of `collapser`. Unless they `may_pool`, all are singles."""
    namespace, pairs, n = collapser.namespace, collapser.pairs, len(choices)
    elapsed = namespace.history.timeline.elapsed(choices.ticks)
    strangers = np.reshape([one.of_strangers(elapsed) for one in pairs], (len(pairs), n))
    listings = _joined([one.listing(choices) for one in pairs], strangers)
    room = len(listings.nodes) + 2 * n
    most_pools = FIRST_POOL * n + room // _SMALLEST_POOL
    out = _Sorted(
        np.zeros(n + 1, np.int64),
        np.empty(room, np.int64),
        np.empty((len(pairs), room)),
        np.zeros(n + 1, np.int64),
        np.empty((len(pairs), most_pools)),
        np.zeros(most_pools + 1, np.int64),
        np.empty(room, np.int32),
    )
    work = scratch("keys", collapser.n_nodes, np.int64), scratch("touched", collapser.n_nodes + 1)
    nodes = classes.first.copy(), classes.changes, classes.is_open
    slots = np.zeros((4, _SLOTS + 1), np.int64), np.empty(collapser.n_nodes + 1, np.uint16)
    _sort_out(choices.senders, choices.chosen, listings, *nodes, may_pool, *work, *slots, out)

    def columns(node_class: np.ndarray | None, values: np.ndarray, starts: np.ndarray) -> LogColumns:
        owner = np.repeat(np.arange(n), np.diff(starts))
        own = dict(zip(pairs, values[:, : len(owner)], strict=True))
        return LogColumns(namespace, choices, classes.states, node_class, own, None, owner)

    singles = columns(out.single_class[: out.single_starts[-1]], out.single_values, out.single_starts)
    member_starts = out.member_starts[: out.pool_starts[-1] + 1].copy()
    member_class = out.member_class
    member_class.resize(member_starts[-1], refcheck=False)
    owner = np.repeat(np.arange(n), np.diff(member_starts[out.pool_starts]))
    as_strangers = dict(zip(pairs, strangers, strict=True))
    return Neighbourhoods(
        Rows(np.arange(n), out.single_starts, singles),
        columns(None, out.pool_values, out.pool_starts),
        out.pool_starts,
        LogColumns(namespace, choices, classes.states, member_class, as_strangers, owner, np.arange(n)),
        member_class,
        member_starts,
    )


def _joined(listings: list[Listing], strangers: np.ndarray) -> _Listings:
    offsets = np.cumsum([0, *(len(listing.nodes) for listing in listings)])
    starts = [listing.starts + offset for listing, offset in zip(listings, offsets, strict=False)]
    return _Listings(
        np.array(starts, np.int64).reshape(len(listings), strangers.shape[1] + 1),
        np.concatenate([np.empty(0, np.int32), *(listing.nodes for listing in listings)]),
        np.concatenate([np.empty(0), *(listing.values for listing in listings)]),
        strangers,
    )


@helper
def _pack_keys(
    listings: _Listings, choice: int, bits: int, keys: np.ndarray, touched: np.ndarray, found: int
) -> int:
    """Give each listed node a key with `bits` for each variable: 1 more than its value, if that is a small count."""
    most = (1 << bits) - 1
    for variable in range(len(listings.starts)):
        shift = variable * bits
        for entry in range(
            np.uint64(listings.starts[variable, choice]), np.uint64(listings.starts[variable, choice + 1])
        ):
            node, value = uint32(listings.nodes[entry]), listings.values[entry]
            count = int64(value) if 0 <= value < most else int64(-1)
            touched[np.uint64(found)] = node
            found += keys[node] == 0
            keys[node] |= _LISTED | (count + 1) << shift if count == value and count >= 0 else _SINGLE
    return found


@lean_kernel
def _sort_out(
    senders: np.ndarray,
    chosen: np.ndarray,
    listings: _Listings,
    class_of: np.ndarray,
    changes: tuple[np.ndarray, np.ndarray, np.ndarray],
    is_open: np.ndarray,
    may_pool: bool,
    keys: np.ndarray,
    touched: np.ndarray,
    slots: np.ndarray,
    slot_of: np.ndarray,
    out: _Sorted,
) -> None:
    """Walk through the choices in time, and sort each one's near nodes into singles and pools.

    `keys` and `slots` are zeros, and `keys` is left so.
    """
    change_starts, changed_node, changed_class = changes
    n_variables = len(listings.starts)
    bits = min(62 // max(n_variables, 1), 30) if may_pool else 0
    # The last slot is for the nodes that join no pool.
    slot_key, slot_size, cursor, used = slots[0], slots[1], slots[2], slots[3]
    single = pool = 0
    for choice in range(len(senders)):
        for change in range(change_starts[choice], change_starts[choice + 1]):
            class_of[changed_node[change]] = changed_class[change]
        touched[0], keys[chosen[choice]], found = chosen[choice], _SINGLE, int64(1)
        sender = senders[choice]
        if sender >= 0 and sender != chosen[choice]:
            touched[1], keys[sender], found = sender, _SINGLE, int64(2)
        found = _pack_keys(listings, choice, bits, keys, touched, found)

        n_used = n_open = 0
        for position in range(found):
            node = uint32(touched[position])
            key, slot = keys[node], int64(_SLOTS)
            if not is_open[uint32(class_of[node])] and position:
                keys[node] = 0
                continue
            if key > 0 and 2 * n_used < _SLOTS:
                slot = int64(np.uint64(key) * _ODD >> np.uint64(40)) & (_SLOTS - 1)
                while slot_key[slot] != key:
                    if slot_key[slot] == 0:
                        slot_key[slot], used[n_used] = key, slot
                        n_used += 1
                    else:
                        slot = (slot + 1) & (_SLOTS - 1)
            touched[n_open], slot_of[n_open] = node, slot
            slot_size[slot] += 1
            n_open += 1

        n_pooled = 0
        for slot in used[:n_used]:
            n_pooled += slot_size[slot] if slot_size[slot] >= _SMALLEST_POOL else 0
        taken_out = out.member_starts[pool]
        out.member_starts[pool + 1], out.member_starts[pool + 2] = taken_out, taken_out + n_open - n_pooled
        for variable in range(n_variables):
            out.pool_values[variable, pool + SINGLES] = listings.strangers[variable, choice]
            out.pool_values[variable, pool + STRANGERS] = listings.strangers[variable, choice]
        pool += FIRST_POOL
        cursor[_SLOTS], slot_size[_SLOTS] = -1, 0
        for slot in used[:n_used]:
            cursor[slot] = -1
            if slot_size[slot] >= _SMALLEST_POOL:
                cursor[slot] = out.member_starts[pool]
                out.member_starts[pool + 1] = cursor[slot] + slot_size[slot]
                for variable in range(n_variables):
                    field = slot_key[slot] >> variable * bits & (1 << bits) - 1
                    out.pool_values[variable, pool] = (
                        field - 1 if field else listings.strangers[variable, choice]
                    )
                pool += 1
            slot_key[slot] = slot_size[slot] = 0

        # From here on, a node's key is 1 more than its row if it is a single, and otherwise 0.
        first_single = single
        for position in range(n_open):
            node, slot = uint32(touched[position]), slot_of[position]
            keys[node] = 0
            if cursor[slot] >= 0:
                out.member_class[cursor[slot]] = class_of[node]
                cursor[slot] += 1
                continue
            out.member_class[taken_out] = class_of[node]
            taken_out += 1
            if node != sender or position == 0:
                out.single_class[single] = class_of[node]
                single += 1
                keys[node] = single
        for variable in range(n_variables):
            values = out.single_values[variable]
            for row in range(first_single, single):
                values[row] = listings.strangers[variable, choice]
            for entry in range(listings.starts[variable, choice], listings.starts[variable, choice + 1]):
                row = keys[uint32(listings.nodes[entry])]
                if row:
                    values[row - 1] = listings.values[entry]
        for position in range(n_open):
            keys[uint32(touched[position])] = 0
        out.single_starts[choice + 1], out.pool_starts[choice + 1] = single, pool
