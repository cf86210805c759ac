"""The second witness that `worse` needs: whether the best fits and the parameters bear out a gap in the scores.

One graph fits worse than another if it falls short by 3 nats, plus one for each parameter that it saves. It spends
more parameters if it has more, and the other does not fit worse. Two graphs cannot each be worse than the other, so
no prior and no criterion can reverse the verdict.
"""

from __future__ import annotations

import math
from collections.abc import Set
from enum import Enum, auto

from admg2pymc.constraints.api import LEVEL
from admg2pymc.constraints.deviance import deviance_test
from admg2pymc.data.design_effects import DesignEffect
from admg2pymc.data.table import CountTable
from admg2pymc.errors import SizeError
from admg2pymc.runtime.diagnostics import TIE_NATS
from admg2pymc.scoring.witness import BlockModel, design_inflation

_SAME_FIT_NATS = 0.1


class Finding(Enum):
    """Of the graph that is behind."""

    FITS_WORSE = auto()
    SPENDS_MORE = auto()
    ALIKE = auto()
    FITS_BETTER = auto()  # with more parameters
    DOMINATES = auto()  # it fits better with no more parameters
    SPARSE = auto()  # the score is outside its range, and the fits do not settle the matter
    UNKNOWN = auto()  # a best fit is out of reach

    @property
    def is_worse(self) -> bool:
        return self in (Finding.FITS_WORSE, Finding.SPENDS_MORE)


def is_behind(gap: float, error: float) -> bool:
    """Whether a difference of scores is more than a tie."""
    return gap >= TIE_NATS + 2 * error


def weigh(
    behind: Set[BlockModel],
    other: Set[BlockModel],
    n: float,
    *,
    asymptotic: bool = True,
    odds: float = 0.0,
    quick: bool = False,
) -> Finding:
    """What the fits and parameters say of `behind`, whose score is behind `other`'s.

    Args:
        asymptotic: The score only approximates the evidence, and needs many observations to a parameter.
        odds: The log odds that the user's beliefs give `other`. They count as fit does.
        quick: `behind` gets the closed-form bound on its fit. If it is worse even so, it is worse.
    """
    behind, other = behind - other, other - behind
    try:
        extra, sparse = parameters(behind) - parameters(other), bool(sparse_models(behind, other))
        short, margin = (
            odds + _loglik(other) - math.fsum(m.bound for m in behind),
            _margin(behind, other, sparse),
        )
        if short < margin and not quick:
            short = odds + _loglik(other) - _generous(behind)
        if short >= margin:
            return Finding.FITS_WORSE
        repays = -short >= _margin(other, behind, False)
        charged = is_behind(short + extra * math.log(n) / 2, 0.0)
        if extra > 0 and charged and not repays and not (sparse and asymptotic):
            return Finding.SPENDS_MORE
        if quick or not all(model.fit.converged for model in behind | other):
            return Finding.UNKNOWN
        if extra == 0 and abs(shortfall(behind, other)) < _SAME_FIT_NATS:
            return Finding.ALIKE
        if sparse and asymptotic:
            return Finding.SPARSE
        if _loglik(behind) - _generous(other) - odds >= _margin(other, behind, sparse):
            return Finding.FITS_BETTER if extra > 0 else Finding.DOMINATES
    except SizeError:
        return Finding.UNKNOWN
    return Finding.ALIKE


def fits_as_well(behind: Set[BlockModel], other: Set[BlockModel]) -> bool:
    """Whether `behind` passes a likelihood-ratio test, which asks more than not being worse. Sparse tables do."""
    behind, other = behind - other, other - behind
    try:
        deviance, saved = 2 * (_loglik(other) - _generous(behind)), parameters(other) - parameters(behind)
    except SizeError:
        return False
    if deviance <= 0 or sparse_models(behind, other):
        return True
    effect = DesignEffect(design_inflation(behind, other))
    return deviance_test(deviance, max(saved, 1), _cells(behind | other), effect).p_value > LEVEL


def sparse_models(one: Set[BlockModel], other: Set[BlockModel]) -> list[BlockModel]:
    """Those that only one of the graphs has, since the errors of the others cancel."""
    return sorted((model for model in one ^ other if model.is_sparse), key=lambda model: model.block)


def parameters(models: Set[BlockModel]) -> int:
    return sum(model.parameters for model in models)


def shortfall(behind: Set[BlockModel], other: Set[BlockModel]) -> float:
    """The nats by which `behind`'s best fit is below `other`'s."""
    return _loglik(other - behind) - _loglik(behind - other)


def _loglik(models: Set[BlockModel]) -> float:
    return math.fsum(model.fit.loglik for model in models)


def _generous(models: Set[BlockModel]) -> float:
    return math.fsum(model.generous for model in models)


def _margin(behind: Set[BlockModel], other: Set[BlockModel], sparse: bool) -> float:
    """A needless parameter gains half a nat on average, and k of them gain 3 + k in under 1% of samples.

    On a sparse table the gains of two graphs are mostly noise, so two standard deviations of that are added.
    Weights and clusters inflate the gains as they do a deviance.
    """
    noise = 2 * math.sqrt(math.fsum(model.exposed for model in other)) if sparse else 0.0
    saved = max(parameters(other) - parameters(behind), 0)
    return design_inflation(behind, other) * (TIE_NATS + saved + noise)


def _cells(models: Set[BlockModel]) -> CountTable:
    """The table of the variables that some models read."""
    return next(iter(models)).table.margin({name for model in models for name in model.block.variables})
