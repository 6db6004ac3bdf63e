"""The paper's method, `method="kpt"`: its headline, its refinements, and sources of words."""

import warnings
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.data import CORE, load, parser
from benchmarks.scoring import accuracy, print_table, spread
from kpt import KnowledgeableVerbalizer, PromptClassifier, models
from kpt.knowledge import ConceptNet, SentimentLexicon, WordNet
from kpt.knowledge.conceptnet_import import import_conceptnet
from kpt.openprompt import read_label_words, read_template

_SENTIMENT = "{text} All in all , it was {mask} ."
TEMPLATES = {
    "agnews": "A {mask} news : {text}",
    "dbpedia": "[ Category : {mask} ] {text}",
    "yahoo": "A {mask} question : {text}",
    "yahoo_titles": "A {mask} question : {text}",
    "amazon": _SENTIMENT,
    "imdb": _SENTIMENT,
}
# The order of the lines in the authors' files.
_ORDER = {
    "agnews": ["world politics", "sports", "business", "science and technology"],
    "amazon": ["negative", "positive"],
    "imdb": ["negative", "positive"],
    "dbpedia": """Company EducationalInstitution Artist Athlete OfficeHolder MeanOfTransportation
        Building NaturalPlace Village Animal Plant Album Film WrittenWork""".split(),
}
STEPS = ["frequency", "relevance", "calibration"]


def authors_folder(data: Path, name: str) -> Path:
    return data / "openprompt" / ("yahoo_answers_topics" if name.startswith("yahoo") else name)


def authors_words(data: Path, name: str, kind: str = "knowledgeable") -> dict[str, list[str]]:
    return read_label_words(
        next(authors_folder(data, name).glob(f"{kind}_verbalizer.*")), _ORDER.get(name)
    )


def run(given: Namespace, name: str, count: int, model: str, **options: Any) -> list[float]:
    """The accuracy for each template and seed. The support set is drawn from the scored texts."""
    texts, labels, classes = load(given.data, name, count)
    masked = models.load(models.MaskedModel, model)
    words = {} if "label_words" in options else {"classes": classes, "model": masked}
    verbalizer = KnowledgeableVerbalizer(masked.tokenizer, **words, **options)
    templates: list[Any] = [TEMPLATES[name]]
    # The authors' dbpedia templates need the title as a field of its own.
    if given.templates and name != "dbpedia":
        file = authors_folder(given.data, name) / "manual_template.txt"
        templates = [
            read_template(file, i, {"text_a": "text", "text_b": None}) for i in given.templates
        ]
    return [
        accuracy(
            PromptClassifier(
                None, masked, template, verbalizer, method="kpt", random_state=seed
            ).fit_predict(texts),
            labels,
        )
        for template in templates
        for seed in range(given.seeds)
    ]


def headline(given: Namespace) -> None:
    words = authors_words(given.data, "agnews")
    scores = run(given, "agnews", 7600, "FacebookAI/roberta-large", label_words=words)
    print_table(["roberta-large, the authors' words", "Accuracy"], [["agnews", spread(scores)]])


def refinements(given: Namespace) -> None:
    def row(name: str) -> list[str]:
        # Without the authors' files, the words are built from the names.
        words = {"label_words": authors_words(given.data, name)} if given.data else {}
        choices = [STEPS, *([step for step in STEPS if step != left] for left in STEPS), []]
        count = 300 if name == "imdb" else 1000
        return [
            name,
            *(
                spread(run(given, name, count, given.model, refinements=c, **words))
                for c in choices
            ),
        ]

    header = ["Set", "All three", *(f"No {step}" for step in STEPS), "None"]
    print_table(header, map(row, ["agnews", "dbpedia", "yahoo", "amazon", "imdb"]))


def sources(given: Namespace) -> None:
    with TemporaryDirectory() as scratch:
        index = Path(scratch, "index")
        import_conceptnet(given.data / "conceptnet" / "edges.tsv.gz", index)
        graphs = [[WordNet()], [ConceptNet(index)], [WordNet(), ConceptNet(index)]]

        def row(name: str) -> list[Any]:
            choices = [{"label_words": authors_words(given.data, name)}, {}]
            choices += [{"sources": [*own, SentimentLexicon()]} for own in graphs]
            return [
                name,
                *(np.mean(run(given, name, CORE[name], given.model, **c)) for c in choices),
            ]

        header = ["Set", "Authors' words", "Default sources", "WordNet", "ConceptNet", "Both"]
        print_table(header, map(row, ["agnews", "amazon", "dbpedia", "yahoo_titles"]), mean=True)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (refinements, sources, headline)}
    arguments = parser(__doc__, parts)
    arguments.add_argument("--model", default="FacebookAI/roberta-base")
    arguments.add_argument("--seeds", type=int, default=3, help="support sets to draw")
    arguments.add_argument(
        "--templates", type=int, nargs="+", help="the authors' templates, from 0"
    )
    given = arguments.parse_args()
    if not given.data and (given.templates or given.only != ["refinements"]):
        arguments.error("without --data, which holds the authors' files, run --only refinements")
    warnings.filterwarnings("ignore", ".* too long")
    for part in given.only:
        parts[part](given)
