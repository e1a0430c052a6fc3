import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from network.ergm.enumeration import Exact
from network.ergm.spaces import Space, pairs
from scipy import special, stats

import choicemodels_net as cmn
from choicemodels_net.network.ergm import dyad_rows
from choicemodels_net.network.ergm.dyad_space import DyadSpace
from choicemodels_net.network.ergm.dyad_table import DyadTable
from choicemodels_net.network.ergm.sampler import ChainRun, TieSampler

TIES, ARCS, MEMBERS = "01 02 12 23 34 45 15", "01 10 12 20 23 31", "01 03 12 23 34 45 16 05"
SPACES = [
    Space("two-mode", 7, MEMBERS),
    *(Space("two-mode", 7, MEMBERS, text) for text in ("edges", "b1degrees", "b2degrees", "degreedist")),
    Space("two-mode", 7, MEMBERS, "bd(maxout=3) + fixedas(listed)", "01 23"),
    *(
        Space("undirected", 6, TIES, text, "01 35 04 24 13 45 25")
        for text in (
            "degrees",
            "degreedist",
            "edges + fixedas(listed)",
            "bd(maxout=3) + edges + Dyads(fix=~nodematch('g'))",
            "bd(minout=1) + fixallbut(listed)",
            "blockdiag('half')",
            "blocks('g', levels2=2) + fixedas(listed)",
            "fixallbut(listed)",
            "Dyads(vary=~nodematch('g') + edgecov('listed'))",
        )
    ),
    Space("undirected", 6, "01 02 12 34 45", "bd(minout=c(2, 2, 2, 1, 1, 1), maxout=2)"),
    *(
        Space("directed", 4, ARCS, text, "23 32")
        for text in (
            "edges",
            "odegrees",
            "idegrees",
            "odegreedist",
            "idegreedist",
            "bd(maxout=2)",
            "odegrees + bd(maxin=2)",
            "egocentric('ego', 'out')",
            "blocks('g', levels2=2) + fixedas(listed)",
        )
    ),
]
# Spaces that single toggles and swaps of two ties cannot cross, and others that are too small for a fit.
NARROW = [
    Space("directed", 3, "01 12 20", "degrees"),
    Space("directed", 4, ARCS, "degrees"),
    Space("two-mode", 7, MEMBERS, "degrees"),
    Space("two-mode", 6, "01 23 45", "degrees + fixedas(listed)", "03 25 41"),
    Space("undirected", 6, "12 34", "edges + bd(maxout=1) + fixedas(listed)", "02 03 04 05 13 14 15"),
    Space("directed", 4, "01 12 23 30", "bd(minin=1, maxin=1) + bd(maxout=2)"),
    Space("directed", 4, "01 02 03", "odegreedist"),
    Space("undirected", 5, "01 02 03 04", "degreedist"),
    Space("undirected", 6, TIES, "observed", missing="03 04 14 35"),
    Space(
        "undirected",
        6,
        TIES,
        "Dyads(fix=~nodematch('half'), vary=~nodematch('g') + edgecov('listed'))",
    ),
]


def second_term(space):
    if (space.kind, space.constraints) == ("two-mode", "degreedist"):  # where the shared partners hardly vary
        return "nodefactor('g', levels=3)"
    return {"directed": "mutual", "undirected": "gwesp(0.4, TRUE, type='OTP')"}.get(
        space.kind, "gwdsp(0.4, TRUE, type='OTP')"
    )


