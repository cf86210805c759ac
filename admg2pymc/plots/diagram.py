"""Draws a graph with its hidden causes."""

from __future__ import annotations

import io
import re
from collections.abc import Hashable
from itertools import pairwise
from typing import NamedTuple, cast

import networkx as nx
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D, Bbox, Transform

from admg2pymc.discovery.result import Discovery
from admg2pymc.errors import GraphError, SizeError
from admg2pymc.graph.admg import ADMG, any_graph, cause_name, has_hidden_parents, sorted_causes
from admg2pymc.plots.layout import Box, Layout, lay_out
from admg2pymc.plots.style import BLUE, INK, ORANGE, PLAIN, axes_or_new, wrapped

MAX_ARROWS = 1000

# In points, before scaling to fit the axes.
_FONT = 10.0
_ARROWHEAD = 6.0
_MARGIN = 10.0
_FIGURE_PADDING = 6.0  # what matplotlib leaves around the axes
_POINTS_PER_INCH = 72
_MAX_ZOOM = 1.4
_LEGIBLE_ZOOM = 0.65  # keeps labels above 6 points
_PAGE = 18.0 * _POINTS_PER_INCH  # a new figure is larger only to stay legible
_LARGEST_PAGE = 100.0 * _POINTS_PER_INCH

Point = tuple[float, float]
Arrows = frozenset[tuple[str, str]]


class _Latent(NamedTuple):
    name: str


class _Picture(NamedTuple):
    layout: Layout
    turn: Affine2D  # from the layout, which runs left to right, to the page
    bounds: Bbox  # on the page

    def zoom_to_fit(self, width: float, height: float) -> float:
        return min(_MAX_ZOOM, width / self.bounds.width, height / self.bounds.height)

    def inches(self) -> Point:
        zoom = min(
            _MAX_ZOOM if self.bounds.width < 5 * _POINTS_PER_INCH else 1,
            max(_LEGIBLE_ZOOM, self.zoom_to_fit(_PAGE, _PAGE)),
            self.zoom_to_fit(_LARGEST_PAGE, _LARGEST_PAGE),
        )
        width, height = ((zoom * side + _FIGURE_PADDING) / _POINTS_PER_INCH for side in self.bounds.size)
        return width, height


def graph(graph: ADMG | str | Discovery, *, ax: Axes | None = None) -> Axes:
    """Draw a graph from left to right or, if it is too deep for that, from the top down.

    Each hidden cause is a dashed box with dashed arrows, under the name that results give it, such as "U(X, Y)".
    Where any has a parent, they are drawn and named as in the graph's text.
    A `Discovery`'s arrows that are not `shared` have hollow heads.
    A latent variable with levels is dashed too, and a selection node is grey.
    A new figure is made large enough for labels of 6 points.

    Raises:
        ValueError: if the graph is empty, or has more than 1,000 arrows.
    """
    unshared = graph._unshared() if isinstance(graph, Discovery) else frozenset()
    graph = graph.graph if isinstance(graph, Discovery) else any_graph(graph)
    picture = _picture(graph, (_PAGE, _PAGE) if ax is None else _room(ax))
    if ax is None:
        ax = axes_or_new(None, *picture.inches())
        ax.set_axis_off()
        cast(
            Figure, ax.figure
        ).draw_without_rendering()  # lets the axes fill the figure before the labels are sized
    return _draw(picture, graph, ax, unshared)


def as_svg(graph: ADMG, unshared: Arrows) -> str:
    """The picture for a notebook, made without pyplot so that no second copy is shown."""
    picture = _picture(graph, (_PAGE, _PAGE))
    figure = Figure(figsize=picture.inches())
    _draw(picture, graph, figure.add_axes((0, 0, 1, 1)), unshared)
    svg = io.StringIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def _picture(graph: ADMG, room: Point) -> _Picture:
    dag = _arrows(graph)
    sizes = {node: _size(node) for node in dag}
    across = _turned(lay_out(dag, sizes), 0)
    if across.zoom_to_fit(*room) >= _LEGIBLE_ZOOM:
        return across
    down = _turned(lay_out(dag, {node: (height, width) for node, (width, height) in sizes.items()}), -90)
    return max(across, down, key=lambda picture: picture.zoom_to_fit(*room))


def _arrows(graph: ADMG) -> nx.DiGraph:
    """A variable is keyed by its name, and a hidden cause by the tuple of its members or as a `_Latent`."""
    if not graph.nodes:
        raise GraphError("the graph has no variables to draw")
    drawn = graph.drawn if has_hidden_parents(graph) else graph
    keys = {name: name if name in graph.nodes else _Latent(name) for name in drawn.nodes}
    causes, dag = sorted_causes(drawn), nx.DiGraph()
    dag.add_nodes_from([*keys.values(), *causes])
    dag.add_edges_from((keys[tail], keys[head]) for tail, head in sorted(drawn.directed))
    dag.add_edges_from((cause, keys[member]) for cause in causes for member in cause)
    if dag.number_of_edges() > MAX_ARROWS:
        raise SizeError(
            f"the graph has {dag.number_of_edges():,} arrows, and at most {MAX_ARROWS:,} are drawn"
        )
    return dag


def _name(node: Hashable) -> str:
    return (
        node.name if isinstance(node, _Latent) else cause_name(node) if isinstance(node, tuple) else str(node)
    )


