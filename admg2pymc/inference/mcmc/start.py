"""Random starts of positive likelihood. Random tables seldom have one."""

from __future__ import annotations

import math

import numpy as np

from admg2pymc.compiler.mechanisms import ChanceTable
from admg2pymc.compiler.plan import Plan
from admg2pymc.errors import PriorError, listed
from admg2pymc.inference.mcmc.kernel import Kernel, build_kernel
from admg2pymc.inference.mcmc.tempering import Replicas

_SEARCH_SECONDS = 5.0
_SEARCH_ATTEMPTS = 2000
_PENALTIES = np.geomspace(0.5, 20, 40)


def start(
    plan: Plan, rng: np.random.Generator, kernel: Kernel | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """One replica's tables and log weights.

    Raises:
        PriorError: if no tables are found under which the data is possible.
    """
    log_weights = np.repeat(-np.log(np.array(plan.sizes, float)), np.array(plan.sizes, int))
    if plan.is_all(ChanceTable):
        tables = [np.log(rng.dirichlet(np.full(table.levels, 2.0), table.shape)) for table in plan.mechanisms]
        return flatten(tables), log_weights
    encoded, complete = encoding_tables(plan, rng)
    entries = flatten(encoded).astype(np.uint16)
    return entries if complete else _search(
        kernel or build_kernel(plan), entries, log_weights, rng
    ), log_weights


def flatten(arrays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in arrays])


def encoding_tables(plan: Plan, rng: np.random.Generator) -> tuple[list[np.ndarray], bool]:
    """Tables in which each member reads its value from one digit of one latent's state, shuffled by row.

    Also says whether there were states enough for every member, in which case every cell is possible.
    """
    used = [1] * len(plan.latents)
    tables = []
    for table in plan.mechanisms:
        axis, latent = max(enumerate(table.latents), key=lambda pair: plan.sizes[pair[1]] // used[pair[1]])
        digit = np.arange(plan.sizes[latent]) // min(used[latent], plan.sizes[latent]) % table.levels
        used[latent] *= table.levels
        values = rng.permuted(np.tile(np.arange(table.levels), (table.rows, 1)), axis=1)[:, digit]
        if (allowed := table.restriction) is not None:
            values = np.clip(
                digit, allowed.lowest[:, None], allowed.highest[:, None]
            )  # the bounds keep the order
        shape = [table.rows, *(size if other == axis else 1 for other, size in enumerate(table.latent_sizes))]
        tables.append(np.broadcast_to(values.reshape(shape), table.shape))
    return tables, all(needed <= size for needed, size in zip(used, plan.sizes, strict=True))


def _search(
    kernel: Kernel, entries: np.ndarray, log_weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Anneal the number of holes, again and again."""
    replicas = Replicas.of(entries[None], log_weights[None].copy())
    schedule = np.stack([np.zeros_like(_PENALTIES), _PENALTIES], axis=1)[:, None]
    attempts = min(_SEARCH_ATTEMPTS, math.ceil(_SEARCH_SECONDS / (len(schedule) * kernel.sweep_seconds)))
    for _ in range(attempts):
        for part in np.array_split(schedule, 1 if kernel.sweep_seconds < 0.01 else len(schedule)):
            kernel.scan(replicas, part, len(part), rng)
            if replicas.holes[0] == 0:
                return replicas.tables[0]
    raise PriorError(
        f"with {listed(kernel.plan.sizes)} states, no tables were found for {listed(kernel.plan.members)} that "
        "give every observed cell a positive probability; raise states"
    )
