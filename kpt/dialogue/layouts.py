"""One dialogue's turns, out of the MultiWOZ 2.1 layout, the SGD layout or kpt's own."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from kpt.dialogue.corpus import Turn
from kpt.dialogue.schema import full_name
from kpt.errors import InputError, listing

MOST_CHARACTERS_A_TURN = 10_000

TURN_KEYS = ("turns", "messages", "log")

Layout = Callable[[Sequence[Any]], Iterator[Turn]]


def read_turns(record: Any, where: str) -> tuple[Turn, ...]:
    """`record` is a dialogue, or just its turns."""
    is_whole = isinstance(record, Mapping)
    entries = (
        next((record[key] for key in TURN_KEYS if key in record), None) if is_whole else record
    )
    if isinstance(entries, str):
        raise InputError(f"{where} is one text; write [text] for a dialogue of one turn.")
    if not isinstance(entries, list | tuple):
        raise InputError(
            f"{where} has no list of turns; write it like "
            '{"turns": [{"system": "...", "user": "...", "state": {...}}]}.'
        )
    turns: list[Turn] = []
    try:
        for turn in (_layout(entries) if entries else _own)(entries):
            _check_text(turn)
            turns.append(turn)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        cause = f"the key {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{where}, turn {len(turns) + 1}: {cause}.") from error
    return tuple(turns)


def is_from_a_corpus(record: Any) -> bool:
    return isinstance(record, Mapping) and ("log" in record or "services" in record)


def _layout(entries: Sequence[Any]) -> Layout:
    first = entries[0]
    if isinstance(first, Mapping) and "metadata" in first and "text" in first:
        return _multiwoz
    if isinstance(first, Mapping) and "speaker" in first:
        return _sgd
    return (
        _chat
        if isinstance(first, str) or (isinstance(first, Mapping) and "role" in first)
        else _own
    )


def _own(entries: Sequence[Any]) -> Iterator[Turn]:
    is_labelled = any(isinstance(entry, Mapping) and "state" in entry for entry in entries)
    for entry in entries:
        if isinstance(entry, Turn):
            yield entry
            continue
        if not isinstance(entry, Mapping):
            raise TypeError(f"expected a mapping with 'system' and 'user', but got {entry!r:.60}")
        for key in {"system", "state"} - set(entry):
            if slips := get_close_matches(key, map(str, entry), cutoff=0.8):
                raise ValueError(f"it has {slips[0]!r}; write {key!r}")
        state = entry["state"] if is_labelled else {}
        if not isinstance(state, Mapping):
            raise TypeError(f"the state must map slots to values, but is {state!r:.60}")
        values = {name: _spellings(name, value) for name, value in state.items()}
        yield Turn(entry.get("system") or "", entry["user"], values)


def _chat(entries: Sequence[Any]) -> Iterator[Turn]:
    """Chat messages, or bare texts that alternate from the user on."""
    said: list[str] = []
    for place, entry in enumerate(entries):
        if isinstance(entry, str):
            entry = {"role": "assistant" if place % 2 else "user", "content": entry}
        if entry["role"] == "user":
            yield Turn(" ".join(said), entry["content"])
            said = []
        elif entry["role"] == "assistant":
            said.append(entry["content"] or "")
        elif entry["role"] not in (skipped := ("system", "developer", "tool")):
            roles = listing(["user", "assistant", *skipped])
            raise ValueError(f"the role {entry['role']!r} is none of {roles}")


def _multiwoz(entries: Sequence[Any]) -> Iterator[Turn]:
    """The state after a user's turn stands on the system's reply to it."""
    if len(entries) % 2:
        yield from _multiwoz(entries[:-1])
        raise ValueError("the system's reply, which holds the state, is missing")
    system = ""
    for user, reply in zip(entries[::2], entries[1::2], strict=True):
        state = {
            f"{domain}-{prefix}{slot}".lower(): tuple(value.split("|"))
            for domain, parts in reply["metadata"].items()
            for part, prefix in [("semi", ""), ("book", "book")]
            for slot, value in parts[part].items()
            if slot != "booked" and value
        }
        yield Turn(system, user["text"], state)
        system = reply["text"]


def _sgd(entries: Sequence[Any]) -> Iterator[Turn]:
    """A turn has frames only for the services that it is about; the others keep their state."""
    system, states = "", dict[str, Any]()
    for entry in entries:
        if entry["speaker"].upper() != "USER":
            system = entry["utterance"]
            continue
        states |= {
            each["service"]: each["state"]["slot_values"] for each in entry.get("frames", [])
        }
        state = {
            full_name(service, slot): _spellings(slot, values)
            for service, own in states.items()
            for slot, values in own.items()
        }
        yield Turn(system, entry["utterance"], state)
        system = ""


def _spellings(name: str, value: Any) -> tuple[str, ...]:
    values = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(each, str | int | float | None) for each in values):
        raise TypeError(f"the value of {name!r} must be a text or a number, but is {value!r:.60}")
    return tuple(spelling for each in values for spelling in _written(each))


def _written(value: str | float | None) -> list[str]:
    """A number has lost its spelling, and tables hold whole numbers and gaps as floats."""
    if value is None or value != value:
        return []
    if isinstance(value, float):
        spellings = (f"{value:.{places}f}" for places in range(3))
        return [each for each in spellings if float(each) == value] or [str(value)]
    return [str(value).lower() if isinstance(value, bool) else str(value)]


def _check_text(turn: Turn) -> None:
    if not isinstance(turn.system, str) or not isinstance(turn.user, str):
        raise TypeError(f"expected two texts, but got {turn.system!r:.60} and {turn.user!r:.60}")
    if len(turn.system) + len(turn.user) > MOST_CHARACTERS_A_TURN:
        raise ValueError(f"it has over {MOST_CHARACTERS_A_TURN:,} characters; split it")
