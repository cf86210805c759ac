"""How far a claim can fail."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import admg2pymc as ap
from admg2pymc.cli import main
from admg2pymc.effects.sensitivity.curves import TableCurve
from examples.published import PENSION
from tests.effects.tables import AVERAGE, COMPLIERS, INSTRUMENT, NO_DEFIERS, binary, bounded
from tests.oracles.structural import random_model

SEEDS = st.integers(0, 2**32).map(np.random.default_rng)
BOUNDS, INTERVAL = ["low", "high"], ["interval_low", "interval_high"]


def asked(graph, table, query=AVERAGE, **options):
    return ap.sensitivity(graph, table, query, counts="count", random_seed=1, **options)


def near(*values):
    return pytest.approx(values, abs=1e-3)


@pytest.fixture(scope="module")
def direct():
    return asked(INSTRUMENT, PENSION, relax="Z -> Y")


@pytest.fixture(scope="module")
def listing():
    return asked(
        INSTRUMENT + "; Y -> W",
        PENSION.merge(pd.DataFrame({"W": [0, 1]}), "cross"),
        assume="Y(X=1) >= Y(X=0)",
    )


def test_an_instrument_that_acts_directly(direct):
    assert tuple(direct.curve().set_index("amount").loc[0.02, BOUNDS]) == near(0.0469, 0.3824)
    assert (direct.least, direct.breakdown, direct.robust_to) == near(0, 0.0669, direct.interval[0])
    assert "when Z acts directly on Y in 4.66% of units" in " ".join(repr(direct).split())


def test_a_hidden_cause():
    found = asked("X -> Y", PENSION, relax="Y <-> X", amounts=[2])
    assert tuple(found.curve().loc[0, BOUNDS]) == near(0.1535, 0.4380) and len(found.curve()) == 1
    assert (found.least, found.breakdown) == near(1, 3.273) and 1 < found.robust_to < found.breakdown


def test_the_least_share_of_defiers(shared_data):
    found = asked(INSTRUMENT, pd.read_csv(shared_data / "tables" / "card.csv"), relax=NO_DEFIERS)
    assert (found.least,) == near(0.0898) and found.refuted and "REFUTE" in repr(found)
    curve = found.curve()
    assert curve["low"].isna().tolist() == (curve["amount"] < found.least).tolist()


def test_the_least_share_on_which_an_instrument_acts_directly(shared_data):
    graph = '"M. Work" -> Family -> "P. Work"; Family <-> "P. Work"'
    table, query = pd.read_csv(shared_data / "tables" / "coronary.csv"), 'P("P. Work"(Family=pos) = yes)'
    assert (asked(graph, table, query, relax='"M. Work" -> "P. Work"', amounts=[1]).least,) == near(0.3047)


def odds_ratio(model):
    """The most that knowing Y's responses moves the odds of X, in a stratum of C."""
    ratios = []
    for c, a, b in itertools.product((0, 1), repeat=3):
        joint = [model.value(f"P(X = {x}, C = {c}, Y(X=0) = {a}, Y(X=1) = {b})") for x in (0, 1)]
        margin = [model.value(f"P(X = {x}, C = {c})") for x in (0, 1)]
        ratios += [joint[1] * margin[0] / (joint[0] * margin[1])] if any(joint) else []
    return max(*ratios, 1 / min(ratios))


CLAIMS = {
    "Z -> Y": (
        INSTRUMENT,
        INSTRUMENT + "; Z -> Y",
        lambda model: 1 - model.value("P(Y(X=0, Z=0) = Y(X=0, Z=1), Y(X=1, Z=0) = Y(X=1, Z=1))"),
    ),
    NO_DEFIERS: (INSTRUMENT, INSTRUMENT, lambda model: model.value("P(X(Z=1) < X(Z=0))")),
    "X <-> Y": ("C -> {X Y}; X -> Y", "C -> {X Y}; X -> Y; X <-> Y", odds_ratio),
}


