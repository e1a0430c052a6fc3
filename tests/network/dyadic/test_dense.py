import numpy as np
import pytest

from choicemodels_net.network.dyadic import dense


@pytest.mark.parametrize("size", [1, 7, 21, 30])
def test_tiles_give_what_numpy_does_and_ignore_the_lower_triangle(size, monkeypatch):
    monkeypatch.setattr(dense, "TILE", 7)
    monkeypatch.setattr(dense, "LARGEST_UNTILED", 10)
    factor = np.random.default_rng(0).normal(size=(size, 3))
    matrix, upper = np.eye(size) + factor @ factor.T, dense.zeros(size)
    upper[:] = np.triu(matrix) + 99 * np.tri(size, k=-1)
    np.testing.assert_allclose(dense.times(upper, factor, 2), matrix @ factor)
    dense.factorize(upper, 2)
    np.testing.assert_allclose(np.triu(upper), np.linalg.cholesky(matrix).T)
    dense.invert(upper, 2)
    np.testing.assert_allclose(np.triu(upper), np.triu(np.linalg.inv(matrix)))
    dense.subtract_from_square(upper, factor, 2)
    np.testing.assert_allclose(np.triu(upper), np.triu(factor @ factor.T - np.linalg.inv(matrix)))
