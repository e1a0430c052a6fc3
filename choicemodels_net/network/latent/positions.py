"""The chain that draws a graphon and the nodes' positions in turn.

Node i has a uniform position u[i], and a tie the probability w(u[i], u[j]). On a grid of positions this is a block
model with equal shares, so the block model's Gibbs pass draws u given w, and a surface draws w given the counts in each
cell. Stochastic EM from several orders of the nodes comes first, after Sischka and Kauermann (arXiv:1903.06936).
"""

from dataclasses import dataclass

import numpy as np
from scipy.cluster import hierarchy
from scipy.special import xlog1py, xlogy
from tqdm import tqdm

from ...base.threads import map_blocks
from ..ergm.diagnostics import r_hat
from ..network import Network
from .block_counts import Blocking
from .spectral import Embedding, cluster
from .surfaces import SplineSurface, StepSurface

LARGEST_R_HAT = 1.2
MOST_RUNS = 4


@dataclass(frozen=True)
class GraphonDraws:
    """Along the first axis: each node's cell, the graphon on the grid, and the log-likelihood of both."""

    cells: np.ndarray
    graphons: np.ndarray
    llfs: np.ndarray


def starting_orders(network: Network, rng: np.random.Generator) -> list[np.ndarray]:
    """Give scores to sort the nodes by: degree, a spectral coordinate, and paths through clusters."""
    embedding = Embedding(network, 8, 16, rng)
    dimensions = min(max(embedding.n_signals, 2), network.n_nodes)
    scores = [network.degree.astype(float), embedding.coordinates(2, on_sphere=True)[:, 1]]
    for on_sphere in (False, True):
        points = embedding.coordinates(dimensions, on_sphere)
        n_clusters = min(dimensions + 8, network.n_nodes)
        found, labels = np.unique(cluster(points, n_clusters, rng), return_inverse=True)
        if len(found) > 2:
            centres = np.array([points[labels == k].mean(axis=0) for k in range(len(found))])
            path = hierarchy.leaves_list(hierarchy.linkage(centres, "average", optimal_ordering=True))
            scores.append(np.argsort(path)[labels].astype(float))
    return scores


class PositionChain:
    """Positions are cells of a grid, all equally likely, so they are drawn as the blocks of a block model."""

    def __init__(
        self,
        blocking: Blocking,
        surface: SplineSurface | StepSurface,
        scores: np.ndarray,
        rng: np.random.Generator,
        bar: tqdm,
    ) -> None:
        self._blocking, self._surface, self._rng, self._bar = blocking, surface, rng, bar
        self._shares = np.full(surface.size, 1 / surface.size)
        self._spread(scores)

    def _spread(self, scores: np.ndarray) -> None:
        """Fill the cells evenly, in the order of `scores`."""
        ranks = np.argsort(np.lexsort([self._rng.random(len(scores)), scores]))
        self._cells = ((ranks + 0.5) * self._surface.size / len(scores)).astype(np.int64)
        self._counts = self._blocking.of_labels(self._cells, self._surface.size)

    def _move(self, graphon: np.ndarray) -> tuple[float, float]:
        """Draw the positions. Return the log-likelihood and their entropy."""
        counts, entropy = self._blocking.gibbs(self._cells, self._counts, self._shares, graphon, self._rng)
        self._counts = counts
        self._bar.update()
        cells = xlogy(counts.ties, graphon) + xlog1py(counts.pairs - counts.ties, -graphon)
        return self._blocking.per_order * cells.sum(), entropy

    def settle(self) -> float:
        """Make a pass of stochastic EM with the positions kept uniform.

        Returns the log evidence, roughly and up to a constant. The likelihood alone would favour
        an order that folds back on itself, whose rougher graphon fits a little more of the noise.
        """
        self._spread(self._cells)
        llf, entropy = self._move(self._surface.approach(self._counts, self._rng))
        return llf + entropy - self._surface.complexity

    def sample(self, count: int, thin: int) -> GraphonDraws:
        """Keep every `thin`-th draw, until there are `count`."""
        size = self._surface.size
        cells = np.empty((count, len(self._cells)), np.uint8)
        draws = GraphonDraws(cells, np.empty((count, size, size), np.float32), np.empty(count))
        for number in range(count * thin):
            graphon = self._surface.draw(self._counts, self._rng)
            draws.llfs[number // thin] = self._move(graphon)[0]
            draws.cells[number // thin], draws.graphons[number // thin] = self._cells, graphon
        return draws

    def sample_until_steady(self, count: int, thin: int) -> tuple[GraphonDraws, bool]:
        """Sample, and start again with longer runs while the log-likelihood drifts."""
        for run in range(MOST_RUNS):
            draws = self.sample(count, thin * (1 + run))
            # A drift of less than 1 is no sign of trouble, however steady the rest is.
            halves = draws.llfs.reshape(2, -1).mean(axis=1)
            if abs(halves[1] - halves[0]) < 1 or r_hat(draws.llfs[None, :, None])[0] < LARGEST_R_HAT:
                return draws, True
        return draws, False


def most_promising(chains: list[PositionChain], passes: int, n_jobs: int) -> PositionChain:
    """Settle all chains, a pass at a time to let Ctrl-C through, and pick by the evidence of the last passes."""
    evidence = [list(map_blocks(PositionChain.settle, chains, n_jobs)) for _ in range(passes)]
    return chains[np.mean(evidence[-passes // 3 :], axis=0).argmax()]


def oriented(draws: GraphonDraws, degrees: np.ndarray) -> GraphonDraws:
    """Mirror draws so that all run the same way, and degree rises with position."""
    last = draws.graphons.shape[1] - 1

    def mirror(which: int | slice) -> None:
        draws.cells[which] = last - draws.cells[which]
        draws.graphons[which] = draws.graphons[which][..., ::-1, ::-1]

    total = np.zeros(len(degrees))
    for number, cells in enumerate(draws.cells):
        if (cells - last / 2) @ total < 0:
            mirror(number)
        total += cells - last / 2
    if total @ (degrees - degrees.mean()) < 0:
        mirror(slice(None))
    return draws