@pytest.mark.parametrize("relax", CLAIMS)
@settings(max_examples=3)
@given(rng=SEEDS, query=st.sampled_from([AVERAGE, "E(Y(X=1) | X = 1) - E(Y(X=0) | X = 1)"]))
def test_a_curve_holds_the_truth_and_runs_from_the_graph_to_that_without_the_claim(relax, rng, query):
    graph, wider, amount_in = CLAIMS[relax]
    model, (none, most) = random_model(wider, rng), (1, np.inf) if "<->" in relax else (0, 1)
    table, amount = model.table(10**9), float(np.clip(amount_in(model) + 1e-7, none, most))
    found = asked(graph, table, query, relax=relax, amounts=[none, amount, most])
    curve = found.curve().set_index("amount")
    assert found.least <= amount + 1e-6
    assert curve.loc[amount, "low"] - 1e-6 <= model.value(query) <= curve.loc[amount, "high"] + 1e-6
    assert tuple(curve.loc[most, BOUNDS]) == near(*bounded(wider, table, query).bounds)
    if found.least == none:
        assume = [relax] * (relax == NO_DEFIERS)
        assert tuple(curve.loc[none, BOUNDS]) == near(*bounded(graph, table, query, assume=assume).bounds)


def test_a_curve_never_narrows_before_it_is_tidied():
    from admg2pymc.compiler.language import parse_query
    from admg2pymc.data.frames import tabulate
    from admg2pymc.effects.sensitivity.claims import claim_named

    table = tabulate(random_model(INSTRUMENT, np.random.default_rng(3)).table(3000), counts="count")
    claim = claim_named("Z -> Y", ap.ADMG.parse(INSTRUMENT), (), table.levels)
    curve = TableCurve(claim, table, parse_query(COMPLIERS, table.levels), 0.95)
    bounds = np.array([curve.bounds(amount) for amount in np.linspace(curve.least, 1, 6)])
    assert (np.diff(bounds * [-1, 1], axis=0) > -1e-7).all()


def test_a_claim_can_be_relaxed_in_a_selected_sample():
    graph, table = "X -> Y -> S; S [selected]", binary("XY", [701, 597, 82, 114])
    found = asked(graph, table, relax="X <-> Y", assume="P(Y = 1) = 0.065", amounts=[1])
    assert tuple(found.curve().loc[0, BOUNDS]) == near(0.035, 0.035)
    weighted = table.assign(count=np.rint(table["count"] * np.tile([935 / 783, 65 / 711], 2) * 1e4))
    assert (found.breakdown,) == near(asked("X -> Y", weighted, relax="X <-> Y", amounts=[1]).breakdown)


def test_the_listing_has_the_claims_that_the_answer_rests_on(listing):
    summary = listing.summary().set_index("claim")
    assert list(summary.index) == ["Y(X=1) >= Y(X=0)", "Z -> Y", "Y <-> Z"]
    assert tuple(summary.loc["Y(X=1) >= Y(X=0)", BOUNDS]) == near(0.0669, 0.3624)
    assert summary["breakdown"].isna().tolist() == [False, False, True] and summary["low"].iloc[-1] <= 0
    assert listing.breakdown is None
    with pytest.raises(ap.InputError, match="a curve is of one claim"):
        listing.curve()


@pytest.mark.parametrize(
    ("graph", "query", "assume", "relax"),
    [("X -> M -> Y; X <-> Y", AVERAGE, None, "M <-> Y"), (INSTRUMENT, COMPLIERS, NO_DEFIERS, "Z <-> X")],
)
def test_an_odds_ratio_of_one_is_the_graph_as_drawn_among_other_hidden_causes(graph, query, assume, relax):
    table = PENSION if assume else random_model(graph, np.random.default_rng(0)).table(10**6)
    found = asked(graph, table, query, assume=assume, relax=relax, amounts=[1], null=9)
    assert tuple(found.curve().loc[0, BOUNDS]) == near(*found.bounds) and np.ptp(found.bounds) < 1e-6


