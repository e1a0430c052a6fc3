"""Empty, complete and two-node networks give the limit, or an error that names the cause."""

import networkx as nx
import numpy as np
import pytest

import choicemodels_net as cmn

extremes = pytest.mark.parametrize(("n", "full"), [(2, False), (2, True), (9, False), (9, True)])
directions = pytest.mark.parametrize("directed", [False, True])
DYADIC = {"P0": cmn.P0, "P1": lambda graph: cmn.P1("1", graph), "P2": lambda graph: cmn.P2("1", graph)}


def graph_of(n, full, directed):
    return (nx.complete_graph if full else nx.empty_graph)(n, nx.DiGraph if directed else nx.Graph)


def check_reproduces(res, graph, full):
    assert res.converged and res.llf == pytest.approx(0, abs=1e-6)
    np.testing.assert_allclose(res.predict(), full * (1 - np.eye(len(graph))), atol=1e-6)
    assert {drawn.n_edges for drawn in res.simulate(3, seed=0)} == {graph.number_of_edges()}
    check = res.gof(3, seed=0)
    assert (check.table["pvalue"] == 1).all() and check.plot().axes and "Nodes" in res.summary().as_text()


@extremes
@directions
@pytest.mark.parametrize("model", DYADIC)
def test_dyadic_models_reach_the_limit(model, n, full, directed):
    graph = graph_of(n, full, directed)
    with pytest.warns(cmn.SeparationWarning):
        res = DYADIC[model](graph).fit()
    assert not np.isfinite(res.params).any() and res.bse.isna().all()
    assert res.params.iloc[0] == (np.inf if full else -np.inf)
    check_reproduces(res, graph, full)


def test_two_nodes_with_one_of_two_ties():
    graph = nx.DiGraph([("a", "b")])
    assert cmn.P0(graph).fit().params["edges"] == 0
    with pytest.warns(cmn.SeparationWarning):
        np.testing.assert_allclose(cmn.P1("1", graph).fit().predict(), [[0, 1], [0, 0]], atol=1e-9)
    with pytest.raises(ValueError, match="exactly one tie"):
        cmn.P2("1", graph)
    assert cmn.BlockModel(graph, 1).fit().params["density.0.0"] == 0.5
    assert cmn.Graphon(graph).fit("histogram").params["density"] == pytest.approx(0.5, abs=0.2)


@extremes
@directions
def test_a_block_model_has_one_block(n, full, directed):
    graph = graph_of(n, full, directed)
    res = cmn.BlockModel(graph).fit()
    assert res.params.to_dict() == pytest.approx({"share.0": 1, "density.0.0": float(full)})
    check_reproduces(res, graph, full)
    corrected = cmn.BlockModel(graph, degree_corrected=True).fit()
    assert corrected.params.to_dict() == pytest.approx(res.params.to_dict())
    np.testing.assert_allclose(cmn.BlockModel(graph, 2).fit().predict(), res.predict(), atol=1e-6)


@extremes
@directions
def test_graphon_and_gergm_say_why_there_is_nothing_to_fit(n, full, directed):
    graph = graph_of(n, full, directed)
    with pytest.raises(ValueError, match="complete" if full else "empty"):
        cmn.Graphon(graph).fit()
    nx.set_edge_attributes(graph, 3.0, "weight")
    with pytest.raises(ValueError, match="all equal|only 1 pair" if full else "edges with weights"):
        cmn.GERGM("1", graph)


@pytest.mark.parametrize("model", [*DYADIC.values(), cmn.BlockModel, cmn.Graphon])
@pytest.mark.parametrize("n", [0, 1])
def test_a_model_needs_a_pair(model, n):
    with pytest.raises(ValueError, match="at least 2 nodes"):
        model(nx.empty_graph(n))
