"""`admg2pymc fit`"""

from __future__ import annotations

from argparse import Namespace

import numpy as np
import pandas as pd

# Its names load on first use, so faulty input is refused before a sampler is imported.
import admg2pymc as ap
from admg2pymc.cli import inputs
from admg2pymc.cli.output import Output, table
from admg2pymc.cli.results import assuming, attributes, saved, status
from admg2pymc.priors import LatentClass

_MOST_CELLS = 32  # in the text; the JSON has them all


def run(arguments: Namespace) -> Output:
    graph, keywords = inputs.one_graph(arguments), inputs.keywords(arguments)
    data = inputs.data(arguments, graph.nodes)
    result = saved(arguments, lambda: ap.fit(graph, data, **keywords))
    components, cells = result.summary(), result.cells()
    causes = result.causes() if isinstance(result.prior, LatentClass) else None

    parts = [
        f"{result.graph}{assuming(result)}\n"
        f"mean loglik {result.loglik:.2f} +/- {result.mcse:.2f} nats, {status(result)}; "
        f"{result._data.size_in_words()}; seed {result.random_seed}",
        table(components[["loglik", "mcse", "rhat", "ess", "converged", "sampler"]].reset_index()),
    ]
    settings = [dict(zip(cells.index.names, cell, strict=True)) for cell in cells.index]
    cells = cells.reset_index(drop=True)
    if 0 < len(cells) <= _MOST_CELLS:
        names = [", ".join(f"{name}={value}" for name, value in cell.items()) for cell in settings]
        parts.append(table(cells.set_axis(names).reset_index(names="cell"), 4))
    if causes is not None:
        parts += [
            f"{name}\n{table(profile.drop(columns='cause'), 3)}" for name, profile in causes.groupby("cause")
        ]
    queries = pd.DataFrame(
        [
            (text, *np.nanquantile(result.query(text), [0.5, 0.025, 0.975], method="nearest"))
            for text in arguments.query
        ],
        columns=["query", "median", "low", "high"],
    )
    parts += [table(queries, 4)] if arguments.query else []
    values = attributes(
        result, "graph", "loglik", "mcse", "converged", "n", "incomplete", "prior", "assume", "random_seed"
    )
    values |= {"queries": queries} if arguments.query else {}
    values["components"] = components.assign(members=list(result.components))
    return Output("\n\n".join(parts), values | {"cells": cells.assign(cell=settings), "causes": causes})
