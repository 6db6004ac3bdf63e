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
        return self.transform(self._packed(prompts, masks_only=True))

    def transform(self, hidden: Tensor) -> Tensor:
        """The head's work on last hidden states, up to its projection onto the vocabulary."""
        module, family = self.module, self.module.config.model_type
        if family == "distilbert":
            return module.vocab_layer_norm(gelu(module.vocab_transform(hidden)))
        if family == "bert":
            return module.cls.predictions.transform(hidden)
        return module.lm_head.layer_norm(gelu(module.lm_head.dense(hidden)))
