"""The rules of selection, with a scripted model whose knowledge is written into the questions."""

import json
import re
from collections import Counter

import numpy as np
import pytest
import torch
from conftest import LABELS, SAMPLE, TEXTS

from kpt import DemoSelector, InputError
from kpt.demos import metrics, retrieval
from kpt.demos.comparison import compare_scores

QUESTIONS = [f"Which are the letters of {number}?" for number in range(120)]
ANSWERS = [[f"c{number}", f"a{number}", f"b{number}"] for number in range(120)]


def number_in(text):
    return int(re.findall(r"\d+", text)[0])


def encoder(texts):
    angles = torch.tensor([number_in(text) for text in texts]) / 80
    return torch.stack([angles.cos(), angles.sin()], dim=1)


class Scripted:
    """Of the three answers to question n, it knows n % 4."""

    is_chat = False

    def __init__(
        self, reply=lambda n: " | ".join(ANSWERS[n][: n % 4]), identity="scripted", fail_after=None
    ):
        self.reply, self.identity, self.fail_after, self.seen = reply, identity, fail_after, []

    def generate(self, requests, max_tokens, one_line):
        if self.fail_after is not None and len(self.seen) >= self.fail_after:
            raise KeyboardInterrupt
        self.seen += requests
        return [self.reply(number_in(request.query)) for request in requests]

    def log_likelihoods(self, request, answers):
        return [{"b": -1, "c": -2, "a": -3}[answer[0]] for answer in answers]


def select(model=None, questions=QUESTIONS, answers=ANSWERS, **options):
    return DemoSelector(model or Scripted(), **{"encoder": encoder, "cache": None, **options}).fit(
        questions, answers
    )


def numbers(demonstrations):
    return [number_in(each[0]) for each in demonstrations]


def test_metrics():
    gold = [["New York City", "NYC"], ["Boston"]]
    assert metrics.set_f1("nyc | NYC | Paris", gold) == 0.5
    assert metrics.overlap_f1("new york | boston", gold) == pytest.approx(0.9)
    assert (
        metrics.exact_set(" boston|nyc", gold),
        metrics.exact_set("boston", gold),
        metrics.set_f1("", gold),
    ) == (1, 0, 0)


def test_probe_shows_the_five_nearest_others_with_the_nearest_last():
    model = Scripted()
    select(model, [*QUESTIONS, QUESTIONS[0].upper()], [*ANSWERS, ANSWERS[0]])
    (first,) = [request for request in model.seen if number_in(request.query) == 0]
    assert numbers(first.shots) == [5, 4, 3, 2, 1]
    assert first.text().endswith(
        "of 1?\nAnswers: c1 | a1 | b1\n\nQuestion: Which are the letters of 0?\nAnswers:"
    )


def test_candidates_are_the_median_band():
    vectors = torch.nn.functional.normalize(
        torch.randn(101, 8, generator=torch.Generator().manual_seed(0))
    )
    means = ((vectors @ vectors.T).sum(dim=1) - 1) / 100
    assert set(retrieval.median_band(vectors, 9)) == set(
        (means - means.median()).abs().argsort()[:9].tolist()
    )


@pytest.mark.parametrize(
    ("kind", "known"),
    [("known", {3}), ("half-known", {1}), ("unknown", {0}), ("random", {0, 1, 2, 3})],
)
def test_each_kind_has_four_disjoint_sets_of_five(kind, known):
    selector = select()
    drawn = [n for index in range(4) for n in numbers(selector.demonstrations(kind, index))]
    assert len(set(drawn)) == 20
    assert {n % 4 for n in drawn} == known
    assert drawn[:5] == numbers(select().demonstrations(kind))


def test_retrieval_within_a_kind():
    assert numbers(select().request(QUESTIONS[3], "known", retrieve=True).shots) == [
        23,
        19,
        15,
        11,
        7,
    ]


def test_a_small_pool_is_never_filled_from_another_kind():
    with pytest.raises(InputError, match=r"Found 3 half-known.*more candidates"):
        select(questions=QUESTIONS[:12], answers=ANSWERS[:12]).demonstrations("half-known")


def test_label_sets_are_balanced_and_half_are_right():
    labels = [["entailment", "not_entailment"][n % 2] for n in range(120)]
    selector = select(
        Scripted(lambda n: f"It is {labels[n - (n % 3 == 0)].replace('_', ' ')}."), answers=labels
    )
    for kind, right in [("known", 6), ("half-known", 3), ("unknown", 0)]:
        shown = selector.demonstrations(kind)
        assert Counter(each.answer for each in shown) == {"entailment": 3, "not entailment": 3}
        assert sum(n % 3 != 0 for n in numbers(shown)) == right


