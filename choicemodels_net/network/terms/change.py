"""What one tie changes: the compiled interpreter of the instructions that counts are made of.

An instruction reports amounts in numbered slots, such as "a node went from degree 2 to 3". Statistics are
linear in the slots, so one compiled function serves every formula, and terms on one count share its cost.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numba.types import Type

from ...base.jit import address_of, helper, lean_kernel
from .graph import (
    MUTUAL,
    Graph,
    count_shared,
    empty_graph,
    holds,
    list_shared,
    member,
    mirror,
    signed,
    size,
    toggle,
)

# The kinds of instruction: those that read attributes alone, and those that read the graph.
MATCH, SUM, LEVEL, MIX, ABSDIFF, DENSE, SPARSE, RETURNED = range(8)
DEGREE, ENTRY, EDGEWISE, DYADWISE = range(8, 12)
# Those run by a function of their own, at the address B, on the data at C. PAIR reads attributes alone.
PAIR, CALLED = range(12, 14)
# An instruction's fields. FLIP swaps the tie's ends; A, B and C depend on the kind. Unless BY is 0, the first end's
# value in that column is added to the slot, or skips the instruction if it is negative.
N_FIELDS = 8
KIND, SLOT, TOP, FLIP, A, B, C, BY = range(N_FIELDS)
AS_IS = -1
SPARE_ENTRIES = 64


class ChangeProgram(NamedTuple):
    """Instructions with their data. The last three arrays are the CSR matrix from slots to statistics."""

    instructions: np.ndarray
    nodes: np.ndarray
    numbers: np.ndarray
    patterns: np.ndarray
    starts: np.ndarray
    columns: np.ndarray
    weights: np.ndarray


class Scratch(NamedTuple):
    slots: np.ndarray
    amounts: np.ndarray
    shared: np.ndarray
    spare: np.ndarray


class KnownShared(NamedTuple):
    """Two rows of the graph whose `n_shared` common nodes ``scratch.shared`` holds already, or -1 for none."""

    first: int
    second: int
    n_shared: int


class Site(NamedTuple):
    """What a called function is asked: where its data `start`, its first `slot`, the tie, and the entries so far."""

    start: int
    slot: int
    tail: int
    head: int
    present: int
    far: int
    returned: int
    count: int  # type: ignore[assignment]


def scratch_for(program: ChangeProgram) -> Scratch:
    """Make one thread's working space. The TOP of a called instruction is the lists of nodes that it needs."""
    n, kinds = len(program.nodes), program.instructions[:, KIND]
    lists = program.instructions[kinds == CALLED, TOP]
    walks = np.count_nonzero((kinds == EDGEWISE) | (kinds == DYADWISE))
    most = len(kinds) + n * walks + (n + SPARE_ENTRIES) * lists.sum() + SPARE_ENTRIES
    spare = np.empty(n * lists.max(initial=1) + 1, np.uint32)
    return Scratch(np.empty(most, np.uint32), np.empty(most), np.empty(n, np.uint32), spare)


def site_types() -> list[Type]:
    """List the types of the graph, the program, the scratch and the site that a called function takes."""
    whole, real, places = np.zeros((1, N_FIELDS), np.int64), np.zeros((1, 1)), np.zeros(1, np.uint32)
    program = ChangeProgram(whole, real, real[0], whole[0], places, places, real[0])
    examples = empty_graph(np.zeros(1, int), 1), program, scratch_for(program), Site(*[0] * len(Site._fields))
    return list(map(numba.typeof, examples))


@cache
def address(function: Callable[..., float]) -> int:
    """Compile a function that the interpreter calls, which returns the new number of entries, and find it."""
    return address_of(function, numba.float64(*site_types()))


def _caller(result: Type, in_llvm: ir.Type) -> Callable[..., float]:
    """Make a way to call compiled code by its address, which unlike a function argument keeps kernels cacheable."""

    def build(context: object, builder: ir.IRBuilder, signature: object, args: list[ir.Value]) -> object:
        values = [builder.extract_value(args[1], place) for place in range(len(args[1].type))]
        function = ir.FunctionType(in_llvm, [value.type for value in values])
        value = builder.call(builder.inttoptr(args[0], function.as_pointer()), values)
        return None if result == types.void else value

    return intrinsic(lambda typing_context, address, arguments: (result(types.int64, arguments), build))


call, call_for_effect = _caller(types.float64, ir.DoubleType()), _caller(types.void, ir.VoidType())


@helper
def find(index: np.ndarray, offset: int, row: int, column: int) -> int:
    """Find an entry of the sparse pattern at `offset` (row starts, then sorted columns), or give -1."""
    low, end = index[offset + row], index[offset + row + 1]
    high = end
    while low < high:
        middle = (low + high) >> 1
        if index[offset + middle] < column:
            low = middle + 1
        else:
            high = middle
    return low if low < end and index[offset + low] == column else -1


