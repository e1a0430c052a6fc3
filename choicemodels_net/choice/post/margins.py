"""How the probabilities answer a small change of one variable.

A *move* changes the variable on some rows, and says in which *cell* of the result each row's answer counts. The
answers are differences of the family's own probabilities, so they pass through every transform and interaction.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
import pandas as pd

from ...base.blas import single_threaded_blas
from ...base.errors import check_option, listing, unknown_name
from ...formula.expression import Expression, column
from ...sampling.rows import Rows
from ..data.log_data import LogData
from ..data.table_data import TableData
from ..fitted import Fitted
from ..mode import BoundMode, keys_of
from .choice_sets import ChoiceSets
from .delta import Delta
from .effects import forms_of
from .shifted import Shifted, table_of_means

Method = Literal["dydx", "eyex", "dyex", "eydx"]
At = Literal["overall", "mean"]
Move = tuple[np.ndarray, np.ndarray]  # for each row: whether it changes, and its cell or -1
ALL = "(all)"
MOST_ALTERNATIVES = 200  # that are changed one after another
_STEP, _LEAST_STEP = 1e-4, 1e-7  # as shares of the variable's scale
_JUMP = 0.2  # the share by which slopes over one and two steps differ where there is no derivative


@dataclass(frozen=True)
class Question:
    """What is asked. With `of_shares`, each alternative counts by its probability, as in a market's elasticity."""

    method: Method
    at: At
    by: str | None
    dummy: bool = False
    of_shares: bool = False


