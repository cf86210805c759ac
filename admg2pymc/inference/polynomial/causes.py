"""What the independence of a district's several hidden causes adds to one mixture of its response types."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Iterator

import numpy as np

from admg2pymc.compiler.expansion import Factor
from admg2pymc.compiler.plan import Plan
from admg2pymc.inference.polynomial.terms import Terms, collected

_MOST_JOINT_RESPONSES = 600
_MOST_MEMBERS = 8


class District:
    def __init__(self, plan: Plan, factors: Collection[Factor]) -> None:
        """Only the entries that these factors read matter."""
        names = [mechanism.name for mechanism in plan.mechanisms]
        self._owner = np.repeat(np.array(names, object), np.diff(plan.first_entries))
        self._members = frozenset(names)
        self._read = sorted({entry for factor in factors for entry, _ in factor})
        causes = {self._members.intersection(latent.members) for latent in plan.latents}
        self.causes = sorted((c for c in causes if not any(c < other for other in causes)), key=sorted)
        self._lowest, self._highest = plan.responses[1:3]
        self.is_exact = len(self.causes) < 2 or self._is_sunflower

    def independences(self, position: Callable[[Factor], int]) -> Iterator[Terms]:
        """Members that share no cause respond independently. Each polynomial must be 0."""
        if len(self.causes) < 2 or len(self._members) > _MOST_MEMBERS:
            self.is_exact = len(self.causes) < 2
            return
        sizes = range(1, len(self._members))
        apart = {self._apart(some) for k in sizes for some in itertools.combinations(self._members, k)}
        for one in sorted(filter(None, apart), key=sorted):
            if sorted(one) < sorted(other := self._apart(one)):
                options = self._options(one), self._options(other)
                if math.prod(map(len, itertools.chain(*options))) > _MOST_JOINT_RESPONSES:
                    self.is_exact = False
                elif all(options):
                    for a, b in itertools.product(*(itertools.product(*each) for each in options)):
                        yield {(position(tuple(sorted(a + b))),): 1.0} | collected(
                            [((position(a), position(b)), -1.0)]
                        )

    def under_states(
        self, factor: Factor, weights: list[list[int]], position: Callable[[object, Factor], int]
    ) -> Terms:
        """A factor's probability where each cause has a few states, given which the members are independent.

        Args:
            weights: The position of each state of each cause.
            position: Of one member's part of a factor, given the member and the states of its causes.
        """
        pieces = {
            name: tuple(pairs) for name, pairs in itertools.groupby(factor, lambda pair: self._owner[pair[0]])
        }

        def term(states: tuple[int, ...]) -> Iterator[int]:
            yield from states
            for name, piece in pieces.items():
                given = (state for state, cause in zip(states, self.causes, strict=True) if name in cause)
                yield position((name, *given), piece)

        return collected((term(states), 1.0) for states in itertools.product(*weights))

    @property
    def _is_sunflower(self) -> bool:
        """Members of every cause can follow anything. The rest, if each has one cause, need only be independent."""
        core = frozenset.intersection(*self.causes)
        return sum(len(cause - core) for cause in self.causes) == len(self._members - core)

    def _apart(self, some: Collection[str]) -> frozenset[str]:
        return self._members.difference(*(cause for cause in self.causes if cause.intersection(some)))

    def _options(self, members: frozenset[str]) -> list[list[tuple[int, int]]]:
        entries = (entry for entry in self._read if self._owner[entry] in members)
        return [[(e, value) for value in range(self._lowest[e], self._highest[e] + 1)] for e in entries]
