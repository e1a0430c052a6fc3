"""Pilot fits that set up adaptive sampling: what to propose, how often, and how many draws are enough."""

import dataclasses
import itertools
from typing import Any

import numpy as np

from ...base.estimation import pilot_start
from ...base.newton import Derivatives, unit_scale
from ...base.threads import map_blocks
from ...events.columns import LogColumns
from ...events.variables import Choices, PairVariable, Query
from ...sampling.adaptive import AdaptiveSampler, Sample, default_proposals
from ...sampling.alike import matching_proposals
from ...sampling.proposals import Weighted
from ...sampling.rows import Rows
from ...sampling.walks import ModeFinder
from ..likelihood.drawn_block import DrawnBlock
from ..mode import BoundMode
from .self_check import Audit

PILOT_CHOICES, PILOT_DRAWS, FEW_PARTNERS = 3_000, 128, 64
# The aim for the sampling error, and the bias that the correction can remove at that error, in standard errors.
NOISE, CORRECTED_BIAS = 0.11, 1.5
FEWEST_DRAWS, MOST_DRAWS = 64, 4_000  # with fewer, a pilot misses the rare draws that weigh most
_WEIGHTED_NODES = 4_000_000  # over all epochs


def tune(
    finder: ModeFinder, modes: list[BoundMode], choices: Choices, weights: np.ndarray, seed: int, effort: int
) -> list[Audit]:
    """Make the sampler of each mode, with `effort` times the usual draws, and the audit that holds it."""
    positions = np.argsort(choices.events, kind="stable")[:: max(1, len(choices) // (8 * PILOT_CHOICES))]
    positions = positions[choices.take(positions).by_sender()]
    members = finder.members(choices.take(positions))

    def tune_mode(number: int) -> Audit:
        own, request = positions[members[number]], finder.requests[number]
        proposals = default_proposals(finder.namespace, request, choices.take([len(choices) // 2]))
        expressions = [one.keys for one in modes[number].utility_expressions]
        proposals += matching_proposals(finder.namespace, expressions, choices)
        few = modes[number].sampling.wanted_rows or FEW_PARTNERS
        sampler = AdaptiveSampler(
            finder.namespace, request, proposals, np.ones(len(proposals)), PILOT_DRAWS, few * effort
        )
        growth = len(choices) / len(positions)
        if len(own):
            some = own[:: -(-len(own) // PILOT_CHOICES)]
            pilot = _Pilot(
                modes[number], choices.take(some), weights[some], np.random.default_rng([seed, number])
            )
            sampler = pilot.tune(sampler, growth * weights[own].sum() / weights[some].sum())
            sampler = dataclasses.replace(sampler, draws=sampler.draws * effort)
        return Audit(
            modes[number], sampler, choices.take(own), weights[own], growth, whole=(choices, weights)
        )

    return list(map_blocks(tune_mode, range(len(modes)), None, "Pilot fits"))


@dataclasses.dataclass
class _Pilot:
    mode: BoundMode
    choices: Choices
    weights: np.ndarray
    rng: np.random.Generator

    def _draw(self, sampler: AdaptiveSampler) -> tuple[Sample, DrawnBlock]:
        sample = sampler.sample(self.choices, self.rng, for_tuning=True)
        block = self.mode.block(sample.rows, self.choices.events, self.weights)
        assert isinstance(block, DrawnBlock)
        return sample, block

    def tune(self, sampler: AdaptiveSampler, growth: float) -> AdaptiveSampler:
        """Improve `sampler`, for a fit to `growth` times as many choices."""
        sample, block = self._draw(sampler)
        params = _fit(block, np.zeros(block.n_terms))
        proposals = [*sampler.proposals, self._weighted_nodes(sampler, sample.rows, params)]
        sampler = dataclasses.replace(sampler, proposals=proposals, shares=np.append(sampler.shares, 3))
        sample, block = self._draw(sampler)
        params = _fit(block, params)
        sampler = sampler.with_best_shares(sample, row_losses(block, params))
        if (wanted := self.mode.sampling.wanted_rows) is None:
            draws = sampler.draws * draws_shortfall(self._draw(sampler)[1], params, growth)
            return dataclasses.replace(sampler, draws=int(np.clip(draws, FEWEST_DRAWS, MOST_DRAWS)))
        for _ in range(3):  # draws repeat, so the rows grow more slowly than they do
            draws = sampler.draws * wanted * len(self.choices) / len(self._draw(sampler)[0].rows)
            sampler = dataclasses.replace(sampler, draws=int(np.clip(draws, 8, 4 * wanted)))
        return sampler

    def _weighted_nodes(self, sampler: AdaptiveSampler, rows: Rows, params: np.ndarray) -> Weighted:
        """Weight every node, in each of some epochs, by its utility were it a typical drawn candidate."""
        namespace, keys = sampler.namespace, sampler.request.keys
        n_nodes, available = namespace.history.n_nodes, namespace.risk_set.candidates
        columns: Any = rows.columns
        typical = {
            variable: np.quantile(columns.by_row(variable), 0.3, method="lower")
            for variable in namespace.inputs(keys)
            if isinstance(variable, PairVariable)
        }
        n_epochs = int(np.clip(_WEIGHTED_NODES // n_nodes, 1, min(100, len(self.choices))))
        in_time = np.argsort(self.choices.ticks, kind="stable")
        ends = self.choices.take([in_time[0], *(part[-1] for part in np.array_split(in_time, n_epochs))])

        def utilities(epoch: int, first: int) -> np.ndarray:
            nodes = np.arange(first, min(first + 500_000, n_nodes), dtype=np.int32)
            query = Query(ends.take([epoch]), np.array([0, len(nodes)]), nodes)
            known = {variable: np.full(len(nodes), value) for variable, value in typical.items()}
            columns = LogColumns.read(namespace, keys, query, known)
            utility = self.mode.matrix(columns, check=False).utilities(params)
            inside = np.isfinite(utility) & (available is None or available.holds(nodes, ends.ticks[epoch]))
            inside &= self.mode.where is None or self.mode.where.truth(columns)
            return np.where(inside, utility, -1e300)

        weights = []
        for epoch in range(n_epochs + 1):
            utility = np.concatenate([utilities(epoch, first) for first in range(0, n_nodes, 500_000)])
            weights.append(np.exp(utility - utility.max()))
            weights[-1] /= weights[-1].sum()
        # Both ends of an epoch count, since some nodes fade during it and others rise.
        return Weighted.of(ends.ticks[1:], [first + last for first, last in itertools.pairwise(weights)])


def _fit(block: DrawnBlock, start: np.ndarray) -> np.ndarray:
    plain = block.uncorrected()
    return pilot_start(plain.derivatives, start, block.matrix.sizes())


def generalized_inverse(information: np.ndarray) -> np.ndarray:
    scale = np.outer(*(unit_scale(information),) * 2)
    return np.linalg.pinv(information * scale, rcond=1e-9, hermitian=True) * scale


def row_losses(block: DrawnBlock, params: np.ndarray) -> np.ndarray:
    """Weight each row by what it adds to the variance of the estimates, were its chance of a draw 1."""
    assert block.count is not None
    p = block.at(params).p
    dense = block.matrix.dense
    centered = dense - np.repeat(
        np.add.reduceat(dense * p, block.starts[:-1], axis=1), np.diff(block.starts), axis=1
    )
    leverage = (
        generalized_inverse((centered * p) @ centered.T / len(block.choices)) @ centered * centered
    ).sum(axis=0)
    return p * p / block.count * (1 + leverage)


def draws_shortfall(block: DrawnBlock, params: np.ndarray, growth: float) -> float:
    """Tell by what factor the draws must grow.

    The noise's variance and the uncorrected bias fall as 1 / draws. What the correction leaves is about their
    product, so the draws grow as the fourth root of the choices.
    """
    at = block.derivatives(params)
    cov, sizes = generalized_inverse(at.information), block.matrix.sizes()
    seen, too_noisy = _well_seen(cov, sizes), noise_shortfall(at, sizes)
    uncorrected = block.uncorrected().derivatives(params).score
    bias = np.abs(cov @ (at.score - uncorrected))[seen] * np.sqrt(growth / np.diag(cov)[seen])
    return max(too_noisy, np.sqrt(too_noisy * bias.max(initial=0) / CORRECTED_BIAS))


def noise_shortfall(at: Derivatives, sizes: np.ndarray) -> float:
    """Tell by what factor the draws must grow for their noise alone."""
    assert at.noise is not None
    cov = generalized_inverse(at.information)
    seen = _well_seen(cov, sizes)
    return float((np.diag(cov @ at.noise @ cov)[seen] / np.diag(cov)[seen]).max(initial=0)) / NOISE**2


def _well_seen(cov: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Mark the terms that count. One that the pilot hardly sees says nothing about the whole log."""
    is_seen = np.diag(cov) > 0
    is_well_seen = is_seen & (np.diag(cov) * sizes**2 < 1e3)
    return is_well_seen if is_well_seen.any() else is_seen
