"""The mixed logit, and its results."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..base.blas import single_threaded_blas
from ..base.errors import check_option
from ..base.random import Seed, resolve_seed
from ..base.threads import takes_n_jobs
from ..events.log import EventLog
from ..sampling.designs import SamplingOption
from .data.log_data import LogData
from .data.partitioned import is_partitioned
from .data.source import PerChoice
from .data.table_data import TableData
from .data.weights import WeightType
from .families.mixed import MC_ERROR, MixedFamily, RandomOptions
from .fitted import Fit
from .mode import Mode
from .model import ChoiceModel
from .post.delta import Delta
from .post.welfare import Interval, price_names
from .random_tastes.laws import BOUNDED_VARIANCES, SIGNS, Law
from .results import ChoiceResults, Model
from .spec import Missing, Spec


class MixedResults(ChoiceResults):
    """The fit of a mixed logit. Its predictions average over the population, whatever a person chose before.

    Attributes
    ----------
    mc_error : Series
        The standard deviation that the simulated integrals add to each estimate. `bse` includes it.
    llf_mc_error : float
        The same for `llf`.
    n_points : int
        The points for each person that this accuracy took.
    """

    def __init__(self, model: Model, params: pd.Series, cov: ArrayLike, *, fit: Fit, **options: Any) -> None:
        super().__init__(model, params, cov, fit=fit, **options)
        assert isinstance(model.bound.family, MixedFamily) and fit.sampling_error is not None
        self._family = model.bound.family
        self._family.adopt(fit.point, fit.details)
        self.mc_error, self.sampling_error = fit.sampling_error, None
        self.llf_mc_error, self.n_points = fit.details["llf_error"], int(fit.details["n_points"])

    @property
    def _random_terms(self) -> pd.Index:
        return self.params.index[self._family.laws.terms]

    @takes_n_jobs
    def individual_params(self, *, n_jobs: int | None = None) -> pd.DataFrame:
        """Compute the posterior mean of each person's random coefficients, given that person's choices.

        `n_jobs` is the number of threads; by default, all cores.

        Returns
        -------
        DataFrame
            People by random terms. Without ``panel=``, every choice is a person.
        """
        with single_threaded_blas():
            means = list(self.fitted.bound.open().map(self._family.integrator.means, self.fitted.point))
        return pd.DataFrame(np.vstack(means), self._people(), self._random_terms)

    def _people(self) -> pd.Index:
        data, name = self.fitted.bound.data, self.fitted.bound.spec.panel
        if self._family.people is None:
            return data.labels
        firsts = np.unique(self._family.people, return_index=True)[1]
        if isinstance(data, LogData):
            events = data.log.listed(data.choices.events[firsts])
            column = data.log.options.sender if name == "sender" else name
            values = events[column if column in events else str(column).removeprefix("event.")]
        else:
            assert isinstance(data, TableData)
            values = data.frame[name].iloc[data.rows[data.begins[firsts]]]
        return pd.Index(values, name=name)

    def random_cov(self) -> pd.DataFrame:
        """Return the covariance of the random coefficients in the population, on the coefficients' own scale."""
        return pd.DataFrame(
            self._family.laws.moments(self.fitted.point)[1], self._random_terms, self._random_terms
        )

    def random_params(self) -> pd.DataFrame:
        """Tabulate the ``law``, ``mean`` and ``sd`` of each random coefficient itself, with the errors of both."""
        laws = self._family.laws
        means = self._with_errors(lambda params: laws.moments(params)[0], self._random_terms)
        sds = self._with_errors(
            lambda params: np.sqrt(laws.moments(params)[1].diagonal()), self._random_terms
        )
        columns = {
            "mean": means["value"],
            "se of mean": means["se"],
            "sd": sds["value"],
            "se of sd": sds["se"],
        }
        return pd.DataFrame({"law": laws.names, **columns})

    def _with_errors(
        self, function: Callable[[np.ndarray], np.ndarray], index: pd.Index, alpha: float = 0.05
    ) -> pd.DataFrame:
        delta = Delta(self.fitted)
        values = np.array([function(point) for point in delta.points])
        return delta.table(values, "value", index, alpha, self.fitted.record.df_inference)

    def wtp(self, price: str, alpha: float = 0.05, interval: Interval = "delta") -> pd.DataFrame:
        """Compute the population's mean willingness to pay, with the arguments of `ChoiceResults.wtp`.

        The price's coefficient must be fixed or "negative lognormal". It is the mean of people's ratios, which
        under a random price exceeds the ratio of the means.
        """
        laws, name = self._family.laws, price_names(self.fitted, price)[""]
        if dict(self._family.random_terms).get(name, "negative lognormal") != "negative lognormal":
            raise ValueError(
                f"Under the law of {price!r}, some people may not mind the price, so willingness to pay need have no "
                "mean. Keep its coefficient fixed, or make it 'negative lognormal'."
            )
        if not laws.signs.any():
            return super().wtp(price, alpha, interval)
        check_option("With lognormal coefficients, interval", interval, "delta")
        names = self.params.index[: laws.n_terms]
        table = self._with_errors(lambda params: laws.mean_ratios(params, names.get_loc(name)), names, alpha)
        return table.drop(index=name).rename(columns={"value": "wtp"})

    def effect(self, name: str, reference: float | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """Sum the terms of one variable at their mean coefficients, as `ChoiceResults.effect` does."""
        if self._family.laws.signs.any():
            raise ValueError(
                "effect() adds up coefficients, and a lognormal term's parameter is none. See random_params()."
            )
        return super().effect(name, reference, alpha)

    def _frames(self, alpha: float) -> list[pd.DataFrame]:
        laws = self._family.laws
        is_plain = laws.is_normal and len(laws.rows) == len(laws)
        return [
            *super()._frames(alpha),
            *([] if is_plain else [self.random_params().rename_axis("coefficient")]),
        ]

    def _notes(self) -> list[str]:
        people, laws = self._family.people, set(self._family.laws.names)
        whom = "choice" if people is None else f"of {people.max() + 1:,} people"
        notes = [
            f"Coefficients are drawn once for each {whom}. With {self.n_points:,} points for each, the Monte Carlo "
            f"error is at most {(self.mc_error / self.bse).max():.3f} of a standard error, and "
            f"{self.llf_mc_error:.2f} in the log-likelihood."
        ]
        if laws & SIGNS.keys():
            notes.append("A lognormal term's parameters are those of the log of its coefficient's size.")
        if laws & BOUNDED_VARIANCES.keys():
            notes.append("For a uniform or triangular law, sd. is half the width of the range.")
        if not self.converged:
            notes.append(
                "Spreads may not be identified. Try fewer random terms, or panel= if people chose again."
            )
        return [*notes, *super()._notes()]


class MixedLogit(ChoiceModel[MixedResults]):
    """The mixed logit: each person draws some coefficients from a continuous law, and then follows a logit.

    In a `MixtureLogit`, people fall into a few classes instead.

    Parameters
    ----------
    formula, data, groups
        As in `ConditionalLogit`.
    random : dict
        The law of each random term: "normal", "lognormal", "negative lognormal", "uniform" or "triangular".
        A categorical term gives it to each of its columns.
    panel : str, optional
        Whose choices share one draw: a column or, on a log, ``"sender"``. A weight is then that of the person.
        Without it, every choice has a draw of its own.
    correlated : bool or list of str
        Whether the normal and lognormal coefficients are correlated, or which of them.
    seed : int, optional
        Fixes the points of the integrals. By default they are the same in every run.
    sampling : {"auto", "exact"}
        All alternatives are always used. "auto" refuses a log on which even a logit would take hours.
    offset, weights, where, missing, weight_type
        As in `ConditionalLogit`.

    Notes
    -----
    A random term ``x`` has the parameters ``x`` and ``sd.x``. With z standard normal, its coefficient is
    ``x + sd.x * z``, or for the lognormal laws plus or minus the exponential of that. For the uniform and triangular
    laws, z lies between -1 and 1, so ``sd.x`` is half the range. Correlated terms have ``chol.a:b`` instead: row b
    and column a of the lower Cholesky factor of their covariance.

    References
    ----------
    Train, K. (2009). *Discrete Choice Methods with Simulation*. doi:10.1017/CBO9780511805271.

    Examples
    --------
    >>> import choicemodels_net as cmn
    >>> table = cmn.datasets.travel_mode()
    >>> model = cmn.MixedLogit("choice ~ gc + ttme + C(mode)", table, "individual", random={"ttme": "normal"})
    >>> model.fit().params.index[-1]
    'sd.ttme'
    """

    family, results_class = MixedFamily, MixedResults

    def __init__(
        self,
        formula: str,
        data: EventLog | pd.DataFrame,
        groups: PerChoice = None,
        *,
        random: Mapping[str, Law],
        panel: Hashable = None,
        correlated: bool | Sequence[str] = False,
        seed: Seed = None,
        sampling: SamplingOption = "auto",
        offset: str | None = None,
        weights: PerChoice = None,
        where: str | None = None,
        missing: Missing | None = None,
        weight_type: WeightType | None = None,
    ) -> None:
        if not isinstance(random, Mapping) or not random:
            raise ValueError("random= gives at least one term its law, as in random={'time': 'normal'}.")
        for term, law in random.items():
            check_option(f"The law of {term!r}", law, *get_args(Law))
        if isinstance(correlated, str):
            raise ValueError(f"correlated= is True, False or a list of terms, not {correlated!r}.")
        if is_partitioned(data):
            raise ValueError("A MixedLogit needs its table in memory. Pass table.compute().")
        _check_panel(panel, data)
        joint = list(correlated) if pd.api.types.is_list_like(correlated) else bool(correlated)  # type: ignore[arg-type]
        spec = Spec(
            self.family,
            {"": Mode(formula, sampling=sampling, offset=offset)},
            resolve_seed(0 if seed is None else seed),
            groups,
            weights,
            weight_type,
            missing=missing,
            panel=panel,
            where=where,
            options=RandomOptions(dict(random), joint),
        )
        super().__init__(spec, data)

    def fit(self, *arguments: Any, mc_error: float = MC_ERROR, **options: Any) -> MixedResults:  # type: ignore[override]
        """Maximise the likelihood, with as many points for each person as the accuracy needs.

        Parameters
        ----------
        mc_error : float
            The most Monte Carlo error in any estimate, as a share of its standard error. That of the log-likelihood
            is at most three times this number, for up to 1,000 people. A fit that falls short has not `converged`.
        *arguments, **options
            As in `ConditionalLogit.fit`. With ``panel=``, "HC0" is the sandwich over people.
        """
        if not 0 < mc_error < 1:
            raise ValueError(f"mc_error is a share of a standard error, between 0 and 1, not {mc_error!r}.")
        spec, family = self.bound.spec, self.bound.family
        assert isinstance(spec.options, RandomOptions)
        spec = replace(spec, options=replace(spec.options, mc_error=mc_error))
        # Each fit gets a family of its own, which keeps the number of points that it needed.
        self.bound = replace(self.bound, spec=spec, family=replace(family, options=spec.options))
        self.__dict__.pop("_profile", None)
        return super().fit(*arguments, **options)


def _check_panel(panel: Hashable, data: EventLog | pd.DataFrame) -> None:
    if pd.api.types.is_list_like(panel) or (isinstance(data, EventLog) and str(panel).startswith("sender.")):
        raise ValueError("panel= is the name of a column or, on a log, 'sender'. Make these values a column.")
    if isinstance(data, EventLog) and panel in ("receiver", data.options.receiver):
        raise ValueError(
            "The receiver is the outcome, so it cannot say whose choice it is. Use panel='sender'."
        )
