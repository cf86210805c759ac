"""The commands' flags. One that is not given is None, and leaves the library's default in force."""

from __future__ import annotations

import argparse
import sys
from importlib.metadata import version
from typing import Any, NoReturn

_EXAMPLE = """example: admg2pymc compare trial.csv --graph 'Z -> X -> Y; X <-> Y' --graph rival.dot"""


def say(kind: str, message: str) -> None:
    """Print an error or a warning as one line."""
    print(f"admg2pymc: {kind}: {' '.join(message.splitlines())}", file=sys.stderr)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say("error", f"{message} (see {self.prog} --help)")
        self.exit(2)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="admg2pymc",
        description="Find which causal graph, hidden confounders included, discrete data supports.",
        epilog=_EXAMPLE,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"admg2pymc {version('admg2pymc')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    score = _command(commands, "score", "score one graph by WBIC, in nats; lower is better")
    _add_save(score)
    _add_graphs(score)
    _add_assumptions(score)
    _add_prior(score, "canonical")
    _add_covariates(score)
    _add_sampling(score)

    compare = _command(commands, "compare", "rank rival graphs over the same variables")
    _add_graphs(compare)
    _add_assumptions(compare)
    compare.add_argument("--criterion", choices=["wbic", "evidence", "bic"], help="default: wbic")
    compare.add_argument("--saturated", action="store_true", help="add a rival with no constraints")
    _add_prior(compare, "canonical")
    _add_covariates(compare)
    _add_sampling(compare)

    check = _command(
        commands, "check", "test whether one graph fits, and name the constraints that it breaks"
    )
    check.add_argument("--level", type=float, metavar="P", help="of the test; default: 0.05")
    _add_covariates(check, learnt=True)

    fit = _command(commands, "fit", "draw from the posterior of one graph's model")
    _add_prior(fit, "canonical")
    _add_covariates(fit)
    _add_sampling(fit)
    fit.add_argument(
        "--query", action="append", default=[], metavar="TEXT", help="give its posterior; can be repeated"
    )

    effect = _command(commands, "effect", "bound an interventional or counterfactual quantity")
    _add_query(effect)
    effect.add_argument("--draws", type=int, metavar="N", help="draws per chain; 0 gives the bounds alone")
    effect.add_argument(
        "--no-posterior", dest="posterior", action="store_const", const=False, help="give no draws"
    )
    _add_prior(effect, "canonical")
    _add_covariates(effect, learnt=True, support=True)

    sensitivity = _command(commands, "sensitivity", "say how far a claim must fail to overturn an effect")
    _add_query(sensitivity)
    add = sensitivity.add_argument
    add("--relax", metavar="CLAIM", help="'Z -> Y', 'X <-> Y' or an assumption; default: list them all")
    add("--null", type=float, metavar="VALUE", help="that would overturn it; default: 0, or 1 for a ratio")
    add("--amounts", type=float, action="extend", nargs="+", metavar="A", help="the rows of the curve")
    _add_covariates(sensitivity, learnt=True, support=True)

    for command in (check, fit, effect, sensitivity):
        _add_save(command)
        _add_graphs(command)
        _add_assumptions(command)

    discover = _command(commands, "discover", "search for the best graph, hidden causes included")
    _add_save(discover)
    _add_knowledge(discover)
    discover.add_argument("--start", metavar="TEXT_OR_FILE", help="a graph to search from")
    _add_prior(discover, None)

    posterior = _command(commands, "posterior", "give the posterior probability of every edge")
    _add_save(posterior)
    _add_knowledge(posterior)
    posterior.add_argument("--method", choices=["auto", "enumerate", "mcmc"], help="default: auto")
    _add_prior(posterior, "latent-class")
    _add_chains(posterior.add_argument_group("sampling"), "as a probability")
    return parser


def _command(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        name, help=summary, description=summary, usage="%(prog)s DATA [options]", prog=f"admg2pymc {name}"
    )
    parser.allow_abbrev = False
    parser.add_argument(
        "data", metavar="DATA", help="a CSV, TSV, Excel, Parquet, Feather, Stata or SPSS file"
    )
    parser.add_argument("--seed", type=int, metavar="N", help="the same seed gives the same result")
    parser.add_argument("--max-time", type=float, metavar="SECONDS", help="then give what there is, flagged")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--no-progress", action="store_true", help="show no progress bar")
    group = parser.add_argument_group("data")
    add, counts = group.add_argument, group.add_mutually_exclusive_group().add_argument
    counts("--counts", metavar="COL", help="the column of counts, if DATA is a count table")
    counts(
        "--no-counts", dest="counts", action="store_const", const=False, help="each row is one observation"
    )
    add(
        "--order",
        action="append",
        nargs="+",
        metavar=("COL", "LEVEL"),
        help="a column, then its levels from the lowest to the highest; can be repeated",
    )
    add("--ignore", action="extend", nargs="+", metavar="COL", help="columns to leave out altogether")
    add(
        "--missing",
        choices=["raise", "drop", "model"],
        help="refuse incomplete rows (default), drop or model them",
    )
    add("--intervened", metavar="COL", help="the column that names the variables set in each row")
    add("--weights", metavar="COL", help="the column of survey weights")
    # Every command takes these, so that one which cannot use them says why.
    add(
        "--clusters",
        metavar="COL",
        help="the column of clusters; for check, compare, discover, effect and sensitivity",
    )
    add("--strata", metavar="COL", help="the column of the design's strata; for the same commands")
    add(
        "--na-values",
        action="extend",
        nargs="+",
        metavar="CODE",
        help="your own missing codes, such as -9 or 99",
    )
    add("--na", choices=["missing", "level"], help="what NA, NaN, NULL and their like are")
    add("--letter-case", choices=["merge", "keep"], help="what to do with levels such as Yes and yes")
    add("--sep", type=_separator, metavar="CHAR", help="the separator, or 'tab'; found by default")
    add("--encoding", metavar="NAME", help="such as cp1252 or utf-16; default: utf-8")
    add("--skip-rows", type=_row_count, metavar="N", help="rows above the header")
    add("--sheet", metavar="NAME", help="the sheet of a workbook that has several")
    return parser


