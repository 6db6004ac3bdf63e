"""Read OpenPrompt's template and verbalizer files, without evaluating anything in them."""

import ast
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kpt.errors import InputError, listing
from kpt.template import Template

_GROUP = re.compile(r"\{(?:[^{}]|\{[^{}]*\})*\}")
_STRIP = re.compile(r"""lambda (\w+) ?: ?\1\.strip\((?:(['"])([^'"{}\\]*)\2)?\)""")
_EQUIVALENTS = {
    "soft": 'write the words out, and train with finetune="full"',
    "soft_id": 'write the words out, and train with finetune="full"',
    "duplicate": "write the words out",
    "post_processing": "only x.strip(...) is; apply the function to the texts beforehand",
    "special": "only <sep> is; the model's other control tokens are added for you",
}


def read_template(
    path: str | os.PathLike[str], choice: int = 0, fields: Mapping[str, str | None] | None = None
) -> Template:
    """Line `choice` of a template file. `fields` renames placeholders; None leaves one out."""
    lines = [line for line in _text(path).splitlines() if line.strip()]
    return convert_template(_chosen(lines, choice, path), fields)


def convert_template(source: str, fields: Mapping[str, str | None] | None = None) -> Template:
    """
    >>> convert_template('A {"mask"} news : {"placeholder": "text_a"}', {"text_a": "text"})
    Template('A {mask} news : {text}')
    """
    # OpenPrompt puts one space before each part, however many the source has.
    return Template(" ".join(_GROUP.sub(lambda m: _convert(m[0], fields or {}), source).split()))


def read_label_words(
    path: str | os.PathLike[str], classes: Sequence[Any] | None = None, choice: int = 0
) -> dict[Any, list[str]]:
    """Alternative `choice` of a verbalizer file. A .txt file needs `classes`, in its line order."""
    text = _text(path)
    if Path(path).suffix not in (".json", ".jsonl"):
        blocks = [block.splitlines() for block in re.split(r"\n\s*\n", text.strip())]
        lists: Any = [line.split(",") for line in _chosen(blocks, choice, path)]
    else:
        try:
            document = json.loads(text)
        except ValueError as error:
            raise InputError(f"{path} is not one JSON document ({error}); mend it.") from error
        lists = _chosen(document if isinstance(document, list) else [document], choice, path)
    if not isinstance(lists, Mapping):
        if not isinstance(lists, list) or classes is None or len(classes) != len(lists):
            raise InputError(
                f"{path} lists classes by position; name one class for each, in order."
            )
        lists = dict(zip(classes, lists, strict=True))
    return {
        label: [w.strip() for w in ([words] if isinstance(words, str) else words) if w.strip()]
        for label, words in lists.items()
    }


def _convert(group: str, fields: Mapping[str, str | None]) -> str:
    try:
        parsed = ast.literal_eval(group)
    except (ValueError, SyntaxError, TypeError):
        raise InputError(f"{group} is not a group of plain values; quote its parts.") from None
    keys: dict[Any, Any] = dict.fromkeys(parsed) if isinstance(parsed, set) else parsed
    # Short fields are never cut while a longer one can be.
    keys.pop("shortenable", None)
    if strip := _STRIP.fullmatch(str(keys.get("post_processing")).strip()):
        del keys["post_processing"]
    match list(keys.items()):
        case [("mask", _)]:
            return "{mask}"
        case [("special", "<sep>")]:
            return "{sep}"
        case [("text", str(text))]:
            return text.replace("{", "{{").replace("}", "}}")
        case [("placeholder" | "meta", str(name))]:
            field, suffix = fields.get(name, name), f":strip({strip[3] or ''})" if strip else ""
            return "" if field is None else f"{{{field}{suffix}}}"
    unsupported = [key for key in keys if key in _EQUIVALENTS] or list(keys)
    remedy = _EQUIVALENTS.get(next(iter(unsupported), ""), "use mask, placeholder, meta or text")
    raise InputError(f"{listing(unsupported)} in {group} is not supported: {remedy}.")


def _chosen(alternatives: Sequence[Any], choice: int, path: object) -> Any:
    if not 0 <= choice < len(alternatives):
        raise InputError(
            f"{path} has {len(alternatives)} alternatives, so choice={choice} is none."
        )
    return alternatives[choice]


def _text(path: str | os.PathLike[str]) -> str:
    return Path(path).read_text(encoding="utf-8-sig")
