"""Binding a request to data: reading it, finding the formulas' names in it, and learning their columns."""

import copy
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from ..base.blas import single_threaded_blas
from ..base.columns import as_pandas
from ..base.errors import check_option
from ..base.memory import parse_bytes
from ..events.log import EventLog
from ..formula.design import Design
from ..formula.expression import Environment
from ..formula.factors import Factor
from .data.copies import Copies
from .data.log_data import LogData
from .data.partitioned import PartitionedData, in_memory, is_partitioned
from .data.several import MessageData, RankTable, SetTable
from .data.source import Data, Modes, PerChoice, RowSource
from .data.table_data import TableData
from .data.weights import settle_weights
from .families.family import Family
from .families.logit import LogitFamily
from .families.mixture import ClassOptions
from .families.several import RankFamily, SetFamily
from .likelihood.layout import ParameterLayout
from .likelihood.store import Budget, Store
from .mode import BoundMode, Learned, Mode
from .rates.data import RateData
from .spec import Spec

if TYPE_CHECKING:
    from distributed import Client

MEMORY_LIMIT = "1GB"
_COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3
Given: TypeAlias = EventLog | pd.DataFrame


@dataclass(frozen=True)
class Bound:
    """A request and its data, with everything decided that does not depend on the parameters.

    Attributes
    ----------
    given : EventLog or DataFrame
        The data as it came.
    data : Data
        Its choices. `copies` has them as often as a fit visits them.
    environment : Environment
        The user's own names that the formulas use.
    """

    spec: Spec
    given: Given
    data: Data
    copies: Copies
    modes: Modes
    environment: Environment
    family: Family

    @property
    def layout(self) -> ParameterLayout:
        return self.family.layout

    @cached_property
    def source(self) -> RowSource:
        """The batches. Making it decides what "auto" means, and runs any pilot of adaptive sampling."""
        with single_threaded_blas():
            return self.copies.data.source(self.modes, self.spec.seed, self.spec.effort)

    @cached_property
    def batches(self) -> RowSource:
        """The batches that the likelihood sums: those of `source`, or the same without rows."""
        with single_threaded_blas():
            return self.family.batches(self.source)

    @cached_property
    def fingerprint(self) -> str:
        return self.data.fingerprint() + (self.spec.where or "")

    def open(
        self, memory_limit: int | str = 0, n_jobs: int | None = None, client: "Client | None" = None
    ) -> Store:
        """Make a store of the batches."""
        budget = Budget(parse_bytes(memory_limit))
        if client is None:
            return Store(self.batches, budget, n_jobs)
        from .likelihood.cluster import ClusterStore

        return ClusterStore(self.batches, budget, client)

    def respecified(self, spec: Spec) -> "Bound":
        """Bind another request to the same data and the same names of the user's."""
        return bind(spec, self.given, self.environment)

    def on(self, given: Given | None, has_outcome: bool = True, settle: bool = True) -> tuple[Data, Modes]:
        """Bind the modes, with what they have learned, to new data of the same kind, or to their own."""
        spec = replace(self.spec, weights=None, period=self.spec.period if given is None else None)
        if given is None:
            given = self.given
        elif isinstance(self.data, LogData):
            if not isinstance(given, EventLog):
                raise ValueError(
                    "The model was fitted to an EventLog, so new data must be one too. Give it the earlier events "
                    "as well, which the features need: EventLog(all_events).select(start=...)."
                )
            given = self.data.conform(given)
        elif isinstance(given, EventLog):
            raise ValueError("The model was fitted to a DataFrame, so new data must be one too.")
        data = _read(spec, in_memory(as_pandas(given)), self.environment, has_outcome, self.data)
        modes = self.modes.map(lambda mode: mode.on(data.namespace, self.environment))
        if settle:
            data.settle(modes.distinct)
        return data, modes


