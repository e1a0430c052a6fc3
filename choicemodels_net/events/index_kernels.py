"""Building and searching the index: lists by key, each in the order of time.

Key `k` owns the entries ``ptr[k]:ptr[k + 1]``, and ``when[entry]`` is a position in the stream of events.
"""

import numpy as np
from numba import int32, int64

from ..base.jit import helper, lean_kernel
from ..base.prefetch import prefetch

_REPLAYED_TOGETHER = 16_384  # choices
_AHEAD = 24  # rows between asking for memory and reading it
_SLOTS_PER_ENTRY, _ODD = 16, np.uint64(0x9E3779B97F4A7C15)
_TAIL = 8  # entries at the end of a list that are compared all at once


@lean_kernel
def count_keys(keys: np.ndarray, counts: np.ndarray) -> None:
    for position in range(len(keys)):
        counts[keys[position]] += 1


@lean_kernel
def scatter_positions(keys: np.ndarray, first: int, cursor: np.ndarray, when: np.ndarray) -> None:
    for position in range(len(keys)):
        when[cursor[keys[position]]] = first + position
        cursor[keys[position]] += 1


@lean_kernel
def list_ties(
    first: int,
    last: int,
    out_ptr: np.ndarray,
    out_when: np.ndarray,
    in_ptr: np.ndarray,
    in_when: np.ndarray,
    senders: np.ndarray,
    receivers: np.ndarray,
    change: np.ndarray,
    level: np.ndarray,
    ptr: np.ndarray,
    node: np.ndarray,
    when: np.ndarray,
    sign: np.ndarray,
) -> None:
    """List when each tie of the nodes `first` to `last` begins or ends.

    A tie lasts while the sum of its rows' `change` is positive. An empty `change` means 1 for every row, and
    an empty `out_ptr` or `in_ptr` leaves that direction out.
    """
    at = int64(ptr[first])
    for owner in range(first, last):
        sent = sent_end = received = received_end = int64(0)
        if len(out_ptr):
            sent, sent_end = out_ptr[owner], out_ptr[owner + 1]
        if len(in_ptr):
            received, received_end = in_ptr[owner], in_ptr[owner + 1]
        while sent < sent_end or received < received_end:
            if received == received_end or (sent < sent_end and out_when[sent] < in_when[received]):
                position = out_when[sent]
                other = receivers[position]
                sent += 1
            else:
                position = in_when[received]
                other = senders[position]
                received += 1
            before = level[other]
            level[other] = before + (change[position] if len(change) else 1)
            if (before > 0) != (level[other] > 0):
                node[at], when[at] = other, position
                if len(change):
                    sign[at] = -1 if before > 0 else 1
                at += 1
        for entry in range(ptr[owner], at):
            level[node[entry]] = 0
        ptr[owner + 1] = at


@lean_kernel
def running_totals(ptr: np.ndarray, totals: np.ndarray, half_lives: np.ndarray) -> None:
    """Sum each key's values in place, halving the sum over each unit of `half_lives` unless that is empty."""
    for key in range(len(ptr) - 1):
        for entry in range(ptr[key] + 1, ptr[key + 1]):
            kept = np.exp2(half_lives[entry - 1] - half_lives[entry]) if len(half_lives) else 1.0
            totals[entry] += kept * totals[entry - 1]