@helper
def of_attributes(
    program: ChangeProgram, kind: int, top: int, a: int, b: int, c: int, i: int, j: int, far: int
) -> tuple[int, float]:
    """Give the slot and the amount of an instruction that reads attributes alone."""
    x, y = program.nodes[np.uint64(i), np.uint64(a)], program.nodes[np.uint64(j), np.uint64(a)]
    if kind in (MATCH, RETURNED):
        return int(x), 1.0 if x == y else 0.0
    if kind == SUM:
        return 0, x + y * b
    if kind == LEVEL:
        return int(x), 1.0
    if kind == MIX:
        return int(x * top + y), 1.0
    if kind == ABSDIFF:
        power = program.numbers[b]
        return 0, abs(x - y) if power == 1 else abs(x - y) ** power
    if kind == DENSE:
        return 0, program.numbers[b + int(x * top + y)]
    place = -1 if far else find(program.patterns, c, int(x), int(y))
    return 0, 0.0 if place < 0 else program.numbers[b + place]


@helper
def change(
    graph: Graph,
    program: ChangeProgram,
    scratch: Scratch,
    tail: int,
    head: int,
    present: bool,
    far: bool,
    returned: int,
    known: KnownShared,
) -> int:
    """Write what the tie from `tail` to `head` adds into `scratch`, and count the entries.

    With `far`, the two nodes stand for any two like them that are too far apart to interact. `returned`
    overrides whether the reverse tie exists.
    """
    code, n, count = program.instructions, graph.n, np.uint64(0)
    first, second, n_shared = known
    if returned == AS_IS:
        returned = signed(graph.sides > 1 and not far and holds(graph, head, tail))
    for step in range(len(code)):
        kind, slot, top = code[step, KIND], code[step, SLOT], code[step, TOP]
        i, j = (head, tail) if code[step, FLIP] else (tail, head)
        if kind > RETURNED and code[step, BY]:
            shift = int(program.nodes[np.uint64(i), np.uint64(code[step, BY])])
            if shift < 0:
                continue
            slot += shift
        if kind <= RETURNED:
            level, amount = of_attributes(
                program, kind, top, code[step, A], code[step, B], code[step, C], i, j, far
            )
            amount *= returned if kind == RETURNED else 1
        elif kind == DEGREE:
            degree = size(graph, code[step, A] * n + i) - present
            if code[step, C]:
                degree += size(graph, code[step, B] * n + i)
            level, amount = min(degree, top), 1.0
        elif kind >= PAIR:
            site = Site(
                code[step, C], slot, i, j, signed(present), signed(far), signed(returned), signed(count)
            )
            count = np.uint64(call(code[step, B], (graph, program, scratch, site)))
            continue
        else:
            # Pairs of i and another node, which is tied to j, gain j as a partner.
            own, other = code[step, A], code[step, B]
            if kind != ENTRY and own == MUTUAL and not returned:
                continue
            near, walked = code[step, C] * n + i, (other if kind == ENTRY else mirror(graph, other)) * n + j
            if far:
                n_shared = 0
            elif kind != DYADWISE and (min(near, walked), max(near, walked)) != (first, second):
                first, second = min(near, walked), max(near, walked)
                n_shared = list_shared(graph, first, second, scratch.shared)
            if kind == ENTRY:
                level, amount = min(n_shared, top), 1.0
            elif far:
                level, amount = 0, float(size(graph, walked)) if kind == DYADWISE else 0.0
            else:
                for place in range(n_shared if kind == EDGEWISE else size(graph, walked)):
                    node = signed(scratch.shared[place]) if kind == EDGEWISE else member(graph, walked, place)
                    if node != i:
                        partners = count_shared(graph, own * n + i, other * n + node, scratch.spare) - present
                        scratch.slots[count], scratch.amounts[count] = slot + min(partners, top), 1.0
                        count += np.uint64(1)
                continue
        scratch.slots[count], scratch.amounts[count] = slot + level, amount
        count += np.uint64(1)
    return signed(count)


@helper
def add_to_statistics(program: ChangeProgram, slot: int, amount: float, out: np.ndarray, row: int) -> None:
    for entry in range(program.starts[slot], program.starts[slot + 1]):
        out[row, program.columns[entry]] += amount * program.weights[entry]


@lean_kernel
def changes(
    graph: Graph,
    program: ChangeProgram,
    scratch: Scratch,
    source: np.ndarray,
    target: np.ndarray,
    far: bool,
    returned: int,
    insert: bool,
    out: np.ndarray,
    tied: np.ndarray,
) -> None:
    """Add each dyad's change statistics to its row of `out`, and note which are `tied`.

    With `insert`, add the ties to the graph instead, one by one, and their changes to the first row.
    """
    for dyad in range(len(source)):
        i, j, unknown = source[dyad], target[dyad], KnownShared(signed(-1), signed(-1), signed(-1))
        present = tied[dyad] = not far and holds(graph, i, j)
        for entry in range(change(graph, program, scratch, i, j, present, far, returned, unknown)):
            row = 0 if insert else dyad
            add_to_statistics(program, scratch.slots[entry], scratch.amounts[entry], out, row)
        if insert:
            toggle(graph, i, j, present)
