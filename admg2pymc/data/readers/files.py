"""Reads a data file as a DataFrame that is ready to be counted."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from admg2pymc.data.readers.cells import Choices, tidy
from admg2pymc.data.readers.delimited import read_delimited
from admg2pymc.data.readers.typed import read_feather, read_parquet, read_spss, read_stata
from admg2pymc.data.readers.workbooks import read_workbook
from admg2pymc.errors import DataError, InputError

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_TYPED = {
    ".parquet": read_parquet,
    ".pq": read_parquet,
    ".feather": read_feather,
    ".arrow": read_feather,
    ".dta": read_stata,
    ".sav": read_spss,
    ".zsav": read_spss,
}


def read_data(
    path: str | os.PathLike[str],
    *,
    variables: Collection[str] | None = None,
    counts: str | None = None,
    intervened: str | None = None,
    weights: str | None = None,
    clusters: str | None = None,
    strata: str | None = None,
    sep: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    skip_rows: int = 0,
    na: str | None = None,
    na_values: Collection[str] = (),
    letter_case: str | None = None,
    order: Mapping[str, Sequence[str]] | None = None,
    ignore: Collection[str] = (),
) -> pd.DataFrame:
    """Read Excel, Parquet, Feather, Stata or SPSS, going by the extension, and any other file as delimited text.

    Args:
        variables: The columns to read besides those of counts and the design; by default all that have a name.
            The others are returned as they were written.
        counts: The column of counts, if the file is a count table.
        sep: The separator; by default whichever of comma, semicolon, tab, bar and space fits the file.
        encoding: The encoding of a text or SPSS file; by default UTF-8, or what the SPSS file says.
        sheet: The sheet of a workbook that has several.
        skip_rows: Rows above the header.
        na: Whether `NA` and its like are `"missing"` or a `"level"`. Undecided, they are refused.
        na_values: Further codes that mean missing in any variable, such as "-9".
        letter_case: Whether to `"merge"` or `"keep"` levels that differ only by it. Undecided, likewise.
        order: The levels of some columns, from the lowest to the highest.
        ignore: Columns to leave out.
    """
    codes = [code.strip() for code in na_values]
    groups = set(filter(None, [clusters, strata])).difference(variables or ())
    choices = Choices(
        variables, counts, intervened, weights, groups, na, codes, letter_case, order or {}, ignore, encoding
    )
    suffix = Path(path).suffix.lower()
    with _blaming(os.fspath(path)):
        os.stat(path)  # the engines differ in what they raise for an absent file
        if suffix in _WORKBOOKS:
            cells = read_workbook(path, choices.wanted, sheet, skip_rows)
        elif suffix in _TYPED:
            cells = _TYPED[suffix](path, choices)
        else:
            cells = read_delimited(path, choices.wanted, sep, encoding, skip_rows)
        return tidy(cells, choices)


@contextmanager
def _blaming(path: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise DataError(f"{path}: {error}") from None
    except ImportError as error:
        raise DataError(
            f"{path}: {error} (Excel, Parquet and SPSS need: pip install 'admg2pymc[files]')"
        ) from error
    except (FileNotFoundError, IsADirectoryError, PermissionError, MemoryError):
        raise
    except Exception as error:
        # Each engine has errors of its own for a damaged file: BadZipFile, ArrowInvalid, struct.error, ...
        raise DataError(f"{path} cannot be read: {error}") from error
