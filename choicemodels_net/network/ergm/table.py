"""Dyads as rows of change statistics with counts, which give exact likelihoods and the pseudo-likelihood.

Only dyads near a tie are visited. The others differ just by their nodes' attributes and degrees, so one row
stands for all that join two classes of nodes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse, special

from ...base.jit import kernel
from ...base.newton import Derivatives
from ...base.random import mix
from ...base.threads import map_blocks
from ..terms.design import change_rows, combine_codes
from ..terms.graph import SIZE
from .pieces import Classes, Piece, tie_matrix

BLOCK_VALUES = 2**21
STORED_VALUES = 2**26

Result = TypeVar("Result")


class Rows(NamedTuple):
    """`values[r, s]` is what state s + 1 adds to the statistics, and `counts[r, s]` how many are in state s.

    A dyad's states are untied and tied. A pair's are untied, tied one way, the other way, and both ways.
    """

    values: np.ndarray
    counts: np.ndarray


@kernel
def _fingerprints(words: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(words)):
        state = np.uint64(0)
        for column in range(words.shape[1]):
            state = mix(state + words[row, column] + np.uint64(0x9E3779B97F4A7C15))
        out[row] = state


def _joined(parts: Sequence[Rows]) -> Rows:
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))


def _collapsed(rows: Rows) -> Rows:
    values, counts = rows
    keys = np.empty(len(values), np.uint64)
    _fingerprints(values.reshape(len(values), values.shape[1] * values.shape[2]).view(np.uint64), keys)
    codes, distinct = pd.factorize(keys)
    example = np.empty(len(distinct), np.int64)
    example[codes] = np.arange(len(codes))
    totals = np.column_stack([np.bincount(codes, column, len(distinct)) for column in counts.T])
    kept = totals.any(axis=1)
    return Rows(values[example[kept]], totals[kept].astype(float, copy=False))


@kernel
def _accumulate(
    values: np.ndarray, counts: np.ndarray, logits: np.ndarray, score: np.ndarray, information: np.ndarray
) -> float:
    """Sum a multinomial logit over pairs of states, which stays accurate as probabilities near 0 or 1."""
    states, width, llf = counts.shape[1], len(score), 0.0
    odds, gap = np.empty(states), np.empty(width)
    for row in range(len(values)):
        best, total, rest = 0, 0.0, 0.0
        for state in range(states):
            best = state if logits[row, state] > logits[row, best] else best
            total += counts[row, state]
        for state in range(states):
            below = logits[row, state] - logits[row, best]
            odds[state] = 1.0 if state == best else np.exp(below)
            rest += 0.0 if state == best else odds[state]
            llf += counts[row, state] * below
        llf -= total * np.log1p(rest)
        for high in range(1, states):
            for low in range(high):
                residual = (counts[row, high] * odds[low] - counts[row, low] * odds[high]) / (1 + rest)
                weight = total * odds[high] * odds[low] / (1 + rest) ** 2
                for k in range(width):
                    gap[k] = values[row, high - 1, k] - (values[row, low - 1, k] if low else 0.0)
                    if gap[k] != 0:
                        score[k] += residual * gap[k]
                        for other in range(k + 1):
                            information[k, other] += weight * gap[k] * gap[other]
    return llf


def _logits(rows: Rows, eta: np.ndarray) -> np.ndarray:
    logits = np.zeros(rows.counts.shape)
    logits[:, 1:] = np.einsum("rsk,k->rs", rows.values, eta)
    return logits


def _derivatives(eta: np.ndarray, rows: Rows) -> Derivatives:
    score, lower = np.zeros(len(eta)), np.zeros((len(eta),) * 2)
    llf = _accumulate(rows.values, rows.counts, _logits(rows, eta), score, lower)
    return Derivatives(llf, score, lower + np.tril(lower, -1).T)


class _Scanner:
    """Makes the rows of one piece, for a run of its nodes at a time."""

    def __init__(self, piece: Piece, paired: bool) -> None:
        design, n = piece.design, len(piece.nodes)
        self.piece, self.paired, self.graph = piece, paired, piece.observed[0]
        self.ordered = design.directed and not paired
        self.visits_all = design.reach == np.inf
        self.steps = 1 if self.visits_all else max(int(design.reach), 1)
        codes = combine_codes(piece.groups, np.arange(n) if self.visits_all else design.classes[piece.nodes])
        for degrees in self.graph.rows[:, SIZE].reshape(design.sides, n) if design.uses_degrees else ():
            codes = combine_codes(codes, degrees)
        self.classes = Classes.of(codes, piece.groups)
        self.rank = np.empty(n, np.int64)
        self.rank[self.classes.members] = np.arange(n)
        if piece.allowed is None:
            self.links = tie_matrix(piece.all_ties, n, False) + sparse.eye_array(n, dtype=bool, format="csr")
        else:
            self.links, self.steps = tie_matrix(piece.allowed, n, design.directed), 1
        marked = design.marked(piece.nodes) if piece.allowed is None else None
        self.marked = marked + marked.T if marked is not None and marked.nnz else None
        self.fixed = tie_matrix(piece.fixed, n, design.directed) if len(piece.fixed) else None

    def costs(self) -> np.ndarray:
        """Bound the rows that each node adds, in the order of the classes."""
        classes, walks = self.classes, np.ones(len(self.rank))
        for _ in range(self.steps):
            walks = np.minimum(self.links @ walks, len(walks))
        costs = (walks + (0 if self.marked is None else np.diff(self.marked.indptr)))[classes.members]
        if self.piece.allowed is None:
            costs[classes.starts[:-1]] += classes.last - classes.first
        return costs

    def rows(self, low: int, high: int) -> Rows:
        """Make the rows of the dyads that start at the nodes of these ranks."""
        nodes = self.classes.members[low:high]
        near = self.links[nodes]
        for _ in range(self.steps - 1):
            near = near @ self.links
        near = near if self.marked is None else near + self.marked[nodes]
        source, target = np.repeat(nodes, np.diff(near.indptr)), near.indices.astype(np.int64)
        kept = source != target if self.ordered else self.rank[source] < self.rank[target]
        if self.marked is not None:
            kept &= self.piece.groups[source] == self.piece.groups[target]
        source, target = source[kept], target[kept]
        parts = [] if self.piece.allowed is not None else [self._far_rows(low, high, source, target)]
        if self.fixed is not None and len(source):
            free = ~np.asarray(self.fixed[source, target]).ravel()
            source, target = source[free], target[free]
        return _joined([*parts, self._rows(source, target, np.ones(len(source)), far=False)])

    def _far_rows(self, low: int, high: int, near_source: np.ndarray, near_target: np.ndarray) -> Rows:
        classes = self.classes
        starts, codes = classes.starts, classes.codes
        rows = np.arange(codes[classes.members[low]], codes[classes.members[high - 1]] + 1)
        a, b, offsets = classes.pairs(rows, classes.first[rows] if self.ordered else rows)
        begin, end = np.maximum(starts[a], low), np.minimum(starts[a + 1], high)
        others = starts[b + 1] - starts[b]
        own = others - 1 if self.ordered else starts[b + 1] - (begin + end + 1) / 2
        counts = (end - begin) * np.where(a == b, own, others).astype(float)
        counts -= np.bincount(offsets[codes[near_source] - rows[0]] + codes[near_target], minlength=len(a))
        kept = counts > 0
        ends = classes.members[starts[a[kept]]], classes.members[starts[b[kept]]]
        return self._rows(*ends, counts[kept], far=not self.visits_all)

    def _rows(self, source: np.ndarray, target: np.ndarray, number: np.ndarray, far: bool) -> Rows:
        piece = self.piece
        changes = partial(change_rows, self.graph, piece.program, len(piece.design.names), far=far)
        if self.paired:
            (forth, tied), (back, returned) = (
                changes(source, target, returned=0),
                changes(target, source, returned=0),
            )
            values = np.stack([forth, back, forth + changes(target, source, returned=1)[0]], axis=1)
            state = tied + 2 * returned
        else:
            forth, tied = changes(source, target)
            values, state = forth[:, None], tied.astype(np.int64)
        counts = np.zeros((len(values), values.shape[1] + 1))
        counts[np.arange(len(values)), state] = piece.sign * number
        return Rows(values, counts)


@dataclass(frozen=True)
class Ranges:
    """For each statistic: the most that one dyad changes it, and whether any can lower it or raise it."""

    largest: np.ndarray
    can_fall: np.ndarray
    can_rise: np.ndarray


def _ranges(rows: Rows) -> np.ndarray:
    values, (untied, tied) = rows.values[:, 0], rows.counts.T[:2]
    largest = np.abs(values).max(axis=0, initial=0)
    up, down = values > 1e-12 * largest, values < -1e-12 * largest
    return np.array([largest, tied @ up + untied @ down, untied @ up + tied @ down])


class Table:
    """The rows of all free dyads. They are kept if they fit in memory, and else made again for each pass.

    With `paired`, a row is for both directions of a pair, which makes reciprocity exact.
    """

    def __init__(self, pieces: Sequence[Piece], n_jobs: int | None, paired: bool = False) -> None:
        design = pieces[0].design
        self._n_jobs = 1 if design.reach == np.inf else n_jobs  # users' change functions borrow the graph
        self._makers: list[Callable[[], Rows]] = []
        self._block_rows = max(BLOCK_VALUES // ((len(design.names) + 2) * (3 if paired else 1)), 1)
        self.work = 0.0
        for scanner in (_Scanner(piece, paired) for piece in pieces):
            costs = np.cumsum(scanner.costs())
            cuts = np.flatnonzero(np.diff(costs // self._block_rows)) + 1
            bounds = [0, *cuts.tolist(), len(costs)]
            self._makers += [partial(scanner.rows, *run) for run in zip(bounds, bounds[1:], strict=False)]
            self.work += costs[-1]
        self._stored: list[Rows] | None = None

    def store(self) -> "Table":
        """Collapse equal rows and keep them, if they fit."""
        parts, size = [], 0
        for rows in self._map(_collapsed):
            parts.append(rows)
            if (size := size + rows.values.size + rows.counts.size) > STORED_VALUES:
                return self
        values, counts = parts[0] if len(parts) == 1 else _collapsed(_joined(parts))
        cuts = range(self._block_rows, len(values), self._block_rows)
        self._stored = list(map(Rows, np.split(values, cuts), np.split(counts, cuts)))
        self._makers = []
        return self

    def _map(self, function: Callable[[Rows], Result]) -> Iterator[Result]:
        if self._stored is not None:
            return map_blocks(function, self._stored, self._n_jobs)
        return map_blocks(lambda make: function(make()), self._makers, self._n_jobs, "Reading dyads")

    def likelihood(self, eta: np.ndarray) -> Derivatives:
        """Evaluate the product of the rows' likelihoods at the statistics' coefficients `eta`."""
        return reduce(add, self._map(partial(_derivatives, eta)))

    def expected_ties(self, eta: np.ndarray) -> float:
        """Add up the dyads' probabilities of a tie."""
        return sum(self._map(lambda rows: rows.counts.sum(axis=1) @ special.expit(_logits(rows, eta)[:, 1])))

    def largest_moves(self, directions: np.ndarray) -> np.ndarray:
        """Find the most that a step along each column of `directions` changes any log-odds."""
        return np.max(
            list(self._map(lambda rows: np.abs(rows.values @ directions).max(axis=(0, 1), initial=0))), axis=0
        )

    @cached_property
    def ranges(self) -> Ranges:
        parts = np.array(list(self._map(_ranges)))
        return Ranges(parts[:, 0].max(axis=0), parts[:, 1].sum(axis=0) > 0, parts[:, 2].sum(axis=0) > 0)
