"""The graphon model."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, Unpack, cast, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...base.blas import single_threaded_blas
from ...base.errors import unknown_name
from ...base.random import Seed
from ...base.saving import Savable
from ...base.threads import progress, thread_count
from ..dyadic.draws import draw_between_groups
from ..network import Network
from ..results import network_facts, network_to_model
from ..terms.covariates import reduced
from ..types import NetworkLike, ResultOptions, SavedState
from .block_counts import Blocking
from .positions import GraphonDraws, PositionChain, most_promising, oriented, starting_orders
from .results import LatentResults
from .search import SMALL
from .surfaces import SplineSurface, StepSurface

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

GraphonMethod = Literal["auto", "smooth", "histogram"]
# The most nodes and edges for which "auto" means "smooth".
SMOOTH_NODES, SMOOTH_EDGES = 10_000, 1_000_000
PAIRS_PER_BLOCK = 2**13


class Graphon(Savable):
    """Each node has a hidden position in [0, 1], and a tie has the probability ``w(u[i], u[j])``.

    The function w, the graphon, is asymmetric for a directed network. Many orders of the positions describe
    the same model, so interpret the tie probabilities and the shape of w, not a position's value.

    Parameters
    ----------
    network : Network or networkx graph
        The observed network.

    See Also
    --------
    BlockModel : A few blocks of any size instead of positions.

    References
    ----------
    Sischka, B. and Kauermann, G. EM-based smooth graphon estimation using Bayesian and spline-based approaches.
    arXiv:1903.06936.
    """

    def __init__(self, network: NetworkLike) -> None:
        self.network = network_to_model(network, type(self).__name__)

    def _state(self) -> SavedState:
        return {"network": reduced(self.network)}

    def fit(
        self, method: GraphonMethod = "auto", seed: Seed = 0, n_jobs: int | None = None
    ) -> "GraphonResults":
        """Estimate the graphon and the positions together, by Markov chain Monte Carlo.

        Parameters
        ----------
        method : {"auto", "smooth", "histogram"}
            A penalised spline whose smoothness the data choose (after Sischka and Kauermann), or a step
            function from a short run, for large networks. "auto" is smooth up to 10,000 nodes and a
            million edges.
        seed : int or Generator, optional
            For the chain. It makes the fit repeatable, whatever the number of threads.
        n_jobs : int, optional
            Threads for the starts that compete to begin the chain; all cores by default.
        """
        network, rng = self.network, np.random.default_rng(seed)
        if method not in get_args(GraphonMethod):
            raise unknown_name("method", method, get_args(GraphonMethod))
        if not 0 < network.n_edges < network.n_dyads:
            raise ValueError(
                f"The network is {'complete' if network.n_edges else 'empty'}, so its graphon is "
                f"the constant {network.density:.0f} and its nodes have no positions. P0 describes it."
            )
        n_jobs = thread_count(n_jobs)
        if network.n_nodes + network.n_edges < SMALL:  # a pass is then too short for threads
            n_jobs = 1
        if method == "auto":
            is_small = network.n_nodes <= SMOOTH_NODES and network.n_edges <= SMOOTH_EDGES
            method = "smooth" if is_small else "histogram"
        blocking, smooth = Blocking(network), method == "smooth"
        with single_threaded_blas(), progress("Placing the nodes", unit="pass") as bar:
            surface = SplineSurface if smooth else StepSurface
            orders = starting_orders(network, rng)
            starts = zip(orders, rng.spawn(len(orders)), strict=True)
            chains = [PositionChain(blocking, surface(blocking), *start, bar) for start in starts]
            chain = most_promising(chains, 40 if smooth else 6, n_jobs)
            for _ in range(100 if smooth else 15):
                chain.settle()
            if smooth:
                thin = int(np.clip(1000 // network.n_nodes, 3, 10))
                chain.sample(50, thin)
                draws, converged = chain.sample_until_steady(200, thin)
            else:
                chain.sample(15, 1)
                draws, converged = chain.sample(30, 1), True
        draws = oriented(draws, network.degree)
        summaries = _summaries(draws)
        notes = ["Estimates are posterior means for the expected network of these nodes."]
        return GraphonResults(
            self,
            summaries.mean(),
            summaries.cov(),
            method=method,
            cells=draws.cells,
            graphons=draws.graphons,
            draws=summaries,
            nobs=network.n_dyads,
            llf=float(draws.llfs.mean()),
            converged=converged,
            cov_type="posterior",
            notes=[*notes, *network.notes],
        ).warn_unless_converged()


def _summaries(draws: GraphonDraws) -> pd.DataFrame:
    """Describe each draw's tie probabilities in ways that no rearrangement of positions changes."""
    rows = []
    for cells, w in zip(draws.cells, draws.graphons.astype(float), strict=True):
        sizes, n, loops = np.bincount(cells, minlength=len(w)), len(cells), np.diag(w)
        paths = w * sizes @ w - w * (loops[:, None] + loops)  # through a third node
        ties, two_paths, closed = (sizes @ x @ sizes - sizes @ np.diag(x) for x in (w, paths, paths * w))
        rows.append([ties / (n * (n - 1)), two_paths / ties, closed / two_paths if n > 2 else np.nan])
    return pd.DataFrame(rows, columns=["density", "two-paths per tie", "transitivity"])


