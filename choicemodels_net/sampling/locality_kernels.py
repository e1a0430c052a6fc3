"""Drawing friends, friends of friends and the rest, without a row for every node."""

import numpy as np
from numba import int32, int64, uint32

from ..base.jit import helper, lean_kernel
from ..base.prefetch import prefetch
from ..base.random import below
from ..events.index_kernels import first_not_before, is_present
from .thinning import restart

FRIEND, FOF, REST = 0, 1, 2
# The bits of a node's mark. The last two are for a hub's partners, at all of the choices or only at some.
_NEAR, _TIED, _TAKEN, ALWAYS, LATE = 1, 2, 4, 8, 16
_NEVER = np.iinfo(np.int32).max
_CACHED, _AHEAD = 500_000, 64  # nodes


@helper
def _is_reached(node: int, marks: np.ndarray, since: np.ndarray, base_now: int) -> bool:
    return marks[node] & (_NEAR | ALWAYS) > 0 or (marks[node] & LATE > 0 and since[node] < base_now)


@helper
def _stratum(node: int, marks: np.ndarray, since: np.ndarray, base_now: int) -> int:
    if marks[node] & _TIED:
        return FRIEND
    return FOF if _is_reached(node, marks, since, base_now) else REST


@helper
def _reach(
    partners: np.ndarray,
    begin: int,
    end: int,
    marks: np.ndarray,
    since: np.ndarray,
    base_now: int,
    near: np.ndarray,
    found: int,
) -> int:
    # In a large log each node is a cache miss, which only a prefetch can start before the branch below.
    is_large = len(marks) > _CACHED
    for entry in range(np.uint64(begin), np.uint64(end)):
        if is_large and not (int64(entry) - begin) % _AHEAD:
            for later in partners[int64(entry) : min(int64(entry) + _AHEAD, end)]:
                prefetch(marks, later)
        node = uint32(partners[entry])
        if not _is_reached(node, marks, since, base_now):
            marks[node] |= _NEAR
            near[found] = node
            found += 1
    return found


