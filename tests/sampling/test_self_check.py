"""An adaptive fit agrees with the exact one, also where a few alternatives hide most of the probability."""

import numpy as np
import pandas as pd
import pytest

import choicemodels_net as cmn
from choicemodels_net.choice.data import suspects
from choicemodels_net.choice.data.peaks import Peaks, peaks_of

N_NODES, N_EVENTS = 2_000, 1_500
NUMBER = np.arange(N_NODES)
TEAM = np.random.default_rng(0).permutation(N_NODES) // 4
X = np.random.default_rng(1).normal(size=N_NODES)
BOSS = (NUMBER + np.random.default_rng(2).integers(1, N_NODES, size=N_NODES)) % N_NODES
IDOL = np.random.default_rng(3).choice(np.argsort(X)[-400:], N_NODES)
# With the sign reversed, no value of the sender names a node, so no proposal finds a boss or an idol.
NODES = pd.DataFrame({"node": NUMBER, "number": NUMBER, "x": X, "team": TEAM, "boss": -BOSS, "idol": -IDOL})


def log_by(bonus):
    """Draw each receiver by 0.3 x plus ``bonus(senders)``, which has a row for each event."""
    rng = np.random.default_rng(4)
    senders = rng.integers(N_NODES, size=N_EVENTS)
    utility = 0.3 * X + bonus(senders[:, None]) + rng.gumbel(size=(N_EVENTS, N_NODES))
    utility[np.arange(N_EVENTS), senders] = -np.inf
    events = pd.DataFrame({"sender": senders, "receiver": utility.argmax(axis=1), "time": range(N_EVENTS)})
    return cmn.EventLog(events, nodes=NODES)


def adaptive_and_exact(formula, log, **options):
    return (
        cmn.ConditionalLogit(formula, log, sampling=sampling, seed=0, **options).fit()
        for sampling in ("adaptive", "exact")
    )


@pytest.fixture(scope="module")
def fits_of_bosses():
    log = log_by(lambda senders: 7.0 * (BOSS[senders] == NUMBER))
    return tuple(adaptive_and_exact("chosen ~ x + I(number + sender.boss == 0)", log))


def test_small_teams_are_found_by_sampling():
    log = log_by(lambda senders: 6.0 * (TEAM[senders] == TEAM))
    fit, exact = adaptive_and_exact("chosen ~ x + same(team)", log)
    assert not fit.is_exact
    assert ((fit.params - exact.params) / exact.bse).abs().max(skipna=False) < 0.5


def test_a_favourite_that_no_proposal_knows_makes_the_fit_exact(fits_of_bosses):
    fit, exact = fits_of_bosses
    assert fit.is_exact
    np.testing.assert_allclose(fit.params, exact.params, rtol=1e-6)
    np.testing.assert_allclose(fit.bse, exact.bse, rtol=1e-6)


def test_probability_on_nodes_that_nobody_chose_is_found():
    """No idol is chosen, so the chosen nodes give no sign of what the draws miss."""
    log = log_by(lambda senders: np.where(IDOL[senders] == NUMBER, -np.inf, 0))
    fit, exact = adaptive_and_exact("chosen ~ x", log, offset="7 * (number + sender.idol == 0)")
    assert fit.is_exact
    np.testing.assert_allclose(fit.params, exact.params, rtol=1e-6)


def test_a_fit_that_went_exact_is_exact_after_loading(fits_of_bosses, tmp_path):
    fit, exact = fits_of_bosses
    fit.save(tmp_path / "fit.cmn")
    loaded = cmn.load(tmp_path / "fit.cmn")
    assert loaded.is_exact
    pd.testing.assert_series_equal(loaded.params, fit.params)
    np.testing.assert_allclose(loaded.model.fit().params, exact.params, rtol=1e-6)


def test_the_loaded_model_keeps_the_exact_likelihood(fits_of_bosses, tmp_path):
    fit, exact = fits_of_bosses
    fit.save(tmp_path / "fit.cmn")
    loaded = cmn.load(tmp_path / "fit.cmn")
    assert loaded.model.loglike(exact.params) == pytest.approx(exact.llf, rel=1e-9)


def log_with_outliers():
    """Choices follow `x` alone. Each outlier is for four senders, or for two choices, and nobody chose it."""
    events = log_by(lambda senders: 0).events
    is_odd = np.isin(NUMBER, events["sender"].drop_duplicates().head(4))
    loner = np.setdiff1d(NUMBER[700:], events["receiver"])[0]
    nodes = NODES.assign(
        rival=-np.where(is_odd, loner, NUMBER),
        near=0.5 - np.where(is_odd, loner + 0.499, BOSS + 0.0),
        tall=np.where(loner == NUMBER, 8.0, 0.01 * X),
        short=np.where(is_odd, -8.0, 0.01 * X),
        brief=X,
        time=-1,
    )
    spike = nodes.iloc[[loner, loner]].assign(brief=[60, X[loner]], time=[700, 702])
    ties = pd.merge(pd.Series(NUMBER[is_odd], name="sender"), pd.Series(NUMBER, name="receiver"), how="cross")
    ties = ties.query("sender != receiver").assign(
        value=lambda own: np.where(own["receiver"] == loner, 60, 0.01)
    )
    return cmn.EventLog(events, nodes=pd.concat([nodes, spike]), layers={"trust": ties})


