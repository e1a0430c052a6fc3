"""A fit, as predictions, simulations and diagnostics take it."""

import dataclasses
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..base.blas import single_threaded_blas
from ..base.saving import Savable
from .binding import Bound
from .data.log_data import LogData
from .families.logit import DemixedFamily


@dataclass(frozen=True)
class Restriction(Savable):
    """What kept a fit from the plain maximum.

    Attributes
    ----------
    df : float
        The number of parameters that it has in effect, the shares among them.
    constraints : ndarray or None
        One row for each equation, with the multiples of the full vector, and last what they add up to.
    is_penalized : bool
        Whether a penalty shrank the estimates.
    """

    df: float
    constraints: np.ndarray | None = None
    is_penalized: bool = False

    def _state(self) -> dict[str, object]:
        return dataclasses.asdict(self)


@dataclass(frozen=True)
class Fit(Savable):
    """What a fit knows besides its estimates.

    Attributes
    ----------
    point : ndarray
        The full parameter vector, with finite stand-ins for infinite estimates.
    designs : dict
        How each mode's rows were made.
    sample : str or None
        What identifies the sample. None if exact.
    modes : DataFrame or None
        For each of several modes: its share and that one's error, and its choices.
    clustered_by : optional
        The name of the column that the errors are clustered by.
    is_sandwich : bool
        Whether the errors are robust ones.
    details : dict
        What only its family records.
    cov : ndarray or None
        The covariance of `point`, with zeros for its stand-ins. Files of format 1 lack it.
    restriction : Restriction or None
        The constraints or the penalty under which the likelihood was maximised.
    df_inference : float or None
        The degrees of freedom of Student's distribution, if tests and intervals use that.
    """

    point: np.ndarray
    designs: dict[str, str]
    sample: str | None
    iterations: int
    sampling_error: pd.Series | None
    llnull: float
    modes: pd.DataFrame | None = None
    n_groups: int | None = None
    clustered_by: Hashable = None
    is_sandwich: bool = False
    details: dict[str, float] = dataclasses.field(default_factory=dict)
    cov: np.ndarray | None = None
    restriction: Restriction | None = None
    df_inference: float | None = None

    def _state(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


@dataclass(frozen=True)
class Fitted:
    """A bound model with its estimates, their covariance, and the `record` of how they came about."""

    bound: Bound
    params: pd.Series
    cov: pd.DataFrame
    converged: bool
    record: Fit

    @property
    def point(self) -> np.ndarray:
        return self.record.point

    @property
    def is_separated(self) -> bool:
        return bool(np.isinf(self.params.to_numpy()).any())

    def full_cov(self) -> np.ndarray:
        """Return the covariance of `point`, which has the logits of the shares too."""
        if self.record.cov is not None:
            return self.record.cov
        if self.bound.layout.n_modes > 1:
            raise ValueError(
                "These errors need the covariance of the shares, which files of release 0.1.0 lack. Fit the "
                "model again, with results.model.fit()."
            )
        names = self.params.index[np.isfinite(self.params)]
        own = self.cov.loc[names, names]
        return own.reindex(
            index=self.bound.layout.names, columns=self.bound.layout.names, fill_value=0
        ).to_numpy()

    def log_choices(self, method: str) -> LogData:
        """Return the choices, for a `method` that needs them to be those of a log."""
        data = self.bound.data
        if not isinstance(data, LogData):
            raise ValueError(
                f"{method}() is for fits to an EventLog. For a table, predict() gives the probabilities."
            )
        return data

    def posterior(self) -> np.ndarray:
        """Compute each choice's posterior over the modes, as choices by modes."""
        assert isinstance(self.bound.family, DemixedFamily)
        with single_threaded_blas():
            return self.bound.family.posterior(self.bound.open(), self.point)[:, self.bound.copies.firsts].T
