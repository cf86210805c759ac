"""By how much weights and clusters inflate one statistic, over what independent rows of equal weight would give.

Strata take out the part of the clusters' spread that lies between them. No design is credited with more precision
than its rows would have if they were drawn one by one, because a spread that few clusters show may be small by chance.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.special import chdtri, fdtrc, fdtri

from admg2pymc.data.survey import Survey, summing
from admg2pymc.data.table import CountTable, number_rows

_KNOWN = 1e7  # degrees of freedom, of a variance that need not be estimated
_SMALLEST_P = 1e-300
_COMPARED_CLUSTERS = 100


class DesignEffect(NamedTuple):
    """A chi-squared statistic becomes a sum of squares with unequal variances (Rao and Scott 1984).

    Over its mean, that is referred to F (Thomas and Rao 1987).
    """

    mean: float = 1.0  # of those variances
    evenness: float = 1.0  # the share of the degrees of freedom that Satterthwaite's rule leaves
    freedom: float = _KNOWN  # with which the mean was estimated

    @classmethod
    def of_covariance(cls, covariance: np.ndarray, freedom: int) -> DesignEffect:
        """From that of some sums which independent rows would leave uncorrelated, with variances of 1."""
        trace, size = np.trace(covariance), len(covariance)
        squares = np.sum(covariance**2) - trace**2 / freedom  # less what noise adds
        df = float(np.clip(trace**2 / max(squares, 1e-300), 1, size))
        return cls(max(float(trace / size), 1.0), df / size, df * freedom)

    def deflated(self, statistic: float, df: float) -> float:
        """The chi-squared value that has the same p-value.

        >>> round(DesignEffect(mean=2, freedom=10).deflated(2 * 2.228**2, 1) ** 0.5, 2)
        1.96
        """
        scaled = max(statistic, 0) / self.mean
        if not df or self[1:] == DesignEffect()[1:]:
            return scaled
        if (p_value := fdtrc(self._df(df), self.freedom, scaled / df)) < _SMALLEST_P:
            return max(float(chdtri(df, _SMALLEST_P)), scaled * self.evenness)
        return float(chdtri(df, p_value))

    def inflation(self, df: float, level: float) -> float:
        """The factor by which a test's critical value rises. It is at least 1."""
        critical = self.mean * df * fdtri(self._df(df), self.freedom, 1 - level)
        return max(float(critical / chdtri(df, level)), 1.0) if df else 1.0

    def at_worst(self) -> DesignEffect:
        """For a statistic that may lie wholly in the directions that are inflated most."""
        return DesignEffect(self.mean / self.evenness, 1.0, self.freedom)

    def _df(self, df: float) -> float:
        return max(self.evenness * df, min(df, 1))


def interaction_effect(
    table: CountTable, factors: Sequence[np.ndarray], stratum: np.ndarray, *, beyond_weights: bool = False
) -> tuple[DesignEffect, float]:
    """Of the association of two numberings of the cells within strata, or of the frequencies of one; and its df.

    Pearson's statistic is the squared length of a sum of vectors, one for each observation. Its mean is the sum of
    their squared lengths or, with clusters, of those of the clusters' totals.

    Args:
        beyond_weights: The statistic already allows for the weights in each stratum.
    """
    cell = number_rows([stratum, *factors], len(table.counts))
    first, table = np.unique(cell, return_index=True)[1], table.merged(cell)
    stratum = number_rows([stratum[first]], len(first))
    margins = [number_rows([stratum, factor[first]], len(first)) for factor in factors]
    n = np.bincount(stratum, table.counts)
    rarities = [n[stratum] / np.bincount(margin, table.counts)[margin] for margin in margins]
    length = math.prod(rarity - 1 for rarity in rarities) / n[stratum]
    df = float(np.sum(math.prod(np.bincount(stratum, _is_first(margin)) - 1 for margin in margins)))
    plain, weighted = (np.bincount(stratum, each * length) for each in (table.counts, table.variance))
    if not df or plain.sum() <= 0:
        return DesignEffect(), df
    if beyond_weights:
        scale, effect = np.divide(plain, weighted, out=0 * plain, where=weighted > 0), DesignEffect()
    else:
        squares = (table.variance**2 / table.counts) @ length
        evenness = min(weighted.sum() ** 2 / squares / plain.sum(), 1.0) if df > 1 else 1.0
        scale, effect = np.ones(len(n)), DesignEffect(float(weighted.sum() / plain.sum()), float(evenness))
    if table.survey is None or not table.is_clustered:
        return effect, df
    # Frequencies that were fitted to m clusters take up the spread of one of them.
    clusters, rows = _clusters_in(table.survey, stratum), n**2 / np.bincount(stratum, table.variance)
    scale = scale * np.maximum(1 - 1 / rows, 0.5) / np.maximum(1 - 1 / clusters, 0.5)
    totals, signs = _products(table.survey, stratum, margins, rarities, (scale / n)[stratum])
    mean = max(_spread(table.survey, totals, signs) / plain.sum(), effect.mean)
    evenness = min(effect.evenness, _directions(totals, signs) / df) if df > 1 else 1.0
    return DesignEffect(mean, evenness, max(evenness * df, 1) * table.survey.degrees_of_freedom), df


