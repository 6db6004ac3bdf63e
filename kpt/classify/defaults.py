"""Choose the models and the wording, from the class names and the language of the texts."""

from collections.abc import Mapping
from typing import NamedTuple

from kpt.knowledge.sentiment import Task
from kpt.language import ENGLISH, MULTILINGUAL_MODEL


class Models(NamedTuple):
    model: str
    encoders: Mapping[str, float]
    """Each sentence encoder's say in the score, where the language model's is 1."""


ENGLISH_MODELS = Models(
    "FacebookAI/roberta-base",
    {"intfloat/e5-small-v2": 2, "sentence-transformers/all-MiniLM-L6-v2": 1},
)
MULTILINGUAL_MODELS = Models(
    MULTILINGUAL_MODEL,
    {"sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": 0.7},
)

_TEMPLATES: dict[str, dict[Task, str]] = {
    ENGLISH: {
        "topic": "[ Category : {mask} ] {text}",
        "sentiment": '"{text}" Overall, that sounds {mask}.',
        "emotion": '"{text}" They are feeling so {mask}.',
    },
    "zh": {
        "topic": "[ 分类 : {mask} ] {text}",
        "sentiment": "{text} 总之，很{mask}。",
        "emotion": "{text} 我感到很{mask}。",
    },
    "ko": {
        "topic": "[ 분류 : {mask} ] {text}",
        # Every Korean wording that was tried biased the multilingual model more than this one.
        "sentiment": '"{text}" Overall, that sounds {mask}.',
        "emotion": "{text} 내 감정은 {mask}.",
    },
}
_QUESTION = "{text} Answer: {mask}."
# For models that continue a text, the answer must come last.
_CONTINUATIONS: dict[Task, str] = {
    "topic": "Text: {text}\nTopic: {mask}",
    "sentiment": 'Text: "{text}"\nOverall, that sounds {mask}',
    "emotion": 'Text: "{text}"\nThe writer is feeling so {mask}',
}
# How a sentence encoder is told of a class whose name is English.
SENTENCES: dict[Task, str] = {
    "topic": "This text is about {}.",
    "sentiment": "It was {}.",
    "emotion": "I feel {}.",
}


def choose_models(language: str, wording: str, for_several_feelings: bool) -> Models:
    """`language` is that of the texts, and `wording` that of the class names."""
    if language == wording == "zh":
        return MULTILINGUAL_MODELS._replace(model="google-bert/bert-base-chinese")
    if language != ENGLISH:
        return MULTILINGUAL_MODELS
    # A sentence encoder sees which feeling is nearest, but hardly whether it is there at all.
    scale = 0.25 if for_several_feelings else 1
    model, encoders = ENGLISH_MODELS
    return Models(model, {name: scale * say for name, say in encoders.items()})


def other_templates(template: str) -> list[str]:
    """Templates that labels may show to be better than this one."""
    family = next((own for own in _TEMPLATES.values() if template in own.values()), {})
    rivals = [*family.values(), _QUESTION] if family else _CONTINUATIONS.values()
    return [each for each in rivals if each != template]


def choose_template(task: Task, language: str, fills_gaps: bool) -> str:
    return (_TEMPLATES.get(language, _TEMPLATES[ENGLISH]) if fills_gaps else _CONTINUATIONS)[task]
