"""Traces, in a form that belongs to neither line of ArviZ."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from admg2pymc.runtime.arviz_compat import dataset, inference_data
from admg2pymc.storage.values import (
    ARRAY_KINDS,
    Record,
    decode_array,
    decode_label,
    encode_array,
    encode_labels,
)


def encode_trace(idata: Any) -> Record:
    return {group: _encode_group(dataset(idata, group)) for group in idata if dataset(idata, group)}


def decode_trace(record: Record) -> Callable[[], Any]:
    """A maker of the trace, so that ArviZ is imported only if the trace is used."""
    return partial(inference_data, **{name: _decode_group(group) for name, group in record.items()})


def _encode_group(group: xr.Dataset) -> Record:
    plain = {str(key): value for key, value in group.attrs.items() if _is_plain(value)}
    return {
        "variables": _encode_variables(group.data_vars),
        "coordinates": _encode_variables(group.coords),
        "attributes": plain,
    }


def _is_plain(value: object) -> bool:
    return isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))


def _decode_group(record: Record) -> xr.Dataset:
    return xr.Dataset(
        _decode_variables(record["variables"]), _decode_variables(record["coordinates"]), record["attributes"]
    )


def _encode_variables(variables: Mapping[Hashable, xr.DataArray]) -> list[Record]:
    return [
        {"name": str(name), "dims": list(map(str, variable.dims))}
        | _encode_values(variable.to_numpy(), str(name))
        for name, variable in variables.items()
    ]


def _decode_variables(records: list[Record]) -> dict[str, tuple[list[str], np.ndarray]]:
    return {record["name"]: (record["dims"], _decode_values(record)) for record in records}


def _encode_values(values: np.ndarray, name: str) -> Record:
    if values.dtype.kind in ARRAY_KINDS:
        return encode_array(values)
    return {"shape": values.shape, "labels": encode_labels(values.ravel().tolist(), name)}


def _decode_values(record: Record) -> np.ndarray:
    if "labels" not in record:
        return decode_array(record)
    labels = [decode_label(form) for form in record["labels"]]
    is_text = all(isinstance(label, str) for label in labels)
    return (np.array(labels, str) if is_text else np.fromiter(labels, object)).reshape(record["shape"])
