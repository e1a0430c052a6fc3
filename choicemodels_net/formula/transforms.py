"""The functions that formulas can call: formulaic's, and those that choice models need done differently."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from patsy import Diff, Helmert, Poly, Sum, Treatment

from ..base.aliases import Column, SavedState
from .formulaic_adapter import TRANSFORMS, stateful_transform

LARGEST_WHOLE = 2.0**62


@dataclass(frozen=True)
class Categories:
    """Values to be coded as categories."""

    values: Column
    contrasts: object
    levels: Sequence[Hashable] | None = None


@dataclass(frozen=True)
class Basis:
    """Several columns from one variable."""

    columns: np.ndarray  # columns by rows
    labels: list[Hashable]
    spans_intercept: bool = False


def C(
    data: ArrayLike | Categories,
    contrast: object = None,
    levels: Sequence[Hashable] | None = None,
    *,
    contrasts: object = None,
) -> Categories:
    """Treat `data` as categories."""
    coding = next((given for given in (contrast, contrasts) if given is not None), None)
    if coding is None and isinstance(data, Categories):
        coding = data.contrasts
    values = data.values if isinstance(data, Categories) else getattr(data, "array", data)
    return Categories(values if isinstance(values, pd.Categorical) else np.asarray(values), coding, levels)


def exp10(x: ArrayLike) -> np.ndarray:
    """Raise 10 to the power `x`. formulaic's raises `x` to the power 10."""
    return np.power(10.0, x)


@stateful_transform
def standardize(
    x: ArrayLike,
    center: ArrayLike = True,
    rescale: ArrayLike = True,
    ddof: float = 0,
    *,
    scale: ArrayLike | None = None,
    _state: SavedState,
) -> np.ndarray:
    """Subtract the mean and divide by the standard deviation, as patsy does, or use the given numbers.

    `scale` is R's name for `rescale`. Without centring, formulaic's divides by the root mean square.
    """
    x, rescale = np.asarray(x, dtype=float), rescale if scale is None else scale
    if "center" not in _state:
        _state["center"] = _learned(center, np.nanmean(x, axis=0))
        _state["scale"] = _learned(rescale, np.nanstd(x, axis=0, ddof=ddof))
    if _state["center"] is not None:
        x = x - _state["center"]
    return x if _state["scale"] is None else x / _state["scale"]


def _learned(option: ArrayLike, from_data: np.ndarray) -> np.ndarray | None:
    if isinstance(option, bool | np.bool_):
        return from_data if option else None
    return np.asarray(option, dtype=float)


@stateful_transform
def poly(x: ArrayLike, degree: int = 1, raw: bool = False, *, _state: SavedState) -> np.ndarray:
    """Expand `x` into polynomials. formulaic's raw powers of whole numbers overflow without a word."""
    return TRANSFORMS["poly"](np.asarray(x, dtype=float), degree, raw, _state=_state)


@stateful_transform
def bs(
    x: ArrayLike,
    df: int | None = None,
    knots: ArrayLike | None = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    *,
    _state: SavedState,
) -> Basis:
    """Expand `x` into B-splines, held constant beyond their boundaries because degrees keep growing."""
    x = np.asarray(x, dtype=float)
    if "knots" not in _state:
        known = x[np.isfinite(x)]
        low = known.min() if lower_bound is None else lower_bound
        high = known.max() if upper_bound is None else upper_bound
        if knots is None:
            n_inner = 0 if df is None else df - degree - include_intercept
            if n_inner < 0:
                raise ValueError(f"df must be at least {degree + include_intercept} for degree {degree}.")
            levels = np.linspace(0, 1, n_inner + 2)[1:-1]
            known = known[(known >= low) & (known <= high)]
            knots = np.quantile(known, levels)
            if n_inner and (knots[0] == low or knots[-1] == high or (np.diff(knots) == 0).any()):
                # Counts pile up on single values, and knots that coincide would give columns of zeros.
                knots = np.quantile(np.unique(known), levels)
        if not low < high:
            raise ValueError("a spline needs at least two distinct values.")
        _state["knots"] = np.concatenate([[low] * (degree + 1), np.sort(knots), [high] * (degree + 1)])
    knots = _state["knots"]
    size = len(knots) - degree - 1
    from scipy.interpolate import BSpline  # slow to import

    columns = BSpline(knots, np.eye(size), degree)(np.clip(x, knots[0], knots[-1])).T
    columns[:, ~np.isfinite(x)] = np.nan
    first = 0 if include_intercept else 1
    return Basis(columns[first:], list(range(first, size)), include_intercept)


