"""Hash tables for kernels. Keys are sums of scrambled numbers, which collide once in 2^64; 0 is no key."""

from __future__ import annotations

import numpy as np

from admg2pymc.runtime.jit import inlined

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inlined
def scrambled(value: int) -> int:
    """SplitMix64's finalizer."""
    z = np.uint64(value) * _GOLDEN + _GOLDEN
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64(z ^ z >> np.uint64(31))  # type: ignore[return-value]


@inlined
def home_of(keys: np.ndarray, key: int) -> int:
    """A key's first place among a power of two. A cache that may forget keeps it there, in place of any other."""
    return key >> 32 & len(keys) - 1


@inlined
def slot_of(keys: np.ndarray, key: int) -> int:
    """Where a table that forgets nothing has the key, or else the empty place for it."""
    slot = home_of(keys, key)
    while keys[slot] and keys[slot] != key:
        slot = slot + 1 & len(keys) - 1
    return slot
