"""Exact answers, from a list of all possible networks."""

import numpy as np
from scipy import optimize, special


class Exact:
    """The model whose possible statistics are the rows of `space`."""

    def __init__(self, space, observed):
        self.space, self.times = np.unique((space - observed).round(9), axis=0, return_counts=True)

    def llf(self, eta):
        return -special.logsumexp(eta @ self.space.T, b=self.times, axis=-1)

    def probabilities(self, eta):
        return self.times * np.exp(self.space @ eta + self.llf(eta))

    def cov(self, eta):
        return np.atleast_2d(np.cov(self.space.T, aweights=self.probabilities(eta), ddof=0))

    def mle(self):
        start = np.zeros(self.space.shape[1])
        found = optimize.minimize(
            lambda eta: -self.llf(eta),
            start,
            jac=lambda eta: self.probabilities(eta) @ self.space,
            hess=self.cov,
            method="trust-exact",
            tol=1e-9,
        )
        assert np.abs(found.x).max() < 8, "the test's network has no finite estimate"
        return found.x, np.sqrt(np.diag(np.linalg.inv(self.cov(found.x))))


def matrix(n, ties, directed=False):
    """Make an adjacency matrix from text such as "01 12"."""
    y = np.zeros((n, n))
    for i, j in ties.split():
        y[int(i), int(j)] = 1
    return y if directed else y + y.T
