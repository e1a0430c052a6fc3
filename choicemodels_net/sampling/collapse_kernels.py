"""Collapsing each choice's alternatives into one row for every distinct set of values.

A node's *class* stands for its node variables, and its *branch* for its pair variables. Branches form a tree
for each context, with the strangers at the root and one pair variable set at each step.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32

from ..base.jit import helper, lean_kernel

_ODD = np.uint64(0x9E3779B97F4A7C15)


class Membership(NamedTuple):
    class_of: np.ndarray  # by node
    members: np.ndarray  # by class: the number of its nodes
    is_open: np.ndarray  # by class: whether they are alternatives


class Patterns(NamedTuple):
    table: np.ndarray  # a hash table of their numbers
    keys: np.ndarray  # by pattern: its class and its branch
    last_row: np.ndarray


class RowArrays(NamedTuple):
    starts: np.ndarray  # by choice
    classes: np.ndarray
    branches: np.ndarray
    counts: np.ndarray


@helper
def _scramble(state: np.uint64, bits: np.uint64) -> np.uint64:
    state = (state ^ bits) * _ODD
    return (state ^ (state >> np.uint64(32))) * _ODD


@lean_kernel
def number_distinct(bits: np.ndarray, table: np.ndarray, codes: np.ndarray, firsts: np.ndarray) -> int:
    """Number the distinct columns of `bits` as they first occur. `table` is zeros, a power of two of them."""
    found, mask = 0, len(table) - 1
    for column in range(bits.shape[1]):
        state = np.uint64(0)
        for row in range(len(bits)):
            state = _scramble(state, bits[row, column])
        slot = int64(state >> np.uint64(33)) & mask
        while table[slot]:
            same = True
            for row in range(len(bits)):
                same &= bits[row, column] == bits[row, firsts[table[slot] - 1]]
            if same:
                break
            slot = (slot + 1) & mask
        if not table[slot]:
            firsts[found] = column
            found += 1
            table[slot] = found
        codes[column] = table[slot] - 1
    return found


@helper
def _intern(table: np.ndarray, keys: np.ndarray, first: int, second: int, found: int) -> int:
    """Return the number of the pair of keys. A new pair gets the number `found`."""
    mask = len(table) - 1
    slot = int64(_scramble(np.uint64(first) * _ODD, np.uint64(second)) >> np.uint64(33)) & mask
    while table[slot]:
        number = int64(table[slot] - 1)
        if keys[number, 0] == first and keys[number, 1] == second:
            return number
        slot = (slot + 1) & mask
    table[slot], keys[found, 0], keys[found, 1] = found + 1, first, second
    return found


@lean_kernel
def merge_listings(
    listing_starts: np.ndarray,
    listed: np.ndarray,
    bits: np.ndarray,
    roots: np.ndarray,
    n_roots: int,
    table: np.ndarray,
    branches: np.ndarray,
    branch_of: np.ndarray,
    starts: np.ndarray,
    nodes: np.ndarray,
    node_branch: np.ndarray,
) -> int:
    """Merge the pair variables' listings into one, of nodes and their branches. Return the number of branches.

    ``branches[b]`` is ``parent * variables + variable`` and the bits of that variable's value.
    """
    n_variables, found, at = len(listing_starts), n_roots, 0
    for choice in range(len(roots)):
        for variable in range(n_variables):
            last_step, last_bits, child = -1, 0, 0
            for entry in range(listing_starts[variable, choice], listing_starts[variable, choice + 1]):
                node = uint32(listed[entry])
                parent = branch_of[node]
                nodes[at] = node
                at += parent == 0
                step = (parent if parent else roots[choice]) * n_variables + variable
                if step != last_step or bits[entry] != last_bits:
                    last_step, last_bits = step, bits[entry]
                    child = _intern(table, branches, step, last_bits, found)
                    found += child == found
                branch_of[node] = child
        for entry in range(starts[choice], at):
            node = uint32(nodes[entry])
            node_branch[entry], branch_of[node] = branch_of[node], 0
        starts[choice + 1] = at
    return found


@lean_kernel
def fill_branches(
    branches: np.ndarray, values: np.ndarray, n_roots: int, table: np.ndarray, choice: np.ndarray
) -> None:
    """Give every branch its parent's pair values and choice, and then the value that it sets."""
    for branch in range(n_roots, len(choice)):
        parent, variable = divmod(branches[branch, 0], len(table))
        choice[branch] = choice[parent]
        for other in range(len(table)):
            table[other, branch] = table[other, parent]
        table[variable, branch] = values[branch, 1]


@helper
def _flip(nodes: np.ndarray, class_of: np.ndarray, members: np.ndarray) -> None:
    for node in nodes:
        kind = uint32(class_of[uint32(node)])
        other = uint32(kind ^ uint32(1))
        class_of[uint32(node)] = other
        members[kind] -= 1
        members[other] += 1


