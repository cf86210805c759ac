"""Local search for one variable's parents among those available, with the hidden causes' posteriors fixed.

A family is a bit mask over the child's own pool of possible parents: observed variables, then hidden causes.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from admg2pymc.discovery.latent_class.pricing import NO_PARENT, Columns, Family, Room, index_family, price
from admg2pymc.discovery.latent_class.shortlist import Moments, shortlist
from admg2pymc.runtime.hashing import home_of
from admg2pymc.runtime.jit import inlined, step

MAX_POOL = 62
# Smaller gains are rounding, and must not decide anything.
RELATIVE_ROUNDING = 1e-13
LEAST_GAIN = 1e-6
_SCATTER = 0x2545F4914F6CDD1D  # odd, so multiplying by it maps no two masks to one


class Pools(NamedTuple):
    """One row for each child."""

    child: np.ndarray  # its place among the columns, or ~(its number) if it is a cause
    size: np.ndarray  # of its pool
    observed: np.ndarray  # how many of its pool are observed
    fixed: np.ndarray  # the mask of the parents that it must have
    present: np.ndarray  # the mask of those that it has
    chances: np.ndarray  # that it is additive
    parents: np.ndarray  # (children, MAX_POOL): a place among the columns, or the number of a cause
    nodes: np.ndarray  # (children, MAX_POOL + 1): the same and then the child, as `Moments` numbers them
    charges: np.ndarray  # (children, MAX_POOL): what each parent adds to the cost
    keys: np.ndarray  # (children, MAX_POOL + 2): random; one for each parent, the child, and these pools


class Data(NamedTuple):
    columns: Columns
    counts: np.ndarray  # (versions, cells): all, and then without the cells in which a variable was set
    versions: np.ndarray  # the counts that each column's table is fitted to
    posteriors: np.ndarray  # (cells, the states of each cause in turn)
    first_states: np.ndarray  # of each cause, then the number of them all
    root_costs: np.ndarray  # of each cause's table, were it to have no parent
    moments: Moments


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
    room: Room
    family: np.ndarray  # (2, MAX_POOL + 1): room for a family's columns, and for its causes' states
    weights: np.ndarray  # room for the counts, shared among the joint states of a family's causes
    weighed: np.ndarray  # (2,): the key of the causes that `weights` is for, and their joint states or 0
    thorough: bool


@inlined
def improves(new: float, old: float) -> bool:
    return new < old - LEAST_GAIN - RELATIVE_ROUNDING * abs(new)


@inlined
def best_family(bench: Bench, child: int, blocked: int) -> tuple[float, int]:
    """The cheapest family found without the `blocked` parents, at infinite cost if one of those is fixed."""
    pools, memory = bench.pools, bench.memory
    fixed = pools.fixed[child]
    if fixed & blocked:
        return np.inf, fixed
    key = pools.keys[child, -1] + blocked * _SCATTER
    slot = home_of(memory.choice_keys, key)
    if memory.choice_keys[slot] != key:
        cost, family = _choose(bench, child, (1 << pools.size[child]) - 1 & ~blocked)
        memory.choice_keys[slot], memory.choice_costs[slot], memory.choices[slot] = key, cost, family
    return memory.choice_costs[slot], memory.choices[slot]


@step
def _choose(bench: Bench, child: int, available: int) -> tuple[float, int]:
    """The better of the families reached from the fixed parents and from the present ones."""
    fixed = bench.pools.fixed[child]
    cost, family = _descend(bench, child, fixed, available)
    present = bench.pools.present[child] & available | fixed
    if present != fixed and present != family:
        other_cost, other = _descend(bench, child, present, available)
        if other_cost < cost:
            return other_cost, other
    return cost, family


@step
def _descend(bench: Bench, child: int, family: int, available: int) -> tuple[float, int]:
    """Grow the family, then try it without each parent: grown again if thorough, as it may be a stand-in for two."""
    while True:
        cost, family = _grown(bench, child, family, available)
        least, best = cost, family
        loose = family & ~bench.pools.fixed[child]
        while loose:
            bit = loose & -loose
            loose ^= bit
            other_cost, other = _grown(bench, child, family ^ bit, available & ~bit if bench.thorough else 0)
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
        further = available & ~family
        if further and pools.chances[child]:
            nodes = pools.nodes[child][: pools.size[child] + 1]
            further = shortlist(bench.data.moments, nodes, pools.charges[child], family, further)
        for extra in range(NO_PARENT, pools.size[child]):
            if extra == NO_PARENT or further >> extra & 1:
                full_key = key if extra == NO_PARENT else key + pools.keys[child, extra]
                slot = home_of(memory.cost_keys, full_key)
                if memory.cost_keys[slot] != full_key:
                    size = size or index_family(
                        bench.data.columns, _family(bench, child, family, 0), bench.room
                    )
                    memory.cost_keys[slot] = full_key
                    memory.costs[slot] = _cost(bench, child, family, extra, size)
                if extra == NO_PARENT:
                    cost = memory.costs[slot] + charge
                elif memory.costs[slot] + charge + pools.charges[child, extra] < least:
                    least, best = memory.costs[slot] + charge + pools.charges[child, extra], extra
        if not improves(least, cost):
            return cost, family
        family |= 1 << best


@inlined
def _family(bench: Bench, child: int, family: int, joint: int) -> Family:
    """With the weights that have been spread over `joint` states, if it has causes."""
    pools, data, parents, causes = bench.pools, bench.data, 0, 0
    column = pools.child[child]
    for place in range(pools.size[child] + (column < 0)):
        if place == pools.size[child] or family >> place & 1:
            node = ~column if place == pools.size[child] else pools.parents[child, place]
            if place < pools.observed[child]:
                bench.family[0, parents] = node
                parents += 1
            else:
                bench.family[1, causes] = data.first_states[node + 1] - data.first_states[node]
                causes += 1
    bench.family[0, parents] = column
    observed = bench.family[0][: parents + (column >= 0)]
    weights = bench.weights[: joint * data.counts.shape[1]] if causes else data.counts[data.versions[column]]
    return Family(observed, column, bench.family[1][:causes], weights, pools.chances[child])


@step
def _cost(bench: Bench, child: int, family: int, extra: int, size: int) -> float:
    pools, is_cause, column = bench.pools, bench.pools.child[child] < 0, NO_PARENT
    if extra >= pools.observed[child]:
        family |= 1 << extra
    elif extra != NO_PARENT:
        column = pools.parents[child, extra]
    if is_cause and not family and extra == NO_PARENT:
        return bench.data.root_costs[~pools.child[child]]
    joint = _weigh(bench, child, family) if is_cause or family >> pools.observed[child] else 1
    return price(bench.data.columns, _family(bench, child, family, joint), column, size, bench.room)[0]


@step
def _weigh(bench: Bench, child: int, family: int) -> int:
    """Share each cell's count among the joint states of a family's causes. Returns how many, or 0 if too many."""
    pools, pool = bench.pools, bench.pools.child[child]
    version = bench.data.versions[pool] if pool >= 0 else 0
    key = version if pool >= 0 else pools.keys[child, -2]
    for place in range(pools.observed[child], pools.size[child]):
        key += pools.keys[child, place] * (family >> place & 1)
    if bench.weighed[0] != key:
        source, joint = bench.data.counts[version], 1
        for place in range(pools.observed[child], pools.size[child] + (pool < 0)):
            if place == pools.size[child] or family >> place & 1:
                cause = ~pool if place == pools.size[child] else pools.parents[child, place]
                source, joint = bench.weights, _spread(bench, source, joint, cause)
        bench.weighed[0], bench.weighed[1] = key, joint
    return bench.weighed[1]


@step
def _spread(bench: Bench, source: np.ndarray, joint: int, cause: int) -> int:
    posteriors, first, weights = bench.data.posteriors, bench.data.first_states[cause], bench.weights
    states = bench.data.first_states[cause + 1] - first
    if len(posteriors) * joint * states > len(weights):
        return 0
    # Backwards, so that the weights can be spread out in place.
    for cell in range(len(posteriors) - 1, -1, -1):
        for entry in range((cell + 1) * joint - 1, cell * joint - 1, -1):
            weight = source[np.uint64(entry)]
            for state in range(states):
                weights[np.uint64(entry * states + state)] = (
                    weight * posteriors[np.uint64(cell), np.uint64(first + state)]
                )
    return joint * states
