"""Refuses to model gaps as missing at random when a column that the analysis leaves out shows that they are not.

Leaving a column out biases the answer if, given the variables, it goes both with whether a value is missing and
with that value. Each is tested, and the larger p-value counts, so a column that does only one of them is let pass.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from admg2pymc.data.columns import loose_codes, loose_numbers
from admg2pymc.data.table import number_rows
from admg2pymc.errors import AT_SHELL, DataError, InputWarning, listed, option
from admg2pymc.graph.formats.dagitty import quote

_LEVEL = 0.01  # the chance of refusing a sound table, over all its columns
_MAX_ROWS = 100_000
_MAX_GROUPS = 30  # of an unused column
_MAX_VALUES = 6  # of a variable with gaps
_QUANTILES = 4
_MIN_GROUP = 5  # observations


def refuse_explained_gaps(
    unused: pd.DataFrame,
    codes: Mapping[str, np.ndarray],
    counts: np.ndarray | None,
    regimes: Mapping[str, np.ndarray],
    clusters: str | None,
) -> None:
    """`codes` has each variable's code in each row of `unused`, and -1 where it is missing.

    The column of `clusters` gets only a warning, since it can be neither dropped nor made a variable.
    """
    rows = slice(None)
    if len(unused) > _MAX_ROWS:  # at random, since a stride could fall in step with the waves of a panel
        rows = np.random.default_rng(0).choice(len(unused), _MAX_ROWS, replace=False)  # type: ignore[assignment]
    codes = {name: column[rows] for name, column in codes.items()}
    incomplete = [name for name, column in codes.items() if (column < 0).any()]
    if not incomplete or unused.empty:
        return
    mass = np.ones(len(codes[incomplete[0]])) if counts is None else counts[rows].astype(float)
    patterns = [codes[name] < 0 for name in incomplete]
    columns = [
        (name, _without_echoes(_grouped(column, mass), patterns))
        for name, column in unused.iloc[rows].items()
    ]
    columns = [(name, groups) for name, groups in columns if len(np.unique(groups[groups >= 0])) > 1]
    for variable in incomplete:
        gaps = codes[variable] < 0
        # A variable that is never seen in these gaps, as a later wave is not, cannot be what explains them.
        given = [column for column in codes.values() if (column[gaps] >= 0).any()]
        strata = number_rows([*given, *(flags[rows] for flags in regimes.values())], len(mass))
        values = _commonest(codes[variable], mass, _MAX_VALUES)
        level = _LEVEL / max(1, len(columns) * len(incomplete))
        blamed = list(_explaining(columns, values, strata, mass, level))
        if others := [name for name in blamed if name != clusters]:
            raise DataError(_message(others, variable, list(codes)))
        if blamed:
            message = (
                f"the clusters of {clusters!r} differ both in how often {variable!r} is missing and in its value, so "
                f"{option('missing', 'model')} may be biased; add the traits of clusters that explain this"
            )
            warnings.warn(message, InputWarning, stacklevel=6)


def _explaining(
    columns: list[tuple[str, np.ndarray]],
    values: np.ndarray,
    strata: np.ndarray,
    mass: np.ndarray,
    level: float,
) -> Iterator[str]:
    seen = values >= 0
    for name, groups in columns:
        usable = (groups >= 0) & (mass > 0)
        tests = ((seen.astype(int), usable), (values, usable & seen))
        if all(_p_value(groups[at], target[at], strata[at], mass[at]) < level for target, at in tests):
            yield name


def _message(blamed: list[str], variable: str, variables: list[str]) -> str:
    child = f"{{{' '.join(map(quote, variables))}}} -> {quote(blamed[0])}"
    return (
        f"{listed(blamed)}, which the analysis leaves out, {'go' if blamed[1:] else 'goes'} both with whether "
        f"{variable!r} is missing and with its value, so {option('missing', 'model')} would be biased. Add "
        f"{blamed[0]!r} to the variables, binned if it is continuous; in a graph, {child!r} does so and claims "
        f"nothing. To go on regardless, {'name it with --ignore' if AT_SHELL.get() else 'drop it from the data'}"
    )


def _grouped(column: pd.Series, mass: np.ndarray) -> np.ndarray:
    """A column of any kind as a few groups, numbered from 0, and -1 where it has no value."""
    codes, numbers = loose_codes(column), loose_numbers(column)
    known = np.isfinite(numbers)
    if 2 * known.sum() > (codes >= 0).sum() and len(np.unique(numbers[known])) > 3 * _QUANTILES:
        cuts = np.quantile(numbers[known], np.arange(1, _QUANTILES) / _QUANTILES)
        codes = np.where(known, np.searchsorted(cuts, numbers), -1)
    return _commonest(codes, mass, _MAX_GROUPS)


def _without_echoes(groups: np.ndarray, patterns: list[np.ndarray]) -> np.ndarray:
    """A group, such as "not asked", that is exactly the gaps of a variable tells nothing that they do not."""
    for gaps in patterns:
        if np.array_equal(groups == groups[gaps.argmax()], gaps):
            groups = np.where(gaps, -1, groups)
    return groups


def _commonest(codes: np.ndarray, mass: np.ndarray, most: int) -> np.ndarray:
    """Renumbered by size, with the small groups merged into the last."""
    sizes = np.bincount(codes + 1, mass)[1:]
    rank = np.argsort(np.argsort(-sizes, kind="stable"))
    return np.append(np.minimum(rank, min(most - 1, int((sizes >= _MIN_GROUP).sum()))), -1)[codes]


def _p_value(first: np.ndarray, second: np.ndarray, strata: np.ndarray, mass: np.ndarray) -> float:
    """Of independence within strata, by the generalised Cochran-Mantel-Haenszel test.

    Its far tail is too light where a rare cell holds more than expected. The empirical variance errs only where one
    holds less, so the statistic is the smaller of the two that they give.
    """
    if not len(mass) or first.min() == first.max() or second.min() == second.max():
        return 1.0
    cell = pd.factorize((strata * _MAX_GROUPS + first) * _MAX_VALUES + second)[0]
    row = np.empty(cell.max() + 1, int)
    row[cell] = np.arange(len(cell))
    mass, strata = np.bincount(cell, mass), pd.factorize(strata[row])[0]
    size = np.bincount(strata, mass)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(strata, mass * values)[strata]

    def residuals(codes: np.ndarray) -> np.ndarray:
        indicators = [codes == code for code in np.unique(codes)[1:]]
        return np.column_stack([each - total(each) / size[strata] for each in indicators])

    left, right = residuals(first[row]), residuals(second[row])
    terms = (right[:, :, None] * left[:, None, :]).reshape(len(mass), -1)
    scale = mass / np.maximum(size - 1, 1)[strata]
    blocks = [(left.T * (scale * total(a * b))) @ left for a, b in product(right.T, repeat=2)]
    width = right.shape[1]
    permuted = np.block([blocks[start : start + width] for start in range(0, len(blocks), width)])
    score = mass @ terms
    statistic = min(
        score @ np.linalg.pinv(variance, 1e-10, hermitian=True) @ score
        for variance in (permuted, (terms.T * mass) @ terms)
    )
    freedom = np.linalg.matrix_rank(permuted, tol=1e-9 * max(1, permuted.max()), hermitian=True)
    return float(chdtrc(freedom, max(statistic, 0))) if freedom else 1.0
