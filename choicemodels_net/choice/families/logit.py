"""The conditional logit, and the de-mixed logit, in which each choice shows which of several logits made it.

Mode m is picked with its share π_m, renormalised over the modes that offer anything, and then picks alternative j
with the probability exp(x_j β_m) / Σ_k exp(x_k β_m). With one mode this is the conditional logit.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from ...base.estimation import Estimate, Evaluate
from ...base.matrix import Matrix
from ...base.newton import Derivatives
from ...formula.expression import Columns
from ...sampling.rows import Rows, narrow
from ..data.source import Modes
from ..likelihood.problem import Problem
from ..likelihood.row_block import RowBlock
from ..likelihood.shares import log_shares, normalize_logs, share_information, shares_with_errors
from ..likelihood.store import Batch, Store
from ..mode import BoundMode
from .family import Family

BOUNDARY = 1e-9  # a share this near to 0 or 1 has no standard error


def disjoint_derivatives(batch: Batch, params: np.ndarray) -> Derivatives:
    """Sum over a batch in which each choice shows its mode, as with one mode or disjoint ones."""
    *coefficients, logits = batch.split(params)
    parts = [block.derivatives(own) for block, own in zip(batch.blocks, coefficients, strict=True)]
    if len(parts) == 1:
        return parts[0]
    log_prior = log_shares(logits, batch.offered)
    prior = np.exp(log_prior)
    chosen = np.array([block.weights.sum() for block in batch.blocks])
    llf = sum(batch.weights[own] @ log_prior[mode, own] for mode, own in enumerate(batch.members))
    parts.append(
        Derivatives(llf, (chosen - prior @ batch.weights)[1:], share_information(prior, batch.weights))
    )
    noises = [np.zeros_like(part.information) if part.noise is None else part.noise for part in parts]
    missed = [np.zeros_like(part.score) if part.missed is None else part.missed for part in parts]
    is_drawn = any(part.noise is not None for part in parts)
    return Derivatives(
        sum(part.llf for part in parts),
        np.concatenate([part.score for part in parts]),
        block_diag(*(part.information for part in parts)),
        block_diag(*noises) if is_drawn else None,
        np.concatenate(missed) if is_drawn else None,
    )


def _disjoint_scores(batch: Batch, params: np.ndarray) -> np.ndarray:
    *coefficients, logits = batch.split(params)
    columns, shown = [], np.zeros(batch.offered.shape)
    for mode, (block, own) in enumerate(zip(batch.blocks, coefficients, strict=True)):
        columns.append(np.zeros((len(batch.choices), len(own))))
        columns[-1][batch.members[mode]] = block.at(own).scores()
        shown[mode, batch.members[mode]] = 1
    return np.hstack([*columns, (shown - np.exp(log_shares(logits, batch.offered)))[1:].T])


def logit_of_rows(mode: BoundMode, rows: Rows, params: np.ndarray) -> np.ndarray:
    """Compute a mode's log-probability of one of the alternatives behind each of its `rows`."""
    utility = mode.matrix(rows.columns).utilities(params)
    matrix = Matrix(
        np.empty((0, len(utility))), offset=utility
    )  # so that the block need not compute it again
    block = RowBlock(rows.members, rows.starts, matrix, np.ones(len(rows.members)), rows.pattern, rows.count)
    return rows.by_row(utility) - rows.spread(block.at(np.empty(0)).log_totals)


def offered_block(mode: BoundMode, whole: Rows) -> tuple[RowBlock, Columns, np.ndarray]:
    """Make the block of what a mode offers of `whole` choice sets. Also return its columns, and where its rows were."""
    rows, places = replace(whole, members=np.arange(len(whole.members)), origin=None), np.arange(len(whole))
    if (rows := narrow(rows, mode.where)).origin is not None:
        places = rows.origin
    matrix, weights = mode.matrix(rows.columns), np.ones(len(rows.members))
    return (
        RowBlock(rows.members, rows.starts, matrix, weights, rows.pattern, rows.count),
        rows.columns,
        places,
    )


