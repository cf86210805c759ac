import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import xlogy

import admg2pymc as ap
from admg2pymc.compiler.assumptions import restrictions_of
from admg2pymc.compiler.planner import plan_component
from admg2pymc.data.frames import tabulate
from admg2pymc.graph.admg import split
from admg2pymc.inference import response_types
from admg2pymc.inference.mixtures import fit_one_cause
from admg2pymc.inference.response_types import Types
from examples.published import CORONARY, INSTRUMENT


def confounded_plan(text, data, assume=(), counts=None):
    graph, table = ap.ADMG.parse(text), tabulate(data, None, counts)
    component = next(component for component in split(graph) if component.causes)
    return plan_component(component, table, ap.Canonical(), restrictions_of(assume, graph, table.levels))


@settings(max_examples=20)
@given(st.integers(0, 999), st.sampled_from([(), ["X(Z=1) >= X(Z=0)", "Y(X=2) <= Y(X=0), Y(X=1) >= 1"]]))
def test_elimination_finds_the_best_of_all_types(seed, assume):
    plan = confounded_plan(INSTRUMENT, ap.simulate(INSTRUMENT, 300, levels=3, random_seed=seed), assume)
    types = Types.of(plan, plan.data)
    prices = np.random.default_rng(seed).normal(size=len(plan.data.counts))
    worth, found = response_types._Elimination(types).best(prices, 5)
    assert prices @ types.holds(found)[:, 0] == pytest.approx((prices @ types.listed[1]).max())
    assert len(set(map(tuple, found)) & set(map(tuple, types.listed[0]))) == len(found)
    assert worth == pytest.approx(types.best(prices)[0])


def misfit(plan):
    fit, counts, strata = (
        fit_one_cause(plan),
        plan.data.counts,
        plan.data.groups(set(plan.levels) - set(plan.members)),
    )
    assert fit.gap < 1e-3
    return xlogy(counts, counts / np.bincount(strata, counts)[strata]).sum() - fit.loglik


def test_the_coronary_table_misfits_by_its_known_value():
    z, x, y = (name for name in CORONARY if name != "count")
    plan = confounded_plan(f'"{z}" -> "{x}" -> "{y}"; "{x}" <-> "{y}"', CORONARY, counts="count")
    assert misfit(plan) == pytest.approx(82.64, abs=0.01)


@pytest.mark.parametrize(("levels", "covariates"), list(itertools.product([2, 4], ["", "; {A B} -> {X Y}"])))
def test_a_table_inside_the_model_is_fitted_exactly(levels, covariates):
    graph, prior = INSTRUMENT + covariates, ap.LatentClass(table_concentration=20)
    data = ap.simulate(graph, 50_000, levels=dict.fromkeys("ZXY", levels), prior=prior, random_seed=1)
    assert misfit(confounded_plan(graph, data)) == pytest.approx(0, abs=1e-3)
