import io

import pandas as pd
import pytest

from admg2pymc import InputError, InputWarning
from admg2pymc.data.frames import tabulate
from admg2pymc.data.readers.files import read_data

ROWS = [["yes", 0.5, "None"], ["no", 1, "groß, sehr"], ["yes", 2, "groß, sehr"], ["no", 1, "None"]] * 3
FRAME = pd.DataFrame(ROWS, columns=["smoker", "dose", "drug use"])
CSV = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CSV.split("\n", 1)
COUNTS = "X,Y,n\n0,0,1200\n0,1,30\n1,1,4\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_data(tmp_path / name, **options)

    return read


def is_the_table(frame):
    table = tabulate(frame)
    levels = {"dose": (0.5, 1, 2), "drug use": ("None", "groß, sehr"), "smoker": ("no", "yes")}
    cells = [[0, 0, 1], [1, 0, 0], [1, 1, 0], [2, 1, 1]]
    return (table.levels, table.codes.tolist(), table.counts.tolist()) == (levels, cells, [3] * 4)


def saved(method, frame=FRAME, **options):
    buffer = io.BytesIO()
    getattr(frame, method)(buffer, **options)
    return buffer.getvalue()


SPELLINGS = {
    "clean": CSV,
    "bom": "\ufeff" + CSV,
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "semicolons": FRAME.to_csv(index=False, sep=";", decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "bars": FRAME.to_csv(index=False, sep="|"),
    "spaces": FRAME.to_csv(index=False, sep=" "),
    "quoted": FRAME.to_csv(index=False, quoting=1),
    "padded": FRAME.to_csv(index=False, sep="|").replace("|", " | ").replace("\n", "\u00a0\n"),
    "blank lines": "\n" + CSV.replace("\n", "\n\n") + ",,\n  \n",
    "trailing commas": CSV.replace("\n", ",\n"),
    "index": FRAME.to_csv(),
    "index saved twice": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "R row names": FRAME.to_csv(index_label=False),
    "mixed numerals": CSV.replace("1.0", "1", 1).replace("2.0", "\uff12", 1),
}


@pytest.mark.parametrize("variables", [None, list(FRAME)])
@pytest.mark.parametrize("text", SPELLINGS.values(), ids=list(SPELLINGS))
def test_the_same_table_however_it_is_saved(read, text, variables):
    assert is_the_table(read(text, variables=variables))


def test_excel_parquet_and_stata(read):
    pytest.importorskip("openpyxl")
    pytest.importorskip("pyarrow")
    assert is_the_table(read(saved("to_excel", startrow=2, startcol=1), "data.xlsx"))
    assert is_the_table(read(saved("to_parquet", FRAME.set_index("smoker")), "data.parquet"))
    labelled = FRAME.astype({"smoker": "category"}).rename(columns={"drug use": "use"})
    stata = read(saved("to_stata", labelled, write_index=False, version=118), "data.dta")
    assert is_the_table(stata.rename(columns={"use": "drug use"}))


def test_parquet_keeps_declared_levels(read):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame({"X": pd.Categorical(["b", "a", "b"], ["b", "a", "unseen"])})
    assert tabulate(read(saved("to_parquet", frame), "data.parquet")).levels == {"X": ("b", "a", "unseen")}


def test_a_workbook_of_several_sheets_needs_a_choice(read):
    pytest.importorskip("openpyxl")
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as book:
        pd.DataFrame({"about": ["a survey"]}).to_excel(book, sheet_name="notes")
        FRAME.to_excel(book, sheet_name="wave 1")
    with pytest.raises(InputError, match="'notes', 'wave 1'; choose one with sheet="):
        read(buffer.getvalue(), "data.xlsx")
    assert is_the_table(read(buffer.getvalue(), "data.xlsx", sheet="wave 1"))


@pytest.mark.parametrize("variables", [None, list(FRAME)])
@pytest.mark.parametrize(
    ("content", "message", "mend"),
    [
        ("Survey of 2024\n\n" + CSV, "row 1 looks like a title.*skip_rows=2", {"skip_rows": 2}),
        ("Survey,,\n" + CSV, "skip_rows=1", {"skip_rows": 1}),
        ("Survey, 2024\n" + SPELLINGS["semicolons"], "skip_rows=1", {"skip_rows": 1}),
        (CSV.encode("cp1252"), "not UTF-8.*encoding='cp1252'", {"encoding": "cp1252"}),
        (CSV.encode("utf-16"), "encoding='utf-16'", {"encoding": "utf-16"}),
        (CSV.replace("yes", "Yes", 1), "'Yes' and 'yes'.*letter_case='merge'", {"letter_case": "merge"}),
    ],
    ids=range(6),
)
def test_a_doubt_names_the_option_that_mends_it(read, content, message, mend, variables):
    with pytest.raises(InputError, match=message):
        read(content, variables=variables)
    assert is_the_table(read(content, variables=variables, **mend).replace("Yes", "yes"))


def test_letter_case_can_be_kept(read):
    assert list(read("gene\nAA\nAa\naa\n", letter_case="keep")["gene"]) == ["AA", "Aa", "aa"]


@pytest.mark.parametrize("cell", ["NA", "n/a", "NaN", ".", "#N/A", "None"])
def test_na_could_be_either(read, cell):
    text = f"X,Y\n0,a\n{cell},b\n1,\n"
    with pytest.raises(InputError, match=r"column 'X' has .* in row 3.*na='missing' or na='level'"):
        read(text)
    assert read(text, na="missing").to_dict("list") == {"X": [0, None, 1], "Y": ["a", "b", None]}
    assert list(read(text, na="level")["X"]) == ["0", cell, "1"]
    assert list(read(text, variables=["Y"])) == ["Y"]


def test_integer_column_names(read):
    assert read("0,1\n0,1\n1,1\n", variables=["0", "1"]).to_dict("list") == {"0": [0, 1], "1": [1, 1]}


def test_counts_past_32_bits(read):
    assert tabulate(read(COUNTS + "1,0,3502784150\n", counts="n"), counts="n").n == 3502784150 + 1234


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "no table"),
        (HEADER, {}, "no rows"),
        (CSV + CSV, {}, "row 14 repeats the first row"),
        (CSV + "no,1,small, very\n", {}, "row 14 has more cells"),
        (HEADER + "\n" + BODY * 20 + "no,1,small, very\n", {}, "line 242"),
        (CSV + 'no,1,"small\n', {}, "quote"),
        (CSV, {"variables": ["Dose"]}, "did you mean 'dose'"),
        (CSV, {"encoding": "klingon"}, "unknown encoding"),
        (COUNTS + "Total,,1234\n", {"counts": "n"}, "row 5 is the total"),
        (COUNTS.replace("1200", "1.200"), {"counts": "n"}, "'1.200' in row 2"),
        ("not a workbook", {"name": "data.xlsx"}, r"data\.xlsx"),
        ("not Stata", {"name": "data.dta"}, r"data\.dta"),
    ],
    ids=range(12),
)
def test_refusals(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_duplicate_and_continuous_columns_reach_the_checks(read):
    with pytest.raises(InputError, match="more than one column named 'X'"):
        tabulate(read("X,X\n0,1\n1,1\n0,0\n"))
    with pytest.raises(InputError, match="continuous"):
        tabulate(read("X\n" + "".join(f"{i}.5\n" for i in range(20))))


@pytest.mark.parametrize(
    ("text", "message"),
    [(CSV + "Source: a survey\n", "row 14 .* shares no value"), (CSV + "no,about 1,None\n", "among numbers")],
)
def test_a_stray_cell_is_pointed_out(read, text, message):
    with pytest.warns(InputWarning, match=message):
        read(text)
