"""Where the sampler looks for a new tie.

A tie is removed about as easily as it is proposed, so chains mix fastest when new ties are proposed in
proportion to their odds: by the nodes' attributes, across two-paths, in return, and where covariates point.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from ...base.jit import helper
from ...base.random import below, uniform
from ..terms import change as op
from ..terms.combined import Returned, Symmetrized
from ..terms.counts import Reciprocated
from ..terms.graph import IN, MUTUAL, OUT, Graph, holds, member, mirror, signed, size
from ..terms.program import combine_codes, pattern
from ..terms.term_set import change_rows
from .dyad_rows import NUMERIC_KINDS, quantile_bins
from .dyad_space import DyadSpace, NodeClasses, SpaceArrays, tie_matrix
from .sample_space import Piece

CLOSING, RETURNING, LISTED, BY_CLASS = range(4)
_MOST_PAIRS = 2**16
_CELLS_PER_PAIR = 8
_BINS = (16, 8, 4)  # of a continuous attribute, as many as there is room for
_SHARES = (0.8, 0.4, 1.0)  # of the first three ways, where they apply, against 1 for that by class


class TieProposal(NamedTuple):
    """A mixture of four ways to pick a dyad, with `shares`.

    By class: a uniform draw from `cells` names a pair of classes, whose row of `spans` gives their places in
    `members`, and whose `chances` is the probability of each of its dyads. A node's row of `keys` has the
    offset of its class's pairs, its class, and the pair of its own level of a many-levelled match. With
    `may_stray`, an untied dyad that is picked need not be in the `space`.
    """

    shares: np.ndarray
    first_side: int
    second_side: int
    cells: np.ndarray
    spans: np.ndarray
    chances: np.ndarray
    members: np.ndarray
    keys: np.ndarray
    listed: np.ndarray
    listed_pattern: np.ndarray
    space: SpaceArrays
    may_stray: bool


class Proposer:
    """Makes the proposals of one piece, which is expected to have about `n_ties` free ties."""

    def __init__(self, piece: Piece, n_ties: float) -> None:
        design, space, n = piece.design, piece.space, len(piece.nodes)
        classes, steps, fine = _classify(piece, int(np.clip(8 * n_ties, 4096, _MOST_PAIRS)))
        a, b, offsets = classes.pairs(np.arange(len(classes.first)), ordered=True)
        starts, sizes = classes.starts, np.diff(classes.starts)
        program = piece.program._replace(instructions=np.array(steps, np.int64).reshape(-1, op.N_FIELDS))
        ends = classes.members[starts[a]], classes.members[starts[b]]
        self._rows = change_rows(piece.observed[0], program, len(design.names), *ends, far=True)[0]
        self._dyads = sizes[a] * (sizes[b] - (a == b)).astype(float)
        if (space.kinds == space.kinds[classes.members[starts[classes.codes]]]).all():
            self._dyads *= space.is_open[space.kinds[ends[0]], space.kinds[ends[1]]]
        self._ties = float(np.clip(n_ties * (2 - design.directed), 0.5, max(self._dyads.sum() / 2, 0.5)))

        spans = np.column_stack([starts[a], sizes[a], starts[b], sizes[b]])
        members, own_pair = classes.members, np.full(n, len(a))
        self._fine_shares = np.zeros(0)
        if fine is not None:
            places = np.column_stack([fine.starts[:-1] + n, np.diff(fine.starts)])
            spans = np.vstack([spans, np.tile(places, 2)])
            members, own_pair = np.append(members, fine.members), own_pair + fine.codes
            self._fine_shares = (places[:, 1] - 1) / n

        listed = _listed(piece)
        returns = any(isinstance(count, Reciprocated | Returned | Symmetrized) for count in design.counts)
        used = [bool(design.partner_sides) and space.is_first_mode is None, returns, listed.nnz > 0]
        shares = np.append(np.where(used, _SHARES, 0), 1.0) if space.listed is None else np.eye(4)[LISTED]
        two_path = (OUT, IN) if design.directed else (OUT, OUT)
        sides = next((pair for pair in design.partner_sides if MUTUAL not in pair), two_path)
        self._template = TieProposal(
            shares / shares.sum(),
            *sides,
            cells=np.zeros(0, np.uint32),
            spans=spans.astype(np.uint32),
            chances=np.zeros(0),
            members=members.astype(np.uint32),
            keys=np.column_stack([offsets[classes.codes], classes.codes, own_pair]).astype(np.int32),
            listed=np.column_stack(listed.nonzero()).astype(np.uint32),
            listed_pattern=pattern(listed),
            space=space.arrays,
            may_stray=space.listed is None and space.size + len(piece.fixed) < piece.n_dyads,
        )

    def at(self, eta: np.ndarray) -> TieProposal:
        """Weight the pairs of classes by their chance of a tie under the coefficients `eta`."""
        logits = np.clip(self._rows @ eta, -200, 200)
        shares = np.ones(len(logits))
        if np.ptp(logits) > 0 and self._dyads.sum() > 1:
            # The other terms are stood in for by the shift that gives the right number of ties.
            shift = optimize.brentq(
                lambda x: self._dyads @ special.expit(logits + x) - self._ties, -300, 300, xtol=0.1
            )
            shares = special.expit(logits + shift)
        shares = shares * self._dyads + 1e-300
        shares = np.append(shares / shares.sum(), self._fine_shares)
        # One cell at least for each pair keeps every dyad within reach.
        times = 1 + (shares * _CELLS_PER_PAIR * (len(shares) + 64)).astype(np.int64)
        spans = self._template.spans
        chances = np.append(times / times.sum() / spans[:, 1] / spans[:, 3], 0.0)
        cells = np.repeat(np.arange(len(times), dtype=np.uint32), times)
        return self._template._replace(cells=cells, chances=chances)


def _classify(piece: Piece, most_pairs: int) -> tuple[NodeClasses, list[np.ndarray], NodeClasses | None]:
    """Cross as many attributes as `most_pairs` allows. Give their instructions, and a match that was too fine."""
    space = piece.space
    codes, steps, fine = space.cells, [], None

    def is_affordable(finer: np.ndarray) -> bool:
        group = np.zeros(finer.max() + 1, np.int64)
        group[finer] = space.groups
        return finer.max() == codes.max() or (np.bincount(group) ** 2).sum() <= most_pairs

    if is_affordable(finer := combine_codes(codes, space.kinds)):
        codes = finer
    continuous = []
    for step in piece.design.attribute_steps():
        values = piece.program.nodes[:, step[op.A]]
        if is_affordable(finer := combine_codes(codes, values)):
            codes = finer
            steps.append(step)
        elif step[op.KIND] == op.MATCH and fine is None:
            fine = NodeClasses.of(combine_codes(space.groups, values), DyadSpace.whole(len(codes), False))
        elif step[op.KIND] in NUMERIC_KINDS:
            continuous.append((step, values))
    for step, values in continuous:
        for n_bins in _BINS:
            if is_affordable(finer := combine_codes(codes, quantile_bins(values, n_bins))):
                codes = finer
                steps.append(step)
                break
    return NodeClasses.of(codes, space), steps, fine


def _listed(piece: Piece) -> sparse.csr_array:
    pairs = piece.space.listed
    if pairs is None:
        pairs = np.column_stack(piece.design.marked(piece.nodes).nonzero()).astype(np.int64)
        pairs = pairs[piece.space.kinds_allow(*pairs.T)]
    return tie_matrix(pairs, len(piece.nodes), piece.design.directed)


@helper
def _onward_choices(graph: Graph, row: int) -> int:
    """Count the ways on from the middle of a two-path. Undirected, the way back is always there, and is left out."""
    return size(graph, row) - (graph.sides == 1)


@helper
def propose(
    proposal: TieProposal, graph: Graph, ties: np.ndarray, n_ties: int, rng: np.ndarray
) -> tuple[int, int]:
    """Pick a dyad, which may be tied already. A node paired with itself means that there was none."""
    shares, way = proposal.shares, uniform(rng)
    if way < shares[CLOSING] + shares[RETURNING]:
        if n_ties == 0:
            return 0, 0
        pick = below(rng, 2 * n_ties)
        end = 1 if way >= shares[CLOSING] else proposal.first_side if graph.sides > 1 else pick & 1
        i, k = signed(ties[np.uint64(pick >> 1), end]), signed(ties[np.uint64(pick >> 1), 1 - end])
        if way >= shares[CLOSING]:
            return i, k
        row = mirror(graph, proposal.second_side) * graph.n + k
        choices = _onward_choices(graph, row)
        if choices == 0:
            return i, i
        j = member(graph, row, below(rng, choices))
        return i, member(graph, row, choices) if j == i and graph.sides == 1 else j
    if way < 1 - shares[BY_CLASS]:
        if len(proposal.listed) == 0:
            return 0, 0
        pair = np.uint64(below(rng, len(proposal.listed)))
        return signed(proposal.listed[pair, 0]), signed(proposal.listed[pair, 1])
    pair, spans = np.uint64(proposal.cells[np.uint64(below(rng, len(proposal.cells)))]), proposal.spans
    i = signed(proposal.members[np.uint64(spans[pair, 0] + below(rng, signed(spans[pair, 1])))])
    return i, signed(proposal.members[np.uint64(spans[pair, 2] + below(rng, signed(spans[pair, 3])))])


@helper
def chance(
    proposal: TieProposal, graph: Graph, i: int, j: int, n_ties: int, shared: np.ndarray, n_shared: int
) -> float:
    """Give the probability that `propose` picks this dyad, untied, among `n_ties` ties and with these partners."""
    shares, keys, chances = proposal.shares, proposal.keys, proposal.chances
    a, b = np.uint64(i), np.uint64(j)
    matched = chances[np.uint64(keys[a, 2])] if keys[a, 2] == keys[b, 2] else 0.0
    total = chances[np.uint64(keys[a, 0] + keys[b, 1])] + matched
    if graph.sides == 1:
        total += chances[np.uint64(keys[b, 0] + keys[a, 1])] + matched
    total *= shares[BY_CLASS]
    side = mirror(graph, proposal.second_side) * graph.n
    for place in range(n_shared):
        total += shares[CLOSING] / (n_ties * _onward_choices(graph, side + shared[place]))
    if shares[RETURNING] and holds(graph, j, i):
        total += shares[RETURNING] / n_ties
    if shares[LISTED] and op.find(proposal.listed_pattern, signed(0), i, j) >= 0:
        total += shares[LISTED] * (1 if graph.sides > 1 else 2) / len(proposal.listed)
    return total