@pytest.mark.parametrize("space", SPACES + NARROW, ids=str)
@pytest.mark.parametrize("may_scan", [False, True])
def test_the_sampler_draws_every_network_as_often_as_it_should(space, may_scan):
    terms, eta = ["edgecov('w')", second_term(space), "edges"], np.array([0.15, 0.4, -0.3])
    component = space.model(terms).components[0]
    with TieSampler(component.pieces, 0.0, 0, 1, may_scan=may_scan) as sampler:
        if may_scan and not sampler.scans:
            return
        possible = space.setting.count(terms, space.networks())
        draws = ChainRun(sampler, eta).advance(1000, 400 if space in NARROW[:5:3] else 30)[..., :-1]
    values = draws[..., 0].ravel() + component.statistics[0]  # the random covariate tells the networks apart
    possible = possible[np.argsort(possible[:, 0])]
    drawn = np.searchsorted(possible[:, 0], values - 1e-8)
    np.testing.assert_allclose(possible[drawn], draws.reshape(-1, 3) + component.statistics, atol=1e-8)
    expected = len(drawn) * special.softmax(possible @ eta)
    assert len(possible) > 1 and np.bincount(drawn, minlength=len(possible))[expected > 15].all()
    order = np.lexsort(possible.T)
    bins = np.empty(len(order), int)
    bins[order] = np.unique((np.cumsum(expected[order]) - 1e-6) // 50, return_inverse=True)[1]
    found = np.bincount(bins[drawn], minlength=bins.max() + 1)
    assert stats.chisquare(found, np.bincount(bins, expected)).pvalue > 1e-4


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_the_estimate_and_the_likelihood_are_the_exact_ones(space):
    terms = ["edgecov('w')", second_term(space)]
    possible = space.setting.count(terms, space.networks())
    exact = Exact(possible, space.setting.count(terms, space.y))
    params, bse = exact.mle()
    model = space.model(terms)
    results = model.fit(seed=0, n_jobs=1)
    assert np.abs((results.params - params) / bse).max() < 0.15
    np.testing.assert_allclose(results.bse, bse, rtol=0.15)
    llf = exact.llf(results.params.to_numpy()) + (0 if model.rule is None else np.log(len(possible)))
    assert results.compute_llf(0.03) == pytest.approx(llf, abs=0.12)


@given(st.data())
def test_a_space_counts_lists_and_tests_the_same_dyads(data):
    rng, n = np.random.default_rng(data.draw(st.integers(0, 10**6))), data.draw(st.integers(2, 12))
    kind = data.draw(st.sampled_from(["directed", "undirected", "two-mode"]))
    directed, is_first = kind == "directed", rng.permutation(n) % 2 == 0 if kind == "two-mode" else None
    space = DyadSpace.whole(n, directed, is_first)
    free = ~np.eye(n, dtype=bool) if is_first is None else is_first[:, None] != is_first
    for step in data.draw(st.lists(st.sampled_from(["within", "between", "only", "without"]), max_size=4)):
        codes, cells = rng.integers(2 if step == "within" else 3, size=n), rng.random((n, n)) < 0.6
        cells = cells if directed else cells & cells.T
        if step == "within":
            space, free = space.within(codes), free & (codes[:, None] == codes)
        elif step == "between" and n > 2:
            space, free = space.between(codes, cells[:3, :3]), free & cells[np.ix_(codes, codes)]
        elif step != "between":
            space, free = getattr(space, step)(np.argwhere(cells)), free & (cells == (step == "only"))
    listed = np.argwhere(free if directed else np.triu(free))
    assert space.size == len(listed) and sorted(space.dyads().tolist()) == listed.tolist()
    assert (space.contains(*np.indices((n, n))) == free).all()


@pytest.mark.parametrize("kind", ["directed", "undirected", "two-mode"])
@pytest.mark.parametrize(
    "constraints",
    [None, "blockdiag('half')", "blocks('g', levels2=2) + fixedas(listed)", "fixallbut(listed)"],
)
def test_dyads_in_classes_are_the_dyads_one_by_one(kind, constraints, monkeypatch):
    space = Space(kind, 10, MEMBERS + " 89 67", constraints, "01 23 49 78 27 05 69", missing="09 27 47")
    (component,) = space.model(["edges", "nodematch('g')", "gwdsp(0.4, TRUE)", "absdiff('x')"]).components
    eta = np.array([-1, 0.5, 0.2, 0.1])
    each = DyadTable(component.pieces, 1).likelihood(eta)
    monkeypatch.setattr(dyad_rows, "FEW_NODES", 0)
    together = DyadTable(component.pieces, 1).likelihood(eta)
    assert together.llf == pytest.approx(each.llf)
    np.testing.assert_allclose(together.information, each.information, atol=1e-12)


def test_a_term_that_the_constraints_fix_has_no_estimate_and_no_degree_of_freedom(tmp_path):
    space = Space("undirected", 6, TIES, "degrees")
    small = space.model(["edges", "nodecov('x')", "edgecov('w')"]).fit(seed=0)
    large = space.model(["edgecov('w')", "triangle"]).fit(seed=0)
    small.save(tmp_path / "fit")
    loaded = cmn.load(tmp_path / "fit")
    assert loaded.bse.isna().tolist() == [True, True, False] and loaded.df_model == 1
    assert "fix 'edges', 'nodecov.x'" in str(loaded.summary()) and "relative" in str(loaded.summary())
    assert large.compare_lr_test(loaded)[2] == 1
    assert all((drawn.degree == space.y.sum(1)).all() for drawn in loaded.simulate(5, seed=0))


def test_fits_on_different_sample_spaces_are_not_compared():
    texts = [None, "fixedas(listed)", "fixedas(listed)", "bd(maxout=3)", "edges"]
    spaces = [Space("undirected", 6, TIES, text, ["01", "02"][k % 2]) for k, text in enumerate(texts)]
    spaces += [Space("undirected", 6, TIES, missing=pair) for pair in ("03", "04")]
    fits = [space.model(["edgecov('w')"]).fit(seed=0) for space in spaces]
    for k, fit in enumerate(fits):
        for other in fits[:k]:
            with pytest.raises(ValueError, match="cannot be compared"):
                fit.compare_lr_test(other)


@pytest.mark.parametrize("constraints", ["edges", "bd(maxout=3)"])
def test_the_posterior_under_a_constraint(constraints):
    space, terms = Space("undirected", 6, TIES, constraints), ["edgecov('w')"]
    exact = Exact(space.setting.count(terms, space.networks()), space.setting.count(terms, space.y))
    grid = np.linspace(-4, 4, 161)
    weights = special.softmax(exact.llf(grid[:, None]) - grid**2 / 2)
    sd = np.sqrt(weights @ grid**2 - (weights @ grid) ** 2)
    results = space.model(terms).fit("bayes", seed=0, prior_sd=1)
    assert abs(results.params.item() - weights @ grid) < 0.2 * sd
    assert results.bse.item() == pytest.approx(sd, rel=0.15)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ("bd(maxout=2)", "node 1, 2 is outside"),
        ("bd(maxin=3)", "maxout= and minout= only"),
        ("bd(maxout=c(1, 2))", "one for each"),
        ("bd(most=3)", "It takes 'attribs', 'maxout'"),
        ("odegrees", "for directed"),
        ("b1degrees", "for two-mode"),
        ("degree", "Did you mean 'degrees'"),
        ("hamming", "not supported"),
        ("fixedas(absent=listed)", "is tied"),
        ("fixallbut(free)", "covariates="),
        ("Dyads(fix=~triangle)", "dyad-independent"),
        ("degrees + fixallbut(listed)", "might not reach"),
        ("degreedist + bd(maxout=3)", "might not reach"),
    ],
)
def test_constraints_that_cannot_be_met_are_named(constraints, message):
    with pytest.raises(ValueError, match=message):
        Space("undirected", 6, TIES, constraints).model(["edges"])


