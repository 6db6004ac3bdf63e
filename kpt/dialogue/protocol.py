"""Leave one domain out: train on the others, then on a few of its dialogues, and score."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from random import Random
from statistics import fmean

from kpt.dialogue.corpus import Dialogue, domains_of, only
from kpt.errors import InputError
from kpt.plots import plotting


def leave_out(dialogues: Sequence[Dialogue], domain: str) -> list[Dialogue]:
    """The source dialogues. Those that span domains stay, without the target's labels."""
    return only(dialogues, set(domains_of(dialogues)) - {domain})


def draw(dialogues: Sequence[Dialogue], count: int, seed: int) -> list[Dialogue]:
    """For one seed, a smaller draw is the start of a larger one."""
    if count > len(dialogues):
        raise InputError(
            f"Cannot draw {count} dialogues, as the domain has {len(dialogues)}; ask for fewer."
        )
    return Random(seed).sample(dialogues, len(dialogues))[:count]


def plot_curves(curves: Mapping[str, Mapping[int, Sequence[float]]], path: Path) -> None:
    """`curves` holds, for each method and number of dialogues, each draw's joint goal accuracy."""
    counts = sorted({count for own in curves.values() for count in own})
    with plotting(path, height=4) as axes:
        for method, own in curves.items():
            places, draws = zip(
                *((counts.index(count), own[count]) for count in sorted(own)), strict=True
            )
            axes.plot(places, list(map(fmean, draws)), "-o", label=method)
            axes.fill_between(places, list(map(min, draws)), list(map(max, draws)), alpha=0.15)
        axes.set_xticks(range(len(counts)), map(str, counts))
        axes.set(xlabel="Target dialogues", ylabel="Joint goal accuracy, and its range over draws")
        axes.legend()
