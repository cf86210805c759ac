"""The programs of all the components that a query reads."""

from __future__ import annotations

from typing import NamedTuple

from admg2pymc.compiler.expansion import Expansion
from admg2pymc.effects.multilinear import Region
from admg2pymc.effects.one_cause import Conditionals, Stratum, fitted_strata, strata_of
from admg2pymc.effects.programs import Program
from admg2pymc.effects.several_causes import merge
from admg2pymc.runtime.clock import tick


class BestFits(NamedTuple):
    region: Region
    convex: list[Conditionals | Stratum]  # the parts whose likelihood is concave in their factors


def best_fits(expansion: Expansion) -> BestFits:
    programs: list[list[Program]] = [[] for _ in expansion.blocks]
    convex: list[Conditionals | Stratum] = []
    for block, of_block in zip(expansion.blocks, programs, strict=True):
        if not block.factors:
            continue
        if block.is_one_table:
            convex.append(table := Conditionals(block))
            of_block += table.programs()
        elif len(block.causes) > 1:
            of_block.append(merge(block))
        else:
            for stratum in fitted_strata(block, list(strata_of(block))):
                tick("finding the best fit")
                convex.append(stratum)
                of_block.append(stratum)
    return BestFits(Region(programs, expansion.size), convex)
