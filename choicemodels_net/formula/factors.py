"""Factors: the expressions that terms multiply, with what they have learned about their values."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from patsy import PatsyError

from ..base.aliases import Positions, SavedState
from ..base.errors import listing
from .expression import Columns, Expression
from .formulaic_adapter import code_levels, unwrap
from .transforms import Basis, C, Categories

MOST_LEVELS = 5_000
Coding = tuple[np.ndarray, list[str]]


@dataclass(frozen=True)
class Values:
    """A factor on some rows: level codes, or numbers as columns by values. Row `r` has value ``index[r]``."""

    array: np.ndarray
    index: np.ndarray | None

    def by_row(self) -> np.ndarray:
        return self.array if self.index is None else self.array.take(self.index, axis=-1)


def _classify(value: Any) -> Categories | Basis:
    """Make sense of whatever an expression returned."""
    if isinstance(value, Categories | Basis):
        return value
    value, column_names = unwrap(value)
    if isinstance(value, dict | pd.DataFrame):
        labels = [label for label in value if not str(label).startswith("__")]
        return Basis(np.array([value[label] for label in labels], dtype=float), labels)
    if isinstance(getattr(value, "dtype", None), pd.CategoricalDtype):
        return C(value)
    array = np.asarray(value)
    if array.dtype.kind in "OUS":
        return C(array)
    if array.dtype.kind in "mM":
        raise ValueError("it is a time, not a number. Compare it with one, or take a part such as .dt.hour")
    if array.ndim == 2:
        return Basis(array.T.astype(float), list(column_names or range(array.shape[1])))
    if array.ndim != 1:
        raise ValueError("it does not give one value for each alternative")
    return Basis(array.astype(float, copy=False)[None], [None])


class Factor:
    """An expression that knows its columns or its levels.

    Attributes
    ----------
    levels : Index or None
        The categories, or None if it is numeric.
    spare_levels : Index or None
        Categories that the data has elsewhere, as in another mode's choices. They get no coefficient.
    """

    def __init__(self, expression: Expression, sample: Columns, chosen: np.ndarray | None = None) -> None:
        self.expression, self.name = expression, expression.text
        self.levels: pd.Index | None = None
        self.spare_levels: pd.Index | None = None
        self.contrasts: object = None
        self.labels: list[Hashable] = [None]
        if not all(expression.states):
            # Transforms must learn from every row, not from each distinct value once.
            values, index = sample.compact(expression.keys)
            expression.on_values(values if index is None else [part[index] for part in values], chosen)
        value = self.evaluate(sample)[0]
        self.is_categorical = isinstance(value, Categories)
        if isinstance(value, Categories):
            self.contrasts = value.contrasts
            self.levels = None if value.levels is None else pd.Index(value.levels)
        else:
            self.labels = value.labels[value.spans_intercept :]
        self._codings: dict[bool, Coding] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_codings"}

    def __setstate__(self, state: SavedState) -> None:
        vars(self).update(state, _codings={})

    def evaluate(self, columns: Columns) -> tuple[Categories | Basis, np.ndarray | None]:
        value, index = self.expression.compact(columns)
        try:
            return _classify(value), index
        except ValueError as error:
            raise ValueError(f"Cannot use {self.name!r} as a term: {error}.") from None

    def learn_levels(self, alternatives: Iterable[Columns]) -> None:
        """Find the categories that occur among `alternatives`, stopping once every possible one has."""
        seen, possible = pd.Index([]), None
        for columns in alternatives:
            value, index = self.evaluate(columns)
            assert isinstance(value, Categories)
            values = value.values
            if index is not None:
                values = values[np.bincount(index, minlength=len(values)) > 0]
            if isinstance(values, pd.Categorical):
                possible = values.categories
            elif values.dtype == bool:
                possible = pd.Index([False, True])
            new = pd.Index(np.asarray(pd.unique(values)), tupleize_cols=False).dropna()
            seen = new if seen.empty else seen.append(new).unique()
            if len(seen) > MOST_LEVELS:
                raise ValueError(
                    f"{self.name!r} has more than {MOST_LEVELS:,} levels, each of which would get a "
                    "coefficient. Use it as a number, or pool its values with each() or pd.cut()."
                )
            if possible is not None and len(seen) == len(possible):
                break
        levels = seen.sort_values() if possible is None else possible[possible.isin(seen)]
        whole = levels.dtype.kind == "f" and (levels == np.round(levels)).all()
        self.levels = levels.astype(np.int64) if whole else levels

    def _known(self) -> pd.Index:
        """List the levels, and then the spare ones."""
        assert self.levels is not None
        if self.spare_levels is None or self.spare_levels.isin(self.levels).all():
            return self.levels
        spare = self.spare_levels[~self.spare_levels.isin(self.levels)]
        return self.levels.append(spare) if len(self.levels) else spare

    def coding(self, reduced: bool) -> Coding:
        """Return the contrasts as levels by columns, and the columns' names."""
        if reduced not in self._codings:
            self._codings[reduced] = self._coding(reduced)
        return self._codings[reduced]

    def _coding(self, reduced: bool) -> Coding:
        assert self.levels is not None
        levels = self.levels.tolist()
        if reduced and len(levels) < 2:  # a column of zeros, to be reported as constant
            return np.zeros((len(self._known()), 1)), [self.name]
        try:
            matrix, suffixes = code_levels(self.contrasts, levels, reduced)
        except (ValueError, PatsyError) as error:
            raise ValueError(
                f"Cannot code {self.name!r}, whose levels are {listing(levels, 10)}: {error}"
            ) from None
        matrix = np.pad(matrix, [(0, len(self._known()) - len(levels)), (0, 0)])
        return matrix, [self.name + suffix for suffix in suffixes]

    def column_names(self) -> list[str]:
        """Name a numeric factor's columns."""
        return [self.name if label is None else f"{self.name}[{label}]" for label in self.labels]

    def values(self, columns: Columns) -> Values:
        """Evaluate on `columns`. A category that was never seen gets the code -1."""
        return Values(*columns.once(self, self._array))

    def _array(self, columns: Columns) -> tuple[np.ndarray, np.ndarray | None]:
        value, index = self.evaluate(columns)
        if isinstance(value, Categories) != self.is_categorical:
            kind = "categories" if self.is_categorical else "numbers"
            raise ValueError(f"{self.name!r} held {kind} when the model was made, and must again.")
        if isinstance(value, Basis):
            return np.ascontiguousarray(value.columns[int(value.spans_intercept) :]), index
        assert self.levels is not None
        if isinstance(value.values, pd.Categorical):
            return np.append(self._known().get_indexer(value.values.categories), -1)[
                value.values.codes
            ], index
        return self._known().get_indexer(pd.Index(value.values, tupleize_cols=False)), index

    def unseen_error(self, columns: Columns) -> ValueError:
        """Make the error for the rows of `columns` that have the code -1."""
        value, index = self.evaluate(columns)
        assert isinstance(value, Categories) and self.levels is not None
        values = np.asarray(value.values, dtype=object)
        unseen = pd.unique((values if index is None else values[index])[self.values(columns).by_row() < 0])
        return ValueError(
            f"{self.name!r} takes the value {listing(unseen)}, which is not among the categories that the "
            f"model knows: {listing(self.levels, 10)}. Recode it, or fit to data that has it."
        )

    def check_is_by_row(self, sample: Columns) -> None:
        """Raise if a row's value depends on the other rows, which on a log differ from block to block."""
        if self.expression.is_plain or len(sample) < 2:
            return
        values, index = sample.compact(self.expression.keys, labels=True)
        values = [part if index is None else part[index] for part in values]

        def evaluate(rows: Positions) -> np.ndarray:
            value = _classify(self.expression.on_values([part[rows] for part in values]))
            return value.columns.T if isinstance(value, Basis) else np.asarray(value.values, dtype=object)

        whole = evaluate(slice(None))
        # Halves by value have other means, medians and ranges than the whole.
        halves = np.array_split(
            np.argsort(np.asarray(getattr(values[0], "codes", values[0])), kind="stable"), 2
        )
        for rows in (np.array([0]), np.array([-1]), *halves):
            try:
                part = evaluate(rows)
                if whole.dtype == object:
                    codes = pd.factorize(np.append(part, whole[rows]))[0]
                    same = np.array_equal(codes[: len(part)], codes[len(part) :])
                else:
                    same = np.allclose(part, whole[rows], rtol=1e-9, atol=1e-12, equal_nan=True)
            except ValueError:
                same = False
            if not same or self.expression.summarizes:
                raise ValueError(
                    f"The value of {self.name!r} in one row depends on the other rows, and a log or a "
                    "partitioned table is read in pieces. Use center(), standardize() or explicit numbers instead."
                )
