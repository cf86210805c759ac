import math
from collections import defaultdict
from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from scipy import special

import admg2pymc as ap
from admg2pymc.compiler.planner import plan_component
from admg2pymc.data.frames import tabulate
from admg2pymc.discovery.latent_class.best_parents import MAX_POOL
from admg2pymc.discovery.latent_class.mediators import Mediator, follow, mediators
from admg2pymc.discovery.latent_class.orders import Offer, Orders, Workspace
from admg2pymc.discovery.latent_class.parents import ParentChooser
from admg2pymc.discovery.latent_class.variational import Bound, Cause, Model
from admg2pymc.graph.admg import split
from admg2pymc.graph.masks import MaskGraph, bits, mask_of
from admg2pymc.inference import em
from admg2pymc.inference.circuit import lay_out
from admg2pymc.inference.conjugate import Conjugate
from admg2pymc.inference.families import Cells, family_cost
from admg2pymc.knowledge.rules import Rules
from admg2pymc.priors import SEARCH_CONCENTRATIONS
from admg2pymc.runtime import special as elementary

DIAMOND = ap.simulate("A -> {B C}; B -> D; C -> D", 3000, levels=3, random_seed=1)


def bound_and_rules(data):
    table = tabulate(data, None, None, "raise")
    rules = Rules.of(ap.Knowledge().bind(table.variables), np.ones(len(table.variables), bool))
    return Bound(
        Cells.of(table), ap.LatentClass(table_concentration=SEARCH_CONCENTRATIONS), table.variables
    ), rules


@njit
def elementary_values(x):
    return elementary.log(x), elementary.log_gamma(x), elementary.digamma(x), elementary.exp(-x)


@given(st.floats(-8, 12))
def test_the_elementary_functions_agree_with_scipy(power):
    x = 10.0**power
    log, log_gamma, digamma, exp = elementary_values(x)
    assert log == pytest.approx(math.log(x), rel=1e-14, abs=1e-15)
    assert log_gamma == pytest.approx(special.gammaln(x), rel=1e-14, abs=1e-13)
    assert digamma == pytest.approx(special.digamma(x), rel=1e-7, abs=1e-7)
    assert exp == pytest.approx(math.exp(-x), rel=1e-13, abs=1e-43)


@pytest.mark.parametrize("variables", [0, 0b101, 0b1111])
@pytest.mark.parametrize("rows", [3, 3000])
def test_cells_are_grouped_by_their_values(variables, rows):
    cells = bound_and_rules(ap.simulate("A; B; C; D", rows, levels=5, random_seed=1))[0].cells
    values = [tuple(cell) for cell in cells.columns[list(bits(variables))].T]
    numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
    found, count = cells.groups(variables)
    assert (found.tolist(), count) == ([numbers[value] for value in values], len(numbers))


@pytest.mark.parametrize("seed", range(3))
def test_the_order_search_reaches_the_best_of_all_orders_and_families(seed):
    bound, rules = bound_and_rules(DIAMOND)
    rng = np.random.default_rng(seed)
    causes = tuple(
        Cause(members, rng.dirichlet(np.ones(states), len(bound.cells.counts)))
        for members, states in ((0b0111, 2), (0b1100, 3))
    )
    chooser = ParentChooser(bound, rules, Model((0,) * 4, causes), defaultdict(dict))
    locked = [cause.members for cause in causes]

    def least(child, before):
        subsets = (mask_of(some) for size in range(4) for some in combinations(before, size))
        return min(chooser.cost(child, chooser.current(child) | parents) for parents in subsets)

    offers = {child: chooser.offer(child, rules.everything, locked) for child in range(4)}
    orders = Orders(Workspace(bound), causes, offers, {})
    found = min(orders.descend(order, rules.everything) for order in permutations(range(4)))
    best = min(
        sum(least(v, order[:place]) for place, v in enumerate(order)) for order in permutations(range(4))
    )
    assert found.cost == pytest.approx(best, abs=1e-6)
    assert found.cost == pytest.approx(sum(chooser.cost(*each) for each in found.families.items()), abs=1e-6)


def test_no_cycle_passes_through_a_variable_outside_the_order():
    bound, _ = bound_and_rules(DIAMOND)
    offers = {0: Offer({1: 0.0}, 0), 3: Offer({1: 0.0}, 0)}
    found = Orders(Workspace(bound), (), offers, {1: 0b0001}).descend([3, 0], 0b1001)
    assert (found.order, found.families) == ([0, 3], {0: 0, 3: 0b0010})


def test_a_hub_with_more_neighbours_than_a_pool_holds_keeps_them_all():
    rng = np.random.default_rng(1)
    hub = rng.integers(2, size=400)
    spokes = {f"S{number}": hub ^ (rng.random(400) < 0.2) for number in range(MAX_POOL + 3)}
    bound, rules = bound_and_rules(pd.DataFrame(spokes | {"hub": hub}))
    last = len(spokes)
    chooser = ParentChooser(bound, rules, Model((1 << last,) * last + (0,), ()), defaultdict(dict))
    offers = {child: chooser.offer(child, rules.everything, []) for child in range(last + 1)}
    found = Orders(Workspace(bound), (), offers, {}).descend([last, *range(last)], 0)
    assert max(len(offer.charges) for offer in offers.values()) == MAX_POOL
    assert all(found.families[spoke] >> last & 1 for spoke in range(last))


@pytest.mark.parametrize("hidden", [True, False])
def test_a_mediator_promises_a_gain_only_where_there_is_one(hidden):
    rng = np.random.default_rng(1)

    def noisy(values):
        return np.where(rng.random(5000) < 0.3, rng.integers(3, size=5000), values)

    a, b = rng.integers(3, size=(2, 5000))
    middle = noisy(np.maximum(a, b))
    proxy = noisy(middle) if hidden else middle
    bound, rules = bound_and_rules(pd.DataFrame({"A": a, "B": b, "C": proxy, "D": noisy(middle)}))
    mediator = Mediator(0b0011, 2, 3, (0b0011, 0b0100))
    assert mediator in mediators(MaskGraph((0, 0, 0b0011, 0b0100), ()), rules)
    gain = follow(mediator, bound, rules, 1).gain
    assert gain > 100 if hidden else gain < 3


def test_the_compiled_family_has_the_closed_form_of_its_plan():
    table = tabulate(DIAMOND)
    plan = plan_component(split(ap.ADMG.parse("{B C} -> D"))[-1], table, ap.LatentClass())
    assert -family_cost(Cells.of(table), 3, 0b0110, [0.5]) == pytest.approx(
        Conjugate.of_plan(plan).log_evidence()
    )


def test_structural_em_reaches_the_circuits_variational_bound():
    graph, rng = ap.ADMG([], [tuple("ABCD")]), np.random.default_rng(1)
    table = tabulate(ap.simulate(graph, 2000, levels=3, prior=ap.LatentClass(2, 5), random_seed=1))
    bound = Bound(Cells.of(table), ap.LatentClass(), table.variables)
    model = bound.fit(Model((0,) * 4, (Cause(0b1111, rng.dirichlet([1, 1], len(table.counts))),)), 1e-6)
    circuit = lay_out(plan_component(*split(graph), table, ap.LatentClass(2)))
    best = em.maximise(circuit, em.Schedule(em.VARIATIONAL, 4, 1e-6, 500), rng)
    assert -bound.cost(model, 0b1111) == pytest.approx(best.height + math.log(2), abs=0.01)
