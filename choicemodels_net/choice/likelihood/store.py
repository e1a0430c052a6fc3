"""Summing over blocks: held in memory where they fit, and made again for each pass where they do not."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise
from operator import add
from typing import Protocol, TypeVar

import numpy as np

from ...base.threads import map_blocks
from .block import Block, Logit

Result = TypeVar("Result")


@dataclass(frozen=True)
class Facts:
    """What results report about some choices, and need no second pass for."""

    choices: np.ndarray
    offered: np.ndarray  # modes by choices: whether the mode has any alternative
    null: np.ndarray  # likewise the log-probability at zero, -inf where the mode lacks the chosen one


@dataclass(frozen=True)
class Batch:
    """Some choices, with a block for each mode that holds those whose chosen alternative the mode offers."""

    choices: np.ndarray
    weights: np.ndarray
    offered: np.ndarray
    blocks: list[Block]
    members: list[np.ndarray]  # for each block, the positions of its choices in this batch

    def by_mode(self, log_probabilities: list[np.ndarray]) -> np.ndarray:
        """Lay out each block's log-probabilities as modes by choices."""
        table = np.full(self.offered.shape, -np.inf)
        for row, members, values in zip(table, self.members, log_probabilities, strict=True):
            row[members] = values
        return table

    def split(self, params: np.ndarray) -> list[np.ndarray]:
        """Cut the full vector into each mode's coefficients, and last the family's own parameters."""
        ends = [0, *accumulate(block.n_terms for block in self.blocks), len(params)]
        return [params[begin:end] for begin, end in pairwise(ends)]

    def logits(self, params: np.ndarray) -> list[Logit]:
        """Evaluate each mode's block at its coefficients."""
        return [block.at(own) for block, own in zip(self.blocks, self.split(params), strict=False)]

    def facts(self) -> Facts:
        null = self.by_mode([block.null_log_probabilities() for block in self.blocks])
        return Facts(self.choices, self.offered, null)


class Source(Protocol):
    """Makes any batch on demand, always the same one for the same number."""

    order: np.ndarray
    n_rows: float

    @property
    def n_batches(self) -> int: ...

    def subset(self, positions: np.ndarray) -> "Source": ...

    def batch(self, number: int) -> Batch: ...

    def pilot(self) -> "Source | None":
        """Return a source of a small, even share of the choices, if that would save time."""

    def rehearsal(self) -> "Source | None":
        """Return a share that is too large to keep, and worth one pass."""

    @property
    def weight(self) -> float: ...


class Budget:
    """The bytes that stores may still keep."""

    def __init__(self, size: int) -> None:
        self.left, self._lock = size, threading.Lock()

    def spend(self, size: int) -> bool:
        with self._lock:
            affordable = size <= self.left
            self.left -= size * affordable
        return affordable


class Store:
    """The batches of a source, on this machine's threads."""

    def __init__(self, source: Source, budget: Budget, n_jobs: int | None = None) -> None:
        self.source, self.budget, self.n_jobs = source, budget, n_jobs
        self._kept: dict[int, Batch] = {}
        self._facts: dict[int, Facts] = {}

    def map(self, function: Callable[..., Result], *arguments: object) -> Iterator[Result]:
        """Yield ``function(batch, *arguments)`` for every batch, in order."""

        def visit(number: int) -> Result:
            return function(self._batch(number), *arguments)

        return map_blocks(visit, range(self.source.n_batches), self.n_jobs, "Likelihood")

    def over(self, source: Source) -> "Store":
        """Make a store on this machine for other batches, within the same budget."""
        return Store(source, self.budget, self.n_jobs)

    def total(self, function: Callable[..., Result], *arguments: object) -> Result:
        """Add up `map` in order, so that the sum does not depend on who computed the parts."""
        return reduce(add, self.map(function, *arguments))

    def passing_over(self, source: Source) -> "Store":
        """Make a store of the same kind for other batches, which keeps none."""
        return Store(source, Budget(0), self.n_jobs)

    def close(self) -> None:
        """Let go of the batches."""
        self._kept.clear()

    def _batch(self, number: int) -> Batch:
        if number in self._kept:
            return self._kept[number]
        batch = self.source.batch(number)
        if number not in self._facts:
            self._facts[number] = batch.facts()
        if self.budget.spend(sum(block.nbytes for block in batch.blocks)):
            self._kept[number] = batch
        return batch

    def facts(self) -> Facts:
        """Gather the facts of all choices, in their order. Call it after a pass."""
        parts = [self._facts[number] for number in range(self.source.n_batches)]
        choices = np.concatenate([part.choices for part in parts])
        order = np.argsort(choices, kind="stable")
        return Facts(
            choices[order],
            np.hstack([part.offered for part in parts])[:, order],
            np.hstack([part.null for part in parts])[:, order],
        )
