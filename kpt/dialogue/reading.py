"""Read dialogues from files, folders or memory, and match their labels to a schema."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from kpt.dialogue.corpus import Dialogue, Turn
from kpt.dialogue.layouts import TURN_KEYS, is_from_a_corpus, read_turns
from kpt.dialogue.schema import Schema, Slot, read_schema
from kpt.dialogue.values import NO_VALUE, spelled_keys, value_key
from kpt.documents import read_json
from kpt.errors import InputError, listing, nearest

Dialogues = str | os.PathLike[str] | Iterable[Any]


def read_dialogues(source: Dialogues, schema: Schema | None = None) -> list[Dialogue]:
    """Read a file, a folder, dialogues in memory, or a list of any of these.

    Without a `schema`, a folder's own schema.json serves, or else the labels stand for one.
    """
    parts = _parts(source)
    paths = [Path(part) for part in parts if isinstance(part, str | os.PathLike)]
    beside = [(path if path.is_dir() else path.parent) / "schema.json" for path in paths]
    if schema is None and beside and all(path.is_file() for path in beside):
        schema = beside
    records = list(_records(parts))
    dialogues = [_parse(*each) for each in records]
    slots = _infer_slots(dialogues) if schema is None else read_schema(schema)
    by_name, untracked = {slot.name: slot for slot in slots}, dict[str, int]()
    for place, (_, where, record) in enumerate(records):
        if own := dialogues[place].slots:
            dialogues[place] = dialogues[place]._replace(slots=_redescribed(own, slots))
        else:
            turns, unknown = _matched(dialogues[place].turns, by_name)
            # A corpus may cover more than the schema; in the user's own file, that is a slip.
            if unknown and not is_from_a_corpus(record):
                name, number = next(iter(unknown.items()))
                raise InputError(
                    f"{where}, turn {number}: the schema has no slot {name!r}; did you mean "
                    f"{nearest(name, by_name)!r}?"
                )
            dialogues[place] = Dialogue(dialogues[place].name, turns, slots)
            untracked |= unknown
    if untracked:
        warnings.warn(
            f"The schema lacks {listing(untracked, 4)}, which are left out.", stacklevel=2
        )
    return dialogues


def turns_in(source: Dialogues) -> list[Dialogue]:
    """The dialogues for tracking, whose labels need match no schema."""
    return [_parse(*each) for each in _records(_parts(source))]


def _parts(source: Dialogues) -> list[Any]:
    return [source] if isinstance(source, str | os.PathLike | Mapping | Dialogue) else list(source)


def _parse(name: str, where: str, record: Any) -> Dialogue:
    return record if isinstance(record, Dialogue) else Dialogue(name, read_turns(record, where))


def _records(parts: Sequence[Any]) -> Iterator[tuple[str, str, Any]]:
    """Each dialogue as it was written, with its name and where to find it."""
    for number, part in enumerate(parts, start=1):
        if not isinstance(part, str | os.PathLike):
            name = _name(part, number)
            yield name, f"Dialogue {name}", part
            continue
        if not (part == "-" or Path(part).exists()):
            raise InputError(f"There is no file named {part}; give files, or a list of dialogues.")
        files = sorted(Path(part).glob("dialogues*.json*")) if Path(part).is_dir() else [Path(part)]
        if not files:
            raise InputError(f"{part} holds no dialogues*.json; give the file's own name.")
        for file in files:
            for name, record in _in_file(file):
                yield name, f"{file}, dialogue {name}", record


def _in_file(file: Path) -> list[tuple[str, Any]]:
    records = read_json(str(file))
    whole = records[0] if len(records) == 1 else None
    if isinstance(whole, dict) and all(isinstance(each, dict) for each in whole.values()):
        return list(whole.items())
    # A lone list holds dialogues, unless it holds the turns of one.
    if isinstance(whole, list) and not any(map(_is_a_turn, whole[:1])):
        records = whole
    if not records:
        raise InputError(f"{file} is empty; give a file that holds some dialogues.")
    return [(_name(record, number), record) for number, record in enumerate(records, start=1)]


def _is_a_turn(entry: Any) -> bool:
    keys = set(entry) if isinstance(entry, dict) else set()
    return isinstance(entry, str) or (keys.isdisjoint(TURN_KEYS) and bool(keys & {"role", "user"}))


def _name(record: Any, number: int) -> str:
    own = record if isinstance(record, Mapping) else {}
    return str(own.get("dialogue_id", own.get("id", number)))


@lru_cache(maxsize=64)
def _redescribed(own: tuple[Slot, ...], schema: tuple[Slot, ...]) -> tuple[Slot, ...]:
    """Where a schema knows a dialogue's slots by name, it has the last word on their domains."""
    names = {slot.name for slot in own}
    domains = {slot.domain for slot in schema if slot.name in names}
    described = tuple(slot for slot in schema if slot.domain in domains)
    known = {slot.name for slot in described}
    return described + tuple(s for s in own if s.name not in known and s.domain not in domains)


def _matched(
    turns: Sequence[Turn], slots: Mapping[str, Slot]
) -> tuple[tuple[Turn, ...], dict[str, int]]:
    """The turns with only real values of these slots; and other slots, with their first turn."""
    matched, unknown = [], dict[str, int]()
    for number, turn in enumerate(turns, start=1):
        state = {}
        for name, spellings in turn.state.items():
            if (values := _real(spellings, slots.get(name))) and name in slots:
                state[name] = values
            elif values:
                unknown.setdefault(name, number)
        matched.append(Turn(turn.system, turn.user, state))
    return tuple(matched), unknown


def _real(spellings: Sequence[str], slot: Slot | None = None) -> tuple[str, ...]:
    """Without "none" and the like, unless the slot lists that among its values."""
    return tuple(
        each
        for each in spellings
        if (key := value_key(each)) not in NO_VALUE
        or (key and slot and key in map(value_key, slot.values))
    )


def _infer_slots(dialogues: Sequence[Dialogue]) -> tuple[Slot, ...]:
    """A slot is categorical if its values often stand nowhere in the text, as "yes" does not."""
    found: dict[str, list[tuple[str, bool]]] = {}
    for dialogue in (each for each in dialogues if not each.slots):
        spelled = {
            key for turn in dialogue.turns for text in turn[:2] for key in spelled_keys(text)
        }
        labels = [(name, own) for turn in dialogue.turns for name, own in turn.state.items()]
        for name, spellings in dict.fromkeys(labels):
            if values := _real(spellings):
                found.setdefault(name, []).append(
                    (values[0], not spelled.isdisjoint(map(value_key, values)))
                )
    slots = []
    for name, own in found.items():
        is_categorical = sum(is_spelled for _, is_spelled in own) < 0.6 * len(own)
        values = tuple(sorted({value for value, _ in own})) if is_categorical else ()
        slots.append(Slot(name, name.rpartition("-")[0].partition("-")[0], values=values))
    return tuple(slots)
