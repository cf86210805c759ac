"""Reads a sheet of a workbook."""

from __future__ import annotations

import os
from typing import Any

import pandas as pd

from admg2pymc.data.readers.cells import RawCells
from admg2pymc.data.readers.grids import (
    SAMPLE_ROWS,
    find_header,
    named_columns,
)
from admg2pymc.data.spellings import respelt
from admg2pymc.errors import DataError, listed, option


def read_workbook(
    path: str | os.PathLike[str], wanted: set[str], sheet: str | None, skip_rows: int
) -> RawCells:
    with pd.ExcelFile(path) as book:
        if sheet is not None and sheet not in book.sheet_names:
            raise DataError(f"there is no sheet {sheet!r}, only {listed(book.sheet_names)}")
        grids = pd.read_excel(book, sheet and [sheet], header=None, dtype=object, na_filter=False)
        filled = [name for name, grid in grids.items() if grid.size]
        if len(filled) > 1:
            raise DataError(
                f"the workbook has the sheets {listed(filled)}; choose one with {option('sheet', filled[0])}"
            )
        if not filled:
            raise DataError("the file holds no table")
        stored = grids[filled[0]]
        if book.engine == "openpyxl":
            _check_formulas(path, book.book[filled[0]], wanted, skip_rows)
    stored.index += 1
    # pandas gives a date with a time of day, and an error cell as NaN.
    grid = stored.map(lambda cell: str(cell).removesuffix(" 00:00:00")).mask(stored.isna(), "#N/A")
    header_row, header = find_header(
        grid.iloc[skip_rows:][:SAMPLE_ROWS].to_numpy().tolist(), wanted, skip_rows
    )
    is_text = stored.loc[header_row + 1 :].map(lambda cell: isinstance(cell, str) or pd.isna(cell)).all()
    return named_columns(grid.loc[header_row + 1 :], header, is_text)


def _check_formulas(path: str | os.PathLike[str], values: Any, wanted: set[str], skip_rows: int) -> None:
    """A program that writes formulas leaves their values to a spreadsheet, and pandas reads them as empty."""
    with pd.ExcelFile(path, engine_kwargs={"data_only": False}) as book:
        written, header = book.book[values.title], list[str]()
        written.reset_dimensions()  # as pandas does, since some writers state them wrongly
        for row, formulas in zip(
            *(sheet.iter_rows(skip_rows + 1) for sheet in (values, written)), strict=True
        ):
            if not header and any(cell.value is not None for cell in row):
                header = respelt([str(cell.value).strip() for cell in row], wanted)
            for name, cell, formula in zip(header, row, formulas, strict=False):
                # One that came to "" has no value either, but has the type of text.
                is_blank = formula.data_type == "f" and cell.value is None and cell.data_type == "n"
                if is_blank and (name in wanted or not wanted):
                    raise DataError(
                        f"cell {formula.coordinate} has a formula but not its value; "
                        "open the workbook in a spreadsheet program and save it"
                    )
