import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import LABELS, TEXTS, make_model
from hypothesis import given, settings
from hypothesis import strategies as st

from kpt import InputError, KnowledgeableVerbalizer, PromptClassifier, folders

STORED = Path(__file__).with_name("stored")


@settings(max_examples=12)
@given(
    st.sampled_from(
        [
            {"method": "kpt"},
            {},
            {"multi_label": True},
            {"abstain": 0.7},
            {"class_shares": {1: 1, 2: 3, 3: 1}},
        ]
    ),
    st.lists(st.sampled_from([None, 1, 2, 3]), min_size=24, max_size=24),
    st.booleans(),
)
def test_save_and_load_keep_every_result(tiny, tmp_path_factory, options, labels, include_models):
    folder = tmp_path_factory.mktemp("saved")
    classifier = tiny({1: "sports", 2: ["market", "trade"], 3: "other"}, **options).fit(
        TEXTS, labels
    )
    classifier.save(folder, include_models)
    loaded = PromptClassifier.load(folder)
    assert loaded.predict(TEXTS).tolist() == classifier.predict(TEXTS).tolist()
    assert np.allclose(loaded.predict_proba(TEXTS), classifier.predict_proba(TEXTS), atol=1e-4)
    assert loaded.verbalizer_.describe() == classifier.verbalizer_.describe()
    assert loaded.fit(TEXTS, labels).classes_.tolist() == [1, 2, 3]


def test_format_1_still_opens():
    expected = json.loads((STORED / "format-1-predictions.json").read_text())
    found = PromptClassifier.load(STORED / "format-1").predict_proba(list(expected))
    assert np.allclose(found, list(expected.values()), atol=1e-3)


def test_callables_are_not_needed_to_load(tiny, tokenizer, tmp_path):
    verbalizer = KnowledgeableVerbalizer(
        tokenizer,
        ["sports", "law"],
        sources=[lambda name: ["news"]],
        refinements=[lambda w, x: [0]],
    )
    classifier = tiny(None, verbalizer=verbalizer).fit(TEXTS)
    classifier.save(tmp_path)
    assert (
        PromptClassifier.load(tmp_path).predict(TEXTS).tolist()
        == classifier.predict(TEXTS).tolist()
    )
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".safetensors"}


@pytest.mark.parametrize(
    ("pattern", "change", "message"),
    [
        ("*.json", lambda data: data[:-9], "cut short or edited"),
        ("*.json", lambda data: data.replace(b"Category", b"Topic"), "cut short or edited"),
        (
            "*.json",
            lambda data: data.replace(b'"format_version": 1', b'"format_version": 2'),
            "upgrade kpt",
        ),
        ("*.safetensors", lambda data: data[:-4] + b"1234", "cut short or edited"),
    ],
)
def test_damage_is_named(tiny, tmp_path, pattern, change, message):
    tiny().save(tmp_path)
    (file,) = tmp_path.glob(pattern)
    file.write_bytes(change(file.read_bytes()))
    with pytest.raises(InputError, match=message):
        PromptClassifier.load(tmp_path)


def test_a_retrained_model_folder_is_noticed(tiny, tmp_path):
    module, tokenizer = make_model("roberta")
    for part in (module, tokenizer):
        part.save_pretrained(tmp_path / "model")
    tiny(model=tmp_path / "model").save(tmp_path / "saved")
    torch.nn.init.normal_(module.lm_head.dense.weight)
    module.save_pretrained(tmp_path / "model")
    with pytest.raises(InputError, match="has changed"):
        PromptClassifier.load(tmp_path / "saved")


def test_a_failed_save_keeps_the_old_one_and_a_good_one_keeps_other_files(
    tiny, tmp_path, monkeypatch
):
    tiny().save(tmp_path, include_models=True)
    (tmp_path / "notes.txt").write_text("mine")
    before, newer = sorted(tmp_path.rglob("*")), tiny().fit(TEXTS, LABELS)

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(folders.os, "fsync", full_disk)
        with pytest.raises(OSError, match="No space"):
            newer.save(tmp_path)
    assert sorted(tmp_path.rglob("*")) == before
    newer.save(tmp_path)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".safetensors", ".txt"]


def test_included_models_move_with_each_save(tiny, tmp_path):
    tiny().save(tmp_path / "first", include_models=True)
    PromptClassifier.load(tmp_path / "first").save(tmp_path / "second")
    shutil.rmtree(tmp_path / "first")
    assert (
        PromptClassifier.load(tmp_path / "second").predict(TEXTS).tolist()
        == tiny().predict(TEXTS).tolist()
    )
