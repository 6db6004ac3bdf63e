from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import transformers
from conftest import FAMILIES, TEXTS, make_model

from kpt import InputError, Template
from kpt.models import LanguageModel, MaskedModel, SentenceEncoder, kernels, load
from kpt.models.threads import side_by_side

TEMPLATE = Template("A {mask} news : {text}")
REAL = [
    "FacebookAI/roberta-base",
    "google-bert/bert-base-uncased",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/xlm-roberta-base",
    "answerdotai/ModernBERT-base",
]


def assert_matches_transformers(model, tolerance):
    prompts = [row.prompts[0] for row in model.encode(TEMPLATE, TEXTS[:8])]
    with torch.no_grad():
        expected = [
            model.module(input_ids=torch.tensor([p.ids])).logits[0, p.mask] for p in prompts
        ]
    torch.testing.assert_close(
        model.mask_logits(TEMPLATE, TEXTS[:8]), torch.stack(expected), atol=tolerance, rtol=0
    )


@pytest.mark.parametrize(
    ("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.2), ("fp16", 0.05)]
)
@pytest.mark.parametrize("family", FAMILIES)
def test_tuned_path_equals_transformers(folders, family, precision, tolerance):
    assert_matches_transformers(load(MaskedModel, folders[family], precision, "cpu"), tolerance)


@pytest.mark.real
@pytest.mark.parametrize("name", REAL)
def test_real_models_equal_transformers(name):
    assert_matches_transformers(load(MaskedModel, name, "fp32", "cpu"), 2e-3)


@pytest.mark.parametrize("family", ["encoder", "modernbert"])
def test_sentence_vectors_are_mean_pooled(folders, family):
    encoder = load(SentenceEncoder, folders[family], "fp32", "cpu")
    inputs = [torch.tensor([encoder.tokenizer(text)["input_ids"]]) for text in TEXTS]
    means = torch.stack([encoder.module(ids).last_hidden_state[0].mean(dim=0) for ids in inputs])
    torch.testing.assert_close(encoder.embed(TEXTS), torch.nn.functional.normalize(means))


@pytest.mark.parametrize("gelu", [False, True])
def test_onednn_equals_the_plain_product(gelu):
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this torch has no oneDNN")
    weight, bias, inputs = torch.randn(24, 16), torch.randn(24), torch.randn(5, 16)
    expected = kernels.plain_linear(weight, bias, gelu)(inputs)
    torch.testing.assert_close(kernels.onednn_linear(weight, bias, gelu)(inputs), expected)


def test_a_model_without_a_head_is_refused(folders):
    with pytest.raises(InputError, match="no trained masked-word head"):
        load(LanguageModel, folders["encoder"])
    with pytest.raises(InputError, match="no trained masked-word head"):
        load(LanguageModel, make_model("bert", transformers.AutoModel))


def test_a_missing_model_is_named(tmp_path):
    with pytest.raises(InputError, match="Cannot load the model"):
        load(LanguageModel, tmp_path / "absent")


def test_a_model_is_loaded_once(folders):
    assert load(LanguageModel, folders["bert"]) is load(MaskedModel, folders["bert"])


def test_the_callers_model_is_left_alone():
    module, tokenizer = make_model("roberta")
    load(LanguageModel, (module.train(), tokenizer), "bf16")
    assert module.training
    assert all(
        weight.requires_grad and weight.dtype == torch.float32 for weight in module.parameters()
    )


def test_cached_vectors_are_not_computed_again(folders, tmp_path, monkeypatch):
    monkeypatch.setenv("KPT_VECTOR_CACHE", str(tmp_path))
    model, other = (load(MaskedModel, folders[family]) for family in ("roberta", "modernbert"))
    first = model.mask_logits(TEMPLATE, TEXTS)
    for each in (model, other):
        monkeypatch.setattr(each, "_run", None)
    assert torch.equal(model.mask_logits(TEMPLATE, TEXTS), first)
    with pytest.raises(TypeError):
        other.mask_logits(TEMPLATE, TEXTS)


needs_int8 = pytest.mark.skipif(not kernels.has_int8(torch.device("cpu")), reason="needs VNNI")


@needs_int8
@pytest.mark.parametrize("follows_gelu", [False, True])
def test_int8_survives_outlying_channels_and_tokens(follows_gelu):
    torch.manual_seed(0)
    weight, bias, inputs = torch.randn(24, 64), torch.randn(24), torch.randn(200, 64)
    inputs[:, 3] = 300 * inputs[:, 3] + 100
    weight[:, 3] /= 300
    inputs[-1] *= 50
    inputs = torch.nn.functional.gelu(inputs) if follows_gelu else inputs
    linear = kernels.Int8Linear(weight, bias, True, follows_gelu)
    linear(inputs[:100])
    expected = kernels.plain_linear(weight, bias, True)(inputs[100:])
    errors = (linear(inputs[100:]) - expected).norm(dim=1) / expected.norm(dim=1)
    assert errors.mean() < 0.05
    assert errors[-1] < 0.1


@needs_int8
@pytest.mark.real
def test_int8_keeps_robertas_vectors():
    exact, quick = (load(MaskedModel, REAL[0], each, "cpu") for each in ("fp32", "int8"))
    rows = exact.encode(TEMPLATE, TEXTS)
    expected, found = exact.pooled(rows), quick.pooled(rows)
    centre = expected.mean(dim=0)
    assert torch.cosine_similarity(found - centre, expected - centre).mean() > 0.98
    torch.testing.assert_close(quick.pooled(rows[:1]), found[:1], atol=0.2, rtol=0)


@pytest.mark.parametrize("family", [*FAMILIES, "gpt2"])
def test_int8_runs_on_every_architecture(folders, family):
    exact, quick = (load(LanguageModel, folders[family], each, "cpu") for each in ("fp32", "int8"))
    expected, found = (each.mask_logits("{text} {mask}", TEXTS) for each in (exact, quick))
    assert torch.cosine_similarity(found, expected).mean() > 0.99


def test_batches_side_by_side_keep_their_order_and_the_thread_count():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        found = list(side_by_side(lambda job: (job, torch.get_num_threads()), range(20)))
        with ThreadPoolExecutor(1) as later:
            assert (torch.get_num_threads(), later.submit(torch.get_num_threads).result()) == (2, 2)
    finally:
        torch.set_num_threads(before)
    assert found == [(job, 1) for job in range(20)]
