"""The order of the answers within one demonstration."""

from collections.abc import Callable, Sequence
from random import Random

ORDERS = ("given", "random", "alphabetical", "best-first", "best-last")


def arrange(
    answers: list[list[str]], order: str, seed: int, likelihoods: Callable[[], Sequence[float]]
) -> list[list[str]]:
    if order == "given" or len(answers) < 2:
        return answers
    if order == "random":
        return Random(seed).sample(answers, len(answers))
    if order == "alphabetical":
        return sorted(answers, key=lambda aliases: aliases[0].casefold())
    ranked = sorted(zip(likelihoods(), answers, strict=True), reverse=order == "best-first")
    return [aliases for _, aliases in ranked]
