"""Guesses from atoms, the weights that correct them, and the nomination of new atoms."""

import math
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

import admg2pymc as ap
from admg2pymc.data.frames import tabulate
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.posterior.evidences import Estimator
from admg2pymc.posterior.mcmc import rounds, sampling, tuning
from admg2pymc.posterior.mcmc.corrections import Interactions
from admg2pymc.posterior.mcmc.ensemble import Ensemble
from admg2pymc.posterior.mcmc.importance import Draw, Guessed, log_weights, truncated, way_back
from admg2pymc.posterior.options import Options
from admg2pymc.posterior.refinement import Refiner
from admg2pymc.posterior.target import Target, confounded_parts
from admg2pymc.runtime.clock import OutOfTime
from tests.oracles import posterior_exact

FEW_ROWS = pd.DataFrame({"A": [0, 0, 1, 1], "B": [0, 0, 1, 1], "C": [1, 1, 0, 1]}).astype("category")
OVERLAPPING = ap.ADMG.parse("A -> C; A <-> B <-> C")


def target_of(data):
    table = tabulate(data)
    return Target(ap.Knowledge().bind(table.variables), Estimator(table, ap.LatentClass(), 4, 1))


def part_of(text):
    return MaskGraph.of(ap.ADMG.parse(text)).parts()[0]


def test_the_atoms_of_a_component_are_its_causes_with_their_members_parents():
    atoms = MaskGraph.of(OVERLAPPING).parts()[0].atoms()
    assert atoms == [part_of("A <-> B; C"), part_of("A -> C; B <-> C")]


@pytest.mark.parametrize("error", [-1.0, 2.0])
def test_the_weights_average_to_the_exact_evidence_over_the_guess(error):
    target, graph = target_of(FEW_ROWS), MaskGraph.of(OVERLAPPING)
    part = graph.parts()[0]
    target.estimate_all(part.atoms(), True, None, "")
    exact = logsumexp([posterior_exact.log_evidence(FEW_ROWS, OVERLAPPING, k) for k in (2, 3, 4)], b=1 / 3)
    draws = [Draw(graph, 0, (Guessed(part, exact + error, 4.0),))] * 3000 + [Draw(graph, 0)]
    weights = np.exp(log_weights(draws, 1, np.random.default_rng(1), Interactions(), target, None))
    assert weights[-1] == 1
    assert 200 < np.count_nonzero(weights) < 400
    assert weights[:-1].mean() == pytest.approx(math.exp(-error), abs=4 * weights[:-1].std() / 3000**0.5)


def test_draws_whose_guesses_prove_too_low_are_weighed_more_often_and_without_bias():
    target, errors, draws = target_of(FEW_ROWS), {"A -> C; A <-> B <-> C": -2.0, "B <-> A <-> C": 4.0}, []
    for text, error in errors.items():
        graph, part = ap.ADMG.parse(text), part_of(text)
        target.estimate_all(part.atoms(), True, None, "")
        exact = logsumexp([posterior_exact.log_evidence(FEW_ROWS, graph, k) for k in (2, 3, 4)], b=1 / 3)
        draws += [Draw(MaskGraph.of(graph), 0, (Guessed(part, exact + error, 100.0),))] * 4000
    logs = log_weights(draws, 1, np.random.default_rng(1), Interactions(), target, None)
    low, high = np.exp(logs).reshape(2, -1)
    assert np.count_nonzero(low) > 10 * np.count_nonzero(high)
    for weights, error in zip((low, high), errors.values(), strict=True):
        assert weights.mean() == pytest.approx(math.exp(-error), abs=4 * weights.std() / 4000**0.5)


@given(st.lists(st.tuples(st.integers(0, 2), st.floats(-5, 60)), min_size=1, max_size=40))
def test_no_uncached_component_holds_more_than_the_root_of_the_draws(cases):
    graphs = [MaskGraph.of(ap.ADMG.parse(text)) for text in ("A <-> B; C", "A <-> C; B", "B <-> C; A")]
    draws = [
        Draw(graphs[0], 0),
        Draw(graphs[1], 0b101),
        Draw(graphs[2], 0, (Guessed(graphs[2].parts()[0], 0, 1),)),
    ]
    kinds, logs = map(np.array, zip(*cases, strict=True))
    weights, heavy = truncated([draws[kind] for kind in kinds], logs)
    given = np.exp(np.minimum(logs, 50))
    assert weights[kinds == 0] == pytest.approx(given[kinds == 0])
    for kind in (1, 2):
        held = given[kinds == kind].sum()
        assert weights[kinds == kind].sum() == pytest.approx(min(held, len(cases) ** 0.5))
        assert (graphs[kind].parts()[0] in heavy) == (held > len(cases) ** 0.5)


