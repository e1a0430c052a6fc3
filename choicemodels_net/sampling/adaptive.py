"""Rows that estimate each choice's exact denominator, from a mixture of proposals.

A choice's denominator is Z = Σ_j exp(u_j), over too many nodes j to list. The chosen node, and the sender's
partners where they are few, are there for certain. Independent draws stand for the rest:

    Z ≈ Σ_{j certain} exp(u_j) + Σ_{draws j, not certain} exp(u_j) / (m q_j),    q_j = Σ_k a_k q_k(j).

Here m is the number of draws, q_k is a *proposal* such as "a recent receiver", and a_k is its *share*, which
a pilot fit tunes. A draw is weighted by the whole mixture q, whichever proposal made it. No step assumes that
the model is true. The estimate of Z is unbiased but its log is not, and draws cannot show mass that no proposal
reaches, so every fit is checked by other means.

References
----------
Owen, A. and Zhou, Y. (2000). Safe and effective importance sampling. Journal of the American Statistical
Association 95(449), 135-143.

Overgoor, J., Pakapol Supaniratisai, G. and Ugander, J. (2020). Scaling choice models of relational social
data. arXiv:2006.10003.
"""

import dataclasses
from dataclasses import dataclass

import numpy as np

from ..base.jit import lean_kernel
from ..events.array_store import scratch
from ..events.columns import LogColumns
from ..events.namespace import LogNamespace
from ..events.stream import Stream
from ..events.variables import Choices, FourCycles, Paths, Query, Tied
from .alike import alike_proposals
from .designs import Request
from .locality import offered_localities
from .locality_kernels import FOF, FRIEND
from .proposals import Anyone, Draws, HubRecent, Lookup, OwnRecent, Partners, Proposal, Recent, TwoSteps
from .rows import Rows, restrict

_ALL = 2**31 - 1
_WORTHWHILE_SHARE = 0.03
HUB_EVENTS = 20_000


def default_proposals(namespace: LogNamespace, request: Request, moment: Choices) -> list[Proposal]:
    """List the proposals that could suit a mode, given one typical choice. The pilot finds out which do."""
    events = namespace.history.events
    proposals: list[Proposal] = [Anyone(events.n_nodes)]
    variables = namespace.inputs(request.keys)
    gauges = [variable.gauge for variable in variables if hasattr(variable, "gauge")]
    is_timely = any(gauge.drifts or gauge.window is not None for gauge in gauges)
    for side in ("in", "out"):
        spans = [50, 2_000, *(last for last in (80_000, 3_200_000) if 20 * last < len(events))]
        proposals += [Recent(events, side, last) for last in [_ALL] + spans * is_timely]
    offered = offered_localities(namespace, request.where)
    is_near = offered is None or offered[FRIEND] or offered[FOF]
    for variable in variables:
        if not isinstance(variable, Tied | Paths) or isinstance(variable, FourCycles):
            continue
        stream = variable.stream.lasting or variable.stream
        if stream is events and not is_near:
            continue
        if isinstance(variable, Paths):
            new: list[Proposal] = [
                TwoSteps(namespace.lasting(Paths, stream, variable.first, variable.second))
            ]
        elif stream is events:
            new = [Partners(namespace.locality_inputs()[0])]
            new += [
                OwnRecent(events, side, last)
                for side in ("in", "out")
                for last in [_ALL] + [5, 50] * is_timely
            ]
            new += _hub_proposals(events) if is_timely else []
        else:
            new = [Partners(namespace.lasting(Tied, stream, variable.side))]
        proposals += [
            one
            for one in new
            if not any(vars(one) == vars(old) and type(one) is type(old) for old in proposals)
        ]
    return proposals + alike_proposals(namespace, request.keys, moment)


def _hub_proposals(events: Stream) -> list[Proposal]:
    """Cover every order of magnitude of a hub's events, or its few recent partners would weigh far too much."""
    longest = {side: np.diff(events.rows(side).ptr).max() for side in ("in", "out")}
    return [
        HubRecent(events, side, last)
        for side in longest
        for last in (10, 300, 5_000, 50_000, 500_000)
        if longest[side] > max(HUB_EVENTS, 4 * last)
    ]


