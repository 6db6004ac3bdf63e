"""Prompt-based learning with few or no labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kpt.classify.batches import BatchLabeller
    from kpt.classify.estimator import PromptClassifier
    from kpt.classify.finetune import FineTuning
    from kpt.classify.labels import draw_shots
    from kpt.demos.selector import DemoSelector
    from kpt.dialogue.learning import Training
    from kpt.dialogue.reading import read_dialogues
    from kpt.dialogue.tracker import StateTracker
    from kpt.errors import InputError
    from kpt.meta import reptile
    from kpt.models.endpoint import Endpoint
    from kpt.template import Template
    from kpt.verbalizer import KnowledgeableVerbalizer

__version__ = "0.2.0"
__all__ = [
    "BatchLabeller",
    "DemoSelector",
    "Endpoint",
    "FineTuning",
    "InputError",
    "KnowledgeableVerbalizer",
    "PromptClassifier",
    "StateTracker",
    "Template",
    "Training",
    "draw_shots",
    "read_dialogues",
    "reptile",
]

# Imported on first use: torch and transformers take seconds to load.
_HOMES = {
    "BatchLabeller": "kpt.classify.batches",
    "DemoSelector": "kpt.demos.selector",
    "Endpoint": "kpt.models.endpoint",
    "FineTuning": "kpt.classify.finetune",
    "InputError": "kpt.errors",
    "KnowledgeableVerbalizer": "kpt.verbalizer",
    "PromptClassifier": "kpt.classify.estimator",
    "StateTracker": "kpt.dialogue.tracker",
    "Template": "kpt.template",
    "Training": "kpt.dialogue.learning",
    "draw_shots": "kpt.classify.labels",
    "read_dialogues": "kpt.dialogue.reading",
    "reptile": "kpt.meta",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kpt' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
