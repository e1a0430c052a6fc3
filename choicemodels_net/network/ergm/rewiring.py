"""The chain that makes the `moves` of several ties at once."""

from typing import NamedTuple

import numpy as np

from ...base.jit import helper, lean_kernel
from ...base.random import below, uniform
from ..terms.change import AS_IS, ChangeProgram, KnownShared, Scratch, add_to_statistics, change
from ..terms.graph import ROOM, Graph, holds, list_shared, signed, size, toggle, truth
from . import moves
from .dyad_space import is_free
from .moves import Move, MoveMenu
from .proposal import CLOSING, TieProposal, chance, propose
from .steps import ChainTarget, StepRange, TieList, record

# What the moves are for: to sample the target, to note their changes and make none, or to approach some statistics.
SAMPLE, PROBE, APPROACH = range(3)


class Purpose(NamedTuple):
    """To approach, a move is made if it lowers ``gap @ metric @ gap``, or raises it by about `temperature`.

    `gap` has the statistics less their targets, and is kept up to date.
    """

    kind: int
    gap: np.ndarray
    metric: np.ndarray
    temperature: float

    @classmethod
    def plain(cls, kind: int) -> "Purpose":
        return cls(kind, np.zeros(0), np.zeros((0, 0)), 0.0)


class Workspace(NamedTuple):
    """One move, what it does to each row's size and to each slot, the slots that it touches, and its statistics."""

    move: Move
    gains: np.ndarray
    pending: np.ndarray
    is_touched: np.ndarray
    touched: np.ndarray
    statistics: np.ndarray

    @classmethod
    def of(cls, n_nodes: int, n_slots: int, n_statistics: int) -> "Workspace":
        by_slot = np.zeros(n_slots), np.zeros(n_slots, bool), np.zeros(n_slots, np.int64)
        return cls(
            moves.empty_move(n_nodes), np.zeros(2 * n_nodes, np.int64), *by_slot, np.zeros((1, n_statistics))
        )


@helper
def _dyad(move: Move, ties: np.ndarray, turn: int) -> tuple[int, int]:
    """Give a move's dyads in turn, first those that it takes out."""
    if turn < move.counts[0]:
        return signed(ties[move.places[turn], 0]), signed(ties[move.places[turn], 1])
    return move.added[turn - move.counts[0], 0], move.added[turn - move.counts[0], 1]


@helper
def _draw_aimed(
    proposal: TieProposal,
    graph: Graph,
    shared: np.ndarray,
    state: TieList,
    removes: bool,
    adds: bool,
    move: Move,
    rng: np.ndarray,
) -> float:
    """Take out any tie, put in one that the proposal picks, or both. Give the Hastings ratio."""
    ties, n_fixed, n_ties, _ = state
    others, hastings = n_ties - removes, 1.0
    if removes:
        if n_ties == n_fixed:
            return 0.0
        place = n_fixed + below(rng, n_ties - n_fixed)
        for end in range(2):  # the proposal looks at the other ties, which must come first
            ties[place, end], ties[others, end] = ties[others, end], ties[place, end]
        moves.take_out(move, others)
    is_hidden = removes and adds and proposal.shares[CLOSING] > 0
    if is_hidden:
        toggle(graph, signed(ties[others, 0]), signed(ties[others, 1]), truth(True))
    if adds:
        source, target = propose(proposal, graph, ties, others, rng)
        moves.put_in(move, source, target, 1)
    for turn in range(removes + adds):
        i, j = _dyad(move, ties, turn)
        if turn >= removes and not is_free(proposal.space, i, j):
            hastings = 0.0
            break
        n_shared = signed(0)
        if proposal.shares[CLOSING]:
            n_shared = list_shared(
                graph, proposal.first_side * graph.n + i, proposal.second_side * graph.n + j, shared
            )
        picking = chance(proposal, graph, i, j, others, shared, n_shared) * (others - n_fixed + 1)
        hastings = hastings * picking if turn < removes else hastings / picking
    if is_hidden:
        toggle(graph, signed(ties[others, 0]), signed(ties[others, 1]), truth(False))
    return hastings


@helper
def _is_toggling(proposal: TieProposal, graph: Graph, ties: np.ndarray, move: Move) -> bool:
    """Tell whether a move's dyads are distinct, and the new ones free and untied."""
    for turn in range(move.counts[0] + move.counts[1]):
        i, j = _dyad(move, ties, turn)
        if turn >= move.counts[0] and (not is_free(proposal.space, i, j) or holds(graph, i, j)):
            return False
        for earlier in range(turn):
            a, b = _dyad(move, ties, earlier)
            if (a == i and b == j) or (graph.sides == 1 and a == j and b == i):
                return False
    return True


@helper
def _check_degrees(menu: MoveMenu, graph: Graph, ties: np.ndarray, work: Workspace) -> tuple[bool, bool]:
    """Tell whether a move keeps the degrees within their bounds, and whether the graph has room for it."""
    move, gains, second_side = work.move, work.gains, graph.n if graph.sides > 1 else 0
    obeys = fits = True
    for turn in range(move.counts[0] + move.counts[1]):
        i, j = _dyad(move, ties, turn)
        gain = -1 if turn < move.counts[0] else 1
        gains[i] += gain
        gains[second_side + j] += gain
    for turn in range(move.counts[0] + move.counts[1]):
        i, j = _dyad(move, ties, turn)
        for row in (i, second_side + j):
            degree, gains[row] = size(graph, row) + gains[row], 0
            obeys &= menu.lowest[row] <= degree <= menu.highest[row]
            fits &= degree < graph.rows[row, ROOM]
    return obeys, fits


