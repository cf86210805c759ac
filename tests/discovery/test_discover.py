import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln, logsumexp

import admg2pymc as ap
from admg2pymc.errors import InputError, InputWarning
from admg2pymc.priors import SEARCH_CONCENTRATIONS
from examples.benchmarks import discovery_small
from examples.published import BELL, BELL_MUNICH, INSTRUMENT, count_table

PRIORS = pytest.mark.parametrize("prior", [ap.Canonical(), ap.LatentClass()], ids=["canonical", "latent"])


def noisy(values, rng, levels=2, noise=0.2):
    return np.where(rng.random(len(values)) < noise, rng.integers(levels, size=len(values)), values)


def chain(n=2000):
    rng = np.random.default_rng(1)
    a = rng.integers(2, size=n)
    b = noisy(a, rng, noise=0.4)
    return pd.DataFrame({"A": a, "B": b, "C": noisy(b, rng, noise=0.4)})


def collider(n=2000):
    rng = np.random.default_rng(1)
    a, b = rng.integers(2, size=(2, n))
    return pd.DataFrame({"A": a, "B": b, "C": noisy(a | b, rng)})


def symptoms(n=3000, states=3):
    """A hidden cause of A to E, and a child F of E."""
    rng = np.random.default_rng(1)
    hidden = rng.integers(states, size=n)
    columns = {name: noisy(hidden, rng, states, 0.4) for name in "ABCDE"}
    return pd.DataFrame(columns | {"F": noisy(columns["E"], rng, states, 0.4)})


def family_cost(data, child, parents, concentrations):
    """The Dirichlet-multinomial cost of a table, which has any one of the concentrations."""
    counts = pd.crosstab([data[parent] for parent in parents] or np.zeros(len(data)), data[child]).to_numpy()
    evidences = [
        (gammaln(counts + each) - gammaln(each)).sum()
        - (gammaln(counts.sum(axis=1) + counts.shape[1] * each) - gammaln(counts.shape[1] * each)).sum()
        for each in concentrations
    ]
    return math.log(len(concentrations)) - logsumexp(evidences)


def dag_objective(data, graph, concentrations):
    """On three variables the first arrow costs log 3 nats, and each further one 1."""
    graph = ap.ADMG.parse(graph)
    families = (family_cost(data, node, graph.parents(node), concentrations) for node in graph.nodes)
    return sum(families) + math.log(3) + len(graph.directed) - 1


@PRIORS
def test_a_collider_is_oriented(prior):
    found = ap.discover(collider(), prior=prior, random_seed=1)
    assert found.graph == ap.ADMG.parse("A -> C; B -> C")
    assert found.complete
    assert ap.ADMG.parse("A <-> C; B -> C") in found.alternatives
    assert (found.edges()["remove"] > 100).all()
    for edge in found.edges().itertuples():
        ends = {edge.source, edge.target}
        joined = [any(ends <= set(link) for link in (*g.directed, *g.confounded)) for g in found.alternatives]
        assert edge.adjacent == all(joined)


@PRIORS
def test_a_chain_lists_its_equivalents_and_no_direction_is_firm(prior):
    found = ap.discover(chain(), prior=prior, random_seed=1)
    assert not found.graph.confounded
    equivalents = {ap.ADMG.parse(text) for text in ("A -> B -> C", "C -> B -> A", "B -> {A C}")}
    assert equivalents <= {found.graph, *found.alternatives}
    assert found.graph not in found.alternatives
    assert ap.ADMG.parse("A -> B; C -> B") not in found.alternatives
    assert not found.edges()["shared"].any()
    assert (found.edges()["remove"] > 100).all()


@PRIORS
def test_independent_columns_get_no_edge(prior):
    found = ap.discover(count_table("AB", [500] * 4), counts="count", prior=prior, random_seed=1)
    assert found.graph == ap.ADMG(nodes=["A", "B"])
    assert found.edges().empty


@pytest.mark.parametrize("states", [2, 3, 4])
def test_a_hidden_cause_is_found_with_its_members_and_states(states):
    truth, chosen = ap.ADMG([("E", "F")], [tuple("ABCDE")]), {tuple("ABCDE"): states}
    found = ap.discover(symptoms(states=states), prior=ap.LatentClass(mechanisms="table"), random_seed=1)
    assert found.graph == truth
    assert found.prior == ap.LatentClass(
        chosen, table_concentration=SEARCH_CONCENTRATIONS, mechanisms="table"
    )
    # A slope is cheap, so chance may add an arrow, which must then be shown as a tie.
    found = ap.discover(symptoms(states=states), random_seed=1)
    assert truth in (found.graph, *found.alternatives) and found.prior.states == chosen


def test_stated_states_are_kept():
    found = ap.discover(symptoms(), prior=ap.LatentClass(states=4), random_seed=1)
    assert found.prior.states == {tuple("ABCDE"): 4}


