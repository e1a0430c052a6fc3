"""Rate models against closed forms, a slow integral and simulated logs."""

import itertools

import brute
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.integrate import quad_vec

import choicemodels_net as cmn
from choicemodels_net.choice.pairs import engines
from choicemodels_net.choice.sums.block import SplitBlock

N, PERIOD = 4, (0.5, 64)
EVENTS = brute.random_events(1, 24, N, n_times=60).query("sender != receiver").head(19)  # too few for a grid
NODES = pd.DataFrame({"node": [*range(N + 1), 1], "time": [0] * (N + 1) + [21], "x": [0, 1, 2, -1, 0.5, -2]})
NODES = NODES.assign(entry=[0] * N + [12, 0], exit=[99] * N + [45, 99])
LOG = cmn.EventLog(EVENTS, nodes=NODES)
RECORDS = brute.records(EVENTS)


def feature(name, i, j, t, **scope):
    return brute.feature(name, RECORDS, i, j, t, **scope)


def recency(name, i, j, t):
    """No event is nearer than 1 to another, and one that never was is as old as any can get."""
    oldest = PERIOD[1] - min(PERIOD[0], EVENTS["time"].min())
    assert name == "recency_received"
    last = max((e["time"] for e in RECORDS if e["receiver"] == j and e["time"] < t), default=t - oldest)
    return -np.log(max(t - last, 1))


def attribute(node, t):
    return -2 if node == 1 and t > 21 else NODES["x"][node]


CASES = {
    "pair: sender.sent + repeat(window=7) + x": lambda i, j, t: [
        feature("sent", j, i, t),
        feature("repeat", i, j, t, window=7),
        attribute(j, t),
    ],
    "pair: recip(half_life=3) + log_received(half_life=0.2)": lambda i, j, t: [
        feature("recip", i, j, t, half_life=3),
        np.log1p(feature("received", i, j, t, half_life=0.2)),
    ],
    "sender: log_recency_received + I(event.time > 30.25) + np.sin(event.time / 3):x": lambda i, j, t: [
        recency("recency_received", j, i, t),
        t > 30.25,
        np.sin(t / 3) * attribute(i, t),
    ],
}


@pytest.mark.parametrize("case", CASES)
def test_the_likelihood_is_the_integral(case):
    choose, terms = case.split(": ")
    fit = cmn.RateModel(f"chosen ~ {terms}", LOG, choose=choose, period=PERIOD).fit()

    def x(i, j, t):
        return np.array([1, *CASES[case](i, j, t)], float)

    def moments(t):
        present = range(N + (12 <= t < 45))
        at_risk = itertools.permutations(present, 2) if choose == "pair" else ((i, -1) for i in present)
        return sum(np.outer(own, own) * np.exp(own @ fit.params) for own in (x(i, j, t) for i, j in at_risk))

    cuts = np.unique([*PERIOD, 30.25, *range(1, 64)])
    information = sum(quad_vec(moments, *edges, epsrel=1e-8)[0] for edges in itertools.pairwise(cuts))
    observed = sum(x(e["sender"], e["receiver"], e["time"]) for e in RECORDS if e["time"] >= PERIOD[0])
    assert fit.llf == pytest.approx(observed @ fit.params - information[0, 0], abs=1e-5)
    np.testing.assert_allclose(np.linalg.solve(information, observed - information[0]), 0, atol=1e-5)
    np.testing.assert_allclose(fit.cov_params(), np.linalg.inv(information), rtol=1e-4, atol=1e-7)


def test_dates_give_rates_per_second_and_a_baseline_by_the_hour(tmp_path):
    seconds = np.sort(np.random.default_rng(0).uniform(0, 2, 900) ** 2 * 86_400 / 2).round()
    start = pd.Timestamp("2024-03-30", tz="Europe/Berlin")  # the next night lacks an hour
    events = pd.DataFrame({"sender": np.arange(900) % 3, "receiver": 3 + np.arange(900) % 2})
    events["time"] = start + pd.to_timedelta(seconds, unit="s")
    period = start, start + pd.Timedelta(hours=48)
    fit = cmn.RateModel(
        "chosen ~ C(event.time.dt.hour)", cmn.EventLog(events, available="all"), period=period
    ).fit()
    hours = pd.date_range(*period, freq="h", inclusive="left").hour.value_counts()
    rates = np.log(events["time"].dt.hour.value_counts() / hours / 3600 / 6).sort_index()
    np.testing.assert_allclose(fit.params, [rates[0], *(rates[1:] - rates[0])], atol=1e-8)
    assert fit.llnull == pytest.approx(900 * np.log(900 / 48 / 3600 / 6) - 900)
    fit.save(tmp_path / "fit")
    loaded = cmn.load(tmp_path / "fit")
    assert loaded.model.loglike(loaded.params) == pytest.approx(fit.llf)
    assert str(loaded.summary()) == str(fit.summary()) and "per second" in str(fit.summary())


