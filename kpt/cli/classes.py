"""Classes and label words, from the command line or from a file."""

from argparse import Namespace
from contextlib import suppress
from typing import Any

import yaml

from kpt.cli.arguments import split_list
from kpt.errors import InputError, listing
from kpt.tables import open_table


def read_classes(given: Namespace) -> Any:
    return _read_yaml(given.classes_file) if given.classes_file else given.classes


def read_label_words(path: str) -> dict[str, Any]:
    words = _read_yaml(path)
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


def _read_yaml(path: str) -> Any:
    with open_table(path, format="lines") as table:
        lines = [line for (line,) in table.rows()]
    try:
        root = yaml.compose("\n".join(lines), yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML ({error}); mend it.") from error
    if root is None or isinstance(root, yaml.ScalarNode):
        return [line.strip() for line in lines if line.strip() and not line.startswith("#")]
    try:
        values = _plain(root, path)
    except (RecursionError, TypeError) as error:
        raise InputError(f"{path} should list classes, or map each to its meaning.") from error
    if isinstance(values, list) and any(isinstance(each, dict) for each in values):
        raise InputError(
            f"{path} mixes a list and a mapping; write `name: description` with no dash."
        )
    return values


def _plain(node: yaml.Node, path: str) -> Any:
    """Names stay text, where YAML would turn `no` into False and `007` into 7."""
    if isinstance(node, yaml.SequenceNode):
        return [_plain(each, path) for each in node.value]
    if isinstance(node, yaml.MappingNode):
        keys = [key.value for key, _ in node.value]
        mapping = {key.value: _plain(value, path) for key, value in node.value}
        if len(mapping) < len(keys):
            repeated = [key for key in mapping if keys.count(key) > 1]
            raise InputError(f"{path} has duplicates of {listing(repeated)}; name each once.")
        return mapping
    return None if node.tag.endswith(":null") else node.value


def _number(text: Any) -> Any:
    """What is no number is passed on, to be refused by name."""
    with suppress(TypeError, ValueError):
        return float(text)
    return text
