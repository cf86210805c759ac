"""Whether a hidden node confounds its children, or only summarises its parents.

Real tables have few distinct rows, as when any one of several faults stops a machine. A hidden node that is a function
of its parents says so in fewer parameters, and wins on the evidence, yet nothing unobserved is at work.
"""

from __future__ import annotations

import numpy as np

from admg2pymc.discovery.latent_class.model import HiddenDag
from admg2pymc.discovery.latent_class.variational import Bound


def confounding(bound: Bound, model: HiddenDag, node: int) -> float:
    """The log-likelihood that the children would lose if each had its own draw of the node, given its parents."""
    prior, *children = bound.log_factors(model, node)
    together = np.logaddexp.reduce(prior + sum(children), axis=1)
    apart = sum(np.logaddexp.reduce(prior + child, axis=1) for child in children)
    return float(bound.cells.counts @ (together - apart))
