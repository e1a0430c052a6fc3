import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from network.ergm.enumeration import Exact, matrix
from network.terms.slow import Setting, from_matrix, random_matrix, reference_cases, reference_network, total
from scipy import special

import choicemodels_net as cmn
from choicemodels_net import TERGM, Network
from choicemodels_net.network.ergm import dyad_rows

SEPARABLE = "Form(~edges) + Persist(~edges)"


def markov_waves(n, count, directed=True, form=0.05, persist=0.7):
    waves = [random_matrix(n, 0.15, directed, 0)]
    for t in range(1, count):
        waves.append(
            np.where(waves[-1], random_matrix(n, persist, directed, t), random_matrix(n, form, directed, t))
        )
    return np.array(waves)


def networks(waves, directed=True):
    return [from_matrix(y, directed) for y in waves]


def test_fits_agree_with_r(reference_data):
    cases = reference_cases(reference_data, model="tergm")
    assert len(cases) == 2
    for case in cases:
        waves = [reference_network(reference_data, name) for name in case["networks"]]
        results = TERGM(case["formula"], waves).fit(seed=0)
        assert list(results.params.index) == case["names"]
        assert (
            abs(results.params - case["coef"]) < (1e-6 if case["exact"] else 0.25 * np.array(case["se"]))
        ).all()
        np.testing.assert_allclose(results.bse, case["se"], rtol=1e-4 if case["exact"] else 0.15)
        assert results.llf == pytest.approx(case["llf"], abs=1e-6 if case["exact"] else 2 * case["llf_mc_sd"])


def test_the_separable_fit_is_the_exact_one():
    setting, terms = Setting(6, False), ["edges", "triangle"]
    before, now = matrix(6, "01 02 12 13 23 34 24"), matrix(6, "01 02 12 23 34 45 03 15")
    results = TERGM(
        "Form(~edges + triangle) + Persist(~edges + triangle)",
        [setting.network(before), setting.network(now)],
    ).fit(seed=0)
    every, llf = setting.every_network(), 0
    for part, possible, y in [
        ("Form", every >= before, np.maximum(before, now)),
        ("Persist", every <= before, before * now),
    ]:
        exact = Exact(setting.count(terms, every[possible.all(axis=(1, 2))]), setting.count(terms, y))
        own = results.params.index.str.startswith(part)
        assert (abs(results.params[own] - exact.mle()[0]) < 4 * results.mc_error[own]).all()
        llf += exact.llf(results.params[own].to_numpy())
    assert abs(results.llf - llf) < 4 * results.llf_mc_error


@pytest.mark.parametrize("few_nodes", [0, 150])
def test_a_separable_model_of_reciprocity_is_fitted_exactly(few_nodes, monkeypatch):
    monkeypatch.setattr(dyad_rows, "FEW_NODES", few_nodes)
    y = np.array([random_matrix(12, 0.45, True, seed) for seed in range(3)])
    results = TERGM("Form(~edges + mutual) + Persist(~edges + mutual)", networks(y)).fit()
    first, second = np.triu_indices(12, 1)
    states, llf = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]), 0
    statistics = np.column_stack([states.sum(axis=1), states.prod(axis=1)])
    pairs = np.stack([y[:, first, second], y[:, second, first]], axis=-1)
    before, now = pairs[:-1].reshape(-1, 1, 2), pairs[1:].reshape(-1, 1, 2)
    for part, join in [("Form", np.maximum), ("Persist", np.minimum)]:
        own = results.params.index.str.startswith(part)
        is_possible, is_seen = ((states == join(before, other)).all(axis=2) for other in (states, now))
        chances = is_possible * np.exp(statistics @ results.params[own].to_numpy())
        chances /= chances.sum(axis=1, keepdims=True)
        np.testing.assert_allclose((is_seen - chances).sum(axis=0) @ statistics, 0, atol=1e-5)
        information = statistics.T @ (np.diag(chances.sum(axis=0)) - chances.T @ chances) @ statistics
        np.testing.assert_allclose(results.bse[own], np.sqrt(np.diag(np.linalg.inv(information))))
        llf += np.log(chances[is_seen]).sum()
    assert results.llf == pytest.approx(llf) and not results.mc_error.any()


