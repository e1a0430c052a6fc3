import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from network.ergm.enumeration import Exact, matrix
from network.terms.slow import Setting, from_matrix, random_matrix

import choicemodels_net as cmn
from choicemodels_net import ERGM


def test_copies_of_one_block_have_its_exact_estimate():
    setting, terms, y = Setting(6, False), ["edges", "triangle"], matrix(6, "01 02 12 23 03 45")
    exact = Exact(setting.count(terms, setting.every_network()), setting.count(terms, y))
    whole = np.kron(y, np.eye(25))
    whole[0, 1] = whole[1, 0] = 1
    results = ERGM("edges + triangle", from_matrix(whole, False), blocks=np.arange(150) % 25).fit(seed=0)
    (params, bse), apart = exact.mle(), 150 * 149 / 2 - 25 * 15
    assert (abs(results.params[:2] - params) < 4 * results.mc_error[:2]).all()
    np.testing.assert_allclose(results.bse[:2], bse / 5, rtol=0.1)
    assert results.params["between.edges"] == pytest.approx(-np.log(apart - 1))
    between = np.log(1 / apart) + (apart - 1) * np.log1p(-1 / apart)
    assert abs(results.llf - 25 * exact.llf(params) - between) < 4 * results.llf_mc_error


@pytest.mark.parametrize("directed", [False, True])
def test_ties_between_blocks_are_a_logistic_regression(directed):
    setting, y = Setting(90, directed, fill=0.05), random_matrix(90, 0.1, directed, 5)
    blocks, terms = np.random.default_rng(0).integers(7, size=90), ["edges", "nodematch('g')", "edgecov('w')"]
    formula = " + ".join(terms)
    results = ERGM(
        formula, setting.network(y), covariates={"w": setting.w}, blocks=blocks, between=formula
    ).fit()
    i, j = setting.dyads().T
    rows = np.column_stack([np.ones(len(i)), setting.g[i] == setting.g[j], setting.w[i, j]])
    fits = [
        sm.Logit(y[i, j][kept], rows[kept]).fit(disp=0)
        for kept in (blocks[i] == blocks[j], blocks[i] != blocks[j])
    ]
    # Newton's method stops within a millionth of a standard error.
    assert (abs(results.params - np.concatenate([fit.params for fit in fits])) < 1e-6 * results.bse).all()
    np.testing.assert_allclose(results.bse, np.concatenate([fit.bse for fit in fits]), atol=1e-7)
    assert results.llf == pytest.approx(sum(fit.llf for fit in fits))


def test_known_parameters_are_recovered(tmp_path):
    formula, truth = "edges + gwesp(0.3, fixed=TRUE)", [-3.5, 0.7, -7]
    empty = from_matrix(np.zeros((400, 400)), False, block=np.arange(400) % 10)
    network = ERGM(formula, empty, blocks="block").simulate(truth, seed=0)[0]
    model = ERGM(formula, network, blocks="block")
    results = model.fit(seed=0, n_jobs=1, mc_error=0.07)
    for fit in (results, model.fit("mple", 0, draws=50)):
        assert (abs(fit.params - truth) < 3.5 * fit.bse).all() and (fit.bse < 0.2).all()
    assert model.fit(seed=0, n_jobs=2, mc_error=0.07).params.equals(results.params)
    results.save(tmp_path / "fit")
    assert cmn.load(tmp_path / "fit").simulate(seed=1)[0].edges.equals(results.simulate(seed=1)[0].edges)
    assert "between.edges" in results.gof(5, seed=0).table.to_string()


def test_labels_are_matched_by_id():
    network = from_matrix(random_matrix(12, 0.4, False, 0), False)
    labels = pd.Series(list("aabbbcaccabb"))
    expected = ERGM("edges + triangle", network, blocks=labels.tolist()).statistics
    for blocks in (labels[::-1], labels.to_dict(), labels.astype("category")):
        assert ERGM("edges + triangle", network, blocks=blocks).statistics.equals(expected)
    assert list(ERGM("edges", network, blocks=[0] * 12).statistics.index) == ["edges"]
    for options, message in [
        ({"blocks": labels[1:]}, "no label for node 0"),
        ({"blocks": [0, 1]}, "each of the 12"),
        ({"blocks": labels, "between": "triangle"}, "dyad-independent"),
        ({"between": "edges"}, "needs blocks="),
        ({"blocks": range(12)}, "No dyad is free"),
    ]:
        with pytest.raises(ValueError, match=message):
            ERGM("edges", network, **options).fit()
