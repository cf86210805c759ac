"""How often `missing="model"` refuses a table for an unused column, when it should not and when it should.

python -m examples.studies.unused_columns [tables for each row]
"""

import itertools
import sys

import numpy as np
import pandas as pd

import admg2pymc as ap
from admg2pymc.data.frames import tabulate

COLUMNS = 50
SIZES = (100, 1000, 10_000)


def coin(rng, logit):
    return (rng.random(len(logit)) < 1 / (1 + np.exp(-logit))) * 1


def disguised(rng, signal, kind):
    """A noisy copy of a signal, as a number, a flag, a rare flag, a scale or a site."""
    noisy = signal + rng.normal(0, 1, len(signal))
    cuts = [None, [0.5], [0.97], [0.1, 0.4, 0.8, 0.95], np.linspace(0.3, 0.99, 24)][kind % 5]
    return noisy if cuts is None else np.searchsorted(np.quantile(noisy, cuts), noisy)


def table(rng, n, related):
    """Y has two to four levels and 5 to 60% gaps, which depend on X and on a trait that is independent of Y."""
    c, trait = rng.integers(3, size=n), rng.normal(0, 1, n)
    x = coin(rng, c - 1.0)
    y = sum(coin(rng, rng.uniform(-3, 0) + x + 0.5 * c) for _ in range(rng.integers(1, 4)))
    signal = {"neither": x + c, "the gaps": 2 * trait, "the values": 2 * y, "both": 0 * y}[related]
    columns = {f"D{k}": disguised(rng, signal, k) for k in range(COLUMNS)}
    if related == "both":
        trait = columns["D0"] = disguised(rng, 2 * y, 0)
        trait = (trait - trait.mean()) / trait.std()
    gaps = coin(rng, rng.uniform(-4, 0) + x + 1.5 * trait) == 1
    return pd.DataFrame({"C": c, "X": x, "Y": np.where(gaps, np.nan, y), **columns})


def is_refused(data):
    try:
        tabulate(data, ["C", "X", "Y"], missing="model")
    except ap.InputError:
        return True
    return False


if __name__ == "__main__":
    tables = int(sys.argv[1]) if sys.argv[1:] else 200
    for seed, (related, n) in enumerate(
        itertools.product(("the gaps", "the values", "neither", "both"), SIZES)
    ):
        rng = np.random.default_rng(seed)
        refused = sum(is_refused(table(rng, n, related)) for _ in range(tables))
        print(f"related to {related:10}  n = {n:6,}  refused {refused} of {tables}", flush=True)
