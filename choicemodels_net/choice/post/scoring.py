"""The probability and the rank of alternatives, over whole choice sets."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import pandas as pd

from ...base.blas import single_threaded_blas
from ...base.threads import map_blocks
from ...sampling.locality import offered_localities
from ...sampling.rows import Rows
from ..binding import Given
from ..data.log_data import LogData
from ..data.source import Data, Modes, RowSource
from ..data.table_data import TableData
from ..families.logit import LogitFamily, choice_log_probabilities
from ..fitted import Fitted
from ..likelihood.store import Budget, Store

TIE = 1e-10  # log-probabilities that differ by rounding alone
IMPOSSIBLE = -200.0  # below this, a log-probability stands in for the -inf of a separated term
Part = TypeVar("Part")


def _scored(
    fitted: Fitted, given: Given | None, has_outcome: bool, reduce: Callable[[Rows, np.ndarray], Part]
) -> tuple[Data, list[Part]]:
    """Reduce each batch's rows and their log-probabilities."""
    bound = fitted.bound
    if given is None and any(mode.sampling.is_presampled for mode in bound.modes.distinct):
        raise ValueError(
            "Probabilities are over whole choice sets, which a presampled table lacks. Pass a whole table."
        )
    data, modes = bound.on(given, has_outcome)
    source = data.choice_sets(modes) if isinstance(data, LogData) else data.source(modes, 0)
    family, point = bound.family, fitted.point

    def score(number: int) -> Part:
        return reduce(
            *source.scored(number, lambda whole: family.log_probabilities(whole, modes, point), point)
        )

    with single_threaded_blas():
        return data, list(map_blocks(score, range(source.n_batches), None, "Scoring"))


def _chosen(whole: Rows, log_p: np.ndarray) -> np.ndarray:
    firsts = whole.starts[:-1]
    chosen = whole.spread(log_p[firsts])
    # An alternative that is ahead counts 1, and one that ties, the chosen one too, counts a half.
    ahead = (log_p > chosen + TIE).view(np.int8) + (log_p >= chosen - TIE).view(np.int8)
    halves = np.add.reduceat(ahead * (1.0 if whole.count is None else whole.count), firsts)
    return np.array([log_p[firsts], 0.5 + halves / 2])


def score_choices(fitted: Fitted, given: Given | None) -> pd.DataFrame:
    """Tabulate the probability, the rank and the surprise of each choice. A set or a ranking has no rank."""
    if fitted.bound.spec.outcome != "one":
        data, modes = fitted.bound.on(given)
        log_p = _from_blocks(fitted, data.source(modes, 0))
        return pd.DataFrame({"probability": np.exp(log_p), "rank": np.nan, "surprise": -log_p}, data.labels)
    data, parts = _scored(fitted, given, True, _chosen)
    log_p, rank = np.hstack(parts)
    log_p[(log_p < IMPOSSIBLE) & fitted.is_separated] = -np.inf
    return pd.DataFrame({"probability": np.exp(log_p), "rank": rank, "surprise": -log_p}, index=data.labels)


def score_rows(fitted: Fitted, table: Given | None) -> pd.Series:
    """Give each row of a table its probability."""
    data, parts = _scored(fitted, table, False, lambda whole, log_p: (whole.origin, log_p))
    assert isinstance(data, TableData)
    values = np.full(len(data.frame), np.nan)
    for rows, log_p in parts:
        if fitted.is_separated:
            log_p[log_p < IMPOSSIBLE] = -np.inf
        values[rows] = np.exp(log_p)
    return data.aligned(values).rename("probability")


def chosen_probabilities(fitted: Fitted, log: Given | None) -> pd.Series:
    """Give each choice of a log its probability. Unlike a rank, that needs no row for every alternative."""
    family = fitted.bound.family
    data, modes = fitted.bound.on(log)
    assert isinstance(data, LogData)
    # Blocks hold only the choices that some mode offers.
    is_plain = isinstance(family, LogitFamily) and len(family.layout.names) == family.layout.n_terms
    if not is_plain or not _offer_everything(data, modes):
        return score_choices(fitted, log)["probability"]
    log_p = _from_blocks(fitted, data.choice_sets(modes).cheapest())
    return pd.Series(np.exp(log_p), data.labels, name="probability")


def _from_blocks(fitted: Fitted, source: RowSource) -> np.ndarray:
    log_p = np.empty(len(source.order))
    with single_threaded_blas():
        for choices, part in Store(source, Budget(0)).map(choice_log_probabilities, fitted.point):
            log_p[choices] = part
    log_p[(log_p < IMPOSSIBLE) & fitted.is_separated] = -np.inf
    return log_p


def _offer_everything(data: LogData, modes: Modes) -> bool:
    if any(mode.mode.where is None for mode in modes.distinct):
        return True
    offered = [offered_localities(data.namespace, mode.where) for mode in modes.distinct]
    return bool(np.all(sum(own for own in offered if own is not None)))