def test_reasoning_has_one_prompt_and_leaves_out_what_it_cannot_parse():
    model = Scripted(lambda n: [f"The answer is {n}.", "The answer is -1.", "Well,"][n % 3])
    selector = select(model, answers=[f"Count\nthem. #### {n}" for n in range(120)])
    assert len({request.shots for request in model.seen}) == 1
    assert Counter(n % 3 for n in numbers(selector.demonstrations())) == {0: 3, 1: 3}
    assert selector.demonstrations()[0].answer.startswith("Count them. The answer is ")


@pytest.mark.parametrize(
    ("order", "letters"),
    [("given", "cab"), ("alphabetical", "abc"), ("best-first", "bca"), ("best-last", "acb")],
)
def test_answer_orders(order, letters):
    assert re.sub("[^abc]", "", select(order=order).demonstrations()[0].answer) == letters


def test_studies_show_what_they_claim():
    model = Scripted()
    selector = select(model)
    assert list(selector.study_orders(QUESTIONS[:2], ANSWERS[:2]).outcomes) == [
        "random",
        "alphabetical",
        "best-first",
        "best-last",
    ]
    model.seen.clear()
    selector.study_single_answers(QUESTIONS[:2], ANSWERS[:2])
    assert "".join(request.shots[0][1][0] for request in model.seen[::2]) == "aacbb"


@pytest.mark.parametrize("retrieve", [False, True])
def test_no_query_is_among_its_own_demonstrations(retrieve):
    model = Scripted()
    comparison = select(model, system="Be brief.").compare(
        QUESTIONS, ANSWERS, retrieve=retrieve, current=[(QUESTIONS[0], "x")]
    )
    assert all(number_in(request.query) not in numbers(request.shots) for request in model.seen)
    assert all(
        request.messages()[0] == {"role": "system", "content": "Be brief."}
        for request in model.seen
    )
    assert "cannot be told apart" in comparison.verdict
    assert comparison.outcomes["current"].score == pytest.approx((0 + 0.5 + 0.8 + 1) / 4)


def test_own_metric_and_plot(tmp_path):
    comparison = select().compare(QUESTIONS[:8], ANSWERS[:8], metric=lambda output, gold: len(gold))
    assert comparison.outcomes["known"].score == 3
    comparison.plot(tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_intervals_find_real_leads_and_allow_for_lucky_sets():
    random = np.random.default_rng(0)

    def table(mean):
        return random.random((4, 200)) < mean + random.normal(0, 0.05, (4, 1))

    verdicts = [compare_scores({"a": table(0.5), "b": table(0.5)}, "b").verdict for _ in range(200)]
    assert sum("cannot be told apart" in each for each in verdicts) >= 186
    assert "a is better than b" in compare_scores({"a": table(0.8), "b": table(0.5)}, "b").verdict


def test_a_probe_resumes_and_is_invalidated(tmp_path):
    questions, answers = [f"Number {n}" for n in range(300)], [f"x{n}" for n in range(300)]

    def sent(answers=answers, identity="scripted", fail_after=None, **options):
        model = Scripted(str, identity, fail_after)
        select(model, questions, answers, cache=tmp_path, **options)
        return len(model.seen)

    with pytest.raises(KeyboardInterrupt):
        sent(fail_after=1)
    assert (sent(), sent()) == (300 - 256, 0)
    assert sent(identity="retrained") == sent(template="Q: {q} A: {mask}") == 300
    assert 0 < sent(["changed", *answers[1:]]) < 10


def test_command_line(kpt, folders, tmp_path):
    def demos(*arguments):
        tiny = ["--model", folders["llama"], "--encoder", folders["encoder"], "--cache", tmp_path]
        return kpt("demos", SAMPLE, *tiny, "--kind", "random", *arguments)[1]

    shown = [json.loads(line) for line in demos("--export", "jsonl").splitlines()]
    assert [each["answer"] for each in shown] == [
        LABELS[TEXTS.index(each["question"])] for each in shown
    ]
    assert demos().count("\nLabel: ") == len(shown) == 8
    assert [each["role"] for each in json.loads(demos("--export", "messages"))] == [
        "user",
        "assistant",
    ] * 8
    demos("--export", "jsonl", "-o", tmp_path / "mine.jsonl")
    assert "current" in demos(
        "--compare", SAMPLE, "--sets", 2, "--current", tmp_path / "mine.jsonl"
    )
    assert demos("--compare", SAMPLE, "--dry-run") == f"At most {24 + 4 * 24} requests\n"
