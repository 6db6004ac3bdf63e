"""Share a processor's cores among batches, and not among the parts of each small operation."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")

# More would wait on one another for the interpreter.
_MOST_WORKERS = 4


def side_by_side(run: Callable[[T], R], jobs: Sequence[T]) -> Iterator[R]:
    """Like `map`. A few jobs run one by one, as some cores would otherwise stand idle."""
    threads = torch.get_num_threads()
    workers = max(count for count in range(1, _MOST_WORKERS + 1) if threads % count == 0)
    if workers == 1 or len(jobs) < 3 * workers:
        yield from map(run, jobs)
        return

    def take_a_share() -> None:
        # A thread's first call sets it up from the process's count, which would undo the second.
        torch.get_num_threads()
        torch.set_num_threads(threads // workers)

    pool = ThreadPoolExecutor(workers, initializer=take_a_share)
    try:
        yield from pool.map(run, jobs)
    finally:
        pool.shutdown(cancel_futures=True)
        # The workers have also set the count with which later threads start.
        torch.set_num_threads(threads)
