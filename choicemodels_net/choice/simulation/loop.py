"""The compiled loop, for utilities that are sums of products of functions of one slot each."""

from typing import NamedTuple

import numpy as np

from ...base.jit import helper, kernel
from ...base.random import uniform
from ...base.simd import exp_nonpositive, log_or_zero
from .state_kernels import TOUCHED, Slots, State, advance, read, release

TABLE, ITSELF, LOG, LOG1P, HAS = range(5)  # how a slot's value is read
TIMES, THEN_ADD, GATE = range(3)  # what is done with the result
NOTHING, UNDEFINED = -1, -2
_MOST_REJECTIONS = 40


class Program(NamedTuple):
    """The modes' utilities. Mode `m` runs ``steps[starts[m]:starts[m + 1]]``.

    A step is a slot, a way to read it, where its table begins and ends, and what to do with the result.
    """

    starts: np.ndarray
    steps: np.ndarray
    scales: np.ndarray
    tables: np.ndarray
    shares: np.ndarray
    modes: np.ndarray  # for each event its mode, or -1
    enter: np.ndarray  # for each node, the events in which it is an alternative
    leave: np.ndarray
    is_dense: bool  # whether strangers' utilities change without an event of their own


class Work(NamedTuple):
    """Room to work in. `trees` has a tree for each mode, of the logs of sums of strangers' weights."""

    trees: np.ndarray
    everyone: np.ndarray
    utility: np.ndarray
    product: np.ndarray
    shares: np.ndarray
    random: np.ndarray


@kernel
def _utilities(program: Program, mode: int, values: np.ndarray, nodes: np.ndarray, work: Work) -> None:
    utility, product = work.utility[: len(nodes)], work.product[: len(nodes)]
    utility[:] = 0
    product[:] = 1
    for number in range(program.starts[mode], program.starts[mode + 1]):
        step, scale = program.steps[number], program.scales[number]
        own, way, table, action = values[step[0]], step[1], program.tables[step[2] : step[3]], step[4]
        last = len(table) - 1
        if way == LOG:  # of a recency, so all nodes are listed
            own, way = log_or_zero(own), ITSELF
        for row in range(len(nodes)):
            given = own[np.uint32(nodes[row])]
            if way == TABLE:
                result = table[np.uint64(min(int(given), last))]
            elif way == ITSELF:
                result = given
            elif way == HAS:
                result = 1.0 * (given > 0)
            else:
                result = np.log1p(given) if given else 0.0
            if action == THEN_ADD:
                utility[row] += product[row] * result * scale
                product[row] = 1
            elif action == TIMES:
                product[row] *= result
            else:
                utility[row] = -np.inf if result == 0 else utility[row] * result


@helper
def _add_logs(one: float, other: float) -> float:
    high, low = max(one, other), min(one, other)
    return high if low == -np.inf else high + np.log1p(np.exp(low - high))


@kernel
def _reweigh(program: Program, state: State, work: Work) -> bool:
    """Bring the touched nodes' leaves up to date. Tell whether their utilities are defined."""
    nodes = state.touched[: state.used[TOUCHED]]
    for mode in range(len(work.trees)):
        _utilities(program, mode, state.values, nodes, work)
        tree = work.trees[mode]
        for row in range(len(nodes)):
            place = len(tree) // 2 + nodes[row]
            if not work.utility[row] < np.inf:
                return False
            if tree[place] != work.utility[row]:
                tree[place] = work.utility[row]
                while place > 1:
                    place //= 2
                    tree[place] = _add_logs(tree[2 * place], tree[2 * place + 1])
    return True


@helper
def _descend(tree: np.ndarray, random: np.ndarray) -> int:
    place = 1
    while place < len(tree) // 2:
        place = 2 * place + (uniform(random) >= np.exp(tree[2 * place] - tree[place]))
    return place - len(tree) // 2


@helper
def _pick(weights: np.ndarray, target: float) -> int:
    """Find where the running sum passes `target`. Rounding never leads to a weight of 0."""
    found = 0
    for row in range(len(weights)):
        if weights[row] > 0:
            found, target = row, target - weights[row]
            if target < 0:
                break
    return found


@kernel
def _draw(program: Program, state: State, work: Work, event: int, mode: int, is_dense: bool) -> int:
    """Draw from the listed nodes or from the tree, and reject a listed node that the tree gives.

    That is exact, and unlike subtracting the listed nodes from the tree's total it loses no digits.
    """
    nodes = work.everyone if is_dense else state.touched[: state.used[TOUCHED]]
    _utilities(program, mode, state.values, nodes, work)
    weights, sender = work.utility[: len(nodes)], state.senders[event]
    best = strangers = -np.inf if is_dense else work.trees[mode, 1]
    for row in range(len(nodes)):
        node = nodes[row]
        if node == sender or (is_dense and not program.enter[node] <= event < program.leave[node]):
            weights[row] = -np.inf
        if not weights[row] < np.inf:
            return UNDEFINED
        best = max(best, weights[row])
    if best == -np.inf:
        return NOTHING
    for row in range(len(nodes)):
        weights[row] -= best
    exp_nonpositive(weights)
    listed = weights.sum()
    for _ in range(_MOST_REJECTIONS):
        target = uniform(work.random) * (listed + np.exp(strangers - best))
        if target < listed:
            return nodes[_pick(weights, target)]
        node = _descend(work.trees[mode], work.random)
        if node != sender and not state.is_touched[node]:
            return node
    return UNDEFINED


@kernel
def run(program: Program, slots: Slots, state: State, work: Work, begin: int, end: int) -> int:
    """Draw the missing receivers from `begin` on. Return `end`, or the event at which the program failed."""
    for event in range(begin, end):
        advance(slots, state, event)
        if state.receivers[event] >= 0:
            continue
        if not program.is_dense and not _reweigh(program, state, work):
            return event
        release(slots, state)
        read(slots, state, event)
        for mode in range(len(work.shares)):
            is_open = program.modes[event] < 0
            work.shares[mode] = program.shares[mode] if is_open else program.modes[event] == mode
        node = NOTHING
        while node == NOTHING and work.shares.sum() > 0:
            mode = _pick(work.shares, uniform(work.random) * work.shares.sum())
            work.shares[mode] = 0
            for is_dense in (program.is_dense, True):
                node = _draw(program, state, work, event, mode, is_dense)
                if node != UNDEFINED:
                    break
        release(slots, state)
        if node < 0:
            return event
        state.receivers[event] = node
    return end
