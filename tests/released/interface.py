"""Describes the public interface. `python -m tests.released.interface COMMIT` records that of a release."""

import argparse
import dataclasses
import inspect
import json
import sys
from pathlib import Path

import admg2pymc as ap
from admg2pymc.cli.options import build_parser


def parameters(function):
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def results():
    data, prior = ap.simulate("A -> B", 20, random_seed=1), ap.LatentClass()
    score, evidence = ap.score("A -> B", data, prior=prior), ap.evidence("A -> B", data, prior=prior)
    posterior = ap.graph_posterior(None, nodes=["A", "B"])
    return [
        score,
        evidence,
        score.components["A"],
        evidence.components["A"],
        ap.discover(data, prior=prior),
        posterior,
    ]


def names():
    """Each public name with its parameters, or with None if it takes none."""
    found = {name: getattr(ap, name) for name in ap.__all__ if name != "plots"}
    found |= {f"plots.{name}": getattr(ap.plots, name) for name in ap.plots.__all__}
    for kind in (ap.ADMG, ap.Knowledge, ap.Canonical, ap.LatentClass, *map(type, results())):
        fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
        public = [name for name in (*dir(kind), *fields) if not name.startswith("_")]
        found |= {f"{kind.__name__}.{name}": getattr(kind, name, None) for name in public}
    raised = (ap.InputError, ap.InputWarning, ap.ConvergenceWarning)
    return {
        name: parameters(each.__init__ if inspect.isclass(each) else each)
        if callable(each) and each not in raised
        else None
        for name, each in found.items()
    }


def flags():
    """Each command's flags, with their choices."""
    (commands,) = (each for each in build_parser()._actions if isinstance(each, argparse._SubParsersAction))
    return {
        f"{command} {flag}": list(action.choices or ())
        for command, parser in commands.choices.items()
        for action in parser._actions
        for flag in action.option_strings
    }


if __name__ == "__main__":
    Path(__file__).with_name(f"{sys.argv[1]}.json").write_text(
        json.dumps({"names": names(), "flags": flags()})
    )
