"""JSON and YAML files, in whatever encoding they were saved."""

import json
import re
from typing import Any

import yaml

from kpt.errors import InputError, listing
from kpt.tables.files import read_text

_NO_SPACE = re.compile(r"\S")


def read_json(path: str) -> list[Any]:
    """The file's one document, or each of its lines."""
    text, decoder, documents, end = read_text(path, "JSON"), json.JSONDecoder(), [], 0
    while start := _NO_SPACE.search(text, end):
        try:
            document, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not valid JSON ({error}); mend it.") from error
        documents.append(document)
    return documents


def read_yaml(path: str) -> Any:
    """With every scalar as text. A file of plain lines gives their list."""
    lines = read_text(path, "YAML").splitlines()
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
