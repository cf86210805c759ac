"""The least change that would let assumptions fit a table that refutes them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from admg2pymc.compiler.assumptions import on_units
from admg2pymc.compiler.language import parse_comparisons
from admg2pymc.data.table import CountTable
from admg2pymc.effects.sensitivity.claims import assumption_claim
from admg2pymc.effects.sensitivity.curves import TableCurve
from admg2pymc.errors import InputError
from admg2pymc.graph.admg import ADMG
from admg2pymc.inference.polynomial.assumed import least_loosening, problem_of

_NONE = 1e-6


def remedies(graph: ADMG, table: CountTable, assumptions: Sequence[str]) -> Iterator[str]:
    """A sentence for each assumption on units that the table contradicts, and one for those on the population."""
    of_units = on_units(assumptions, table.levels)
    for text in of_units:
        with suppress(InputError):
            if (share := TableCurve(assumption_claim(text, graph, of_units), table, 0.0, 0.95).least) > _NONE:
                yield f"The table fits best only if a share of at least {share:.4f} of the units break {text}"
    if not (texts := [text for text in assumptions if text not in of_units]):
        return
    with suppress(InputError):
        if (amount := least_loosening(problem_of(graph, table, assumptions))[0]) > _NONE:
            (left, right, is_equality), *more = (
                c for text in texts for c in parse_comparisons(text, table.levels)
            )
            limit = (
                right + amount
                if isinstance(right, float)
                else left - amount
                if isinstance(left, float)
                else None
            )
            to = "" if more or is_equality or limit is None else f", to {limit:.4f}"
            yield f"The table fits best only if {' and '.join(texts)} is loosened by at least {amount:.4f}{to}"
