"""Sends a graph's constraints to the tests on its table, to those on its rows, or to both."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from admg2pymc.constraints.by_rows.examination import RowTests, instruments_of
from admg2pymc.constraints.by_rows.sample import Adjusting, RowSample
from admg2pymc.constraints.findings import Findings
from admg2pymc.constraints.population import examination_of
from admg2pymc.data.design import MAX_SPELT_OUT
from admg2pymc.data.frames import as_frame, named_columns, tabulate, with_names
from admg2pymc.data.table import CountTable
from admg2pymc.data.unmeasured import population_table
from admg2pymc.errors import DataError, option
from admg2pymc.graph.admg import ADMG, split
from admg2pymc.learning.binning import binned, cannot_be_continuous, continuous_among
from admg2pymc.learning.roles import check_covariates, given_covariates, possible_covariates
from admg2pymc.runtime.clock import OutOfTime


class Examined(NamedTuple):
    table: CountTable
    findings: Findings
    misfit: float = math.nan
    converged: bool = True
    in_time: bool = True
    covariates: tuple[str, ...] = ()
    bins: Mapping[str, Sequence[Hashable]] = {}

    @property
    def tested_nothing(self) -> bool:
        """Whether all that there was to test had to be left out."""
        return self.findings.is_empty and bool(self.findings.left_out)


def examine_table(graph: ADMG, table: CountTable, assumptions: Sequence[str], seed: int) -> Examined:
    examination = examination_of(graph, table, assumptions, seed)
    examination.run()
    return Examined(
        table, examination.findings, examination.misfit, examination.converged, examination.in_time
    )


def examine(
    graph: ADMG,
    data: pd.DataFrame | CountTable,
    assumptions: Sequence[str],
    seed: int,
    adjusting: Adjusting,
    described: Mapping[str, Any],
) -> Examined:
    if unmeasured := sorted(set(graph.nodes).difference(graph.measured)):
        if adjusting.covariates or adjusting.chances:
            raise DataError(
                f"{option('covariates')} and {option('chances')} cannot be used with {unmeasured[0]!r}, which is "
                "never observed; draw discrete covariates in the graph"
            )
        return examine_table(graph, population_table(data, graph, described, "check"), assumptions, seed)
    if isinstance(data, CountTable):
        if adjusting.covariates or adjusting.chances:
            raise DataError(f"{option('covariates')} and {option('chances')} need the rows, as a DataFrame")
        return examine_table(graph, tabulate(data, graph.nodes, **described), assumptions, seed)
    check_covariates(graph, adjusting.covariates)
    frame = with_names(as_frame(data), [*graph.nodes, *adjusting.covariates, *named_columns(described)])
    graph = given_covariates(graph, adjusting.covariates)
    causes = {parent for parent, _ in graph.directed}
    continuous = continuous_among(frame, graph.nodes, described.get("counts"))
    drawn = [name for name in continuous if name in causes]
    for name in sorted(set(drawn) - possible_covariates(graph, set(graph.nodes) - causes)) if drawn else ():
        raise cannot_be_continuous(name, "it or one of its causes shares a hidden cause with a last variable")
    frame = binned(
        frame, childless := [name for name in continuous if name not in causes], described.get("counts")
    )
    if described.get("intervened") is not None and (adjusting.covariates or adjusting.chances or drawn):
        raise DataError(
            f"{option('intervened')} cannot be used with covariates or chances; check each regime by itself, or bin "
            "the covariates and draw them in the graph"
        )
    if adjusting.covariates or drawn:
        sample = RowSample(graph, frame, drawn, adjusting, described, seed)
        tests = RowTests(
            graph, sample.table.levels, assumptions, None, _background(graph, sample) if drawn else ()
        )
        found = _with_rows(
            Examined(sample.shown, Findings(), covariates=(*adjusting.covariates, *drawn)),
            tests,
            sample,
            seed,
        )
    else:
        table = tabulate(frame, graph.nodes, **described)
        found = examine_table(graph, table, assumptions, seed)
        if found.in_time and (adjusting.chances or (table.is_plain and table.n <= MAX_SPELT_OUT)):
            complete = frame.dropna(subset=graph.nodes) if described.get("missing") == "drop" else frame
            found = _where_sparse(found, graph, complete, assumptions, seed, adjusting, described)
    return found._replace(bins={name: tuple(frame[name].cat.categories) for name in childless})


def _background(graph: ADMG, sample: RowSample) -> set[str]:
    """The covariates with no parent. People draw those without the arrows among them, which no answer rests on."""
    roots = {parent for parent, _ in graph.directed if not graph.parents(parent)}
    return roots.difference(sample.chances, *(instruments_of(graph, part) for part in split(graph)))


def _where_sparse(
    found: Examined,
    graph: ADMG,
    frame: pd.DataFrame,
    assumptions: Sequence[str],
    seed: int,
    adjusting: Adjusting,
    described: Mapping[str, Any],
) -> Examined:
    tests = RowTests(graph, found.table.levels, assumptions, found.table)
    if not (tests.are_needed or adjusting.chances):
        return found
    sample = RowSample(graph, frame, (), adjusting, described, seed)
    return _with_rows(found, tests, sample, seed)._replace(covariates=tuple(sorted(sample.learnt_from)))


def _with_rows(found: Examined, tests: RowTests, sample: RowSample, seed: int) -> Examined:
    try:
        tests.run(sample, found.findings, seed)
    except OutOfTime:
        found.findings.leave_out(f"the tests that had not been made when {option('max_time')} ran out")
        found = found._replace(converged=False, in_time=False)
    return found
