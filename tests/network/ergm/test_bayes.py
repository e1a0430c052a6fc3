import networkx as nx
import numpy as np
import pytest
from network.ergm.enumeration import Exact, matrix
from network.terms.slow import Setting, from_matrix
from scipy import special, stats

import choicemodels_net as cmn
from choicemodels_net import ERGM


def assert_posterior(draws, points, weights):
    """Compare means and deviations with those of weighted points, allowing for the draws' effective size."""
    arviz = pytest.importorskip("arviz")
    for chains, values in zip(draws, points.T, strict=True):
        mean, squares = weights @ values, (chains - chains.mean()) ** 2
        error_of_sd = squares.std() / np.sqrt(arviz.ess(squares, method="mean")) / (2 * chains.std())
        assert abs(chains.mean() - mean) < 4 * chains.std() / np.sqrt(arviz.ess(chains, method="mean"))
        assert abs(chains.std() - np.sqrt(weights @ (values - mean) ** 2)) < 4 * error_of_sd
        assert arviz.ess(chains) > 300


@pytest.mark.parametrize("second", ["triangle", "nodematch('g')"])
def test_the_posterior_is_the_exact_one(second):
    setting, terms, y = Setting(6, False), ["edges", second], matrix(6, "01 02 12 23 03 45")
    exact = Exact(setting.count(terms, setting.every_network()), setting.count(terms, y))
    grid = np.stack(np.meshgrid(*[np.linspace(-10, 10, 161)] * 2), axis=-1).reshape(-1, 2)
    weights = special.softmax(exact.llf(grid) + stats.norm.logpdf(grid, [-1, 0], [2, 3]).sum(axis=1))
    results = ERGM(" + ".join(terms), setting.network(y)).fit(
        "bayes", 0, prior_mean={"edges": -1}, prior_sd=[2, 3]
    )
    assert_posterior(results.draws.values(), grid, weights)


def test_the_posterior_with_random_effects_is_the_exact_one():
    setting, y = Setting(5, False), matrix(5, "01 02 03 04 12")

    def count(y):
        return np.concatenate([setting.count(["edges", "triangle"], y), y.sum(axis=-1)], axis=-1)

    exact, rng = Exact(count(setting.every_network()), count(y)), np.random.default_rng(0)
    sd = np.sqrt(2 / rng.gamma(3, size=(60_000, 1)))
    prior = np.hstack([rng.normal(size=(len(sd), 2)), sd * rng.normal(size=(len(sd), 5))])
    weights = special.softmax(np.concatenate([exact.llf(part) for part in np.split(prior, 20)]))
    model = ERGM("edges + triangle", setting.network(y), random_effects=True)
    draws = model.fit(seed=0, draws=1000, prior_sd=1, variance_prior=(3, 2)).draws
    chains = [draws["edges"], draws["triangle"], draws["sociality"][..., 0], np.log(draws["sd(sociality)"])]
    assert_posterior(chains, np.hstack([prior[:, :3], np.log(sd)]), weights)


def test_random_effects_are_recovered():
    effects = np.random.default_rng(0).normal(0, 0.8, 30)
    nodes = from_matrix(np.zeros((30, 30)), False, effect=effects)
    network = ERGM("edges + gwesp(0.2, TRUE) + nodecov('effect')", nodes).simulate([-2.2, 0.5, 1], seed=0)[0]
    model = ERGM("edges + gwesp(0.2, TRUE)", network, random_effects=True)
    results = model.fit(seed=0, draws=200)
    table = results.summary_frame()
    assert (abs(table["mean"] - [-2.2, 0.5, 0.8]) < 3 * table["sd"]).all() and table["sd"].iloc[2] < 0.3
    assert np.corrcoef(results.random_effects["sociality"], effects)[0, 1] > 0.6
    assert results.random_sd["sociality"] == pytest.approx(table["mean"]["sd(sociality)"])
    assert list(results.params.index) == list(model.statistics.index) == ["edges", "gwesp.fixed.0.2"]
    with pytest.raises(ValueError, match="need method='bayes'"):
        model.fit("mle")


def test_the_posterior_ends_where_the_complete_graph_takes_over():
    """Chains from the data rarely get there, so the exchange algorithm alone would not notice."""
    results = ERGM("edges + triangle", nx.florentine_families_graph()).fit("bayes", 0, draws=200)
    assert (105 * results.draws["edges"] + 455 * results.draws["triangle"]).max() < 45


@pytest.fixture(scope="module")
def posterior():
    network = Setting(4, True).network(matrix(4, "01 10 12 02 23", True))
    return ERGM("edges + mutual", network, random_effects=True).fit(seed=0, n_jobs=1, prior_sd=2)


def test_default_run_and_its_diagnostics(posterior):
    arviz = pytest.importorskip("arviz")
    table = arviz.summary(posterior.draws, round_to="none").loc[posterior.ess.index]
    assert posterior.converged and (posterior.ess >= 300).all() and (posterior.rhat < 1.02).all()
    np.testing.assert_allclose(table["mean"][:2], posterior.params)
    np.testing.assert_allclose(table["ess_bulk"][:2], posterior.ess[:2], rtol=0.3)
    assert posterior.conf_int(0.1).loc["edges", 0] == np.quantile(posterior.draws["edges"], 0.05)
    assert list(posterior.random_effects) == ["sender", "receiver"] and len(posterior.plot_trace().axes) == 8


def test_saving(posterior, tmp_path):
    posterior.save(tmp_path / "fit")
    loaded = cmn.load(tmp_path / "fit")
    assert loaded.summary().as_text() == posterior.summary().as_text()
    assert loaded.simulate(3, seed=1)[2].edges.equals(posterior.simulate(3, seed=1)[2].edges)
    assert "mutual" in loaded.gof(10, seed=0).table.to_string()


@pytest.mark.filterwarnings("ignore:The fit did not converge")  # so few draws often have not
def test_threads_do_not_change_the_draws():
    model = ERGM("edges + gwesp(0.2, TRUE)", nx.karate_club_graph())
    one, two = (model.fit("bayes", 0, n_jobs, draws=100).draws["edges"] for n_jobs in (1, 2))
    assert (one == two).all()


def test_too_many_effects_are_refused():
    with pytest.raises(ValueError, match="Use P2"):
        ERGM("edges", nx.empty_graph(501), random_effects=True)