@stateful_transform
def each(
    x: ArrayLike,
    reference: float | None = None,
    min_count: int = 20,
    *,
    _state: SavedState,
    _chosen: np.ndarray | None = None,
) -> Categories:
    """Give every value of a count its own coefficient, pooling neighbours until each is chosen often enough.

    A `reference` that was chosen is never pooled, since every coefficient is a comparison with it.
    """
    x = np.asarray(x, dtype=float)
    if "edges" not in _state:
        values, counts = np.unique(x if _chosen is None else x[_chosen], return_counts=True)
        _state["whole"] = bool((values == np.round(values)).all())
        if reference is not None and _state["whole"] and reference in values:
            below, above = values < reference, values > reference
            # A side that nobody chose gets one bin, which is a level only if some alternative falls in it.
            lower = _pooled(values[below], counts[below], min_count)
            if not lower and reference != 0:
                lower = [reference - 1]
            upper = _pooled(values[above], counts[above], min_count)
            _state["edges"] = np.array([*lower, reference, reference + 1, *upper[1:]], dtype=float)
            _state["may be empty"] = bool(not above.any() or (lower and not below.any()))
        else:
            _state["edges"] = np.array(_pooled(values, counts, min_count))
    edges = _state["edges"]
    labels = _bin_labels(edges, _state["whole"])

    def bin_of(values: np.ndarray | float) -> np.ndarray:
        return np.maximum(np.searchsorted(edges, values, side="right") - 1, 0)

    codes = np.where(np.isnan(x), -1, bin_of(x))
    base = labels[0 if reference is None else bin_of(reference)]
    levels = None if _state.get("may be empty") else labels
    return Categories(pd.Categorical.from_codes(codes, labels), Treatment(base), levels)


def _pooled(values: np.ndarray, counts: np.ndarray, min_count: int) -> list[float]:
    """Find the lower edges of bins of sorted `values` that each hold `min_count`, or of one bin for all."""
    edges, held = values[:1].tolist(), 0
    for value, count in zip(values, counts, strict=True):
        if held >= max(min_count, 1):
            edges.append(value)
            held = 0
        held += count
    return edges[:-1] if held < min_count and len(edges) > 1 else edges


def _bin_labels(edges: np.ndarray, whole: bool) -> list[str]:
    def label(low: float, high: float, is_first: bool) -> str:
        if not whole:
            return f"<{high:.12g}" if is_first else f"{low:.12g}..{high:.12g}"
        if is_first and low > 0:
            return f"..{high - 1:.0f}"
        return f"{low:.0f}" if high == low + 1 else f"{low:.0f}..{high - 1:.0f}"

    inner = [label(low, high, low == edges[0]) for low, high in zip(edges, edges[1:], strict=False)]
    return [*inner, f"{edges[-1]:.12g}.."]


def _number(value: pd.Series) -> pd.Series:
    return value.astype(float) if getattr(value, "dtype", None) == np.dtype(bool) else value


def _power(base: pd.Series, exponent: pd.Series) -> pd.Series:
    """Raise to a power, in floating point where whole numbers would overflow or cannot hold the result."""
    if all(np.asarray(side).dtype.kind in "iu" for side in (base, exponent)):
        result = np.float_power(base, exponent)
        if np.any(np.abs(result) > LARGEST_WHOLE) or np.any(np.less(exponent, 0)):
            return result
    return base**exponent


def _bitwise(operation: np.ufunc, logical: np.ufunc) -> Callable[..., pd.Series]:
    def apply(left: pd.Series, right: pd.Series) -> pd.Series:
        integers = all(np.asarray(side).dtype.kind in "iu" for side in (left, right))
        return (operation if integers else logical)(left, right)

    return apply


def _is_categorical(value: pd.Series) -> bool:
    return isinstance(getattr(value, "dtype", None), pd.CategoricalDtype)


def _equal(left: pd.Series, right: pd.Series) -> pd.Series:
    # pandas refuses to compare categories whose levels differ.
    if _is_categorical(left) and _is_categorical(right):
        return left.cat.codes == right.cat.set_categories(left.cat.categories).cat.codes
    return left == right


LOGIC = {
    "_and": lambda *values: reduce(np.logical_and, values),
    "_or": lambda *values: reduce(np.logical_or, values),
    "_not": np.logical_not,
    "_in": lambda values, among: pd.Series(values).isin(among),
    "_equal": _equal,
    "_bit_and": _bitwise(np.bitwise_and, np.logical_and),
    "_bit_or": _bitwise(np.bitwise_or, np.logical_or),
    "_number": _number,
    "_power": _power,
}

_FROM_FORMULAIC = "log log10 log2 exp exp2 cc cr cs center contr I"
FUNCTIONS: dict[str, object] = {
    name: TRANSFORMS[name] for name in _FROM_FORMULAIC.split() if name in TRANSFORMS
}
FUNCTIONS |= {"np": np, "pd": pd, "C": C, "bs": bs, "each": each, "exp10": exp10, "poly": poly}
FUNCTIONS |= {"standardize": standardize, "scale": standardize}
# These are patsy's own, because formulaic gives the same labels to other columns.
FUNCTIONS |= {coding.__name__: coding for coding in (Treatment, Sum, Helmert, Diff, Poly)}


def _tenth_power(x: ArrayLike) -> np.ndarray:
    return np.power(x, 10)


# What these names mean in a fit from a file of format 1.
FORMAT_1_FUNCTIONS = {"exp10": _tenth_power}
