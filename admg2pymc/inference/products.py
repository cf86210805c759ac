"""Carries out a variable elimination on NumPy arrays or PyTensor tensors alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from admg2pymc.compiler.elimination import Product, Scope


def multiply_out(factors: Sequence[Any], scopes: Sequence[Scope], products: Sequence[Product]) -> Any:
    """The last product. Every factor has one axis of cells or draws, and then those of its scope."""
    factors, scopes = list(factors), list(scopes)

    def spread(factor: int, joint: Scope) -> Any:
        return factors[factor][:, *(slice(None) if axis in scopes[factor] else None for axis in joint)]

    for product in products:
        summed = tuple(1 + place for place, axis in enumerate(product.joint) if axis not in product.scope)
        joint = spread(product.left, product.joint) * spread(product.right, product.joint)
        factors.append(joint.sum(axis=summed) if summed else joint)
        scopes.append(product.scope)
    return factors[-1]
