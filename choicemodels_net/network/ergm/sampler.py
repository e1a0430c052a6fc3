"""Chains on threads, run for as long as their effective sample size requires.

Time is counted in sweeps of about one proposal for each tie, and tau is the number of sweeps between independent draws.
A run records about five states for each tau, estimates tau from them, and thins its record when tau turns out longer.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Self, cast

import numpy as np

from ...base.random import stream
from ...base.threads import map_blocks, progress, thread_count
from .chain import TieChain
from .controls import controlled_mean
from .diagnostics import autocorrelation_time
from .proposal import Proposer
from .sample_space import Piece
from .scanning import SWEEPS_PER_PASS, ScanChain, is_worth_scanning
from .steps import ChainTarget, StepRange

CHAINS = 4
PILOT = 48
STEPS_PER_BLOCK = 2**19
# A chain that needs more sweeps than this for an independent draw is taken not to mix.
SLOWEST = 1500
_DRAWS_PER_TAU = 5
_BURN_TAUS = 5
_FEWEST_DRAWS, _FEWEST_SCANNED = 32, 16  # of each chain. Scans lie further apart.
_WORTH_A_LOOK = 10**4  # proposals of each chain, against the time that it takes to assess a run
_THREADED_STEPS = 2**15

Watch = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def proposing(chains: Sequence[TieChain | ScanChain]) -> list[TieChain]:
    """Take the chains of a sampler that does not scan."""
    return cast("list[TieChain]", chains)


def derived_seed(seed: int, *position: int) -> int:
    """Give one part of a job a seed of its own."""
    return int(stream(seed, *position)[0])


def _most_ties(piece: Piece, typical: int, spare: int) -> int:
    """Allow three times the typical ties, or half the way to a full graph, or `spare` for each node."""
    if piece.rule is not None and piece.rule.fixes_count:
        return len(piece.ties)
    if piece.sign < 0:  # missing dyads may well be far denser than the others
        return piece.n_free
    halfway = (typical + piece.n_free) // 2 + int(3 * np.sqrt(piece.n_free))
    return min(max(min(3 * typical + 100, halfway), spare * len(piece.nodes)), piece.n_free)


class TieSampler:
    """What all runs on some pieces share. It shows progress while it is open as a context manager.

    A sweep is about one proposal for each tie. A piece's typical ties are the observed ones, or `density`
    times its dyads if that is more. A chain with far more ties than those has run away. The statistics of
    a piece with a negative sign, which imputes missing dyads, are taken from those of the others.
    With `may_scan`, the chains are those of `scanning` where they are quicker.
    """

    def __init__(
        self,
        pieces: Sequence[Piece],
        density: float,
        seed: int,
        n_jobs: int | None,
        spare: int = 0,
        may_scan: bool = True,
    ) -> None:
        self.pieces, self.seed, self.n_jobs = list(pieces), seed, thread_count(n_jobs)
        self.weights = pieces[0].design.weights
        ties = [max(len(piece.ties), int(density * piece.n_free)) for piece in pieces]
        typical = list(zip(pieces, ties, strict=True))
        self.sweeps = [16 + max(count, min(len(piece.nodes) // 2, piece.n_free)) for piece, count in typical]
        self.scans = may_scan and is_worth_scanning(pieces, self.sweep)
        self.proposers = [] if self.scans else list(map(Proposer, pieces, ties))
        kind = ScanChain if self.scans else TieChain
        self.observed: list[TieChain | ScanChain] = [
            kind(piece, _most_ties(piece, count, spare)) for piece, count in typical
        ]
        self.signs = np.array([piece.sign for piece in pieces])
        self.imputes = bool((self.signs < 0).any())
        self.shortfall = np.sum([piece.shortfall for piece in pieces], axis=0)
        self.typical_ties = sum(count for piece, count in typical if piece.sign > 0)
        self.n_free = sum(piece.n_free for piece in pieces if piece.sign > 0)
        # A block must stay short, and a removal takes time in proportion to the degrees at the ends of its tie.
        degrees = np.concatenate([np.bincount(piece.all_ties.ravel()) for piece in pieces]).astype(float)
        removal = min(degrees @ degrees / max(degrees.sum(), 1) / 12, 128)
        self.block = int(STEPS_PER_BLOCK / max(removal, *(piece.effort for piece in pieces))) + 1
        self._streams = 0

    def __enter__(self) -> Self:
        self.bar = progress("Sampling networks", unit="proposal")
        return self

    def __exit__(self, *_: object) -> None:
        self.bar.close()

    @property
    def sweep(self) -> int:
        return sum(self.sweeps)

    def possible(self, sweeps: float) -> float:
        """Round some sweeps to what can lie between two records."""
        return max(round(sweeps / SWEEPS_PER_PASS), 1) * SWEEPS_PER_PASS if self.scans else sweeps

    def intervals(self, sweeps: float) -> list[int]:
        """Count each piece's steps in so many sweeps."""
        if self.scans:
            passes = round(self.possible(sweeps) / SWEEPS_PER_PASS)
            return [passes * max(piece.n_free, 1) for piece in self.pieces]
        return [max(round(sweeps * sweep), 1) for sweep in self.sweeps]

    def stream(self) -> np.ndarray:
        self._streams += 1
        return stream(self.seed, self._streams)


