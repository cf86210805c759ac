"""Arrays for a `Canonical` component with one latent.

A context is what a row has in common with those that it could have been: the parents outside the component, the
values that were set, and which values are missing. In each context a state produces exactly one cell,
found by walking a tree that branches on the members' values in causal order.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.plan import NO_FACTOR, Plan
from admg2pymc.data.table import number_rows
from admg2pymc.inference.mcmc import restrictions
from admg2pymc.inference.mcmc.restrictions import Restrictions
from admg2pymc.inference.mcmc.weights import Shares

# Above this concentration too few states are negligible for setting them aside to pay.
_SLEEPY_CONCENTRATION = 0.1
_SLEEPY_PASSES = 8
# With states to spare, single changes do most of the mixing at less cost.
_SPARE_TRADE_CHANCE = 0.2


class OneCause(NamedTuple):
    """An entry is one row of one member's table. A replica's tables are (entries, states), flattened."""

    counts: np.ndarray  # (cells,)
    n: float
    states: int
    concentration: float
    members: int
    sleepy: bool  # whether light states sit out most passes
    passes: int  # over the states that are awake, between steps over all
    pauses: bool  # whether each pass is a draw. The scratch space must then serve one replica only.
    trade_chance: float  # that a pass also trades entries between states
    limits: Restrictions
    reads: np.ndarray  # (nodes,) the entry on which a node branches; context j starts at node j
    branches: np.ndarray  # (nodes, levels) the next node or, from the last member, the cell
    context_of: np.ndarray  # (cells,)
    reader_start: np.ndarray  # (entries + 2,) slices of `readers`; the last holds every context
    readers: np.ndarray  # the contexts in which each entry can be read


class OneCauseScratch(NamedTuple):
    """Arrays over cells have one more slot, for all the cells that were never observed."""

    probability: np.ndarray  # (cells + 1,) unnormalised during a sweep
    asleep: np.ndarray  # (cells + 1,) the part of that which comes from sleeping states
    covers: np.ndarray  # (cells + 1,) states that produce the cell
    cell_of: np.ndarray  # (states, contexts)
    weights: np.ndarray  # (states,)
    order: np.ndarray  # (states,) lightest first
    saved: np.ndarray  # (max(states, entries),) for undoing a proposal
    moved: np.ndarray  # (contexts, 3) a context, and the cells that two states would produce there
    pending: np.ndarray  # (contexts, 4) the proposed mass of the cells that they leave and enter
    shares: Shares
    cycle: np.ndarray  # (2,) the passes left in a sweep that has paused, and the states that sleep
    scale: (
        np.ndarray
    )  # (2,) the sum of the unnormalised weights, and the log weight under which a state sleeps
    log_weights: np.ndarray  # (states,) unnormalised


def lay_out(plan: Plan) -> OneCause:
    (latent,) = plan.latents
    concentration = (
        latent.concentration.item()
    )  # one value, since the states of response functions are exchangeable
    cells, observation = plan.completions
    rows, values = plan.locate(cells)
    entry_start = plan.first_entries
    entries = rows + entry_start[:-1, None]
    context_of = plan.data.contexts([table.name for table in plan.mechanisms])
    contexts = int(context_of.max()) + 1

    pairs = np.unique((entries * contexts + context_of[observation])[values != NO_FACTOR])
    reader_start = np.searchsorted(pairs, np.arange(entry_start[-1] + 1) * contexts)
    reads, branches = _tree(
        context_of[observation], entries, values, observation, max(table.levels for table in plan.mechanisms)
    )
    return OneCause(
        counts=plan.data.counts.astype(float),
        n=float(plan.n),
        states=latent.states,
        concentration=concentration,
        members=len(plan.mechanisms),
        sleepy=concentration < _SLEEPY_CONCENTRATION and concentration * latent.states >= 1,
        passes=_SLEEPY_PASSES,
        pauses=False,
        trade_chance=1.0 if plan.few_states else _SPARE_TRADE_CHANCE,
        limits=restrictions.lay_out(plan),
        reads=reads,
        branches=branches,
        context_of=context_of,
        reader_start=np.append(reader_start, len(pairs) + contexts),
        readers=np.append(pairs % contexts, np.arange(contexts)).astype(np.uint32),
    )


def _tree(
    context_of: np.ndarray, entries: np.ndarray, values: np.ndarray, leaves: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each depth ends with a spare node, which leads on to the slot of the unobserved cells."""
    reads, branches = [], []
    node, numbered = context_of, 0
    for depth, (entry, value) in enumerate(zip(entries, values, strict=True)):
        nodes = int(node.max()) + 2
        last = depth == len(entries) - 1
        following = leaves if last else number_rows([node, value], len(node))
        numbered += nodes
        offset = 0 if last else numbered
        reads.append(np.zeros(nodes, np.uint32))
        reads[-1][node] = entry
        branches.append(np.full((nodes, width), offset + following.max() + 1, np.uint32))
        read = value != NO_FACTOR
        branches[-1][node[read], value[read]] = offset + following[read]
        branches[-1][node[~read]] = offset + following[~read, None]
        node = following
    return np.concatenate(reads), np.concatenate(branches)


def allocate(model: OneCause) -> OneCauseScratch:
    slots = len(model.counts) + 1
    contexts = int(model.context_of.max()) + 1
    return OneCauseScratch(
        probability=np.zeros(slots),
        asleep=np.zeros(slots),
        covers=np.zeros(slots, np.int64),
        cell_of=np.empty((model.states, contexts), np.uint32),
        weights=np.empty(model.states),
        order=np.arange(model.states, dtype=np.uint32),
        saved=np.empty(max(model.states, len(model.limits.lowest))),
        moved=np.empty((contexts, 3), np.uint32),
        pending=np.empty((contexts, 4)),
        shares=Shares.allocate(slots, model.states, contexts),
        cycle=np.zeros(2, np.int64),
        scale=np.zeros(2),
        log_weights=np.empty(model.states),
    )
