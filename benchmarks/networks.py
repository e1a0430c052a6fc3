"""Time the p models, block models, graphons and GERGM on large networks: python benchmarks/networks.py

peers.py runs the comparisons. For those, RSCRIPT names an Rscript with lme4, glmmTMB and fixest,
ERGM_RSCRIPT one with ergm, PEER_PYTHON a Python with NEMtropy and sparsebm, and GRAPH_TOOL_PYTHON one with
graph-tool. Our times include building the model and all standard errors, with compiled code cached.
The peers' leave out building their tables of pairs.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from measure import Comparison, Measurement, measure, print_table
from network_data import (
    FORMULA,
    adjusted_rand,
    band_network,
    large_p2_network,
    p2_network,
    planted_blocks,
    weighted_network,
)

import choicemodels_net as cmn

HERE = Path(__file__).resolve().parent
FITS = {
    "P1, degrees only": lambda network: cmn.P1("1", network).fit(),
    "P1": lambda network: cmn.P1(FORMULA, network).fit(),
    "P1, no reciprocity": lambda network: cmn.P1(FORMULA, network, reciprocity=False).fit(),
    "P2": lambda network: cmn.P2(FORMULA, network).fit(),
    "P2, no reciprocity or correlation": lambda network: cmn.P2(
        FORMULA, network, reciprocity=False, correlated=False
    ).fit(),
    "BlockModel": lambda network: cmn.BlockModel(network).fit(),
    "BlockModel, 20 blocks given": lambda network: cmn.BlockModel(network, 20).fit(),
    "BlockModel, degree-corrected": lambda network: cmn.BlockModel(network, degree_corrected=True).fit(),
    "Graphon": lambda network: cmn.Graphon(network).fit(),
    "GERGM": lambda network: cmn.GERGM("absdiff('age') + mutual + ttriple(alpha=0.5)", network).fit(seed=0),
}


def prepare(job, network):
    warnings.simplefilter("ignore", cmn.SeparationWarning)
    small = weighted_network(8, True, {}, []) if job == "GERGM" else p2_network(30, network.directed)[0]
    FITS[job](small)  # loads the compiled code

    def fit():
        start = time.process_time()
        res = FITS[job](network)
        res.cpu_seconds = time.process_time() - start
        return res

    return fit


def run_peer(peer, network):
    programs = {
        "ergm": "ERGM_RSCRIPT",
        "NEMtropy": "PEER_PYTHON",
        "sparsebm": "PEER_PYTHON",
        "graph-tool": "GRAPH_TOOL_PYTHON",
    }
    variable = programs.get(peer, "RSCRIPT")
    in_r = variable.endswith("RSCRIPT")
    with tempfile.TemporaryDirectory() as folder:
        network.edges.to_csv(f"{folder}/edges.csv", index=False)
        network.nodes.to_csv(f"{folder}/nodes.csv")
        program = os.environ.get(variable, "Rscript" if in_r else sys.executable)
        command = [program, HERE / f"networks_peers.{'R' if in_r else 'py'}", peer, folder]
        output = subprocess.run(command, capture_output=True, text=True, check=True, cwd=folder).stdout
        seconds, peak, coefficient = map(float, output.split()[-3:])
        return Measurement(seconds, peak, coefficient if in_r else np.load(f"{folder}/answer.npy"))


def compare(job, network, peers, answer, agreement=None):
    """`answer` picks from our results what the peers give, and `agreement` compares ours with the fastest's."""
    ours, theirs = (
        measure(prepare, job, network, repeats=2),
        {peer: run_peer(peer, network) for peer in peers},
    )
    values = answer(ours.value), min(theirs.values(), key=lambda run: run.seconds).value
    text = (
        agreement(*values) if agreement else f"{np.ma.masked_invalid(np.abs(np.subtract(*values))).max():.0e}"
    )
    name, comma, detail = job.partition(",")
    return Comparison(f"`{name}`{comma}{detail}, {network.n_nodes:,} nodes", ours, theirs, text)


def p_models():
    def homophily(res):
        return res.params[["nodematch.group"]].to_numpy()

    degrees_only, undirected = p2_network(5000, False, degree=50)[0], p2_network(200, False, degree=40)[0]
    large, small = (p2_network(n, True, degree=20, mutual=0)[0] for n in (2000, 200))
    yield compare("P1, degrees only", degrees_only, ["NEMtropy"], lambda res: res.params.to_numpy())
    yield compare("P1", undirected, ["ergm"], homophily)
    yield compare("P1, no reciprocity", large, ["fixest"], homophily)
    yield compare("P2, no reciprocity or correlation", small, ["lme4", "glmmTMB"], homophily)


def block_models():
    network, planted = planted_blocks(5000, 20)

    def recovery(*labels):
        return "ARI {:.3f} : {:.3f}".format(*(adjusted_rand(planted, found) for found in labels))

    for job, peer in [("BlockModel", "graph-tool"), ("BlockModel, 20 blocks given", "sparsebm")]:
        yield compare(job, network, [peer], lambda res: res.labels, recovery)


def size_rows():
    def row(job, kind, network, describe):
        ours = measure(prepare, job, network)
        size = f"{network.n_nodes:,}", f"{network.n_edges:,}"
        times = f"{ours.seconds:.1f}", f"{ours.value.cpu_seconds:.1f}"
        return job, kind, *size, *times, f"{ours.peak_mb:.0f}", describe(ours.value)

    def distance(truth):
        return lambda res: f"largest z {((res.params - pd.Series(truth)) / res.bse).abs().max():.1f}"

    for n, directed, continuous in [
        (500, True, True),
        (5000, False, True),
        (5000, True, True),
        (5000, True, False),
        (50_000, True, False),
    ]:
        network = p2_network(n, directed)[0] if continuous else large_p2_network(n)
        kind = f"{'' if directed else 'un'}directed, {'continuous' if continuous else 'discrete'} age"
        for job in ("P1", "P2"):
            yield row(job, kind, network, distance({"mutual": 1, "nodematch.group": 1, "absdiff.age": -0.5}))
    for job, n, directed, spread in [
        ("BlockModel", 10_000, False, 0),
        ("BlockModel", 100_000, False, 0),
        ("BlockModel, degree-corrected", 100_000, True, 0.7),
    ]:
        network, labels = planted_blocks(n, 20, directed, spread)
        yield row(
            job,
            f"{'' if directed else 'un'}directed, 20 planted blocks",
            network,
            lambda res, labels=labels: f"{res.n_blocks} blocks, ARI {adjusted_rand(labels, res.labels):.3f}",
        )
    for n in (1000, 10_000, 100_000):
        network, probability = band_network(n)
        pairs = pd.DataFrame(
            np.random.default_rng(0).integers(n, size=(10_000, 2)), columns=["source", "target"]
        )
        truth = probability(pairs["source"], pairs["target"]) * (pairs["source"] != pairs["target"])

        def explained(res, pairs=pairs, truth=truth):
            return f"{res.method}, R² {1 - np.mean((res.predict(pairs) - truth) ** 2) / truth.var():.2f}"

        yield row("Graphon", "undirected, a band", network, explained)
    for n in (30, 100):
        network = weighted_network(n, True, {"mutual": 1, "ttriple": 0.5}, [3, -3])
        truth = {"edges": 1, "absdiff.age": 0.5, "scale": 2, "mutual": 3, "ttriple": -3}
        yield row("GERGM", "directed, mutual and triples", network, distance(truth))


if __name__ == "__main__":
    print_table(
        ["Job", "Network", "Nodes", "Edges", "Seconds", "CPU seconds", "Peak MB", "Accuracy"], size_rows()
    )
