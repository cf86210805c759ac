"""Orders the sum over several hidden causes so that their joint states are never listed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

Scope = tuple[int, ...]  # the latents that a factor depends on, sorted
Sizes = tuple[int, ...]  # the states of each latent


class Product(NamedTuple):
    """Multiplies two factors and sums out the latents that are in `joint` but not in `scope`."""

    left: int
    right: int
    joint: Scope
    scope: Scope


def states_of(scope: Scope, sizes: Sequence[int]) -> int:
    return math.prod(sizes[latent] for latent in scope)


def eliminate(scopes: Sequence[Scope], sizes: Sequence[int], without: int | None = None) -> list[Product]:
    """Variable elimination, as products whose results are numbered on from the last factor.

    The last result is the sum of the product of all factors or, given `without`, that sum's coefficient on
    one factor. The last factor must be the constant 1, so that there is always a product to return.
    """
    unit = len(scopes) - 1
    live = {factor: set(scopes[factor]) for factor in range(unit) if factor != without}
    keep = set() if without is None else set(scopes[without])
    products: list[Product] = []

    def multiply(factors: list[int]) -> None:
        left, *others = sorted(factors, key=lambda factor: len(live[factor]))
        for right in others:
            joint = live.pop(left) | live.pop(right)
            scope = joint & keep.union(*live.values())
            products.append(Product(left, right, tuple(sorted(joint)), tuple(sorted(scope))))
            left = unit + len(products)
            live[left] = scope

    def bucket_size(latent: int) -> int:
        return states_of(tuple(set().union(*(scope for scope in live.values() if latent in scope))), sizes)

    waiting = {latent: bucket_size(latent) for latent in sorted(set().union(*live.values()) - keep)}
    while waiting:
        cheapest = min(waiting, key=waiting.__getitem__)
        bucket = [factor for factor, scope in live.items() if cheapest in scope]
        touched = set().union(*map(live.__getitem__, bucket)) - keep
        multiply(bucket)
        for latent in touched:  # no other latent's bucket has changed
            if latent in live[unit + len(products)]:
                waiting[latent] = bucket_size(latent)
            else:
                del waiting[latent]
    if len(live) > 1:
        multiply(list(live))
    if not products:
        only = next(iter(live), unit)
        products.append(Product(only, unit, scopes[only], scopes[only]))
    return products


def strides_of(scope: Sequence[int], states: Sizes, unit: int = 1) -> np.ndarray:
    """For each cause, how far a further state lies among the joint states of a scope."""
    strides = np.zeros(len(states), np.int64)
    for cause in reversed(scope):
        strides[cause], unit = unit, unit * states[cause]
    return strides


@lru_cache(maxsize=4096)
def joint_states(axes: Scope, states: Sizes) -> np.ndarray:
    """(causes, joint states of those in `axes`), of which the first varies slowest. Other causes stay at 0."""
    joint = np.zeros((len(states), states_of(axes, states)), np.int64)
    joint[list(axes)] = np.indices([1, *(states[cause] for cause in axes)]).reshape(len(axes) + 1, -1)[1:]
    return joint


@lru_cache(maxsize=4096)
def states_within(scope: Scope, joint: Scope, kept: Scope, states: Sizes) -> np.ndarray:
    """The state of a scope at each state of a wider one, in which the causes that are kept vary slowest."""
    axes = (*kept, *(cause for cause in joint if cause not in kept))
    return strides_of(scope, states) @ joint_states(axes, states)
