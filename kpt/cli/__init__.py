"""The command line. Results go to standard output or -o, and messages to standard error."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Sequence
from importlib import import_module

from kpt.caching import caching
from kpt.cli.arguments import build_parser
from kpt.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    given = build_parser().parse_args(arguments)
    if arguments is None:
        _tune_process()
    if threading.current_thread() is threading.main_thread():
        # Unwind as on Ctrl-C, so that no partial file stays behind.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Imported only now: torch and transformers take seconds to load.
    module, _, function = given.run.partition(":")
    try:
        with caching(getattr(given, "cache", None)):
            getattr(import_module(f"kpt.cli.{module}"), function)(given)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print("kpt: error:", *str(error).split(), file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("kpt: interrupted", file=sys.stderr)
        return 130
    return 0


def _tune_process() -> None:
    """Settings that only a program may choose, and not a library."""
    # Imports make a million lasting objects, which the collector would search again and again.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # oneDNN compiles a kernel for each shape, and torch and it would each keep 1,024 of them.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "192")
