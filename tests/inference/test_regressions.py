"""The density of plans with regressions, against the reference likelihood and PyMC's graph."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import admg2pymc as ap
from admg2pymc.compiler.structure import Structure
from admg2pymc.fitting.alignment import align
from admg2pymc.inference.answers import answer, of_plan
from admg2pymc.inference.beliefs.density import draw_prior
from admg2pymc.inference.likelihood import cell_probabilities
from admg2pymc.inference.pymc.emit import emit
from admg2pymc.inference.pymc.names import LOGLIK, named_parameters
from admg2pymc.inference.regression.density import Density
from admg2pymc.inference.states import plan_graph
from admg2pymc.scoring.inputs import modelled

CASES = {
    "cumulative": ("{age A C} -> B", ap.LatentClass(), None),
    "multinomial": ("{age A B} -> C", ap.LatentClass(), None),
    "two causes": ("A <-> B <-> C; A -> C; age -> B", ap.LatentClass(3), None),
    "graded causes": ("A <-> B <-> C", ap.LatentClass(3, mechanisms={"B": "additive"}), None),
    "a cause with a parent": ("age -> U -> {A B C}; U [latent]; A <-> C", ap.LatentClass(3), None),
    "a cause of a cause": (
        "T -> {A U}; U -> {B C}; T [latent]; U [latent]",
        ap.LatentClass(3, mechanisms="additive"),
        None,
    ),
    "covariates": ("A -> B; B <-> C", ap.LatentClass(3), "age"),
}


def rows(rng, gaps):
    levels = {"A": [0, 1], "B": [1, 2, 3, 7], "C": ["x", "y", "z"]}
    frame = pd.DataFrame({name: rng.permutation(np.resize(each, 40)) for name, each in levels.items()})
    frame = frame.mask((np.arange(40)[:, None] % 10 == [0, 1, 2]) & gaps)
    return frame.assign(age=rng.normal(50, 10, 40), set=np.where(np.arange(40) > 35, "A", ""))


def largest_plan(name, rng, gaps=False):
    text, prior, covariates = CASES[name]
    described = {"missing": "model", "intervened": "set"}
    (graph,), table, _ = modelled([ap.ADMG.parse(text)], rows(rng, gaps), prior, covariates, described, "fit")
    structure = Structure(graph, table, prior)
    return max(map(structure.plan, structure.blocks()), key=lambda plan: plan.table_entries)


def loglik(plan, tables, weights):
    return np.log(cell_probabilities(plan, plan.data, tables, weights)) @ plan.data.counts


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from(list(CASES)), st.booleans(), st.integers(0, 1000))
def test_the_density_is_the_reference_likelihood_and_has_its_gradient(name, gaps, seed):
    rng = np.random.default_rng(seed)
    plan = largest_plan(name, rng, gaps)
    density = Density(plan)
    points, direction = rng.normal(size=(2, density.size, 3))
    height, parameters = density(points, 0.4), density.parameters(points)
    tables = len(plan.mechanisms)
    np.testing.assert_allclose(height.loglik, loglik(plan, parameters[:tables], parameters[tables:]))
    ahead, behind = (density(points + step * direction, 0.4).log_density for step in (1e-6, -1e-6))
    np.testing.assert_allclose((ahead - behind) / 2e-6, (height.gradient * direction).sum(axis=0), atol=1e-4)


@pytest.mark.parametrize("name", list(CASES)[2:])
def test_relabelling_the_states_changes_no_probability(name):
    plan = largest_plan(name, rng := np.random.default_rng(0))
    drawn = draw_prior([plan], 30, rng)
    aligned = dict(drawn)
    align(plan, aligned, 0)
    assert any(not np.allclose(drawn[key], aligned[key]) for key in drawn)
    np.testing.assert_allclose(loglik(plan, *of_plan(plan, aligned)), loglik(plan, *of_plan(plan, drawn)))


def at_draw(model, plan, drawn, name):
    named = {key: values[0] for key, (values, _) in named_parameters(plan, drawn).items()}
    return model[name].eval(
        {each: named[each.name] for each in model.free_RVs}, mode="FAST_COMPILE", on_unused_input="ignore"
    )


@pytest.mark.parametrize("name", CASES)
def test_the_emitted_model_has_the_reference_likelihood(name):
    plan = largest_plan(name, rng := np.random.default_rng(0), gaps=True)
    drawn = draw_prior([plan], 1, rng)
    found = at_draw(emit(plan, CASES[name][1]), plan, drawn, LOGLIK)
    assert found == pytest.approx(loglik(plan, *of_plan(plan, drawn))[0])


@pytest.mark.parametrize(
    ("kind", "query", "covariates"),
    [(ap.Canonical, "P(B(A=1) > B(A=0) | A = 1)", None), (ap.LatentClass, "E(B(A=1)) / E(B | A = 0)", "age")],
)
def test_the_emitted_potential_is_the_beliefs_density_at_the_query(kind, query, covariates):
    prior, rng = kind(states=8, beliefs={query: "Laplace(0, 1)"}), np.random.default_rng(1)
    (graph,), table, _ = modelled(
        [ap.ADMG.parse("A -> B; A <-> B")], rows(rng, False), prior, covariates, {}, "fit"
    )
    (plan,) = plan_graph(graph, table, prior)
    drawn, model = draw_prior([plan], 1, rng), emit(plan, prior)
    value = answer(plan.beliefs[0].question, drawn, 1)[0]
    assert value > 0
    assert at_draw(model, plan, drawn, model.potentials[0].name) == pytest.approx(-value - np.log(2))
