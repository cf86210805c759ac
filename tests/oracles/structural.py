"""Structural models with every unit listed, so that any query is a plain sum, and a dense program over them."""

import itertools
import math

import numpy as np
import pandas as pd
from scipy.optimize import linprog

import admg2pymc as ap
from admg2pymc.compiler.language import COMPARISONS, Arithmetic, Probability, Response, parse_query


class Model:
    """`responses[name]` is (units, *parents' levels), and `shares` is each unit's probability."""

    def __init__(self, graph, levels, responses, shares):
        self.graph, self.responses, self.shares = graph, responses, shares
        self.levels = {name: tuple(range(levels[name])) for name in graph.nodes}

    def solve(self, name, settings):
        if name in settings:
            return self.side(settings[name])
        parents = [self.solve(parent, settings) for parent in self.graph.parents(name)]
        return self.responses[name][(np.arange(len(self.shares)), *parents)]

    def side(self, value):
        if isinstance(value, Response):
            return self.solve(value.variable, dict(value.settings))
        return np.full(len(self.shares), value)

    def holds(self, events):
        each = [COMPARISONS[how](self.side(left), self.side(right)) for left, how, right in events]
        return np.all([np.ones(len(self.shares), bool), *each], axis=0)

    def ratio(self, query):
        """Each unit's part in the numerator and in the denominator, for a query that is one ratio."""
        if isinstance(query, Arithmetic):
            (left, below), (right, _) = self.ratio(query.left), self.ratio(query.right)
            return (left, right) if query.sign == "/" else (left - right, below)
        own = self.holds(query.events) if isinstance(query, Probability) else self.side(query.response)
        return 1.0 * own * self.holds(query.given), 1.0 * self.holds(query.given)

    def value(self, query):
        query = parse_query(query, self.levels) if isinstance(query, str) else query
        if isinstance(query, float):
            return query
        with np.errstate(divide="ignore", invalid="ignore"):
            if isinstance(query, Arithmetic):
                how = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}[query.sign]
                return how(self.value(query.left), self.value(query.right))
            return np.divide(*(self.shares @ own for own in self.ratio(query)))

    def cells(self, settings=None):
        """The number of each unit's cell."""
        values = [self.solve(name, settings or {}) for name in self.levels]
        return np.ravel_multi_index(values, [len(own) for own in self.levels.values()])

    def table(self, n=10**11, settings=None):
        """The exact table, as counts."""
        frame = pd.DataFrame(itertools.product(*self.levels.values()), columns=list(self.levels))
        shares = np.bincount(self.cells(settings), self.shares, len(frame))
        frame = frame.astype({name: pd.CategoricalDtype(own) for name, own in self.levels.items()})
        return frame.assign(count=np.rint(n * shares).astype(np.int64))


def random_model(graph, rng, levels=None, states=3, noise=3):
    """Each cause has `states` states, and each variable `noise` of its own. With enough, no cell is empty."""
    graph = ap.ADMG.parse(graph) if isinstance(graph, str) else graph
    levels = dict.fromkeys(graph.nodes, 2) | (levels or {})
    causes = sorted(map(sorted, graph.confounded))
    sizes = [states] * len(causes) + [noise] * len(graph.nodes)
    units = np.indices(sizes).reshape(len(sizes), -1)
    shares = math.prod(rng.dirichlet([2] * size)[own] for size, own in zip(sizes, units, strict=True))
    responses = {}
    for place, name in enumerate(graph.nodes):
        read = [k for k, cause in enumerate(causes) if name in cause] + [len(causes) + place]
        shape = [sizes[k] for k in read] + [levels[parent] for parent in graph.parents(name)]
        every = np.broadcast_to(np.arange(noise).reshape(-1, *[1] * len(graph.parents(name))), shape)
        every = np.where(every < levels[name], every, rng.integers(levels[name], size=shape))
        responses[name] = rng.permuted(every, axis=len(read) - 1)[tuple(units[read])]
    return Model(graph, levels, responses, shares)


def random_graph(rng, names, arrows=0.5, causes=0.3):
    pairs = list(itertools.combinations(names, 2))
    return ap.ADMG(
        [p for p in pairs if rng.random() < arrows], [p for p in pairs if rng.random() < causes], names
    )


def every_type(graph, levels):
    """A unit for each joint response type, all equally likely."""
    shapes = {name: [levels[parent] for parent in graph.parents(name)] for name in graph.nodes}
    options = [
        list(itertools.product(range(levels[name]), repeat=math.prod(own))) for name, own in shapes.items()
    ]
    chosen = np.indices(list(map(len, options))).reshape(len(options), -1)
    responses = {
        name: np.array(own)[picks].reshape(-1, *shapes[name])
        for name, own, picks in zip(shapes, options, chosen, strict=True)
    }
    return Model(graph, levels, responses, np.full(chosen.shape[1], 1 / chosen.shape[1]))


def dense_bounds(model, query):
    """By Charnes and Cooper's program, for a graph whose variables are roots that are set or share one cause."""
    graph, (cause,) = model.graph, model.graph.confounded
    roots = [name for name in graph.nodes if name not in cause]
    types = every_type(graph, {name: len(own) for name, own in model.levels.items()})
    rows = []
    for values in itertools.product(*(model.levels[root] for root in roots)):
        settings = dict(zip(roots, values, strict=True))
        own, seen = types.cells(settings), model.cells(settings)
        rows += [(own == cell) - model.shares @ (seen == cell) for cell in np.unique(own)]
    above, below = types.ratio(parse_query(query, model.levels))
    matrix, targets = np.vstack([*rows, below]), np.append(np.zeros(len(rows)), 1)
    return tuple(sign * linprog(sign * above, A_eq=matrix, b_eq=targets).fun for sign in (1, -1))
