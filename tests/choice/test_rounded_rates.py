"""Rate models on finely rounded times, against the sum over all steps and on noise."""

import brute
import numpy as np
import pandas as pd
import pytest

import choicemodels_net as cmn
from choicemodels_net.choice.rates import rounding
from choicemodels_net.choice.rates.step_rules import step_rules

EVENTS = brute.random_events(0, 90, 4).query("sender != receiver")
EVENTS["time"] = np.cumsum(np.random.default_rng(0).lognormal(1.5, 2.2, len(EVENTS)).clip(0, 900).astype(int))
TIMES = np.quantile(EVENTS["time"], [0.2, 0.5, 0.8]).round()
NODES = pd.DataFrame({"node": [*range(5), 1], "time": [0] * 5 + [TIMES[1]], "x": [0, 1, 2, -1, 0.5, -2]})
NODES = NODES.assign(entry=[0] * 4 + [TIMES[0], 0], exit=[1e5] * 4 + [TIMES[2], 1e5])


@pytest.fixture
def fine(monkeypatch):
    """Take every grid as fine. Calling the result makes every grid coarse, so that all its steps are listed."""

    def set_limit(steps):
        monkeypatch.setattr(rounding, "_FEW_STEPS", steps)
        monkeypatch.setattr(rounding, "_FEW_STEPS_OF_SMALL_LOGS", steps)

    set_limit(0)
    return lambda: set_limit(10**6)


@pytest.mark.parametrize("n_points", [2, 4, 7])
def test_the_rules_sum_powers_of_the_log_of_the_age(n_points):
    ages, sizes = np.array([1, 1, 2.5, 54, 1e4]), np.array([8, 53, 100, 2900, 9])
    places, weights = step_rules(ages, sizes, n_points)
    for age, size, own, weight in zip(ages, sizes, places, weights, strict=True):
        steps = age + np.arange(size)
        for power in range(2 * n_points):
            right, ruled = (np.log(one / age) ** power / one for one in (steps, age + own))
            assert weight @ ruled / (weight @ (1 / (age + own))) == pytest.approx(
                right.sum() / (1 / steps).sum(), rel=1e-5
            )


@pytest.mark.parametrize("period", [None, (0, EVENTS["time"].max() + 40)])
@pytest.mark.parametrize(
    "terms",
    [
        "sender.sent + repeat(window=7) + recip(window=2.5) + x + ps_abba",
        "recip(half_life=2) + log_received(half_life=0.6) + log_repeat(half_life=300)",
        "log_recency_received + recency_recip + log_recency_repeat(window=40) + x",
        "sender.log_recency_sent + I(event.time > 300) + np.sin(event.time / 30):x",
        "log_recency_recip + I(event.time % 7 in (1, 2, 3)) + C(event.time % 2)",
    ],
)
def test_a_fine_grid_gives_the_sum_over_all_steps(terms, period, fine):
    def fit():
        return cmn.RateModel(f"chosen ~ {terms}", cmn.EventLog(EVENTS, nodes=NODES), period=period).fit()

    ruled = fit()
    fine()
    right = fit()
    assert right.model.bound.data.grid.is_coarse and not ruled.model.bound.data.grid.is_coarse
    assert ruled.llf == pytest.approx(right.llf, abs=1e-4)
    np.testing.assert_allclose((ruled.params - right.params) / right.bse, 0, atol=1e-4)
    np.testing.assert_allclose(ruled.bse, right.bse, rtol=1e-4)


