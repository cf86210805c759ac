"""Published counts, and short ways to ask for an effect."""

import itertools

import pandas as pd

import admg2pymc as ap

INSTRUMENT = "Z -> X -> Y; X <-> Y"
AVERAGE = "E(Y(X=1)) - E(Y(X=0))"
COMPLIERS = "E(Y(X=1) | X(Z=1) > X(Z=0)) - E(Y(X=0) | X(Z=1) > X(Z=0))"
NO_DEFIERS = "X(Z=1) >= X(Z=0)"


def binary(names, counts):
    """The last variable varies fastest."""
    return pd.DataFrame(itertools.product([0, 1], repeat=len(names)), columns=list(names)).assign(
        count=counts
    )


VITAMIN_A = binary("ZXY", [74, 11514, 0, 0, 34, 2385, 12, 9663])  # Sommer and Zeger (1991)


def bounded(graph, table, query=AVERAGE, **options):
    return ap.effect(graph, table, query, counts="count", **{"draws": 0} | options)


def whole(graph, table, query=AVERAGE, **options):
    return ap.effect(graph, table, query, counts="count", **{"random_seed": 1} | options)
