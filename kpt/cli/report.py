"""One self-contained page about a result. It is gathered chunk by chunk, in bounded memory."""

from __future__ import annotations

import heapq
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kpt.files import check_writable, replacing
from kpt.labels import label_key

if TYPE_CHECKING:
    from kpt import PromptClassifier
    from kpt.classify.fitted import Result

Add = Callable[[Sequence[list[str]], Sequence["Result"], Sequence[Any]], None]
"""Takes texts, their results, and their true labels, which may be None."""

_LEAST_SURE, _EXAMPLES, _FOR_WORDS, _CHARACTERS, _MOST_IN_A_MATRIX = 20, 5, 400, 400, 30
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 2em; border-bottom: 1px solid #d5dae1 }
h3 { margin-bottom: .3em }
table { border-collapse: collapse }
td, th { padding: .2em .7em .2em 0; text-align: left; vertical-align: top }
.texts { width: 100% }
.texts tr { border-top: 1px solid #e8ebef }
.texts td:last-child { width: 75%; overflow-wrap: anywhere }
.texts td:first-child { width: 2.5em }
.bar { width: 14em }
.bar div { height: 1.1em; background: #3b6fb6; border-radius: 2px }
.plots { display: flex; flex-wrap: wrap; gap: 0 3em }
.plots .bar { width: 8em }
.matrix td { text-align: right }
.matrix td, .matrix th { padding: .3em .7em }
"""


@contextmanager
def reporting(given: Namespace, classifier: PromptClassifier) -> Iterator[Add]:
    if given.report is None:
        yield lambda *_: None
        return
    check_writable(given.report, [given.file, given.train, getattr(given, "output", None)])
    report = _Report(classifier)
    with replacing(given.report) as scratch:
        yield report.add
        scratch.write_text(report.page(given.file), "utf-8", errors="replace")


class _Report:
    def __init__(self, classifier: PromptClassifier) -> None:
        self._classifier, self._rows = classifier, 0
        self._shares: Counter[Any] = Counter()
        self._tenths: Counter[int] = Counter()
        self._confusion: Counter[tuple[str, Any]] = Counter()
        self._least_sure: list[tuple[float, str, str]] = []
        self._examples: dict[Any, list[tuple[float, str]]] = defaultdict(list)
        self._for_words: list[tuple[list[str], Any]] = []

    def add(
        self, texts: Sequence[list[str]], results: Sequence[Result], truths: Sequence[Any]
    ) -> None:
        self._rows += len(texts)
        for text, result, truth in zip(texts, results, truths, strict=True):
            self._shares.update(result.labels)
            if truth is not None and not self._classifier.multi_label:
                self._confusion[label_key(truth), result.label] += 1
            if result.confidence is None:
                continue
            whole = " ".join(text)
            start = whole[:_CHARACTERS] + "…" * (len(whole) > _CHARACTERS)
            self._tenths[min(9, int(10 * result.confidence))] += 1
            self._least_sure.append((result.confidence, ", ".join(map(str, result.labels)), start))
            for label in result.labels:
                self._examples[label].append((result.probabilities[label], start))
                is_right = not isinstance(truth, str | int) or label_key(truth) == label_key(label)
                if is_right and len(self._for_words) < _FOR_WORDS:
                    self._for_words.append((text, label))
        self._least_sure = heapq.nsmallest(_LEAST_SURE, set(self._least_sure))
        for label, own in self._examples.items():
            self._examples[label] = heapq.nlargest(_EXAMPLES, set(own))

    def page(self, source: str) -> str:
        classifier, classes = self._classifier, self._classifier.classes_.tolist()
        shares = sorted(
            ((label, self._shares[label]) for label in classes), key=lambda pair: -pair[1]
        )
        tenths = [
            (f"{i / 10:.1f} to {(i + 1) / 10:.1f}", self._tenths[i]) for i in range(9, -1, -1)
        ]
        used = classifier.word_use(
            [text for text, _ in self._for_words], [y for _, y in self._for_words]
        )
        plots = (
            f"<div>{_tag('h3', c)}{_bars(used[c].most_common(15))}</div>"
            for c, _ in shares
            if c in used
        )
        sections = [
            _tag("h1", f"Labels for {Path(source).name}"),
            _tag(
                "p",
                f"{self._rows:,} rows. Template: {classifier.template_.source}. "
                f"Models: {', '.join(classifier.models_)}.",
            ),
            _tag("h2", "Class shares") + _bars(shares, self._rows),
            _tag("h2", "Confidence") + _bars(tenths, self._rows),
            self._matrix(classes) if self._confusion else "",
            _tag("h2", "The least sure texts") + _texts(self._least_sure),
            _tag("h2", "The surest texts of each class"),
            *(_tag("h3", c) + _texts(self._examples[c]) for c, count in shares if count),
            _tag("h2", "Label words in use"),
            _tag(
                "p",
                f"How often each was among the five likeliest label words, "
                f"over {len(self._for_words)} texts.",
            ),
            f"<div class=plots>{''.join(plots)}</div>",
        ]
        return (
            "<!doctype html><html lang=en><meta charset=utf-8>"
            "<meta name=viewport content='width=device-width'>"
            "<meta http-equiv=Content-Security-Policy "
            "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
            f"<title>kpt report</title><style>{_STYLE}</style>\n"
            + "\n".join(sections)
            + "\n</html>\n"
        )

    def _matrix(self, classes: list[Any]) -> str:
        names = {label_key(label): label for label in classes}
        right = sum(self._confusion[key, label] for key, label in names.items())
        total = self._confusion.total()
        opening = _tag("h2", "Confusion matrix") + _tag(
            "p",
            f"{right / total:.1%} of {total:,} labelled rows agree. "
            "Labels that the classifier was fitted on flatter it.",
        )
        if len(classes) > _MOST_IN_A_MATRIX:
            errors = [
                (f"{names[t]} → {g}", n)
                for (t, g), n in self._confusion.most_common()
                if names[t] != g
            ]
            return opening + _bars(errors[:_MOST_IN_A_MATRIX])
        most = max(self._confusion.values())
        columns = classes + [None] * any(guess is None for _, guess in self._confusion)
        rows = [
            _tag("th", "true ↓ predicted →")
            + "".join(_tag("th", "(none)" if c is None else c) for c in columns)
        ]
        for key, label in names.items():
            counts = [self._confusion[key, guess] for guess in columns]
            cells = (
                f"<td style='background: rgb(59 111 182 / {0.6 * n / most:.2f})'>{n:,}</td>"
                for n in counts
            )
            rows.append(_tag("th", label) + "".join(cells))
        return opening + _table("matrix", rows)


def _tag(name: str, text: object) -> str:
    """The only way for users' text onto the page."""
    return f"<{name}>{escape(str(text))}</{name}>"


def _table(kind: str, rows: Iterable[str]) -> str:
    return f"<table class={kind}>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def _bars(counts: Sequence[tuple[Any, int]], total: int = 0) -> str:
    most = max([1, *(count for _, count in counts)])
    return _table(
        "bars",
        (
            f"{_tag('td', name)}<td class=bar><div style='width: {count / most:.1%}'></div></td>"
            + _tag("td", f"{count:,} ({count / total:.1%})" if total else f"{count:,}")
            for name, count in counts
        ),
    )


def _texts(rows: Iterable[tuple[Any, ...]]) -> str:
    return _table(
        "texts", ("".join(_tag("td", c) for c in (f"{p:.2f}", *rest)) for p, *rest in rows)
    )
