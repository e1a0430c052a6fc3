"""Making a likelihood ready to maximise: which terms the data identify, and where to start."""

import numpy as np

from ..base.conditioning import find_basis, is_nearly_singular
from ..base.errors import listing
from ..base.estimation import Evaluate, anchored_step, expand, of_free, pilot_start, remembering
from .binding import Bound
from .data.log_data import LogData
from .likelihood.problem import Problem
from .likelihood.rebased import RebasedStore
from .likelihood.store import Batch, Store
from .wide_start import climb_by_gradients, is_wide

REHEARSE_FROM = 64  # times the pilot's choices
FEW_ROWS = 2_000  # enough to tell how large a term is


def set_up(bound: Bound, store: Store, pilot: Store | None, start: np.ndarray | None = None) -> Problem:
    """Find which terms are identified, and a start. The pilot answers wherever it can."""
    zero = bound.family.origin(bound.source)
    full = remembering(lambda params: bound.family.derivatives(store, params))
    first = pilot or store
    sizes = _sizes(bound, first)
    ratio = 1.0 if pilot is None else bound.family.nobs / max(pilot.source.weight, 1e-300)

    small = remembering(lambda params: bound.family.derivatives(first, params).times(ratio))
    null = bound.family.null_information(first, full if pilot is None else small)
    free = np.diag(null) > 0
    if pilot is not None and start is None:
        guess = (
            pilot_start(small, zero, sizes, tol=ratio * len(zero)) * free
        )  # its own error is about as large
        if ratio > REHEARSE_FROM:
            guess = _rehearse(bound, store, small, guess, free)
    elif start is None and bound.source.needs_short_steps and bound.family.can_be_sampled:
        # A mixture is left to search from its own starts.
        guess = pilot_start(full, zero, sizes, tol=1) * free
    else:
        guess = zero if start is None else start
    if pilot is not None and (
        (~free & ~_optional(bound)).any()
        or is_nearly_singular(null[np.ix_(free, free)])
        # A term that the pilot would leave out is checked in the first pass, which the fit needs anyway.
        or (not free.all() and np.diag(full(guess * free).information)[~free].any())
    ):
        null = bound.family.null_information(store, full)
        free, sizes = np.diag(null) > 0, _sizes(bound, store)
    _refuse_constant(bound, free, store)
    if is_nearly_singular(null[np.ix_(free, free)]) and (
        rebased := _rebased(bound, store, null, free, start)
    ):
        return rebased

    if pilot is None and start is None and free.all() and is_wide(bound):
        guess = climb_by_gradients(store, null)
    anchor = of_free(small, free) if pilot is not None and start is None else None
    return Problem(store, of_free(full, free), anchor, free, sizes[free], guess[free])


def _rebased(
    bound: Bound, store: Store, null: np.ndarray, free: np.ndarray, start: np.ndarray | None
) -> Problem | None:
    """Set up a fit to combinations of the terms, or raise if those are exactly collinear."""

    def measure(basis: np.ndarray) -> np.ndarray:
        trial = RebasedStore(store, basis)
        return bound.family.null_information(trial, lambda params: bound.family.derivatives(trial, params))

    magnitudes = _magnitudes(bound)
    basis, collinear = find_basis(measure, null, bound.layout.widths, np.sqrt(bound.family.nobs) * magnitudes)
    if collinear.any():
        names = bound.layout.names_of(collinear)
        if bound.family.reads_times:
            raise ValueError(
                f"{listing(names, 12)} are collinear: a combination of them is always 0. Remove one.{_advice(bound)}"
            )
        raise ValueError(
            f"{listing(names, 12)} are collinear within choices: a combination of them "
            "is the same for all alternatives. Remove one, or use an attribute of the chooser only in "
            f"an interaction with a term that varies among the alternatives.{_advice(bound)}"
        )
    if not bound.family.can_be_rebased:
        return None
    rebased = RebasedStore(store, basis)
    evaluate = of_free(remembering(lambda params: bound.family.derivatives(rebased, params)), free)
    sizes = _sizes(bound, rebased)
    guess = np.linalg.solve(basis, bound.family.origin(bound.source) if start is None else start)
    return Problem(rebased, evaluate, None, free, sizes[free], guess[free], basis[np.ix_(free, free)])


