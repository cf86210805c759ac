"""The whole result, as a user meets it."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta

import admg2pymc as ap
from admg2pymc.cli import main
from admg2pymc.runtime.arviz_compat import ess
from tests.effects.tables import AVERAGE, INSTRUMENT, VITAMIN_A, binary, bounded, whole
from tests.oracles.structural import random_model
from tests.storage.results import an_effect
from tests.storage.test_round_trip import assert_same

PAIR = binary("XY", [400, 100, 150, 350])
FEW = {"draws": 200}


@cache
def vitamin_a():
    return whole(INSTRUMENT, VITAMIN_A)


def draws_of(effect):
    return effect.idata.posterior["effect"].to_numpy()


def test_the_three_answers_for_vitamin_a():
    effect = vitamin_a()
    (low, high), draws = effect.bounds, draws_of(effect)
    assert -0.21 < effect.interval[0] < low and high < effect.interval[1] < 0.01
    assert effect.idata.posterior["effect"].dims == ("chain", "draw") and draws.shape == (4, 1000)
    assert low < np.median(draws) < high and low - 0.03 < draws.min() and draws.max() < high + 0.01
    assert effect.converged and effect.complete and effect.refuted is False
    assert "needs no prior" in " ".join(repr(effect).split())


def test_a_seed_fixes_the_draws_and_nothing_else_needs_one():
    first, again, other = (
        whole("X -> Y", PAIR, prior=ap.LatentClass(), random_seed=s, **FEW) for s in (1, 1, 2)
    )
    assert (draws_of(first) == draws_of(again)).all() and (draws_of(first) != draws_of(other)).all()
    assert (first.bounds, first.interval) == (other.bounds, other.interval)


def test_the_posterior_of_a_conjugate_effect_is_exact():
    effect = whole("X -> Y", binary("XY", [8, 2, 3, 7]), prior=ap.LatentClass())
    arms, draws = (beta(7.5, 3.5), beta(2.5, 8.5)), draws_of(effect)
    spread = np.hypot(*(arm.std() for arm in arms))
    assert draws.mean() == pytest.approx(
        arms[0].mean() - arms[1].mean(), abs=4 * spread / np.sqrt(draws.size)
    )
    assert draws.std() == pytest.approx(spread, rel=0.05) and effect.bounds == pytest.approx((0.5, 0.5))


def test_the_posterior_of_a_counterfactual_is_exact():
    effect = whole(
        "X -> Y", binary("XY", [3, 1, 1, 3]), "P(Y(X=1) > Y(X=0))", prior=ap.Canonical(1, states=2)
    )
    # Both states are needed, with opposite values in each arm. Of a share w that gains, and 1 - w that loses,
    # the likelihood is w^6 (1 - w)^2; if one is always 0 and the other always 1, it is w^4 (1 - w)^4.
    gaining, constant = 1 / (9 * 28), 1 / (9 * 70)
    draws = draws_of(effect)
    assert draws.mean() == pytest.approx(
        0.7 * gaining / (gaining + constant), abs=4 * draws.std() / np.sqrt(ess(draws))
    )


def test_latent_classes_give_no_bounds_on_what_is_not_identified():
    effect = whole(INSTRUMENT, VITAMIN_A, prior=ap.LatentClass(2))
    assert (effect.bounds, effect.inner, effect.sharp) == (None, None, False)
    assert effect.interval == vitamin_a().interval and "few states" in " ".join(repr(effect).split())


@pytest.mark.filterwarnings("ignore::admg2pymc.errors.ConvergenceWarning")
def test_draws_of_several_causes_centre_on_an_identified_value():
    model = random_model("X -> Y; X <-> M; M <-> Y", np.random.default_rng(0))
    effect = whole(model.graph, model.table(300), prior=ap.LatentClass(2), tune=50, **FEW)
    assert abs(np.median(draws_of(effect)) - model.value(AVERAGE)) < draws_of(effect).std()


def test_a_refuted_graph_is_warned_of():
    with pytest.warns(ap.InputWarning, match="check refutes"):
        effect = whole("X; Y", PAIR)
    assert effect.refuted and "REFUTE" in repr(effect)
    assert effect.bounds == effect.interval == (0, 0) and not draws_of(effect).any()


def test_a_posterior_past_its_limit_leaves_the_rest():
    with pytest.warns(ap.InputWarning, match="no posterior"):
        effect = whole("X -> Y", PAIR, prior=ap.Canonical(states=5000))
    assert effect.idata is None and effect.interval[0] < 0.5 < effect.interval[1]


def test_a_discovery_gives_the_range_across_its_alternatives():
    found = ap.discover(PAIR, counts="count", prior=ap.LatentClass(), random_seed=1)
    effect = bounded(found, PAIR)
    rows = effect.by_graph().set_index("graph")
    assert set(rows.index) == {found.graph, *found.alternatives} and effect.graph == found.graph
    for graph, row in rows.iterrows():
        assert (row["low"], row["high"]) == bounded(graph, PAIR).bounds
    assert effect.bounds == (rows["low"].min(), rows["high"].max()) and not effect.identified


def test_a_posterior_over_graphs_gives_their_mixture():
    knowledge = ap.Knowledge(forbidden=["X <-> Y"])
    posterior = ap.graph_posterior(PAIR, counts="count", knowledge=knowledge, random_seed=1)
    effect = whole(posterior, PAIR)
    draws, rows = draws_of(effect), effect.by_graph()
    assert (draws != 0).mean() == pytest.approx(posterior.probability("X -> Y"), abs=1e-3)
    assert draws.mean() == pytest.approx(rows["weight"] @ rows["median"], abs=0.005)
    assert effect.bounds == pytest.approx((0, 0.5)) and not effect.identified


@pytest.mark.parametrize("stop", ["max_time", "Ctrl-C"])
def test_a_stop_leaves_valid_ranges(stop, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    if stop == "Ctrl-C":
        monkeypatch.setattr("admg2pymc.inference.linear_program.linprog", interrupted)
    with pytest.warns(ap.ConvergenceWarning, match=stop):
        effect = whole(INSTRUMENT, VITAMIN_A, max_time=1e-9 if stop == "max_time" else None)
    assert effect.bounds == effect.interval == (-1, 1) and "stopped early" in repr(effect)
    assert not (effect.sharp or effect.converged or effect.complete)


@pytest.mark.parametrize(
    ("query", "options", "message"),
    [
        ("P(Y(X=1) = 1", {}, "position 13"),
        ("P(y(X=1) = 1)", {}, "did you mean 'Y'"),
        ("P(Y(X=2) = 1)", {}, "no level '2'"),
        ("P(Y = 1 | X = 0, X = 1)", {}, r"cannot happen.*ask for 'P\(Y = 1\)'"),
        ("P(Y = 1 | X(Z=1) < X(Z=0))", {}, "cannot happen in any model"),
        ("P(Y = 1 | X(Z=0) = 1)", {"assume": "X(Z=0) = 0"}, "cannot happen under"),
        ("P(Y = 1) / P(Z = 0, X = 1)", {}, "divides by"),
        (AVERAGE, {"assume": "X(Z=1) = 0"}, "rule out the cell"),
        ("P(Y(X=1) = 1 | X = 0)", {"prior": ap.LatentClass()}, r"counterfactual.*'P\(Y\(X=1\) = 1\)'"),
        (AVERAGE, {"prior": ap.Canonical(exogenous=print)}, "exogenous"),
        (AVERAGE, {"treatment": "X"}, "not both"),
        (None, {"treatment": "X"}, "say what to estimate"),
        (AVERAGE, {"level": 95}, "level"),
        (AVERAGE, {"draws": -1}, "draws"),
    ],
)
def test_refusals(query, options, message):
    with pytest.raises(ap.InputError, match=message):
        bounded(INSTRUMENT, VITAMIN_A, query, **options)


@pytest.mark.parametrize(
    ("query", "options", "reason"),
    [("E(Y(X=a))", {}, "no mean"), (None, {"treatment": "X", "outcome": "Y"}, "3 levels")],
)
def test_a_refusal_offers_a_query_that_works(query, options, reason):
    table = pd.DataFrame({"X": list("aabbcc"), "Y": ["no", "yes"] * 3, "count": 10})
    with pytest.raises(ap.InputError, match=reason) as refusal:
        bounded("X -> Y", table, query, **options)
    assert bounded("X -> Y", table, str(refusal.value).split("'")[-2]).identified


@pytest.mark.parametrize(
    ("graph", "levels"), [(INSTRUMENT, 12), (" -> ".join(["X", *(f"M{k}" for k in range(25)), "Y"]), 2)]
)
def test_a_program_past_a_limit_is_refused(graph, levels):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({name: rng.integers(levels, size=500) for name in ap.ADMG.parse(graph).nodes})
    with pytest.raises(ap.InputError, match="limit"):
        bounded(graph, rows.assign(count=1))


@pytest.mark.parametrize(
    "make", [an_effect, lambda: bounded("X -> Y; X <-> Y", PAIR, "1 / P(Y(X=1) > Y(X=0))")]
)
def test_a_saved_effect_reloads_equal(make, tmp_path):
    ap.save(effect := make(), tmp_path / "effect.json")
    assert_same(loaded := ap.load(tmp_path / "effect.json"), effect)
    assert repr(loaded) == repr(effect)


def test_the_plot_draws_all_three():
    effect = vitamin_a()
    ax = ap.plots.effect(effect)
    bars = [tuple(line.get_xdata()) for line in ax.lines if len(line.get_xdata()) == 2]
    assert bars == [effect.bounds, effect.interval]
    assert [label.get_text().split()[0] for label in ax.get_yticklabels()] == ["bounds", "95%", "posterior"]


def test_the_command_prints_the_attributes(tmp_path, capsys):
    VITAMIN_A.to_csv(path := tmp_path / "trial.csv", index=False)
    flags = ["--graph", INSTRUMENT, "--counts", "count", "--treatment", "X", "--outcome", "Y", "--draws", "0"]
    assert main(["effect", str(path), *flags, "--json"]) == 0
    values, effect = json.loads(capsys.readouterr().out), bounded(INSTRUMENT, VITAMIN_A)
    assert tuple(values["bounds"]) == effect.bounds and all(hasattr(effect, key) for key in values)


def test_an_outcome_that_never_varied_is_not_taken_to_be_certain():
    survivors = pd.DataFrame({"X": [0, 0, 1, 1], "Y": 1})
    with pytest.raises(ap.InputError, match="'Y' is 1 in every row"):
        ap.effect("X -> Y", survivors, treatment="X", outcome="Y")
    declared = survivors.astype({"Y": pd.CategoricalDtype([0, 1])})
    counted = pd.DataFrame({"X": [0, 1, 1], "Y": [1, 1, 0], "n": [2, 2, 0]})
    for data, counts in ((declared, None), (counted, "n")):
        low, high = ap.effect(
            "X -> Y", data, treatment="X", outcome="Y", counts=counts, random_seed=1
        ).interval
        assert low < -0.5 < 0.5 < high