def test_the_joint_form_without_dependence_is_a_logistic_regression():
    y, pairs = markov_waves(15, 4), ~np.eye(15, dtype=bool)
    w = np.random.default_rng(0).normal(size=(3, 15, 15))
    results = TERGM(
        "edges + stability + delrecip + edgecov('w')", networks(y), covariates={"w": list(w)}
    ).fit()
    columns = [np.ones_like(w), 2 * y[:-1] - 1, y[:-1].swapaxes(1, 2), w]
    logit = sm.Logit(
        y[1:, pairs].ravel(), np.column_stack([column[:, pairs].ravel() for column in columns])
    ).fit(disp=0)
    np.testing.assert_allclose([results.params, results.bse], [logit.params, logit.bse], atol=1e-7)
    assert results.llf == pytest.approx(logit.llf) and results.nobs == 630
    assert (
        TERGM("Cross(~memory('autoregression'))", networks(y)).statistics.item()
        == total(y[1:] * y[:-1]).sum()
    )


@pytest.mark.parametrize(
    ("formula", "truth"),
    [
        ("Form(~edges + mutual + gwesp(0.2, TRUE)) + Persist(~edges + mutual)", [-5, 1.5, 0.4, 0, 1]),
        ("edges + mutual + stability + delrecip + gwesp(0.2, TRUE)", [-2.5, 1, 2, 0.7, 0.3]),
    ],
)
def test_known_parameters_are_recovered(formula, truth):
    waves = networks([random_matrix(200, 0.02, True, 0)])
    for seed in range(3):
        waves += TERGM(formula, [waves[-1]] * 2).simulate(truth, seed=seed)[0]
    model = TERGM(formula, waves)
    mle, mple = model.fit(seed=0, mc_error=0.07), model.fit("mple", 0, draws=100)
    for results in (mle, mple):
        assert (abs(results.params - truth) < 3.5 * results.bse).all() and (results.bse < 0.4).all()
    # The MPLE is a little less efficient, and 100 draws leave 7% of noise in each of its errors.
    np.testing.assert_allclose(mple.bse, mle.bse, rtol=0.25)
    assert 0.95 < (mple.bse / mle.bse).mean() < 1.12
    assert mple.cov_type == "bootstrap" and "simulated networks" in mple.notes[0]


def test_many_transitions_are_resampled():
    y = markov_waves(12, 41)
    results = TERGM(SEPARABLE, networks(y)).fit("mple", 0)
    kept, had = total(y[1:] * y[:-1]), total(y[:-1])
    share = kept.sum() / had.sum()
    clustered = np.linalg.norm(kept - share * had) / (had.sum() * share * (1 - share))
    assert results.bse["Persist(1)~edges"] == pytest.approx(clustered, rel=0.12)
    assert "resamples of the transitions" in results.notes[0]


def wave(ties, nodes=None):
    return Network(pd.DataFrame(map(list, ties.split()), columns=["source", "target"]), nodes and list(nodes))


def test_nodes_join_and_leave():
    waves = [wave("ab bc cd ac", "abcd"), wave("ba ce", "ecbaf")]
    results = TERGM(SEPARABLE, waves).fit()
    # Of ab, bc and ac, one lasts. Of the other seven pairs of the second wave, one forms.
    assert special.expit(results.params).tolist() == pytest.approx([1 / 7, 1 / 3])
    assert "joined 2 times and left 1" in results.notes[0]
    assert list(results.forecast(seed=0)[0].nodes.index) == list("ecbaf")
    assert special.expit(TERGM(SEPARABLE, waves, absent="isolated").fit().params).tolist() == pytest.approx(
        [1 / 11, 1 / 4]
    )


def test_waves_made_from_edge_lists_must_say_what_absence_means():
    with pytest.raises(ValueError, match="absent='isolated'"):
        TERGM(SEPARABLE, [wave("ab bc cd"), wave("ab ac")])


