import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import admg2pymc as ap
from admg2pymc.data.frames import tabulate
from admg2pymc.fitting.alignment import align
from admg2pymc.inference.states import plan_graph
from examples.published import INSTRUMENT, VITAMIN_A, count_table

ITEMS = list("ABCDEF")
CAUSE = "U(A, B, C, D, E, F)"
SHARES = np.array([0.2, 0.5, 0.3])
PROFILES = np.array([[0.1] * 6, [0.85] * 3 + [0.15] * 3, [0.9] * 6])


def joint(answers):
    """The true P(answers, state), (rows, states). A missing answer has no factor."""
    answers = answers[ITEMS].replace({"no": 0, "yes": 1}).to_numpy(float)[:, None]
    return SHARES * np.nanprod(answers * PROFILES + (1 - answers) * (1 - PROFILES), axis=-1)


@pytest.fixture(scope="module")
def classes():
    data = count_table(ITEMS, 0, ("no", "yes"))
    data["count"] = np.random.default_rng(1).multinomial(5000, joint(data).sum(axis=1))
    graph = ap.ADMG(confounded=[ITEMS])
    return ap.fit(graph, data, counts="count", prior=ap.LatentClass(), temperatures=1, random_seed=1)


@pytest.mark.filterwarnings("error")
def test_separate_classes_are_found_in_order_and_the_chains_agree(classes):
    causes = classes.causes()
    assert list(causes) == ["cause", "state", "share", "variable", "level", "probability", "low", "high"]
    assert set(causes["cause"]) == {CAUSE}
    yes = causes[causes["level"] == "yes"]
    np.testing.assert_allclose(yes["share"], np.repeat(SHARES, 6), atol=0.05)
    np.testing.assert_allclose(yes["probability"], PROFILES.ravel(), atol=0.05)
    assert yes["probability"].between(yes["low"], yes["high"]).all()
    assert classes.converged
    assert np.ptp(classes.idata.posterior["theta(A,B,C,D,E,F)"].mean("draw").to_numpy(), axis=0).max() < 0.01


def test_membership_is_bayes_rule_on_the_rows_own_index(classes):
    rows = [["yes"] * 6, ["yes", "yes", None, "no", "yes", None], [None] * 6, ["no"] * 6, ["yes"] * 6]
    rows = pd.DataFrame(rows, index=list("vwxyv"), columns=ITEMS).assign(unused=1.5)
    found, truth = classes.membership(rows), joint(rows)
    assert (list(found.index), list(found)) == (list("vwxyv"), [(CAUSE, state) for state in range(3)])
    np.testing.assert_allclose(found, truth / truth.sum(axis=1, keepdims=True), atol=0.06)
    np.testing.assert_allclose(found.sum(axis=1), 1)
    assert classes.membership(rows[:0]).shape == (0, 3)


def test_a_value_that_was_set_says_nothing_of_the_state(classes):
    rows = pd.DataFrame([["yes", *[None] * 4, "no", "A"], [*[None] * 5, "no", ""]], columns=[*ITEMS, "set"])
    np.testing.assert_allclose(*classes.membership(rows, intervened="set").to_numpy())


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (pd.DataFrame([["yes"] * 5 + ["maybe"]], [7], ITEMS), "'F' is 'maybe' in row 7, a level that the fit never"),
        (pd.DataFrame([["yes"] * 5], columns=ITEMS[:5]), "no column 'F'"),
        (pd.DataFrame([["yes"] * 7], columns=[*ITEMS, "A"]), "more than one column named 'A'"),
        ({"A": "yes"}, "must be a pandas DataFrame"),
    ],
)  # fmt: skip
def test_bad_rows_are_refused(classes, rows, message):
    with pytest.raises(ap.InputError, match=message):
        classes.membership(rows)


