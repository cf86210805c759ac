"""Which causal graph, hidden confounders included, does discrete data support?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Names load on first use, because PyMC and numba take seconds to import.
_HOMES = {
    "ADMG": "graph.admg",
    "Canonical": "priors",
    "ConvergenceWarning": "errors",
    "InputError": "errors",
    "InputWarning": "errors",
    "Knowledge": "knowledge.statements",
    "LatentClass": "priors",
    "TableGibbs": "inference.pymc.step",
    "compare": "scoring.compare",
    "compile": "scoring.models",
    "discover": "discovery.api",
    "equivalent": "graph.equivalence",
    "evidence": "scoring.evidence",
    "graph_posterior": "posterior.api",
    "load": "storage.api",
    "read_graph": "graph.formats",
    "safe_name": "inference.pymc.names",
    "save": "storage.api",
    "score": "scoring.score",
    "simulate": "simulation",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from admg2pymc import plots as plots
    from admg2pymc.discovery.api import discover as discover
    from admg2pymc.errors import ConvergenceWarning as ConvergenceWarning
    from admg2pymc.errors import InputError as InputError
    from admg2pymc.errors import InputWarning as InputWarning
    from admg2pymc.graph.admg import ADMG as ADMG
    from admg2pymc.graph.equivalence import equivalent as equivalent
    from admg2pymc.graph.formats import read_graph as read_graph
    from admg2pymc.inference.pymc.names import safe_name as safe_name
    from admg2pymc.inference.pymc.step import TableGibbs as TableGibbs
    from admg2pymc.knowledge.statements import Knowledge as Knowledge
    from admg2pymc.posterior.api import graph_posterior as graph_posterior
    from admg2pymc.priors import Canonical as Canonical
    from admg2pymc.priors import LatentClass as LatentClass
    from admg2pymc.scoring.compare import compare as compare
    from admg2pymc.scoring.evidence import evidence as evidence
    from admg2pymc.scoring.models import compile as compile
    from admg2pymc.scoring.score import score as score
    from admg2pymc.simulation import simulate as simulate
    from admg2pymc.storage.api import load as load
    from admg2pymc.storage.api import save as save


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module(f"{__name__}.plots")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "plots"]
