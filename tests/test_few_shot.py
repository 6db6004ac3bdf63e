import numpy as np
import pandas as pd
import pytest
import torch
from conftest import CLASSES, LABELS, TEXTS, make_model

from benchmarks.audit import CASES, coverage
from kpt import FineTuning, InputError, KnowledgeableVerbalizer, PromptClassifier, draw_shots
from kpt.training import train

# Even a random model tells these apart.
EASY = [f"{word} {word} {word} {i}" for i in range(20) for word in ("football", "market")]
EASY_LABELS = ["sports", "business"] * 20
QUICK = FineTuning(epochs=4, rate=3e-3)


@pytest.mark.parametrize(
    "names", [["sports", "business"], ["business", "sports"], ["q1", "q2"], [7, 3]]
)
def test_labels_win_whatever_the_names(tiny, names):
    labels = names * 20
    classifier = tiny(None).fit(EASY, labels[:24] + [None] * 16)
    assert classifier.predict(EASY[24:]).tolist() == labels[24:]


def test_unlabelled_rows_may_come_either_way(tiny):
    inline = tiny().fit(TEXTS, pd.Series(LABELS[:6] + [None, np.nan, ""] * 6))
    apart = tiny().fit(TEXTS[:6], LABELS[:6], unlabeled=TEXTS[6:])
    assert np.allclose(inline.predict_proba(TEXTS), apart.predict_proba(TEXTS), atol=0.02)


def test_a_class_with_no_example_and_other_spellings(tiny):
    classifier = tiny().fit(TEXTS[:2], [" World Politics", "SPORTS "], unlabeled=TEXTS)
    assert classifier.classes_.tolist() == CLASSES
    assert classifier.predict_proba(TEXTS).max(axis=0).min() > 0.1


def test_multi_label(tiny):
    texts = [*EASY, *(f"football market football market {i}" for i in range(20))]
    labels = [[label] for label in EASY_LABELS] + [["business", "sports"]] * 20
    matrix = np.array([[name in own for name in ("business", "sports")] for own in labels])
    for given in (labels, matrix):
        assert (
            tiny(["sports", "business"], multi_label=True).fit(texts, given).score(texts, labels)
            > 0.9
        )


def test_bad_labels_leave_the_previous_fit(tiny):
    classifier = tiny().fit(TEXTS)
    before = classifier.predict_proba(TEXTS)
    with pytest.raises(InputError, match=r"'sprots'.*nearest is 'sports'"):
        classifier.fit(TEXTS[:1], ["sprots"])
    with pytest.raises(InputError, match="24 texts but 23 labels"):
        classifier.fit(TEXTS, LABELS[1:])

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        classifier.set_params(progress=interrupt).fit(EASY)
    assert np.array_equal(classifier.set_params(progress=None).predict_proba(TEXTS), before)


@pytest.mark.parametrize("finetune", [None, QUICK])
def test_the_seed_alone_decides(tiny, finetune):
    runs = []
    for noise in (1, 2):
        torch.manual_seed(noise)
        state = torch.get_rng_state()
        runs.append(tiny(finetune=finetune).fit(TEXTS, LABELS).predict_proba(EASY))
        assert torch.equal(state, torch.get_rng_state())
    assert np.array_equal(*runs)


def test_fine_tuning_learns_on_a_copy_and_is_saved(tiny, tmp_path):
    module, tokenizer = make_model("roberta")
    weights = {name: each.clone() for name, each in module.state_dict().items()}
    other = tiny(model=(module, tokenizer))
    before = other.predict_proba(TEXTS)
    flipped = EASY_LABELS[::-1]
    tuned = tiny(None, model=(module, tokenizer), finetune=QUICK)
    tuned.fit(EASY[:24], flipped[:24], validation=(EASY[24:32], flipped[24:32])).save(tmp_path)
    assert PromptClassifier.load(tmp_path).score(EASY[32:], flipped[32:]) == 1
    assert all(torch.equal(each, weights[name]) for name, each in module.state_dict().items())
    assert np.array_equal(other.predict_proba(TEXTS), before)


def test_the_best_epoch_is_kept():
    module, seen = torch.nn.Linear(1, 1, bias=False), []

    def validate():
        seen.append(module.weight.item())
        return [0, 5, 1][len(seen) - 1]

    optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
    train(
        module,
        [1],
        lambda _: module.weight.sum(),
        optimizer,
        epochs=3,
        batch_size=1,
        seed=0,
        validate=validate,
    )
    assert module.weight.item() == seen[1] != seen[2]


@pytest.mark.real
@pytest.mark.parametrize("finetune", [None, FineTuning(epochs=2)])
def test_a_planted_wrong_word_loses_its_weight(finetune):
    words = {"sports": ["sports", "football", "stocks"], "business": ["business", "finance"]}
    texts, labels = zip(
        *(pair for pair in zip(TEXTS, LABELS, strict=True) if pair[1] in words), strict=True
    )
    tokenizer = PromptClassifier(CLASSES, method="kpt").fit([]).fitted_.reader.model.tokenizer
    verbalizer = KnowledgeableVerbalizer(tokenizer, label_words=words, refinements=["calibration"])
    classifier = PromptClassifier(verbalizer=verbalizer, method="kpt", finetune=finetune).fit(
        texts, labels
    )
    lightest = classifier.verbalizer_.describe()["sports"][-1]
    assert lightest.text == "stocks"
    assert lightest.weight < 0.3


def test_shots_are_even_nested_and_seeded():
    two, three = draw_shots(LABELS, 2), draw_shots(LABELS, 3)
    assert sorted(LABELS[i] for i in two) == sorted(CLASSES * 2)
    assert set(two) < set(three)
    assert set(two) != set(draw_shots(LABELS, 2, random_state=1))
    assert len(draw_shots(LABELS, 99)) == len(LABELS)


def test_suggestions_skip_empty_texts_and_repeats(tiny):
    texts = ["", *TEXTS, *TEXTS]
    chosen = tiny().fit(texts).suggest(texts, 10)
    assert len({texts[i] for i in chosen} - {""}) == 10


@pytest.mark.parametrize("case", CASES)
def test_audit_intervals_hold_the_truth_about_95_times_in_100(case):
    assert coverage(*CASES[case], checked=300, trials=200) == pytest.approx((95, 95), abs=3.5)
