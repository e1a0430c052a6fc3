"""Time ERGM and TERGM against their peers: python benchmarks/ergm_peers.py [PATTERN]

PATTERN is a regular expression that picks jobs by name. It needs ergmx (PyPI), an Rscript with ergm, which
ERGM_RSCRIPT may name, the reference data in the folder CHOICEMODELS_NET_DATA, and release 0.1.0 unpacked in the
folder RELEASED. docs/benchmarks/ergm.md describes the method.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from ergm import CLUSTERED, no_ties
from measure import print_table

import choicemodels_net as cmn

DATA = Path(os.environ["CHOICEMODELS_NET_DATA"]) / "networks"
HEADER = [
    *("Job", "Our seconds", "Faster peer", "Its seconds", "Ratio"),
    *("Our spread", "Its spread", "Our llf", "Its llf", "Our llf error", "Its llf error"),
]
SEEDS, OUR_SEEDS = 6, 8
LAZEGA = (
    "edges + nodecov('Years') + nodematch('Practice') + nodematch('Gender') + nodematch('Office')"
    " + gwesp(0.5, fixed=TRUE)"
)
MESA = "edges + nodefactor('Sex') + nodematch('Grade') + nodematch('Race') + gwesp(0.5, fixed=TRUE)"
MAGNOLIA = "edges + gwesp(0.25, fixed=TRUE) + nodematch('Grade') + nodematch('Race') + nodematch('Sex')"
WAVES = (
    "Form(~edges + nodematch('group') + mutual + gwesp(0.25, fixed=TRUE))"
    " + Persist(~edges + mutual + gwesp(0.25, fixed=TRUE))"
)
SCRIPT = """import networkx as nx, choicemodels_net as cmn
graph = nx.karate_club_graph()
cmn.ERGM("edges + nodematch('club') + gwesp(0.25, fixed=TRUE)", graph).fit(seed=0).summary()"""


@dataclass
class Job:
    """A model of one network or of several waves. The runs of a tool are an array with a row for each seed.

    A row has the processor seconds, the log-likelihood, its error, and the estimates.
    """

    formula: str
    networks: list[cmn.Network]
    constraints: str | None = None
    free: pd.DataFrame | None = None

    def fit(self, seed, mc_error):
        if len(self.networks) > 1:
            return cmn.TERGM(self.formula, self.networks).fit(seed=seed, mc_error=mc_error)
        covariates = None if self.free is None else {"free": self.free}
        model = cmn.ERGM(self.formula, self.networks[0], constraints=self.constraints, covariates=covariates)
        return model.fit(seed=seed, mc_error=mc_error)

    def our_runs(self, mc_error, llf_error):
        def run(seed):
            results = self.fit(seed, mc_error)
            return results.compute_llf(llf_error), results.llf_mc_error, *results.params

        return timed_runs(run, OUR_SEEDS)

    def ergmx_runs(self, seeds):
        import ergmx

        first, graphs = self.networks[0], [network.to_networkx() for network in self.networks]
        graphs[0].add_edges_from(first.nodes.index.to_numpy()[first.missing].tolist(), na=True)
        options = {"constraints": self.constraints} if self.constraints else {}
        options |= {"bipartite": "bipartite"} if first.is_two_mode else {}
        fit = partial(ergmx.tergm, graphs) if len(graphs) > 1 else partial(ergmx.ergm, graphs[0])

        def run(seed):
            results = fit(self.formula, seed=seed, **options)
            return results.loglik, results.loglik_se, *np.asarray(results.params)

        return timed_runs(run, seeds)

    def r_runs(self, seeds, limit=np.inf):
        """Give no rows if the first fit takes more than `limit` seconds."""
        (network,) = self.networks
        script = [os.environ.get("ERGM_RSCRIPT", "Rscript"), Path(__file__).with_suffix(".R")]
        shape = str(network.directed).upper(), network.is_first_mode.sum() if network.is_two_mode else 0
        pairs = {"edges": np.column_stack([network.source, network.target]), "missing": network.missing}
        pairs["free"] = [] if self.free is None else network.pair_positions(self.free, "free")
        with tempfile.TemporaryDirectory() as folder:
            network.nodes.to_csv(f"{folder}/nodes.csv")
            for part, positions in pairs.items():
                if len(positions):
                    pd.DataFrame(positions + 1).to_csv(f"{folder}/{part}.csv", index=False)
            arguments = [*script, self.formula, self.constraints or ".", *shape, seeds, limit, folder]
            output = subprocess.check_output(list(map(str, arguments)), text=True)
        return np.array([line.split()[1:] for line in output.splitlines() if line.startswith("fit")], float)


def timed_runs(run, seeds):
    rows = []
    for seed in range(1, seeds + 1):
        start = time.process_time()
        values = run(seed)
        rows.append([time.process_time() - start, *values])
    return np.array(rows)


def compare(job, peers):
    """Ask of our fit the Monte Carlo errors of the faster peer."""
    print({tool: runs[:, 0].round(2).tolist() for tool, runs in peers.items() if len(runs)}, file=sys.stderr)
    tool = min((tool for tool in peers if len(peers[tool])), key=lambda tool: peers[tool][:, 0].mean())
    theirs, pilot = peers[tool], job.fit(0, 0.05)
    pilot.compute_llf(1.0)  # loads the compiled code

    def spread(runs):
        return np.sqrt((runs[:, 3:] / pilot.bse.to_numpy()).var(axis=0, ddof=1).mean())

    mc_error, has_spread = None, len(theirs) > 1
    if has_spread:  # mc_error bounds the worst term's error, and the spread is that of the typical one
        shares = pilot.mc_error / pilot.bse
        mc_error = spread(theirs) * shares.max() / np.sqrt((shares**2).mean())
    both = job.our_runs(mc_error, theirs[:, 2].mean()), theirs
    return [
        *speeds(both[0][:, 0].mean(), tool, theirs[:, 0].mean()),
        *(f"{spread(runs):.3f}" if len(runs) > 1 else "" for runs in both),
        *(f"{runs[:, column].mean():.2f}" for column in (1, 2) for runs in both),
    ]


def speeds(ours, tool, theirs):
    return [f"{ours:.3g}", tool, f"{theirs:.3g}", f"{theirs / ours:.1f}"]


def read_network(name, directed=False, bipartite=None, has_missing=False):
    edges, nodes = (pd.read_csv(DATA / f"{name}.{part}.csv") for part in ("edges", "nodes"))
    missing = pd.read_csv(DATA / f"{name}.missing.csv") if has_missing else None
    return cmn.Network(edges, nodes, directed, bipartite=bipartite, missing=missing)


def reference_fit(case):
    """R is the faster peer as a rule, so ergmx gets all seeds only if its first fit is quicker than R's mean."""
    network = read_network(case["network"], case["directed"], case.get("bipartite"), case.get("missing"))
    free = pd.read_csv(DATA / case["free"]) if "free" in case else None
    job = Job(case["formula"], [network], case.get("constraints"), free)
    peers = {"R": job.r_runs(SEEDS)}
    if free is None:
        peers["ergmx"] = job.ergmx_runs(1)
        if peers["ergmx"][0, 0] < peers["R"][:, 0].mean():
            peers["ergmx"] = job.ergmx_runs(SEEDS)
    return compare(job, peers)


