"""Predicts each row from the other folds (Chernozhukov and others 2018), blending models by their loss there."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from copy import copy
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from admg2pymc.data.table import Rows
from admg2pymc.learning.continuous import shares_of
from admg2pymc.learning.learners import Learner, Model, check_learner, models_of, weight_keyword
from admg2pymc.learning.terms import Selection, screened
from admg2pymc.runtime.seeds import stream
from admg2pymc.runtime.tasks import check_executor, run_tasks

FOLDS = 5
_RESIDUALS = 40  # quantiles that stand for their distribution
_WORTH_LEARNING = 2.0  # nats that a blend must gain on a constant
_WORTH_REFITTING = 0.1  # of the blend


class Target(NamedTuple):
    """Something to predict in every row."""

    values: np.ndarray  # (rows,) numbers, or classes numbered from 0
    classes: int = 0  # 0 asks for the mean
    among: np.ndarray | None = None  # (rows,) marks those to learn from; all by default
    pool: str = ""  # targets with one name are the same values in different arms, and may share a fit


class CrossFit:
    """Predictions are averaged over a few splits. No row's own value, nor its cluster's, is in any of them.

    Args:
        features: (rows, features), with no gaps. With no feature, each prediction is the mean of the other folds.
        weights: (rows,) on any scale.
        clusters: (rows,) numbers of the groups that stay in one fold.
    """

    def __init__(
        self,
        features: np.ndarray,
        seed: int,
        weights: np.ndarray | None = None,
        clusters: np.ndarray | None = None,
        learner: Learner = None,
        executor: Executor | None = None,
    ) -> None:
        self.weights = np.ones(len(features)) if weights is None else weights / weights.mean()
        self._is_weighted = bool(np.ptp(self.weights) > 0)
        check_learner(learner, self._is_weighted)
        check_executor(executor)
        self._models, self._seed, self._executor = models_of(learner, features), seed, executor
        self.has_features = bool(self._models)
        self._is_blend = not isinstance(learner, tuple | list)
        units = np.arange(len(features)) if clusters is None else np.unique(clusters, return_inverse=True)[1]
        # One split moves an estimate by a share of its error that falls with the rows.
        splits = 3 if len(features) < 5_000 else 2 if len(features) < 50_000 else 1
        self.folds = np.array(  # (splits, rows)
            [
                stream(seed, "folds", split).permutation(units.max() + 1)[units] % FOLDS
                for split in range(splits)
            ]
        )

    def predict(self, targets: Sequence[Target]) -> list[np.ndarray]:
        """For each target, its mean (rows,) or its classes' probabilities (rows, classes).

        The first split tries every model, and the later ones only those that earned a place in the blend.
        """
        models = [self._models_for(target) for target in targets]
        first = self._out_of_fold(targets, models, self.folds[:1])
        kept = [
            np.append(True, self._blend(target, tried)[1:] >= _WORTH_REFITTING)
            for target, tried in zip(targets, first, strict=True)
        ]
        models = [
            [m for m, stays in zip(of, marks[1:], strict=True) if stays]
            for of, marks in zip(models, kept, strict=True)
        ]
        later = self._out_of_fold(targets, models, self.folds[1:])
        predictions = []
        for target, tried, marks, more in zip(targets, first, kept, later, strict=True):
            each = (tried[marks] + more) / len(self.folds)
            blended = np.tensordot(self._blend(target, each), each, 1)
            predictions.append(blended if target.classes else blended[:, 0])
        return predictions

    def predictive_terms(self, targets: Sequence[Target]) -> np.ndarray:
        """(rows, terms): a constant, and what the lasso keeps for any target. Empty if no model has a lasso."""
        picked = []
        models = [[model for model in self._models_for(target) if model.is_screened] for target in targets]
        for model, target, arm, _ in self._fits(targets, models):
            terms, seen = model.features, arm >= 0
            features = model.in_arms(seen, arm[seen], arm.max() + 1)
            picked.append(screened(features, target.values[seen], terms.shape[1]))
        if not picked:
            return np.empty((len(self.weights), 0))
        columns, pairs = (np.unique(np.concatenate(each), axis=0) for each in zip(*picked, strict=True))
        without_arms = Selection(columns[columns < terms.shape[1]], pairs)
        return np.column_stack([np.ones(len(terms)), without_arms.of(terms)])

    def distribution(self, target: Target, means: np.ndarray, grid: np.ndarray) -> np.ndarray:
        """(rows, points): the shares of a grid. It blends the other folds' own with their residuals about `means`."""
        among, observed = _among(target), shares_of(target.values, grid)
        plain, shifted = np.zeros((2, *observed.shape))
        for held, others in self._parts(self.folds):
            taught = among & others
            plain[held] += (
                np.average(observed[taught], 0, self.weights[taught]) if taught.any() else 1 / len(grid)
            )
        plain /= len(self.folds)
        if not self.has_features or among.sum() < _RESIDUALS:
            return plain
        for held, others in self._parts(self.folds[:1]):
            residuals = (target.values - means)[among & others if (among & others).any() else among]
            for residual in np.quantile(residuals, (np.arange(_RESIDUALS) + 0.5) / _RESIDUALS):
                shifted[held] += (
                    shares_of(np.clip(means[held] + residual, grid[0], grid[-1]), grid) / _RESIDUALS
                )
        # The share with the least squared error in the distribution function.
        step, error = ((each - plain)[among].cumsum(axis=1) for each in (shifted, observed))
        share = (
            self.weights[among]
            @ (step * error).sum(axis=1)
            / (self.weights[among] @ (step**2).sum(axis=1) + 1e-300)
        )
        return plain + np.clip(share, 0, 1) * (shifted - plain)

    def in_sample(self) -> CrossFit:
        """One that learns from all rows. Without features, its predictions are the table's own frequencies."""
        whole = copy(self)
        whole.folds = np.zeros_like(self.folds[:1])
        return whole

    @staticmethod
    def _parts(splits: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows of each fold, and those that it is predicted from."""
        for folds in splits:
            for fold in np.unique(folds):
                yield folds == fold, (folds != fold) | (not folds.any())

    def _models_for(self, target: Target) -> list[Model]:
        seen = target.values[_among(target)]
        if not len(seen) or seen.min() == seen.max():
            return []
        return [
            model
            for model in self._models
            if len(seen) >= model.fewest
            or (model.is_pooled and target.pool and len(target.values) >= 2 * model.fewest)
        ]

    def _out_of_fold(
        self, targets: Sequence[Target], models: list[list[Model]], splits: np.ndarray
    ) -> list[np.ndarray]:
        """For each target (1 + models, rows, classes or 1), added up over the splits. A constant comes first."""
        sums = [
            np.zeros((1 + len(of), len(self.weights), target.classes or 1))
            for target, of in zip(targets, models, strict=True)
        ]
        places, tasks = [], []
        weights, seed = self.weights if self._is_weighted else None, self._seed % 2**32
        for held, others in self._parts(splits):
            constants = [_constant(target, _among(target) & others, self.weights) for target in targets]
            for total, constant in zip(sums, constants, strict=True):
                total[0, held] += constant
            for model, target, arm, served in self._fits(targets, models):
                rows = {number: sums[place][1 + rank] for number, place, rank in served}
                if len(np.unique(target.values[taught := (arm >= 0) & others])) > 1:
                    places.append((rows.values(), held))
                    tasks.append(
                        partial(_fitted, model, target, arm, list(rows), taught, held, weights, seed)
                    )
                    continue
                for number, place, _ in served:
                    rows[number][held] += constants[place]
        results = run_tasks(tasks, self._executor, "learning from the covariates", len(tasks))
        for (outputs, held), predictions in zip(places, results, strict=True):
            for output, predicted in zip(outputs, predictions, strict=True):
                output[held] += predicted
        return sums

    def _fits(
        self, targets: Sequence[Target], models: list[list[Model]]
    ) -> Iterator[tuple[Model, Target, np.ndarray, list[tuple[int, int, int]]]]:
        """A model, what it learns, each row's arm or -1, and whom it serves: an arm, its target and its rank there."""
        for model in self._models:
            groups = defaultdict(list)
            for place, target in enumerate(targets):
                if self._models_for(target):
                    groups[target.pool if model.is_pooled and target.pool else place].append(place)
            for group in groups.values():
                served = [
                    (number, place, rank)
                    for number, place in enumerate(group)
                    for rank, other in enumerate(models[place])
                    if other is model
                ]
                if served:
                    arm = np.select([_among(targets[place]) for place in group], list(range(len(group))), -1)
                    yield model, targets[group[0]], arm, served

    def _blend(self, target: Target, predictions: np.ndarray) -> np.ndarray:
        """The shares, adding up to 1, with the least log loss or squared error."""
        count, among = len(predictions), _among(target)
        if count == 1 or not self._is_blend:
            return np.eye(count)[-1]
        values, weights = target.values[among], self.weights[among] / self.weights[among].sum()
        if target.classes:
            chances = np.maximum(predictions[:, np.flatnonzero(among), values], 0.01 / len(values))
        else:
            errors = predictions[:, among, 0] - values
            products = (errors * weights) @ errors.T
            products = products / products[0, 0] + 1e-12

        def loss(shares: np.ndarray) -> tuple[float, np.ndarray]:
            """In nats a row, with its gradient."""
            if target.classes:
                return -weights @ np.log(shares @ chances), -chances @ (weights / (shares @ chances))
            return np.log(shares @ products @ shares) / 2, products @ shares / (shares @ products @ shares)

        def normalised(amounts: np.ndarray) -> tuple[float, np.ndarray]:
            value, slopes = loss(shares := amounts / amounts.sum())
            return value, (slopes - slopes @ shares) / amounts.sum()

        best = minimize(normalised, np.full(count, 1 / count), jac=True, bounds=[(1e-9, 1)] * count, tol=1e-8)
        gain = (loss(np.eye(count)[0])[0] - best.fun) / (weights @ weights)
        return best.x / best.x.sum() if gain > _WORTH_LEARNING else np.eye(count)[0]


def clusters_of(rows: Rows) -> np.ndarray | None:
    """Each row's cluster, if the rows have a survey."""
    return None if rows.survey is None else rows.survey.amounts.tocsr().indices


def _among(target: Target) -> np.ndarray:
    return np.ones(len(target.values), bool) if target.among is None else target.among


def _constant(target: Target, taught: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if not taught.any():
        return np.full(target.classes, 1 / target.classes) if target.classes else np.nanmean(target.values)
    values, shares = target.values[taught], weights[taught] / weights[taught].sum()
    return np.bincount(values, shares, target.classes) if target.classes else shares @ values


def _fitted(
    model: Model,
    target: Target,
    arm: np.ndarray,
    wanted: list[int],
    taught: np.ndarray,
    held: np.ndarray,
    weights: np.ndarray | None,
    seed: int,
) -> list[np.ndarray]:
    """The predictions for the held rows, in each wanted arm."""
    from sklearn.base import clone

    estimator = clone(model.classifier if target.classes else model.regressor)
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    estimator.set_params(**dict.fromkeys(unseeded, seed))
    arms, values = arm.max() + 1, target.values[taught]
    features = model.in_arms(taught, arm[taught], arms)
    read = screened(features, values, model.features.shape[1]).of if model.is_screened else np.asarray
    scale = model.penalty**-0.5 if target.classes else 1.0
    estimator.fit(
        scale * read(features),
        values,
        **({} if weights is None else {weight_keyword(estimator): weights[taught]}),
    )
    predictions = np.zeros((len(wanted), held.sum(), target.classes or 1))
    for number, predicted in zip(wanted, predictions, strict=True):
        features = scale * read(model.in_arms(held, np.full(held.sum(), number), arms))
        if target.classes:
            predicted[:, estimator.classes_] = estimator.predict_proba(features)
        else:
            predicted[:, 0] = estimator.predict(features)
    return list(predictions)
