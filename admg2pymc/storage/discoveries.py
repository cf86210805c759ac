"""The record of a discovery."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from admg2pymc.discovery.edge_tables import EdgeTables
from admg2pymc.discovery.outcome import Nats, SearchOutcome
from admg2pymc.discovery.result import Discovery, HiddenCause, as_found
from admg2pymc.graph.edges import DIRECTED
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.knowledge.rules import Rules
from admg2pymc.storage import inputs
from admg2pymc.storage.knowledge import decode_knowledge, encode_knowledge
from admg2pymc.storage.scores import decode_score, encode_score
from admg2pymc.storage.values import Kind, Record, encode_number

_EDGE_COLUMNS = {
    "source": str,
    "target": str,
    "kind": str,
    "remove": float,
    "reverse": float,
    "retype": float,
    "mcse": float,
    "shared": bool,
    "adjacent": bool,
}


def encode_discovery(found: Discovery) -> Record:
    score = vars(found).get("score")  # reading the attribute would sample it
    return {
        "graph": inputs.encode_graph(found.graph),
        "objective": encode_number(found.objective),
        "converged": found.converged,
        "complete": found.complete,
        "alternatives": [inputs.encode_graph(graph) for graph in found.alternatives],
        "edges": _encode_edges(found.edges()),
        "member_edges": _encode_edges(found.edges("member")),
        "causes": found.causes,
        "given_prior": inputs.encode_prior(found._given_prior),
        "prior": inputs.encode_prior(found.prior),
        "knowledge": encode_knowledge(found.knowledge),
        "random_seed": found.random_seed,
        "data": inputs.encode_data(found._data),
        "score": None if score is None else encode_score(score),
    }


def decode_discovery(record: Record) -> Discovery:
    record = record if "causes" in record else record | _added_since_format_1(record)
    causes = tuple(
        HiddenCause(name, states, tuple(up), tuple(down)) for name, states, up, down in record["causes"]
    )
    member_edges = _decode_edges(record["member_edges"])
    found = Discovery(
        causes=causes,
        _member_edges=member_edges,
        _given_prior=inputs.decode_prior(record["given_prior"]),
        graph=as_found(inputs.decode_graph(record["graph"]), causes, member_edges),
        objective=float(record["objective"]),
        converged=bool(
            record.get("converged", record["complete"])
        ),  # before format 3, a failed check was not kept
        complete=record["complete"],
        alternatives=tuple(map(inputs.decode_graph, record["alternatives"])),
        _edges=_decode_edges(record["edges"]),
        prior=inputs.decode_prior(record["prior"]),
        knowledge=decode_knowledge(record["knowledge"]),
        random_seed=record["random_seed"],
        _data=inputs.decode_data(record["data"]),
    )
    if record["score"] is not None:
        vars(found)["score"] = decode_score(record["score"])
    return found


def _added_since_format_1(record: Record) -> Record:
    """Its causes have no parents, and it does not hold what each of their arrows is worth."""
    graph, prior = inputs.decode_graph(record["graph"]), inputs.decode_prior(record["prior"])
    masks, rules = MaskGraph.of(graph), Rules.of(decode_knowledge(record["knowledge"]).bind(graph.nodes))
    alternatives = [MaskGraph.of(inputs.decode_graph(each)) for each in record["alternatives"]]
    chosen = prior.states if isinstance(prior.states, Mapping) else {}
    states = tuple(chosen.get(rules.names(cause)) for cause in masks.causes)
    outcome = SearchOutcome(masks, Nats(float(record["objective"])), prior, alternatives, {}, states=states)
    tables, edges = EdgeTables(outcome, alternatives, rules), _decode_edges(record["edges"])
    arrows = edges[edges["kind"] == DIRECTED]
    return {
        "causes": tables.causes(),
        "member_edges": _encode_edges(pd.concat([arrows, tables.by_member()[len(arrows) :]])),
        "given_prior": inputs.encode_prior(replace(prior, states=None) if chosen else prior),
    }


def _encode_edges(edges: pd.DataFrame) -> Record:
    return {
        name: list(map(encode_number if kind is float else kind, edges[name]))
        for name, kind in _EDGE_COLUMNS.items()
    }


def _decode_edges(record: Record) -> pd.DataFrame:
    return pd.DataFrame(
        {name: pd.Series(list(map(kind, record[name])), dtype=kind) for name, kind in _EDGE_COLUMNS.items()}
    )


KINDS = {"discovery": Kind(Discovery, encode_discovery, decode_discovery)}
