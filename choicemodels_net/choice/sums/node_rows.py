"""Rows of nodes as strangers, which hold their lasting terms once for each class of nodes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import uint32

from ...base.jit import lean_kernel, lean_vector_kernel
from ...base.simd import exp_nonpositive
from ...events.columns import LogColumns
from ..likelihood.block_kernels import padded
from .split import Part

_EVALUATED_TOGETHER = 60_000  # rows, so that a feature's intermediate values stay in the processor's cache
_TILE = 1024
NO_OFFSET, _NO_TABLE = np.empty(0), np.empty((0, 0))
_ONE, _TWO, _THREE = np.arange(1, 4, dtype=np.uint64)


@dataclass(frozen=True)
class NodeRows:
    """Row r has the lasting terms at ``index[r]`` in some table, and the moving terms ``terms[:, r]``."""

    index: np.ndarray
    terms: np.ndarray
    offset: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray

    @classmethod
    def lasting_only(cls, index: np.ndarray, offset: np.ndarray = NO_OFFSET) -> "NodeRows":
        return cls(index, np.empty((0, len(index))), offset, np.empty(0), np.empty(0))

    @classmethod
    def evaluate(cls, part: Part, columns: LogColumns, index: np.ndarray, center: np.ndarray) -> "NodeRows":
        """Evaluate the moving `part` on `columns`, less its `center`."""
        if not part.expressions:
            return cls.lasting_only(index)
        terms = np.empty((len(part.places), len(index)))
        offset = np.empty(len(index)) if part.has_offset else NO_OFFSET
        lowest, highest = np.zeros((2, len(terms)))
        for begin in range(0, len(index), _EVALUATED_TOGETHER):
            some = slice(begin, begin + _EVALUATED_TOGETHER)
            own, own_offset = part.evaluate(columns.between(some))
            own = np.subtract(own, center[:, None], out=terms[:, some])
            lowest, highest = np.minimum(lowest, own.min(axis=1)), np.maximum(highest, own.max(axis=1))
            if part.has_offset:
                offset[some] = own_offset
        return cls(index, terms, offset, lowest, highest)

    @property
    def nbytes(self) -> int:
        return self.index.nbytes + self.terms.nbytes + self.offset.nbytes

    @cached_property
    def _highest_offset(self) -> float:
        highest = self.offset.max(initial=-np.inf)
        return float(highest) if highest > -np.inf else 0.0

    def highest_utility(self, params: np.ndarray) -> float:
        """Bound the moving part of the utility."""
        return float(np.maximum(params * self.lowest, params * self.highest).sum()) + self._highest_offset

    def weights(self, lasting_weights: np.ndarray, params: np.ndarray, shift: float) -> np.ndarray:
        """Multiply each row's lasting weight by the exponential of its moving utility less `shift`."""
        weights = np.empty(len(self.index))
        _weigh(self.index, self.terms, self.offset, lasting_weights, params, shift, weights)
        return weights

    def sums(self, weights: np.ndarray, bounds: np.ndarray, table: np.ndarray = _NO_TABLE) -> np.ndarray:
        """Sum 1, the lasting terms in `table` and the moving terms, by `weights`, between `bounds`."""
        sums = np.empty((1 + table.shape[1] + len(self.terms), len(bounds) - 1))
        _sum_segments(self.index, self.terms, padded(table), weights, bounds, sums)
        return sums

    def sums_by_entry(self, mass: np.ndarray, n_entries: int) -> np.ndarray:
        """Sum 1 and the moving terms, by `mass`, for each entry of the table."""
        sums = np.zeros((n_entries, 1 + len(self.terms)))
        _sum_by_entry(self.index, self.terms, mass, sums)
        return sums.T

    def products(self, mass: np.ndarray) -> np.ndarray:
        """Sum the outer products of the moving terms, by `mass`."""
        products = np.zeros((len(self.terms),) * 2)
        _sum_products(self.terms, mass, products)
        return products


