"""Event logs and latent classes, fitted by us and by xlogit, lcl-choice and remflow."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import Comparison, measure, measure_peer

SEED_EVENTS, ROWS = 25_000, 24
ELECTRICITY = "choice ~ pf + cl + loc + wk + tod + seas"


def data_folder():
    return Path(os.environ["CHOICEMODELS_NET_DATA"])


def ours_on_table(folder):
    from paper_data import FORMULA

    import choicemodels_net as cmn

    def fit(table):
        return cmn.ConditionalLogit(FORMULA, table, groups="event", offset="offset").fit().params.to_numpy()

    table = pd.read_pickle(folder / "table.pickle")
    fit(table.head(100_000))
    return lambda: fit(table)


def ours_on_events(path):
    from paper_data import FORMULA

    import choicemodels_net as cmn

    def fit(events):
        log = cmn.EventLog(events, available="all").select(start=SEED_EVENTS)
        model = cmn.ConditionalLogit(FORMULA, log, sampling=cmn.Stratified(ROWS // 3), seed=0)
        return model.fit().params.to_numpy()

    events = pd.read_csv(path)
    fit(events.head(SEED_EVENTS + 10_000))
    return lambda: fit(events)


def xlogit(folder):
    from xlogit import MultinomialLogit

    table = pd.read_pickle(folder / "table.pickle")
    terms = list(table.columns.drop(["event", "chosen", "offset"]))
    # xlogit needs sets of one size, so short ones are padded with rows that are not available.
    choice, ids = pd.factorize(table["event"])
    places, n_rows = choice * ROWS + table.groupby("event").cumcount().to_numpy(), len(ids) * ROWS
    x, y, offset, available = np.zeros((n_rows, len(terms))), *np.zeros((3, n_rows))
    x[places], y[places], offset[places], available[places] = (
        table[terms],
        table["chosen"],
        table["offset"],
        1,
    )
    ids, alternatives = np.divmod(np.arange(n_rows), ROWS)
    del table

    def fit():
        model = MultinomialLogit()
        model.fit(x, y, terms, alternatives, ids, avail=available, addit=offset, verbose=0)
        return model.coeff_

    return fit


def write_data(folder):
    from paper_data import FORMULA, TERMS, section_4_1

    import choicemodels_net as cmn

    log = section_4_1(0)
    log._frame.to_csv(folder / "events.csv", index=False)
    table = cmn.ConditionalLogit(FORMULA, log, sampling=cmn.Stratified(ROWS // 3), seed=0).choice_table()
    table[["event", "chosen", "offset", *TERMS]].to_pickle(folder / "table.pickle")


def section_4_1():
    """xlogit can only fit a sample of the alternatives, which it is given. From raw events, we draw the same one."""
    with tempfile.TemporaryDirectory() as name:
        write_data(folder := Path(name))
        peer = {"xlogit": measure_peer(xlogit, folder)}
        yield Comparison("Section 4.1: the 24-row table", measure(ours_on_table, folder, repeats=2), peer)
        ours = measure(ours_on_events, folder / "events.csv", repeats=2)
        yield Comparison("Section 4.1: 24 rows, ours from raw events", ours, peer)


def our_classes(n_modes):
    import choicemodels_net as cmn

    table = pd.read_csv(data_folder() / "tables/electricity.csv.gz")
    cmn.MixtureLogit(ELECTRICITY, table.head(3000), "chid", 2, "id", n_starts=1).fit()
    return lambda: cmn.MixtureLogit(ELECTRICITY, table, "chid", n_modes, "id", seed=0).fit().llf


def lcl_classes(n_modes):
    import lcl
    import polars

    table = polars.read_csv(data_folder() / "tables/electricity.csv.gz").with_columns(
        polars.col("choice") == 1
    )
    ids = lcl.ChoiceIds(alt="alt", case="chid", panel="id", choice="choice")
    spec = lcl.LCLSpec(ids=ids, utility_formula=ELECTRICITY, classes=n_modes)
    options = lcl.Options(fit=lcl.FitOptions(starts=3))
    return lambda: float(lcl.fit(table, spec, options=options).em_res.unconditional_loglik)


def latent_classes():
    """Their difference is that of the log-likelihoods."""
    for n_modes in (2, 3):
        peer = {"lcl-choice, compiled": measure_peer(lcl_classes, n_modes, repeats=3)}
        yield Comparison(f"{n_modes} latent classes", measure(our_classes, n_modes, repeats=3), peer)


def first_messages():
    events = pd.read_csv(data_folder() / "events/collegemsg.csv.gz").drop_duplicates("time").head(200)
    return events.assign(time=np.arange(1.0, 201))


def our_slice():
    import choicemodels_net as cmn

    events = first_messages()
    return lambda: (
        cmn.ConditionalLogit("chosen ~ repeat + recip + received", cmn.EventLog(events, available="all"))
        .fit()
        .params.to_numpy()
    )


def remflow_slice():
    import remflow

    events = first_messages()[["time", "sender", "receiver"]]

    def fit():
        history = remflow.remify(events, model="actor", ordinal=True)
        statistics = remflow.remstats(
            history, receiver_effects="~ inertia() + reciprocity() + indegreeReceiver()"
        )
        return np.asarray(remflow.remstimate(history, statistics).receiver_model.coef)

    return fit


def relational_events():
    yield Comparison(
        "Log: 200 events, 3 terms", measure(our_slice, repeats=3), {"remflow": measure_peer(remflow_slice)}
    )
