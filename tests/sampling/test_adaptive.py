"""Adaptive sampling aims at the exact estimate, also where the model is wrong."""

import brute
import numpy as np
import pandas as pd
import pytest

import choicemodels_net as cmn
from choicemodels_net.choice.data import log_source

EVENTS = brute.random_events(7, 4000, 500)
NODES = pd.DataFrame({"node": range(520), "rank": np.arange(520) % 7, "entry": [0] * 500 + [4000] * 20})
LIKING = brute.random_events(8, 1500, 500).drop_duplicates(["sender", "receiver", "time"])
LIKING = pd.concat([LIKING, EVENTS.iloc[::9].assign(time=-1).drop_duplicates(["sender", "receiver"])])
LAYERS = {"liking": LIKING[["sender", "receiver", "time"]].assign(value=LIKING["amount"].to_numpy() % 3)}
LOG = cmn.EventLog(EVENTS, nodes=NODES, layers=LAYERS)
MODES = {
    "known": cmn.Mode("chosen ~ log_repeat + log_deg", where="has_repeat"),
    "other": cmn.Mode("chosen ~ log_received + has_recip", where="not has_repeat"),
}
CASES = {
    "counts": (cmn.ConditionalLogit, "chosen ~ log_received + has_repeat + log_recip + has_two_paths", {}),
    "recencies": (cmn.ConditionalLogit, "chosen ~ log_deg + log_recency_sent + log_recency_recip", {}),
    "covariates": (
        cmn.ConditionalLogit,
        "chosen ~ rank + liking + common(window=900) + cycles(layer='liking')",
        {},
    ),
    "senders": (cmn.ConditionalLogit, "chosen ~ log_sent + log_recency_received", {"choose": "sender"}),
    "local and rest": (cmn.DemixedLogit, "chosen ~ log_received + has_repeat + log_common", {}),
    "any modes": (cmn.DemixedLogit, MODES, {}),
}


@pytest.mark.parametrize("case", CASES)
def test_estimates_are_the_exact_ones_up_to_the_stated_noise(case):
    kind, spec, options = CASES[case]
    exact = kind(spec, LOG, sampling="exact", **options).fit()
    fits = [kind(spec, LOG, sampling="adaptive", seed=seed, **options).fit() for seed in range(3)]
    for fit in fits:
        assert (np.abs(fit.params - exact.params) < 0.5 * exact.bse).all()
        np.testing.assert_allclose(np.sqrt(fit.bse**2 - fit.sampling_error**2), exact.bse, rtol=0.03)
        assert "sampling error is at most" in str(fit.summary())
        if kind is cmn.DemixedLogit:
            np.testing.assert_allclose(fit.shares, exact.shares, rtol=1e-4)


def test_the_stated_noise_is_the_spread_over_seeds_and_there_is_no_bias():
    formula = CASES["counts"][1]
    exact = cmn.ConditionalLogit(formula, LOG, sampling="exact").fit()
    fits = [
        cmn.ConditionalLogit(formula, LOG, sampling=cmn.Adaptive(25), seed=seed).fit() for seed in range(16)
    ]
    errors = np.array([(fit.params - exact.params) / fit.sampling_error for fit in fits])
    assert (np.abs(errors.mean(axis=0)) < 4 / np.sqrt(16)).all()
    assert 0.7 < errors.std() < 1.3


def test_the_size_is_about_what_was_asked():
    table = cmn.ConditionalLogit(CASES["counts"][1], LOG, sampling=cmn.Adaptive(30), seed=0).choice_table()
    assert 24 < len(table) / len(LOG) < 36
    assert not table.duplicated(["event", "alternative"]).any()
    assert (table["sender"] != table["alternative"]).all()


def test_auto_is_adaptive_only_beyond_its_cost(monkeypatch):
    formula = CASES["recencies"][1]
    assert cmn.DemixedLogit(formula, LOG).fit().sampling == "exact"
    monkeypatch.setattr(log_source, "EXACT_UP_TO", 1e5)
    monkeypatch.setattr(log_source, "ADAPTIVE_COST", 10)
    assert "adaptive" in cmn.DemixedLogit(formula, LOG, seed=0).fit().sampling
    assert cmn.ConditionalLogit("chosen ~ has_deg", LOG, seed=0).fit().is_exact


def test_a_failed_check_gets_more_draws_before_a_dear_exact_fit():
    modes = cmn.ConditionalLogit(CASES["counts"][1], LOG).bound.modes
    usual = log_source.EXACT_UP_TO

    def is_exact(effort, cost):
        (mode,) = log_source.decide(modes, effort, usual, np.inf, lambda _: cost).distinct
        return not mode.sampling.is_sample

    assert [is_exact(effort, 2 * usual) for effort in (1, 4, 16)] == [False, False, True]
    assert [is_exact(effort, 100 * usual) for effort in (1, 4, 16, 64)] == [False, False, False, True]
