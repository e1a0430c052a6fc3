"""The arithmetic of the conditional logit on one block of rows.

Choice `c` has the rows ``starts[c]:starts[c + 1]``, the chosen one first. In the "own" kernels every row has
its own column of `x`, terms by rows. In the "shared" ones a row points to one of the distinct patterns, and
`x` is patterns by terms. Unsigned indices spare numba its checks for negative ones, which block SIMD.
"""

import numpy as np

from ...base.jit import kernel, lean_kernel, lean_vector_kernel

TILE = 256  # rows whose terms stay in the first-level cache
# Sampling loses nothing to speak of from an alternative that is drawn this often, or whose draws weigh this little.
_CERTAIN_DRAWS, _HARMLESS_SHARE = 30.0, 0.002


def padded_size(terms: int) -> int:
    return -(-terms // 4) * 4


def padded(table: np.ndarray) -> np.ndarray:
    """Add columns of zeros up to a multiple of four, which the kernels take at once."""
    result = np.zeros((len(table), padded_size(table.shape[1])))
    result[:, : table.shape[1]] = table
    return result


@lean_kernel
def subtract_maxima(utility: np.ndarray, starts: np.ndarray, chosen: np.ndarray) -> None:
    """Shift each choice's utilities so that the best is 0, and copy the chosen row's to `chosen`."""
    for choice in range(len(chosen)):
        rows = utility[starts[choice] : starts[choice + 1]]
        best = rows[0]
        for row in range(len(rows)):
            if rows[row] > best:
                best = rows[row]
        for row in range(len(rows)):
            rows[row] -= best
        chosen[choice] = rows[0]


@lean_vector_kernel
def normalize(weight: np.ndarray, count: np.ndarray, starts: np.ndarray, totals: np.ndarray) -> None:
    """Turn `weight`, times `count` unless that is empty, into each choice's probabilities."""
    for row in range(len(count)):
        weight[row] *= count[row]
    for choice in range(len(totals)):
        rows = weight[starts[choice] : starts[choice + 1]]
        total = 0.0
        for row in range(len(rows)):
            total += rows[row]
        totals[choice] = total
        inverse = 1.0 / total
        for row in range(len(rows)):
            rows[row] *= inverse


@lean_vector_kernel
def own_scores(x: np.ndarray, p: np.ndarray, starts: np.ndarray, scores: np.ndarray) -> None:
    """Write each choice's chosen row less its mean row under `p`."""
    for term in range(len(x)):
        column = x[term]
        for choice in range(len(scores)):
            begin, end = np.uint64(starts[choice]), np.uint64(starts[choice + 1])
            chosen, total = column[begin], 0.0
            for row in range(begin, end):
                total += p[row] * (chosen - column[row])
            scores[choice, term] = total


@lean_vector_kernel
def own_covariance(
    x: np.ndarray,
    mass: np.ndarray,
    starts: np.ndarray,
    scores: np.ndarray,
    tile: np.ndarray,
    total: np.ndarray,
) -> None:
    """Add the outer products of each row less its choice's mean, times its `mass` if that is positive, to `total`.

    `tile` and `total` are padded with zeros to a multiple of four terms, and `tile` has one more row.
    """
    first, root = 0, tile[len(total)]
    for begin in range(0, len(mass), TILE):
        end = min(begin + TILE, len(mass))
        own_mass = mass[begin:end]
        for row in range(len(own_mass)):
            root[row] = np.sqrt(own_mass[row] if own_mass[row] > 0 else 0.0)
        while starts[first + 1] <= begin:
            first += 1
        for term in range(len(x)):
            column, centered, choice = x[term], tile[term], first
            while starts[choice] < end:
                chosen, score = column[starts[choice]], scores[choice, term]
                for row in range(
                    np.uint64(max(starts[choice], begin)), np.uint64(min(starts[choice + 1], end))
                ):
                    place = row - np.uint64(begin)
                    centered[place] = root[place] * (column[row] - chosen + score)
                choice += 1
        for i in range(0, len(x), 2):
            a0, a1 = tile[i], tile[i + 1]
            for j in range(i - i % 4, len(x), 4):
                b0, b1, b2, b3 = tile[j], tile[j + 1], tile[j + 2], tile[j + 3]
                s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = 0.0
                for at in range(np.uint64(end - begin)):
                    s00 += a0[at] * b0[at]
                    s01 += a0[at] * b1[at]
                    s02 += a0[at] * b2[at]
                    s03 += a0[at] * b3[at]
                    s10 += a1[at] * b0[at]
                    s11 += a1[at] * b1[at]
                    s12 += a1[at] * b2[at]
                    s13 += a1[at] * b3[at]
                for step, upper, lower in ((0, s00, s10), (1, s01, s11), (2, s02, s12), (3, s03, s13)):
                    total[i, j + step] += upper
                    total[i + 1, j + step] += lower
    for i in range(len(x)):
        for j in range(i):
            total[i, j] = total[j, i]


@lean_vector_kernel
def shared_means(
    x: np.ndarray,
    pattern: np.ndarray,
    p: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    mass: np.ndarray,
) -> None:
    """Write each choice's mean row under `p`, and add up each pattern's weighted probability in `mass`.

    `x` and `means` are padded to a multiple of four terms.
    """
    for choice in range(len(weights)):
        begin, end = np.uint64(starts[choice]), np.uint64(starts[choice + 1])
        weight = weights[choice]
        for row in range(begin, end):
            mass[np.uint32(pattern[row])] += weight * p[row]
        for term in range(0, x.shape[1], 4):
            at = np.uint64(term)
            s0 = s1 = s2 = s3 = 0.0
            for row in range(begin, end):
                which, share = np.uint32(pattern[row]), p[row]
                s0 += share * x[which, at]
                s1 += share * x[which, at + np.uint64(1)]
                s2 += share * x[which, at + np.uint64(2)]
                s3 += share * x[which, at + np.uint64(3)]
            means[choice, term], means[choice, term + 1] = s0, s1
            means[choice, term + 2], means[choice, term + 3] = s2, s3


@lean_kernel
def remove_sampling_bias(
    p: np.ndarray, drawn: np.ndarray, draws: np.ndarray, starts: np.ndarray, log_p: np.ndarray
) -> None:
    """Correct `log_p`, and `p` with it, for taking the log of an estimated denominator.

    Row `r` was drawn ``drawn[r]`` times among its choice's independent `draws`, or is there for certain if
    that is 0. With V and T the second and third central moments of the draws' shares of the denominator, its
    log falls short by V/2 + 2T/3 - 3V²/4, up to terms of order draws⁻³. The new `p` carries that
    expression's gradient, so means under it give the corrected score.
    """
    for choice in range(len(log_p)):
        begin, end, m = starts[choice], starts[choice + 1], draws[choice]
        if m < 3:
            continue
        s1 = s2 = s3 = 0.0
        for row in range(begin, end):
            if drawn[row]:
                share = p[row] / drawn[row]
                s1, s2, s3 = s1 + p[row], s2 + p[row] * share, s3 + p[row] * share * share
        mean, unbiased = s1 / m, m / (m - 1)
        second = s2 - s1 * mean
        third = s3 - 3 * mean * s2 + 2 * s1 * mean * mean
        variance = unbiased * second
        log_p[choice] -= variance / 2 + 2 * third / 3 - 0.75 * variance * variance
        slope = unbiased * (1 - 3 * variance)
        average = slope * second + 2 * third
        for row in range(begin, end):
            change = -average
            if drawn[row]:
                excess = p[row] / drawn[row] - mean
                change += slope * excess + 2 * (excess * excess - second / m)
            p[row] *= 1 + change


@kernel
def lost_probabilities(p: np.ndarray, expected_draws: np.ndarray) -> np.ndarray:
    """Compute how much of each alternative's probability `remove_sampling_bias` leaves unrecovered.

    The alternative is drawn a Poisson number of times, and the rest of its denominator is taken as known.
    """
    lost = np.zeros(len(p))
    for row in range(len(p)):
        expected = expected_draws[row]
        if expected > _CERTAIN_DRAWS or p[row] <= _HARMLESS_SHARE * expected:
            continue
        lost[row] = p[row]
        if expected == 0:
            continue
        each, chance = p[row] / expected, np.exp(-expected)
        for drawn in range(1, int(expected + 8 * np.sqrt(expected)) + 5):
            chance *= expected / drawn
            share = each / (1 - p[row] + drawn * each)
            variance = drawn * share * share
            change = (1 - 3 * variance) * (share - variance) + 2 * share * (share - variance)
            lost[row] -= chance * drawn * share * (1 + change)
    return lost
