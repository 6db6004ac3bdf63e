"""A file's bytes and text, however it was compressed, encoded or piped."""

import gzip
import io
import shutil
import sys
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from kpt.errors import InputError

MOST_CHARACTERS_A_LINE = 10_000_000
_SAMPLE_BYTES = 1_000_000


@dataclass(frozen=True)
class Reading:
    """Settings that overrule what is detected, and the columns that the user has named."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    split: str | None = None
    subset: str | None = None
    named_columns: Collection[str] = ()


def read_text(source: str, kind: str) -> str:
    """A whole file that is no table, decoded as tables are."""
    with open_file(source, Reading(), kind) as file, file.binary() as stream:
        try:
            return str(stream.read(), file.encoding()).removeprefix("\ufeff")
        except UnicodeError as error:
            raise file.unreadable(error, "save it as UTF-8") from error


@contextmanager
def open_file(source: str, reading: Reading, kind: str) -> Iterator["File"]:
    path, name = Path(source), "standard input" if source == "-" else source
    if path.is_dir():
        raise InputError(f"{source} is a folder, and no saved data set; name a file in it.")
    if not (source == "-" or path.exists()):
        raise InputError(f"There is no file named {source}; check the path.")
    with TemporaryDirectory() as scratch:
        if source == "-" or not path.is_file():
            # A pipe can be read only once.
            path = Path(scratch, "input")
            with path.open("wb") as copy:
                shutil.copyfileobj(sys.stdin.buffer if source == "-" else io.FileIO(source), copy)
        yield File(path, name, reading, kind)


@dataclass
class File:
    path: Path
    name: str
    reading: Reading
    format: str

    @contextmanager
    def binary(self) -> Iterator[Any]:
        try:
            with (gzip.open if self.path.suffix == ".gz" else open)(self.path, "rb") as stream:
                yield stream
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise self.unreadable(error, "check that it is a whole gzip file") from error

    def encoding(self) -> str:
        import chardet

        with self.binary() as stream:
            found = (
                self.reading.encoding
                or chardet.detect(
                    stream.read(_SAMPLE_BYTES),
                    max_bytes=_SAMPLE_BYTES,
                    encoding_era=chardet.EncodingEra.MODERN_WEB,
                )["encoding"]
            )
        if found is None:
            raise self.unreadable("it is not text", "name its kind with --format")
        # What follows an ASCII start is most likely UTF-8, and is refused if it is not.
        return "utf-8" if found == "ascii" else found.lower()

    def lines(self, encoding: str) -> Iterator[str]:
        try:
            with self.binary() as stream, io.TextIOWrapper(stream, encoding, newline="") as text:
                for line in iter(lambda: text.readline(MOST_CHARACTERS_A_LINE + 1), ""):
                    if len(line) > MOST_CHARACTERS_A_LINE:
                        cause = f"a line has over {MOST_CHARACTERS_A_LINE:,} characters"
                        raise self.unreadable(cause, "split it")
                    yield line.removeprefix("\ufeff")
        except (UnicodeError, LookupError) as error:
            raise self.unreadable(error, "name its encoding with --encoding") from error

    def unreadable(self, cause: object, remedy: str) -> InputError:
        return InputError(f"Cannot read {self.name} as {self.format} ({cause}); {remedy}.")
