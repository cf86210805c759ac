"""Turns parsed flags into the library's arguments."""

from __future__ import annotations

import os
import re
from argparse import Namespace
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import pandas as pd

from admg2pymc.data.readers.files import read_data
from admg2pymc.errors import GraphError, InputError, PriorError
from admg2pymc.graph.admg import ADMG
from admg2pymc.graph.formats import read_graph
from admg2pymc.priors import Canonical, LatentClass, Prior
from admg2pymc.runtime.seeds import as_seed

if TYPE_CHECKING:
    from admg2pymc.knowledge.statements import Knowledge

_GRAPH_FILE = re.compile(r"[^>;{\[\n]*\.(txt|dot|gv|dag|dagitty|modelstring)", re.IGNORECASE)
_PASSED_ON = (
    *("counts", "missing", "criterion", "max_time", "max_states", "method"),
    *("sampler", "draws", "tune", "chains", "temperatures", "target_mcse"),
)


def graph(argument: str) -> ADMG:
    # A mistyped file name would otherwise pass for a graph of one variable.
    if os.path.exists(argument) or _GRAPH_FILE.fullmatch(argument):
        return read_graph(argument)
    try:
        return ADMG.parse(argument)
    except InputError as error:
        raise type(error)(f"--graph {argument[:60]!r}: {error}") from None


def data(arguments: Namespace, variables: Collection[str] | None) -> pd.DataFrame:
    options = _given(arguments, "counts", "sep", "encoding", "sheet", "skip_rows", "na", "letter_case")
    return read_data(arguments.data, variables=variables, **options)


def keywords(arguments: Namespace) -> dict[str, Any]:
    """What every command passes on. The seed is fixed here, so that the output can give it."""
    return _given(arguments, *_PASSED_ON) | {
        "prior": _prior(arguments),
        "random_seed": as_seed(arguments.seed),
        "progressbar": not arguments.no_progress,
    }


def knowledge(arguments: Namespace) -> Knowledge:
    from admg2pymc.knowledge.statements import Knowledge

    saved = Knowledge() if arguments.knowledge is None else Knowledge.read(arguments.knowledge)
    if saved.tiers and arguments.tier:
        raise GraphError(f"{arguments.knowledge} has tiers, so --tier cannot add to them")
    return Knowledge(
        required=[*saved.required, *arguments.required],
        forbidden=[*saved.forbidden, *arguments.forbidden],
        tiers=saved.tiers or arguments.tier,
        randomized=arguments.randomized,
        beliefs=_beliefs(arguments.belief),
    )


def _beliefs(given: list[list[str]]) -> dict[str, float]:
    beliefs: dict[str, float] = {}
    for edge, probability in given:
        if edge in beliefs:
            raise GraphError(f"--belief {edge!r} is given twice")
        try:
            beliefs[edge] = float(probability)
        except ValueError:
            raise GraphError(f"--belief {edge!r} needs a probability, not {probability!r}") from None
    return beliefs


def _prior(arguments: Namespace) -> Prior | None:
    settings = _given(arguments, "states", "concentration", "table_concentration")
    if arguments.prior == "latent-class":
        return LatentClass(**settings)
    if "table_concentration" in settings:
        raise PriorError("--table-concentration needs --prior latent-class")
    if arguments.prior is None and settings:
        raise PriorError("--states and --concentration need --prior, to say which prior they belong to")
    return None if arguments.prior is None else Canonical(**settings)


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}
