"""Two Dask workers against one, each a process with one thread: python benchmarks/cluster.py [--choices N]

The fit is Table 1's de-mixed model on a Venmo-like log of 50M events, whose saved index the workers map.
"""

import argparse
import tempfile
import time
from pathlib import Path

from distributed import Client, LocalCluster
from measure import print_table
from venmo import TABLE_1, open_log
from venmo_log import generate

import choicemodels_net as cmn

N_EVENTS = 50_000_000


def timed_fit(log, n_workers):
    def fit(log):
        model = cmn.DemixedLogit(TABLE_1, log, sampling=cmn.Stratified(100), seed=0)
        return model.fit(client=client, memory_limit="10GB")

    def cpu_seconds():
        return [time.process_time(), *client.run(time.process_time).values()]

    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        LocalCluster(n_workers=n_workers, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        fit(log.head(8_000))  # the workers import the package and load its kernels
        before, began = cpu_seconds(), time.perf_counter()
        results = fit(log)
        wall = time.perf_counter() - began
        return results, wall, [after - earlier for after, earlier in zip(cpu_seconds(), before, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--choices", type=int, default=350_000)
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir()) / "venmo")
    arguments = parser.parse_args()
    folder = arguments.folder / str(N_EVENTS)
    generate(folder / "events", N_EVENTS)
    log = open_log(folder, N_EVENTS).sample(arguments.choices, seed=0)
    runs = {n_workers: timed_fit(log, n_workers) for n_workers in (2, 1)}
    assert runs[1][0].params.equals(runs[2][0].params)
    rows = [
        [
            n,
            f"{wall:.1f}",
            f"{runs[1][1] / wall:.2f}",
            f"{cpu[0]:.1f}",
            " + ".join(f"{one:.1f}" for one in cpu[1:]),
        ]
        for n, (_, wall, cpu) in sorted(runs.items())
    ]
    print_table(["Workers", "Wall (s)", "Speed-up", "Client CPU (s)", "Workers' CPU (s)"], rows)


if __name__ == "__main__":
    main()
