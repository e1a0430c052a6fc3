"""The values of expressions such as ``log(age) > 3``. Only the operators and functions listed here exist."""

import inspect
import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ...base.columns import as_numbers
from ...base.errors import unknown_name
from .levels import label, sorts_otherwise_in_r
from .syntax import Node

#: Every value is a vector, and a constant is a vector of one. Only `cbind` and `poly` give tables.
Vector: TypeAlias = pd.Series
Lookup = Callable[[str], Vector]
CONSTANTS = {
    **dict.fromkeys(["TRUE", "True", "T"], True),
    **dict.fromkeys(["FALSE", "False", "F"], False),
    "Inf": np.inf,
    "NA": np.nan,
    "pi": np.pi,
}
LONGEST_VECTOR = 10**7
_NUMBERED = "a factor"  # the name of a vector of level numbers that stand for labels
_ARITHMETIC = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_LOGIC = {"&": operator.and_, "|": operator.or_}


def evaluate(node: Node, lookup: Lookup) -> Vector | pd.DataFrame:
    """Work out an expression, whose names `lookup` turns into vectors."""
    if node.kind == "number":
        return Vector([float(node.word.rstrip("L"))])
    if node.kind == "text":
        return Vector([node.word])
    if node.kind == "name":
        return lookup(node.word)
    if node.kind == "call" and node.word not in _FUNCTIONS:
        raise unknown_name("function", node.word, _FUNCTIONS)
    if node.kind == "function" or node.word == "[[":
        raise ValueError(f"{node} is not supported in an expression. Make it a column of the nodes.")
    parts = [evaluate(part, lookup) for part in node.parts]
    if node.kind == "bracket" and len(parts) == 1:
        return parts[0]
    if any(isinstance(part, pd.DataFrame) for part in parts):
        raise ValueError("cbind() and poly() must be the outermost part of an expression.")
    if node.word not in ("as.numeric", "as.integer") and any(part.name == _NUMBERED for part in parts):
        raise ValueError(
            "factor() and cut() must be the outermost part of an expression, or in as.numeric()."
        )
    with np.errstate(all="ignore"):
        if node.kind == "operator":
            return _operate(node.word, *parts)
        return _combine(*parts) if node.kind == "bracket" else _call(node, parts)


def _call(node: Node, parts: list[Vector]) -> Vector | pd.DataFrame:
    if node.word == "cbind":
        return _columns(node, parts)
    args = [part for key, part in zip(node.keys, parts, strict=True) if not key]
    kwargs = {key.replace(".", "_"): part for key, part in zip(node.keys, parts, strict=True) if key}
    try:
        inspect.signature(_FUNCTIONS[node.word]).bind(*args, **kwargs)
    except TypeError as error:
        raise ValueError(f"{node.word}() is not supported with these arguments: {error}.") from None
    return _FUNCTIONS[node.word](*args, **kwargs)


def _numbers(vector: Vector) -> np.ndarray:
    return as_numbers(vector, vector.name or "A value in the expression")


def _is_text(vector: Vector) -> bool:
    return any(isinstance(value, str) for value in vector.dropna().iloc[:1])


def _texts(vector: Vector) -> Vector:
    return vector.astype(object).map(label, na_action="ignore")


def _logical(vector: Vector) -> Vector:
    numbers = _numbers(vector)
    return Vector(numbers != 0, dtype="boolean").mask(np.isnan(numbers))


def _one(vector: Vector | None, default: object = None) -> Any:
    if vector is not None and len(vector) != 1:
        raise ValueError("an option of a function must be one value.")
    return default if vector is None else vector.iloc[0]


