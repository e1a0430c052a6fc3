"""How often the 95% intervals of the p models, block models, graphons and GERGM contain the truth."""

import sys
import warnings

import numpy as np
import pandas as pd
from measure import print_table
from network_data import FORMULA, GRAPHONS, independent_ties, p2_network, weighted_network

import choicemodels_net as cmn


def inside(bounds, truth):
    return (bounds.iloc[:, -2] < truth) & (truth < bounds.iloc[:, -1])


def p1(seed):
    res = cmn.P1(FORMULA, p2_network(200, True, seed, degree=20, continuous=False)[0]).fit(n_jobs=1)
    return inside(res.conf_int()[1:4], [1, 1, -0.5])


def p2(seed, directed, degree):
    network, edges = p2_network(100, directed, seed, degree, continuous=False)
    res = cmn.P2(FORMULA, network).fit(n_jobs=1)
    truth = ([edges, 1, 1, -0.5], [0.7, 0.7, 0.4]) if directed else ([edges, 1, -0.5], [0.7])
    return pd.concat([inside(res.conf_int(), truth[0]), inside(res.random_frame(), truth[1])])


def blocks(seed):
    rng = np.random.default_rng(seed)
    labels = (rng.random(130) < 0.35).astype(int)
    network = independent_ties(np.array([[0.2, 0.08], [0.08, 0.25]])[np.ix_(labels, labels)], rng)
    return inside(cmn.BlockModel(network, 2).fit().conf_int()[1:], [0.35, 0.2, 0.08, 0.25])


def graphon(seed):
    rng, name = np.random.default_rng(seed), list(GRAPHONS)[seed % 3]
    u, off_diagonal = rng.random(150), 1 - np.eye(150)
    p = GRAPHONS[name](u[:, None], u) * off_diagonal
    res = cmn.Graphon(independent_ties(p, rng, name == "directed")).fit()
    pairs, paths = pd.DataFrame(np.argwhere(off_diagonal), columns=["source", "target"]), p @ p * off_diagonal
    truth = [p.sum() / 150 / 149, paths.sum() / p.sum(), (paths * p).sum() / paths.sum()]
    ties = inside(res.predict_interval(pairs), p[pairs["source"], pairs["target"]]).mean()
    return pd.Series({"tie probabilities": ties, **inside(res.conf_int(), truth)})


def gergm(seed, n, directed, formula, powers, theta, center=False):
    network = weighted_network(n, directed, powers, theta, seed, center)
    res = cmn.GERGM(f"absdiff('age') + {formula}", network, center=center).fit(seed, n_jobs=1)
    return inside(res.conf_int(), [1, 0.5, 2, *theta])


STUDIES = {
    "P1, directed, 200 nodes": (300, p1),
    "P2, directed, 100 nodes, 12 ties each": (200, p2, True, 12),
    "P2, undirected, 100 nodes, 4 ties each": (300, p2, False, 4),
    "BlockModel, 130 nodes, uncertain blocks": (200, blocks),
    "Graphon, 150 nodes": (30, graphon),
    "GERGM, directed, 20 nodes": (
        120,
        gergm,
        20,
        True,
        "mutual + ttriple(alpha=0.5)",
        {"mutual": 1, "ttriple": 0.5},
        [3, -3],
    ),
    "GERGM, undirected, 22 nodes": (
        120,
        gergm,
        22,
        False,
        "kstar(2) + triangle",
        {"kstar2": 1, "triangle": 1},
        [-0.15, 0.3],
    ),
    "GERGM, centred, 20 nodes": (
        120,
        gergm,
        20,
        True,
        "mutual + ostar(2)",
        {"mutual": 1, "ostar2": 1},
        [3, 0.1],
        True,
    ),
}


def row(number, name):
    count, study, *arguments = STUDIES[name]
    covered = []
    for seed in range(1000 * number, 1000 * number + count):
        try:
            covered.append(study(seed, *arguments).astype(float))
        except cmn.DegeneracyError:
            continue
    rates = pd.concat(covered, axis=1).mean(axis=1)
    return (
        name,
        f"{len(covered)} of {count}",
        ", ".join(f"`{term}` {rate:.0%}" for term, rate in rates.items()),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", cmn.SeparationWarning)
    chosen = [
        (number, name) for number, name in enumerate(STUDIES) if name.startswith(tuple(sys.argv[1:]) or "")
    ]
    print_table(["Model", "Fits", "Coverage"], [row(*study) for study in chosen])
