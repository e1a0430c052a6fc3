"""The board's jobs on choice tables and event logs. Each takes a size and returns what is to be timed."""

from functools import partial
from pathlib import Path

import numpy as np
from board_data import choice_table, events, people, with_text

import choicemodels_net as cmn

COUNTS = "chosen ~ log_received + has_repeat + log_repeat + has_recip + log_common"
RECENCIES = "chosen ~ log_deg + log_recency_received + log_recency_repeat + log_recency_recip + has_repeat"
COVARIATES = "chosen ~ has_repeat + recip(window=86400) + log_repeat(weight='amount') + same(team) + age"
SEARCH = {"near": cmn.Mode("chosen ~ has_repeat", where="local"), "any": cmn.Mode("chosen ~ log_received")}


def on_table(n, fit=None, sampling="auto", **shape):
    table, formula = choice_table(n, **shape)
    return lambda: cmn.ConditionalLogit(formula, table, "choice", sampling=sampling, seed=0).fit(**fit or {})


def on_long_sets(n_rows):
    return on_table(100, n_rows=n_rows, n_terms=3)


def on_shuffled_table(n):
    table, formula = choice_table(n)
    table = table.assign(choice="trip" + table["choice"].astype(str)).sample(frac=1, random_state=0)
    return lambda: cmn.ConditionalLogit(formula, table, "choice").fit()


def on_arrays(n):
    table = choice_table(n)[0]
    arrays = table["chosen"].to_numpy(), table.filter(regex=r"x\d").to_numpy(), table["choice"].to_numpy()
    return lambda: cmn.ConditionalLogit.from_arrays(*arrays).fit()


def latent_classes(n):
    table, formula = choice_table(n, 4, 4, classes=2)
    return lambda: cmn.MixtureLogit(formula, table, "choice", 2, "person").fit()


def demixed_table(n):
    table, formula = choice_table(n)
    modes = {"high": cmn.Mode(formula, "x0 > 0"), "low": cmn.Mode(formula, "x0 <= 0")}
    return lambda: cmn.DemixedLogit(modes, table, "choice").fit()


def predict_table(n):
    table, formula = choice_table(n)
    result = cmn.ConditionalLogit(formula, table, "choice").fit()
    return lambda: result.predict(table)


def repeated(prepare, size, n):
    job = prepare(size)
    return lambda: [job() for _ in range(n)][-1]


def on_log(n, spec=COUNTS, model=cmn.ConditionalLogit, shape=None, log=None, **options):
    frame = events(n, **shape or {})
    return lambda: model(spec, cmn.EventLog(frame, available="all", **log or {}), seed=0, **options).fit()


def with_covariates(n):
    return on_log(n, COVARIATES, log={"nodes": people(n)})


def on_text(n):
    frame = with_text(events(n))
    return lambda: cmn.ConditionalLogit(COUNTS, cmn.EventLog(frame, available="all"), seed=0).fit()


def on_file(kind, n):
    path = Path(f"events{n}.{kind}")
    getattr(events(n), f"to_{kind}")(path, index=False)
    return lambda: cmn.ConditionalLogit(COUNTS, cmn.EventLog.from_files(path, available="all"), seed=0).fit()


