"""The board's jobs on whole networks. Each takes a size and returns what is to be timed."""

from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
from board_choices import repeated
from board_data import events, people

import choicemodels_net as cmn

INDEPENDENT = "edges + nodematch('team') + absdiff('age')"
CLUSTERED = "edges + nodematch('team') + gwesp(0.25, fixed=TRUE)"
AFFILIATIONS = "edges + nodematch('team') + gwb1degree(0.5, fixed=TRUE)"
WAVES = "Form(~edges + mutual + nodematch('team')) + Persist(~edges + mutual)"


def ties(n, directed=False, to_hub=0.0):
    """Return the network of a log of `n` nodes."""
    edges = events(20 * n, to_hub).rename(columns={"sender": "source", "receiver": "target"})
    edges = edges.loc[edges["source"] != edges["target"], ["source", "target"]].head(8 * n)
    return cmn.Network(edges, people(20 * n), directed)


def clustered(n):
    empty = ties(n).with_edges(np.empty(0, int), np.empty(0, int))
    return cmn.ERGM(CLUSTERED, empty).simulate([np.log(1.5 / n), 1, np.log(n) / 3 - 0.9], seed=0)[0]


def two_modes(n):
    """Simulate `n` people, each in about three of a tenth as many clubs."""
    nodes = people(22 * n).head(n + n // 10)
    empty = cmn.Network(pd.DataFrame({"source": [], "target": []}), nodes, bipartite=n)
    return cmn.ERGM(AFFILIATIONS, empty).simulate([np.log(20 / n), 0.5, 0.5], seed=0)[0]


def with_silent_nodes(n):
    """Hide all pairs of five nodes."""
    network = clustered(n)
    ids = network.nodes.index
    pairs = pd.MultiIndex.from_product([ids[:5], ids], names=["source", "target"]).to_frame(index=False)
    return cmn.Network(network.edges[network.source >= 5], network.nodes, missing=pairs)


def constrained(formula, constraints, network):
    rule = constraints.format(highest=network.degree.max())
    return ergm(formula, "mle", network, constraints=rule)


def fitted(make, fit, n):
    network = make(n)
    return lambda: fit(network)


def ergm(formula, method, network, **options):
    return cmn.ERGM(formula, network, **options).fit(method, seed=0)


def graph(n):
    return ties(n).to_networkx()


def from_frames(n):
    network = ties(n)
    edges, nodes = network.edges, network.nodes
    return lambda: cmn.P0(cmn.Network(edges, nodes)).fit()


def waves(n):
    log = cmn.EventLog(events(20 * n), nodes=people(20 * n))
    edges = np.linspace(0, log.events["time"].max(), 6).astype(int)
    return [log.to_network(start=start, end=end) for start, end in zip(edges, edges[3:], strict=False)]


def after_fit(use, n):
    result = ergm(CLUSTERED, "mple", clustered(n))
    return lambda: use(result)


def karate(fit, _):
    return fitted(lambda _: nx.karate_club_graph(), fit, None)


def weighted(n_pairs):
    """Draw weights that grow with the gap in age, and are a little alike in both directions."""
    n = round(n_pairs**0.5)
    age, noise = np.linspace(0, 2, n), np.random.default_rng(0).normal(size=(n, n))
    i, j = np.nonzero(~np.eye(n, dtype=bool))
    weight = 1 + 0.5 * np.abs(age[i] - age[j]) + 2 * noise[i, j] + 0.2 * noise[j, i]
    edges, nodes = {"source": i, "target": j, "weight": weight}, {"node": range(n), "age": age}
    return cmn.Network(pd.DataFrame(edges), pd.DataFrame(nodes), directed=True, weight="weight")


def job(name, size, make, fit, unit="nodes"):
    return name, unit, size, partial(fitted, make, fit)


def loop(name, size, fit):
    return f"Karate club, {name}", "fits", size, partial(repeated, partial(karate, fit), None)


# Each job's name, the unit of its size, its smaller size, and what prepares it.
JOBS = [
    ("`P0` from DataFrames", "nodes", 20_000, from_frames),
    job("`P0` from networkx", 5_000, graph, lambda graph: cmn.P0(graph).fit()),
    job(
        "`P0` from a log",
        5_000,
        lambda n: events(20 * n),
        lambda frame: cmn.P0(cmn.EventLog(frame).to_network()).fit(),
    ),
    job("`P1`", 2_000, ties, lambda network: cmn.P1("nodematch('team')", network).fit()),
    job(
        "`P1`, directed",
        2_000,
        partial(ties, directed=True),
        lambda network: cmn.P1("nodematch('team')", network).fit(),
    ),
    job(
        "`P2`, directed",
        2_000,
        partial(ties, directed=True),
        lambda network: cmn.P2("nodematch('team')", network).fit(),
    ),
    job("`P1`, two modes", 2_000, two_modes, lambda network: cmn.P1("nodematch('team')", network).fit()),
    job("`ERGM`, independent ties", 10_000, ties, partial(ergm, INDEPENDENT, "mle")),
    job("`ERGM`, MPLE", 2_000, clustered, partial(ergm, CLUSTERED, "mple")),
    job("`ERGM`, MPLE with one hub", 1_000, partial(ties, to_hub=0.33), partial(ergm, CLUSTERED, "mple")),
    job("`ERGM`, MLE", 500, clustered, partial(ergm, CLUSTERED, "mle")),
    job("`ERGM`, MLE with two modes", 100, two_modes, partial(ergm, AFFILIATIONS, "mle")),
    job("`ERGM`, MLE with missing pairs", 100, with_silent_nodes, partial(ergm, CLUSTERED, "mle")),
    job("`ERGM`, MLE under `bd`", 100, clustered, partial(constrained, CLUSTERED, "bd(maxout={highest})")),
    job("`ERGM`, MLE under `degrees`", 50, clustered, partial(constrained, CLUSTERED, "degrees")),
    job("`ERGM`, Bayes", 50, clustered, partial(ergm, CLUSTERED, "bayes")),
    (
        "`ERGM`, `simulate(10)`",
        "nodes",
        1_000,
        partial(after_fit, lambda result: result.simulate(10, seed=0)),
    ),
    ("`ERGM`, `gof`", "nodes", 500, partial(after_fit, lambda result: result.gof())),
    job("`TERGM`, three waves", 200, waves, lambda waves: cmn.TERGM(WAVES, waves).fit(seed=0)),
    job(
        "`GERGM`",
        400,
        weighted,
        lambda network: cmn.GERGM("absdiff('age') + mutual", network).fit(seed=0),
        "pairs",
    ),
    job("`BlockModel`", 300, ties, lambda network: cmn.BlockModel(network).fit()),
    job("`Graphon`", 1_000, ties, lambda network: cmn.Graphon(network).fit()),
    loop("`P1`", 100, lambda graph: cmn.P1("nodematch('club')", graph).fit()),
    loop("exact `ERGM`", 100, partial(ergm, "edges + nodematch('club')", "mle")),
]
