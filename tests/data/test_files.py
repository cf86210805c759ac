import csv
import io
import zipfile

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


@pytest.mark.parametrize("cell", ["NA", "n/a", "NaN", ".", "*", "#N/A", "None"])
def test_na_could_be_either(read, cell):
    text = f"X,Y\n0,a\n{cell},b\n1,\n"
    with pytest.raises(InputError, match=r"column 'X' has .* in row 3.*na='missing' or na='level'"):
        read(text)
    assert read(text, na="missing").to_dict("list") == {"X": [0, None, 1], "Y": ["a", "b", None]}
    assert list(read(text, na="level")["X"]) == ["0", cell, "1"]
    assert list(read(text, variables=["Y"])["X"]) == ["0", cell, "1"]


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
        (HEADER + "\n" + BODY * 20 + "no,1,small, very\n", {}, "row 242 has more cells"),
        (CSV + 'no,1,"small\n', {}, "row 14 has a quote"),
        ('X,Y\na,0\n"b,1\na,1\n"b,0\na,0\n', {}, "row 3 has a quote"),
        ('X,Y,note\na,0,"ok\nb,1,\na,1,"bad\nb,0,\n', {"variables": ["X"]}, "row 2 has a quote"),
        (CSV, {"variables": ["dose", "gene"]}, r"write gene \[latent\]"),
        ('X,w\n0,950\n1,"1,200"\n', {"weights": "w"}, "'1,200' in row 3, whose comma could"),
        ("not SPSS", {"name": "data.sav"}, r"data\.sav"),
        (CSV, {"variables": ["Dose"]}, "did you mean 'dose'"),
        (CSV, {"encoding": "klingon"}, "unknown encoding"),
        (COUNTS.replace("1200", "1.200"), {"counts": "n"}, "'1.200' in row 2"),
        ("not a workbook", {"name": "data.xlsx"}, r"data\.xlsx"),
        ("not Stata", {"name": "data.dta"}, r"data\.dta"),
    ],
    ids=range(16),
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


CODES = pd.DataFrame({"code": ["4.1", "4.10", "07", "7"] * 3, "Y": [0, 1] * 6})


@pytest.mark.filterwarnings("error::admg2pymc.errors.InputWarning")
@pytest.mark.parametrize(
    ("name", "method", "options"),
    [
        ("data.csv", "to_csv", {"quoting": csv.QUOTE_NONNUMERIC}),
        ("data.csv", "to_csv", {"quoting": csv.QUOTE_NONNUMERIC, "index_label": False, "sep": ";"}),
        ("data.xlsx", "to_excel", {}),
        ("data.parquet", "to_parquet", {}),
        ("data.dta", "to_stata", {}),
    ],
)
def test_a_column_stored_as_text_keeps_its_text(read, name, method, options):
    pytest.importorskip("openpyxl")
    pytest.importorskip("pyarrow")
    levels = tabulate(read(saved(method, CODES, **options), name, variables=list(CODES)), CODES).levels
    assert levels == {"Y": (0, 1), "code": ("4.1", "4.10", "07", "7")}


def test_numerals_whose_storage_belies_their_look_are_warned_of(read):
    with pytest.warns(InputWarning, match="read as one number"):
        assert set(read(CODES.to_csv())["code"]) == {4.1, 7}
    with pytest.warns(InputWarning, match="read as two levels"):
        assert set(read('"X"\n"1"\n"1.0"\n')["X"]) == {"1", "1.0"}


def test_spaces_and_unicode_forms_make_no_new_level(read):
    assert read("X,Y\nNew York,0\nNew\u00a0 York,1\n\uff2eew York\u200b,0\n")["X"].nunique() == 1


def test_a_cell_may_span_lines_unless_they_look_like_rows(read, recwarn):
    assert len(read('X,note,Y\na,"one\n""two""",0\nb,,1\n')) == 2
    assert not recwarn
    with pytest.warns(InputWarning, match="row 2 has a quote"):
        read('X,Y\n"a,0\nb",1\nb,0\n')


@pytest.mark.filterwarnings("error::admg2pymc.errors.InputWarning")
def test_the_columns_of_regimes_and_weights(read):
    text = "1;2;set;w\n0;0;;1,250\n0;1;1;0,875\n1;1;1,2;2\n1;0;NA;1,125\n"
    frame = read(text, variables=["1", "2"], intervened="set", weights="w", na_values=["2"])
    assert frame[["set", "w"]].to_dict("list") == {
        "set": [None, "1", "1,2", None],
        "w": [1.25, 0.875, 2, 1.125],
    }
    with pytest.raises(InputError, match=r"'w' is missing or not a number in row 4 \(heavy\)"):
        tabulate(
            read(text.replace(";2\n", ";heavy\n"), intervened="set", weights="w"),
            None,
            None,
            "raise",
            "set",
            "w",
        )