def test_a_ratio_is_overturned_at_one():
    found = asked("X -> Y", PENSION, "P(Y(X=1) = 1) / P(Y(X=0) = 1)", relax="X <-> Y", amounts=[1])
    assert (found.null, found.breakdown) == near(1, 3.273)


def test_clusters_and_weights_widen_the_interval(direct):
    rows = PENSION.loc[PENSION.index.repeat(PENSION["count"] // 10)].sample(frac=1, random_state=1)
    rows = rows.drop(columns="count").assign(village=range(len(rows)))
    copies, options = pd.concat([rows] * 4), {"relax": "Z -> Y", "amounts": [0.02]}
    alone, clustered, weighted = (
        ap.sensitivity(INSTRUMENT, frame, AVERAGE, counts=False, **options, **design).curve().loc[0]
        for frame, design in [
            (rows, {}),
            (copies, {"clusters": "village"}),
            (pd.concat([rows.assign(w=1.0), rows.assign(w=1e-6)]), {"weights": "w"}),
        ]
    )
    assert tuple(clustered) == near(*alone) and tuple(weighted) == near(*alone)


@pytest.fixture(scope="module")
def study():
    """Age confounds X and a continuous Y. The instrument acts on X alone."""
    rng = np.random.default_rng(0)
    age, z = rng.normal(size=3000), rng.integers(2, size=3000)
    x = 1 * (rng.random(3000) < expit(5 * z - 2.5 + 0.5 * age))
    return pd.DataFrame({"age": age, "Z": z, "X": x, "Y": 1 * (rng.random(3000) < expit(age + 2 * x - 1))})


BY_ROWS = {"covariates": ["age"], "learner": "linear", "random_seed": 1}


def test_with_covariates_a_share_binds_the_whole_population(study):
    found = ap.sensitivity(INSTRUMENT, study, AVERAGE, relax="Z -> Y", amounts=[0, 0.05, 1], **BY_ROWS)
    curve, kept = found.curve(), ap.effect(INSTRUMENT, study, AVERAGE, **BY_ROWS).bounds
    assert tuple(curve.loc[0, BOUNDS]) == pytest.approx(kept, abs=0.01)
    assert tuple(curve.loc[1, BOUNDS]) == pytest.approx(np.add(kept, [-0.05, 0.05]), abs=0.01)
    assert np.ptp(curve.loc[2, BOUNDS]) == pytest.approx(1, abs=0.01)
    assert found.breakdown == pytest.approx(kept[0], abs=0.01) and found.covariates == ("age",)


def test_with_covariates_an_odds_ratio_is_that_of_each_stratum():
    rng = np.random.default_rng(1)
    c = rng.integers(2, size=6000)
    x = 1 * (rng.random(6000) < 0.2 + 0.5 * c)
    rows = pd.DataFrame({"C": c, "X": x, "Y": rng.binomial(3, expit(2 * c + x - 1.5))})
    options = {"relax": "X <-> Y", "amounts": [1, 2, np.inf], "random_seed": 1}
    exact = ap.sensitivity("C -> {X Y}; X -> Y", rows, AVERAGE, **options)
    learnt = ap.sensitivity("X -> Y", rows, AVERAGE, covariates=["C"], learner="linear", **options)
    assert learnt.curve().to_numpy() == pytest.approx(exact.curve().to_numpy(), abs=0.015)


def test_by_rows_the_listing_has_an_arrow_that_would_make_a_confounder(study):
    found = ap.sensitivity("age -> X -> Y", study[:600], AVERAGE, learner="linear", random_seed=1)
    summary = found.summary().set_index("claim")
    assert summary.loc["age -> Y", "high"] < found.bounds[0] and np.isnan(
        summary.loc["age -> Y", "breakdown"]
    )
    assert np.ptp(summary.loc["Y <-> age", BOUNDS]) == pytest.approx(1)


def test_with_covariates_effect_takes_a_limit_on_a_share(study):
    free, limited = (
        ap.effect("X -> Y; X <-> Y", study, AVERAGE, assume=assume, **BY_ROWS)
        for assume in (None, "P(Y(X=1) < Y(X=0)) <= 0.03")
    )
    assert limited.bounds == pytest.approx((-0.03, free.bounds[1]), abs=0.005)
    with pytest.warns(ap.InputWarning, match="loosened by about"):
        assert ap.effect("X -> Y; X <-> Y", study, AVERAGE, assume="P(Y(X=1) = 1) <= 0.1", **BY_ROWS).refuted


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"relax": "X -> Y"}, "its claims are 'Z -> Y', 'Z <-> X', 'Y <-> Z'"),
        ({"relax": "Y -> Z"}, "its claims are"),
        ({"relax": "monotone"}, "no variable 'monotone'.*its claims are"),
        ({"relax": ["Z -> Y"]}, "the text of one claim"),
        ({"relax": "Z <-> Y"}, "has no amount"),
        ({"relax": "Z -> Y", "amounts": [5]}, "shares of the units, from 0 to 1"),
        ({"relax": "Z -> Y", "amounts": []}, "from 1 to 1,000"),
        ({"amounts": [0.1]}, "of one claim"),
        ({"null": np.nan}, "finite number"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ap.InputError, match=message):
        asked(INSTRUMENT, PENSION, **options)