@lean_kernel
def _weigh(
    index: np.ndarray,
    terms: np.ndarray,
    offset: np.ndarray,
    lasting_weights: np.ndarray,
    params: np.ndarray,
    shift: float,
    weights: np.ndarray,
) -> None:
    for begin in range(0, len(index), _TILE):
        tile, entries = weights[begin : begin + _TILE], index[begin : begin + _TILE]
        for row in range(len(tile)):
            tile[row] = -shift
        if len(offset):
            own_offset = offset[begin : begin + _TILE]
            for row in range(len(tile)):
                tile[row] += own_offset[row]
        for term in range(len(terms)):
            column, param = terms[term, begin : begin + _TILE], params[term]
            for row in range(len(tile)):
                tile[row] += param * column[row]
        exp_nonpositive(tile)
        for row in range(len(tile)):
            tile[row] *= lasting_weights[uint32(entries[row])]


@lean_vector_kernel
def _sum_segments(
    index: np.ndarray,
    terms: np.ndarray,
    table: np.ndarray,
    weights: np.ndarray,
    bounds: np.ndarray,
    sums: np.ndarray,
) -> None:
    n_lasting = len(sums) - 1 - len(terms)
    for segment in range(len(bounds) - 1):
        begin, end = np.uint64(bounds[segment]), np.uint64(bounds[segment + 1])
        total = 0.0
        for row in range(begin, end):
            total += weights[row]
        sums[0, segment] = total
        for first in range(0, n_lasting, 4):
            at = np.uint64(first)
            s0 = s1 = s2 = s3 = 0.0
            for row in range(begin, end):
                entry, weight = uint32(index[row]), weights[row]
                s0 += weight * table[entry, at]
                s1 += weight * table[entry, at + np.uint64(1)]
                s2 += weight * table[entry, at + np.uint64(2)]
                s3 += weight * table[entry, at + np.uint64(3)]
            for step, total in enumerate((s0, s1, s2, s3)):
                if first + step < n_lasting:
                    sums[1 + first + step, segment] = total
        for term in range(len(terms)):
            total = 0.0
            for row in range(begin, end):
                total += weights[row] * terms[term, row]
            sums[1 + n_lasting + term, segment] = total


@lean_vector_kernel
def _sum_products(terms: np.ndarray, mass: np.ndarray, products: np.ndarray) -> None:
    for begin in range(0, len(mass), _TILE):
        own = mass[begin : begin + _TILE]
        for i in range(len(terms)):
            first = terms[i, begin : begin + _TILE]
            for j in range(i + 1):
                second, total = terms[j, begin : begin + _TILE], 0.0
                for row in range(len(own)):
                    total += own[row] * first[row] * second[row]
                products[i, j] += total
                products[j, i] = products[i, j]


@lean_kernel
def _sum_by_entry(index: np.ndarray, terms: np.ndarray, mass: np.ndarray, sums: np.ndarray) -> None:
    # Four rows at a time, so that a load need not wait for the address of the store before it.
    whole = len(index) - len(index) % 4
    for first in range(0, whole, 4):
        entries, own = index[first : first + 4], mass[first : first + 4]
        e0, e1, e2, e3 = uint32(entries[0]), uint32(entries[1]), uint32(entries[2]), uint32(entries[3])
        m0, m1, m2, m3 = own[0], own[1], own[2], own[3]
        for column in range(np.uint64(1 + len(terms))):
            v0, v1, v2, v3 = m0, m1, m2, m3
            if column:
                term, row = column - _ONE, np.uint64(first)
                v0, v1 = m0 * terms[term, row], m1 * terms[term, row + _ONE]
                v2, v3 = m2 * terms[term, row + _TWO], m3 * terms[term, row + _THREE]
            sums[e0, column] += v0
            sums[e1, column] += v1
            sums[e2, column] += v2
            sums[e3, column] += v3
    for last in range(whole, len(index)):
        sums[index[last], 0] += mass[last]
        for moving in range(len(terms)):
            sums[index[last], 1 + moving] += mass[last] * terms[moving, last]