@pytest.mark.parametrize(
    ("uncached", "place"),
    [
        ([0, 3, 3], None),
        ([0, 0, 3, 6, 3], 1),
        ([0, 12, 3, 3, 3, 3], 1),
        ([0, 3, 12, 3], None),
        ([0, 3, 3, 0], None),
    ],
)
def test_a_long_stay_goes_back_to_where_it_began(uncached, place):
    assert way_back([Draw(MaskGraph((0,) * 4, ()), mask) for mask in uncached], 3) == place


def test_weighed_guesses_give_the_enumerated_posterior(monkeypatch):
    def counted(draws, *arguments):
        shares.append(np.mean([bool(draw.guessed) for draw in draws]))
        return log_weights(draws, *arguments)

    shares = []
    monkeypatch.setattr(sampling, "log_weights", counted)
    monkeypatch.setattr(rounds, "search", lambda *_: True)  # which would fit them all
    monkeypatch.setattr(tuning, "_HOPE_OF_A_GUESS", 0)
    data = ap.simulate("A -> B -> C", 60, random_seed=2)
    knowledge = ap.Knowledge(tiers=list("ABC"), beliefs={"A <-> B": 0.85, "B <-> C": 0.85})
    exact, sampled = (
        ap.graph_posterior(data, knowledge=knowledge, method=method, random_seed=1)
        .edges()
        .set_index(["source", "kind", "target"])
        .sort_index()
        for method in ("enumerate", "mcmc")
    )
    assert shares[0] > 0.2
    assert (abs(exact - sampled).probability <= 4 * np.hypot(exact.mcse, sampled.mcse)).all()


def test_tuning_fits_the_probable_atoms_that_no_chain_has_met():
    data = ap.simulate("A -> B -> C", 300, levels=3, random_seed=1)
    target = target_of(data)
    tuning.tune(
        Ensemble(target, Options("mcmc", 4, 2000, 0, 4, 0.025, 1), None), Refiner(target, 0.025, None), 40, 1
    )
    sample = ap.graph_posterior(data, method="enumerate", random_seed=1)._sample
    missed = [
        any(
            part.causes and atom not in target.estimates
            for part in sample.graph(k).parts()
            for atom in part.atoms()
        )
        for k in range(len(sample.probabilities))
    ]
    assert sample.probabilities @ sample.confounded().any(axis=(1, 2)) > 0.2
    assert sample.probabilities @ missed < 0.01


@pytest.mark.parametrize(
    ("share", "belief", "held_back"), [(0.01, 0.5, True), (0.01, 1e-4, False), (1, 0.5, False)]
)
def test_only_weights_that_held_back_a_probable_component_fail_the_checks(
    share, belief, held_back, monkeypatch
):
    def limited(draws, logs):
        weights = truncated(draws, logs)[0]
        kept = weights * [share if heavy in draw.graph.parts() else 1 for draw in draws]
        return kept * weights.sum() / kept.sum(), [heavy]

    heavy, data = part_of("A <-> B"), ap.simulate("A <-> B", 50, random_seed=1)
    monkeypatch.setattr(sampling, "truncated", limited)
    monkeypatch.setattr(rounds, "_MOST_EFFORT", 1)
    with pytest.warns(ap.ConvergenceWarning, match="prove to be probable") if held_back else nullcontext():
        posterior = ap.graph_posterior(
            data, knowledge=ap.Knowledge(beliefs={"A <-> B": belief}), method="mcmc", random_seed=1
        )
    assert posterior.converged != held_back


