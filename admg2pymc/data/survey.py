"""How rows were drawn together, which decides the variance of their sums."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array


class Survey(NamedTuple):
    """Clusters drawn with replacement within strata. Where none are named, each observation is its own cluster.

    A unit is a cell of a table, or a row.
    """

    amounts: csr_array  # (units, clusters): what each cluster adds to each unit's count
    copies: np.ndarray  # (clusters,) independent clusters that are just like it
    stratum: np.ndarray  # (clusters,) numbered from 0

    @property
    def clusters(self) -> int:
        return int(self.copies.sum())

    @property
    def degrees_of_freedom(self) -> int:
        return self.clusters - int(self.stratum.max()) - 1

    def combined(self, shares: csr_array) -> Survey:
        """For new units, each a weighted sum of the present ones."""
        return self._replace(amounts=shares @ self.amounts)

    def deviations(self, coefficients: np.ndarray) -> np.ndarray:
        """(clusters, sums), whose cross products are the covariance of the sums (Rao and Wu 1988)."""
        totals, size = self.amounts.T @ coefficients, np.bincount(self.stratum, self.copies)
        means = (summing(self.stratum, self.copies) @ totals) / size[:, None]
        return (totals - means[self.stratum]) * np.sqrt(self.copies * (size / (size - 1))[self.stratum])[
            :, None
        ]


def summing(group: np.ndarray, factor: np.ndarray | float = 1.0) -> csr_array:
    """(groups, units): adds up the units of each group, each times its factor."""
    return csr_array((np.broadcast_to(factor, len(group)).astype(float), (group, np.arange(len(group)))))
