"""Ancestors by name."""

from __future__ import annotations

from collections.abc import Collection

import networkx as nx

from admg2pymc.graph.admg import ADMG


def ancestors(graph: ADMG, names: Collection[str]) -> set[str]:
    """With the variables themselves."""
    dag = nx.DiGraph(list(graph.directed))
    return set(names).union(*(nx.ancestors(dag, name) for name in names if name in dag))
