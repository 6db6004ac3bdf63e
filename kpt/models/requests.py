"""What a generating model is asked: some demonstrations, then a query."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol


class Request(NamedTuple):
    query: str
    """A prompt that ends where its answer belongs."""
    shots: tuple[tuple[str, str], ...] = ()
    """Such prompts with their answers."""
    system: str | None = None

    def text(self) -> str:
        solved = [f"{prompt} {answer}" for prompt, answer in self.shots]
        return "\n\n".join(filter(None, [self.system, *solved, self.query]))

    def messages(self) -> list[Any]:
        turns = [("system", self.system)]
        for prompt, answer in self.shots:
            turns += [("user", prompt), ("assistant", answer)]
        return [
            {"role": role, "content": text} for role, text in [*turns, ("user", self.query)] if text
        ]


class Generator(Protocol):
    """A local model, an endpoint, or the user's own object."""

    @property
    def identity(self) -> str:
        """Changes whenever the answers may."""

    @property
    def is_chat(self) -> bool: ...

    def generate(
        self, requests: Sequence[Request], max_tokens: int, one_line: bool
    ) -> list[str]: ...


def first_line(text: str) -> str:
    return text.partition("\n")[0].strip()
