"""How well chains have mixed. Draws have the shape (chains, draws, series)."""

import numpy as np
from scipy import fft


def _between(means: np.ndarray) -> np.ndarray | float:
    """Give the variance that the differences between the chains' means add to that within chains."""
    return means.var(axis=0, ddof=1) if len(means) > 1 else 0.0


def autocorrelation_time(draws: np.ndarray) -> np.ndarray:
    """Estimate how many draws are worth one independent one (Geyer's initial monotone sequence).

    Chains that disagree count as slow, and a constant series as independent.
    """
    n, means = draws.shape[1], draws.mean(axis=1)
    length = fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(draws - means[:, None], length, axis=1)
    covariances = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=0), length, axis=0)[:n] / n
    within, total = covariances[0], covariances[0] + _between(means)
    varies = total > 1e-24 * means[0] ** 2
    correlations = 1 - (within - covariances) / np.where(varies, total, 1)
    pairs = np.minimum.accumulate(correlations[: n - 1 : 2] + correlations[1::2], axis=0)
    return np.where(varies, np.maximum(2 * np.maximum(pairs, 0).sum(axis=0) - 1, 1), 1)


def effective_size(draws: np.ndarray) -> np.ndarray:
    """Estimate how many independent draws each series is worth."""
    return draws.shape[0] * draws.shape[1] / autocorrelation_time(draws)


def r_hat(draws: np.ndarray) -> np.ndarray:
    """Compare the halves of all chains: near 1 if they agree (the split R-hat of Gelman et al.)."""
    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]])
    within = halves.var(axis=1).mean(axis=0)
    total = within + _between(halves.mean(axis=1))
    return np.sqrt(total / np.where(within > 0, within * half / (half - 1), np.nan))