def test_a_wave_may_have_no_ties():
    y = markov_waves(12, 4, form=0.15)
    y[1] = 0
    results = TERGM("Form(~edges + mutual) + Persist(~edges + mutual)", networks(y)).fit(seed=0)
    assert (
        np.isfinite(results.params).all()
        and np.isfinite(results.llf)
        and len(results.simulate(seed=0)[0]) == 3
    )


def test_forecasts():
    y = markov_waves(12, 3, directed=False, form=0.2)
    results = TERGM(SEPARABLE, networks(y, False)).fit()
    table = results.predict(1500, seed=0)
    expected = special.expit(results.params.to_numpy())[y[-1][table["source"], table["target"]].astype(int)]
    assert len(table) == 66 and (abs(table["probability"] - expected) < 4 * 0.5 / np.sqrt(1500)).all()
    assert [len(waves) for waves in results.simulate(2, seed=0)] == [2, 2]
    assert "Persist(1)~edges" in results.gof(10, seed=0).table.to_string()


def test_a_log_is_cut_into_periods():
    waves = networks(markov_waves(10, 4))
    events = pd.concat([wave.edges.assign(time=number) for number, wave in enumerate(waves[:3])])
    log = cmn.EventLog(events, "source", "target", nodes=range(10))
    assert TERGM(SEPARABLE, log, periods=3).statistics.equals(TERGM(SEPARABLE, waves[:3]).statistics)
    with pytest.raises(ValueError, match="periods="):
        TERGM(SEPARABLE, log)


@pytest.mark.parametrize("method", ["mle", "bayes"])
def test_saving(method, tmp_path):
    y = markov_waves(10, 3, form=0.15)
    results = TERGM(
        "Form(~edges + mutual) + Persist(~edges + edgecov('w'))", networks(y), covariates={"w": y[0].T}
    ).fit(method, 0)
    results.save(tmp_path / "fit")
    loaded = cmn.load(tmp_path / "fit")
    assert loaded.summary().as_text() == results.summary().as_text()
    assert loaded.forecast(seed=1)[0].edges.equals(results.forecast(seed=1)[0].edges)


@pytest.mark.parametrize(
    ("formula", "count", "message"),
    [
        (SEPARABLE, 1, "at least two"),
        ("Form(~edges)", 2, "one Persist"),
        ("Form(~edges) + Diss(~edges)", 2, "Write Persist"),
        (f"{SEPARABLE} + mutual", 2, "inside"),
    ],
)
def test_bad_models(formula, count, message):
    with pytest.raises(ValueError, match=message):
        TERGM(formula, networks(markov_waves(5, count)))


@pytest.mark.parametrize(
    ("term", "if_old", "if_new"),
    [
        ("memory", 1, -1),
        ("memory(type='stability', lag=1)", 1, -1),
        ("memory('innovation')", 0, 1),
        ("memory('loss')", -1, 0),
    ],
)
def test_types_of_memory(term, if_old, if_new):
    y = markov_waves(10, 3)
    assert TERGM(term, networks(y)).statistics.item() == (y[1:] * np.where(y[:-1], if_old, if_new)).sum()


@pytest.mark.parametrize("extra", ["", " + mutual"])
@pytest.mark.parametrize("periods", [[7], [3, 4, 20]])
def test_a_term_that_few_transitions_inform_is_not_resampled(periods, extra):
    event = [np.full((20, 20), float(t in periods)) for t in range(24)]
    model = TERGM(
        f"edges + stability + edgecov(event){extra}",
        networks(markov_waves(20, 25)),
        covariates={"event": event},
    )
    results = model.fit("mple", 0, draws=100)
    np.testing.assert_allclose(results.bse, model.fit(seed=0).bse, rtol=0.2 if extra else 1e-6)
    assert "Too few transitions" in results.notes[-1] and "edgecov.event" in results.notes[-1]


def test_transitions_that_repeat_each_other_are_not_resampled():
    model = TERGM("edges + stability", networks(markov_waves(20, 2)) * 13)
    np.testing.assert_allclose(model.fit("mple", 0).bse, model.fit().bse)