@pytest.mark.filterwarnings("ignore::admg2pymc.errors.ConvergenceWarning", "ignore:the data do not settle")
def test_profiles_and_membership_with_parents_gaps_and_two_causes_are_the_sums_over_all_cells():
    graph = "W -> A -> B; A <-> C; B <-> C"
    data = ap.simulate(graph, 200, levels={"B": 3}, random_seed=1)
    prior = ap.LatentClass({("A", "C"): 2, ("B", "C"): 3})
    fit = ap.fit(graph, data, prior=prior, draws=20, temperatures=1, max_time=0.2, random_seed=1)
    names = ["p(W)", "p(A)", "p(B)", "p(C)", "theta(A,C)", "theta(B,C)"]
    arrays = [fit.idata.posterior[name].to_numpy() for name in names]
    everything = np.einsum("...xw,...wua,...avb,...yuvc,...u,...v->...wabcuv", *arrays)
    given_v = np.einsum("...wabcuv->...vb", everything) / arrays[5][..., None]
    causes = fit.causes().query("variable == 'B'")
    np.testing.assert_allclose(causes["probability"], given_v.mean(axis=(0, 1)).ravel())
    assert set(causes["cause"]) == {"U(B, C)"}

    row = data[:1].astype(object).assign(W=None, A=None, B=data["B"].cat.categories[2])
    seen = everything[:, :, :, :, 2, data["C"].cat.codes[0]].sum(axis=(2, 3, 5))
    expected = (seen / seen.sum(axis=-1, keepdims=True)).mean(axis=(0, 1))
    np.testing.assert_allclose(fit.membership(row)["U(A, C)"].iloc[0], expected)


def test_every_relabelling_of_one_draw_is_aligned_to_the_same():
    data = tabulate(ap.simulate("A <-> B <-> C", 50, random_seed=1))
    (plan,) = plan_graph(ap.ADMG.parse("A <-> B <-> C"), data, ap.LatentClass(3))
    rng = np.random.default_rng(1)
    a, b, c, u, v = (
        rng.dirichlet([1] * s[-1], s[:-1]) for s in [(1, 3, 2), (1, 3, 3, 2), (1, 3, 2), (3,), (3,)]
    )
    orders = list(itertools.product(map(list, itertools.permutations(range(3))), repeat=2))
    drawn = [(a[:, i], b[:, i][:, :, j], c[:, j], u[i], v[j]) for i, j in orders]
    arrays = [np.array(own) for own in zip(*drawn, strict=True)]
    drawn = dict(zip([*"ABC", *plan.states], arrays, strict=True))
    align(plan, drawn, 0)
    assert all(np.ptp(each, axis=0).max() == 0 for each in drawn.values())


@pytest.mark.filterwarnings("ignore::admg2pymc.errors.ConvergenceWarning")
@pytest.mark.parametrize(
    ("graph", "data", "doubt"),
    [
        (INSTRUMENT, count_table("ZXY", 10), "9 parameters, and the table 6 free cells"),
        ("X <-> Y", count_table("XY", np.arange(25), range(5)), "a mixture of states in many ways"),
        (ap.ADMG(confounded=[tuple("ABCD")]), count_table("ABCD", 20), "do not tell state"),
    ],
)
def test_states_that_the_data_do_not_settle_come_with_a_warning(graph, data, doubt):
    fit = ap.fit(
        graph, data, counts="count", prior=ap.LatentClass(2), temperatures=1, draws=200, random_seed=1
    )
    with pytest.warns(ap.InputWarning, match=doubt):
        fit.causes()


def test_canonical_states_have_no_profile_and_a_dag_has_no_causes():
    options = {"counts": "count", "random_seed": 1}
    with pytest.raises(ap.InputError, match="a device"):
        ap.fit("Z", VITAMIN_A, **options).causes()
    dag = ap.fit("Z -> X", VITAMIN_A, prior=ap.LatentClass(), **options)
    assert dag.causes().empty
    assert dag.membership(VITAMIN_A).shape == (8, 0)
    with pytest.raises(ap.InputError, match="no hidden cause to draw"):
        ap.plots.causes(dag)


def test_the_plot_shows_each_states_profile(classes):
    ax = ap.plots.causes(classes)
    points = [line.get_xdata() for line in ax.lines if line.get_marker() != "None"]
    np.testing.assert_allclose(points, PROFILES, atol=0.05)
    assert [label.get_text() for label in ax.get_yticklabels()] == [f"{item} = yes" for item in ITEMS]
    assert CAUSE in [text.get_text() for text in ax.texts]
    pyplot.close(ax.figure)
    with pytest.raises(ap.InputError, match="not one of the hidden causes"):
        ap.plots.causes(classes, "U(A, B)")


@pytest.mark.slow
def test_the_states_of_a_trait_run_from_low_to_high(shared_data):
    items = [f"N{number}" for number in range(1, 6)]
    data = pd.read_csv(shared_data / "tables" / "bfi_C_N.csv")
    graph = ap.ADMG(confounded=[items])
    fit = ap.fit(graph, data, counts="count", prior=ap.LatentClass(3), draws=250, random_seed=1)
    causes = fit.causes().assign(mean=lambda frame: frame["level"].astype(float) * frame["probability"])
    means = causes.pivot_table("mean", "state", "variable", "sum")
    assert (means.diff().iloc[1:] > 0.5).all(axis=None)
