"""Rows of alternatives, on their way from the data to the design matrix."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base.jit import lean_kernel
from ..formula.expression import Columns, Expression


@dataclass(frozen=True)
class Rows:
    """The rows of some choices, each choice's chosen row first.

    Attributes
    ----------
    members : ndarray
        The positions of the choices in their batch.
    starts : ndarray
        Where each choice's rows begin.
    columns : Columns
        The variables of each pattern.
    pattern, count
        As in a `RowBlock`.
    drawn, draws, chosen_draws
        For adaptive rows, the fields of `DrawCounts`.
    origin : ndarray or None
        Each row's position among the rows that it was taken from. None if none were left out.
    rank : ndarray or None
        Which of the alternatives behind that row it is, where a design picked single ones.
    n_chosen : ndarray or None
        How many alternatives each choice takes, in whole choice sets of a model of sets.
    """

    members: np.ndarray
    starts: np.ndarray
    columns: Columns
    pattern: np.ndarray | None = None
    count: np.ndarray | None = None
    origin: np.ndarray | None = None
    rank: np.ndarray | None = None
    drawn: np.ndarray | None = None
    draws: np.ndarray | None = None
    chosen_draws: np.ndarray | None = None
    n_chosen: np.ndarray | None = None

    def __len__(self) -> int:
        return int(self.starts[-1])

    def by_row(self, values: Any) -> Any:
        """Spread values of the patterns over the rows."""
        return values if self.pattern is None else values.take(self.pattern)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Spread values of the choices over the rows."""
        return np.repeat(values, np.diff(self.starts))

    def take(self, rows: np.ndarray, starts: np.ndarray, choices: np.ndarray | slice = slice(None)) -> "Rows":
        """Keep some rows, which make up some choices, and only the patterns that they use."""
        columns, pattern = self.columns, None
        if self.pattern is None:
            columns = columns.take(rows)
        else:
            pattern, used = np.empty(len(rows), np.int32), np.empty(len(columns), np.int64)
            columns = columns.take(
                used[: _renumber(self.pattern, rows, np.full(len(used), -1), pattern, used)]
            )
        count, drawn = (None if array is None else array.take(rows) for array in (self.count, self.drawn))
        origin = rows if self.origin is None else self.origin.take(rows)
        draws = None if self.draws is None else self.draws[choices]
        return Rows(self.members[choices], starts, columns, pattern, count, origin, None, drawn, draws)

    def within(self, inside: np.ndarray) -> tuple["Rows", np.ndarray]:
        """Keep the rows whose pattern is `inside`, of the choices whose chosen row is.

        Also tell which choices have any such row.
        """
        n = len(self.members)
        rows, starts = np.empty(len(self), np.int64), np.zeros(n + 1, np.int64)
        offered, pattern = np.empty(n, bool), np.empty(0, np.int32) if self.pattern is None else self.pattern
        _keep(self.starts, pattern, np.array(inside), rows, starts, offered)
        kept = np.flatnonzero(np.diff(starts))
        return self.take(rows[: starts[-1]], np.append(starts[kept], starts[-1]), kept), offered

    def with_counts(self, count: np.ndarray, rank: np.ndarray | None = None) -> "Rows":
        return dataclasses.replace(self, count=count, rank=rank)


def restrict(rows: Rows, where: Expression | None) -> tuple[Rows, np.ndarray]:
    """Keep what a mode offers, and tell to which choices it offers anything."""
    if where is None:
        return rows, np.ones(len(rows.members), bool)
    return rows.within(where.truth(rows.columns))


def narrow(rows: Rows, where: Expression | None) -> Rows:
    """Keep what a mode offers, whether or not that includes the chosen row, of the choices that it offers anything."""
    if where is None:
        return rows
    kept = np.flatnonzero(rows.by_row(where.truth(rows.columns)))
    starts = np.searchsorted(kept, rows.starts)
    return rows.take(kept, np.unique(starts), np.diff(starts) > 0)


@lean_kernel
def _keep(
    starts: np.ndarray,
    pattern: np.ndarray,
    inside: np.ndarray,
    rows: np.ndarray,
    kept: np.ndarray,
    offered: np.ndarray,
) -> None:
    found = 0
    for choice in range(len(offered)):
        begin, end = starts[choice], starts[choice + 1]
        offered[choice] = inside[pattern[begin] if len(pattern) else begin]
        if offered[choice]:
            for row in range(begin, end):
                rows[found] = row
                found += inside[pattern[row] if len(pattern) else row]
        else:
            for row in range(begin, end):
                if inside[pattern[row] if len(pattern) else row]:
                    offered[choice] = True
                    break
        kept[choice + 1] = found


@lean_kernel
def _renumber(
    old: np.ndarray, rows: np.ndarray, number: np.ndarray, new: np.ndarray, used: np.ndarray
) -> int:
    found = 0
    for position in range(len(rows)):
        pattern = old[rows[position]]
        if number[pattern] < 0:
            number[pattern], used[found] = found, pattern
            found += 1
        new[position] = number[pattern]
    return found
