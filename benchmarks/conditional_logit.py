"""Time the conditional logit beside xlogit and statsmodels, on the data of the paper's section 4.1.

    python benchmarks/conditional_logit.py

MathOverflow is timed too if CHOICEMODELS_NET_DATA names a folder that has it.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from measure import measure, print_table

SEED_EVENTS, ROWS, SLICE = 25_000, 24, 1_500
FIRST_FIT = """
import numpy as np, pandas as pd, choicemodels_net as cmn
pairs = np.random.default_rng(0).integers(50, size=(1000, 2))
log = cmn.EventLog(pd.DataFrame(pairs, columns=["sender", "receiver"]).assign(time=range(1000)))
print(cmn.ConditionalLogit("chosen ~ log_deg + recip + log_two_paths", log).fit().summary())
"""


def read_table(folder, n_choices):
    table = pd.read_pickle(folder / "table.pickle")
    return table if n_choices is None else table[table["event"] < SEED_EVENTS + n_choices]


def ours_on_table(folder, n_choices=None):
    from paper_data import FORMULA

    import choicemodels_net as cmn

    def fit(table):
        return cmn.ConditionalLogit(FORMULA, table, groups="event", offset="offset").fit().params.to_numpy()

    table = read_table(folder, n_choices)
    fit(table.head(100_000))
    return lambda: fit(table)


def ours_on_events(path, stratified=False, demixed=False, start=None):
    from paper_data import FORMULA

    import choicemodels_net as cmn

    def fit(events, start):
        model = cmn.DemixedLogit if demixed else cmn.ConditionalLogit
        sampling = cmn.Stratified(ROWS // 3) if stratified else "auto"
        result = model(FORMULA, cmn.EventLog(events).select(start=start), sampling=sampling, seed=0).fit()
        return result.params.to_numpy(), result.sampling

    events = pd.read_csv(path)
    fit(events.head(SEED_EVENTS + 10_000), start)
    return lambda: fit(events, start)


def simulation():
    from paper_data import section_4_1

    section_4_1(0, 100)
    return lambda: len(section_4_1(0))


def xlogit(folder):
    from xlogit import MultinomialLogit

    table = read_table(folder, None)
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


def statsmodels(folder):
    from statsmodels.discrete.conditional_models import ConditionalLogit

    table = read_table(folder, SLICE)
    x = table.drop(columns=["event", "chosen", "offset"])
    options = {"groups": table["event"], "offset": table["offset"].to_numpy()}
    return lambda: (
        ConditionalLogit(table["chosen"].astype(int), x, **options).fit(gtol=1e-4, maxiter=500).params
    )


def write_data(folder):
    from paper_data import FORMULA, TERMS, section_4_1

    import choicemodels_net as cmn

    log = section_4_1(0)
    log._frame.to_csv(folder / "events.csv", index=False)
    table = cmn.ConditionalLogit(FORMULA, log, sampling=cmn.Stratified(ROWS // 3), seed=0).choice_table()
    table[["event", "chosen", "offset", *TERMS]].to_pickle(folder / "table.pickle")


def start_up_seconds(folder):
    """Time a new user's first fit, which compiles, and the next process's."""
    seconds = []
    for _ in range(2):
        start, environment = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
        subprocess.run([sys.executable, "-c", FIRST_FIT], env=environment, check=True, capture_output=True)
        seconds.append(time.perf_counter() - start)
    return seconds


def main(folder):
    write_data(folder)
    events, peer = folder / "events.csv", measure(xlogit, folder)
    jobs = {
        "xlogit, fit on the 24-row table": peer,
        "fit on that table, from the DataFrame": measure(ours_on_table, folder, repeats=2),
        "from raw events, 24 rows": measure(ours_on_events, events, True, False, SEED_EVENTS, repeats=2),
        "from raw events, exact": measure(ours_on_events, events, False, False, SEED_EVENTS, repeats=2),
        "from raw events, de-mixed, exact": measure(
            ours_on_events, events, False, True, SEED_EVENTS, repeats=2
        ),
        "simulating the data": measure(simulation),
    }
    if data := os.environ.get("CHOICEMODELS_NET_DATA"):
        job = measure(ours_on_events, Path(data) / "events/mathoverflow.csv.gz")
        jobs[f"MathOverflow, defaults ({job.value[1]})"] = job
    rows = [
        [
            name,
            f"{job.seconds:.2f}",
            f"{peer.seconds / job.seconds:.1f}",
            f"{job.peak_mb:.0f}",
            f"{job.before_mb:.0f}",
        ]
        for name, job in jobs.items()
    ]
    print_table(["Job", "Seconds", "xlogit's time over this", "Peak MB", "MB before the job"], rows)
    ours, sampled = (
        jobs["fit on that table, from the DataFrame"].value,
        jobs["from raw events, 24 rows"].value[0],
    )
    print(
        f"\nEstimates differ from xlogit's by up to {np.abs([ours - peer.value, sampled - peer.value]).max():.1e}."
    )
    slow, quick = measure(statsmodels, folder), measure(ours_on_table, folder, SLICE, repeats=3)
    print(
        f"On {SLICE:,} choices statsmodels takes {slow.seconds:.1f} s and we {quick.seconds:.3f} s; "
        f"finite estimates differ by up to {np.abs(slow.value - quick.value)[np.isfinite(quick.value)].max():.1e}."
    )
    print(
        "A first fit, with compilation, takes {:.1f} s, and the next process {:.1f} s.".format(
            *start_up_seconds(folder)
        )
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
