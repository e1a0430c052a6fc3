"""Summing many smooth functions of time, each over its own stretch, at many moments.

Time is cut into boxes whose width is a power of two. A *piece* is the part of one stretch inside one box that is
far enough from the function's singularities. It is evaluated at `POINTS` points of the box, and all pieces of a box
share one polynomial through the sum of their values. A *direct* piece is evaluated at each of its moments instead.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64
from numpy.polynomial.chebyshev import chebvander

from ...base.jit import helper, lean_kernel, lean_vector_kernel
from ...events.index_kernels import first_not_before

POINTS = 16
DIRECT = -1100  # in place of a box's level, and below that of any float
_GRID = 1024
# Chebyshev's points on [0, 1], ends included, rounded so that they are exact times in any box.
_PLACES = np.round(_GRID * np.sin(np.linspace(0, np.pi / 2, POINTS)) ** 2) / _GRID
_BARYCENTRIC = 1 / np.prod(_PLACES[:, None] - _PLACES + np.eye(POINTS), axis=1)
# The last two Chebyshev coefficients of the polynomial, from its values. They exceed its error.
_LAST, _LAST_BUT_ONE = np.linalg.inv(chebvander(2 * _PLACES - 1, POINTS - 1))[[-1, -2]].copy()
_FINEST_BOX = _GRID * 2.0**-51  # as a share of its time
ROUNDING = 4e-16  # the error that a term leaves behind in a running sum, as a share of it


class Stretches(NamedTuple):
    """Function ``track[s]`` counts at the moments from ``first[s]`` until before ``end[s]``.

    By its variable v it is smooth on a box that is no wider than ``least_width[v]``, or than the time from
    ``singular[v, track]`` to the box.
    """

    track: np.ndarray
    first: np.ndarray
    end: np.ndarray
    singular: np.ndarray
    least_width: np.ndarray


class Pieces(NamedTuple):
    """Parts of stretches, in boxes of width ``2 ** level``. Piece p has the rows ``rows[p]:rows[p + 1]``."""

    track: np.ndarray
    first: np.ndarray
    end: np.ndarray
    level: np.ndarray
    rows: np.ndarray


@helper
def _allowed_width(stretches: Stretches, track: int, start: float) -> float:
    width = np.inf
    for variable in range(len(stretches.least_width)):
        width = min(width, max(stretches.least_width[variable], start - stretches.singular[variable, track]))
    return width


@lean_kernel
def cut_pieces(
    stretches: Stretches,
    times: np.ndarray,
    start: float,
    widest: float,
    margin: float,
    tracks: np.ndarray,
    firsts: np.ndarray,
    ends: np.ndarray,
    levels: np.ndarray,
) -> int:
    """Cut the stretches into the widest boxes that are `margin` times narrower than allowed.

    The `times` count from `start`.
    Return the number of pieces, and write as many as there is room for.
    """
    found = 0
    for stretch in range(len(stretches.track)):
        track, at, stop = stretches.track[stretch], stretches.first[stretch], stretches.end[stretch]
        while at < stop:
            time, level, end = times[at], DIRECT, stop
            if stop - at > POINTS:
                width, end = min(_allowed_width(stretches, track, time) / margin, widest), at + 1
                if width > 0:
                    level = math.frexp(width)[1] - 1
                    width = math.ldexp(1.0, level)
                    while width * margin > _allowed_width(stretches, track, np.floor(time / width) * width):
                        level, width = level - 1, width / 2
                    box_end = (np.floor(time / width) + 1) * width
                    end = max(first_not_before(times, int64(at), int64(stop), box_end), at + 1)
                if end - at <= POINTS or width < _FINEST_BOX * abs(start + time):
                    level = DIRECT
            if found < len(tracks):
                tracks[found], firsts[found], ends[found], levels[found] = track, at, end, level
            found += 1
            at = end
    return found


@lean_kernel
def time_rows(pieces: Pieces, times: np.ndarray, row_times: np.ndarray) -> None:
    """Write the time at which each row is evaluated."""
    for piece in range(len(pieces.track)):
        first, row = pieces.first[piece], pieces.rows[piece]
        if pieces.level[piece] == DIRECT:
            for step in range(pieces.end[piece] - first):
                row_times[row + step] = times[first + step]
        else:
            width = math.ldexp(1.0, pieces.level[piece])
            for point in range(POINTS):
                row_times[row + point] = (np.floor(times[first] / width) + _PLACES[point]) * width


@helper
def _lagrange(time: float, inverse_width: float, weights: np.ndarray) -> None:
    """Write what each point's value contributes to the polynomial of the box that holds `time`."""
    place = time * inverse_width
    place -= np.floor(place)
    total = 0.0
    for point in range(POINTS):
        gap = place - _PLACES[point]
        weights[point] = _BARYCENTRIC[point] / (gap if gap != 0 else 1e-100)
        total += weights[point]
    inverse = 1 / total
    for point in range(POINTS):
        weights[point] *= inverse


@helper
def _moment_of(pieces: Pieces, change: int) -> int:
    """A change is twice the number of a piece that begins, or one more than that if it ends."""
    return pieces.end[change >> 1] if change & 1 else pieces.first[change >> 1]


@helper
def _add_rows(
    weights: np.ndarray,
    lasting: np.ndarray,
    moving: np.ndarray,
    first_row: int,
    length: int,
    sign: float,
    sums: np.ndarray,
    first_place: int,
) -> None:
    """Add some rows' weights, and those times each term, to adjacent columns of `sums`."""
    row, place = np.uint64(first_row), np.uint64(first_place)
    for term in range(1 + len(lasting)):
        factor = sign * lasting[term - 1] if term else sign
        for step in range(np.uint64(length)):
            sums[term, place + step] += factor * weights[row + step]
    for term in range(len(moving)):
        for step in range(np.uint64(length)):
            sums[1 + len(lasting) + term, place + step] += (
                sign * weights[row + step] * moving[term, row + step]
            )


