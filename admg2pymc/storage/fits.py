"""The record of a fit. It holds the draws of the parameters, from which the rest is worked out again."""

from __future__ import annotations

from admg2pymc.compiler.structure import Structure
from admg2pymc.fitting.model import DrawnModel
from admg2pymc.fitting.result import ComponentFit, Fit
from admg2pymc.scoring.results import ByMembers
from admg2pymc.storage.scores import decode_inputs, decode_run, encode_inputs, encode_run
from admg2pymc.storage.values import Kind, Record, decode_array, encode_array, encode_number


def encode_fit(fit: Fit) -> Record:
    return encode_inputs(fit) | {
        "progressbar": bool(fit._progressbar),
        "components": [
            {"loglik": encode_number(part.loglik)} | encode_run(members, part)
            for members, part in fit.components.items()
        ],
        "chains": int(fit._model.chains),
        "loglik": encode_array(fit._loglik),
        "tables": [(name, encode_array(values)) for name, values in fit._model.tables.items()],
        "weights": [(cause, encode_array(values)) for cause, values in fit._model.weights.items()],
    }


def decode_fit(record: Record) -> Fit:
    given, loglik = decode_inputs(record), decode_array(record["loglik"])
    components = {
        tuple(part["members"]): ComponentFit(loglik=float(part["loglik"]), **decode_run(part))
        for part in record["components"]
    }
    states = {cause: size for part in components.values() for cause, size in part.states.items()}
    model = DrawnModel(
        Structure(given["graph"], given["_data"], given["prior"], states=states),
        record["chains"],
        len(loglik),
        {name: decode_array(values) for name, values in record["tables"]},
        {tuple(cause): decode_array(values) for cause, values in record["weights"]},
    )
    return Fit(
        components=ByMembers(components),
        _model=model,
        _loglik=loglik,
        _progressbar=record["progressbar"],
        **given,
    )


KINDS = {"fit": Kind(Fit, encode_fit, decode_fit)}
