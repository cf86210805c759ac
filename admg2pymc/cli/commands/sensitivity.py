"""`admg2pymc sensitivity`"""

from __future__ import annotations

from argparse import Namespace

# Its names load on first use, so faulty input is refused before a solver is imported.
import admg2pymc as ap
from admg2pymc.cli import inputs
from admg2pymc.cli.output import Output
from admg2pymc.cli.results import attributes, saved

_ASKED = ("graph", "query", "relax", "assume", "covariates", "null", "level")
_FOUND = ("bounds", "interval", "least", "breakdown", "robust_to", "refuted")
_RUN = ("converged", "complete", "n", "incomplete", "random_seed")


def run(arguments: Namespace) -> Output:
    graph, keywords = inputs.one_graph(arguments), inputs.keywords(arguments)
    keywords |= attributes(arguments, "treatment", "outcome", "control", "event", "relax", "null", "amounts")
    data = inputs.data(arguments, graph.measured)
    result = saved(arguments, lambda: ap.sensitivity(graph, data, arguments.query, **keywords))
    values = attributes(result, *_ASKED, *_FOUND, *_RUN) | {"summary": result.summary()}
    if result.relax is None:
        return Output(repr(result), values)
    curve = result.curve().to_string(index=False, na_rep="-", float_format="{:.4f}".format)
    return Output(f"{result!r}\n\n{curve}", values | {"curve": result.curve()})
