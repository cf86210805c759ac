import math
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
from admg2pymc.discovery.latent_class.forms import Forms
from admg2pymc.discovery.latent_class.model import Cause, HiddenDag
from admg2pymc.discovery.latent_class.orders import Offer, Orders, Workspace
from admg2pymc.discovery.latent_class.parents import ParentChooser
from admg2pymc.discovery.latent_class.structure_prior import StructurePrior
from admg2pymc.discovery.latent_class.variational import Bound
from admg2pymc.graph.admg import split
from admg2pymc.graph.masks import bits, mask_of
from admg2pymc.inference import em
from admg2pymc.inference.circuit import lay_out
from admg2pymc.inference.conjugate import Conjugate
from admg2pymc.inference.families import Cells, family_cost
from admg2pymc.knowledge.rules import Rules
from admg2pymc.priors import SEARCH_CONCENTRATIONS
from admg2pymc.runtime import special as elementary

DIAMOND = ap.simulate("A -> {B C}; B -> D; C -> D", 3000, levels=3, random_seed=1)


def bound_of(table, mechanisms="table", **settings):
    prior = ap.LatentClass(mechanisms=mechanisms, **settings)
    return Bound(Cells.of(table), prior, Forms(table, prior))


def bound_and_structures(data, mechanisms=None):
    table = tabulate(data)
    bound = bound_of(table, table_concentration=SEARCH_CONCENTRATIONS, mechanisms=mechanisms)
    return bound, StructurePrior(Rules.of(ap.Knowledge().bind(table.variables)))


def model_of(bound, parents, states=(), seed=1):
    """With random posteriors for the nodes past the observed ones."""
    rng, width, counts = np.random.default_rng(seed), len(bound.forms.nodes), bound.cells.counts
    causes = [Cause(rng.dirichlet(np.ones(each), len(counts)), counts) for each in states]
    return HiddenDag(width, dict(enumerate(parents)), dict(enumerate(causes, width)))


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
    cells = bound_and_structures(ap.simulate("A; B; C; D", rows, levels=5, random_seed=1))[0].cells
    values = [tuple(cell) for cell in cells.columns[list(bits(variables))].T]
    numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
    found, count = cells.groups(variables)
    assert (found.tolist(), count) == ([numbers[value] for value in values], len(numbers))


@pytest.mark.parametrize("seed", range(3))
def test_the_order_search_reaches_the_best_of_all_orders_and_families(seed):
    bound, structures = bound_and_structures(DIAMOND)
    model = model_of(bound, [0b10000] * 3 + [0, 0], [3], seed)
    model = bound.fit(model, model.hidden, 1.0, 20)
    chooser = ParentChooser(bound, structures, model)

    def least(child, before):
        subsets = (mask_of(some) for size in range(5) for some in combinations(before, size))
        return min(chooser.cost(child, parents) for parents in subsets)

    orders = Orders(Workspace(bound, 512), model, chooser.offers(dict.fromkeys(range(5), 0b11111)), {})
    found = min(orders.descend(order, 0b11111) for order in permutations(range(5)))
    best = min(
        sum(least(v, order[:place]) for place, v in enumerate(order)) for order in permutations(range(5))
    )
    assert found.cost == pytest.approx(best, abs=1e-6)
    assert found.cost == pytest.approx(sum(chooser.cost(*each) for each in found.families.items()), abs=1e-6)


def test_no_cycle_passes_through_a_variable_outside_the_order():
    bound, _ = bound_and_structures(DIAMOND)
    offers = {0: Offer({1: 0.0}, 0, 0), 3: Offer({1: 0.0}, 0, 0)}
    found = Orders(Workspace(bound, 512), model_of(bound, [0] * 4), offers, {1: 0b0001}).descend(
        [3, 0], 0b1001
    )
    assert (found.order, found.families) == ([0, 3], {0: 0, 3: 0b0010})


