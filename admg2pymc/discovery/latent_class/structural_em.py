"""Variational EM for one hidden cause, with any others held fixed.

With the tables integrated out, the bound on the log evidence is the closed-form evidence of the expected
counts plus the entropy of the cause's posterior. That holds for any posterior, so steps may be extrapolated
freely and kept when the bound improves.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from admg2pymc.discovery.latent_class.logistic import (
    MAX_COEFFICIENTS,
    Form,
    Regression,
    additive_cost,
    coefficients_in,
    start_without_slopes,
)
from admg2pymc.discovery.latent_class.pricing import enter_table, occurs
from admg2pymc.inference.lanes import QUAD, quad, store
from admg2pymc.runtime.jit import entry_point, step, vectorised
from admg2pymc.runtime.special import digamma, exp, log, log_gamma, log_rising_sum

_PATIENCE = 4
_NEWTON_TOLERANCE = 1e-3


class Terms(NamedTuple):
    """The tables of a cause and its members, stacked. The cause's own has a row for each value of its parents."""

    rows: np.ndarray  # (cells, terms): the table rows that each cell of the data falls in
    shares: np.ndarray  # (cells, terms): with what probability, given the other causes
    starts: np.ndarray  # the first row of each conditional distribution, then the number of rows
    members: np.ndarray  # the first distribution of each member, then the number of them all
    counts: np.ndarray  # (cells,)


class AdditiveTables(NamedTuple):
    """Those of the stacked tables that are additive."""

    shapes: np.ndarray  # (tables, 6): its first row and its distributions, its form, and its first predictor
    predictors: np.ndarray  # each table's (distributions, predictors other than the cause) in turn, flat
    regression: Regression


class _Quads(NamedTuple):
    """Room for four states at a time, side by side, so that one pass over the terms serves them all."""

    by_cell: np.ndarray
    by_row: np.ndarray


@entry_point
def fit_cause(
    terms: Terms,
    additive: AdditiveTables,
    posterior: np.ndarray,
    cause_priors: np.ndarray,
    table_priors: np.ndarray,
    tolerance: float,
    max_steps: int,
) -> np.ndarray:
    """Improve `posterior[state, cell]` until a few steps together gain less than `tolerance` nats."""
    best, trial = posterior.copy(), posterior.copy()
    shape = len(posterior), terms.starts[-1]
    expected, logs, fresh = np.empty(shape), np.empty(shape), np.empty(shape)
    by_cell, by_table = np.empty((3, len(terms.counts))), np.empty(len(terms.starts) - 1)
    quads = _Quads(np.zeros(QUAD * len(terms.counts)), np.zeros(QUAD * shape[1]))
    _expect(terms, best, expected, quads)
    priors = np.empty(shape[1])
    _choose_own_prior(expected, terms.starts[0], cause_priors, priors)
    _choose_priors(terms, expected, table_priors, priors, by_table)
    coefficients, fitted = np.full((len(additive.shapes), MAX_COEFFICIENTS), np.nan), np.full(shape, np.nan)
    _update_additive(additive, coefficients, expected.ravel(), fitted.ravel(), len(best))
    _update_tables(expected, terms.starts, priors, logs, by_table)
    _overlay(fitted, logs)
    ahead, bounds, run = logs.copy(), np.full(max_steps + _PATIENCE, -np.inf), 0
    for now in range(_PATIENCE, len(bounds)):
        bound = _update_posterior(terms, ahead, trial, by_cell, quads)
        _expect(terms, trial, expected, quads)
        bound += _update_additive(additive, coefficients, expected.ravel(), fitted.ravel(), len(best))
        bound += _update_tables(expected, terms.starts, priors, fresh, by_table)
        _overlay(fitted, fresh)
        # Nesterov momentum on the log tables, dropped whenever it overshoots.
        run = run + 1 if bound >= bounds[now - 1] else 0
        bounds[now] = max(bound, bounds[now - 1])
        if run:
            best, trial = trial, best
        momentum = max(run - 1, 0) / (run + 1)
        for state in range(len(logs)):
            for row in range(logs.shape[1]):
                new = fresh[state, row] if run else logs[state, row]
                ahead[state, row] = new + momentum * (new - logs[state, row])
                logs[state, row] = new
        if bounds[now] - bounds[now - _PATIENCE] < tolerance:
            break
    return best