def test_a_limit_that_takes_much_of_the_weight_fails_the_checks(monkeypatch):
    def halved(draws, logs):
        return truncated(draws, logs)[0] / 2, [part_of("A <-> B")]

    monkeypatch.setattr(sampling, "truncated", halved)
    monkeypatch.setattr(rounds, "_MOST_EFFORT", 1)
    data, knowledge = ap.simulate("A -> B", 50, random_seed=1), ap.Knowledge(beliefs={"A <-> B": 1e-4})
    with pytest.warns(ap.ConvergenceWarning, match="may together be probable"):
        assert not ap.graph_posterior(data, knowledge=knowledge, method="mcmc", random_seed=1).converged


def test_more_states_of_an_idle_cause_are_not_ruled_out_by_laplaces_method():
    """Averaging over states evens out a table, which suits this one. The mode has empty states, and hides that."""
    data = pd.DataFrame(np.random.default_rng(1).integers(3, size=(900, 4)), columns=list("ABCD"))
    target, part = target_of(data), part_of("{A B} -> C; C <-> D")
    estimate = target.estimate(part, settled=True)
    runs = [target.estimator.anneal(part, term, 30).log_evidence for term in estimate.terms]
    assert estimate.terms[-1].laplace.log_evidence < runs[-1] - 10
    assert estimate.log_evidence == pytest.approx(logsumexp(runs, b=1 / 3), abs=4 * estimate.error(3.0))
    assert estimate.laplace_share == 0


def test_a_sample_that_is_stopped_while_it_grows_is_kept(monkeypatch):
    def once(*arguments):
        if calls:
            raise OutOfTime
        calls.append(arguments)
        return log_weights(*arguments)

    calls = []
    monkeypatch.setattr(sampling, "log_weights", once)
    monkeypatch.setattr(Options, "lengthening", lambda *_: 2)
    chains = Ensemble(target_of(FEW_ROWS), Options("mcmc", 4, 100, 0, 2, 0.025, 1), None)
    assert sampling.Sampling(chains, 1, 40, 1).run().sample.trace.shape == (2, 100)
    with pytest.raises(OutOfTime):
        sampling.Sampling(chains, 2, 40, 1).run()


def test_a_sample_that_goes_on_follows_the_evidences_as_they_are_by_then(monkeypatch):
    monkeypatch.setattr(Options, "lengthening", lambda *_: 1)
    target, part = target_of(FEW_ROWS[["A", "B"]]), part_of("A <-> B")
    graphs = [
        MaskGraph.of(ap.ADMG.parse(edge + cause))
        for edge in ("A; B", "A -> B", "B -> A")
        for cause in ("", "; A <-> B")
    ]
    target.estimate_all(confounded_parts(graphs), True, None, "")
    drawing = sampling.Sampling(Ensemble(target, Options("mcmc", 4, 1000, 0, 4, 0.025, 1), None), 1, 40, 1)
    known = target.estimates[part]
    for gain, length in ((0.0, 1000), (2.0, 1250), (-1.0, 1563)):
        target.estimates[part] = known._replace(log_evidence=known.log_evidence + gain)
        sample, parts, _ = drawing.run()
        exact = softmax([target.log_posterior(graph, target.log_evidence) for graph in graphs])[1]
        holds = (sample.components == parts.index(part)).any(axis=1, keepdims=True)
        assert sample.trace.shape == (4, length)
        assert sample.probabilities @ holds == pytest.approx(exact, abs=4 * sample.chain_error(holds)[0])


@pytest.mark.parametrize(("excess", "samplings"), [(1.2, 1), (2.0, 2)])
def test_only_a_sample_that_misses_the_target_by_much_is_drawn_afresh(excess, samplings, monkeypatch):
    def imprecise_at_first(refiner, sample, *_):
        checked.append(sample)
        errors = np.ones(len(sample.evidence_errors))
        scale = 0.025 / replace(sample, evidence_errors=errors).evidence_error(sample.edges()).max()
        return replace(sample, evidence_errors=errors * scale * excess * (len(checked) == 1)), []

    def counted(*arguments):
        begun.append(arguments)
        return sampling.Sampling(*arguments)

    checked, begun = [], []
    monkeypatch.setattr(Refiner, "check", imprecise_at_first)
    monkeypatch.setattr(rounds, "Sampling", counted)
    assert ap.graph_posterior(
        ap.simulate("A <-> B", 50, random_seed=1), method="mcmc", random_seed=1
    ).converged
    assert (len(checked), len(begun)) == (2, samplings)