def _add_query(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--query", metavar="TEXT", help="such as 'P(Y(X=1) = 1) - P(Y(X=0) = 1)'")
    parser.add_argument("--treatment", metavar="COL", help="with --outcome, asks for the average effect")
    parser.add_argument("--outcome", metavar="COL")
    parser.add_argument("--control", metavar="LEVEL", help="the level of the treatment to compare against")
    parser.add_argument("--event", metavar="LEVEL", help="the level of the outcome whose chance is compared")
    parser.add_argument("--level", type=float, metavar="P", help="of the interval; default: 0.95")


def _add_save(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--save", metavar="FILE", help="also write the whole result, for admg2pymc.load")


def _add_graphs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--graph",
        action="append",
        required=True,
        metavar="TEXT_OR_FILE",
        help="dagitty text such as 'Z -> X -> Y; X <-> Y', DOT, Tetrad text or a bnlearn model string",
    )


def _add_assumptions(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--assume", action="append", metavar="TEXT", help="such as 'X(Z=1) >= X(Z=0)'; can be repeated"
    )


def _add_covariates(parser: argparse.ArgumentParser, learnt: bool = False, support: bool = False) -> None:
    add = parser.add_argument_group("covariates").add_argument
    add(
        "--covariates", action="extend", nargs="+", metavar="COL", help="columns that precede the whole graph"
    )
    if learnt:
        add(
            "--chances",
            action="append",
            nargs=2,
            metavar=("COL", "P"),
            help="a variable, then the known chance of its later level or the column of those",
        )
        add("--learner", choices=["linear", "boosting"], help="default: a blend of both")
    if support:
        add(
            "--support",
            action="append",
            nargs=3,
            metavar=("COL", "LOW", "HIGH"),
            help="the range of a continuous variable",
        )


def _add_prior(parser: argparse.ArgumentParser, default: str | None) -> None:
    add = parser.add_argument_group("prior").add_argument
    add(
        "--prior",
        choices=["canonical", "latent-class"],
        help=f"default: {default or 'by the size of the table'}",
    )
    parser.set_defaults(default_prior=default)
    add("--states", type=int, metavar="N", help="states of each hidden cause")
    add("--concentration", type=float, metavar="A", help="Dirichlet concentration per state")
    add("--table-concentration", type=float, metavar="A", help="the same per table cell, for latent-class")
    add("--max-states", type=int, metavar="N", help="the most states of a hidden cause, for latent-class")
    add(
        "--mechanisms",
        action="extend",
        nargs="+",
        metavar="KIND",
        help="table or additive, for latent-class; or of some variables, as in Y=additive",
    )
    if default == "canonical":  # a search's --belief is about an edge
        add(
            "--belief",
            dest="beliefs",
            action="append",
            nargs=2,
            metavar=("QUERY", "DISTRIBUTION"),
            help="such as 'E(Y(X=1)) - E(Y(X=0))' 'Normal(0.3, 0.05)'; can be repeated",
        )


def _add_sampling(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("sampling")
    _add_chains(group, "in nats")
    group.add_argument("--temperatures", type=int, metavar="N", help="rungs of the tempering ladder")
    group.add_argument("--sampler", choices=["auto", "compiled", "pymc"], help="default: auto")


def _add_chains(group: Any, unit: str) -> None:
    group.add_argument("--target-mcse", type=float, metavar="E", help=f"the Monte Carlo error wanted, {unit}")
    group.add_argument("--draws", type=int, metavar="N", help="draws per chain")
    group.add_argument("--tune", type=int, metavar="N", help="warm-up sweeps")
    group.add_argument("--chains", type=int, metavar="N", help="default: 4")


def _add_knowledge(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--variables", nargs="+", metavar="COL", help="the columns to use; default: all")
    add = parser.add_argument_group("knowledge (all but --knowledge can be repeated)").add_argument
    add("--knowledge", metavar="FILE", help="a Tetrad knowledge file")
    add("--required", action="append", default=[], metavar="EDGES", help="such as 'Z -> X; X <-> Y'")
    add("--forbidden", action="append", default=[], metavar="EDGES", help="such as 'Y -> {X Z}'")
    add("--tier", action="append", nargs="+", default=[], metavar="COL", help="one tier, earliest first")
    add("--randomized", action="extend", nargs="+", default=[], metavar="COL", help="has no cause")
    add(
        "--exogenous",
        action="extend",
        nargs="+",
        default=[],
        metavar="COL",
        help="has no cause outside this list",
    )
    add("--belief", action="append", nargs=2, default=[], metavar=("EDGE", "P"), help="such as 'X -> Y' 0.9")


def _separator(text: str) -> str:
    return "\t" if text in ("tab", r"\t") else text


def _row_count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number from 0 up, not {text!r}")
    return int(text)
