"""Turns the flags of knowledge into `Knowledge`."""

from __future__ import annotations

from argparse import Namespace

from admg2pymc.errors import GraphError
from admg2pymc.knowledge.statements import Knowledge


def knowledge_of(arguments: Namespace) -> Knowledge:
    saved = Knowledge() if arguments.knowledge is None else Knowledge.read(arguments.knowledge)
    if saved.tiers and arguments.tier:
        raise GraphError(f"{arguments.knowledge} has tiers, so --tier cannot add to them")
    return Knowledge(
        required=[*saved.required, *arguments.required],
        forbidden=[*saved.forbidden, *arguments.forbidden],
        tiers=saved.tiers or arguments.tier,
        randomized=arguments.randomized,
        exogenous=arguments.exogenous,
        beliefs=_beliefs(arguments.belief),
    )


def _beliefs(given: list[list[str]]) -> dict[str, float]:
    beliefs: dict[str, float] = {}
    for edge, probability in given:
        if edge in beliefs:
            raise GraphError(f"--belief {edge!r} is given twice")
        try:
            beliefs[edge] = float(probability)
        except ValueError:
            raise GraphError(f"--belief {edge!r} needs a probability, not {probability!r}") from None
    return beliefs
