"""Numbers, arrays and labels in strict JSON."""

from __future__ import annotations

import base64
import datetime
import math
import warnings
import zlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from admg2pymc.errors import DataError, InputWarning, listed

Record = dict[str, Any]

ARRAY_KINDS = "biufcmM"  # booleans, numbers and times: all that NumPy holds as plain bytes


class Kind(NamedTuple):
    """One kind of result, and the way to its record and back."""

    type: type
    encode: Callable[[Any], Record]
    decode: Callable[[Record], Any]


def encode_number(value: float) -> float | str:
    """JSON has no NaN or infinity, so they are text. `float` reads both forms."""
    return float(value) if math.isfinite(value) else str(float(value))


def encode_array(array: np.ndarray) -> Record:
    little_endian = array.astype(array.dtype.newbyteorder("<"), copy=False)
    packed = base64.b64encode(zlib.compress(little_endian.tobytes(), level=1))
    return {"dtype": little_endian.dtype.str, "shape": list(array.shape), "bytes": packed.decode()}


def decode_array(record: Record) -> np.ndarray:
    dtype = np.dtype(record["dtype"])
    size = dtype.itemsize * math.prod(record["shape"])
    content = zlib.decompressobj().decompress(base64.b64decode(record["bytes"]), max_length=size + 1)
    return np.frombuffer(content, dtype).reshape(record["shape"]).astype(dtype.newbyteorder("="))


def encode_labels(labels: Sequence[Hashable], owner: str) -> list[Any]:
    """A label that would not come back equal, and printing alike, is kept as its text."""
    encoded, as_text = [], []
    for label in labels:
        back = decode_label(form := _encode_label(label))
        if not (back == label and str(back) == str(label)):
            as_text.append(form := str(label))
        encoded.append(form)
    if as_text:
        if len(set(map(decode_label, encoded))) < len(set(labels)):
            raise DataError(f"some levels of {owner!r} can only be saved as text, and would then be alike")
        message = f"levels of {owner!r}, such as {listed(as_text[:3])}, are of a type that is saved as text"
        warnings.warn(message, InputWarning, stacklevel=2)
    return encoded


def decode_label(form: Any) -> Hashable:
    match form:
        case {"float": text}:
            return float(text)
        case {"timestamp": text}:
            return pd.Timestamp(text)
        case {"date": text}:
            return datetime.date.fromisoformat(text)
        case {"interval": [left, right], "closed": closed}:
            return pd.Interval(decode_label(left), decode_label(right), closed)
        case list():
            return tuple(map(decode_label, form))
    return form


def _encode_label(label: object) -> Any:
    match label:
        case np.generic() if label.dtype.kind in "biuf":
            return _encode_label(label.item())
        case float():
            return float(label) if math.isfinite(label) else {"float": encode_number(label)}
        case None | bool():
            return label
        case int():
            return int(label)
        case datetime.datetime():
            return {"timestamp": label.isoformat()}
        case datetime.date():
            return {"date": label.isoformat()}
        case pd.Interval() if not isinstance(label.left, pd.Timedelta):
            return {"interval": _encode_label((label.left, label.right)), "closed": label.closed}
        case tuple():
            return [_encode_label(part) for part in label]
    return str(label)
