"""What the results of the models of one network share."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from ..base.columns import require_columns
from ..base.errors import SeparationWarning, check_count, listing, warn
from ..base.gof import GoodnessOfFit
from ..base.random import Seed, resolve_seed
from ..base.results import Results
from ..base.separation import separation_note
from ..base.threads import progress
from .gof import compare_networks
from .modes import check_between_modes
from .nesting import ModelView, Sufficient, fingerprint, is_nested
from .network import Network, as_network
from .types import NetworkLike

MOST_NODES_FOR_ALL_PAIRS = 10_000


def network_to_model(
    data: NetworkLike, model: str, *, two_modes: bool = False, missing: bool = False
) -> Network:
    """Take a `Network` or a graph for the `model` of this name, which may allow `two_modes` and `missing` pairs."""
    network = as_network(data)
    if network.is_first_mode is not None:
        if not two_modes:
            raise ValueError(
                f"{model} does not support two-mode networks; ERGM, TERGM, P0, P1, P2 and BlockModel do. If any "
                "two nodes could be tied, say so with bipartite=False in Network() or EventLog()."
            )
        check_between_modes(
            network.is_first_mode, network.nodes.index, network.source, network.target, "edge"
        )
    if len(network.missing) and not missing:
        raise ValueError(
            f"{model} does not support missing pairs, and would take them for absent ties. ERGM allows for them."
        )
    if network.n_nodes < 2:
        raise ValueError(
            f"A model needs at least 2 nodes, and the network has {network.n_nodes}. List isolates in nodes=."
        )
    return network


def network_facts(network: Network) -> list[tuple[str, str]]:
    """List a network's size for the head of a summary."""
    kind = "Directed edges" if network.directed else "Undirected edges"
    facts = [("Nodes", f"{network.n_nodes:,}"), (kind, f"{network.n_edges:,}")]
    if network.is_first_mode is not None:
        facts[0] = ("Nodes by mode", "{:,} + {:,}".format(*np.bincount(~network.is_first_mode)))
    return [*facts, ("Missing pairs", f"{len(network.missing):,}")] if len(network.missing) else facts


def limit_notes(params: pd.Series) -> list[str]:
    """Describe the estimates that are infinite or undetermined, if there are any."""
    if np.isfinite(params.to_numpy()).all():
        return []
    infinite, undetermined = params.index[np.isinf(params)], params.index[params.isna()]
    if len(infinite):
        return [separation_note(infinite, undetermined, is_sampled=False)]
    note = f"At the likelihood's limit, {listing(undetermined)} is undetermined."
    return [note] if len(undetermined) else []


def report_limits(params: pd.Series) -> list[str]:
    """Warn with `limit_notes`, and return them for the summary."""
    for note in (notes := limit_notes(params)):
        warn(note, SeparationWarning)
    return notes


