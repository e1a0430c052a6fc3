"""What the names in a formula mean on a DataFrame."""

import ast
import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd

from ..base.aliases import Column, Indexed, SavedState
from ..base.columns import as_variable, require_columns
from .expression import Columns, Environment, Expression
from .within import Statistic, set_statistics


class TableNamespace:
    """The columns of a table. Expressions are evaluated once on all of its rows, as patsy does.

    `choices` numbers the choice of each row from 0 on, where the table is whole.
    """

    def __init__(self, frame: pd.DataFrame, choices: np.ndarray | None = None) -> None:
        self.frame, self.choices = frame, choices
        self._statistics: dict[str, tuple[str, Statistic, Expression]] = {}
        self.where: Expression | None = None
        self.names = {str(name): name for name in frame.columns.tolist()}
        self._computed: dict[Hashable, Column] = {}
        self._columns: dict[Hashable, pd.Series] = {}
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": None, "_columns": {}}

    def __setstate__(self, state: SavedState) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def known_names(self) -> list[str]:
        return list(self.names)

    def is_smooth(self, key: str) -> bool:
        return True

    def resolve(self, node: ast.expr, environment: Environment) -> str | None:
        name = node.id if isinstance(node, ast.Name) else ast.unparse(node)
        if isinstance(node, ast.Call) or name not in self.names:
            return None
        require_columns(self.frame, [self.names[name]], "the table")
        return name

    def set_statistic(self, name: str, statistic: Statistic, expression: Expression) -> str:
        if self.choices is None:
            raise ValueError(
                f"{name}() needs the table in memory. Make {name}({expression.text}) a column of the partitioned "
                "table, or fit to table.compute()."
            )
        key = f"({statistic} of {expression.text})"
        self._statistics[key] = name, statistic, expression
        return key

    def columns_of(self, keys: list[str]) -> list[Hashable]:
        """List the columns among `keys`, which leaves out the statistics of choice sets."""
        return [self.names[key] for key in keys if key in self.names]

    def _statistic_by_row(self, name: str, statistic: Statistic, expression: Expression) -> np.ndarray:
        assert self.choices is not None
        whole, order = TableColumns(self), np.argsort(self.choices, kind="stable")
        counts = np.ones(len(order)) if self.where is None else (self.where.numbers(whole) == 1)[order] * 1.0
        starts = np.append(0, np.cumsum(np.bincount(self.choices)))
        found = set_statistics(name, expression.text, expression.numbers(whole)[order], counts, starts)
        return found[statistic][self.choices]

    def remember(self, key: Hashable, compute: Callable[[], Column]) -> Column:
        with self._lock:
            if key not in self._computed:
                self._computed[key] = compute()
            return self._computed[key]

    def column(self, name: Hashable) -> pd.Series:
        """Look a column up once, which in pandas takes as long as a pass over a small table."""
        if name not in self._columns:
            self._columns[name] = self.frame[name]
        return self._columns[name]

    def values(self, key: str, labels: bool) -> Column:
        if key in self._statistics:
            return self.remember(key, lambda: self._statistic_by_row(*self._statistics[key]))
        return self.remember((key, labels), lambda: as_variable(self.column(self.names[key]), key, labels))


class TableColumns:
    """Some rows of a table: those at `index`, or all."""

    def __init__(self, namespace: TableNamespace, index: np.ndarray | None = None) -> None:
        self.namespace, self.index = namespace, index

    def __len__(self) -> int:
        return len(self.namespace.frame if self.index is None else self.index)

    def compact(self, keys: list[str], labels: bool = False) -> tuple[list[Column], np.ndarray | None]:
        return [self.namespace.values(key, labels) for key in keys], self.index

    def take(self, positions: np.ndarray) -> "TableColumns":
        return TableColumns(self.namespace, positions if self.index is None else self.index[positions])

    def once(self, owner: object, compute: Callable[["Columns"], Indexed]) -> Indexed:
        return self.namespace.remember(owner, lambda: compute(TableColumns(self.namespace))[0]), self.index
