"""BIC with the dimension that a graph's model really has: -loglik + (k / 2) log n."""

from __future__ import annotations

import math
from collections.abc import Collection

from admg2pymc.errors import PriorError
from admg2pymc.graph.admg import ADMG
from admg2pymc.inference.states import plan_graph
from admg2pymc.priors import Canonical, Prior, is_unrestricted
from admg2pymc.scoring.witness import BlockModel, Witness


def models_for_bic(graph: ADMG, prior: Prior, witness: Witness) -> frozenset[BlockModel]:
    """The prior only gives the model: unrestricted causes under `Canonical`, few states under `LatentClass`."""
    if is_unrestricted(prior):
        return witness.of_graph(graph)
    if prior.beliefs:
        raise PriorError("BIC ignores priors, so it cannot take beliefs; use WBIC")
    if isinstance(prior, Canonical):
        raise PriorError(
            "BIC ignores priors, so it takes Canonical() or LatentClass(states=...), not a custom Canonical"
        )
    plans = plan_graph(graph, witness.table, prior)
    return witness.of_graph(
        graph, prior, {cause: k for plan in plans for cause, k in plan.all_states.items()}
    )


def bic(models: Collection[BlockModel], n: float) -> float:
    parameters = sum(model.dimension() for model in models)  # first, since it may be refused
    return parameters / 2 * math.log(n) - math.fsum(model.fit.loglik for model in models)
