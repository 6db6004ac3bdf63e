"""Follow dialogues as they go on."""

from collections import Counter
from collections.abc import Iterator, Sequence

import torch

from kpt.dialogue.corpus import Turn
from kpt.dialogue.layouts import read_turns
from kpt.dialogue.network import TURNS_IN_SIGHT, Memory, Network, Updates
from kpt.dialogue.questions import NOT_MENTIONED, WITHDRAWN, Questions
from kpt.dialogue.values import DONT_CARE

State = dict[str, str]

_VALUES_IN_MIND = 6
_DIALOGUES_A_BATCH = 32


class Conversation:
    """One dialogue, a turn at a time. Get one from `StateTracker.start`."""

    def __init__(self, network: Network, domains: Sequence[Questions]) -> None:
        self._network, self._domains = network, domains
        self._beliefs = [_Belief(each) for each in domains]

    def update(self, user: str, system: str = "") -> State:
        """The state after the system has said `system` and the user has answered `user`."""
        turns = read_turns([Turn(system, user)], "The conversation")
        return _advance(self._network, self._domains, [self._beliefs], [turns])[0][0]


def track(
    network: Network, domains: Sequence[Questions], dialogues: Sequence[Sequence[Turn]]
) -> Iterator[list[State]]:
    """Each dialogue's state after each turn."""
    for start in range(0, len(dialogues), _DIALOGUES_A_BATCH):
        batch = dialogues[start : start + _DIALOGUES_A_BATCH]
        yield from _advance(network, domains, [list(map(_Belief, domains)) for _ in batch], batch)


@torch.inference_mode()
def _advance(
    network: Network,
    domains: Sequence[Questions],
    beliefs: Sequence[Sequence["_Belief"]],
    dialogues: Sequence[Sequence[Turn]],
) -> list[list[State]]:
    states: list[list[State]] = [[{} for _ in turns] for turns in dialogues]
    for start in range(0, max(map(len, dialogues)), TURNS_IN_SIGHT):
        going = [place for place, turns in enumerate(dialogues) if len(turns) > start]
        turns = [dialogues[place][start : start + TURNS_IN_SIGHT] for place in going]
        for domain, questions in enumerate(domains):
            updates = network(questions, turns, [beliefs[place][domain].memory for place in going])
            for place, own in zip(going, updates, strict=True):
                for turn, state in enumerate(beliefs[place][domain].follow(own), start):
                    states[place][turn] |= state
    return states


class _Belief:
    """The chances of each slot's values, so that two uncertain mentions of one value add up."""

    def __init__(self, questions: Questions) -> None:
        self.memory, self._questions = Memory(), questions
        self._chances = [{WITHDRAWN: 1.0} for _ in questions.slots]
        self._spellings = [{WITHDRAWN: ""} for _ in questions.slots]

    def follow(self, updates: Updates) -> Iterator[State]:
        self.memory, questions = updates.memory, self._questions
        best = updates.scores.topk(min(_VALUES_IN_MIND, updates.scores.shape[-1]))
        for chances, places in zip(best.values.exp().tolist(), best.indices.tolist(), strict=True):
            state = {}
            for slot, own in enumerate(zip(chances, places, strict=True)):
                options = [
                    (chance, *self._option(slot, place, updates))
                    for chance, place in zip(*own, strict=True)
                ]
                if value := self._revise(slot, options):
                    state[questions.slots[slot].name] = value
            yield state

    def _option(self, slot: int, place: int, updates: Updates) -> tuple[str, str]:
        """The key and the spelling of an answer or a span."""
        keys, own = self._questions.keys, self._questions.values[slot]
        key, text = (
            (keys[place], "") if place < len(keys) else updates.spans[place - len(keys)][-2:]
        )
        return key, key if key in (WITHDRAWN, DONT_CARE) else own.get(key, text)

    def _revise(self, slot: int, options: Sequence[tuple[float, str, str]]) -> str:
        chances: dict[str, float] = Counter()  # type: ignore[assignment]
        spellings = {key: spelling for _, key, spelling in reversed(options)}
        for chance, key, _ in options:
            for each, share in (
                self._chances[slot] if key == NOT_MENTIONED else {key: 1.0}
            ).items():
                chances[each] += chance * share
        kept = sorted(chances, key=lambda key: -chances[key])[:_VALUES_IN_MIND]
        # A value keeps its spelling for as long as it leads.
        leader = next(iter(self._chances[slot]))
        spellings = self._spellings[slot] | spellings | {leader: self._spellings[slot][leader]}
        total = sum(chances[key] for key in kept)
        self._chances[slot] = {key: chances[key] / total for key in kept}
        self._spellings[slot] = {key: spellings[key] for key in kept}
        return spellings[kept[0]]
