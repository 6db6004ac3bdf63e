import csv
import io
import json
import subprocess
import sys

import datasets
import pytest
from conftest import CLASSES, LABELS, SAMPLE, TEXTS

NAMES = ["--classes", ",".join(CLASSES)]


def records(text):
    return list(csv.DictReader(io.StringIO(text)))


def save(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def test_help_loads_nothing_heavy():
    script = "import sys, kpt.cli; kpt.cli.build_parser()"
    script += "; print({'torch', 'transformers', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_classify_equals_python_and_keeps_the_rows(kpt, tiny):
    status, out, err = kpt("classify", *NAMES, SAMPLE)
    rows = records(out)
    assert status == 0
    assert [row.pop("prediction") for row in rows] == tiny().fit_predict(TEXTS).tolist()
    assert all(0.25 <= float(row.pop("confidence")) <= 1 for row in rows)
    assert rows == records(SAMPLE.read_text())
    assert "text from 'text'" in err
    assert "4 classes: 'business'" in err
    assert "Template: " in err


def test_columns_are_joined_and_empty_rows_kept(kpt, tiny, tmp_path):
    file = save(
        tmp_path / "in.csv", [["Subject", "Body"], ["", ""], *zip(LABELS, TEXTS, strict=True)]
    )
    _, out, _ = kpt("classify", *NAMES, file, "--text-column", "subject", "--text-column", "body")
    expected = tiny().fit_predict([f"{a} {b}" for a, b in zip(LABELS, TEXTS, strict=True)])
    assert [row["prediction"] for row in records(out)] == ["", *expected]


def test_fit_then_predict_equals_classify(kpt, tmp_path):
    file = save(
        tmp_path / "in.csv", [["text", "tag"], *zip(TEXTS, LABELS[:8] + [""] * 16, strict=True)]
    )
    kpt("fit", "--label-column", "tag", file, "-o", tmp_path / "saved")
    saved, direct = (
        kpt("predict", tmp_path / "saved", file)[1],
        kpt("classify", "--label-column", "tag", file)[1],
    )
    assert [row["prediction"] for row in records(saved)] == [
        row["prediction"] for row in records(direct)
    ]
    assert {row["prediction"] for row in records(saved)} == set(CLASSES)


def test_classes_file_keeps_names_as_text(kpt, tmp_path):
    (tmp_path / "classes.yaml").write_text('no: sports\n007: [market, trade]\n"law, order":\n')
    _, out, _ = kpt(
        "classify", "--classes-file", tmp_path / "classes.yaml", SAMPLE, "--probabilities"
    )
    assert list(records(out)[0])[-3:] == ["p(007)", "p(law, order)", "p(no)"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--classes", "sports"], "classes"),
        (["--classes", "a,A"], "duplicates"),
        ([], "--classes"),
        ([*NAMES, "--template", "{text}"], "{mask}"),
        ([*NAMES, "--template", "{mask} {txt}"], "'txt'"),
        ([*NAMES, "--text-column", "body"], "'id', 'text', 'label'"),
        ([*NAMES, "--model", "/absent/model"], "/absent/model"),
        ([*NAMES, "--label-column", "id"], "not a class"),
        ([*NAMES, "--afinn", "absent.txt"], "absent.txt"),
        ([*NAMES, "--method", "best"], "--method"),
    ],
)
@pytest.mark.parametrize("to_file", [False, True])
def test_bad_input_gets_one_line_and_no_output(kpt, tmp_path, arguments, cause, to_file):
    status, out, err = kpt(
        "classify", "--quiet", SAMPLE, *arguments, *["-o", tmp_path / "out.csv"] * to_file
    )
    assert status != 0
    assert (out, list(tmp_path.iterdir())) == ("", [])
    assert cause in err
    assert err.count("\n") == 1


def test_evaluate_keeps_its_labels_from_fit(kpt, tiny):
    scores = json.loads(kpt("evaluate", "--json", SAMPLE)[1])
    assert scores["accuracy"] == pytest.approx(tiny().fit(TEXTS).score(TEXTS, LABELS))
    scores = json.loads(kpt("evaluate", "--json", SAMPLE, "--shots", 2, "--seeds", 2)[1])
    assert [sum(row) for row in scores["confusion"]] == [2 * (6 - 2)] * 4
    assert "± " in kpt("evaluate", "--shots", 1, SAMPLE)[1]


def test_words_file_can_be_edited_and_passed_back(kpt, tmp_path):
    file = tmp_path / "words.yaml"
    assert (
        "dropped by"
        in kpt("words", "--method", "kpt", "sports", "business", "--texts", SAMPLE, "-o", file)[1]
    )
    file.write_text(file.read_text().replace("sports:\n", "sports:\n  header: 0.5\n", 1))
    assert "header" in kpt("words", "--label-words", file)[1]
    assert "football" in kpt("words", "--quiet", "sports")[1]


