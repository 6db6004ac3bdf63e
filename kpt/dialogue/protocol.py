"""Leave one domain out: train on the others, then on a few of its dialogues, and score."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

from kpt.dialogue.corpus import Dialogue, domains_of, only
from kpt.dialogue.tracker import StateTracker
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


def score_draws(
    tracker: StateTracker,
    draws: Sequence[Sequence[Dialogue]],
    test: Sequence[Dialogue],
    progress: Callable[[float], object] | None = None,
) -> dict[str, Any]:
    """Fit on each draw, unless it is empty, and average the summaries of the scores."""
    domains, summaries = domains_of(test), []
    source = [slot for each, own in tracker.slots_.items() if each not in domains for slot in own]
    for shots in draws:
        unreachable = tracker.fit(shots, progress=progress).unreachable_ if shots else {}
        summary = tracker.evaluate(test, domains).summary(source)
        summaries.append({**summary, "unreachable_labels": sum(unreachable.values())})
    joint = [each["joint_goal_accuracy"] for each in summaries]
    return {"shots": len(draws[0]), **_mean(summaries), "draws": joint}


def _mean(summaries: Sequence[Any]) -> Any:
    """Of each number, over the draws."""
    first = summaries[0]
    if isinstance(first, dict):
        return {key: _mean([each[key] for each in summaries]) for key in first}
    return first if all(each == first for each in summaries) else fmean(summaries)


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
