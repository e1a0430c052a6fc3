"""The mixed logit against plain quadrature, converged fits and known parameters."""

import brute
import numpy as np
import pandas as pd
import pytest
from family_cases import candidates, choose, long_table, random_rows, reference, saved
from scipy import stats
from scipy.special import logsumexp
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import choicemodels_net as cmn

Z = np.linspace(-6, 6, 81)
MASS = stats.norm.pdf(Z) / stats.norm.pdf(Z).sum()
LAWS = {
    "normal": lambda mean, sd, z: mean + sd * z,
    "lognormal": lambda mean, sd, z: np.exp(mean + sd * z),
    "negative lognormal": lambda mean, sd, z: -np.exp(mean + sd * z),
    "uniform": lambda mean, sd, z: stats.uniform(mean - sd, 2 * sd).ppf(stats.norm.cdf(z)),
    "triangular": lambda mean, sd, z: stats.triang(0.5, mean - sd, 2 * sd).ppf(stats.norm.cdf(z)),
}


def log_p(table, utility):
    """Rows by points."""
    starts = np.flatnonzero(np.diff(table["id"], prepend=-1))
    return utility - np.repeat(np.logaddexp.reduceat(utility, starts), np.diff([*starts, len(table)]), axis=0)


def by_person(table, utility, panel="person"):
    """Each person's log-likelihood at each point."""
    chosen = table["chosen"].to_numpy()
    return (
        pd.DataFrame(log_p(table, utility)[chosen]).groupby(table[panel].to_numpy()[chosen]).sum().to_numpy()
    )


def simulated(seed, law="normal", n=600, per_person=6, sd=0.8):
    rng = np.random.default_rng(seed)
    table = random_rows(rng, n, (2, 5), per_person)
    own = LAWS[law](0.5, sd, rng.normal(size=n))[table["person"]]
    return choose(table, np.exp(log_p(table, (own * table["a"] - table["b"] / 2).to_numpy())), rng)


def assert_is_maximum(fit, llf_by_person, weights=1):
    """Compare with numerical derivatives of the plain likelihood. Return its scores and inverse information."""
    best = fit.params.to_numpy()
    scores = approx_fprime(best, llf_by_person, centered=True)
    bread = -np.linalg.inv(approx_hess(best, lambda params: (weights * llf_by_person(params)).sum()))
    assert fit.converged
    assert (abs(bread @ (scores.T * weights).sum(axis=1)) < 0.1 * np.sqrt(bread.diagonal())).all()
    assert fit.llf == pytest.approx((weights * llf_by_person(best)).sum(), abs=0.3 * np.max(weights))
    return scores, bread


@pytest.mark.parametrize("law", LAWS)
def test_each_law_follows_quadrature(law, tmp_path):
    table = simulated(0, law, sd=2 if law in ("uniform", "triangular") else 0.8)
    fit = cmn.MixedLogit("chosen ~ b + a", table, "id", panel="person", random={"a": law}).fit()

    def utility(params):
        return np.outer(table["a"], LAWS[law](*params[1:], Z)) + params[0] * table[["b"]].to_numpy()

    bread = assert_is_maximum(fit, lambda params: logsumexp(by_person(table, utility(params)), 1, MASS))[1]
    np.testing.assert_allclose(fit.bse, np.sqrt(bread.diagonal()), rtol=0.02)
    best, fit = fit.params.to_numpy(), saved(fit, tmp_path)
    values, posterior = LAWS[law](*best[1:], Z), np.exp(by_person(table, utility(best))) * MASS
    np.testing.assert_allclose(fit.predict(), np.exp(log_p(table, utility(best))) @ MASS, atol=2e-3)
    np.testing.assert_allclose(
        fit.individual_params()["a"], posterior @ values / posterior.sum(1), 0.05, 0.05
    )
    logsums = np.logaddexp.reduceat(utility(best), np.flatnonzero(np.diff(table["id"], prepend=-1))) @ MASS
    np.testing.assert_allclose(fit.logsum(), logsums, atol=5e-3)
    assert fit.wtp("b").loc["a", "wtp"] == pytest.approx(-(values @ MASS) / best[0], rel=2e-3)
    moments = [values @ MASS, np.sqrt(np.cov(values, aweights=MASS, ddof=0))]
    np.testing.assert_allclose(fit.random_params().loc["a", ["mean", "sd"]].astype(float), moments, rtol=2e-3)
    assert list(fit.params.index) == ["b", "a", "sd.a"] and "Monte Carlo" in str(fit.summary())


