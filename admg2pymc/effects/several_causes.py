"""An outer program for a component with several causes.

The causes are merged into one, and then what their independence implies is put back wherever it is linear:
the c-factors that the data identify, and the independence of each from the responses that share no cause with it.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from admg2pymc.compiler.expansion import Block, Factor, as_events
from admg2pymc.data.table import number_rows
from admg2pymc.effects.c_factors import Known, Members, connected, known_factors, owners
from admg2pymc.effects.programs import Conditions, Mixtures, Solution, check_size
from admg2pymc.inference.best_fit import best_fit
from admg2pymc.inference.fit_bounds import markov_bound
from admg2pymc.inference.mixtures import fit_one_cause
from admg2pymc.inference.response_types import Types

_SAME_FIT_NATS = 1e-3
_MOST_ROWS = 400  # of each kind that is put back
_MOST_RESPONSES = 64
_WITHIN = 1e-6  # what counts as equal

_Row = tuple[
    list[tuple[Factor, float]], float, float
]  # a weighted sum of events, its value and its tolerance


class Reduction(NamedTuple):
    """Each factor is a product of known ones and one that is open, which may be empty."""

    known: dict[Members, Known]
    scales: np.ndarray
    open: list[Factor]
    bracketed: Known  # open factors of several pieces, each of which is partly known

    @property
    def is_consistent(self) -> bool:
        """Whether all formulas for each c-factor agree, as the graph's equality constraints demand."""
        return all(low < high + _WITHIN for known in self.known.values() for low, high in known.values())


def reduce(block: Block, probability: np.ndarray) -> Reduction:
    owner, causes = owners(block.plan), block.causes
    spans = [frozenset(owner[entry] for entry, _ in factor) for factor in block.factors]
    pieces = {span: connected(span, causes) for span in set(spans)}
    wanted = {frozenset([name]) for name in owner}.union(*pieces.values())
    known = known_factors(block.plan, causes, probability, wanted)
    scales, left, bracketed = np.ones(len(spans)), [], {}
    for place, (factor, span) in enumerate(zip(block.factors, spans, strict=True)):
        brackets = []
        for members in pieces[span]:
            piece = tuple(pair for pair in factor if owner[pair[0]] in members)
            low, high = known.get(members, {}).get(piece, (0.0, 1.0))
            if high - low < _WITHIN:
                scales[place] *= low
                factor = tuple(pair for pair in factor if pair not in piece)
            else:
                brackets.append((low, high))
        left.append(factor if scales[place] else ())
        if len(brackets) > 1:
            bracketed[factor] = tuple(np.prod(brackets, axis=0))
    return Reduction(known, scales, left, bracketed)