@pytest.mark.parametrize(
    "term",
    [
        "I(x + 60 * (number + sender.rival == 0))",
        "I(x + 0.06 / (number + sender.near))",
        "I(x - tall * sender.short)",
        "I(x + trust)",
        "brief",
    ],
)
def test_a_huge_value_for_a_few_alternatives_is_found(term):
    fit, exact = adaptive_and_exact(f"chosen ~ {term}", log_with_outliers())
    assert abs(fit.params - exact.params).item() < 0.5 * exact.bse.item()
    without = cmn.ConditionalLogit("chosen ~ x", log_by(lambda senders: 0)).fit()
    assert without.params.item() - exact.params.item() > exact.bse.item()  # so the outliers do matter


@pytest.mark.parametrize("model", [cmn.ConditionalLogit, cmn.RateModel])
def test_a_huge_value_for_one_pair_is_found(model):
    rng, n = np.random.default_rng(0), 250
    receivers = rng.choice(n, 30, p=np.exp(X[:n]) / np.exp(X[:n]).sum())
    events = pd.DataFrame({"sender": (receivers + rng.integers(1, n, 30)) % n, "receiver": receivers})
    nodes = NODES[:n].assign(rival=-np.where(NUMBER[:n] == 99, 17, NUMBER[:n]))
    log = cmn.EventLog(events.assign(time=np.sort(rng.random(30))), nodes=nodes)
    formula = "chosen ~ I(x + 60 * (number + sender.rival == 0))"
    fit, exact = (
        model(formula, log, choose="pair", sampling=one, seed=0).fit() for one in ("adaptive", "exact")
    )
    assert ((fit.params - exact.params) / exact.bse).abs().max(skipna=False) < 0.5


def test_a_term_that_cannot_be_checked_in_time_is_refused(monkeypatch):
    monkeypatch.setattr(suspects, "_MOST_PAIRS", 1e5)
    with pytest.raises(ValueError, match="may be huge for a few pairs"):
        cmn.ConditionalLogit(
            "chosen ~ I(x + (number + sender.boss == 0))",
            log_by(lambda senders: 0),
            sampling="adaptive",
            seed=0,
        ).fit()


@pytest.mark.parametrize(
    ("term", "peaks"),
    [
        ("I(x * sender.number + x / (1 + sender.number))", Peaks.AT_EXTREMES),
        ("np.log1p(number * sender.number)", Peaks.AT_EXTREMES),
        ("np.maximum(x + sender.x, 0)", Peaks.AT_EXTREMES),
        ("np.log(absdiff(x) + 1)", Peaks.AMONG_THE_ALIKE),
        ("np.exp(-absdiff(x) / 10)", Peaks.AMONG_THE_ALIKE),
        ("I((x - sender.number) ** 2)", Peaks.AMONG_THE_ALIKE),
        ("I(x * (x > sender.x))", Peaks.AMONG_THE_ALIKE),
        ("bs(np.abs(np.exp(x) - np.exp(sender.x)), df=4)", Peaks.AMONG_THE_ALIKE),
        (
            "np.sqrt(np.sin((x - sender.x) / 9) ** 2"
            " + np.cos(x / 9) * np.cos(sender.x / 9) * np.sin(np.radians(team - sender.team) / 2) ** 2)",
            Peaks.AMONG_THE_ALIKE,
        ),
        ("I(1 / (x + sender.x))", Peaks.ANYWHERE),
        ("I(1 / (absdiff(x) - 0.3))", Peaks.ANYWHERE),
        ("I(1 / (-absdiff(x) + 0.3))", Peaks.ANYWHERE),
        ("np.exp(-np.abs(x - sender.x - 3))", Peaks.ANYWHERE),
        ("I(x + (absdiff(number) == 17))", Peaks.ANYWHERE),
        ("I((number + sender.number) % 100)", Peaks.ANYWHERE),
        ("I(9 * (x > sender.x) * (x < sender.number))", Peaks.ANYWHERE),
    ],
)
def test_the_arithmetic_tells_where_a_term_can_peak(term, peaks):
    events = pd.DataFrame({"sender": NUMBER[:9], "receiver": NUMBER[9:18], "time": NUMBER[:9]})
    bound = cmn.ConditionalLogit(f"chosen ~ {term}", cmn.EventLog(events, nodes=NODES[:18])).bound
    (expression,) = bound.modes.distinct[0].expressions
    assert peaks_of(expression, bound.data.namespace, lambda key: not key.endswith("x")) == peaks
