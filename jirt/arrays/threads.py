"""NumPy on several cores. It lets go of the interpreter's lock within each large operation."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import ContextVar, copy_context
from typing import TypeVar

from jirt.arrays import host
from jirt.arrays.backend import NUMPY, current, jax

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 4  # More would only queue for the lock.
_IN_A_WORKER = ContextVar("in a worker", default=False)


def in_threads(function: Callable[[T], R], tasks: Sequence[T]) -> Iterator[R]:
    """`map`, with a few results worked out ahead. They come in order, so sums repeat exactly.

    Each task runs under the backend of this call, whenever its result is asked for.
    """
    workers = 1 if _IN_A_WORKER.get() else min(os.cpu_count() or 1, _MOST_THREADS, len(tasks))
    context, x64 = copy_context(), jax().enable_x64.value if current() != NUMPY else None
    if workers > 1:
        context.run(_IN_A_WORKER.set, True)

    def run(task: T) -> R:
        precision = nullcontext() if x64 is None else jax().enable_x64(x64)  # a thread's own
        with precision, host.tuned():
            return context.copy().run(function, task)

    return _ahead(run, tasks, workers) if workers > 1 else map(run, tasks)


def _ahead(function: Callable[[T], R], tasks: Sequence[T], workers: int) -> Iterator[R]:
    with ThreadPoolExecutor(workers) as pool:
        waiting = deque[Future[R]]()
        for task in tasks:
            waiting.append(pool.submit(function, task))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
