"""Additive mechanisms in the search, and the test that an arrow must pass to be shared."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import admg2pymc as ap
from admg2pymc.compiler.additive import COEFFICIENT_SCALE, additive_chances, is_cumulative, predictors
from admg2pymc.data.frames import tabulate
from admg2pymc.data.order import Graded
from admg2pymc.discovery.latent_class import allowance
from admg2pymc.discovery.latent_class.completions import Imputation
from admg2pymc.discovery.latent_class.forms import Forms, fitted_table
from admg2pymc.discovery.latent_class.model import Cause, HiddenDag
from admg2pymc.discovery.latent_class.parents import ParentChooser
from admg2pymc.discovery.latent_class.proposals import Proposal, near_additions
from admg2pymc.discovery.latent_class.seen import SeenEvidence
from admg2pymc.discovery.latent_class.structure_prior import StructurePrior
from admg2pymc.discovery.latent_class.variational import Bound
from admg2pymc.errors import ConvergenceWarning
from admg2pymc.inference.families import Cells
from admg2pymc.knowledge.rules import Rules
from examples.benchmarks.discovery_networks import accuracy
from examples.benchmarks.random_networks import additive_network, questionnaire

LATENT = {"prior": ap.LatentClass(), "random_seed": 1}


def bound_of(table, mechanisms=None, cells=None):
    prior = ap.LatentClass(mechanisms=mechanisms)
    return Bound(cells or Cells.of(table), prior, Forms(table, prior))


def dag(*parents):
    return HiddenDag(len(parents), dict(enumerate(parents)), {})


def summed(n=2000, seed=1, levels=3):
    """A and B raise C, which raises D."""
    rng = np.random.default_rng(seed)

    def cut(values):
        noisy = values + rng.normal(size=n)
        return np.digitize(noisy, np.quantile(noisy, np.arange(1, levels) / levels))

    a, b = cut(0), cut(0)
    return pd.DataFrame({"A": a, "B": b, "C": (c := cut((a + b) * 2 / levels)), "D": cut(c * 2 / levels)})


@pytest.mark.parametrize(("levels", "texts"), [(2, ""), (4, ""), (3, "A"), (3, "C"), (3, "AC")])
def test_an_additive_familys_evidence_is_that_of_importance_sampling(levels, texts):
    data = summed(400, levels=levels).drop(columns="D")
    table = tabulate(data.assign(**{name: data[name].map(dict(enumerate("xyz"))) for name in texts}))
    rows = np.hstack([predictors(table.levels[name])[table.column(name)] for name in "AB"])
    cumulative, cuts = is_cumulative(table.levels["C"]), levels - 1

    def log_joint(theta):
        if cumulative and (np.diff(theta[:cuts]) <= 0).any():
            return -1e9
        chances = additive_chances(rows @ theta[cuts:].reshape(rows.shape[1], -1), theta[:cuts], cumulative)
        likelihood = table.counts @ np.log(chances[np.arange(len(rows)), table.column("C")])
        prior = -((theta / COEFFICIENT_SCALE) ** 2).sum() / 2 - len(theta) * math.log(
            COEFFICIENT_SCALE * math.tau**0.5
        )
        return likelihood + prior + cumulative * math.lgamma(levels)

    start = np.r_[np.linspace(-1, 1, cuts), np.zeros(rows.shape[1] * (1 if cumulative else cuts))]
    mode = optimize.minimize(lambda theta: -log_joint(theta), start)
    hessian = optimize.approx_fprime(mode.x, lambda x: -optimize.approx_fprime(x, log_joint, 1e-4), 1e-4)
    proposal = stats.multivariate_t(mode.x, np.linalg.inv((hessian + hessian.T) / 2), df=8, seed=1)
    draws = proposal.rvs(3000)
    evidence = special.logsumexp([*map(log_joint, draws)] - proposal.logpdf(draws), b=1 / len(draws))
    assert -bound_of(table, "additive").family_cost(dag(0, 0, 0), 2, 0b11) == pytest.approx(evidence, abs=0.2)


@settings(max_examples=20)
@given(st.integers(0, 99), st.integers(2, 4), st.sampled_from([30, 1000]))
def test_a_family_costs_the_same_however_it_is_counted_and_is_a_table_or_additive_with_equal_chance(
    seed, levels, n
):
    table = tabulate(summed(n, seed, levels))
    bound, model = bound_of(table), dag(0, 0, 0, 0)
    cost = bound.family_cost(model, 2, 0b1011)
    either = [-bound_of(table, kind).family_cost(model, 2, 0b1011) for kind in ("table", "additive")]
    assert cost == pytest.approx(-special.logsumexp(either, b=0.5), abs=1e-3)
    assert bound_of(table).costs_with(model, 2, 0b1010, [0]) == pytest.approx([cost])
    copies = {
        node: Cause(np.eye(levels)[table.column(name)], bound.cells.counts)
        for node, name in enumerate("ABC", 4)
    }
    copied = HiddenDag(4, dict.fromkeys(range(7), 0), copies)
    for child, family, traits in ((2, 0b111000, "AB"), (6, 0b011010, "A")):
        graded = replace(table, levels=table.levels | dict.fromkeys(traits, Graded(range(levels))))
        as_seen = bound_of(graded).family_cost(model, 2, 0b1011)
        assert bound.family_cost(copied, child, family) == pytest.approx(as_seen)
    counts = np.zeros((levels,) * 4)
    np.add.at(counts, tuple(table.column(name) for name in "DBAC"), table.counts)
    a, b, c, d = bound.forms.scales
    assert fitted_table(counts.reshape(-1, levels), c, [a, b, d], 0.5, np.array([0.5]))[0] == pytest.approx(
        cost
    )


def test_the_result_says_which_families_are_additive_and_keeps_that_when_saved(tmp_path):
    data = summed()
    rng = np.random.default_rng(1)
    data["E"] = np.where(
        rng.random(len(data)) < 0.5, 1 * (data["A"] == 1) + (data["D"] == 1), rng.integers(3, size=len(data))
    )
    found = ap.discover(data, **LATENT)
    assert found.graph == ap.ADMG.parse("{A B} -> C -> D; {A D} -> E")
    assert found.prior.mechanisms == {"C": "additive", "D": "additive"}
    ap.save(found, tmp_path / "found.json")
    assert ap.load(tmp_path / "found.json").prior == found.prior
    tables = ap.discover(data, prior=ap.LatentClass(mechanisms="table"), random_seed=1)
    assert tables.prior.mechanisms == "table" and tables.objective > found.objective + 10


def test_shared_arrows_of_additive_networks_are_right():
    rows = pd.DataFrame(
        accuracy("discover", additive_network(seed, 2000, 3, False, 0, 16), 1) for seed in range(8)
    )
    assert rows["arrows"].sum() > 15 and rows["right"].sum() >= 0.92 * rows["arrows"].sum()


@pytest.mark.parametrize("seed", range(3))
def test_a_search_that_must_reverse_a_shared_arrow_ends_three_nats_worse(seed):
    data = additive_network(seed, 3000, 3, False, most_variables=8).data
    found = ap.discover(data, knowledge=ap.Knowledge(forbidden="* <-> *"), **LATENT)
    shared = found.edges().query("shared")
    assert len(shared)
    for source, target in zip(shared["source"], shared["target"], strict=True):
        knowledge = ap.Knowledge(forbidden="* <-> *", required=f"{target} -> {source}")
        assert ap.discover(data, knowledge=knowledge, **LATENT).objective > found.objective + 3


@pytest.mark.parametrize("prior", [ap.Canonical(), ap.LatentClass()], ids=["canonical", "latent"])
def test_no_arrow_is_shared_after_a_stop(prior):
    with pytest.warns(ConvergenceWarning):
        found = ap.discover(summed(levels=2), start="{A B} -> C -> D", prior=prior, max_time=1e-9)
    assert len(found.edges()) == 3
    assert not found.edges()["shared"].any() and not found.edges("member")["shared"].any()


def test_filled_in_values_are_no_evidence():
    """Only the rows that have B speak of A -> B, and the completed ones say several times as much."""
    data = summed(4000, levels=2)[["A", "C"]].set_axis(["A", "B"], axis="columns")
    data["B"] = data["B"].mask(np.arange(len(data)) >= 1200)
    table, joined, apart = tabulate(data, missing="model"), dag(0, 1), dag(0, 0)
    imputation = Imputation(table, np.random.default_rng(1))
    bound = bound_of(table, cells=imputation.cells())
    for _ in range(3):
        bound = bound.on(imputation.redrawn(joined, bound)[1])
    seen = bound_of(tabulate(data.dropna()))
    exact, completed = (each.cost(apart, -1) - each.cost(joined, -1) for each in (seen, bound))
    margin = SeenEvidence(joined, imputation.completions(joined, bound)).margin(apart, -exact)
    assert completed > 2 * exact > 40
    assert margin == pytest.approx(0, abs=3)


@pytest.mark.parametrize(("seed", "n", "traits"), [(3, 1500, 2), (12, 2500, 3), (13, 2500, 4)])
def test_the_scales_of_a_questionnaire_are_found_whole_and_no_arrow_among_items_is_shared(seed, n, traits):
    found = accuracy("discover", questionnaire(seed, n, traits), 1)
    assert (found["whole"], found["causes"], found["arrows"]) == (traits, traits, 0)


def test_a_family_far_too_large_for_a_table_has_its_parents_and_no_others():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.integers(5, size=(1500, 10)), columns=list("ABCDEFGHIJ"))
    total = data[list("ABCDE")] @ [0.5, -0.4, 0.3, 0.3, -0.2] + rng.normal(size=1500)
    found = ap.discover(data.assign(Y=pd.qcut(total, 5, labels=False)), **LATENT)
    assert found.graph == ap.ADMG.parse("{A B C D E} -> Y; F; G; H; I; J")


def test_arrows_among_families_that_the_search_could_not_afford_are_not_shared(monkeypatch):
    assert ap.discover(summed(), **LATENT).edges()["shared"].any()
    monkeypatch.setattr(allowance, "_FREE_POINTS", 0)
    monkeypatch.setattr(allowance, "_POINTS_PER_VARIABLE", 0)
    with pytest.warns(ConvergenceWarning, match="not tried.*mechanisms='table'"):
        found = ap.discover(summed(), **LATENT)
    assert found.graph == ap.ADMG.parse("{A B} -> C -> D") and found.complete and not found.converged
    assert not found.edges()["shared"].any()


def test_a_variables_children_do_not_crowd_out_a_weak_parent():
    rng = np.random.default_rng(1)
    a = rng.integers(2, size=3000)
    b = rng.random(3000) < 0.42 + 0.16 * a
    table = tabulate(pd.DataFrame({"A": a, "B": b} | {name: b ^ (rng.random(3000) < 0.1) for name in "CDE"}))
    structures = StructurePrior(Rules.of(ap.Knowledge(randomized=["A"]).bind(table.variables)))
    model = dag(0, 0, 0b10, 0b10, 0b10)
    proposed = near_additions(ParentChooser(bound_of(table), structures, model))
    assert Proposal.of(model, {1: 0b1}) in proposed


@pytest.mark.parametrize("states", [2, 3])
def test_a_cause_of_even_shares_is_given_no_parent_that_it_lacks(states):
    for seed in range(101, 106):
        rng = np.random.default_rng(seed)
        hidden, noise = rng.integers(states, size=3000), rng.integers(states, size=(5, 3000))
        members = {name: np.where(rng.random(3000) < 0.7, hidden, noise[i]) for i, name in enumerate("ABCD")}
        graph = ap.discover(pd.DataFrame({**members, "P": noise[4] > 0}), **LATENT).graph
        assert graph == ap.ADMG.parse("U [latent]; U -> {A B C D}; P")


def test_the_picture_has_a_causes_parents_and_marks_the_arrows_that_are_not_shared():
    from matplotlib.figure import Figure
    from matplotlib.patches import Polygon

    def hollow_heads(drawn):
        ax = ap.plots.graph(drawn, ax=Figure().add_subplot())
        heads = [head.get_facecolor()[:3] == (1, 1, 1) for head in ax.patches if isinstance(head, Polygon)]
        return sorted(heads), {text.get_text() for text in ax.texts}

    found = ap.discover(summed(), **LATENT)
    assert hollow_heads(found) == ([False, True, True], {*"ABCD", "hollow head: not shared"})
    assert "hollow head" in found._repr_html_()
    assert hollow_heads("U [latent]; {P Q} -> U -> {A B C}") == ([False] * 5, set("PQUABC"))
