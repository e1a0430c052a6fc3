"""What tables and logs share: turning each mode's rows into batches, and checking the modes' choice sets."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
import pandas as pd

from ...base.newton import Derivatives
from ...formula.expression import Columns, Expression, column
from ...sampling.rows import Rows
from ...sampling.thinning import strata_of
from ...sampling.walks import ModeRows
from ..likelihood.row_block import RowBlock
from ..likelihood.store import Batch
from ..mode import BoundMode, keys_of

PILOT_FROM, PILOT_ROWS, PILOT_SHARE = 1_000_000, 5_000_000, 16
PerChoice: TypeAlias = Hashable | pd.Series  # a column's name, or its values


@dataclass(frozen=True)
class Modes:
    """A model's modes by name. Latent classes are the same object under several names."""

    by_name: dict[str, BoundMode]
    are_disjoint: bool
    can_be_sampled: bool

    def map(self, function: Callable[[BoundMode], BoundMode]) -> "Modes":
        """Replace each distinct mode."""
        changed = {mode: function(mode) for mode in self.distinct}
        return replace(self, by_name={name: changed[mode] for name, mode in self.by_name.items()})

    def decided(self, is_exact_affordable: bool) -> "Modes":
        """Decide what "auto" means."""
        return self.map(lambda mode: mode.with_sampling(mode.sampling.decided(is_exact_affordable)))

    @property
    def distinct(self) -> list[BoundMode]:
        return list(dict.fromkeys(self.by_name.values()))

    @property
    def wheres(self) -> list[Expression]:
        return [mode.where for mode in self.distinct if mode.where is not None]


class Data(Protocol):
    """The choices of a log or of a table."""

    namespace: Any  # a Namespace, of the kind that its data needs
    default_strata: str | None
    weights: np.ndarray
    notes: list[str]

    @property
    def choice_set(self) -> str | None:
        """The sentence in which summaries say what the alternatives were, unless the user listed them."""

    def settle(self, modes: list[BoundMode]) -> None:
        """Check the values that the modes use, and fix which choices count."""

    def sample(self, mode: BoundMode) -> tuple[Columns, np.ndarray | None]:
        """Return the rows that transforms learn from, and which are chosen in the mode, if not all."""

    def alternatives(self, mode: BoundMode, expression: Expression) -> Iterator[Columns]:
        """Yield the variables of `expression` on the mode's alternatives."""

    def is_constant(self, expression: Expression) -> bool:
        """Tell whether `expression` is the same for all alternatives of each choice."""

    def source(self, modes: Modes, seed: int, effort: int = 1) -> "RowSource": ...

    def per_choice(self, values: PerChoice, what: str) -> np.ndarray:
        """Number the choices by a column or an array."""

    @property
    def labels(self) -> pd.Index:
        """What the user calls each choice."""

    def fingerprint(self) -> str:
        """Identify the choices and their choice sets."""


