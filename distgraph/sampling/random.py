"""Counter-based random numbers: a draw depends on its key alone, never on who draws it or when."""

from enum import IntEnum

import numpy as np
from numba import njit


class Purpose(IntEnum):
    """Keeps the draws for different things independent under one seed."""

    WALKS = 1
    NEGATIVES = 2
    RANKED_SAMPLE = 3


@njit(cache=True, nogil=True, inline="always")
def fold(key: int, counter: int) -> int:
    """Derive a new int64 key, with SplitMix64's mixing function."""
    bits = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@njit(cache=True, nogil=True, inline="always")
def uniform(key: int) -> float:
    """Return the key's number in [0, 1)."""
    return (key & (2**53 - 1)) * 2.0**-53


@njit(cache=True, nogil=True, inline="always")
def below(key: int, bound: int) -> int:
    """Return the key's integer in [0, bound)."""
    return int(uniform(key) * bound)


def root_key(seed: int, purpose: Purpose, epoch: int) -> int:
    return fold(fold(fold(0, seed), int(purpose)), epoch)
