"""Draws of a fit's prior, and its density at the draws of the posterior."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln
from scipy.stats import norm

from admg2pymc.compiler.mechanisms import Additive, ChanceTable
from admg2pymc.compiler.plan import Plan
from admg2pymc.errors import ConvergenceWarning
from admg2pymc.fitting.model import DrawnModel
from admg2pymc.inference.answers import Draws, answer
from admg2pymc.inference.beliefs.density import BeliefDensity, draw_prior
from admg2pymc.inference.posteriors import believed_together, prior_under_beliefs
from admg2pymc.inference.pymc.names import name_of
from admg2pymc.runtime.seeds import stream


def prior_model(posterior: DrawnModel, plans: Sequence[Plan], seed: int) -> DrawnModel:
    """With as many draws as the posterior."""
    chains, draws = posterior.chains, posterior.draws
    drawn = draw_prior([plan for plan in plans if not plan.beliefs], draws, stream(seed, "prior"))
    for group in believed_together(plans):
        tilted = prior_under_beliefs(group, chains, draws // chains, seed)
        if tilted.problems:
            message = f"the prior's draws should not be reported: {'; '.join(tilted.problems)}"
            warnings.warn(message, ConvergenceWarning, stacklevel=5)
        drawn |= tilted.sample.drawn
    return DrawnModel.of_plans(posterior.structure, plans, drawn, chains, draws)


def log_prior(plans: Sequence[Plan], drawn: Draws, draws: int) -> dict[str, np.ndarray]:
    """Of each continuous variable and each belief. Response functions are uniform, and left out."""
    found = {}
    for plan in plans:
        for latent in plan.latents:
            found[name_of("theta", *latent.members)] = _dirichlet(drawn[latent.members], latent.alpha)
        for each in plan.mechanisms:
            if isinstance(each, ChanceTable):
                found[name_of(each.role, each.name)] = _dirichlet(drawn[each.name], each.concentration)
            elif isinstance(each, Additive):
                for role, logs in each.named(norm.logpdf(drawn[each.name], scale=each.scales)).items():
                    found[name_of(role, each.name)] = logs.reshape(draws, -1).sum(axis=1)
    for stated in dict.fromkeys(belief for plan in plans for belief in plan.beliefs):
        found[name_of("belief", stated.question.text)] = BeliefDensity(stated)(
            answer(stated.question, drawn, draws)
        )
    return found


def _dirichlet(values: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    logs = np.log(np.maximum(values, 1e-300)) @ (alpha - 1) + gammaln(alpha.sum()) - gammaln(alpha).sum()
    return logs.reshape(len(values), -1).sum(axis=1)
