"""The nodes, edges and weights of a network, from tables or a networkx graph."""

import sys
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from ..base.columns import as_numbers, drop_empty_rows, encode_ids, require_columns
from ..base.errors import listing
from ..base.nodes import read_nodes


def is_graph(data: object) -> bool:
    networkx = sys.modules.get("networkx")  # whoever holds a graph has imported it
    return networkx is not None and isinstance(data, networkx.Graph)


def read_graph(graph: Any, weight: Hashable) -> tuple[pd.DataFrame, list[np.ndarray], np.ndarray | None]:
    ids = pd.Index(list(graph), name="node", tupleize_cols=False)
    nodes = pd.DataFrame([attributes for _, attributes in graph.nodes(data=True)], index=ids)
    position = {node: number for number, node in enumerate(graph)}
    # Without iter(), list() would ask for the length, which networkx finds by a pass of its own.
    edges = list(iter(graph.edges(data="weight" if weight is None else weight)))
    ends = [np.fromiter((position[edge[end]] for edge in edges), np.int64, len(edges)) for end in (0, 1)]
    values = pd.Series([edge[2] for edge in edges])
    if weight is None and not (values.dtype.kind in "biuf" and np.isfinite(values.to_numpy()).all()):
        return nodes, ends, None
    if weight is None:
        return nodes, ends, values.to_numpy(float)
    return nodes, ends, _read_weights(values.set_axis(ids[ends[0]]), weight, "an edge of node")


def read_tables(
    edges: Any, nodes: Any, source: Hashable, target: Hashable, weight: Hashable, similar_ids: str
) -> tuple[pd.DataFrame, list[np.ndarray], np.ndarray | None]:
    require_columns(edges, [source, target] + ([] if weight is None else [weight]), "edges")
    edges = drop_empty_rows(edges, source)
    table = None if nodes is None else read_nodes(nodes).set_index("node")
    columns = [edges[source], edges[target]] + ([] if table is None else [table.index])
    codes, ids = encode_ids(columns, "Node ids", similar=similar_ids)
    for name, code in zip((source, target), codes, strict=False):
        if (code < 0).any():
            raise ValueError(
                f"{name!r} is missing in row {listing(edges.index[code < 0])} of edges. Fill or drop such "
                "rows, and list isolates in nodes=."
            )
    weights = None if weight is None else _read_weights(edges[weight], weight, "row")
    if weight is None:
        _check_no_zeros(edges.drop(columns=[source, target]))
    if table is None:
        return pd.DataFrame(index=ids.rename("node")), codes, weights
    listed = codes.pop()
    times_listed = np.bincount(listed, minlength=len(ids))
    if (times_listed > 1).any():
        raise ValueError(
            f"nodes lists {listing(ids[times_listed > 1])} more than once. Keep one row for each."
        )
    if (times_listed == 0).any():
        raise ValueError(
            f"edges has nodes that nodes does not list: {listing(ids[times_listed == 0])}. Add them to nodes "
            "(whose ids are its 'node' column, or else its index), or drop their edges."
        )
    position = np.argsort(listed)
    return table.set_axis(ids[listed].rename("node")), [position[code] for code in codes], weights


def _check_no_zeros(columns: pd.DataFrame) -> None:
    """Refuse a table that lists absent ties too, as a stacked adjacency matrix does."""
    for name, column in columns.items():
        if str(name).strip().lower() == "weight" and column.isin([0]).any():
            raise ValueError(
                f"Some rows of edges have {name!r} 0. Pass weight={name!r} if those are no ties, or drop "
                "that column if every row is one."
            )


def _read_weights(column: pd.Series, name: Hashable, place: str) -> np.ndarray:
    weights = as_numbers(column, name)
    if (bad := ~np.isfinite(weights)).any():
        raise ValueError(
            f"The weight {name!r} is missing or infinite in {place} {listing(column.index[bad])}. "
            "Fill it, or drop the edge."
        )
    return weights
