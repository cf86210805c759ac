"""How far a claim fails, in the query language.

Within the programs an amount runs from 0 to 1. It is a share of the units, or else 1 - 1 / Tan's odds ratio.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterable, Iterator

from admg2pymc.compiler.assumptions import restrictions_of
from admg2pymc.compiler.language import (
    Arithmetic,
    Event,
    Levels,
    Probability,
    Query,
    Response,
    parse_assumption,
    parse_comparisons,
)
from admg2pymc.compiler.queries import every_response
from admg2pymc.effects.sensitivity.claims import ARROW, ASSUMPTION, CAUSE, GraphClaim
from admg2pymc.errors import InputError, SizeError, listed
from admg2pymc.graph.admg import ADMG, Names, sorted_causes
from admg2pymc.graph.ancestry import ancestors
from admg2pymc.inference.polynomial.program import Condition

MAX_CONDITIONS = 1500
_MOST_SETTINGS = 64

Settings = tuple[tuple[str, int], ...]


class NoAmount(InputError):
    """A claim holds or fails whole."""


def as_shown(kind: str, amount: float) -> float:
    if kind != CAUSE:
        return amount
    return math.inf if amount >= 1 else 1 / (1 - amount)


def as_solved(kind: str, amount: float) -> float:
    return 1 - 1 / amount if kind == CAUSE else amount


def conditions_of(claim: GraphClaim, query: Query, levels: Levels) -> list[Condition]:
    """A parent of a whole district is independent of its types, so a limit can bind each of its strata apart."""
    if claim.kind == CAUSE:
        return list(_odds_ratios(claim, levels, _set_in(query)))
    variable = _variable(claim, levels)
    (district,) = (members for members in claim.graph.components if variable in members)
    shared = set.intersection(*(set(claim.graph.parents(member)) for member in district))
    strata = sorted(shared - _set_in(query) - _named_by(claim, levels))
    each = [
        Probability(keeping_to(claim, levels, given), ())
        for given in _settings(strata, levels, MAX_CONDITIONS)
    ]
    return [Condition(Arithmetic("-", 1.0, kept), 1.0) for kept in each]


def keeping_to(
    claim: GraphClaim, levels: Levels, given: Settings = (), natural: Collection[str] = ()
) -> tuple[Event, ...]:
    """What is true of a unit that keeps to the claim, at every setting of the parents but the given and the natural."""
    variable = _variable(claim, levels)
    parents = [
        name for name in claim.graph.parents(variable) if name not in natural and name not in dict(given)
    ]
    if claim.kind == ARROW:
        at = [Response(variable, ((claim.ends[0], level),)) for level in range(len(levels[claim.ends[0]]))]
        events: Iterable[Event] = [Event(at[0], "=", other) for other in at[1:]]
    else:
        events = parse_assumption(claim.text, levels)

    def under(response: Response, settings: Settings) -> Response:
        return Response(
            variable, tuple(sorted((dict((*given, *settings)) | dict(response.settings)).items()))
        )

    kept = (
        Event(under(left, settings), how, under(right, settings) if isinstance(right, Response) else right)
        for left, how, right in events
        for settings in _settings(parents, levels, _MOST_SETTINGS)
    )
    return tuple(dict.fromkeys(kept))


def check_odds_ratio(claim: GraphClaim, levels: Levels) -> None:
    """An odds ratio of 1 must be the graph as it was drawn."""
    treatment, outcome = claim.ends
    if (treatment, outcome) not in claim.graph.directed or len(levels[treatment]) != 2:
        raise NoAmount("an odds ratio needs one of the two to be a binary parent of the other")
    if treatment in confounded_with(claim, outcome):
        raise NoAmount(f"other hidden causes already tie {outcome!r} to {treatment!r}")


def confounded_with(claim: GraphClaim, name: str) -> Names:
    """Its district in the graph as drawn, before the claim's hidden cause was added."""
    others = [cause for cause in sorted_causes(claim.graph) if set(cause) != set(claim.ends)]
    return next(members for members in ADMG([], others, [name]).components if name in members)


def _variable(claim: GraphClaim, levels: Levels) -> str:
    """Whose responses the claim is about."""
    if claim.kind != ASSUMPTION:
        return claim.ends[1]
    if parse_comparisons(claim.text, levels):
        raise NoAmount("it is an assumption on the population, which states its own limit")
    variable, *more = restrictions_of([claim.text], claim.graph, levels)
    if more:
        raise NoAmount(f"it speaks of several variables, {listed([variable, *more])}; give each its own text")
    return variable


def _odds_ratios(claim: GraphClaim, levels: Levels, is_set: set[str]) -> Iterator[Condition]:
    """P(x, type | parents) P(not x | parents) is at most the ratio times P(not x, type | parents) P(x | parents).

    The type is that of the outcome, and of all that share a hidden cause with it in the graph as drawn.
    """
    check_odds_ratio(claim, levels)
    graph, (treatment, outcome) = claim.graph, claim.ends
    # Parents that tell nothing of the treatment's own responses are set, which covers other values than a unit's own.
    can_set = ancestors(graph, graph.parents(treatment)).isdisjoint(confounded_with(claim, treatment))
    contexts = _settings(graph.parents(treatment), levels, MAX_CONDITIONS)
    for context in contexts:
        responses = []
        for name in confounded_with(claim, outcome):
            held = tuple(pair for pair in context if pair[0] in graph.parents(name) and pair[0] not in is_set)
            varied = [parent for parent in graph.parents(name) if parent not in dict(held)]
            responses += [
                Response(name, tuple(sorted(held + s))) for s in _settings(varied, levels, _MOST_SETTINGS)
            ]
        sizes = [len(levels[response.variable]) for response in responses]
        if 2 * len(contexts) * math.prod(sizes) > MAX_CONDITIONS:
            raise SizeError(
                f"the odds ratio must hold for more than {MAX_CONDITIONS:,} response types of {outcome!r} and values "
                f"of the parents of {treatment!r}, which is the limit; merge levels, or give causes as covariates"
            )
        seen = () if can_set else tuple(Event(Response(name), "=", level) for name, level in context)
        arms = [(Event(Response(treatment, context if can_set else ()), "=", arm), *seen) for arm in (0, 1)]
        for values in itertools.product(*map(range, sizes)):
            of_type = tuple(
                Event(response, "=", value) for response, value in zip(responses, values, strict=True)
            )
            odds = [
                Arithmetic("*", Probability(a + of_type, ()), Probability(b, ()))
                for a, b in (arms, arms[::-1])
            ]
            yield from (Condition(Arithmetic("-", one, other), one) for one, other in (odds, odds[::-1]))


def _named_by(claim: GraphClaim, levels: Levels) -> set[str]:
    if claim.kind != ASSUMPTION:
        return set(claim.ends)
    return _set_in(Probability(parse_assumption(claim.text, levels), ()))


def _set_in(query: Query) -> set[str]:
    return {name for response in every_response(query) for name, _ in response.settings}


def _settings(names: Collection[str], levels: Levels, most: int) -> list[Settings]:
    if math.prod(len(levels[name]) for name in names) > most:
        raise SizeError(
            f"the claim must hold at more than {most:,} joint values of {listed(names)}, which is the limit; "
            "merge levels, or give causes as covariates"
        )
    return list(itertools.product(*([(name, level) for level in range(len(levels[name]))] for name in names)))
