"""The three ways in which a log's choices become rows. Each serves some modes, in one walk."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from ..events.columns import LogColumns
from ..events.namespace import LogNamespace
from ..events.variables import Choices, Query
from .adaptive import AdaptiveSampler
from .collapse import Collapser
from .designs import Request, Uniform
from .locality import LocalitySampler, offered_localities
from .locality_kernels import FOF, FRIEND, REST
from .rows import Rows, restrict

ModeRows = list[tuple[Rows, np.ndarray]]  # for each mode, its rows and the choices that it offers anything
_PROBES = 5
_FEW_NODES, _MORE_PROBES, _MOST_PROBES = 4096, 48, 1_000_000


class Walk(Protocol):
    def rows(self, choices: Choices, seeds: np.ndarray) -> ModeRows:
        """Make each mode's rows."""

    def named_rows(self, choices: Choices, seeds: np.ndarray) -> ModeRows:
        """Make the same with one row for each alternative, whose `origin` is its node."""


def union_of_keys(requests: list[Request]) -> list[str]:
    return list(dict.fromkeys(key for request in requests for key in request.keys))


def all_candidates(namespace: LogNamespace, choices: Choices) -> Query:
    """List every alternative of some choices, the chosen one first."""
    history = namespace.history
    nodes = np.arange(history.n_nodes, dtype=np.int32)
    others = (nodes != choices.senders[:, None]) & (nodes != choices.chosen[:, None])
    if (available := namespace.risk_set.candidates) is not None:
        others &= available.holds(nodes, choices.ticks[:, None])
    table = np.column_stack([choices.chosen, np.broadcast_to(nodes, others.shape)])
    kept = np.column_stack([np.ones(len(choices), bool), others])
    return Query(choices, np.append(0, np.cumsum(kept.sum(axis=1))), table[kept])


class ListingWalk:
    """Collapses whole choice sets, and samples from those rows if a design asks. Choices come in time order."""

    def __init__(self, namespace: LogNamespace, requests: list[Request]) -> None:
        self.requests, self.collapser = requests, Collapser(namespace, union_of_keys(requests))

    def rows(self, choices: Choices, seeds: np.ndarray) -> ModeRows:
        is_sampled = any(request.design.is_sample for request in self.requests)
        whole = self.collapser.rows(choices, nameable=is_sampled)
        parts = [restrict(whole, request.where) for request in self.requests]
        return [
            (request.thin(rows, seeds), offered)
            for (rows, offered), request in zip(parts, self.requests, strict=True)
        ]

    def named_rows(self, choices: Choices, seeds: np.ndarray) -> ModeRows:
        named, namespace = [], self.collapser.namespace
        for (rows, offered), request in zip(self.rows(choices, seeds), self.requests, strict=True):
            if not request.design.is_sample:
                query = all_candidates(namespace, choices)
                columns = LogColumns.read(namespace, request.keys, query)
                rows = restrict(
                    Rows(np.arange(len(choices)), query.starts, columns, origin=query.nodes), request.where
                )[0]
            elif len(rows):
                rows = dataclasses.replace(rows, origin=self.collapser.name(choices, rows))
            named.append((rows, offered))
        return named


class LocalityWalk(LocalitySampler):
    """Draws uniform and locality-stratified samples directly."""

    def named_rows(self, choices: Choices, seeds: np.ndarray) -> ModeRows:
        return self.rows(choices, seeds)


