"""Write the networks that make.R fits with lme4. Run this and then `Rscript make.R` in this folder."""

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import expit


def write(name, ties, nodes):
    source, target = np.nonzero(ties)
    pd.DataFrame({"source": source, "target": target}).to_csv(f"{name}.edges.csv", index=False)
    nodes.to_csv(f"{name}.nodes.csv", index_label="node")


def simulate(name, n, edges, directed, seed):
    rng = np.random.default_rng(seed)
    group, age = rng.integers(3, size=n), rng.normal(size=n).round(2)
    sender, receiver = rng.multivariate_normal([0, 0], [[0.64, 0.3], [0.3, 1]], n).T
    log_odds = edges + (group[:, None] == group) - 0.5 * abs(age[:, None] - age) + sender[:, None]
    ties = rng.random((n, n)) < expit(log_odds + (receiver if directed else sender))
    write(
        name,
        ties & ~np.eye(n, dtype=bool) if directed else np.triu(ties, 1),
        pd.DataFrame({"group": group, "age": age}),
    )


simulate("dense", 30, -1, True, 1)
simulate("sparse", 120, -4.5, True, 2)
simulate("undirected", 60, -2.5, False, 3)
karate = nx.karate_club_graph()
clubs = pd.DataFrame({"group": [club for _, club in karate.nodes(data="club")]})
write("karate", np.triu(nx.to_numpy_array(karate)), clubs)
