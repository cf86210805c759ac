"""`admg2pymc check`"""

from __future__ import annotations

from argparse import Namespace

# Its names load on first use, so faulty input is refused before the fitting code is imported.
import admg2pymc as ap
from admg2pymc.cli import inputs
from admg2pymc.cli.output import Output
from admg2pymc.cli.results import assuming, attributes, saved

_SHOWN_ROWS = 10
_ATTRIBUTES = (
    "graph assume covariates refuted p_value level misfit converged left_out n incomplete random_seed"
)


def run(arguments: Namespace) -> Output:
    graph, keywords = inputs.one_graph(arguments), inputs.keywords(arguments)
    data = inputs.data(arguments, graph.measured)
    result = saved(arguments, lambda: ap.check(graph, data, **keywords))
    rows = result.constraints()
    lines = [f"{result.graph}{assuming(result)}", f"{result._headline()}; seed {result.random_seed}"]
    lines += [f"left out: {what}" for what in result.left_out]
    if len(rows):
        lines += ["", f"{'kind':12}  {'value':>9}  {'bound':>5}  {'p_value':>8}  statement"]
    lines += [
        f"{row.kind:12}  {row.value:9.6f}  {row.bound:5g}  {row.p_value:8.2g}  {row.statement}"
        for row in rows.head(_SHOWN_ROWS).itertuples()
    ]
    if len(rows) > _SHOWN_ROWS:
        lines.append(f"and {len(rows) - _SHOWN_ROWS:,} more, which --json lists")
    return Output("\n".join(lines), attributes(result, *_ATTRIBUTES.split()) | {"constraints": rows})
