"""Marginal effects, elasticities, the test of IIA, and clusters in two ways."""

import functools

import numpy as np
import pandas as pd
import pytest
from family_cases import choose, long_table, random_rows, reference, saved
from numpy.testing import assert_allclose
from scipy.special import softmax

import choicemodels_net as cmn

TRAVEL = cmn.datasets.travel_mode()
FORMULA = "choice ~ np.log(gc) + ttme + ttme:hinc + zscore(invt) + C(mode)"
MODELS = {
    "logit": lambda: cmn.ConditionalLogit(FORMULA, TRAVEL, "individual", weights="psize"),
    "nested": lambda: cmn.NestedLogit(FORMULA, TRAVEL, "individual", nests="mode == 'air'"),
    "mixed": lambda: cmn.MixedLogit(FORMULA, TRAVEL, "individual", random={"ttme": "normal"}),
    "classes": lambda: cmn.MixtureLogit(
        {"one": cmn.Mode("choice ~ np.log(gc) + ttme + zscore(invt)"), "any": cmn.Mode("choice ~ 0")},
        TRAVEL,
        "individual",
    ),
}


@functools.cache
def fit_of(family):
    return MODELS[family]().fit()


@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize("variable", ["gc", "ttme", "invt"])
def test_effects_are_differences_of_predict(family, variable):
    fit = fit_of(family)
    weights = TRAVEL["psize"] if family == "logit" else 0 * TRAVEL["psize"] + 1

    def shares(change):
        p = fit.predict(TRAVEL.assign(**{variable: TRAVEL[variable] + change * (TRAVEL["mode"] == "bus")}))
        return (p * weights).groupby(TRAVEL["mode"]).sum() / weights.groupby(TRAVEL["mode"]).sum()

    effects = fit.get_margeff(variables=variable, by="mode").margeff[variable]["bus"]
    assert_allclose(effects, ((shares(1e-4) - shares(-1e-4)) / 2e-4)[effects.index], rtol=1e-5)
    step = 1e-6 * TRAVEL[variable]
    expected = np.log(shares(step) / shares(-step)) / 2e-6
    assert_allclose(
        fit.elasticities(variable, "mode").loc["bus", "elasticity"], expected[effects.index], rtol=1e-5
    )


def test_own_effects_and_their_errors_have_the_closed_form():
    fit, x = cmn.ConditionalLogit("choice ~ gc + ttme", TRAVEL, "individual").fit(), TRAVEL[["gc", "ttme"]]

    def own(params):
        p = softmax((x @ params).to_numpy().reshape(-1, 4), axis=1)
        return (p * (1 - p)).mean() * params[0]

    params = fit.params.to_numpy()
    slope = np.array([own(params + step) - own(params - step) for step in 1e-7 * np.eye(2)]) / 2e-7
    effects = fit.get_margeff()
    assert_allclose(effects.margeff["gc"], [own(params), -own(params) / 3], rtol=1e-6)
    assert_allclose(effects.margeff_se["gc", "own"], np.sqrt(slope @ fit.cov_params() @ slope), rtol=1e-3)
    assert "ttme, cross" in str(effects.summary())


@pytest.mark.parametrize(
    ("formula", "variable", "message"),
    [
        ("gc + I(ttme > 0)", "ttme", "jump|category"),
        ("gc + gc:hinc", "hinc", "chooser"),
        ("gc", "ttme", "variable"),
    ],
)
def test_what_has_no_slope_is_refused(formula, variable, message):
    with pytest.raises(ValueError, match=message):
        cmn.ConditionalLogit(f"choice ~ {formula}", TRAVEL, "individual").fit().get_margeff(
            variables=variable
        )


@pytest.fixture(scope="module")
def messages():
    rng = np.random.default_rng(1)
    senders = rng.integers(0, 9, 120)
    events = pd.DataFrame(
        {
            "sender": senders,
            "receiver": (senders + rng.geometric(0.4, 120).clip(1, 8)) % 9,
            "time": range(120),
        }
    )
    return cmn.EventLog(events, available="all"), long_table(events, range(9))


def test_a_log_has_the_effects_of_its_table(messages):
    formula = "chosen ~ log_repeat + has_repeat + log_received:has_recip"
    of_log, of_table = (
        cmn.ConditionalLogit(formula, messages[0]).fit(),
        cmn.ConditionalLogit(formula, messages[1], "id").fit(),
    )
    for options in ({"variables": "log_received"}, {"variables": "has_repeat", "dummy": True}):
        ours, theirs = (fit.get_margeff(by="log_recip > 0", **options) for fit in (of_log, of_table))
        assert_allclose(ours.summary_frame(), theirs.summary_frame(), rtol=1e-3, atol=1e-8)
    p = of_log.predict()
    assert_allclose(
        of_log.get_margeff().margeff["log_repeat", "own"], (p * (1 - p)).mean() * of_log.params["log_repeat"]
    )
    has = messages[1].query("chosen")["has_repeat"].to_numpy()
    assert_allclose(
        of_log.elasticities("repeat").loc["own", "elasticity"],
        (has * (1 - p)).mean() * of_log.params["log_repeat"],
        rtol=1e-6,
    )
    assert_allclose(of_log.test_iia("log_recip > 0.5"), of_table.test_iia("log_recip > 0.5"), rtol=1e-5)