@pytest.mark.parametrize("start", [-20, EVENTS["time"].min()])
def test_a_period_from_before_the_log_gives_recencies_no_unit_of_time(start, tmp_path):
    days = cmn.RateModel(
        "chosen ~ log_recency_recip", cmn.EventLog(EVENTS, available="all"), period=(start, 64)
    ).fit()
    log = cmn.EventLog(EVENTS.assign(time=pd.to_datetime(EVENTS["time"], unit="D")), available="all")
    dates = cmn.RateModel(
        "chosen ~ log_recency_recip", log, period=tuple(pd.to_datetime([start, 64], unit="D"))
    ).fit()
    assert dates.params.iloc[1] == pytest.approx(days.params.iloc[1], abs=1e-5)
    np.testing.assert_allclose(
        dates.predict(log), dates.predict()[log.events.index[log.events["time"] > log.events["time"].min()]]
    )
    dates.save(tmp_path / "fit")
    assert cmn.load(tmp_path / "fit").model.loglike(dates.params) == pytest.approx(dates.llf)


@pytest.mark.parametrize("origin", [None, -7])
def test_never_is_constant_unless_the_log_has_an_origin(origin, tmp_path):
    """Node 4 does nothing, so its rate shows what "never" is."""
    log = cmn.EventLog(EVENTS, nodes=range(5), origin=origin)
    fit = cmn.RateModel("chosen ~ log_recency_sent", log.select(end=40), choose="sender").fit()
    fit.save(tmp_path / "fit")
    first, last = EVENTS["time"].min(), EVENTS.query("time < 40")["time"].max()
    late = pd.concat([EVENTS, EVENTS.head(1).assign(time=100, sender=4)], ignore_index=True)
    ages = 100 - EVENTS.groupby("sender")["time"].max().reindex(range(5))
    ages = ages.fillna(np.inf).clip(upper=last - first) if origin is None else ages.fillna(100 - origin)
    rates = ages ** -fit.params.iloc[1]
    for own in (fit, cmn.load(tmp_path / "fit")):
        assert own.predict(cmn.EventLog(late, nodes=range(5))).iloc[-1] == pytest.approx(
            rates[4] / rates.sum()
        )


def test_the_start_of_the_log_makes_no_trend():
    """Pairs act at a constant rate, and each such event gets a reply after a wait of any order of magnitude."""
    rng, n, end = np.random.default_rng(0), 40, 1000.0
    calls = pd.DataFrame({"sender": rng.integers(n, size=400), "time": rng.uniform(0, end, 400)})
    calls["receiver"] = (calls["sender"] + rng.integers(1, n, 400)) % n
    replies = calls.rename(columns={"sender": "receiver", "receiver": "sender"})
    replies["time"] += np.exp(rng.uniform(np.log(1e-3), np.log(100), 400))
    log = cmn.EventLog(pd.concat([calls, replies.query("time < @end")], ignore_index=True), available="all")
    formula = "chosen ~ log_recency_recip + has_recip"
    fit, longer = (cmn.RateModel(formula, log, period=(start, end)).fit() for start in (0, -50))
    assert fit.waiting_times()["expected"].head(20).sum() < 40
    # Time in which all pairs are strangers says nothing about how the others fade.
    assert longer.params["log_recency_recip"] == pytest.approx(fit.params["log_recency_recip"], abs=1e-5)
    assert (
        abs(fit.params["Intercept"] + fit.params.iloc[1] * -np.log(end) - np.log(400 / end / n / (n - 1)))
        < 0.2
    )


@pytest.mark.parametrize("power", [1, 3])
def test_the_log_of_the_time_gives_a_weibull_baseline(power):
    times = np.random.default_rng(0).random(len(EVENTS)) ** power
    log = cmn.EventLog(EVENTS.assign(time=times), available="all")
    fit = cmn.RateModel("chosen ~ np.log(event.time)", log, period=(0, 1)).fit()
    assert abs(fit.params.iloc[1] - (-1 / np.log(times).mean() - 1)) < 0.02 * fit.bse.iloc[1]


@pytest.mark.parametrize("unit", [None, "s"])
def test_an_attribute_is_needed_only_from_its_node_s_entry(unit):
    def fit(first_rows):
        nodes, events = NODES.assign(time=first_rows), EVENTS
        if unit is not None:
            nodes = nodes.assign(
                **{name: pd.to_datetime(1.7e9 + nodes[name], unit=unit) for name in ("time", "entry", "exit")}
            )
            events = events.assign(time=pd.to_datetime(1.7e9 + events["time"], unit=unit))
        return cmn.RateModel("chosen ~ x + sender.x", cmn.EventLog(events, nodes=nodes)).fit()

    assert fit(np.maximum(NODES["time"], NODES["entry"])).llf == pytest.approx(fit(NODES["time"]).llf)