def _label(node: Hashable) -> str:
    if isinstance(node, _Latent) or not isinstance(node, tuple):
        return wrapped(_name(node), 16)
    unbroken = re.sub("(?<!,) ", "\N{NO-BREAK SPACE}", cause_name(node))  # lines break between members
    return wrapped(unbroken, 24).replace("\N{NO-BREAK SPACE}", " ")


def _size(node: Hashable) -> Point:
    lines, font = _label(node).split("\n"), FontProperties(size=_FONT)
    width = max(text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] for line in lines)
    return max(24, 1.05 * width + 12), 1.2 * _FONT * len(lines) + 10


def _turned(layout: Layout, degrees: float) -> _Picture:
    boxes = [*layout.boxes.values(), *(lane for route in layout.lanes.values() for lane in route)]
    turn = Affine2D().rotate_deg(degrees)
    corners = turn.transform(Bbox.union(list(map(_outline, boxes))).corners())
    return _Picture(layout, turn, Bbox([corners.min(axis=0), corners.max(axis=0)]).padded(_MARGIN))


def _outline(box: Box) -> Bbox:
    return Bbox.from_bounds(box.x - box.width / 2, box.y - box.height / 2, box.width, box.height)


def _room(ax: Axes) -> Point:
    width, height = (pixels * _POINTS_PER_INCH / ax.figure.dpi for pixels in ax.bbox.size)
    return width, height


def _draw(picture: _Picture, graph: ADMG, ax: Axes, unshared: Arrows) -> Axes:
    width, height = _room(ax)
    zoom, place = picture.zoom_to_fit(width, height), picture.turn + ax.transData
    x, y = picture.bounds.get_points().mean(axis=0)
    ax.set_xlim(x - width / zoom / 2, x + width / zoom / 2)
    ax.set_ylim(y - height / zoom / 2, y + height / zoom / 2)
    ax.set_aspect("equal")
    ax.set_axis_off()
    for (tail, head), points in _routes(picture.layout).items():
        _draw_arrow(
            ax, points, not isinstance(tail, str), (_name(tail), _name(head)) in unshared, zoom, place
        )
    if unshared:
        ax.text(0, 0, "hollow head: not shared", fontsize=7, color=INK, va="bottom", transform=ax.transAxes)
    for node, box in picture.layout.boxes.items():
        _draw_node(ax, node, graph, box, zoom, place)
    return ax


def _routes(layout: Layout) -> dict[tuple[Hashable, Hashable], list[Point]]:
    """Each edge's points. Arrows into one box are spread down its side, in the order in which they come."""
    routes = {}
    for (tail, head), lanes in layout.lanes.items():
        start = layout.boxes[tail]
        # An edge bends only between columns, where there is no box to run into.
        routes[tail, head] = [(start.x + width / 2, start.y) for width in (start.width, start.column_width)]
        routes[tail, head] += [(lane.x + side * lane.width / 2, lane.y) for lane in lanes for side in (-1, 1)]
    for node, box in layout.boxes.items():
        arriving = sorted(
            (route for edge, route in routes.items() if edge[1] == node), key=lambda r: r[-1][1]
        )
        spacing = min(_ARROWHEAD, (box.height - 4) / max(1, len(arriving)))
        for place, route in enumerate(arriving):
            y = box.y + spacing * (place - (len(arriving) - 1) / 2)
            route += [(box.x - width / 2 - _ARROWHEAD, y) for width in (box.column_width, box.width)]
    return routes


def _draw_arrow(
    ax: Axes, points: list[Point], hidden: bool, hollow: bool, zoom: float, place: Transform
) -> None:
    vertices = [points[0]]
    for (x0, y0), (x1, y1) in pairwise(points):
        vertices += [(0.6 * x0 + 0.4 * x1, y0), (0.4 * x0 + 0.6 * x1, y1), (x1, y1)]
    curve = Path(vertices, [Path.MOVETO, *[Path.CURVE4] * (len(vertices) - 1)])
    color, line = (ORANGE, "--") if hidden else ("#444444", "-")
    ax.add_artist(PathPatch(curve, fill=False, color=color, lw=0.9 * zoom, ls=line, transform=place))
    x, y = points[-1]
    tip = [(x, y - _ARROWHEAD / 2.6), (x + _ARROWHEAD, y), (x, y + _ARROWHEAD / 2.6)]
    ax.add_artist(
        Polygon(
            tip,
            facecolor="white" if hollow else color,
            edgecolor=color,
            lw=0.7 * zoom * hollow,
            transform=place,
        )
    )


def _draw_node(ax: Axes, node: Hashable, graph: ADMG, box: Box, zoom: float, place: Transform) -> None:
    is_hidden = not isinstance(node, str) or node in graph.latent_levels
    fill, edge, line = ("#FDEBDD", ORANGE, "--") if is_hidden else ("#EAF3FA", BLUE, "-")
    if node in graph.selected:
        fill, edge = "#D9D9D9", INK
    outline = FancyBboxPatch(_outline(box).p0, box.width, box.height, "round,pad=0,rounding_size=5")
    outline.set(facecolor=fill, edgecolor=edge, linestyle=line, linewidth=zoom, zorder=2, transform=place)
    ax.add_artist(outline)
    label = ax.text(box.x, box.y, _label(node), ha="center", va="center", transform=place, **PLAIN)
    label.set(fontsize=_FONT * zoom, color=INK)