@pytest.mark.parametrize("is_coarse", [False, True])
@pytest.mark.parametrize("clock", ["hours", "unix", "s in ns", "ms in ns", "ms in us"])
def test_the_clock_changes_the_intercept_alone(clock, is_coarse, fine):
    if is_coarse:
        fine()

    def fit(times, step):
        terms = f"repeat(window={2 * step}) + recip(half_life={3 * step}) + log_recency_received"
        return cmn.RateModel(f"chosen ~ {terms}", cmn.EventLog(EVENTS.assign(time=times))).fit()

    if clock in ("hours", "unix"):
        step = 1 / 3600 if clock == "hours" else 0.001
        times = EVENTS["time"] * step + (clock == "unix") * 1.7e9
    else:
        unit, _, stored = clock.split()
        step = pd.Timedelta(1, unit).total_seconds()
        times = (pd.Timestamp("2024-01-01") + pd.to_timedelta(EVENTS["time"], unit=unit)).dt.as_unit(stored)
    np.testing.assert_allclose(fit(times, step).params[1:], fit(EVENTS["time"], 1).params[1:], atol=1e-3)


def test_the_end_of_a_period_makes_no_level_of_its_own():
    start, hour = pd.Timestamp("2024-01-01"), pd.Timedelta(hours=1)
    events = EVENTS.assign(time=start + pd.to_timedelta(EVENTS["time"] % 7000 + 1, unit="s"))
    events.loc[events.index[-9:], "time"] = start + hour + pd.to_timedelta(range(9), unit="s")
    log = cmn.EventLog(events, available="all")
    fit = cmn.RateModel("chosen ~ C(event.time.dt.hour)", log, period=(start, start + 2 * hour)).fit()
    counts = events["time"].dt.hour.value_counts()
    assert fit.params.tolist()[1:] == pytest.approx([np.log(counts[1] / counts[0])], abs=1e-3)


@pytest.mark.parametrize("step", [1, 0.001, 1 / 3])
@pytest.mark.parametrize("mean_gap", [3, 300, 3_000])
def test_the_step_is_found_without_ties(step, mean_gap):
    gaps = np.random.default_rng(0).exponential(mean_gap, 5_000)
    times = 1.7e9 + step * np.cumsum(np.ceil(gaps))
    grid = rounding.rounding_grid(times, (times[0], times[-1]), times[1:])
    assert grid.n_steps == np.ceil(gaps[1:]).sum()
    exact = np.cumsum(gaps)
    assert rounding.rounding_grid(exact, (exact[0], exact[-1]), exact[1:]) is None


@pytest.mark.parametrize(("choose", "sampling"), [("sender", "exact"), ("pair", "adaptive")])
def test_noise_on_a_fine_grid_shows_no_effect_of_what_fades(choose, sampling):
    rng = np.random.default_rng(0)
    senders, steps = rng.integers(3, size=10_000), rng.integers(125_000, size=10_000)
    events = pd.DataFrame({"sender": senders, "receiver": (senders + rng.integers(1, 3, 10_000)) % 3})
    log = cmn.EventLog(events.assign(time=steps), available="all")
    fit = cmn.RateModel("chosen ~ sent(half_life=1)", log, choose=choose, sampling=sampling, seed=0).fit()
    assert abs(fit.tvalues.iloc[1]) < 3 and "Times are rounded" in str(fit.summary())


@pytest.mark.parametrize(
    "terms",
    ["log_recency_received + log_repeat(half_life=2)", "has_received(window=2) + x + I(event.time % 90 < 9)"],
)
def test_a_fine_grid_is_simulated_at_the_fitted_rates(terms, fine):
    formula, nodes = f"chosen ~ {terms}", NODES.assign(exit=np.nan)
    fit = cmn.RateModel(formula, cmn.EventLog(EVENTS, nodes=nodes)).fit()
    new = fit.simulate(500, seed=0)
    assert (new.events["time"] % 1 == 0).all() and new.events["time"].tail(500).duplicated().any()
    model = cmn.RateModel(formula, new)
    assert (abs(model.score(fit.params)) < 3.5 * np.sqrt(np.diag(model.information(fit.params)))).all()
    fifths = fit.gof(8, seed=0).table.loc["Events in each fifth of the period"]
    assert 0.5 < fifths["mean"].sum() / fit.nobs < 2
