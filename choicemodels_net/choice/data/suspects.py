"""The few alternatives to which some term gives its highest utilities, which a random audit would hardly meet.

They are found from the attributes themselves, without any draws:

- A term that reads both the candidate and the choice is evaluated on their distinct values. Where its arithmetic shows
  that it peaks at their extremes, those are enough. Otherwise it is evaluated on all pairs of them.
- A term that reads a layer, an attribute that changes or a weighted count is evaluated just after each of their rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...base.aliases import Column
from ...base.threads import map_blocks
from ...events.columns import GivenColumns, LogColumns
from ...events.namespace import LogNamespace
from ...events.variables import (
    AtSender,
    Choices,
    EventVariable,
    NodeGauge,
    NodeVariable,
    PairGauge,
    PairVariable,
    Query,
    Variable,
)
from ...formula.expression import Columns, Expression
from ..mode import BoundMode, keys_of
from .peaks import Peaks, is_indicator, peaks_of

_PEAKS, _NODES_OF_A_PEAK, _CHOICES_OF_A_PEAK = 12, 2, 3  # that are audited for each term
_PROBES = 5  # values of one side, at which the extremes of the other are sought
_AT_ONCE = 100_000  # pairs
_FEW_PAIRS, _PAIRS_OF_THE_ALIKE, _MOST_PAIRS = 20_000, 1e9, 2e11


class Suspects(NamedTuple):
    """Alternatives: the position of a choice, the pair, and the number of such choices that it stands for."""

    positions: np.ndarray
    senders: np.ndarray
    nodes: np.ndarray
    stands_for: np.ndarray


class _Term(NamedTuple):
    """A part of the utility. Its values are `bounded` if they are 0 or 1 times a coefficient of their own."""

    expressions: list[Expression]
    bounded: list[bool]
    utilities: Callable[[Columns], np.ndarray]


class _Side(NamedTuple):
    """The distinct values of one side's variables, and the kind of each member."""

    values: dict[Variable, Column]
    kinds: np.ndarray
    firsts: np.ndarray
    sole_node: np.ndarray  # of each kind, or NaN if it has several

    @classmethod
    def of(cls, values: dict[Variable, Column], nodes: np.ndarray) -> "_Side":
        kinds = np.zeros(len(nodes), np.int64)
        for own in values.values():
            codes = pd.factorize(own, use_na_sentinel=False)[0]
            kinds = pd.factorize(kinds * (codes.max() + 1) + codes)[0]
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(kinds), prepend=-1))
        are_several = np.bincount(kinds, nodes != nodes[firsts][kinds]) > 0
        distinct = {variable: own[firsts] for variable, own in values.items()}
        return cls(distinct, kinds, firsts, np.where(are_several, np.nan, nodes[firsts]))

    def extremes(self) -> np.ndarray:
        """Find the kinds with the least and the greatest value of each number."""
        numbers = [
            own for own in self.values.values() if isinstance(own, np.ndarray) and own.dtype.kind in "iuf"
        ]
        return np.array([_highest(sign * own, 1)[0] for own in numbers for sign in (1.0, -1.0)], np.int64)


def _spread(size: int, n: int) -> np.ndarray:
    return np.unique(np.linspace(0, size - 1, n).round().astype(np.int64))


def _highest(values: np.ndarray, n: int) -> np.ndarray:
    """Find the places of the `n` highest values in the last axis, of which NaN is none."""
    n = min(n, values.shape[-1])
    return np.argpartition(-values, n - 1, axis=-1)[..., :n]


def _terms(mode: BoundMode, params: np.ndarray) -> Iterator[_Term]:
    first = 0
    for piece in mode.design.pieces:
        own = np.arange(first, first := first + len(piece.names))
        factors = [mode.design.factors[number] for number, _ in piece.part]

        def utilities(columns: Columns, own: np.ndarray = own) -> np.ndarray:
            return mode.design.only(own).matrix(columns, check=False).utilities(params[own])

        # A test that weighs much has shown that in the chosen nodes.
        bounded = [factor.is_categorical or is_indicator(factor.expression) for factor in factors]
        yield _Term([factor.expression for factor in factors], bounded, utilities)
    if mode.offset is not None:
        yield _Term([mode.offset], [False], mode.offset.numbers)


