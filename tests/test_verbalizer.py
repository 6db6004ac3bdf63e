import json

import pytest
import torch
from conftest import TEXTS

from kpt import InputError, KnowledgeableVerbalizer, PromptClassifier, models

WORDS = {
    "sports": ["sports", "football", "tennis", "cricket"],
    "business": ["business", "market", "trade", "xylophone"],
}


@pytest.fixture
def logits(tokenizer):
    return torch.randn(30, len(tokenizer), generator=torch.Generator().manual_seed(0))


def token(tokenizer, word):
    return tokenizer(f" {word}", add_special_tokens=False)["input_ids"][0]


def test_score_is_the_mean_of_calibrated_logits(tokenizer, logits):
    verbalizer = KnowledgeableVerbalizer(
        tokenizer, label_words=WORDS, refinements=["calibration"]
    ).refine(logits)
    calibrated = logits - logits.mean(dim=0)
    means = [
        calibrated[:, [token(tokenizer, w) for w in own]].mean(dim=1) for own in WORDS.values()
    ]
    torch.testing.assert_close(verbalizer(logits), torch.stack(means, dim=1).log_softmax(dim=1))


def test_average_of_probabilities(tokenizer, logits):
    verbalizer = KnowledgeableVerbalizer(
        tokenizer, label_words=WORDS, refinements=["calibration"], average="probabilities"
    )
    ratios = logits.softmax(dim=1) / logits.softmax(dim=1).mean(dim=0)
    means = torch.stack(
        [ratios[:, [token(tokenizer, w) for w in own]].mean(dim=1) for own in WORDS.values()], dim=1
    )
    torch.testing.assert_close(
        verbalizer.refine(logits)(logits).exp(), means / means.sum(dim=1, keepdim=True)
    )


@pytest.mark.parametrize("pieces", ["first", "mean"])
def test_fold_equals_forward(folders, pieces):
    model = models.load(models.MaskedModel, folders["roberta"], "fp32")
    verbalizer = KnowledgeableVerbalizer(model.tokenizer, label_words=WORDS, pieces=pieces)
    vectors = torch.randn(20, model.width)
    verbalizer.refine(model.logits(vectors))
    torch.nn.init.normal_(verbalizer.weights)
    weight, bias = verbalizer.fold(model.weight, model.bias)
    torch.testing.assert_close(
        (vectors @ weight.T + bias).log_softmax(dim=1), verbalizer(model.logits(vectors))
    )


def test_refinements_say_what_they_dropped(tokenizer, logits):
    ids = {word: token(tokenizer, word) for own in WORDS.values() for word in own}
    for anchor, follower in [
        ("sports", "football"),
        ("business", "market"),
        ("business", "tennis"),
    ]:
        logits[:, ids[follower]] = logits[:, ids[anchor]] + 0.1 * logits[:, ids[follower]]
    logits[:, list(ids.values())] += 5
    logits[:, ids["cricket"]] -= 20
    verbalizer = KnowledgeableVerbalizer(tokenizer, label_words=WORDS).refine(logits)
    fates = {word.text: word.dropped_by for word in verbalizer.describe()["sports"]}
    assert (fates["tennis"], fates["cricket"]) == ("relevance", "frequency")
    assert None in (fates["sports"], fates["football"])


def test_no_class_loses_its_last_word(tokenizer, logits):
    verbalizer = KnowledgeableVerbalizer(
        tokenizer, label_words=WORDS, refinements=[lambda words, logits: []]
    )
    assert verbalizer.refine(logits).label_words == {"sports": ["sports"], "business": ["business"]}


def test_shared_words_are_dropped_except_as_anchors(tokenizer):
    words = {"a": ["sports", "trade", "market"], "b": ["market", "trade"]}
    assert KnowledgeableVerbalizer(tokenizer, label_words=words).label_words == {
        "a": ["sports"],
        "b": ["market"],
    }


def test_sources_seeds_and_exclusions(tokenizer):
    classes = {"S1": {"words": ["sports"], "exclude": ["tennis"]}, "B2": "business"}
    source = {"sports": ["tennis", "football"], "business": ["trade"]}.get
    verbalizer = KnowledgeableVerbalizer(tokenizer, classes, sources=[source])
    assert verbalizer.label_words == {"S1": ["sports", "football"], "B2": ["business", "trade"]}


def test_given_weights(tokenizer):
    words = {"a": {"sports": 3, "tennis": 1, "football": 0}, "b": ["market"]}
    described = KnowledgeableVerbalizer(tokenizer, label_words=words).describe()["a"]
    assert [word.weight for word in described] == pytest.approx([0.75, 0.25, 0])


def test_names_that_share_a_first_piece(tiny, folders):
    with pytest.raises(InputError, match='method="auto"'):
        tiny(["电影", "电脑"], model=folders["bert"], method="kpt").fit(TEXTS)
    probabilities = tiny(["电影", "电脑"], model=folders["bert"], encoders=[]).predict_proba(TEXTS)
    assert probabilities[:, 0].std() > 0.01


@pytest.mark.real
def test_reproduces_openprompt(shared):
    reference = json.loads((shared / "openprompt" / "reference-agnews.json").read_text())
    model = models.load(models.MaskedModel, reference["model"], "fp32")
    support = model.mask_logits(reference["template"], reference["support"], 512)
    for steps, stage in [(["frequency"], "frequency"), (None, "relevance")]:
        verbalizer = KnowledgeableVerbalizer(
            model.tokenizer, label_words=reference["words_loaded"], refinements=steps
        )
        kept, expected = verbalizer.refine(support).label_words, reference[f"words_after_{stage}"]
        assert {c: set(own) for c, own in kept.items()} == {
            c: set(own) for c, own in expected.items()
        }
    classifier = PromptClassifier(
        None, model, reference["template"], reference["words_loaded"], method="kpt", max_length=512
    )
    found = torch.tensor(
        classifier.fit(reference["support"]).predict_proba(reference["texts"])
    ).log()
    columns = [classifier.classes_.tolist().index(name) for name in reference["classes"]]
    assert (
        found[:, columns] - torch.tensor(reference["class_log_probabilities"])
    ).abs().max() < 1e-3
