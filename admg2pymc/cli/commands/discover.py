"""`admg2pymc discover`"""

from __future__ import annotations

import warnings
from argparse import Namespace
from typing import Any

# Its names load on first use, so faulty input is refused before a sampler is imported.
import admg2pymc as ap
from admg2pymc.cli import inputs
from admg2pymc.cli.commands.score import score_values
from admg2pymc.cli.knowledge import knowledge_of
from admg2pymc.cli.output import Output
from admg2pymc.cli.results import attributes, edge_table, saved
from admg2pymc.errors import InputWarning, SizeError
from admg2pymc.graph.admg import cause_name
from admg2pymc.runtime.clock import watching

_ATTRIBUTES = "graph objective prior alternatives converged complete n incomplete random_seed"


def run(arguments: Namespace) -> Output:
    keywords, knowledge = inputs.keywords(arguments), knowledge_of(arguments)
    start = None if arguments.start is None else inputs.graph(arguments.start)
    data = inputs.searched(arguments)
    with watching(arguments.max_time, keywords["progressbar"]):
        result = saved(arguments, lambda: ap.discover(data, knowledge=knowledge, start=start, **keywords))
        values = attributes(result, *_ATTRIBUTES.split()) | {"edges": result.edges()}
        values["causes"] = [cause._asdict() for cause in result.causes]
        if arguments.json:
            values["score"] = _score_of_discovery(result)
    sections = [
        f"{result.graph}\nobjective {result.objective:.2f} nats under {type(result.prior).__name__}"
        f"{result._status()}; {result._data.size_in_words()}; seed {result.random_seed}",
        edge_table(result.edges("member"), 1),
        "\n  ".join(["equivalent or tied:", *map(str, result.alternatives or ["none found"])]),
    ]
    if isinstance(kinds := getattr(result.prior, "mechanisms", None), dict):
        names = (key if isinstance(key, str) else cause_name(key) for key in kinds)
        sections.insert(2, f"additive: {', '.join(names)}")
    return Output("\n\n".join(sections), values)


def _score_of_discovery(result: Any) -> dict[str, Any] | None:
    """Scoring is a further run, which should neither outlast a stop nor cost the graph that was found."""
    try:
        return score_values(result.score) if result.complete else None
    except (SizeError, KeyboardInterrupt) as error:
        reason = str(error) or "Ctrl-C stopped it"
        warnings.warn(f"the graph found was not scored: {reason}", InputWarning, stacklevel=1)
        return None
