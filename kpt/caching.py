"""Where vectors are kept between runs, if anywhere."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_FOLDER: ContextVar[str | os.PathLike[str] | None] = ContextVar("folder", default=None)


def cache_folder() -> str | os.PathLike[str] | None:
    return _FOLDER.get() or os.environ.get("KPT_VECTOR_CACHE")


@contextmanager
def caching(folder: str | os.PathLike[str] | None) -> Iterator[None]:
    mark = _FOLDER.set(folder)
    try:
        yield
    finally:
        _FOLDER.reset(mark)
