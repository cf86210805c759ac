"""The record of a posterior over graphs."""

from __future__ import annotations

from dataclasses import replace

from admg2pymc.data.pooling import Design
from admg2pymc.posterior.evidences import DEFAULT_MAX_STATES
from admg2pymc.posterior.options import Options
from admg2pymc.posterior.result import GraphPosterior
from admg2pymc.posterior.sample import GraphSample
from admg2pymc.storage import inputs
from admg2pymc.storage.knowledge import decode_knowledge, encode_knowledge
from admg2pymc.storage.values import Kind, Record, decode_array, encode_array

_SETTINGS = ("method", "draws", "tune", "chains")
_GRAPH_ARRAYS = ("parents", "causes", "probabilities", "components", "evidence_errors", "laplace_shares")


def encode_posterior(posterior: GraphPosterior) -> Record:
    options, sample = posterior._options, posterior._sample
    return {
        "nodes": posterior.nodes,
        "converged": bool(posterior.converged),
        "prior": inputs.encode_prior(posterior.prior),
        "knowledge": encode_knowledge(posterior.knowledge),
        "random_seed": options.random_seed,
        "settings": {name: getattr(options, name) for name in _SETTINGS}
        | {"target_mcse": float(options.target_mcse)},
        "data": None if posterior._table is None else inputs.encode_data(posterior._table),
        "counts_column": posterior._design.counts,
        "intervened_column": posterior._design.intervened,
        "weights_column": posterior._design.weights,
        "total_weight": posterior._design.total_weight,
        "other_columns": posterior._selected,
        "graphs": {name: encode_array(getattr(sample, name)) for name in _GRAPH_ARRAYS},
        "chains": None if sample.trace is None else encode_array(sample.trace),
        "replicates": sample.replicates,
    }


def decode_posterior(record: Record) -> GraphPosterior:
    prior, settings = inputs.decode_prior(record["prior"]), dict(record["settings"])
    # Formats 1 and 2 hold this among the settings, where it counts if the prior is silent.
    if (max_states := settings.pop("max_states", DEFAULT_MAX_STATES)) != DEFAULT_MAX_STATES:
        prior = replace(prior, max_states=prior.max_states or max_states)
    return GraphPosterior(
        nodes=tuple(record["nodes"]),
        converged=record["converged"],
        prior=prior,
        knowledge=decode_knowledge(record["knowledge"]),
        _options=Options(**settings, random_seed=record["random_seed"]),
        _table=None if record["data"] is None else inputs.decode_data(record["data"]),
        _design=Design(
            record["counts_column"],
            record.get("intervened_column"),
            record.get("weights_column"),
            record.get("total_weight", 0.0),
        ),
        _selected=record["other_columns"],
        _sample=GraphSample(
            trace=None if record["chains"] is None else decode_array(record["chains"]),
            replicates=record.get("replicates", 1),
            **{name: decode_array(record["graphs"][name]) for name in _GRAPH_ARRAYS},
        ),
    )


KINDS = {"graph_posterior": Kind(GraphPosterior, encode_posterior, decode_posterior)}
