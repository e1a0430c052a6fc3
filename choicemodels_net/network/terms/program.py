"""What counts compile to: instructions of three sorts, and the data that they point into.

The interpreter in `change` knows the commonest counts itself, as `Instruction`. A `PairProgram` or a `Called`
is run by a function of its own, which is compiled only if a model has one.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from . import change as op
from . import pair_kernel, view

Weights: TypeAlias = ArrayLike | sparse.sparray
#: From some nodes and their groups, within which ties lie, to the statistics if there are no ties.
WhenEmpty: TypeAlias = Callable[[np.ndarray, np.ndarray], ArrayLike]


def combine_codes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the distinct pairs of values from 0, in the order of `first`, which holds such numbers."""
    codes, levels = pd.factorize(second)
    return pd.factorize(first * len(levels) + codes, sort=True)[0]


def pattern(matrix: sparse.csr_array) -> np.ndarray:
    """Lay out the entries of a matrix with sorted rows as `change.find` reads them."""
    return np.concatenate([matrix.indptr.astype(np.int64) + len(matrix.indptr), matrix.indices])


class Instruction(NamedTuple):
    """A row of the program, with the fields that `change` describes."""

    kind: int
    slot: int = 0
    top: int = 0
    flip: int = 0
    a: int = 0
    b: int = 0
    c: int = 0
    by: int = 0


class PairProgram(NamedTuple):
    """Steps of `pair_kernel`, which leave one amount in one slot, given only the attributes of a pair."""

    steps: tuple[Instruction, ...]
    slot: int = 0

    @classmethod
    def of(cls, instruction: "AnyInstruction") -> "PairProgram":
        if isinstance(instruction, Instruction):
            return cls((instruction._replace(slot=0),), instruction.slot)
        assert isinstance(instruction, PairProgram)
        return instruction

    def times(self, other: "PairProgram", n_slots: int = 0) -> "PairProgram":
        """Multiply the amounts. Each slot of the `other` stands for `n_slots` of this one's."""
        steps = (*self.steps, *other.steps, Instruction(pair_kernel.TIMES, top=n_slots))
        return PairProgram(steps, self.slot + n_slots * other.slot)


class Filter(NamedTuple):
    """The pairs whose nodes have one of the `codes`, which is not negative, and whose `test` is not 0."""

    codes: np.ndarray | None = None
    test: PairProgram | None = None

    def both(self, other: "Filter") -> "Filter":
        codes = self.codes if other.codes is None else other.codes
        if self.codes is not None and other.codes is not None:
            codes = np.where(
                np.minimum(self.codes, other.codes) < 0, -1, combine_codes(self.codes, other.codes)
            )
        return Filter(
            codes, self.test.times(other.test) if self.test and other.test else self.test or other.test
        )


class ViewRecipe(NamedTuple):
    """How a network is derived from the modelled one: turn the `turned` pairs, filter, symmetrize, filter."""

    turned: PairProgram | None = None
    before: Filter = Filter()
    rule: int = view.AS_IT_IS
    after: Filter = Filter()


class Called(NamedTuple):
    """A compiled ``function(net, i, j)`` that reports what a tie adds to a `view.View`.

    Attributes
    ----------
    settings : tuple of int
        What `view.settings` gives the function.
    depth : int
        How many steps from each of two distant nodes the function looks. Degrees in a view take one.
    lists : int
        How many lists of nodes it needs. It may report as many entries as they hold.
    """

    function: Callable[..., None]
    settings: tuple[int, ...] = ()
    depth: int = 0
    lists: int = 3
    slot: int = 0
    recipe: ViewRecipe = ViewRecipe()


AnyInstruction: TypeAlias = Instruction | PairProgram | Called


@dataclass
class CompiledCount:
    """A count, ready for a program. `weights` has a row for each slot, from 0, and a column for each statistic."""

    instructions: list[AnyInstruction]
    weights: Weights
    when_empty: WhenEmpty | None = None

    @property
    def matrix(self) -> sparse.csr_array:
        if isinstance(self.weights, sparse.csr_array):
            return self.weights.astype(float, copy=False)
        weights = self.weights if sparse.issparse(self.weights) else np.atleast_2d(self.weights)
        return sparse.csr_array(weights, dtype=float)