class Merged(Mixtures):
    """Holds every model of the block that gives its observations these probabilities."""

    is_relaxed = True

    def __init__(self, block: Block, probability: np.ndarray) -> None:
        self.block, self._owner = block, owners(block.plan)
        reduction, (cells, observation) = reduce(block, probability), block.plan.completions
        self._types, numbers = Types.of(block.plan, cells), dict[Factor, int]()

        def event(factor: Factor) -> int:
            return len(observation) + numbers.setdefault(factor, len(numbers))

        read = [event(factor) for factor in reduction.open]
        terms = [(row, cell, 1.0) for cell, row in enumerate(observation.tolist())]
        targets = [(value, 0.0) for value in probability]
        for weighted, target, tolerance in self._implied(reduction) if any(reduction.open) else ():
            terms += [(len(targets), event(factor), weight) for factor, weight in weighted]
            targets.append((target, tolerance))
        types = self._types.with_events(*as_events(list(numbers)))
        rows, events, weights = zip(*terms, strict=True)
        matrix = csr_array((weights, (rows, events)), shape=(len(targets), len(types.values)))
        reads = csr_array(
            (reduction.scales, (np.arange(len(read)), read)), shape=(len(read), len(types.values))
        )
        if any(reduction.open):
            check_size(block.plan, len(probability), len(types.values))
        start = np.unique(types.witnesses(), axis=0) if any(reduction.open) else types.lowest[None]
        centre, room = np.transpose(targets)
        super().__init__(
            block.positions, types, reads, Conditions(matrix, centre - room, centre + room), start
        )
        self.fixed = None if any(reduction.open) else reduction.scales
        self._is_consistent = reduction.is_consistent
        self._solutions: dict[bytes, Solution] = {}

    @property
    def is_feasible(self) -> bool:
        """False proves that no model gives these probabilities."""
        return self._is_consistent and self.minimise(np.zeros(len(self.positions))).is_feasible

    def realised(self, point: np.ndarray, cost: np.ndarray) -> np.ndarray | None:
        solution = self.minimise(cost)
        if solution.mixture is not None and self._is_model(*solution.mixture):
            return solution.point
        return None

    def _minimise(self, cost: np.ndarray) -> Solution:
        """These programs can be large, and the inner bounds ask for the same extremes again."""
        if (key := (cost.round(13) + 0.0).tobytes()) not in self._solutions:
            self._solutions[key] = super()._minimise(cost)
        return self._solutions[key]

    def _implied(self, reduction: Reduction) -> list[_Row]:
        cells = [([(factor, 1.0)], *_centred(*ends)) for factor, ends in reduction.bracketed.items()]
        independences: list[_Row] = []
        for members, known in sorted(reduction.known.items(), key=lambda item: len(item[0])):
            near = members.union(*(cause for cause in self.block.causes if cause & members))
            responses = self._responses(frozenset(self._owner) - near)
            for factor, ends in known.items() if len(members) < len(self.block.plan.mechanisms) else ():
                value, error = _centred(*ends)
                cells.append(([(factor, 1.0)], value, error))
                for other in responses if len(independences) < _MOST_ROWS else ():
                    independences.append(
                        ([(tuple(sorted(factor + other)), 1.0), (other, -value)], 0.0, error)
                    )
        return cells[:_MOST_ROWS] + independences

    def _responses(self, members: Members) -> list[Factor]:
        """The members' joint response types or, if those are many, their open entries one at a time."""
        lowest, highest = self._types.lowest, self._types.highest
        entries = [entry for entry, name in enumerate(self._owner) if name in members]
        options = [[(e, value) for value in range(lowest[e], highest[e] + 1)] for e in entries]
        if entries and math.prod(map(len, options)) <= _MOST_RESPONSES:
            return list(itertools.product(*options))
        return [(pair,) for pair in [pair for values in options for pair in values[1:]][:_MOST_RESPONSES]]

    def _is_model(self, types: np.ndarray, weights: np.ndarray) -> bool:
        """Members of every cause can follow anything. The rest, if each has one cause, need only be independent."""
        core = frozenset.intersection(*self.block.causes)
        petals = [cause - core for cause in self.block.causes if cause - core]
        if sum(map(len, petals)) > len(frozenset().union(*petals)):
            return False
        labels = [
            number_rows(list(types.T[np.isin(self._owner, list(petal))]), len(types)) for petal in petals
        ]
        joint = number_rows(labels, len(types))
        product = np.prod([np.bincount(label, weights)[label] for label in labels], axis=0)
        first = np.unique(joint, return_index=True)[1]
        return np.abs(np.bincount(joint, weights) - product[first]).sum() < _WITHIN


def merge(block: Block) -> Merged:
    """At the best fit of one merged cause if that breaks no known constraint, since it is exact, and else at EM's."""
    plan = block.plan
    merged = fit_one_cause(plan)
    independent = plan.data.has_gaps or markov_bound(plan) > merged.loglik - _SAME_FIT_NATS
    if independent and (program := Merged(block, merged.probability)).is_feasible:
        return program
    fit = best_fit(plan)
    program = Merged(block, fit.probability)
    program.is_settled = fit.converged
    return program


def _centred(low: float, high: float) -> tuple[float, float]:
    return (low + high) / 2, abs(high - low) / 2