class RowSource:
    """The batches of some of a model's choices.

    Attributes
    ----------
    order : ndarray
        The positions of the choices among the model's, in the order in which they are visited.
    cuts : ndarray
        Where each batch begins in that order.
    n_rows : float
        About how many rows they have.
    """

    order: np.ndarray
    cuts: np.ndarray
    n_rows: float
    #: Whether some alternatives are so rare that Newton's first steps overshoot by far.
    needs_short_steps = False

    def __init__(self, data: Data, modes: Modes, seed: int) -> None:
        self.data, self.modes, self.seed = data, modes, seed
        self.checks_overlap = modes.are_disjoint and len(modes.by_name) > 1

    def subset(self, positions: np.ndarray) -> Self:
        """Return the source of some of the model's choices."""
        raise NotImplementedError

    def rows(self, positions: np.ndarray, named: bool = False) -> ModeRows:
        """Make the rows of each distinct mode. If `named`, with one for each alternative."""
        raise NotImplementedError

    def whole_rows(self, positions: np.ndarray) -> Rows:
        """Make the rows of whole choice sets, for an exact source."""
        raise NotImplementedError

    def identify(self, positions: np.ndarray, rows: Rows) -> dict[str, object]:
        """Return the columns that say whose choice and which alternative each named row is."""
        raise NotImplementedError

    def cheapest(self) -> "RowSource":
        """Return the source that gives the same likelihood soonest."""
        return self

    def is_accurate(self, params: np.ndarray, at: Derivatives, cov: np.ndarray, n_jobs: int | None) -> bool:
        """Check whatever it approximates, at the estimate. If that fails, the fit is repeated with more effort."""
        return True

    def scored(
        self, number: int, score: Callable[[Rows], np.ndarray], params: np.ndarray
    ) -> tuple[Rows, np.ndarray]:
        """Return a batch's whole choice sets and their log-probabilities, which `score` computes at `params`."""
        whole = self.whole_rows(self.positions(number))
        return whole, score(whole)

    @property
    def is_sampled(self) -> bool:
        return any(mode.sampling.is_sample for mode in self.modes.distinct)

    def signature(self) -> str | None:
        """Say what decides the sample, so that likelihoods of different samples are never compared."""
        if not self.is_sampled:
            return None
        modes = self.modes.distinct
        parts: list[object] = [] if all(mode.sampling.is_presampled for mode in modes) else [self.seed]
        for mode in modes:
            parts += [mode.sampling, mode.mode.where, [expression.text for expression in mode.strata]]
            if self.depends_on_terms(mode):
                parts.append(mode.formula.text if mode.sampling.is_adaptive else sorted(mode.request().keys))
        return repr(parts)

    def describe(self, mode: BoundMode) -> str:
        """Say how a mode's rows were made."""
        return str(mode.sampling)

    def depends_on_terms(self, mode: BoundMode) -> bool:
        """Tell whether a mode's sample would differ under another formula."""
        return False

    @property
    def n_batches(self) -> int:
        return len(self.cuts) - 1

    def positions(self, number: int) -> np.ndarray:
        return self.order[self.cuts[number] : self.cuts[number + 1]]

    def pilot(self) -> Self | None:
        step = max(PILOT_SHARE, int(self.n_rows / PILOT_ROWS))
        step = min(step, len(self.order) // 500)
        if self.n_rows < PILOT_FROM or step < 4:
            return None
        return self._every(step)

    def rehearsal(self) -> Self | None:
        return None

    def _every(self, step: int) -> Self:
        return self.subset(np.sort(self.order)[step // 2 :: step])

    @property
    def weight(self) -> float:
        return float(self.data.weights[self.order].sum())

    def _block(self, mode: BoundMode, rows: Rows, positions: np.ndarray) -> RowBlock:
        return mode.block(rows, positions, self.data.weights[positions])

    def batch(self, number: int) -> Batch:
        positions = self.positions(number)
        parts = dict(zip(self.modes.distinct, self.rows(positions), strict=True))
        self._check(positions, {mode: rows for mode, (rows, _) in parts.items()})
        blocks = {mode: self._block(mode, rows, positions) for mode, (rows, _) in parts.items()}
        modes = self.modes.by_name.values()
        offered = np.array([parts[mode][1] for mode in modes])
        members = [parts[mode][0].members for mode in modes]
        return Batch(
            positions, self.data.weights[positions], offered, [blocks[mode] for mode in modes], members
        )

    @staticmethod
    def row_block(batch: Batch) -> RowBlock:
        """Return the block of a batch that has one mode, and rows."""
        (block,) = batch.blocks
        assert isinstance(block, RowBlock)
        return block

    def check_is_offered(self, positions: np.ndarray, is_offered: np.ndarray) -> None:
        if not is_offered.all():
            label = self.data.labels[positions[~is_offered][:1]].tolist()[0]
            raise ValueError(
                f"No mode offers the alternative that was chosen in choice {label!r}. Add a mode for the "
                "remaining alternatives, widen a where=, or leave such choices out of the data."
            )

    def _check(self, positions: np.ndarray, parts: dict[BoundMode, Rows]) -> None:
        is_offered = np.zeros(len(positions), bool)
        for rows in parts.values():
            is_offered[rows.members] = True
        self.check_is_offered(positions, is_offered)
        if not self.checks_overlap:
            return
        for name, mode in self.modes.by_name.items():
            for other_name, other in self.modes.by_name.items():
                if other_name != name and len(parts[mode]):
                    if other.where is None or other.where.truth(parts[mode].columns).any():
                        raise overlap_error(name, other_name)

    def table(self, number: int) -> pd.DataFrame:
        """List one batch's rows, one for each alternative."""
        positions, frames = self.positions(number), []
        parts = dict(zip(self.modes.distinct, self.rows(positions, named=True), strict=True))
        for name, mode in self.modes.by_name.items():
            rows = parts[mode][0]
            if not len(rows):
                continue
            offset = np.zeros(len(rows)) if rows.count is None else np.log(rows.count)
            if mode.offset is not None:
                offset += rows.by_row(mode.offset.numbers(rows.columns))
            request = mode.request()
            codes, labels = strata_of(request.strata, rows.columns)
            strata = pd.Series(np.fromiter(labels if request.strata else ["all"], object))
            frame = self.identify(positions, rows) | ({"mode": name} if len(self.modes.by_name) > 1 else {})
            frame |= {
                "chosen": np.isin(np.arange(len(rows)), rows.starts),
                "stratum": strata.take(rows.by_row(codes)).reset_index(drop=True),
            }
            frame |= {"offset": offset, "_position": rows.spread(positions[rows.members])}
            for key in keys_of(mode.expressions):
                frame[f"{key}_" if key in frame else key] = rows.by_row(column(rows.columns, key))
            frames.append(pd.DataFrame(frame, copy=False))
        return pd.concat(frames, ignore_index=True)


def overlap_error(name: str, other: str) -> ValueError:
    return ValueError(
        f"The modes {name!r} and {other!r} offer some of the same alternatives. Make their where= disjoint, "
        "as MixtureLogit(...).demix() does, or fit them as they are with MixtureLogit."
    )
