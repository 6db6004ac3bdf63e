"""ConceptNet: look names up in the local index that `conceptnet_import` builds."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from kpt.errors import InputError
from kpt.knowledge.names import base_forms, terms
from kpt.knowledge.words import Word, interleave

# SQLite's header field for telling one program's files from another's: "kptc".
APPLICATION_ID = 0x6B707463
INDEX_VERSION = 1
_MOST_WORDS_A_TERM = 500


class ConceptNet:
    """The concepts one edge away from a name, the heaviest edges first."""

    def __init__(self, index: str | os.PathLike[str]) -> None:
        self.index = Path(index).resolve()
        try:
            with closing(open_read_only(self.index)) as database:
                query = "SELECT * FROM pragma_application_id, pragma_user_version"
                stamp = database.execute(query).fetchone()
        except sqlite3.DatabaseError:
            stamp = None
        if stamp != (APPLICATION_ID, INDEX_VERSION):
            raise InputError(
                f"{index} is not a ConceptNet index; build one with `kpt lexicon import DUMP -o INDEX`."
            )

    def __call__(self, name: str) -> Iterator[Word]:
        return interleave(self._neighbours(term) for term in terms(name))

    def _neighbours(self, term: str) -> list[Word]:
        forms = base_forms(term)[: 2 if term.endswith("s") else 1]
        query = f"""SELECT other, relation FROM edges WHERE term IN ({",".join("?" * len(forms))})
            ORDER BY weight DESC, length(other), other LIMIT {_MOST_WORDS_A_TERM}"""
        with closing(open_read_only(self.index)) as database:
            rows = database.execute(query, forms).fetchall()
        return [Word(other, "conceptnet", relation) for other, relation in rows]


def open_read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
