"""The levels of a categorical attribute, and how arguments such as ``levels=`` pick among them."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from ...base.errors import listing, unknown_name


class Verbatim(list[Any]):
    """R's ``I(...)``: levels given by value, where plain numbers would be positions."""


@dataclass(frozen=True)
class ByFrequency:
    """R's ``LARGEST(n)`` or ``SMALLEST(n)``. With a minus sign, they pick the `others`."""

    largest: bool
    n: int = 1
    others: bool = False


Selection: TypeAlias = int | str | list[int] | list[str] | ByFrequency | np.ndarray | None


def as_list(value: object) -> list[Any]:
    """Treat one value as a vector of one, as R does."""
    return value if isinstance(value, list) else [value]


def label(value: object) -> str:
    """Write a level or an argument as R does in a parameter's name."""
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    return f"{value + 0.0:.15g}" if isinstance(value, float) else str(value)


def sorts_otherwise_in_r(column: pd.Series) -> bool:
    """Tell whether a column holds text whose order depends on whether letter case counts."""
    if pd.api.types.infer_dtype(column) != "string":
        return False
    levels = sorted(level for level in set(column.tolist()) if isinstance(level, str))
    return levels != sorted(levels, key=str.casefold)


def is_positional(selection: Selection) -> bool:
    """Tell whether a ``levels=`` argument picks by position."""
    if selection is None or selection is True or isinstance(selection, Verbatim | ByFrequency):
        return False
    return not any(isinstance(item, str) for item in as_list(selection))


def choose(names: list[str], selection: Selection) -> list[int]:
    """Pick levels as R does: all, by position from 1, all but negative positions, or by name."""
    if selection is None or selection is True:
        return list(range(len(names)))
    items = as_list(selection)
    if not all(isinstance(item, str | int | float) for item in items):
        raise ValueError("this way to pick levels is not supported here. Give their positions or names.")
    if not is_positional(selection):
        position = {name: number for number, name in enumerate(names)}
        for item in items:
            if label(item) not in position:
                raise unknown_name("level", item, names)
        return [position[label(item)] for item in items]
    if all(isinstance(item, bool) for item in items) and len(items) <= len(names):
        return np.flatnonzero(np.resize(items, len(names))).tolist()
    if all(item in range(1, len(names) + 1) for item in items):
        return [int(item) - 1 for item in items]
    if all(-item in range(1, len(names) + 1) for item in items):
        return [number for number in range(len(names)) if -number - 1 not in items]
    raise ValueError(
        f"Numbers pick levels by position, from 1 to {len(names)}, or leave them out if all are negative. "
        f"To pick them by value, write I(...). The levels are {listing(names, 10)}."
    )


def picking(n_levels: int, chosen: list[int], apart: bool = True) -> sparse.csr_array:
    """Make the weights that give each chosen level a statistic of its own, or all of them one."""
    rows = chosen if apart else sorted(set(chosen))
    columns = np.arange(len(rows)) if apart else np.zeros(len(rows), int)
    shape = n_levels, len(rows) if apart else 1
    starts = np.append(0, np.cumsum(np.bincount(np.array(rows, int), minlength=n_levels)))
    return sparse.csr_array((np.ones(len(rows)), columns[np.argsort(rows, kind="stable")], starts), shape)


@dataclass(frozen=True)
class Factor:
    """A categorical attribute.

    Attributes
    ----------
    codes : ndarray
        Each node's place in `levels`, or -1 for a node that is left out.
    sizes : ndarray
        The nodes of each level.
    is_order_unsure : bool
        Whether R, which in most locales sorts text without regard to case, would order the levels otherwise.
    """

    name: str
    codes: np.ndarray
    levels: list[str]
    sizes: np.ndarray
    is_order_unsure: bool = False

    def _pick(self, selection: Selection, order: list[int]) -> list[int]:
        if not isinstance(selection, ByFrequency):
            return [order[k] for k in choose([self.levels[k] for k in order], selection)]
        # Of equally frequent levels, ergm takes the later one for the larger.
        ranked = sorted(order, key=self.sizes.__getitem__)[:: -1 if selection.largest else 1]
        return [k for k in order if (k in ranked[: selection.n]) != selection.others]

    def choose(self, selection: Selection, ordered: bool = False) -> list[int]:
        """Return the codes that `selection` picks, if R would pick the same, and if `ordered`, in the same order."""
        codes = list(range(len(self.levels)))
        ours = self._pick(selection, codes)
        if self.is_order_unsure:
            theirs = self._pick(selection, sorted(codes, key=lambda k: self.levels[k].casefold()))
            if set(ours) != set(theirs) or (ordered and ours != theirs):
                here, there = (listing([self.levels[k] for k in picked]) for picked in (ours, theirs))
                raise ValueError(
                    f"these positions mean {here} if capitals sort first, and {there} in most of R's locales. "
                    f"Pick the levels by name, or make {self.name!r} a pandas category in your order."
                )
        return ours

    def keeping(self, selection: Selection, ordered: bool = False) -> "Factor":
        """Keep the levels that `selection` picks, in its order."""
        chosen = self.choose(selection, ordered)
        if len(set(chosen)) < len(chosen):
            raise ValueError("a level is picked more than once.")
        if not chosen:
            raise ValueError("the term has no statistics, because no level is left to count. Leave it out.")
        place = np.full(len(self.levels) + 1, -1)
        place[chosen] = np.arange(len(chosen))
        return Factor(self.name, place[self.codes], [self.levels[k] for k in chosen], self.sizes[chosen])

    @property
    def padded(self) -> np.ndarray:
        """The codes, with one more level for the nodes that are left out."""
        return np.where(self.codes < 0, len(self.levels), self.codes)

    def weights(self, apart: bool = True) -> sparse.csr_array:
        """Weight the `padded` codes: a statistic for each level, or one for all."""
        return picking(len(self.levels) + 1, list(range(len(self.levels))), apart)

    def names(self, prefix: str, apart: bool = True, joint: str = ".") -> list[str]:
        stem = f"{prefix}.{self.name}"
        return [f"{stem}{joint}{level}" for level in self.levels] if apart else [stem]