def test_a_stop_leaves_valid_ranges(monkeypatch, direct):
    with pytest.warns(ap.ConvergenceWarning, match="max_time"):
        at_once = asked(INSTRUMENT, PENSION, relax="Z -> Y", max_time=1e-9)
    assert (at_once.curve()[BOUNDS] == [-1, 1]).all(axis=None) and np.isnan(at_once.breakdown)
    bounds = TableCurve.bounds

    def interrupted(curve, amount):
        if amount < 0.1:
            raise KeyboardInterrupt
        return bounds(curve, amount)

    monkeypatch.setattr(TableCurve, "bounds", interrupted)
    with pytest.warns(ap.ConvergenceWarning, match="Ctrl-C"):
        later = asked(INSTRUMENT, PENSION, relax="Z -> Y")
    assert (later.curve()["low"] <= direct.curve()["low"] + 1e-9).all() and later.curve()["low"][0] > -0.04
    assert not later.complete and "stopped early" in repr(at_once)


def test_results_are_saved_and_drawn(direct, listing, tmp_path):
    for result in (direct, listing):
        ap.save(result, tmp_path / "found.json")
        loaded = ap.load(tmp_path / "found.json")
        assert repr(loaded) == repr(result) and loaded.summary().equals(result.summary())
    labels = [label.get_text() for label in ap.plots.sensitivity(loaded).get_yticklabels()]
    assert labels == ["as drawn", "without Y(X=1) >= Y(X=0)", "with Z -> Y", "with Y <-> Z"]
    marks = {line.get_label(): line.get_xdata()[0] for line in ap.plots.sensitivity(direct).lines}
    assert (marks["breakdown"], marks["robust to"]) == (direct.breakdown, direct.robust_to)


def test_the_command(direct, tmp_path, capsys):
    PENSION.to_csv(path := tmp_path / "pension.csv", index=False)
    flags = ["--graph", INSTRUMENT, "--counts", "count", "--treatment", "X", "--outcome", "Y"]
    assert main(["sensitivity", str(path), *flags, "--relax", "Z -> Y", "--amounts", "0.02", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["breakdown"], printed["curve"][0]["low"]) == near(direct.breakdown, 0.0469)
    assert main(["score", str(path), "--counts", "count", "--graph", "X -> Y -> S; S [selected]"]) == 1
    assert "'S' is a selection node" in capsys.readouterr().err
