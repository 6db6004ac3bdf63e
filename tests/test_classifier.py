import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from conftest import CLASSES, FAMILIES, LABELS, TEXTS
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from kpt import InputError, KnowledgeableVerbalizer
from kpt.classify import estimator
from kpt.classify.reader import Reader


@pytest.fixture(scope="module")
def fitted(tiny):
    return tiny().fit(TEXTS)


@pytest.mark.parametrize("method", ["auto", "kpt"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_gives_probabilities(tiny, folders, family, method):
    classifier = tiny(["sports", "business"], model=folders[family], method=method).fit(TEXTS)
    probabilities = classifier.predict_proba(TEXTS)
    assert np.allclose(probabilities.sum(axis=1), 1)
    assert (
        classifier.predict(TEXTS).tolist()
        == classifier.classes_[probabilities.argmax(axis=1)].tolist()
    )


@pytest.mark.parametrize("method", ["auto", "kpt"])
@pytest.mark.parametrize("texts", [[], [""], TEXTS[:1], TEXTS[:1] * 50, TEXTS[:5]])
def test_any_amount_of_text(tiny, method, texts):
    classifier = tiny(method=method).fit(texts)
    assert classifier.predict_proba(texts).shape == (len(texts), 4)
    assert classifier.predict_proba(TEXTS).std(axis=0).min() > 1e-3


def test_empty_texts_get_no_label(fitted):
    results = fitted.classify(["", None, " \n", float("nan"), TEXTS[0]])
    assert [(r.label is None, r.empty) for r in results] == [(True, True)] * 4 + [(False, False)]


CONTAINERS = [
    iter, np.array, pd.Series, pl.Series,
    lambda texts: np.array(texts)[:, None],
    lambda texts: pd.Series(texts, index=range(len(texts), 0, -1), dtype="string"),
    lambda texts: pd.DataFrame({"text": texts, "label": LABELS}),
    lambda texts: pl.DataFrame({"body": texts}),
    lambda texts: datasets.Dataset.from_dict({"text": texts, "label": LABELS}),
    lambda texts: datasets.Dataset.from_dict({"text": texts})["text"],
]  # fmt: skip


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(tiny, fitted, container):
    assert tiny().fit_predict(container(TEXTS)).tolist() == fitted.predict(TEXTS).tolist()


@given(st.lists(st.sampled_from([f"{text} again" for text in TEXTS]), max_size=10))
def test_scores_do_not_depend_on_the_other_texts(fitted, others):
    alone, among = fitted.predict_proba(["Oil fell"]), fitted.predict_proba(["Oil fell", *others])
    assert np.allclose(alone[0], among[0], atol=1e-4)


@settings(max_examples=8)
@given(st.permutations(CLASSES), st.permutations(TEXTS))
def test_order_of_classes_and_texts_does_not_matter(tiny, fitted, classes, texts):
    assert np.allclose(
        tiny(classes).fit(texts).predict_proba(TEXTS), fitted.predict_proba(TEXTS), atol=1e-4
    )


def test_each_text_is_read_once_and_fit_takes_a_sample(tiny, monkeypatch):
    read, original = [], Reader._read
    monkeypatch.setattr(
        Reader, "_read", lambda self, rows, *rest: read.extend(rows) or original(self, rows, *rest)
    )
    monkeypatch.setattr(estimator, "MOST_UNLABELLED", 10)
    classifier = tiny().fit(iter(TEXTS))
    assert sum(row["text"] in TEXTS for row in read) == 10
    classifier.predict(TEXTS)
    assert sorted(row["text"] for row in read if row["text"] in TEXTS) == sorted(TEXTS)


def test_long_texts_are_read_in_windows_and_counted(tiny):
    classifier, start = tiny(max_length=48), "news " * 50
    first, second = classifier.classify([start + "football " * 30, start + "market " * 30])
    assert not first.cut
    assert first.probabilities != second.probabilities
    with pytest.warns(UserWarning, match="1 text was too long"):
        classifier.predict([start * 10, "short"])


def test_pairs_through_named_fields(tiny):
    classifier = tiny(
        {"yes": ["good"], "no": ["bad"]}, template="{premise} ? {mask} , {hypothesis}"
    )
    pair = {"premise": TEXTS[0], "hypothesis": TEXTS[1]}
    by_name, in_order, swapped = classifier.predict_proba([pair, TEXTS[:2], TEXTS[1::-1]])
    assert np.array_equal(by_name, in_order)
    assert not np.allclose(by_name, swapped)


def test_stated_shares_are_met(tiny):
    texts = [f"{a} {b}" for a in TEXTS[:8] for b in TEXTS[8:16]]
    classifier = tiny(["sports", "business"], class_shares={"sports": 9, "business": 1}).fit(texts)
    assert classifier.predict_proba(texts).mean(axis=0) == pytest.approx([0.1, 0.9], abs=0.01)


def test_fit_changes_no_argument(tiny, tokenizer):
    verbalizer = KnowledgeableVerbalizer(tokenizer, ["sports", "business"])
    before = copy.deepcopy(verbalizer)
    classifier = tiny(None, verbalizer=verbalizer, method="kpt").fit(TEXTS[1:3], LABELS[1:3])
    assert verbalizer.describe() == before.describe() != classifier.verbalizer_.describe()
    assert torch.equal(verbalizer.prior, before.prior)


def test_new_arguments_take_effect_without_fit(tiny):
    classifier = tiny()
    classifier.predict(TEXTS)
    assert set(classifier.set_params(classes=["law", "trade"]).predict(TEXTS)) <= {"law", "trade"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": ["sports"]}, "2 to 2000 classes"),
        ({"classes": [f"c{i}" for i in range(2001)]}, "2 to 2000 classes"),
        ({"classes": ["sports", " Sports"]}, "duplicates"),
        ({"classes": "a,b"}, "list of names"),
        ({"classes": None}, "no classes"),
        ({"template": "{text}"}, "mask"),
        ({"method": "best"}, "'auto', 'kpt'"),
        ({"precision": "fp8"}, "precision"),
        ({"abstain": 2}, "abstain"),
        ({"method": "kpt", "multi_label": True}, 'method="auto"'),
        ({"class_shares": {"sports": 1}}, "each of"),
    ],
)
def test_bad_arguments(tiny, options, message):
    with pytest.raises(InputError, match=message):
        tiny(**options).predict(TEXTS)


def test_one_string_is_not_a_list_of_letters(fitted):
    with pytest.raises(InputError, match=r"\[text\]"):
        fitted.predict("Oil fell")


def test_a_verbalizer_for_another_vocabulary_is_refused(tiny, folders, tokenizer):
    with pytest.raises(InputError, match="another model's tokenizer"):
        tiny(
            None, model=folders["bert"], verbalizer=KnowledgeableVerbalizer(tokenizer, CLASSES)
        ).fit(TEXTS)


def test_scikit_learn_tools(tiny, fitted):
    assert not hasattr(clone(fitted), "fitted_")
    assert make_pipeline(tiny()).predict(TEXTS).tolist() == tiny().predict(TEXTS).tolist()
    assert np.isfinite(cross_val_score(tiny(), TEXTS, LABELS, cv=2, scoring="neg_log_loss")).all()
    search = GridSearchCV(tiny(), {"method": ["auto", "kpt"]}, cv=2, n_jobs=2, error_score="raise")
    assert set(search.fit(TEXTS, LABELS).predict(TEXTS)) <= set(CLASSES)


def test_pickle_holds_no_weights(fitted):
    again = pickle.loads(pickle.dumps(fitted))
    assert again.fitted_.reader.model is fitted.fitted_.reader.model
    assert np.allclose(again.predict_proba(TEXTS), fitted.predict_proba(TEXTS), atol=1e-4)


def test_threads(tiny):
    classifier = tiny()
    with ThreadPoolExecutor(4) as pool:
        found = np.concatenate(list(pool.map(lambda text: classifier.predict_proba([text]), TEXTS)))
    assert np.allclose(found, classifier.predict_proba(TEXTS), atol=1e-4)


@pytest.mark.parametrize("method", ["auto", "kpt"])
def test_explanation_adds_up_to_the_logit(tiny, method):
    classifier = tiny(method=method).fit(TEXTS)
    explanation, logs = (
        classifier.explain(TEXTS[0], "sports"),
        np.log(classifier.predict_proba(TEXTS[:1])[0]),
    )
    total = sum(word.value for word in explanation.words) + explanation.elsewhere
    assert total == pytest.approx(logs[CLASSES.index("sports")] - logs.mean(), abs=1e-3)
    assert (explanation.elsewhere == pytest.approx(0, abs=1e-5)) == (method == "kpt")


def test_removing_the_top_words_lowers_the_score(tiny):
    words = {
        "sports": ["sports", "football", "tennis", "cricket"],
        "business": ["business", "market", "trade"],
    }

    def explained():
        verbalizer = KnowledgeableVerbalizer(
            tiny().fit([]).fitted_.reader.model.tokenizer,
            label_words=words,
            refinements=["calibration"],
        )
        return (
            tiny(None, verbalizer=verbalizer, method="kpt").fit(TEXTS).explain(TEXTS[0], "sports")
        )

    before = explained()
    words["sports"].remove(next(each.word for each in before.words if each.owner == "sports"))
    assert explained().score < before.score


def test_the_papers_method_calibrates_words_that_come_with_weights(tiny):
    words = {"sports": {"football": 3, "tennis": 1}, "business": {"market": 1}}
    verbalizer = tiny(None, verbalizer=words, method="kpt").fit(TEXTS).verbalizer_
    assert verbalizer.prior.all()
    assert [each.weight for each in verbalizer.describe()["sports"]] == pytest.approx([0.75, 0.25])
