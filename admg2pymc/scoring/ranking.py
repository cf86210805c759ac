"""Turns scores into the table that `compare` returns, with a verdict and its reason for each."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Hashable, Mapping
from typing import Any, ClassVar, NamedTuple

import pandas as pd

from admg2pymc.constraints.api import LEVEL
from admg2pymc.constraints.result import p_in_words
from admg2pymc.errors import ConvergenceWarning, InputWarning, SizeError, listed, option, visible
from admg2pymc.graph.admg import ADMG
from admg2pymc.graph.equivalence import equivalent_under
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.priors import Prior, is_unrestricted
from admg2pymc.runtime.clock import OutOfTime
from admg2pymc.scoring.results import ComponentEvidence, ComponentScore
from admg2pymc.scoring.verdicts import Finding, is_behind, parameters, shortfall, sparse_models, weigh
from admg2pymc.scoring.witness import BlockModel, Witness, cell_inflation, design_inflation

_ALIKE = "the data cannot tell them apart"
_BY_DESIGN = f"{_ALIKE}, once the weights and clusters are allowed for"
_UNCUT = ("display.max_columns", None, "display.max_colwidth", None, "display.expand_frame_repr", False)


class Entry(NamedTuple):
    score: float  # NaN if time ran out
    mcse: float = 0.0
    converged: bool = True
    models: frozenset[BlockModel] = frozenset()
    graph: ADMG | None = None
    prior: Prior | None = None
    assume: tuple[str, ...] = ()
    custom: bool = False  # edits, functions or few states make its model another than `models`
    parts: frozenset[ComponentScore | ComponentEvidence] = frozenset()


class _Verdict(NamedTuple):
    verdict: str
    reason: str
    advice: Warning | None = None
    of_leader: _Verdict | None = None  # what follows for the graph ahead


class Ranking(pd.DataFrame):
    """A DataFrame that prints whole. A plain one this wide would drop its middle columns and cut the reasons."""

    _metadata: ClassVar[list[str]] = ["random_seed"]
    random_seed: int

    @property
    def _constructor(self) -> type[Ranking]:
        return Ranking

    def __repr__(self) -> str:
        with pd.option_context(*_UNCUT):
            return visible(super().__repr__())

    def _repr_html_(self) -> Any:
        with pd.option_context(*_UNCUT):
            return super()._repr_html_()


def rank(
    entries: Mapping[Hashable, Entry],
    witness: Witness,
    criterion: str,
    p_value: Callable[[Entry], float | None],
) -> Ranking:
    """Warns of the verdicts that are unresolved for another cause than a failed check.

    `p_value` tests an entry's graph against the data, and gives None where it cannot.
    """
    names = sorted(entries, key=lambda name: (_or_last(entries[name].score), str(name)))
    judge, leader = _Judge({name: entries[name] for name in names}, witness, criterion), entries[names[0]]
    verdicts = [judge.of_follower(name) for name in names[1:]]
    ranked = [entries[name] for name in names]
    p_values = list(map(p_value, ranked))
    verdicts.insert(0, _with_refutation(_of_leader(leader, verdicts), p_values[0]))
    for advice in {str(v.advice): v.advice for v in verdicts if v.advice}.values():
        warnings.warn(advice, stacklevel=3)
    columns = {
        "score": [entry.score for entry in ranked],
        "mcse": [entry.mcse for entry in ranked],
        "delta": [entry.score - leader.score for entry in ranked],
        "converged": [entry.converged for entry in ranked],
        "verdict": [v.verdict for v in verdicts],
        "refuted": pd.array([None if p is None else p <= LEVEL for p in p_values], "boolean"),
        "n": witness.table.n,
        "reason": [v.reason for v in verdicts],
    }
    return Ranking(columns, index=pd.Index(names, tupleize_cols=False))


def _with_refutation(verdict: _Verdict, p_value: float | None) -> _Verdict:
    """The best of some graphs need not be a good one."""
    if p_value is None or p_value > LEVEL:
        return verdict
    return verdict._replace(reason=f"{verdict.reason}; the data refute it ({p_in_words(p_value)})")


def _or_last(score: float) -> float:
    return math.inf if math.isnan(score) else score


def _unconverged(entry: Entry) -> _Verdict:
    return _Verdict("unresolved", "time ran out" if math.isnan(entry.score) else "did not converge")


def _of_leader(leader: Entry, others: list[_Verdict]) -> _Verdict:
    if not leader.converged:
        return _unconverged(leader)
    if doubts := [other.of_leader for other in others if other.of_leader]:
        return min(doubts, key=lambda doubt: doubt.verdict == "best")
    alone = all(other.verdict == "worse" for other in others)
    return _Verdict("best", "lowest score" if alone else "lowest score, but not a clear winner")


class _Judge:
    def __init__(self, entries: Mapping[Hashable, Entry], witness: Witness, criterion: str) -> None:
        self._entries, self._witness, self._criterion = entries, witness, criterion
        self._leader = next(iter(entries))

    def of_follower(self, name: Hashable) -> _Verdict:
        """Against the leader. But a leader that only the prior favours must not shield it from the others."""
        behind = self._entries[name]
        if not behind.converged:
            return _unconverged(behind)
        if not self._entries[self._leader].converged:
            return _Verdict("unresolved", "the lowest score did not converge")
        try:
            first = self._against(name, self._leader)
            others = (
                self._against(name, other)
                for other, entry in self._entries.items()
                if other != self._leader and entry.converged and _trails(behind, entry)
            )
            if first.verdict == "worse" or first.reason.startswith("equivalent"):
                return first
            return next((verdict for verdict in others if verdict.verdict == "worse"), first)
        except OutOfTime:
            message = f"{option('max_time')} ran out before the best fits were found, so some verdicts are unresolved"
            return _Verdict("unresolved", "time ran out", ConvergenceWarning(message))

    def _against(self, name: Hashable, ahead: Hashable) -> _Verdict:
        behind, other, asymptotic = self._entries[name], self._entries[ahead], self._criterion != "evidence"
        trails = _trails(behind, other)
        if not trails and not (asymptotic and self._is_sparse(behind, other)):
            return _Verdict("tied", _ALIKE)
        if (
            trails
            and behind.graph == other.graph
            and behind.assume == other.assume
            and _differ_in_prior(behind, other)
        ):
            if not is_behind((behind.score - other.score) / cell_inflation(self._witness.table), 0.0):
                return _Verdict("tied", _BY_DESIGN)
            return _Verdict("worse", "the same graph, but its prior suits the data less")
        if self._are_equivalent(behind, other):
            return _Verdict("tied", f"equivalent, so {_ALIKE}")
        finding = weigh(behind.models, other.models, self._witness.table.n, asymptotic=asymptotic)
        if finding is Finding.SPARSE or (finding.is_worse and not trails):
            return self._out_of_range(behind, other)
        than = "" if ahead == self._leader else f" than {ahead!r}"
        if finding is Finding.FITS_WORSE:
            return _Verdict(
                "worse", f"fits worse{than}, by {shortfall(behind.models, other.models):,.1f} nats"
            )
        if finding is Finding.SPENDS_MORE:
            extra = parameters(behind.models - other.models) - parameters(other.models - behind.models)
            return _Verdict("worse", f"spends more parameters{than}, by {extra:,}")
        return _not_borne_out(finding, name, ahead, behind, other)

    def _is_sparse(self, behind: Entry, other: Entry) -> bool:
        try:
            return bool(sparse_models(behind.models, other.models))
        except SizeError:
            return False

    def _are_equivalent(self, behind: Entry, other: Entry) -> bool:
        if behind.graph is None or other.graph is None:
            return False
        plain = all(
            e.prior and is_unrestricted(e.prior) and not (e.custom or e.assume) for e in (behind, other)
        )
        return plain and equivalent_under(
            MaskGraph.of(behind.graph), MaskGraph.of(other.graph), self._witness.regimes
        )

    def _out_of_range(self, behind: Entry, other: Entry) -> _Verdict:
        sparse, criterion = sparse_models(behind.models, other.models), self._criterion.upper()
        worst = max(sparse, key=lambda model: model.parameters)
        advice = InputWarning(
            f"{criterion} is no approximation of the evidence here, so some verdicts are unresolved: the model of "
            f"{listed(worst.block.members)} has {worst.parameters:,} parameters, most with under "
            f"{math.log(self._witness.table.n):.0f} observations each. Use {option('criterion', 'evidence')} with "
            f"{option('prior', 'LatentClass')}, test each graph with check, or merge levels and drop parents"
        )
        verdict = _Verdict("unresolved", f"too few observations a parameter for {criterion}", advice)
        return verdict._replace(of_leader=verdict if other.models.intersection(sparse) else None)


def _trails(behind: Entry, other: Entry) -> bool:
    # A component that both have is one run, whose error cancels.
    return is_behind(
        behind.score - other.score, math.hypot(*sorted(p.mcse for p in behind.parts ^ other.parts))
    )


def _differ_in_prior(behind: Entry, other: Entry) -> bool:
    return behind.graph is not None and (behind.prior != other.prior or behind.custom or other.custom)


def _not_borne_out(
    finding: Finding, name: Hashable, ahead: Hashable, behind: Entry, other: Entry
) -> _Verdict:
    """The score is behind, and the second witness does not agree."""
    if finding is Finding.UNKNOWN:
        message = f"the best fit of {name!r} or of {ahead!r} was not found, so nothing confirms the gap between them"
        advice: Warning = ConvergenceWarning(f"{message}; test each graph with check")
        return _Verdict("unresolved", "a best fit was not found", advice)
    if behind.custom or other.custom:
        advice = InputWarning(
            f"the graphs of {name!r} and {ahead!r} do not account for the gap between them, and the best fit of a "
            "model with edits, functions or few states is unknown; compare it with its own graph under Canonical()"
        )
        return _Verdict("unresolved", "the gap may be the custom prior's", advice)
    if finding is Finding.ALIKE:
        if not is_behind((behind.score - other.score) / design_inflation(behind.models, other.models), 0.0):
            return _Verdict("tied", _BY_DESIGN)
        return _Verdict("tied", f"{_ALIKE}; the gap is the prior's")
    gain = f"by {-shortfall(behind.models, other.models):,.1f} nats"
    doubt = f"lowest score, but fits worse than {name!r}, {gain}"
    if finding is Finding.FITS_BETTER:
        return _Verdict("tied", f"fits better, {gain}, with more parameters", None, _Verdict("best", doubt))
    advice = InputWarning(
        f"{ahead!r} has the lowest score, but {name!r} fits better, {gain}, with no more parameters. The prior decides "
        f"the scores here; use {option('criterion', 'bic')}, or test each graph with check"
    )
    return _Verdict(
        "unresolved", f"fits better, {gain}, yet scores worse", advice, _Verdict("unresolved", doubt)
    )
