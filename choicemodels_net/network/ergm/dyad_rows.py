"""The rows of a piece's dyads, without visiting each.

Only dyads near a tie are visited. The others differ just by their nodes' attributes, degrees and ties to hubs, so
one row stands for all that join two classes of nodes.

A continuous attribute gives each node a class of its own. A sketch then sorts its values into bins, and lets a random
pair of nodes stand for two classes, which is a stratified sample of the far dyads.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..terms import change as op
from ..terms.graph import SIZE
from ..terms.program import combine_codes
from .dyad_space import NodeClasses, tie_matrix
from .sample_space import Piece

# Up to this many nodes, visiting every dyad takes less time than sorting them into classes.
FEW_NODES = 150
SMALLEST_HUB, MOST_HUBS = 500, 64
# The instructions that read an attribute as a number, and change little if it does.
NUMERIC_KINDS = (op.SUM, op.ABSDIFF)
_CHECKED_DYADS = 2000
_SKETCH_PAIRS, _MOST_BINS, _FEWEST_BINS = 10**6, 1024, 4


class DyadRows(NamedTuple):
    """`values[r, s]` is what state s + 1 adds to the statistics, and `counts[r, s]` how many are in state s.

    A dyad's states are untied and tied. A pair's are untied, tied one way, the other way, and both ways.
    """

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["DyadRows"]) -> "DyadRows":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def quantile_bins(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Sort values into about equally full bins. If there are no more values than bins, each has its own."""
    levels, codes = np.unique(values, return_inverse=True)
    if len(levels) <= n_bins:
        return codes
    sizes = np.bincount(codes)
    bins = (np.cumsum(sizes) - sizes) * n_bins // len(values)
    # A rare value beside a common one, as in an attribute that is mostly 0, is kept apart from it.
    return (2 * bins + (sizes > len(values) // n_bins))[codes]


def row_makers(
    piece: Piece, paired: bool, block_rows: int, sketch: bool = False
) -> tuple[list[Callable[[], DyadRows]], float]:
    """Return functions that each make about `block_rows` of a piece's rows, and a bound on all those rows."""
    if paired and not piece.observed_space.is_by_kinds:
        both, alone = (replace(piece, space=space) for space in piece.space.split_by_reverse())
        pairs, work = _row_makers(both, True, block_rows, sketch)
        singles, more_work = _row_makers(alone, False, block_rows, sketch)
        return pairs + [partial(_as_pairs, make) for make in singles], work + more_work
    return _row_makers(piece, paired, block_rows, sketch)


def _as_pairs(make: Callable[[], DyadRows]) -> DyadRows:
    """Give each single dyad an imaginary reverse, which changes no statistic.

    That reverse is tied half of the time, so the row's likelihood is half of the dyad's. A row in which every state
    is alike, counted minus half as often, makes up for that.
    """
    values, counts = make()
    paired = np.concatenate([values, np.zeros_like(values), values], axis=1)
    amends = DyadRows(np.zeros((1, *paired.shape[1:])), np.array([[-counts.sum() / 2, 0, 0, 0]]))
    return DyadRows.joined([DyadRows(paired, np.pad(counts, ((0, 0), (0, 2)))), amends])


def _row_makers(
    piece: Piece, paired: bool, block_rows: int, sketch: bool
) -> tuple[list[Callable[[], DyadRows]], float]:
    if len(piece.nodes) <= FEW_NODES and piece.n_free <= block_rows:
        return [partial(_every_dyad, piece, paired)], piece.n_free
    scanner = _Scanner(piece, paired, sketch)
    costs = np.cumsum(scanner.costs)
    bounds = [0, *(np.flatnonzero(np.diff(costs // block_rows)) + 1).tolist(), len(costs)]
    return [partial(scanner.rows, *run) for run in zip(bounds, bounds[1:], strict=False)], costs[-1]


def _rows(
    piece: Piece, paired: bool, source: np.ndarray, target: np.ndarray, number: np.ndarray | int, far: bool
) -> DyadRows:
    changes = partial(piece.changes, far=far)
    if paired:
        forth, tied = changes(source, target, returned=0)
        back, returned = changes(target, source, returned=0)
        values = np.stack([forth, back, forth + changes(target, source, returned=1)[0]], axis=1)
        state = tied + 2 * returned
    else:
        forth, tied = changes(source, target)
        values, state = forth[:, None], tied.astype(np.int64)
    counts = np.zeros((len(values), values.shape[1] + 1))
    counts[np.arange(len(values)), state] = piece.sign * number
    return DyadRows(values, counts)


def _every_dyad(piece: Piece, paired: bool) -> DyadRows:
    dyads = piece.observed_space.dyads()
    source, target = dyads[dyads[:, 0] < dyads[:, 1]].T if paired else dyads.T
    return _rows(piece, paired, source, target, 1, False)


def _ties_to_hubs(piece: Piece, is_hub: np.ndarray) -> np.ndarray:
    """Number the nodes alike if their ties to the hubs are, and their neighbours' too. A hub stands alone."""
    n, (source, target), rng = len(is_hub), piece.all_ties.T, np.random.default_rng(0)
    # 1 for a tie out, 2 for one in, and 3 for both.
    states = sparse.csr_array((np.ones(len(source), np.int64), (source, target)), shape=(n, n))
    states = sparse.coo_array(states + (1 + piece.design.directed) * states.T)

    def fingerprints(codes: np.ndarray) -> np.ndarray:
        """Sum a random word for each neighbour's state and code, unless the code is 0."""
        words = rng.integers(2**64, size=(codes.max() + 1, 4), dtype=np.uint64)
        words[0], sums = 0, np.zeros(n, np.uint64)
        np.add.at(sums, states.row, words[codes[states.col], states.data])
        return sums

    names = np.cumsum(is_hub) * is_hub
    own = np.unique(np.append(np.uint64(0), fingerprints(names)), return_inverse=True)[1][1:]
    around = fingerprints(own)
    if piece.design.reach < 3:  # a hub then bears only on dyads of its own neighbours
        around[own == 0] = 0
    return combine_codes(combine_codes(names, own), around)


def _with_bins(piece: Piece, codes: np.ndarray) -> np.ndarray:
    """Split classes by the attributes, with so few bins of the numeric ones that a sketch can afford them."""
    steps = piece.design.attribute_steps()
    exact = set(piece.design.columns) - {step[op.A] for step in steps if step[op.KIND] in NUMERIC_KINDS}
    for column in sorted(exact):
        codes = combine_codes(codes, piece.program.nodes[:, column])
    n_bins = _MOST_BINS
    while True:
        finer = codes
        for column in sorted({step[op.A] for step in steps} - exact):
            finer = combine_codes(finer, quantile_bins(piece.program.nodes[:, column], n_bins))
        classes = NodeClasses.of(finer, piece.space)
        if (classes.last - classes.first).sum() <= _SKETCH_PAIRS or n_bins == _FEWEST_BINS:
            return finer
        n_bins //= 2


class _Scanner:
    """Makes the rows of one piece, for a run of its nodes at a time.

    Attributes
    ----------
    costs : ndarray
        A bound on the rows that each node adds, in the order of the classes.
    """

    def __init__(self, piece: Piece, paired: bool, sketch: bool) -> None:
        design, space, n = piece.design, piece.observed_space, len(piece.nodes)
        self.space, self.sketch = space, sketch and not design.calls_out
        self.piece, self.paired, self.ordered = piece, paired, design.directed and not paired
        self.visits_all = design.reach == np.inf
        self.steps = 1 if self.visits_all else max(int(design.reach), 1)
        codes = combine_codes(space.cells, np.arange(n) if self.visits_all else space.kinds)
        if design.uses_degrees:
            for degrees in piece.observed[0].rows[:, SIZE].reshape(design.sides, n):
                codes = combine_codes(codes, degrees)
        if self.sketch:
            codes = _with_bins(piece, codes)
        else:
            codes = combine_codes(codes, design.surroundings(piece.nodes, piece.all_ties))
        self.marked = None
        if space.listed is None:
            self.links = tie_matrix(piece.all_ties, n, False) + sparse.eye_array(n, dtype=bool, format="csr")
            marked = design.marked(piece.nodes)
            marked = marked + tie_matrix(space.excluded, n, True) if len(space.excluded) else marked
            self.marked = marked + marked.T if marked.nnz else None
        else:
            self.links, self.steps = tie_matrix(space.listed, n, design.directed), 1
        self.onward, self.classes = min(self._plans(codes), key=lambda plan: self._costs(*plan).sum())
        self.costs = self._costs(self.onward, self.classes)
        self.rank = np.empty(n, np.int64)
        self.rank[self.classes.members] = np.arange(n)

    def _plans(self, codes: np.ndarray) -> list[tuple[sparse.csr_array, NodeClasses]]:
        """List ways to go on from a neighbour, each with its classes: through all nodes, or not through hubs.

        All neighbours of a hub are near each other. With their ties to it in their classes, they need not be.
        """
        degrees = np.diff(self.links.indptr) - 1
        plans = [(self.links, NodeClasses.of(codes, self.space))]
        least, n_hubs = degrees.max() if self.steps > 1 and not self.piece.design.calls_out else 0, 0
        while least >= SMALLEST_HUB and n_hubs < MOST_HUBS:
            least = max(least // 4, SMALLEST_HUB - 1)
            if (is_hub := degrees > least).sum() > n_hubs:
                n_hubs = is_hub.sum()
                # A path ends at a hub.
                onward = sparse.diags_array(~is_hub, dtype=bool) @ self.links
                onward = sparse.csr_array(onward + sparse.eye_array(len(codes), dtype=bool))
                finer = combine_codes(codes, _ties_to_hubs(self.piece, is_hub))
                plans.append((onward, NodeClasses.of(finer, self.space)))
        return plans

    def _costs(self, onward: sparse.csr_array, classes: NodeClasses) -> np.ndarray:
        walks = np.ones(len(classes.codes))
        for links in [onward] * (self.steps - 1) + [self.links]:
            walks = np.minimum(links @ walks, len(walks))
        costs = (walks + (0 if self.marked is None else np.diff(self.marked.indptr)))[classes.members]
        if self.space.listed is None:
            costs[classes.starts[:-1]] += classes.last - classes.first
        return costs

    def rows(self, low: int, high: int) -> DyadRows:
        """Make the rows of the dyads that start at the nodes of these ranks."""
        nodes, space = self.classes.members[low:high], self.space
        near = self.links[nodes]
        for _ in range(self.steps - 1):
            near = near @ self.onward
        near = near if self.marked is None else near + self.marked[nodes]
        source, target = np.repeat(nodes, np.diff(near.indptr)), near.indices.astype(np.int64)
        inside = space.kinds_allow(source, target) | ((source == target) & (space.is_first_mode is None))
        source, target = source[inside], target[inside]
        kept = source != target if self.ordered else self.rank[source] < self.rank[target]
        parts = [] if space.listed is not None else [self._far_rows(low, high, source, target, kept)]
        if len(space.excluded):
            kept &= space.contains(source, target)
        source, target = source[kept], target[kept]
        return DyadRows.joined([*parts, _rows(self.piece, self.paired, source, target, 1, False)])

    def _far_rows(
        self, low: int, high: int, source: np.ndarray, target: np.ndarray, own: np.ndarray
    ) -> DyadRows:
        """Make a row for each pair of classes. Of the near dyads given, those marked `own` have rows already."""
        classes = self.classes
        starts, codes = classes.starts, classes.codes
        rows = np.arange(codes[classes.members[low]], codes[classes.members[high - 1]] + 1)
        a, b, offsets = classes.pairs(rows, self.ordered)
        begin, end = np.maximum(starts[a], low), np.minimum(starts[a + 1], high)
        others = starts[b + 1] - starts[b]
        within = others - 1 if self.ordered else starts[b + 1] - (begin + end + 1) / 2
        counts = (end - begin) * np.where(a == b, within, others).astype(float)
        pair = offsets[codes[source] - rows[0]] + codes[target]
        counts -= np.bincount(pair[own], minlength=len(a))
        first, second = begin, starts[b]
        is_real = self.onward is not self.links or self.piece.design.calls_out
        if is_real:  # the row must be that of a real dyad which is not near
            listed = own | (codes[source] == codes[target])
            pair, i, j = pair[listed], self.rank[source[listed]], self.rank[target[listed]]
            cells = _first_unlisted(pair, (i - first[pair]) * others[pair] + j - second[pair], len(a))
            first, second = first + cells // others, second + cells % others
        elif self.sketch:
            rng = np.random.default_rng(low)
            first, second = rng.integers(begin, end), rng.integers(starts[b], starts[b + 1])
        kept = counts > 0
        if not self.space.is_open.all():
            kinds = self.space.kinds[classes.members[starts[:-1]]]
            kept &= self.space.is_open[kinds[a], kinds[b]]
        ends = classes.members[first[kept]], classes.members[second[kept]]
        far_rows = _rows(self.piece, self.paired, *ends, counts[kept], not (self.visits_all or is_real))
        if self.piece.design.borrows_graph and not self.visits_all:
            self._check_reach(far_rows, a[kept], b[kept], source * len(codes) + target)
        return far_rows

    def _check_reach(self, far_rows: DyadRows, a: np.ndarray, b: np.ndarray, near: np.ndarray) -> None:
        """Raise unless other far dyads of the classes `a` and `b` have their rows, as users have declared."""
        classes, rng, n = self.classes, np.random.default_rng(0), len(self.rank)
        rows = rng.integers(len(a), size=_CHECKED_DYADS) if len(a) else a
        i, j = (
            classes.members[rng.integers(classes.starts[c], classes.starts[c + 1])]
            for c in (a[rows], b[rows])
        )
        is_far = np.isin(i, near // n) & ~np.isin(i * n + j, near) & (i != j)
        changes = self.piece.changes(i[is_far], j[is_far])[0]
        if not np.allclose(changes, far_rows.values[rows[is_far], 0], rtol=1e-9, atol=1e-9):
            raise ValueError("A Custom count depends on ties beyond its reach=. Raise it, or leave it out.")


def _first_unlisted(lists: np.ndarray, values: np.ndarray, n_lists: int) -> np.ndarray:
    """Find the least whole number that each list lacks."""
    room = np.bincount(lists, minlength=n_lists) + 1
    starts, small = np.cumsum(room) - room, values < room[lists]
    lacking = np.ones(room.sum(), bool)
    lacking[starts[lists[small]] + values[small]] = False
    places = np.flatnonzero(lacking)
    return places[np.searchsorted(places, starts)] - starts
