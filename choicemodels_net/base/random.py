"""Seeds, and a generator that kernels carry in a one-element array."""

import secrets

import numpy as np

from .jit import helper

Seed = int | np.random.Generator | None


def resolve_seed(seed: Seed) -> int:
    """Fix the seed of a job, so that every block and every later pass can derive its own from it."""
    return secrets.randbits(63) if seed is None else int(np.random.default_rng(seed).integers(2**63))


def stream(seed: int, *position: int) -> np.ndarray:
    """Make the generator state for the piece of work at `position`."""
    return np.random.SeedSequence([seed, *position]).generate_state(1, np.uint64)


@helper
def mix(value: np.uint64) -> np.uint64:
    """Scramble 64 bits (the SplitMix64 finaliser)."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@helper
def uniform(state: np.ndarray) -> float:
    """Draw from [0, 1)."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    return np.int64(mix(state[0]) >> np.uint64(11)) * 2.0**-53


@helper
def below(state: np.ndarray, bound: int) -> int:
    """Draw from 0, ..., bound - 1."""
    return int(uniform(state) * bound)
