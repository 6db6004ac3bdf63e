"""Joint goal accuracy and active-slot accuracy."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from kpt.dialogue.corpus import Dialogue
from kpt.dialogue.schema import Slot
from kpt.dialogue.values import value_key

_SHORTEST_NAME = 3


@dataclass(frozen=True)
class Scores:
    """Shares from 0 to 1; None where there is nothing to count."""

    slots: Sequence[Slot]
    dialogues: int
    mistakes: Sequence[Collection[str]]
    """For each turn, the slots that are wrong."""
    active: Sequence[Collection[str]]
    """For each turn, the slots whose label has a value."""

    @property
    def joint_goal_accuracy(self) -> float:
        """The share of turns with every slot right."""
        return sum(not each for each in self.mistakes) / len(self.mistakes)

    @property
    def active_slot_accuracy(self) -> float | None:
        """The share of the labelled values that were found."""
        active = sum(map(len, self.active))
        pairs = zip(self.active, self.mistakes, strict=True)
        return (
            sum(name not in wrong for own, wrong in pairs for name in own) / active
            if active
            else None
        )

    def of(self, slots: Iterable[Slot]) -> "Scores":
        """The scores on some of the slots."""
        chosen = list(slots)
        names = {slot.name for slot in chosen}
        mistakes, active = (
            [names.intersection(each) for each in own] for own in (self.mistakes, self.active)
        )
        return Scores(chosen, self.dialogues, mistakes, active)

    def summary(self, source_slots: Iterable[Slot] = ()) -> dict[str, object]:
        """Both accuracies, also by kind of slot. A slot is shared if a source domain has its name."""
        known = [slot.fields["slot"].replace(" ", "") for slot in source_slots]
        shared = [
            s
            for s in self.slots
            if any(_alike(s.fields["slot"].replace(" ", ""), each) for each in known)
        ]
        kinds = {
            "categorical": [slot for slot in self.slots if slot.values],
            "extractive": [slot for slot in self.slots if not slot.values],
            "shared": shared,
            "unique": [slot for slot in self.slots if slot not in shared],
        }
        by_kind = {
            kind: {**self.of(own)._both(), "slots": [slot.name for slot in own]} if own else None
            for kind, own in kinds.items()
        }
        return {**self._both(), "dialogues": self.dialogues, "turns": len(self.mistakes), **by_kind}

    def __repr__(self) -> str:
        shown = (f"{name}={value and round(value, 3)}" for name, value in self._both().items())
        return f"Scores({', '.join(shown)})"

    def _both(self) -> dict[str, float | None]:
        return {
            "joint_goal_accuracy": self.joint_goal_accuracy,
            "active_slot_accuracy": self.active_slot_accuracy,
        }


def score(
    predicted: Sequence[Sequence[Mapping[str, str]]],
    dialogues: Sequence[Dialogue],
    slots: Sequence[Slot],
) -> Scores:
    """`predicted` holds each dialogue's state after each turn."""
    mistakes, active = [], []
    for states, dialogue in zip(predicted, dialogues, strict=True):
        for state, turn in zip(states, dialogue.turns, strict=True):
            active.append([slot.name for slot in slots if slot.name in turn.state])
            mistakes.append(
                [
                    slot.name
                    for slot in slots
                    if value_key(state.get(slot.name, ""))
                    not in map(value_key, turn.state.get(slot.name, [""]))
                ]
            )
    return Scores(slots, len(dialogues), mistakes, active)


def _alike(one: str, other: str) -> bool:
    """As "day" and "bookday" are."""
    shorter, longer = sorted([one, other], key=len)
    return shorter == longer or (len(shorter) >= _SHORTEST_NAME and longer.endswith(shorter))