@pytest.mark.parametrize(("cov_type", "panel"), [("HC0", "person"), ("cluster", "person"), ("HC0", None)])
def test_weights_offsets_where_and_robust_errors(cov_type, panel):
    whole = simulated(1, sd=1.5).assign(w=lambda t: 1 + t["person"] % 3, town=lambda t: t["person"] // 4)
    whole["open"] = whole["chosen"] | (whole.index % 7 > 0)
    table, kwds = whole[whole["open"]], {"groups": "town", "use_correction": False}
    options = {"random": {"a": "normal"}, "offset": "-b / 2", "weights": "w", "where": "open", "panel": panel}
    model = cmn.MixedLogit("chosen ~ a", whole.sample(frac=1, random_state=0), "id", **options)
    fit = model.fit(cov_type=cov_type, cov_kwds=kwds if cov_type == "cluster" else None)
    people = table.groupby(panel or "id").first()

    def llf(params):
        utility = np.outer(table["a"], params[0] + params[1] * Z) - table[["b"]].to_numpy() / 2
        return logsumexp(by_person(table, utility, panel or "id"), 1, MASS)

    w = people["w"].to_numpy()
    scores, bread = assert_is_maximum(fit, llf, w)
    sums = pd.DataFrame(scores * w[:, None]).groupby(people["town"].to_numpy()).sum().to_numpy()
    meat = sums.T @ sums if cov_type == "cluster" else (scores.T * w) @ scores
    np.testing.assert_allclose(fit.bse, np.sqrt(np.diag(bread @ meat @ bread)), rtol=0.03)
    assert (fit.predict(whole)[~whole["open"]] == 0).all()


def test_correlated_coefficients_follow_quadrature():
    rng = np.random.default_rng(2)
    table = random_rows(rng, 400, (2, 4), 8)
    own = rng.multivariate_normal([0, -1], [[0.5, 0.4], [0.4, 1]], 50)[table["person"]]
    table = choose(
        table, np.exp(log_p(table, (np.exp(own[:, 0]) * table["a"] + own[:, 1] * table["b"]).to_numpy())), rng
    )
    options = {"random": {"b": "normal", "a": "lognormal"}, "correlated": True, "panel": "person"}
    fit = cmn.MixedLogit("chosen ~ a + b", table, "id", **options).fit()
    (x, y), mass = np.reshape(np.meshgrid(Z[10:-10:3], Z[10:-10:3]), (2, -1)), MASS[10:-10:3]

    def llf(params):
        a, b = np.exp(params[0] + params[2] * x), params[1] + params[3] * x + params[4] * y
        utility = np.outer(table["a"], a) + np.outer(table["b"], b)
        return logsumexp(by_person(table, utility), 1, np.outer(mass, mass).ravel() / mass.sum() ** 2)

    np.testing.assert_allclose(fit.bse, np.sqrt(assert_is_maximum(fit, llf)[1].diagonal()), rtol=0.03)
    assert list(fit.params.index[2:]) == ["chol.a:a", "chol.a:b", "chol.b:b"]


@pytest.mark.parametrize("law", ["normal", "uniform"])
def test_people_with_very_many_choices(law):
    table = simulated(3, law, 4000, 200)
    fit = cmn.MixedLogit("chosen ~ a", table, "id", panel="person", random={"a": law}, offset="-b / 2").fit()
    grid = np.linspace(-3, 4, 351)
    curves = by_person(table, np.outer(table["a"], grid) - table[["b"]].to_numpy() / 2)
    if law == "normal":
        bread = assert_is_maximum(fit, lambda p: logsumexp(curves, 1, 0.02 * stats.norm.pdf(grid, *p)))[1]
    else:
        from scipy.interpolate import CubicSpline

        peaks = curves.max(axis=1)
        spline = CubicSpline(grid, np.exp(curves.T - peaks))
        bread = assert_is_maximum(
            fit, lambda p: peaks + np.log(spline.integrate(p[0] - p[1], p[0] + p[1]) / 2 / p[1])
        )[1]
    np.testing.assert_allclose(fit.bse, np.sqrt(bread.diagonal()), rtol=0.05)


@pytest.mark.parametrize("kind", ["normal", "correlated"])
def test_electricity(reference_data, kind):
    case, table = reference(reference_data, f"electricity_{kind}_converged")
    random = dict.fromkeys(case["sd"], "normal")
    options = {"panel": "id", "random": random, "correlated": kind == "correlated"}
    fit = cmn.MixedLogit("choice ~ " + " + ".join(random), table, "chid", **options).fit()
    assert list(fit.params.index) == list(case["params"])
    assert (abs(fit.params - pd.Series(case["params"])) < 0.2 * fit.bse).all()
    assert fit.llf == pytest.approx(case["llf"], abs=0.3)
    np.testing.assert_allclose(fit.bse, list(case["bse"].values()), rtol=0.08)
    np.testing.assert_allclose(fit.random_params()["sd"], list(case["sd"].values()), rtol=0.02)


def test_willingness_to_pay_under_a_random_price_is_the_mean_ratio():
    table = simulated(0, "negative lognormal")
    options = {"panel": "person", "correlated": True}
    fit = cmn.MixedLogit(
        "chosen ~ a + b", table, "id", random={"a": "negative lognormal", "b": "normal"}, **options
    ).fit()
    (price, mean, first, both, second), (x, y) = fit.params, np.meshgrid(Z, Z)
    ratios = (mean + both * x + second * y) / np.exp(price + first * x)
    assert fit.wtp("a").loc["b", "wtp"] == pytest.approx(MASS @ ratios @ MASS, rel=1e-4)
    with pytest.raises(ValueError, match="no mean"):
        fit.wtp("b")
    with pytest.raises(ValueError, match="coefficient is fixed"):
        fit.surplus_change(table, "a")


def test_posteriors_that_are_funnels(reference_data):
    table = reference(reference_data, "swissmetro_logit")[1].query("available == 1 and id <= 300")
    random = dict.fromkeys(["time", "cost"], "negative lognormal")
    fit = cmn.MixedLogit("choice ~ time + cost + C(alt)", table, "chid", panel="id", random=random).fit()
    (time, cost, sm, train, of_time, of_cost), z = fit.params, np.linspace(-4.5, 4.5, 121)
    table = table.assign(person=table["id"], id=table["chid"], chosen=table["choice"] == 1)
    fixed, mass = table["alt"].map({"car": 0, "sm": sm, "train": train}), stats.norm.pdf(z) * (z[1] - z[0])
    of_costs = fixed.to_numpy()[:, None] - np.outer(table["cost"], np.exp(cost + of_cost * z))
    grid = [
        by_person(table, of_costs - one * table[["time"]].to_numpy()) for one in np.exp(time + of_time * z)
    ]
    assert fit.converged and fit.llf == pytest.approx(np.log(mass @ (np.exp(grid) @ mass)).sum(), abs=0.3)


def test_the_reported_monte_carlo_error_is_that_between_seeds():
    options = {"panel": "person", "random": {"a": "normal", "b": "normal"}}
    table = simulated(4, n=300)
    fits = [cmn.MixedLogit("chosen ~ a + b", table, "id", seed=seed, **options).fit() for seed in range(12)]
    spread, reported = (
        np.std([fit.params["a"] for fit in fits], ddof=1),
        np.mean([fit.mc_error["a"] for fit in fits]),
    )
    assert 0.4 < spread / reported < 2.5
    finer = cmn.MixedLogit("chosen ~ a + b", table, "id", **options).fit(mc_error=0.002)
    assert (finer.mc_error < 0.002 * finer.bse).all() and finer.n_points > fits[0].n_points


def test_coverage():
    options = {"panel": "person", "random": {"a": "normal"}}
    fits = [cmn.MixedLogit("chosen ~ a + b", simulated(seed), "id", **options).fit() for seed in range(40)]
    assert 0.89 < np.mean([abs(fit.params - [0.5, -0.5, 0.8]) < 1.96 * fit.bse for fit in fits]) < 0.995


def test_a_log_equals_its_table_and_each_sender_keeps_her_coefficient(tmp_path):
    rng = np.random.default_rng(5)
    nodes = pd.DataFrame({"node": range(12), "x": np.linspace(-2, 2, 12)})
    p = np.exp(np.outer(rng.normal(size=12), nodes["x"])) * (1 - np.eye(12))
    senders = rng.integers(12, size=200)
    receivers = rng.multinomial(1, (p / p.sum(axis=1, keepdims=True))[senders]).argmax(axis=1)
    events = pd.DataFrame({"sender": senders, "receiver": receivers, "time": range(200)})
    table, formula = long_table(events, range(12)).merge(nodes, how="left"), "chosen ~ x + has_recip"
    options = {"panel": "sender", "random": {"x": "normal"}}
    fit = saved(cmn.MixedLogit(formula, cmn.EventLog(events, nodes=nodes), **options).fit(), tmp_path)
    plain = cmn.MixedLogit(formula, table, "id", **options).fit()
    np.testing.assert_allclose(fit.params, plain.params, rtol=1e-4)
    np.testing.assert_allclose(fit.predict(), plain.predict()[table["chosen"]], atol=1e-3)
    rows = candidates(brute.records(events), 5, 1e9, range(12)).merge(nodes, how="left").assign(id=0)
    mean, recip, sd = fit.params
    utility = np.outer(rows["x"], mean + sd * Z) + recip * rows[["has_recip"]].to_numpy()
    best = np.sort(np.exp(log_p(rows, utility)) @ MASS)[::-1]
    np.testing.assert_allclose(fit.recommend(5, k=4)["probability"], best[:4], atol=1e-3)
    again = cmn.MixedLogit(formula, fit.simulate(600, seed=0), **options).fit()
    assert again.individual_params()["x"].corr(fit.individual_params()["x"]) > 0.8
    assert len(fit.gof(2, seed=0).table)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"random": {"c": "normal"}}, "Unknown random term"),
        ({"random": {"a": "n"}}, "must be 'normal'"),
        ({"random": {"b": "lognormal"}}, "opposite sign"),
        ({"random": {"a": "uniform", "b": "normal"}, "correlated": True}, "can be correlated"),
        ({"random": {"a": "normal"}, "sampling": cmn.Uniform(2)}, "inconsistent estimates of a mixed"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(ValueError, match=words):
        cmn.MixedLogit("chosen ~ a + b", simulated(0), "id", **options).fit()


def test_no_likelihood_ratio_tests_a_spread_of_zero():
    table = simulated(0)
    mixed = cmn.MixedLogit("chosen ~ a + b", table, "id", panel="person", random={"a": "normal"}).fit()
    smaller = cmn.MixedLogit("chosen ~ a", table, "id", panel="person", random={"a": "normal"}).fit()
    assert mixed.compare_lr_test(smaller)[2] == 1
    with pytest.raises(ValueError, match="boundary"):
        mixed.compare_lr_test(cmn.ConditionalLogit("chosen ~ a + b", table, "id").fit())


def test_a_change_of_surplus_depends_on_neither_the_order_nor_the_outcome_of_the_new_rows():
    table = simulated(1, sd=1.5)
    fit = cmn.MixedLogit("chosen ~ a + b", table, "id", random={"a": "normal"}, panel="person").fit()
    dearer = table.assign(b=table["b"] + 0.01).drop(columns="chosen").iloc[::-1]
    np.testing.assert_allclose(fit.surplus_change(dearer, "b"), -0.01, rtol=1e-8)
