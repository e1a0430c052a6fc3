"""The changing graph that kernels work on.

Each node has a row of neighbours on each side: one side if undirected, else `OUT`, `IN` and, where a term
needs it, `MUTUAL`. Row ``side * n + node`` is an unsorted list, and a set of bits. In a small graph the bits
are the row itself; in a large one they are a filter that rules out most nodes without reading the list.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from ...base.jit import helper, kernel

OUT, IN, MUTUAL = range(3)
START, SIZE, ROOM = range(3)
_LONG_ROW = 32
_EXACT_NODES = 512
# Arrays and indices are unsigned, which spares numba its check for negative indices. Arithmetic is signed.
signed: Any = np.int64
unsigned: Any = np.uint32
# numba compiles a helper once more for each constant that it is given, unless that is cast like this.
truth: Any = np.bool_


class Graph(NamedTuple):
    n: int
    sides: int
    exact: bool
    rows: np.ndarray
    pool: np.ndarray
    bits: np.ndarray

    def clone(self) -> "Graph":
        return self._replace(rows=self.rows.copy(), pool=self.pool.copy(), bits=self.bits.copy())

    def ties(self) -> np.ndarray:
        """List the ties as rows of two nodes, each tie once."""
        starts, sizes = self.rows[: self.n, [START, SIZE]].astype(np.int64).T
        source = np.repeat(np.arange(self.n), sizes)
        target = self.pool[(starts - np.cumsum(sizes) + sizes)[source] + np.arange(len(source))]
        ties = np.column_stack([source, target])
        return ties if self.sides > 1 else ties[source < target]


def empty_graph(degrees: np.ndarray, sides: int) -> Graph:
    """Make a graph without ties, with room for these `degrees` to double."""
    n, typical = len(degrees), int(degrees.sum() / max(len(degrees), 1))
    last_word = max(n - 1, 0) // 64
    words = 1 << (last_word if n <= _EXACT_NODES else min(typical // 3, last_word)).bit_length()
    room = np.tile(np.minimum(2 * np.maximum(degrees, typical) + (64 if n <= _EXACT_NODES else 10), n), sides)
    if room.sum() >= 2**32:
        raise ValueError("The network has too many ties to simulate: the limit is about 200 million.")
    rows = np.zeros((sides * n, 3), np.uint32)
    rows[:, START], rows[:, ROOM] = np.cumsum(room) - room, room
    pool, bits = np.zeros(room.sum(), np.uint32), np.zeros((sides * n, words), np.uint64)
    return Graph(n, sides, n <= 64 * words, rows, pool, bits)


@intrinsic
def count_bits(typing_context: object, word: types.Type) -> object:
    return types.int64(types.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@helper
def _word(graph: Graph, node: int) -> np.uint64:
    return np.uint64((node >> 6) & (graph.bits.shape[1] - 1))


@helper
def _bit(node: int) -> np.uint64:
    return np.uint64(1) << np.uint64(node & 63)


@helper
def mirror(graph: Graph, side: int) -> int:
    """Find the side on which a neighbour lists the node in return."""
    return 1 - side if graph.sides > 1 and side != MUTUAL else side


@helper
def size(graph: Graph, row: int) -> int:
    return signed(graph.rows[np.uint64(row), SIZE])


@helper
def member(graph: Graph, row: int, place: int) -> int:
    return signed(graph.pool[np.uint64(graph.rows[np.uint64(row), START] + place)])


@helper
def _place(graph: Graph, row: int, node: int) -> int:
    place = size(graph, row) - 1
    while place >= 0 and member(graph, row, place) != node:
        place -= 1
    return place


@helper
def holds(graph: Graph, row: int, node: int) -> bool:
    """Tell whether `node` is in `row`."""
    found = (graph.bits[np.uint64(row), _word(graph, node)] & _bit(node)) != 0
    if graph.exact or not found:
        return found
    if size(graph, row) > _LONG_ROW:  # a hub's neighbours mostly have shorter lists
        side = signed(row >= graph.n) + signed(row >= 2 * graph.n)
        if row - side * graph.n == node:
            return False
        row, node = mirror(graph, side) * graph.n + node, row - side * graph.n
    return _place(graph, row, node) >= 0


@helper
def _overlap(graph: Graph, first: int, second: int) -> int:
    total = 0
    for word in range(graph.bits.shape[1]):
        total += count_bits(graph.bits[np.uint64(first), word] & graph.bits[np.uint64(second), word])
    return total


@helper
def _walk_shared(graph: Graph, first: int, second: int, found: np.ndarray) -> int:
    if size(graph, first) > size(graph, second):
        first, second = second, first
    total = 0
    for place in range(size(graph, first)):
        node = member(graph, first, place)
        if holds(graph, second, node):
            found[np.uint64(total)] = node
            total += 1
    return total


@helper
def count_shared(graph: Graph, first: int, second: int, scratch: np.ndarray) -> int:
    """Count the nodes that two rows share."""
    if graph.exact:
        return _overlap(graph, first, second)
    return _walk_shared(graph, first, second, scratch)


@helper
def list_shared(graph: Graph, first: int, second: int, found: np.ndarray) -> int:
    """Write the nodes that two rows share into `found`, and count them."""
    if not graph.exact:
        return _walk_shared(graph, first, second, found) if _overlap(graph, first, second) else 0
    total = 0
    for word in range(graph.bits.shape[1]):
        both = graph.bits[np.uint64(first), word] & graph.bits[np.uint64(second), word]
        while both:
            rest = both & (both - np.uint64(1))
            found[np.uint64(total)] = 64 * word + count_bits((both ^ rest) - np.uint64(1))
            total += 1
            both = rest
    return total


@helper
def _insert(graph: Graph, row: int, node: int) -> bool:
    at, count = np.uint64(row), size(graph, row)
    graph.pool[np.uint64(graph.rows[at, START] + count)] = node
    graph.rows[at, SIZE] = count + 1
    graph.bits[at, _word(graph, node)] |= _bit(node)
    return count + 1 == graph.rows[at, ROOM]


@helper
def _delete(graph: Graph, row: int, node: int) -> None:
    at, last = np.uint64(row), size(graph, row) - 1
    start, moved = graph.rows[at, START], member(graph, row, last)
    span, twin = 64 * graph.bits.shape[1] - 1, False
    for place in range(last):  # no early exit: the loop also finds other nodes that need the same bit
        other = member(graph, row, place)
        other = moved if other == node else other
        graph.pool[np.uint64(start + place)] = other
        twin |= (other ^ node) & span == 0
    graph.rows[at, SIZE] = last
    if not twin:
        graph.bits[at, _word(graph, node)] &= ~_bit(node)


@helper
def toggle(graph: Graph, i: int, j: int, present: bool) -> bool:
    """Remove the tie if `present`, else add it. True means that a row has no room left."""
    full = False
    entries = 4 if graph.sides > MUTUAL and holds(graph, j, i) else 2
    for entry in range(entries):
        row = min(entry, graph.sides - 1) * graph.n + i
        if present:
            _delete(graph, row, j)
        else:
            full |= _insert(graph, row, j)
        i, j = j, i
    return full


@helper
def has_tie(graph: Graph, i: int, j: int) -> bool:
    """Tell whether there is a tie from `i` to `j`. For the change function of a `Custom` count."""
    return holds(graph, i, j)


@kernel
def neighbours(graph: Graph, i: int, incoming: bool = False) -> np.ndarray:
    """List the nodes that `i` has ties to, or from. For the change function of a `Custom` count."""
    row = i + graph.n if incoming and graph.sides > 1 else i
    start = signed(graph.rows[row, START])
    return graph.pool[start : start + size(graph, row)]