@dataclass(frozen=True)
class ModeFinder:
    """Tells which modes offer each chosen node, and which offer anything, without listing neighbourhoods."""

    namespace: LogNamespace
    requests: list[Request]

    @cached_property
    def _keys(self) -> list[str]:
        return list(
            dict.fromkeys(key for request in self.requests if request.where for key in request.where.keys)
        )

    def _inside(self, query: Query) -> np.ndarray:
        columns = LogColumns.read(self.namespace, self._keys, query)
        everywhere = np.ones(len(query.nodes), bool)
        return np.array(
            [request.where.truth(columns) if request.where else everywhere for request in self.requests]
        )

    @cached_property
    def _localities(self) -> list[np.ndarray | None]:
        return [offered_localities(self.namespace, request.where) for request in self.requests]

    def members(self, choices: Choices) -> np.ndarray:
        """Mark, as modes by choices, the modes that offer the chosen node."""
        if not self._keys or any(own is None for own in self._localities):
            return self._inside(Query.one_each(choices, choices.chosen))
        # Paths are dear to count, and a friend needs none.
        tied, linked = self.namespace.locality_inputs()
        locality = np.full(len(choices), FRIEND)
        others = np.flatnonzero(tied.at(Query.one_each(choices, choices.chosen)) == 0)
        some = choices.take(others)
        locality[others] = np.where(linked.at(Query.one_each(some, some.chosen)) > 0, FOF, REST)
        return np.array(self._localities)[:, locality]

    def find(self, choices: Choices, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return `members`, and likewise the modes that offer any node."""
        if not self._keys:
            return (np.ones((len(self.requests), len(choices)), bool),) * 2
        members = self.members(choices)
        offered, may_offer = members.copy(), np.ones_like(members)
        # Counts and a few probes settle nearly every choice. Only the others have their alternatives listed.
        partners = self._first_partners(choices)
        if any(own is not None for own in self._localities):
            has_friend, has_rest = (
                self._are_alternatives(choices, partners[:, None])[:, 0],
                self._has_rest(choices),
            )
            for mode, own in enumerate(self._localities):
                if own is not None:
                    offered[mode] |= own.all() | (own[FRIEND] & has_friend) | (own[REST] & has_rest)
                    may_offer[mode] = own[REST] | (partners >= 0)
        n_nodes = self.namespace.history.n_nodes
        if len(doubtful := np.flatnonzero((may_offer & ~offered).any(axis=0))):
            probes = np.column_stack(
                [partners[doubtful], rng.integers(n_nodes, size=(len(doubtful), _PROBES))]
            )
            offered[:, doubtful] |= self._probe(choices.take(doubtful), probes)
        if n_nodes <= _FEW_NODES:  # more probes, and then all nodes, spare the compiling of a listing
            for step in (n_nodes // _MORE_PROBES + 1, 1):
                nodes, doubtful = (
                    np.arange(0, n_nodes, step),
                    np.flatnonzero((may_offer & ~offered).any(axis=0)),
                )
                if 0 < len(doubtful) * len(nodes) <= _MOST_PROBES:
                    offered[:, doubtful] |= self._probe(
                        choices.take(doubtful), np.tile(nodes, (len(doubtful), 1))
                    )
                    if step == 1:
                        return members, offered
        for mode, (request, own) in enumerate(zip(self.requests, self._localities, strict=True)):
            if len(doubtful := np.flatnonzero(may_offer[mode] & ~offered[mode])):
                offered[mode, doubtful] = self._offers(request, own, choices.take(doubtful))
        return members, offered

    def _first_partners(self, choices: Choices) -> np.ndarray:
        """Find each sender's first partner so far, or -1."""
        partners = np.full(len(choices), -1, np.int32)
        if self.namespace.risk_set.has_given_sender:
            tied = self.namespace.locality_inputs()[0]
            has_partner = tied.work(choices) > 0
            partners[has_partner] = tied.ties.node[tied.ties.ptr[choices.senders[has_partner]]]
        return partners

    def _are_alternatives(self, choices: Choices, nodes: np.ndarray) -> np.ndarray:
        """Mark which of some nodes, as choices by nodes, could be chosen."""
        marks = (nodes >= 0) & (nodes != choices.senders[:, None])
        if (available := self.namespace.risk_set.candidates) is not None:
            marks &= available.holds(nodes, choices.ticks[:, None])
        return marks

    def _has_rest(self, choices: Choices) -> np.ndarray:
        """Mark the choices that have more alternatives than the sender's paths could reach."""
        if not self.namespace.risk_set.has_given_sender:
            return np.zeros(len(choices), bool)
        available = self.namespace.risk_set.candidates
        n_open = self.namespace.history.n_nodes if available is None else available.count(choices.ticks)
        tied, linked = self.namespace.locality_inputs()
        return 1 + tied.work(choices) + linked.work(choices) < n_open

    def _probe(self, choices: Choices, probes: np.ndarray) -> np.ndarray:
        """Mark the modes that offer any of each choice's `probes`, which are choices by nodes."""
        n = len(choices)
        probes = np.where(self._are_alternatives(choices, probes), probes, choices.chosen[:, None])
        query = Query(choices, np.arange(n + 1) * probes.shape[1], probes.astype(np.int32).ravel())
        return self._inside(query).reshape(-1, *probes.shape).max(axis=2)

    @cached_property
    def _by_locality(self) -> LocalitySampler:
        """A sampler that is only asked for the sizes of the strata."""
        where = next(
            request.where
            for request in self.requests
            if request.where and offered_localities(self.namespace, request.where) is not None
        )
        return LocalitySampler(self.namespace, [Request(Uniform(2), [], where, [], None)])

    def _offers(self, request: Request, localities: np.ndarray | None, choices: Choices) -> np.ndarray:
        assert request.where is not None
        if localities is not None:
            sizes = self._by_locality.draw(choices, np.zeros(len(choices), np.uint64))[3]
            return sizes[:, localities].sum(axis=1) > 0
        order, collapser = (
            np.argsort(choices.ticks, kind="stable"),
            Collapser(self.namespace, request.where.keys),
        )
        parts = batches(collapser, choices.take(order))
        offered = np.concatenate([restrict(collapser.rows(part), request.where)[1] for part in parts])
        return offered[np.argsort(order)]


@dataclass(frozen=True)
class AdaptiveWalk:
    """Finds each choice's mode, and draws from that mode's proposals."""

    finder: ModeFinder
    samplers: list[AdaptiveSampler]

    def rows(self, choices: Choices, seeds: np.ndarray) -> ModeRows:
        rng = np.random.default_rng(seeds[0])
        members, offered = self.finder.find(choices, rng)
        parts = []
        for sampler, is_member, offers in zip(self.samplers, members, offered, strict=True):
            # A mode with no choice here still needs rows of the right shape: those of any one, emptied.
            own = np.flatnonzero(is_member)
            rows = sampler.sample(choices.take(own if len(own) else [0]), rng).rows
            parts.append((dataclasses.replace(rows, members=own), offers))
        return parts

    def named_rows(self, choices: Choices, seeds: np.ndarray) -> ModeRows:
        return self.rows(choices, seeds)


class Cutter(Protocol):
    def cuts(self, choices: Choices) -> np.ndarray: ...


def batches(collapser: Cutter, choices: Choices) -> list[Choices]:
    """Cut choices, in the order of time, into batches that `collapser` can take."""
    cuts = collapser.cuts(choices)
    return [choices.take(slice(begin, end)) for begin, end in zip(cuts, cuts[1:], strict=False)]