def test_a_hub_with_more_neighbours_than_a_pool_holds_keeps_them_all():
    rng = np.random.default_rng(1)
    hub = rng.integers(2, size=400)
    spokes = {f"S{number}": hub ^ (rng.random(400) < 0.2) for number in range(MAX_POOL + 3)}
    bound, structures = bound_and_structures(pd.DataFrame(spokes | {"hub": hub}))
    last = len(spokes)
    model = model_of(bound, [1 << last] * last + [0])
    offers = ParentChooser(bound, structures, model).offers(dict.fromkeys(range(last + 1), model.observed))
    found = Orders(Workspace(bound, 512), model, offers, {}).descend([last, *range(last)], 0)
    assert max(len(offer.charges) for offer in offers.values()) == MAX_POOL
    assert all(found.families[spoke] >> last & 1 for spoke in range(last))


def test_a_cause_that_copies_a_variable_has_that_variables_costs_as_child_and_as_parent():
    bound, _ = bound_and_structures(DIAMOND)
    copy = Cause(np.eye(3)[bound.cells.column(3)], bound.cells.counts)
    model = HiddenDag(4, dict.fromkeys(range(5), 0), {4: copy})
    as_cause = bound.family_cost(model, 4, 0b0110) + np.log(5 / 4)  # it has four of the five concentrations
    assert as_cause == pytest.approx(bound.family_cost(model, 3, 0b0110))
    assert bound.family_cost(model, 1, 0b10001) == pytest.approx(bound.family_cost(model, 1, 0b1001))


@pytest.mark.parametrize("states", range(2, 10))
@pytest.mark.parametrize("parents", [0, 0b0010, 0b0111])
def test_a_family_with_a_hidden_parent_costs_what_its_expected_counts_do(states, parents):
    cells = Cells.of(tabulate(DIAMOND))
    bound = bound_of(tabulate(DIAMOND))
    shares = np.random.default_rng(1).dirichlet(np.ones(states), len(cells.counts))
    model = HiddenDag(4, dict.fromkeys(range(5), 0), {4: Cause(shares, cells.counts)})
    rows, count = cells.groups(parents)
    expected = np.zeros((count, 3, states))
    np.add.at(expected, (rows, cells.column(3)), shares * cells.counts[:, None])
    log_evidence = (special.gammaln(expected + 0.5) - special.gammaln(0.5)).sum()
    log_evidence -= (special.gammaln(expected.sum(axis=1) + 1.5) - special.gammaln(1.5)).sum()
    assert bound.family_cost(model, 3, 0b10000 | parents) == pytest.approx(-log_evidence)


def test_the_compiled_family_has_the_closed_form_of_its_plan():
    table = tabulate(DIAMOND)
    plan = plan_component(split(ap.ADMG.parse("{B C} -> D"))[-1], table, ap.LatentClass())
    assert -family_cost(Cells.of(table), 3, 0b0110, [0.5]) == pytest.approx(
        Conjugate.of_plan(plan).log_evidence()
    )


@pytest.mark.parametrize("states", [2, 4, 5])
def test_structural_em_reaches_the_circuits_variational_bound(states):
    graph, rng = ap.ADMG([], [tuple("ABCD")]), np.random.default_rng(1)
    table = tabulate(ap.simulate(graph, 2000, levels=3, prior=ap.LatentClass(2, 5), random_seed=1))
    bound = bound_of(table)
    model = bound.fit(model_of(bound, [0b10000] * 4 + [0], [states]), 0b10000, 1e-6, 500)
    circuit = lay_out(plan_component(*split(graph), table, ap.LatentClass(states)))
    best = em.maximise(circuit, em.Schedule(em.VARIATIONAL, 4, 1e-6, 500), rng)
    relabellings = math.perm(states, 2)  # the data fills two states
    assert -bound.cost(model, 0b11111) == pytest.approx(best.height + math.log(relabellings), abs=0.01)