@lean_kernel
def draw_by_locality(
    ties: tuple,
    hubs: tuple,
    open_times: tuple,
    choices: tuple,
    plan: np.ndarray,
    seeds: np.ndarray,
    state: np.ndarray,
    marks: np.ndarray,
    near: np.ndarray,
    work: np.ndarray,
    sizes: np.ndarray,
    starts: np.ndarray,
    nodes: np.ndarray,
    strata: np.ndarray,
    count: np.ndarray,
) -> None:
    """Draw each choice's rows, and count the alternatives of its three strata in `sizes`.

    `plan` gives each stratum's mode, pool and quota. The strata of a pool share its quota, and only those
    of the chosen one's mode are drawn. With no `ties`, every node is of the rest.

    All senders here are friends of the same `hubs`. Their partners are not listed for each sender: `base`
    has them in the order in which they came, and `since` has the moments of the `LATE` ones.
    """
    ptr, partners, when = ties
    hub_nodes, base, base_when, since = hubs
    enter = open_times[0]
    senders, chosen, ticks, now, n_open = choices
    cursor, stop, due, need = work[0], work[1], work[2], work[3]
    owner = int64(-1)
    first_friend = n_friends = n_near = n_base = base_now = int64(0)
    for choice in range(len(senders) + 1):
        is_done = choice == len(senders)
        if len(ptr):
            sender, moment = (-1, 0) if is_done else (senders[choice], now[choice])
            grown = first_not_before(base_when, int64(0), len(base), moment)
            if sender != owner or (
                not is_done and (moment < now[choice - 1] or grown - n_base > n_near + 1000)
            ):
                for position in range(n_near):
                    marks[near[position]] &= ALWAYS | LATE
                for position in range(n_friends):
                    marks[partners[first_friend + position]] &= ALWAYS | LATE
                owner, n_friends, n_near, n_base = int64(sender), int64(0), int64(0), grown
                first_friend, base_now = int64(ptr[max(sender, 0)]), int64(moment if len(base) else 0)
        if is_done:
            break
        sender, pick, moment, tick = senders[choice], chosen[choice], now[choice], ticks[choice]
        if len(ptr):
            begin = first_friend + n_friends
            end = first_not_before(when, begin, int64(ptr[sender + 1]), moment)
            n_near = _reach(partners, begin, end, marks, since, base_now, near, n_near)
            for entry in range(begin, end):
                friend = partners[entry]
                marks[friend] |= _TIED
                cursor[n_friends], stop[n_friends], due[n_friends] = ptr[friend], ptr[friend + 1], -1
                prefetch(partners, ptr[friend])
                prefetch(when, ptr[friend + 1] - 1)
                for hub in hub_nodes:
                    if friend == hub:
                        cursor[n_friends] = first_not_before(
                            when, int64(ptr[hub]), int64(ptr[hub + 1]), int32(base_now)
                        )
                n_friends += 1
            for slot in range(n_friends):
                if due[slot] < moment:
                    begin = int64(cursor[slot])
                    end = first_not_before(when, begin, int64(stop[slot]), moment)
                    n_near = _reach(partners, begin, end, marks, since, base_now, near, n_near)
                    cursor[slot], due[slot] = end, when[end] if end < stop[slot] else _NEVER

        size = sizes[choice]
        size[FRIEND], size[FOF] = n_friends, n_base + n_near - n_friends
        for position in range(n_base + n_near if len(enter) else 0):
            node = base[position] if position < n_base else near[position - n_base]
            size[_stratum(node, marks, since, base_now)] -= not is_present(open_times, node, tick)
        size[REST] = n_open[choice] - size[FRIEND] - size[FOF]
        if sender >= 0 and (not len(enter) or is_present(open_times, sender, tick)):
            size[_stratum(sender, marks, since, base_now)] -= 1

        row, own = starts[choice], _stratum(pick, marks, since, base_now)
        restart(state, seeds[choice])
        nodes[row], strata[row], count[row] = pick, own, 1.0
        row += 1
        for pool in range(3):
            if plan[0, pool] != plan[0, own] or plan[1, pool] != pool:
                continue
            total = 0
            for stratum in range(3):
                need[stratum] = 0
                if plan[1, stratum] == pool:
                    total += size[stratum]
            kept, has_chosen = min(plan[2, pool], total), plan[1, own] == pool
            for left in range(total - has_chosen, total - kept, -1):  # share the draws out among the strata
                place = below(state, left)
                for stratum in range(3):
                    place -= (size[stratum] - need[stratum] - (stratum == own)) * (plan[1, stratum] == pool)
                    if place < 0:
                        need[stratum] += 1
                        break
            if has_chosen:
                count[starts[choice]] = total / kept
            for stratum in range(3):
                space = n_friends if stratum == FRIEND else n_base + n_near if stratum == FOF else len(marks)
                wanted, left, position = need[stratum], size[stratum] - (stratum == own), -1
                by_rejection = 2 * wanted < left
                while wanted:
                    position = below(state, space) if by_rejection else position + 1
                    node = position
                    if stratum == FRIEND:
                        node = partners[first_friend + position]
                    elif stratum == FOF:
                        node = base[position] if position < n_base else near[position - n_base]
                    if node == pick or node == sender or marks[node] & _TAKEN:
                        continue
                    if _stratum(node, marks, since, base_now) != stratum or (
                        len(enter) and not is_present(open_times, node, tick)
                    ):
                        continue
                    if by_rejection or below(state, left) < wanted:
                        marks[node] |= _TAKEN
                        nodes[row], strata[row], count[row] = node, stratum, total / kept
                        row, wanted = row + 1, wanted - 1
                    left -= 1
        for taken in range(starts[choice] + 1, row):
            marks[nodes[taken]] &= ~_TAKEN
        starts[choice + 1] = row
