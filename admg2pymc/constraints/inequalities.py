"""Linear inequalities in a component's kernel: their test, their text, and the instrumental ones."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr

from admg2pymc.compiler.language import quoted
from admg2pymc.constraints.findings import Constraint, Tested
from admg2pymc.constraints.kernels import groups, is_free, kernel, merged, settings
from admg2pymc.data.design_effects import DesignEffect, sum_effect
from admg2pymc.data.table import CountTable
from admg2pymc.graph.admg import Names
from admg2pymc.graph.masks import MaskGraph, bits, names_in

FEWEST_ROWS = 10  # in a context whose frequencies an instrumental inequality reads


class Inequality(NamedTuple):
    """A sum of probabilities of events, each in one context, with positive whole coefficients."""

    coefficients: np.ndarray  # (terms,)
    cells: np.ndarray  # (terms,) a cell of each, whose values of `shown` are the event
    shown: int
    mass: np.ndarray  # (terms,) of the reweighted sample
    variance: np.ndarray
    bound: int


class Frequencies:
    """The estimate of a component's kernel, with a cell for each joint value of its members and their parents."""

    def __init__(self, graph: MaskGraph, members: int, sample: CountTable) -> None:
        self.graph, self.members, self.outside = graph, members, graph.parents_of(members) & ~members
        self.table = merged(sample, members | self.outside, members)
        everything = (1 << len(graph.parents)) - 1
        more = settings(self.table, members)
        self.reweighted, self.context, self.size = kernel(self.table, graph, members, everything, 0, more)
        self.variance = np.bincount(self.context, self.reweighted.variance)
        self.mass = np.bincount(self.context, self.reweighted.counts)
        self.effective = self.mass**2 / self.variance
        self.is_conditional = not graph.ancestors_of(self.outside) & members

    def averaged(self, covariates: int) -> Frequencies | None:
        """Over strata, which keeps every inequality true and lets small strata count. None if there is no need.

        Each stratum that shows all the other contexts has one weight in all of them: Mantel and Haenszel's.
        """
        first = np.unique(self.context, return_index=True)[1]
        stratum = groups(self.table, covariates)[first]
        others = groups(self.table, self.outside & ~covariates, settings(self.table, self.members)).max() + 1
        weight = (np.bincount(stratum) == others) / np.bincount(stratum, 1 / self.effective)
        if not self.is_conditional or others < 2 or np.count_nonzero(weight) < 2:
            return None
        factor = (weight[stratum] / self.size)[self.context]
        return Frequencies(
            self.graph.induced(~covariates), self.members, self.reweighted.scaled(factor).select(factor > 0)
        )

    def tested(
        self, inequality: Inequality, candidates: float, dimensions: float, suffix: str = ""
    ) -> Tested:
        """Allows for its being picked: Bonferroni's bound for so many candidates, or Scheffé's if that is less."""
        value, z = self._excess(inequality)
        if z > 0 and self.reweighted.is_clustered:
            z = math.sqrt(self._clustering(inequality).deflated(z * z, 1))
        p_value = 1.0 if z <= 0 else min(1.0, chdtrc(dimensions, z * z), candidates * max(ndtr(-z), 1e-320))
        text, shift, named = self.written(inequality)
        constraint = Constraint(
            "inequality", text + suffix, named, value - shift, float(inequality.bound - shift), float(p_value)
        )
        return Tested(constraint, z * abs(z) / 2)

    def written(self, inequality: Inequality) -> tuple[str, int, Names]:
        """Its shortest text, what that takes off both sides, and its variables."""
        coefficients, shift = self._shortest(inequality)
        terms = (
            f" {'+-'[times < 0]} {f'{abs(times)} ' * (abs(times) > 1)}{self.term(cell, inequality.shown)}"
            for cell, times in sorted(
                coefficients.items(), key=lambda term: (term[1] < 0, self.context[term[0]])
            )
            if times
        )
        text = f"{''.join(terms).removeprefix(' +').strip()} <= {inequality.bound - shift}"
        return text, shift, names_in(inequality.shown | self.outside, self.table.variables)

    def coefficients_of(self, inequality: Inequality) -> np.ndarray:
        """Of each cell."""
        event = groups(self.table, inequality.shown, [self.context])
        return np.bincount(event[inequality.cells], inequality.coefficients, event.max() + 1)[event]

    def _shortest(self, inequality: Inequality) -> tuple[dict[int, int], int]:
        """A context's cells add up to 1, so its commonest coefficient can move to the other side, by this sum."""
        coefficients = dict(zip(inequality.cells.tolist(), inequality.coefficients.tolist(), strict=True))
        shift, size = 0, math.prod(self.table.sizes(names_in(self.members, self.table.variables)))
        for context in np.unique(self.context[inequality.cells]) if inequality.shown == self.members else ():
            if len(cells := np.flatnonzero(self.context == context).tolist()) == size:
                commonest = int(np.bincount([coefficients.get(cell, 0) for cell in cells]).argmax())
                coefficients |= {cell: coefficients.get(cell, 0) - commonest for cell in cells}
                shift += commonest
        return coefficients, shift

    def _excess(self, inequality: Inequality) -> tuple[float, float]:
        """The value, and its distance above the bound in standard errors, with a correction for continuity."""
        times, cells, _, mass, variance, bound = inequality
        contexts, context_of = np.unique(self.context[cells], return_inverse=True)
        size = self.size[contexts]
        mean, square = (np.bincount(context_of, times**power * mass) / size for power in (1, 2))

        def scatter(of_terms: np.ndarray, of_contexts: np.ndarray) -> np.ndarray:
            inside = np.bincount(context_of, of_terms * times * (times - 2 * mean[context_of]))
            return inside + (mean**2 + 1e-12) * of_contexts[contexts]

        design = scatter(variance, self.variance) / scatter(mass, self.mass)
        n, value = np.minimum(self.effective[contexts], self.mass[contexts] / design), float(mean.sum())
        # Rare events make the observed spread too small, so that of a table moved onto the bound counts too.
        moved = min(bound / value, 1)
        spread = np.maximum(square - mean**2, moved * square - (moved * mean) ** 2)
        error = math.sqrt(max((spread / n).sum(), 1e-30))
        return value, (value - bound - float((0.5 / n).sum())) / error

    def _clustering(self, inequality: Inequality) -> DesignEffect:
        scores = self.coefficients_of(inequality) * self.size.mean() / self.size[self.context]
        return sum_effect(self.reweighted, scores, self.context, beyond_weights=True)

    def term(self, cell: int, shown: int) -> str:
        """Such as "P(X=0, Y=1 | Z=0)"."""
        table = self.table

        def values(variables: int) -> str:
            names = zip(bits(variables), names_in(variables, table.variables), strict=True)
            return ", ".join(
                f"{name}={quoted(table.levels[name][table.codes[cell, v]])}" for v, name in names
            )

        flags = table.intervened
        done = 0 if flags is None else sum(1 << v for v in bits(self.members) if flags[cell, v])
        seen, done = (self.outside, done) if self.is_conditional else (0, done | self.outside)
        given = ", ".join(filter(None, [values(seen), f"do({values(done)})" if done else ""]))
        return f"P({values(shown & ~done)}{' | ' if given else ''}{given})"


