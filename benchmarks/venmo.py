"""The paper's jobs on a Venmo-like log: python benchmarks/venmo.py [--events 5e6 50e6 501e6] [--jobs ...]

The log and its index go to --folder, and are reused if they are there. The full size needs 25 GB of disk.
Choices scale with the log: the last 2.6% of the events, and for Table 1 a hundredth of those.
"""

import argparse
import shutil
import tempfile
import threading
import time
from pathlib import Path

from measure import measure, print_table
from venmo_log import FULL_SAMPLE, generate, scaled, start_of_choices

import choicemodels_net as cmn

TABLE_1 = (
    "chosen ~ log_deg + log_recency_received + log_recency_sent + log_recency_repeat + log_recency_recip"
    " + log_two_paths + has_received + has_deg + has_repeat + has_two_paths"
)


def open_log(folder, n_events):
    start = start_of_choices(n_events)
    return cmn.EventLog.from_files(folder / "events", start=start, index=folder / "index", memory_limit="8GB")


def build_index(folder, n_events):
    """Read the files, and build every part of the index that Table 1 uses."""
    shutil.rmtree(folder / "index", ignore_errors=True)
    log = open_log(folder, n_events)
    cmn.DemixedLogit(TABLE_1, log.head(100), sampling=cmn.Stratified(2), seed=0).choice_table()
    size = sum(file.stat().st_size for file in (folder / "index").rglob("*.npy"))
    return f"{log!r}, {len(log._history.events):,} rows, index of {size / 1e9:.2f} GB"


def describe(folder, n_events):
    log = open_log(folder, n_events)
    degrees = log._history.events.ties("either").ptr
    largest = sorted((degrees[1:] - degrees[:-1]).tolist())[-6:]
    return f"{log.sample(scaled(FULL_SAMPLE, n_events), seed=0).describe()}\nlargest degrees {largest}"


def table_1(folder, n_events):
    log = open_log(folder, n_events).sample(scaled(FULL_SAMPLE, n_events), seed=0)
    models = cmn.ConditionalLogit, cmn.DemixedLogit
    fits = [
        model(TABLE_1, log, sampling=cmn.Stratified(100), seed=0).fit(memory_limit="4GB") for model in models
    ]
    return "\n".join(str(fit.summary()) for fit in fits)


def sampled_choices(folder, n_events):
    log = open_log(folder, n_events).sample(scaled(FULL_SAMPLE, n_events), seed=0)
    return str(cmn.DemixedLogit(TABLE_1, log, seed=0).fit().summary())


def all_choices(folder, n_events):
    return str(cmn.DemixedLogit(TABLE_1, open_log(folder, n_events), seed=0).fit().summary())


JOBS = {
    "index": build_index,
    "describe": describe,
    "table": table_1,
    "sample": sampled_choices,
    "all": all_choices,
}


def own_gb():
    """The memory of this process without the mapped index, which the system may drop and read again."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("RssAnon")) * 1024 / 1e9


def prepare(job, folder, n_events):
    readings = [0.0]

    def watch():
        while True:
            readings.append(own_gb())
            time.sleep(0.2)

    def run():
        threading.Thread(target=watch, daemon=True).start()
        began = time.process_time()
        return JOBS[job](folder, n_events), time.process_time() - began, max(readings)

    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", nargs="+", type=float, default=[5e6, 50e6, 501e6])
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir()) / "venmo")
    arguments, rows = parser.parse_args(), []
    for n_events in map(int, arguments.events):
        folder = arguments.folder / str(n_events)
        generate(folder / "events", n_events)
        for job in arguments.jobs:
            taken = measure(prepare, job, folder, n_events)
            report, cpu, own = taken.value
            rows.append(
                [
                    f"{n_events:,}",
                    job,
                    f"{taken.seconds:.1f}",
                    f"{cpu:.1f}",
                    f"{taken.peak_mb * 2**20 / 1e9:.2f}",
                    f"{own:.2f}",
                ]
            )
            print(report, rows[-1], sep="\n", flush=True)
    print_table(["Events", "Job", "Wall (s)", "CPU (s)", "Peak (GB)", "Unmapped (GB)"], rows)


if __name__ == "__main__":
    main()
