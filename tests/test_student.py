import csv
import json
import subprocess
import sys
from random import Random

import pytest
import torch
from conftest import CLASSES, ROOT, TEXTS

from kpt import InputError, PromptClassifier
from kpt.classify.head import Logits
from kpt.classify.student import margins, teach

WORDS = " ".join(TEXTS).split()
MANY = [" ".join(Random(seed).sample(WORDS, 8)) for seed in range(900)]


@pytest.fixture(scope="module")
def distilled(tiny):
    # The tiny encoder costs as much as the tiny language model, so it must carry the score.
    classifier = tiny(encoders={tiny().encoders[0]: 20}).fit(MANY[:600])
    return classifier.predict(MANY[600:]), classifier.distill(MANY[:600], agreement=0.95)


class Encoder:
    def __init__(self, cost):
        self.cost = cost


def test_the_cheapest_student_that_suffices_is_chosen_and_its_report_is_true():
    torch.manual_seed(0)
    useful, useless, weight = torch.randn(4000, 20), torch.randn(4000, 20), torch.randn(20, 3)
    scores = useful @ weight + torch.randn(4000, 3)
    dear, cheap, idle = Encoder(30), Encoder(10), Encoder(1)
    vectors = {dear: useful[:2000], cheap: useful[:2000], idle: useless[:2000]}
    student, report = teach(vectors, Logits(scores[:2000], None), 100, False, 0.97)
    guesses = student.head(torch.cat([useful[2000:], torch.ones(2000, 1)], dim=1)).scores
    is_sure = margins(guesses, False) >= student.least_margin
    differs = is_sure & (guesses.argmax(dim=1) != scores[2000:].argmax(dim=1))
    assert student.encoders == (cheap,)
    assert differs.float().mean().item() == pytest.approx(0.03, abs=0.015)
    assert report.agreement == pytest.approx(0.97, abs=0.025)
    assert report.share == pytest.approx(is_sure.float().mean().item(), abs=0.06)
    assert (
        teach({Encoder(20): useless[:2000]}, Logits(scores[:2000], None), 100, False, 0.97)[0]
        is None
    )


def test_only_unsure_texts_reach_the_full_model(distilled, monkeypatch):
    expected, classifier = distilled
    model, read = classifier.fitted_.reader.model, []
    run = model._run
    monkeypatch.setattr(model, "_run", lambda prompts: read.extend(prompts) or run(prompts))
    labels = classifier.predict([*MANY[600:], *MANY[600:], ""])
    assert len(read) < 150
    assert (labels[:300] == expected).mean() > 0.88
    assert labels[300:].tolist() == [*labels[:300], None]


def test_a_student_is_saved(distilled, tmp_path):
    _, classifier = distilled
    classifier.save(tmp_path)
    loaded = PromptClassifier.load(tmp_path)
    assert loaded.fitted_.identity == classifier.fitted_.identity
    assert loaded.predict_proba(MANY[600:]) == pytest.approx(classifier.predict_proba(MANY[600:]))
    assert loaded.distillation_ == classifier.distillation_
    assert loaded.fit(TEXTS).fitted_.student is None


def test_a_student_needs_enough_texts(tiny):
    with pytest.raises(InputError, match="100 different texts"):
        tiny().distill(TEXTS)


def test_fast_on_the_command_line(kpt, tmp_path):
    path = tmp_path / "texts.txt"
    path.write_text("\n".join(MANY * 6))
    status, out, message = kpt("classify", path, "--classes", ",".join(CLASSES), "--fast")
    assert (status, "On 180 held-back texts" in message) == (0, True)
    assert {row["prediction"] for row in csv.DictReader(out.splitlines())} <= set(CLASSES)


def run_example(path, texts):
    example = (ROOT / "examples" / "run_onnx.py").read_text()
    script = f"import sys; sys.modules['torch'] = sys.modules['kpt'] = None\n{example}"
    printed = subprocess.check_output(
        [sys.executable, "-c", script, path], input="\n".join(texts), text=True
    )
    return [json.loads(line) for line in printed.splitlines()]


@pytest.mark.filterwarnings("ignore:.* too long")
def test_onnx_runs_without_torch(kpt, tiny, tmp_path):
    classifier = tiny(template='"{text:strip(.)}" It was {mask}.', max_length=32).fit(TEXTS)
    classifier.save(tmp_path / "saved")
    assert kpt("export", tmp_path / "saved", "-o", tmp_path / "full.onnx")[0] == 0
    texts = [*TEXTS[:5], "a <mask> [SEP]", " ".join(TEXTS)]
    found = run_example(tmp_path / "full.onnx", texts)
    for own, result in zip(found, classifier.classify(texts), strict=True):
        assert own["prediction"] == result.label
        assert [*own["probabilities"], own["fit"]] == pytest.approx(
            [*result.probabilities.values(), result.fit], abs=1e-3
        )


def test_a_student_in_onnx_says_when_it_is_sure(distilled, tiny, tmp_path):
    _, classifier = distilled
    classifier.export_onnx(tmp_path / "student.onnx", student=True)
    found = run_example(tmp_path / "student.onnx", MANY[600:])
    pairs = [
        (own["prediction"], label)
        for own, label in zip(found, classifier.predict(MANY[600:]), strict=True)
        if own["sure"]
    ]
    assert len(pairs) > 150
    assert all(own == label for own, label in pairs)
    with pytest.raises(InputError, match="no student"):
        tiny().export_onnx(tmp_path / "none.onnx", student=True)
