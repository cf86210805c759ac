"""The scikit-learn models that `learner=` stands for, and the features that each of them reads."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from admg2pymc.errors import InputError, option
from admg2pymc.learning.terms import terms_of

Learner = str | tuple[Any, Any] | None

LEARNERS = ("linear", "boosting")
_FEWEST_FOR_A_CURVE = 7  # distinct values
_FEWEST_FOR_TREES = 80  # rows
_UNSHRUNK = 10.0  # the scale of a feature that no penalty is to touch


class Model(NamedTuple):
    classifier: Any
    regressor: Any
    features: np.ndarray  # (rows, features)
    fewest: int = 2  # rows that it is worth fitting to
    is_pooled: bool = False  # whether one fit serves all arms, with the arm among its features
    slopes: int = 0  # the first features, which may act differently in each arm
    is_screened: bool = False  # whether it reads only the features that a lasso keeps
    penalty: float = 1.0  # the classifier's, set by scaling its features, since scikit-learn 1.10 renames it

    def in_arms(self, rows: np.ndarray, arm: np.ndarray, arms: int) -> np.ndarray:
        """The features of some rows, and then an indicator for each of several arms."""
        features = self.features[rows]
        if arms == 1:
            return features
        is_in = 1.0 * (arm[:, None] == np.arange(arms))
        slopes = ((is_in - 1 / arms)[:, 1:, None] * features[:, None, : self.slopes]).reshape(
            len(features), -1
        )
        return np.hstack([features, 2 * slopes, is_in * (_UNSHRUNK if self.is_screened else 1)])


def check_learner(learner: Learner, is_weighted: bool = False) -> None:
    if learner is None or (isinstance(learner, str) and learner in LEARNERS):
        return
    from sklearn.utils.validation import has_fit_parameter

    pair = learner if isinstance(learner, tuple | list) else ()
    if len(pair) != 2 or not (hasattr(pair[0], "predict_proba") and hasattr(pair[1], "predict")):
        raise InputError(
            f"{option('learner')} must be 'linear', 'boosting', or a scikit-learn (classifier, regressor) whose "
            f"classifier has predict_proba, not {learner!r}"
        )
    for model in pair:
        if is_weighted and not has_fit_parameter(
            model[-1] if hasattr(model, "steps") else model, "sample_weight"
        ):
            raise InputError(
                f"the rows are weighted, and the learner {type(model).__name__} takes no sample_weight"
            )


def weight_keyword(estimator: Any) -> str:
    """A pipeline passes the weights to its last step."""
    return f"{estimator.steps[-1][0]}__sample_weight" if hasattr(estimator, "steps") else "sample_weight"


def models_of(learner: Learner, values: np.ndarray) -> list[Model]:
    """Those to be blended. Scaling and knots read no outcome, so they are chosen once, on all rows."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV

    if not values.shape[1]:
        return []
    if isinstance(learner, tuple | list):
        return [Model(learner[0], learner[1], values)]
    models = []
    if learner != "boosting":
        logistic = LogisticRegression(max_iter=1000)
        ridge, lines = RidgeCV(np.logspace(-1, 4, 11)), _scaled(values)
        models.append(Model(logistic, ridge, lines))
        curves = np.hstack([lines / 3, *map(_splines, values.T)])
        models.append(Model(logistic, ridge, curves, penalty=1 / 0.3))
        refits = logistic, Ridge(5.0)
        models.append(Model(*refits, terms_of(values), _FEWEST_FOR_TREES, True, values.shape[1], True, 10.0))
    if learner != "linear":
        shallow = {"max_depth": 3, "learning_rate": 0.15, "l2_regularization": 5.0, "early_stopping": False}
        shallow["max_iter"] = int(np.clip(1.3 * np.sqrt(len(values)), 30, 80 + len(values) // 500))
        trees = HistGradientBoostingClassifier(**shallow), HistGradientBoostingRegressor(**shallow)
        models.append(Model(*trees, np.column_stack([*map(_ranks, values.T)]), _FEWEST_FOR_TREES, True))
    return models


def _scaled(values: np.ndarray) -> np.ndarray:
    """An indicator keeps its scale, so that the ridge shrinks a rare level the most."""
    is_indicator = np.isin(values, (0, 1)).all(axis=0)
    return (values - values.mean(axis=0)) / np.where(is_indicator, 1, values.std(axis=0))


def _splines(column: np.ndarray) -> np.ndarray:
    from sklearn.preprocessing import SplineTransformer

    if len(distinct := np.unique(column)) < _FEWEST_FOR_A_CURVE:
        return (column[:, None] == distinct)[:, : len(distinct) * (len(distinct) > 2)].astype(float)
    knots = np.unique(np.quantile(column, np.linspace(0, 1, 5)))
    return SplineTransformer(degree=2, knots=knots[:, None]).fit_transform(column[:, None])


def _ranks(column: np.ndarray) -> np.ndarray:
    """The trees would otherwise find these quantiles again in every fold."""
    return np.searchsorted(np.unique(np.quantile(column, np.linspace(0, 1, 129))), column).astype(float)
