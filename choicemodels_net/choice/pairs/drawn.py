"""Adaptive sampling of pairs: the pilot fits that set it up, and the audit that checks it."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ...base.estimation import expand, of_free, pilot_start
from ...events.columns import LogColumns
from ...events.history import Side
from ...events.namespace import LogNamespace
from ...events.variables import Choices, PairVariable, Query
from ...sampling.pair_sampler import PairSample, PairSampler
from ...sampling.proposals import Lookup, Weighted
from ..data.self_check import Audit
from ..data.suspects import Suspects
from ..data.tuning import FEWEST_DRAWS, MOST_DRAWS, draws_shortfall, row_losses
from ..likelihood.block import Block
from ..likelihood.block_kernels import lost_probabilities
from ..likelihood.drawn_block import DrawnBlock
from ..mode import BoundMode

PILOT_CHOICES, PILOT_DRAWS = 2_000, 192
_CONSTANT = 1e-14  # the information of a term that varies by rounding alone, in units of its size
_WEIGHTED_NODES, _MOST_EPOCHS = 1_000_000, 40  # over all epochs


class Pilot(Protocol):
    """A small version of a fit, on which a sampler is tried."""

    def draw(self, sampler: PairSampler) -> tuple[PairSample, Block]: ...

    def fit(self, block: Block, start: np.ndarray | None) -> np.ndarray: ...

    def losses(self, block: Block, params: np.ndarray) -> np.ndarray:
        """Weight each row by what it adds to the variance of the estimates, were its chance of a draw 1."""

    def shortfall(self, block: Block, params: np.ndarray) -> float:
        """Tell by what factor the draws must grow."""


class ChoicePilot:
    """Some of the choices that a mode offers."""

    def __init__(self, mode: BoundMode, choices: Choices, weights: np.ndarray, seed: int) -> None:
        step = -(-len(choices) // PILOT_CHOICES)
        self._mode, self._choices, self._weights = (
            mode,
            choices.take(slice(None, None, step)),
            weights[::step],
        )
        self._growth, self._rng = weights.sum() / self._weights.sum(), np.random.default_rng(seed)

    def draw(self, sampler: PairSampler) -> tuple[PairSample, Block]:
        sample = sampler.sample(
            self._choices, np.full(len(self._choices), sampler.draws), self._rng, are_made=True
        )
        return sample, self._mode.block(sample.rows, self._choices.events, self._weights)

    def fit(self, block: Block, start: np.ndarray | None) -> np.ndarray:
        assert isinstance(block, DrawnBlock)
        # A rate model has terms that no choice of a pair can tell anything about.
        zero, sizes = np.zeros(block.n_terms), block.sizes()
        free = (np.diag(block.derivatives(zero).information) > _CONSTANT * sizes**2) & (sizes > 0)
        evaluate = of_free(block.uncorrected().derivatives, free)
        return expand(
            pilot_start(evaluate, (zero if start is None else start)[free], sizes[free], tol=1), free
        )

    def losses(self, block: Block, params: np.ndarray) -> np.ndarray:
        assert isinstance(block, DrawnBlock)
        return row_losses(block, params)

    def shortfall(self, block: Block, params: np.ndarray) -> float:
        assert isinstance(block, DrawnBlock)
        return draws_shortfall(block, params, self._growth)


def tune_pairs(namespace: LogNamespace, mode: BoundMode, choices: Choices, pilot: Pilot) -> PairSampler:
    """Make a sampler with enough draws for some events in the order of time."""
    sampler = PairSampler.untuned(namespace, mode.request(), choices.take([len(choices) // 2]), PILOT_DRAWS)
    params = pilot.fit(pilot.draw(sampler)[1], None)
    sampler = replace(
        sampler,
        senders=sampler.senders.with_proposal(
            _weighted_nodes(namespace, mode, "sender", choices, params), 0.3
        ),
        receivers=sampler.receivers.with_proposal(
            _weighted_nodes(namespace, mode, "receiver", choices, params), 0.3
        ),
    )
    for _ in range(2):
        sample, block = pilot.draw(sampler)
        params = pilot.fit(block, params)
        sampler = sampler.with_best_shares(sample, pilot.losses(block, params))
    if (draws := mode.sampling.wanted_rows) is None:
        shortfall = pilot.shortfall(pilot.draw(sampler)[1], params)
        draws = int(np.clip(sampler.draws * shortfall, FEWEST_DRAWS, MOST_DRAWS))
    return replace(sampler, draws=draws)


def _weighted_nodes(
    namespace: LogNamespace, mode: BoundMode, side: Side, choices: Choices, params: np.ndarray
) -> Weighted:
    """Weight every node, in each of some epochs, by its utility as one end of a pair of strangers."""
    history, keys = namespace.history, mode.request().keys
    nodes, available = np.arange(history.n_nodes, dtype=np.int32), history.candidates(side)
    n_epochs = int(np.clip(_WEIGHTED_NODES // len(nodes), 1, min(_MOST_EPOCHS, len(choices))))
    edges = choices.take(np.linspace(0, len(choices) - 1, n_epochs + 1).astype(np.int64))

    def utilities(edge: int) -> np.ndarray:
        query = Query(edges.take([edge]), np.array([0, len(nodes)]), nodes)
        if side == "sender":
            each = edges.take(np.full(len(nodes), edge))
            query = Query.one_each(each.but(senders=nodes), each.chosen)
        elapsed = history.timeline.elapsed(edges.ticks[np.full(len(nodes), edge)])
        strangers = {
            one: one.of_strangers(elapsed) for one in namespace.inputs(keys) if isinstance(one, PairVariable)
        }
        utility = mode.matrix(LogColumns.read(namespace, keys, query, strangers), check=False).utilities(
            params
        )
        is_at_risk = np.isfinite(utility) & (available is None or available.holds(nodes, edges.ticks[edge]))
        return np.where(
            is_at_risk, utility - np.median(utility[is_at_risk]) if is_at_risk.any() else 0, np.nan
        )

    at_edges, weights = [utilities(edge) for edge in range(n_epochs + 1)], []
    for first, last in zip(at_edges, at_edges[1:], strict=False):
        # The lesser of the two leaves out what passes quickly, and what is due to one partner.
        utility = np.nan_to_num(np.fmin(first, last), nan=-1e300)
        weights.append(np.exp(utility - utility.max()))
    return Weighted.of(edges.ticks[1:], weights)


@dataclass(frozen=True)
class PairAudit(Audit):
    """Lists the receivers of one random sender in each choice that it looks at.

    In a rate model the choices are moments, each with its own number of `draws`, and their weights are exposures.
    """

    sampler: PairSampler  # type: ignore[assignment]
    draws: np.ndarray
    are_made: bool

    def _n_draws(self) -> float:
        return float(self.draws.sum())

    def bias_of(self, suspects: Suspects, params: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        listed = list(suspects.nodes.astype(np.int32)[:, None])
        senders = suspects.senders.astype(np.int32)
        return suspects.stands_for @ self._of_senders(suspects.positions, senders, listed, params, rng)

    def _biases(
        self,
        positions: np.ndarray,
        firsts: np.ndarray,
        stride: int,
        params: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        history = self.sampler.namespace.history
        everyone = np.arange(history.n_nodes, dtype=np.int32)
        senders = everyone if history.is_sender is None else everyone[history.is_sender]
        listed = [everyone[first::stride] for first in firsts]
        biases = self._of_senders(positions, rng.choice(senders, len(positions)), listed, params, rng)
        return biases * len(senders) / (1 if history.options.directed else 2)

    def _of_senders(
        self,
        positions: np.ndarray,
        senders: np.ndarray,
        listed: list[np.ndarray],
        params: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Sum each choice's b over the pairs of one sender with some `listed` receivers."""
        namespace, request, n = self.sampler.namespace, self.sampler.request, len(positions)
        history, choices, draws = namespace.history, self.choices.take(positions), self.draws[positions]
        turns = choices.but(senders=senders)
        owners, nodes = np.repeat(np.arange(n), [len(own) for own in listed]), np.concatenate(listed)
        kept = nodes != turns.senders[owners]
        for side, own in zip(namespace.risk_set.open_ends, (turns.senders[owners], nodes), strict=True):
            if (available := history.candidates(side)) is not None:
                kept &= available.holds(own, turns.ticks[owners])
        owners, query = (
            owners[kept],
            Query(turns, np.searchsorted(owners[kept], np.arange(n + 1)), nodes[kept]),
        )
        lookup = Lookup(query)
        expected = self.sampler.expected_draws(self.sampler.chances(query, lookup), draws[owners])
        columns = LogColumns.read(namespace, request.keys, query, lookup.values)
        if request.where is not None:
            inside = np.flatnonzero(request.where.truth(columns))
            columns, owners, expected = columns.take(inside), owners[inside], expected[inside]
        matrix = self.mode.matrix(columns)

        weights, log_scale, means = np.ones(n), np.log(self.weights[positions]), np.zeros((n, len(params)))
        if self.are_made:
            weights = self.weights[positions]
            logit = self.mode.block(
                self.sampler.sample(choices, draws, rng, True).rows, positions, weights
            ).at(params)
            log_scale, means = -logit.log_totals, logit.means()
        p = np.exp(np.minimum(matrix.utilities(params) + log_scale[owners], np.log(0.5)))
        lost = lost_probabilities(p, expected)
        sums = np.array([np.bincount(owners, lost * term, n) for term in matrix.full()]).T
        return (sums - np.bincount(owners, lost, n)[:, None] * means) * weights[:, None]
