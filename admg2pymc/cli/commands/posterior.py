"""`admg2pymc posterior`"""

from __future__ import annotations

from argparse import Namespace

# Its names load on first use, so faulty input is refused before a sampler is imported.
import admg2pymc as ap
from admg2pymc.cli import inputs
from admg2pymc.cli.knowledge import knowledge_of
from admg2pymc.cli.output import Output, table
from admg2pymc.cli.results import attributes, edge_table, saved, status

_LEAST_PROBABILITY_SHOWN = 0.05


def run(arguments: Namespace) -> Output:
    keywords, knowledge = inputs.keywords(arguments), knowledge_of(arguments)
    data = inputs.data(arguments, arguments.variables)
    result = saved(
        arguments,
        lambda: ap.graph_posterior(data, nodes=arguments.variables, knowledge=knowledge, **keywords),
    )
    edges, top, seed = result.edges(), result.top(5), keywords["random_seed"]
    sections = [
        edge_table(edges[edges["probability"] >= _LEAST_PROBABILITY_SHOWN], 3),
        table(top[["graph", "probability", "mcse"]].rename(columns={"graph": "graph, or an equivalent"}), 3),
        f"{result._size()}, {status(result)}; seed {seed}; edges from {_LEAST_PROBABILITY_SHOWN} up",
    ]
    values = attributes(result, "nodes", "n", "converged", "method", "prior")
    return Output("\n\n".join(sections), values | {"random_seed": seed, "edges": edges, "top": top})
