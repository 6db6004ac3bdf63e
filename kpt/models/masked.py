"""Masked language models."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn.functional import gelu

from kpt.models.language import LanguageModel
from kpt.template import Prompt


class MaskedModel(LanguageModel):
    auto_class = "AutoModelForMaskedLM"
    fills_gaps = True

    def _run(self, prompts: Sequence[Prompt]) -> Tensor:
        if not self._packed:
            return self._run_plain(prompts)
        hidden, module = self._packed(prompts, masks_only=True), self.module
        if module.config.model_type == "distilbert":
            vectors: Tensor = module.vocab_layer_norm(gelu(module.vocab_transform(hidden)))
            return vectors
        head = module.cls if module.config.model_type == "bert" else module.lm_head
        return self._before_projection(lambda: head(hidden))[0]