def predicted(
    network: Network,
    probabilities: Callable[[np.ndarray, np.ndarray], np.ndarray],
    pairs: pd.DataFrame | None,
) -> pd.Series | pd.DataFrame:
    """Apply a function of node positions to some `pairs` of ids, or to all."""

    def of_dyads(source: np.ndarray, target: np.ndarray) -> np.ndarray:
        sides = np.arange(network.n_nodes) if network.is_first_mode is None else network.is_first_mode
        return np.where(sides[source] == sides[target], 0, probabilities(*network.by_mode(source, target)))

    if pairs is not None:
        require_columns(pairs, ["source", "target"], "pairs")
        values = of_dyads(network.positions(pairs["source"]), network.positions(pairs["target"]))
        return pd.Series(values, index=pairs.index, name="probability")
    sources = targets = np.arange(network.n_nodes)
    if network.is_first_mode is not None:
        sources, targets = sources[network.is_first_mode], targets[~network.is_first_mode]
    if (size := len(sources) * len(targets)) > MOST_NODES_FOR_ALL_PAIRS**2:
        raise ValueError(
            f"All pairs of {network.n_nodes:,} nodes take {size * 8 / 1e9:,.1f} GB. Pass those you need."
        )
    table, ids = np.empty((len(sources), len(targets))), network.nodes.index
    with progress("Predicting", len(sources), "node") as bar:
        for rows in np.array_split(np.arange(len(sources)), 1 + size // 2**17):
            values = of_dyads(np.repeat(sources[rows], len(targets)), np.tile(targets, len(rows)))
            table[rows] = values.reshape(-1, len(targets))
            bar.update(len(rows))
    return pd.DataFrame(
        table, index=ids[sources].rename("source"), columns=ids[targets].rename("target"), copy=False
    )


class NetworkResults(Results):
    """Results that simulate networks and compare them with the observed one, ``model.network``.

    A subclass gives `_simulations`, and `_statistics` if its model has any.
    """

    def _simulations(self, n: int, seed: int, n_jobs: int | None) -> Iterator[Network]:
        raise NotImplementedError

    def _statistics(self, network: Any) -> pd.Series:
        values = {"edges": network.n_edges}
        if network.directed:
            values["mutual"] = network.n_mutual
        return pd.Series(values, dtype=float)

    def _draw(self, n: int, seed: Seed, n_jobs: int | None) -> Iterator[Network]:
        check_count(n, "n", 1)
        with progress("Simulating", n, "network") as bar:
            for network in self._simulations(int(n), resolve_seed(seed), n_jobs):
                yield network
                bar.update()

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
        return list(self._draw(n, seed, n_jobs))

    def gof(
        self,
        n: int = 100,
        seed: Seed = None,
        n_jobs: int | None = None,
        *,
        statistics: Sequence[str] | None = None,
    ) -> GoodnessOfFit:
        """Compare the observed network with `n` simulated ones.

        Parameters
        ----------
        n, seed, n_jobs
            As for `simulate`.
        statistics : sequence of str, optional
            The panels, by R's names: ``"degree"``, ``"idegree"``, ``"odegree"``, ``"b1degree"``, ``"b2degree"``,
            ``"espartners"``, ``"dspartners"``, ``"distance"``, ``"triadcensus"`` and ``"model"``. By default degrees,
            shared partners, distances and the model's statistics.

        Returns
        -------
        GoodnessOfFit
            With ``table``, ``summary()`` and ``plot()``.
        """
        panels = self._default_panels() if statistics is None else statistics
        return compare_networks(
            self.model.network, self._draw(n, seed, n_jobs), self._statistics, n_jobs, panels
        )

    def _default_panels(self) -> Sequence[str] | None:
        return None

    def _sufficient(self, networks: list[Network]) -> Sufficient:
        """Count the model's statistics in networks that are shaped like those of the likelihood."""
        raise NotImplementedError

    @property
    def model_view(self) -> ModelView:
        """What `nesting` needs to compare this model with another.

        :meta private:
        """
        return ModelView([self.model.network], self._sufficient)

    def _data_identity(self) -> Hashable:
        return fingerprint([self.model.network])

    def _contains(self, restricted: Results) -> bool:
        return isinstance(restricted, NetworkResults) and is_nested(restricted.model_view, self.model_view)

    def _defer_covariance(self, params: pd.Series, bse: np.ndarray) -> None:
        """Set more parameters than `__init__` had. The subclass caches `normalized_cov_params` when asked."""
        del self.normalized_cov_params
        self.params, self.bse = params, pd.Series(bse, index=params.index)
        self._name_model()

    def _facts(self) -> list[tuple[str, str]]:
        return [*network_facts(self.model.network), *super()._facts()]


class TieResults(NetworkResults):
    """Results that give each pair a probability of a tie. A subclass gives `_probabilities`."""

    def _probabilities(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _ends(self, pairs: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        require_columns(pairs, ["source", "target"], "pairs")
        return self.model.network.positions(pairs["source"]), self.model.network.positions(pairs["target"])

    def predict(self, pairs: pd.DataFrame | None = None) -> pd.Series | pd.DataFrame:
        """Return the fitted probability of a tie, which is 0 from a node to itself and within a mode.

        Parameters
        ----------
        pairs : DataFrame, optional
            Node ids in the columns ``source`` and ``target``. By default all pairs, up to 10,000 nodes.

        Returns
        -------
        Series or DataFrame
            A probability for each row of `pairs`, or a table of sources by targets: with two modes, of the first
            by the second.
        """
        return predicted(self.model.network, self._probabilities, pairs)

    @property
    def llnull(self) -> float:
        """The log-likelihood of the model in which every tie is equally likely."""
        network = self.model.network
        counts = np.array([network.n_edges, network.n_dyads - network.n_edges], dtype=float)
        return float(xlogy(counts, counts / network.n_dyads).sum())

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo R-squared."""
        return 1 - self.llf / self.llnull if self.llnull else np.nan