@lean_vector_kernel
def sum_forward(
    pieces: Pieces,
    changes: np.ndarray,
    times: np.ndarray,
    weights: np.ndarray,
    lasting: np.ndarray,
    moving: np.ndarray,
    scales: np.ndarray,
    sums: np.ndarray,
    errors: np.ndarray,
    work: np.ndarray,
) -> None:
    """Sum the rows' `weights`, and those times each lasting and each moving term, at every moment.

    `changes` are sorted by level and moment, with ends first. `errors` gets each moment's error of interpolation and
    of rounding, in which a moving term counts by its entry in `scales`. `work` has `POINTS` columns, and one
    more row than `sums`.
    """
    n_lasting, n_moving = lasting.shape[1], len(moving)
    for piece in range(len(pieces.track)):
        if pieces.level[piece] == DIRECT:
            row, length = pieces.rows[piece], pieces.end[piece] - pieces.first[piece]
            first = int64(pieces.first[piece])
            _add_rows(weights, lasting[pieces.track[piece]], moving, row, int64(length), 1.0, sums, first)
    values, basis = work[1:], work[0]
    n_active, box_first, gross = 0, 0, 0.0
    for position in range(len(changes)):
        piece, ends = changes[position] >> 1, changes[position] & 1
        moment, track, row = _moment_of(pieces, changes[position]), pieces.track[piece], pieces.rows[piece]
        if n_active == 0:
            for term in range(len(values)):
                for point in range(POINTS):
                    values[term, point] = 0
            box_first, gross = moment, 0.0
        n_active += 1 - 2 * ends
        if n_active == 0:
            for earlier in range(box_first, moment):
                errors[1, earlier] += ROUNDING * gross
            continue
        last = changes[position + n_active]
        if ends and last & 1 and pieces.end[last >> 1] == moment:
            continue  # all pieces of the box end here
        gross += weights[row] + weights[row + POINTS - 1]
        _add_rows(weights, lasting[track], moving, row, int64(POINTS), 1.0 - 2 * ends, values, int64(0))
        following = _moment_of(pieces, changes[position + 1])
        if following == moment:
            continue
        error = 0.0
        for term in range(-1, n_moving):
            column = values[0 if term < 0 else 1 + n_lasting + term]
            highest = next_highest = 0.0
            for point in range(POINTS):
                highest += _LAST[point] * column[point]
                next_highest += _LAST_BUT_ONE[point] * column[point]
            error = max(error, (abs(highest) + abs(next_highest)) * (1.0 if term < 0 else scales[term]))
        inverse_width = math.ldexp(1.0, -pieces.level[piece])
        for at in range(moment, following):
            _lagrange(times[at], inverse_width, basis)
            errors[0, at] += error
            for term in range(len(values)):
                total = 0.0
                for point in range(POINTS):
                    total += basis[point] * values[term, point]
                sums[term, at] += total


@lean_vector_kernel
def spread_backward(
    pieces: Pieces,
    changes: np.ndarray,
    times: np.ndarray,
    factors: np.ndarray,
    mass: np.ndarray,
    work: np.ndarray,
) -> None:
    """Transpose `sum_forward`: write what each row adds to the sum of all moments, each times its factor.

    `work` is two rows of `POINTS` zeros.
    """
    for piece in range(len(pieces.track)):
        if pieces.level[piece] == DIRECT:
            shift = pieces.first[piece] - pieces.rows[piece]
            for row in range(pieces.rows[piece], pieces.rows[piece + 1]):
                mass[row] = factors[row + shift]
    so_far, basis, n_active = work[0], work[1], 0
    for position in range(len(changes)):
        piece, ends = changes[position] >> 1, changes[position] & 1
        own = mass[pieces.rows[piece] : pieces.rows[piece] + POINTS]
        for point in range(POINTS):
            own[point] = so_far[point] - own[point] if ends else so_far[point]
        n_active += 1 - 2 * ends
        if n_active == 0:
            for point in range(POINTS):
                so_far[point] = 0
            continue
        inverse_width = math.ldexp(1.0, -pieces.level[piece])
        for at in range(_moment_of(pieces, changes[position]), _moment_of(pieces, changes[position + 1])):
            _lagrange(times[at], inverse_width, basis)
            for point in range(POINTS):
                so_far[point] += factors[at] * basis[point]


@lean_kernel
def list_stretches(
    class_of: np.ndarray,
    since: np.ndarray,
    change_starts: np.ndarray,
    changed_node: np.ndarray,
    changed_class: np.ndarray,
    stretches: np.ndarray,
    unchanged: np.ndarray,
) -> int:
    """List the class, the first choice and the end of each stretch in which a node keeps its class.

    Nodes that never change are only counted, by class. Return the number of stretches. `class_of` comes in as the
    first classes and `since` as zeros, and both are overwritten.
    """
    found, n_choices = 0, len(change_starts) - 1
    for choice in range(n_choices):
        for change in range(change_starts[choice], change_starts[choice + 1]):
            node = changed_node[change]
            if changed_class[change] != class_of[node]:
                stretches[0, found], stretches[1, found] = class_of[node], since[node]
                stretches[2, found] = choice
                found += 1
                class_of[node], since[node] = changed_class[change], choice
    for node in range(len(class_of)):
        if since[node]:
            stretches[0, found], stretches[1, found], stretches[2, found] = (
                class_of[node],
                since[node],
                n_choices,
            )
            found += 1
        else:
            unchanged[class_of[node]] += 1
    return found
