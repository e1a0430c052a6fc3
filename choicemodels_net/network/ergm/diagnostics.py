"""How well chains have mixed. Draws have the shape (chains, draws, series)."""

import numpy as np
from scipy import fft


def _variances(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the variance within chains, and the one that their differences add to."""
    within = draws.var(axis=1).mean(axis=0)
    return within, within + (draws.mean(axis=1).var(axis=0, ddof=1) if len(draws) > 1 else 0)


def autocorrelation_time(draws: np.ndarray) -> np.ndarray:
    """Estimate how many draws are worth one independent one (Geyer's initial monotone sequence).

    Chains that disagree count as slow, and a constant series as independent.
    """
    n = draws.shape[1]
    length = fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(draws - draws.mean(axis=1, keepdims=True), length, axis=1)
    covariances = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=0), length, axis=0)[:n] / n
    within, total = _variances(draws)
    varies = total > 1e-24 * (draws**2).mean(axis=(0, 1))
    correlations = 1 - (within - covariances) / np.where(varies, total, 1)
    pairs = np.minimum.accumulate(correlations[: n - 1 : 2] + correlations[1::2], axis=0)
    return np.where(varies, np.maximum(2 * np.maximum(pairs, 0).sum(axis=0) - 1, 1), 1)


def effective_size(draws: np.ndarray) -> np.ndarray:
    """Estimate how many independent draws each series is worth."""
    return draws.shape[0] * draws.shape[1] / autocorrelation_time(draws)


def r_hat(draws: np.ndarray) -> np.ndarray:
    """Compare the halves of all chains: near 1 if they agree (the split R-hat of Gelman et al.)."""
    half = draws.shape[1] // 2
    within, total = _variances(np.concatenate([draws[:, :half], draws[:, -half:]]))
    return np.sqrt(total / np.where(within > 0, within * half / (half - 1), np.nan))
