"""G(t): the sum over all nodes, as strangers, for every choice of a batch.

Between two of its own events a node keeps its class, and its weight is a smooth function of time. Such stretches
that differ in their lasting terms alone are pooled into one *track*. Choices that agree in their context and time
are one *moment*. `stranger_kernels` sums the tracks at the moments.

``same(team)`` is 1 only inside the sender's team. So G is the sum over all nodes with 0 for it, plus that over the
team with 1, less that over the team with 0. With several such variables, inclusion and exclusion go on in that way.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from ...events.columns import LogColumns
from ...events.stream import ranges
from ...events.variables import Choices, EventVariable, NodeVariable, PairVariable
from ...sampling.collapse import Classes, number_distinct
from . import stranger_kernels as kernels
from .node_rows import NodeRows
from .split import Split
from .stranger_kernels import DIRECT, Pieces, Stretches


@dataclass(frozen=True)
class Layout:
    """Which tracks count at which moments.

    Attributes
    ----------
    members, track_bounds
        The classes that each track pools, with the log of their number of nodes as an offset.
    moment : ndarray
        Each choice's moment.
    times : ndarray
        Each moment's time.
    pieces, changes
        As `stranger_kernels` takes them.
    """

    members: NodeRows
    track_bounds: np.ndarray
    moment: np.ndarray
    times: np.ndarray
    pieces: Pieces
    changes: np.ndarray

    @property
    def nbytes(self) -> int:
        arrays = self.track_bounds, self.moment, self.times, *self.pieces, self.changes
        return self.members.nbytes + sum(array.nbytes for array in arrays)


@dataclass(frozen=True)
class StrangerSum:
    """One of the sums that make up G, each with its `sign`. Its `rows` point to tracks."""

    layout: Layout
    rows: NodeRows
    sign: float

    def at(self, class_weights: np.ndarray, table: np.ndarray, params: np.ndarray, shift: float) -> "Summed":
        """Sum for the classes' weights and lasting terms, and for the coefficients of the moving terms."""
        layout, n_lasting = self.layout, table.shape[1]
        member_weights = class_weights[layout.members.index] * np.exp(layout.members.offset)
        totals, *moments = layout.members.sums(member_weights, layout.track_bounds, table)
        inverse = np.divide(1, totals, out=np.zeros(len(totals)), where=totals > 1e-300)
        means = np.ascontiguousarray((np.reshape(moments, (n_lasting, len(totals))) * inverse).T)
        weights = self.rows.weights(totals, params, shift)
        sums = np.zeros((1 + n_lasting + len(params), len(layout.times)))
        errors = np.zeros((2, len(layout.times)))
        scales = 1 / np.maximum(self.rows.highest - self.rows.lowest, 1e-300)
        where = layout.pieces, layout.changes, layout.times
        work = np.empty((len(sums) + 1, kernels.POINTS))
        kernels.sum_forward(*where, weights, means, self.rows.terms, scales, sums, errors, work)
        errors[1] += kernels.ROUNDING * np.abs(sums[0])
        shares = member_weights * np.repeat(inverse, np.diff(layout.track_bounds))
        return Summed(self, self.sign * sums[:, layout.moment], errors[:, layout.moment], weights, shares)


