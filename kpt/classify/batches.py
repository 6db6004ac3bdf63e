"""Label the batches of a Ray or `datasets` data set."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import pyarrow

from kpt.classify.estimator import PromptClassifier
from kpt.errors import InputError, listing
from kpt.tables.writing import unused_name


class BatchLabeller:
    """Adds the columns `prediction` and `confidence` to a batch of rows.

    `classifier` is fitted, or the folder of a saved one. `columns` hold the template's fields.
    Each process that gets a labeller loads its models once.
    """

    def __init__(
        self,
        classifier: PromptClassifier | str | os.PathLike[str],
        columns: str | Sequence[str] | None = None,
    ) -> None:
        if not isinstance(classifier, PromptClassifier):
            classifier = PromptClassifier.load(classifier)
        if not hasattr(classifier, "fitted_"):
            raise InputError(
                "Every batch must meet the same classifier; first call fit, on a sample of the texts."
            )
        self.classifier = classifier
        self.columns = (
            [columns] if isinstance(columns, str) else list(columns or classifier.template_.fields)
        )

    def __call__(self, batch: Any) -> pyarrow.Table:
        """Takes an Arrow table or a mapping of columns."""
        # A batch of `datasets` is a view of a table, which knows the types of its empty cells too.
        table = pyarrow.table(getattr(batch, "pa_table", batch))
        names = table.column_names
        if missing := [name for name in self.columns if name not in names]:
            raise InputError(
                f"The batch lacks {listing(missing)}; name some of {listing(names)} in `columns`."
            )
        cells = (table[name].to_pylist() for name in self.columns)
        results = self.classifier.classify(zip(*cells, strict=True))
        label = pyarrow.array(self.classifier.classes_.tolist()).type
        # Typed, because a batch of empty texts would otherwise not match the others.
        added = {
            unused_name("prediction", names): pyarrow.array(
                [each.label for each in results],
                pyarrow.list_(label) if self.classifier.multi_label else label,
            ),
            unused_name("confidence", names): pyarrow.array(
                [each.confidence for each in results], pyarrow.float64()
            ),
        }
        for name, column in added.items():
            table = table.append_column(name, column)
        return table
