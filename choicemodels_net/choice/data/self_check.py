"""The check that every adaptive fit must pass: how far could the alternatives that its draws miss move it?

Draws cannot show what they never reach, so the check looks at alternatives that were not drawn. Let node j have
the probability p and be drawn λ times on average. The corrected estimator loses a known part L(p, λ) of p, nearly
all of it where λ is far below p and almost none otherwise. The choice's score is then too large by

    b = Σ_j L(p_j, λ_j) (x_j − mean x),

where the mean is that of the nodes that are not lost. Three estimates of the sum of b over the choices
must each move no coefficient by more than `TOLERANCE`.

1. The chosen node is itself a draw from the model, so (L / p) × score estimates b. Every pass sums that over all
   choices, as `Derivatives.missed`, which finds trouble even in a handful of them.
2. An audit lists the nodes of some choices and sums b itself. It needs no true model, and finds the mass on nodes
   that nobody chose.
3. The same audit looks at the `suspects`: the alternatives to which some term gives its highest utilities. They may be
   too few for random choices to meet.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ...base.threads import map_blocks
from ...events.columns import LogColumns
from ...events.variables import Choices, EventVariable, Query
from ...sampling.adaptive import AdaptiveSampler
from ..likelihood.block_kernels import lost_probabilities
from ..mode import BoundMode
from .source import Modes
from .suspects import Search, Suspects

TOLERANCE = 0.1  # standard errors
AUDIT_SHARE = 0.12  # of the fit's rows, at first
_FEWEST_CHOICES = 32
_BATCH_ROWS = 150_000
_ENLARGEMENTS = 3  # each trebles an audit that is in doubt
_MUCH = 0.05  # of a probability; a node that loses more must not set the mean that it is compared with


def largest_shift(score: np.ndarray, cov: np.ndarray) -> float:
    """Tell by how many standard errors, at most, an error in the `score` moves a coefficient."""
    return float(np.abs(score @ _in_standard_errors(cov)).max(initial=0))


def _in_standard_errors(cov: np.ndarray) -> np.ndarray:
    errors = np.sqrt(np.abs(np.diag(cov)))
    return cov / np.where(errors > 0, errors, 1)


@dataclass(frozen=True)
class Audit:
    """Measures the bias of one mode's draws on a random part of its `choices`.

    `choices` and `weights` stand for `growth` times as many. If they are a part, `whole` has those of all modes.
    """

    mode: BoundMode
    sampler: AdaptiveSampler
    choices: Choices
    weights: np.ndarray
    growth: float
    whole: tuple[Choices, np.ndarray] | None = field(default=None, kw_only=True)

    def shift_by_suspects(self, params: np.ndarray, cov: np.ndarray, seed: int, n_jobs: int | None) -> float:
        """Compute the largest bias, in standard errors, that is due to the suspects."""
        choices, weights = self.whole or (self.choices, self.weights)
        if not len(self.choices) or not len(params):
            return 0.0
        in_time = np.argsort(choices.ticks, kind="stable")
        found = Search(self.sampler.namespace, self.mode, choices.take(in_time), n_jobs).suspects(params)
        if found is None:
            return 0.0
        audit, found = (
            replace(self, choices=choices, weights=weights),
            found._replace(positions=in_time[found.positions]),
        )
        return largest_shift(audit.bias_of(found, params, np.random.default_rng(seed)), cov)

    def bias_of(self, suspects: Suspects, params: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Sum the b of some suspects."""
        if (where := self.mode.where) is not None:  # other modes explain some of the choices
            choices = self.choices.take(suspects.positions)
            columns = LogColumns.read(
                self.sampler.namespace, where.keys, Query.one_each(choices, choices.chosen)
            )
            suspects = Suspects(*(own[where.truth(columns)] for own in suspects))
        if not len(suspects.nodes):
            return np.zeros(len(params))
        # A stride of all nodes lists the first alone.
        stride = self.sampler.namespace.history.n_nodes
        return suspects.stands_for @ self._biases(suspects.positions, suspects.nodes, stride, params, rng)

    def shift(self, params: np.ndarray, cov: np.ndarray, seed: int, n_jobs: int | None) -> float:
        """Estimate the largest bias in standard errors, with a larger audit for as long as that is in doubt."""
        n_nodes, n_choices = self.sampler.namespace.history.n_nodes, len(self.choices)
        if not n_choices or not len(params):
            return 0.0
        rows = max(AUDIT_SHARE * self._n_draws(), n_nodes)
        # Among very many nodes a choice lists only every so many, and its neighbours list the others.
        stride = int(np.ceil(max(_FEWEST_CHOICES * n_nodes / rows, n_nodes / (8 * _BATCH_ROWS))))
        per_batch = max(1, _BATCH_ROWS * stride // n_nodes)
        chances = self._chances()

        def audit(numbers: np.ndarray) -> np.ndarray:
            """Estimate the bias of the whole score from each of some choices."""
            rng = np.random.default_rng([seed, numbers[0]])
            positions = rng.choice(n_choices, len(numbers), p=chances)
            biases = self._biases(positions, numbers % stride, stride, params, rng)
            return biases * (stride * self.growth / chances[positions, None])

        biases, wanted = np.empty((0, len(params))), int(np.ceil(rows * stride / n_nodes))
        for _ in range(_ENLARGEMENTS + 1):
            numbers = np.arange(len(biases), wanted)
            batches = np.array_split(numbers, -(-len(numbers) // per_batch))
            biases = np.vstack([biases, *map_blocks(audit, batches, n_jobs, "Checking the sample")])
            shifts = biases @ _in_standard_errors(cov)
            mean, error = np.abs(shifts.mean(axis=0)), shifts.std(axis=0) / np.sqrt(len(shifts))
            if (mean + error <= TOLERANCE).all() or (mean - 2 * error > TOLERANCE).any():
                break
            wanted *= 3
        return float(mean.max(initial=0))

    def _n_draws(self) -> float:
        return self.sampler.draws * len(self.choices) * self.growth

    def _chances(self) -> np.ndarray:
        """Favour the choices whose sender or event is unusual, since the proposals suit the typical one."""
        unusual = np.zeros(len(self.choices))
        for variable in self.sampler.namespace.inputs(self.sampler.request.keys):
            if isinstance(variable, EventVariable):
                codes = pd.factorize(variable.of(self.choices), sort=True, use_na_sentinel=False)[0]
                counts = np.bincount(codes)
                below = np.cumsum(counts)
                unusual += (1 / np.minimum(below, len(codes) - below + counts))[codes]
        chances = 1 + (unusual / unusual.mean() if unusual.any() else unusual)
        return chances / chances.sum()

    def _biases(
        self,
        positions: np.ndarray,
        firsts: np.ndarray,
        stride: int,
        params: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Sum each choice's b over every `stride`-th node from its first."""
        choices, n_nodes = self.choices.take(positions), self.sampler.namespace.history.n_nodes
        listed = [np.arange(first, n_nodes, stride, dtype=np.int32) for first in firsts]
        starts = np.cumsum([0, *map(len, listed)])
        sample = self.sampler.sample(choices, rng, listed=(starts, np.concatenate(listed)))
        rows, block = sample.rows, self.mode.block(sample.rows, positions, self.weights[positions])
        assert rows.origin is not None
        p = block.at(params).p
        lost = lost_probabilities(p, sample.expected_draws) * (rows.origin % stride == rows.spread(firsts))
        totals = np.add.reduceat(lost, rows.starts[:-1])
        # A score is the chosen row less a mean, so the difference of two is that of their means.
        lost_shares = lost / rows.spread(np.where(totals != 0, totals, 1))
        kept = np.where(lost > _MUCH, 0, p)
        kept[rows.starts[:-1]] = np.maximum(p[rows.starts[:-1]], 1e-300)
        kept /= rows.spread(np.add.reduceat(kept, rows.starts[:-1]))
        return (block.scores(kept) - block.scores(lost_shares)) * (totals * block.weights)[:, None]


def passes_audits(
    modes: Modes,
    audits: Mapping[BoundMode, Audit],
    params: np.ndarray,
    missed: np.ndarray | None,
    cov: np.ndarray,
    seed: int,
    n_jobs: int | None,
) -> bool:
    """Make all checks of a fit. `missed` is None if nothing was drawn."""
    shift, first = 0.0 if missed is None else largest_shift(missed, cov), 0
    for mode in modes.by_name.values():
        own = slice(first, first := first + len(mode.design.names))
        for check in (audits[mode].shift, audits[mode].shift_by_suspects) if mode in audits else ():
            if shift <= TOLERANCE:
                shift = check(params[own], cov[own, own], seed, n_jobs)
    return shift <= TOLERANCE
