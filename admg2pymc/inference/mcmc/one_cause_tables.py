"""Metropolis moves on the tables of a component with one latent. Cell masses are updated in place.

Proposals are symmetric and the tables' prior is uniform, so the acceptance ratio is (L' / L)^beta (Metropolis and
others 1953): the sum of `cell_gain` over the cells that change, in logs.
"""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from admg2pymc.inference.mcmc.one_cause_layout import OneCause, OneCauseScratch
from admg2pymc.inference.mcmc.restrictions import in_order
from admg2pymc.inference.mcmc.target import ROUNDING, Rung, cell_gain
from admg2pymc.runtime.jit import inlined, step
from admg2pymc.runtime.variates import accepts, below, exponential

# States this close in the order of weight trade entries, since the trade then moves little mass.
_NEIGHBOURS = 3


@inlined
def walk(model: OneCause, tables: np.ndarray, state: int, context: int) -> int:
    """The cell that a state produces in a context."""
    node = np.uint32(context)
    for _ in range(model.members):
        node = model.branches[node, tables[model.reads[node], state]]
    return node  # type: ignore[return-value]


@step
def _mass_without(cell_of: np.ndarray, weights: np.ndarray, context: int, cell: int, u: int, v: int) -> float:
    total = 0.0
    for state in range(len(weights)):
        if cell_of[state, context] == cell and state != u and state != v:
            total += weights[state]
    return total


@inlined
def _gain(
    model: OneCause, work: OneCauseScratch, rung: Rung, move: int, slot: int, cell: int, u: int, v: int
) -> float:
    """Note the mass that `cell` would have after a move of the states u and v, and return the gain."""
    context, to_u, to_v = work.moved[move, 0], work.moved[move, 1], work.moved[move, 2]
    of_u, of_v = work.weights[u], work.weights[v] if v != u else 0.0
    had_u, had_v = work.cell_of[u, context] == cell, v != u and work.cell_of[v, context] == cell
    old = work.probability[cell]
    if cell == len(model.counts):
        work.pending[move, slot] = old
        return 0.0
    rest = old - had_u * of_u - had_v * of_v
    arriving = (to_u == cell) * of_u + (to_v == cell) * of_v
    if rest + arriving < ROUNDING:
        alone = work.covers[cell] == had_u + had_v
        rest = 0.0 if alone else _mass_without(work.cell_of, work.weights, context, cell, u, v)
    work.pending[move, slot] = rest + arriving
    return cell_gain(rung, model.counts[cell], old, rest + arriving)


@inlined
def _any_value(model: OneCause, entry: int, rng: Generator) -> int:
    return model.limits.lowest[entry] + below(rng, model.limits.choices[entry])


@inlined
def _in_order(model: OneCause, tables: np.ndarray, entry: int, state: int) -> bool:
    first, last = (0, entry - 1) if entry == len(tables) else (entry, entry)
    return in_order(model.limits, first, last, tables, 0, state)


@inlined
def _settle(work: OneCauseScratch, state: int, context: int, cell: int) -> None:
    work.covers[work.cell_of[state, context]] -= 1
    work.covers[cell] += 1
    work.cell_of[state, context] = cell


@inlined
def _keeps_change(
    model: OneCause, work: OneCauseScratch, tables: np.ndarray, rung: Rung, entry: int, u: int, rng: Generator
) -> bool:
    """Test a change already made to one entry of state u.

    Bounds on the gain settle most tests without a logarithm. With y = (new - old) / (new + old),
    log(new / old) = 2 (y + y^3 / 3 + y^5 / 5 + ...), whose tail is under a geometric series.
    """
    if not _in_order(model, tables, entry, u):
        return False
    needed, first, stop = -exponential(rng), model.reader_start[entry], model.reader_start[entry + 1]
    if rung.beta == 0:
        return _keeps_exactly(model, work, tables, rung, entry, u, needed)
    weight, mass, last = work.weights[u], work.probability, np.uint32(len(model.counts) - 1)
    mass[last + 1] = np.inf  # so that the unobserved cells gain nothing
    series = rising_tail = falling_tail = rising = falling = 0.0
    least = np.inf
    for reader in range(np.uint32(first), np.uint32(stop)):
        context = model.readers[reader]
        old, new = work.cell_of[u, context], walk(model, tables, u, context)
        work.moved[context, 0] = new
        moving = weight * (new != old)
        down, up = moving / (2 * mass[old] - moving), moving / (2 * mass[new] + moving)
        loss, win = model.counts[min(old, last)] * down, model.counts[min(new, last)] * up
        down, up = down * down, up * up
        series += win * (3 + up) - loss * (3 + down)
        rising_tail, falling_tail = rising_tail + win * up * up, falling_tail + loss * down * down
        rising, falling, least = max(rising, up), max(falling, down), min(least, mass[old] - moving)
    margin = 2 / 3 * rung.beta * series - needed
    if margin * (1 - rising) + 2 / 5 * rung.beta * rising_tail < 0:
        return False
    if not (least >= ROUNDING and margin * (1 - falling) > 2 / 5 * rung.beta * falling_tail):
        return _keeps_exactly(model, work, tables, rung, entry, u, needed)
    for reader in range(np.uint32(first), np.uint32(stop)):
        context = model.readers[reader]
        old, new = work.cell_of[u, context], work.moved[context, 0]
        mass[old] -= weight * (new != old)
        mass[new] += weight * (new != old)
        _settle(work, u, context, new)
    return True