def simulated(n):
    params = [0.5, 3, 1, 2, 0.5]
    return lambda: cmn.simulate(COUNTS, params, n_nodes=n // 20, n_events=n, n_seed_events=n // 10, seed=0)


def after_fit(use, n, **options):
    result = on_log(n, **options)()
    return lambda: use(result, n)


def save_and_load(result, n):
    result.save("fit.cmn")
    return cmn.load("fit.cmn")


def describe(n):
    frame = events(n)
    return lambda: cmn.EventLog(frame, available="all").describe()


def on_pairs(n, model="ConditionalLogit", choose="pair", spec=f"{COUNTS} + sender.log_sent"):
    return on_log(n, spec, getattr(cmn, model), choose=choose)


def nested(n):
    table, formula = choice_table(n)
    table["nest"] = np.arange(len(table)) % 10 // 4
    return lambda: cmn.NestedLogit(formula, table, "choice", nests="nest").fit()


def nested_log(n):
    frame = events(n)
    return lambda: cmn.NestedLogit(COUNTS, cmn.EventLog(frame, available="all"), nests="locality").fit()


def mixed(n):
    table, formula = choice_table(n, 4, 4, classes=5)
    random = {"x0": "normal", "x1": "normal"}
    return lambda: cmn.MixedLogit(formula, table, "choice", panel="person", random=random, seed=0).fit()


def several_chosen(n):
    table, formula = choice_table(n)
    return lambda: cmn.ConditionalLogit(formula, table, table["choice"] // 3, several=True).fit()


def ranked(n):
    table, formula = choice_table(n, 5)
    noisy = table["x0"] + np.random.default_rng(0).gumbel(size=len(table))
    table["chosen"] = noisy.groupby(table["choice"]).rank(ascending=False).astype(int)
    return lambda: cmn.ConditionalLogit(formula, table, "choice", ranked=True).fit()


def after_table_fit(use, n):
    result = on_table(n)()
    return lambda: use(result)


CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": "person"}}
TWO_MODE = "chosen ~ log_received + has_repeat + log_four_cycles"

# Each job's name, the unit of its size, its smaller size, and what prepares it.
JOBS = [
    ("Table of 10 rows, 8 terms", "choices", 20_000, on_table),
    ("Table, shuffled, with text ids", "choices", 20_000, on_shuffled_table),
    ("Table, clustered errors", "choices", 20_000, partial(on_table, fit=CLUSTERED)),
    (
        "Table of 50 rows, `Uniform(10)`",
        "choices",
        5_000,
        partial(on_table, sampling=cmn.Uniform(10), n_rows=50),
    ),
    ("Arrays", "choices", 20_000, on_arrays),
    ("Table of 3 rows", "choices", 100_000, partial(on_table, n_rows=3, n_terms=4)),
    ("Table of 100 choices", "rows each", 10_000, on_long_sets),
    ("Table of 200 terms", "choices", 2_000, partial(on_table, n_terms=200)),
    ("Table with 500 levels", "choices", 20_000, partial(on_table, n_rows=5, n_terms=2, levels=500)),
    ("Tables of 200 choices", "fits", 100, partial(repeated, partial(on_table, n_rows=4, n_terms=3), 200)),
    ("Table, two latent classes", "choices", 10_000, latent_classes),
    ("Table, `DemixedLogit`", "choices", 20_000, demixed_table),
    ("Table, `predict`", "choices", 20_000, predict_table),
    ("Log, counts", "events", 30_000, on_log),
    ("Log, text ids and times", "events", 30_000, on_text),
    ("Log, Parquet file", "events", 30_000, partial(on_file, "parquet")),
    ("Log, CSV file", "events", 30_000, partial(on_file, "csv")),
    ("Log, recencies", "events", 30_000, partial(on_log, spec=RECENCIES)),
    ("Log, windows and attributes", "events", 30_000, with_covariates),
    ("Log, one hub with a third of the events", "events", 30_000, partial(on_log, shape={"to_hub": 0.33})),
    ("Log, five timestamps", "events", 30_000, partial(on_log, shape={"n_times": 5})),
    ("Log, two-mode", "events", 10_000, partial(on_log, spec=TWO_MODE, log={"bipartite": True})),
    ("Log, who acts next", "events", 30_000, partial(on_log, spec="chosen ~ log_sent", choose="sender")),
    ("Log, `Uniform(24)`", "events", 30_000, partial(on_log, sampling=cmn.Uniform(24))),
    ("Log, `Stratified(8)`", "events", 30_000, partial(on_log, sampling=cmn.Stratified(8))),
    ("Log, `Importance(24)`", "events", 30_000, partial(on_log, sampling=cmn.Importance(24, "received + 1"))),
    ("Log, `Adaptive()`", "events", 30_000, partial(on_log, sampling=cmn.Adaptive())),
    ("Log, `DemixedLogit`", "events", 30_000, partial(on_log, model=cmn.DemixedLogit)),
    ("Log, `MixtureLogit`", "events", 10_000, partial(on_log, spec=SEARCH, model=cmn.MixtureLogit)),
    ("Logs of 300 events", "fits", 100, partial(repeated, on_log, 300)),
    ("`describe`", "events", 30_000, describe),
    ("`simulate`", "events", 30_000, simulated),
    ("`evaluate`", "events", 30_000, partial(after_fit, lambda result, n: result.evaluate())),
    (
        "`recommend` for all",
        "events",
        30_000,
        partial(after_fit, lambda result, n: result.recommend(np.arange(n // 21))),
    ),
    (
        "`simulate` from a fit",
        "events",
        30_000,
        partial(after_fit, lambda result, n: result.simulate(n, seed=0)),
    ),
    ("`gof`", "events", 5_000, partial(after_fit, lambda result, n: result.gof())),
    ("`stability`", "events", 5_000, partial(after_fit, lambda result, n: result.stability())),
    ("`plot_effect`", "events", 30_000, partial(after_fit, lambda result, n: result.plot_effect("received"))),
    (
        "`choice_table`",
        "events",
        30_000,
        partial(after_fit, lambda result, n: result.model.choice_table(), sampling=cmn.Stratified(8)),
    ),
    ("`save` and `load`", "events", 30_000, partial(after_fit, save_and_load)),
    ("Log, which pair acts next", "events", 2_000, on_pairs),
    ("Log, `RateModel` of pairs", "events", 2_000, partial(on_pairs, model="RateModel")),
    (
        "Log, `RateModel` of senders",
        "events",
        30_000,
        partial(on_pairs, model="RateModel", choose="sender", spec="chosen ~ log_sent + log_received"),
    ),
    ("Log, `NestedLogit`", "events", 10_000, nested_log),
    ("Table, `NestedLogit`", "choices", 20_000, nested),
    ("Table, `MixedLogit`", "choices", 2_000, mixed),
    ("Table, three chosen of 30", "chosen rows", 20_000, several_chosen),
    ("Table, rankings of 5", "choices", 20_000, ranked),
    (
        "Table, `get_margeff` of one term",
        "choices",
        2_000,
        partial(after_table_fit, lambda result: result.get_margeff(variables="x0")),
    ),
    ("Table, `wtp`", "choices", 20_000, partial(after_table_fit, lambda result: result.wtp("x0"))),
    ("Table, `logsum`", "choices", 20_000, partial(after_table_fit, lambda result: result.logsum())),
]
