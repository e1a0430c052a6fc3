"""What a term may know about the data: node attributes, their levels, and pair covariates."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...base.columns import as_numbers, as_variable, encode_ids, require_columns
from ...base.errors import listing, unknown_name
from ..network import Network, as_network
from .counts import PairSum
from .parser import Verbatim, as_list

Covariates = dict[str, Any]  # an array or a Network, or a list with one for each transition
_SPARSE_SHARE = 0.1


def label(value: Any) -> str:
    """Write a level or an argument as R does in a parameter's name."""
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    return f"{value:.15g}" if isinstance(value, float) else str(value)


@dataclass
class Context:
    """The data as a term's function sees it.

    Attributes
    ----------
    network : Network
        The network. A temporal model stacks its waves into one, so an id may stand behind several nodes.
    ids : Index
        The users' node ids.
    origin : ndarray
        Each node's position in `ids`.
    previous : sparse array or None
        In a temporal model, the ties of the wave before.
    period : ndarray or None
        In a temporal model, each node's transition.
    """

    network: Network
    covariates: Covariates = field(default_factory=dict)
    ids: Any = None
    origin: Any = None
    previous: Any = None
    period: Any = None

    def __post_init__(self) -> None:
        if self.ids is None:
            self.ids, self.origin = self.network.nodes.index, np.arange(self.network.n_nodes)

    @property
    def directed(self) -> bool:
        """Whether the network is directed."""
        return self.network.directed

    def _column(self, attribute: Any) -> pd.Series:
        nodes = self.network.nodes
        if not isinstance(attribute, str | int):
            raise ValueError(f"Name one node attribute, not {attribute!r}.")
        if attribute not in nodes.columns:
            raise unknown_name("node attribute", attribute, nodes.columns)
        require_columns(nodes, [attribute], "nodes")
        return nodes[attribute]

    def _require(self, known: np.ndarray, attribute: Any) -> None:
        if not known.all():
            lacking = self.ids[np.unique(self.origin[~known])]
            raise ValueError(
                f"{attribute!r} is missing or infinite for node {listing(lacking)}. Fill it, or leave such "
                "nodes out of the network."
            )

    def numbers(self, attribute: Any) -> np.ndarray:
        """Return a numeric attribute, in node order."""
        values = as_numbers(self._column(attribute), attribute)
        self._require(np.isfinite(values), attribute)
        return values

    def levels(self, attribute: Any) -> tuple[np.ndarray, list[str]]:
        """Return each node's level of an attribute as a code, and the names of the sorted levels."""
        values = as_variable(self._column(attribute), attribute, as_category=True)
        levels = pd.Categorical(values).remove_unused_categories()
        self._require(levels.codes >= 0, attribute)
        return levels.codes.astype(np.int64), [label(level) for level in levels.categories.tolist()]

    def pairs(self, name: Any) -> PairSum:
        """Return the count that sums the pair covariate of this name over ties."""
        if not isinstance(name, str) or name not in self.covariates:
            error = unknown_name("pair covariate", name, self.covariates)
            raise ValueError(f"{error} Pass it to the model as covariates={{{name!r}: matrix}}.")
        values = self.covariates[name]
        if not isinstance(values, list):
            return PairSum(_matrix(values), self.origin)
        matrices = list(map(_matrix, values))
        codes = np.minimum(self.period, len(values) - 1) * len(self.ids) + self.origin
        return PairSum(sparse.block_diag(list(map(sparse.csr_array, matrices)), format="csr"), codes)


def _matrix(values: np.ndarray | Network) -> Any:
    if not isinstance(values, Network):
        return values
    matrix = sparse.csr_array((values.weights, (values.source, values.target)), shape=(values.n_nodes,) * 2)
    return matrix if values.directed else matrix + matrix.T


