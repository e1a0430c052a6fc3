"""A start for a table of many terms, where one Hessian costs as much as many gradients."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize

from .binding import Bound
from .data.source import RowSource
from .data.table_data import TableData
from .families.logit import LogitFamily
from .likelihood.store import Batch, Store

WIDE_FROM = 100  # terms
MOST_CELLS = 120_000_000  # more are not kept by default, and making them again costs more than a Hessian
MOST_GRADIENTS = 20
SETTLED_SCORE, NEAR_SCORE = 1e-6, 1e-2  # in standard deviations


def is_wide(bound: Bound) -> bool:
    """Tell whether this is a conditional logit of many dense terms, whose rows fit in memory."""
    return (
        type(bound.family) is LogitFamily
        and type(bound.data) is TableData
        and len(bound.modes.distinct[0].design.dense_names) == bound.layout.size >= WIDE_FROM
        and bound.source.n_rows * bound.layout.size <= MOST_CELLS
    )


def _llf_and_score(batch: Batch, params: np.ndarray) -> np.ndarray:
    block = RowSource.row_block(batch)
    logit = block.at(params)
    # A table's terms are differences from the chosen row, so the score is minus their mean.
    score = -(block.matrix.dense @ (logit.p * block.spread(block.weights)))
    return np.append(block.weights @ logit.log_p, score)


def climb_by_gradients(store: Store, null: np.ndarray) -> np.ndarray:
    """Approach the maximum by L-BFGS, in coordinates in which the information at zero is the identity."""
    root = cholesky(null, lower=True)

    def loss(position: np.ndarray) -> tuple[float, np.ndarray]:
        total = store.total(_llf_and_score, solve_triangular(root.T, position))
        return -total[0], -solve_triangular(root, total[1:], lower=True)

    limits = {"maxfun": MOST_GRADIENTS, "gtol": SETTLED_SCORE, "ftol": 0}
    best = minimize(loss, np.zeros(len(null)), jac=True, method="L-BFGS-B", options=limits)
    # Where it gets nowhere near, Newton's method is safer from zero.
    is_near = np.abs(best.jac).max() < NEAR_SCORE
    return solve_triangular(root.T, best.x) if is_near else np.zeros(len(null))
