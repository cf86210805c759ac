"""Reads a data file as a DataFrame that is ready to be counted."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from admg2pymc.data.readers.cells import Choices, tidy
from admg2pymc.data.readers.sheets import read_delimited, read_workbook
from admg2pymc.errors import DataError, InputError

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


def read_data(
    path: str | os.PathLike[str],
    *,
    variables: Collection[str] | None = None,
    counts: str | None = None,
    intervened: str | None = None,
    weights: str | None = None,
    sep: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    skip_rows: int = 0,
    na: str | None = None,
    letter_case: str | None = None,
) -> pd.DataFrame:
    """Read Excel, Parquet or Stata, going by the file's extension, and any other file as delimited text.

    Args:
        variables: The columns to read besides `counts`; by default all that have a name.
        counts: The column of counts, if the file is a count table.
        sep: The separator; by default whichever of comma, semicolon, tab, bar and space fits the file.
        encoding: The encoding of a text file; UTF-8 by default.
        sheet: The sheet of a workbook that has several.
        skip_rows: Rows above the header.
        na: Whether `NA` and its like are `"missing"` or a `"level"`. Undecided, they are refused.
        letter_case: Whether to `"merge"` or `"keep"` levels that differ only by it. Undecided, likewise.
    """
    choices = Choices(counts, na, letter_case)
    wanted = set() if variables is None else {*variables, *filter(None, [counts, intervened, weights])}
    suffix = Path(path).suffix.lower()
    with _blaming(os.fspath(path)):
        if suffix in _WORKBOOKS:
            frame = read_workbook(path, wanted, sheet, skip_rows)
        elif suffix in (".parquet", ".pq"):
            frame = pd.read_parquet(path)
            frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
        elif suffix == ".dta":
            frame = _undeclared(pd.read_stata(path))
        else:
            frame = read_delimited(Path(path).read_bytes(), wanted, sep, encoding, skip_rows)
        return tidy(frame, wanted, choices)


def _undeclared(frame: pd.DataFrame) -> pd.DataFrame:
    # One value label, such as 99 "refused", makes pandas declare every value of a continuous column a level.
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), object))


@contextmanager
def _blaming(path: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise DataError(f"{path}: {error}") from None
    except ImportError as error:
        raise DataError(f"{path}: {error} (.xlsx needs openpyxl, and Parquet needs pyarrow)") from error
    except (FileNotFoundError, IsADirectoryError, PermissionError, MemoryError):
        raise
    except Exception as error:
        # Each engine has errors of its own for a damaged file: BadZipFile, ArrowInvalid, struct.error, ...
        raise DataError(f"{path} cannot be read: {error}") from error
