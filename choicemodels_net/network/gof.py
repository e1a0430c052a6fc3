"""The structure by which every network model is checked against its simulations."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ..base.errors import listing, unknown_name
from ..base.gof import GoodnessOfFit
from ..base.jit import kernel
from ..base.threads import map_blocks
from .network import Network
from .terms import TermSet
from .terms.graph import count_bits, empty_graph
from .terms.term_set import change_rows

# A search follows as many sources in each word as that has bits.
WORD = 64
MOST_SOURCES = 32 * WORD
# Distances are measured from fewer sources where sources times edges would pass this.
SEARCH_BUDGET = 2**27
PARTNER_STEPS_PER_BLOCK = 2**25

_EDGEWISE, _DYADWISE, _DISTANCE = "shared partners", "shared partners of pairs", "geodesic distance"
_TRIADS, _MODEL = "triad census", "model statistics"
_R_NAMES = {
    "degree": "degree",
    "idegree": "in-degree",
    "odegree": "out-degree",
    "b1degree": "first-mode degree",
    "b2degree": "second-mode degree",
    "espartners": _EDGEWISE,
    "dspartners": _DYADWISE,
    "distance": _DISTANCE,
    "triadcensus": _TRIADS,
    "model": _MODEL,
}

Networks = Network | Sequence[Network]


def compare_networks(
    observed: Networks,
    simulated: Iterable[Networks],
    statistics: Callable[[Networks], pd.Series] | None = None,
    n_jobs: int | None = None,
    names: Sequence[str] | None = None,
) -> GoodnessOfFit:
    """Compare degrees, shared partners, geodesic distances and a model's statistics.

    Parameters
    ----------
    observed : Network or sequence of Network
        The data. The counts of a sequence, such as the waves of a panel, are added up.
    simulated : iterable
        Simulations shaped like `observed`. They are read one at a time, so a generator saves memory.
    statistics : callable, optional
        Gives the model's statistics of `observed` or of a simulation.
    n_jobs : int, optional
        Threads; all cores by default.
    names : sequence of str, optional
        The panels, as `gof` takes them.
    """
    waves = [observed] if isinstance(observed, Network) else list(observed)
    sources = [_sources(wave) for wave in waves]
    chosen = _panel_names(waves[0], names)

    def panels(data: Networks) -> dict[str, pd.Series]:
        if isinstance(data, Network) and data is not observed and len(waves[0].missing):
            data = _without(data, waves[0].missing)
        networks = [data] if isinstance(data, Network) else data
        parts = [structure(*pair, n_jobs, chosen) for pair in zip(networks, sources, strict=True)]
        total = {name: reduce(_add, [part[name] for part in parts]) for name in parts[0]}
        if _MODEL in chosen and statistics is not None and len(values := statistics(data)):
            total[_MODEL] = values
        return total

    notes = []
    is_sampled = any(len(own) < wave.n_nodes for own, wave in zip(sources, waves, strict=True))
    for name in (_DISTANCE, _DYADWISE):
        if is_sampled and name in chosen:
            what = "Distances" if name == _DISTANCE else "The shared partners of pairs"
            notes.append(f"{what} are estimated from the same {len(sources[0]):,} nodes in every network.")
    if len(waves[0].missing):
        notes.append("The missing pairs count as untied, in the simulations as in the data.")
    return GoodnessOfFit.from_samples(panels(observed), map(panels, simulated), notes)


def _panel_names(network: Network, names: Sequence[str] | None) -> list[str]:
    """Give the panels that R's names, or their own, stand for."""
    degrees = ["degree"]
    if network.directed or network.is_two_mode:
        degrees = (
            ["in-degree", "out-degree"] if network.directed else ["first-mode degree", "second-mode degree"]
        )
    partners = [_DYADWISE] if network.is_two_mode else [_EDGEWISE, _DYADWISE]
    if names is None:
        return [*degrees, partners[0], _DISTANCE, _MODEL]
    possible = {"degree", *degrees, *partners, _DISTANCE, _TRIADS, _MODEL}
    known = {name: panel for name, panel in _R_NAMES.items() if panel in possible}
    chosen = []
    for name in [names] if isinstance(names, str) else names:
        if name not in known and name not in possible:
            raise unknown_name("statistic for this kind of network", name, known)
        chosen.append(known.get(name, name))
    if not chosen:
        raise ValueError(f"statistics= needs at least one of {listing(known, 10)}.")
    return list(dict.fromkeys(chosen))


