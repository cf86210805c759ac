"""Is a fit right? Calibration by simulation, known classes, gaps, and an assumption against its mechanism."""

import itertools
import warnings

import numpy as np
import pandas as pd
from scipy.stats import chisquare

import admg2pymc as ap
from examples.harness import long_run_parser, measured_score, run_cases, show
from examples.published import INSTRUMENT, count_table

NO_DEFIERS = "X(Z=1) >= X(Z=0)"
RANKED_DRAWS, BINS = 99, 10


def declared(variables, counts):
    return count_table(variables, counts).astype(dict.fromkeys(variables, "category"))


def instrument_cells(z_weights, z, weights, x, y):
    """P(X, Y, Z), flattened. Any axes of draws come first."""
    x_by_z = np.stack([1 - x, x], axis=-3)
    y_by_x = np.stack([1 - y, y], axis=-2)
    assigned = np.einsum("...u,...zu->...z", z_weights, np.concatenate([1 - z, z], axis=-2))
    cells = np.einsum("...z,...u,...xzu,...xyu->...xyz", assigned, weights, x_by_z, y_by_x)
    return cells.reshape(*cells.shape[:-3], 8)


def instrument_model(rng, assume):
    """From the default prior, written out afresh."""
    kinds = np.array([[0, 0], [0, 1], [1, 1], [1, 0]])[: 3 if assume else 4]
    z_weights, z, weights = rng.dirichlet([1, 1]), rng.integers(2, size=(1, 2)), rng.dirichlet([0.5] * 8)
    return z_weights, z, weights, rng.choice(kinds, 8).T, rng.integers(2, size=(2, 8))


def instrument_statistics(counts, z_weights, z, weights, x, y):
    cells = instrument_cells(z_weights, z, weights, x, y)
    return {
        "log-likelihood": np.log(cells[..., counts > 0]) @ counts[counts > 0],
        "a cell": cells[..., -1],
        "average effect": (weights * (y[..., 1, :] - y[..., 0, :])).sum(axis=-1),
        "largest share": weights.max(axis=-1),
    }


def class_cells(shares, profiles):
    """From (..., states) and the chances of a yes, (..., states, items)."""
    answers = np.array(list(itertools.product((0, 1), repeat=profiles.shape[-1])))[:, None]
    given = np.where(answers, profiles[..., None, :, :], 1 - profiles[..., None, :, :]).prod(axis=-1)
    return (given * shares[..., None, :]).sum(axis=-1)


def class_statistics(counts, shares, profiles):
    cells = class_cells(shares, profiles)
    return {
        "log-likelihood": np.log(cells) @ counts,
        "a cell": cells[..., -1],
        "largest share": shares.max(axis=-1),
        "highest profile": profiles[..., 0].max(axis=-1),
    }


def class_draws(fit, items):
    posterior = fit.idata.posterior
    profiles = [posterior[f"p({item})"].to_numpy()[:, :, 0, :, 1] for item in items]
    return posterior[f"theta({','.join(items)})"].to_numpy(), np.stack(profiles, axis=-1)


def ranks(model, seed):
    """Of the true values among the posterior's draws, with ties broken at random."""
    rng, options = np.random.default_rng([seed, len(model)]), {"counts": "count", "random_seed": seed}
    if model == "three states":
        items, statistics = tuple("ABCD"), class_statistics
        truth = rng.dirichlet([1] * 3), rng.beta(0.5, 0.5, (3, 4))
        counts = rng.multinomial(200, class_cells(*truth))
        graph = ap.ADMG(confounded=[items])
        fit = ap.fit(graph, declared(items, counts), prior=ap.LatentClass(3), draws=250, **options)
        drawn = class_draws(fit, items)
    else:
        assume, statistics = NO_DEFIERS if model == "no defiers" else None, instrument_statistics
        truth = instrument_model(rng, assume)
        counts = rng.multinomial(200, instrument_cells(*truth))
        fit = ap.fit(INSTRUMENT, declared("XYZ", counts), assume=assume, draws=250, **options)
        names = "theta(Z)", "xi(Z)", "theta(X,Y)", "xi(X)", "xi(Y)"
        drawn = [fit.idata.unaligned[name].to_numpy().astype(float) for name in names]
    for (name, true), draws in zip(
        statistics(counts, *truth).items(), statistics(counts, *drawn).values(), strict=True
    ):
        gaps = draws.ravel()[np.linspace(0, draws.size - 1, RANKED_DRAWS).astype(int)] - true
        rank = (gaps < -1e-9).sum() + rng.integers((abs(gaps) <= 1e-9).sum() + 1)
        yield {"model": model, "statistic": name, "rank": int(rank), "converged": fit.converged}


