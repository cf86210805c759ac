"""What a graph and its assumptions claim, and the graph that is left when one claim is given up."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from admg2pymc.compiler.assumptions import assumptions_that_apply
from admg2pymc.compiler.language import Levels, parse_assumption, parse_comparisons
from admg2pymc.errors import InputError, listed, option
from admg2pymc.graph.admg import ADMG, sorted_causes
from admg2pymc.graph.ancestry import ancestors
from admg2pymc.graph.edges import CONFOUNDED, DIRECTED, one_edge
from admg2pymc.graph.formats.dagitty import quote

ASSUMPTION, ARROW, CAUSE = KINDS = ("assumption", "missing arrow", "missing hidden cause")
_MOST_LISTED = 20


class GraphClaim(NamedTuple):
    kind: str
    text: str  # as `relax=` takes it
    ends: tuple[str, ...]  # of the edge. A hidden cause's are in the order of an arrow between them, if any
    graph: ADMG  # without the claim
    assume: tuple[str, ...]  # the assumptions that are left


def claims_of(graph: ADMG, assumptions: Sequence[str], levels: Levels) -> Iterator[GraphClaim]:
    for text in assumptions:
        yield assumption_claim(text, graph, assumptions)
    varying = [name for name in graph.nodes if len(levels.get(name, ())) != 1]
    for tail, head in itertools.permutations(varying, 2):
        is_new = (tail, head) not in graph.directed and tail not in graph.selected
        if is_new and head not in ancestors(graph, [tail]):
            wider = _rebuilt(graph, [(tail, head)], [])
            kept = assumptions_that_apply(assumptions, wider, levels)
            yield GraphClaim(ARROW, f"{quote(tail)} {DIRECTED} {quote(head)}", (tail, head), wider, kept)
    for pair in itertools.combinations(varying, 2):
        if not any(cause.issuperset(pair) for cause in graph.confounded):
            ends = pair[::-1] if pair[::-1] in graph.directed else pair
            text = f" {CONFOUNDED} ".join(map(quote, ends))
            yield GraphClaim(CAUSE, text, ends, _rebuilt(graph, [], [pair]), tuple(assumptions))


def claim_named(relax: object, graph: ADMG, assumptions: Sequence[str], levels: Levels) -> GraphClaim:
    """An assumption need not be among the others.

    Raises:
        InputError: if the graph makes no such claim.
    """
    if not isinstance(relax, str):
        raise InputError(f"{option('relax')} must be the text of one claim, such as 'Z -> Y', not {relax!r}")
    claims, fault = list(claims_of(graph, assumptions, levels)), ""
    try:
        tail, arrow, head = one_edge(relax, option("relax"))
    except InputError:
        try:
            meant = parse_comparisons(relax, levels) or parse_assumption(relax, levels)
        except InputError as error:
            fault = f" ({error})"
        else:
            same = [
                t
                for t in assumptions
                if (parse_comparisons(t, levels) or parse_assumption(t, levels)) == meant
            ]
            return assumption_claim(relax, graph, [text for text in assumptions if text not in same])
    else:
        for claim in claims:
            ends = tuple(sorted(claim.ends)) if claim.kind == CAUSE else claim.ends
            if (claim.kind, ends) == (ARROW if arrow == DIRECTED else CAUSE, (tail, head)):
                return claim
    texts = [claim.text for claim in claims]
    more = f" and {len(texts) - _MOST_LISTED:,} more" if texts[_MOST_LISTED:] else ""
    raise InputError(
        f"{option('relax', relax)} is no assumption, and no edge that the graph claims to be missing{fault}; "
        f"its claims are {listed(texts[:_MOST_LISTED]) or 'none'}{more}"
    )


def assumption_claim(text: str, graph: ADMG, assumptions: Sequence[str]) -> GraphClaim:
    return GraphClaim(ASSUMPTION, text, (), graph, tuple(other for other in assumptions if other != text))


def _rebuilt(graph: ADMG, arrows: list[tuple[str, str]], causes: list[tuple[str, str]]) -> ADMG:
    edges = [*graph.directed, *arrows], [*sorted_causes(graph), *causes]
    return ADMG(*edges, graph.nodes, selected=graph.selected, latent_levels=graph.latent_levels)