def _rehearse(bound: Bound, store: Store, small: Evaluate, guess: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Improve a tiny pilot's `guess` by one pass over a larger share, so that one full pass is enough."""
    if (source := store.source.rehearsal()) is None:
        return guess
    middle, ratio = store.passing_over(source), bound.family.nobs / source.weight

    try:
        larger = of_free(lambda params: bound.family.derivatives(middle, params).times(ratio), free)
        optimum = anchored_step(larger, of_free(small, free), guess[free], bound.family.nobs)[0]
    finally:
        middle.close()
    return expand(optimum.params, free) if optimum.converged else guess


def _term_sizes(batch: Batch) -> np.ndarray:
    return np.concatenate([block.sizes() for block in batch.blocks])


def _sizes(bound: Bound, store: Store) -> np.ndarray:
    """Bound how far each term varies. The other parameters are in units of utility already."""
    sizes = np.max(list(store.map(_term_sizes)), axis=0)
    return np.append(sizes, np.ones(bound.layout.size - len(sizes)))


def _magnitudes(bound: Bound) -> np.ndarray:
    """Return the typical absolute value of each term."""
    parts = []
    for mode in bound.modes.by_name.values():
        rows = bound.data.sample(mode)[0]
        parts.append(mode.design.magnitudes(rows.take(np.arange(0, len(rows), len(rows) // FEW_ROWS + 1))))
    return np.concatenate([*parts, np.zeros(bound.layout.size - bound.layout.n_terms)])


def _optional(bound: Bound) -> np.ndarray:
    """Mark the parameters that are left out, rather than refused, if they turn out constant."""
    terms = np.repeat([mode.shares_formula for mode in bound.modes.by_name.values()], bound.layout.widths)
    return np.append(terms, np.ones(bound.layout.size - len(terms), bool))


def _choices_by_mode(batch: Batch) -> np.ndarray:
    return np.array([len(members) for members in batch.members])


def _refuse_constant(bound: Bound, free: np.ndarray, store: Store) -> None:
    if free.all():
        return
    layout, modes = bound.layout, bound.modes.by_name
    # Counting takes a pass, so it waits for the sign of an idle mode: that none of its terms varies.
    if layout.n_modes > 1 and any(len(own) and not own.any() for own in layout.coefficients(free)):
        for name, count in zip(modes, store.total(_choices_by_mode), strict=True):
            if not count:
                raise ValueError(
                    f"The mode {name!r} never offers the chosen alternative. Remove it, or widen its where=."
                )
    # A term that every mode of its formula would leave out is an error, as in a conditional logit.
    terms = [(mode.formula.text, *own) for mode in modes.values() for own in mode.design.column_factors]
    varying, optional = (
        {term for term, is_free in zip(terms, free, strict=False) if is_free},
        _optional(bound),
    )
    optional[: len(terms)] &= np.array([term in varying for term in terms], bool)
    if (constant := ~free & ~optional).any():
        raise ValueError(
            f"{listing(layout.names_of(constant))} is constant within every choice, so it cannot explain which "
            "alternative is chosen. Remove it or, if it describes the chooser, use it only in an "
            "interaction with a term that varies among the alternatives: 'x + x:income', not 'x * income'."
            f"{_advice(bound)}"
        )


def _advice(bound: Bound) -> str:
    advice = bound.data.advice_on_constants if isinstance(bound.data, LogData) else ""
    if bound.source.is_sampled:
        advice += " This is so in the sample: if it is not in the data, enlarge the sample."
    return advice
