"""Turns parsed flags into the library's arguments."""

from __future__ import annotations

import os
import re
from argparse import Namespace
from collections.abc import Collection, Hashable
from typing import Any

import pandas as pd

from admg2pymc.data.frames import tabulate
from admg2pymc.data.readers.files import read_data
from admg2pymc.data.spellings import NUMBER, number
from admg2pymc.data.table import CountTable
from admg2pymc.errors import InputError, PriorError
from admg2pymc.graph.admg import ADMG, as_graph
from admg2pymc.graph.formats import read_graph
from admg2pymc.learning.chances import chance_columns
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
        "covariates",
        "learner",
        "posterior",
    ),
    *("sampler", "draws", "tune", "chains", "temperatures", "target_mcse"),
)


def graph(argument: str, command: str = "") -> ADMG:
    # A mistyped file name would otherwise pass for a graph of one variable.
    if os.path.exists(argument) or _GRAPH_FILE.fullmatch(argument):
        return as_graph(read_graph(argument), command)
    try:
        return as_graph(argument, command)
    except InputError as error:
        raise type(error)(f"in the graph {argument[:60]!r}: {error}") from None


def one_graph(arguments: Namespace) -> ADMG:
    if len(arguments.graph) > 1:
        raise InputError(f"{arguments.command} takes one --graph; compare takes several")
    return graph(arguments.graph[0], arguments.command)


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
    if variables is not None:
        variables = [
            *variables,
            *(getattr(arguments, "covariates", None) or ()),
            *chance_columns(_chances(arguments)),
        ]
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
        | ({"chances": chances} if (chances := _chances(arguments)) else {})
        | ({"support": support} if (support := _support(arguments)) else {})
        | ({"prior": _prior(arguments)} if "prior" in arguments else {})
        | {
            "random_seed": as_seed(arguments.seed),
            "progressbar": not arguments.no_progress,
        }
    )


def _chances(arguments: Namespace) -> dict[Hashable, float | str]:
    return {name: _number_or_text(chance) for name, chance in getattr(arguments, "chances", None) or ()}


def _support(arguments: Namespace) -> dict[str, tuple[float | str, ...]]:
    return {
        name: tuple(map(_number_or_text, ends)) for name, *ends in getattr(arguments, "support", None) or ()
    }


def _number_or_text(text: str) -> float | str:
    return number(text) if NUMBER.fullmatch(text) else text


def _prior(arguments: Namespace) -> Prior | None:
    settings = _given(arguments, "states", "concentration", "table_concentration", "max_states")
    settings |= {"mechanisms": _mechanisms(arguments.mechanisms)} if arguments.mechanisms else {}
    if beliefs := getattr(arguments, "beliefs", None):
        if len(dict(beliefs)) < len(beliefs):
            raise InputError("--belief names a query twice")
        settings["beliefs"] = dict(beliefs)
    is_regression = arguments.mechanisms or (
        getattr(arguments, "covariates", None) and arguments.command != "effect"
    )
    kind = arguments.prior or ("latent-class" if is_regression else arguments.default_prior)
    if kind == "latent-class":
        return LatentClass(**settings)
    if "mechanisms" in settings:
        raise PriorError("--mechanisms needs --prior latent-class")
    if "table_concentration" in settings:
        raise PriorError("--table-concentration needs --prior latent-class")
    if "max_states" in settings:
        raise PriorError("--max-states needs --prior latent-class")
    if kind is None and settings:
        raise PriorError("--states and --concentration need --prior, to say which prior they belong to")
    return None if kind is None else Canonical(**settings)


def _mechanisms(words: list[str]) -> str | dict[str, str]:
    if len(words) == 1 and "=" not in words[0]:
        return words[0]
    if not all("=" in word for word in words):
        raise InputError("--mechanisms takes one kind for all, or pairs such as Y=additive")
    return {name: kind for name, _, kind in (word.rpartition("=") for word in words)}


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}
