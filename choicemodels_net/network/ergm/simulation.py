"""Networks drawn from a component."""

from collections.abc import Iterator, Sequence

import numpy as np

from .component import degenerate
from .sample_space import Piece
from .sampler import CHAINS, ChainRun, TieSampler
from .steps import Runaway

# Where coefficients were not fitted to the data, networks may be this much denser before they have run away.
SPARE_TIES_PER_NODE = 100
_PILOT_PER_CHAIN = 12
_TAUS_APART = 2.5


def draw_states(
    pieces: Sequence[Piece],
    etas: np.ndarray,
    density: float,
    n: int,
    seed: int,
    n_jobs: int | None,
    spare: int = 0,
    sweeps: tuple[float, float] | None = None,
) -> Iterator[list[np.ndarray]]:
    """Yield the free ties of every piece, `n` times.

    `etas` has one row of coefficients, or one for each draw. `sweeps` gives the burn-in and the interval;
    without it, a pilot run measures what makes the draws independent. For the others, see `TieSampler`.
    """
    with TieSampler(pieces, density, seed, n_jobs, spare) as sampler:
        run = ChainRun(sampler, etas.mean(axis=0), chains=min(n if sweeps else max(n, 2), CHAINS))
        try:
            if sweeps is not None:
                run.advance(1, max(sweeps[0] - sweeps[1], 0))
            elif not run.extend(_PILOT_PER_CHAIN * len(run.chains)):
                raise degenerate("its simulated networks stay in one of several very different states")
            apart = sweeps[1] if sweeps else _TAUS_APART * run.tau * (1 if len(etas) == 1 else 2)
            yield from run.states(n, apart, None if len(etas) == 1 else etas)
        except Runaway:
            raise degenerate("its simulated networks fill up with ties") from None
