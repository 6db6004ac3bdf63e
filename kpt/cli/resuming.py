"""Keep a job's results as they come, so that a killed job continues and no text is labelled twice."""

from __future__ import annotations

import hashlib
import json
import shutil
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from kpt.cli.console import say
from kpt.errors import InputError
from kpt.files import check_writable, remove_partial_files
from kpt.inputs import as_rows
from kpt.store import Store
from kpt.tables.table import ROWS_A_CHUNK

if TYPE_CHECKING:
    from kpt import PromptClassifier
    from kpt.classify.fitted import Result
    from kpt.template import Row

_FEWEST_ROWS = 200


@contextmanager
def workspace(given: Namespace, rows: int) -> Iterator[Path | None]:
    """A folder beside the output, which stays until the job is done. None for a small job."""
    output: Path | None = given.output
    if rows < _FEWEST_ROWS:
        yield None
    elif output is None or (output.exists() and not output.is_file()):
        with TemporaryDirectory() as scratch:
            yield Path(scratch)
    else:
        check_writable(output)
        folder = output.with_name(f".{output.name}.resume")
        if is_continued := folder.exists():
            say(given, f"Continuing from {folder}")
            for each in filter(None, [output, given.report]):
                remove_partial_files(each)
        folder.mkdir(0o700, exist_ok=True)
        try:
            yield folder
        except InputError:
            # The same command would only fail again; but an earlier one's work is worth keeping.
            if not is_continued:
                shutil.rmtree(folder)
            raise
        shutil.rmtree(folder)


def remembering(
    classifier: PromptClassifier, store: Store, all_probabilities: bool
) -> Callable[[Sequence[list[str]]], list[Result]]:
    """Like `classifier.classify`. Unless all are asked for, a result has only its labels' probabilities."""
    from kpt.classify.fitted import Result

    fitted, is_first = classifier.fitted_, True
    # Another classifier, or another setting, never finds these results.
    identity = [fitted.identity, classifier.least_fit, all_probabilities]
    salt = hashlib.sha256(json.dumps(identity).encode()).digest()

    def dump(result: Result) -> str:
        labels = result.probabilities if all_probabilities else result.labels
        kept = [(label, result.probabilities[label]) for label in labels]
        return json.dumps([*result[:2], kept, *result[3:]])

    def parse(fields: list[Any]) -> Result:
        return Result._make([*fields[:2], dict(fields[2]), *fields[3:]])

    def compute(rows: list[Row]) -> list[str]:
        return list(map(dump, fitted.classify(rows, classifier.least_fit, classifier.progress)))

    def classify(texts: Sequence[list[str]]) -> list[Result]:
        nonlocal is_first
        rows = list(as_rows(texts, fitted.reader.template.fields))
        # The last few rows of a file are too few to judge its language by.
        if is_first or len(rows) == ROWS_A_CHUNK:
            fitted.check_language(rows)
        is_first = False
        keys = [
            hashlib.blake2b(ascii(row).encode(), digest_size=16, key=salt).digest() for row in rows
        ]
        found = store.through(keys, rows, compute)
        return list(map(parse, json.loads(f"[{','.join(found)}]")))

    return classify
