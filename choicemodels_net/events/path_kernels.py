"""Counting the paths from a sender to other nodes.

A kernel either reads the counts of given rows, or lists every node with a count. `tally` holds 1 more than
the count of each node in `touched`, and 0 elsewhere.
"""

import numpy as np
from numba import boolean, int64, uint32

from ..base.jit import helper, lean_kernel
from ..base.prefetch import prefetch
from .index_kernels import first_not_before
from .stream import HUB, HubTies

_NEVER = np.iinfo(np.int32).max
_STEPS_PER_SEARCH = 12  # of a walk, which cost as much as looking for one node among a hub's ties
SIEVE = 1 << 18  # entries of a table that stays in the cache
SIEVE_FROM = 4096  # nodes, with fewer of which the tally stays there too


@lean_kernel
def sum_lengths(
    ptr: np.ndarray,
    node: np.ndarray,
    when: np.ndarray,
    lengths: np.ndarray,
    senders: np.ndarray,
    now: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Sum `lengths` over each sender's ties so far. A run of choices by one sender only adds what is new."""
    total, entry, end = 0.0, ptr[0], ptr[0]
    for choice in range(len(senders)):
        if choice == 0 or senders[choice] != senders[choice - 1] or now[choice] < now[choice - 1]:
            total, entry, end = 0.0, ptr[senders[choice]], ptr[senders[choice] + 1]
        while entry < end and when[entry] < now[choice]:
            total += lengths[node[entry]]
            entry += 1
        sums[choice] = total


@helper
def _walk(
    node: np.ndarray,
    sign: np.ndarray,
    begin: int,
    end: int,
    amount: int,
    tally: np.ndarray,
    touched: np.ndarray,
    found: int,
) -> int:
    for entry in range(np.uint64(begin), np.uint64(end)):
        other = uint32(node[entry])
        before = tally[other]
        touched[np.uint64(found)] = other
        found += before == 0
        tally[other] = max(before, 1) + (amount * sign[entry] if len(sign) else amount)
    return found


@helper
def _sift(
    node: np.ndarray,
    sign: np.ndarray,
    begin: int,
    end: int,
    sieve: np.ndarray,
    tally: np.ndarray,
    touched: np.ndarray,
    found: int,
) -> int:
    """Walk, but tally only the nodes whose low bits are in the `sieve`. The others cost no cache miss."""
    for entry in range(np.uint64(begin), np.uint64(end)):
        if sieve[uint32(node[entry]) & uint32(SIEVE - 1)]:
            found = _walk(node, sign, int64(entry), int64(entry) + 1, int64(1), tally, touched, found)
    return found


@helper
def _mark(sieve: np.ndarray, nodes: np.ndarray, value: bool) -> None:
    for node in nodes:
        sieve[uint32(node) & uint32(SIEVE - 1)] = value


@helper
def _report(
    choice: int,
    listing: bool,
    starts: np.ndarray,
    nodes: np.ndarray,
    counts: np.ndarray,
    tally: np.ndarray,
    touched: np.ndarray,
    found: int,
) -> None:
    if listing:
        row = starts[choice]
        for position in range(found):
            other = uint32(touched[position])
            nodes[np.uint64(row)], counts[np.uint64(row)] = other, tally[other] - 1
            row += tally[other] > 1
        starts[choice + 1] = row
    else:
        for row in range(starts[choice], starts[choice + 1]):
            counts[row] = max(tally[nodes[row]] - 1, 0)


@helper
def _clear(tally: np.ndarray, touched: np.ndarray, found: int) -> None:
    for position in range(found):
        tally[uint32(touched[position])] = 0


@helper
def _search_hub(
    hubs: HubTies, hub: int, now: int, nodes: np.ndarray, places: np.ndarray, counts: np.ndarray
) -> None:
    """Add 1 to the count of each node that is tied to a hub by `now`. Those of some `places` are read together."""
    first, mask = hubs.firsts[hub], hubs.firsts[hub + 1] - hubs.firsts[hub] - 1
    for begin in range(0, len(nodes), places.shape[1]):
        n_rows = min(places.shape[1], len(nodes) - begin)
        for row in range(n_rows):
            bucket = first + (nodes[begin + row] & mask)
            places[0, row], places[1, row] = hubs.ptr[bucket], hubs.ptr[bucket + 1]
            prefetch(hubs.ties, 2 * places[0, row])
        for row in range(n_rows):
            node, total = nodes[begin + row], 0
            for entry in range(np.uint64(places[0, row]), np.uint64(places[1, row])):
                is_tied = (hubs.ties[entry, 0] == node) & (hubs.ties[entry, 1] < now)
                total += is_tied * (hubs.sign[entry] if len(hubs.sign) else 1)
            counts[begin + row] += total


@lean_kernel
def two_steps(
    first: tuple,
    second: tuple,
    shortcuts: tuple | None,
    senders: np.ndarray,
    now: np.ndarray,
    listing: bool,
    starts: np.ndarray,
    nodes: np.ndarray,
    counts: np.ndarray,
    tally: np.ndarray,
    touched: np.ndarray,
    work: np.ndarray,
    queues: np.ndarray,
) -> None:
    """Count the middle nodes between each sender and other nodes, along a `first` and a `second` tie.

    Where ties cannot end, a run of choices by one sender only adds what is new: each middle node waits in the
    queue of the first choice that sees more of its list. The `queues` come in as -1.

    The `shortcuts` are the hubs, a sieve and room for some places. A hub is searched for each row instead of walked,
    if that is less work. A small log passes None, and then their code is not compiled.
    """
    ptr1, node1, when1, sign1 = first
    ptr2, node2, when2, sign2 = second
    if shortcuts is not None:
        hubs, sieve, places = shortcuts
    cursor, stop, behind, searched = work[0], work[1], work[2], work[3]
    run_end = found = walked = n_searched = entry = longest = int64(0)
    sifted = nodes[:0]
    for choice in range(len(senders)):
        sender, moment = senders[choice], now[choice]
        if choice == run_end:
            _clear(tally, touched, found)
            found = walked = n_searched = int64(0)
            entry, run_end = int64(ptr1[sender]), choice + 1
            while (
                run_end < len(senders)
                and senders[run_end] == sender
                and now[run_end] >= now[run_end - 1]
                and not len(sign1)
            ):
                run_end += 1
            if shortcuts is not None:
                rows = starts[run_end] - starts[choice]
                longest = _NEVER if listing else max(HUB, _STEPS_PER_SEARCH * rows)
                _mark(sieve, sifted, boolean(False))
                is_few = not listing and 32 * rows < min(SIEVE, len(ptr2))
                sifted = nodes[starts[choice] : starts[run_end]] if is_few else nodes[:0]
                _mark(sieve, sifted, boolean(True))
        end = first_not_before(when1, entry, int64(ptr1[sender + 1]), moment)
        for step in range(entry, end):
            prefetch(ptr2, node1[step])
            if len(sign1):
                tally[node1[step]] += sign1[step]
        for step in range(entry, end):
            middle = node1[step]
            if len(sign1):
                if tally[middle] == 0:
                    continue
                tally[middle] = 0
            if shortcuts is not None:
                if ptr2[middle + 1] - ptr2[middle] > longest:
                    searched[n_searched] = first_not_before(hubs.owners, int64(0), len(hubs.owners), middle)
                    n_searched += 1
                    continue
            cursor[walked], stop[walked] = ptr2[middle], ptr2[middle + 1]
            behind[walked], queues[choice] = queues[choice], walked
            prefetch(node2, cursor[walked])
            prefetch(when2, stop[walked] - 1)
            walked += 1
        entry = end
        while queues[choice] >= 0:
            slot = queues[choice]
            queues[choice], begin = behind[slot], int64(cursor[slot])
            end = first_not_before(when2, begin, int64(stop[slot]), moment)
            if shortcuts is not None and len(sifted):
                found = _sift(node2, sign2, begin, end, sieve, tally, touched, found)
            else:
                found = _walk(node2, sign2, begin, end, int64(1), tally, touched, found)
            if end < stop[slot] and when2[end] < now[run_end - 1]:
                due = first_not_before(now, int64(choice), run_end, when2[end] + 1)
                cursor[slot], behind[slot], queues[due] = end, queues[due], slot
        _report(choice, listing, starts, nodes, counts, tally, touched, found)
        if shortcuts is None:
            continue
        for slot in range(n_searched):
            own = slice(starts[choice], starts[choice + 1])
            _search_hub(hubs, searched[slot], moment, nodes[own], places, counts[own])
    _clear(tally, touched, found)


@lean_kernel
def three_steps(
    outgoing: tuple,
    incoming: tuple,
    senders: np.ndarray,
    now: np.ndarray,
    peers: tuple,
    listing: bool,
    starts: np.ndarray,
    nodes: np.ndarray,
    counts: np.ndarray,
    tally: np.ndarray,
    touched: np.ndarray,
) -> None:
    """Count the paths i→k←u→j through four distinct nodes, given the `peers` u and their counts of k."""
    ptr, node, when, sign = outgoing
    in_ptr, _, in_when, in_sign = incoming
    peer_starts, peer_nodes, peer_counts = peers
    for choice in range(len(senders)):
        sender, moment, found = senders[choice], now[choice], int64(0)
        for row in range(peer_starts[choice], peer_starts[choice + 1]):
            peer = peer_nodes[row]
            if peer != sender:
                begin = int64(ptr[peer])
                end = first_not_before(when, begin, int64(ptr[peer + 1]), moment)
                found = _walk(node, sign, begin, end, int64(peer_counts[row]), tally, touched, found)
        # Take out the walks with k = j: one for each other user of an item that the sender has.
        begin = int64(ptr[sender])
        for entry in range(begin, first_not_before(when, begin, int64(ptr[sender + 1]), moment)):
            item = node[entry]
            first = int64(in_ptr[item])
            last = first_not_before(in_when, first, int64(in_ptr[item + 1]), moment)
            users = last - first
            if len(sign):
                users = 0
                for other in range(first, last):
                    users += in_sign[other]
            tally[item] -= (users - 1) * (sign[entry] if len(sign) else 1)
        _report(choice, listing, starts, nodes, counts, tally, touched, found)
        _clear(tally, touched, found)
