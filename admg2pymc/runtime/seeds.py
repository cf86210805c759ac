"""Seeds that depend on what is sampled, and not on when or where."""

from __future__ import annotations

import hashlib
from numbers import Integral

import numpy as np

from admg2pymc.errors import InputError, option

RandomSeed = int | np.random.Generator | None


def as_seed(random_seed: RandomSeed) -> int:
    """A `random_seed` argument as an integer that repeats the run."""
    if random_seed is None or isinstance(random_seed, np.random.Generator):
        return int(np.random.default_rng(random_seed).integers(2**63))
    if not isinstance(random_seed, Integral) or random_seed < 0:
        raise InputError(
            f"{option('random_seed')} must be a whole number from 0 up or a Generator, not {random_seed!r}"
        )
    return int(random_seed)


def stream(seed: int, *purpose: object) -> np.random.Generator:
    """An independent generator for each purpose, which is made of strings, integers and tuples of them."""
    digest = hashlib.sha256(repr(purpose).encode()).digest()
    return np.random.default_rng([seed, int.from_bytes(digest)])
