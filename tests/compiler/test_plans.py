import tracemalloc

import pandas as pd
import pytest

import admg2pymc as ap
from examples.published import INSTRUMENT, VITAMIN_A, count_table


def declared(names, levels):
    return pd.DataFrame({name: pd.Categorical([0, 1, 2] * 2, range(levels)) for name in names})


def plans(graph, data=VITAMIN_A, **options):
    return ap.compile(graph, data, counts="count", **options).plans


def test_default_states_and_concentration():
    (latent,) = plans(INSTRUMENT)["Y", "X"].latents
    assert latent == (("X", "Y"), 8, 0.5)
    assert plans(INSTRUMENT)["Z"].latents == ((("Z",), 2, 1.0),)
    assert "latent of X, Y: 8 states, concentration 0.5" in repr(plans(INSTRUMENT))


def test_settings_for_one_cause_leave_the_others_at_their_defaults():
    prior = ap.Canonical(states={("Y", "X"): 12}, concentration={"Z": 3})
    made = plans(INSTRUMENT, prior=prior)
    assert made["X", "Y"].latents == ((("X", "Y"), 12, 1 / 3),)
    assert made["Z"].latents == ((("Z",), 2, 3.0),)


def test_a_cause_inside_another_is_dropped_only_where_it_adds_nothing():
    graph = "U [latent]; U -> {Z X Y}; X <-> Y"
    assert len(plans(graph)["X", "Y", "Z"].latents) == 1
    assert len(plans(graph, prior=ap.LatentClass(2))["X", "Y", "Z"].latents) == 2


@pytest.mark.parametrize("states", [2, 4])
def test_latent_class_chooses_the_states_of_well_separated_classes(states):
    cells = count_table("ABCD", 0, range(4))
    pure = (cells[list("ABCD")].nunique(axis=1) == 1) & (states > cells.A)
    data = cells.assign(count=1 + 500 * pure)
    (latent,) = plans("U [latent]; U -> {A B C D}", data, prior=ap.LatentClass())[tuple("ABCD")].latents
    assert latent.states == states + 1  # one more for the even background


PARENTS = [f"P{i}" for i in range(40)]
MANY_PARENTS = f"{{{' '.join(PARENTS)}}} -> A"
CLIQUE = ap.ADMG(confounded=[(a, b) for a in PARENTS[:12] for b in PARENTS[:12]])


@pytest.mark.parametrize("call", [ap.score, ap.compile, ap.evidence])
@pytest.mark.parametrize(
    ("graph", "prior", "message"),
    [
        ("U [latent]; U -> {A B C D E F G H}", ap.Canonical(), r"'A', .*'H' needs 6,561 .*LatentClass.*states=.*merge"),
        (MANY_PARENTS, ap.Canonical(), r"'A' with parents 'P0'.* needs 3.6e\+19 "),
        (MANY_PARENTS, ap.Canonical(states=3), "'A' with parents .* table entries"),
        (MANY_PARENTS, ap.LatentClass(), "'A' with parents .* table entries.*merged levels"),
        ("A <-> B", ap.LatentClass(states=10**9), "1,000,000,000 states"),
        (CLIQUE, ap.LatentClass(), "'P0', .* past the limit"),
    ],
)  # fmt: skip
def test_a_component_past_a_limit_is_refused_before_anything_large_is_allocated(call, graph, prior, message):
    data = declared([*"ABCDEFGH", *PARENTS], 3)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            call(graph, data, prior=prior)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ap.Canonical(concentration=[1, 2]), "concentration must be a positive number"),
        (lambda: ap.Canonical(concentration=0), "concentration must be a positive number"),
        (lambda: ap.Canonical(states={("X", "Y"): 2.5}), "whole number"),
        (lambda: ap.Canonical(mechanism="monotone"), "must be a function"),
        (lambda: ap.Canonical(states={("X", "Z"): 4}), r"not a hidden cause; the keys can be: \('X', 'Y'\)"),
        (lambda: ap.Canonical(states={("X", "Y"): 1}), "raise states"),
        (lambda: ap.LatentClass(table_concentration=float("nan")), "table_concentration"),
        (lambda: ap.LatentClass, "prior must be"),
    ],
)
def test_a_malformed_prior_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        ap.score(INSTRUMENT, VITAMIN_A, counts="count", prior=make())