@pytest.mark.parametrize(("stated", "concentrations"), [(None, SEARCH_CONCENTRATIONS), (1, [1])])
def test_the_objective_and_edge_costs_of_a_dag_are_exact(stated, concentrations):
    data = collider()
    found = ap.discover(
        data, prior=ap.LatentClass(table_concentration=stated, mechanisms="table"), random_seed=1
    )
    objective = dag_objective(data, "A -> C; B -> C", concentrations)
    assert found.objective == pytest.approx(objective, abs=1e-6)
    edge = found.edges().set_index("source").loc["A"]
    for change, graph in {"remove": "A; B -> C", "reverse": "B -> C -> A"}.items():
        assert edge[change] == pytest.approx(dag_objective(data, graph, concentrations) - objective, abs=1e-6)


def test_the_canonical_objective_and_edge_costs_agree_with_score():
    data = collider()
    found = ap.discover(data, random_seed=1)
    assert found.objective == pytest.approx(found.score.wbic, abs=4 * math.hypot(0.5, found.score.mcse))
    edge = found.edges().set_index("source").loc["A"]
    for change, graph in {"remove": "A; B -> C", "reverse": "B -> C -> A"}.items():
        rival = ap.score(graph, data, random_seed=2)
        error = math.hypot(edge["mcse"], rival.mcse, found.score.mcse)
        assert edge[change] == pytest.approx(rival.wbic - found.score.wbic, abs=4 * error)


@pytest.mark.slow
def test_the_instrument_graph_is_listed_where_it_fits():
    data = count_table("ZXY", [2100, 900, 500, 1500, 700, 500, 2000, 1800])
    found = ap.discover(data, counts="count", random_seed=1)
    assert ap.ADMG.parse(INSTRUMENT) in {found.graph, *found.alternatives}


@pytest.mark.slow
def test_a_verma_graph_is_found_across_a_plateau_of_larger_graphs():
    found = ap.discover(discovery_small.sample(discovery_small.VERMA, 49), random_seed=1)
    assert ap.equivalent(found.graph, discovery_small.VERMA)


def test_a_broken_bell_inequality_rules_out_the_local_graph():
    knowledge = ap.Knowledge(randomized=["setting_a", "setting_b"])
    found = ap.discover(BELL_MUNICH, counts="count", knowledge=knowledge, random_seed=1)
    assert ap.score(BELL, BELL_MUNICH, counts="count", random_seed=1).wbic - found.score.wbic > 30
    assert ap.ADMG.parse(BELL) not in found.alternatives


def test_the_search_is_picked_by_size_and_named():
    assert "Canonical search" in repr(ap.discover(collider(), random_seed=1))
    assert "LatentClass search" in repr(ap.discover(symptoms(300), random_seed=1))


@pytest.mark.parametrize("data", [chain(), symptoms(500)], ids=["canonical", "latent"])
def test_the_order_of_columns_and_rows_does_not_matter(data):
    first = ap.discover(data, random_seed=1)
    table = data.iloc[::-1, ::-1].value_counts().reset_index()
    for other in (
        ap.discover(data.iloc[::-1, ::-1], random_seed=1),
        ap.discover(table, counts="count", random_seed=1),
    ):
        assert (other.graph, other.objective, other.alternatives) == (
            first.graph,
            first.objective,
            first.alternatives,
        )
        pd.testing.assert_frame_equal(other.edges(), first.edges())


@PRIORS
def test_a_constant_column_is_named_and_left_alone(prior):
    with pytest.warns(InputWarning, match="constant column: 'K'"):
        found = ap.discover(collider().assign(K="same"), prior=prior, random_seed=1)
    assert found.graph == ap.ADMG.parse("A -> C; B -> C; K")


@PRIORS
def test_duplicated_columns_are_named_and_joined(prior):
    data = chain()[["A", "B"]].assign(copy=lambda rows: rows["A"].map({0: "yes", 1: "no"}))
    with pytest.warns(InputWarning, match="'A', 'copy' duplicate"):
        found = ap.discover(data, prior=prior, random_seed=1)
    assert {"A", "copy"} in [set(edge) for edge in found.graph.directed]


@PRIORS
@pytest.mark.filterwarnings("ignore::admg2pymc.errors.InputWarning")
@pytest.mark.parametrize("data", [chain()[["A"]], chain(3)], ids=["one column", "three rows"])
def test_the_smallest_tables_finish(prior, data):
    found = ap.discover(data, prior=prior, random_seed=1)
    assert found.graph.nodes == tuple(data.columns)
    assert math.isfinite(found.objective)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_time": 0}, "max_time must be"),
        ({"max_time": math.nan}, "max_time must be"),
        ({"max_time": "1"}, "max_time must be"),
        ({"executor": 2}, "executor must be"),
        ({"prior": "canonical"}, "prior must be"),
        ({"prior": ap.LatentClass(states={("A", "Q"): 2})}, "'Q'"),
        ({"knowledge": "A -> B"}, "knowledge must be"),
        ({"knowledge": ap.Knowledge(required="A -> Q")}, "not in the data: 'Q'"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        ap.discover(chain(), **options)


def test_too_many_variables_for_canonical_are_refused():
    with pytest.raises(InputError, match="use prior=LatentClass"):
        ap.discover(pd.DataFrame(np.eye(9, dtype=int)), prior=ap.Canonical())
