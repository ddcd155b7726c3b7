"""Refuse a job that cannot fit in memory, before it starts."""

import math
import os
from contextlib import suppress
from pathlib import Path

from jirt.support.errors import DataError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_SETTING = "JIRT_MEMORY_GB"


def capacity() -> float:
    """In bytes: what ``JIRT_MEMORY_GB`` says, or else the machine's or the container's."""
    if setting := os.environ.get(_SETTING):
        with suppress(ValueError):
            if float(setting) > 0:
                return float(setting) * 1e9
        raise DataError(
            f"{_SETTING}={setting!r} is no number of gigabytes; correct it or unset it."
        )
    limits = [math.inf]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for file in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            limits.append(int(Path(file).read_text()))
    return min(limits)


def check_memory(need: float, what: str, remedy: str) -> None:
    if need > (limit := capacity()):
        raise DataError(
            f"{what} needs about {gigabytes(need)} of memory, and there is {gigabytes(limit)}; "
            f"{remedy}. {_SETTING} overrides the limit."
        )


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e8 else f"{size / 1e6:,.1f} MB"
