import json
import os
import re
import shutil
import signal
import subprocess
import sys

import datasets
import pyarrow
import pytest
import torch
from conftest import CLASSES, ROOT, TEXTS
from pyarrow import parquet

from kpt import BatchLabeller, InputError
from kpt.classify.fitted import Fitted
from kpt.models import MaskedModel, load

MANY = [f"{TEXTS[number % len(TEXTS)]} {number}" for number in range(3500)]
# Kills its own process as the third chunk of rows is about to be labelled.
DOOMED = """
import os, signal, sys
from kpt.classify.fitted import Fitted
from kpt.cli import main
calls, classify = [], Fitted.classify
def counted(self, *arguments):
    calls.append(1)
    if len(calls) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return classify(self, *arguments)
Fitted.classify = counted
main(sys.argv[1:])
"""


@pytest.fixture
def prompts_read(folders, monkeypatch):
    model, read = load(MaskedModel, folders["roberta"], "fp32"), []
    run = model._run
    monkeypatch.setattr(model, "_run", lambda prompts: read.extend(prompts) or run(prompts))
    return read


def test_a_killed_job_continues_to_the_same_output(kpt, tiny_options, tmp_path, monkeypatch):
    source, output = tmp_path / "texts.txt", tmp_path / "out.csv"
    source.write_text("\n".join(MANY))
    output.write_text("earlier")
    options = [source, "--classes", ",".join(CLASSES), "--probabilities"]
    killed = subprocess.run(
        [sys.executable, "-c", DOOMED, "classify", *options, *tiny_options, "-o", output],
        capture_output=True,
    )
    assert (killed.returncode, output.read_text()) == (-signal.SIGKILL, "earlier")

    with monkeypatch.context() as patch:
        labelled, classify = [], Fitted.classify
        patch.setattr(MaskedModel, "_run", None)
        patch.setattr(
            Fitted,
            "classify",
            lambda self, own, *more: labelled.extend(own) or classify(self, own, *more),
        )
        assert kpt("classify", *options, "-o", output)[0] == 0
    assert len(labelled) == len(MANY) - 2048
    assert output.read_text() == kpt("classify", *options)[1]
    assert sorted(each.name for each in tmp_path.iterdir()) == ["out.csv", "texts.txt"]


def test_a_job_with_other_classes_takes_nothing_from_an_interrupted_one(kpt, tmp_path, monkeypatch):
    source, output = tmp_path / "texts.txt", tmp_path / "out.csv"
    source.write_text("\n".join(MANY[:300]))
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", lambda *_, **__: None)
        kpt("classify", source, "--classes", "sports,business", "-o", output)
    assert "Continuing" in kpt("classify", source, "--classes", "law,sports", "-o", output)[2]
    afresh = kpt("classify", source, "--classes", "law,sports")[1]
    assert re.sub(r",[\d.]+\n", "", output.read_text()) == re.sub(r",[\d.]+\n", "", afresh)


def test_equal_texts_are_read_once_however_far_apart(kpt, tiny, tmp_path, prompts_read):
    tiny().fit([]).save(tmp_path / "saved")
    (tmp_path / "texts.txt").write_text("\n".join(MANY[:1500] * 2))
    prompts_read.clear()
    assert kpt("predict", tmp_path / "saved", tmp_path / "texts.txt")[0] == 0
    assert len(prompts_read) == 1500


def test_parquet_takes_a_column_whose_type_shows_late(kpt, tmp_path):
    sizes = [None] * 1100 + [1] * 1100 + [1.5]
    lines = [json.dumps({"text": "a goal", "size": size}) for size in sizes]
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    kpt(
        "classify", tmp_path / "in.jsonl", "--classes", "sports,law", "-o", tmp_path / "out.parquet"
    )
    assert parquet.read_table(tmp_path / "out.parquet")["size"].to_pylist() == sizes


def test_batches_shrink_when_memory_runs_out(tiny, folders, monkeypatch):
    classifier = tiny().fit([])
    model, expected = classifier.fitted_.reader.model, classifier.predict_proba(TEXTS)
    run = model._run

    def cramped(prompts):
        if len(prompts) > room:
            raise torch.OutOfMemoryError
        return run(prompts)

    monkeypatch.setattr(model, "_tokens_a_batch", model._tokens_a_batch)
    monkeypatch.setattr(model, "_run", cramped)
    room = 3
    assert classifier.predict_proba(TEXTS) == pytest.approx(expected, abs=1e-4)
    room = 0
    with pytest.raises(torch.OutOfMemoryError):
        classifier.predict(TEXTS)


def test_datasets_map(tiny):
    classifier, texts = tiny().fit(TEXTS), ["", "", *TEXTS]
    rows = datasets.Dataset.from_dict({"body": texts, "prediction": texts})
    labelled = rows.map(BatchLabeller(classifier, "body"), batched=True, batch_size=2)
    assert list(labelled["prediction_2"]) == classifier.predict(texts).tolist()
    assert list(labelled["prediction"]) == texts
    with pytest.raises(InputError, match="lacks 'text'"):
        BatchLabeller(classifier)(pyarrow.table({"body": texts}))
    with pytest.raises(InputError, match="first call fit"):
        BatchLabeller(tiny())


def test_ray_survives_a_killed_worker(tiny, tmp_path):
    isolated = ["unshare", "--map-root-user", "--net"]
    if (
        not shutil.which("unshare")
        or subprocess.run([*isolated, "true"], capture_output=True).returncode
    ):
        pytest.skip("needs a network namespace, so that Ray reaches nothing but loopback")
    classifier, texts = tiny().fit(TEXTS), MANY[:400]
    classifier.save(tmp_path / "saved")
    (tmp_path / "texts.json").write_text(json.dumps(texts))
    # Even with reporting off, Ray asks for cloud metadata unless this file exists.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    settings = {"HOME": str(tmp_path), "RAY_USAGE_STATS_ENABLED": "0", "HF_HUB_OFFLINE": "1"}
    job = [*isolated, sys.executable, ROOT / "tests" / "ray_job.py", tmp_path]
    subprocess.run(job, env=os.environ | settings, check=True, timeout=280)
    rows = sorted(json.loads((tmp_path / "labelled.json").read_text()), key=lambda row: row["id"])
    assert [row["prediction"] for row in rows] == classifier.predict(texts).tolist()
    assert (tmp_path / "killed").exists()
    assert len(list(tmp_path.glob("worker-*"))) in (2, 3)
