"""What the kernels of the chains share."""

from typing import NamedTuple

import numpy as np

from ...base.jit import helper
from ..terms.change import ChangeProgram, add_to_statistics
from ..terms.graph import unsigned
from .proposal import TieProposal


class Runaway(Exception):
    """A chain has gained so many ties that the model cannot be one of networks like the observed one."""


class ChainTarget(NamedTuple):
    """A distribution to sample: the log-odds that a unit in each slot adds, and the proposal."""

    energy: np.ndarray
    proposal: TieProposal


class TieList(NamedTuple):
    """A chain's ties, the fixed ones first and with room for more, and what they have added to each slot."""

    ties: np.ndarray
    n_fixed: int
    n_ties: int
    tallies: np.ndarray


class StepRange(NamedTuple):
    """The proposals from `step` up to `last`, with a record after every `interval`."""

    step: int
    last: int
    interval: int


@helper
def add_slots(program: ChangeProgram, amounts: np.ndarray, out: np.ndarray, row: int) -> None:
    """Turn an amount for each slot into statistics, and add them to a row of `out`."""
    for slot in range(len(amounts)):
        if amounts[slot]:
            add_to_statistics(program, unsigned(slot), amounts[slot], out, row)


@helper
def record(program: ChangeProgram, tallies: np.ndarray, n_free_ties: int, out: np.ndarray, row: int) -> None:
    """Add the statistics less the observed ones to a row of `out`, and end it with the number of ties."""
    out[row, -1] = n_free_ties
    add_slots(program, tallies, out, row)
