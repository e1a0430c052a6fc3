"""The start of a fit whose networks all have the same number of ties, so that no dyad can change on its own."""

from dataclasses import replace

import numpy as np

from ...base.errors import listing
from ...base.random import stream
from .chain import TieChain
from .component import Component, ComponentFit
from .dyad_table import MoveTable
from .rewiring import PROBE, Purpose
from .sampler import ChainRun, TieSampler, proposing
from .steps import ChainTarget, StepRange

_MOVES_PER_TIE, _FEWEST_MOVES, _MOST_VALUES = 20, 4000, 2**24
_SWEEPS_APART, _UNIFORM_DRAWS = 2.0, 24
_ROUNDING = 1e-9  # as a share of what one tie adds to a statistic


def probe(chain: TieChain, target: ChainTarget, n_moves: int, rng: np.ndarray, block: int) -> np.ndarray:
    """Give a row for each possible one of `n_moves` moves: its change in the statistics, then its weight."""
    out = np.zeros((n_moves, len(chain.piece.design.names) + 1))
    for step in range(0, n_moves, block):
        chain.walk(target, rng, StepRange(step, min(step + block, n_moves), 1), out, Purpose.plain(PROBE))
    return out[out[:, -1] > 0]


def move_table(component: Component, seed: int, n_jobs: int | None) -> MoveTable:
    """Tabulate moves from the observed network, which together count as much as its ties would.

    Networks that are drawn uniformly from the space add rows of next to no weight. They show what can vary at all.
    """
    (piece,) = component.pieces
    width = len(piece.design.names)
    n_moves = min(
        max(_MOVES_PER_TIE * (len(piece.ties) + len(piece.nodes)), _FEWEST_MOVES), _MOST_VALUES // width
    )
    with TieSampler([piece], 0.0, seed, n_jobs) as sampler:
        run = ChainRun(sampler, np.zeros(width), chains=1)
        moves = probe(proposing(run.chains[0])[0], run.targets[0], n_moves, stream(seed), sampler.block)
        uniform = run.advance(_UNIFORM_DRAWS, _SWEEPS_APART)[0, :, :-1] + piece.shortfall
    if not len(moves) and not uniform.any():
        raise ValueError(
            "No other network was found that obeys the constraints, so nothing can be estimated."
        )
    scale = np.abs(piece.changes(*piece.ties.T)[0]).max(axis=0, initial=0)
    changes = np.vstack([moves[:, :-1], uniform])
    changes[np.abs(changes) <= _ROUNDING * scale * np.sqrt(n_moves)] = 0
    weights = moves[:, -1] * len(piece.ties) / max(moves[:, -1].sum(), 1)
    slight = 1e-3 / (1 + ((uniform / np.where(scale > 0, scale, 1)) ** 2).max(axis=1))
    return MoveTable(changes, np.append(weights, slight), piece.shortfall, (scale > 0) & ~changes.any(axis=0))


def hold_constant_terms(component: Component, table: MoveTable, fit: ComponentFit) -> ComponentFit:
    """Leave at 0 the coefficients of statistics that the constraints fix, as ``edges`` or a degree's count."""
    parameters, size = component.parameters, len(fit.theta)
    varies = np.bincount(parameters.owner, table.ranges.largest > 0, size) > 0
    constant = fit.free & ~varies & (np.bincount(parameters.owner, table.cancels, size) > 0)
    constant[parameters.decays] = constant[np.array(parameters.decays, int) - 1]
    if not constant.any():
        return fit
    note = f"The constraints fix {listing(component.names[constant])}, which therefore has no estimate."
    return replace(fit, free=fit.free & ~constant, is_constant=constant, notes=[note])
