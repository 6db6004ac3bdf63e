import csv
import gzip
import io
import json

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from kpt import InputError
from kpt.tables import find_text_columns, open_table, writing

HEADER = ["id", "Body", "price"]
ROWS = [
    ["007", "Le café était très bon, mais le service a été désespérément lent", "1,50"],
    ["NA", 'She said "no"; then she left\nfor the night', ""],
    ["3", "=SUM(A1:A9) is how the total was worked out", "2"],
]


def delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


CLEAN = delimited([HEADER, *ROWS])
VARIANTS = {
    "clean.csv": CLEAN.encode(),
    "mark.csv": CLEAN.encode("utf-8-sig"),
    "wide.csv": CLEAN.encode("utf-16"),
    "windows.csv": CLEAN.encode("cp1252"),
    "semicolons.csv": delimited([HEADER, *ROWS], delimiter=";").encode(),
    "tabs.tsv": delimited([HEADER, *ROWS], delimiter="\t").encode(),
    "title.csv": delimited([["Reviews of May"], [], HEADER, *ROWS, []]).encode(),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "lines.jsonl": "\n".join(
        json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS
    ).encode(),
}


def extend(source, output, **settings):
    with (
        open_table(str(source), **settings) as table,
        writing(table, output, {"new": "x"}) as write,
    ):
        for chunk in table.chunks():
            write(chunk, [["x"]] * len(chunk.rows))


def read(path, **settings):
    with open_table(str(path), **settings) as table:
        return [table.columns, *([cell or "" for cell in row] for row in table.rows())]


@pytest.mark.parametrize("name", VARIANTS)
def test_files_as_people_save_them(tmp_path, name):
    (tmp_path / name).write_bytes(VARIANTS[name])
    assert read(tmp_path / name) == [HEADER, *ROWS]
    with open_table(str(tmp_path / name)) as table:
        assert find_text_columns(table, []) == [1]


@pytest.mark.parametrize("ending", ["csv", "tsv", "jsonl", "parquet", "xlsx", "csv.gz"])
def test_cells_come_out_as_they_went_in(tmp_path, ending):
    (tmp_path / "in.csv").write_bytes(CLEAN.encode())
    extend(tmp_path / "in.csv", tmp_path / f"out.{ending}")
    assert read(tmp_path / f"out.{ending}") == [[*HEADER, "new"], *([*row, "x"] for row in ROWS)]


def test_text_is_never_a_formula(tmp_path):
    (tmp_path / "in.csv").write_bytes(CLEAN.encode())
    extend(tmp_path / "in.csv", tmp_path / "out.xlsx")
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["B4"].data_type == "s"


def test_parquet_and_json_keep_their_own_values(tmp_path):
    original = pyarrow.table(
        {
            "n": pyarrow.array([1, None], "int8"),
            "at": pyarrow.array([1, 2], pyarrow.timestamp("ns")),
        }
    )
    parquet.write_table(original, tmp_path / "in.parquet")
    extend(tmp_path / "in.parquet", tmp_path / "in.parquet")
    assert parquet.read_table(tmp_path / "in.parquet").drop_columns("new").equals(original)
    (tmp_path / "in.jsonl").write_text('{"a": 1.10, "new": {"b": []}}\n{"c": null}\n')
    extend(tmp_path / "in.jsonl", tmp_path / "in.jsonl")
    assert (
        tmp_path / "in.jsonl"
    ).read_text() == '{"a": 1.10, "new": {"b": []}, "new_2": "x"}\n{"c": null, "new_2": "x"}\n'


def test_several_sheets_need_a_choice(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["a"])
    workbook.create_sheet("Second").append(["b"])
    workbook.save(tmp_path / "in.xlsx")
    with pytest.raises(InputError, match="--sheet"):
        read(tmp_path / "in.xlsx")
    assert read(tmp_path / "in.xlsx", sheet="second") == [["b"]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b'id,text\n1,"never closed\n2,b\n', "line 2"),
        ("a.csv", b"id,text\n1,a\n2,b,c\n", "line 3 has 3 cells"),
        ("a.jsonl", b'{"text": "a"}\n[1]\n', "line 2"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], "whole gzip"),
        ("a.parquet", b"text", "parquet"),
        ("a.xlsx", b"text", "Excel"),
        ("a.txt", b"a" * 10_000_001, "over 10,000,000 characters"),
    ],
    ids=range(8),
)
def test_broken_files_name_the_cause_and_leave_the_output(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(InputError, match=message):
        extend(tmp_path / name, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


def test_utf8_after_a_long_ascii_start(tmp_path):
    (tmp_path / "in.txt").write_text("plain words\n" * 100_000 + "café\n", encoding="utf-8")
    assert read(tmp_path / "in.txt")[-1] == ["café"]


def test_a_nul_in_a_cell_is_kept(tmp_path):
    (tmp_path / "in.csv").write_text(CLEAN.replace("lent", "lent\0"), encoding="utf-8", newline="")
    assert read(tmp_path / "in.csv")[1][1].endswith("lent\0")