def bind(spec: Spec, given: Given, environment: Environment, learned: list[Learned] | None = None) -> Bound:
    """Bind a request to data. A saved model brings what its modes had `learned`."""
    if isinstance(given := as_pandas(given), pd.DataFrame):
        given = given.copy(deep=not _COPIES_ON_WRITE)  # the fit must not see later changes
        groups, weights = _as_column(given, spec.groups, "groups"), _as_column(given, spec.weights, "weights")
        spec = replace(spec, groups=groups, weights=weights)
    elif pd.api.types.is_list_like(spec.weights) or pd.api.types.is_list_like(spec.groups):
        raise ValueError("Here groups= and weights= take the name of a column, not its values.")
    if spec.choose == "mutual" and (spec.family is not LogitFamily or spec.where is not None):
        raise ValueError("choose='mutual' is for a ConditionalLogit without where=.")
    spec = _with_outcome(spec, given)
    data = _read(spec, given, environment)
    modes = _bind_modes(spec, data, environment)
    data.settle(modes.distinct)
    spec = replace(spec, weight_type=settle_weights(data, spec.weights, spec.weight_type))
    for number, mode in enumerate(modes.distinct):
        _learn(mode, data, learned[number] if learned else None)
    environment.close()

    are_frequencies = spec.weight_type != "sampling"
    copies = Copies.of(data, modes, are_frequencies)
    names = [name for label, mode in modes.by_name.items() for name in mode.parameter_names(label)]
    widths = [len(mode.design.names) for mode in modes.by_name.values()]
    family = spec.family(
        ParameterLayout([*names, *spec.family.extras(modes, data, spec.options)], widths),
        modes,
        copies.data,
        nobs=_count(copies.data.weights) if are_frequencies else len(data.weights),
        weight_power=1 if are_frequencies else 2,
        seed=spec.seed,
        panel=spec.panel,
        n_starts=spec.n_starts,
        weighs_people=not environment.is_format_1,  # in format 1, a weight repeated a choice within its person
        options=spec.options,
    )
    return Bound(spec, given, data, copies, modes, environment, family)


def _with_outcome(spec: Spec, given: Given) -> Spec:
    """Give a conditional logit the family of its kind of outcome, which a log's messages decide too."""
    if isinstance(given, EventLog) and given.options.message is not None and spec.outcome == "one":
        if spec.family is not LogitFamily or spec.choose != "receiver":
            raise ValueError(
                "Only a ConditionalLogit of receivers explains messages. To take each receiver as an event of "
                "its own, leave message= out of the log."
            )
        spec = replace(spec, outcome="set")
    elif isinstance(given, EventLog) and spec.outcome != "one":
        if given.options.message is None or spec.outcome == "ranking" or spec.choose != "receiver":
            raise ValueError(
                "several= and ranked= are for tables. For events with several receivers, name the column that "
                "joins them, as in EventLog(events, message='mail_id'), and explain the receivers."
            )
    if spec.outcome == "one":
        return spec
    if is_partitioned(given):
        raise ValueError("several= and ranked= need the table in memory. Pass table.compute().")
    if any(mode.sampling not in ("auto", "exact") or mode.strata is not None for mode in spec.modes.values()):
        raise ValueError(
            "Sets and rankings are fitted with all alternatives. Leave out sampling= and strata=."
        )
    return replace(spec, family=SetFamily if spec.outcome == "set" else RankFamily)


def _count(weights: np.ndarray) -> float:
    return int(weights.sum()) if (weights == np.round(weights)).all() else float(weights.sum())


def _read(
    spec: Spec, given: Given, environment: Environment, has_outcome: bool = True, like: Data | None = None
) -> Data:
    if spec.missing is not None:
        check_option("missing", spec.missing, "raise", "drop")
    if isinstance(given, EventLog):
        if spec.groups is not None:
            raise ValueError("groups= is for tables. In an event log, each event is one choice.")
        if spec.family.reads_times:
            return RateData(
                given, spec.choose, spec.period, environment, like if isinstance(like, RateData) else None
            )
        if spec.outcome == "set":
            return MessageData(given, spec.weights, spec.missing or given.options.missing, environment)
        return LogData(given, spec.choose, spec.weights, spec.missing or given.options.missing, environment)
    if not isinstance(given, pd.DataFrame) and not is_partitioned(given):
        raise ValueError(f"data must be an EventLog or a pandas DataFrame, not a {type(given).__name__}.")
    if spec.choose != "receiver":
        raise ValueError("choose= is for event logs. A table's outcome is the left side of its formula.")
    if is_partitioned(given):
        return PartitionedData(given, spec.groups, spec.weights, spec.missing or "raise", environment)
    kind = {"one": TableData, "set": SetTable, "ranking": RankTable}[spec.outcome]
    return kind(given, spec.groups, spec.weights, spec.missing or "raise", environment, has_outcome)


