import numpy as np
import pytest
from network.ergm.enumeration import matrix
from network.terms.slow import Setting, from_matrix, random_matrix
from scipy import signal, sparse, special, stats

from choicemodels_net import ERGM, TERGM, DegeneracyError
from choicemodels_net.network.ergm import proposal
from choicemodels_net.network.ergm.diagnostics import autocorrelation_time, r_hat
from choicemodels_net.network.ergm.sampler import ChainRun, TieSampler


def assert_distribution(component, space, eta):
    """Compare the frequencies of the statistics' values, 20 sweeps apart, with the exact ones, for both chains."""
    for may_scan in (False, True):
        assert_one_distribution(component, space, eta, may_scan)


def assert_one_distribution(component, space, eta, may_scan):
    with TieSampler(component.pieces, 0.0, 0, 1, may_scan=may_scan) as sampler:
        assert sampler.scans == may_scan
        draws = (
            ChainRun(sampler, eta).advance(2500, 20)[..., :-1].reshape(-1, len(eta)) + component.statistics
        )
    blend = np.random.default_rng(0).random(len(eta))
    values, cell = np.unique((space @ blend).round(7), return_inverse=True)
    expected = len(draws) * np.bincount(cell, special.softmax(space @ eta))
    drawn = np.searchsorted(values, draws @ blend - 1e-6)
    np.testing.assert_allclose(values[drawn], draws @ blend, atol=1e-6)
    bins = (np.cumsum(expected) // 100).astype(int)
    found, expected = np.bincount(bins[drawn], minlength=bins[-1] + 1), np.bincount(bins, expected)
    assert stats.chisquare(found[expected > 0], expected[expected > 0]).pvalue > 1e-4


@pytest.mark.parametrize(
    ("directed", "coefficients"),
    [
        (False, {"edges": -1, "triangle": 0.7, "nodematch('g')": 1.5, "degree(2)": 0.5}),
        (
            False,
            {"edges": 1.5, "gwdsp(0.4, TRUE, type='OTP')": -0.3, "edgecov('w')": 0.8, "nodecov('x')": -0.2},
        ),
        (False, {"edges": -3, "gwesp(0.4, TRUE, type='OTP')": 1.2}),
        (True, {"edges": -1, "mutual": 1.5, "nodeicov('x')": 0.4, "edgecov('w')": 1}),
        (
            True,
            {"edges": -1, "gwesp(0.4, TRUE, type='OTP')": 0.6, "nodemix('g', levels2=4)": 1, "isolates": 1},
        ),
        (True, {"edges": -0.5, "gwesp(0.4, TRUE, type='ITP')": 0.5, "cycle(4)": -0.5}),
        (True, {"edges": -0.5, "gwesp(0.4, TRUE, type='OSP')": 0.5, "asymmetric": -0.5}),
        (True, {"edges": -0.5, "gwnsp(0.4, TRUE, type='ISP')": 0.5}),
        (True, {"edges": -0.5, "gwesp(0.4, TRUE, type='RTP')": 0.5, "dsp(0, type='RTP')": 0.3}),
    ],
)
def test_the_distribution_is_the_exact_one(directed, coefficients):
    setting = Setting(4 if directed else 5, directed, fill=0.4)
    network = setting.network(random_matrix(setting.n, 0.4, directed, 0))
    model = ERGM(" + ".join(coefficients), network, covariates={"w": sparse.csr_array(setting.w)})
    space = setting.count(coefficients, setting.every_network())
    assert_distribution(model.components[0], space, np.array(list(coefficients.values()), float))


def test_matches_too_fine_for_classes(monkeypatch):
    classify = proposal._classify
    monkeypatch.setattr(proposal, "_classify", lambda piece, most: classify(piece, 1))
    setting, terms = Setting(5, False), ["edges", "nodematch('g')", "triangle"]
    model = ERGM(" + ".join(terms), setting.network(np.zeros((5, 5))))
    assert_distribution(
        model.components[0], setting.count(terms, setting.every_network()), np.array([-1.5, 2, 0.4])
    )


@pytest.mark.parametrize("directed", [False, True])
def test_formation_and_persistence(directed):
    setting = Setting(4 if directed else 5, directed)
    before, now = matrix(setting.n, "01 12 23 02", directed), matrix(setting.n, "01 13", directed)
    model = TERGM(
        "Form(~edges + triangle) + Persist(~edges + triangle)",
        [setting.network(before), setting.network(now)],
    )
    every = setting.every_network()
    for component, possible in zip(model.components, [every >= before, every <= before], strict=True):
        space = setting.count(["edges", "triangle"], every[possible.all(axis=(1, 2))])
        assert_distribution(component, space, np.array([-0.5, 0.4]))


def test_blocks():
    setting, terms = Setting(6, False), ["edges", "triangle", "dsp(0, type='OTP')", "nodematch('g')"]
    blocks = np.array([1, 0, 1, 1, 0, 1])
    model = ERGM(" + ".join(terms), setting.network(matrix(6, "01 02 14")), blocks=blocks)
    every, apart = setting.every_network(), blocks[:, None] != blocks
    space = setting.count(terms, every[~(every * apart).any(axis=(1, 2))]) - [0, 0, apart.sum() / 2, 0]
    assert_distribution(model.components[0], space, np.array([-0.5, 0.6, 0.2, 0.7]))


@pytest.mark.parametrize("directed", [False, True])
def test_running_statistics_stay_true_as_a_large_graph_outgrows_its_room(directed):
    hub = np.arange(700) == 0
    formula = "edges + nodecov('hub') + gwesp(0.3, TRUE) + gwdsp(0.3, TRUE, type='RTP')"
    network = from_matrix(np.zeros((700, 700)), directed, hub=hub * 1.0)
    component = ERGM(formula, network).components[0]
    with TieSampler(component.pieces, 0.01, 0, 1) as sampler:
        run = ChainRun(sampler, np.array([-5.5, 3.5, 0.5, 0]), chains=1)
        reported = run.advance(1, 30)[0, 0]
    reached = network.with_edges(*run.chains[0][0].free_ties.T)
    assert reached.degree[0] > 50 and reached.n_edges == reported[-1]
    np.testing.assert_allclose(reported[:-1], ERGM(formula, reached).statistics, rtol=1e-9)


def test_simulated_networks_are_independent_draws():
    setting, terms = Setting(5, False), ["edges", "triangle"]
    space, eta = setting.count(terms, setting.every_network()), np.array([-1, 0.8])
    chances = special.softmax(space @ eta)
    networks = ERGM("edges + triangle", setting.network(np.zeros((5, 5)))).simulate(eta, 2000, seed=0)
    edges = np.array([network.n_edges for network in networks])
    assert abs(edges.mean() - chances @ space[:, 0]) < 4 * edges.std() / np.sqrt(2000)
    assert abs(np.corrcoef(edges[4:], edges[:-4])[0, 1]) < 0.1


def test_simulation_refuses_bad_parameters():
    model = ERGM("edges + triangle", from_matrix(np.zeros((400, 400)), False))
    with pytest.raises(DegeneracyError, match="fill up"):
        model.simulate([-4, 3], seed=0)
    for params, message in [([1], "each of"), ({"edges": 1}, "each of"), ({"edge": 1}, "Did you mean")]:
        with pytest.raises(ValueError, match=message):
            model.simulate(params)


def test_diagnostics_of_an_autoregression():
    draws = signal.lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(4, 20_000, 1)), axis=1)
    assert autocorrelation_time(draws) == pytest.approx(1.8 / 0.2, rel=0.1)
    assert r_hat(draws) < 1.01
    draws[0] += 3
    assert r_hat(draws) > 1.1 and autocorrelation_time(draws) > 1000
