"""Tests independences given covariates, as covariances of out-of-fold residuals (Shah and Peters 2020).

A test errs only by the product of two learners' errors, one for each variable of the pair.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from admg2pymc.constraints.association import Discrepancy
from admg2pymc.constraints.by_rows.sample import RowSample
from admg2pymc.constraints.equalities import and_joined
from admg2pymc.constraints.findings import Constraint, Tested
from admg2pymc.data.design_effects import DesignEffect
from admg2pymc.data.order import Unordered
from admg2pymc.data.table import Rows, number_rows
from admg2pymc.graph.admg import Names
from admg2pymc.learning.covariates import numbers_in
from admg2pymc.learning.crossfit import Target

_MOST_CLASSES = 6
_MOST_ORDERED_CLASSES = 3
_MOST_STRATA, _FEWEST_IN_A_STRATUM = 8, 30
_DETERMINED = 0.02  # the share of a variable's variance below which its residual is the learner's error


class _Scores(NamedTuple):
    """Functions of one variable, with their means given some others."""

    observed: np.ndarray  # (rows, functions)
    predicted: np.ndarray
    are_classes: bool

    def covariances(self) -> np.ndarray:
        """(rows, functions, functions), as the prediction has them."""
        chances, size = self.predicted, self.predicted.shape[1]
        if self.are_classes:
            return chances[:, :, None] * (np.eye(size) - chances[:, None, :])
        residuals = self.observed - chances
        return np.broadcast_to(residuals.T @ residuals / len(chances), (len(chances), size, size))


class ResidualTests:
    def __init__(self, sample: RowSample) -> None:
        self._sample, self._rows = sample, sample.rows
        self._known: dict[tuple[str, Names], _Scores] = {}

    def of_pair(self, name: str, other: str, given: Names, follows: dict[str, bool]) -> Iterator[Tested]:
        """On average and, since a dependence may change sign, stratum by stratum. Nothing if either is determined.

        Args:
            follows: For each of the two, whether something in `given` descends from it.
        """
        pair = [self._scores(each, given, follows[each]) for each in (name, other)]
        if not all(map(_has_noise, pair)):
            return
        first, second = _residuals(pair, self._rows.counts)
        products = np.einsum("ra,rb->rab", first, second).reshape(len(first), -1)
        spreads = np.sqrt(np.outer(self._rows.counts @ first**2, self._rows.counts @ second**2))
        correlation = float(np.abs(self._rows.counts @ products / np.maximum(spreads.ravel(), 1e-12)).max())
        conditions = (*given, *["the covariates"] * bool(self._sample.covariates))
        statement = (
            f"{name} is independent of {other}{f' given {and_joined(conditions)}' if conditions else ''}"
        )
        for stratum in self._stratifications(given):
            found = _tested(self._rows, products, pair, stratum)
            constraint = Constraint(
                "independence", statement, (name, other, *given), correlation, 0.0, found.p_value
            )
            yield Tested(constraint, found.nats, ("independence", frozenset((name, other))))

    def of_chance(self, name: str) -> Tested:
        """A wrong chance would make the other tests fail, so it has a row of its own."""
        scores = self._scores(name, (), False)
        residuals, constant = scores.observed - scores.predicted, np.ones((len(scores.observed), 1))
        one = _Scores(constant, 0 * constant, False)
        found = _tested(self._rows, residuals, [scores, one], np.zeros(len(constant), int))
        gap = abs(float(np.average(residuals[:, 0], weights=self._rows.counts)))
        statement = f"{name} has the chance that was given for it"
        return Tested(Constraint("independence", statement, (name,), gap, 0.0, found.p_value), found.nats)

    def _stratifications(self, given: Names) -> Iterator[np.ndarray]:
        sample, size = self._sample, len(self._rows.counts)
        yield np.zeros(size, int)
        stratum = number_rows([sample.codes(name) for name in given if name not in sample.continuous], size)
        if 0 < stratum.max() < min(_MOST_STRATA, size / _FEWEST_IN_A_STRATUM):
            yield stratum

    def _scores(self, name: str, given: Names, is_followed: bool) -> _Scores:
        if name in self._sample.chances and not is_followed:
            return _Scores(1.0 * self._sample.codes(name)[:, None], self._sample.chances[name][:, 1:], True)
        if (name, given) not in self._known:
            self._known[name, given] = self._learnt(name, given)
        return self._known[name, given]

    def _learnt(self, name: str, given: Names) -> _Scores:
        """Many ordered values become their rank and its square. Of many unordered, the rarest are pooled."""
        sample, fit = self._sample, self._sample.learning_from(given)
        levels = None if name in sample.continuous else sample.table.levels[name]
        values = numbers_in(sample.frame[name]) if levels is None else sample.codes(name)
        if levels is None or (len(levels) > _MOST_ORDERED_CLASSES and not isinstance(levels, Unordered)):
            rank = (pd.Series(values).rank().to_numpy() - 0.5) / len(sample.frame) - 0.5
            observed = np.column_stack([rank, 4 * rank**2])
            return _Scores(
                observed, np.column_stack(fit.predict([Target(each) for each in observed.T])), False
            )
        commonest_first = np.argsort(np.argsort(-np.bincount(sample.codes(name)), kind="stable"))
        classes = np.minimum(commonest_first[values], _MOST_CLASSES - 1)
        (chances,) = fit.predict([Target(classes, int(classes.max()) + 1)])
        return _Scores(np.eye(chances.shape[1])[classes, 1:], chances[:, 1:], True)


def _has_noise(scores: _Scores) -> bool:
    return bool(
        (scores.observed - scores.predicted).var(axis=0).sum()
        > _DETERMINED * scores.observed.var(axis=0).sum()
    )


def _residuals(pair: list[_Scores], weights: np.ndarray) -> list[np.ndarray]:
    """Less their regression on both predictions. Both learners shrink, and would leave the same trace in each."""
    basis = np.column_stack([np.ones(len(weights)), *(scores.predicted for scores in pair)])
    roots, residuals = np.sqrt(weights)[:, None], [scores.observed - scores.predicted for scores in pair]
    return [each - basis @ np.linalg.lstsq(basis * roots, each * roots, rcond=1e-8)[0] for each in residuals]


def _tested(rows: Rows, products: np.ndarray, pair: list[_Scores], stratum: np.ndarray) -> Discrepancy:
    """That the products have mean 0 in every stratum.

    Two rare levels may never meet, which makes the products' own spread too small. So in each direction the variance is
    the greater of that and the one that the predictions imply.
    """
    size, strata = products.shape[1], np.eye(stratum.max() + 1)[stratum]
    first, second = (scores.covariances() for scores in pair)
    implied = block_diag(
        *(
            np.einsum("r,rac,rbd->abcd", rows.variance * inside, first, second, optimize=True).reshape(
                size, size
            )
            for inside in strata.T
        )
    )
    products = np.einsum("rs,rp->rsp", strata, products).reshape(len(products), -1)
    variances, axes = np.linalg.eigh(implied)
    if not (kept := variances > 1e-6 * variances.max()).any():
        return Discrepancy()
    products = products @ (axes[:, kept] / np.sqrt(variances[kept]))
    centred = products - np.average(products, axis=0, weights=rows.counts)
    variances, axes = np.linalg.eigh(centred.T * rows.variance @ centred)
    whitening = axes / np.sqrt(np.maximum(variances, 1))
    statistic, df = float(np.sum((rows.counts @ products @ whitening) ** 2)), int(kept.sum())
    if rows.survey is not None:
        effect = DesignEffect.of_covariance(
            rows.covariance(centred @ whitening), rows.survey.degrees_of_freedom
        )
        statistic = effect.deflated(statistic, df)
    return Discrepancy.chi_squared(statistic, df)
