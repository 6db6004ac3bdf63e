"""From a class name to candidate label words."""

from kpt.knowledge.conceptnet import ConceptNet
from kpt.knowledge.sentiment import SentimentLexicon
from kpt.knowledge.wordnet import WordNet
from kpt.knowledge.words import Source, Word, expand

__all__ = [
    "ConceptNet",
    "SentimentLexicon",
    "Source",
    "Word",
    "WordNet",
    "expand",
]