def uniformity(own):
    bins = np.bincount(own["rank"] * BINS // (RANKED_DRAWS + 1), minlength=BINS)
    central = own["rank"].between(5, 94).mean()
    return pd.Series({"p": chisquare(bins).pvalue, "in 90%": central, "converged": own["converged"].mean()})


def recovery(_, seed):
    """Classes that say yes to about none, half and all of six items, with the states left to choose."""
    rng, items = np.random.default_rng(seed), tuple("ABCDEF")
    shares = 0.15 + 0.55 * rng.dirichlet([1] * 3)
    profiles = 0.8 * np.array([[0] * 6, [1, 1, 1, 0, 0, 0], [1] * 6]) + rng.uniform(0.05, 0.15, (3, 6))
    data = declared(items, rng.multinomial(5000, class_cells(shares, profiles)))
    fit = ap.fit(ap.ADMG(confounded=[items]), data, counts="count", prior=ap.LatentClass(), random_seed=seed)
    yes = fit.causes().query("level == 1")
    yield {"states": len(yes) // 6, "converged": fit.converged} | (
        {
            "share error": np.abs(yes["share"][::6] - shares).max(),
            "profile error": np.abs(yes["probability"] - profiles.ravel()).max(),
            "intervals that hold": (yes["low"] <= profiles.ravel())
            .mul(profiles.ravel() <= yes["high"])
            .mean(),
        }
        if len(yes) == 18
        else {}
    )


def gaps(_, seed):
    """X is missing in half the rows that have Y = 1, and in a tenth of the rest."""
    rng, truth = np.random.default_rng(seed), np.array([0.4, 0.1, 0.1, 0.4])
    x, y = np.divmod(rng.choice(4, 2000, p=truth), 2)
    data = pd.DataFrame({"X": np.where(rng.random(2000) < 0.1 + 0.4 * y, np.nan, x), "Y": y})
    for missing, prior in itertools.product(("model", "drop"), (ap.Canonical(), ap.LatentClass())):
        cell = ap.fit("X -> Y", data, missing=missing, prior=prior, random_seed=seed).cells().iloc[-1]
        holds = bool(cell["low"] <= truth[-1] <= cell["high"])
        name = type(prior).__name__
        yield {"missing": missing, "prior": name, "error": cell["probability"] - truth[-1], "holds": holds}


def no_defiers(name, parent_levels, levels, latent_sizes):
    import pymc as pm
    import pytensor.tensor as pt

    if name != "X":
        return None
    return pt.as_tensor([[0, 0, 1], [0, 1, 1]])[:, pm.Categorical("kind", [1 / 3] * 3, shape=latent_sizes)]


def written_twice(_, seed):
    data = count_table("ZXY", [120, 100, 16, 24, 32, 28, 60, 160])
    measured_score(INSTRUMENT, data, seed, counts="count")  # loads the kernel
    ways = {"assume": {"assume": NO_DEFIERS}, "mechanism": {"prior": ap.Canonical(mechanism=no_defiers)}}
    for way, options in ways.items():
        yield {"way": way} | measured_score(INSTRUMENT, data, seed, counts="count", **options)


def main():
    arguments = long_run_parser(__doc__).parse_args()

    def study(measure, kinds, seeds):
        cases = list(itertools.product(kinds, range(1 if arguments.quick else seeds)))
        with warnings.catch_warnings(action="ignore"):
            return run_cases(measure, cases, arguments.record)

    ranked = study(ranks, ["instrument", "no defiers", "three states"], 100)
    show("ranks of the truth", ranked.groupby(["model", "statistic"]).apply(uniformity), 3)
    if not arguments.quick:
        show("three known classes", study(recovery, ["classes"], 10), 3)
        show("no defiers, written twice", study(written_twice, ["twice"], 1), 2)
    errors = study(gaps, ["gaps"], 30).groupby(["missing", "prior"])
    show("a cell of 0.4, with gaps", errors.agg({"error": ["mean", "sem"], "holds": "mean"}), 4)


if __name__ == "__main__":
    main()