@lean_kernel
def totals_in_runs(
    ptr: np.ndarray,
    ticks: np.ndarray,
    window: float,
    half_lives: np.ndarray,
    heads: np.ndarray,
    tails: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Cut each key's entries into runs no longer than `window`, and sum their values within those.

    `heads` and `tails` come in as the values. They leave as the sums from the run's start to each entry, and from
    each entry to the run's end, which is in `ends`. A sum is faded to its last entry, as in `running_totals`.
    """
    for key in range(len(ptr) - 1):
        first = int64(ptr[key])
        while first < ptr[key + 1]:
            last = first
            while last + 1 < ptr[key + 1] and ticks[last + 1] - window <= ticks[first]:
                last += 1
                kept = np.exp2(half_lives[last - 1] - half_lives[last]) if len(half_lives) else 1.0
                heads[last] += kept * heads[last - 1]
            ends[last] = last
            for entry in range(last - 1, first - 1, -1):
                kept = np.exp2(half_lives[entry] - half_lives[last]) if len(half_lives) else 1.0
                tails[entry], ends[entry] = kept * tails[entry] + tails[entry + 1], last
            first = last + 1


@helper
def _is_absent(ptr: np.ndarray, begins: np.ndarray, ends: np.ndarray, node: int, tick: float) -> bool:
    low, high = ptr[node], ptr[node + 1]
    while low < high:  # find the first absence that is not yet over
        middle = (low + high) >> 1
        if ends[middle] <= tick:
            low = middle + 1
        else:
            high = middle
    return low < ptr[node + 1] and begins[low] <= tick


@helper
def is_present(presence: tuple[np.ndarray, ...], node: int, tick: float) -> bool:
    """Tell from `Availability.arrays` whether a node is an alternative."""
    enter, leave, ptr, begins, ends = presence
    return enter[node] <= tick < leave[node] and not (
        len(ptr) > 0 and _is_absent(ptr, begins, ends, node, tick)
    )


@lean_kernel
def mark_absent(
    ptr: np.ndarray,
    begins: np.ndarray,
    ends: np.ndarray,
    nodes: np.ndarray,
    ticks: np.ndarray,
    marks: np.ndarray,
) -> None:
    for row in range(len(nodes)):
        marks[row] = _is_absent(ptr, begins, ends, nodes[row], ticks[row])


@helper
def first_not_before(when: np.ndarray, begin: int, end: int, now: int) -> int:
    """Find the first entry of ``when[begin:end]`` that is at least `now`, with no branch to mispredict."""
    length = end - begin
    if length == 0 or when[end - 1] < now:
        return end
    if length > 64 and when[end - 16] < now:  # the choices of a long log are often its last events
        begin, length = end - 16, 16
    while length > 1:
        half = length >> 1
        begin += half * (when[np.uint64(begin + half - 1)] < now)
        length -= half
    return begin


@helper
def search_together(values: np.ndarray, begin: int, end: int, wanted: np.ndarray, places: np.ndarray) -> None:
    """Find the first entry of ``values[begin:end]`` that is at least each `wanted`. The misses overlap."""
    length = end - begin
    for row in range(len(wanted)):
        places[row] = begin
    while length:
        half = max(length >> 1, 1)
        for row in range(len(wanted)):
            places[row] += half * (values[np.uint64(places[row] + half - 1)] < wanted[row])
        length -= half


@lean_kernel
def count_less(values: np.ndarray, wanted: np.ndarray, counts: np.ndarray) -> None:
    """Count the sorted `values` that are less than each of `wanted`."""
    for row in range(0, len(wanted), 64):
        search_together(values, int64(0), len(values), wanted[row : row + 64], counts[row : row + 64])


@lean_kernel
def search(
    ptr: np.ndarray,
    when: np.ndarray,
    keys: np.ndarray,
    starts: np.ndarray,
    now: np.ndarray,
    rank: np.ndarray,
    last: np.ndarray,
) -> None:
    """For each row's key, count its entries before its choice's `now`, and find the last of them, or -1."""
    # Two loops, so that the cache misses of many rows overlap.
    for row in range(len(keys)):
        key = keys[row]
        last[row], rank[row] = (ptr[key], ptr[key + 1]) if key >= 0 else (int32(-1), int32(0))
    for choice in range(len(now)):
        for row in range(np.uint64(starts[choice]), np.uint64(starts[choice + 1])):
            begin, end = int64(last[row]), int64(rank[row])
            if begin < 0:
                continue
            ahead = rank[np.uint64(min(int64(row) + _AHEAD, len(rank) - 1))]
            prefetch(when, ahead - 1)
            prefetch(when, ahead - _TAIL)
            if end > begin:
                # Most lists are short, or have few entries to come. Counting those takes no branch.
                later = 0
                for back in range(1, _TAIL + 1):
                    later += when[np.uint64(max(end - back, begin))] >= now[choice]
                end = max(end - later, begin)
                if later == _TAIL:
                    end = first_not_before(when, begin, end, now[choice])
            rank[row], last[row] = end - begin, end - 1 if end > begin else -1


def search_by_replay(
    ptr: np.ndarray,
    when: np.ndarray,
    keys: np.ndarray,
    starts: np.ndarray,
    now: np.ndarray,
    rank: np.ndarray,
    last: np.ndarray,
) -> None:
    """Do as `search` does where each key has many rows, by replaying the entries in the span of `now`."""
    earliest, latest = int(now.min()), int(now.max())
    counts = np.zeros(len(ptr), np.int32)  # of each key's entries so far; the last stands for the key -1
    gain_ends = np.zeros(latest - earliest + 2, np.int32)
    # Counting sorts put the keys that gain an entry, and then the choices, in the order of time.
    _count_gains(ptr, when, earliest, latest, counts, gain_ends)
    np.cumsum(gain_ends, out=gain_ends)
    gains = np.empty(gain_ends[-1], np.int32)
    # The entries are replayed for some choices at a time, whose rows then stay in the processor's cache.
    step = max(_REPLAYED_TOGETHER, 2 * len(gain_ends))
    work = counts, gain_ends, gains, np.empty_like(gain_ends), np.empty(min(step, len(now)), np.int32)
    _replay(ptr, when, keys, starts, now, earliest, latest, work, rank, last)


@lean_kernel
def _count_gains(
    ptr: np.ndarray, when: np.ndarray, earliest: int, latest: int, counts: np.ndarray, gain_ends: np.ndarray
) -> None:
    """Count each key's entries before `earliest`, and all keys' at each position from there to `latest`."""
    for key in range(len(ptr) - 1):
        entry = first_not_before(when, int64(ptr[key]), int64(ptr[key + 1]), int32(earliest))
        counts[key] = entry - ptr[key]
        while entry < ptr[key + 1] and when[entry] < latest:
            gain_ends[when[entry] - earliest + 1] += 1
            entry += 1


@lean_kernel
def _replay(
    ptr: np.ndarray,
    when: np.ndarray,
    keys: np.ndarray,
    starts: np.ndarray,
    now: np.ndarray,
    earliest: int,
    latest: int,
    work: tuple[np.ndarray, ...],
    rank: np.ndarray,
    last: np.ndarray,
) -> None:
    counts, gain_ends, gains, ends, in_time = work
    for key in range(len(ptr) - 1):
        entry = ptr[key] + counts[key]
        while entry < ptr[key + 1] and when[entry] < latest:
            gains[gain_ends[when[entry] - earliest]] = key
            gain_ends[when[entry] - earliest] += 1
            entry += 1
    step = len(in_time)
    for first in range(0, len(now), step):
        for position in range(len(ends)):
            ends[position] = 0
        for choice in range(first, min(first + step, len(now))):
            ends[now[choice] - earliest + 1] += 1
        for position in range(1, len(ends)):
            ends[position] += ends[position - 1]
        for choice in range(first, min(first + step, len(now))):
            in_time[ends[now[choice] - earliest]] = choice
            ends[now[choice] - earliest] += 1
        for position in range(latest - earliest + 1):
            for place in range(ends[position - 1] if position else 0, ends[position]):
                for row in range(starts[in_time[place]], starts[in_time[place] + 1]):
                    count = counts[keys[row]]
                    rank[row], last[row] = count, ptr[keys[row]] + count - 1 if count else -1
            for gain in range(gain_ends[position - 1] if position else 0, gain_ends[position]):
                counts[gains[gain]] += 1
        for key in gains:
            counts[key] -= 1


@lean_kernel
def find_changes(ptr: np.ndarray, when: np.ndarray, now: np.ndarray, changes: np.ndarray) -> int:
    """List ``choice * keys + key`` wherever a key gains an entry between the previous choice and that one."""
    found, n_keys = 0, len(ptr) - 1
    for key in range(n_keys):
        end = int64(ptr[key + 1])
        entry = first_not_before(when, int64(ptr[key]), end, now[0])
        while entry < end and when[entry] < now[-1]:
            choice = first_not_before(now, int64(0), len(now), when[entry] + 1)
            changes[found] = choice * n_keys + key
            found += 1
            entry = first_not_before(when, entry, end, now[choice])
    return found


@helper
def _slot_of(table: np.ndarray, mask: int, node: np.ndarray, wanted: int) -> np.uint64:
    """Find the slot that holds the `wanted` node's entry plus 1, or else the empty one where it would go."""
    slot = np.uint64(wanted) * _ODD >> np.uint64(32) & np.uint64(mask)
    while table[slot] and node[np.uint64(table[slot] - 1)] != wanted:
        slot = np.uint64(int64(slot) + 1 & mask)
    return slot


@lean_kernel
def find_entries(
    ptr: np.ndarray,
    node: np.ndarray,
    senders: np.ndarray,
    starts: np.ndarray,
    nodes: np.ndarray,
    table: np.ndarray,
    entries: np.ndarray,
) -> None:
    """Find each row's node in its sender's list, or -1. A run of choices by one sender reads it once.

    The list goes into as little of the hash `table` as it needs, which then stays in the cache. That is zeros,
    twice as long as `ptr`, and is left so.
    """
    mask = int64(0)
    for choice in range(len(senders)):
        sender = senders[choice]
        if choice == 0 or sender != senders[choice - 1]:
            mask = int64(0)
            while mask < _SLOTS_PER_ENTRY * (ptr[sender + 1] - ptr[sender]) and mask < len(ptr):
                mask = 2 * mask + 1
            for entry in range(ptr[sender], ptr[sender + 1]):
                table[_slot_of(table, mask, node, node[entry])] = entry + 1
        for row in range(starts[choice], starts[choice + 1]):
            entries[row] = table[_slot_of(table, mask, node, nodes[row])] - 1
        if choice == len(senders) - 1 or sender != senders[choice + 1]:
            for slot in range(mask + 1):
                table[slot] = 0