def test_effects_are_those_of_mlogit(reference_data):
    case, table = reference(reference_data, "canada_effects")
    by_bus = table.query("alt == 'bus' and choice == 1")["chid"]
    table = table[~table["chid"].isin(by_bus)].query("noalt == 4 and alt != 'bus'").eval("time = ivt + ovt")
    fit = cmn.ConditionalLogit(
        "choice ~ C(alt) + cost + freq + C(alt):income + C(alt):time", table, "chid"
    ).fit()
    assert_allclose(
        [fit.llf, fit.null_of_constants("alt")["prsquared"]], [case["llf"], case["mcfadden_r2"]], rtol=1e-6
    )
    for method, name in (("dydx", "cost_dp_dx"), ("eyex", "cost_elasticity")):
        ours = fit.get_margeff("mean", method, by="alt").margeff["cost"].unstack()
        assert_allclose(ours, pd.DataFrame(case[name]).T.loc[ours.index, ours.columns], rtol=1e-4)
    for method, name in (("dydx", "income_dp_dx"), ("dyex", "income_dp_dlogx")):
        ours = fit.get_margeff("mean", method, variables="income", by="alt").margeff["income"]["(all)"]
        assert_allclose(ours, pd.Series(case[name])[ours.index], rtol=1e-4)
    faster = table.assign(time=table["time"] * np.where(table["alt"] == "train", 0.8, 1))
    assert_allclose(fit.surplus_change(faster, "cost").mean(), case["mean_surplus"], rtol=1e-4)
    assert_allclose(
        fit.surplus_change(faster, "cost", mean=True)["surplus_change"], case["mean_surplus"], rtol=1e-4
    )
    assert_allclose(
        -60 * fit.wtp("cost")["wtp"].iloc[-3:],
        pd.Series(case["value_of_time_per_hour"]).sort_index(),
        rtol=1e-4,
    )


@pytest.mark.parametrize("base", ["car", "train"])
def test_iia_is_that_of_mlogit_whatever_the_base(reference_data, base):
    case, table = reference(reference_data, "canada_iia")
    formula = f"choice ~ C(alt, Treatment({base!r})) + cost + freq + ivt + ovt"
    with pytest.warns(UserWarning, match="sandwich=True"):
        test = cmn.ConditionalLogit(formula, table.query("noalt == 4"), "chid").fit().test_iia("train")
    table, formula = table.query("noalt == 4"), formula.replace(repr(base), "'car'")
    others = table[(table["choice"] * (table["alt"] == "train")).groupby(table["chid"]).transform("sum") == 0]
    whole, part = (
        cmn.ConditionalLogit(formula, rows, "chid").fit() for rows in (table, others.query("alt != 'train'"))
    )
    names, peers = part.params.index, list(case["params"].values())
    assert_allclose(part.params, peers, rtol=1e-4)
    # The variance is nearly singular, so the sixth digit at which mlogit stops moves its statistic in the fourth.
    inverse = np.linalg.inv(part.cov_params() - whole.cov_params().loc[names, names])
    ours, theirs = (
        (one - whole.params[names]) @ inverse @ (one - whole.params[names]) for one in (part.params, peers)
    )
    assert_allclose(
        [test["statistic"], test["df"], theirs], [ours, 6, case["hausman_mcfadden"]["chi2"]], rtol=1e-4
    )


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_iia_holds_its_level(cov_type):
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(40):
        rows = random_rows(rng, 400, (4, 5)).assign(alt=lambda rows: rows.index % 4)
        table = choose(rows, softmax((rows["a"] - rows["b"]).to_numpy().reshape(-1, 4), axis=1).ravel(), rng)
        pvalues.append(
            cmn.ConditionalLogit("chosen ~ a + b", table, "id")
            .fit(cov_type=cov_type)
            .test_iia(0, "alt")["pvalue"]
        )
    assert 0.35 < np.mean(pvalues) < 0.65 and np.mean(np.array(pvalues) < 0.05) < 0.16


