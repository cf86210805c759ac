"""The paper's two BIC baselines, halved so that they are in nats like WBIC."""

import math

import admg2pymc as ap
from admg2pymc.data.frames import tabulate
from admg2pymc.graph.admg import split
from admg2pymc.scoring.witness import Witness


def parameters(graph, levels):
    """Weights plus table entries, as the paper's appendix D.5 counts them.

    An unconfounded variable counts as its probability table: only so has the complete DAG fewer parameters
    than the instrument graph, as the paper's section 4 says.
    """
    total = 0
    for component in split(graph):
        states = math.prod(levels[name] for name in component.variables)
        total += states * len(component.causes)
        for member, parents in zip(component.members, component.parents, strict=True):
            causes = sum(member in cause for cause in component.causes)
            rows = math.prod(levels[name] for name in parents)
            total += rows * (states**causes if causes else levels[member] - 1)
    return total


def bics(graph, data, seed):
    """BIC 1 charges for parameters and BIC 2 for nodes and edges. Both use the maximum likelihood."""
    graph, table = ap.ADMG.parse(graph), tabulate(data)
    loglik = math.fsum(model.fit.loglik for model in Witness(table, seed, "thorough").of_graph(graph))
    levels = {name: len(labels) for name, labels in table.levels.items()}
    edges = len(graph.directed) + len(graph.confounded)
    charge = math.log(table.n) / 2
    return {
        "BIC 1": -loglik + charge * parameters(graph, levels),
        "BIC 2": -loglik + charge * (2 * len(graph.nodes) + edges),
    }
