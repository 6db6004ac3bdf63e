"""Stream ConceptNet, in any of its three forms, into a local index."""

import gzip
import json
import sqlite3
import zlib
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from kpt.errors import InputError, listing
from kpt.files import replacing
from kpt.knowledge.conceptnet import APPLICATION_ID, INDEX_VERSION, open_read_only

# Left out: opposites, negations and etymology, which lead away from the class.
DEFAULT_RELATIONS = tuple(
    """AtLocation CapableOf Causes CreatedBy DefinedAs DerivedFrom FormOf HasA HasContext
    HasPrerequisite HasProperty HasSubevent InstanceOf IsA MadeOf MannerOf PartOf RelatedTo
    SimilarTo Synonym UsedFor""".split()
)

_LITE_EDGES = """
    SELECT relation.name, start_label.text, end_label.text, json_extract(edge.etc, '$.weight')
    FROM edge
    JOIN relation ON relation.id = edge.relation_id
    JOIN concept start ON start.id = edge.start_id
    JOIN concept finish ON finish.id = edge.end_id
    JOIN label start_label ON start_label.id = start.label_id
    JOIN label end_label ON end_label.id = finish.label_id
    JOIN language ON language.id = start_label.language_id AND language.id = end_label.language_id
    WHERE language.name = ?
"""
_ADD = """INSERT INTO edges VALUES (?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET weight = max(weight, excluded.weight)"""


class Edge(NamedTuple):
    relation: str
    start: str
    end: str
    weight: float


def import_conceptnet(
    source: Path,
    index: Path,
    language: str = "en",
    relations: Collection[str] = DEFAULT_RELATIONS,
    min_weight: float = 0.3,
) -> int:
    """Index the chosen edges of `source` under both their ends, and count them."""
    if index.exists() and index.samefile(source):
        raise InputError(f"The index would replace its input, {source}; give it another name.")
    wanted = {_spelling(relation): relation for relation in relations}
    rows = (
        (_term(one), _term(other), wanted[_spelling(edge.relation)], edge.weight)
        for edge in _read(source, language)
        if _spelling(edge.relation) in wanted and edge.weight >= min_weight
        for one, other in [(edge.start, edge.end), (edge.end, edge.start)]
    )
    with replacing(index) as scratch, closing(sqlite3.connect(scratch)) as database, database:
        database.executescript(f"""
            PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {INDEX_VERSION};
            PRAGMA journal_mode = OFF; PRAGMA cache_size = -65536;
            CREATE TABLE edges (term, other, relation, weight, PRIMARY KEY (term, other, relation))
            WITHOUT ROWID""")
        count = database.executemany(_ADD, rows).rowcount // 2
        if count < 1:
            raise InputError(
                f"{source} has no edge in language {language!r} with a weight of {min_weight} or "
                f"more and a relation among {listing(relations, 4)}; loosen those filters."
            )
    return count


def _read(source: Path, language: str) -> Iterator[Edge]:
    with source.open("rb") as file:
        magic = file.read(6)
    try:
        if magic == b"SQLite":
            with closing(open_read_only(source)) as database:
                yield from map(Edge._make, database.execute(_LITE_EDGES, [language]))
        else:
            yield from _read_lines(source, language, gzipped=magic.startswith(b"\x1f\x8b"))
    except (sqlite3.DatabaseError, EOFError, zlib.error, UnicodeDecodeError) as error:
        raise InputError(
            f"Cannot read {source} ({error}); give a whole ConceptNet dump, conceptnet-lite "
            "database or UTF-8 edge list."
        ) from error


def _read_lines(source: Path, language: str, gzipped: bool) -> Iterator[Edge]:
    with (gzip.open if gzipped else open)(source, "rt", encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, start=1):
            cells = [cell.strip() for cell in line.split("\t")]
            if not any(cells) or (number == 1 and cells[0].lower() == "relation"):
                continue
            try:
                edge = _parse(cells, f"/c/{language}/")
            except (ValueError, KeyError) as error:
                raise InputError(
                    f"{source}, line {number}: expected ConceptNet's five columns, or relation, "
                    f"start, end and weight, with tabs between, but found {line[:60]!r}."
                ) from error
            if edge:
                yield edge


def _parse(cells: list[str], prefix: str) -> Edge | None:
    if not cells[0].startswith("/a/"):
        relation, start, end, weight = [*cells, ""] if len(cells) == 3 else cells
        return Edge(relation, start, end, float(weight or 1))
    _, relation, start, end, details = cells
    if not (start.startswith(prefix) and end.startswith(prefix)):
        return None
    return Edge(relation, start.split("/")[3], end.split("/")[3], json.loads(details)["weight"])


def _spelling(relation: str) -> str:
    """One key for /r/IsA, IsA and is_a."""
    return relation.removeprefix("/r/").replace("_", "").lower()


def _term(concept: str) -> str:
    return concept.replace("_", " ").lower()
