"""The records of a discovery and of a posterior over graphs."""

from __future__ import annotations

import pandas as pd

from admg2pymc.discovery.result import Discovery
from admg2pymc.posterior.options import Options
from admg2pymc.posterior.result import GraphPosterior
from admg2pymc.posterior.sample import GraphSample
from admg2pymc.storage import inputs
from admg2pymc.storage.scores import decode_score, encode_score
from admg2pymc.storage.values import Record, decode_array, encode_array, encode_number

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
_SETTINGS = ("method", "max_states", "draws", "tune", "chains")
_GRAPH_ARRAYS = ("parents", "causes", "probabilities", "components", "evidence_errors", "laplace_shares")


def encode_discovery(found: Discovery) -> Record:
    score = vars(found).get("score")  # reading the attribute would sample it
    return {
        "graph": inputs.encode_graph(found.graph),
        "objective": encode_number(found.objective),
        "complete": found.complete,
        "alternatives": [inputs.encode_graph(graph) for graph in found.alternatives],
        "edges": _encode_edges(found.edges()),
        "prior": inputs.encode_prior(found.prior),
        "knowledge": inputs.encode_knowledge(found.knowledge),
        "random_seed": found.random_seed,
        "data": inputs.encode_data(found._data),
        "score": None if score is None else encode_score(score),
    }


def decode_discovery(record: Record) -> Discovery:
    found = Discovery(
        graph=inputs.decode_graph(record["graph"]),
        objective=float(record["objective"]),
        complete=record["complete"],
        alternatives=tuple(map(inputs.decode_graph, record["alternatives"])),
        _edges=_decode_edges(record["edges"]),
        prior=inputs.decode_prior(record["prior"]),
        knowledge=inputs.decode_knowledge(record["knowledge"]),
        random_seed=record["random_seed"],
        _data=inputs.decode_data(record["data"]),
    )
    if record["score"] is not None:
        vars(found)["score"] = decode_score(record["score"])
    return found


def encode_posterior(posterior: GraphPosterior) -> Record:
    options, sample = posterior._options, posterior._sample
    return {
        "nodes": posterior.nodes,
        "converged": bool(posterior.converged),
        "prior": inputs.encode_prior(posterior.prior),
        "knowledge": inputs.encode_knowledge(posterior.knowledge),
        "random_seed": options.random_seed,
        "settings": {name: getattr(options, name) for name in _SETTINGS}
        | {"target_mcse": float(options.target_mcse)},
        "data": None if posterior._table is None else inputs.encode_data(posterior._table),
        "counts_column": posterior._counts,
        "other_columns": posterior._selected,
        "graphs": {name: encode_array(getattr(sample, name)) for name in _GRAPH_ARRAYS},
        "chains": None if sample.trace is None else encode_array(sample.trace),
    }


def decode_posterior(record: Record) -> GraphPosterior:
    return GraphPosterior(
        nodes=tuple(record["nodes"]),
        converged=record["converged"],
        prior=inputs.decode_prior(record["prior"]),
        knowledge=inputs.decode_knowledge(record["knowledge"]),
        _options=Options(**record["settings"], random_seed=record["random_seed"]),
        _table=None if record["data"] is None else inputs.decode_data(record["data"]),
        _counts=record["counts_column"],
        _selected=record["other_columns"],
        _sample=GraphSample(
            trace=None if record["chains"] is None else decode_array(record["chains"]),
            **{name: decode_array(record["graphs"][name]) for name in _GRAPH_ARRAYS},
        ),
    )


def _encode_edges(edges: pd.DataFrame) -> Record:
    return {
        name: list(map(encode_number if kind is float else kind, edges[name]))
        for name, kind in _EDGE_COLUMNS.items()
    }


def _decode_edges(record: Record) -> pd.DataFrame:
    return pd.DataFrame(
        {name: pd.Series(list(map(kind, record[name])), dtype=kind) for name, kind in _EDGE_COLUMNS.items()}
    )