def sum_effect(
    table: CountTable, scores: np.ndarray, context: np.ndarray, *, beyond_weights: bool = False
) -> DesignEffect:
    """Of `table.counts @ scores`, where the size of each context is taken as given.

    A gain in log-likelihood is such a sum. Over its own design effect it is at most chi-squared, by Cauchy and Schwarz.
    """
    context = number_rows([context], len(context))
    means = np.bincount(context, table.counts * scores) / np.bincount(context, table.counts)
    centred = scores - means[context]
    shares = np.bincount(context, table.variance * centred**2)
    if shares.sum() < 1e-12:
        return DesignEffect()
    variance, freedom = shares.sum(), _KNOWN
    if table.survey is not None and table.is_clustered:
        spare = np.maximum(_clusters_in(table.survey, context) - 1, 0.1)
        variance = max(
            table.covariance((centred * np.sqrt(1 + 1 / spare)[context])[:, None]).item(), variance
        )
        freedom = min(shares.sum() ** 2 / (shares**2 / spare).sum(), table.survey.degrees_of_freedom)
    plain = shares.sum() if beyond_weights else table.counts @ centred**2
    return DesignEffect(float(variance / plain), 1.0, float(freedom))


def _is_first(group: np.ndarray) -> np.ndarray:
    return np.bincount(np.unique(group, return_index=True)[1], minlength=len(group))


def _clusters_in(survey: Survey, group: np.ndarray) -> np.ndarray:
    """Kish's effective number of them, in each group of cells."""
    amounts = summing(group) @ survey.amounts
    return (amounts @ survey.copies) ** 2 / np.maximum(amounts.power(2) @ survey.copies, 1e-300)


def _products(
    survey: Survey,
    stratum: np.ndarray,
    margins: Sequence[np.ndarray],
    rarities: Sequence[np.ndarray],
    scale: np.ndarray,
) -> tuple[csr_array, np.ndarray]:
    """(terms, clusters) and (terms,), such that the clusters' inner products are `totals.T * signs @ totals`.

    Multiplied out, they are sums over the occupied cells and their margins, so the empty cells are never listed.
    """
    blocks, signs = [], []
    for size in range(len(margins) + 1):
        for chosen in combinations(range(len(margins)), size):
            group = number_rows([stratum, *(margins[k] for k in chosen)], len(stratum))
            sign = (-1) ** (len(margins) - size) * math.prod((rarities[k] for k in chosen), start=scale)
            blocks.append(summing(group))
            signs.append(sign[np.unique(group, return_index=True)[1]])
    return vstack(blocks, format="csr") @ survey.amounts, np.concatenate(signs)


def _spread(survey: Survey, totals: csr_array, signs: np.ndarray) -> float:
    """The sum of the squares of `Survey.deviations`, without listing them."""
    size = np.bincount(survey.stratum, survey.copies)
    squares = np.bincount(survey.stratum, signs @ totals.power(2) * survey.copies)
    of_means = signs @ (totals @ summing(survey.stratum, survey.copies).T).power(2) / size
    return float((squares - of_means) @ (size / (size - 1)))


def _directions(totals: csr_array, signs: np.ndarray) -> float:
    """Satterthwaite's number of directions in which clusters vary: the fewer, the more nearly parallel any two are."""
    used = np.unique(totals.indices)
    some = totals[:, used[:: -(-len(used) // _COMPARED_CLUSTERS)]]
    products = (some.T @ some.multiply(signs[:, None])).toarray()
    products += products.mean() - products.mean(axis=0) - products.mean(axis=1, keepdims=True)
    between = np.sum(products**2) - np.sum(np.diag(products) ** 2)
    return max(float(np.trace(products) ** 2 * (1 - 1 / len(products)) / max(between, 1e-300)), 1.0)
