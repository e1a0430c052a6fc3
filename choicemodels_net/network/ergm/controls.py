"""Control variates: noise in a chain's means that the pseudo-likelihood's score gives away.

That score has mean 0 under the model, whatever the dependence, and it rises and falls with the statistics. A statistic
less its regression on the score therefore has the statistic's mean, and far less variance.
"""

import numpy as np

from ...base.newton import unit_scale
from .diagnostics import effective_size

_DRAWS_PER_CONTROL = 4  # independent ones, below which the regression would add more noise than it removes
_FARTHEST_MEAN = 4.0  # from 0, in standard errors
_FEWEST_BATCHES = 16  # in each chain
_COLLINEAR = 1e-9


def variance_of_mean(series: np.ndarray) -> np.ndarray:
    """Estimate the Monte Carlo variance of each series' mean. They have the shape (chains, draws, series)."""
    return series.var(axis=(0, 1)) / effective_size(series)


def _moving_means(series: np.ndarray, window: int) -> np.ndarray:
    sums = np.cumsum(series, axis=1)
    return (sums[:, window:] - sums[:, :-window]) / window


def _sound_axes(scores: np.ndarray, worth: float) -> np.ndarray:
    """Find uncorrelated combinations of the scores whose means are as near to 0 as they should be.

    Where one is not, the chains have yet to meet some rare state, and a regression on it would extrapolate.
    """
    rows = scores.reshape(-1, scores.shape[2])
    cov = np.atleast_2d(np.cov(rows.T))
    scale = unit_scale(cov)
    values, vectors = np.linalg.eigh(cov * np.outer(scale, scale))
    axes = scale[:, None] * vectors[:, values > _COLLINEAR] / np.sqrt(values[values > _COLLINEAR])
    return axes[:, np.abs(rows.mean(axis=0) @ axes) * np.sqrt(worth) < _FARTHEST_MEAN]


def controlled_mean(series: np.ndarray, scores: np.ndarray, tau: float) -> tuple[np.ndarray, np.ndarray]:
    """Estimate each series' expectation, and that estimate's variance.

    `scores` has the sums over the passes before each draw, and `tau` draws are worth one independent one. Each chain's
    slopes come from the other chains, so that fitting them neither biases the mean nor hides variance.
    """
    mean, variance = series.mean(axis=(0, 1)), variance_of_mean(series)
    worth = series.shape[0] * series.shape[1] / tau
    if not 0 < scores.shape[2] <= worth / _DRAWS_PER_CONTROL:
        return mean, variance
    # A pass reads the state that the draw before it recorded.
    controls = scores[:, 1:] @ _sound_axes(scores, worth)
    changes, series = np.diff(series, axis=1), series[:, :-1]
    if worth >= _DRAWS_PER_CONTROL * (scores.shape[2] + series.shape[2]):
        # The changes from draw to draw add up to next to nothing, and take up the noise that cancels as they do.
        controls = np.concatenate([controls, changes / (changes.std(axis=(0, 1)) + 1e-300)], axis=2)
    # The slow swings make the error of a mean, so the slopes are fitted to those.
    window = min(round(2 * tau), series.shape[1] // 4)
    x, y = (_moving_means(own - own.mean(axis=(0, 1)), window) for own in (controls, series))
    squares, products = x.swapaxes(1, 2) @ x, x.swapaxes(1, 2) @ y
    ridge = _COLLINEAR * np.eye(x.shape[2])
    slopes = np.linalg.solve(squares.sum(axis=0) - squares + ridge, products.sum(axis=0) - products)
    rest = series - controls @ slopes
    # The rest swings back from draw to draw. Its effective size would not credit that, but that of batches does.
    batch = max(min(2 * window, rest.shape[1] // _FEWEST_BATCHES), 1)
    whole = rest[:, rest.shape[1] % batch :]
    lowered = variance_of_mean(whole.reshape(len(rest), -1, batch, rest.shape[2]).mean(axis=2))
    return np.where(lowered < variance, rest.mean(axis=(0, 1)), mean), np.minimum(lowered, variance)