def _mode_log_probabilities(batch: Batch, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return batch.choices, batch.by_mode([logit.log_p for logit in batch.logits(params)])


def choice_log_probabilities(batch: Batch, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a batch's choices, and the log-probability of each under the modes and their shares."""
    by_mode = _mode_log_probabilities(batch, params)[1]
    return batch.choices, np.logaddexp.reduce(
        log_shares(batch.split(params)[-1], batch.offered) + by_mode, axis=0
    )


class LogitFamily(Family):
    """One conditional logit."""

    title = "Conditional Logit Results"
    can_be_sampled = is_logit_mixture = is_concave = True
    batch_derivatives = staticmethod(disjoint_derivatives)
    scores = staticmethod(_disjoint_scores)

    def null_information(self, store: Store, evaluate: Evaluate) -> np.ndarray:
        return evaluate(np.zeros(self.layout.size)).information

    def log_probabilities(self, whole: Rows, modes: Modes, params: np.ndarray) -> np.ndarray:
        parts, offered = [], np.ones((self.layout.n_modes, len(whole.members)), bool)
        for mode, own, offers in zip(
            modes.by_name.values(), self.layout.coefficients(params), offered, strict=True
        ):
            rows, places = (
                whole,
                np.s_[:]
                if mode.where is None
                else np.flatnonzero(whole.by_row(mode.where.truth(whole.columns))),
            )
            if isinstance(places, np.ndarray):
                starts = np.searchsorted(places, whole.starts)
                offers[:] = np.diff(starts) > 0
                rows = whole.take(places, np.unique(starts), offers)
            parts.append((rows, places, logit_of_rows(mode, rows, own)))
        result = np.full(len(whole), -np.inf)
        with np.errstate(invalid="ignore"):  # a choice in which no mode offers anything
            log_prior = self.log_priors(whole, modes, params, offered)
        for (rows, places, log_p), prior in zip(parts, log_prior, strict=True):
            if len(parts) > 1:
                log_p += rows.spread(prior[rows.members])
            result[places] = log_p if self.are_disjoint else np.logaddexp(result[places], log_p)
        return result

    def logsums(self, whole: Rows, modes: Modes, params: np.ndarray) -> np.ndarray:
        return self._mean_logsums(whole, modes, params, np.ones(self.layout.n_modes))

    def surpluses(self, whole: Rows, modes: Modes, params: np.ndarray, prices: list[int]) -> np.ndarray:
        return self._mean_logsums(whole, modes, params, self.utilities_of_money(params, prices))

    def _mean_logsums(self, whole: Rows, modes: Modes, params: np.ndarray, units: np.ndarray) -> np.ndarray:
        """Average the modes' logsums, each in its own `units`, by their shares."""
        logsums = np.zeros((self.layout.n_modes, len(whole.members)))
        offered = np.zeros(logsums.shape, bool)
        for number, (mode, own) in enumerate(
            zip(modes.by_name.values(), self.layout.coefficients(params), strict=True)
        ):
            block = offered_block(mode, whole)[0]
            logsums[number, block.choices] = block.at(own).log_totals / units[number]
            offered[number, block.choices] = True
        with np.errstate(invalid="ignore"):  # a choice in which no mode offers anything
            means = (np.exp(self.log_priors(whole, modes, params, offered)) * logsums).sum(axis=0)
        return np.where(offered.any(axis=0), means, -np.inf)

    def log_priors(self, whole: Rows, modes: Modes, params: np.ndarray, offered: np.ndarray) -> np.ndarray:
        """Compute each mode's log-share in each of some `whole` choice sets, as modes by choices."""
        return log_shares(self.layout.logits(params), offered)


class DemixedFamily(LogitFamily):
    """Several logits and their shares."""

    title = "De-mixed Logit Results"

    def by_mode(self, store: Store, params: np.ndarray) -> np.ndarray:
        """Compute each choice's log-probability under each mode, as modes by choices."""
        table = np.empty((self.layout.n_modes, len(self.data.weights)))
        for choices, part in store.map(_mode_log_probabilities, params):
            table[:, choices] = part
        return table

    def combine(self, log_p: np.ndarray, offered: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, float]:
        """Return each choice's posterior over the modes, and the log-likelihood."""
        log_posterior, totals = normalize_logs(log_shares(logits, offered) + log_p)
        return np.exp(log_posterior), float(self.data.weights @ totals)

    def posterior(self, store: Store, params: np.ndarray) -> np.ndarray:
        """Compute each choice's posterior over the modes, as modes by choices."""
        return self.combine(
            self.by_mode(store, params), store.facts().offered, params[self.layout.n_terms :]
        )[0]

    def mean_shares(self, params: np.ndarray, cov: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the shares and their errors. `cov` ends with the parameters of the shares."""
        logits = self.layout.logits(params)
        return shares_with_errors(logits, cov[-len(logits) :, -len(logits) :])

    def summarize(self, problem: Problem, estimate: Estimate, cov: np.ndarray) -> tuple[float, pd.DataFrame]:
        facts, params = problem.store.facts(), problem.expand(estimate.params)
        # The shares are unknown if the modes are never on offer together.
        shares, errors = np.full((2, self.layout.n_modes), np.nan)
        if self.layout.logits(problem.free).all():
            shares, errors = self.mean_shares(params, cov)
            errors[(shares < BOUNDARY) | (shares > 1 - BOUNDARY)] = np.nan
        posterior, llnull = self.combine(facts.null, facts.offered, params[self.layout.n_terms :])
        if not self.are_disjoint:
            posterior = self.posterior(problem.store, params)
        columns = {"share": shares, "std err": errors, "choices": posterior @ self.data.weights}
        return llnull, pd.DataFrame(columns, index=list(self.modes.by_name))