@dataclass
class Search:
    """Looks for suspects among one mode's `choices`, which are in the order of time."""

    namespace: LogNamespace
    mode: BoundMode
    choices: Choices
    n_jobs: int | None

    def suspects(self, params: np.ndarray) -> Suspects | None:
        """Return those of all terms, if there are any."""
        found: list[Suspects] = []
        for term in _terms(self.mode, params):
            keys = keys_of(term.expressions)
            variables = self.namespace.inputs(keys)
            reads_choice = any(isinstance(one, EventVariable) for one in variables)
            if reads_choice and any(isinstance(one, NodeVariable) for one in variables):
                found += self._across(term, variables)
            for variable in self._with_rows_of_their_own(keys):
                found += self._after_rows(term, variable)
        if not found:
            return None
        every = Suspects(*map(np.concatenate, zip(*found, strict=True)))
        distinct = np.unique(np.array(every[:3]), axis=1, return_index=True)[1]
        return Suspects(*(own[distinct] for own in every))

    @property
    def _is_of_pairs(self) -> bool:
        return self.namespace.risk_set.is_of_pairs

    def _some_of(self, positions: np.ndarray, node: int, sender: int | None = None) -> Suspects:
        """Let a few of the choices at some `positions` stand for all of them."""
        some = positions[_spread(len(positions), _CHOICES_OF_A_PEAK)]
        senders = self.choices.senders[some] if sender is None else np.full(len(some), sender)
        return Suspects(
            some, senders, np.full(len(some), node), np.full(len(some), len(positions) / len(some))
        )

    def _nodes(self, is_sender: bool) -> np.ndarray:
        history = self.namespace.history
        everyone = np.arange(history.n_nodes, dtype=np.int32)
        if (
            history.is_sender is None
            or "sender" in self.namespace.risk_set.open_ends
            and not self._is_of_pairs
        ):
            return everyone
        return everyone[history.is_sender == is_sender]

    def _states(self, variables: list[Variable]) -> tuple[np.ndarray, dict[Variable, Column]]:
        """List the candidates as they are at the end, and after each change of an attribute."""
        nodes = self._nodes(is_sender=False)
        positions = np.full(len(nodes), len(self.choices) - 1)
        for variable in variables:
            if isinstance(variable, NodeGauge) and variable in self.namespace.incomplete:
                owners, ticks = _rows_of(variable)
                following = np.searchsorted(self.choices.ticks[:-1], ticks, side="right")
                nodes, positions = np.append(nodes, owners), np.append(positions, following)
        order = np.argsort(positions, kind="stable")
        moments, starts = np.unique(positions[order], return_index=True)
        query = Query(self.choices.take(moments), np.append(starts, len(nodes)), nodes[order])
        elapsed = query.spread(self.namespace.history.timeline.elapsed(query.choices.ticks))
        values: dict[Variable, Column] = {}
        for one in variables:
            if isinstance(one, NodeVariable):
                values[one] = one.value(one.state(query), lambda: elapsed)
            elif isinstance(one, PairVariable):
                values[one] = one.of_strangers(elapsed)
        return query.nodes, values

    def _across(self, term: _Term, variables: list[Variable]) -> Iterator[Suspects]:
        """Find where a term of both sides is furthest above its usual value in the same choice."""
        turns = self.choices
        if self._is_of_pairs:  # anyone may send
            senders = self._nodes(is_sender=True)
            turns = turns.take(np.arange(len(senders)) * len(turns) // len(senders)).but(senders=senders)
        nodes, states = self._states(variables)
        rows = _Side.of(
            {one: one.of(turns) for one in variables if isinstance(one, EventVariable)}, turns.senders
        )
        columns = _Side.of(states, nodes)

        def table(some: np.ndarray, others: np.ndarray) -> np.ndarray:
            values = {one: own[some].repeat(len(others)) for one, own in rows.values.items()}
            values |= {one: np.tile(own[others], len(some)) for one, own in columns.values.items()}
            with np.errstate(all="ignore"):
                utilities = term.utilities(GivenColumns(self.namespace, values, len(some) * len(others)))
            is_own = rows.sole_node[some, None] == columns.sole_node[others]
            return np.where(is_own, np.nan, utilities.reshape(is_own.shape))

        all_rows, others = np.arange(len(rows.firsts)), np.arange(len(columns.firsts))
        usual = _spread(len(others), _PROBES)
        if not self._needs_all_pairs(term, rows, columns):
            probed = table(np.append(_spread(len(all_rows), _PROBES), rows.extremes()), others)
            with np.errstate(invalid="ignore"):  # a difference leaves out what is the same in all choices
                probed = np.vstack([probed, probed[:1] - probed[_PROBES // 2 :][:1]])
            ends = [_highest(sign * probed, _NODES_OF_A_PEAK).ravel() for sign in (1, -1)]
            others = np.unique(np.concatenate([*ends, columns.extremes()]))
        others = np.append(usual, others)

        def excess(some: np.ndarray) -> np.ndarray:
            utilities = table(some, others)
            typical = np.sort(utilities[:, : len(usual)], axis=1)[:, (len(usual) - 1) // 2]
            with np.errstate(invalid="ignore"):
                return np.fmax.reduce(utilities, axis=1) - typical

        parts = np.array_split(all_rows, min(-(-len(all_rows) * len(others) // _AT_ONCE), len(all_rows)))
        excesses = np.concatenate(list(map_blocks(excess, parts, self.n_jobs, "Checking the terms")))
        for row in _highest(excesses, _PEAKS):
            members, distinct = np.flatnonzero(rows.kinds == row), np.unique(others)
            for column in distinct[_highest(table(np.array([row]), distinct)[0], _NODES_OF_A_PEAK)]:
                alike = nodes[columns.kinds == column]
                node = alike[-1] if alike[0] == turns.senders[members[0]] else alike[0]
                if not len(facing := members[turns.senders[members] != node]):
                    continue
                if not self._is_of_pairs:
                    yield self._some_of(facing, node)
                    continue
                found = self._some_of(np.arange(len(self.choices)), node)
                senders = turns.senders[
                    np.resize(facing[_spread(len(facing), _CHOICES_OF_A_PEAK)], len(found.nodes))
                ]
                yield found._replace(senders=senders, stands_for=found.stands_for * len(facing))

    def _needs_all_pairs(self, term: _Term, rows: _Side, columns: _Side) -> bool:
        n_pairs, readings = len(rows.firsts) * len(columns.firsts), self.namespace.readings
        if n_pairs <= _FEW_PAIRS:
            return True
        values = rows.values | columns.values

        def is_size(key: str) -> bool:
            own = np.asarray(readings[key].function(*(values[one] for one in readings[key].inputs)))
            return own.dtype.kind in "biuf" and not (own < 0).any()

        # What the events themselves make has no one value for a node, and the proposals follow it.
        open_ended = [
            expression
            for expression, is_bounded in zip(term.expressions, term.bounded, strict=True)
            if not is_bounded
            and any(
                readings[key].is_given and readings[key].inputs[0] in columns.values
                for key in expression.keys
            )
        ]
        peaks = {peaks_of(one, self.namespace, is_size): one.text for one in open_ended}
        if Peaks.ANYWHERE in peaks and n_pairs > _MOST_PAIRS:
            raise ValueError(
                f"{peaks[Peaks.ANYWHERE]!r} may be huge for a few pairs that no sample finds, and checking all "
                f"{n_pairs:.0e} pairs of its values would take hours. Round the attributes that it reads, fit fewer "
                "choices with log.sample(), or go ahead with sampling='exact'."
            )
        # A drawn pair seldom has the one sender for whom a like node weighs much.
        is_unproposed = (
            Peaks.AMONG_THE_ALIKE in peaks and self._is_of_pairs and n_pairs <= _PAIRS_OF_THE_ALIKE
        )
        return Peaks.ANYWHERE in peaks or is_unproposed

    def _with_rows_of_their_own(self, keys: list[str]) -> list[NodeGauge | PairGauge | AtSender]:
        """List the variables to which a single row of the user's can give any value."""
        readings = [self.namespace.readings[key] for key in self.namespace.with_parts(keys)]
        variables = [
            variable
            for reading in readings
            if (reading.is_given if reading.feature is None else reading.feature.scope.weight is not None)
            for variable in reading.inputs
        ]
        return [
            one
            for one in dict.fromkeys(variables)
            if isinstance(one, NodeGauge | PairGauge)
            or (self._is_of_pairs and isinstance(one, AtSender) and isinstance(one.variable, NodeGauge))
        ]

    def _after_rows(self, term: _Term, variable: NodeGauge | PairGauge | AtSender) -> Iterator[Suspects]:
        """Find the rows after which a term is highest, in the first choice that offers their node or pair."""
        choices, senders = self.choices, None
        own = variable.variable if isinstance(variable, AtSender) else variable
        if isinstance(own, PairGauge):
            ends = own.stream.senders, own.stream.receivers
            (senders, nodes), ticks = ends if own.side == "out" else ends[::-1], own.stream.ticks
            keys = senders.astype(np.int64) * own.stream.n_nodes + nodes
        else:
            assert isinstance(own, NodeGauge)
            nodes, ticks = _rows_of(own)
            keys = nodes
        # A row holds from the next choice until the next row of its node or pair.
        begin = np.searchsorted(choices.ticks, ticks, side="right")
        end = pd.Series(begin).groupby(keys).shift(-1, fill_value=len(choices)).to_numpy()
        order = np.arange(len(choices))
        if senders is not None and not self._is_of_pairs:  # and only for its own sender
            line = choices.senders.astype(np.int64) * len(choices) + order
            order = np.argsort(line)
            begin, end = np.searchsorted(line[order], senders.astype(np.int64) * len(choices) + [begin, end])
        rows = np.flatnonzero(begin < end)
        if not len(rows):
            return
        turns, nodes = choices.take(order[begin[rows]]), nodes[rows]
        if isinstance(variable, AtSender):
            turns, nodes = turns.but(senders=nodes), turns.chosen
        elif senders is not None:
            turns = turns.but(senders=senders[rows])

        def utilities(some: np.ndarray) -> np.ndarray:
            query = Query.one_each(turns.take(some), nodes[some])
            with np.errstate(all="ignore"):
                return term.utilities(LogColumns.read(self.namespace, keys_of(term.expressions), query))

        parts = np.array_split(turns.by_sender(), -(-len(rows) // _AT_ONCE))
        values = np.empty(len(rows))
        values[np.concatenate(parts)] = np.concatenate(list(map_blocks(utilities, parts, self.n_jobs)))
        for peak in _highest(values, _PEAKS * _NODES_OF_A_PEAK):
            positions = order[begin[rows[peak]] : end[rows[peak]]]
            if isinstance(variable, AtSender):
                yield self._with_anyone(self._some_of(positions, -1, turns.senders[peak]), is_sender=False)
            elif self._is_of_pairs and senders is None:
                yield self._with_anyone(self._some_of(positions, nodes[peak]), is_sender=True)
            else:
                yield self._some_of(
                    positions, nodes[peak], turns.senders[peak] if self._is_of_pairs else None
                )

    def _with_anyone(self, suspects: Suspects, is_sender: bool) -> Suspects:
        """Let random nodes at one end of some pairs stand for all nodes."""
        nodes = self._nodes(is_sender)
        drawn = np.random.default_rng(suspects.positions).choice(nodes, len(suspects.positions))
        suspects = suspects._replace(stands_for=suspects.stands_for * len(nodes))
        return suspects._replace(senders=drawn) if is_sender else suspects._replace(nodes=drawn)


def _rows_of(variable: NodeGauge) -> tuple[np.ndarray, np.ndarray]:
    """List the node and the time of each row of a gauge, by node and then by time."""
    ptr, when = variable.gauge.lists
    return np.repeat(np.arange(len(ptr) - 1, dtype=np.int32), np.diff(ptr)), variable.gauge.stream.ticks[when]
