"""Dialogues, and the labels on them."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from kpt.dialogue.schema import Slot


class Turn(NamedTuple):
    """What the system said, what the user answered, and the whole state after that."""

    system: str
    user: str
    state: Mapping[str, tuple[str, ...]] = {}
    """The slots that have a value, each with the spellings that count as right."""


class Dialogue(NamedTuple):
    name: str
    turns: tuple[Turn, ...]
    slots: tuple[Slot, ...] = ()
    """The slots for which its labels are complete."""

    @property
    def domains(self) -> set[str]:
        """Those in which some slot gets a value."""
        filled = {name for turn in self.turns for name in turn.state}
        return {slot.domain for slot in self.slots if slot.name in filled}


def only(dialogues: Iterable[Dialogue], domains: str | Collection[str]) -> list[Dialogue]:
    """The dialogues that involve these domains, with no label of any other."""
    wanted = {domains} if isinstance(domains, str) else set(domains)
    kept = []
    for dialogue in dialogues:
        if wanted & dialogue.domains:
            slots = tuple(slot for slot in dialogue.slots if slot.domain in wanted)
            turns = tuple(
                turn._replace(
                    state={s.name: turn.state[s.name] for s in slots if s.name in turn.state}
                )
                for turn in dialogue.turns
            )
            kept.append(Dialogue(dialogue.name, turns, slots))
    return kept


def domains_of(dialogues: Iterable[Dialogue]) -> list[str]:
    return sorted({domain for dialogue in dialogues for domain in dialogue.domains})


def slots_of(dialogues: Iterable[Dialogue]) -> list[Slot]:
    return list({slot.name: slot for dialogue in dialogues for slot in dialogue.slots}.values())
