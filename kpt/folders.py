"""A saved folder of JSON, safetensors and models, which is whole at every moment.

Its parts have fresh names, and the JSON file that lists them is replaced last. Nothing in it is
code.
"""

import hashlib
import json
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from kpt import __version__
from kpt.errors import InputError
from kpt.files import replacing

FORMAT_VERSION = 1
_PART = re.compile(r"[a-z]+-[0-9a-f]{12}(\.safetensors)?")


class Writer:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config: dict[str, Any] = {}
        self.parts: list[Path] = []

    def add_tensors(self, tensors: Mapping[str, Tensor]) -> str:
        own = {key: tensor.detach().cpu().contiguous().clone() for key, tensor in tensors.items()}
        return self._add("weights", ".safetensors", lambda path: save_file(own, path))

    def add_model(self, write: Callable[[Path], object]) -> str:
        return self._add("model", "", write)

    def _add(self, stem: str, suffix: str, write: Callable[[Path], object]) -> str:
        path = self.folder / f"{stem}-{secrets.token_hex(6)}{suffix}"
        self.parts.append(path)
        try:
            write(path)
        except SafetensorError as error:
            raise OSError(f"Cannot write {path} ({error})") from error
        return path.name


@contextmanager
def saving(folder: str | os.PathLike[str], kind: str) -> Iterator[Writer]:
    """Yield a writer whose `config` and parts replace `kind`.json and its parts."""
    writer = Writer(Path(folder).expanduser())
    check_savable(writer.folder)
    is_new, index = not writer.folder.exists(), writer.folder / f"{kind}.json"
    writer.folder.mkdir(parents=True, exist_ok=True)
    stale = _listed_parts(index)
    try:
        yield writer
        files = {
            str(f.relative_to(writer.folder).as_posix()): f for p in writer.parts for f in _files(p)
        }
        for file in files.values():
            # safetensors makes its files private, whatever the user's umask.
            file.chmod(writer.folder.stat().st_mode & 0o666)
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        content = {"files": {name: _hash(file) for name, file in files.items()}, **writer.config}
        header = {"format_version": FORMAT_VERSION, "kpt_version": __version__}
        with replacing(index) as scratch:
            scratch.write_text(
                json.dumps({**header, "checksum": _checksum(content), "content": content})
            )
    except BaseException:
        stale = [writer.folder] if is_new else writer.parts
        raise
    finally:
        for part in stale:
            shutil.rmtree(part) if part.is_dir() else part.unlink(missing_ok=True)


def check_savable(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give the name of a folder to save in.")


def read_config(folder: Path, kind: str) -> dict[str, Any]:
    """The config of a saved folder, once every file in it is known to be as it was written."""
    index = folder / f"{kind}.json"
    if not index.is_file():
        raise InputError(
            f"{folder} holds no saved {kind}: {index.name} is missing; check the path."
        )
    try:
        saved = json.loads(index.read_bytes())
        is_newer = saved["format_version"] > FORMAT_VERSION
        content: dict[str, Any] = {} if is_newer else saved["content"]
        is_whole = is_newer or saved["checksum"] == _checksum(content)
    except (ValueError, KeyError, TypeError):
        is_whole = False
    if not is_whole:
        raise _damaged(index)
    if is_newer:
        raise InputError(
            f"{folder} has format version {saved['format_version']}, which is newer than this "
            f"kpt's ({FORMAT_VERSION}); upgrade kpt."
        )
    for name, expected in content["files"].items():
        if not (folder / name).is_file() or _hash(folder / name) != expected:
            raise _damaged(folder / name)
    return content


def read_tensors(path: Path) -> dict[str, Tensor]:
    return {key: tensor.clone() for key, tensor in load_file(path).items()}


def _listed_parts(index: Path) -> list[Path]:
    with suppress(OSError, ValueError, KeyError, TypeError):
        names = {
            name.partition("/")[0] for name in json.loads(index.read_bytes())["content"]["files"]
        }
        return [index.with_name(name) for name in names if _PART.fullmatch(name)]
    return []


def _files(part: Path) -> list[Path]:
    return sorted(file for file in part.rglob("*") if file.is_file()) if part.is_dir() else [part]


def _hash(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _checksum(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _damaged(file: Path) -> InputError:
    return InputError(f"{file} is missing, cut short or edited; restore it, or fit and save again.")
