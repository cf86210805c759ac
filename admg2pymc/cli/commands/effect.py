"""`admg2pymc effect`"""

from __future__ import annotations

from argparse import Namespace

# Its names load on first use, so faulty input is refused before a sampler is imported.
import admg2pymc as ap
from admg2pymc.cli import inputs
from admg2pymc.cli.output import Output
from admg2pymc.cli.results import attributes, saved

_RANGES = ("estimate", "standard_error", "bounds", "inner", "sharp", "identified", "interval", "level")
_RUN = ("refuted", "converged", "complete", "n", "incomplete", "prior", "random_seed")


def run(arguments: Namespace) -> Output:
    graph, keywords = inputs.one_graph(arguments), inputs.keywords(arguments)
    keywords |= attributes(arguments, "treatment", "outcome", "control", "event")
    data = inputs.data(arguments, graph.measured)
    result = saved(arguments, lambda: ap.effect(graph, data, arguments.query, **keywords))
    return Output(repr(result), attributes(result, "graph", "query", "assume", "covariates", *_RANGES, *_RUN))
