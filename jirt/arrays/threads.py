"""NumPy on several cores. It lets go of the interpreter's lock within each large operation."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import copy_context
from typing import TypeVar

from jirt.arrays.backend import NUMPY, current, jax

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 4  # More would only queue for the lock.


def in_threads(function: Callable[[T], R], tasks: Sequence[T], fewest: int = 4) -> Iterator[R]:
    """`map`, with a few results worked out ahead. They come in order, so sums repeat exactly.

    Each task runs under the backend of this call, whenever its result is asked for.
    """
    context, x64 = copy_context(), jax().enable_x64.value if current() != NUMPY else None

    def run(task: T) -> R:
        with nullcontext() if x64 is None else jax().enable_x64(x64):  # which is a thread's own
            return context.copy().run(function, task)

    workers = min(os.cpu_count() or 1, _MOST_THREADS)
    return map(run, tasks) if workers == 1 or len(tasks) < fewest else _ahead(run, tasks, workers)


def _ahead(function: Callable[[T], R], tasks: Sequence[T], workers: int) -> Iterator[R]:
    with ThreadPoolExecutor(workers) as pool:
        waiting = deque[Future[R]]()
        for task in tasks:
            waiting.append(pool.submit(function, task))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
