"""The moments at which a rate model reads its rates, and the length of time that each stands for.

The period is cut wherever a term can jump. If nothing drifts, one moment in each interval gives the exact integral.
Recencies and half-lives change fastest just after an event, so they are integrated by Gauss's rule in the log of the
time since then, and a fit checks that against a finer rule. On rounded times the integral is a sum over steps, which
has the same cuts and rules of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ...base.aliases import Column
from ...events.columns import GivenColumns, LogColumns
from ...events.history import History
from ...events.stream import ranges
from ...events.variables import Choices, Query, Variable
from ...formula.expression import Expression
from ...formula.factors import Factor
from ..mode import BoundMode
from .namespace import RateNamespace
from .rounding import Grid
from .step_rules import step_rules

_PANEL = 4.0  # the longest stretch, in the log of time, that one rule covers
_LONGEST = np.array([0.001, 0.03, 0.2, 0.6, 1.2, 2.2])  # the stretches that 1, 2, ... points are enough for
_FADED = 40  # half-lives, after which nothing is left
_GRID, _MOST_GRID = 50_000, 2_000_000  # times at which terms of the time are looked at for jumps
_QUARTER_HOUR = 900.0  # on which all days and hours of all time zones begin
_TOWARDS_POLE = np.geomspace(1e-30, 1, 1400)  # shares of the period
_PROBES, _HALVINGS = 6, 60


class Moments(NamedTuple):
    """Times in order, the interval of each, and its exposure in the unit of the rates."""

    ticks: np.ndarray
    interval: np.ndarray
    exposure: np.ndarray


@dataclass(frozen=True)
class Intervals:
    """The stretches between `edges`, on each of which all terms are smooth.

    Attributes
    ----------
    since : ndarray or None
        For each, the time from which its terms drift. None if nothing does.
    """

    edges: np.ndarray
    since: np.ndarray | None
    unit: float

    def drifting(self) -> "Intervals":
        """Return the same intervals as if their terms might drift, which gives each several moments."""
        return (
            self
            if self.since is not None
            else replace(self, since=self.edges[:-1] - 10 * np.diff(self.edges))
        )

    def moments(self, fineness: int = 1, some: np.ndarray | None = None, is_rough: bool = False) -> Moments:
        """Place the moments of all or `some` intervals, in panels `fineness` times narrower than usual."""
        some = np.arange(len(self.edges) - 1) if some is None else some
        begin, end = self.edges[some], self.edges[some + 1]
        if self.since is None:
            return Moments((begin + end) / 2, some, (end - begin) * self.unit)
        age = begin - self.since[some]
        length = np.log1p((end - begin) / age)
        n_panels = np.ceil(length / _PANEL).clip(1).astype(np.int64) * fineness
        n_points = _points_for(length * fineness / n_panels, is_rough)
        own, place = (
            np.repeat(np.arange(len(some)), n_panels * n_points),
            ranges(0 * some, n_panels * n_points)[1],
        )
        panel, point = np.divmod(place, n_points[own])
        nodes, weights = (table[n_points[own], point] for table in _gauss_rules())
        width = (length / n_panels)[own]
        passed = age[own] * np.expm1((panel + nodes) * width)
        exposure = weights * (age[own] + passed)
        exposure *= ((end - begin) / np.bincount(own, exposure))[own]  # so that a constant rate is exact
        inside = np.clip(
            begin[own] + passed, np.nextafter(begin, np.inf)[own], np.nextafter(end, -np.inf)[own]
        )
        return Moments(inside, some[own], exposure * self.unit)


@dataclass(frozen=True)
class StepIntervals(Intervals):
    """The same for rounded times. Each has `n_steps` equal steps, with the rates of their ends throughout."""

    n_steps: np.ndarray

    def moments(self, fineness: int = 1, some: np.ndarray | None = None, is_rough: bool = False) -> Moments:
        some = np.arange(len(self.edges) - 1) if some is None else some
        begin, end, n_steps = self.edges[some], self.edges[some + 1], self.n_steps[some]
        step = (end - begin) / n_steps
        if self.since is None:
            return Moments(end - n_steps // 2 * step, some, (end - begin) * self.unit)
        age = (begin - self.since[some]) / step + 1  # of the first step, in steps
        length = np.log1p(n_steps / age)
        n_panels = np.ceil(length / _PANEL).clip(1).astype(np.int64) * fineness
        own, panel = np.repeat(np.arange(len(some)), n_panels), ranges(0 * some, n_panels)[1]
        first, stop = (
            np.round(age[own] * np.expm1((panel + side) * (length / n_panels)[own])) for side in (0, 1)
        )
        sizes = stop - first
        n_points = np.minimum(_points_for(length * fineness / n_panels, is_rough)[own], sizes).astype(
            np.int64
        )
        starts, numbers = ranges(0 * n_points, n_points)
        places, weights = numbers.astype(float), np.ones(len(numbers))
        for n in np.unique(n_points[n_points < sizes]):
            ruled = np.flatnonzero((n_points == n) & (n < sizes))
            points = starts[ruled, None] + np.arange(n)
            places[points], weights[points] = step_rules((age[own] + first)[ruled], sizes[ruled], n)
        own, places = np.repeat(own, n_points), places + np.repeat(first, n_points)
        ticks = end[own] - (n_steps[own] - 1 - places) * step[own]
        return Moments(ticks, some[own], weights * step[own] * self.unit)


def _points_for(length: np.ndarray, is_rough: bool) -> np.ndarray:
    """Tell how many points suit panels of some `length` in the log of time."""
    n_points = 1 + np.searchsorted(_LONGEST, length)
    return (n_points + 1) // 2 if is_rough else n_points


@cache
def _gauss_rules() -> tuple[np.ndarray, np.ndarray]:
    """Tabulate the nodes and the weights on [0, 1], by the number of points."""
    nodes, weights = np.zeros((2, len(_LONGEST) + 2, len(_LONGEST) + 1))
    for n in range(1, len(nodes)):
        own_nodes, own_weights = np.polynomial.legendre.leggauss(n)
        nodes[n, :n], weights[n, :n] = (own_nodes + 1) / 2, own_weights / 2
    return nodes, weights


def given_cuts(
    namespace: RateNamespace, mode: BoundMode, period: tuple[float, float], events: Choices, grid: Grid | None
) -> tuple[np.ndarray, float]:
    """List the times of the jumps that no event causes. Also return a time in which no term of the time drifts much."""
    jumps, pace = _changes_with_time(namespace, mode, period, events, grid)
    return np.concatenate([jumps, *scheduled_changes(namespace.history)]), pace


def cut_period(
    namespace: RateNamespace, mode: BoundMode, period: tuple[float, float], events: Choices, grid: Grid | None
) -> Intervals:
    """Cut the `period` wherever the risk set or a term of the `mode` can jump. Times may be rounded to a `grid`."""
    history, keys = namespace.history, namespace.with_parts(mode.request(exact=True).keys)
    if grid is not None and grid.is_coarse:
        edges = grid.times(np.arange(grid.n_steps + 1))
        return StepIntervals(edges, None, history.clock.unit, np.ones(grid.n_steps))
    scopes, times = namespace.scopes(keys), np.unique(history.events.ticks.astype(float))
    cuts = [np.array(period), times]
    cuts += [times + window for window in {scope.window for scope in scopes} if window is not None]
    jumps, pace = given_cuts(namespace, mode, period, events, grid)
    if pace < np.inf:
        cuts.append(np.arange(*period, pace if grid is None else max(pace, grid.step)))
    for half_life in {scope.half_life for scope in scopes if scope.half_life is not None}:
        n_steps = np.minimum(np.diff(times, append=max(period[1], times[-1])) / half_life, _FADED) // 2
        steps = ranges(np.ones(len(times), np.int64), n_steps.astype(np.int64))[1]
        cuts.append(np.repeat(times, n_steps.astype(np.int64)) + 2 * half_life * steps)
        pace = min(pace, half_life / 2)
    has_recency = namespace.has_recency
    if has_recency:  # where there was no event yet, it counts from the origin
        times = np.union1d(times, float(history.origin) + history.timeline.never)
        cuts += [times, times + namespace.shortest_gap]

    def since(begin: np.ndarray, first_read: np.ndarray) -> np.ndarray | None:
        """Find the time from which the terms drift, for intervals whose rates count from `first_read` on."""
        earliest = begin - min(pace, 1e3 * (period[1] - period[0]))
        if not has_recency:
            return earliest if pace < np.inf else None
        # A recency is constant for the shortest gap, and fades after that.
        faded = np.searchsorted(times + namespace.shortest_gap, first_read, side="right")
        return np.maximum(earliest, np.append(-np.inf, times)[faded])

    if grid is None:
        edges = np.unique(np.concatenate([*cuts, jumps]))
        edges = edges[(edges >= period[0]) & (edges <= period[1])]
        return Intervals(edges, since(edges[:-1], edges[:-1]), history.clock.unit)
    numbers = np.unique(np.concatenate([grid.numbers, *map(grid.last_until, cuts), grid.around(jumps)]))
    edges = grid.times(numbers)
    drifts_since = since(edges[:-1], grid.times(numbers[:-1] + 1))
    return StepIntervals(edges, drifts_since, history.clock.unit, np.diff(numbers))


def scheduled_changes(history: History) -> list[np.ndarray]:
    """List the times of all rows of attributes and layers, and of all entries and exits."""
    found = [table.ticks for table in (history.attributes, history.sender_attributes) if table is not None]
    found += [layer.rows.ticks for layer in history.layers.values()]
    if history.presence is not None:
        enter, leave, _, *absences = history.presence.arrays
        found += [enter, leave, *absences]
    return [np.unique(ticks).astype(float) for ticks in found if ticks is not None]


def _changes_with_time(
    namespace: RateNamespace,
    mode: BoundMode,
    period: tuple[float, float],
    events: Choices,
    steps: Grid | None,
) -> tuple[np.ndarray, float]:
    """Find where expressions of the time itself jump, and a length of time in which none drifts much."""
    clock, probes = namespace.history.clock, events.take(slice(None, None, -(-len(events) // _PROBES)))
    step = (period[1] - period[0]) / _GRID
    if not clock.is_numeric:
        step = max(min(step, _QUARTER_HOUR / clock.unit), step * _GRID / _MOST_GRID)
    grid, jumps, pace = np.append(np.arange(*period, step), period[1]), [np.empty(0)], np.inf
    timed = [expression for expression in mode.all_expressions if namespace.time_key in expression.keys]
    # A term such as ``event.time % 7 == 0`` shows only on the steps, and the rules read between them.
    sees_all_steps = False
    if timed and steps is not None and 2 * steps.n_steps <= _MOST_GRID:
        grid, step, sees_all_steps = steps.times(np.arange(1, steps.n_steps + 0.5, 0.5)), steps.step / 2, True
    for expression in timed:
        columns = LogColumns.read(namespace, expression.keys, Query.one_each(probes, probes.chosen))
        factor = next((one for one in mode.design.factors if one.expression is expression), None)
        for probe in range(len(probes) if len(expression.keys) > 1 else 1):
            held = {one: columns.by_row(one)[probe : probe + 1] for one in namespace.inputs(expression.keys)}
            values = partial(_at_times, namespace, expression, factor, held)
            on_grid = values(grid)
            if not np.isfinite(
                on_grid[:, 0].astype(float)
            ).all():  # as log(time) from 0, which changes ever faster
                jumps.append(period[0] + (period[1] - period[0]) * _TOWARDS_POLE)
                on_grid = np.column_stack([on_grid[:, 1], on_grid[:, 1:]])
            changes = np.abs(np.diff(on_grid.astype(float)))
            if changes.any(axis=0).mean() > 0.5:
                scales = np.maximum(np.ptp(on_grid, axis=1), 1e-300)[:, None]
                pace = min(pace, step / np.quantile((changes / scales).max(axis=0), 0.99) / 4)
            elif sees_all_steps:
                jumps.append(grid[1:][changes.any(axis=0)])
            else:
                jumps.append(_locate_jumps(values, grid, on_grid))
    return np.concatenate(jumps), pace


def _at_times(
    namespace: RateNamespace,
    expression: Expression,
    factor: Factor | None,
    held: dict[Variable, Column],
    ticks: np.ndarray,
) -> np.ndarray:
    """Evaluate an expression, or its `factor`, as columns by times, with all else `held` at one value."""
    values = {one: own[np.zeros(len(ticks), np.intp)] for one, own in held.items()}
    given = GivenColumns(namespace, values | {namespace.time: namespace.time.at(ticks)}, len(ticks))
    return np.atleast_2d(expression.numbers(given) if factor is None else factor.values(given).by_row())


def _locate_jumps(
    values: Callable[[np.ndarray], np.ndarray], grid: np.ndarray, on_grid: np.ndarray
) -> np.ndarray:
    """Halve each step of the `grid` over which the `values` change, until it holds no other time."""
    changes = np.flatnonzero((on_grid[:, 1:] != on_grid[:, :-1]).any(axis=0))
    low, high, found = grid[changes], grid[changes + 1], [np.empty(0)]
    at_low, at_high = on_grid[:, changes], on_grid[:, changes + 1]
    for _ in range(_HALVINGS):
        if not len(low) or len(low) > _MOST_GRID:
            break
        middle = (low + high) / 2
        is_found = (middle == low) | (middle == high)
        found.append(high[is_found])
        at_middle = values(middle)
        left, right = (~is_found & (at_middle != edge).any(axis=0) for edge in (at_low, at_high))
        low, high = np.append(low[left], middle[right]), np.append(middle[left], high[right])
        at_low, at_high = (
            np.hstack([at_low[:, left], at_middle[:, right]]),
            np.hstack([at_middle[:, left], at_high[:, right]]),
        )
    return np.concatenate([*found, high])
