"""The search for modes that small steps do not reach."""

import numpy as np
import pandas as pd
import pytest

import admg2pymc as ap
from admg2pymc.data.frames import tabulate
from admg2pymc.discovery.searches import new_search
from admg2pymc.errors import SizeError
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.knowledge.rules import Rules
from admg2pymc.posterior.evidences import SECOND, Estimator
from admg2pymc.posterior.mcmc import rounds, search, starts, tuning
from admg2pymc.posterior.mcmc.modes import ModeSearch, exchanges, second_causes
from admg2pymc.posterior.mcmc.neighbours import _neighbours, overlooked
from admg2pymc.posterior.mcmc.replicate import Replicate
from admg2pymc.posterior.options import Options
from admg2pymc.posterior.sample import collect
from admg2pymc.posterior.target import GraphTarget, confounded_parts
from examples.benchmarks.posterior import problem
from examples.studies.posterior_college import COLLEGE_PLANS, MODES, knowledge_of

THREE, FOUR = "U [latent]; U -> {A B C}", "U [latent]; U -> {A B C D}"
CHAIN = ap.simulate("A -> B -> C -> D", 100, random_seed=1)
NARROW = ap.LatentClass(max_states=4, table_concentration=0.5)


def exchanged(text, jumps=exchanges, **knowledge):
    graph = ap.ADMG.parse(text)
    rules = Rules.of(ap.Knowledge(**knowledge).bind(graph.nodes))
    return {other.named(graph.nodes) for other in jumps(MaskGraph.of(graph), rules)}


def only(graph, target):
    return collect([graph], np.ones(1), np.zeros((2, 6), int), target.estimates, target.inflation)


def overlooked_mass(*arguments):
    return overlooked(*arguments)[0]


def test_a_member_leaves_a_cause_as_a_parent_or_a_child_and_comes_back():
    for edges in ("D -> {A B C}", "{A B C} -> D"):
        assert ap.ADMG.parse(f"{THREE}; {edges}") in exchanged(FOUR)
        assert ap.ADMG.parse(FOUR) in exchanged(f"{THREE}; {edges}")


def test_a_member_that_leaves_keeps_to_the_knowledge_and_makes_no_cycle():
    assert ap.ADMG.parse(f"{THREE}; A -> D -> {{B C}}") in exchanged(FOUR, forbidden=["D -> A"])
    assert ap.ADMG.parse(f"{THREE}; A -> E -> D -> {{B C}}; A -> D") in exchanged(f"{FOUR}; A -> E -> D")


def test_a_second_cause_takes_the_place_of_one_members_edges_unless_they_are_required():
    drawn, second = f"{FOUR}; A -> B -> C; A -> E -> B", "V [latent]; V -> {A B C E}"
    assert exchanged(drawn, second_causes) == {
        ap.ADMG.parse(f"{FOUR}; {second}; A -> E"),
        ap.ADMG.parse(f"{FOUR}; V [latent]; V -> {{A B E}}; E -> B -> C"),
    }
    assert ap.ADMG.parse(f"{FOUR}; {second}; A -> E; B -> C") in exchanged(
        drawn, second_causes, required=["B -> C"]
    )


def test_the_chains_are_taken_to_a_second_cause_that_their_draws_lack():
    """Two binary causes make the data, and each may have two states."""
    rng = np.random.default_rng(1)
    first, second = rng.integers(2, size=(2, 600))
    columns = {"A": first, "B": first + 2 * second, "C": first + 2 * second, "D": second}
    noisy = {
        name: np.where(rng.random(600) < 0.3, rng.permutation(column), column)
        for name, column in columns.items()
    }
    table = tabulate(pd.DataFrame(noisy))
    target = GraphTarget(
        ap.Knowledge().bind(table.variables), Estimator(table, ap.LatentClass(max_states=2), 1)
    )
    drawn = MaskGraph.of(ap.ADMG.parse(f"{THREE}; B -> {{C D}}"))
    target.estimate_all(confounded_parts([drawn]), True, None, "")
    chains = Replicate(target, Options("mcmc", 100, 0, 2, 0.025, 1), 2, 1, None)
    for chain in chains.chains:
        chain.place(drawn)
    assert tuning.visit_overlooked(chains, *only(drawn, target)) == 1
    assert all({0b0111, 0b1110} <= set(state.causes) for state in chains.states)


def test_a_search_that_never_levels_off_fails_the_checks(monkeypatch):
    monkeypatch.setattr(search, "CLEAR_RISE", -1.0)
    data = ap.simulate("A -> B", 3000, random_seed=1)
    with pytest.warns(ap.ConvergenceWarning, match="still finding better modes"):
        assert not ap.graph_posterior(data, method="mcmc", draws=20, tune=10, random_seed=1).converged


@pytest.mark.slow
@pytest.mark.parametrize("origin", MODES, ids=["three members", "four members"])
def test_each_mode_of_college_plans_leads_to_the_other(origin):
    table = tabulate(COLLEGE_PLANS, None, "count")
    constraints = knowledge_of(table.variables).bind(table.variables)
    target = GraphTarget(constraints, Estimator(table, ap.LatentClass(), 2))
    climber = ModeSearch(target, None)
    climber.explore([MaskGraph.of(origin)], 10 * SECOND)
    found = [graph.named(table.variables) for graph in climber.modes]
    for mode in MODES:
        assert any(max(mode.confounded, key=len) in graph.confounded for graph in found)


