"""Time ERGM on large networks: python benchmarks/ergm.py [mle mple blocks]"""

import sys
import time

import networkx as nx
import numpy as np
import pandas as pd
from measure import measure, print_table
from network_data import planted_blocks

import choicemodels_net as cmn

CLUSTERED = "edges + nodematch('group') + gwesp(0.25, fixed=TRUE)"


def no_ties(n, directed=False, groups=10):
    nodes = pd.DataFrame(
        {"node": np.arange(1, n + 1), "group": np.random.default_rng(0).integers(groups, size=n)}
    )
    return cmn.Network(pd.DataFrame({"source": [], "target": []}), nodes, directed)


def compile_kernels():
    cmn.ERGM("edges + gwesp(0.1, fixed=TRUE)", nx.karate_club_graph()).fit(seed=0)


def with_processor_time(prepare, *arguments):
    job = prepare(*arguments)

    def timed():
        start = time.process_time()
        return job(), time.process_time() - start

    return timed


def prepare_large(network, method, labels):
    compile_kernels()

    def job():
        formula = CLUSTERED if labels is None else "edges + gwesp(0.25, fixed=TRUE)"
        results = cmn.ERGM(formula, network, blocks=labels).fit(method, seed=1)
        return results.params, results.bse, results.notes

    return job


def large(job):
    """Fit simulated networks on all cores, and give the largest miss in standard errors."""
    for n in (1_000_000,) if job == "mple" else (10_000, 100_000):
        if job == "blocks":
            network = planted_blocks(n, 20)[0]
            labels = cmn.BlockModel(network, 20).fit().labels
            # Ties are independent here, so the true gwesp coefficient is 0.
            truth = np.array([np.log((10 * 20 + 5) / (n - 205)), 0, np.log(5 / (n - 5))])
        else:
            labels, truth = None, np.array([np.log(1.2 / n), 2, np.log(n) / 3 - 0.9])
            network = cmn.ERGM(CLUSTERED, no_ties(n)).simulate(truth, seed=n, sweeps=110)[0]
        run = measure(with_processor_time, prepare_large, network, "mple" if job == "mple" else "mle", labels)
        (params, bse, notes), processor_seconds = run.value
        print(params.to_numpy(), truth, bse.to_numpy(), *notes, file=sys.stderr)
        yield [
            job,
            f"{n:,}",
            f"{network.n_edges:,}",
            f"{run.seconds:.1f}",
            f"{processor_seconds:.1f}",
            f"{run.peak_mb:.0f}",
            f"{np.abs((params - truth) / bse).max():.1f}",
        ]


if __name__ == "__main__":
    rows = (row for job in sys.argv[1:] or ["mle", "mple", "blocks"] for row in large(job))
    print_table(["Job", "Nodes", "Edges", "Seconds", "Processor seconds", "MB", "Largest miss"], rows)
