"""The one error that users can mend themselves."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and the remedy."""


def listing(items: Iterable[object], most: int = 12) -> str:
    """Quote `items` for a message, eliding those past `most`."""
    quoted = [repr(item) for item in items]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def nearest(name: object, candidates: Iterable[object]) -> str:
    """The candidate whose spelling is most like that of `name`."""
    return get_close_matches(str(name), [str(each) for each in candidates], n=1, cutoff=0)[0]


def check_choice(name: str, value: object, choices: Iterable[object]) -> None:
    if value not in (choices := list(choices)):
        raise InputError(f"{name} must be one of {listing(choices)}, but is {value!r}.")