class Margins:
    """The effects of a fit's variables."""

    def __init__(self, fitted: Fitted, question: Question) -> None:
        check_option("method", question.method, *get_args(Method))
        check_option("at", question.at, *get_args(At))
        if question.dummy and question.method != "dydx":
            raise ValueError(
                "dummy=True gives the change of a probability from 0 to 1, so it needs method='dydx'."
            )
        self.fitted, self.question, self.delta = fitted, question, Delta(fitted)
        self._also = [] if question.by is None else [question.by]
        self._sets = self._own = ChoiceSets.of(fitted, None, self._also)
        self._weights = self._own.weights_in(fitted)
        self._is_log = isinstance(self._own.data, LogData)
        if question.at == "mean":
            if self._is_log or question.by is None:
                raise ValueError(
                    "at='mean' averages a table's rows of each alternative, so it needs by=, the column that names "
                    "them. Otherwise use at='overall', the mean of the effects."
                )
            if fitted.bound.spec.outcome == "set":
                raise ValueError(
                    "With several=True, probabilities are given the number chosen, which a mean choice lacks. Use "
                    "at='overall', the mean of the effects."
                )
            self._sets = ChoiceSets.of(fitted, table_of_means(fitted, self._own, self._weights), self._also)
            self._weights = np.ones(1)
        self._levels = pd.Index(["own", "cross"]) if question.by is None else self._find_levels()

    def _find_levels(self) -> pd.Index:
        parts = self._sets.map(
            lambda whole, _: pd.unique(self._sets.extras[0](whole.columns)), "Finding levels"
        )
        levels = pd.Index(np.concatenate([np.asarray(part) for part in parts])).unique().sort_values()
        if levels.hasnans or len(levels) > MOST_ALTERNATIVES:
            raise ValueError(
                f"by={self.question.by!r} must put every row into one of at most {MOST_ALTERNATIVES} kinds."
            )
        return levels

    def _values(self, name: str) -> np.ndarray:
        """Return a variable on a table's rows, or on a log's chosen ones."""
        data = self._own.data
        reader = next(
            mode for mode in self._own.modes.distinct if self._keys(name) & set(keys_of(mode.all_expressions))
        )
        return np.asarray(column(data.sample(reader)[0], self._variable(name).keys[0]))

    def _variable(self, name: str) -> Expression:
        return Expression(name, self._own.data.namespace, self.fitted.bound.environment)

    def _used(self) -> list[str]:
        return keys_of(
            [
                one
                for mode in self._own.modes.distinct
                for one in (
                    *mode.expressions,
                    mode.offset,
                    *(mode.membership.expressions if mode.membership else ()),
                )
            ]
        )

    def _keys(self, name: str) -> set[str]:
        """List the variables of the formulas that move with `name`."""
        variable, used = self._variable(name), self._used()
        keys = (
            set(forms_of(self._own.data, variable.keys[0], used)) & set(used) if variable.is_plain else set()
        )
        if not keys:
            raise unknown_name("variable of the formula", name, used)
        return keys

    def _is_categorical(self, name: str) -> bool:
        """Tell whether a variable makes a category, or enters only by comparisons."""
        keys, modes = self._keys(name), self._own.modes.distinct
        factors = [(mode, one) for mode in modes for one in mode.factors if keys & set(one.expression.keys)]

        def compares(mode: BoundMode, expression: Expression) -> bool:
            if expression.is_plain or expression.is_smooth:
                return False
            return np.asarray(expression.compact(self._own.data.sample(mode)[0])[0]).dtype == bool

        return any(factor.is_categorical for _, factor in factors) or (
            bool(factors) and all(compares(mode, factor.expression) for mode, factor in factors)
        )

    def variables(self) -> list[str]:
        """List the variables that have an effect of the kind that is asked for."""
        names = [key for key in self._used() if not key.startswith("(") and key != "Intercept"]
        if self._is_log:
            # A count that enters as itself moves its other forms too, so they have no effect of their own.
            forms = {form for name in names for form in self._keys(name) - {name}}
            names = [
                name for name in names if name not in forms and self._own.data.namespace.readings[name].inputs
            ]
        return [
            name
            for name in names
            if not self._is_categorical(name)
            and self._values(name).dtype.kind in "biuf"
            and (self.question.by is not None or not self._own.data.is_constant(self._variable(name)))
        ]

    def table(self, names: Sequence[str], column_name: str, alpha: float) -> pd.DataFrame:
        if not names:
            raise ValueError("No variable of the formula is a number that varies among the alternatives.")
        tables, df = [], self.fitted.record.df_inference
        for name in names:
            with single_threaded_blas():
                values, index = self._effects(name)
            tables.append(self.delta.table(values, column_name, index, alpha, df))
        return pd.concat(tables, keys=names, names=["variable"])

    def _effects(self, name: str) -> tuple[np.ndarray, pd.Index]:
        values, question = self._values(name), self.question
        if values.dtype.kind not in "biuf" or self._is_categorical(name):
            raise ValueError(
                f"{name!r} enters as a category, so it has no slope. Compare predict() on two copies of the data."
            )
        is_shared = self._own.data.is_constant(self._variable(name))
        if is_shared and question.by is None:
            raise ValueError(
                f"{name!r} describes the chooser, so its effects add up to 0 over the alternatives. Give by=, "
                "which says what kind each alternative is."
            )
        if question.by is None:
            index = self._levels.rename("effect")
        else:
            changed = pd.Index([ALL]) if is_shared else self._levels
            index = pd.MultiIndex.from_product([changed, self._levels], names=["changed", "responding"])
        changes, step = self._changes(values[np.isfinite(values)].astype(float))
        sums = np.zeros((len(self.delta.points), 4, len(index)))
        for number in range(1 if is_shared else self._n_moves()):
            sums += self._sums(name, number, is_shared, changes, len(index))
        near, far, bends, totals = sums.transpose(1, 0, 2)
        if step is not None and (bends[0] > _JUMP * np.abs(near[0]).max() + 1e-9 * step * totals[0]).any():
            raise ValueError(
                f"The probabilities jump where {name!r} has some of its values, so they have no slope. Compare "
                "predict() on two copies of the data"
                + (", or name others in variables=." if self._is_log else ".")
            )
        with np.errstate(invalid="ignore"):
            effects = (near if step is None else (4 * near - far) / (2 * step)) / totals
        return effects[:, totals[0] > 0], index[totals[0] > 0]

    def _changes(self, values: np.ndarray) -> tuple[list[Callable[[np.ndarray], np.ndarray]], float | None]:
        """Return the variable's values at the start and after one and two steps, and the step unless it is 0 to 1."""
        if self.question.dummy and np.isin(values, (0, 1)).all():
            return [np.zeros_like, np.ones_like], None
        if self.question.method.endswith("ex"):
            return [lambda x, n=n: x * (1 + n * _STEP) for n in range(3)], _STEP  # type: ignore[misc]
        scale = values.std() or 1.0
        step = max(_STEP * np.abs(values[values != 0]).min(initial=scale), _LEAST_STEP * scale)
        return [lambda x, n=n: x + n * step for n in range(3)], step  # type: ignore[misc]

    def _n_moves(self) -> int:
        if self.question.by is not None:
            return len(self._levels)
        if not isinstance(self._sets.data, TableData):
            return 1
        if (most := int(self._sets.data.lengths.max())) > MOST_ALTERNATIVES:
            raise ValueError(
                f"Each alternative is changed in turn, for up to {MOST_ALTERNATIVES} in a choice, and there are "
                f"{most:,}. Give by=, a column with fewer kinds; the outcome's gives the effects of the chosen rows."
            )
        return most

    def _move(self, whole: Rows, number: int, is_shared: bool) -> Move:
        if self.question.by is None:
            is_moved = np.arange(len(whole)) - whole.spread(whole.starts[:-1]) == number
            return is_moved, np.where(whole.spread(np.diff(whole.starts) > number), ~is_moved, -1)
        kinds = self._levels.get_indexer(np.asarray(whole.by_row(self._sets.extras[0](whole.columns))))
        return (kinds == number) | is_shared, number * len(self._levels) + kinds

    def _changed_tables(
        self, name: str, number: int, is_shared: bool, changes: list[Callable[[np.ndarray], np.ndarray]]
    ) -> list[ChoiceSets]:
        """Bind copies of the table, so that transforms of whole choice sets follow too."""
        data = self._sets.data
        assert isinstance(data, TableData)
        is_moved = np.zeros(len(data.frame), bool)
        for rows, marks in self._sets.map(
            lambda whole, _: (whole.origin, self._move(whole, number, is_shared)[0]), ""
        ):
            is_moved[rows] = marks
        values, tables = np.asarray(data.namespace.values(name, False), float), []
        for change in changes:
            frame = data.frame.copy(deep=False)
            frame[data.namespace.names[name]] = np.where(is_moved, change(values), values)
            tables.append(ChoiceSets.of(self.fitted, frame))
        return tables

    def _sums(
        self,
        name: str,
        number: int,
        is_shared: bool,
        changes: list[Callable[[np.ndarray], np.ndarray]],
        n_cells: int,
    ) -> np.ndarray:
        """Sum over each cell, for each of the points: the two answers to a move, their bend, and the weights."""
        family, question, sets = self.fitted.bound.family, self.question, self._sets
        key = self._variable(name).keys[0]
        forms = forms_of(sets.data, key, self._used())
        tables = [] if self._is_log else self._changed_tables(key, number, is_shared, changes)
        whole_sets = [
            one.text
            for mode in sets.modes.distinct
            for one in mode.utility_expressions
            if one.reads_whole_sets and set(one.keys) & set(forms)
        ]
        if self._is_log and whole_sets:
            raise ValueError(
                f"On a log, marginal effects do not pass through {listing(whole_sets)}. Fit with the variable itself."
            )
        fixed = [
            one
            for mode in sets.modes.distinct
            for one in (mode.where, mode.nests and mode.nests.expression)
            if one
        ]

        def of_batch(whole: Rows, positions: np.ndarray) -> np.ndarray:
            is_moved, cells = self._move(whole, number, is_shared)
            if tables:
                versions = [(table.source.whole_rows(positions), table.modes) for table in tables]
            else:
                rows = whole.columns if whole.pattern is None else whole.columns.take(whole.pattern)
                values = np.asarray(column(rows, key), float)
                shifted = [
                    Shifted(rows, forms, np.where(is_moved, one(values), values), fixed) for one in changes
                ]
                versions = [(replace(whole, columns=one, pattern=None), sets.modes) for one in shifted]
            weights = whole.spread(self._weights[positions]) * (1 if whole.count is None else whole.count)
            # A log's chosen alternative is a draw by the probabilities already.
            is_drawn = is_moved & self._is_log & (question.by is None)
            sums = np.empty((len(self.delta.points), 4, n_cells))
            for point, own in zip(self.delta.points, sums, strict=True):
                log_p = np.array([family.log_probabilities(rows, modes, point) for rows, modes in versions])
                counts = (cells >= 0) & (log_p > -np.inf).any(axis=0)
                if question.by is None:  # a row that where= leaves out is no alternative, so it has no rivals
                    counts &= whole.spread(np.logical_or.reduceat(counts & is_moved, whole.starts[:-1]))
                log_p, mass = log_p[:, counts], weights[counts]
                answers = log_p if question.method.startswith("ey") else np.exp(log_p)
                if question.of_shares:
                    mass = mass * np.where(is_drawn[counts], 1, np.exp(log_p[0]))
                with np.errstate(invalid="ignore"):  # an alternative that comes or goes is a jump
                    near, far = np.nan_to_num(answers[[1, -1]] - answers[0], posinf=1, neginf=-1)
                parts = near, far, np.abs(far - 2 * near), 1
                own[:] = [np.bincount(cells[counts], mass * part, n_cells) for part in parts]
            return sums

        return np.sum(list(sets.map(of_batch, "Effects")), axis=0)


def as_names(variables: Hashable | Sequence[str]) -> list[str]:
    return (
        [str(one) for one in variables]
        if isinstance(variables, list | tuple | pd.Index)
        else [str(variables)]
    )
