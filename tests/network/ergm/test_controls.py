import networkx as nx
import numpy as np
import pytest
from network.ergm.enumeration import Exact, matrix
from network.terms.slow import Setting
from scipy import special

from choicemodels_net import ERGM
from choicemodels_net.network.ergm.controls import controlled_mean, variance_of_mean
from choicemodels_net.network.ergm.sampler import ChainRun, TieSampler

SETTING, TERMS, Y = Setting(6, False), ["edges", "triangle"], matrix(6, "01 02 12 23 03 45")


def model_and_space(highest):
    every = SETTING.every_network()
    space = SETTING.count(TERMS, every[every.sum(axis=1).max(axis=1) <= highest])
    constraints = f"bd(maxout={highest})" if highest < 5 else None
    return ERGM(" + ".join(TERMS), SETTING.network(Y), constraints=constraints), space


@pytest.mark.parametrize("highest", [3, 5])
def test_controlled_means_are_unbiased_with_honest_and_smaller_errors(highest):
    (model, space), eta = model_and_space(highest), np.array([-0.5, 0.3])
    component, misses, gains = model.components[0], [], []
    truth = special.softmax(space @ eta) @ space - component.statistics
    for seed in range(100):
        with TieSampler(component.pieces, 0.0, seed, 1) as sampler:
            run = ChainRun(sampler, eta)
            run.extend(200)
        mean, variance = run.mean_of(run.draws[..., :-1], np.eye(2))
        misses.append((mean - truth) / np.sqrt(variance))
        gains.append(variance_of_mean(run.draws[..., :-1]) / variance)
    assert (np.abs(np.mean(misses, axis=0)) < 0.35).all()
    assert (np.abs(np.std(misses, axis=0) - 0.9) < 0.3).all() and np.median(gains) > 2


@pytest.mark.parametrize("highest", [3, 5])
def test_a_run_that_controls_shorten_keeps_the_error_that_was_asked_for(highest):
    model, space = model_and_space(highest)
    params = Exact(space, SETTING.count(TERMS, Y)).mle()[0]
    fits = [model.fit(seed=seed, mc_error=0.02) for seed in range(30)]
    assert np.sqrt(np.mean([((fit.params - params) / fit.bse) ** 2 for fit in fits])) < 0.025
    assert 0.6 < np.sqrt(np.mean([((fit.params - params) / fit.mc_error) ** 2 for fit in fits])) < 1.3


def test_a_score_whose_rare_values_were_missed_is_not_used():
    series = np.random.default_rng(0).normal(size=(4, 500, 1))
    scores = np.roll(series, 1, axis=1) / 1000 - 0.01
    assert abs(controlled_mean(series, scores, 1.0)[0][0]) < 0.1


def test_only_dense_networks_without_lower_bounds_are_scanned():
    def scans(graph, constraints=None):
        pieces = ERGM("edges + kstar(2)", graph, constraints=constraints).components[0].pieces
        return TieSampler(pieces, 0.0, 0, 1).scans

    assert scans(nx.karate_club_graph()) and not scans(nx.path_graph(200))
    assert not scans(nx.karate_club_graph(), "bd(minout=1)") and not scans(nx.karate_club_graph(), "edges")
