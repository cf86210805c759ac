"""Local search for one variable's parents among those available, with the hidden causes' posteriors fixed.

A family is a bit mask over the child's own pool of possible parents: observed variables, then hidden causes.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from admg2pymc.inference.dirichlet import Tally, cost_with, index_cells
from admg2pymc.runtime.hashing import home_of
from admg2pymc.runtime.jit import inlined, step

MAX_POOL = 62
# Smaller gains are rounding, and must not decide anything.
RELATIVE_ROUNDING = 1e-13
LEAST_GAIN = 1e-6
_SCATTER = 0x2545F4914F6CDD1D  # odd, so multiplying by it maps no two masks to one
_NO_EXTRA = -1


class Pools(NamedTuple):
    """One row for each child."""

    child: np.ndarray  # its place among the columns
    observed: np.ndarray  # how many of its pool are observed
    fixed: np.ndarray  # the mask of the parents that it must have
    hidden: np.ndarray  # the mask of the causes
    parents: np.ndarray  # (children, MAX_POOL): a place among the columns, or the number of a cause
    charges: np.ndarray  # (children, MAX_POOL): what each parent adds to the cost
    keys: np.ndarray  # (children, MAX_POOL + 2): random; one for each parent, the child, and these pools


class Data(NamedTuple):
    columns: np.ndarray
    sizes: np.ndarray
    counts: (
        np.ndarray
    )  # (versions, cells): as they are, and then without the cells in which a variable was set
    versions: np.ndarray  # the counts that each column's table is fitted to
    posteriors: np.ndarray  # (cells, the states of each cause in turn)
    first_states: np.ndarray  # of each cause, then the number of them all
    concentrations: np.ndarray


class Memory(NamedTuple):
    """Results by a 64-bit key. A newer one may displace an older, which is then computed again."""

    cost_keys: np.ndarray
    costs: np.ndarray
    choice_keys: np.ndarray
    choice_costs: np.ndarray
    choices: np.ndarray


class Bench(NamedTuple):
    pools: Pools
    data: Data
    memory: Memory
    tally: Tally
    family: np.ndarray  # room for a family's columns
    weights: np.ndarray  # room for the counts, shared among the joint states of a family's causes
    weighed: np.ndarray  # (2,): the key of the causes that `weights` is for, and their joint states


@inlined
def improves(new: float, old: float) -> bool:
    return new < old - LEAST_GAIN - RELATIVE_ROUNDING * abs(new)


@step
def best_family(bench: Bench, child: int, blocked: int) -> tuple[float, int]:
    """The cheapest family found without the `blocked` parents, at infinite cost if one of those is fixed."""
    pools, memory = bench.pools, bench.memory
    fixed = pools.fixed[child]
    if fixed & blocked:
        return np.inf, fixed
    key = pools.keys[child, -1] + blocked * _SCATTER
    slot = home_of(memory.choice_keys, key)
    if memory.choice_keys[slot] != key:
        available = (1 << pools.observed[child]) - 1 & ~blocked
        cost, family = _descend(bench, child, fixed, available)
        if pools.hidden[child] & ~fixed:
            other_cost, other = _descend(bench, child, fixed | pools.hidden[child], available)
            if other_cost < cost:
                cost, family = other_cost, other
        memory.choice_keys[slot], memory.choice_costs[slot], memory.choices[slot] = key, cost, family
    return memory.choice_costs[slot], memory.choices[slot]


@step
def _descend(bench: Bench, child: int, family: int, available: int) -> tuple[float, int]:
    """Grow the family, then try growing it again without each parent, which may be a stand-in for two."""
    while True:
        cost, family = _grown(bench, child, family, available)
        least, best = cost, family
        loose = family & ~bench.pools.fixed[child]
        while loose:
            bit = loose & -loose
            loose ^= bit
            other_cost, other = _grown(bench, child, family ^ bit, available & ~bit)
            if other_cost < least:
                least, best = other_cost, other
        if not improves(least, cost):
            return cost, family
        family = best


@step
def _grown(bench: Bench, child: int, family: int, available: int) -> tuple[float, int]:
    """Add the best parent for as long as that helps."""
    pools, memory = bench.pools, bench.memory
    while True:
        key, charge, place = pools.keys[child, -2], 0.0, 0
        while family >> place:
            if family >> place & 1:
                key += pools.keys[child, place]
                charge += pools.charges[child, place]
            place += 1
        cost, least, best, size = np.inf, np.inf, 0, 0
        for extra in range(_NO_EXTRA, pools.observed[child]):
            if extra == _NO_EXTRA or (available & ~family) >> extra & 1:
                full_key = key if extra == _NO_EXTRA else key + pools.keys[child, extra]
                slot = home_of(memory.cost_keys, full_key)
                if memory.cost_keys[slot] != full_key:
                    size = size or _index_family(bench, child, family)
                    memory.cost_keys[slot] = full_key
                    memory.costs[slot] = _cost(bench, child, family, extra, size)
                if extra == _NO_EXTRA:
                    cost = memory.costs[slot] + charge
                elif memory.costs[slot] + charge + pools.charges[child, extra] < least:
                    least, best = memory.costs[slot] + charge + pools.charges[child, extra], extra
        if not improves(least, cost):
            return cost, family
        family |= 1 << best


@step
def _index_family(bench: Bench, child: int, family: int) -> int:
    pools, length = bench.pools, 0
    for place in range(pools.observed[child]):
        if family >> place & 1:
            bench.family[length] = pools.parents[child, place]
            length += 1
    bench.family[length] = pools.child[child]
    return index_cells(bench.data.columns, bench.data.sizes, bench.family, length + 1, bench.tally)


@step
def _cost(bench: Bench, child: int, family: int, extra: int, size: int) -> float:
    pools, data = bench.pools, bench.data
    causes = family & pools.hidden[child]
    weights, states = (
        (bench.weights, _weigh(bench, child, causes))
        if causes
        else (data.counts[data.versions[pools.child[child]]], 1)
    )
    column = _NO_EXTRA if extra == _NO_EXTRA else pools.parents[child, extra]
    levels = data.sizes[pools.child[child]]
    return cost_with(
        data.columns, data.sizes, column, size, levels, weights, states, data.concentrations, bench.tally
    )


@step
def _weigh(bench: Bench, child: int, causes: int) -> int:
    """Share each cell's count among the joint states of some causes, and return how many those are."""
    pools, data, weights = bench.pools, bench.data, bench.weights
    key = version = data.versions[pools.child[child]]
    for place in range(pools.observed[child], MAX_POOL):
        key += pools.keys[child, place] * (causes >> place & 1)
    if bench.weighed[0] != key:
        source, joint = data.counts[version], 1
        for place in range(pools.observed[child], MAX_POOL):
            if causes >> place & 1:
                first = data.first_states[pools.parents[child, place]]
                states = data.first_states[pools.parents[child, place] + 1] - first
                # Backwards, so that the weights can be spread out in place.
                for cell in range(data.counts.shape[1] - 1, -1, -1):
                    for entry in range((cell + 1) * joint - 1, cell * joint - 1, -1):
                        weight = source[entry]
                        for state in range(states):
                            weights[entry * states + state] = weight * data.posteriors[cell, first + state]
                source, joint = weights, joint * states
        bench.weighed[0], bench.weighed[1] = key, joint
    return bench.weighed[1]