def test_the_unit_of_time_changes_the_intercept_alone():
    formula = "chosen ~ log_recency_recip + sender.sent(half_life=5)"
    numbers = cmn.RateModel(formula, cmn.EventLog(EVENTS)).fit()
    dates = cmn.RateModel(
        formula, cmn.EventLog(EVENTS.assign(time=pd.to_datetime(1.7e9 + EVENTS["time"], unit="s")))
    ).fit()
    np.testing.assert_allclose(dates.params, numbers.params, atol=1e-5)


def self_exciting(seed, n_events=300, n=5):
    """Simulate by thinning: a pair's rate is exp(-3) (1 + fading replies) ** 0.8, which only falls between events."""
    rng, faded, time, rows = np.random.default_rng(seed), np.zeros((n, n)), 0.0, []

    def rates():
        return (np.exp(-3) * (1 + faded.T) ** 0.8 * (1 - np.eye(n))).ravel()

    while len(rows) < n_events:
        bound = rates().sum()
        wait = rng.exponential(1 / bound)
        time, faded = time + wait, faded * 0.5 ** (wait / 4)
        if (pair := np.searchsorted(rates().cumsum(), rng.uniform(0, bound))) < n * n:
            rows.append((*divmod(pair, n), time))
            faded[divmod(pair, n)] += 1
    return cmn.EventLog(pd.DataFrame(rows, columns=["sender", "receiver", "time"]), available="all")


def test_self_exciting_logs_give_honest_intervals_and_exponential_waits():
    fits = [cmn.RateModel("chosen ~ log_recip(half_life=4)", self_exciting(seed)).fit() for seed in range(80)]
    z = np.array([(fit.params - [-3, 0.8]) / fit.bse for fit in fits])
    assert (np.abs(z.mean(axis=0)) < 3 / np.sqrt(len(z))).all()
    assert (np.abs(z) < 1.96).mean() > 0.89 and np.abs(z.std(axis=0) - 1).max() < 0.25
    waits = pd.concat([fit.waiting_times() for fit in fits[:5]])
    assert stats.kstest(waits["expected"], "expon").pvalue > 0.01
    assert waits["log_density"].sum() == pytest.approx(sum(fit.llf for fit in fits[:5]))
    assert fits[0].evaluate(self_exciting(0))["llf_per_event"] == pytest.approx(fits[0].llf / fits[0].nobs)


def test_where_offsets_and_clusters_equal_a_poisson_regression():
    import statsmodels.api as sm

    events = brute.random_events(3, 150, 6, n_times=100).query("sender != receiver")
    records, times, rows = brute.records(events), np.unique(events["time"]), []
    for (before, time), (i, j) in itertools.product(
        itertools.pairwise(times), itertools.permutations(range(6), 2)
    ):
        repeat, recip = (brute.feature(name, records, i, j, time) for name in ("repeat", "recip"))
        count = sum((e["sender"], e["receiver"], e["time"]) == (i, j, time) for e in records)
        rows += [(count, 1, repeat, np.log(time - before) + 0.1 * recip, i)] * (recip > 0)
    count, *x, offset, sender = np.array(rows).T
    options = {"cov_type": "cluster", "cov_kwds": {"groups": sender, "use_correction": False}}
    right = sm.GLM(count, np.transpose(x), sm.families.Poisson(), offset).fit(tol=1e-12, **options)
    null = sm.GLM(count, x[0], sm.families.Poisson(), offset).fit(tol=1e-12)
    options["cov_kwds"]["groups"] = "sender"
    log = cmn.EventLog(events, available="all")
    fit = cmn.RateModel("chosen ~ repeat", log, where="has_recip", offset="0.1 * recip").fit(**options)
    np.testing.assert_allclose([fit.params, fit.bse], [right.params, right.bse], rtol=1e-6)
    assert fit.llf - fit.llnull == pytest.approx(right.llf - null.llf)


