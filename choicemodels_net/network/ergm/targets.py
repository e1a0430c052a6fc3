"""A network whose statistics are near given targets, found by simulated annealing.

The likelihood depends on the data only through the statistics, so a fit needs no network that has them exactly. It
needs one to start from, and allows for what that one falls short by.
"""

from dataclasses import replace

import numpy as np

from ...base.errors import listing
from ...base.newton import invert
from ...base.random import stream
from ...base.threads import progress
from .chain import TieChain
from .degree_rule import DegreeRule
from .fixed_count import probe
from .proposal import Proposer
from .rewiring import APPROACH, Purpose
from .sample_space import Piece
from .sampler import STEPS_PER_BLOCK
from .steps import ChainTarget, Runaway, StepRange

MOST_TIES = 10**7
_ROUNDS, _COOLING = 40, 0.8
_PROBES, _STEPS_PER_TIE, _FEWEST_STEPS = 4000, 20, 20_000
# In the end a statistic may miss its target by what this many ties change it, plus this share.
_SPARE_MOVES, _SPARE_SHARE = 3, 0.01


def ties_near_targets(piece: Piece) -> np.ndarray:
    """Change the free ties of a piece until its statistics are within about one tie of its targets."""
    space, names, gap = piece.space, np.array(piece.design.names), -piece.shortfall
    wanted, aimed = piece.observed[1] - gap, np.isin(names, list(piece.targets or ()))
    rule = piece.rule or DegreeRule.none(space.n_nodes, space.directed, space.is_first_mode)
    chain, rng = TieChain(replace(piece, rule=rule), min(piece.n_free, MOST_TIES)), stream(0)
    proposal = Proposer(piece, max(len(piece.ties), space.n_nodes)).at(np.zeros(len(names)))
    target = ChainTarget(np.zeros(len(chain.tallies)), proposal)
    with progress("Approaching the targets", unit="proposal") as bar:
        for round_ in range(_ROUNDS):
            changes = probe(chain, target, _PROBES, rng, STEPS_PER_BLOCK)[:, :-1]
            unit = np.abs(changes).max(axis=0, initial=0)
            unit[unit == 0] = 1
            if (np.abs(gap) < unit * (1 - 1e-9))[aimed].all():
                return chain.free_ties
            # Distances are measured in typical moves, so that terms' units and correlations do not matter.
            moments = (changes.T @ changes + np.diag(unit**2)) / (len(changes) + 1)
            metric = np.zeros_like(moments)
            metric[np.ix_(aimed, aimed)] = invert(moments[np.ix_(aimed, aimed)])
            purpose = Purpose(APPROACH, gap, metric, aimed.sum() * _COOLING**round_)
            n_steps = max(_STEPS_PER_TIE * (chain.n_ties + space.n_nodes), _FEWEST_STEPS)
            for step in range(0, n_steps, STEPS_PER_BLOCK):
                steps = StepRange(step, min(step + STEPS_PER_BLOCK, n_steps), 1)
                try:
                    chain.walk(target, rng, steps, np.zeros((0, 0)), purpose)
                except Runaway:
                    raise ValueError(f"target_stats asks for more than {MOST_TIES:,} ties.") from None
                bar.update(steps.last - step)
    if (missed := aimed & (np.abs(gap) > _SPARE_MOVES * unit + _SPARE_SHARE * np.abs(wanted))).any():
        nearest = ", ".join(f"{value:.6g}" for value in (wanted + gap)[missed][:5])
        raise ValueError(
            f"No network was found with these target_stats: the nearest has {nearest} for {listing(names[missed])}. "
            "Check that the targets are possible together, and under the constraints."
        )
    return chain.free_ties
