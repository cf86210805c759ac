"""The record of a sensitivity analysis."""

from __future__ import annotations

from collections.abc import Iterable

from admg2pymc.effects.sensitivity.result import ClaimFinding, Sensitivity
from admg2pymc.storage import inputs
from admg2pymc.storage.values import Kind, Record, encode_number

_PLAIN = ("query", "relax", "null", "level", "refuted", "complete", "converged", "random_seed")
_TEXTS = ("assume", "covariates", "_notes")
_SPANS = ("bounds", "interval")
_AMOUNTS = ("least", "breakdown", "robust_to")


def encode_sensitivity(result: Sensitivity) -> Record:
    return {name.lstrip("_"): getattr(result, name) for name in (*_PLAIN, *_TEXTS)} | {
        **_encode_spans(result),
        "graph": inputs.encode_graph(result.graph),
        "data": inputs.encode_data(result._data),
        "curve": [list(map(encode_number, row)) for row in result._curve],
        "findings": [
            each._asdict()
            | _encode_spans(each)
            | {name: encode_number(getattr(each, name)) for name in _AMOUNTS}
            for each in result._findings
        ],
    }


def decode_sensitivity(record: Record) -> Sensitivity:
    findings = (
        each
        | _decode_spans(each)
        | {name: float(each[name]) for name in _AMOUNTS}
        | {"ends": tuple(each["ends"])}
        for each in record["findings"]
    )
    fields: Record = {name: tuple(record[name.lstrip("_")]) for name in _TEXTS} | _decode_spans(record)
    return Sensitivity(
        **{name: record[name] for name in _PLAIN} | fields,
        graph=inputs.decode_graph(record["graph"]),
        _data=inputs.decode_data(record["data"]),
        _curve=tuple(map(_numbers, record["curve"])),
        _findings=tuple(ClaimFinding(**each) for each in findings),
    )


def _encode_spans(holder: Sensitivity | ClaimFinding) -> Record:
    return {name: list(map(encode_number, getattr(holder, name))) for name in _SPANS}


def _decode_spans(record: Record) -> Record:
    return {name: _numbers(record[name]) for name in _SPANS}


def _numbers(encoded: Iterable[float | str]) -> tuple[float, ...]:
    return tuple(map(float, encoded))


KINDS = {"sensitivity": Kind(Sensitivity, encode_sensitivity, decode_sensitivity)}
