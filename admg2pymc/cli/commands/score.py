"""`admg2pymc score`"""

from __future__ import annotations

from argparse import Namespace
from typing import Any

# Its names load on first use, so faulty input is refused before a sampler is imported.
import admg2pymc as ap
from admg2pymc.cli import inputs
from admg2pymc.cli.output import Output, table
from admg2pymc.cli.results import assuming, attributes, saved, status


def run(arguments: Namespace) -> Output:
    graph, keywords = inputs.one_graph(arguments), inputs.keywords(arguments)
    data = inputs.data(arguments, graph.nodes)
    result = saved(arguments, lambda: ap.score(graph, data, **keywords))
    return Output(_score_text(result), score_values(result))


def _score_text(result: Any) -> str:
    components = result.summary()[["wbic", "mcse", "rhat", "ess", "converged", "sampler"]].reset_index()
    return (
        f"{result.graph}{assuming(result)}\n"
        f"wbic {result.wbic:.2f} +/- {result.mcse:.2f} nats, {status(result)}; "
        f"{result._data.size_in_words()}; seed {result.random_seed}\n\n{table(components)}"
    )


def score_values(result: Any) -> dict[str, Any]:
    components = result.summary().assign(members=list(result.components))
    values = attributes(
        result, "graph", "wbic", "mcse", "converged", "n", "incomplete", "assume", "prior", "random_seed"
    )
    return values | {"components": components}
