"""Finner's (1992) inequality, which limits how far three variables with no common source can agree.

It is not linear, and so is one that no single hidden cause implies (Renou et al. 2019).
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy.special import betainc, ndtr, ndtri

from admg2pymc.compiler.language import quoted
from admg2pymc.constraints.findings import Constraint, Tested
from admg2pymc.constraints.kernels import groups, merged, totals
from admg2pymc.data.design_effects import sum_effect
from admg2pymc.data.table import CountTable
from admg2pymc.graph.masks import MaskGraph, bits, mask_of, names_in
from admg2pymc.runtime.clock import tick


def finner(graph: MaskGraph, members: int, sample: CountTable) -> Iterator[Tested]:
    """For each three members that share a source in pairs, and not all together. Only observation is used."""
    if (flags := sample.intervened) is not None:
        sample = sample.select(flags.sum(axis=1) == 0)
    sources = {}
    for member in bits(members if len(sample.counts) else 0):
        ancestors = graph.ancestors_of(1 << member)
        causes = (k for k, cause in enumerate(graph.causes, len(graph.parents)) if cause & ancestors)
        sources[member] = ancestors | mask_of(causes)
    for three in combinations(sources, 3):
        a, b, c = map(sources.__getitem__, three)
        if a & b and b & c and a & c and not a & b & c:
            tick("testing inequalities")
            yield _tested(merged(sample, mask_of(three), 0), mask_of(three))


def _tested(table: CountTable, three: int) -> Tested:
    """At the cell that fails most surely. The margins rise with the cell, so taking them as known is cautious."""
    mass = table.counts
    bound = np.sqrt(math.prod(totals(groups(table, 1 << v), mass) / table.n for v in bits(three)))
    design = np.maximum(table.variance / mass, table.variance.sum() / table.n)
    tail = betainc(mass / design, (table.n - mass) / design + 1, bound)
    excess = mass / table.n - bound
    cell = np.lexsort([-excess, tail])[0] if excess.max() > 0 else excess.argmax()
    names = names_in(three, table.variables)
    events = [f"{name}={quoted(table.levels[name][table.column(name)[cell]])}" for name in names]
    statement = f"P({', '.join(events)}) / sqrt({' '.join(f'P({event})' for event in events)}) <= 1"
    if table.is_clustered and tail[cell] < 0.5:
        effect = sum_effect(
            table, 1.0 * (np.arange(len(mass)) == cell), table.groups(()), beyond_weights=True
        )
        tail[cell] = ndtr(-math.sqrt(effect.deflated(ndtri(max(tail[cell], 1e-300)) ** 2, 1)))
    p_value = min(1.0, float(tail[cell]) * math.prod(table.sizes(names)))
    ratio = float(mass[cell] / table.n / bound[cell])
    constraint = Constraint("inequality", statement, names, ratio, 1.0, p_value)
    return Tested(constraint, float(excess[cell] * mass[cell]))
