"""Choice probabilities and logsums, averaged over the population's coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...sampling.rows import Rows
from ..data.source import Modes, RowSource
from ..families.logit import offered_block
from . import kernels
from .laws import Laws
from .people import PeopleBlock
from .posterior import log_normal_density, logistic_points

PROBABILITY_ERROR = 2e-4  # the root mean square, over choices, of the largest error of a probability
MOST_POINTS, PROBES = 2**20, 50


@dataclass(frozen=True)
class Population:
    """Weighted points that stand for the population."""

    laws: Laws
    seed: int
    n_points: int

    @classmethod
    def tuned(cls, laws: Laws, seed: int, source: RowSource, params: np.ndarray) -> Self:
        """Take as many points as make two independent sets agree on some of the choices of `source`."""
        whole = source.whole_rows(np.sort(source.order)[:: -(-len(source.order) // PROBES)])
        population = cls(laws, seed, kernels.TILE)
        while True:
            first, second = (
                np.exp(one.average(whole, source.modes, params)[0])
                for one in (population, replace(population, seed=seed + 1))
            )
            gaps = np.maximum.reduceat(np.abs(first - second), whole.starts[:-1])
            population = replace(population, n_points=2 * population.n_points)
            if np.sqrt(np.mean(gaps**2) / 2) < PROBABILITY_ERROR:
                return population
            if population.n_points > MOST_POINTS:
                raise ValueError(
                    f"Even {MOST_POINTS:,} points do not give accurate probabilities. Fit fewer random terms."
                )

    @cached_property
    def _points(self) -> tuple[np.ndarray, np.ndarray]:
        (normals,), (log_densities,) = logistic_points(
            len(self.laws), self.n_points, self.seed, np.zeros(1, int)
        )
        weights = np.exp(log_normal_density(normals) - log_densities)
        return normals, weights / weights.sum()

    def average(self, whole: Rows, modes: Modes, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute the log-probability of one of the alternatives behind each row, and each choice's logsum."""
        laws, (normals, weights), medians = self.laws, self._points, self.laws.medians(params)
        log_p, logsums = np.full(len(whole), -np.inf), np.full(len(whole.members), -np.inf)
        plain, _, places = offered_block(modes.distinct[0], whole)
        if not len(places):
            return log_p, logsums
        block, order = PeopleBlock.of(plain, plain.choices, laws.terms)
        logit = block.at(medians)
        kinds = block.kinds(logit.p)[0]
        deviations = laws.at(params, normals).values - medians[laws.terms, None]
        shares, gains = kernels.average(kinds, deviations, weights)
        with np.errstate(divide="ignore"):
            of_kinds = np.repeat(np.log(shares) - kinds.log_shares, np.diff(block.kind_starts))
        at_medians = block.by_row(block.matrix.utilities(medians)) - block.spread(logit.log_totals)
        log_p[places[order]] = at_medians + of_kinds
        # The kernel's utilities are relative to each choice's first row.
        of_firsts = (deviations @ weights) @ block.chosen_terms()[laws.terms]
        # The points miss the true mean a little. Making up for that at the mean row, and not at the first, keeps
        # the order of the rows out of a change of logsums.
        missed = laws.moments(params)[0] - medians[laws.terms] - deviations @ weights
        logsums[block.choices] = logit.log_totals + gains + of_firsts + logit.means()[:, laws.terms] @ missed
        return log_p, logsums
