"""Models turn prompts and texts into vectors. Nothing else in the package loads one."""

from kpt.models.language import LanguageModel
from kpt.models.loading import Checkpoint, load
from kpt.models.masked import MaskedModel
from kpt.models.sentence import SentenceEncoder

__all__ = ["Checkpoint", "LanguageModel", "MaskedModel", "SentenceEncoder", "load"]