class GraphonResults(LatentResults):
    """A fitted `Graphon`.

    `params` describes the tie probabilities: their mean, how many further ties are expected at the end of a
    tie, and the share of those two-paths that a tie closes. `llf` is the mean log-likelihood given the
    positions.

    Attributes
    ----------
    method : str
        "smooth" or "histogram".
    draws : DataFrame
        Posterior draws of `params`.
    """

    title = "Graphon Results"

    def __init__(
        self,
        model: Graphon,
        params: pd.Series,
        cov: ArrayLike,
        *,
        method: str,
        cells: np.ndarray,
        graphons: np.ndarray,
        draws: pd.DataFrame,
        **options: Unpack[ResultOptions],
    ) -> None:
        super().__init__(model, params, cov, **options)
        self.method, self.draws, self._cells, self._graphons = method, draws, cells, graphons

    def _state(self) -> SavedState:
        own = {"method": self.method, "draws": self.draws, "cells": self._cells, "graphons": self._graphons}
        return {**super()._state(), **own}

    @property
    def aic(self) -> float:
        """NaN: `params` are summaries, not the model's parameters."""
        return np.nan

    bic = aic

    @property
    def positions(self) -> pd.Series:
        """Each node's mean position."""
        values = (self._cells.mean(axis=0) + 0.5) / self._graphons.shape[1]
        return pd.Series(values, index=self.model.network.nodes.index, name="position")

    @property
    def graphon(self) -> pd.DataFrame:
        """The mean graphon on its grid, by the source's position and the target's."""
        middles = (np.arange(self._graphons.shape[1]) + 0.5) / self._graphons.shape[1]
        return pd.DataFrame(self._graphons.mean(axis=0, dtype=float), middles, middles)

    def _pair_draws(self, source: np.ndarray, target: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the draws of the pairs' probabilities, for a block of pairs at a time."""
        count, size, _ = self._graphons.shape
        offsets = np.arange(count, dtype=np.int32)[:, None] * size
        for start in range(0, max(len(source), 1), PAIRS_PER_BLOCK):
            block = slice(start, start + PAIRS_PER_BLOCK)
            rows, columns = self._cells[:, source[block]], self._cells[:, target[block]]
            yield self._graphons.take((offsets + rows) * size + columns)

    def _probabilities(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        return np.concatenate([draws.mean(axis=0, dtype=float) for draws in self._pair_draws(source, target)])

    def predict_interval(self, pairs: pd.DataFrame, alpha: float = 0.05) -> pd.DataFrame:
        """Return credible intervals of level ``1 - alpha`` for the tie probabilities of `predict`.

        They allow for the uncertain positions and the uncertain graphon. The bounds are in columns 0 and 1.
        """
        if self.method != "smooth":
            raise ValueError("A histogram's steps are too coarse for intervals. Fit with method='smooth'.")
        source, target = self._ends(pairs)
        levels = [alpha / 2, 1 - alpha / 2]
        blocks = self._pair_draws(source, target)
        bounds = [np.quantile(draws, levels, axis=0, method="weibull").T for draws in blocks]
        is_pair = (source != target)[:, None]
        return pd.DataFrame(np.where(is_pair, np.concatenate(bounds, dtype=float), 0), index=pairs.index)

    def _simulations(self, n: int, seed: int, n_jobs: int | None) -> Iterator[Network]:
        rng = np.random.default_rng(seed)
        for draw in rng.integers(len(self._cells), size=n):
            graphon = self._graphons[draw].astype(float)
            yield draw_between_groups(self.model.network, self._cells[draw], graphon, rng, n_jobs)

    def _facts(self) -> list[tuple[str, str]]:
        return [
            *network_facts(self.model.network),
            ("Converged", str(self.converged) if self.method == "smooth" else "not checked"),
            ("Method", self.method),
            ("Grid", "{1} x {2}".format(*self._graphons.shape)),
            ("Mean log-likelihood", f"{self.llf:,.2f}"),
        ]

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the graphon as a heat map, with the ties on it if there are at most 5,000."""
        graphon = self.graphon.to_numpy()
        sizes = sum(np.bincount(cells, minlength=len(graphon)) for cells in self._cells)
        panel = self._heat_map(ax, np.asarray(sizes), graphon, np.argsort(self.positions.to_numpy()))
        panel.set(xlabel="Target's position", ylabel="Source's position")
        return cast("Figure", panel.figure)
