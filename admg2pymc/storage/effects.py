"""The record of an effect."""

from __future__ import annotations

import pandas as pd

from admg2pymc.effects.ranges import Ranges
from admg2pymc.effects.result import Adjustment, Effect, GraphEffect
from admg2pymc.storage import inputs
from admg2pymc.storage.values import (
    Kind,
    Record,
    decode_array,
    decode_label,
    encode_array,
    encode_labels,
    encode_number,
)

_PLAIN = ("query", "level", "converged", "complete", "refuted", "random_seed")
_SPANS = ("bounds", "inner", "interval")


def encode_effect(effect: Effect) -> Record:
    return {name: getattr(effect, name) for name in _PLAIN} | {
        "assume": effect.assume,
        "prior": inputs.encode_prior(effect.prior),
        "data": inputs.encode_data(effect._data),
        "graphs": [_encode_graph(row) for row in effect._graphs],
        "draws": None if effect._draws is None else encode_array(effect._draws),
        "adjustment": effect._adjustment and _encode_adjustment(effect._adjustment),
    }


def decode_effect(record: Record) -> Effect:
    return Effect(
        **{name: record[name] for name in _PLAIN},
        assume=tuple(record["assume"]),
        prior=inputs.decode_prior(record["prior"]),
        _data=inputs.decode_data(record["data"]),
        _graphs=tuple(map(_decode_graph, record["graphs"])),
        _draws=record["draws"] and decode_array(record["draws"]),
        _adjustment=_decode_adjustment(record["adjustment"]) if record.get("adjustment") else None,
    )


def _encode_adjustment(adjustment: Adjustment) -> Record:
    record: Record = {"covariates": adjustment.covariates, "notes": adjustment.notes, "overlap": None}
    if (overlap := adjustment.overlap) is not None:
        record["overlap"] = {
            "index": encode_labels(overlap.index.tolist(), "the index"),
            "index_names": encode_labels(overlap.index.names, "the index"),
            "columns": [(name, encode_array(column.to_numpy())) for name, column in overlap.items()],
        }
    return record


def _decode_adjustment(record: Record) -> Adjustment:
    overlap = None
    if (saved := record["overlap"]) is not None:
        index = pd.Index(list(map(decode_label, saved["index"])))
        index = (
            index.set_names(list(map(decode_label, saved["index_names"])))
            if index.nlevels == len(saved["index_names"])
            else index
        )
        overlap = pd.DataFrame({name: decode_array(column) for name, column in saved["columns"]}, index)
    return Adjustment(tuple(record["covariates"]), overlap, tuple(record["notes"]))


def _encode_graph(row: GraphEffect) -> Record:
    spans = {name: getattr(row.ranges, name) for name in _SPANS}
    return {name: span and list(map(encode_number, span)) for name, span in spans.items()} | {
        "graph": inputs.encode_graph(row.graph),
        "probability": encode_number(row.probability),
        "weight": row.weight,
        "identified": row.ranges.identified,
        "error": None if row.ranges.error is None else encode_number(row.ranges.error),
        "median": encode_number(row.median),
        "found": row.found,
    }


def _decode_graph(record: Record) -> GraphEffect:
    spans = {name: record[name] and tuple(map(float, record[name])) for name in _SPANS}
    error = None if record.get("error") is None else float(record["error"])
    ranges = Ranges(**spans, identified=record["identified"], error=error)
    graph = inputs.decode_graph(record["graph"])
    probability, median = float(record["probability"]), float(record["median"])
    found = record.get("found", True)  # format 2 holds no other graphs
    return GraphEffect(graph, probability, record["weight"], ranges, median, found)


KINDS = {"effect": Kind(Effect, encode_effect, decode_effect)}
