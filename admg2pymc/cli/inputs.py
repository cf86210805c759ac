"""Turns parsed flags into the library's arguments."""

from __future__ import annotations

import os
import re
from argparse import Namespace
from collections.abc import Collection
from typing import Any

import pandas as pd

from admg2pymc.data.frames import tabulate
from admg2pymc.data.readers.files import read_data
from admg2pymc.data.table import CountTable
from admg2pymc.errors import InputError, PriorError
from admg2pymc.graph.admg import ADMG
from admg2pymc.graph.formats import read_graph
from admg2pymc.priors import Canonical, LatentClass, Prior
from admg2pymc.runtime.seeds import as_seed

_GRAPH_FILE = re.compile(r"[^>;{\[\n]*\.(txt|dot|gv|dag|dagitty|tetrad|modelstring)", re.IGNORECASE)
_DESCRIBING = ("counts", "missing", "intervened", "weights", "clusters", "strata")
_PASSED_ON = (
    *_DESCRIBING,
    *(
        "assume",
        "level",
        "criterion",
        "max_time",
        "method",
    ),
    *("sampler", "draws", "tune", "chains", "temperatures", "target_mcse"),
)


def graph(argument: str) -> ADMG:
    # A mistyped file name would otherwise pass for a graph of one variable.
    if os.path.exists(argument) or _GRAPH_FILE.fullmatch(argument):
        return read_graph(argument)
    try:
        return ADMG.parse(argument)
    except InputError as error:
        raise type(error)(f"in the graph {argument[:60]!r}: {error}") from None


def one_graph(arguments: Namespace) -> ADMG:
    if len(arguments.graph) > 1:
        raise InputError(f"{arguments.command} takes one --graph; compare takes several")
    return graph(arguments.graph[0])


def data(arguments: Namespace, variables: Collection[str] | None) -> pd.DataFrame:
    options = _given(
        arguments,
        "intervened",
        "weights",
        "clusters",
        "strata",
        "sep",
        "encoding",
        "sheet",
        "skip_rows",
        "na",
        "na_values",
        "letter_case",
        "ignore",
    )
    order = {name: levels for name, *levels in arguments.order or ()}
    if len(order) < len(arguments.order or ()):
        raise InputError("--order names a column twice")
    return read_data(
        arguments.data, variables=variables, counts=arguments.counts or None, order=order, **options
    )


def searched(arguments: Namespace) -> pd.DataFrame | CountTable:
    """The data of a search, which takes every column that it is given. The others are still read for warning signs."""
    frame = data(arguments, arguments.variables)
    if arguments.variables is None:
        return frame
    return tabulate(frame, arguments.variables, **_given(arguments, *_DESCRIBING))


def keywords(arguments: Namespace) -> dict[str, Any]:
    """What every command passes on. The seed is fixed here, so that the output can give it."""
    return (
        _given(arguments, *_PASSED_ON)
        | ({"prior": _prior(arguments)} if "prior" in arguments else {})
        | {
            "random_seed": as_seed(arguments.seed),
            "progressbar": not arguments.no_progress,
        }
    )


def _prior(arguments: Namespace) -> Prior | None:
    settings = _given(arguments, "states", "concentration", "table_concentration", "max_states")
    if arguments.prior == "latent-class":
        return LatentClass(**settings)
    if "table_concentration" in settings:
        raise PriorError("--table-concentration needs --prior latent-class")
    if "max_states" in settings:
        raise PriorError("--max-states needs --prior latent-class")
    if arguments.prior is None and settings:
        raise PriorError("--states and --concentration need --prior, to say which prior they belong to")
    return None if arguments.prior is None else Canonical(**settings)


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}
