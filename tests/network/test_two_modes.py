import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, special

import choicemodels_net as cmn


def of_incidence(y, seed=0, **attributes):
    """Make the network whose nodes 0, 1, ... are the rows and then the columns, listed in a random order."""
    rows, columns = np.nonzero(y)
    nodes = pd.DataFrame({"node": range(sum(y.shape)), "mode": np.repeat([1, 2], y.shape), **attributes})
    edges = pd.DataFrame({"source": rows, "target": len(y) + columns})
    return cmn.Network(edges, nodes.sample(frac=1, random_state=seed), bipartite="mode")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, first, second = rng.normal(size=45), rng.normal(0, 0.5, 25), rng.normal(0, 1, 20)
    gaps = abs(x[:25, None] - x[25:])
    y = rng.random(gaps.shape) < special.expit(0.3 - 0.6 * gaps + first[:, None] + second)
    return y, gaps, of_incidence(y, x=x)


def test_p0_and_ergm_count_only_the_pairs_between_modes(data):
    y, gaps, network = data
    logit = sm.Logit(y.ravel(), sm.add_constant(gaps.ravel())).fit(disp=0)
    results, p0 = cmn.ERGM("edges + absdiff('x')", network).fit(), cmn.P0(network).fit()
    np.testing.assert_allclose([*results.params, *results.bse], [*logit.params, *logit.bse], rtol=1e-6)
    assert results.compare_lr_test(p0)[0] == pytest.approx(logit.llr)
    np.testing.assert_allclose(
        results.predict().sort_index().sort_index(axis=1), logit.predict().reshape(y.shape)
    )
    assert np.mean([drawn.n_edges for drawn in p0.simulate(200, seed=0)]) == pytest.approx(y.sum(), abs=3)


def test_p1_is_the_logit_with_an_effect_for_each_row_and_column(data, tmp_path):
    y, gaps, network = data
    cmn.P1("absdiff('x')", network).fit().save(tmp_path / "fit")
    results, ids = cmn.load(tmp_path / "fit"), network.nodes.index
    rows, columns = np.indices(y.shape).reshape(2, -1)
    first, second = ids[ids < 25], ids[ids >= 25] - 25
    dummies = [rows == node for node in first[1:]] + [columns == node for node in second[1:]]
    logit = sm.Logit(y.ravel(), np.column_stack([np.ones(y.size), gaps.ravel(), *dummies])).fit(disp=0)
    np.testing.assert_allclose(results.params, logit.params, atol=1e-6)
    np.testing.assert_allclose(results.cov_params(), logit.cov_params(), atol=1e-5)
    np.testing.assert_allclose(
        results.predict().sort_index().sort_index(axis=1), logit.predict().reshape(y.shape)
    )
    assert results.llf == pytest.approx(logit.llf)
    assert list(results.params.index[[2, 26]]) == ["b1sociality2", "b2sociality27"]
    assert results.node_effects.loc[25 + second[1], "b2sociality"] == results.params["b2sociality27"]
    degrees = np.mean([drawn.degree for drawn in results.simulate(300, seed=0)], axis=0)
    np.testing.assert_allclose(degrees, network.degree, atol=0.6)


def test_p2_has_a_variance_for_each_mode(data):
    y, gaps, network = data
    rows, columns = np.indices(y.shape).reshape(2, -1)
    effects, y = np.hstack([np.eye(25)[rows], np.eye(20)[columns]]), y.ravel()

    def laplace(params):
        design, z = effects * np.repeat(params[2:], [25, 20]), np.zeros(45)
        for _ in range(10):
            p = special.expit(params[0] + params[1] * gaps.ravel() + design @ z)
            precision = design.T * (p * (1 - p)) @ design + np.eye(45)
            z += np.linalg.solve(precision, design.T @ (y - p) - z)
        return np.log(np.where(y, p, 1 - p)).sum() - z @ z / 2 - np.linalg.slogdet(precision)[1] / 2

    best = optimize.minimize(lambda params: -laplace(params), [0, 0, 1, 1])
    results = cmn.P2("absdiff('x')", network).fit()
    np.testing.assert_allclose(
        [*results.params, *results.random_sd], [*best.x[:2], *abs(best.x[2:])], atol=1e-3
    )
    assert results.llf == pytest.approx(-best.fun, abs=1e-5)
    assert results.random_effects.count().tolist() == [25, 20] and results.df_model == 4


