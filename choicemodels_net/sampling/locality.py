"""Uniform and locality-stratified samples of a log, drawn directly: the paper's designs."""

from typing import Any

import numpy as np

from ..events.array_store import scratch
from ..events.columns import LogColumns
from ..events.namespace import LogNamespace
from ..events.readings import LOCALITY
from ..events.stream import ranges
from ..events.variables import Availability, Choices, Query
from ..formula.expression import Expression
from .designs import Request
from .locality_kernels import ALWAYS, FOF, FRIEND, LATE, draw_by_locality
from .rows import Rows, restrict
from .thinning import strata_of

HUB_DEGREE, MOST_HUBS = 20_000, 8  # a hub's partners are listed once, not for each of its friends
_NONE = np.empty(0, np.int32)


def _is_of_locality(expression: Expression | None) -> bool:
    return expression is None or set(expression.keys) <= {"locality", "local"}


def localities(namespace: LogNamespace) -> LogColumns:
    """Make three rows: a friend, a friend of a friend and one of the rest."""
    tied, linked = namespace.locality_inputs()
    values: Any = {tied: np.array([1.0, 0, 0]), linked: np.array([0.0, 1, 0])}
    return LogColumns(
        namespace, namespace.history.choices(np.zeros(1, int)), {}, None, values, None, np.zeros(3, int)
    )


def offered_localities(namespace: LogNamespace, where: Expression | None) -> np.ndarray | None:
    """Tell which localities a mode offers, or return None if that depends on more than locality."""
    if not _is_of_locality(where):
        return None
    return np.ones(3, bool) if where is None else where.truth(localities(namespace))


def can_draw_directly(request: Request) -> bool:
    """Tell whether a mode's sample depends on nothing but locality."""
    by_locality = all(map(_is_of_locality, [request.where, *request.strata]))
    return request.design.has_quotas and by_locality