def choose(names: list[str], selection: Any) -> list[int]:
    """Pick levels as R does: all, by position from 1, all but negative positions, or by name."""
    if selection is None or selection is True:
        return list(range(len(names)))
    items = as_list(selection)
    if isinstance(selection, Verbatim) or any(isinstance(item, str) for item in items):
        position = {name: number for number, name in enumerate(names)}
        for item in items:
            if label(item) not in position:
                raise unknown_name("level", item, names)
        return [position[label(item)] for item in items]
    if all(isinstance(item, bool) for item in items):
        return np.flatnonzero(np.resize(items, len(names))).tolist()
    if all(item in range(1, len(names) + 1) for item in items):
        return [int(item) - 1 for item in items]
    if all(item is not None and -item in range(1, len(names) + 1) for item in items):
        return [number for number in range(len(names)) if -number - 1 not in items]
    raise ValueError(
        f"Numbers pick levels by position, from 1 to {len(names)}, or leave them out if all are negative. "
        f"To pick them by value, write I(...). The levels are {listing(names, 10)}."
    )


def read_covariates(covariates: Mapping[str, Any] | None, network: Network) -> Covariates:
    """Put pair covariates into the network's node order, as arrays and networks, which a file can hold.

    Each may be a square array or sparse matrix in node order, a square DataFrame labelled by id, or a
    network, whose weights (or else ones) are the values. The diagonal is ignored.
    """
    if not isinstance(covariates, Mapping | None):
        raise ValueError("covariates must be a dict from names to matrices or networks.")
    return {
        name: _read(values, f"The covariate {name!r}", network) for name, values in (covariates or {}).items()
    }


def positions(ids: pd.Index, network: Network, what: str) -> np.ndarray:
    """Find each of `ids` among the network's nodes, or give -1."""
    (own, theirs), known = encode_ids([network.nodes.index, ids], "Node ids", similar=network.similar_ids)
    if not ids.is_unique or (theirs < 0).any():
        raise ValueError(f"{what} has missing or repeated node ids. Give each node one row and one column.")
    position = np.full(len(known), -1)
    position[own] = np.arange(len(own))
    if (position[theirs] < 0).all() and len(ids):
        raise ValueError(f"{what} has none of the network's node ids, but {listing(ids, 3)}.")
    return position[theirs]


def _aligned(frame: pd.DataFrame, what: str, network: Network) -> np.ndarray:
    order = []
    for ids in (frame.index, frame.columns):
        position = pd.Index(positions(ids, network, what))
        kept = np.flatnonzero(position >= 0)
        if len(kept) < network.n_nodes:
            raise ValueError(
                f"{what} lacks node {listing(network.nodes.index.delete(position[kept]))}. A DataFrame needs "
                "every id in its index and its columns; pass a list of pairs as a Network."
            )
        order.append(kept[np.argsort(position[kept])])
    columns = frame.iloc[order[0], order[1]].items()
    return np.column_stack([as_numbers(column, f"{what}, column {name}") for name, column in columns])


def _read(values: Any, what: str, network: Network) -> np.ndarray | Network:
    shape = (network.n_nodes,) * 2
    if isinstance(values, pd.DataFrame):
        values = _aligned(values, what, network)
    elif isinstance(values, Network) or hasattr(values, "is_directed"):
        other = as_network(values)
        position = positions(other.nodes.index, network, what)
        source, target = position[other.source], position[other.target]
        kept = (source >= 0) & (target >= 0)
        weights = np.ones(other.n_edges) if other.weights is None else other.weights
        values = sparse.csr_array((weights[kept], (source[kept], target[kept])), shape=shape)
        values = values if other.directed else values + values.T
    if np.shape(values) != shape:
        raise ValueError(
            f"{what} must have the shape {shape}, a row and a column per node, not {np.shape(values)}."
        )
    if sparse.issparse(values):
        values = sparse.csr_array(sparse.triu(values, 1) + sparse.tril(values, -1), dtype=float)
        entries = values.data
    else:
        entries = values = np.array(values, dtype=float)
        np.fill_diagonal(values, 0)
    if not np.isfinite(entries).all():
        raise ValueError(f"{what} has missing or infinite values. Fill them.")
    if not network.directed and abs(values - values.T).max() > 1e-12 * abs(values).max():
        raise ValueError(f"{what} must be symmetric, because the network is undirected.")
    if not sparse.issparse(values) and np.count_nonzero(values) > _SPARSE_SHARE * values.size:
        return values
    pairs = sparse.coo_array(values if network.directed else sparse.triu(sparse.coo_array(values), 1))
    return network.with_edges(pairs.row, pairs.col, pairs.data)