@pytest.mark.parametrize("options", [{}, {"n_blocks": 5}, {"degree_corrected": True}])
def test_blocks_keep_to_their_modes(options, tmp_path):
    rows, columns = np.repeat([0, 1, 2], [50, 40, 30]), np.repeat([0, 1], [50, 30])
    densities = np.array([[0.5, 0.03], [0.03, 0.6], [0.45, 0.45]])
    y = np.random.default_rng(0).random((120, 80)) < densities[np.ix_(rows, columns)]
    cmn.BlockModel(of_incidence(y), **options).fit().save(tmp_path / "fit")
    results = cmn.load(tmp_path / "fit")
    assert (results.labels.sort_index() == np.append(rows, 3 + columns)).mean() > 0.98
    np.testing.assert_allclose(results.shares, [5 / 12, 4 / 12, 3 / 12, 5 / 8, 3 / 8], atol=0.02)
    np.testing.assert_allclose(results.densities.iloc[:3, 3:], densities, atol=0.04)
    assert len(results.params) == 11 and results.predict().shape == (120, 80)
    assert results.gof(40, seed=0)["model statistics"]["pvalue"].min() > 0.2
    if not results.model.degree_corrected:
        p = results.predict().sort_index().sort_index(axis=1).to_numpy()
        of_labels = np.log(results.shares[results.labels]).sum()
        assert results.llf == pytest.approx(np.log(np.where(y, p, 1 - p)).sum() + of_labels, abs=1)


def test_a_log_whose_modes_share_ids():
    events = pd.DataFrame({"user": [1, 2, 1, 1], "item": [1, 1, 3, 1], "time": range(4)})
    log = cmn.EventLog(events, sender="user", receiver="item", bipartite=True)
    network = log.to_network()
    assert list(network.nodes.index[network.is_first_mode]) == ["user 1", "user 2"]
    assert sorted(network.edges.to_numpy().tolist()) == [
        ["user 1", "item 1", 2],
        ["user 1", "item 3", 1],
        ["user 2", "item 1", 1],
    ]
    assert cmn.P0(network).fit().params.item() == pytest.approx(np.log(3))


def test_waves_of_a_two_mode_log():
    rng = np.random.default_rng(0)
    events = pd.DataFrame({"sender": rng.integers(12, size=150), "receiver": 100 + rng.integers(9, size=150)})
    log = cmn.EventLog(events.assign(time=np.arange(150)))
    before, after = (
        wave.adjacency.toarray()[wave.is_first_mode][:, ~wave.is_first_mode] > 0
        for wave in log.to_networks(2)
    )
    results = cmn.TERGM("Form(~edges) + Persist(~edges)", log, periods=2).fit()
    np.testing.assert_allclose(
        results.params, special.logit([after[~before].mean(), after[before].mean()]), atol=1e-6
    )
    assert (results.predict(20, seed=0)["target"] >= 100).all() and results.nobs == 108
    assert "first-mode degree" in results.gof(3, seed=0).observed


def test_goodness_of_fit_by_mode():
    graph = nx.davis_southern_women_graph()
    results = cmn.P0(graph).fit()
    observed, women = results.gof(3, seed=0).observed, graph.graph["top"]
    assert (
        np.trim_zeros(observed["first-mode degree"].tolist(), "b")
        == np.bincount([graph.degree[w] for w in women]).tolist()
    )
    y = nx.to_numpy_array(graph, dtype=int)
    assert (
        np.trim_zeros(observed["shared partners of pairs"].tolist(), "b")
        == np.bincount((y @ y)[np.triu_indices(32, 1)]).tolist()
    )
    assert list(results.gof(3, statistics=["b2degree", "model"]).observed) == [
        "second-mode degree",
        "model statistics",
    ]
    with pytest.raises(ValueError, match="statistic for this kind of network"):
        results.gof(3, statistics=["idegree"])


@pytest.mark.parametrize("directed", [False, True])
def test_the_triad_census(directed):
    graph = nx.gnp_random_graph(15, 0.3, seed=0, directed=directed)
    observed = cmn.P0(graph).fit().gof(2, seed=0, statistics=["triadcensus"]).observed["triad census"]
    census = nx.triadic_census(graph.to_directed())
    assert observed.tolist() == [
        census[kind] for kind in (census if directed else ["003", "102", "201", "300"])
    ]


@pytest.mark.filterwarnings("ignore:The fit did not converge")
def test_random_effects_of_an_ergm_by_mode():
    y = np.random.default_rng(0).random((6, 4)) < 0.5
    results = cmn.ERGM("edges", of_incidence(y), random_effects=True).fit(seed=0, draws=10, chains=1)
    assert results.random_effects.notna().sum().to_dict() == {"b1sociality": 6, "b2sociality": 4}
    assert results.random_effects.loc[range(6), "b1sociality"].notna().all()
