"""The record of a check."""

from __future__ import annotations

from admg2pymc.constraints.findings import Constraint
from admg2pymc.constraints.result import Check
from admg2pymc.storage import inputs
from admg2pymc.storage.values import Kind, Record, encode_number

_AS_THEY_ARE = ("level", "p_value", "converged", "random_seed")


def encode_check(check: Check) -> Record:
    return {name: getattr(check, name) for name in _AS_THEY_ARE} | {
        "graph": inputs.encode_graph(check.graph),
        "data": inputs.encode_data(check._data),
        "assume": check.assume,
        "misfit": encode_number(check.misfit),
        "left_out": check.left_out,
        "covariates": check.covariates,
        "constraints": [constraint._asdict() for constraint in check._constraints],
    }


def decode_check(record: Record) -> Check:
    rows = (Constraint(**row | {"variables": tuple(row["variables"])}) for row in record["constraints"])
    return Check(
        graph=inputs.decode_graph(record["graph"]),
        assume=tuple(record["assume"]),
        misfit=float(record["misfit"]),
        left_out=tuple(record["left_out"]),
        covariates=tuple(record.get("covariates", ())),
        _constraints=tuple(rows),
        _data=inputs.decode_data(record["data"]),
        **{name: record[name] for name in _AS_THEY_ARE},
    )


KINDS = {"check": Kind(Check, encode_check, decode_check)}
