"""`admg2pymc compare`"""

from __future__ import annotations

from argparse import Namespace

# Its names load on first use, so faulty input is refused before a sampler is imported.
import admg2pymc as ap
from admg2pymc.cli import inputs
from admg2pymc.cli.output import Output, table
from admg2pymc.errors import InputError


def run(arguments: Namespace) -> Output:
    graphs = {" ".join(argument.split()): inputs.graph(argument) for argument in arguments.graph}
    if len(graphs) + arguments.saturated < 2:
        raise InputError("compare needs a second --graph, or --saturated")
    keywords = inputs.keywords(arguments)
    data = inputs.data(arguments, {node for graph in graphs.values() for node in graph.nodes})
    ranking = ap.compare(graphs, data, saturated=arguments.saturated, **keywords)
    ranking = ranking.rename_axis("name").reset_index()
    criterion, seed = arguments.criterion or "wbic", keywords["random_seed"]
    rows = table(ranking.drop(columns=["n", "reason"])).splitlines()
    text = "\n".join(f"{row}  {why}" for row, why in zip(rows, ["reason", *ranking["reason"]], strict=True))
    n = ranking["n"].iloc[0].item()
    size = f"n = {n:,}" if isinstance(n, int) else f"effective n = {n:,.1f}"
    return Output(
        f"{text}\n\n{criterion} in nats, lower is better; {size}; seed {seed}",
        {
            "criterion": criterion,
            "prior": keywords["prior"],
            "random_seed": seed,
            "graphs": ranking.assign(graph=[graphs.get(name) for name in ranking["name"]]),
        },
    )
