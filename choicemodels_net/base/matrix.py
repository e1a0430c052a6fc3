"""The design matrix of a block."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from .jit import lean_vector_kernel

_TILE = 1024  # rows whose utilities stay in the first-level cache


@dataclass(frozen=True)
class Matrix:
    """A design matrix. Terms with many levels are sparse, and `order` puts the columns back in sequence."""

    dense: np.ndarray  # terms by patterns
    sparse: csr_array | None = None  # patterns by terms
    order: np.ndarray | None = None  # for each term, its place among the dense and then the sparse ones
    offset: np.ndarray | None = None

    def utilities(self, params: np.ndarray) -> np.ndarray:
        """Compute each pattern's utility."""
        if self.order is not None:
            params = params[np.argsort(self.order)]
        utility = np.zeros(self.dense.shape[1]) if self.offset is None else np.array(self.offset, dtype=float)
        _add_utilities(self.dense, np.array(params[: len(self.dense)], dtype=float), utility)
        if self.sparse is not None:
            utility += self.sparse @ params[len(self.dense) :]
        return utility

    def sizes(self) -> np.ndarray:
        """Bound how far each term varies."""
        if not self.dense.shape[1]:
            return np.zeros(len(self.dense if self.order is None else self.order))
        sizes = np.ptp(self.dense, axis=1)
        if self.sparse is None:
            return sizes
        return np.concatenate([sizes, abs(self.sparse).max(axis=0).toarray().ravel()])[self.order]

    @property
    def n_terms(self) -> int:
        return len(self.dense if self.order is None else self.order)

    @property
    def nbytes(self) -> int:
        arrays = [self.dense, self.offset]
        if self.sparse is not None:
            arrays += [self.sparse.data, self.sparse.indices, self.sparse.indptr]
        return sum(array.nbytes for array in arrays if array is not None)

    def full(self, patterns: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return all terms of some patterns as one dense array, terms by patterns."""
        if self.sparse is None:
            return self.dense[:, patterns]
        return np.vstack([self.dense[:, patterns], self.sparse[patterns].toarray().T])[self.order]


@lean_vector_kernel
def _add_utilities(x: np.ndarray, params: np.ndarray, utility: np.ndarray) -> None:
    """Add each row's terms, times `params`, to `utility`."""
    for begin in range(0, len(utility), _TILE):
        tile = utility[begin : begin + _TILE]
        for term in range(len(params)):
            column, param = x[term, begin : begin + _TILE], params[term]
            for row in range(len(tile)):
                tile[row] += param * column[row]
