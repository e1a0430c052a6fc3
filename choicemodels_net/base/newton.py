"""Damped Newton ascent."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dposv

FIRST_REACH = 6.0  # the change of utility that a first step may make


@dataclass(frozen=True)
class Derivatives:
    """A log-likelihood with its score and its information, the negative Hessian.

    Where these are estimated from random draws, `noise` is the covariance of the score over the draws,
    and `missed` estimates the bias that the alternatives which they hardly reach leave in the score.
    """

    llf: float
    score: np.ndarray
    information: np.ndarray
    noise: np.ndarray | None = None
    missed: np.ndarray | None = None

    def __add__(self, other: "Derivatives") -> "Derivatives":
        return Derivatives(
            self.llf + other.llf,
            self.score + other.score,
            self.information + other.information,
            _add(self.noise, other.noise),
            _add(self.missed, other.missed),
        )

    def times(self, ratio: float) -> "Derivatives":
        """Scale those of a share of the data up to the whole."""
        return Derivatives(ratio * self.llf, ratio * self.score, ratio * self.information)


def _add(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    if first is None or second is None:
        return second if first is None else first
    return first + second


@dataclass(frozen=True)
class Optimum:
    """Where an ascent ended. `step` is the Newton step that was left there."""

    params: np.ndarray
    at: Derivatives
    step: np.ndarray
    iterations: int
    converged: bool


def unit_scale(information: np.ndarray) -> np.ndarray:
    """Find the scale that gives `information` a unit diagonal, so that terms' units do not matter."""
    diagonal = np.abs(information.diagonal())
    return 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))


def invert(information: np.ndarray) -> np.ndarray:
    """Invert an information matrix, whatever the units of its terms. A singular one gives NaN."""
    scale = unit_scale(information)
    scale = np.outer(scale, scale)
    try:
        return np.linalg.inv(information * scale) * scale
    except np.linalg.LinAlgError:
        return np.full_like(information, np.nan)


def ascent_step(at: Derivatives) -> np.ndarray:
    """Find Newton's step, turned uphill where the likelihood is not concave."""
    scale = unit_scale(at.information)
    scaled = at.information * scale * scale[:, None]
    if len(scale):  # Cholesky's method is far quicker, and enough wherever the curvature is clear
        root, step, failed = dposv(scaled, scale * at.score)
        if not failed and root.diagonal().min() > 1e-3:
            return scale * step
    values, vectors = np.linalg.eigh(scaled)
    return scale * (vectors @ (vectors.T @ (scale * at.score) / np.maximum(np.abs(values), 1e-13)))


def maximize(
    evaluate: Callable[[np.ndarray], Derivatives],
    start: np.ndarray,
    maxiter: int = 100,
    tol: float = 1e-12,
    sizes: np.ndarray | None = None,
) -> Optimum:
    """Climb from `start` until the Newton decrement, the squared step in standard errors, is below `tol`.

    With the `sizes` of the terms, the first steps are kept short: from zero, a rare term's overshoots by far.
    """
    params = np.array(start, dtype=float)
    at = evaluate(params)
    if not _finite(at):
        raise ValueError("The log-likelihood is not finite at the starting values.")
    for iteration in range(maxiter + 1):
        step = ascent_step(at)
        decrement = float(step @ at.score)
        if decrement < tol or iteration == maxiter:
            break
        # A sum of many terms is only known up to its rounding, which must not block the last steps.
        noise = 1e-13 * (abs(at.llf) + 1)
        length = 1.0
        if sizes is not None:
            length /= max(1.0, np.abs(step * sizes).max() / (FIRST_REACH * 1.5**iteration))
        for _ in range(60):
            trial = evaluate(params + length * step)
            gain = trial.llf - at.llf
            if _finite(trial) and gain >= 1e-4 * length * decrement - noise:
                break
            slope = length * decrement
            length *= float(np.clip(slope / (2 * (slope - gain)), 0.1, 0.5)) if _finite(trial) else 0.1
            # Where the likelihood is nearly linear, the step can promise far more than there is to gain.
            length = min(length, 2 * (abs(at.llf) + 1) / decrement)
        else:
            break
        params, at = params + length * step, trial
    return Optimum(params, at, step, iteration, decrement < tol)


def _finite(at: Derivatives) -> bool:
    return bool(math.isfinite(at.llf) and np.isfinite(at.score).all() and np.isfinite(at.information).all())
