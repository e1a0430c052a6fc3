"""One Markov chain over the free dyads of one piece."""

import copy

import numpy as np

from ...base.jit import lean_kernel
from ...base.random import below, uniform
from ..terms.change import AS_IS, ChangeProgram, KnownShared, Scratch, change, scratch_for
from ..terms.graph import ROOM, Graph, holds, list_shared, signed, toggle, truth
from .dyad_space import is_free
from .moves import menu_for
from .proposal import CLOSING, chance, propose
from .rewiring import SAMPLE, Purpose, Workspace, rewire
from .sample_space import Piece
from .steps import ChainTarget, Runaway, StepRange, TieList, record

_SAMPLING = Purpose.plain(SAMPLE)


@lean_kernel
def _walk(
    graph: Graph,
    program: ChangeProgram,
    scratch: Scratch,
    target: ChainTarget,
    state: TieList,
    steps: StepRange,
    rng: np.ndarray,
    out: np.ndarray,
) -> tuple[int, int, bool]:
    """Make some proposals, and write the statistics of the recorded states to `out`.

    It proposes new ties until one is refused, then removals until one is refused, and so on. This lifted
    Metropolis-Hastings chain has the distribution of the one that tosses a coin, and backtracks less.
    Returns the step reached, the number of ties, and whether the graph or `ties` ran out of room.
    """
    (energy, proposal), (ties, n_fixed, n_ties, tallies), (step, last, interval) = target, state, steps
    removing, full, wait = uniform(rng) < 0.5, False, interval - step % interval
    while step < last and not full:
        i = j = place = signed(0)
        if not removing:
            i, j = propose(proposal, graph, ties, n_ties, rng)
        elif n_ties > n_fixed:
            place = n_fixed + below(rng, n_ties - n_fixed)
            i, j = signed(ties[np.uint64(place), 0]), signed(ties[np.uint64(place), 1])
        accepted = False
        is_possible = i != j and (removing or not proposal.may_stray or is_free(proposal.space, i, j))
        if is_possible and (removing or not holds(graph, i, j)):
            first = second = signed(-1)
            n_shared, others = signed(0), n_ties - removing
            if proposal.shares[CLOSING]:
                own, other = proposal.first_side * graph.n + i, proposal.second_side * graph.n + j
                first, second = min(own, other), max(own, other)
                n_shared = list_shared(graph, first, second, scratch.shared)
            hastings = chance(proposal, graph, i, j, others, scratch.shared, n_shared)
            hastings *= others - n_fixed + 1
            known = KnownShared(first, second, n_shared)
            entries = change(graph, program, scratch, i, j, removing, truth(False), signed(AS_IS), known)
            log_odds = 0.0
            for entry in range(entries):
                log_odds += scratch.amounts[entry] * energy[scratch.slots[entry]]
            odds, luck = np.exp(log_odds), uniform(rng)
            accepted = luck * odds < hastings if removing else luck * hastings < odds
            if accepted:
                for entry in range(entries):
                    amount = scratch.amounts[entry]
                    tallies[scratch.slots[entry]] += -amount if removing else amount
                full = toggle(graph, i, j, removing)
                if removing:
                    n_ties -= 1
                    i, j = signed(ties[np.uint64(n_ties), 0]), signed(ties[np.uint64(n_ties), 1])
                else:
                    place = n_ties
                    n_ties += 1
                    full |= n_ties == len(ties)
                ties[np.uint64(place), 0], ties[np.uint64(place), 1] = i, j
        removing = removing == accepted
        step += 1
        wait -= 1
        if wait == 0:
            wait = interval
            record(program, tallies, n_ties - n_fixed, out, step // interval - 1)
    return step, n_ties, full


class TieChain:
    """A chain that starts at the observed state, and may have up to `most_ties` free ties."""

    def __init__(self, piece: Piece, most_ties: int) -> None:
        self.piece, self.graph = piece, piece.observed[0].clone()
        self.n_ties = len(piece.fixed) + len(piece.ties)
        self.ties = np.zeros((len(piece.fixed) + most_ties + 1, 2), np.uint32)
        self.ties[: self.n_ties] = piece.all_ties
        self.tallies = np.zeros(piece.design.weights.shape[0])
        self._menu = None if piece.rule is None else menu_for(piece.rule, len(piece.ties))
        self._make_room()

    def _make_room(self) -> None:
        self.scratch = scratch_for(self.piece.program)
        if self._menu is not None:
            self._work = Workspace.of(self.graph.n, *self.piece.design.weights.shape)

    def clone(self) -> "TieChain":
        twin = copy.copy(self)
        twin.graph, twin.tallies = self.graph.clone(), self.tallies.copy()
        twin.ties = np.empty_like(self.ties)
        twin.ties[: self.n_ties] = self.ties[: self.n_ties]
        twin._make_room()  # noqa: SLF001 (of its own class)
        return twin

    def continuing(self, imputation: "TieChain") -> "TieChain":
        """Make a chain like this one, in the state of a chain over its piece's missing dyads."""
        twin = imputation.clone()
        twin.piece, twin.ties = self.piece, np.empty((max(len(self.ties), len(twin.ties)), 2), np.uint32)
        twin.ties[: twin.n_ties] = imputation.ties[: twin.n_ties]
        return twin

    @property
    def has_run_away(self) -> bool:
        return self.n_ties == len(self.ties)

    @property
    def free_ties(self) -> np.ndarray:
        return self.ties[len(self.piece.fixed) : self.n_ties].astype(np.int64)

    def walk(
        self,
        target: ChainTarget,
        rng: np.ndarray,
        steps: StepRange,
        out: np.ndarray,
        purpose: Purpose = _SAMPLING,
    ) -> None:
        """Advance as `_walk` does. A row of `out` gains the statistics less the observed ones, then the ties.

        Another `purpose` needs a piece with a rule.
        """
        piece = self.piece
        while steps.step < steps.last:
            state = TieList(self.ties, len(piece.fixed), self.n_ties, self.tallies)
            arguments = self.graph, piece.program, self.scratch, target, state, steps, rng, out
            if self._menu is None:
                step, self.n_ties, full = _walk(*arguments)
            else:
                step, self.n_ties, full = rewire(*arguments, self._menu, self._work, purpose)
            steps = steps._replace(step=step)
            if self.has_run_away:
                raise Runaway
            if full:
                self._widen_graph()

    def _widen_graph(self) -> None:
        ties, rule = self.ties[: self.n_ties].astype(np.int64), self.piece.rule
        degrees = self.graph.rows[: self.graph.n, ROOM].astype(np.int64) // 2
        if rule is not None and any(rule.shuffled):  # any node may take over the highest degree
            degrees = np.maximum(degrees, np.bincount(ties.ravel()).max())
        self.graph = self.piece.build(ties, degrees)[0]
