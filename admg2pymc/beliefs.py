"""A belief about a query: one of PyMC's distributions, held as its name and its numbers."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from admg2pymc.errors import PriorError, with_near_matches

# Each family's keywords, in the order of its `dist`.
FAMILIES = {
    "Beta": ("alpha", "beta"),
    "Cauchy": ("alpha", "beta"),
    "Exponential": ("lam",),
    "Gamma": ("alpha", "beta"),
    "Gumbel": ("mu", "beta"),
    "HalfCauchy": ("beta",),
    "HalfNormal": ("sigma",),
    "HalfStudentT": ("nu", "sigma"),
    "InverseGamma": ("alpha", "beta"),
    "Kumaraswamy": ("a", "b"),
    "Laplace": ("mu", "b"),
    "Logistic": ("mu", "s"),
    "LogitNormal": ("mu", "sigma"),
    "LogNormal": ("mu", "sigma"),
    "Normal": ("mu", "sigma"),
    "Pareto": ("alpha", "m"),
    "SkewNormal": ("alpha", "mu", "sigma"),
    "StudentT": ("nu", "mu", "sigma"),
    "Triangular": ("lower", "upper", "c"),
    "TruncatedNormal": ("mu", "sigma", "lower", "upper"),
    "Uniform": ("lower", "upper"),
    "Weibull": ("alpha", "beta"),
    "Truncated": ("dist", "lower", "upper"),
    "Mixture": ("w", "comp_dists"),
}
_OPERATORS = {"InvGamma": "InverseGamma", "WeibullBeta": "Weibull", "MarginalMixture": "Mixture"}
# Where PyMC's operator holds other numbers than the keywords, or in another order.
_KEYWORDS_OF = {
    "Exponential": lambda scale: (1 / scale,),
    "Gamma": lambda alpha, scale: (alpha, 1 / scale),
    "HalfNormal": lambda _, sigma: (sigma,),
    "SkewNormal": lambda mu, sigma, alpha: (alpha, mu, sigma),
    "Triangular": lambda lower, c, upper: (lower, upper, c),
}


class Belief(NamedTuple):
    """It prints as the text that `as_belief` reads."""

    family: str
    arguments: tuple[Any, ...]  # numbers, beliefs, or tuples of either

    @property
    def numbers(self) -> list[float]:
        return list(_numbers(self.arguments))

    def __repr__(self) -> str:
        pairs = zip(FAMILIES[self.family], self.arguments, strict=True)
        return f"{self.family}({', '.join(f'{keyword}={value!r}' for keyword, value in pairs)})"


def as_beliefs(given: Mapping[str, Any] | None) -> dict[str, Belief] | None:
    """A prior's `beliefs` argument."""
    if given is not None and not (isinstance(given, Mapping) and all(isinstance(key, str) for key in given)):
        raise PriorError("beliefs must be a dict from the text of a query to its distribution")
    beliefs = {}
    for query, distribution in (given or {}).items():
        try:
            beliefs[query] = as_belief(distribution)
        except PriorError as error:
            raise PriorError(f"the belief about {query!r} {error}") from None
    return beliefs or None


def as_belief(given: Any) -> Belief:
    """From a PyMC distribution, or from its text, which is parsed and never run.

    Examples:
        >>> as_belief("Normal(0.3, sigma=0.05)")
        Normal(mu=0.3, sigma=0.05)
    """
    if isinstance(given, str | Belief):
        try:
            call = ast.parse(str(given).strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            call = None
        if isinstance(call, ast.Call):
            return _of_call(call)
    elif _is_random(given):
        if given.ndim:
            raise PriorError("must be the distribution of one number")
        return _of_variable(given)
    raise PriorError(
        f"must be a distribution such as pm.Normal.dist(0.3, 0.05) or 'Normal(0.3, 0.05)', not {given!r}"
    )


def _of_call(call: ast.Call) -> Belief:
    family = _known(ast.unparse(call.func))
    keywords = FAMILIES[family]
    named = dict(zip(keywords, call.args, strict=False)) | {str(k.arg): k.value for k in call.keywords}
    if named.keys() != set(keywords) or len(call.args) + len(call.keywords) != len(keywords):
        raise PriorError(f"must be written {family}({', '.join(keywords)})")
    return Belief(family, tuple(_literal(named[keyword]) for keyword in keywords))


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Call):
        return _of_call(node)
    if isinstance(node, ast.Tuple | ast.List):
        return tuple(map(_literal, node.elts))
    try:
        return float(ast.unparse(node))
    except ValueError:
        raise PriorError(f"has {ast.unparse(node)!r} where a number belongs") from None


def _of_variable(variable: Any) -> Belief:
    node = variable.owner
    if hasattr(node.op, "base_rv_op"):
        # Its inputs are a size, the parameters and the bounds, among generators and with no signature.
        numbers = [each for each in node.inputs if hasattr(each.type, "dtype")]
        *inner, lower, upper = map(_value, numbers[-2 - len(node.op.base_rv_op.ndims_params) :])
        return Belief("Truncated", (_of_operator(node.op.base_rv_op, inner), lower, upper))
    if _family(node.op) != "Mixture":
        return _of_operator(node.op, list(map(_value, node.op.dist_params(node))))
    weights, *components = node.op.dist_params(node)
    if len(components) > 1:
        return Belief("Mixture", (_value(weights), tuple(map(_of_variable, components))))
    shares, together = _value(weights), components[0].owner
    columns = [
        each if len(each) > 1 else each * len(shares)
        for each in map(_value, together.op.dist_params(together))
    ]
    return Belief(
        "Mixture", (shares, tuple(_of_operator(together.op, row) for row in zip(*columns, strict=True)))
    )


def _of_operator(operator: Any, values: Any) -> Belief:
    family = _family(operator)
    return Belief(family, tuple(_KEYWORDS_OF[family](*values) if family in _KEYWORDS_OF else values))  # type: ignore[operator]


def _family(operator: Any) -> str:
    name = type(operator).__name__.removesuffix("RV").lstrip("_")
    return _known(_OPERATORS.get(name, name))


def _known(family: str) -> str:
    if family not in FAMILIES:
        raise PriorError(
            f"is a {with_near_matches(family, FAMILIES)}, but must be one of {', '.join(FAMILIES)}; "
            "any other can be a Potential in a compiled model"
        )
    return family


def _is_random(variable: Any) -> bool:
    return hasattr(getattr(getattr(variable, "owner", None), "op", None), "dist_params")


def _value(parameter: Any) -> Any:
    waiting = [parameter]
    while waiting:
        if _is_random(variable := waiting.pop()):
            raise PriorError("has a parameter that is itself random; write that in a compiled model")
        waiting += variable.owner.inputs if variable.owner else []
    value = parameter.eval(mode="FAST_COMPILE").astype(float)
    return tuple(value.ravel().tolist()) if value.ndim else float(value)


def _numbers(arguments: Any) -> Iterator[float]:
    if isinstance(arguments, tuple):
        for argument in arguments:
            yield from _numbers(argument)
    elif isinstance(arguments, float) and math.isfinite(arguments):
        yield arguments
