"""Updates, queries and refusals."""

import itertools

import pandas as pd
import pytest

import admg2pymc as ap
from admg2pymc.posterior.inference import TESTED_VARIABLES

DATA = ap.simulate("A -> B", 120, levels={"A": ["lo", "hi", "mid"]}, random_seed=1)


def posterior(data=DATA, **arguments):
    return ap.graph_posterior(data, random_seed=1, **arguments)


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
def test_an_update_equals_the_pooled_analysis(method):
    arguments = {"method": method, "knowledge": ap.Knowledge(beliefs={"A <-> B": 0.6})}
    first = posterior(DATA[:50], **arguments)
    updated = first.update(DATA[50:-1][["B", "A"]].astype(object)).update(DATA[-1:])
    pd.testing.assert_frame_equal(updated.edges(), posterior(**arguments).edges())
    assert (first.n, updated.n) == (50, 120)


def test_the_prior_can_be_updated_and_counts_mix_with_rows():
    counted = DATA[:80].value_counts().reset_index(name="k")
    updated = posterior(None, nodes=["A", "B"]).update(counted, counts="k").update(DATA[80:])
    pd.testing.assert_frame_equal(updated.edges(), posterior().edges())


def test_an_update_may_bring_a_level_that_was_only_declared():
    seen = DATA.A != "mid"
    pd.testing.assert_frame_equal(posterior(DATA[seen]).update(DATA[~seen]).edges(), posterior().edges())


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (DATA[["A"]], "lacks 'B'"),
        (DATA.assign(C=1), "also has 'C'"),
        (DATA.assign(A="top"), "'A' has the level 'top' in the new data, which was not declared"),
        (DATA.assign(B=None), "'B'"),
        (DATA.to_numpy(), "DataFrame"),
    ],
)
def test_a_refused_update_leaves_the_posterior_usable(more, message):
    first = posterior()
    before = first.edges()
    with pytest.raises(ap.InputError, match=message):
        first.update(more)
    pd.testing.assert_frame_equal(first.edges(), before)
    assert first.update(DATA).n == 240


def test_queries_take_every_spelling_and_add_up():
    found = posterior()
    assert found.probability("B <- A") == found.probability(("A", "B")) == found.probability("A -> B")
    assert found.probability("B <-> A") == found.probability(("A", "<->", "B"))
    both = found.probability("A -> B; A <-> B")
    assert both == pytest.approx(found.probability(ap.ADMG.parse("A -> B; A <-> B")))
    assert found.probability(ap.ADMG.parse("A -> B")) == pytest.approx(found.probability("A -> B") - both)


@pytest.mark.parametrize(
    ("query", "message"),
    [("a -> B", "did you mean 'A'"), ("", "name an edge"), (ap.ADMG(nodes=["A"]), "lacks 'B'")],
)
def test_a_bad_query_is_refused(query, message):
    with pytest.raises(ap.InputError, match=message):
        posterior(None, nodes=["A", "B"]).probability(query)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": None}, "nodes="),
        ({"data": None, "nodes": range(41)}, "at most 40 variables"),
        ({"data": None, "nodes": range(5), "method": "enumerate"}, "too many to enumerate"),
        ({"method": "exact"}, "method must be one of"),
        ({"draws": 2.5}, "draws must be a whole number"),
        ({"prior": ap.LatentClass(max_states=10**9)}, "at most 256 states"),
        ({"max_time": 0}, "max_time must be a positive number"),
        ({"target_mcse": 0}, "target_mcse"),
        ({"prior": ap.Canonical()}, "needs prior=LatentClass"),
        ({"prior": ap.LatentClass(states={("A", "C"): 2})}, "not in the data: 'C'"),
        ({"prior": ap.LatentClass(states=300)}, "at most 256 states"),
        ({"knowledge": {"A -> B": 0.5}}, "must be a Knowledge"),
        ({"knowledge": ap.Knowledge(beliefs={"A -> C": 0.5})}, "not in the data: 'C'"),
        ({"clusters": "A"}, "takes the rows to be independent"),
        ({"prior": ap.LatentClass(mechanisms="additive")}, "every mechanism for a table"),
        ({"prior": ap.LatentClass(mechanisms={"B": "additive"})}, "every mechanism for a table"),
        ({"executor": 2}, "executor must be"),
    ],
)
def test_refusals_name_the_fault(arguments, message):
    with pytest.raises(ap.InputError, match=message):
        posterior(**arguments)


def test_a_constant_column_is_pointed_out():
    with pytest.warns(ap.InputWarning, match="constant 'B'"):
        found = posterior(DATA.assign(B=0))
    assert found.probability("A -> B") > 0.25


def test_more_variables_than_have_been_seen_to_converge_are_warned_of():
    names = [f"V{number}" for number in range(TESTED_VARIABLES + 1)]
    data = ap.simulate(ap.ADMG(nodes=names), 30, generator="paper", random_seed=1)
    knowledge = ap.Knowledge(
        tiers=names, forbidden=[(a, "<->", b) for a, b in itertools.combinations(names, 2)]
    )
    with pytest.warns(ap.InputWarning, match=f"more than the {TESTED_VARIABLES}"):
        posterior(data, knowledge=knowledge, target_mcse=0.2, draws=200, tune=100)


def test_the_priors_setting_limits_the_states():
    def confounded(**settings):
        return posterior(prior=ap.LatentClass(**settings)).probability("A <-> B")

    assert confounded(max_states=2) == confounded(states=2) != confounded() == confounded(max_states=4)
    with pytest.raises(TypeError, match="max_states"):
        posterior(max_states=2)


def test_a_result_prints_its_edges_and_keeps_its_seed():
    found = posterior(DATA.rename(columns={"A": "<b>"}))
    assert f"{found.probability(('<b>', 'B')):.3f} ±" in repr(found)
    assert "&lt;b&gt; -&gt; B" in found._repr_html_()
    assert (found.random_seed, found.incomplete) == (1, 0)