class LocalitySampler:
    """Draws the rows of some disjoint modes in one walk."""

    def __init__(self, namespace: LogNamespace, requests: list[Request]) -> None:
        self.namespace, self.requests = namespace, requests
        self.history, self._available = namespace.history, namespace.risk_set.candidates
        self._keys = list(dict.fromkeys(key for request in requests for key in request.keys))
        self._by_locality = any(request.where or request.strata for request in requests)
        self._plan = np.array([[-1, -2, -3], [0, 1, 2], [1, 1, 1]])
        for mode, request in enumerate(requests):
            offered = np.flatnonzero(offered_localities(namespace, request.where))  # type: ignore[arg-type]
            codes, labels = strata_of(request.strata, localities(namespace).take(offered))
            quotas = [request.design.quota(label) for label in labels]
            pools = offered[np.unique(codes, return_index=True)[1]]
            self._plan[:, offered] = np.broadcast_arrays(
                mode, pools[codes], np.minimum(quotas, self.history.n_nodes)[codes]
            )
        self._hubs = _NONE
        if self._by_locality:
            degrees = np.diff(self.history.events.ties("either").ptr)
            large = np.flatnonzero(degrees > HUB_DEGREE)
            self._hubs = large[np.argsort(-degrees[large], kind="stable")][:MOST_HUBS].astype(np.int32)

    @property
    def rows_per_choice(self) -> int:
        """The most rows that a choice gets."""
        modes, pools, quotas = self._plan
        return int(max(quotas[(modes == mode) & (pools == np.arange(3))].sum() for mode in modes))

    def order(self, choices: Choices) -> np.ndarray:
        """Order choices so that those which can share work come together, and the dearest do not come last."""
        return np.lexsort((choices.ticks, choices.senders, -self._hub_sets(choices)))

    def _hub_sets(self, choices: Choices) -> np.ndarray:
        """Mark, with a bit for each hub, those that are friends of each choice's sender."""
        n, hubs = len(choices), self._hubs
        if not len(hubs):
            return np.zeros(n, np.int64)
        order = choices.by_sender()
        query = Query(choices.take(order), np.arange(n + 1) * len(hubs), np.tile(hubs, n))
        are_friends = self.namespace.locality_inputs()[0].at(query).reshape(n, len(hubs)) > 0
        return (are_friends @ (1 << np.arange(len(hubs))))[np.argsort(order)]

    def _partners(self, hub_set: int) -> tuple[np.ndarray, ...]:
        """List the partners of some hubs, and when each first dealt with one, in that order."""
        hubs = self._hubs[hub_set >> np.arange(len(self._hubs)) & 1 == 1]

        def build() -> tuple[np.ndarray, ...]:
            ties = self.history.events.ties("either")
            entries = ranges(ties.ptr[hubs], ties.ptr[hubs + 1] - ties.ptr[hubs])[1]
            entries = entries[np.argsort(ties.when[entries], kind="stable")]
            entries = entries[np.sort(np.unique(ties.node[entries], return_index=True)[1])]
            return ties.node[entries], ties.when[entries]

        return self.history.events.part(f"partners of {hubs.tolist()}", build) if hub_set else (_NONE, _NONE)

    def draw(self, choices: Choices, seeds: np.ndarray) -> tuple[Query, np.ndarray, np.ndarray, np.ndarray]:
        """Return the candidates, their strata and counts, and the sizes of each choice's strata."""
        events, n, n_nodes = self.history.events, len(choices), self.history.n_nodes
        ties = events.ties("either")[:3] if self._by_locality else (_NONE, _NONE, _NONE)
        available = self._available
        open_times = (available or Availability(choices.ticks[:0].copy(), choices.ticks[:0].copy())).arrays
        n_open = np.full(n, n_nodes) if available is None else available.count(choices.ticks)
        fields = choices.senders, choices.chosen, choices.ticks, events.now(choices.ticks), n_open
        longest = (ties[0][choices.senders + 1] - ties[0][choices.senders]).max() if self._by_locality else 0
        room = n * self.rows_per_choice
        sizes, starts = np.empty((n, 3), np.int64), np.zeros(n + 1, np.int64)
        nodes, strata, count = np.empty(room, np.int32), np.empty(room, np.int8), np.empty(room)
        sets = self._hub_sets(choices)
        since, marks = scratch("since", n_nodes), scratch("marks", n_nodes, np.int8)[:n_nodes]
        bounds = np.flatnonzero(np.diff(sets, prepend=-1, append=-1))
        for begin, end in zip(bounds, bounds[1:], strict=False):
            base, when = self._partners(int(sets[begin]))
            hubs = self._hubs[sets[begin] >> np.arange(len(self._hubs)) & 1 == 1], base, when, since
            some = tuple(field[begin:end] for field in fields)
            work = (
                np.empty(1, np.uint64),
                marks,
                scratch("touched", n_nodes + 1),
                np.empty((4, max(longest, 3)), np.int32),
            )
            outputs = sizes[begin:end], starts[begin : end + 1], nodes, strata, count
            try:
                late = np.searchsorted(when, some[3].min())
                marks[base[:late]], marks[base[late:]], since[base[late:]] = ALWAYS, LATE, when[late:]
                draw_by_locality(ties, hubs, open_times, some, self._plan, seeds[begin:end], *work, *outputs)
            finally:
                marks[base] = 0
        return Query(choices, starts, nodes[: starts[-1]]), strata[: starts[-1]], count[: starts[-1]], sizes

    def rows(self, choices: Choices, seeds: np.ndarray) -> list[tuple[Rows, np.ndarray]]:
        """Return each mode's rows, whose `origin` is their node, and the choices that it offers anything."""
        query, strata, count, sizes = self.draw(choices, seeds)
        known = {}
        if self._by_locality:
            tied, linked = self.namespace.locality_inputs()
            known = {tied: (strata == FRIEND).astype(float), linked: (strata == FOF).astype(float)}
        columns = LogColumns.read(self.namespace, self._keys, query, known)
        rows = Rows(np.arange(len(choices)), query.starts, columns, None, count, query.nodes)
        return [
            (restrict(rows, request.where)[0], sizes[:, self._plan[0] == mode].sum(axis=1) > 0)
            for mode, request in enumerate(self.requests)
        ]


def check_quotas(request: Request) -> None:
    """Refuse a quota for a locality that does not exist, which is a typing error."""
    if [expression.text for expression in request.strata] == ["locality"]:
        if unknown := [label for label in request.design.named_strata if label not in LOCALITY.categories]:
            raise ValueError(
                f"Unknown locality {unknown[0]!r}. The localities are 'friend', 'fof' and 'rest'."
            )