@helper
def _comes_nearer(purpose: Purpose, step: np.ndarray, rng: np.ndarray) -> bool:
    """Decide on a step in the statistics, and take it from the gap if it is made."""
    gap, rise = purpose.gap, 0.0
    for k in range(len(step)):
        for other in range(len(step) if step[k] else 0):
            rise += step[k] * purpose.metric[k, other] * (2 * gap[other] + step[other])
    if rise > -purpose.temperature * np.log(1 - uniform(rng)):
        return False
    for k in range(len(step)):
        gap[k] += step[k]
    return True


@helper
def _update_list(move: Move, ties: np.ndarray, n_ties: int) -> int:
    """Write a move that was made into the list of ties, and give its new length."""
    n_out, n_in = move.counts[0], move.counts[1]
    for turn in range(n_in):
        place = move.places[turn] if turn < n_out else n_ties
        ties[place, 0], ties[place, 1] = move.added[turn, 0], move.added[turn, 1]
    if n_out > n_in:
        ties[move.places[n_in], 0], ties[move.places[n_in], 1] = ties[n_ties - 1, 0], ties[n_ties - 1, 1]
    return n_ties + n_in - n_out


@lean_kernel
def rewire(
    graph: Graph,
    program: ChangeProgram,
    scratch: Scratch,
    target: ChainTarget,
    state: TieList,
    steps: StepRange,
    rng: np.ndarray,
    out: np.ndarray,
    menu: MoveMenu,
    work: Workspace,
    purpose: Purpose,
) -> tuple[int, int, bool]:
    """Propose moves as `chain` proposes toggles, with the same results.

    To probe, each step has a row of `out`: the change in the statistics, then the Hastings ratio if that is below 1.
    """
    (energy, proposal), (ties, n_fixed, n_ties, tallies), (step, last, interval) = target, state, steps
    move, unknown = work.move, KnownShared(signed(-1), signed(-1), signed(-1))
    removing = uniform(rng) < 0.5
    while step < last and n_ties < len(ties):
        kind, luck = signed(0), uniform(rng)
        while luck >= menu.shares[kind]:
            kind += 1
        move.counts[0] = move.counts[1] = 0
        if kind <= moves.RELOCATE:
            removes, adds = removing or kind == moves.RELOCATE, not removing or kind == moves.RELOCATE
            now = TieList(ties, n_fixed, n_ties, tallies)
            hastings = _draw_aimed(proposal, graph, scratch.shared, now, removes, adds, move, rng)
        elif kind >= moves.HAND_OVER:
            hastings = moves.draw_hand_over(menu, kind - moves.HAND_OVER, graph, ties, n_ties, move, rng)
        else:
            hastings = 1.0
            for part in range(2 if kind == moves.BOTH else 1):
                own = moves.GROW + part if kind == moves.BOTH else kind
                hastings *= moves.draw_trail(menu, own, ties, n_fixed, n_ties, move, rng)
            hastings = 1.0 if kind == moves.BOTH and hastings > 0 else hastings
        is_valid = accepted = False
        if hastings > 0 and _is_toggling(proposal, graph, ties, move):
            is_valid, fits = _check_degrees(menu, graph, ties, work)
            if is_valid and not fits:
                return step, n_ties, True
        if is_valid:
            # The last toggle waits until the move is accepted.
            final, n_touched = move.counts[0] + move.counts[1] - 1, 0
            for turn in range(final + 1):
                (i, j), present = _dyad(move, ties, turn), turn < move.counts[0]
                entries = change(graph, program, scratch, i, j, present, truth(False), signed(AS_IS), unknown)
                for entry in range(entries):
                    slot = scratch.slots[entry]
                    work.pending[slot] += -scratch.amounts[entry] if present else scratch.amounts[entry]
                    if not work.is_touched[slot]:
                        work.is_touched[slot], work.touched[n_touched] = True, slot
                        n_touched += 1
                if turn < final:
                    toggle(graph, i, j, present)
            if purpose.kind == SAMPLE:
                log_odds = 0.0
                for slot in work.touched[:n_touched]:
                    log_odds += work.pending[slot] * energy[slot]
                accepted = uniform(rng) < hastings * np.exp(log_odds)
            else:
                rows, row = (out, step) if purpose.kind == PROBE else (work.statistics, signed(0))
                for column in range(rows.shape[1]):
                    rows[row, column] = 0.0
                for slot in work.touched[:n_touched]:
                    add_to_statistics(program, slot, work.pending[slot], rows, row)
                if purpose.kind == PROBE:
                    out[step, -1] = min(hastings, 1.0)
                else:
                    accepted = _comes_nearer(purpose, rows[0], rng)
            for slot in work.touched[:n_touched]:
                tallies[slot] += work.pending[slot] * accepted
                work.pending[slot], work.is_touched[slot] = 0.0, False
            for turn in range(final if accepted else final - 1, final - 1 if accepted else -1, -1):
                i, j = _dyad(move, ties, turn)
                toggle(graph, i, j, (turn < move.counts[0]) == accepted)
            if accepted:
                n_ties = _update_list(move, ties, n_ties)
        if kind == moves.TOGGLE:
            removing = removing == accepted
        step += 1
        if purpose.kind == SAMPLE and step % interval == 0:
            record(program, tallies, n_ties - n_fixed, out, step // interval - 1)
    return step, n_ties, n_ties == len(ties)
