import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from network.terms.slow import from_matrix, random_matrix

import choicemodels_net as cmn
from choicemodels_net import ERGM, GERGM, P0, P1, P2, TERGM
from choicemodels_net.base import saving

N = 24
NODES = {"g": np.arange(N) % 3, "x": np.random.default_rng(0).normal(size=N)}
WAVES = [from_matrix(random_matrix(N, 0.3, True, seed), True, **NODES) for seed in range(3)]
ONE = WAVES[0]
W = np.random.default_rng(1).normal(size=(2, N, N))


def ergm(formula, network=ONE, **options):
    return ERGM(formula, network, **options)


@pytest.mark.parametrize(
    ("large", "small", "df"),
    [
        (ergm("edges + nodematch(g, diff=TRUE)"), ergm("edges + nodematch(g)"), 2),
        (ergm("edges + nodemix(g)"), ergm("edges + nodeofactor(g)"), 6),
        (ergm("edges + mutual + nodecov(x)"), ergm("edges + asymmetric"), 1),
        (ergm("edges + nodecov(x)"), ergm("edges + offset(nodecov(x))", offset_coef=[0.3]), 1),
        (
            ergm("edges + nodecov(x)"),
            ergm("nodecov(x)", cmn.Network(ONE.edges, ONE.nodes.reset_index()[::-1], True)),
            1,
        ),
        (P1("1", ONE), ergm("edges + nodecov(x)"), 2 * N - 2),
        (ergm("edges + mutual"), P0(ONE), 1),
        (P2("nodecov(x)", ONE), P2("1", ONE, correlated=False), 2),
        (TERGM("Form(~edges + nodecov(x)) + Persist(~edges)", WAVES), TERGM("edges + stability", WAVES), 1),
    ],
)
def test_nested_models_are_compared(large, small, df):
    statistic, _, found = large.fit().compare_lr_test(small.fit())
    assert found == df and statistic > -1e-6


@pytest.mark.parametrize(
    ("large", "small", "message"),
    [
        (ergm("edges + mutual"), ergm("edges", ONE.with_edges(ONE.target, ONE.source)), "different data"),
        (TERGM("edges + stability", WAVES), TERGM("edges", [WAVES[2], *WAVES[1:]]), "different data"),
        (TERGM("edges + stability", WAVES[:2]), ergm("edges", WAVES[1]), "different data"),
        (ergm("edges + mutual + absdiff(x)"), ergm("edges + nodecov(x)"), "not nested"),
        (ergm("edges + mutual"), ergm("edges + offset(nodecov(x))", offset_coef=[0.3]), "not nested"),
        (
            ergm("edges + edgecov(w)", covariates={"w": W[0]}),
            ergm("edgecov(w)", covariates={"w": W[1]}),
            "not nested",
        ),
        (P1("1", ONE), ergm("edges + absdiff(x)"), "not nested"),
        (P1("1", ONE), P2("1", ONE), "not nested"),
        (P2("1", ONE), P0(ONE), "boundary"),
        (P1("1", ONE), cmn.BlockModel(ONE, 1), "hidden blocks"),
    ],
)
def test_other_models_are_not(large, small, message):
    with pytest.raises(ValueError, match=message):
        large.fit().compare_lr_test(small.fit())


@pytest.mark.filterwarnings("ignore:Separation")  # gwesp is near 0 here, so any decay fits about as well
def test_an_estimated_decay_is_tested_only_against_a_fixed_one():
    curved, fixed, none = (
        ERGM(f"edges{term}", nx.florentine_families_graph()).fit(seed=0, mc_error=0.1)
        for term in (" + gwesp", " + gwesp(0.3, TRUE)", "")
    )
    assert curved.compare_lr_test(fixed)[2] == 1
    with pytest.raises(ValueError, match="fixed=TRUE"):
        curved.compare_lr_test(none)


def confidential():
    edges = ONE.edges.assign(weight=np.random.default_rng(0).normal(size=ONE.n_edges))
    return cmn.Network(edges, ONE.nodes.assign(address="secret street").reset_index(), True, "weight")


@pytest.mark.filterwarnings("ignore:.*weight 0")
@pytest.mark.parametrize("model", [ERGM, TERGM, P1, P2, GERGM, P0, cmn.BlockModel, cmn.Graphon])
def test_a_file_holds_only_what_the_model_uses(model, tmp_path):
    network = confidential()
    if model in (P0, cmn.BlockModel, cmn.Graphon):
        built = model(network)
    else:
        covariates = {"w": WAVES[1], "secret": W[0]}
        built = model(
            "edges + absdiff(x) + edgecov(w)",
            [network] * 2 if model is TERGM else network,
            covariates=covariates,
        )
    results = built.fit("histogram") if model is cmn.Graphon else built.fit()
    results.save(tmp_path / "fit")
    assert b"secret" not in zipfile.ZipFile(tmp_path / "fit").read(saving.DOCUMENT)
    loaded = cmn.load(tmp_path / "fit")
    assert loaded.summary().as_text() == results.summary().as_text() and "address" in network.nodes
    kept = loaded.model.waves[0] if model is TERGM else loaded.model.network
    assert set(kept.nodes) <= {"x"} and (kept.weights is not None) == (model is GERGM)


MIXED_CASE = np.array(["ant", "Bee", "cat"])[NODES["g"]]


def test_positions_of_levels_that_depend_on_case_are_refused():
    network = from_matrix(random_matrix(N, 0.3, False, 0), False, kind=MIXED_CASE)
    for term in ("nodematch(kind, levels=1)", "nodefactor(kind, levels=c(1, 3))", "nodemix(kind, levels2=2)"):
        with pytest.raises(ValueError, match="by name"):
            ERGM(term, network)
    names = ERGM("nodefactor(kind) + nodematch(kind, TRUE, levels=3)", network).statistics.index
    assert list(names) == ["nodefactor.kind.ant", "nodefactor.kind.cat", "nodematch.kind.cat"]
    network.nodes["kind"] = pd.Categorical(MIXED_CASE, ["ant", "Bee", "cat"])
    assert list(ERGM("nodefactor(kind, levels=1)", network).statistics.index) == ["nodefactor.kind.ant"]


def test_a_state_of_format_1_keeps_its_memory_and_its_order_of_levels():
    y = [random_matrix(N, 0.3, False, seed) for seed in range(2)]
    state = {
        "formula": "Cross(~memory() + edgecov(memory) + nodefactor(kind, levels=1))",
        "waves": [from_matrix(one, False, kind=MIXED_CASE) for one in y],
        "covariates": {"memory": np.ones((N, N))},
    }
    statistics = TERGM(**TERGM._migrate(state, 1)).statistics.to_dict()
    assert statistics == {
        "memory": (y[0] * y[1]).sum() / 2,
        "edgecov.memory": y[1].sum() / 2,
        "nodefactor.kind.Bee": y[1][MIXED_CASE == "Bee"].sum(),
    }
