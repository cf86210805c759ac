"""Chooses between enumeration and MCMC, runs it, and says what the user should know."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from concurrent.futures import Executor

from admg2pymc.data.table import CountTable
from admg2pymc.errors import (
    ConvergenceWarning,
    DataError,
    InputWarning,
    PriorError,
    SizeError,
    listed,
    option,
)
from admg2pymc.graph.admg import Names
from admg2pymc.graph.masks import MaskGraph, names_in
from admg2pymc.knowledge.statements import Knowledge
from admg2pymc.posterior.enumeration import MAX_GRAPHS, list_graphs, weigh_graphs
from admg2pymc.posterior.evidences import MAX_JOINT_STATES, Estimator
from admg2pymc.posterior.mcmc.rounds import sample_graphs
from admg2pymc.posterior.options import Options
from admg2pymc.posterior.sample import GraphSample
from admg2pymc.posterior.target import GraphTarget, confounded_parts
from admg2pymc.priors import LatentClass, check_members
from admg2pymc.runtime.tasks import check_executor, own_threads

MAX_VARIABLES = 40
TESTED_VARIABLES = 11  # the most that converged in examples/benchmarks/posterior.py
MAX_CHEAP_COMPONENTS = 1000
_CELLS_FOR_THREADS = 16
_USERS_CALL = 3


def infer(
    nodes: Names,
    table: CountTable | None,
    knowledge: Knowledge,
    prior: LatentClass,
    options: Options,
    executor: Executor | None,
) -> tuple[GraphSample, bool]:
    """The weighted graphs, and whether they converged."""
    if len(nodes) > MAX_VARIABLES:
        raise SizeError(
            f"a posterior over graphs takes at most {MAX_VARIABLES} variables, not {len(nodes)}; "
            f"choose some with {option('nodes')}, or use discover"
        )
    if table is not None and table.has_gaps:
        raise DataError(
            f"a posterior over graphs does not take {option('missing', 'model')}, and {table.incomplete:,.0f} "
            f"rows are incomplete; use {option('missing', 'drop')}, leave out the incomplete columns, or use discover"
        )
    check_executor(executor)
    _check_prior(prior, nodes)
    estimator = None if table is None else Estimator(table, prior, options.random_seed)
    target = GraphTarget(knowledge.bind(nodes), estimator)
    _check_required_causes(target)
    graphs = _graphs_to_enumerate(target, options.method)
    for caution in [] if table is None else _cautions(table, sampled=graphs is None):
        warnings.warn(caution, InputWarning, stacklevel=_USERS_CALL)
    # On a smaller table the time goes to Python, which threads cannot share.
    with own_threads(executor, table is not None and len(table.counts) > _CELLS_FOR_THREADS) as workers:
        if graphs is None:
            sample, faults, stop = sample_graphs(target, options, workers)
        else:
            sample, faults, stop = weigh_graphs(graphs, target, options.target_mcse, workers)
            faults += options.faults(sample)
    if faults or stop:
        message = _why_not_converged(faults, stop, sampled=graphs is None)
        warnings.warn(message, ConvergenceWarning, stacklevel=_USERS_CALL)
    return sample, not (faults or stop)


def _why_not_converged(faults: list[str], stop: BaseException | None, sampled: bool) -> str:
    remedy = ""
    if isinstance(stop, KeyboardInterrupt):
        faults = ["Ctrl-C stopped the run", *faults]
    elif stop:
        faults, remedy = [f"{option('max_time')} stopped the run", *faults], f". Raise {option('max_time')}"
    elif sampled:
        remedy = f". Raise {option('draws')} and {option('tune')}, add knowledge, or use fewer variables"
    return f"the posterior over graphs has not converged: {'; '.join(faults)}{remedy}"


def _graphs_to_enumerate(target: GraphTarget, method: str) -> list[MaskGraph] | None:
    if method == "mcmc" and len(target.nodes) > 1:
        return None
    graphs = list_graphs(target)
    if method == "enumerate":
        if graphs is None:
            raise SizeError(
                f"the graphs on {listed(target.nodes)} are too many to enumerate (the limit is "
                f"{MAX_GRAPHS:,}); add hard knowledge, or use {option('method', 'mcmc')}"
            )
    elif graphs and target.estimator and len(confounded_parts(graphs)) > MAX_CHEAP_COMPONENTS:
        return None
    return graphs


def _check_prior(prior: LatentClass, nodes: Names) -> None:
    if not isinstance(prior, LatentClass):
        raise PriorError(
            f"a posterior over graphs needs {option('prior', 'LatentClass')}, not {prior!r}. The evidence under "
            "Canonical charges for confounding as such, and so would separate equivalent graphs"
        )
    check_members(prior, nodes)
    kinds = prior.mechanisms.values() if isinstance(prior.mechanisms, Mapping) else [prior.mechanisms]
    if set(kinds) - {None, "table"}:
        raise PriorError(
            f"a posterior over graphs takes every mechanism for a table; leave out {option('mechanisms')}, "
            "or use discover"
        )
    states = prior.states.values() if isinstance(prior.states, Mapping) else [prior.states or 0]
    if (most := max([*states, prior.max_states or 0])) > MAX_JOINT_STATES:
        raise SizeError(f"a cause may have at most {MAX_JOINT_STATES} states here, not {most}")


def _check_required_causes(target: GraphTarget) -> None:
    for part in target.start.parts():
        if target.estimator and not target.estimator.state_choices(part):
            raise SizeError(
                f"the {len(part.causes)} required confounded pairs among "
                f"{listed(names_in(part.members, target.nodes))} would have more than {MAX_JOINT_STATES} joint states; "
                "require fewer, or give them as beliefs"
            )


def _cautions(table: CountTable, sampled: bool) -> list[str]:
    cautions = []
    if constant := [name for name in table.variables if len(set(table.column(name).tolist())) == 1]:
        cautions.append(f"the data says little or nothing about the edges of the constant {listed(constant)}")
    if sampled and len(table.variables) > TESTED_VARIABLES:
        cautions.append(
            f"{len(table.variables)} variables are more than the {TESTED_VARIABLES} on which the posterior "
            "over graphs has been seen to converge; expect a long run, and check `converged`"
        )
    return cautions
