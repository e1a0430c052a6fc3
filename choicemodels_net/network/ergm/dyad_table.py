"""Dyads as rows of change statistics with counts, which give exact likelihoods and the pseudo-likelihood."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy import special

from ...base.jit import lean_kernel
from ...base.newton import Derivatives
from ...base.random import mix
from ...base.threads import map_blocks
from .dyad_rows import DyadRows, row_makers
from .sample_space import Piece

BLOCK_VALUES = 2**21
STORED_VALUES = 2**26
_MOST_EFFORT = 32
# A table of more rows than this has a sketch, if attributes make many classes and it saves this share.
SKETCH_FROM, _FEW_CLASSES, _SKETCH_SHARE = 2 * 10**7, 100, 0.5

Result = TypeVar("Result")


@lean_kernel
def _fingerprints(words: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(words)):
        state = np.uint64(0)
        for column in range(words.shape[1]):
            state = mix(state + words[row, column] + np.uint64(0x9E3779B97F4A7C15))
        out[row] = state


def _collapsed(rows: DyadRows) -> DyadRows:
    values, counts = rows
    keys = np.empty(len(values), np.uint64)
    _fingerprints(values.reshape(len(values), values.shape[1] * values.shape[2]).view(np.uint64), keys)
    codes, distinct = pd.factorize(keys)
    example = np.empty(len(distinct), np.int64)
    example[codes] = np.arange(len(codes))
    totals = np.column_stack([np.bincount(codes, column, len(distinct)) for column in counts.T])
    kept = totals.any(axis=1)
    return DyadRows(values[example[kept]], totals[kept].astype(float, copy=False))


@lean_kernel
def _accumulate(
    values: np.ndarray,
    counts: np.ndarray,
    logits: np.ndarray,
    score: np.ndarray,
    information: np.ndarray,
    odds: np.ndarray,
    gap: np.ndarray,
) -> float:
    """Sum a multinomial logit over pairs of states, which stays accurate as probabilities near 0 or 1.

    `odds` and `gap` are working space, by state and by statistic.
    """
    states, width, llf = counts.shape[1], len(score), 0.0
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


def _logits(rows: DyadRows, eta: np.ndarray) -> np.ndarray:
    logits = np.zeros(rows.counts.shape)
    logits[:, 1:] = np.einsum("rsk,k->rs", rows.values, eta)
    return logits


def _derivatives(eta: np.ndarray, rows: DyadRows) -> Derivatives:
    score, lower = np.zeros(len(eta)), np.zeros((len(eta),) * 2)
    odds, gap = np.empty(rows.counts.shape[1]), np.empty(len(eta))
    llf = _accumulate(rows.values, rows.counts, _logits(rows, eta), score, lower, odds, gap)
    return Derivatives(llf, score, lower + lower.T - np.diag(lower.diagonal()))


@dataclass(frozen=True)
class Ranges:
    """For each statistic: the most that one dyad changes it, and whether any can lower it or raise it."""

    largest: np.ndarray
    can_fall: np.ndarray
    can_rise: np.ndarray


def _ranges(rows: DyadRows) -> np.ndarray:
    values, (untied, tied) = rows.values[:, 0], rows.counts.T[:2]
    largest = np.abs(values).max(axis=0, initial=0)
    up, down = values > 1e-12 * largest, values < -1e-12 * largest
    return np.array([largest, tied @ up + untied @ down, untied @ up + tied @ down])


class DyadTable:
    """The rows of the observed free dyads. They are kept if they fit in memory, and else made for each pass.

    With `paired`, a row is for both directions of a pair, which makes reciprocity exact. With `sketch`, the
    dyads that continuous attributes tell apart are sampled.
    """

    def __init__(
        self, pieces: Sequence[Piece], n_jobs: int | None, paired: bool = False, sketch: bool = False
    ) -> None:
        self._pieces, self._paired, self._is_sketch = pieces, paired, sketch
        self._shortfall = np.sum([piece.shortfall for piece in pieces], axis=0)
        design, effort = pieces[0].design, max(piece.effort for piece in pieces)
        # Users' change functions borrow the graph, and only the main thread can be stopped within a long block.
        self._n_jobs = 1 if design.borrows_graph or effort > _MOST_EFFORT else n_jobs
        self._makers: list[Callable[[], DyadRows]] = []
        self._block_rows = max(BLOCK_VALUES // ((len(design.names) + 2) * (3 if paired else 1)), 1)
        self.work = 0.0
        for piece in pieces:
            makers, work = row_makers(
                piece, paired, int(self._block_rows / min(effort, _MOST_EFFORT)) + 1, sketch
            )
            self._makers += makers
            self.work += work
        self._stored: list[DyadRows] | None = None

    @property
    def sketch(self) -> "DyadTable":
        """A far smaller table with nearly the same likelihood, which is good for starts, or else this one."""
        return (
            self._smaller or self
        )  # a table that kept itself would hold its rows until a garbage collection

    @cached_property
    def _smaller(self) -> "DyadTable | None":
        if self.work <= SKETCH_FROM or self._is_sketch or self._pieces[0].design.classes.max() < _FEW_CLASSES:
            return None
        smaller = DyadTable(self._pieces, self._n_jobs, self._paired, sketch=True)
        return smaller.store() if smaller.work <= _SKETCH_SHARE * self.work else None

    def store(self) -> "DyadTable":
        """Collapse equal rows and keep them, if they fit. Those of a table with a sketch would not."""
        if self.sketch is not self:
            return self
        parts, size = [], 0
        for rows in self._map(_collapsed):
            parts.append(rows)
            if (size := size + rows.values.size + rows.counts.size) > STORED_VALUES:
                return self
        values, counts = parts[0] if len(parts) == 1 else _collapsed(DyadRows.joined(parts))
        cuts = range(self._block_rows, len(values), self._block_rows)
        self._stored = list(map(DyadRows, np.split(values, cuts), np.split(counts, cuts)))
        self._makers = []
        return self

    def _map(self, function: Callable[[DyadRows], Result]) -> Iterator[Result]:
        if self._stored is not None:
            return map_blocks(function, self._stored, self._n_jobs)
        return map_blocks(lambda make: function(make()), self._makers, self._n_jobs, "Reading dyads")

    def likelihood(self, eta: np.ndarray) -> Derivatives:
        """Evaluate the product of the rows' likelihoods at the statistics' coefficients `eta`."""
        at = reduce(add, self._map(partial(_derivatives, eta)))
        return Derivatives(at.llf + eta @ self._shortfall, at.score + self._shortfall, at.information)

    def expected_ties(self, eta: np.ndarray) -> float:
        """Add up the dyads' probabilities of a tie."""
        return sum(self._map(lambda rows: rows.counts.sum(axis=1) @ special.expit(_logits(rows, eta)[:, 1])))

    def largest_moves(self, directions: np.ndarray) -> np.ndarray:
        """Find the most that a step along each column of `directions` changes any log-odds."""
        moves = self._map(lambda rows: np.abs(rows.values @ directions).max(axis=(0, 1), initial=0))
        return np.max(list(moves), axis=0)

    def distinct_changes(self, describe: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """List the distinct rows that `describe` makes of what any one toggle does to the statistics."""

        def described(rows: DyadRows) -> DyadRows:
            states = np.pad(rows.values, ((0, 0), (1, 0), (0, 0)))
            row, now = np.nonzero(rows.counts)
            changes = (states[row] - states[row, now, None]).reshape(-1, states.shape[2])
            counts = np.repeat(rows.counts[row, now], states.shape[1])
            return _collapsed(DyadRows(describe(changes)[:, None] + 0.0, counts[:, None]))

        return _collapsed(DyadRows.joined(list(self._map(described)))).values[:, 0]

    @cached_property
    def ranges(self) -> Ranges:
        if self.sketch is not self:
            return self.sketch.ranges
        parts = np.array(list(self._map(_ranges)))
        return Ranges(parts[:, 0].max(axis=0), parts[:, 1].sum(axis=0) > 0, parts[:, 2].sum(axis=0) > 0)


class MoveTable(DyadTable):
    """Rows for some moves from the observed network, in place of dyads, where a rule forbids single toggles.

    Its likelihood is that of the observed network against each of those others in turn. `cancels` marks the
    statistics that single ties change, and no move does.
    """

    def __init__(
        self, changes: np.ndarray, weights: np.ndarray, shortfall: np.ndarray, cancels: np.ndarray
    ) -> None:
        counts = np.column_stack([weights, np.zeros(len(weights))])
        self._stored = [_collapsed(DyadRows(np.ascontiguousarray(changes)[:, None], counts))]
        self._n_jobs, self.work, self._shortfall, self.cancels = 1, 0.0, shortfall, cancels