def _alike(*vectors: Vector) -> list[Vector]:
    """Repeat constants to the length of the other vectors."""
    length = max(map(len, vectors))
    if any(len(vector) not in (1, length) for vector in vectors):
        raise ValueError("the vectors differ in length. To compare with several values, use %in%.")
    return [vector.repeat(length // max(len(vector), 1)).reset_index(drop=True) for vector in vectors]


def _operate(sign: str, *parts: Vector) -> Vector:
    if len(parts) == 1 and sign != "~":
        return ~_logical(parts[0]) if sign == "!" else Vector(_ARITHMETIC[sign](0, _numbers(parts[0])))
    if sign == ":":
        first, last = (_one(Vector(_numbers(part))) for part in parts)
        if not (first % 1 == last % 1 == 0 and abs(last - first) < LONGEST_VECTOR):
            raise ValueError("a range must run between whole numbers.")
        return Vector(np.linspace(first, last, int(abs(last - first)) + 1).round())
    if sign == "%in%":
        left, right = map(_texts, parts) if any(map(_is_text, parts)) else map(Vector, map(_numbers, parts))
        return left.isin(right)
    if sign not in (*_ARITHMETIC, *_LOGIC, *COMPARISONS):
        raise ValueError(f"the operator {sign} is not supported in an expression.")
    left, right = _alike(*parts)
    if sign in _ARITHMETIC:
        return Vector(_ARITHMETIC[sign](_numbers(left), _numbers(right)))
    if sign in _LOGIC:
        return _LOGIC[sign](_logical(left), _logical(right))
    if not (_is_text(left) or _is_text(right)):
        result = COMPARISONS[sign](_numbers(left), _numbers(right))
    elif sign in ("==", "!="):
        result = COMPARISONS[sign](_texts(left), _texts(right))
    else:
        raise ValueError(
            f"text cannot be compared with {sign}, as its order depends on the locale. Use %in%."
        )
    return Vector(result, dtype="boolean").mask(left.isna() | right.isna())


def _combine(*parts: Vector) -> Vector:
    if not parts:
        return Vector([], dtype=float)
    if any(map(_is_text, parts)):
        parts = tuple(map(_texts, parts))
    elif not all(part.dtype.kind == "b" for part in parts):
        parts = tuple(Vector(_numbers(part)) for part in parts)
    return pd.concat(parts, ignore_index=True)


def _columns(node: Node, parts: list[Vector]) -> pd.DataFrame:
    """Bind columns, which keep their names only if all have one."""
    names_all = "deparse.level" in node.keys and _one(parts[node.keys.index("deparse.level")]) == 2
    kept = [k for k, key in enumerate(node.keys) if key != "deparse.level"]
    if not kept:
        raise ValueError("cbind() needs a column.")
    names = [
        node.keys[k] or (str(node.parts[k]) if names_all or node.parts[k].kind == "name" else "")
        for k in kept
    ]
    values = np.column_stack(list(map(_numbers, _alike(*(parts[k] for k in kept)))))
    return pd.DataFrame(values, columns=names if all(names) else None)


def _each(function: Callable[[np.ndarray], np.ndarray], x: Vector) -> Vector:
    return Vector(function(_numbers(x)))


def _summary(
    function: Callable[[np.ndarray], float | np.floating], x: Vector, *, na_rm: Vector | None = None
) -> Vector:
    numbers = _numbers(x)
    numbers = numbers[~np.isnan(numbers)] if _one(na_rm, False) else numbers
    return Vector([function(numbers) if len(numbers) else np.nan])


def _parallel(function: np.ufunc, first: Vector, *others: Vector) -> Vector:
    return Vector(reduce(function, map(_numbers, _alike(first, *others))))


def _ifelse(test: Vector, yes: Vector, no: Vector) -> Vector:
    test, yes, no = _alike(_logical(test), yes, no)
    chosen = np.arange(len(test)) + np.where(test.fillna(False), 0, len(test))
    return _combine(yes, no).iloc[chosen].reset_index(drop=True).mask(test.isna())


def _paste(first: Vector, *others: Vector, sep: Vector | None = None) -> Vector:
    first, *rest = map(_texts, _alike(first, *others))
    return reduce(lambda left, right: left + str(_one(sep, " ")) + right, rest, first)


def _scale(x: Vector, center: Vector | None = None, scale: Vector | None = None) -> Vector:
    numbers, shift, unit = _numbers(x), _one(center, True), _one(scale, True)
    numbers = numbers - (shift * np.nanmean(numbers) if isinstance(shift, bool | np.bool_) else shift)
    if isinstance(unit, bool | np.bool_):
        unit = np.sqrt(np.nansum(numbers**2) / (np.isfinite(numbers).sum() - 1)) if unit else 1
    return Vector(numbers / unit)


def _poly(x: Vector, degree: Vector, *, raw: Vector | None = None) -> pd.DataFrame:
    numbers, highest = _numbers(x), _one(degree)
    if highest not in range(1, min(x.nunique(), 20)):
        raise ValueError("the degree of poly() must be a whole number below the number of distinct values.")
    if _one(raw, False):
        return pd.DataFrame(numbers[:, None] ** np.arange(1, highest + 1))
    basis, triangle = np.linalg.qr((numbers - numbers.mean())[:, None] ** np.arange(highest + 1))
    return pd.DataFrame((basis * np.sign(np.diag(triangle)))[:, 1:])


def _cut(
    x: Vector,
    breaks: Vector,
    labels: Vector | None = None,
    *,
    right: Vector | None = None,
    include_lowest: Vector | None = None,
) -> Vector:
    """Number the intervals from 1, as ergm does whatever their labels."""
    if len(breaks) < 2:
        raise ValueError("cut() needs the boundaries of its intervals, not their number.")
    if labels is not None and _is_text(labels):
        raise ValueError("labels for cut() are not supported, as R's ergm numbers the intervals anyway.")
    numbers, bounds, closed_right = _numbers(x), np.sort(_numbers(breaks)), _one(right, True)
    codes = np.searchsorted(bounds, numbers, "left" if closed_right else "right")
    if _one(include_lowest, False):
        codes[numbers == bounds[0 if closed_right else -1]] = 1 if closed_right else len(bounds) - 1
    inside = (codes > 0) & (codes < len(bounds))
    return Vector(np.where(inside, codes, np.nan), name=_NUMBERED if labels is None else None)


def _factor(x: Vector, levels: Vector | None = None) -> Vector:
    """Number the levels from 1, as ergm does with a factor."""
    if levels is None and sorts_otherwise_in_r(x):
        raise ValueError("the order of these levels depends on the locale. Give factor() its levels=.")
    if levels is None:
        codes = pd.Categorical(x).remove_unused_categories().codes
    else:
        codes = pd.Index(_texts(levels).unique()).get_indexer(_texts(x))
    return Vector(np.where(codes >= 0, codes + 1.0, np.nan), name=_NUMBERED)


def _as_number(x: Vector) -> Vector:
    if isinstance(x.dtype, pd.CategoricalDtype) and _is_text(x):
        raise ValueError(
            "for the numbers of a category's levels, write as.numeric(factor(x)); for numbers that their "
            "names spell, as.numeric(as.character(x))."
        )
    return pd.to_numeric(x.astype(object), errors="coerce") if _is_text(x) else Vector(_numbers(x))


def _rep(x: Vector, times: Vector | None = None, *, each: Vector | None = None) -> Vector:
    repeats = np.maximum([1] if times is None else _numbers(times), 0)
    if not len(x) * np.sum(repeats) * _one(each, 1) < LONGEST_VECTOR:
        raise ValueError("rep() would make too long a vector.")
    x = x.repeat(int(_one(each, 1)))
    whole = x.iloc[np.tile(np.arange(len(x)), int(repeats[0]))] if len(repeats) == 1 else x.repeat(repeats)
    return whole.reset_index(drop=True)


def _seq(first: Vector, last: Vector, /, by: Vector | None = None) -> Vector:
    start, end = (_one(Vector(_numbers(part))) for part in (first, last))
    step = _one(by, 1 if end >= start else -1)
    if not 0 <= (steps := (end - start) / step) < LONGEST_VECTOR:
        raise ValueError("seq() does not reach its end.")
    return Vector(start + step * np.arange(int(steps + 1e-10) + 1))


OF_WHOLE_VECTORS = (
    "mean",
    "median",
    "min",
    "max",
    "sum",
    "sd",
    "var",
    "scale",
    "rank",
    "poly",
    "factor",
    "as.factor",
)
_OF_EACH = (
    "abs",
    "sqrt",
    "exp",
    "log2",
    "log10",
    "log1p",
    "expm1",
    "floor",
    "sign",
    "trunc",
    "sin",
    "cos",
    "tanh",
)
_FUNCTIONS: dict[str, Callable[..., Vector | pd.DataFrame]] = {
    **{name: partial(_each, getattr(np, name)) for name in _OF_EACH},
    **{name: partial(_summary, getattr(np, name)) for name in ("mean", "median", "min", "max", "sum")},
    "sd": partial(_summary, partial(np.std, ddof=1)),
    "var": partial(_summary, partial(np.var, ddof=1)),
    "ceiling": partial(_each, np.ceil),
    "log": lambda x, base=None: Vector(np.log(_numbers(x)) / math.log(_one(base, math.e))),
    "round": lambda x, digits=None: Vector(np.round(_numbers(x), int(_one(digits, 0)))),
    "rank": lambda x: Vector(_numbers(x)).rank(),
    "pmin": partial(_parallel, np.minimum),
    "pmax": partial(_parallel, np.maximum),
    "I": lambda x: x,
    "c": _combine,
    "cbind": _columns,
    "cut": _cut,
    "factor": _factor,
    "as.factor": lambda x: _factor(x),
    "as.numeric": _as_number,
    "as.integer": lambda x: np.trunc(_as_number(x)),
    "as.logical": _logical,
    "as.character": _texts,
    "is.na": lambda x: x.isna(),
    "ifelse": _ifelse,
    "network.size": lambda x: Vector([float(len(x))]),
    "paste": _paste,
    "paste0": lambda first, *others: _paste(first, *others, sep=Vector([""])),
    "poly": _poly,
    "rep": _rep,
    "scale": _scale,
    "seq": _seq,
}
