"""What `effect` returns."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from admg2pymc.compiler.assumptions import is_tied
from admg2pymc.compiler.expressions import UNBOUNDED, Span
from admg2pymc.data.table import CountTable
from admg2pymc.display import Report, Result, brief
from admg2pymc.effects.ranges import Ranges, united
from admg2pymc.errors import InputError
from admg2pymc.graph.admg import ADMG
from admg2pymc.priors import LatentClass, Prior
from admg2pymc.runtime.arviz_compat import inference_data

_IF_COMPLETE = ", if the search missed nothing"
_MOST_NAMED = 12  # covariates


class GraphEffect(NamedTuple):
    graph: ADMG
    probability: float  # NaN without a posterior over graphs
    weight: float  # its share of the draws
    ranges: Ranges
    median: float  # of its own posterior; NaN without draws
    found: bool = (
        True  # False for the fullest graph that a search's knowledge allows, which only widens the interval
    )


class Adjustment(NamedTuple):
    """What an analysis by rows adds."""

    covariates: tuple[str, ...]
    overlap: pd.DataFrame | None = None  # None if it was stopped first
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Effect(Result):
    """What the data, the graph and the prior say of one quantity.

    Attributes:
        query: The quantity, as text.
        assume: The assumptions.
        level: The level of `interval`.
        prior: The prior of `idata`.
        converged: Whether the draws passed their checks and the work was not cut short.
        complete: False if `max_time` or Ctrl-C cut the work short. The ranges are then valid but may be wide.
        refuted: Whether `check` refutes `graph`, or None if size or time prevented a verdict.
        random_seed: The seed that repeats the draws and the folds. The ranges of a count table need none.
    """

    query: str
    assume: tuple[str, ...]
    level: float
    prior: Prior
    converged: bool
    complete: bool
    refuted: bool | None
    random_seed: int
    _graphs: tuple[GraphEffect, ...]
    _draws: np.ndarray | None  # (chains, draws)
    _data: CountTable
    _adjustment: Adjustment | None = None

    @property
    def graph(self) -> ADMG:
        """The graph; of several, the one that was found, or the first of `by_graph()`."""
        return self._graphs[0].graph

    @property
    def bounds(self) -> Span | None:
        """Holds the value in every model that fits best. None under `LatentClass`, unless it is identified."""
        return self._ranges.bounds

    @property
    def inner(self) -> Span | None:
        """The values that such models were found to reach, or None if none was found."""
        return self._ranges.inner

    @property
    def sharp(self) -> bool:
        """Whether `inner` agrees with `bounds` to 1e-4, which proves that no valid bounds are narrower."""
        return self._ranges.sharp

    @property
    def identified(self) -> bool:
        """Whether the quantity has one value at every table inside the model, and not at this one alone."""
        return self._ranges.identified

    @property
    def interval(self) -> Span | None:
        """The bounds, widened by sampling error to hold the true value with probability `level`. No prior enters.

        After a search it also spans the fullest graph that the knowledge allows.
        """
        return self._ranges.interval

    @property
    def estimate(self) -> float | None:
        """The value, or None unless it is identified on these data."""
        return self.bounds[0] if self.bounds is not None and self.identified and self._is_point else None

    @property
    def standard_error(self) -> float | None:
        """Of `estimate`. From a count table it is the one that the interval's length implies."""
        return None if self.estimate is None else self._ranges.error

    @property
    def covariates(self) -> tuple[str, ...]:
        """Those that were given, and then any of the graph's variables that were handled as covariates."""
        return () if self._adjustment is None else self._adjustment.covariates

    def summary(self) -> pd.DataFrame:
        """One row, labelled by the query, so that `pd.concat` makes a table of several effects."""
        numbers = [
            self.estimate,
            self.standard_error,
            *(self.bounds or [None] * 2),
            *(self.interval or [None] * 2),
        ]
        names = ["estimate", "standard_error", "low", "high", "interval_low", "interval_high"]
        row = dict(zip(names, np.array(numbers, float), strict=True))
        rest = {"level": self.level, "identified": self.identified, "n": self.n, "refuted": self.refuted}
        return pd.DataFrame([row | rest], pd.Index([self.query], name="query"))

    def overlap(self) -> pd.DataFrame:
        """For each row that was used, on the data's index, the fitted chances that the estimate divides by.

        The last column, `thin`, marks the units that had almost no chance of an arm that the query needs.
        """
        if self._adjustment is None or self._adjustment.overlap is None:
            why = (
                "it was stopped early"
                if self._adjustment
                else "it was worked out from a count table, with no covariates"
            )
            raise InputError(f"this effect has no fitted chances, since {why}")
        return self._adjustment.overlap.copy()

    @cached_property
    def idata(self) -> Any:
        """The posterior under `prior`, or None without draws. `posterior["effect"]` has dims (chain, draw)."""
        import xarray as xr

        if self._draws is None:
            return None
        coords = dict(zip(("chain", "draw"), map(np.arange, self._draws.shape), strict=True))
        return inference_data(xr.Dataset({"effect": (tuple(coords), self._draws)}, coords))

    def by_graph(self) -> pd.DataFrame:
        """A row for each graph, with its own bounds, interval and posterior median.

        Over a `GraphPosterior` a row stands for all graphs that agree in what the query reads, and `probability`
        is theirs together. `weight` is its share of the mixture. After a search the last row, where `found` is
        False, is the fullest graph that the knowledge allows.
        """
        rows = [
            {"graph": row.graph, "probability": row.probability, "weight": row.weight}
            | dict(zip(("low", "high"), row.ranges.bounds or (math.nan,) * 2, strict=True))
            | {"sharp": row.ranges.sharp, "identified": row.ranges.identified}
            | dict(
                zip(("interval_low", "interval_high"), row.ranges.interval or (math.nan,) * 2, strict=True)
            )
            | {"median": row.median, "found": row.found}
            for row in self._graphs
        ]
        return pd.DataFrame(rows).drop(columns=[] if self._is_mixture else ["probability", "weight"])

    def _report(self) -> Report:
        figures = self._figures() or [("bounds", "none")]
        return Report([self.query, self._setting()], figures, self._sentences())

    @cached_property
    def _ranges(self) -> Ranges:
        interval = united([row.ranges for row in self._graphs]).interval
        return united([row.ranges for row in self._found])._replace(interval=interval)

    @property
    def _found(self) -> list[GraphEffect]:
        return [row for row in self._graphs if row.found]

    @property
    def _fullest(self) -> GraphEffect | None:
        return None if self._graphs[-1].found else self._graphs[-1]

    @property
    def _is_mixture(self) -> bool:
        return not math.isnan(self._graphs[0].probability)

    def _quantiles(self) -> np.ndarray | None:
        """The posterior's central interval and, between its ends, the median."""
        if self._draws is None or np.isnan(self._draws).all():
            return None
        return np.nanquantile(
            self._draws, [(1 - self.level) / 2, 0.5, (1 + self.level) / 2], method="nearest"
        )

    def _setting(self) -> str:
        graphs = f"in {brief(self.graph)}" if len(self._found) == 1 else f"over {len(self._found)} graphs"
        if self._is_mixture:
            held = sum(row.probability for row in self._found)
            graphs += f" ({'a sample, with ' if held < 0.98 else ''}{held:.0%} of the posterior over graphs)"
        assuming = f", assuming {' and '.join(self.assume)}" if self.assume else ""
        shown = (
            ", ".join(self.covariates)
            if len(self.covariates) <= _MOST_NAMED
            else f"{len(self.covariates)} covariates"
        )
        return f"{graphs}{f', given {shown}' if shown else ''}{assuming}; {self._data.size_in_words()}"

    def _figures(self) -> list[tuple[str, str]]:
        share, figures = f"{100 * self.level:g}%", []
        if self._adjustment is not None and self.estimate is not None:
            error = (
                ""
                if self.standard_error is None
                else f", standard error {number_in_words(self.standard_error)}"
            )
            figures.append(("estimate", f"{number_in_words(self.estimate)}  identified{error}"))
        elif self.bounds is not None:
            kind = "identified" if self.identified else "not identified"
            if self.identified and not self._is_point:
                kind = "identified, but not on this table"
            shown = number_in_words(self.bounds[0]) if self._is_point else span_in_words(self.bounds)
            status = f"{kind}, {'sharp' if self.sharp else 'not proven sharp'}"
            status += _IF_COMPLETE * (self._fullest is not None)
            figures.append(
                ("bounds", f"{shown}  {status if self.complete or self.sharp else 'stopped early'}")
            )
        if self.inner is not None and not self.sharp:
            figures.append(("reached", span_in_words(self.inner)))
        if self.interval is not None:
            figures.append((f"{share} interval", span_in_words(self.interval)))
        if (quantiles := self._quantiles()) is not None:
            low, median, high = quantiles
            summary = f"median {number_in_words(median)}, {share} in {span_in_words((low, high))}"
            summary += _IF_COMPLETE * (self._fullest is not None and not self._is_mixture)
            figures.append(("posterior", summary + ("" if self.converged else "  NOT CONVERGED")))
        return figures

    @property
    def _is_point(self) -> bool:
        return self.bounds is not None and self.bounds[1] - self.bounds[0] < 1e-6

    def _sentences(self) -> list[str]:
        said = []
        if self.refuted:
            said.append(f"The data REFUTE {brief(self.graph)}, and every figure here assumes it; see check.")
        if not self.complete:
            said.append("The work was stopped early, so the ranges may be wider than they need be.")
        if self._adjustment is not None:
            said += self._adjustment.notes
        if self.bounds is not None and self.covariates:
            said.append(
                "The graph is taken to hold given the covariates, whose effects were learnt out of fold."
            )
        elif self.bounds is not None and (self._adjustment is None or self.estimate is None):
            said.append("The bounds are what the graph and this table allow, without sampling error.")
        if self.interval is not None:
            advice = "" if self.refuted and self._fullest is None else ": it is the one to report"
            said.append(f"The interval includes sampling error and needs no prior{advice}.")
        if self._fullest is not None:
            said.append(_of_search(self._fullest))
        if self._draws is not None:
            said.append(self._of_posterior())
        if self._draws is not None and (undefined := np.isnan(self._draws).mean()):
            said.append(f"It leaves out the {undefined:.1%} of draws in which a condition cannot happen.")
        if isinstance(self.prior, LatentClass) and not self.identified and self._adjustment is None:
            said.append("LatentClass rests on few states of each hidden cause, so it gives no bounds.")
        if len(self._found) > 1:
            said.append("The ranges span all the graphs found.")
        if len(self._graphs) > 1:
            said.append("by_graph() has each graph's own ranges.")
        if self._draws is None and self.interval is not None and self.covariates:
            said.append("With covariates no posterior is drawn.")
        elif self.interval is not None and is_tied(self.graph, self.assume, self._data.levels):
            said.append(
                "With selection, latent levels or assumptions on the population, no posterior is drawn."
            )
        if self.refuted is None:
            said.append("Whether the graph fits was not checked.")
        return said

    def _of_posterior(self) -> str:
        whose = "The posterior"
        if len(self._graphs) > 1:
            whose = (
                "The posterior mixes the graphs, and" if self._is_mixture else "The found graph's posterior"
            )
        if self.identified and self._is_point:
            return f"{whose} adds the prior, which more data would outweigh."
        return f"{whose} adds the prior, which decides where in the range it lies."


def _of_search(fullest: GraphEffect) -> str:
    said = (
        "An arrow or a hidden cause may have been too weak for the search to find, so the interval also spans "
        f"the fullest graph that the knowledge allows: {brief(fullest.graph)}."
    )
    if fullest.ranges.identified:
        return said
    low, high = fullest.ranges.bounds or UNBOUNDED
    return (
        f"{said} That graph leaves the value open{', and allows 0' * (low <= 0 <= high)}. To narrow the interval, "
        "give the search knowledge of what was randomized, or of the order of the variables and the hidden causes "
        "that are forbidden."
    )


def number_in_words(value: float) -> str:
    if abs(value) >= 1000:
        return f"{value:.1f}"
    return f"{value:.4f}" if abs(value) >= 0.01 or not value else f"{value:.3g}"


def span_in_words(span: Span) -> str:
    return f"[{number_in_words(span[0])}, {number_in_words(span[1])}]"