@dataclass(frozen=True)
class Summed:
    """A `StrangerSum` at some coefficients.

    Attributes
    ----------
    sums : ndarray
        The sum of the weights, and of the weighted lasting and moving terms, by choices.
    errors : ndarray
        Bounds on their errors of interpolation and of rounding, by choices.
    """

    source: StrangerSum
    sums: np.ndarray
    errors: np.ndarray
    row_weights: np.ndarray
    member_shares: np.ndarray

    def second_moments(self, factors: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
        """Return `NodeRows.sums_by_entry` for the classes, and `NodeRows.products`, over all choices.

        Each choice weighs its nodes by its factor.
        """
        layout = self.source.layout
        by_moment = self.source.sign * np.bincount(layout.moment, factors, len(layout.times))
        mass, work = np.empty(len(self.row_weights)), np.zeros((2, kernels.POINTS))
        kernels.spread_backward(layout.pieces, layout.changes, layout.times, by_moment, mass, work)
        mass *= self.row_weights
        rows, n_tracks = self.source.rows, len(layout.track_bounds) - 1
        by_track = [
            np.bincount(layout.pieces.track, own, n_tracks) for own in rows.sums(mass, layout.pieces.rows)
        ]
        by_member = np.repeat(by_track, np.diff(layout.track_bounds), axis=1) * self.member_shares
        return np.array(
            [np.bincount(layout.members.index, own, n_classes) for own in by_member]
        ), rows.products(mass)


class StrangerPlanner:
    """Lays out the sums of G for some choices, whose nodes are in `classes`."""

    def __init__(self, split: Split, choices: Choices, classes: Classes, is_offered: np.ndarray) -> None:
        self.split, self.choices, self.classes = split, choices, classes
        self._elapsed = split.namespace.history.timeline.elapsed(choices.ticks)
        # Boxes count from a round time just before the first choice, so that the widest holds all of them.
        span = max(float(np.ptp(self._elapsed)), split.namespace.history.timeline.shortest)
        step = 2.0 ** np.floor(np.log2(span / 16))
        self._start = np.floor(self._elapsed.min() / step) * step if np.ptp(self._elapsed) else 0.0
        self._widest = 2 * (span + step)
        self._contexts = split.contexts(choices)
        changing = np.empty((3, 2 * len(classes.changes[1])), np.int64)
        unchanged = np.zeros(len(is_offered))
        nodes = classes.first.copy(), np.zeros(len(classes.first), np.int32)
        found = kernels.list_stretches(*nodes, *classes.changes, changing, unchanged)
        steady = np.flatnonzero(unchanged)
        throughout = [steady, np.zeros_like(steady), np.full(len(steady), len(choices))]
        spans, counts = (
            np.hstack([throughout, changing[:, :found]]),
            np.append(unchanged[steady], np.ones(found)),
        )
        kept = is_offered[spans[0]]
        self._spans, self._counts = spans[:, kept], counts[kept]

    def sums(self, center: np.ndarray, margin: float) -> list[StrangerSum]:
        """Make the sums, with the moving terms less `center`, and boxes `margin` times narrower than usual."""
        sums = []
        for shared in _subsets(self.split.same_keys):
            layout, track_class, moment_choice = self._layout(shared, margin)
            for ones in _subsets(shared):
                rows = self._rows(layout, track_class, moment_choice, ones, center)
                sums.append(StrangerSum(layout, rows, (-1.0) ** (len(shared) - len(ones))))
        return sums

    def _teams(self, keys: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Number the classes, and the choices' senders, by the attributes behind some ``same()`` variables."""
        n_classes, columns = len(self.classes.is_open), []
        for key in keys:
            reading = self.split.namespace.readings[key]
            own, sender = reading.inputs
            assert isinstance(own, NodeVariable) and isinstance(sender, EventVariable)
            assert reading.group_of_sender is not None
            values = np.append(self.classes.states[own][0], reading.group_of_sender(sender.of(self.choices)))
            columns.append(values + 0.0)  # which makes -0.0 equal to 0.0 in every bit
        teams = number_distinct(columns, n_classes + len(self.choices))[0].astype(np.int64)
        if columns:  # a node without a value is in no team
            teams[:n_classes][np.isnan(np.sum(columns, axis=0)[:n_classes])] = -1
        return teams[:n_classes], teams[n_classes:]

    def _layout(self, same_keys: tuple[str, ...], margin: float) -> tuple[Layout, np.ndarray, np.ndarray]:
        """Lay out the sums within teams. Also return a class of each track, and a choice of each moment."""
        n, n_contexts = len(self.choices), int(self._contexts.max()) + 1
        class_team, choice_team = self._teams(same_keys)
        groups, group = np.unique(choice_team * n_contexts + self._contexts, return_inverse=True)
        order = np.argsort(group, kind="stable")
        is_new = np.append(True, (np.diff(group[order]) != 0) | (np.diff(self.choices.ticks[order]) != 0))
        moment, moment_choice = np.empty(n, np.int64), order[is_new]
        moment[order] = np.cumsum(is_new) - 1

        is_needed = np.isin(class_team[self._spans[0]], choice_team)
        (kind, first, end), counts = self._spans[:, is_needed], self._counts[is_needed]
        states = [part for one in self.split.track_variables for part in self.classes.states[one]]
        track, firsts = number_distinct(
            [*(part[kind] for part in [*states, class_team]), first, end], len(kind)
        )
        by_track = np.argsort(track, kind="stable")
        members = NodeRows.lasting_only(kind[by_track].astype(np.int32), np.log(counts[by_track]))
        track_bounds = np.append(0, np.cumsum(np.bincount(track, minlength=len(firsts))))

        # A track has a stretch in each context of its team.
        low, high = (
            np.searchsorted(groups, (class_team[kind[firsts]] + step) * n_contexts) for step in (0, 1)
        )
        own_group = ranges(low, high - low)[1]
        own_track = np.repeat(np.arange(len(firsts)), high - low)
        places = group[moment_choice] * (n + 1) + moment_choice
        edges = (
            np.searchsorted(places, own_group * (n + 1) + edge[firsts][own_track]) for edge in (first, end)
        )
        stretches = Stretches(own_track, next(edges), next(edges), *self._singularities(kind[firsts]))
        times = self._elapsed[moment_choice] - self._start
        pieces = _cut(stretches, times, self._start, self._widest, margin)
        layout = Layout(members, track_bounds, moment, times, pieces, _changes(pieces))
        return layout, kind[firsts], moment_choice

    def _singularities(self, track_class: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        drifting = [one for one in self.split.moving_variables if one.drifts_for_strangers]
        singular, least_width = np.empty((len(drifting), len(track_class))), np.empty(len(drifting))
        for number, variable in enumerate(drifting):
            if isinstance(variable, NodeVariable):
                state = [part[track_class] for part in self.classes.states[variable]]
                singular[number], least_width[number] = variable.singularity(state)
            else:  # the recency of a pair that never met counts from the origin
                singular[number], least_width[number] = self.split.namespace.history.timeline.never, 0
        return singular - self._start, least_width

    def _rows(
        self,
        layout: Layout,
        track_class: np.ndarray,
        moment_choice: np.ndarray,
        ones: tuple[str, ...],
        center: np.ndarray,
    ) -> NodeRows:
        """Evaluate the moving terms, with the ``same()`` variables in `ones` 1 and the others 0."""
        split, pieces = self.split, layout.pieces
        lengths, elapsed = np.diff(pieces.rows), np.empty(pieces.rows[-1])
        kernels.time_rows(pieces, layout.times, elapsed)
        elapsed += self._start
        pairs = {
            one: one.of_strangers(elapsed) for one in split.moving_variables if isinstance(one, PairVariable)
        }
        columns = LogColumns(
            split.namespace,
            self.choices,
            self.classes.states,
            np.repeat(track_class[pieces.track], lengths),
            pairs,
            None,
            np.repeat(moment_choice[pieces.first], lengths),
            elapsed,
            {key: float(key in ones) for key in split.same_keys},
        )
        return NodeRows.evaluate(split.moving, columns, np.repeat(pieces.track, lengths), center)


def _subsets(keys: list[str] | tuple[str, ...]) -> list[tuple[str, ...]]:
    return [subset for size in range(len(keys) + 1) for subset in itertools.combinations(keys, size)]


def _cut(stretches: Stretches, times: np.ndarray, start: float, widest: float, margin: float) -> Pieces:
    room = 8 * len(stretches.track)
    while True:
        track, first, end, level = np.empty((4, room), np.int32)
        found = kernels.cut_pieces(stretches, times, start, widest, margin, track, first, end, level)
        if found <= room:
            break
        room = found
    order = _in_order(level[:found], first[:found])  # as they are visited
    lengths = np.where(level[order] == DIRECT, end[order] - first[order], kernels.POINTS)
    return Pieces(track[order], first[order], end[order], level[order], np.append(0, np.cumsum(lengths)))


def _in_order(levels: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Order by level and then by moment, keeping ties as they are."""
    places = (levels.astype(np.int64) - DIRECT) * (int(moments.max(initial=0)) + 1) + moments
    # One sort of plain numbers is several times quicker than sorting by keys.
    return np.sort(places * len(places) + np.arange(len(places))) % max(len(places), 1)


def _changes(pieces: Pieces) -> np.ndarray:
    """Sort the beginnings and ends of the pieces in boxes by level and moment, with ends first."""
    boxed = np.flatnonzero(pieces.level != DIRECT)
    changes = np.concatenate([2 * boxed + 1, 2 * boxed])
    return changes[
        _in_order(np.tile(pieces.level[boxed], 2), np.append(pieces.end[boxed], pieces.first[boxed]))
    ]
