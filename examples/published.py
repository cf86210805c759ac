"""Published counts that the examples use."""

import itertools
from collections.abc import Sequence

import pandas as pd


def count_table(
    variables: Sequence[str], counts: Sequence[int], levels: Sequence[object] = (0, 1)
) -> pd.DataFrame:
    """Every cell in turn, the last variable varying fastest."""
    cells = itertools.product(levels, repeat=len(variables))
    return pd.DataFrame(list(cells), columns=list(variables)).assign(count=counts)


INSTRUMENT = "Z -> X -> Y; X <-> Y"
BELL = "setting_a -> outcome_a; setting_b -> outcome_b; outcome_a <-> outcome_b"
_BELL_VARIABLES = ("setting_a", "setting_b", "outcome_a", "outcome_b")

# Sommer and Zeger (1991), as in Balke and Pearl (1997). Z: assigned vitamin A; X: took it; Y: survived.
VITAMIN_A = count_table("ZXY", [74, 11514, 0, 0, 34, 2385, 12, 9663])

# SIPP 1991, as in R's hdm. Z: eligible for a 401(k) plan; X: took part; Y: has net financial assets.
PENSION = count_table("ZXY", [2868, 3365, 0, 0, 457, 631, 360, 2234])

# Evans and Richardson (2019). X: family income; E: education; M: drafted; Y: later income.
WISCONSIN = count_table("XEMY", [241, 162, 53, 39, 82, 176, 13, 16, 161, 148, 33, 29, 113, 364, 16, 30])

# Reinis et al. (1981), as distributed with R's bnlearn, summed over the other three risk factors.
CORONARY = count_table(("M. Work", "Family", "P. Work"), [302, 694, 33, 101, 491, 94, 101, 25])

# Zhang et al. (2022) and Giustina et al. (2015), as tabulated by Gill. Outcome 0 stands for +1, and 1 for -1.
BELL_MUNICH = count_table(
    _BELL_VARIABLES, [178, 44, 29, 183, 199, 36, 28, 160, 160, 47, 31, 151, 38, 160, 166, 39]
)
BELL_VIENNA = count_table(
    _BELL_VARIABLES,
    [
        *(141439, 73391, 76224, 875392736),
        *(146831, 67941, 326768, 874976534),
        *(158338, 425067, 58742, 875239860),
        *(8392, 576445, 463985, 874651457),
    ],
)

# Lin, Sturmfels and Xu (2009).
SWISS_FRANCS = count_table("XY", [4, 2, 2, 2, 2, 4, 2, 2, 2, 2, 4, 2, 2, 2, 2, 4], range(4))