def _without(network: Network, pairs: np.ndarray) -> Network:
    kept = ~np.isin(network.source * network.n_nodes + network.target, pairs @ [network.n_nodes, 1])
    return network.with_edges(network.source[kept], network.target[kept])


def _add(left: pd.Series, right: pd.Series) -> pd.Series:
    return left.add(right, fill_value=0)


def _sources(network: Network) -> np.ndarray:
    affordable = SEARCH_BUDGET // (network.n_edges + network.n_nodes + 1) // WORD * WORD
    count = min(network.n_nodes, int(np.clip(affordable, 2 * WORD, MOST_SOURCES)))
    return np.random.default_rng(0).choice(network.n_nodes, count, replace=False)


def structure(
    network: Network, sources: np.ndarray, n_jobs: int | None = None, panels: Sequence[str] | None = None
) -> dict[str, pd.Series]:
    """Count nodes by degree, edges by shared partners, pairs by their distance from `sources`, and so on."""

    def nodes_by(degrees: np.ndarray) -> pd.Series:
        return pd.Series(np.bincount(degrees), name="nodes")

    makers: dict[str, Callable[[], pd.Series]] = {
        "degree": lambda: nodes_by(network.degree),
        "in-degree": lambda: nodes_by(network.in_degree),
        "out-degree": lambda: nodes_by(network.out_degree),
        "first-mode degree": lambda: nodes_by(network.degree[network.is_first_mode]),
        "second-mode degree": lambda: nodes_by(network.degree[~np.asarray(network.is_first_mode)]),
        _EDGEWISE: lambda: pd.Series(
            np.bincount(shared_partners(network, n_jobs), minlength=1), name="edges"
        ),
        _DYADWISE: lambda: pairs_by_partners(network, sources),
        _DISTANCE: lambda: distance_counts(network, sources, n_jobs),
        _TRIADS: lambda: triad_census(network),
    }
    return {name: makers[name]() for name in panels or _panel_names(network, None) if name in makers}


