"""Paths of two steps whose steps are counted apart: each by its own types of event, or by its number of them."""

from dataclasses import dataclass

import numpy as np

from ..base.jit import lean_kernel
from .array_store import scratch
from .variables import Choices, PairGauge, Paths, Query

_MOST_STEPS = 1_000_000  # listed at once


@dataclass(eq=False, kw_only=True)
class WeightedPaths(Paths):
    """The sum, over the middle nodes, of the lesser of the two `steps` and `most`.

    Its `stream` holds the ties of both steps, and bounds the work.
    """

    steps: tuple[PairGauge, PairGauge]
    most: float

    lists_changes = False

    def __post_init__(self) -> None:
        self.drifts = any(step.drifts for step in self.steps)

    def _count(
        self, choices: Choices, listing: bool, starts: np.ndarray, nodes: np.ndarray, counts: np.ndarray
    ) -> None:
        if not len(choices):
            return
        first, second = self.steps
        sums = scratch("sums", self.stream.n_nodes, float)
        load = np.cumsum(self.work(choices)) // _MOST_STEPS
        for part in np.split(np.arange(len(choices)), np.flatnonzero(np.diff(load)) + 1):
            some = choices.take(part)
            middles = first.listing(some)
            is_step = middles.values > 0
            owners = Query(some, *middles[:2]).spread(np.arange(len(some)))[is_step]
            onward = some.take(owners)
            ends = second.listing(Choices(onward.events, middles.nodes[is_step], onward.chosen, onward.ticks))
            first_steps = (
                np.searchsorted(owners, np.arange(len(some) + 1)),
                middles.values[is_step].clip(max=self.most),
            )
            rows = starts[part[0] : part[-1] + 2], nodes, counts
            _add_lesser(first_steps, tuple(ends), listing, rows, sums)


@lean_kernel
def _add_lesser(
    first_steps: tuple, second_steps: tuple, listing: bool, rows: tuple, sums: np.ndarray
) -> None:
    """Fill in the `rows` of given nodes or, for a `listing`, of all that a path reaches."""
    middle_starts, first_values = first_steps
    end_starts, ends, second_values = second_steps
    starts, nodes, counts = rows
    for choice in range(len(starts) - 1):
        for middle in range(middle_starts[choice], middle_starts[choice + 1]):
            for step in range(end_starts[middle], end_starts[middle + 1]):
                sums[ends[step]] += min(first_values[middle], second_values[step])
        if listing:
            starts[choice + 1] = starts[choice]
        else:
            for row in range(starts[choice], starts[choice + 1]):
                counts[row] = sums[nodes[row]]
        for step in range(end_starts[middle_starts[choice]], end_starts[middle_starts[choice + 1]]):
            if listing and sums[ends[step]] > 0:
                nodes[starts[choice + 1]], counts[starts[choice + 1]] = ends[step], sums[ends[step]]
                starts[choice + 1] += 1
            sums[ends[step]] = 0
