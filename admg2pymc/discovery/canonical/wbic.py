"""The WBIC of whole graphs under `Canonical`, from a cache of components that are sampled only on demand."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from admg2pymc.compiler.planner import plan_component
from admg2pymc.data.table import CountTable
from admg2pymc.discovery.canonical.estimates import Bics, parts
from admg2pymc.discovery.outcome import Nats
from admg2pymc.errors import PriorError, SizeError
from admg2pymc.graph.masks import MaskGraph, Part
from admg2pymc.inference.settings import Sampling
from admg2pymc.knowledge.rules import Rules
from admg2pymc.priors import Canonical, is_custom
from admg2pymc.scoring.component import score_groups
from admg2pymc.scoring.witness import BlockModel, Witness

# A pilot run, by short plain chains: about a twentieth of the work of a score, and good to a few nats.
PILOT = math.inf
_PILOT_OPTIONS: dict[str, Any] = {"tune": 120, "draws": 150, "temperatures": 1}


class Sampled(NamedTuple):
    wbic: float
    mcse: float
    converged: bool
    target: float


class Scores:
    def __init__(self, table: CountTable, prior: Canonical, rules: Rules, sampling: Sampling) -> None:
        self._table, self._prior, self._rules, self._sampling = table, prior, rules, sampling
        self.witness = Witness(table, sampling.seed, "quick")
        self._bics = Bics(self.witness)
        self._sampled: dict[Part, Sampled] = {}

    def bic(self, graph: MaskGraph) -> float:
        return sum(self._bics[part] for part in parts(graph))

    def parameters(self, graph: MaskGraph) -> int:
        return sum(self._bics.model(part).parameters for part in parts(graph))

    def models(self, graph: MaskGraph) -> frozenset[BlockModel]:
        return frozenset(map(self._bics.model, parts(graph)))

    def fit(self, graph: MaskGraph) -> bool:
        """Put the graph's best fit in its BIC, and say whether it needed that."""
        return sum(map(self._bics.fit, parts(graph))) > 0

    def best_guess(self, graph: MaskGraph) -> float:
        """The WBIC of the components that have been sampled, and the BIC of the rest."""
        return sum(
            self._sampled[part].wbic if part in self._sampled else self._bics[part] for part in parts(graph)
        )

    def work(self, graph: MaskGraph) -> float:
        """Roughly what a pilot run at the graph would take, in pilot runs at a component with one cause."""
        return sum(3.0 ** (len(p.causes) - 1) for p in parts(graph) if p not in self._sampled)

    def is_sampled(self, graph: MaskGraph) -> bool:
        return all(part in self._sampled for part in parts(graph))

    def is_possible(self, graph: MaskGraph) -> bool:
        """As far as is known, whether it can be scored."""
        return self.best_guess(graph) < math.inf

    def converged(self, graph: MaskGraph) -> bool:
        return all(self._sampled[part].converged for part in parts(graph))

    def wbic(self, graph: MaskGraph) -> Nats:
        sampled = [self._sampled[part] for part in parts(graph)]
        return Nats(math.fsum(each.wbic for each in sampled), math.hypot(*(each.mcse for each in sampled)))

    def difference(self, graph: MaskGraph, other: MaskGraph) -> Nats:
        """The components that the graphs share cancel, and so do their errors."""
        errors = (self._sampled[part].mcse for part in sorted(set(parts(graph)) ^ set(parts(other))))
        return Nats(self.wbic(graph).value - self.wbic(other).value, math.hypot(*errors))

    def sample(self, wanted: Iterable[Part], target: float) -> bool:
        """Bring components to a target error, and say whether any needed it."""
        rough = [part for part in dict.fromkeys(wanted) if self._needs_sampling(part, target)]
        sampling = replace(self._sampling, **(_PILOT_OPTIONS if target == PILOT else {"target_mcse": target}))
        try:
            groups = [[plan_component(p.named(self._rules.nodes), self._table, self._prior)] for p in rough]
            for part, (score,) in zip(rough, score_groups(groups, self._prior, sampling), strict=True):
                self._sampled[part] = Sampled(score.wbic, score.mcse, score.converged, target)
        except (SizeError, PriorError) as error:
            if isinstance(error, PriorError) and is_custom(self._prior):
                raise  # the user's function may be at fault
            # A component that is too large, or whose prior gives the data no probability, cannot win.
            if len(rough) == 1:
                self._sampled[rough[0]] = Sampled(math.inf, 0.0, True, 0.0)
            for part in rough:
                self.sample([part], target)
        return bool(rough)

    def _needs_sampling(self, part: Part, target: float) -> bool:
        known = self._sampled.get(part)
        if known is None or known.target <= target:
            return known is None
        return known.target == PILOT or known.mcse > target
