"""python networks_peers.py PEER FOLDER: print seconds and peak MB, and save the peer's answer there."""

import sys
import time
from pathlib import Path

import numpy as np
from measure import peak_mb
from scipy import sparse


def nemtropy(source, target, n):
    from NEMtropy import UndirectedGraph

    def solve():
        graph = UndirectedGraph(degree_sequence=np.bincount(np.append(source, target), minlength=n))
        graph.solve_tool(model="cm_exp", method="newton", initial_guess="degrees_minor")
        return np.log(graph.x)

    solve()  # compiles
    return solve


def sparsebm(source, target, n):
    from sparsebm import SBM

    ties = sparse.csr_matrix((np.ones(len(source)), (source, target)), (n, n))
    model = SBM(20, n_init=10, n_init_total_run=1, verbosity=0)  # a tenth of its default effort

    def solve():
        model.fit(ties + ties.T, symmetric=True)
        return model.labels

    return solve


def graph_tool(source, target, n):
    import graph_tool.all as gt

    graph = gt.Graph(n, directed=False)
    graph.add_edge_list(np.column_stack([source, target]))
    return lambda: gt.minimize_blockmodel_dl(graph, state_args={"deg_corr": False}).get_blocks().a.copy()


if __name__ == "__main__":
    peer, folder = (
        {"NEMtropy": nemtropy, "sparsebm": sparsebm, "graph-tool": graph_tool}[sys.argv[1]],
        Path(sys.argv[2]),
    )
    ends = np.loadtxt(folder / "edges.csv", int, delimiter=",", skiprows=1).T
    job = peer(*ends, len((folder / "nodes.csv").read_text().splitlines()) - 1)
    start = time.perf_counter()
    answer = job()
    print("\n", time.perf_counter() - start, peak_mb(), "nan")
    np.save(folder / "answer.npy", answer)
