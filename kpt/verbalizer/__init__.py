"""From the logits at a mask to class scores."""

from kpt.verbalizer.label_words import LabelWords
from kpt.verbalizer.module import KnowledgeableVerbalizer
from kpt.verbalizer.neighbours import ModelNeighbours
from kpt.verbalizer.refinements import Refinement

__all__ = ["KnowledgeableVerbalizer", "LabelWords", "ModelNeighbours", "Refinement"]