@pytest.mark.parametrize("unit", [None, "D", "ms"])
@pytest.mark.parametrize("period", [None, (0, 60)])
def test_rounded_times_give_a_poisson_regression_on_the_steps(unit, period):
    import statsmodels.api as sm

    events = brute.random_events(2, 130, 3, n_times=60).query("sender != receiver and 0 < time < 60")
    events = pd.concat([events, events.head(1).assign(time=0)])
    records, rows = brute.records(events), []
    days = range(1, events["time"].max() + 1) if period is None else range(60)
    for day, (i, j) in itertools.product(days, itertools.permutations(range(3), 2)):
        count = sum((e["sender"], e["receiver"], e["time"]) == (i, j, day) for e in records)
        faded = brute.feature("repeat", records, i, j, day, half_life=2)
        rows.append((count, 1, faded, brute.feature("recip", records, i, j, day, window=2.5)))
    step = 1 if unit is None else pd.Timedelta(1, unit).total_seconds()
    count, *x = np.array(rows).T
    right = sm.GLM(count, np.transpose(x), sm.families.Poisson(), np.full(len(count), np.log(step))).fit()
    if unit is not None:
        first = pd.Timestamp("2024-01-01").as_unit("ns")
        events = events.assign(time=first + pd.to_timedelta(events["time"], unit=unit))
        period = period and tuple(first + pd.Timedelta(edge, unit) for edge in period)
    formula = f"chosen ~ repeat(half_life={2 * step}) + recip(window={2.5 * step})"
    fit = cmn.RateModel(formula, cmn.EventLog(events, available="all"), period=period).fit()
    np.testing.assert_allclose([fit.params, fit.bse], [right.params, right.bse], rtol=1e-4)
    assert "Times are rounded" in str(fit.summary())


def test_noise_on_dates_shows_no_effect_of_what_fades():
    rng = np.random.default_rng(0)
    senders, days = rng.integers(10, size=3000), pd.date_range("2023-01-01", periods=365, tz="Europe/Berlin")
    events = pd.DataFrame(
        {"sender": senders, "receiver": (senders + 1) % 10, "time": days[rng.integers(365, size=3000)]}
    )
    for term in ("log_recency_sent", "sent(half_life='7D')"):  # as exact times, they have z near -10 and -7
        fit = cmn.RateModel(f"chosen ~ {term}", cmn.EventLog(events), choose="sender").fit()
        assert abs(fit.tvalues.iloc[1]) < 3


def test_many_senders_need_no_rows(monkeypatch):
    log = cmn.EventLog(brute.random_events(0, 400, 300, n_times=5000), available="all")

    def make():
        return cmn.RateModel("chosen ~ log_recency_sent + log_received(half_life=200)", log, choose="sender")

    right = make().fit()
    monkeypatch.setattr(engines, "FEW_ROWS", 1)
    monkeypatch.setattr(engines.SumEngine, "cost", lambda self, choices: 0)
    fit = make().fit()
    assert isinstance(fit.model.bound.batches.batch(0).blocks[0].sums, SplitBlock)
    np.testing.assert_allclose([fit.params, fit.bse], [right.params, right.bse], rtol=1e-6)


def test_a_term_that_jumps_between_events_gets_a_finer_rule():
    log = self_exciting(0)
    fit = cmn.RateModel("chosen ~ I(1 * (recency_recip > 0.5))", log, period=(3, 150)).fit()
    right = cmn.RateModel("chosen ~ has_recip(window=2)", log, period=(3, 150)).fit()
    assert fit.model.bound.spec.effort > 1
    assert (np.abs(fit.params.to_numpy() - right.params) < 0.05 * right.bse).all()


@pytest.mark.parametrize(
    ("formula", "log", "options", "message"),
    [
        ("chosen ~ repeat:event.amount", LOG, {}, "between events"),
        ("chosen ~ 0 + repeat", LOG, {}, "always has an intercept"),
        ("chosen ~ repeat", LOG.sample(9, seed=0), {}, "is a sample"),
        ("chosen ~ repeat", LOG.select(start=30), {"period": PERIOD}, "not selected"),
        ("chosen ~ repeat", LOG.select(30, where="sender > 0"), {"period": PERIOD}, "not selected"),
        ("chosen ~ repeat", LOG.select(where="sender > 0").head(9), {"period": PERIOD}, "not selected"),
        (
            "chosen ~ x",
            cmn.EventLog(EVENTS, nodes=NODES[["node", "time", "x"]]),
            {"period": (-5, 64)},
            "'x' is missing",
        ),
        ("chosen ~ log_recency_recip", cmn.EventLog(EVENTS, origin=30), {}, "up to the log's origin"),
        ("chosen ~ repeat", LOG, {"period": (9, 9)}, "some length"),
        ("chosen ~ repeat", LOG, {"choose": "receiver"}, "choose='pair'"),
        ("chosen ~ sent", LOG, {"choose": "sender", "sampling": "adaptive"}, "'auto' or 'exact'"),
        ("chosen ~ repeat + I(0 * repeat + 2)", LOG, {}, "collinear"),
    ],
)
def test_refusals(formula, log, options, message):
    with pytest.raises(ValueError, match=message):
        cmn.RateModel(formula, log, **options).fit()
