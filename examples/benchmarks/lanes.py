"""What the hand-written vector code gains on the gradient that annealing spends its time in."""

import time

import numba
import numpy as np
import pandas as pd

import admg2pymc as ap
from admg2pymc.data.frames import tabulate
from admg2pymc.inference import em, lanes
from admg2pymc.inference.circuit import differentiate, lay_out
from admg2pymc.inference.states import plan_graph
from examples import harness

GRAPHS = ["A <-> B", "A -> B; A <-> B <-> C", "A -> B; A <-> B <-> C <-> D; U [latent]; U -> {A C E}"]


@numba.njit(error_model="numpy")
def with_lanes(model, values, slopes, repeats):
    for _ in range(repeats):
        differentiate(model, values, slopes, repeats < 0)


@numba.njit(error_model="numpy", fastmath=True)
def with_loops(model, values, slopes, repeats):
    """The same products, with the loops over particles left to the compiler."""
    first, inner = len(model.alpha) + 1, len(values) - len(model.counts)
    for _ in range(repeats):
        for node in range(len(model.sums) - 1):
            for p in range(lanes.WIDTH):
                values[first + node, p] = 0
            for k in range(model.sums[node], model.sums[node + 1]):
                one, other = model.left[k], model.right[k]
                for p in range(lanes.WIDTH):
                    values[first + node, p] += values[one, p] * values[other, p]
        for place in range(len(values)):
            count = np.float32(model.counts[place - inner] if place >= inner else 0)
            for p in range(lanes.WIDTH):
                slopes[place, p] = count / values[place, p] if count else 0
        for node in range(len(model.sums) - 2, -1, -1):
            for k in range(model.sums[node], model.sums[node + 1]):
                for one, other in ((model.left[k], model.right[k]), (model.right[k], model.left[k])):
                    for p in range(lanes.WIDTH):
                        slopes[one, p] += slopes[first + node, p] * values[other, p]


def measure(text, products):
    table = tabulate(ap.simulate(text, 1000, levels=3, random_seed=1))
    circuit = lay_out(plan_graph(ap.ADMG.parse(text), table, ap.LatentClass(states=3))[0])
    values, *slopes = lanes.aligned_zeros((3, circuit.size), np.float32)
    values[: len(circuit.alpha)] = em.random_parameters(circuit, np.random.default_rng(1))[:, None]
    row, repeats = {"products": len(circuit.left)}, products // len(circuit.left)
    for name, kernel, own in zip(("lanes", "loops"), (with_lanes, with_loops), slopes, strict=True):
        kernel(circuit, values, own, 1)
        start = time.process_time()
        kernel(circuit, values, own, repeats)
        row[f"{name}, ns a product"] = (time.process_time() - start) / repeats / len(circuit.left) * 1e9
    np.testing.assert_allclose(*slopes, rtol=1e-3)
    return row | {"gain": row["loops, ns a product"] / row["lanes, ns a product"]}


def main():
    quick = harness.parser(__doc__).parse_args().quick
    rows = [measure(text, 10**5 if quick else 2 * 10**7) for text in GRAPHS[: 1 if quick else None]]
    harness.show("32 particles", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
