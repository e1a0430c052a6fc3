"""Time mixtures, covariates and recommendations, beside lcl-choice and remflow where those do the job.

    pip install lcl-choice remflow
    python benchmarks/mixtures_and_uses.py [SECTION ...]

CHOICEMODELS_NET_DATA must name the folder of reference data.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from measure import measure, print_table
from paper_data import FORMULA, TABLE_1

import choicemodels_net as cmn

DATA = Path(os.environ["CHOICEMODELS_NET_DATA"])
ELECTRICITY = "choice ~ pf + cl + loc + wk + tod + seas"
SEARCH = {"fof": cmn.Mode("chosen ~ 0", where="common > 0"), "any": cmn.Mode("chosen ~ 0")}


def college(kind, spec):
    events = pd.read_csv(DATA / "events/collegemsg.csv.gz")
    nodes = pd.DataFrame(
        {"node": range(1, 1900), "dorm": np.random.default_rng(0).choice(list("abcd"), 1899)}
    )

    def fit(rows):
        return getattr(cmn, kind)(spec, cmn.EventLog(rows, nodes=nodes)).fit().llf

    fit(events.head(1500))
    return lambda: fit(events)


def rows_against(jobs):
    base = next(iter(jobs.values())).seconds
    return [
        [name, f"{job.seconds:.2f}", f"{job.seconds / base:.2f}", f"{job.peak_mb:.0f}"]
        for name, job in jobs.items()
    ]


def modes_and_covariates():
    for label, formula, repeats in (("section 4.1 formula", FORMULA, 2), ("Table 1 formula", TABLE_1, 1)):
        specs = {
            f"conditional logit, {label}": ("ConditionalLogit", formula),
            "de-mixed": ("DemixedLogit", formula),
        }
        extras = ["received(half_life=86400)"]
        if formula == FORMULA:
            specs["local search mixture"] = "MixtureLogit", SEARCH
            extras = [
                "repeat(window=86400)",
                "received(window=86400)",
                "repeat(half_life=86400)",
                *extras,
                "dorm",
            ]
        specs |= {f"with `{term}`": ("ConditionalLogit", f"{formula} + {term}") for term in extras}
        jobs = {name: measure(college, *spec, repeats=repeats) for name, spec in specs.items()}
        print_table(["CollegeMsg, exact", "Seconds", "Over the first row", "Peak MB"], rows_against(jobs))


def our_classes(n_modes, n_starts):
    table = pd.read_csv(DATA / "tables/electricity.csv.gz")
    cmn.MixtureLogit(ELECTRICITY, table.head(3000), "chid", 2, "id", n_starts=1).fit()
    return lambda: cmn.MixtureLogit(ELECTRICITY, table, "chid", n_modes, "id", n_starts=n_starts).fit().llf


def lcl_classes(n_modes):
    import lcl
    import polars

    table = polars.read_csv(DATA / "tables/electricity.csv.gz").with_columns(polars.col("choice") == 1)
    ids = lcl.ChoiceIds(alt="alt", case="chid", panel="id", choice="choice")
    spec = lcl.LCLSpec(ids=ids, utility_formula=ELECTRICITY, classes=n_modes)
    options = lcl.Options(fit=lcl.FitOptions(starts=3))
    return lambda: float(lcl.fit(table, spec, options=options).em_res.unconditional_loglik)


def latent_classes():
    rows = []
    for n_modes in (2, 3):
        peer = measure(lcl_classes, n_modes, repeats=2)
        ours = {
            "default starts": measure(our_classes, n_modes, None),
            "3 starts": measure(our_classes, n_modes, 3),
        }
        rows.append(
            [n_modes, "lcl-choice, 3 starts, first fit", f"{peer.first_seconds:.2f}", f"{peer.value:.2f}"]
        )
        rows.append([n_modes, "lcl-choice, 3 starts, again", f"{peer.seconds:.2f}", f"{peer.value:.2f}"])
        rows += [
            [n_modes, f"ours, {name}", f"{job.seconds:.2f}", f"{job.value:.2f}"] for name, job in ours.items()
        ]
    print_table(["Classes", "Fit", "Seconds", "Log-likelihood"], rows)


def first_messages():
    events = pd.read_csv(DATA / "events/collegemsg.csv.gz").drop_duplicates("time").head(200)
    return events.assign(time=np.arange(1.0, 201))


def our_slice():
    events = first_messages()
    return lambda: (
        cmn.ConditionalLogit("chosen ~ repeat + recip + received", cmn.EventLog(events))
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
    peer, ours = measure(remflow_slice), measure(our_slice, repeats=3)
    print(
        f"200 events: remflow {peer.seconds:.2f} s and {peer.peak_mb:.0f} MB, ours {ours.seconds:.4f} s and "
        f"{ours.peak_mb:.0f} MB, {peer.seconds / ours.seconds:.0f} times sooner; estimates differ by up to "
        f"{np.abs(peer.value - ours.value).max():.1e}."
    )


def top_ten(formula):
    rng, n_nodes, n_events = np.random.default_rng(0), 1_000_000, 5_000_000
    senders = rng.integers(n_nodes, size=n_events)
    near, popular = (
        (senders + rng.integers(-20, 21, n_events)) % n_nodes,
        (n_nodes * rng.random(n_events) ** 2).astype(int),
    )
    events = pd.DataFrame(
        {"sender": senders, "receiver": np.where(rng.random(n_events) < 0.7, near, popular)}
    )
    log = cmn.EventLog(events.assign(time=np.arange(n_events)), nodes=range(n_nodes))
    result = cmn.ConditionalLogit(formula, log.sample(5000, seed=0), sampling=cmn.Stratified(8), seed=0).fit()
    result.recommend(0)
    return lambda: len(result.recommend(np.arange(0, n_nodes, 10)))


def recommendations():
    jobs = {"section 4.1": measure(top_ten, FORMULA), "Table 1": measure(top_ten, TABLE_1)}
    rows = [[name, f"{job.seconds:.1f}", f"{job.peak_mb:.0f}"] for name, job in jobs.items()]
    print_table(["Top 10 for 100,000 senders, by formula", "Seconds", "Peak MB"], rows)


SECTIONS = {
    job.__name__: job for job in (modes_and_covariates, latent_classes, relational_events, recommendations)
}

if __name__ == "__main__":
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()