@step
def _expect(terms: Terms, posterior: np.ndarray, expected: np.ndarray, quads: _Quads) -> None:
    rows, shares, table = terms.rows, terms.shares, quads.by_row
    for first in range(0, len(posterior), QUAD):
        _interleave(posterior, first, quads.by_cell)
        for entry in range(len(table)):
            table[entry] = 0
        for cell in range(len(rows)):
            weight = terms.counts[cell] * quad(quads.by_cell, QUAD * cell)
            for term in range(rows.shape[1]):
                place = QUAD * rows[cell, term]
                store(table, place, quad(table, place) + weight * shares[cell, term])
        _separate(table, first, expected)


@step
def _interleave(by_state: np.ndarray, first: int, quads: np.ndarray) -> None:
    """Lanes past the last state repeat it."""
    last = len(by_state) - 1
    a, b = by_state[first], by_state[min(first + 1, last)]
    c, d = by_state[min(first + 2, last)], by_state[min(first + 3, last)]
    for place in range(len(a)):
        for lane, value in enumerate((a[place], b[place], c[place], d[place])):
            quads[np.uint64(QUAD * place + lane)] = value


@step
def _separate(quads: np.ndarray, first: int, by_state: np.ndarray) -> None:
    for lane in range(min(QUAD, len(by_state) - first)):
        values = by_state[first + lane]
        for place in range(len(values)):
            values[place] = quads[np.uint64(QUAD * place + lane)]


@step
def _choose_own_prior(expected: np.ndarray, rows: int, choices: np.ndarray, priors: np.ndarray) -> None:
    """The cause's own distributions run across the states. Their totals never change, so the steps omit them."""
    for row in range(rows):
        priors[row] = 0
        for state in range(len(expected)):
            priors[row] += expected[state, row]
    best, chosen = -np.inf, choices[0]
    for choice in choices:
        evidence = -log_rising_sum(priors, 0, rows, choice * len(expected))
        for state in range(len(expected)):
            evidence += log_rising_sum(expected[state], 0, rows, choice)
        if evidence > best:
            best, chosen = evidence, choice
    for row in range(rows):
        priors[row] = chosen


@step
def _choose_priors(
    terms: Terms, expected: np.ndarray, choices: np.ndarray, priors: np.ndarray, totals: np.ndarray
) -> None:
    """Give the rows of each member's table the concentration that suits its present counts best."""
    for member in range(len(terms.members) - 1):
        first, last, best = terms.members[member], terms.members[member + 1], -np.inf
        start, stop = terms.starts[first], terms.starts[last]
        for choice in choices:
            evidence, row_prior = 0.0, choice * (terms.starts[first + 1] - start)
            for state in range(len(expected)):
                _add_up(expected[state], terms.starts, first, last, totals)
                evidence += log_rising_sum(expected[state], start, stop, choice)
                evidence -= log_rising_sum(totals, first, last, row_prior)
            if evidence > best:
                best = evidence
                for row in range(start, stop):
                    priors[row] = choice


@step
def _log_joint(terms: Terms, logs: np.ndarray, found: np.ndarray, quads: _Quads) -> None:
    rows, shares, table = terms.rows, terms.shares, quads.by_row
    for first in range(0, len(logs), QUAD):
        _interleave(logs, first, table)
        for cell in range(len(rows)):
            value = shares[cell, 0] * quad(table, QUAD * rows[cell, 0])
            for term in range(1, rows.shape[1]):
                value += shares[cell, np.uint64(term)] * quad(table, QUAD * rows[cell, np.uint64(term)])
            store(quads.by_cell, QUAD * cell, value)
        _separate(quads.by_cell, first, found)


