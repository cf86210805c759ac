"""Guesses from atoms, the weights that correct them, and the nomination of new atoms."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax

import admg2pymc as ap
from admg2pymc.data.frames import tabulate
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.posterior.evidences import Estimator
from admg2pymc.posterior.mcmc import rounds, sampling, tuning
from admg2pymc.posterior.mcmc.importance import Draw, Guessed, log_weights
from admg2pymc.posterior.mcmc.replicate import Replicate
from admg2pymc.posterior.options import Options
from admg2pymc.posterior.refinement import Refiner
from admg2pymc.posterior.sample import collect
from admg2pymc.posterior.target import GraphTarget, confounded_parts
from tests.oracles import posterior_exact

FEW_ROWS = pd.DataFrame({"A": [0, 0, 1, 1], "B": [0, 0, 1, 1], "C": [1, 1, 0, 1]}).astype("category")
OVERLAPPING = ap.ADMG.parse("A -> C; A <-> B <-> C")


def target_of(data):
    table = tabulate(data)
    return GraphTarget(ap.Knowledge().bind(table.variables), Estimator(table, ap.LatentClass(), 1))


def replicate_of(target, draws):
    return Replicate(target, Options("mcmc", draws, 0, 4, 0.025, 1), 4, 1, None)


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
    draws = [Draw(graph, (Guessed(part, exact + error, 4.0),))] * 600 + [Draw(graph)]
    weights = np.exp(log_weights(draws, np.random.default_rng(1), target, None))
    assert weights[-1] == 1
    assert weights[:-1].mean() == pytest.approx(math.exp(-error), abs=4 * weights[:-1].std() / 600**0.5)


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
    tuning.tune(replicate_of(target, 2000), [])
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


def test_more_states_of_an_idle_cause_are_not_ruled_out_by_laplaces_method():
    """Averaging over states evens out a table, which suits this one. The mode has empty states, and hides that."""
    data = pd.DataFrame(np.random.default_rng(1).integers(3, size=(900, 4)), columns=list("ABCD"))
    target, part = target_of(data), part_of("{A B} -> C; C <-> D")
    estimate = target.estimate(part, settled=True)
    runs = [target.estimator.anneal(part, term, 30).log_evidence for term in estimate.terms]
    assert estimate.terms[-1].laplace.log_evidence < runs[-1] - 10
    assert estimate.log_evidence == pytest.approx(logsumexp(runs, b=1 / 3), abs=4 * estimate.error(3.0))
    assert estimate.laplace_share == 0


def test_a_sample_that_goes_on_follows_the_evidences_as_they_are_by_then():
    target, part = target_of(FEW_ROWS[["A", "B"]]), part_of("A <-> B")
    graphs = [
        MaskGraph.of(ap.ADMG.parse(edge + cause))
        for edge in ("A; B", "A -> B", "B -> A")
        for cause in ("", "; A <-> B")
    ]
    target.estimate_all(confounded_parts(graphs), True, None, "")
    drawing = sampling.WeightedDraws(replicate_of(target, 1000))
    known = target.estimates[part]
    for gain, length in ((0.0, 1000), (2.0, 1250), (-1.0, 1563)):
        target.estimates[part] = known._replace(log_evidence=known.log_evidence + gain)
        sample, parts, _ = drawing.grown(length)
        exact = softmax([target.log_posterior(graph, target.log_evidence) for graph in graphs])[1]
        holds = (sample.components == parts.index(part)).any(axis=1, keepdims=True)
        assert sample.trace.shape == (4, length)
        assert sample.probabilities @ holds == pytest.approx(exact, abs=4 * sample.chain_error(holds)[0])


def test_a_component_of_the_least_positive_probability_needs_no_annealing():
    target, part = target_of(FEW_ROWS), part_of("A <-> B; C")
    target.estimate(part, settled=True)
    target.inflation = 1e6  # so that every term is rough
    empty = MaskGraph((0, 0, 0), ())
    sample, parts = collect([empty], np.ones(1), None, target.estimates, target.inflation)
    faults = Refiner(target, 0.025, None).faults
    assert faults(sample, parts, {part: 0.5})
    assert not faults(sample, parts, {part: math.ulp(0)})