@pytest.mark.parametrize(("name", "method"), [("data.csv", "to_csv"), ("data.parquet", "to_parquet")])
def test_missing_codes_in_every_kind_of_column(read, name, method):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame({"A": [1, -9, 2], "B": [0.5, -9, 1], "C": ["a", "refused", "b"]})
    frame = frame.assign(D=frame.C.astype("category"), E=frame.A.astype("category"), F=["a", "-9", "b"])
    table = tabulate(
        read(saved(method, frame), name, na_values=["-9", "refused"]).assign(Y=0), missing="model"
    )
    assert (table.sizes("ABCDEF"), table.incomplete) == ((2,) * 6, 1)


def test_parquet_says_when_it_has_lost_declared_levels(read):
    pytest.importorskip("pyarrow")
    with pytest.warns(InputWarning, match="saved with 7 levels, but the file holds only the 2"):
        read(saved("to_parquet", pd.DataFrame({"X": pd.Categorical([3, 4, 3], range(7))})), "data.parquet")


def test_a_doubt_about_declared_levels_is_only_a_warning(read):
    pytest.importorskip("pyarrow")
    content = saved("to_parquet", pd.DataFrame({"X": pd.Categorical(["Aa", "AA", "aa"])}))
    with pytest.warns(InputWarning, match="letter case"):
        assert read(content, "data.parquet")["X"].nunique() == 3
    assert tabulate(read(content, "data.parquet", letter_case="merge")).levels == {"X": ("AA",)}


def test_spss_labels_and_declared_missing_codes(tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    frame = pd.DataFrame({"pain": [3, 1, 2, 9, 1, 8], "arm": [0, 1, 0, 1, -1, 0], "site": list("abbaxa")})
    labels = {"pain": {1: "low", 2: "mid", 3: "high", 8: "unsure", 9: "refused"}, "site": {"a": "Oslo"}}
    missing = {"pain": [9], "arm": [{"lo": -5, "hi": -1}], "site": ["x"]}
    pyreadstat.write_sav(
        frame, str(tmp_path / "data.sav"), variable_value_labels=labels, missing_ranges=missing
    )
    table = tabulate(read_data(tmp_path / "data.sav", na_values=["8"]), missing="model")
    assert table.levels == {"arm": (0, 1), "pain": ("low", "mid", "high"), "site": ("Oslo", "b")}
    assert table.incomplete == 3


def test_values_that_share_a_label_matter_only_in_a_column_in_use(read, recwarn):
    frame = pd.DataFrame({"job": [1, 2, 3] * 20, "age": [99, *range(59)], "Y": 0})
    labels = {"job": {1: "nurse", 2: "rest", 3: "rest"}, "age": {99: "refused"}}
    content = saved("to_stata", frame, value_labels=labels)
    with pytest.raises(InputError, match="'age' has 60 distinct values"):
        tabulate(read(content, "data.dta", variables=["age", "Y"]), ["age", "Y"])
    assert not recwarn
    with pytest.warns(InputWarning, match="the values 2, 3 share a label"):
        assert tabulate(read(content, "data.dta", variables=["job"]), ["job"]).levels == {
            "job": ("nurse", "rest (2)", "rest (3)")
        }


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("dose, mg;age, years\n0,5;1,5\n2,5;3\n", {"dose, mg": [0.5, 2.5], "age, years": [1.5, 3]}),
        ("bin\tY\n(0, 5]\tno\n(5, 9]\tno\n", {"bin": ["(0, 5]", "(5, 9]"], "Y": ["no", "no"]}),
        ("my age,Y\ndon't know,can't say\n", {"my age": ["don't know"], "Y": ["can't say"]}),
        ('  X   Y\n"a, b"  1\n  c  10\n', {"X": ["a, b", "c"], "Y": [1, 10]}),
        ("X,Y\na\nb,1\n", {"X": ["a", "b"], "Y": [None, 1]}),
        ("X\nyes; often\nno\na, b\nno\n", {"X": ["yes; often", "no", "a, b", "no"]}),
        ("dose, mg\na, b\na, b\nc\n", {"dose, mg": ["a, b", "a, b", "c"]}),
        ("age group\nvery old\nvery young\n", {"age group": ["very old", "very young"]}),
    ],
)
def test_a_separator_inside_names_and_levels_is_not_taken_for_the_files(read, text, columns):
    assert read(text, variables=list(columns)).to_dict("list") == columns


