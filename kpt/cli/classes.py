"""Classes and label words, from the command line or from a file."""

from argparse import Namespace
from contextlib import suppress
from typing import Any

from kpt.cli.arguments import split_list
from kpt.documents import read_yaml
from kpt.errors import InputError


def read_classes(given: Namespace) -> Any:
    return read_yaml(given.classes_file) if given.classes_file else given.classes


def read_label_words(path: str) -> dict[str, Any]:
    words = read_yaml(path)
    if not isinstance(words, dict):
        raise InputError(f"{path} should map each class to its words; `kpt words -o` writes one.")
    return {
        label: {word: _number(weight) for word, weight in own.items()}
        if isinstance(own, dict)
        else own
        for label, own in words.items()
    }


def read_shares(text: str) -> dict[str, Any]:
    pairs = [item.rpartition("=") for item in split_list(text)]
    return {name: _number(share.rstrip("%")) for name, _, share in pairs}


def _number(text: Any) -> Any:
    """What is no number is passed on, to be refused by name."""
    with suppress(TypeError, ValueError):
        return float(text)
    return text
