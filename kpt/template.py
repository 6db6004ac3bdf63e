"""Templates: parse them, fill them, and shorten the user's text but never the prompt."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from string import Formatter
from typing import TYPE_CHECKING, NamedTuple

from kpt.errors import InputError, listing
from kpt.tokens import frame, tokenize

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase as Tokenizer

Row = Mapping[str, str]

MASK = "mask"
SEPARATOR = "sep"
# Text past this many characters for each token of room is never tokenized, so that a huge text
# costs no more than a long one.
_MOST_CHARACTERS_A_TOKEN = 16


class Prompt(NamedTuple):
    """A model's input, and the position of the mask in it."""

    ids: tuple[int, ...]
    mask: int = 0


class Windows(NamedTuple):
    """The prompts that cover one row, and whether some of its text fitted in none of them."""

    prompts: list[Prompt]
    cut: bool


class Around(NamedTuple):
    """The fixed ids on both sides of a text, the tokens left for it, and how it is filled in."""

    before: list[int]
    after: list[int]
    room: int
    prefix: str = ""
    strip: str = ""


@dataclass(frozen=True)
class _Part:
    """Literal words, or a name in braces."""

    text: str
    in_braces: bool
    # Byte-level tokenizers attach a space to the word that follows it.
    space: str
    stripped: str | None = None
    """Characters to take off both ends of a field's text."""

    def fill(self, values: Row) -> str:
        text = values[self.text] if self.in_braces else self.text
        return self.space + (text if self.stripped is None else text.strip(self.stripped + " "))


class Template:
    """A prompt with named fields and one `{mask}`. It is parsed, never evaluated.

    `{sep}` stands for the model's separator token, and `{{` and `}}` for braces.
    `{title:strip(.)}` takes full stops off both ends of the field.

    >>> Template("A {mask} news : {text}").render({"text": "Shares fall"}, mask="<mask>")
    'A <mask> news : Shares fall'
    """

    def __init__(self, source: str) -> None:
        self.source = source
        self._parts = list(_parse(source))
        names = [part.text for part in self._parts if part.in_braces]
        self._slots = [name for name in names if name not in (MASK, SEPARATOR)]
        self.fields = tuple(dict.fromkeys(self._slots))
        if names.count(MASK) != 1:
            raise InputError(
                f"The template {source!r} needs exactly one {{mask}} but has {names.count(MASK)}; "
                "write it like 'A {mask} news : {text}'."
            )
        if not self.fields:
            raise InputError(f"The template {source!r} has no field for the text; add {{text}}.")

    def __repr__(self) -> str:
        return f"Template({self.source!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Template) and other.source == self.source

    def __hash__(self) -> int:
        return hash(self.source)

    @property
    def relates_fields(self) -> bool:
        """Whether the mask stands between two fields, and so asks how they relate."""
        names = [part.text for part in self._parts if part.in_braces and part.text != SEPARATOR]
        return 0 < names.index(MASK) < len(names) - 1

    def check_mask_is_last(self) -> None:
        if (self._parts[-1].text, self._parts[-1].in_braces) != (MASK, True):
            raise InputError(
                f"A model that continues a text needs {{mask}} at the end of {self.source!r}; move it there."
            )

    def after(self, demonstrations: Sequence[tuple[Row, str]]) -> Template:
        """This template, preceded by itself filled with each of some rows and their answers."""
        solved = (self.render(row, answer, separator="") + "\n\n" for row, answer in demonstrations)
        return Template("".join(solved).replace("{", "{{").replace("}", "}}") + self.source)

    def render(self, row: Row | str, mask: str = "[MASK]", separator: str = "[SEP]") -> str:
        """The prompt as people read it. Models get theirs from `encode`."""
        values = {**self._as_row(row), MASK: mask, SEPARATOR: separator}
        return "".join(part.fill(values) for part in self._parts)

    def encode(
        self,
        tokenizer: Tokenizer,
        rows: Sequence[Row | str],
        max_length: int = 256,
        max_windows: int = 1,
        fills_gaps: bool = True,
    ) -> list[Windows]:
        """Turn each row into at most `max_windows` prompts of at most `max_length` tokens.

        For a model that only continues a text, the prompt ends where the mask would stand.
        """
        if not fills_gaps:
            self.check_mask_is_last()
        head, tail = frame(tokenizer)
        fixed = [self._fixed_ids(tokenizer, part) for part in self._parts]
        if not fills_gaps:
            fixed[-1] = []
        taken = len(head) + len(tail) + sum(len(ids) for ids in fixed if ids)
        room = max_length - taken
        if room < len(self._slots):
            raise InputError(
                f"The template takes {taken} tokens and leaves no room for the text within "
                f"max_length={max_length}; raise max_length or shorten the template."
            )
        slots = [part for part, ids in zip(self._parts, fixed, strict=True) if ids is None]
        texts = [slot.fill(self._as_row(row)) for row in rows for slot in slots]
        tokenized = tokenize_within(tokenizer, texts, room * max_windows)

        def assemble(fillings: Sequence[list[int]]) -> Prompt:
            remaining = iter(fillings)
            body = [i for ids in fixed for i in (next(remaining) if ids is None else ids)]
            ids = (*head, *body, *tail)
            return Prompt(ids, ids.index(tokenizer.mask_token_id) if fills_gaps else len(ids) - 1)

        encoded = []
        for start in range(0, len(texts), len(slots)):
            fields, clipped = zip(*tokenized[start : start + len(slots)], strict=True)
            windows, cut = split_into_windows(fields, room, max_windows)
            encoded.append(Windows([assemble(each) for each in windows], cut or any(clipped)))
        return encoded

    def around(self, tokenizer: Tokenizer, max_length: int) -> Around:
        """For a template with one place for a text."""
        if len(self._slots) != 1:
            raise InputError(f"Expected one field in the template {self.source!r}, once.")
        head, tail = frame(tokenizer)
        fixed = [self._fixed_ids(tokenizer, part) for part in self._parts]
        place = fixed.index(None)
        before = [*head, *(i for ids in fixed[:place] for i in ids or ())]
        after = [*(i for ids in fixed[place:] for i in ids or ()), *tail]
        room, field = max_length - len(before) - len(after), self._parts[place]
        return Around(before, after, room, field.space, field.stripped or "")

    def _as_row(self, row: Row | str) -> Row:
        row = {self.fields[0]: row} if isinstance(row, str) else row
        if missing := [field for field in self.fields if field not in row]:
            raise InputError(
                f"The template asks for {listing(missing)}, but the input has only "
                f"{listing(row)}; rename the field or supply it."
            )
        return row

    @staticmethod
    def _fixed_ids(tokenizer: Tokenizer, part: _Part) -> list[int] | None:
        """The ids of a part that is the same in every prompt; None for a field."""
        if not part.in_braces:
            return tokenize(tokenizer, [part.space + part.text])[0]
        control = {
            MASK: [tokenizer.mask_token_id],
            SEPARATOR: [tokenizer.sep_token_id or tokenizer.eos_token_id],
        }
        return control.get(part.text)


