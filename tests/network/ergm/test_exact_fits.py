import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from network.ergm.enumeration import Exact, matrix
from network.ergm.spaces import Space
from network.terms.slow import Setting, from_matrix, random_matrix, reference_cases, reference_network
from scipy import special

from choicemodels_net import ERGM, TERGM, Network, SeparationWarning
from choicemodels_net.network.ergm import dyad_rows, dyad_table, mple


def test_pseudo_likelihood_equals_that_of_r(reference_data):
    for case in reference_cases(reference_data, kind="mple"):
        results = ERGM(case["formula"], reference_network(reference_data, case["network"])).fit(
            "mple", cov_type="nonrobust"
        )
        np.testing.assert_allclose(results.params[case["names"]], case["coef"], atol=1e-6)
        np.testing.assert_allclose(results.bse, case["se_glm_tight"], atol=1e-6)
        assert results.pseudo_llf == pytest.approx(case["pseudo_llf"], abs=1e-6)


def test_exact_fits_equal_those_of_r(reference_data):
    for case in reference_cases(reference_data, exact=True, model=None):
        results = ERGM(case["formula"], reference_network(reference_data, case["network"])).fit()
        np.testing.assert_allclose(results.params[case["names"]], case["coef"], atol=1e-6)
        np.testing.assert_allclose(results.bse, case["se"], atol=1e-4)
        assert results.llf == pytest.approx(case["llf"], abs=1e-6) and not results.mc_error.any()


@given(
    st.booleans(),
    st.sampled_from([0.03, 0.1, 0.5]),
    st.sampled_from([0.05, 1.0]),
    st.sampled_from([60, 2**21]),
    st.data(),
)
def test_collapsed_rows_equal_one_row_for_each_dyad(directed, density, fill, block, data):
    seed = data.draw(st.integers(0, 999))
    setting, y = Setting(22, directed, seed, fill), random_matrix(22, density, directed, seed)
    terms = data.draw(st.lists(st.sampled_from(list(setting.terms)), min_size=1, max_size=4, unique=True))
    dyads, eta = setting.dyads(), np.random.default_rng(seed).normal(size=len(terms)) / 5
    rows, tied = setting.changes(terms, y, dyads), y[tuple(dyads.T)]
    chances = special.expit(rows @ eta)
    model = ERGM(" + ".join(terms), setting.network(y), covariates={"w": setting.w})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dyad_table, "BLOCK_VALUES", block)
        patch.setattr(dyad_rows, "FEW_NODES", data.draw(st.sampled_from([0, 0, 22])))
        table = dyad_table.DyadTable(model.components[0].pieces, 1)
        for at in (table.likelihood(eta), table.store().likelihood(eta)):
            assert at.llf == pytest.approx(special.log_expit((2 * tied - 1) * (rows @ eta)).sum())
            np.testing.assert_allclose(at.score, (tied - chances) @ rows, atol=1e-7)
            np.testing.assert_allclose(at.information, (rows.T * chances * (1 - chances)) @ rows, atol=1e-7)


def assert_sorting_into_classes_changes_nothing(model):
    for component in model.components:
        eta = np.random.default_rng(0).normal(size=len(component.design.names)) / 20
        expected = dyad_table.DyadTable(component.pieces, 1).likelihood(eta)
        for block in (3000, 2**21):
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(dyad_rows, "FEW_NODES", 0)
                patch.setattr(dyad_table, "BLOCK_VALUES", block)
                found = dyad_table.DyadTable(component.pieces, 1).likelihood(eta)
            np.testing.assert_allclose(found.score, expected.score, atol=1e-7)
            np.testing.assert_allclose(found.information, expected.information, atol=1e-7)


def with_hubs(n, directed, seed, n_hubs):
    y = random_matrix(n, 1 / n, directed, seed)
    is_hub = np.arange(n) < n_hubs
    return np.maximum(y, random_matrix(n, 0.6, directed, seed + 1) * (is_hub[:, None] | is_hub))