def long_fit(formula, networks, seeds):
    """Here ergmx is the faster as a rule, so R is stopped once it has taken as long."""
    job = Job(formula, networks)
    peers = {"ergmx": job.ergmx_runs(seeds)}
    if len(networks) == 1:
        peers["R"] = job.r_runs(seeds, peers["ergmx"][:, 0].mean())
    return compare(job, peers)


def simulated_waves():
    series = cmn.ERGM(CLUSTERED + " + mutual", no_ties(300, True)).simulate([-5.8, 2, 0.6, 2], seed=0)
    for seed in range(2):
        series += cmn.TERGM(WAVES, [series[-1]] * 2).simulate([-6.6, 2, 2, 0.6, 0, 1, 0.4], seed=seed)[0]
    return series


def exact_fits():
    import ergmx

    graph, formula = nx.karate_club_graph(), "edges + nodematch('club')"
    fits = (
        lambda _: cmn.ERGM(formula, graph).fit().params,
        lambda _: np.asarray(ergmx.ergm(graph, formula).params),
    )
    np.testing.assert_allclose(fits[0](0), fits[1](0), rtol=1e-6)
    ours, theirs = (timed_runs(fit, 1000)[:, 0].sum() for fit in fits)
    return speeds(ours, "ergmx", theirs)


def first_run():
    def seconds(source):
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONPATH": str(source)}
            start = sum(os.times()[2:4])
            subprocess.run([sys.executable, "-c", SCRIPT], env=environment, cwd=cache, check=True)
        return sum(os.times()[2:4]) - start

    released = Path(os.environ["RELEASED"]).resolve()
    return speeds(seconds(Path(cmn.__file__).parents[1]), "release 0.1.0", seconds(released))


def jobs():
    for case in json.loads((DATA / "more-reference.json").read_text()):
        if case["kind"] == "mle" and not case["exact"]:
            under = f" under `{case['constraints']}`" if "constraints" in case else ""
            yield f"{case['network']}, `{case['formula']}`{under}", partial(reference_fit, case)
    yield "Lazega's lawyers, 36 nodes", lambda: long_fit(LAZEGA, [read_network("lazega")], SEEDS)
    yield "Faux Mesa High, 205 nodes", lambda: long_fit(MESA, [read_network("faux_mesa_high")], 3)
    yield (
        "Faux Magnolia High, 1,461 nodes",
        lambda: long_fit(MAGNOLIA, [read_network("faux_magnolia_high")], 3),
    )
    yield "`TERGM`, three waves of 300 nodes", lambda: long_fit(WAVES, simulated_waves(), 1)
    yield "1,000 exact fits of the karate club", exact_fits
    yield "A script with one small fit, the first after installing", first_run


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    warnings.simplefilter("ignore")
    rows = ([name, *run()] for name, run in jobs() if re.search("".join(sys.argv[1:]), name))
    print_table(HEADER, (row + [""] * (len(HEADER) - len(row)) for row in rows))
