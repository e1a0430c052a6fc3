"""Checks on columns as users bring them."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .errors import listing, unknown_name
from .spellings import check_spellings

_NUMBER = re.compile(r"\s*[-+]?(?:\d[\d.,' \u00a0]*|[.,]\d+)(?:[eE][-+]?\d+)?\s*")
HOW_TO_READ_NUMBERS = (
    "decimal=, thousands= and na_values= in pandas.read_csv; csv={'decimal_separator': ...} and 'nullstr' in "
    "EventLog.from_files"
)


def as_pandas(data: Any) -> Any:
    """Convert a table of Polars, Arrow or the like. Other data stays as it is."""
    if isinstance(data, pd.DataFrame | pd.Series) or not hasattr(data, "__arrow_c_stream__"):
        return data
    import pyarrow

    return pyarrow.table(data).to_pandas(date_as_object=False)


def require_columns(frame: pd.DataFrame, names: Sequence[Hashable], what: str) -> None:
    """Raise unless `frame`, called `what` in messages, is a DataFrame with one column of each name."""
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(
            f"{what} must be a pandas DataFrame, not {type(frame).__name__}. Read files with pandas first."
        )
    for name in names:
        if name not in frame.columns:
            error = unknown_name(f"column of {what}", name, frame.columns)
            raise ValueError(f"{error} If a file was misread, check its separator and header row.")
        if not frame.columns.is_unique and (frame.columns == name).sum() > 1:
            raise ValueError(f"{what} has several columns named {name!r}. Keep one of them.")


def with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a table in which the named levels of the index are columns too."""
    names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if names:
        frame = frame.copy(deep=False)
        for name in names:
            frame[name] = frame.index.get_level_values(name)
    return frame


def refuse_near_names(frame: pd.DataFrame, names: Sequence[str], what: str) -> None:
    """Raise for a misspelling of one of the optional columns `names`, which would otherwise be ignored."""
    for column in frame.columns:
        if (name := str(column).strip().lower()) in names and name not in frame.columns:
            raise ValueError(
                f"The column {column!r} of {what} would have no effect. Call it {name!r} or, if it means "
                "something else, give it another name."
            )


def is_missing(column: pd.Series) -> np.ndarray:
    """Mark the missing values, in a new array. For plain numbers numpy is many times quicker than pandas."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return np.isnan(column.to_numpy()) if column.dtype.kind == "f" else np.zeros(len(column), bool)
    return np.array(column.isna())


def drop_empty_rows(frame: pd.DataFrame, key: Hashable) -> pd.DataFrame:
    """Leave out wholly empty rows, as spreadsheets save them. Only rows that lack `key` are looked at."""
    empty = is_missing(frame[key])
    if not empty.any():
        return frame
    empty[empty] = frame[empty].isna().all(axis=1).to_numpy()
    return frame[~empty]


def is_text(values: pd.Series | pd.Index) -> bool:
    """Tell whether a column's dtype is one that holds text."""
    return (
        pd.api.types.is_object_dtype(values.dtype)
        or isinstance(values.dtype, pd.StringDtype)
        or (isinstance(values.dtype, pd.ArrowDtype) and values.dtype.kind in "UO")
    )


def plain_column(column: pd.Series) -> pd.Series:
    """Undo sparse storage, and an Arrow dictionary unless it orders its values, as categories do."""
    if isinstance(column.dtype, pd.SparseDtype):
        return column.sparse.to_dense()
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.type is pd.CategoricalDtype.type:
        kind = column.dtype.pyarrow_dtype
        if not kind.ordered:
            return column.astype(pd.ArrowDtype(kind.value_type))
        return pd.Series(column.array.__arrow_array__().to_pandas().array, column.index, name=column.name)
    return column


def encode_ids(
    columns: Sequence[pd.Series | pd.Index], what: str, separate: bool = False, similar: str = "declare"
) -> tuple[list[np.ndarray], pd.Index]:
    """Number the ids in several columns together, in sorted order where they can be sorted.

    Columns of `separate` sets, such as users and items, may be numbers in one and text in another.
    `similar` is as in `check_spellings`.

    Returns
    -------
    codes : list of ndarray
        For each column, positions in `ids`, with -1 for missing values.
    ids : Index
        The distinct ids.
    """
    if len(columns) == 1 and (in_order := _encode_ascending(columns[0])):
        return in_order
    columns = [plain_column(column) if isinstance(column, pd.Series) else column for column in columns]
    parts = [pd.factorize(column) for column in columns]
    distinct = [_plain_ids(pd.Index(uniques, tupleize_cols=False), what) for _, uniques in parts]
    filled = [ids for ids in distinct if len(ids)] or distinct[:1]
    if len({ids.dtype for ids in filled}) > 1:  # int64 and uint64 would meet as inexact floats
        filled = [ids.astype(object) for ids in filled]
    ids = filled[0].append(filled[1:]).unique() if filled[1:] else filled[0]
    if is_text(ids):
        if similar == "declare" and all(isinstance(column.dtype, pd.CategoricalDtype) for column in columns):
            similar = "declared"
        if not separate:
            _refuse_mixed_types(columns, distinct, what)
        texts = [value for value in ids if isinstance(value, str)] if separate else None
        for spellings in (
            [ids.tolist()] if texts is None else [texts, *(own.tolist() for own in distinct[1:])]
        ):
            check_spellings(spellings, what, similar)
        ids = ids.infer_objects()
    try:
        ids = ids.sort_values()
    except TypeError:
        ids = ids[np.argsort([repr(value) for value in ids], kind="stable")]
    codes = [
        np.append(ids.get_indexer(own), -1)[local] for (local, _), own in zip(parts, distinct, strict=True)
    ]
    return codes, ids