def pairs_by_partners(network: Network, sources: np.ndarray) -> pd.Series:
    """Count pairs i, j by the nodes k with i -> k -> j, scaled up from `sources`."""
    matrix, n = network.adjacency, network.n_nodes
    steps = np.cumsum((matrix @ network.out_degree)[sources])
    counts = np.zeros(n)
    for block in np.split(sources, np.flatnonzero(np.diff(steps // PARTNER_STEPS_PER_BLOCK)) + 1):
        paths = sparse.coo_array(matrix[block] @ matrix)
        counts += np.bincount(paths.data[block[paths.row] != paths.col].astype(np.int64), minlength=n)
    counts[0] = len(sources) * (n - 1) - counts.sum()
    return pd.Series(np.trim_zeros(counts, "b") * n / len(sources) / (2 - network.directed), name="pairs")


def triad_census(network: Network) -> pd.Series:
    """Count the triads of each type, as the term ``triadcensus`` does."""
    plain = network.with_edges(network.source, network.target)
    plain.is_first_mode = None
    design = TermSet.from_formula(f"triadcensus(0:{15 if network.directed else 3})", plain)
    everyone, width = np.arange(network.n_nodes), len(design.names)
    graph = empty_graph(network.degree, design.sides)
    added = change_rows(graph, design.program, width, network.source, network.target, insert=True)[0][0]
    counts = design.of_empty(everyone, np.zeros_like(everyone)) + added
    return pd.Series(counts, [name.removeprefix("triadcensus.") for name in design.names], name="triads")


class NeighbourLists(NamedTuple):
    """Node i's neighbours are ``members[starts[i]:starts[i + 1]]``."""

    starts: np.ndarray
    members: np.ndarray


def _rows(network: Network) -> NeighbourLists:
    matrix = network.adjacency
    return NeighbourLists(*(part.astype(np.int64, copy=False) for part in (matrix.indptr, matrix.indices)))


def shared_partners(network: Network, n_jobs: int | None = None) -> np.ndarray:
    """Count for each edge i -> j the nodes k with i -> k -> j, in no particular order of edges."""
    # Each edge marks the longer of its two lists and walks the shorter, so a hub costs no more than a leaf.
    out = _rows(network)
    into = _rows(network.with_edges(network.target, network.source)) if network.directed else out
    counts: list[np.ndarray] = []
    source, target = network.source, network.target
    source_longer = np.diff(out.starts)[source] >= np.diff(into.starts)[target]
    order = np.flatnonzero(~source_longer)
    order = order[np.argsort(target[order])]
    halves = [
        (source[source_longer], target[source_longer], out, into),
        (target[order], source[order], into, out),
    ]
    for marked, walked, marked_rows, walked_rows in halves:
        steps = np.cumsum(np.diff(walked_rows.starts)[walked])
        cuts = np.flatnonzero(np.diff(steps // PARTNER_STEPS_PER_BLOCK))
        pieces = zip(np.split(marked, cuts), np.split(walked, cuts), strict=True)
        blocks = [(marked_rows, walked_rows, *piece) for piece in pieces]
        counts += map_blocks(lambda block: _common(*block), blocks, n_jobs)
    return np.concatenate(counts)


@kernel
def _common(
    of_marked: NeighbourLists, of_walked: NeighbourLists, marked: np.ndarray, walked: np.ndarray
) -> np.ndarray:
    (marked_starts, marked_rows), (walked_starts, walked_rows) = of_marked, of_walked
    mark = np.full(len(marked_starts), -1)
    counts = np.zeros(len(marked), np.int64)
    for edge in range(len(marked)):
        node, other = marked[edge], walked[edge]
        if edge == 0 or node != marked[edge - 1]:
            for place in range(marked_starts[node], marked_starts[node + 1]):
                mark[marked_rows[place]] = node
        count = 0
        for place in range(walked_starts[other], walked_starts[other + 1]):
            count += mark[walked_rows[place]] == node
        counts[edge] = count
    return counts


def distance_counts(network: Network, sources: np.ndarray, n_jobs: int | None = None) -> pd.Series:
    """Count pairs by geodesic distance, infinite where there is no path, scaled up from `sources`."""
    rows = _rows(network)
    size = WORD * max(1, 2**20 // (network.n_edges + network.n_nodes + 1))
    blocks = [sources[start : start + size] for start in range(0, len(sources), size)]
    searches = map_blocks(lambda block: _search(*rows, block), blocks, n_jobs)
    found = sum(searches, np.zeros(network.n_nodes + 1))
    found = np.trim_zeros(found[1:], "b")
    counts = np.append(found, len(sources) * (network.n_nodes - 1) - found.sum())
    scale = network.n_nodes / max(len(sources), 1) / (1 if network.directed else 2)
    return pd.Series(counts * scale, index=np.append(1 + np.arange(len(found)), np.inf), name="pairs")


@kernel
def _search(starts: np.ndarray, rows: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Search breadth first from all `sources` at once, each a bit in every node's row of words."""
    n, words = len(starts) - 1, (len(sources) + WORD - 1) // WORD
    counts, is_listed = np.zeros(n + 1, np.int64), np.zeros(n, np.bool_)
    seen, fresh = np.zeros((n, words), np.uint64), np.zeros((n, words), np.uint64)
    arriving = np.zeros((n, words), np.uint64)
    frontier, following = np.zeros(n, np.int64), np.zeros(n, np.int64)
    size, distance = len(sources), 0
    for bit in range(size):
        node = frontier[bit] = sources[bit]
        seen[node, bit // WORD] = fresh[node, bit // WORD] = np.uint64(1) << np.uint64(bit % WORD)
    while size:
        reached = 0
        for place in range(size):
            sender = np.uint64(frontier[place])
            for edge in range(starts[sender], starts[sender + np.uint64(1)]):
                other = np.uint64(rows[edge])
                if not is_listed[other]:
                    is_listed[other], following[reached] = True, other
                    reached += 1
                for word in range(words):
                    arriving[other, word] |= fresh[sender, word]
        size, distance = 0, distance + 1
        for place in range(reached):
            other, found = np.uint64(following[place]), 0
            for word in range(words):
                new = fresh[other, word] = arriving[other, word] & ~seen[other, word]
                seen[other, word] |= new
                arriving[other, word] = 0
                found += count_bits(new)
            is_listed[other] = False
            if found:
                counts[distance] += found
                frontier[size] = other
                size += 1
    return counts
