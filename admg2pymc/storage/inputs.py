"""What a result was computed from: its graph, data and prior."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from scipy.sparse import csr_array

from admg2pymc.data.order import Continuous, Unordered
from admg2pymc.data.survey import Survey
from admg2pymc.data.table import CountTable
from admg2pymc.errors import PriorError
from admg2pymc.graph.admg import ADMG, sorted_causes, sorted_names
from admg2pymc.graph.formats.drawing import hide
from admg2pymc.priors import Canonical, LatentClass, Prior, as_edited
from admg2pymc.storage.values import Record, decode_array, decode_label, encode_array, encode_labels


@dataclass(frozen=True)
class UnsavedFunction:
    """Stands in for a prior's function, so that a loaded prior never passes for the default one."""

    name: str

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise PriorError(
            f"this prior was loaded from a file, which holds the name of its function {self.name} but not the "
            "code; pass a prior that has the function itself"
        )


def encode_graph(graph: ADMG) -> Record:
    record: Record = {
        "nodes": graph.nodes,
        "directed": sorted(graph.directed),
        "confounded": sorted_causes(graph),
    }
    if graph.measured != graph.nodes:
        record |= {"selected": graph.selected, "latent_levels": graph.latent_levels}
    return record | ({"drawn": encode_graph(graph.drawn)} if graph.hidden else {})


def decode_graph(record: Record) -> ADMG:
    if "drawn" in record:
        drawn = decode_graph(record["drawn"])
        return hide(drawn, set(drawn.nodes).difference(record["nodes"]))
    marks = {name: record[name] for name in ("selected", "latent_levels") if name in record}
    return ADMG(record["directed"], record["confounded"], record["nodes"], **marks)


def encode_data(table: CountTable) -> Record:
    return {
        "fingerprint": table.fingerprint(),
        "variables": table.variables,
        "levels": [encode_labels(labels, name) for name, labels in table.levels.items()],
        "unordered": [name for name, labels in table.levels.items() if isinstance(labels, Unordered)],
        "continuous": [
            (name, each.centre, each.spread)
            for name, each in table.levels.items()
            if isinstance(each, Continuous)
        ],
        "survey": None if table.survey is None else _encode_survey(table.survey),
        **encode_cells(table),
    }


def _encode_survey(survey: Survey) -> Record:
    """Clusters and strata are saved by number, without their names."""
    entries = survey.amounts.tocoo()
    arrays = {"amount": entries.data, "cell": entries.row, "cluster": entries.col}
    arrays |= {"copies": survey.copies, "stratum": survey.stratum}
    return {name: encode_array(array) for name, array in arrays.items()}


def _decode_survey(record: Record, cells: int) -> Survey:
    arrays: dict[str, np.ndarray] = {name: decode_array(form) for name, form in record.items()}
    entries = arrays["amount"], (arrays["cell"], arrays["cluster"])
    return Survey(csr_array(entries, (cells, len(arrays["copies"]))), arrays["copies"], arrays["stratum"])


def encode_cells(table: CountTable) -> Record:
    return {
        "codes": encode_array(table.codes),
        "counts": encode_array(table.counts),
        "intervened": None if table.intervened is None else encode_array(table.intervened),
        "squares": None if table.squares is None else encode_array(table.squares),
    }


def decode_data(record: Record) -> CountTable:
    unordered = record.get(
        "unordered", ()
    )  # before format 3, a result took its levels' positions as their order
    levels = {
        name: (Unordered if name in unordered else tuple)(map(decode_label, labels))
        for name, labels in zip(record["variables"], record["levels"], strict=True)
    }
    for name, centre, spread in record.get("continuous", ()):
        levels[name] = Continuous.of(np.array(levels[name], float).tolist(), float(centre), float(spread))
    table = decode_cells(record, levels)
    survey = record.get("survey")
    return replace(table, survey=_decode_survey(survey, len(table.counts)) if survey else None)


def decode_cells(record: Record, levels: Mapping[str, tuple[Hashable, ...]]) -> CountTable:
    return CountTable(
        levels,
        decode_array(record["codes"]),
        decode_array(record["counts"]),
        decode_array(record["intervened"]) if record.get("intervened") else None,
        decode_array(record["squares"]) if record.get("squares") else None,
    )


def encode_per_cause(setting: Any) -> Any:
    """One value, or pairs of a cause's members and its value."""
    return list(setting.items()) if isinstance(setting, Mapping) else setting


def decode_per_cause(form: Any) -> Any:
    return {tuple(members): value for members, value in form} if isinstance(form, list) else form


def encode_prior(prior: Prior) -> Record:
    shared = {
        "states": encode_per_cause(prior.states),
        "concentration": encode_per_cause(prior.concentration),
        "beliefs": [(query, str(belief)) for query, belief in (prior.beliefs or {}).items()],
        "edited": bool(prior.edited),
    }
    if isinstance(prior, LatentClass):
        return {
            "name": "LatentClass",
            **shared,
            "table_concentration": prior.table_concentration,
            "max_states": prior.max_states,
            "mechanisms": encode_per_cause(prior.mechanisms),
        }
    functions = {"exogenous": _name_of(prior.exogenous), "mechanism": _name_of(prior.mechanism)}
    return {"name": "Canonical", **shared, **functions}


def decode_prior(record: Record) -> Any:
    return as_edited(_decode_settings(record)) if record.get("edited") else _decode_settings(record)


def _decode_settings(record: Record) -> Prior:
    shared = {name: decode_per_cause(record[name]) for name in ("states", "concentration")}
    shared["beliefs"] = dict(record.get("beliefs", ()))
    if record["name"] == "LatentClass":
        kinds = record.get("mechanisms")
        return LatentClass(
            **shared,
            table_concentration=record["table_concentration"],
            max_states=record.get("max_states"),
            mechanisms={sorted_names(key): kind for key, kind in kinds} if isinstance(kinds, list) else kinds,
        )
    functions: dict[str, Any] = {
        role: UnsavedFunction(record[role]) for role in ("exogenous", "mechanism") if record[role] is not None
    }
    return Canonical(**shared, **functions)


def _name_of(function: Callable[..., Any] | None) -> str | None:
    if function is None:
        return None
    if isinstance(function, UnsavedFunction):
        return function.name
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}.{named.__qualname__}"
