from collections import Counter

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from choicemodels_net import Network
from choicemodels_net.network import gof


def nonzero(counts):
    return counts[counts != 0].to_dict()


@given(st.integers(0, 140), st.floats(0, 0.2), st.booleans(), st.integers(0, 99))
def test_structure_equals_networkx(n, density, directed, seed):
    graph = nx.gnp_random_graph(n, density, seed=seed, directed=directed)
    panels = gof.structure(Network(graph), np.arange(n))
    into = graph.pred if directed else graph.adj
    assert nonzero(panels["shared partners"]) == Counter(
        len(set(graph[i]) & set(into[j])) for i, j in graph.edges
    )
    assert nonzero(panels["in-degree" if directed else "degree"]) == Counter(len(into[j]) for j in graph)
    lengths = dict(nx.all_pairs_shortest_path_length(graph))
    pairs = [(i, j) for i in graph for j in graph if i < j or (directed and i != j)]
    assert nonzero(panels["geodesic distance"]) == Counter(lengths[i].get(j, np.inf) for i, j in pairs)


def test_blocks_do_not_change_shared_partners(monkeypatch):
    network = Network(nx.gnp_random_graph(60, 0.3, seed=0, directed=True))
    whole = gof.shared_partners(network)
    monkeypatch.setattr(gof, "PARTNER_STEPS_PER_BLOCK", 100)
    assert np.array_equal(gof.shared_partners(network), whole)


def test_distances_of_a_large_network_are_scaled_from_a_sample(monkeypatch):
    monkeypatch.setattr(gof, "MOST_SOURCES", 128)
    ring = Network(nx.cycle_graph(301))
    result = gof.compare_networks(ring, [ring, ring])
    assert result["geodesic distance"]["observed"].tolist() == pytest.approx([301] * 150 + [0])
    assert "128 nodes" in result.summary().as_text()


def test_waves_are_added_up():
    path, star = Network(nx.path_graph(3)), Network(nx.star_graph(3))
    result = gof.compare_networks(
        [path, star], [[path, star]] * 2, lambda waves: pd.Series({"edges": sum(w.n_edges for w in waves)})
    )
    assert nonzero(result["degree"]["observed"]) == {1: 5, 2: 1, 3: 1}
    assert result.table.loc[("model statistics", "edges"), "mean"] == 5
    assert len(result.plot().axes) == 4