@dataclass(frozen=True)
class Sample:
    """Rows, with what a pilot or an audit needs to know of their draws.

    Attributes
    ----------
    expected_draws : ndarray
        How often each row's node is drawn on average. It is infinite for partners that are always listed.
    chances : list of ndarray
        For tuning, the chance of each row under each proposal.
    used : ndarray
        Which proposals each choice used.
    """

    rows: Rows
    expected_draws: np.ndarray
    chances: list[np.ndarray]
    used: np.ndarray


@dataclass(frozen=True)
class AdaptiveSampler:
    """Draws one mode's rows, for choices whose chosen node it offers."""

    namespace: LogNamespace
    request: Request
    proposals: list[Proposal]
    shares: np.ndarray
    draws: int
    few: int  # up to this many partners are listed

    def sample(
        self,
        choices: Choices,
        rng: np.random.Generator,
        for_tuning: bool = False,
        listed: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> Sample:
        """Draw the rows, whose `origin` is their node. `listed` are the starts and nodes of more certain rows."""
        n, history = len(choices), self.namespace.history
        used = np.column_stack([proposal.has_any(choices) for proposal in self.proposals])
        parts = [(np.arange(n + 1), choices.chosen), *self._few_partners(choices, used)]
        n_always = len(parts)
        if listed is not None:
            parts.append(listed)
        n_certain = len(parts)
        shares = used * self.shares
        shares /= shares.sum(axis=1, keepdims=True)
        # The last column takes what rounding leaves, so it must be one that every choice has.
        numbers = rng.multinomial(self.draws, shares[:, ::-1])[:, ::-1]
        made = []
        for proposal, number in zip(self.proposals, numbers.T, strict=True):
            starts = np.append(0, np.cumsum(number))
            made.append(Draws(choices, starts, rng.random(starts[-1])))
            parts.append((starts, proposal.draw(made[-1])))
        if (available := self.namespace.risk_set.candidates) is not None:
            parts = [
                (at, np.where(available.holds(nodes, np.repeat(choices.ticks, np.diff(at))), nodes, -1))
                for at, nodes in parts
            ]
        query, drawn, is_partner = _merge(choices, parts, n_always, n_certain, history.n_nodes)

        lookup, chance, chances = Lookup(query), np.zeros(len(drawn)), []
        for proposal, draws, share in zip(self.proposals, made, shares.T, strict=True):
            ways, each = proposal.ways(query, lookup) if share.any() else 0, 1 / np.maximum(draws.totals, 1)
            chance += ways * query.spread(share * each)
            chances += [ways * query.spread((share > 0) * each)] * for_tuning
        count = np.divide(drawn, self.draws * chance, out=np.ones(len(drawn)), where=drawn > 0)
        linked = self.namespace.locality_inputs()[1]
        if (common := self.namespace.lasting(Paths, history.events, "either", "either")) in lookup.values:
            lookup.values[linked] = np.minimum(lookup.values[common], 1)
        columns = LogColumns.read(self.namespace, self.request.keys, query, lookup.values)
        rows = Rows(
            np.arange(n), query.starts, columns, None, count, None, None, drawn, np.full(n, self.draws)
        )
        rows = restrict(rows, self.request.where)[0]
        kept = slice(None) if rows.origin is None else rows.origin
        expected = np.where(is_partner, np.inf, self.draws * chance)[kept]
        rows = dataclasses.replace(rows, origin=query.nodes[kept], chosen_draws=expected[rows.starts[:-1]])
        return Sample(rows, expected, [one[kept] for one in chances], used)

    def _few_partners(self, choices: Choices, used: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """List the partners of senders that have few, and take the proposals of partners out of `used`."""
        listings = []
        for proposal in self.proposals:
            if isinstance(proposal, Partners):
                tied = proposal.tied
                are_few = tied.work(choices) <= self.few
                starts, entries = tied.ties.lists.before(
                    choices.senders, tied.stream.now(choices.ticks) * are_few
                )
                listings.append((starts, tied.ties.node[entries]))
                for column, other in zip(used.T, self.proposals, strict=True):
                    is_listed = other is proposal or (
                        isinstance(other, OwnRecent) and other.stream is tied.stream
                    )
                    column &= ~(are_few & is_listed)
        return listings

    def with_best_shares(self, sample: Sample, loss: np.ndarray) -> "AdaptiveSampler":
        """Choose the shares that minimise the sum of `loss` / chance over the rows of `sample`."""
        rows = sample.rows
        assert rows.drawn is not None
        is_drawn = rows.drawn > 0
        chances, loss = np.array(sample.chances)[:, is_drawn], loss[is_drawn]
        owner = rows.spread(np.arange(len(rows.members)))[is_drawn]
        least = np.array([proposal.least_share for proposal in self.proposals])
        # Those for hubs come on top, so that they take nothing from the other senders' proposals.
        is_common = np.array([not isinstance(proposal, HubRecent) for proposal in self.proposals])
        shares = self.shares / self.shares[is_common].sum()
        for _ in range(25 if loss.any() else 0):
            chance = shares @ chances
            gain = chances @ (loss * (sample.used @ shares)[owner] / chance**2)
            cost = np.bincount(owner, loss / chance, len(sample.used)) @ sample.used
            shares = shares * np.sqrt(np.divide(gain, cost, out=np.zeros(len(gain)), where=cost > 0))
            shares = np.maximum(shares / shares[is_common].sum(), least)
        kept = shares >= _WORTHWHILE_SHARE
        proposals = [proposal for proposal, keep in zip(self.proposals, kept, strict=True) if keep]
        return dataclasses.replace(self, proposals=proposals, shares=shares[kept])


def _merge(
    choices: Choices, parts: list[tuple[np.ndarray, np.ndarray]], n_always: int, n_certain: int, n_nodes: int
) -> tuple[Query, np.ndarray, np.ndarray]:
    """Merge the chosen nodes, the listed partners, any other certain nodes and the draws, in that order."""
    offsets = np.cumsum([0, *(len(nodes) for _, nodes in parts)])
    part_starts = np.array([starts + offset for (starts, _), offset in zip(parts, offsets, strict=False)])
    candidates = np.concatenate([nodes for _, nodes in parts], dtype=np.int32)
    starts, (nodes, drawn) = np.zeros(len(choices) + 1, np.int64), np.empty((2, len(candidates)), np.int32)
    is_partner = np.zeros(len(candidates), bool)
    merged = starts, nodes, drawn, is_partner
    _merge_parts(
        part_starts, candidates, n_always, n_certain, choices.senders, scratch("zeros", n_nodes), *merged
    )
    return Query(choices, starts, nodes[: starts[-1]]), drawn[: starts[-1]].copy(), is_partner[: starts[-1]]


@lean_kernel
def _merge_parts(
    part_starts: np.ndarray,
    candidates: np.ndarray,
    n_always: int,
    n_certain: int,
    senders: np.ndarray,
    row_of: np.ndarray,
    starts: np.ndarray,
    nodes: np.ndarray,
    drawn: np.ndarray,
    is_partner: np.ndarray,
) -> None:
    """Give each choice one row for each distinct node. A draw of a node that is there for certain is a blank."""
    row = 0
    for choice in range(len(senders)):
        for part in range(len(part_starts)):
            for node in candidates[part_starts[part, choice] : part_starts[part, choice + 1]]:
                if node < 0 or node == senders[choice]:
                    continue
                if not row_of[node]:
                    nodes[row], drawn[row] = node, part >= n_certain
                    row += 1
                    row_of[node] = row
                elif drawn[row_of[node] - 1]:
                    drawn[row_of[node] - 1] += 1
                if 0 < part < n_always:
                    is_partner[row_of[node] - 1] = True
        for taken in range(starts[choice], row):
            row_of[nodes[taken]] = 0
        starts[choice + 1] = row