@step
def _keeps_exactly(
    model: OneCause, work: OneCauseScratch, tables: np.ndarray, rung: Rung, entry: int, u: int, needed: float
) -> bool:
    """Whether a change of one entry, or of any for entry = len(tables), gains what is `needed`."""
    moves, gain = 0, 0.0
    for reader in range(model.reader_start[entry], model.reader_start[entry + 1]):
        context = model.readers[reader]
        old, new = work.cell_of[u, context], walk(model, tables, u, context)
        if new != old:
            work.moved[moves, 0], work.moved[moves, 1] = context, new
            for slot, cell in enumerate((old, new)):
                gain += _gain(model, work, rung, moves, slot, cell, u, u)
            moves += 1
    if not gain >= needed:
        return False
    for move in range(moves):
        context, new = work.moved[move, 0], work.moved[move, 1]
        work.probability[work.cell_of[u, context]] = work.pending[move, 0]
        work.probability[new] = work.pending[move, 1]
        _settle(work, u, context, new)
    return True


@inlined
def _keeps_trade(
    model: OneCause,
    work: OneCauseScratch,
    tables: np.ndarray,
    rung: Rung,
    entry: int,
    u: int,
    v: int,
    rng: Generator,
) -> bool:
    """As `_keeps_change`, for two states, whose four cells in a context may coincide."""
    if not (_in_order(model, tables, entry, u) and _in_order(model, tables, entry, v)):
        return False
    moves, gain = 0, 0.0
    for reader in range(model.reader_start[entry], model.reader_start[entry + 1]):
        context = model.readers[reader]
        from_u, from_v = work.cell_of[u, context], work.cell_of[v, context]
        to_u, to_v = walk(model, tables, u, context), walk(model, tables, v, context)
        if to_u == from_u and to_v == from_v:
            continue
        work.moved[moves, 0], work.moved[moves, 1], work.moved[moves, 2] = context, to_u, to_v
        cells = (from_u, from_v, to_u, to_v)
        fresh = (True, from_v != from_u, to_u not in (from_u, from_v), to_v not in (from_u, from_v, to_u))
        for slot in range(4):
            work.pending[moves, slot] = -1.0
            if fresh[slot]:
                gain += _gain(model, work, rung, moves, slot, cells[slot], u, v)
        moves += 1
    if not accepts(rng, gain):
        return False
    for move in range(moves):
        context, to_u, to_v = work.moved[move, 0], work.moved[move, 1], work.moved[move, 2]
        cells = (work.cell_of[u, context], work.cell_of[v, context], to_u, to_v)
        for slot in range(4):
            if work.pending[move, slot] >= 0:
                work.probability[cells[slot]] = work.pending[move, slot]
        _settle(work, u, context, to_u)
        _settle(work, v, context, to_v)
    return True


@inlined
def _exchange(tables: np.ndarray, entry: int, u: int, v: int) -> None:
    tables[entry, u], tables[entry, v] = tables[entry, v], tables[entry, u]


@step
def change_entries(
    model: OneCause, work: OneCauseScratch, tables: np.ndarray, rung: Rung, states: np.ndarray, rng: Generator
) -> None:
    """Propose a uniform value for every entry of each state."""
    for u in states:
        for entry in range(len(tables)):
            old, new = tables[entry, u], _any_value(model, entry, rng)
            if new != old:
                tables[entry, u] = new
                if not _keeps_change(model, work, tables, rung, entry, u, rng):
                    tables[entry, u] = old


@step
def redraw_state(
    model: OneCause, work: OneCauseScratch, tables: np.ndarray, rung: Rung, u: int, rng: Generator
) -> None:
    """Propose all of a state's entries afresh, which a light state nearly always accepts."""
    for entry in range(len(tables)):
        work.saved[entry] = tables[entry, u]
        tables[entry, u] = _any_value(model, entry, rng)
    allowed = _in_order(model, tables, len(tables), u)
    if not (allowed and _keeps_exactly(model, work, tables, rung, len(tables), u, -exponential(rng))):
        for entry in range(len(tables)):
            tables[entry, u] = work.saved[entry]


@step
def trade_entries(
    model: OneCause, work: OneCauseScratch, tables: np.ndarray, rung: Rung, states: np.ndarray, rng: Generator
) -> None:
    """Propose to trade single entries between states of like weight; `states` is sorted by weight."""
    for rank in range(len(states) - 1):
        u, v = states[rank], states[rank + 1 + below(rng, min(_NEIGHBOURS, len(states) - rank - 1))]
        for entry in range(len(tables)):
            if tables[entry, u] != tables[entry, v] and rng.random() < 0.5:
                _exchange(tables, entry, u, v)
                if not _keeps_trade(model, work, tables, rung, entry, u, v, rng):
                    _exchange(tables, entry, u, v)


@step
def trade_set(
    model: OneCause, work: OneCauseScratch, tables: np.ndarray, rung: Rung, u: int, v: int, rng: Generator
) -> None:
    """Propose to trade a random set of entries. With few states, smaller moves cross zero likelihood."""
    for entry in range(len(tables)):
        work.saved[entry] = rng.random() < 0.5
        if work.saved[entry]:
            _exchange(tables, entry, u, v)
    if not _keeps_trade(model, work, tables, rung, len(tables), u, v, rng):
        for entry in range(len(tables)):
            if work.saved[entry]:
                _exchange(tables, entry, u, v)
