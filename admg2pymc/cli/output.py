"""A command's result, as text and as JSON."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from admg2pymc.beliefs import Belief
from admg2pymc.priors import Prior


class Output(NamedTuple):
    text: str
    values: dict[str, Any]  # keyed by the result's attribute names

    def as_json(self) -> str:
        return json.dumps(_plain(self.values), indent=2, allow_nan=False)


def table(frame: pd.DataFrame, decimals: int = 2) -> str:
    """A table with its first column, which holds names, flush left."""
    names = [str(frame.columns[0]), *map(str, frame.iloc[:, 0])]
    rest = frame.iloc[:, 1:].to_string(index=False, na_rep="-", float_format=f"{{:.{decimals}f}}".format)
    width = max(map(len, names))
    return "\n".join(f"{name:{width}}  {row}" for name, row in zip(names, rest.splitlines(), strict=False))


def _plain(value: Any) -> Any:
    """Only what strict JSON holds: no NaN, and graphs as their text."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, pd.DataFrame):
        return _plain(value.to_dict("records"))
    if isinstance(value, Belief):
        return str(value)
    if isinstance(value, Prior):
        settings = {field.name: getattr(value, field.name) for field in fields(value)}
        return {"name": type(value).__name__} | _plain({k: v for k, v in settings.items() if v is not None})
    if isinstance(value, Mapping):
        return {
            ", ".join(key) if isinstance(key, tuple) else key: _plain(item) for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else str(value)
