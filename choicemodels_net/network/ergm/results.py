"""The results of ERGMs and TERGMs."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
import pandas as pd
from scipy import linalg, sparse, special

from ...base.blas import single_threaded_blas
from ...base.errors import listing
from ...base.random import Seed, resolve_seed
from ..nesting import Sufficient
from ..network import Network
from ..results import NetworkResults, limit_notes, predicted
from ..types import AxesLike, SavedState
from .component import Component, ComponentFit, DegeneracyError
from .curves import curve_table
from .path_sampling import least_steps, log_likelihood
from .plots import plot_curves, plot_traces
from .prediction import ConditionalChances
from .sample_space import Piece
from .sampler import derived_seed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# summary() computes a log-likelihood unasked only if it takes fewer proposals than this.
_PATIENCE = 3e8
_PREDICTIVE_DRAWS = 200
_RELATIVE = (
    "The log-likelihood, AIC and BIC are relative to the model whose coefficients are all 0. Compare them only under "
    "the same constraints."
)


def _entries(matrix: sparse.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return np.array(matrix[rows, columns], dtype=float).ravel() if len(rows) else np.zeros(0)


class ModelOfPieces(Protocol):
    """What the results need of an `ERGM` or a `TERGM` when they are made."""

    components: list[Component]
    parameter_names: list[str]
    is_offset: np.ndarray
    notes: list[str]


class ERGMResults(NetworkResults):
    """A fitted exponential random graph model.

    Attributes
    ----------
    params, bse : Series
        The estimates and their standard errors. An offset has its given value and no error.
    mc_error : Series
        The Monte Carlo error of each estimate, 0 where it is exact.
    llf : float
        The log-likelihood. Under dependence it is simulated on first use, and it is NaN for ``"mple"`` and
        ``"bayes"``. Under constraints on degrees or on the number of ties, it is relative to the model in which
        all networks that obey them are equally likely.
    pseudo_llf : float
        The log pseudo-likelihood of an ``"mple"`` fit.
    nobs : int
        The number of dyads that are free to vary and were observed.
    method : str
        The method that was asked for.
    """

    title = "ERGM Results"
    _spare_ties = 0

    def __init__(
        self,
        model: ModelOfPieces,
        fits: list[ComponentFit],
        method: str,
        seed: int,
        n_jobs: int | None = None,
    ) -> None:
        self._fits, self.method, self._seed, self._n_jobs = fits, method, seed, n_jobs
        self._parts: list[tuple[Component, ComponentFit]] = list(zip(model.components, fits, strict=True))
        theta, limits, errors = (
            np.concatenate([getattr(fit, name) for fit in fits]) for name in ("theta", "limits", "mc_error")
        )
        cov = fits[0].cov.copy() if len(fits) == 1 else linalg.block_diag(*(fit.cov for fit in fits))
        constant = [
            np.zeros(len(fit.theta), bool) if fit.is_constant is None else fit.is_constant for fit in fits
        ]
        self._is_given = model.is_offset | np.concatenate(constant)
        held = (limits != 0) | self._is_given
        cov[held] = cov[:, held] = errors[held] = np.nan
        self._shown = ~np.concatenate([part.parameters.is_random for part in model.components])
        names = pd.Index(list(itertools.compress(model.parameter_names, self._shown)))
        self.mc_error = pd.Series(errors[self._shown], names)
        self.pseudo_llf = sum(fit.pseudo_llf for fit in fits)
        super().__init__(
            model,
            pd.Series(np.where(limits != 0, limits, theta)[self._shown], names),
            cov[np.ix_(self._shown, self._shown)],
            nobs=sum(part.n_observed for part in model.components),
            converged=all(fit.converged for fit in fits),
            cov_type=next((fit.cov_type for fit in fits if fit.cov_type != "nonrobust"), "nonrobust"),
        )
        self.notes = [
            *model.notes,
            *(limit_notes(self.params[~model.is_offset[self._shown]]) if limits.any() else []),
            *dict.fromkeys(note for fit in fits for note in fit.notes),
        ]
        if self._is_relative and method == "mle":
            self.notes.append(_RELATIVE)
        for part, fit in self._parts:
            if at_zero := [
                part.names[k] for k in part.parameters.decays if fit.free[k] and fit.theta[k] == 0
            ]:
                note = f"{listing(at_zero)} is at its lower bound, where errors are only a rough guide."
                self.notes.append(note)

    def compute_llf(self, mc_error: float | None = None) -> float:
        """Simulate the log-likelihood to a Monte Carlo error of about `mc_error`, and keep it as `llf`.

        The default, which `llf` uses, is 0.2: less on small networks, and more on large ones.
        """
        if mc_error is not None and not 0 < mc_error < np.inf:
            raise ValueError("mc_error must be a positive number.")
        wanted = [k for k, fit in enumerate(self._fits) if fit.llf is None or (fit.llf_error and mc_error)]
        with single_threaded_blas():
            for k in wanted:
                part, fit = self._parts[k]
                share = None if mc_error is None else mc_error / np.sqrt(len(wanted))
                seed = derived_seed(self._seed, k, 1)
                fit.llf, fit.llf_error = log_likelihood(part, fit, seed, self._n_jobs, share)
        self._llf = float(np.sum([fit.llf for fit in self._fits]))
        return self._llf

    def _compute_llf(self) -> float:
        return self.compute_llf()

    @property
    def llf_mc_error(self) -> float:
        """The Monte Carlo error of `llf`."""
        if np.isnan(self.llf):  # asking for it simulates it, and its errors with it
            return np.nan
        return float(np.linalg.norm([fit.llf_error for fit in self._fits]))

    @property
    def _is_relative(self) -> bool:
        return self._parts[0][0].rule is not None

    @property
    def llnull(self) -> float:
        """The log-likelihood of the model with `edges` alone, in each of its parts. NaN where `llf` is relative."""
        if self._is_relative or self._parts[0][0].pieces[0].targets is not None:
            return np.nan
        counts = np.array(
            [[part.n_ties, part.n_observed - part.n_ties] for part, _ in self._parts], dtype=float
        )
        return float(special.xlogy(counts, counts / counts.sum(axis=1, keepdims=True)).sum())

    @property
    def deviance(self) -> float:
        """Minus twice the log-likelihood: R's residual deviance."""
        return -2 * self.llf

    @property
    def null_deviance(self) -> float:
        """The deviance when all coefficients are 0, as in R. It is 0 where `llf` is relative."""
        return 0.0 if self._is_relative else 2 * np.log(2) * self.nobs

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo R-squared against `llnull`."""
        return 1 - self.llf / self.llnull if self.llnull else np.nan

    @property
    def df_model(self) -> float:  # type: ignore[override]
        """The number of estimated parameters. A smooth term counts its effective number."""
        count = int(np.count_nonzero(self._shown & ~self._is_given))
        return count - sum(fit.shrinkage for fit in self._fits) if self._has_curves else count

    @property
    def _has_curves(self) -> bool:
        return any(part.parameters.smooth for part, _ in self._parts)

    def curves(self, alpha: float = 0.05) -> dict[str, pd.DataFrame]:
        """Return each smooth term's curve over the observed counts, with a simultaneous band.

        Returns
        -------
        dict of DataFrame
            By term: ``curve``, ``std err``, and the ``lower`` and ``upper`` edge of a band that holds the whole
            curve with probability ``1 - alpha``.
        """
        if not self._has_curves:
            raise ValueError("The model has no curves. Add smooth_esp() or smooth_degree() to its formula.")
        return {
            part.prefix + shape.name: curve_table(part, shape, fit.theta[own], fit.cov[own, own], alpha)
            for part, fit in self._parts
            for shape, own in part.parameters.smooth
        }

    def plot_curves(self, alpha: float = 0.05, ax: AxesLike = None) -> "Figure":
        """Plot `curves`. `ax` has one axes for each."""
        return plot_curves(self.curves(alpha), alpha, ax)

    def _traces(self) -> dict[str, np.ndarray]:
        return {
            name: fit.trace[..., k]
            for part, fit in self._parts
            if fit.trace is not None
            for k, name in enumerate(part.names)
            if fit.free[k] and not part.parameters.is_random[k]
        }

    def plot_trace(self, ax: AxesLike = None) -> "Figure":
        """Plot each chain's path and the distribution of the draws, with a row of two `ax` for each parameter.

        The draws are the posterior's, or else the statistics of the last simulated networks less the observed
        ones, which should hover within half a standard deviation of 0.
        """
        if not (traces := self._traces()):
            raise ValueError("This fit ran no chains to plot. Check it with gof().")
        return plot_traces(traces, self.method != "bayes", ax)

    def _thetas(self, n: int, seed: int) -> list[np.ndarray]:
        return [fit.theta[None] for fit in self._fits]

    def _simulate_pieces(
        self, pieces: list[list[Piece]], n: int, seed: int, n_jobs: int | None
    ) -> Iterator[Any]:
        densities = [fit.density for fit in self._fits]
        return self.model.draw(pieces, self._thetas(n, seed), densities, n, seed, n_jobs, self._spare_ties)

    def _simulations(self, n: int, seed: int, n_jobs: int | None) -> Iterator[Any]:
        return self._simulate_pieces([part.sampled for part, _ in self._parts], n, seed, n_jobs)

    def predict(
        self,
        pairs: pd.DataFrame | None = None,
        conditional: bool = True,
        n: int = 1000,
        seed: Seed = None,
        n_jobs: int | None = None,
    ) -> pd.Series | pd.DataFrame:
        """Return the probability of a tie. That of a pair which the constraints fix is 0 or 1.

        Parameters
        ----------
        pairs : DataFrame, optional
            Node ids in the columns ``source`` and ``target``. By default all pairs, up to 10,000 nodes.
        conditional : bool
            Whether all other dyads are as observed, which makes the probability exact; missing ones are imputed.
            Otherwise it is the share of `n` simulated networks that have the tie, or exact if dyads are independent.
        n, seed, n_jobs
            As for `simulate`.

        Returns
        -------
        Series or DataFrame
            A probability for each row of `pairs`, or a table of sources by targets: with two modes, of the first
            by the second.
        """
        network, rule = self.model.network, self._parts[0][0].rule
        if not conditional and not all(part.dyads_are_independent for part, _ in self._parts):
            times = reduce(add, (drawn.adjacency for drawn in self._draw(n, seed, n_jobs)))
            return predicted(network, lambda source, target: _entries(times, source, target) / n, pairs)
        if rule is not None and rule.fixes_count:
            raise ValueError(
                "Under these constraints the other dyads decide each one. Pass conditional=False."
            )
        if conditional and self.model.target_stats and not self._parts[0][0].dyads_are_independent:
            raise ValueError(
                "A fit to target_stats has no observed dyads to condition on. Pass conditional=False."
            )
        seed = resolve_seed(seed)
        thetas = zip(self._parts, self._thetas(_PREDICTIVE_DRAWS, seed), strict=True)
        parts = [ConditionalChances(part, fit, own, seed, n_jobs) for (part, fit), own in thetas]

        def probabilities(source: np.ndarray, target: np.ndarray) -> np.ndarray:
            chances = _entries(network.adjacency, source, target)
            for part in reversed(parts):  # the dyads within blocks overwrite those between them
                part.fill(chances, source, target)
            return chances

        return predicted(network, probabilities, pairs)

    def _default_panels(self) -> Sequence[str] | None:
        return None if self._parts[0][0].pieces[0].targets is None else ["model"]

    def _data_identity(self) -> Hashable:
        space = self.model.space_identity()
        return super()._data_identity() if space is None else (super()._data_identity(), space)

    def _statistics(self, network: Any) -> pd.Series:
        """Count what each coefficient multiplies: for a curved term, its statistic at the estimated decay."""
        values = []
        for (part, fit), pieces in zip(self._parts, self.model.pieces_of(network), strict=True):
            statistics = replace(part, pieces=pieces).statistics
            own = pd.Series(statistics @ part.parameters.jacobian(fit.theta), part.names)
            hidden = part.parameters.penalised.copy()
            hidden[part.parameters.decays] = True
            values.append(own[~hidden])
        return pd.concat(values)

    def _lr_obstacle(self) -> str | None:
        if any(fit.llf is not None and np.isnan(fit.llf) for fit in self._fits):
            return "A likelihood ratio needs two fits by method='mle'."
        return None

    def _sufficient(self, networks: list[Network]) -> Sufficient:
        data = networks if isinstance(self.model.network, list) else networks[0]
        values, etas, offsets, owners = [], [], [], []
        given = self.model.split(self._is_given)
        for (part, fit), pieces, is_given in zip(self._parts, self.model.pieces_of(data), given, strict=True):
            values.append(replace(part, pieces=pieces).statistics)
            etas.append(part.parameters.eta(fit.theta))
            offsets.append(is_given[part.parameters.owner])
            owners.append(part.names[part.parameters.owner])
        value, eta, offset, owner = map(np.concatenate, (values, etas, offsets, owners))
        curved = [part.names[decay - 1] for part, _ in self._parts for decay in part.parameters.decays]
        curves = [owner[~offset] == name for name in curved]
        return Sufficient(value[~offset], value[offset] @ eta[offset], curves)

    def _method_name(self) -> str:
        if self.method == "mple" and np.isnan(self.llf):
            return "MPLE"
        return "Monte Carlo MLE" if self._traces() else "Exact MLE"

    def _facts(self) -> list[tuple[str, str]]:
        facts = [*self.model.describe(), ("Method", self._method_name()), ("Converged", str(self.converged))]
        if self.method == "mple":
            facts.append(("Covariance type", self.cov_type))
        if sum(least_steps(part, fit) for part, fit in self._parts if fit.llf is None) > _PATIENCE:
            return [*facts, ("Log-likelihood", "ask for .llf")]
        try:
            llf = self.llf
        except DegeneracyError:
            return [*facts, ("Log-likelihood", "does not mix")]
        if np.isnan(llf):
            return [*facts, ("Log pseudo-likelihood", f"{self.pseudo_llf:,.2f}")]
        criteria = {"Log-likelihood": llf, "AIC": self.aic, "BIC": self.bic}
        criteria |= {"Null deviance": self.null_deviance, "Residual deviance": self.deviance}
        facts += [(name, f"{value:,.2f}") for name, value in criteria.items()]
        if self.llf_mc_error:
            facts.append(("Log-lik. MC error", f"{self.llf_mc_error:.2f}"))
        return facts

    def _frames(self, alpha: float) -> list[pd.DataFrame]:
        frame = self.summary_frame(alpha)
        if self._traces():
            frame["MC error"] = self.mc_error
        if not self._has_curves:
            return [frame]
        basis = np.concatenate([part.parameters.penalised for part, _ in self._parts])
        return [frame[~basis], *(curve.rename_axis(name) for name, curve in self.curves(alpha).items())]

    def _state(self) -> SavedState:
        fits = list(map(vars, self._fits))
        return {"model": self.model, "fits": fits, "method": self.method, "seed": self._seed}

    @classmethod
    def _from_state(cls, state: SavedState) -> Self:
        return cls(**{**state, "fits": [ComponentFit(**fit) for fit in state["fits"]]})
