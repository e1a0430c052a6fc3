"""Empty, complete and two-node networks give the limit, or an error that names the cause."""

import networkx as nx
import numpy as np
import pytest
from scipy.special import log_expit, softmax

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


@extremes
@pytest.mark.parametrize("method", ["mle", "mple"])
def test_directed_and_temporal_ergms_reach_the_limit(method, n, full):
    graph, limit = graph_of(n, full, True), np.inf if full else -np.inf
    for model in (cmn.ERGM("edges", graph), cmn.TERGM("edges", [graph_of(n, not full, True), graph])):
        with pytest.warns(cmn.SeparationWarning):
            res = model.fit(method, 0)
        assert res.params.tolist() == [limit] and res.llf == pytest.approx(0, abs=1e-9)


def test_an_ergm_of_two_nodes_with_one_of_two_ties():
    graph = nx.DiGraph([("a", "b")])
    res = cmn.ERGM("edges", graph).fit()
    assert [res.params.item(), res.bse.item(), res.llf] == pytest.approx([0, np.sqrt(2), np.log(1 / 4)])
    with pytest.warns(cmn.SeparationWarning):
        res = cmn.ERGM("edges + mutual", graph).fit()
    assert res.params.tolist() == [np.inf, -np.inf] and res.llf == pytest.approx(np.log(1 / 2))


@pytest.mark.parametrize("full", [False, True])
def test_the_posterior_of_an_empty_or_complete_network_is_finite(full):
    grid = np.linspace(-15, 15, 3001)
    density = softmax(10 * log_expit(grid if full else -grid) - grid**2 / 8)
    res = cmn.ERGM("edges", graph_of(5, full, False)).fit("bayes", 0, prior_sd=2)
    assert abs(res.params.item() - density @ grid) < 4 * res.mc_error.item()


@pytest.mark.parametrize("method", ["mle", "mple"])
@pytest.mark.parametrize("returned", [False, True])
def test_reciprocity_at_its_minimum_and_maximum(returned, method):
    """Of the 15 pairs, 5 are tied: all one way, or all both ways."""
    path = nx.path_graph(6, nx.DiGraph)
    with pytest.warns(cmn.SeparationWarning, match="mutual"):
        res = cmn.ERGM("edges + mutual", path.to_undirected().to_directed() if returned else path).fit(
            method, 0
        )
    assert res.params.tolist() == pytest.approx([-np.inf, np.inf] if returned else [np.log(5 / 20), -np.inf])


def test_nodes_without_ties_count_only_if_they_are_listed():
    edges = cmn.Network(nx.karate_club_graph()).edges[["source", "target"]]
    active, listed = cmn.Network(edges), cmn.Network(edges, range(40))
    for network, pairs in [(active, 561), (listed, 780)]:
        for res in (cmn.P0(network).fit(), cmn.ERGM("edges", network).fit()):
            assert res.nobs == pairs and res.params.item() == pytest.approx(np.log(78 / (pairs - 78)))
    assert cmn.ERGM("isolates", listed).statistics.item() == 6
    with pytest.warns(cmn.SeparationWarning):
        effects = cmn.P1("1", listed).fit().params.to_numpy()
    np.testing.assert_allclose(effects, [*cmn.P1("1", active).fit().params, *[-np.inf] * 6], atol=1e-6)
    with pytest.raises(ValueError, match="does not list: 33"):
        cmn.Network(edges, range(33))
