"""Searches over orders of the variables, each of which takes its best parents from those before it.

This is the best order score search of Andrews, Ramsey, Sanchez-Romero, Camchong and Kummerfeld (2023).
`needs[child, other]` is the mask of the child's pool that is available only if `other` comes before it.
"""

from __future__ import annotations

import numpy as np

from admg2pymc.discovery.latent_class.best_parents import Bench, best_family, improves
from admg2pymc.runtime.jit import entry_point, step


@entry_point
def descend(
    bench: Bench,
    needs: np.ndarray,
    order: np.ndarray,
    unsettled: np.ndarray,
    families: np.ndarray,
) -> float:
    """Move one variable at a time to its best place, until none of those that it disturbs would move.

    Works in place on `order` and `families`, and returns the cost. An order that costs infinity stays.
    """
    turns, old, totals = np.empty_like(order), np.empty_like(order), np.empty((2, len(order)))
    cost = _choose_families(bench, needs, order, families)
    busy = cost < np.inf
    while busy:
        busy = False
        for place in range(len(order)):
            turns[place] = order[place]
        for variable in turns:
            if unsettled[variable]:
                unsettled[variable] = False
                if _move(bench, needs, order, variable, totals):
                    for child in range(len(order)):
                        old[child] = families[child]
                    busy, cost = True, _choose_families(bench, needs, order, families)
                    _unsettle(needs, old, families, unsettled)
    return cost


@step
def _unsettle(needs: np.ndarray, old: np.ndarray, families: np.ndarray, unsettled: np.ndarray) -> None:
    for child in range(len(families)):
        if families[child] != old[child]:
            unsettled[child] = True
            for other in range(len(families)):
                unsettled[other] |= needs[child, other] & (families[child] | old[child]) != 0


@step
def _blocked(needs: np.ndarray, order: np.ndarray, child: int, start: int, stop: int) -> int:
    """The parents that the child cannot have if it comes before this stretch of the order."""
    blocked = needs[child, child]
    for place in range(start, stop):
        blocked |= needs[child, order[place]]
    return blocked


@step
def _choose_families(bench: Bench, needs: np.ndarray, order: np.ndarray, families: np.ndarray) -> float:
    total = 0.0
    for place in range(len(order)):
        child = order[place]
        cost, families[child] = best_family(bench, child, _blocked(needs, order, child, place, len(order)))
        total += cost
    return total


@step
def _move(bench: Bench, needs: np.ndarray, order: np.ndarray, variable: int, totals: np.ndarray) -> bool:
    """Put the variable at its best place, and say whether that is better than where it was."""
    last, home = len(order) - 1, 0
    while order[home] != variable:
        home += 1
    for place in range(home, last):
        order[place] = order[place + 1]
    # Row 0: the variable's cost at each place, plus that of those after it. Row 1: each other's cost before it.
    own_blocked, after = needs[variable, variable], 0.0
    totals[0, last] = family_cost = best_family(bench, variable, own_blocked)[0]
    for place in range(last - 1, -1, -1):
        other, totals[1, place] = order[place], 0.0
        if needs[other, variable]:
            blocked = _blocked(needs, order, other, place, last)
            after += best_family(bench, other, blocked)[0]
            totals[1, place] = best_family(bench, other, blocked | needs[other, variable])[0]
        if needs[variable, other]:
            own_blocked |= needs[variable, other]
            family_cost = best_family(bench, variable, own_blocked)[0]
        totals[0, place] = family_cost + after
    best, before = 0, 0.0
    for place in range(1, last + 1):
        before += totals[1, place - 1]
        totals[0, place] += before
        if totals[0, place] < totals[0, best]:
            best = place
    moved = improves(totals[0, best], totals[0, home])
    target = best if moved else home
    for place in range(last, target, -1):
        order[place] = order[place - 1]
    order[target] = variable
    return moved
