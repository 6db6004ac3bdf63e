"""Write a file so that it is either whole or untouched."""

import glob
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from kpt.errors import InputError


def check_writable(path: Path, inputs: Iterable[str | Path | None] = ()) -> None:
    """Fail before slow work, and keep a result of another kind from replacing an input."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file to write.")
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist; create it first.")
    if path.resolve() in (Path(each).resolve() for each in inputs if each):
        raise InputError(
            f"Writing {path} would replace another of this command's files; rename it."
        )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds."""
    check_writable(path)
    if path.exists() and not path.is_file():
        # A pipe or a device, such as /dev/null, must be written to and not replaced.
        yield path
        return
    path = path.resolve()
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        scratch.touch()
        if path.exists():
            shutil.copymode(path, scratch)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def remove_partial_files(path: Path) -> None:
    """Those that `replacing` left behind when its process was killed."""
    path = path.resolve()
    for each in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.partial"):
        each.unlink()