@vectorised
def _update_posterior(
    terms: Terms, logs: np.ndarray, posterior: np.ndarray, room: np.ndarray, quads: _Quads
) -> float:
    """Fill in the posterior, and return its entropy."""
    top, total, mean, cells = room[0], room[1], room[2], len(terms.counts)
    for cell in range(cells):
        top[cell], total[cell], mean[cell] = -np.inf, 0.0, 0.0
    _log_joint(terms, logs, posterior, quads)
    for state in range(len(posterior)):
        for cell in range(cells):
            top[cell] = max(top[cell], posterior[state, cell])
    for state in range(len(posterior)):
        for cell in range(cells):
            logit = posterior[state, cell] - top[cell]
            posterior[state, cell] = odds = exp(logit)
            total[cell] += odds
            mean[cell] += odds * logit
    entropy = 0.0
    for cell in range(cells):
        top[cell] = 1 / total[cell]
        entropy += terms.counts[cell] * (log(total[cell]) - mean[cell] * top[cell])
    for state in range(len(posterior)):
        for cell in range(cells):
            posterior[state, cell] *= top[cell]
    return entropy


@vectorised
def _update_tables(
    expected: np.ndarray,
    starts: np.ndarray,
    priors: np.ndarray,
    logs: np.ndarray,
    totals: np.ndarray,
) -> float:
    """Fill in the expected log probabilities, and return the evidence of the counts up to a constant."""
    evidence = 0.0
    for state in range(len(expected)):
        counts, found = expected[state], logs[state]
        for row in range(len(counts)):
            counts[row] += priors[row]
            evidence += log_gamma(counts[row])
            found[row] = digamma(counts[row])
        _add_up(counts, starts, 0, len(totals), totals)
        for table in range(len(totals)):
            evidence -= log_gamma(totals[table])
            totals[table] = digamma(totals[table])
        _take_off(totals, starts, found)
    return evidence


@step
def _update_additive(
    additive: AdditiveTables, coefficients: np.ndarray, counts: np.ndarray, logs: np.ndarray, all_states: int
) -> float:
    """Refit the additive tables, fill in their log probabilities, and return their evidence. Uses up their counts."""
    evidence, regression, length = 0.0, additive.regression, len(counts) // all_states
    for table in range(len(additive.shapes)):
        shape = additive.shapes[table]
        first, rows, form = shape[0], shape[1], Form(shape[2], shape[3], shape[4] == 1)
        is_member = first > 0
        states, steps = (all_states, (1, length, form.levels)) if is_member else (1, (length, 0, 1))
        enter_table(regression, form, counts[first:], steps, additive.predictors[shape[5] :], rows, states)
        start_without_slopes(regression, form)
        for place in range(0 if np.isnan(coefficients[table, 0]) else coefficients_in(form)):
            regression.coefficients[place] = coefficients[table, place]
        evidence -= additive_cost(regression, form, _NEWTON_TOLERANCE, np.inf)
        for place in range(coefficients_in(form)):
            coefficients[table, place] = regression.coefficients[place]
        point = 0
        for level in range(form.levels):
            for row in range(rows):
                for state in range(states * occurs(counts[first:], steps, level, row, states)):
                    entry = first + level * steps[0] + state * steps[1] + row * steps[2]
                    counts[entry], logs[entry], point = 0, regression.log_chances[point], point + 1
    return evidence


@step
def _overlay(fitted: np.ndarray, logs: np.ndarray) -> None:
    for state in range(len(logs)):
        for row in range(logs.shape[1]):
            if not np.isnan(fitted[state, row]):
                logs[state, row] = fitted[state, row]


@step
def _add_up(values: np.ndarray, starts: np.ndarray, first: int, last: int, totals: np.ndarray) -> None:
    for table in range(first, last):
        total = 0.0
        for row in range(starts[table], starts[table + 1]):
            total += values[np.uint64(row)]
        totals[table] = total


@step
def _take_off(totals: np.ndarray, starts: np.ndarray, values: np.ndarray) -> None:
    for table in range(len(totals)):
        for row in range(starts[table], starts[table + 1]):
            values[np.uint64(row)] -= totals[table]
