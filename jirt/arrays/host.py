"""Two settings of the process, without either of which a kernel takes NumPy half as long again."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

import numpy as np
from threadpoolctl import ThreadpoolController

_LOCK, _LIMIT = Lock(), ExitStack()
_users = 0


@cache
def _libraries() -> ThreadpoolController:
    # Once it has freed so large a block, glibc reuses smaller ones and does not map each anew.
    np.empty(30 * 2**20, np.uint8)
    return ThreadpoolController()


@contextmanager
def tuned() -> Iterator[None]:
    """BLAS keeps to one thread meanwhile: between small products, its others would only spin."""
    global _users
    with _LOCK:
        if (_users := _users + 1) == 1:
            _LIMIT.enter_context(_libraries().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _LOCK:
            if not (_users := _users - 1):
                _LIMIT.close()
