"""The records of a score and of an evidence."""

from __future__ import annotations

from typing import Any

from admg2pymc.data.table import CountTable
from admg2pymc.graph.admg import Names
from admg2pymc.priors import as_edited
from admg2pymc.scoring.fitted import CellFit
from admg2pymc.scoring.results import (
    ByMembers,
    ComponentEvidence,
    ComponentResult,
    ComponentScore,
    Evidence,
    GraphResult,
    Score,
)
from admg2pymc.storage import inputs
from admg2pymc.storage.traces import decode_trace, encode_trace
from admg2pymc.storage.values import Kind, Record, decode_array, encode_array, encode_number

_EVIDENCE_NUMBERS = ("log_evidence", "log_support", "learning_coefficient")


def encode_score(score: Score) -> Record:
    components = [
        {"wbic": encode_number(part.wbic), "fit": _encode_fit(part._fit)} | encode_run(members, part)
        for members, part in score.components.items()
    ]
    return encode_inputs(score) | {"components": components}


def decode_score(record: Record) -> Score:
    given = decode_inputs(record)
    if record.get("edited"):  # before format 3, the prior did not say so
        given["prior"] = as_edited(given["prior"])
    components = {
        tuple(part["members"]): ComponentScore(
            wbic=float(part["wbic"]), _fit=_decode_fit(part["fit"], given["_data"]), **decode_run(part)
        )
        for part in record["components"]
    }
    return Score(
        components=ByMembers(components),
        **given,
    )


def encode_evidence(evidence: Evidence) -> Record:
    components = [
        {name: encode_number(getattr(part, name)) for name in _EVIDENCE_NUMBERS} | encode_run(members, part)
        for members, part in evidence.components.items()
    ]
    return encode_inputs(evidence) | {"components": components}


def decode_evidence(record: Record) -> Evidence:
    components = {
        tuple(part["members"]): ComponentEvidence(**decode_run(part), **_decode_numbers(part))
        for part in record["components"]
    }
    return Evidence(components=ByMembers(components), **decode_inputs(record))


def _decode_numbers(part: Record) -> dict[str, Any]:
    return {name: float(part[name]) for name in _EVIDENCE_NUMBERS}


def encode_inputs(result: GraphResult[Any]) -> Record:
    return {
        "graph": inputs.encode_graph(result.graph),
        "prior": inputs.encode_prior(result.prior),
        "assume": result.assume,
        "random_seed": result.random_seed,
        "data": inputs.encode_data(result._data),
    }


def decode_inputs(record: Record) -> dict[str, Any]:
    return {
        "graph": inputs.decode_graph(record["graph"]),
        "prior": inputs.decode_prior(record["prior"]),
        "assume": tuple(record.get("assume", ())),
        "random_seed": record["random_seed"],
        "_data": inputs.decode_data(record["data"]),
    }


def encode_run(members: Names, part: ComponentResult) -> Record:
    return {
        "members": members,
        "mcse": encode_number(part.mcse),
        "rhat": encode_number(part.rhat),
        "ess": encode_number(part.ess),
        "problems": part.problems,
        "sampler": part.sampler,
        "states": inputs.encode_per_cause(part.states),
        "temperatures": part.temperatures,
        "trace": encode_trace(part.idata),
    }


def decode_run(record: Record) -> dict[str, Any]:
    return {
        "mcse": float(record["mcse"]),
        "rhat": float(record["rhat"]),
        "ess": float(record["ess"]),
        "problems": tuple(record["problems"]),
        "sampler": record["sampler"],
        "states": inputs.decode_per_cause(record["states"]),
        "temperatures": record["temperatures"],
        "_trace": decode_trace(record["trace"]),
    }


def _encode_fit(fit: CellFit) -> Record:
    return {
        "variables": fit.cells.variables,
        **inputs.encode_cells(fit.cells),
        "probability": encode_array(fit.probability),
    }


def _decode_fit(record: Record, data: CountTable) -> CellFit:
    levels = {name: data.levels[name] for name in record["variables"]}
    return CellFit(inputs.decode_cells(record, levels), decode_array(record["probability"]))


KINDS = {
    "score": Kind(Score, encode_score, decode_score),
    "evidence": Kind(Evidence, encode_evidence, decode_evidence),
}
