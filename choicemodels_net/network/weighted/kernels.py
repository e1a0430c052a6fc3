"""Statistics of a complete network whose values lie in an interval of length 1, and a sampler for them.

Each statistic sums products of the values of different pairs, so it is linear in any one value, and its
slope in that value defines it.
"""

from typing import NamedTuple

import numpy as np

from ...base.jit import helper, kernel, vector_kernel
from ...base.random import uniform

TOTAL, MUTUAL, OUT_STARS, IN_STARS, TWO_PATHS, STARS, TRANSITIVE, CYCLIC = range(8)


class Structure(NamedTuple):
    """The pairs and the terms: each term's kind, how many values it multiplies, and its exponent."""

    n_nodes: int
    directed: bool
    source: np.ndarray
    target: np.ndarray
    kinds: np.ndarray
    orders: np.ndarray
    powers: np.ndarray
    lowest: float


@vector_kernel
def _shared(table: np.ndarray, side: int, i: int, other_side: int, j: int) -> float:
    total = 0.0
    for k in range(table.shape[2]):
        total += table[side, i, k] * table[other_side, j, k]
    return total


@helper
def _slopes(structure: Structure, pair: int, table: np.ndarray, sums: np.ndarray, slopes: np.ndarray) -> None:
    """Find each term's slope in one value. `table` has the values and their transpose, `sums` its rows'."""
    i, j = structure.source[pair], structure.target[pair]
    own, back = table[0, i, j], table[0, j, i]
    for term in range(len(slopes)):
        kind = structure.kinds[term]
        if kind == TOTAL:
            slope = 1.0
        elif kind == MUTUAL:
            slope = back
        elif kind == OUT_STARS:
            slope = sums[0, i] - own
        elif kind == IN_STARS:
            slope = sums[1, j] - own
        elif kind == TWO_PATHS:
            slope = sums[0, j] + sums[1, i] - 2 * back
        elif kind == STARS:
            slope = sums[0, i] + sums[0, j] - 2 * own
        elif kind == TRANSITIVE:
            slope = _shared(table, 0, i, 0, j) + _shared(table, 0, i, 1, j) + _shared(table, 1, i, 1, j)
        else:
            slope = _shared(table, 1, i, 0, j)
        slopes[term] = slope


@helper
def _put(structure: Structure, pair: int, value: float, table: np.ndarray, sums: np.ndarray) -> None:
    i, j = structure.source[pair], structure.target[pair]
    change = value - table[0, i, j]
    for _ in range(1 if structure.directed else 2):
        table[0, i, j] = table[1, j, i] = value
        sums[0, i] += change
        sums[1, j] += change
        i, j = j, i


@kernel
def describe(structure: Structure, networks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of values, return the statistics before their exponents, and their slopes by pair."""
    (count, n_pairs), n, terms = networks.shape, structure.n_nodes, len(structure.kinds)
    table, sums = np.zeros((2, n, n)), np.zeros((2, n))
    statistics, slopes = np.zeros((count, terms)), np.zeros((count, n_pairs, terms))
    for row in range(count):
        for pair in range(n_pairs):
            _put(structure, pair, networks[row, pair], table, sums)
        for pair in range(n_pairs):
            _slopes(structure, pair, table, sums, slopes[row, pair])
            for term in range(terms):
                statistics[row, term] += (
                    networks[row, pair] * slopes[row, pair, term] / structure.orders[term]
                )
    return statistics, slopes


@kernel
def sweep(
    structure: Structure,
    theta: np.ndarray,
    values: np.ndarray,
    statistics: np.ndarray,
    count: int,
    thin: int,
    state: np.ndarray,
) -> np.ndarray:
    """Advance `values` and their `statistics` by ``count * thin`` sweeps, and return every `thin`-th state.

    A value is proposed from the truncated exponential that touches its conditional density at the middle of
    the interval. Without exponents that is its conditional distribution, and nothing is rejected.
    """
    n, lowest, powers = structure.n_nodes, structure.lowest, structure.powers
    table, sums, slopes = np.zeros((2, n, n)), np.zeros((2, n)), np.zeros(len(theta))
    kept = np.empty((count, len(values)))
    for pair in range(len(values)):
        _put(structure, pair, values[pair], table, sums)
    for number in range(count * thin):
        for pair in range(len(values)):
            _slopes(structure, pair, table, sums, slopes)
            old, straight, bent = values[pair], 0.0, 0.0
            for term in range(len(theta)):
                if powers[term] == 1:
                    straight += theta[term] * slopes[term]
                else:
                    middle = max(statistics[term] + (lowest + 0.5 - old) * slopes[term], 1e-300)
                    bent += theta[term] * powers[term] * middle ** (powers[term] - 1) * slopes[term]
            rate = max(abs(straight + bent), 1e-12)
            distance = -np.log1p(uniform(state) * np.expm1(-rate)) / rate
            new = lowest + (1 - distance if straight + bent > 0 else distance)
            log_ratio = -bent * (new - old)
            for term in range(len(theta)):
                if powers[term] != 1:
                    now = max(statistics[term], 0.0)
                    after = max(now + (new - old) * slopes[term], 0.0)
                    log_ratio += theta[term] * (after ** powers[term] - now ** powers[term])
            if log_ratio >= 0 or uniform(state) < np.exp(log_ratio):
                for term in range(len(theta)):
                    statistics[term] += (new - old) * slopes[term]
                values[pair] = new
                _put(structure, pair, new, table, sums)
            kept[number // thin, pair] = values[pair]
    return kept
