"""Time ERGM with two modes, missing pairs and constraints: python benchmarks/ergm_spaces.py [large coverage]"""

import itertools
import os
import sys
import time

import numpy as np
import pandas as pd
from measure import print_table

import choicemodels_net as cmn

REPEATS = int(os.environ.get("REPEATS", 100))
CLUSTERED = "edges + nodematch('group') + gwesp(0.25, fixed=TRUE)"


def without_ties(n, bipartite=None, directed=False):
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame({"node": range(n), "group": rng.integers(4, size=n), "x": rng.normal(size=n)})
    return cmn.Network(pd.DataFrame({"source": [], "target": []}), nodes, directed, bipartite=bipartite)


def large():
    two_modes, one_mode = without_ties(55_000, bipartite=50_000), without_ties(20_000)
    for empty, formula, truth in [
        (two_modes, "edges + nodematch('group') + gwb1degree(0.5, TRUE) + b2star(2)", [-8.3, 1, 0.8, 0.01]),
        (
            two_modes,
            "edges + b1cov('x') + gwb2degree(0.5, TRUE) + gwb1dsp(0.25, TRUE)",
            [-8.3, 0.3, -1, 0.01],
        ),
        (one_mode, "edges + absdiff('x')", [-7.8, -1]),
        (one_mode, "edges + absdiff('x') + gwesp(0.25, fixed=TRUE)", [-8.2, -1, 1.5]),
    ]:
        (network,) = cmn.ERGM(formula, empty).simulate(truth, seed=0)
        wall, processor = time.perf_counter(), time.process_time()
        results = cmn.ERGM(formula, network).fit(seed=1)
        yield {
            "Fit": f"`{formula}`",
            "Nodes": "50,000 + 5,000" if network.is_two_mode else f"{network.n_nodes:,}",
            "Edges": f"{network.n_edges:,}",
            "Seconds": f"{time.perf_counter() - wall:.0f}",
            "Processor seconds": f"{time.process_time() - processor:.0f}",
            "Miss": f"{np.abs((results.params - truth) / results.bse).max():.1f}",
        }


def coverage():
    """Hide the ties of some nodes, or fit under constraints that the simulations obey."""
    empty, truth, rng = without_ties(100), np.array([-4.3, 1.2, 0.9]), np.random.default_rng(0)
    silent = np.argwhere(np.triu(np.ones((100, 100), bool), 1) & (np.arange(100) < 15)[:, None])
    missing = pd.DataFrame(silent, columns=["source", "target"])
    for method, constraints in [("mle", None), ("mple", None), ("mle", "bd(maxout=4)"), ("mle", "degrees")]:
        bounds = constraints if constraints != "degrees" else None
        scores = []
        for network in cmn.ERGM(CLUSTERED, empty, constraints=bounds).simulate(truth, REPEATS, seed=rng):
            if constraints is None:
                network = cmn.Network(network.edges.query("source >= 15"), empty.nodes, missing=missing)
            options = {"mc_error": 0.1} if method == "mle" else {"draws": 100}
            results = cmn.ERGM(CLUSTERED, network, constraints=constraints).fit(method, seed=rng, **options)
            scores.append((results.params - truth) / results.bse)
        misses = pd.DataFrame(scores).dropna(axis=1, how="all")  # an infinite estimate counts as not covering
        yield {
            "Study": f'`"{method}"`, '
            + (f"under `{constraints}`" if constraints else "15 of 100 nodes unobserved"),
            "Repeats": REPEATS,
            "Coverage": f"{(misses.abs() < 1.96).to_numpy().mean():.1%}",
            "Largest mean miss": f"{misses.mean().abs().max():.2f}",
        }


if __name__ == "__main__":
    for name in sys.argv[1:] or ["large", "coverage"]:
        rows = globals()[name]()
        first = next(rows)
        print_table(first, (row.values() for row in itertools.chain([first], rows)))
