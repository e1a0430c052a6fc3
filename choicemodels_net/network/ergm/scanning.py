"""A chain that draws every free dyad in turn, given all others: a Gibbs sampler with a systematic scan.

Where a fair share of the dyads is tied, this needs no proposal and mixes sooner than `chain`. It also yields the
pseudo-likelihood's score, the sum of ``(tied - chance) * change`` over the dyads, which `controls` puts to use.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...base.jit import lean_kernel
from ...base.random import uniform
from ..terms.change import AS_IS, ChangeProgram, KnownShared, Scratch, change, scratch_for
from ..terms.graph import SIZE, Graph, holds, signed, size, toggle, truth
from .dyad_space import no_dyads
from .sample_space import Piece
from .steps import Runaway, StepRange, add_slots

# One pass over the dyads mixes about as well as this many sweeps of proposals.
SWEEPS_PER_PASS = 3
# For each tie. Where proposals close two-paths they aim well, and the score tells less of the statistics.
_MOST_DYADS, _MOST_DYADS_WITH_PARTNERS = 20, 4
_SKIPS_PER_DRAW = 10  # a dyad at a node that is full takes so much less time than another
_MOST_NODES = 2000  # whose dyads are quickly listed


class ScanState(NamedTuple):
    """The free dyads, the `highest` size of each row of the graph, and the most free ties.

    By slot, `tallies` has what the chain has added to the observed network, and `scores` the sum since the last record.
    """

    dyads: np.ndarray
    highest: np.ndarray
    most_ties: int
    tallies: np.ndarray
    scores: np.ndarray


def _has_room(piece: Piece) -> np.ndarray:
    """Mark the observed degrees that are below the highest of the piece's rule."""
    assert piece.rule is not None
    highest = piece.rule.highest
    return piece.observed[0].rows[: highest.size, SIZE].reshape(highest.shape) < highest


def is_worth_scanning(pieces: Sequence[Piece], sweep: int) -> bool:
    """Tell whether single toggles reach every network, and a pass costs few enough sweeps of `sweep` proposals."""
    draws = 0.0
    for piece in pieces:
        rule, share_open = piece.rule, 1.0
        if len(piece.nodes) > _MOST_NODES:
            return False
        if rule is not None:
            if rule.fixes_count or rule.lowest.any():
                return False
            share_open = np.prod([_has_room(piece)[places].mean() for places in rule.at_end])
        draws += piece.n_free * max(share_open, 1 / _SKIPS_PER_DRAW)
    return draws <= sweep * (_MOST_DYADS_WITH_PARTNERS if pieces[0].design.partner_sides else _MOST_DYADS)


def without_blocked_dyads(piece: Piece) -> Piece:
    """Keep the dyads that could change on their own: the ties, and those between nodes that are not full."""
    dyads, has_room = piece.observed_space.dyads(), _has_room(piece)
    unblocked = dyads[has_room[0, dyads[:, 0]] & has_room[-1, dyads[:, 1]]]
    space = piece.space.only(np.concatenate([piece.ties, unblocked]))
    return replace(piece, space=space, missing=no_dyads())


@lean_kernel
def _scan(
    graph: Graph,
    program: ChangeProgram,
    scratch: Scratch,
    energy: np.ndarray,
    state: ScanState,
    n_ties: int,
    steps: StepRange,
    rng: np.ndarray,
    out: np.ndarray,
) -> int:
    """Draw one dyad in each step, and give the number of free ties. It stops early if they are too many."""
    (dyads, highest, most_ties, tallies, scores), (step, last, interval) = state, steps
    second_side, unknown = graph.n if graph.sides > 1 else 0, KnownShared(signed(-1), signed(-1), signed(-1))
    while step < last and n_ties <= most_ties:
        first = step % len(dyads)
        end = min(first + last - step, len(dyads))
        for dyad in range(np.uint64(first), np.uint64(end)):
            i, j = signed(dyads[dyad, 0]), signed(dyads[dyad, 1])
            is_tied = holds(graph, i, j)
            if not is_tied and (
                size(graph, i) >= highest[np.uint64(i)]
                or size(graph, second_side + j) >= highest[np.uint64(second_side + j)]
            ):
                continue
            entries = change(graph, program, scratch, i, j, is_tied, truth(False), signed(AS_IS), unknown)
            log_odds = 0.0
            for entry in range(entries):
                log_odds += scratch.amounts[entry] * energy[scratch.slots[entry]]
            chance = 1 / (1 + np.exp(-log_odds))
            gain = signed(uniform(rng) < chance) - is_tied
            for entry in range(entries):
                scores[scratch.slots[entry]] += (is_tied - chance) * scratch.amounts[entry]
                tallies[scratch.slots[entry]] += gain * scratch.amounts[entry]
            if gain:
                toggle(graph, i, j, is_tied)
                n_ties += gain
                if n_ties > most_ties:
                    break
        step += end - first
        if step % interval == 0:
            row = 2 * (step // interval - 1)
            out[row, -1] = n_ties
            add_slots(program, tallies, out, row)
            add_slots(program, scores, out, row + 1)
            for slot in range(len(scores)):
                scores[slot] = 0.0
    return n_ties


class ScanChain:
    """A chain that starts at the observed state, and may have up to `most_ties` free ties."""

    def __init__(self, piece: Piece, most_ties: int) -> None:
        self.piece, self.n_ties, n = piece, len(piece.ties), len(piece.nodes)
        dyads = piece.space.dyads()
        # With room for every dyad, the graph never has to grow.
        room = np.bincount(np.concatenate([dyads, piece.fixed]).ravel(), minlength=n)
        self.graph, self.scratch = piece.build(piece.all_ties, room)[0], scratch_for(piece.program)
        highest = np.full(2 * n, n) if piece.rule is None else piece.rule.highest.ravel()
        by_slot = np.zeros((2, piece.design.weights.shape[0]))
        self._state = ScanState(dyads.astype(np.uint32, order="C"), highest, most_ties, *by_slot)

    def clone(self) -> "ScanChain":
        twin = copy.copy(self)
        twin.graph, twin.scratch = self.graph.clone(), scratch_for(self.piece.program)
        twin._state = self._state._replace(tallies=self.tallies.copy(), scores=np.zeros_like(self.tallies))  # noqa: SLF001
        return twin

    @property
    def tallies(self) -> np.ndarray:
        return self._state.tallies

    @property
    def has_run_away(self) -> bool:
        return self.n_ties > self._state.most_ties

    @property
    def free_ties(self) -> np.ndarray:
        ties = self.graph.ties()
        return ties[self.piece.space.contains(*ties.T)]

    def walk(self, energy: np.ndarray, rng: np.ndarray, steps: StepRange, out: np.ndarray) -> None:
        """Advance, by an interval that is whole passes.

        A row of `out` gains the statistics less the observed ones, the ties, the passes' summed scores, and a 0.
        """
        if not len(self._state.dyads):
            return
        arguments = self.graph, self.piece.program, self.scratch, energy, self._state
        self.n_ties = _scan(*arguments, self.n_ties, steps, rng, out.reshape(2 * len(out), -1))
        if self.has_run_away:
            raise Runaway