@pytest.mark.parametrize("n_hubs", [1, 3])
@pytest.mark.parametrize("kind", ["esp", "dsp"])
@pytest.mark.parametrize("type", [None, "OTP", "ITP", "RTP", "OSP", "ISP"])
def test_the_neighbours_of_hubs_collapse_exactly(type, kind, n_hubs, monkeypatch):
    plans = dyad_rows._Scanner._plans
    monkeypatch.setattr(dyad_rows, "SMALLEST_HUB", 20)
    monkeypatch.setattr(dyad_rows._Scanner, "_plans", lambda *given: plans(*given)[1:])
    setting = Setting(90, bool(type), fill=0.01)
    network = setting.network(with_hubs(90, bool(type), 0, n_hubs))
    formula = f"edges + edgecov('w') + gw{kind}(0.9, TRUE, type='{type or 'OTP'}')"
    assert_sorting_into_classes_changes_nothing(ERGM(formula, network, covariates={"w": setting.w}))


def test_a_hub_adds_rows_in_proportion_to_its_degree():
    n = 20_000
    ends = np.random.default_rng(0).integers(n, size=(2, n))
    ends[0, : n // 2] = 0
    network = Network(pd.DataFrame(ends.T, columns=["source", "target"]), np.arange(n))
    assert (
        dyad_table.DyadTable(ERGM("edges + gwesp(0.2, TRUE)", network).components[0].pieces, 1).work < 10 * n
    )


@pytest.mark.parametrize("directed", [False, True])
def test_transitions_and_blocks_collapse_exactly(directed):
    setting, terms = Setting(30, directed), "edges + nodematch('g') + gwesp(0.4, TRUE)"
    waves = [setting.network(random_matrix(30, 0.1, directed, seed)) for seed in range(2)]
    assert_sorting_into_classes_changes_nothing(TERGM(f"Form(~{terms}) + Persist(~{terms})", waves))
    assert_sorting_into_classes_changes_nothing(ERGM(terms, waves[0], blocks=np.arange(30) % 2))


def test_a_table_too_large_to_keep_is_streamed(monkeypatch):
    setting, y = Setting(30, True), random_matrix(30, 0.15, True, 0)
    terms = ["edges", "absdiff('x')", "edgecov('w')", "ttriple"]
    monkeypatch.setattr(dyad_table, "BLOCK_VALUES", 500)
    monkeypatch.setattr(dyad_table, "STORED_VALUES", 500)
    results = ERGM(" + ".join(terms), setting.network(y), covariates={"w": setting.w}).fit(
        "mple", cov_type="nonrobust"
    )
    logit = sm.Logit(y[tuple(setting.dyads().T)], setting.changes(terms, y, setting.dyads())).fit(disp=0)
    np.testing.assert_allclose(results.params, logit.params, atol=1e-7)
    np.testing.assert_allclose(results.bse, logit.bse, atol=1e-7)
    assert "not valid" in results.summary().as_text() and np.isnan(results.aic)


def test_reciprocity_is_exact():
    setting, terms = Setting(4, True), ["edges", "mutual", "nodeocov('x')", "edgecov('w')"]
    y = matrix(4, "01 10 12 23 32 30", True)
    exact = Exact(setting.count(terms, setting.every_network()), setting.count(terms, y))
    results = ERGM(" + ".join(terms), setting.network(y), covariates={"w": setting.w}).fit()
    np.testing.assert_allclose([results.params, results.bse], exact.mle(), atol=1e-5)
    assert results.llf == pytest.approx(exact.llf(results.params.to_numpy()))


def test_more_dyads_than_32_bits_hold():
    n = 100_000
    ends = np.random.default_rng(0).integers(n, size=(2, n))
    network = from_matrix(np.zeros((2, 2)), False)
    network = type(network)(network.edges, np.arange(n)).with_edges(*ends)
    results = ERGM("edges", network).fit()
    assert results.llf == pytest.approx(results.llnull) and abs(results.prsquared) < 1e-9
    assert results.nobs == n * (n - 1) // 2
    assert results.params.item() == pytest.approx(special.logit(network.density), abs=1e-9)


@pytest.mark.parametrize("method", ["mple", "mle"])
def test_the_units_of_a_covariate_do_not_matter(method):
    y, x = random_matrix(20, 0.2, False, 0), np.random.default_rng(0).normal(size=20)
    formula = "edges + nodecov('x') + absdiff('z') + gwesp(0.2, TRUE)"
    plain = ERGM(formula, from_matrix(y, False, x=x, z=x)).fit(method, 0)
    scaled = ERGM(formula, from_matrix(y, False, x=x * 1e9, z=x * 1e-9)).fit(method, 0)
    np.testing.assert_allclose((scaled.params * [1, 1e9, 1e-9, 1] - plain.params) / plain.bse, 0, atol=0.15)
    np.testing.assert_allclose(scaled.bse * [1, 1e9, 1e-9, 1], plain.bse, rtol=0.15)


@pytest.mark.parametrize("cov_type", ["godambe", "bootstrap"])
@pytest.mark.parametrize("many_ties", [10, 20_000])
def test_simulated_errors_equal_the_true_ones_of_reciprocity(cov_type, many_ties, monkeypatch):
    """Here the two estimates coincide, so the likelihood's errors are the pseudo-likelihood's true ones."""
    monkeypatch.setattr(mple, "_MANY_TIES", many_ties)
    network = ERGM("edges + mutual", from_matrix(np.zeros((50, 50)), True)).simulate([-2.5, 2.5], seed=0)[0]
    model = ERGM("edges + mutual", network)
    exact, pseudo = model.fit(), model.fit("mple", 0, cov_type=cov_type)
    np.testing.assert_allclose(pseudo.params, exact.params, atol=1e-6)
    np.testing.assert_allclose(pseudo.bse, exact.bse, rtol=0.15)
    assert model.fit("mple", cov_type="nonrobust").bse["mutual"] < 0.75 * exact.bse["mutual"]


def test_errors_keep_the_data_s_scale_where_simulated_networks_are_much_sparser():
    """The groups are drawn apart from the ties, so the spread of their coefficient is known without a model."""
    y = with_hubs(150, False, 0, 2)
    formula, rng = "edges + nodematch('g') + gwesp(0.25, TRUE)", np.random.default_rng(0)
    models = [ERGM(formula, from_matrix(y, False, g=rng.integers(3, size=150))) for _ in range(400)]
    spread = np.std([model.fit("mple", cov_type="nonrobust").params["nodematch.g"] for model in models])
    errors = [model.fit("mple", 0, draws=200).bse["nodematch.g"] for model in models[:4]]
    assert np.mean(errors) == pytest.approx(spread, rel=0.12)  # under three times the noise of the two


@pytest.mark.parametrize("awkward", ["far from 0", "outlier"])
def test_little_information_is_not_mistaken_for_separation(awkward):
    y, x = random_matrix(20, 0.3, False, 0), np.random.default_rng(0).normal(size=20)
    y[0] = y[:, 0] = 0
    plain = ERGM("edges + nodecov('x')", from_matrix(y[1:, 1:], False, x=x[1:])).fit()
    x[0] = -1e6 * np.sign(plain.params["nodecov.x"])
    network = (
        from_matrix(y, False, x=x) if awkward == "outlier" else from_matrix(y[1:, 1:], False, x=x[1:] + 2e5)
    )
    results = ERGM("edges + nodecov('x')", network).fit()
    assert results.params["nodecov.x"] == pytest.approx(plain.params["nodecov.x"], rel=1e-3)
    assert results.bse["nodecov.x"] == pytest.approx(plain.bse["nodecov.x"], rel=1e-3)


def test_offsets():
    setting, y = Setting(15, False), random_matrix(15, 0.4, False, 0)
    apart = setting.g[:, None] != setting.g
    shifted = ERGM("edges + offset(nodecov('one'))", from_matrix(y, False, one=1), offset_coef=[0.5]).fit()
    assert shifted.params["edges"] == pytest.approx(special.logit(y.sum() / 210) - 1)
    assert shifted.df_model == 1 and np.isnan(shifted.bse["offset(nodecov.one)"])
    formula = "edges + offset(nodematch('g'))"
    forbidden = ERGM(formula, setting.network(y * apart), offset_coef={"offset(nodematch.g)": -np.inf}).fit()
    assert forbidden.params.tolist() == pytest.approx([special.logit(y[apart].mean()), -np.inf])
    assert all(
        ERGM("nodematch('g')", drawn).statistics.item() == 0 for drawn in forbidden.simulate(5, seed=0)
    )
    with pytest.raises(ValueError, match="rules out the observed"):
        ERGM(formula, setting.network(y), offset_coef=[-np.inf]).fit()
    with pytest.raises(ValueError, match="offset_coef needs"):
        ERGM(formula, setting.network(y))


def test_separation():
    setting, y = Setting(15, False), random_matrix(15, 0.4, False, 0)
    same = (setting.g[:, None] == setting.g) & ~np.eye(15, dtype=bool)
    for kept, limits in [
        (~same, {"nodematch.g": -np.inf}),
        (same, {"edges": -np.inf, "nodematch.g": np.inf}),
    ]:
        with pytest.warns(SeparationWarning, match="nodematch.g"):
            results = ERGM("edges + nodematch('g') + nodecov('x')", setting.network(y * kept)).fit()
        i, j = np.nonzero(np.triu(kept, 1))
        rest = sm.Logit(y[i, j], sm.add_constant(setting.x[i] + setting.x[j])).fit(disp=0)
        assert results.params[list(limits)].to_dict() == limits and results.bse[list(limits)].isna().all()
        assert [results.params["nodecov.x"], results.bse["nodecov.x"], results.llf] == pytest.approx(
            [rest.params[1], rest.bse[1], rest.llf]
        )


@pytest.mark.parametrize("method", ["mle", "mple"])
@pytest.mark.parametrize(("n", "tied"), [(2, 0), (2, 1), (6, 0), (6, 1)])
def test_empty_and_complete_networks(n, tied, method):
    network = from_matrix(tied * (1 - np.eye(n)), False)
    with pytest.warns(SeparationWarning):
        results = ERGM("edges + triangle" if n > 2 else "edges", network).fit(method)
    assert results.params["edges"] == (np.inf if tied else -np.inf) and results.params[1:].isna().all()
    assert results.bse.isna().all()
    assert results.llf == pytest.approx(0, abs=1e-9) and "infinite" in results.summary().as_text()
    assert results.simulate(seed=0)[0].n_edges == network.n_edges


@pytest.mark.parametrize(
    ("n", "formula", "message"),
    [
        (2, "edges + triangle", "No tie changes 'triangle'"),
        (9, "edges + nodematch('own')", "No tie changes 'nodematch.own'"),
        (9, "edges + kstar(1)", "'edges', 'kstar1' are collinear"),
        (9, "edges + nodefactor('g', levels=TRUE)", "collinear"),
        (9, "gwesp(1, TRUE) + gwdsp(1, TRUE) + gwnsp(1, TRUE)", "collinear"),
    ],
)
def test_terms_without_an_estimate(n, formula, message):
    network = from_matrix(random_matrix(n, 0.5, False, 0), False, own=range(n), g=np.arange(n) % 2)
    with pytest.raises(ValueError, match=message):
        ERGM(formula, network).fit()


def test_reciprocity_runs_off_together_with_terms_that_were_already_infinite():
    """Every free dyad can be predicted, but only if the independent terms go further than they did alone."""
    space = Space("directed", 4, "01 10 12 20 23 31", "fixallbut(listed)", "10 01 32 13 12 20 02 03 31")
    with pytest.warns(SeparationWarning):
        results = space.model(["edges", "asymmetric", "nodeicov('x')"]).fit()
    assert results.params.tolist() == [-np.inf, np.inf, np.inf]
