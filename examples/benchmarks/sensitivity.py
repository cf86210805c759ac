"""What a default curve costs against its `effect`, and what the bounds that need SCIP cost."""

import statistics

import pandas as pd

import admg2pymc as ap
from examples import harness
from examples.benchmarks.effects import timed
from examples.published import INSTRUMENT, PENSION, VITAMIN_A, count_table
from examples.studies.effect_coverage import AVERAGE
from examples.studies.sensitivity_coverage import COMPLIERS

ROWS = PENSION.loc[PENSION.index.repeat(PENSION["count"])].drop(columns="count")
ROWS = ROWS.assign(age=(ROWS.groupby(["Z", "X", "Y"]).cumcount() * 7919 % 40 + 5 * ROWS["Y"]) + 0.5)
COUNTED, ADJUSTED = {"counts": "count"}, {"covariates": ["age"]}
CURVES = {
    "a missing arrow": (INSTRUMENT, PENSION, AVERAGE, "Z -> Y", COUNTED),
    "a hidden cause": ("X -> Y", PENSION, AVERAGE, "X <-> Y", COUNTED),
    "defiers": (
        INSTRUMENT,
        VITAMIN_A,
        COMPLIERS,
        "X(Z=1) >= X(Z=0)",
        COUNTED | {"assume": "X(Z=1) >= X(Z=0)"},
    ),
    "a missing arrow, with a covariate": (INSTRUMENT, ROWS, AVERAGE, "Z -> Y", ADJUSTED),
    "a hidden cause, with a covariate": ("X -> Y", ROWS, AVERAGE, "X <-> Y", ADJUSTED),
}
DROPOUT = pd.concat(
    [count_table("XY", [124, 84, 66, 75]).assign(S=1), pd.DataFrame({"S": [0], "count": [151]})]
)


def main():
    repeats = 1 if (quick := harness.parser(__doc__).parse_args().quick) else 3

    def seconds(function, *arguments, **options):
        return statistics.median(
            timed(function, *arguments, random_seed=s, **options)[1] for s in range(repeats)
        )

    table = {}
    for name, (*asked, relax, options) in list(CURVES.items())[: 1 if quick else None]:
        effect, curve = (
            seconds(ap.effect, *asked, **options),
            seconds(ap.sensitivity, *asked, relax=relax, **options),
        )
        table[name] = {"effect, CPU s": effect, "curve, CPU s": curve, "ratio": curve / effect}
    harness.show("a default curve", pd.DataFrame(table).T, 2)
    unit, table = seconds(ap.score, INSTRUMENT, VITAMIN_A, **COUNTED), {}
    for graph in ("X -> Y -> S", "X -> Y -> S; X <-> Y")[: 1 if quick else None]:
        spent = seconds(ap.effect, graph, DROPOUT, AVERAGE, missing="model", **COUNTED)
        alone = seconds(ap.effect, graph, DROPOUT, AVERAGE, missing="model", posterior=False, **COUNTED)
        table[graph] = {"CPU s": spent, "units": spent / unit, "units with no posterior": alone / unit}
    harness.show(f"dropout by the outcome; one unit is {unit:.2f} CPU s", pd.DataFrame(table).T, 2)


if __name__ == "__main__":
    main()