@lean_kernel
def collapse(
    senders: np.ndarray,
    chosen: np.ndarray,
    roots: np.ndarray,
    near: tuple,
    changes: tuple,
    halo: tuple,
    membership: Membership,
    work: np.ndarray,
    known: Patterns,
    rows: RowArrays,
) -> int:
    """Walk through the choices in time, keeping the nodes' classes up to date, and write each choice's rows.

    With an empty `table` a row is a class and a branch. Otherwise `row_class` gets the number of that
    pattern, and equal rows of a choice merge. Return the number of patterns.

    A `halo` lists, for each choice, very many nodes that differ from strangers in one flag only. Classes then
    have even numbers, and such a node moves to the next odd one, which is far cheaper than a branch.
    """
    class_of, members, is_open = membership
    table, patterns, row_of_pattern = known
    starts, row_class, row_branch, count = rows
    halo_starts, halo_nodes = halo
    width = 2 if len(halo_starts) else 1
    near_starts, near_nodes, near_branch = near
    change_starts, changed_node, changed_class = changes
    present, place, stranger_root, stranger_pattern = work[0], work[1], work[2], work[3]
    shared, n_present, n_patterns, row = len(table) > 0, 0, int64(0), 0
    for kind in range(len(members)):
        if members[kind] and is_open[kind]:
            present[n_present], place[kind] = kind, n_present
            n_present += 1
    for choice in range(len(senders)):
        for change in range(change_starts[choice], change_starts[choice + 1]):
            old, new = class_of[changed_node[change]], changed_class[change]
            class_of[changed_node[change]] = new
            members[old] -= 1
            if not members[old] and is_open[old]:
                n_present -= 1
                present[place[old]], place[present[n_present]] = present[n_present], place[old]
            if not members[new] and is_open[new]:
                present[n_present], place[new] = new, n_present
                n_present += 1
            members[new] += 1
        sender, pick, root, first = senders[choice], chosen[choice], roots[choice], row
        begin, end = near_starts[choice], near_starts[choice + 1]
        flagged = halo_nodes[halo_starts[choice] : halo_starts[choice + 1]] if width == 2 else halo_nodes
        _flip(flagged, class_of, members)
        pick_branch = root
        row += 1
        for entry in range(begin, end):
            node = near_nodes[entry]
            kind = class_of[uint32(node)]
            if node == pick:
                pick_branch = near_branch[entry]
            elif node != sender and is_open[kind]:
                members[kind] -= 1
                if shared:
                    pattern = _intern(table, patterns, int64(kind), int64(near_branch[entry]), n_patterns)
                    n_patterns += pattern == n_patterns
                    if row_of_pattern[pattern] > first:
                        count[row_of_pattern[pattern]] += 1
                        continue
                    row_of_pattern[pattern], row_class[row] = row, pattern
                else:
                    row_class[row], row_branch[row] = kind, near_branch[entry]
                count[row] = 1
                row += 1
        members[class_of[pick]] -= 1
        if sender >= 0:
            members[class_of[sender]] -= 1
        for position in range(n_present * width):
            kind = uint32(present[position >> (width - 1)] + (position & (width - 1)))
            if members[kind] > 0:
                if shared:
                    if stranger_root[kind] != root + 1:
                        pattern = _intern(table, patterns, int64(kind), int64(root), n_patterns)
                        n_patterns += pattern == n_patterns
                        stranger_root[kind], stranger_pattern[kind] = root + 1, pattern
                    row_class[row] = stranger_pattern[kind]
                else:
                    row_class[row], row_branch[row] = kind, root
                count[row] = members[kind]
                row += 1
        count[first] = 1
        if shared:
            row_class[first] = _intern(table, patterns, int64(class_of[pick]), int64(pick_branch), n_patterns)
            n_patterns += row_class[first] == n_patterns
        else:
            row_class[first], row_branch[first] = class_of[pick], pick_branch
        starts[choice + 1] = row
        members[class_of[pick]] += 1
        if sender >= 0:
            members[class_of[sender]] += 1
        for entry in range(begin, end):
            node = near_nodes[entry]
            kind = class_of[uint32(node)]
            members[kind] += node != pick and node != sender and is_open[kind]
        _flip(flagged, class_of, members)
    return n_patterns


@lean_kernel
def name_picks(
    senders: np.ndarray,
    chosen: np.ndarray,
    roots: np.ndarray,
    near: tuple,
    changes: tuple,
    class_of: np.ndarray,
    starts: np.ndarray,
    picks: np.ndarray,
    branch_of: np.ndarray,
    nodes: np.ndarray,
) -> None:
    """Find the node behind each pick, a class, a branch and a rank among the nodes that have both."""
    near_starts, near_nodes, near_branch = near
    change_starts, changed_node, changed_class = changes
    for choice in range(len(senders)):
        for change in range(change_starts[choice], change_starts[choice + 1]):
            class_of[changed_node[change]] = changed_class[change]
        if starts[choice] == starts[choice + 1]:
            continue
        for entry in range(near_starts[choice], near_starts[choice + 1]):
            branch_of[near_nodes[entry]] = near_branch[entry]
        nodes[starts[choice]] = chosen[choice]
        node, seen = -1, 0
        for pick in range(starts[choice] + 1, starts[choice + 1]):
            kind, branch, rank = picks[pick]
            if pick == starts[choice] + 1 or kind != picks[pick - 1, 0] or branch != picks[pick - 1, 1]:
                node, seen = -1, 0
            while seen <= rank:
                node += 1
                if class_of[node] == kind and node != senders[choice] and node != chosen[choice]:
                    seen += (branch_of[node] if branch_of[node] else roots[choice]) == branch
            nodes[pick] = node
        for entry in range(near_starts[choice], near_starts[choice + 1]):
            branch_of[near_nodes[entry]] = 0
