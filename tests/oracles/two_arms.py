"""A binary treatment and outcome, whose posterior is a sum over a grid of the two arms' chances."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp, softmax

AVERAGE = "E(Y(X=1)) - E(Y(X=0))"
COUNTS = (24, 16, 20, 20)
TRIAL = pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1, 0, 1], "count": COUNTS})


class Exact(NamedTuple):
    """Of the outcome's component."""

    mean: float
    sd: float
    wbic: float
    log_evidence: float
    prior_mean: float


def tables(log_belief, counts=COUNTS):
    """Under Jeffreys's prior, which is uniform in the angle whose squared sine is the chance."""
    chance = np.sin((np.arange(700) + 0.5) / 700 * np.pi / 2) ** 2
    return _summed(chance[:, None], chance, 0.0, log_belief, counts)


def regression(log_belief, counts=COUNTS):
    intercept, slope = np.meshgrid(*[np.linspace(-12, 12, 700)] * 2)
    log_prior = -(intercept**2 + slope**2) / (2 * 2.5**2)
    return _summed(expit(intercept - slope / 2), expit(intercept + slope / 2), log_prior, log_belief, counts)


def _summed(untreated, treated, log_prior, log_belief, counts):
    effect, (a, b, c, d) = treated - untreated, counts
    loglik = a * np.log1p(-untreated) + b * np.log(untreated) + c * np.log1p(-treated) + d * np.log(treated)
    log_prior = log_prior + log_belief(effect)
    posterior, tempered = (softmax(log_prior + beta * loglik) for beta in (1, 1 / np.log(sum(counts))))
    mean = (posterior * effect).sum()
    return Exact(
        mean,
        np.sqrt((posterior * (effect - mean) ** 2).sum()),
        -(tempered * loglik).sum(),
        logsumexp(log_prior + loglik) - logsumexp(log_prior),
        (softmax(log_prior) * effect).sum(),
    )
