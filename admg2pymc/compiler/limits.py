"""Size limits, checked before anything of that size is allocated."""

from __future__ import annotations

import math
from decimal import Decimal

from admg2pymc.compiler.elimination import states_of
from admg2pymc.compiler.gaps import MAX_COMPLETIONS
from admg2pymc.compiler.mechanisms import ChanceTable, ResponseFunction
from admg2pymc.compiler.plan import Plan
from admg2pymc.errors import SizeError, listed, option

MAX_STATES = 4096
MAX_TABLE_ENTRIES = 4_000_000
MAX_TERMS = 40_000_000
MAX_CONFOUNDED_MEMBERS = 64
MAX_SMOOTH_PARAMETERS = 1500  # beside a regression, whose sampler inverts their Hessian


def check_size(plan: Plan) -> None:
    """Refuse a plan that could not be sampled in reasonable time and memory."""
    if plan.hidden:
        cells = len(plan.data.counts)
        joint = cells * math.prod(len(each.levels) for each in plan.hidden)
        _at_most(plan, joint, MAX_COMPLETIONS, "cells with the states of the hidden causes that have parents")
    plan.completions  # noqa: B018  # refuses too many, with the columns to blame
    _at_most(plan, len(plan.mechanisms), MAX_CONFOUNDED_MEMBERS, "members")
    _at_most(plan, max(plan.sizes, default=1), MAX_STATES, "states in one latent")
    _at_most(plan, plan.table_entries, MAX_TABLE_ENTRIES, "table entries")
    if plan.has_regression:
        _at_most(plan, plan.table_entries, MAX_SMOOTH_PARAMETERS, "parameters")
    if not plan.has_closed_form and plan.mechanisms:
        _at_most(plan, plan.terms, MAX_TERMS, "terms in its likelihood")
        widest = max(states_of(product.joint, plan.sizes) for product in plan.products)
        _at_most(plan, widest, MAX_TABLE_ENTRIES // 4, "joint states of its hidden causes")


def _at_most(plan: Plan, size: int, limit: int, unit: str) -> None:
    if size <= limit:
        return
    parents = sorted(set(plan.data.levels) - set(plan.members))
    remedies = ["merged levels", "fewer parents"]
    if plan.all_states:
        remedies.insert(0, f"fewer states ({option('states', 8)}, say)")
    if plan.is_all(ResponseFunction):
        remedies.insert(0, option("prior", "LatentClass"))
    elif any(isinstance(each, ChanceTable) and len(each.parents) > 1 for each in plan.mechanisms):
        remedies.append(option("mechanisms", "additive"))
    # Decimal, because the size may be past the range of a float.
    shown = f"{size:,}" if size < 10**15 else f"{Decimal(size):.1e}"
    raise SizeError(
        f"the component of {listed(plan.members)}{f' with parents {listed(parents)}' if parents else ''} needs "
        f"{shown} {unit}, past the limit of {limit:,}; what may fit: {', '.join(remedies)}"
    )
