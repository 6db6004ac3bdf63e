"""Tiny models with random weights, and vocabularies learned from the bundled sample."""

import csv
import re
import string
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers
from hypothesis import settings
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors, trainers

from kpt import PromptClassifier
from kpt.cli import main

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "examples" / "news.csv"
with SAMPLE.open(encoding="utf-8") as file:
    TEXTS, LABELS = map(
        list, zip(*[(r["text"], r["label"]) for r in csv.DictReader(file)], strict=True)
    )
CLASSES = sorted(set(LABELS))
FAMILIES = ["roberta", "bert", "distilbert", "xlm-roberta", "modernbert"]
_VOCABULARY = [
    *TEXTS,
    *[
        f"{' '.join(CLASSES)} good bad okay football tennis market trade law other news . {c}"
        for c in string.printable
    ],
    "电 影 脑",
]

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def make_tokenizer(family):
    controls = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    if family in ("bert", "distilbert"):
        controls = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]"]
        # Not trained, because WordPiece's trainer numbers its tokens differently in each run.
        words = {word for text in _VOCABULARY for word in re.findall(r"\w+|\S", text.lower())}
        letters = {start + letter for letter in "".join(words) for start in ("", "##")}
        numbers = {token: i for i, token in enumerate([*controls, *sorted(words | letters)])}
        core = tokenizers.Tokenizer(models.WordPiece(numbers, unk_token="[UNK]"))
        core.normalizer, core.pre_tokenizer = (
            normalizers.BertNormalizer(),
            pre_tokenizers.BertPreTokenizer(),
        )
        core.decoder, trainer = decoders.WordPiece(), None
    elif family in ("xlm-roberta", "t5"):
        core = tokenizers.Tokenizer(models.Unigram())
        core.pre_tokenizer, core.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
        trainer = trainers.UnigramTrainer(
            special_tokens=controls, unk_token="<unk>", show_progress=False
        )
    else:
        core = tokenizers.Tokenizer(models.BPE())
        core.pre_tokenizer, core.decoder = (
            pre_tokenizers.ByteLevel(add_prefix_space=False),
            decoders.ByteLevel(),
        )
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(
            special_tokens=controls, initial_alphabet=alphabet, show_progress=False
        )
    if trainer:
        core.train_from_iterator([f" {text}" for text in _VOCABULARY], trainer)
    start, pad, end, unknown, mask = controls
    if family in ("gpt2", "llama", "qwen2", "gpt_neox"):
        return transformers.PreTrainedTokenizerFast(
            tokenizer_object=core, eos_token=end, unk_token=unknown
        )
    frame = f"$A {end}" if family == "t5" else f"{start} $A {end}"
    core.post_processor = processors.TemplateProcessing(
        frame, special_tokens=[(start, 0), (end, 2)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        cls_token=start,
        pad_token=pad,
        sep_token=end,
        eos_token=end,
        unk_token=unknown,
        mask_token=mask,
    )


def make_model(family, auto_class=transformers.AutoModelForMaskedLM):
    tokenizer = make_tokenizer(family)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {
        "distilbert": {"hidden_dim": 64},
        "gpt2": {},
        "llama": {"intermediate_size": 64, "num_key_value_heads": 2},
        "qwen2": {"intermediate_size": 64, "num_key_value_heads": 2},
        "t5": {"d_ff": 64, "d_kv": 8, "num_decoder_layers": 2, "decoder_start_token_id": 1},
        "modernbert": {"intermediate_size": 64, "cls_token_id": 0, "sep_token_id": 2},
    }.get(family, {"intermediate_size": 64})
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(tokenizer),
        bos_token_id=0,
        pad_token_id=1,
        eos_token_id=2,
        initializer_range=0.2,
        **sizes,
    )
    torch.manual_seed(0)
    model = auto_class.from_config(config).eval()
    # Biases start at 0, which would hide one that is left out.
    for name, weight in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(weight, std=0.2)
    return model, tokenizer


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    root, paths = tmp_path_factory.mktemp("models"), {}
    made = {family: make_model(family) for family in FAMILIES}
    made["encoder"] = make_model("bert", transformers.AutoModel)
    made |= {
        family: make_model(family, transformers.AutoModelForCausalLM)
        for family in ("gpt2", "llama")
    }
    made["t5"] = make_model("t5", transformers.AutoModelForSeq2SeqLM)
    for name, parts in made.items():
        paths[name] = str(root / name)
        for part in parts:
            part.save_pretrained(paths[name])
    return paths


@pytest.fixture(scope="session")
def tiny(folders):
    def make(classes=CLASSES, **options):
        defaults = {
            "model": folders["roberta"],
            "encoders": [folders["encoder"]],
            "precision": "fp32",
        }
        return PromptClassifier(classes, **{**defaults, **options})

    return make


@pytest.fixture(scope="session")
def tokenizer():
    return make_tokenizer("roberta")


@pytest.fixture(scope="session")
def tiny_options(folders):
    return ["--model", folders["roberta"], "--encoders", folders["encoder"], "--precision", "fp32"]


@pytest.fixture
def kpt(tiny_options, capsys):
    """Run a command on the tiny models; give its exit status, output and messages."""

    def run(command, *arguments):
        takes_models = command in ("classify", "fit", "evaluate", "words", "suggest")
        try:
            status = main([command, *tiny_options * takes_models, *map(str, arguments)])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the benchmark data beside the checkout")
    return folder
