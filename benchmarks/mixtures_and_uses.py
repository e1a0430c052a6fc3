"""Time mixtures, covariates and recommendations, which no peer offers.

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


SECTIONS = {job.__name__: job for job in (modes_and_covariates, recommendations)}

if __name__ == "__main__":
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()
