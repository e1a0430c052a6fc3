"""The shortcuts that only large logs take give the answers of the plain ways."""

import brute
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import choicemodels_net as cmn
from choicemodels_net.choice import identification
from choicemodels_net.choice.data import source
from choicemodels_net.events import index_kernels, path_kernels, stream
from choicemodels_net.sampling import adaptive, locality, proposals, walks

FORMULA = "chosen ~ log_received + has_repeat + log_recip + has_two_paths"
LOG = cmn.EventLog(brute.random_events(7, 12_000, 300), available="all")


@given(st.lists(st.integers(0, 40), max_size=200), st.lists(st.integers(-1, 41), max_size=150))
def test_searches_agree_with_numpy(values, wanted):
    values, wanted = np.sort(np.array(values, np.int32)), np.array(wanted, np.int32)
    expected = np.searchsorted(values, wanted)
    counts, last = np.empty((2, len(wanted)), np.int32)
    index_kernels.count_less(values, wanted, counts)
    np.testing.assert_array_equal(counts, expected)
    ptr, keys = np.array([0, len(values)], np.int32), np.zeros(len(wanted), np.int32)
    index_kernels.search(ptr, values, keys, np.arange(len(wanted) + 1), wanted, counts, last)
    np.testing.assert_array_equal(counts, expected)


@pytest.mark.parametrize("window", [None, 90])
def test_paths_and_strata_among_very_many_nodes(window, monkeypatch):
    """The active nodes share their low bits, which is all that the sieve of candidates looks at."""
    monkeypatch.setattr(locality, "HUB_DEGREE", 9)
    events = brute.random_events(3, 150, 20)
    for end in ("sender", "receiver"):
        events[end] = events[end] % 10 * path_kernels.SIEVE + events[end] // 10
    log = cmn.EventLog(events, nodes=range(10 * path_kernels.SIEVE))
    terms = {f"{name}(window={window})": name for name in ("two_paths", "common")}
    formula = "chosen ~ " + " + ".join(terms)
    table = cmn.ConditionalLogit(formula, log, sampling=cmn.Stratified(3), seed=0).choice_table()
    records = brute.records(events)
    for row in table.to_dict("records"):
        facts = records, row["sender"], row["alternative"], events["time"][row["event"]]
        assert row["stratum"] == brute.feature("locality", *facts)
        assert [row[term] for term in terms] == [
            brute.feature(name, *facts, window) for name in terms.values()
        ]
    assert (table[list(terms)] > 1).any().all()


@pytest.mark.parametrize("kind", [cmn.ConditionalLogit, cmn.DemixedLogit])
def test_a_rehearsal_changes_only_the_start(kind, monkeypatch):
    plain = kind(FORMULA, LOG, sampling="exact").fit()
    monkeypatch.setattr(source, "PILOT_FROM", 0)
    monkeypatch.setattr(source, "PILOT_ROWS", 1)
    monkeypatch.setattr(identification, "REHEARSE_FROM", 20)
    moves, rehearse = [], identification._rehearse

    def recorded(bound, store, small, guess, free):
        better = rehearse(bound, store, small, guess, free)
        moves.append(np.abs(better - guess).max())
        return better

    monkeypatch.setattr(identification, "_rehearse", recorded)
    fit = kind(FORMULA, LOG, sampling="exact").fit()
    assert moves[0] > 0
    assert (np.abs(fit.params - plain.params) < 1e-3 * plain.bse).all()
    pd.testing.assert_series_equal(fit.bse, plain.bse, rtol=1e-3)


def test_few_draws_do_not_understate_the_information():
    """A last step from a distant pilot is only as good as the information that it divides by."""
    exact = cmn.ConditionalLogit(FORMULA, LOG, sampling="exact")
    params = exact.fit().params
    few = cmn.ConditionalLogit(FORMULA, LOG, sampling=cmn.Adaptive(16), seed=0)
    np.testing.assert_allclose(
        np.diag(few.information(params)), np.diag(exact.information(params)), rtol=0.015
    )


def test_proposals_for_hubs_keep_the_exact_target(monkeypatch):
    monkeypatch.setattr(adaptive, "HUB_EVENTS", 1000)
    events = brute.random_events(5, 7_000, 400)
    events.loc[::3, "sender"], events.loc[1::3, "receiver"] = 0, 0
    log = cmn.EventLog(events, available="all").select(start=8_000)
    formula = "chosen ~ log_recency_repeat + log_recency_recip + has_repeat"
    model = cmn.ConditionalLogit(formula, log, sampling="adaptive", seed=0)
    exact = cmn.ConditionalLogit(formula, log, sampling="exact").fit()
    assert (np.abs(model.fit().params - exact.params) < 0.5 * exact.bse).all()
    (sampler,) = model.bound.source._walks[0][0].samplers
    assert sum(isinstance(proposal, proposals.HubRecent) for proposal in sampler.proposals) == 4


@given(st.integers(0, 1000), st.integers(1, 60))
def test_a_senders_ties_are_found(seed, n_nodes):
    rng = np.random.default_rng(seed)
    lists = [rng.permutation(n_nodes)[: rng.integers(n_nodes + 1)] for _ in range(n_nodes)]
    ptr = np.cumsum([0, *map(len, lists)], dtype=np.int32)
    ties = stream.TieLists(ptr, np.concatenate(lists, dtype=np.int32), None, None)
    senders, everyone = rng.integers(n_nodes, size=20, dtype=np.int32), np.arange(n_nodes, dtype=np.int32)
    found = ties.find(senders, np.arange(21) * n_nodes, np.tile(everyone, 20)).reshape(20, n_nodes)
    for sender, entries in zip(senders, found, strict=True):
        expected = np.full(n_nodes, -1)
        expected[lists[sender]] = np.arange(ptr[sender], ptr[sender + 1])
        np.testing.assert_array_equal(entries, expected)


@given(st.integers(0, 1000), st.sampled_from([4, 12, 80]), st.sampled_from([0, 100]))
def test_modes_are_found_as_whole_choice_sets_show_them(seed, n_nodes, few_nodes):
    rng = np.random.default_rng(seed)
    events = brute.random_events(seed, 60, n_nodes)
    last_seen = events.melt("time", ["sender", "receiver"]).groupby("value")["time"].max()
    nodes = pd.DataFrame({"node": last_seen.index, "exit": last_seen.to_numpy() + 1})
    log = cmn.EventLog(events, nodes=nodes, bipartite=False)
    wheres = [f"locality == {name!r}" for name in ("friend", "fof", "rest")]
    modes = {f"m{number}": cmn.Mode("chosen ~ deg", where=where) for number, where in enumerate(wheres)}
    bound = cmn.DemixedLogit(modes, log, sampling="exact").bound
    requests, choices = [mode.request(exact=True) for mode in bound.modes.distinct], bound.data.choices
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(walks, "_FEW_NODES", few_nodes)
        members, offered = walks.ModeFinder(bound.data.namespace, requests).find(choices, rng)
    for mode, (rows, offers) in enumerate(bound.source.rows(np.arange(len(choices)))):
        np.testing.assert_array_equal(np.flatnonzero(members[mode]), rows.members)
        np.testing.assert_array_equal(offered[mode], offers)
