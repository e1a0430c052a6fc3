"""A formula applied to data: its names, and the program that computes its statistics."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from ...base.errors import listing
from ..network import Network
from . import change as op
from .catalogue import Term, build_terms
from .context import Context
from .counts import Count, Distribution, SharedPartners
from .covariates import PairValues, read_covariates
from .custom import Custom
from .graph import MUTUAL, Graph, empty_graph
from .parser import parse
from .program import CompiledCount, Instruction, ProgramData, WhenEmpty, combine_codes

# Up to this reach, as in a cycle of five, two ties that bear on each other touch or are joined by a third.
_LOCAL_REACH = 4


class TermSet:
    """Terms compiled together.

    Attributes
    ----------
    names : list of str
        The statistics.
    slices : list of slice
        Each term's statistics.
    weights : sparse array
        What each slot of the program adds to each statistic.
    calls_out : bool
        Whether a count reads the graph by a function of its own. Those need real dyads, not ones taken as `far`.
    borrows_graph : bool
        Whether a count alters the graph for a moment, so that threads cannot share one.
    is_local : bool
        Whether two ties bear on each other only if they touch or a third joins them.
    cost : float
        The power of the degrees that a change costs in such counts, or 0.
    columns : list of int
        The columns of node values that tell dyads apart.
    """

    def __init__(self, terms: Sequence[Term], context: Context) -> None:
        self.terms, self.context, self.directed = list(terms), context, context.directed
        self.names = [name for term in terms for name in term.names]
        ends = np.cumsum([0, *(len(term.names) for term in terms)]).tolist()
        self.slices = list(map(slice, ends, ends[1:]))
        whole = [count for term in terms for count in term.counts]
        self.counts = [part for count in whole for part in count.nested()]
        self.reach = max((count.reach for count in whole), default=0)
        self.uses_degrees = any(count.uses_degrees for count in whole)
        self.borrows_graph = any(isinstance(count, Custom) for count in self.counts)
        self.is_local = self.reach <= _LOCAL_REACH and not self.borrows_graph
        self.cost = max((count.cost for count in whole), default=0)
        self.independent = all(term.independent for term in terms)
        partners = [count for count in self.counts if isinstance(count, SharedPartners)]
        self.partner_sides = [count.sides(self.directed) for count in partners]
        self.sides = 1 + self.directed + ((MUTUAL, MUTUAL) in self.partner_sides)
        self._assemble()

    def __reduce__(self) -> tuple[object, ...]:
        """Compile again on unpickling, since a program holds addresses in this process."""
        return TermSet, (self.terms, self.context)

    @classmethod
    def from_formula(
        cls, formula: str, network: Network, covariates: Mapping[str, PairValues] | None = None
    ) -> Self:
        """Apply a formula to one network."""
        context = Context(network, read_covariates(covariates, network))
        return cls(build_terms(parse(formula), context), context)

    def _assemble(self) -> None:
        n, width = self.context.n_nodes, len(self.names)
        store = ProgramData(self.directed, len(self.context.ids), [np.zeros(n)], np.arange(n))
        sharing: dict[Hashable, list[tuple[Count, np.ndarray]]] = defaultdict(list)
        for term, place in zip(self.terms, self.slices, strict=True):
            for count in term.counts:
                sharing[count.key()].append((count, np.arange(width)[place]))
        instructions: list[Instruction] = []
        entries, n_slots = [(np.zeros(0), np.zeros(0, int), np.zeros(0, int))], 0
        self._when_empty: list[tuple[np.ndarray, WhenEmpty]] = []
        for users in sharing.values():
            compiled = _compile_shared([count for count, _ in users], store)
            columns = np.concatenate([columns for _, columns in users])
            weights = compiled.matrix
            if weights.shape[1] != len(columns):
                raise ValueError(
                    f"The counts of {listing(np.take(self.names, columns))} need one value per name."
                )
            instructions += [
                store.encode(step._replace(slot=n_slots + step.slot)) for step in compiled.instructions
            ]
            entries.append((weights.data, columns[weights.indices], np.diff(weights.indptr)))
            n_slots += weights.shape[0]
            if compiled.when_empty is not None:
                self._when_empty.append((columns, compiled.when_empty))
        self.columns, self._marks, self._depth = (
            sorted(store.telling),
            store.marks,
            max(store.depths, default=0),
        )
        self.calls_out = bool(store.depths)
        values, statistics, lengths = map(np.concatenate, zip(*entries, strict=True))
        self.weights = sparse.csr_array(
            (values, statistics, np.append(0, np.cumsum(lengths))), (n_slots, width)
        )
        self.weights.sum_duplicates()
        self.program = op.ChangeProgram(
            np.array(instructions, dtype=np.int64).reshape(-1, op.N_FIELDS),
            np.column_stack(store.nodes),
            np.concatenate([np.zeros(0), *store.numbers]),
            np.concatenate([np.zeros(0, np.int64), *store.index]),
            self.weights.indptr.astype(np.uint32),
            self.weights.indices.astype(np.uint32),
            self.weights.data,
        )

    def of_empty(self, nodes: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Return the statistics of these `nodes` without ties. Dyads lie within their `groups`."""
        statistics = np.zeros(len(self.names))
        for columns, when_empty in self._when_empty:
            np.add.at(statistics, columns, when_empty(nodes, groups))
        return statistics

    def count(self, nodes: np.ndarray, ties: np.ndarray) -> np.ndarray:
        """Return the statistics of the network of these `nodes`, whose `ties` number them by their place."""
        graph = empty_graph(np.bincount(ties.ravel(), minlength=len(nodes)), self.sides)
        program = self.program._replace(nodes=self.program.nodes[nodes])
        added = change_rows(graph, program, len(self.names), ties[:, 0], ties[:, 1], insert=True)[0][0]
        return self.of_empty(nodes, np.zeros_like(nodes)) + added

    def attribute_steps(self) -> list[np.ndarray]:
        """List the instructions that read node attributes alone."""
        kinds = self.program.instructions[:, op.KIND]
        return list(
            self.program.instructions[((kinds <= op.RETURNED) & (kinds != op.SPARSE)) | (kinds == op.PAIR)]
        )

    @cached_property
    def classes(self) -> np.ndarray:
        """A code for each node, equal where the terms' node attributes are. See `marked` for exceptions."""
        codes = np.zeros(len(self.program.nodes), np.int64)
        for column in self.columns:
            codes = combine_codes(codes, self.program.nodes[:, column])
        return codes

    def marked(self, nodes: np.ndarray) -> sparse.csr_array:
        """Mark the pairs of these nodes that a sparse covariate sets apart from others of their classes."""
        marks = sparse.csr_array((len(nodes),) * 2, dtype=bool)
        for matrix, codes in self._marks:
            marks = marks + matrix[codes[nodes]][:, codes[nodes]].astype(bool)
        return marks

    def surroundings(self, nodes: np.ndarray, ties: np.ndarray) -> np.ndarray:
        """Number the `nodes` alike if they are in `classes`, and in all that counts read around distant nodes."""
        n, codes, rng = len(nodes), self.classes[nodes], np.random.default_rng(0)
        if self._depth == np.inf:
            return np.arange(n)
        for _ in range(int(self._depth)):
            # Sum a random word for each neighbour's code and state: 1 for a tie out, 2 for one in, and 3 for both.
            states = sparse.csr_array((np.ones(len(ties), np.int64), tuple(ties.T)), shape=(n, n))
            states = sparse.coo_array(states + (1 + self.directed) * states.T)
            words, sums = (
                rng.integers(2**64, size=(codes.max() + 1, 4), dtype=np.uint64),
                np.zeros(n, np.uint64),
            )
            np.add.at(sums, states.row, words[codes[states.col], states.data])
            codes = combine_codes(codes, sums)
        return codes

    @cached_property
    def _no_ties(self) -> Graph:
        return empty_graph(np.zeros(len(self.program.nodes), np.int64), self.sides)

    def values(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Return a row for each pair of node positions: what its tie would add to a network without ties."""
        return change_rows(self._no_ties, self.program, len(self.names), source, target)[0]


def _compile_shared(counts: list[Count], store: ProgramData) -> CompiledCount:
    """Compile counts with one key into one, with all of their statistics side by side."""
    if not isinstance(counts[0], Distribution) or counts[0].key() == id(counts[0]):
        compiled, times = counts[0].compile(store), len(counts)
        if times == 1:
            return compiled
        once = compiled.when_empty
        when_empty = None if once is None else lambda nodes, groups: np.tile(once(nodes, groups), times)
        return CompiledCount(compiled.instructions, sparse.hstack([compiled.matrix] * times), when_empty)
    tables = [count.table(store) for count in counts if isinstance(count, Distribution)]
    rows = np.arange(max(map(len, tables)))
    joint = np.hstack([table.take(rows, axis=0, mode="clip") for table in tables])
    return counts[0].compile_table(joint, store)


def change_rows(
    graph: Graph,
    program: op.ChangeProgram,
    width: int,
    source: np.ndarray,
    target: np.ndarray,
    far: bool = False,
    returned: int = op.AS_IS,
    insert: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the change statistics of some dyads, and which of them are tied. See `change.changes`."""
    source, target = (np.require(ends, np.int64, ["C", "W"]) for ends in (source, target))
    rows, tied = np.zeros((1 if insert else len(source), width)), np.empty(len(source), bool)
    op.changes(graph, program, op.scratch_for(program), source, target, far, returned, insert, rows, tied)
    return rows, tied