class ChainRun:
    """Chains at one value of the coefficients, which start where `after` stopped, or else at the data.

    Attributes
    ----------
    draws : ndarray
        (chains, draws, statistics + 1) after burn-in: the statistics less the observed ones, then the ties.
    imputed : ndarray
        (chains, draws, statistics or 0): what the missing dyads add to the observed statistics in those.
    scores : ndarray
        (chains, draws, statistics or 0): the pseudo-likelihood's scores since the draws before, if chains scan.
    tau : float
        The sweeps between independent draws, at first as guessed or as `after` found.
    """

    def __init__(
        self,
        sampler: TieSampler,
        eta: np.ndarray,
        after: "ChainRun | None" = None,
        chains: int = CHAINS,
        tau: float = 6.0,
    ) -> None:
        self.sampler, self.eta = sampler, eta
        self._aim_at(eta)
        starts = [sampler.observed] * chains if after is None else after.chains
        self.chains: list[list[TieChain | ScanChain]] = [
            [chain.clone() for chain in start] for start in starts
        ]
        self._rngs = [[sampler.stream() for _ in start] for start in starts]
        self.tau: float = tau if after is None else after.tau
        self._spacing = sampler.possible(self.tau / _DRAWS_PER_TAU)
        self._record = np.zeros((len(starts), 0, len(eta) * (1 + sampler.imputes + sampler.scans) + 1))
        self._keep(0)
        self.ess = 0.0

    def _aim_at(self, eta: np.ndarray) -> None:
        self._energy = self.sampler.weights @ eta
        self.targets = [ChainTarget(self._energy, proposer.at(eta)) for proposer in self.sampler.proposers]

    @property
    def statistics(self) -> np.ndarray:
        """The draws of all chains, one to a row."""
        return self.draws[..., :-1].reshape(-1, len(self.eta))

    def _keep(self, burn: int) -> None:
        kept, end_of_draws = self._record[:, burn:], len(self.eta) + 1
        end_of_imputed = end_of_draws + len(self.eta) * self.sampler.imputes
        self.draws, self.imputed = kept[..., :end_of_draws], kept[..., end_of_draws:end_of_imputed]
        self.scores = kept[..., end_of_imputed:]

    def mean_of(self, series: np.ndarray, jacobian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Estimate the means of `series`, which follow `draws`, and their variances. See `controls`.

        The columns of `jacobian` are the combinations of the scores that may serve.
        """
        scores = self.scores @ jacobian if self.sampler.scans else self.scores
        return controlled_mean(series, scores, self.tau / self._spacing)

    @property
    def sides(self) -> list[np.ndarray]:
        """The statistics of the model's draws, and with missing dyads then those of the imputations, one to a row."""
        if not self.sampler.imputes:
            return [self.statistics]
        imputed = self.imputed.reshape(-1, len(self.eta))
        return [self.statistics + imputed, imputed]

    @property
    def imputed_ties(self) -> list[np.ndarray]:
        """The ties that the first chain has now among each piece's missing dyads."""
        return [chain.free_ties for chain in self.chains[0] if chain.piece.sign < 0]

    @property
    def reached(self) -> np.ndarray:
        """The mean of `statistics`, or if a chain has run away, its own."""
        runaways = [pieces for pieces in self.chains if any(chain.has_run_away for chain in pieces)]
        if runaways:
            return sum(chain.piece.sign * chain.tallies for chain in runaways[0]) @ self.sampler.weights
        return self.statistics.mean(axis=0)

    def advance(self, n_draws: int, sweeps: float) -> np.ndarray:
        """Give `n_draws` further `draws` of every chain, `sweeps` apart. Raises `Runaway`."""
        return self._records(n_draws, sweeps)[..., : len(self.eta) + 1]

    def _records(self, n_draws: int, sweeps: float) -> np.ndarray:
        sampler, width = self.sampler, len(self.eta)
        intervals = sampler.intervals(sweeps)
        out = np.zeros((len(self.chains), len(intervals), n_draws, (width + 1) * (1 + sampler.scans)))

        def walk(task: tuple[int, int, int]) -> int:
            chain, piece, step = task
            last = min(step + sampler.block, n_draws * intervals[piece])
            rng, rows = self._rngs[chain][piece], out[chain, piece]
            own, steps = self.chains[chain][piece], StepRange(step, last, intervals[piece])
            if isinstance(own, ScanChain):
                own.walk(self._energy, rng, steps, rows)
            else:
                own.walk(self.targets[piece], rng, steps, rows)
            return last - step

        threads = sampler.n_jobs if n_draws * max(intervals) > _THREADED_STEPS // len(self.chains) else 1
        for step in range(0, n_draws * max(intervals), sampler.block):
            pieces = [piece for piece, interval in enumerate(intervals) if step < n_draws * interval]
            tasks = [(chain, piece, step) for piece in pieces for chain in range(len(self.chains))]
            for steps in map_blocks(walk, tasks, threads) if threads > 1 else map(walk, tasks):
                sampler.bar.update(steps)
        whole, imputed = (out[:, sampler.signs == sign].sum(axis=1) for sign in (1, -1))
        net = whole - imputed
        parts = [net[..., :width] - sampler.shortfall, whole[..., width, None]]
        parts += [imputed[..., :width]] * sampler.imputes
        return np.concatenate([*parts, net[..., width + 1 : -1]], axis=2)

    def extend(
        self, goal: float, watch: Watch | None = None, enough: Callable[[], bool] = lambda: False
    ) -> bool:
        """Sample until the draws are worth `goal` independent ones. False means that they mix too slowly for that.

        `watch` turns the statistics into the series whose means are wanted, and others that must merely have
        mixed, as the number of ties must. By default, all statistics are wanted. `enough` may end the run early.
        """
        while self.ess < goal:
            have, per_tau = self._record.shape[1], self.tau / self._spacing
            need = goal * (self._cost / self._spacing if have else per_tau) / len(self.chains)
            need = 1.05 * (need + min(need / 3, _BURN_TAUS * per_tau))
            if have:
                lacking = need - have
                if lacking > have / 2 and lacking * self._spacing * self.sampler.sweep > _WORTH_A_LOOK:
                    lacking /= 2  # a run this short may well have overstated tau
                more = int(min(max(lacking, have // 10, 8), 3 * have))
            else:
                more = int(min(max(need, _FEWEST_SCANNED if self.sampler.scans else _FEWEST_DRAWS), 400))
            self._record = np.concatenate([self._record, self._records(more, self._spacing)], axis=1)
            self._assess(watch or (lambda statistics: (statistics, statistics[..., :0])))
            if self.tau > max(SLOWEST, 1e5 / self.sampler.sweep):
                return False
            if enough():
                break
        return True

    def _assess(self, watch: Watch) -> None:
        def times(draws: np.ndarray) -> tuple[float, float]:
            wanted, others = watch(draws[..., :-1])
            taus = autocorrelation_time(np.concatenate([wanted, others, draws[..., -1:]], axis=2))
            return taus[: wanted.shape[2]].max(initial=1), taus.max()

        length = self._record.shape[1]
        self._keep(length // 4)
        tau, slowest = times(self.draws)
        burn = min(length // 4, int(_BURN_TAUS * slowest) + 1)
        self._keep(burn)
        if burn < length // 4:
            tau, slowest = times(self.draws)
        total = len(self.chains) * (length - burn)
        # A short run must be long for the slowest series too, or it could not tell how slow that is.
        self.ess = min(total / tau, max(total / slowest, 3 * (total / slowest - PILOT)))
        self.tau, self._cost = slowest * self._spacing, total / self.ess * self._spacing
        while slowest > 6 * _DRAWS_PER_TAU and self._record.shape[1] >= 128:
            self._record = self._record[:, ::-2][:, ::-1]
            self._spacing, slowest = 2 * self._spacing, slowest / 2

    def states(self, n: int, sweeps: float, etas: np.ndarray | None = None) -> Iterator[list[np.ndarray]]:
        """Yield the free ties of every piece in `n` states, taking turns among the chains, `sweeps` apart.

        With `etas`, each state is drawn at the coefficients of its own row, starting at the data.
        """
        for start in range(0, n, len(self.chains) if etas is None else 1):
            if etas is not None:
                self._aim_at(etas[start])
                self.chains = [[chain.clone() for chain in self.sampler.observed]]
            self.chains = self.chains[: n - start]
            self.advance(1, sweeps)
            for pieces in self.chains:
                yield [chain.free_ties for chain in pieces]