def instrumental(frequencies: Frequencies) -> Iterator[Tested]:
    """Pearl's (1995) inequality, for any member and each value of its parents, in the form nearest to failing.

    A unit has one response to those parents, whichever context shows it, so the largest chances of seeing each
    response add up to 1 at most. Where no parent is a member, that is an equality, which has its own test.
    """
    for member in bits(frequencies.members):
        if (parents := frequencies.graph.parents[member]) & frequencies.members:
            yield from (frequencies.tested(*form) for form in _of_member(frequencies, member))
            covariates = parents & frequencies.outside
            if (averaged := frequencies.averaged(covariates)) is not None:
                names = ", ".join(names_in(covariates, frequencies.table.variables))
                suffix = f", on average within the strata of {names}"
                yield from (averaged.tested(*form, suffix) for form in _of_member(averaged, member))


def instrumental_forms(frequencies: Frequencies) -> Iterator[tuple[Inequality, int, int]]:
    """The same, untested. With each come the forms that it was picked from, and the cells that they read."""
    for member in bits(frequencies.members):
        if frequencies.graph.parents[member] & frequencies.members:
            yield from _of_member(frequencies, member)


def _of_member(frequencies: Frequencies, member: int) -> Iterator[tuple[Inequality, int, int]]:
    table, context, parents = frequencies.table, frequencies.context, frequencies.graph.parents[member]
    entry, value = groups(table, parents), table.codes[:, member]
    cells = np.flatnonzero(is_free(table, member) & (frequencies.effective[context] > FEWEST_ROWS - 1e-9))
    cells = cells[np.argsort(entry[cells], kind="stable")]
    for row_cells in np.split(cells, np.flatnonzero(np.diff(entry[cells])) + 1):
        contexts, row = np.unique(context[row_cells], return_inverse=True)
        if len(contexts) < 2:
            continue
        shape = len(contexts), len(table.levels[table.variables[member]])
        place = row * shape[1] + value[row_cells]
        mass, variance = (
            np.bincount(place, amounts[row_cells], math.prod(shape))
            for amounts in (frequencies.reweighted.counts, frequencies.reweighted.variance)
        )
        if (picked := _highest(mass.reshape(shape) / frequencies.size[contexts, None])) is not None:
            example = np.zeros(len(mass), int)
            example[place] = row_cells
            ones, shown = np.ones(len(picked), int), parents & frequencies.members | 1 << member
            inequality = Inequality(ones, example[picked], shown, mass[picked], variance[picked], 1)
            candidates = min(shape[0] ** shape[1] - shape[0], 10**18)
            yield inequality, candidates, math.prod(shape)


def _highest(chances: np.ndarray) -> np.ndarray | None:
    """A place in each column that is not empty, with the highest sum that takes more than one row."""
    levels = np.flatnonzero(chances.any(axis=0))
    if len(levels) < 2:
        return None
    seen = chances[:, levels]
    rows = seen.argmax(axis=0)
    if (rows == rows[0]).all():
        loss = np.where(seen > 0, seen[rows[0]] - seen, np.inf)
        loss[rows[0]] = np.inf
        row, level = np.unravel_index(loss.argmin(), loss.shape)
        rows[level] = row
    return rows * chances.shape[1] + levels
