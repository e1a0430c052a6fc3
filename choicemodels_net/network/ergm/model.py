"""What ERGM and TERGM share: their statistics, `fit` and `simulate`."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic, Literal, TypedDict, TypeVar, Unpack, overload

import numpy as np
import pandas as pd

from ...base.blas import single_threaded_blas
from ...base.errors import check_count, listing, unknown_name
from ...base.random import Seed, resolve_seed
from ...base.saving import Savable
from ...base.threads import thread_count
from ..network import Network
from ..results import report_limits
from ..types import ByName
from .component import Component
from .dyad_table import DyadTable
from .fitting import ERGMRequest, Method, fit_component, table_of
from .mple import CovType
from .parameters import Penalty
from .posterior import PosteriorResults
from .results import ERGMResults
from .sample_space import Piece
from .sampler import derived_seed
from .simulation import SPARE_TIES_PER_NODE, draw_states
from .table_fits import finite

MOST_PARAMETERS = 1500
_MOST_TIES = 10**8
_VARIANCE_PRIOR, _PRIOR_SD, _DECAY_PRIOR_SD = (0.5, 0.025), 10, 1

Data = TypeVar("Data", Network, list[Network])
Fitted = TypeVar("Fitted", bound=ERGMResults)
Posterior = TypeVar("Posterior", bound=PosteriorResults)


def by_name(
    values: Any, names: Sequence[str], what: str, default: np.ndarray | float | None = None
) -> np.ndarray:
    """Read one value for each name from a dict, a Series or a sequence. With a `default`, one number will do."""
    if isinstance(values, Mapping | pd.Series):
        for name in values.keys():  # noqa: SIM118 (a Series iterates over its values)
            if name not in names:
                raise unknown_name(f"parameter in {what}", name, names)
        filled = np.broadcast_to(np.nan if default is None else default, len(names))
        values = [values.get(name, fallback) for name, fallback in zip(names, filled, strict=True)]
    elif default is not None and np.ndim(values) == 0:
        values = np.broadcast_to(default if values is None else values, len(names))
    values = np.array([] if values is None else values, dtype=float, ndmin=1)
    if values.shape != (len(names),) or np.isnan(values).any():
        wanted = f"a number for each of {listing(names, 10)}" if len(names) else "terms to go with it"
        raise ValueError(f"{what} needs {wanted}.")
    return values


class FitKeywords(TypedDict, total=False):
    """The keyword arguments of ``fit()``, for editors."""

    mc_error: float | None
    cov_type: CovType | None
    draws: int | None
    chains: int | None
    prior_mean: ByName | None
    prior_sd: ByName | None
    variance_prior: tuple[float, float] | None


class ERGMBase(Savable, Generic[Data, Fitted, Posterior]):
    """A subclass calls `_set_components`, and says how its data and their pieces turn into each other."""

    _results: type[Fitted]
    _posterior: type[Posterior]
    _random_effects = False
    network: Data
    notes: list[str]

    def pieces_of(self, data: Data) -> list[list[Piece]]:
        """Split data that are shaped like `network` into each component's pieces."""
        raise NotImplementedError

    def _assemble(self, pieces: list[list[Piece]]) -> Data:
        """Put each component's simulated pieces together again."""
        raise NotImplementedError

    def describe(self) -> list[tuple[str, str]]:
        """List the facts about the data for the head of a summary."""
        raise NotImplementedError

    def space_identity(self) -> Hashable:
        """Digest the constraints and the targets. None means that there are none."""
        return None

    def _set_components(self, prefixes: Sequence[str], offset_coef: ByName | None) -> None:
        self.components = list(map(Component, self.pieces_of(self.network), prefixes))
        for component in self.components:
            if not component.design.terms:
                raise ValueError("The formula has no terms. Start with 'edges'.")
        self.parameter_names = np.concatenate([component.names for component in self.components]).tolist()
        self.is_offset = np.concatenate([component.parameters.offset for component in self.components])
        offset_names = np.array(self.parameter_names)[self.is_offset].tolist()
        self.offset_coef = by_name(offset_coef, offset_names, "offset_coef")

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Give each component its own columns."""
        return np.split(values, np.cumsum([len(part.names) for part in self.components])[:-1], axis=-1)

    def _offsets(self) -> np.ndarray:
        values = np.full(len(self.parameter_names), np.nan)
        values[self.is_offset] = self.offset_coef
        return values

    @property
    def statistics(self) -> pd.Series:
        """The observed statistics, by name."""
        names = [part.prefix + name for part in self.components for name in part.design.names]
        is_random = [part.parameters.is_random[part.parameters.owner] for part in self.components]
        shown = ~np.concatenate(is_random)
        values = np.concatenate([part.statistics for part in self.components])
        # Thirds of triangles add up inexactly.
        whole = np.abs(values - values.round()) < 1e-12 * np.abs(values)
        return pd.Series(np.where(whole, values.round(), values), index=names)[shown]

    @overload
    def fit(
        self,
        method: Literal["bayes"],
        seed: Seed = ...,
        n_jobs: int | None = ...,
        **options: Unpack[FitKeywords],
    ) -> Posterior: ...

    @overload
    def fit(
        self,
        method: Method | None = ...,
        seed: Seed = ...,
        n_jobs: int | None = ...,
        **options: Unpack[FitKeywords],
    ) -> Fitted: ...

    def fit(
        self,
        method: Method | None = None,
        seed: Seed = None,
        n_jobs: int | None = None,
        *,
        mc_error: float | None = None,
        cov_type: CovType | None = None,
        draws: int | None = None,
        chains: int | None = None,
        prior_mean: ByName | None = None,
        prior_sd: ByName | None = None,
        variance_prior: tuple[float, float] | None = None,
    ) -> Fitted | Posterior:
        """Estimate the parameters.

        Parameters
        ----------
        method : {"mle", "mple", "bayes"}, optional
            Maximum likelihood, maximum pseudo-likelihood, or the posterior. The default is ``"mle"``, which is
            exact if dyads depend on nothing but their reverse, and ``"bayes"`` with random effects.
        seed : int or Generator, optional
            Makes the fit repeatable, whatever the number of threads.
        n_jobs : int, optional
            Threads; all cores by default.
        mc_error : float, optional
            For ``"mle"``: the Monte Carlo error to aim at, as a share of the standard errors. By default 0.03,
            rising to 0.1 on very large networks.
        cov_type : {"godambe", "bootstrap", "nonrobust"}, optional
            For ``"mple"``: the sandwich (the default of `ERGM`), refits (the default of `TERGM`), or the errors
            of the logistic regression, which dependence makes invalid.
        draws : int, optional
            For ``"mple"``: the simulated networks behind the errors. By default 400, falling to 32 on very large
            networks, or none if the observed ties give a precise sandwich. For ``"bayes"``: the draws of each
            chain, by default enough to be worth 400 independent ones.
        chains : int, optional
            For ``"bayes"``: the number of chains, 4 by default.
        prior_mean, prior_sd : float, sequence or dict by name, optional
            For ``"bayes"``: independent normal priors. By default the mean is 0 and the standard deviation 10;
            more for a term that no tie changes by as much as 1, and 1 for a decay.
        variance_prior : (float, float), optional
            For random effects: the shape and scale of their variance's inverse-gamma prior, by default 0.5 and 0.025.

        Returns
        -------
        ERGMResults
            `TERGMResults` for a `TERGM`, and `PosteriorResults` for ``"bayes"``.

        Raises
        ------
        DegeneracyError
            If no coefficients give networks like the observed one.
        """
        method = method or ("bayes" if self._random_effects else "mle")
        request = ERGMRequest(method, mc_error, cov_type, draws, chains, prior_mean, prior_sd, variance_prior)
        self._check_request(request)
        seed, n_jobs, fits = resolve_seed(seed), thread_count(n_jobs), []
        with single_threaded_blas():
            tables = [table_of(component, derived_seed(seed), n_jobs) for component in self.components]
            priors = self._priors(tables, request) if method == "bayes" else [None] * len(tables)
            for k, (part, values) in enumerate(
                zip(self.components, self.split(self._offsets()), strict=True)
            ):
                offsets = values[part.parameters.offset]
                own_seed = derived_seed(seed, k)
                fits.append(fit_component(part, tables[k], offsets, request, priors[k], own_seed, n_jobs))
        kind: type[Fitted | Posterior] = self._posterior if method == "bayes" else self._results
        results = kind(self, fits, method, seed, n_jobs)
        if any(fit.limits.any() for fit in fits):
            report_limits(results.params.drop(np.array(self.parameter_names)[self.is_offset]))
        return results.warn_unless_converged()

    def _check_request(self, request: ERGMRequest) -> None:
        method = request.method
        if self._random_effects and method != "bayes":
            raise ValueError(
                "Random effects need method='bayes'. Without network terms, P2 fits them by likelihood."
            )
        if request.variance_prior is not None and not self._random_effects:
            raise ValueError("variance_prior is for models with random_effects=True.")
        if method != "mle" and any(part.parameters.smooth for part in self.components):
            raise ValueError("Smooth terms need method='mle', which chooses their penalty.")
        if len(self.parameter_names) > MOST_PARAMETERS:
            raise ValueError(
                f"The model has {len(self.parameter_names):,} parameters, and the limit is {MOST_PARAMETERS:,}. "
                "Merge levels, or use P1 or P2 for an effect per node."
            )
        for part, offsets in zip(self.components, self.split(self.is_offset), strict=True):
            if part.rule is not None and method == "mple":
                raise ValueError(
                    "Under constraints on degrees or on the number of ties, a dyad cannot always change on its own, "
                    "so the pseudo-likelihood does not apply. Use method='mle'."
                )
            if part.pieces[0].targets is not None and method != "mle":
                raise ValueError("target_stats= needs method='mle', since there is no observed network.")
            if part.n_observed == 0:
                raise ValueError(
                    f"No {'observed ' * part.has_missing}dyad is free to vary, "
                    f"so {listing(part.names)} cannot be estimated."
                )
            if offsets.all() and method == "bayes":
                raise ValueError(
                    f"{listing(part.names)} has no parameter to sample. Add a term that is no offset."
                )

    def _priors(self, tables: list[DyadTable], request: ERGMRequest) -> Sequence[Penalty | None]:
        variance_prior = _VARIANCE_PRIOR if request.variance_prior is None else request.variance_prior
        shape_and_scale = by_name(variance_prior, ["shape", "scale"], "variance_prior")
        wide, named = [], []
        for part, table in zip(self.components, tables, strict=True):
            wide.append(_PRIOR_SD / np.minimum(part.parameters.units(table.ranges.largest), 1))
            wide[-1][part.parameters.decays] = _DECAY_PRIOR_SD
            named.append(~part.parameters.offset & ~part.parameters.penalised)
        own = np.concatenate(named)
        names = np.array(self.parameter_names)[own].tolist()
        means, sds = np.zeros(len(own)), np.full(len(own), np.inf)
        means[own] = by_name(request.prior_mean, names, "prior_mean", 0)
        sds[own] = by_name(request.prior_sd, names, "prior_sd", np.concatenate(wide)[own])
        positive = np.append(sds[own], shape_and_scale)
        if not (np.isfinite(means).all() and np.isfinite(positive).all() and (positive > 0).all()):
            raise ValueError(
                "prior_mean must be finite, and prior_sd and variance_prior finite and positive."
            )
        priors = zip(self.components, self.split(means), self.split(sds**-2.0), strict=True)
        return [
            replace(part.parameters.penalty(tuple(shape_and_scale)), mean=mean, fixed_precision=precision)
            for part, mean, precision in priors
        ]

    def simulate(
        self,
        params: ByName,
        n: int = 1,
        seed: Seed = None,
        n_jobs: int | None = None,
        sweeps: float | None = None,
    ) -> list[Data]:
        """Draw from the model at given parameters, starting at its data, which may have no ties.

        Parameters
        ----------
        params : sequence, dict or Series
            A value for each parameter. Offsets may be left out of a dict.
        n : int
            How many draws.
        seed : int or Generator, optional
            Makes the draws repeatable, whatever the number of threads.
        n_jobs : int, optional
            Threads; all cores by default.
        sweeps : float, optional
            The proposals before each draw, per tie. By default a pilot run finds how many make draws independent.

        Returns
        -------
        list
            Networks, or for a `TERGM` lists with a network for each transition.
        """
        check_count(n, "n", 1)
        if sweeps is not None and not 0 < sweeps < np.inf:
            raise ValueError("sweeps must be a positive number.")
        thetas, densities = [], []
        defaults = self._offsets() if isinstance(params, Mapping | pd.Series) else None
        values = by_name(params, self.parameter_names, "params", defaults)
        for part, theta in zip(self.components, self.split(values), strict=True):
            if not part.parameters.allows(theta):
                raise ValueError("A decay must lie between 0 and 20.")
            thetas.append(finite(part, theta)[None])
            table = DyadTable(
                [piece.with_ties(piece.ties) for piece in part.independent_part().pieces], n_jobs
            )
            ties = table.sketch.expected_ties(thetas[-1][0, part.parameters.independent])
            if part.rule is not None:
                ties = 0 if part.rule.fixes_count else min(ties, part.rule.most_ties)
            if ties > _MOST_TIES:
                raise ValueError(
                    f"These parameters give about {ties:,.0f} ties, and the limit is {_MOST_TIES:,}. For a mean "
                    "degree of d among n nodes, edges is about log(d / n)."
                )
            densities.append(ties / max(part.n_free, 1))
        lengths = None if sweeps is None else (sweeps, sweeps)
        pieces = [part.sampled for part in self.components]
        seed = resolve_seed(seed)
        return list(self.draw(pieces, thetas, densities, n, seed, n_jobs, SPARE_TIES_PER_NODE, lengths))

    def draw(
        self,
        pieces: list[list[Piece]],
        thetas: list[np.ndarray],
        densities: list[float],
        n: int,
        seed: int,
        n_jobs: int | None,
        spare: int = 0,
        sweeps: tuple[float, float] | None = None,
    ) -> Iterator[Data]:
        """Simulate `pieces`, given for each component one row of `thetas` or a row for each draw."""
        streams = []
        for k, part in enumerate(self.components):
            etas = np.array([part.parameters.eta(theta) for theta in thetas[k]])
            own_seed = derived_seed(seed, k)
            streams.append(draw_states(pieces[k], etas, densities[k], n, own_seed, n_jobs, spare, sweeps))
        for states in zip(*streams, strict=True):
            parts = zip(pieces, states, strict=True)
            yield self._assemble([list(map(Piece.with_ties, own, state)) for own, state in parts])