def test_methods_that_do_not_apply_are_refused():
    with pytest.raises(ValueError, match="method='mle'"):
        Space("undirected", 6, TIES, "edges").model(["triangle"]).fit("mple")
    with pytest.raises(ValueError, match="No other network"):
        Space("undirected", 4, "01 02 03", "degrees").model(["edgecov('w')"]).fit(seed=0)
    with pytest.raises(ValueError, match="No observed dyad"):
        Space("undirected", 6, TIES, "observed", missing="03").model(["edges"]).fit()
    with pytest.raises(ValueError, match="are unknown"):
        Space("undirected", 6, TIES, "edges", missing="03").model(["triangle"])


def test_a_clique_that_chains_from_the_data_do_not_find_is_degeneracy():
    graph = nx.gnm_random_graph(60, 60, seed=0)
    graph.add_edges_from(pair for k in range(0, 60, 3) for pair in [(k, k + 1), (k + 1, k + 2), (k, k + 2)])
    with pytest.raises(cmn.DegeneracyError, match="unlike the observed one stay"):
        cmn.ERGM("triangle", graph, constraints="edges").fit(seed=0, mc_error=0.1)


def test_pairs_for_constraints_may_be_a_table_a_network_or_a_matrix():
    network = Space("undirected", 6, TIES).network()
    free = pairs("10 35 04 45 25")
    for given_as in (free, cmn.Network(free), cmn.Network(free, range(6)).adjacency.toarray()):
        model = cmn.ERGM("edges", network, constraints="~fixallbut(free)", covariates={"free": given_as})
        assert model.fit().params.item() == pytest.approx(np.log(2 / 3))


def reference_model(folder, case):
    def read(name):
        return pd.read_csv(folder / "networks" / name)

    name = case["network"]
    network = cmn.Network(
        read(f"{name}.edges.csv"),
        read(f"{name}.nodes.csv"),
        case["directed"],
        bipartite=case.get("bipartite"),
        missing=read(f"{name}.missing.csv") if case.get("missing") else None,
    )
    covariates = {"free": read(case["free"])} if "free" in case else None
    return cmn.ERGM(case["formula"], network, constraints=case.get("constraints"), covariates=covariates)


@pytest.mark.parametrize("number", range(12))
def test_fits_agree_with_r(reference_data, number):
    cases = json.loads((reference_data / "networks" / "more-reference.json").read_text())
    case = [case for case in cases if case["kind"] == "mle"][number]
    results, wanted = reference_model(reference_data, case).fit(seed=0), case.get("closed_form", case)
    assert np.abs((results.params - wanted["coef"]) / wanted["se"]).max() < (1e-5 if case["exact"] else 0.25)
    np.testing.assert_allclose(results.bse, wanted["se"], rtol=0.2)
    error = np.hypot(wanted.get("llf_mc_error", 0), results.llf_mc_error)
    assert results.llf == pytest.approx(wanted["llf"], abs=4 * error + 1e-5)
    assert results.nobs == case.get("n_dyads", results.nobs)
