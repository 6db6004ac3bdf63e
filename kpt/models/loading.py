"""Load each model once a process, and turn the ways that this fails into plain messages."""

import copy
import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast
from weakref import WeakKeyDictionary

import torch
import transformers
from safetensors import SafetensorError
from transformers.utils import cached_file
from transformers.utils import logging as transformers_logging

from kpt.errors import InputError
from kpt.models.encoder import Encoder
from kpt.models.hardware import choose_device, choose_precision
from kpt.models.language import LanguageModel
from kpt.models.masked import MaskedModel
from kpt.models.sentence import SentenceEncoder

E = TypeVar("E", bound=Encoder)

_LOCK = threading.Lock()
_BY_NAME: dict[tuple[Any, ...], Any] = {}
_BY_MODULE: WeakKeyDictionary[torch.nn.Module, tuple[object, Any]] = WeakKeyDictionary()
_REMEDY = "use a masked language model such as FacebookAI/roberta-base"


class Checkpoint(NamedTuple):
    """A hub name and its commit, or a folder."""

    name: str
    revision: str | None = None


def load(
    kind: type[E], source: Any, precision: str = "auto", device: str | torch.device | None = None
) -> E:
    """Load a hub name, a folder, a `Checkpoint`, a loaded model or a (model, tokenizer) pair.

    A loaded model is copied, so the caller's is never moved, cast or put in another mode.
    """
    place = choose_device(device)
    asked, precision = precision, choose_precision(precision, place)
    if isinstance(source, kind):
        if asked in ("auto", source.precision) and (device is None or place == source.device):
            return source
        source = source.checkpoint or (source.module, source.tokenizer)
    if isinstance(source, str | os.PathLike):
        source = Checkpoint(os.fspath(source))
    with _LOCK, _quiet_transformers():
        if isinstance(source, Checkpoint):
            return _from_checkpoint(kind, source, precision, place)
        return _from_module(kind, source, precision, place)


def save(module: Any, tokenizer: Any, folder: Path) -> None:
    """Write a folder that `load` reads with no network."""
    with _quiet_transformers():
        module.save_pretrained(folder)
        tokenizer.save_pretrained(folder)


def _from_checkpoint(kind: type[E], asked: Checkpoint, precision: str, device: torch.device) -> E:
    folder = Path(asked.name).expanduser()
    stamp = None
    if folder.is_dir():
        asked = Checkpoint(str(folder.resolve()))
        # A folder may have been written again since it was loaded.
        stamp = max((file.stat().st_mtime_ns for file in folder.iterdir()), default=0)
    settings = (kind, stamp, precision, device)
    if (asked, settings) not in _BY_NAME:
        found = asked if folder.is_dir() else _resolve(asked)
        with _explained(found.name, "check its files"):
            config = transformers.AutoConfig.from_pretrained(
                found.name, revision=found.revision, trust_remote_code=False
            )
        kind = _concrete(kind, config)
        key = found, (kind, *settings[1:])
        if key not in _BY_NAME:
            module, tokenizer = _read(kind, found)
            _BY_NAME[key] = kind(module.to(device), tokenizer, precision, found)
        _BY_NAME[asked, settings] = _BY_NAME[key]
    encoder: E = _BY_NAME[asked, settings]
    return encoder


def _from_module(kind: type[E], source: Any, precision: str, device: torch.device) -> E:
    module, tokenizer = source if isinstance(source, tuple) else (source, None)
    if not isinstance(module, transformers.PreTrainedModel):
        raise InputError(
            "A model must be a hub name, a folder, a transformers model or a (model, tokenizer) "
            f"pair, but is a {type(module).__name__}."
        )
    kind = _concrete(kind, module.config)
    # Training bumps the versions of the weights, after which the copy is stale.
    stamp = (kind, precision, device, id(tokenizer), [p._version for p in module.parameters()])
    if module not in _BY_MODULE or _BY_MODULE[module][0] != stamp:
        if tokenizer is None:
            with _explained(str(module.name_or_path), "pass model=(model, tokenizer)"):
                tokenizer = transformers.AutoTokenizer.from_pretrained(module.name_or_path)
        _check(kind, type(module).__name__, tokenizer, module.get_output_embeddings() is not None)
        own: Any = copy.deepcopy(module)
        _BY_MODULE[module] = stamp, kind(own.to(device, torch.float32), tokenizer, precision, None)
    encoder: E = _BY_MODULE[module][1]
    return encoder


def _concrete(kind: type[E], config: Any) -> type[E]:
    if kind is not LanguageModel:
        return kind
    if type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(
        config, "is_decoder", False
    ):
        return cast(type[E], MaskedModel)
    # Imported only now, because transformers' code for generation is slow to load.
    from kpt.models.causal import CausalModel
    from kpt.models.generative import Seq2SeqModel

    return cast(type[E], Seq2SeqModel if config.is_encoder_decoder else CausalModel)


def _resolve(asked: Checkpoint) -> Checkpoint:
    """Find the commit that a hub name stands for."""
    remedy = "check the name and the network, or give a folder that holds the model"
    with _explained(asked.name, remedy):
        config = cached_file(asked.name, "config.json", revision=asked.revision)
    return Checkpoint(asked.name, Path(str(config)).parent.name)


def _read(kind: type[Encoder], checkpoint: Checkpoint) -> tuple[Any, Any]:
    options: dict[str, Any] = {"revision": checkpoint.revision, "trust_remote_code": False}
    with _explained(checkpoint.name, _REMEDY if kind is MaskedModel else "check its files"):
        module, report = getattr(transformers, kind.auto_class).from_pretrained(
            checkpoint.name, dtype=torch.float32, output_loading_info=True, **options
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint.name, **options)
    _check(kind, checkpoint.name, tokenizer, has_head=not report["missing_keys"])
    if kind is SentenceEncoder and not hasattr(module.config, "pooling"):
        module.config.pooling = _pooling(checkpoint)
    return module, tokenizer


def _pooling(checkpoint: Checkpoint) -> str:
    """As a sentence-transformers model declares it. SimCSE declares none, and uses the first."""
    with suppress(OSError):
        declared = cached_file(
            checkpoint.name, "1_Pooling/config.json", revision=checkpoint.revision
        )
        settings = json.loads(Path(str(declared)).read_bytes())
        is_first = settings.get("pooling_mode_cls_token") or settings.get("pooling_mode") == "cls"
        return "first" if is_first else "mean"
    return "first" if "simcse" in Path(checkpoint.name).name.lower() else "mean"


def _check(kind: type[Encoder], name: str, tokenizer: Any, has_head: bool) -> None:
    # transformers makes up a random head, and an empty tokenizer, where the files hold none.
    if kind is MaskedModel and (not has_head or tokenizer.mask_token_id is None):
        raise InputError(f"{name} has no trained masked-word head; {_REMEDY}.")
    if issubclass(kind, LanguageModel) and not has_head:
        raise InputError(f"{name} has no trained head for predicting words; {_REMEDY}.")
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{name} has no tokenizer files; save the tokenizer beside the model.")


@contextmanager
def _explained(name: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot load the model {name!r} ({cause}); {remedy}.") from error


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """Hide the report on unused and missing weights, which `_check` acts on."""
    verbosity = transformers_logging.get_verbosity()
    had_bars = transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if had_bars:
            transformers_logging.enable_progress_bar()
