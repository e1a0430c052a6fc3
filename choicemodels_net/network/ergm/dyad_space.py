"""The dyads that are free to vary. They are counted and tested without being listed."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...base.jit import helper
from ..terms.change import find
from ..terms.graph import signed
from ..terms.program import combine_codes, pattern

_PAIRS_PER_BLOCK = 2**22


def no_dyads() -> np.ndarray:
    """Make an empty list of dyads. A list has a row of two node positions for each."""
    return np.zeros((0, 2), np.int64)


def tie_matrix(ties: np.ndarray, n: int, directed: bool) -> sparse.csr_array:
    """Mark ties in a sparse matrix with sorted rows, both ways unless `directed`."""
    ties = ties if directed else np.concatenate([ties, ties[:, ::-1]])
    matrix = sparse.csr_array((np.ones(len(ties), bool), (ties[:, 0], ties[:, 1])), shape=(n, n))
    matrix.sort_indices()
    return matrix


def renumbered(dyads: np.ndarray, chosen: np.ndarray, n: int) -> np.ndarray:
    """Keep the dyads among the `chosen` of `n` nodes, and number the nodes by their place there."""
    place = np.full(n, -1)
    place[chosen] = np.arange(len(chosen))
    return place[dyads[(place[dyads] >= 0).all(axis=1)]]


class SpaceArrays(NamedTuple):
    """A `DyadSpace` for kernels. `named` is the pattern of its listed dyads if `is_list`, else of the excluded."""

    groups: np.ndarray
    kinds: np.ndarray
    is_open: np.ndarray
    named: np.ndarray
    is_list: bool


@helper
def is_free(space: SpaceArrays, i: int, j: int) -> bool:
    """Tell whether a dyad is in the space."""
    a, b = np.uint64(i), np.uint64(j)
    if i == j or space.groups[a] != space.groups[b] or not space.is_open[space.kinds[a], space.kinds[b]]:
        return False
    return (len(space.named) > 0 and find(space.named, signed(0), i, j) >= 0) == space.is_list


@dataclass(frozen=True)
class DyadSpace:
    """The dyads within `groups` whose `kinds` of node are open to each other, less those that are `excluded`.

    Attributes
    ----------
    groups, kinds : ndarray
        Codes from 0 for each node.
    is_open : ndarray of bool
        By the source's kind and the target's.
    is_first_mode : ndarray of bool or None
        With two modes, which the kinds then tell apart.
    listed : ndarray or None
        All of its dyads, where they are known one by one.
    """

    directed: bool
    groups: np.ndarray
    kinds: np.ndarray
    is_open: np.ndarray
    is_first_mode: np.ndarray | None = None
    excluded: np.ndarray = field(default_factory=no_dyads)
    listed: np.ndarray | None = None

    @classmethod
    def whole(cls, n: int, directed: bool, is_first_mode: np.ndarray | None = None) -> "DyadSpace":
        """Make the space of all dyads among `n` nodes, or between their two modes."""
        alike = np.zeros(n, np.int64)
        if is_first_mode is None:
            return cls(directed, alike, alike, np.ones((1, 1), bool))
        return cls(directed, alike, (~is_first_mode).astype(np.int64), ~np.eye(2, dtype=bool), is_first_mode)

    @property
    def n_nodes(self) -> int:
        return len(self.groups)

    def total(self, of_source: np.ndarray, of_target: np.ndarray) -> int:
        """Sum the product of a value of the source and one of the target over the dyads, both ways if undirected.

        The values are whole numbers, and the sum is exact modulo 2 ** 64.
        """

        def over(dyads: np.ndarray) -> np.ndarray:
            dyads = dyads if self.directed else np.concatenate([dyads, dyads[:, ::-1]])
            return of_source[dyads[:, 0]] @ of_target[dyads[:, 1]]

        if self.listed is not None:
            return int(over(self.listed))
        shape = self.groups.max() + 1, len(self.is_open)
        sources, targets = np.zeros(shape, of_source.dtype), np.zeros(shape, of_target.dtype)
        np.add.at(sources, (self.groups, self.kinds), of_source)
        np.add.at(targets, (self.groups, self.kinds), of_target)
        loops = (of_source * self.is_open.diagonal()[self.kinds]) @ of_target
        return (int((sources @ self.is_open * targets).sum()) - int(loops) - int(over(self.excluded))) % 2**64

    @cached_property
    def size(self) -> int:
        """The number of dyads."""
        ones = np.ones(self.n_nodes, np.int64)
        return self.total(ones, ones) // (1 if self.directed else 2)

    @property
    def is_by_kinds(self) -> bool:
        """Whether no dyad is named, so that groups and kinds alone decide."""
        return self.listed is None and not len(self.excluded)

    def _keys(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        if not self.directed:
            source, target = np.minimum(source, target), np.maximum(source, target)
        return source * self.n_nodes + target

    def _distinct(self, dyads: np.ndarray) -> np.ndarray:
        return np.column_stack(np.divmod(np.unique(self._keys(*dyads.T)), self.n_nodes))

    @cached_property
    def _named_keys(self) -> np.ndarray:
        named = self.excluded if self.listed is None else self.listed
        return np.append(np.sort(self._keys(*named.T)), self.n_nodes**2)

    def kinds_allow(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Mark the pairs of nodes whose groups and kinds are those of free dyads."""
        allowed = source != target
        if self.groups.any():
            allowed &= self.groups[source] == self.groups[target]
        return (
            allowed if self.is_open.all() else allowed & self.is_open[self.kinds[source], self.kinds[target]]
        )

    def contains(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Mark the pairs of nodes that are free dyads."""
        allowed = self.kinds_allow(source, target)
        if self.is_by_kinds:
            return allowed
        keys = self._keys(source, target)
        is_named = self._named_keys[np.searchsorted(self._named_keys, keys)] == keys
        return allowed & (~is_named if self.listed is None else is_named)

    def dyads(self) -> np.ndarray:
        """List all dyads, which unless they are `listed` takes time in proportion to the square of the nodes."""
        if self.listed is not None:
            return self.listed
        everyone, parts = np.arange(self.n_nodes), []
        for rows in np.array_split(everyone[:, None], 1 + self.n_nodes**2 // _PAIRS_PER_BLOCK):
            free = self.contains(rows, everyone)
            parts.append(np.argwhere(free if self.directed else free & (rows < everyone)) + [rows[0, 0], 0])
        return np.concatenate(parts)

    def within(self, groups: np.ndarray) -> "DyadSpace":
        """Keep the dyads within these groups."""
        return _refiltered(replace(self, groups=combine_codes(self.groups, groups)))

    def between(self, kinds: np.ndarray, is_open: np.ndarray) -> "DyadSpace":
        """Keep the dyads between the kinds that are open to each other."""
        joint = combine_codes(self.kinds, kinds)
        example = np.unique(joint, return_index=True)[1]
        own, theirs = self.kinds[example], kinds[example]
        both = self.is_open[np.ix_(own, own)] & is_open[np.ix_(theirs, theirs)]
        return _refiltered(replace(self, kinds=joint, is_open=both))

    def only(self, dyads: np.ndarray) -> "DyadSpace":
        """Keep these dyads, as far as they are in the space."""
        return replace(self, excluded=no_dyads(), listed=self._distinct(dyads[self.contains(*dyads.T)]))

    def without(self, dyads: np.ndarray) -> "DyadSpace":
        """Take these dyads out."""
        if not len(dyads):
            return self
        if self.listed is not None:
            return replace(
                self, listed=self.listed[~np.isin(self._keys(*self.listed.T), self._keys(*dyads.T))]
            )
        return _refiltered(replace(self, excluded=self._distinct(np.concatenate([self.excluded, dyads]))))

    def split_by_reverse(self) -> tuple["DyadSpace", "DyadSpace"]:
        """Separate the dyads whose reverse is free too from those whose reverse is fixed by name."""
        named = self.excluded[:, ::-1] if self.listed is None else self.listed
        alone = self.only(named[~self.contains(named[:, 1], named[:, 0])])
        return self.without(alone.dyads()), alone

    def among(self, chosen: np.ndarray) -> "DyadSpace":
        """Keep the dyads among the `chosen` nodes, and number the nodes by their place there."""
        return replace(
            self,
            groups=np.unique(self.groups[chosen], return_inverse=True)[1],
            kinds=self.kinds[chosen],
            is_first_mode=None if self.is_first_mode is None else self.is_first_mode[chosen],
            excluded=renumbered(self.excluded, chosen, self.n_nodes),
            listed=None if self.listed is None else renumbered(self.listed, chosen, self.n_nodes),
        )

    @cached_property
    def arrays(self) -> SpaceArrays:
        named = np.zeros(0, np.int64)
        if not self.is_by_kinds:
            dyads = self.excluded if self.listed is None else self.listed
            named = pattern(tie_matrix(dyads, self.n_nodes, self.directed))
        codes = self.groups.astype(np.uint32), self.kinds.astype(np.uint32)
        return SpaceArrays(*codes, np.ascontiguousarray(self.is_open), named, self.listed is not None)

    @cached_property
    def cells(self) -> np.ndarray:
        """A code for each node that tells its group and, within that, its mode."""
        if self.is_first_mode is None:
            return self.groups
        return np.unique(2 * self.groups + ~self.is_first_mode, return_inverse=True)[1]


def _refiltered(space: DyadSpace) -> DyadSpace:
    """Drop the named dyads that the groups and kinds rule out."""
    if space.listed is None:
        return replace(space, excluded=space.excluded[space.kinds_allow(*space.excluded.T)])
    return replace(space, listed=space.listed[space.kinds_allow(*space.listed.T)])


@dataclass(frozen=True)
class NodeClasses:
    """Nodes sorted into classes, each within one group and mode.

    `members` lists the nodes class by class. Class c has ``members[starts[c]:starts[c + 1]]``, and its nodes can
    have partners in the classes from ``first[c]`` up to ``last[c]``, which is not one of them.
    """

    codes: np.ndarray
    members: np.ndarray
    starts: np.ndarray
    first: np.ndarray
    last: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray, space: DyadSpace) -> "NodeClasses":
        """Sort nodes by `codes`, which ascend with ``space.cells``."""
        members = np.argsort(codes, kind="stable")
        starts = np.append(0, np.cumsum(np.bincount(codes)))
        example = members[starts[:-1]]
        own = wanted = space.groups[example]
        if space.is_first_mode is not None:
            own, wanted = 2 * own + ~space.is_first_mode[example], 2 * own + space.is_first_mode[example]
        return cls(
            codes, members, starts, np.searchsorted(own, wanted), np.searchsorted(own, wanted, "right")
        )

    def pairs(self, rows: np.ndarray, ordered: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pair each class of `rows` with those of its partners; unless `ordered`, with none before itself.

        Returns the two classes of every pair, and offsets: ``offsets[k] + b`` numbers the pair (rows[k], b).
        """
        lowest = self.first[rows] if ordered else np.maximum(self.first[rows], rows)
        lengths = np.maximum(self.last[rows] - lowest, 0)
        offsets = np.cumsum(lengths) - lengths - lowest
        return np.repeat(rows, lengths), np.arange(lengths.sum()) - np.repeat(offsets, lengths), offsets
