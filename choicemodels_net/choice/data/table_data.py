"""The choices of a long table, which has one row for each alternative."""

import copy
import hashlib
from collections.abc import Hashable, Iterator
from typing import Any, Self

import numpy as np
import pandas as pd

from ...base.columns import (
    as_numbers,
    drop_empty_rows,
    encode_ids,
    is_missing,
    require_columns,
    with_index_as_columns,
)
from ...base.errors import listing
from ...events.stream import group, ranges
from ...formula.design import NotFinite
from ...formula.expression import Environment, Expression
from ...formula.table import TableColumns, TableNamespace
from ...sampling.collapse import OWN_ROWS, cut
from ...sampling.rows import Rows, restrict
from ...sampling.thinning import choice_seeds
from ...sampling.walks import ModeRows
from ..likelihood.row_block import RowBlock
from ..mode import BoundMode, keys_of
from .source import Modes, PerChoice, RowSource

_MOST_COPIED_ROWS = 5_000_000


class NoChoices(ValueError):
    """A table is empty, or all of its choices were left out."""


class TableData:
    """A table's rows, sorted by choice with the chosen row first.

    Without `has_outcome`, as for predictions, any row stands in for the chosen one.
    """

    default_strata: str | None = None
    choice_set = None

    def __init__(
        self,
        frame: pd.DataFrame,
        groups: Hashable,
        weights: Hashable,
        missing: str,
        environment: Environment,
        has_outcome: bool = True,
    ) -> None:
        if groups is None:
            raise ValueError(
                "A table needs groups=, the column that says which choice each row belongs to. If each row is "
                "an event from a sender to a receiver, pass EventLog(table) instead."
            )
        if groups == "(groups)" and groups not in frame:
            raise ValueError(
                "The model's choice ids were given as values, so a new table needs them in a column '(groups)'."
            )
        frame = with_index_as_columns(frame)
        require_columns(frame, [groups, *([] if weights is None else [weights])], "the table")
        self.given = frame
        self.frame = drop_empty_rows(frame, groups)
        self.notes: list[str] = []
        self._names, self._missing = (groups, weights), missing
        self._environment, self._has_outcome = environment, has_outcome
        if not len(self.frame):
            raise NoChoices("The table has no rows.")
        (codes,), self._ids = encode_ids([self.frame[groups]], f"The choice ids in {groups!r}")
        if (codes < 0).any():
            raise ValueError(
                f"Row {self._row(codes < 0)} lacks its choice id {groups!r}. Fill it in, or drop the row."
            )
        self.codes = codes.astype(np.int32)
        self.namespace = TableNamespace(self.frame, self.codes)

    def _row(self, mask: np.ndarray) -> str:
        return listing(self.frame.index[[mask.argmax()]])

    @property
    def labels(self) -> pd.Index:
        return self._ids[self.kept].rename(self._names[0])

    @property
    def chosen_labels(self) -> pd.Index:
        return self.frame.index[self.rows[self.begins]]

    def settle(self, modes: list[BoundMode]) -> None:
        outcomes = {mode.formula.outcome for mode in modes}
        if len(outcomes) > 1:
            raise ValueError("The modes' formulas must all have the same outcome on their left.")
        (text, is_name), weights = outcomes.pop(), self._names[1]
        outcome = self._outcome(text, is_name)
        is_complete = self._complete_choices(modes, outcome)
        starts, rows = group(self.codes, len(self._ids))
        is_complete = self._put_chosen_first(outcome, is_complete, starts, rows)
        first = starts[:-1][is_complete]
        self.kept, self.n_complete = np.flatnonzero(is_complete), int(is_complete.sum())
        self.rows, self.begins, self.lengths = rows, first, np.diff(starts)[is_complete]
        self.weights = np.ones(len(first))
        if weights is not None:
            self.weights = check_weights(
                self._constant(as_numbers(self.frame[weights], weights), weights), weights
            )
            used = self.weights > 0
            self.kept, self.begins, self.lengths = self.kept[used], self.begins[used], self.lengths[used]
            self.weights = self.weights[used]
        if not len(self.kept):
            raise NoChoices("No choice is left to fit.")
        if outcome is not None and (where := modes[0].model_where) is not None:
            self._refuse_choices_outside(where)
        for mode in modes:
            self._check_design(mode)

    def _outcome(self, text: str, is_name: bool) -> Expression | None:
        return Expression(text, self.namespace, self._environment, is_name) if self._has_outcome else None

    def _mark_chosen(
        self, outcome: Expression | None, is_complete: np.ndarray, starts: np.ndarray, rows: np.ndarray
    ) -> None:
        whole = TableColumns(self.namespace)
        self.is_chosen = np.zeros(len(rows), bool)
        if outcome is None:
            self.is_chosen[rows[starts[:-1][is_complete]]] = True
        else:
            counted = slice(None) if is_complete.all() else np.flatnonzero(is_complete[self.codes])
            self.is_chosen[counted] = outcome.truth(whole if is_complete.all() else whole.take(counted))  # type: ignore[arg-type]

    def _put_chosen_first(
        self, outcome: Expression | None, is_complete: np.ndarray, starts: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """Reorder the `rows` of each choice, and mark the choices that count."""
        self._mark_chosen(outcome, is_complete, starts, rows)
        if outcome is None:
            return is_complete
        n_chosen = np.bincount(self.codes[self.is_chosen], minlength=len(self._ids))
        if (wrong := is_complete & (n_chosen != 1)).any():
            raise ValueError(
                f"Each choice needs exactly one chosen row, and {self._names[0]} {listing(self._ids[wrong][:1])} "
                f"has {n_chosen[wrong][0]}; {wrong.sum():,} choices are like this. Check that groups= identifies "
                "single choices and not people, or drop these. For matched sets with several cases, give a "
                "ConditionalLogit several=True, and for ranks ranked=True."
            )
        places = np.flatnonzero(self.is_chosen[rows])
        first = starts[:-1][is_complete]
        rows[places], rows[first] = rows[first], rows[places]
        return is_complete

    def _refuse_choices_outside(self, where: Expression) -> None:
        chosen = (rows := self.counted_rows())[self.is_chosen[rows]]
        inside = ~np.isin(self.kept, self.codes[chosen[~where.truth(TableColumns(self.namespace, chosen))]])
        if not inside.all():
            raise ValueError(
                f"where={where.text!r} is false for the chosen row of {self._names[0]} "
                f"{listing(self.labels[~inside][:1])}; {(~inside).sum():,} choices are like this. Widen where=, "
                "or leave these choices out of the table."
            )

    def _complete_choices(self, modes: list[BoundMode], outcome: Expression | None) -> np.ndarray:
        """Mark the choices in which no value that a mode needs is missing."""
        needs: list[tuple[Hashable, Expression | None]] = (
            [] if self._names[1] is None else [(self._names[1], None)]
        )
        needs += [
            (name, None)
            for name in self.namespace.columns_of(keys_of([outcome, *(mode.where for mode in modes)]))
        ]
        needs += [
            (name, mode.where)
            for mode in modes
            for name in self.namespace.columns_of(keys_of(mode.all_expressions))
        ]
        needs += [
            (name, mode.model_where)
            for mode in modes
            for name in self.namespace.columns_of(
                keys_of([one for one in mode.all_expressions if one.reads_whole_sets])
            )
        ]
        is_complete = np.ones(len(self._ids), bool)
        for name, where in dict.fromkeys(needs):
            if not (absent := is_missing(self.namespace.column(name))).any():
                continue
            absent = absent & is_complete[self.codes]
            if where is not None:
                absent[absent] = where.truth(TableColumns(self.namespace, np.flatnonzero(absent)))
            if absent.any():
                if self._missing == "raise":
                    raise ValueError(
                        f"{name!r} is missing in {absent.sum():,} rows, the first being {self._row(absent)}. "
                        "Fill them in, or pass missing='drop' to drop their whole choices."
                    )
                is_complete[self.codes[absent]] = False
        if not is_complete.all():
            self.notes.append(f"Dropped choices with missing values: {(~is_complete).sum():,}.")
        return is_complete

    def _check_design(self, mode: BoundMode) -> None:
        if mode.sampling.is_adaptive:
            raise ValueError(
                "Adaptive sampling is for event logs. A table lists its rows, so 'exact' is as quick."
            )
        if mode.sampling.is_presampled and any(one.reads_whole_sets for one in mode.all_expressions):
            raise ValueError(
                "zscore() and share() need whole choice sets, which a presampled table lacks. Compute them as "
                "columns before sampling."
            )
        if mode.sampling.is_presampled and mode.weight is not None:
            rows = self.counted_rows()
            chance, is_chosen = mode.weight.numbers(TableColumns(self.namespace, rows)), self.is_chosen[rows]
            if not ((chance > 0) & (chance <= 1 + 1e-12)).all():
                raise ValueError(
                    f"{mode.weight.text!r} must hold probabilities of inclusion, above 0 and up to 1."
                )
            if (chance[is_chosen] == 1).all() and (chance < 1).any():
                raise ValueError(
                    f"{mode.weight.text!r} is 1 on every chosen row and less on others, which reveals the choice and "
                    "would bias the estimates. Give each chosen row the probability that it would have had unchosen."
                )

    def counted_rows(self) -> np.ndarray:
        return (
            self.rows if len(self.kept) == len(self._ids) else self.rows[ranges(self.begins, self.lengths)[1]]
        )

    def _varies(self, values: np.ndarray) -> np.ndarray:
        """Mark the counted rows, in sorted order, whose value differs from their chosen row's."""
        return values[self.counted_rows()] != np.repeat(values[self.rows[self.begins]], self.lengths)

    def _constant(self, values: np.ndarray, what: Hashable) -> np.ndarray:
        """Reduce values of the rows to one for each choice."""
        if (varies := self._varies(values)).any():
            choice = self._ids[self.codes[self.counted_rows()[varies][:1]]]
            raise ValueError(
                f"{what!r} must be the same in all rows of a choice, and differs in {listing(choice)}."
            )
        return values[self.rows[self.begins]]

    def offered_rows(self, mode: BoundMode) -> np.ndarray:
        """List the rows that a mode offers in the choices that it explains."""
        rows = self.counted_rows()
        if mode.where is None:
            return rows
        inside = mode.where.truth(TableColumns(self.namespace, rows))
        return rows[inside & np.repeat(inside[np.cumsum(self.lengths) - self.lengths], self.lengths)]

    def sample(self, mode: BoundMode) -> tuple[TableColumns, np.ndarray | None]:
        if not any(expression.states for expression in mode.all_expressions):
            return TableColumns(self.namespace), None
        copies = copies_to_learn_from(self.weights, self.lengths)
        rows = self.rows[ranges(np.repeat(self.begins, copies), np.repeat(self.lengths, copies))[1]]
        return TableColumns(self.namespace, rows), self.is_chosen[rows] & np.isin(
            rows, self.offered_rows(mode)
        )

    def alternatives(self, mode: BoundMode, expression: Expression) -> Iterator[TableColumns]:
        yield TableColumns(self.namespace, self.offered_rows(mode))

    def is_constant(self, expression: Expression) -> bool:
        values = [self.namespace.values(key, labels=True) for key in expression.keys]
        return not any(self._varies(np.asarray(getattr(one, "codes", one))).any() for one in values)

    def per_choice(self, values: PerChoice, what: str) -> np.ndarray:
        name: Hashable = what
        if not pd.api.types.is_list_like(values):
            require_columns(self.frame, [name := values], "the table")
            values = self.frame[name]
        elif isinstance(values, pd.Series) and not values.index.equals(self.given.index):
            is_by_choice = values.index.name == self._names[0] or len(values) != len(self.given)
            values = values.reindex(self.labels if is_by_choice else self.given.index)
        if len(self.given) != len(self.frame) and len(np.asarray(values)) == len(self.given):
            values = np.asarray(values)[self.given[self._names[0]].notna().to_numpy()]
        (codes,), _ = encode_ids([pd.Series(values)], f"The values of {name!r}")
        if len(codes) == len(self.frame):
            codes = self._constant(codes, name)
        elif len(codes) != len(self.kept) or not isinstance(values, pd.Series):
            raise ValueError(
                f"{what} must be a column's name, a value for each row, or a Series by choice id."
            )
        return renumber(codes, name)

    def aligned(self, values: np.ndarray) -> pd.Series:
        """Put values of the rows on the table's index, with NaN for its empty rows."""
        if self.frame is self.given:
            return pd.Series(values, self.given.index, float)
        result = np.full(len(self.given), np.nan)
        result[self.given[self._names[0]].notna().to_numpy()] = values
        return pd.Series(result, self.given.index)

    def fingerprint(self) -> str:
        return table_fingerprint(self)

    def repeated(self, original: np.ndarray, numbers: np.ndarray, weights: np.ndarray) -> "TableData":
        """Return the copies of the choices that `Copies` describes."""
        data = copy.copy(self)
        data.kept, data.begins, data.lengths = (
            own[original] for own in (self.kept, self.begins, self.lengths)
        )
        data.weights = weights
        return data

    def source(self, modes: Modes, seed: int, effort: int = 1) -> "TableSource":
        return TableSource(self, modes.decided(True), seed).subset(np.arange(len(self.weights)))


class TableSource(RowSource):
    """A table's batches."""

    data: TableData

    def subset(self, positions: np.ndarray) -> Self:
        source, lengths = copy.copy(self), self.data.lengths[positions]
        terms = max(len(mode.design.dense_names) for mode in self.modes.distinct)
        source.order, source.n_rows = positions, float(lengths.sum())
        source.cuts = cut(lengths, OWN_ROWS * min(1, max(16 / max(terms, 1), 0.1)))
        return source

    def whole_rows(self, positions: np.ndarray) -> Rows:
        """Make the rows of whole choice sets, whose `origin` is their position in the table."""
        starts, places = ranges(self.data.begins[positions], self.data.lengths[positions])
        rows = self.data.rows[places].astype(np.int64)
        return Rows(np.arange(len(positions)), starts, TableColumns(self.data.namespace, rows), origin=rows)

    def rows(self, positions: np.ndarray, named: bool = False) -> ModeRows:
        whole, seeds = self.whole_rows(positions), choice_seeds(self.seed, positions)
        parts = [(mode, *restrict(whole, mode.where)) for mode in self.modes.distinct]
        return [(mode.request().thin(rows, seeds), offered) for mode, rows, offered in parts]

    def _block(self, mode: BoundMode, rows: Rows, positions: np.ndarray) -> RowBlock:
        try:
            block = super()._block(mode, rows, positions)
        except NotFinite as error:
            label = self.data.frame.index[rows.origin[[error.position]]]  # type: ignore[index]
            raise NotFinite(error.name, error.position, f"row {listing(label)}") from None
        # Only differences within a choice matter, and taking them first keeps large values precise.
        for term in block.matrix.dense:
            term -= block.spread(term[block.starts[:-1]])
        return block

    def identify(self, positions: np.ndarray, rows: Rows) -> dict[str, object]:
        labels = self.data.labels[rows.spread(positions[rows.members])]
        return {
            "event": labels.to_flat_index(),
            "alternative": self.data.frame.index[rows.origin].to_flat_index(),
        }


def table_fingerprint(table: Any) -> str:
    """Identify a table's choices, the sizes of their sets, and which rows were chosen."""
    digest = hashlib.sha256(table.lengths.astype(np.int64))
    digest.update(table.weights.tobytes())
    for labels in (table.labels, table.chosen_labels):
        digest.update(pd.util.hash_pandas_object(labels).to_numpy().tobytes())
    return digest.hexdigest()


def check_weights(weights: np.ndarray, name: Hashable) -> np.ndarray:
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"The weights {name!r} must be frequencies: finite and not negative.")
    return weights


def copies_to_learn_from(weights: np.ndarray, lengths: np.ndarray | int = 1) -> np.ndarray | int:
    """Count how often transforms see each choice: as often as whole weights say, or in proportion if too often."""
    if (weights != np.round(weights)).any():
        return 1
    rows = np.broadcast_to(lengths, weights.shape)
    scale = min(1.0, max(rows.sum(), _MOST_COPIED_ROWS) / (weights @ rows))
    return np.diff(np.round(np.cumsum(weights) * scale), prepend=0).astype(np.int64)


def renumber(codes: np.ndarray, name: Hashable) -> np.ndarray:
    """Number the groups that occur from 0 on."""
    if (codes < 0).any():
        raise ValueError(f"{name!r} is missing for {(codes < 0).sum():,} choices. Fill it in.")
    return pd.factorize(codes, sort=True)[0]