def test_two_way_clusters_are_those_of_survival(reference_data, tmp_path):
    case, table = reference(reference_data, "electricity_cluster")
    table["task"] = table.groupby("id")["chid"].rank("dense")
    model = cmn.ConditionalLogit("choice ~ pf + cl + loc + wk + tod + seas", table, "chid")
    for groups, name in (
        (["id", "task"], "bse_two_way"),
        (table[["id", "task"]], "bse_two_way"),
        ("id", "bse_cluster_id"),
    ):
        fit = saved(
            model.fit(cov_type="cluster", cov_kwds={"groups": groups, "use_correction": False}), tmp_path
        )
        assert_allclose(fit.bse, list(case[name].values()), rtol=1e-4)


def test_clusters_of_receivers_sum_the_residuals_of_all_candidates(messages, monkeypatch):
    monkeypatch.setattr("choicemodels_net.choice.receiver_scores.OWN_ROWS", 100)
    log, table = messages
    formula = "chosen ~ log_repeat + log_received"
    for kind, options in ((cmn.ConditionalLogit, {}), (cmn.NestedLogit, {"nests": "has_recip"})):
        plain = kind(formula, table, "id", **options).fit()
        family, (_, modes) = plain.fitted.bound.family, plain.fitted.bound.on(None)
        whole = plain.fitted.bound.source.whole_rows(np.arange(120))
        steps, point = 1e-6 * np.eye(len(plain.params)), plain.params.to_numpy()
        slopes = np.empty((len(table), len(point)))
        slopes[whole.origin] = (
            np.transpose(
                [
                    family.log_probabilities(whole, modes, point + step)
                    - family.log_probabilities(whole, modes, point - step)
                    for step in steps
                ]
            )
            / 2e-6
        )
        parts = pd.DataFrame(slopes).mul(table["chosen"] - plain.predict(), axis=0)

        bread = plain.cov_params().to_numpy()

        def sandwich(*columns, parts=parts, bread=bread):
            sums = parts.groupby([table[name] for name in columns]).sum().to_numpy() @ bread
            return sums.T @ sums

        expected = {
            "receiver": sandwich("node"),
            ("sender", "receiver"): sandwich("sender") + sandwich("node") - sandwich("sender", "node"),
        }
        for groups, cov in expected.items():
            fit = kind(formula, log, **options).fit(
                cov_type="cluster", cov_kwds={"groups": groups, "use_correction": False}
            )
            if np.linalg.eigvalsh(cov).min() > 0:
                assert_allclose(fit.cov_params(), cov, rtol=1e-3)
            else:
                assert np.linalg.eigvalsh(fit.cov_params()).min() > 0 and (fit.bse**2 >= np.diag(cov)).all()


def test_two_ways_are_refused_where_the_model_picks_both_ends(messages):
    with pytest.raises(ValueError, match="only in one way"):
        cmn.RateModel("chosen ~ repeat", messages[0]).fit(
            cov_type="cluster", cov_kwds={"groups": ["sender", "receiver"]}
        )


def test_rows_that_are_not_on_offer_count_as_if_they_were_not_there():
    table = TRAVEL.assign(offered=(TRAVEL["choice"] == 1) | (TRAVEL.index % 5 > 0))
    fits = [
        cmn.ConditionalLogit("choice ~ gc + I(ttme > 30.5)", rows, "individual", where=where).fit()
        for rows, where in ((table, "offered"), (table[table["offered"]], None))
    ]
    for by in (None, "mode"):
        marked, dropped = (fit.get_margeff(by=by).summary_frame() for fit in fits)
        assert_allclose(marked, dropped, rtol=1e-3)
        assert list(marked.index.unique("variable")) == ["gc"]


def test_two_way_errors_match_the_spread_under_unseen_popularity():
    rng, n, rows = np.random.default_rng(0), 40, []
    for _ in range(30):
        x, senders = rng.normal(size=n), rng.integers(0, n, 1200)
        utility = 0.5 * x + 0.4 * rng.normal(size=n) + rng.gumbel(size=(1200, n))
        utility[np.arange(1200), senders] = -np.inf
        events = pd.DataFrame({"sender": senders, "receiver": utility.argmax(axis=1), "time": range(1200)})
        model = cmn.ConditionalLogit(
            "chosen ~ x", cmn.EventLog(events, nodes=pd.DataFrame({"node": range(n), "x": x}))
        )
        fit = model.fit(cov_type="cluster", cov_kwds={"groups": ["sender", "receiver"]})
        rows.append([fit.params["x"], fit.bse["x"]])
    estimates, errors = np.transpose(rows)
    assert 0.7 < errors.mean() / estimates.std() < 1.4


def test_sets_have_no_mean_choice():
    fit = cmn.ConditionalLogit(
        "choice ~ gc", TRAVEL.eval("both = individual // 2"), "both", several=True
    ).fit()
    with pytest.raises(ValueError, match="at='overall'"):
        fit.get_margeff(at="mean", by="mode")