def test_suggested_sheet_feeds_back(kpt, tmp_path):
    file, sheet = save(tmp_path / "in.csv", [["text"], *zip(TEXTS)]), tmp_path / "sheet.csv"
    kpt("suggest", *NAMES, file, "-n", 8, "-o", sheet)
    first = [row["text"] for row in records(sheet.read_text())]
    save(sheet, [["text", "label"], *((text, LABELS[TEXTS.index(text)]) for text in first)])
    assert kpt("suggest", *NAMES, file, "-o", sheet)[0] != 0
    second = [row["text"] for row in records(kpt("suggest", *NAMES, file, "--train", sheet)[1])]
    assert sorted(first + second) == sorted(TEXTS)


def test_audit_of_every_row_is_exact(kpt, tmp_path):
    file = save(
        tmp_path / "in.csv", [["text", "prediction"], *([i, "ab"[i % 2]] for i in range(8))]
    )
    drawn = records(kpt("audit", file)[1])
    rows = [[row["prediction"], "A " if row["text"] == "1" else row["prediction"]] for row in drawn]
    sheet = save(tmp_path / "sheet.csv", [["prediction", "true_label"], *rows])
    found = json.loads(kpt("audit", file, "--answers", sheet, "--json")[1])
    assert set(found["accuracy"].values()) == {7 / 8}
    assert list(found["shares"]["a"].values()) == pytest.approx([5 / 8] * 3)


def test_report_keeps_text_as_text(kpt, tmp_path):
    rows = [
        [f"<script>alert(1)</script> {t}", f"<i>{y}"] for t, y in zip(TEXTS, LABELS, strict=True)
    ]
    file = save(tmp_path / "in.csv", [["text", "label"], *rows])
    kpt("evaluate", "--report", tmp_path / "report.html", file)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "Confusion matrix" in page
    assert "<script" not in page
    assert "<i>" not in page


def test_imported_conceptnet_gives_words(kpt, tmp_path):
    (tmp_path / "edges.tsv").write_text("RelatedTo\tsport\tzorbing\t2\n")
    kpt("lexicon", "import", tmp_path / "edges.tsv", "-o", tmp_path / "index")
    assert "zorbing" in kpt("words", "--conceptnet", tmp_path / "index", "sports")[1]


@pytest.fixture
def splits():
    features = datasets.Features(
        text=datasets.Value("string"), label=datasets.ClassLabel(names=CLASSES)
    )
    rows = datasets.Dataset.from_dict({"text": TEXTS, "label": LABELS}, features)
    return datasets.DatasetDict(train=rows.select(range(8)), test=rows)


def test_a_datasets_folder_reads_like_its_file(kpt, splits, tmp_path):
    splits.save_to_disk(tmp_path)
    options = ["--classes", ",".join(CLASSES)]
    assert "'train', 'test'; choose one with --split" in kpt("classify", tmp_path, *options)[2]
    found, expected = (
        [
            (row["label"], row["prediction"])
            for row in csv.DictReader(kpt("classify", *own, *options)[1].splitlines())
        ]
        for own in ([tmp_path, "--split", "test"], [SAMPLE])
    )
    assert found == expected != []
    message = kpt("evaluate", tmp_path, "--split", "test", "--train", tmp_path)[2]
    assert f"{len(TEXTS)} rows" in message
    assert ": 8 rows" in message


def test_only_a_hub_name_goes_to_the_hub(kpt, splits, monkeypatch):
    asked = []
    monkeypatch.setattr(datasets, "load_dataset", lambda *names: asked.append(names) or splits)
    for name in ("someone/news", "missing/news.csv", "tests/news", "news"):
        status = kpt("classify", name, "--classes", "law,sports", "--split", "test")[0]
        assert status == (0 if name == "someone/news" else 2)
    assert asked == [("someone/news", None)]


def test_audit_passes_over_empty_rows(kpt, tmp_path):
    path = tmp_path / "labelled.csv"
    path.write_text("text,prediction,true_label\n,,\na goal, sports,sports\n  \na law,law,sports\n")
    assert [row["text"] for row in records(kpt("audit", path, "-n", 9, "--seed", 1)[1])] == [
        "a goal",
        "a law",
    ]
    found = json.loads(kpt("audit", path, "--answers", path, "--json")[1])
    assert (found["accuracy"]["low"], sorted(found["shares"])) == (0.5, ["law", "sports"])
