"""What the results of the models of one network share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..base.gof import GoodnessOfFit
from ..base.random import Seed, resolve_seed
from ..base.results import Results
from ..base.threads import progress
from .gof import compare_networks
from .network import Network


class NetworkResults(Results):
    """Results that simulate networks and compare them with the observed one, ``model.network``.

    A subclass gives `_simulations`, and `_statistics` if its model has any.
    """

    def _simulations(self, n: int, seed: int, n_jobs: int | None) -> Iterator[Network]:
        raise NotImplementedError

    def _statistics(self, network: Any) -> pd.Series:
        values = {"edges": network.n_edges}
        if network.directed:
            values["mutual"] = network.adjacency.multiply(network.adjacency.T).nnz // 2
        return pd.Series(values, dtype=float)

    def _draw(self, n: int, seed: Seed, n_jobs: int | None) -> Iterator[Network]:
        if not isinstance(n, int | np.integer) or n < 1:
            raise ValueError(f"n, the number of networks, must be a positive integer, not {n!r}.")
        return self._simulations(int(n), resolve_seed(seed), n_jobs)

    def simulate(self, n: int = 1, seed: Seed = None, n_jobs: int | None = None) -> list[Network]:
        """Draw networks from the fitted model.

        Parameters
        ----------
        n : int
            How many.
        seed : int or Generator, optional
            Makes the draws repeatable, whatever the number of threads.
        n_jobs : int, optional
            Threads; all cores by default.

        Returns
        -------
        list of Network
            Networks of the observed nodes.
        """
        networks = []
        with progress("Simulating", n, "network") as bar:
            for network in self._draw(n, seed, n_jobs):
                networks.append(network)
                bar.update()
        return networks

    def gof(self, n: int = 100, seed: Seed = None, n_jobs: int | None = None) -> GoodnessOfFit:
        """Compare the observed network with `n` simulated ones; the arguments are those of `simulate`.

        Returns
        -------
        GoodnessOfFit
            Degrees, shared partners, geodesic distances and the model's statistics, with ``table``,
            ``summary()`` and ``plot()``.
        """
        return compare_networks(self.model.network, self._draw(n, seed, n_jobs), self._statistics, n_jobs)

    def _check_comparable(self, other: Results) -> None:
        super()._check_comparable(other)
        ours, theirs = self.model.network, getattr(other.model, "network", None)
        if theirs is None or (ours.directed, ours.n_edges) != (theirs.directed, theirs.n_edges):
            raise ValueError("The fits are of different networks, so their likelihoods cannot be compared.")

    def _network_facts(self) -> list[tuple[str, str]]:
        network = self.model.network
        kind = "Directed edges" if network.directed else "Undirected edges"
        return [("Nodes", f"{network.n_nodes:,}"), (kind, f"{network.n_edges:,}")]

    def _facts(self) -> list[tuple[str, str]]:
        return [*self._network_facts(), *super()._facts()]
