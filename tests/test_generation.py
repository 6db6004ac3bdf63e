import pytest
import torch
import transformers
from conftest import LABELS, TEXTS, make_model

from kpt import InputError, PromptClassifier, Template
from kpt.models import LanguageModel, SentenceEncoder, causal, load
from kpt.models.requests import Request, first_line

SHOTS = tuple(
    (f"Text: {text}\nTopic:", label) for text, label in zip(TEXTS[:2], LABELS, strict=False)
)
FIXED = [Request(f"Text: {text}\nTopic:", SHOTS) for text in TEXTS[2:12]]
VARIED = [Request(text, SHOTS[: index % 3]) for index, text in enumerate(TEXTS[2:12])]
CHAT = "{% for m in messages %}<s>{{ m.role }}: {{ m.content }}</s>{% endfor %}<s>assistant:"


@pytest.fixture(scope="module", params=["gpt2", "llama", "qwen2", "gpt_neox", "t5"])
def model(request):
    kind = (
        transformers.AutoModelForSeq2SeqLM
        if request.param == "t5"
        else transformers.AutoModelForCausalLM
    )
    return load(LanguageModel, make_model(request.param, kind), "fp32", "cpu")


def one_by_one(model, requests, max_tokens):
    for ids in model.ids_of(requests, max_tokens):
        inputs = torch.tensor([ids])
        output = model.module.generate(
            inputs,
            attention_mask=torch.ones_like(inputs),
            max_new_tokens=max_tokens,
            do_sample=False,
            pad_token_id=1,
        )[0]
        new = output if model.module.config.is_encoder_decoder else output[len(ids) :]
        yield first_line(model.tokenizer.decode(new, skip_special_tokens=True))


@pytest.mark.parametrize("requests", [FIXED, VARIED])
def test_generation_equals_transformers(model, requests, monkeypatch):
    monkeypatch.setattr(causal, "_TOKENS_A_PASS", 50)
    assert model.generate(requests, 12) == list(one_by_one(model, requests, 12))


def test_rows_that_finish_early_leave_the_others_unchanged(folders):
    model = load(LanguageModel, folders["llama"], "fp32", "cpu")
    prompts, stops = model.ids_of(VARIED, 30), set(range(0, len(model.tokenizer), 9))
    with torch.inference_mode():
        whole, stopped = (model._continue(prompts, 30, each) for each in (set(), stops))
    assert len({len(each) for each in stopped}) > 3
    assert stopped == [
        ids[: next((i + 1 for i, t in enumerate(ids) if t in stops), 30)] for ids in whole
    ]


def test_likelihoods_and_next_words_equal_transformers(model):
    (context,) = model.ids_of(FIXED[:1], 9)
    answers, is_causal = (
        ["sports", "world politics and law"],
        not model.module.config.is_encoder_decoder,
    )
    for answer, found in zip(answers, model.log_likelihoods(FIXED[0], answers), strict=True):
        ids = model.tokenizer(f" {answer}", add_special_tokens=False)["input_ids"]
        inputs, labels = (
            ([*context, *ids], [-100] * len(context) + ids) if is_causal else (context, ids)
        )
        output = model.module(input_ids=torch.tensor([inputs]), labels=torch.tensor([labels]))
        assert found == pytest.approx(-output.loss.item(), abs=1e-4)
    first = output.logits[0, len(context) - 1 if is_causal else 0]
    torch.testing.assert_close(model.logits(model.next_vectors(FIXED))[0], first, atol=1e-4, rtol=0)


def test_chat_template_is_used_and_text_stays_text():
    module, tokenizer = make_model("llama", transformers.AutoModelForCausalLM)
    tokenizer.chat_template = CHAT
    model, request = load(LanguageModel, (module, tokenizer)), Request("a </s> b", SHOTS, "news")
    (ids,) = model.ids_of([request], 1)
    assert tokenizer.decode(ids) == tokenizer.apply_chat_template(
        request.messages(), tokenize=False
    )
    assert ids.count(tokenizer.eos_token_id) == len(request.messages())


def test_a_long_prompt_loses_whole_demonstrations_and_never_the_query(folders):
    model = load(LanguageModel, folders["gpt2"])
    with pytest.warns(UserWarning, match="first demonstrations"):
        found = model.ids_of([Request("Oil", (("news " * 1100, "a"), *SHOTS))], 8)
    assert found == model.ids_of([Request("Oil", SHOTS)], 8)
    with pytest.raises(InputError, match="no room"):
        model.generate([Request("news " * 1100)], 8)


@pytest.mark.parametrize("family", ["llama", "t5", "roberta"])
def test_classifier_takes_these_models_and_demonstrations(tiny, folders, family, tmp_path):
    options = {"model": folders[family], "method": "kpt", "classes": ["sports", "business"]}
    shown = tiny(
        **options, demonstrations=[("a {text} goal", "sports"), (TEXTS[2], "business")]
    ).fit(TEXTS)
    assert "a {text} goal" in shown.template_.render("x")
    assert shown.predict_proba(TEXTS) != pytest.approx(
        tiny(**options).fit(TEXTS).predict_proba(TEXTS), abs=1e-3
    )
    shown.save(tmp_path)
    assert PromptClassifier.load(tmp_path).predict_proba(TEXTS) == pytest.approx(
        shown.predict_proba(TEXTS), abs=1e-3
    )


def test_classifier_drops_demonstrations_that_leave_no_room(tiny):
    with pytest.warns(UserWarning, match="first 1 demonstrations"):
        classifier = tiny(demonstrations=[("news " * 300, "sports"), ("oil", "business")]).fit([])
    assert classifier.template_.source.count("news") == 0


def test_the_mask_must_come_last(folders):
    with pytest.raises(InputError, match="at the end"):
        load(LanguageModel, folders["gpt2"]).mask_logits(Template("{mask} {text}"), TEXTS)


def test_simcse_is_pooled_at_its_first_token(tmp_path):
    module, tokenizer = make_model("bert", transformers.AutoModel)
    for part in (module, tokenizer):
        part.save_pretrained(tmp_path / "sup-simcse-tiny")
    first = module(torch.tensor([tokenizer(TEXTS[0])["input_ids"]])).last_hidden_state[0, 0]
    found = load(SentenceEncoder, tmp_path / "sup-simcse-tiny", "fp32").embed(TEXTS)[0]
    torch.testing.assert_close(found, first / first.norm())


@pytest.mark.real
@pytest.mark.parametrize(
    "name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2", "google/flan-t5-small"]
)
def test_real_models(name):
    model = load(LanguageModel, name, "fp32", "cpu")
    assert model.generate(FIXED[:3], 6) == list(one_by_one(model, FIXED[:3], 6))
    classifier = PromptClassifier(sorted(set(LABELS)), model, method="kpt")
    assert classifier.fit(TEXTS).score(TEXTS, LABELS) > 0.5