def test_a_date_is_one_level_whether_a_workbook_stores_it_as_a_date_or_as_text(read):
    pytest.importorskip("openpyxl")
    frame = pd.DataFrame({"visit": [pd.Timestamp(2020, 5, 1), "2020-05-01"]})
    assert list(read(saved("to_excel", frame), "data.xlsx")["visit"]) == ["2020-05-01"] * 2


@pytest.mark.parametrize("cell", ["71,5", "Oslo, Norway", "1,200.50"])
@pytest.mark.parametrize("spared", [0, 2])
def test_an_extra_cell_in_most_rows_is_not_taken_for_row_names(read, cell, spared):
    rows = [f"p{row},a,b,{cell if row >= spared else 70}\n" for row in range(12)]
    with pytest.raises(InputError, match=f"row {spared + 2} has more cells"):
        read("patient,X,Y,other\n" + "".join(rows), variables=["X", "Y"])


@pytest.mark.parametrize(("sep", "quote"), [(",", '"'), (" ", '"'), ("\t", ""), (";", ""), (" ", "")])
def test_the_row_names_that_r_writes(read, sep, quote):
    text = "'X','Y'\n'1',0,1\n'2',1,1\n'4',1,0\n".replace(",", sep).replace("'", quote)
    assert read(text).to_dict("list") == {"X": [0, 1, 1], "Y": [1, 1, 0]}


def test_a_file_that_was_cut_off(read):
    text = "X,Y\n" + "0,better\n1,worse\n" * 8
    with pytest.raises(InputError, match="row 17 has no line end and stops at 'wor'"):
        read(text[:-3])
    assert len(read(text[:-1])) == len(read(text[:-3] + "\n")) == len(read(text[:-3], variables=["X"])) == 16


@pytest.mark.parametrize(
    "name", ["data.csv.gz", "data.csv.zip", "data.tsv.bz2", "data.csv.xz", "data.feather"]
)
def test_compressed_text_and_feather(tmp_path, name):
    pytest.importorskip("pyarrow")
    (FRAME.to_feather if name.endswith("feather") else FRAME.to_csv)(tmp_path / name)
    assert is_the_table(read_data(tmp_path / name))


@pytest.mark.parametrize(
    "note",
    [
        "x" * 200_000,
        '"' + "long, long\n" * 20_000 + '"',
        r'"said \"no, never\""',
        r'"5\" tall"',
        r'"C:\data\"',
    ],
    ids=range(5),
)
def test_an_odd_cell_in_an_unused_column_is_no_reason_to_refuse(read, note):
    frame = read(f'X,note,Y\n0,"a, b",1\n1,{note},0\n1,"c",1\n', variables=["X", "Y"])
    assert frame[["X", "Y"]].to_dict("list") == {"X": [0, 1, 1], "Y": [1, 0, 1]}


def test_a_formula_without_its_value_is_not_a_missing_value(read):
    pytest.importorskip("openpyxl")
    content = saved("to_excel", pd.DataFrame({"X": [0, 1, 1], "Y": [1, "=1-A3", 0]}), index=False)
    with pytest.raises(InputError, match="cell B3 has a formula but not its value"):
        read(content, "data.xlsx")
    assert list(read(content, "data.xlsx", variables=["X"])["X"]) == [0, 1, 1]

    computed = io.BytesIO()  # as a spreadsheet saves a formula that came to ""
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(computed, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'<c r="B3"', b'<c r="B3" t="str"'))
    assert list(read(computed.getvalue(), "data.xlsx")["Y"]) == [1, None, 0]


def test_the_encoding_reaches_spss(tmp_path):
    pyreadstat, path = pytest.importorskip("pyreadstat"), tmp_path / "data.sav"
    pyreadstat.write_sav(pd.DataFrame({"X": ["gr_n", "rot"]}), str(path))
    path.write_bytes(path.read_bytes().replace(b"gr_n", "grün".encode("cp1252")))
    assert list(read_data(path, encoding="cp1252")["X"]) == ["grün", "rot"]


def test_a_name_is_found_in_either_unicode_form(read):
    frame = read("cafe\u0301,Y,n\n0,1,4\n1,1,5\n", variables=["café", "Y"], counts="n")
    assert tabulate(frame, ["café", "Y"], "n").levels["café"] == (0, 1)
