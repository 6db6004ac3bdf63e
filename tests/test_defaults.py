"""The default models, on texts written for these tests."""

import re
import runpy

import pytest
from conftest import CLASSES, LABELS, ROOT, TEXTS

from kpt import InputError, PromptClassifier

pytestmark = pytest.mark.real

CASES = {
    "sentiment": {
        "positive review": "I loved every minute, and I will come back.",
        "negative review": "It broke after two days and nobody answered my emails.",
    },
    "emotions": {
        "fear": "I could hear footsteps behind me in the dark, and I was shaking.",
        "joy": "We won, and I can't stop smiling!",
    },
    "intents": {
        "card_arrival": "When will my new card get here?",
        "close_account": "I want to leave this bank for good.",
    },
    "catch-all": {
        "sports": TEXTS[1],
        "business": TEXTS[2],
        "other": "She put the kettle on and sat down.",
    },
    "chinese": {
        "电影": "这部影片的导演和演员都获得了大奖",
        "电脑": "这台笔记本的处理器和内存都升级了",
    },
    "korean": {
        "스포츠": "어제 축구 경기에서 우리 팀이 세 골을 넣고 이겼다",
        "경제": "금리가 오르면서 주가와 환율이 크게 움직였다",
    },
    "spanish": {
        "sports": "El equipo ganó el partido con dos goles en la segunda parte.",
        "business": "La empresa anunció beneficios récord y sus acciones subieron.",
    },
}


@pytest.fixture(scope="module")
def news():
    return PromptClassifier(CLASSES, abstain=True)


@pytest.mark.parametrize("case", CASES)
def test_names_alone_are_enough(case):
    assert PromptClassifier(list(CASES[case])).predict(CASES[case].values()).tolist() == list(
        CASES[case]
    )


def test_a_skewed_file_keeps_its_skew():
    sports = [text for text, label in zip(TEXTS, LABELS, strict=True) if label == "sports"]
    texts = [f"{first} {second}" for first in sports for second in sports]
    assert set(PromptClassifier(CLASSES).fit_predict(texts)) == {"sports"}


def test_abstains_on_a_text_that_fits_no_class(news):
    assert news.predict(["She put the kettle on and sat down.", TEXTS[1]]).tolist() == [
        None,
        "sports",
    ]


def test_multi_label_finds_both_topics():
    text = "The football club's shares fell on the stock market after it lost the cup final."
    assert PromptClassifier(CLASSES, multi_label=True).predict([text])[0] == ["business", "sports"]


def test_an_english_model_never_labels_other_languages():
    classifier = PromptClassifier(CLASSES).fit(TEXTS)
    with pytest.raises(InputError, match="xlm-roberta-base"):
        classifier.predict(CASES["spanish"].values())
    with pytest.raises(InputError, match="xlm-roberta-base"):
        PromptClassifier(CLASSES, "FacebookAI/roberta-base").fit(CASES["korean"].values())
    assert classifier.classify([*TEXTS, CASES["chinese"]["电影"]])[-1].unreadable


# run_onnx.py needs an exported file, and runs in the tests of the export.
SCRIPTS = [path for path in sorted((ROOT / "examples").glob("*.py")) if path.stem != "run_onnx"]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_examples_run(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda path: path.stem
)
def test_python_in_the_docs_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.S))
    if not code:
        pytest.skip("this page has no Python")
    exec(compile(code, str(page), "exec"), {"texts": TEXTS, "labels": LABELS})
