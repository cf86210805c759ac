"""Observed against fitted cell probabilities."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import kl_div

from admg2pymc.compiler.cells import with_empty_cells
from admg2pymc.data.table import CountTable, number_rows
from admg2pymc.graph.admg import Names

_MAX_JOINT_CELLS = 65_536


class CellFit(NamedTuple):
    """A component's factor of the probability of each of its cells."""

    cells: CountTable
    probability: np.ndarray

    @property
    def is_complete(self) -> bool:
        return len(self.probability) == math.prod(self.cells.sizes(self.cells.variables))

    def at(self, joint: CountTable, members: Names) -> np.ndarray:
        both = self.cells, joint
        columns = [np.concatenate([each.column(name) for each in both]) for name in self.cells.variables]
        columns += [np.concatenate([each.is_set(name) for each in both]) for name in members]
        known, wanted = np.split(number_rows(columns, len(columns[0])), [len(self.probability)])
        return self.probability[pd.Index(known).get_indexer(wanted)]


def fitted_table(data: CountTable, fits: Mapping[Names, CellFit]) -> pd.DataFrame:
    """Components are independent given the data, so the mean of their product is the product of their means."""
    small = data.is_plain and math.prod(data.sizes(data.variables)) <= _MAX_JOINT_CELLS
    joint = with_empty_cells(data) if small and all(fit.is_complete for fit in fits.values()) else data
    fitted = np.prod([fit.at(joint, members) for members, fit in fits.items()], axis=0)
    context = joint.contexts({name for members in fits for name in members})
    n = np.bincount(context, joint.counts)[context]
    deviance = 2 * np.maximum(kl_div(joint.counts, n * fitted), 0)
    labels = [pd.Index(levels, tupleize_cols=False) for levels in joint.levels.values()]
    frame = pd.DataFrame(
        {
            "count": joint.counts,
            "observed": joint.counts / n,
            "fitted": fitted,
            "residual": np.sign(joint.counts - n * fitted) * np.sqrt(deviance),
        },
        index=pd.MultiIndex(labels, joint.codes.T, names=joint.variables),
    )
    if joint.intervened is not None:
        frame["set"] = [", ".join(np.array(joint.variables)[row]) for row in joint.intervened]
    return frame.iloc[np.argsort(-deviance, kind="stable")]
