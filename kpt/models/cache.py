"""An opt-in store of vectors, so that a text goes through a model only once across runs."""

import hashlib
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from kpt.caching import cache_folder
from kpt.store import open_store
from kpt.template import Prompt


def through_cache(
    identity: str, prompts: Sequence[Prompt], compute: Callable[[Sequence[Prompt]], Tensor]
) -> Tensor:
    """`compute(prompts)`, reusing stored rows. `identity` names weights that cannot change."""
    folder = cache_folder()
    if not folder:
        return compute(prompts)
    keys = [hashlib.sha256(repr((identity, *prompt)).encode()).digest() for prompt in prompts]
    with open_store(folder, "vectors") as store:
        found = store.through(
            keys, prompts, lambda new: [v.tobytes() for v in compute(new).numpy()]
        )
    return torch.frombuffer(bytearray().join(found), dtype=torch.float32).view(len(keys), -1)
