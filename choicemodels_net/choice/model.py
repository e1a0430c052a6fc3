"""What the choice models share: statsmodels' likelihood methods, fitting and saving."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, Self, TypeVar, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from statsmodels.base.model import LikelihoodModel

from ..base.aliases import SavedState
from ..base.columns import as_pandas
from ..base.errors import check_option, listing
from ..base.memory import check_memory
from ..base.saving import Savable
from ..base.threads import map_blocks, takes_n_jobs, using_threads
from ..formula.expression import Environment
from ..sampling.designs import SamplingOption, as_design
from .binding import MEMORY_LIMIT, Bound, Given, bind
from .data.log_data import LogData
from .data.saved_data import used_of_log, used_of_table
from .data.source import PerChoice
from .data.weights import WeightType
from .families.family import Family, FamilyOptions
from .fit_arguments import Optimizer, options_of, refuse_unsupported
from .fitted import Fit, Fitted
from .fitting import CovType, FitOptions, ProfileLikelihood, fit
from .likelihood.layout import Params, read_params
from .mode import Mode, keys_of
from .post.drift import score_residuals
from .post.listing import in_order_of_choices
from .post.uses import Uses
from .restrictions import Penalty, read_constraints
from .results import ChoiceResults
from .spec import Spec

if TYPE_CHECKING:
    from distributed import Client

MOST_TABLE_ROWS = 100_000_000
_TABLE_ROW_BYTES, _TABLE_CELL_BYTES = 135, 12  # at the peak, while a table is joined and sorted
ResultsClass = TypeVar("ResultsClass", bound=ChoiceResults)


class ChoiceModel(Savable, LikelihoodModel, Generic[ResultsClass]):
    """The likelihood of a family of choice models on a log or a table.

    A subclass names its `family` and its `results_class`, and turns its arguments into a `Spec`.

    Attributes
    ----------
    bound : Bound
        The request and its data.
    """

    family: ClassVar[type[Family]]
    results_class: type[ResultsClass]

    def __init__(self, spec: Spec | Bound, data: Given | None = None) -> None:
        self.bound = spec if isinstance(spec, Bound) else bind(spec, data, Environment.of_caller())
        super().__init__(pd.Series(np.ones(len(self.bound.copies.data.weights), np.int8), name="chosen"))
        self.data.xnames, self.nobs = self.bound.layout.names, self.bound.family.nobs

    @classmethod
    def from_bound(cls, bound: Bound) -> Self:
        """Make the model of a request that is bound already."""
        model = cls.__new__(cls)
        ChoiceModel.__init__(model, bound)
        return model

    @property
    def seed(self) -> int:
        """The seed that every sample of this model derives from."""
        return self.bound.spec.seed

    @property
    def weight_type(self) -> WeightType | None:
        """What its weights were taken to be."""
        return self.bound.spec.weight_type

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.bound.layout.n_terms} terms, {self.nobs:,.10g} choices; see fit()>"

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_profile"}

    @cached_property
    def _profile(self) -> ProfileLikelihood:
        return ProfileLikelihood(self.bound)

    def loglike(self, params: Params) -> float:
        """Compute the log-likelihood. A mixture's shares are those that suit `params` best."""
        return self._profile.at(params).llf

    def score(self, params: Params) -> np.ndarray:
        """Compute the gradient of the log-likelihood."""
        return self._profile.at(params).score

    def information(self, params: Params) -> np.ndarray:
        """Compute the observed information, the negative Hessian."""
        return self._profile.at(params).information

    def hessian(self, params: Params) -> np.ndarray:
        """Compute the Hessian of the log-likelihood."""
        return -self.information(params)

    def _at(self, params: Params) -> Fitted:
        """Take `params` for a fit's estimates."""
        layout = self.bound.layout
        if layout.n_modes > 1 or not self.bound.family.can_be_restricted:
            raise ValueError(
                "This model needs more than params: its shares, or the points of its integrals. Use predict(), "
                "surprise() and resid_score of the results of fit()."
            )
        values = pd.Series(read_params(params, layout.names), layout.names)
        if not np.isfinite(values).all():
            raise ValueError("params must be finite. For a separated fit, use the methods of its results.")
        return Fitted(
            self.bound, values, pd.DataFrame(), True, Fit(values.to_numpy(), {}, None, 0, None, np.nan)
        )

    def predict(self, params: Params, exog: Given | None = None) -> pd.Series:
        """Compute the probabilities at any `params`, as the results' ``predict`` does at the estimates."""
        uses = Uses()
        uses.fitted = self._at(params)
        return uses.predict(exog)

    def score_obs(self, params: Params) -> np.ndarray:
        """Compute each choice's weighted score, as choices by parameters. They add up to `score`."""
        return score_residuals(self._at(params)).to_numpy() * self.bound.data.weights[:, None]

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Given,
        subset: ArrayLike | None = None,
        drop_cols: None = None,
        **options: Any,
    ) -> Self:
        """Make the model, with the arguments of the class. `subset` is a mask or the labels of a table's rows."""
        if drop_cols is not None:
            raise ValueError("drop_cols= is not supported. Leave those terms out of the formula.")
        if subset is not None:
            if not isinstance(data := as_pandas(data), pd.DataFrame):
                raise ValueError("subset= is for a table in memory. On a log, use log.select().")
            data = data.loc[subset]
        return cls(formula, data, **options)  # type: ignore[arg-type]

    @takes_n_jobs
    def choice_table(self, *, n_jobs: int | None = None) -> pd.DataFrame:
        """List the rows that a fit uses, one for each alternative.

        `n_jobs` is the number of threads; by default, all cores.

        Returns
        -------
        DataFrame
            The columns are ``event`` (the index label in ``log.events``, or a table's choice id), ``sender``
            (for a log), ``alternative`` (the node, or a table's index label), ``mode`` (where there are
            several), ``chosen``, ``stratum``, ``offset`` and the formula's variables. The offset is the
            sampling offset plus the model's own. Where the copies of a weighted choice draw their own
            samples, ``copy`` numbers them.
        """
        if self.bound.spec.outcome != "one":
            raise ValueError(
                "choice_table() lists choices of one alternative, and this model's have several."
            )
        source, data, copies = self.bound.source, self.bound.data, self.bound.copies
        if isinstance(data, LogData) and not all(mode.sampling.is_sample for mode in source.modes.distinct):
            rows = int(data.namespace.risk_set.sizes(data.choices.ticks[source.order]).sum())
            way_out = "The fit needs no such table. To see one, use log.head() or a sampling design."
            if rows > MOST_TABLE_ROWS:
                raise ValueError(
                    f"The exact table has about {rows:,} rows, and choice_table() makes up to {MOST_TABLE_ROWS:,}. "
                    + way_out
                )
            keys = keys_of([one for mode in source.modes.distinct for one in mode.expressions])
            row_bytes = _TABLE_ROW_BYTES + _TABLE_CELL_BYTES * len(keys)
            if self.bound.spec.where is None:  # which may leave far fewer
                check_memory(rows * row_bytes, f"The exact table of about {rows:,} rows", way_out)
        table = in_order_of_choices(list(map_blocks(source.table, range(source.n_batches), None, "Listing")))
        if copies.numbers is not None:
            table.insert(1, "copy", copies.numbers[table["_position"]], allow_duplicates=True)
        return table.drop(columns="_position")

    def fit(
        self,
        start_params: Params | None = None,
        method: Optimizer = "newton",
        maxiter: int = 100,
        full_output: bool = True,
        disp: bool | int = False,
        *,
        use_t: bool | None = None,
        cov_type: CovType = "nonrobust",
        cov_kwds: Mapping[str, PerChoice] | None = None,
        n_jobs: int | None = None,
        client: "Client | None" = None,
        memory_limit: int | str = MEMORY_LIMIT,
        skip_hessian: bool = False,
        **unsupported: object,
    ) -> ResultsClass:
        """Maximise the likelihood.

        Parameters
        ----------
        start_params : dict or sequence, optional
            Where to start. The default is nearly always quicker.
        method, full_output, skip_hessian
            statsmodels' names, which change nothing: Newton's method finds the maximum that any of them seeks.
        maxiter : int
            The most Newton steps.
        disp : bool
            Whether to print a line about the convergence.
        use_t : bool, optional
            Whether tests and intervals use Student's distribution, with `df_resid` degrees of freedom or, for
            clustered errors, one fewer than there are clusters.
        cov_type : {"nonrobust", "HC0", "cluster"}
            The inverse information, the sandwich over choices, or the sandwich over clusters of choices.
            With sampling weights the inverse information is no covariance, so "nonrobust" gives "HC0".
        cov_kwds : dict, optional
            For "cluster", ``groups``: a column's name, a Series, or on a log ``"sender"``, ``"receiver"`` or
            ``"sender.attribute"``. statsmodels' small-sample factor applies unless ``use_correction`` is false.
            A list of two, such as ``["sender", "receiver"]``, clusters in two ways.
        n_jobs : int, optional
            The number of threads; by default, all cores. It does not change the result.
        client : dask.distributed.Client, optional
            A cluster whose workers make and hold the blocks. It does not change the result.
        memory_limit : int or str
            How much of the rows to keep between passes, in bytes or such as ``"4GB"``; with a `client`, on
            each worker. The others are made again in each pass. It does not change the result.

        Returns
        -------
        ChoiceResults
            For a model with several modes, `MixtureResults`.
        """
        check_option("method", method, *get_args(Optimizer))
        refuse_unsupported(unsupported)
        options = start_params, maxiter, cov_type, cov_kwds or {}, n_jobs, client, memory_limit, bool(use_t)
        return self._fit(FitOptions(*options), disp)

    def fit_constrained(
        self, constraints: object, start_params: Params | None = None, disp: bool = False, **options: Any
    ) -> ResultsClass:
        """Maximise the likelihood under linear constraints.

        Parameters
        ----------
        constraints : str, list of str or (matrix, vector)
            Equations such as ``"ivt = ovt, cost = -0.05"``, as in ``t_test``. A parameter that they fix has
            the error 0. With latent classes they decide which class is which, whatever its share.
        start_params, disp, **options
            As in `fit`.
        """
        equations = read_constraints(self.bound, constraints)
        return self._fit(options_of(start_params, options, constraints=equations), disp)

    def fit_regularized(
        self,
        method: Literal["elastic_net"] = "elastic_net",
        alpha: Params = 0.0,
        start_params: Params | None = None,
        refit: bool = False,
        *,
        L1_wt: float = 1.0,
        disp: bool = False,
        **options: Any,
    ) -> ResultsClass:
        """Minimise ``-llf / n + alpha * (L1_wt * |params| + (1 - L1_wt) * params ** 2 / 2)``.

        As in statsmodels' ``ConditionalLogit``, n counts a table's rows. On a log it counts the choices. The terms
        are not standardised. Where the likelihood has several maxima, the search starts at the plain fit.

        Parameters
        ----------
        method : {"elastic_net"}
            The only one.
        alpha : float, dict or sequence
            The weight of the penalty, or one for each coefficient. Shares and λ get none, and a single number
            spares a rate's intercept.
        refit : bool
            Whether to fit the terms that remain again, without the penalty. The errors then ignore the selection.
        L1_wt : float
            1 is the lasso, which has no standard errors. 0 is the ridge.
        start_params, disp, **options
            As in `fit`.
        """
        check_option("method", method, "elastic_net")
        penalty = Penalty.read(self.bound, alpha, L1_wt)
        if not (penalty.net.lasso + penalty.net.ridge).any():
            return self._fit(options_of(start_params, options), disp)
        results = self._fit(options_of(start_params, options, penalty=penalty), disp and not refit)
        if not refit:
            return results
        equations = np.eye(self.bound.layout.size + 1)[:-1][
            (results.fitted.point == 0) & (penalty.net.lasso > 0)
        ]
        return self._fit(options_of(results.params, options, constraints=equations), disp)

    def _fit(self, options: FitOptions, disp: bool | int) -> ResultsClass:
        with using_threads(options.n_jobs):
            outcome = fit(self.bound, options)
        if outcome.fitted.bound is not self.bound:  # the first draws failed their check
            self.bound = outcome.fitted.bound
            self.__dict__.pop("_profile", None)
        if disp:
            state = "Converged" if outcome.fitted.converged else "Did not converge"
            print(
                f"{state} in {outcome.fitted.record.iterations} steps, at the log-likelihood {outcome.llf:.4f}."
            )
        return self.results_class.from_outcome(self, outcome).warn_unless_converged()

    def _state(self) -> dict[str, object]:
        bound = self.bound
        spec, modes, names = bound.spec, bound.modes.distinct, bound.environment.saved_names()
        options = [spec.groups, spec.weights, spec.panel, spec.clustered_by]
        if isinstance(bound.data, LogData):
            data: Given = used_of_log(bound.data, modes, options)
        else:
            data = used_of_table(bound.given, modes, options, bound.environment)
        learned, is_format_1 = [mode.learned() for mode in modes], bound.environment.is_format_1
        return {
            "spec": spec.saved(),
            "data": data,
            "names": names,
            "learned": learned,
            "is_format_1": is_format_1,
        }

    @classmethod
    def _migrate(cls, state: SavedState, version: int) -> SavedState:
        """Format 1 held the arguments of the class, and its weights were frequencies."""
        arguments = dict(state["arguments"])
        data, modes = arguments.pop("data"), arguments.pop("modes", None)
        offset, n_modes = arguments.pop("offset", None), arguments.pop("n_modes", None)
        if modes is None:
            modes = {
                "": Mode(
                    arguments.pop("formula"), None, arguments.pop("sampling"), arguments.pop("strata"), offset
                )
            }
        elif isinstance(modes, str):
            modes = latent_classes(Mode(modes, offset=offset), n_modes)
        weight_type = None if arguments["weights"] is None else "frequency"
        spec = arguments | {"modes": modes, "seed": state["seed"], "weight_type": weight_type}
        return state | {"spec": spec, "data": data, "is_format_1": True}

    @classmethod
    def _from_state(cls, state: SavedState) -> Self:
        environment = Environment(state["names"], is_restricted=True, is_format_1=state["is_format_1"])
        spec = Spec(cls._family_of(state["spec"].get("options")), **state["spec"])
        return cls.from_bound(bind(spec, state["data"], environment, state["learned"]))

    @classmethod
    def _family_of(cls, options: FamilyOptions | None) -> type[Family]:
        """Return the family that serves a request with these options."""
        return cls.family


def latent_classes(mode: Mode, n_modes: int) -> dict[str, Mode]:
    return dict.fromkeys((f"class{number + 1}" for number in range(n_modes)), mode)


def check_modes(modes: Mapping[str, Mode]) -> dict[str, Mode]:
    if not isinstance(modes, Mapping) or len(modes) < 2:
        raise ValueError(
            "Give a formula, or a dict of at least two modes by name. One mode is a ConditionalLogit."
        )
    if not all(isinstance(name, str) and name for name in modes):
        raise ValueError(f"The modes' names must be text, not {listing(modes)}.")
    return dict(modes)


def strata_as_groups(strata: PerChoice, sampling: SamplingOption) -> PerChoice:
    """Take a table's `strata` for its choice id, as R's clogit does, unless a design would sample by them."""
    if strata is not None and sampling != "auto" and as_design(sampling, True).has_strata:
        raise ValueError(
            f"With stratified sampling, strata={strata!r} says how to sample the alternatives. Add groups=, the "
            "column that says which choice each row of the table belongs to."
        )
    return strata