def _bind_modes(spec: Spec, data: Data, environment: Environment) -> Modes:
    distinct, bound = {id(mode): mode for mode in spec.modes.values()}, {}
    for key, mode in distinct.items():
        if not isinstance(mode, Mode):
            raise ValueError(
                f"Each mode must be a Mode, such as Mode('chosen ~ log_deg', where='local'), not {mode!r}."
            )
        bound[key] = BoundMode(mode, data.namespace, environment, data.default_strata, spec.where, spec.nests)
        if isinstance(spec.options, ClassOptions) and spec.options.membership is not None:
            traits = Mode(f"{mode.formula.partition('~')[0]}~ {spec.options.membership}")
            bound[key].membership = BoundMode(traits, data.namespace, environment, None, spec.where)
        if bound[key].sampling.is_sample and spec.family.why_not_sampled:
            raise ValueError(
                f"Sampled alternatives give inconsistent estimates of {spec.family.why_not_sampled}. Leave "
                "sampling= out, and on a large log fit fewer choices with log.sample()."
            )
        if bound[key].sampling.is_sample and not spec.family.can_be_sampled:
            raise ValueError(
                "Sampled alternatives give inconsistent estimates of a mixture whose modes may overlap. Leave "
                "sampling= out, since the exact likelihood collapses equal alternatives and is quick, or give "
                "these modes to DemixedLogit with disjoint where=, as demix() does."
            )
    formulas = [mode.formula for mode in distinct.values()]
    for own in bound.values():
        own.shares_formula = formulas.count(own.mode.formula) > 1
    by_name = {name: bound[id(mode)] for name, mode in spec.modes.items()}
    return Modes(by_name, spec.family.are_disjoint, spec.family.can_be_sampled)


def _learn(mode: BoundMode, data: Data, learned: Learned | None, of_chooser: bool = False) -> None:
    """Fix the transforms' states and the levels, which no block, design or seed may change."""
    if learned:
        mode.restore(learned)
    sample, chosen = data.sample(mode)
    factors = {expression: Factor(expression, sample, chosen) for expression in mode.all_expressions}
    if not isinstance(data, TableData):  # other data is read in pieces
        for factor in factors.values():
            factor.check_is_by_row(sample)
    terms = [factors[expression] for expression in mode.expressions]
    for number, factor in enumerate(terms):
        if factor.is_categorical and learned:
            factor.levels, factor.spare_levels = learned["levels"][number], learned["spare levels"][number]
        elif factor.is_categorical and factor.levels is None:
            if mode.where is not None:
                anywhere = copy.copy(mode)
                anywhere.where = None
                factor.learn_levels(data.alternatives(anywhere, factor.expression))
                factor.spare_levels = factor.levels
            factor.learn_levels(data.alternatives(mode, factor.expression))
    mode.design = Design(
        mode.formula, terms, lambda number: not of_chooser and data.is_constant(mode.expressions[number])
    )
    if mode.membership is not None:
        _learn(mode.membership, data, learned["membership"][0] if learned else None, of_chooser=True)


def _as_column(table: pd.DataFrame, values: PerChoice, what: str) -> Hashable:
    """Return the name of the column that an argument stands for, adding it to `table` if it holds values."""
    if not pd.api.types.is_list_like(values) or (isinstance(values, tuple) and values in table.columns):
        return values
    if isinstance(values, pd.Series):
        if not values.index.equals(table.index):
            raise ValueError(
                f"The index of {what} differs from the table's. Make it a column, and give its name."
            )
        if values.name in table.columns and values.equals(table[values.name]):
            return values.name
    if np.asarray(values).shape != (len(table),):
        raise ValueError(f"{what}= must be the name of one column, or have one value for each row.")
    table[f"({what})"] = values
    return f"({what})"
