import io
import random
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, PathPatch
from scipy.special import kl_div

import admg2pymc as ap
from admg2pymc import plots
from admg2pymc.graph.admg import cause_name
from admg2pymc.plots.charts import _plausible_means

NOT_MATH = r"$\oops$ <b>"  # fails to draw if it is typeset


@pytest.fixture
def ax():
    return Figure(figsize=(9, 6)).add_subplot()


def drawn(ax):
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    return ax


def patches(ax, kind):
    return [patch for patch in ax.patches if type(patch) is kind]


def random_graph(size):
    rng = random.Random(size)
    nodes = [NOT_MATH, *(f"variable {i}" for i in range(1, size))]
    edges = [pair for pair in combinations(nodes, 2) if rng.random() < 2.5 / size]
    return ap.ADMG(edges, [rng.sample(nodes, 3), rng.sample(nodes, 2)], nodes)


@pytest.mark.parametrize("size", [3, 11, 34])
def test_a_graph_shows_everything_and_no_arrow_crosses_a_variable(ax, size):
    graph = random_graph(size)
    assert drawn(plots.graph(graph, ax=ax)) is ax
    labels = {text.get_text().replace("\n", " ") for text in ax.texts}
    assert labels == {*graph.nodes, *map(cause_name, graph.confounded)}
    assert sum(box.get_linestyle() == "--" for box in patches(ax, FancyBboxPatch)) == 2
    assert len(patches(ax, PathPatch)) == len(graph.directed) + 5
    boxes = [box.get_bbox().padded(-0.5) for box in patches(ax, FancyBboxPatch)]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    arrows = [arrow.get_path() for arrow in patches(ax, PathPatch)]
    assert not any(arrow.intersects_bbox(box, filled=False) for arrow in arrows for box in boxes)


def test_a_new_figure_is_made_when_no_axes_are_given():
    ax = plots.graph("A")
    plt.close(ax.figure)
    assert [text.get_text() for text in ax.texts] == ["A"]


@pytest.mark.parametrize(("width", "confounded"), [(1, 0), (2, 3)])
def test_a_deep_graph_keeps_its_labels_legible_and_inside_their_boxes(width, confounded):
    nodes = [f"measure {i}" for i in range(60)]
    ax = plots.graph(ap.ADMG(zip(nodes, nodes[width:], strict=False), [nodes[:confounded]]))
    ax.figure.draw_without_rendering()
    plt.close(ax.figure)
    assert min(text.get_fontsize() for text in ax.texts) >= 6
    assert max(ax.figure.get_size_inches()) < 36
    for text, box in zip(ax.texts, patches(ax, FancyBboxPatch), strict=True):
        assert box.get_window_extent().count_contains(text.get_window_extent().corners()) == 4
        assert ax.bbox.count_contains(box.get_window_extent().corners()) == 4


def test_a_notebook_gets_one_well_formed_picture():
    figures = plt.get_fignums()
    svg = ap.ADMG([(NOT_MATH, "--><script/>")])._repr_svg_()
    assert not ElementTree.fromstring(svg).findall(".//{*}script")
    assert plt.get_fignums() == figures
    assert ap.ADMG()._repr_svg_() is None


def test_comparison(ax):
    ranking = pd.DataFrame(
        {"delta": [0, 86.0], "mcse": [0.3, 0.5], "verdict": ["best", "worse"]}, index=[NOT_MATH, "rival"]
    )
    drawn(plots.comparison(ranking, ax=ax))
    assert [label.get_text() for label in ax.get_yticklabels()] == [NOT_MATH, "rival"]
    assert ax.containers[1][2][0].get_segments()[0].tolist() == [[85, 1], [87, 1]]


def test_fitted_names_the_cells_that_misfit(ax):
    data = pd.DataFrame({NOT_MATH: [0, 0, 1, 1], "Y": [0, 1, 0, 1], "n": [900, 100, 100, 900]})
    score = ap.score(ap.ADMG(nodes=[NOT_MATH, "Y"]), data, counts="n", prior=ap.LatentClass(), random_seed=1)
    drawn(plots.fitted(score, ax=ax))
    misfits = np.asarray(ax.collections[2].get_offsets())
    assert misfits[:, 0] == pytest.approx(500, rel=0.01)
    assert sorted(misfits[:, 1]) == [100, 100, 900, 900]
    assert NOT_MATH in ax.get_legend().texts[1].get_text()


def test_the_band_ends_at_a_deviance_residual_of_three():
    counts = np.array([1, 7, 1e4, 1e9])
    for means in _plausible_means(counts):
        assert 2 * kl_div(counts, means) == pytest.approx(9, rel=3e-3)


def test_edge_probabilities_say_what_is_left_out(ax):
    rows = [(NOT_MATH, f"Y{i}", "<->" if i == 1 else "->", 0.9 / 10**i, 0.01) for i in range(12)]
    edges = pd.DataFrame(rows[::-1], columns=["source", "target", "kind", "probability", "mcse"])
    drawn(plots.edge_probabilities(edges, ax=ax))
    assert [label.get_text() for label in ax.get_yticklabels()[:2]] == [
        f"{NOT_MATH} → Y0",
        f"{NOT_MATH} ↔ Y1",
    ]
    assert max(bar.get_width() for bar in ax.patches) == 0.9
    assert "2 more edges" in ax.get_xlabel()


@pytest.mark.parametrize("plot", [plots.graph, plots.comparison, plots.fitted, plots.edge_probabilities])
def test_the_wrong_input_is_refused(plot):
    with pytest.raises(ap.InputError):
        plot(pd.DataFrame({"A": [1]}))