@dataclass
class ProgramData:
    """The data that instructions point into.

    Attributes
    ----------
    members : ndarray
        The nodes that the count at hand knows of, which are fewer within a subgraph.
    telling : set of int
        The columns of `nodes` that tell dyads apart.
    marks : list
        The sparse covariates, each with the nodes' codes.
    depths : list
        The `Called.depth` of each instruction that reads the graph through a function of its own.
    """

    directed: bool
    n_nodes: int
    nodes: list[np.ndarray]
    members: np.ndarray
    numbers: list[np.ndarray] = field(default_factory=list)
    index: list[np.ndarray] = field(default_factory=list)
    telling: set[int] = field(default_factory=set)
    marks: list[tuple[sparse.csr_array, np.ndarray]] = field(default_factory=list)
    depths: list[float] = field(default_factory=list)

    def spread(self, values: ArrayLike, outside: float = 0) -> np.ndarray:
        """Turn a value for each member into one for each node."""
        own, column = np.asarray(values, dtype=float), np.full(len(self.nodes[0]), float(outside))
        if own.shape != self.members.shape or not np.isfinite(own).all():
            raise ValueError(f"A count needs one finite value for each of the {len(self.members):,} nodes.")
        column[self.members] = own
        return column

    def column(self, values: ArrayLike | None, telling: bool = True) -> int:
        """Keep a value for each node. Column 0 is all zeros, and stands for None."""
        if values is None:
            return 0
        self.nodes.append(self.spread(values))
        if telling:
            self.telling.add(len(self.nodes) - 1)
        return len(self.nodes) - 1

    def constants(self, values: ArrayLike) -> int:
        """Keep some numbers, and return the place of the first."""
        return self.append(self.numbers, np.asarray(values, dtype=float))

    @staticmethod
    def append(parts: list[np.ndarray], values: ArrayLike) -> int:
        parts.append(np.ravel(values))
        return sum(map(len, parts[:-1]))

    def _whole_column(self, values: np.ndarray | None) -> int:
        return replace(self, members=np.arange(len(self.nodes[0]))).column(values)

    def as_test(self, chosen: Filter) -> PairProgram:
        """Turn a filter into an amount of 1 or 0."""
        if chosen.codes is None:
            assert chosen.test is not None
            return chosen.test
        same = PairProgram((Instruction(pair_kernel.SAME, a=self._whole_column(chosen.codes)),))
        return same.times(chosen.test) if chosen.test else same

    def place(self, pair: PairProgram | None) -> int:
        """Keep the steps of a pair program after their number, and return its place, or -1 for none."""
        if pair is None:
            return -1
        heights = np.cumsum([pair_kernel.growth(step.kind) for step in pair.steps])
        if heights.max() > op.SPARE_ENTRIES // 2:
            raise ValueError("The formula has too many operators within each other.")
        return self.append(self.index, np.append(len(pair.steps), pair.steps))

    def encode(self, instruction: AnyInstruction) -> Instruction:
        """Turn any instruction into a row of the program."""
        if isinstance(instruction, Instruction):
            return instruction
        if isinstance(instruction, PairProgram):
            classes = np.zeros(len(self.nodes[0]), np.int64)
            for column in self.telling & {c for step in instruction.steps for c in pair_kernel.columns(step)}:
                classes = combine_codes(classes, self.nodes[column])
            run, place = op.address(pair_kernel.run), self.place(instruction)
            return Instruction(op.PAIR, instruction.slot, a=self._whole_column(classes), b=run, c=place)
        turned, before, rule, after = instruction.recipe
        tests = [test for test in (turned, before.test, after.test) if test]
        header = view.Header(
            view.address(instruction.function),
            op.address(pair_kernel.run) if tests else 0,
            self.place(turned),
            self._whole_column(before.codes),
            self.place(before.test),
            rule,
            self._whole_column(after.codes),
            self.place(after.test),
        )
        settings = np.pad(np.array(instruction.settings, np.int64), (0, view.N_SETTINGS))[: view.N_SETTINGS]
        # Under a filter on single pairs, no two nodes can be assumed to have alike surroundings.
        is_marked = any(step.kind == op.SPARSE for test in tests for step in test.steps)
        self.depths.append(np.inf if is_marked and instruction.depth else instruction.depth)
        place = self.append(self.index, np.append(header, settings))
        return Instruction(op.CALLED, instruction.slot, instruction.lists, b=op.address(view.enter), c=place)