def tokenize_within(
    tokenizer: Tokenizer, texts: Sequence[str], most_tokens: int
) -> list[tuple[list[int], bool]]:
    """Each text's ids, read as far as `most_tokens` could need, and whether more was left."""
    most = most_tokens * _MOST_CHARACTERS_A_TOKEN
    ids = tokenize(tokenizer, [text[:most] for text in texts])
    return [(each, len(text) > most) for each, text in zip(ids, texts, strict=True)]


def split_into_windows(
    fields: Sequence[list[int]], room: int, max_windows: int
) -> tuple[list[list[list[int]]], bool]:
    """Share `room` tokens among the fields, and say whether any token was left out.

    The longest field is spread evenly over the windows; the others repeat in each.
    """
    order = sorted(range(len(fields)), key=lambda index: len(fields[index]))
    kept = list(fields)
    for place, index in enumerate(order[:-1]):
        kept[index] = fields[index][: room // (len(fields) - place)]
        room -= len(kept[index])
    longest = order[-1]
    spread = kept[longest] = fields[longest][: room * max_windows]
    count = max(1, ceil(len(spread) / room))
    pieces = [
        spread[len(spread) * i // count : len(spread) * (i + 1) // count] for i in range(count)
    ]
    windows = [[*kept[:longest], piece, *kept[longest + 1 :]] for piece in pieces]
    return windows, sum(map(len, kept)) < sum(map(len, fields))


def _parse(source: str) -> Iterator[_Part]:
    try:
        segments = list(Formatter().parse(source))
    except ValueError as error:
        raise InputError(
            f"The template {source!r} has an unmatched brace; write {{{{ or }}}} for a literal one."
        ) from error
    literal = ""
    for text, name, specification, conversion in segments:
        literal += text
        if name is None:
            continue
        strip = re.fullmatch(r"strip\((.*)\)", specification or "")
        if (
            not name.strip()
            or (specification and not strip)
            or conversion
            or set(name) & set(".[]\"'{")
        ):
            raise InputError(
                f"The template {source!r} may hold only plain names in braces, such as {{text}}."
            )
        words = literal.rstrip(" ")
        if words:
            yield _Part(words, in_braces=False, space="")
        yield _Part(
            name, in_braces=True, space=literal[len(words) :], stripped=strip[1] if strip else None
        )
        literal = ""
    if literal.strip():
        yield _Part(literal.rstrip(" "), in_braces=False, space="")