def _encode_ascending(column: pd.Series | pd.Index) -> tuple[list[np.ndarray], pd.Index] | None:
    """Number integers that come in order, as the ids of choices mostly do, with no hash table."""
    if not (isinstance(column.dtype, np.dtype) and column.dtype.kind == "i" and len(column)):
        return None
    values = column.to_numpy()
    if (values[1:] < values[:-1]).any():
        return None
    bounds = np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1, [len(values)]])
    codes = np.repeat(np.arange(len(bounds) - 1), bounds[1:] - bounds[:-1])
    return [codes], pd.Index(values[bounds[:-1]].astype(np.int64))


def _refuse_mixed_types(columns: Sequence[pd.Series | pd.Index], distinct: list[pd.Index], what: str) -> None:
    """Raise if one column holds numbers and another text, which would never match."""
    places: dict[str, str] = {}
    for column, ids in zip(columns, distinct, strict=True):
        if len(ids) and column.name is not None:
            kind = "numbers" if ids.dtype.kind in "iuf" else pd.api.types.infer_dtype(ids)
            places.setdefault(kind, f"{listing(ids[:1])} in {column.name!r}")
    if "numbers" in places and "string" in places:
        raise ValueError(
            f"{what} are numbers in one place ({places['numbers']}) and text in another ({places['string']}). "
            "Give them one type: with astype(), or with csv={'types': ...} in EventLog.from_files."
        )


def _plain_ids(ids: pd.Index, what: str) -> pd.Index:
    """Undo the dtypes that reading gives to ids: categories, nullable types, and floats for integers."""
    if isinstance(ids.dtype, pd.CategoricalDtype):
        ids = ids.astype(ids.categories.dtype)
    if ids.dtype.kind in "iuf":
        values = ids.to_numpy(getattr(ids.dtype, "numpy_dtype", ids.dtype))
        if values.dtype.kind == "f" and (values == np.round(values)).all():
            if (np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1)).any():
                raise ValueError(
                    f"{what} are floats too large to tell neighbouring ids apart. Read them with "
                    "dtype='Int64' or dtype=str."
                )
            values = values.astype(np.int64)
        elif values.dtype.kind != "f" and values.max(initial=0) <= np.iinfo(np.int64).max:
            values = values.astype(np.int64)
        return pd.Index(values)
    return ids


def as_variable(column: pd.Series, name: Hashable, as_category: bool = False) -> np.ndarray | pd.Categorical:
    """Turn a column into numbers, or into categories with sorted levels where it holds text.

    Missing values become NaN. Text that looks like numbers is an error unless `as_category` says
    that the user asked for categories.
    """
    column = plain_column(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        check_spellings(column.cat.categories.tolist(), f"The levels of {name!r}", "declared")
        return column.array
    if column.dtype.kind in "mM":
        return column.array
    if not is_text(column):
        if isinstance(column.dtype, np.dtype):
            return column.to_numpy()
        if column.dtype.kind not in "biuf":
            return pd.Categorical(column)
        if column.hasnans:
            return column.to_numpy(float, na_value=np.nan)
        return column.to_numpy(column.dtype.numpy_dtype)
    codes, levels = pd.factorize(column)
    distinct = np.asarray(levels, dtype=object)
    kind = pd.api.types.infer_dtype(distinct)
    if kind in ("boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"):
        numbers = np.array(levels.tolist(), dtype={"boolean": bool, "integer": np.int64}.get(kind, float))
        return numbers[codes] if (codes >= 0).all() else np.append(numbers, np.nan)[codes]
    if not as_category:
        _refuse_numbers_as_text(distinct, name)
    if kind == "string":  # these are distinct and can be sorted, which is most of the work of `encode_ids`
        check_spellings(distinct.tolist(), f"The levels of {name!r}")
        ascending = levels.argsort()
        order, levels = np.argsort(ascending), levels[ascending].infer_objects()
    else:
        (order,), levels = encode_ids([levels], f"The levels of {name!r}")
    return pd.Categorical.from_codes(np.append(order, -1)[codes], levels)


def _refuse_numbers_as_text(levels: np.ndarray, name: Hashable) -> None:
    texts = [level for level in levels if isinstance(level, str)]
    if texts and sum(_NUMBER.fullmatch(text) is None for text in texts) < len(levels) / 2:
        is_odd = pd.to_numeric(pd.Series(texts, dtype=object), errors="coerce").isna()
        raise ValueError(
            f"{name!r} looks numeric but is text, such as {texts[is_odd.argmax()]!r}. Read it "
            f"as numbers ({HOW_TO_READ_NUMBERS}), or make it a pandas category if its values are labels."
        )


def as_numbers(column: pd.Series, name: Hashable) -> np.ndarray:
    """Turn a column into floats, with NaN for missing values."""
    values = as_variable(column, name)
    if isinstance(values, pd.Categorical) and values.categories.dtype.kind in "biuf":
        return np.asarray(values, dtype=float)
    if not isinstance(values, np.ndarray):
        raise ValueError(f"{name!r} must hold numbers, not values such as {listing(column.dropna()[:1])}.")
    return values.astype(float, copy=False)
