"""Spectral coordinates of the nodes, from which the searches start."""

import warnings

import numpy as np
from scipy import sparse
from scipy.cluster.vq import kmeans2, vq
from scipy.spatial.distance import cdist

from ..network import Network

LARGEST_DENSE = 200
POWER_STEPS = 16


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    values, rotation = np.linalg.eigh((vectors.T @ vectors).astype(float))
    floor = 1e-6 * values[-1] + 1e-30
    return vectors @ (rotation / np.sqrt(np.maximum(values, floor))).astype(vectors.dtype)


class Embedding:
    """The leading singular vectors of the adjacency matrix, scaled by regularised degrees.

    Attributes
    ----------
    n_signals : int
        How many singular values stand out from those of noise: a first guess at the number of blocks.
    """

    def __init__(self, network: Network, least: int, most: int, rng: np.random.Generator) -> None:
        self._directed, n = network.directed, network.n_nodes
        degrees = network.out_degree, network.in_degree
        scales = [(degree + degree.mean() + 1e-9) ** -0.5 for degree in degrees]
        matrix = sparse.csr_array(network.adjacency * scales[0][:, None] * scales[1], dtype=np.float32)
        squares = [np.asarray(matrix.power(2).sum(axis=axis)) for axis in (0, 1)]
        noise = sum(np.sqrt((1 - network.density) * (s @ s) / (s.sum() + 1e-30)) for s in squares)
        if n <= LARGEST_DENSE:
            self._left, self._values, right = np.linalg.svd(matrix.toarray())
            self._right = right.T
        else:
            self._right, width = np.zeros((n, 0), np.float32), min(least + 8, n)
            self._iterate(matrix, width, rng)
            while self._values[-3] > noise and width < min(most, n):
                self._iterate(matrix, width := min(2 * width, n), rng)
        self.n_signals = int(np.clip((self._values > noise).sum(), 1, most))

    def _iterate(self, matrix: sparse.csr_array, width: int, rng: np.random.Generator) -> None:
        """Run subspace iteration. Lanczos would spend its time on the noise's crowded singular values."""
        fresh = rng.standard_normal((matrix.shape[0], width - self._right.shape[1]), dtype=np.float32)
        right = _orthonormal(np.hstack([self._right, fresh]))
        transposed = sparse.csr_array(matrix.T) if self._directed else matrix
        for _ in range(POWER_STEPS):
            right = _orthonormal(transposed @ (matrix @ right))
        images = matrix @ right
        squares, rotation = np.linalg.eigh(images.T @ images)
        self._values, rotation = np.sqrt(np.maximum(squares[::-1], 1e-12)), rotation[:, ::-1]
        self._left, self._right = images @ rotation / self._values, right @ rotation

    def coordinates(self, count: int, on_sphere: bool = False) -> np.ndarray:
        """Return the first `count` coordinates; directed, of both roles. On the sphere, degree drops out."""
        sides = [self._left, self._right] if self._directed else [self._left]
        points = np.hstack([side[:, :count] * self._values[:count] for side in sides]).astype(float)
        return points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-9) if on_sphere else points


def _far_apart(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw the centres of k-means++. SciPy's measures all distances anew for each, which is quadratic in `count`."""
    chosen, nearest = [int(rng.integers(len(points)))], np.full(len(points), np.inf)
    while len(chosen) < count:
        nearest = np.minimum(nearest, cdist(points[chosen[-1:]], points, "sqeuclidean")[0])
        chosen.append(int(np.searchsorted(np.cumsum(nearest), rng.random() * nearest.sum() * (1 - 1e-12))))
    return points[chosen]


def cluster(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Label the points by k-means, fitted to a sample of them."""
    points = points + 1e-9 * rng.random(points.shape)  # k-means++ needs as many distinct points as centres
    sample = points[rng.permutation(len(points))[: 1000 + 50 * count]]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        centres, _ = kmeans2(sample, _far_apart(sample, count, rng), minit="matrix")
    return vq(points, centres)[0].astype(np.int64)