def test_a_probable_neighbour_that_the_draws_lack_is_found():
    """The cause does the work of the edge B -> C, which the surrogate cannot foresee."""
    table = tabulate(problem("8x3x1000")[0][["V00", "V03", "V04", "V05"]].set_axis(list("ABDC"), axis=1))
    target = GraphTarget(ap.Knowledge().bind(table.variables), Estimator(table, ap.LatentClass(), 1))
    lean, full = (
        MaskGraph.of(ap.ADMG.parse(f"A -> {{B C D}}; D -> C; B <-> C{e}")) for e in ("", "; B -> C")
    )
    target.estimate_all(confounded_parts([full]), True, None, "")
    assert overlooked_mass(*only(full, target), target, None) == 1
    assert target.log_posterior(lean, target.log_evidence) > target.log_posterior(full, target.log_evidence)


@pytest.mark.parametrize(
    ("drawn", "truth"),
    [("A <-> B <-> C", "A <-> C <-> B"), ("A <-> B <-> C", "A <-> B <-> C; A -> C")],
    ids=["moved", "added"],
)
def test_with_many_rows_a_link_that_is_moved_or_added_inside_a_component_is_tried(drawn, truth):
    drawn, truth = map(ap.ADMG.parse, (drawn, truth))
    for n, tried in ((2000, False), (2001, True)):
        table = tabulate(ap.simulate(truth, n, random_seed=1))
        target = GraphTarget(
            ap.Knowledge().bind(table.variables), Estimator(table, ap.LatentClass(max_states=2), 1)
        )
        target.estimate_all(MaskGraph.of(drawn).parts(), True, None, "")
        overlooked_mass(*only(MaskGraph.of(drawn), target), target, None)
        assert (MaskGraph.of(truth).parts()[0] in target.estimates) == tried


def test_the_overlooked_probability_is_the_exact_odds_of_the_best_neighbour():
    table = tabulate(ap.simulate("A -> B", 200, random_seed=1))
    target = GraphTarget(ap.Knowledge().bind(table.variables), Estimator(table, ap.LatentClass(), 1))
    drawn, retyped = (MaskGraph.of(ap.ADMG.parse(text)) for text in ("A -> B", "A <-> B"))
    sample, held = only(drawn, target)
    mass = overlooked_mass(sample, held, target, None)
    heights = [target.log_posterior(graph, target.log_evidence) for graph in (retyped, drawn)]
    assert 0.01 < mass < 1
    assert mass == pytest.approx(np.exp(heights[0] - heights[1]))
    assert overlooked_mass(sample, retyped.parts(), target, None) == 0


def test_a_neighbour_is_weighed_by_the_draws_that_have_all_that_it_changes():
    """Each of the chain's arrows is in over half of the draws, and both are in a tenth."""
    table = tabulate(ap.simulate("C -> A -> B", 2000, random_seed=1))
    target = GraphTarget(ap.Knowledge().bind(table.variables), Estimator(table, ap.LatentClass(), 1))
    texts = "C -> A; A <-> B", "C -> A -> B", "C -> A; B", "A -> B; C"
    retyped, *graphs = (MaskGraph.of(ap.ADMG.parse(text)) for text in texts)
    trace = np.repeat([0, 1, 2], [10, 45, 45]).reshape(2, -1)
    sample, _ = collect(graphs, np.array([0.1, 0.45, 0.45]), trace, {}, target.inflation)
    height = target.log_posterior(graphs[0], target.log_evidence)
    assert _neighbours(sample, set(), target)[retyped] + height == pytest.approx(np.log(0.1))


def test_draws_that_lack_a_probable_neighbour_fail_the_checks(monkeypatch):
    monkeypatch.setattr(tuning, "visit_overlooked", lambda *_: 0.06)
    monkeypatch.setattr(rounds, "tune", lambda *_: None)
    monkeypatch.setattr(rounds, "_EFFORTS", (1,))
    data = ap.simulate("A -> B", 100, random_seed=1)
    with pytest.warns(ap.ConvergenceWarning, match="one step from their draws"):
        assert not ap.graph_posterior(data, method="mcmc", random_seed=1).converged


def starts_of(data, prior):
    table = tabulate(data)
    return starts.find_starts(
        GraphTarget(ap.Knowledge().bind(table.variables), Estimator(table, prior, 1)), 1
    )


@pytest.mark.parametrize(("given", "searches"), [(ap.LatentClass(), 2), (NARROW, 1)])
def test_the_chains_start_from_the_best_graph_under_each_distinct_prior(given, searches, monkeypatch):
    def noted(table, prior, *others, **keywords):
        priors.append(prior)
        return new_search(table, prior, *others, **keywords)

    priors = []
    monkeypatch.setattr(starts, "new_search", noted)
    assert starts_of(CHAIN, given)
    assert priors == [NARROW, given][:searches]


def test_a_search_that_is_too_large_leaves_the_start_that_the_other_found(monkeypatch):
    def narrow_only(table, prior, *others, **keywords):
        if prior != NARROW:
            raise SizeError("too large")
        return new_search(table, prior, *others, **keywords)

    monkeypatch.setattr(starts, "new_search", narrow_only)
    assert len(starts_of(CHAIN, ap.LatentClass())) == 1


@pytest.mark.filterwarnings("error")
def test_the_search_for_starts_is_silent_on_constant_copied_and_unique_columns():
    (start, *_) = starts_of(CHAIN.assign(E=0, F=CHAIN.A, G=pd.Categorical(range(100))), NARROW)
    assert start.skeleton()[5] & 1
