"""The record of what was known of a graph."""

from __future__ import annotations

from admg2pymc.knowledge.statements import Knowledge
from admg2pymc.storage.values import Record


def encode_knowledge(knowledge: Knowledge) -> Record:
    return {
        "required": knowledge.required,
        "forbidden": knowledge.forbidden,
        "tiers": knowledge.tiers,
        "randomized": knowledge.randomized,
        "exogenous": knowledge.exogenous,
        "beliefs": list(knowledge.beliefs.items()),
    }


def decode_knowledge(record: Record) -> Knowledge:
    beliefs = {tuple(edge): belief for edge, belief in record["beliefs"]}
    hard = {name: record[name] for name in ("required", "forbidden", "tiers", "randomized")}
    return Knowledge(**hard, beliefs=beliefs, exogenous=record.get("exogenous"))
