"""Drop compiled code before there is enough of it to crash the process.

On a CPU each kernel is mapped into memory by itself, and Linux caps a process's maps. JAX keeps
every program. NUTS, PSN and DualEval compile for each shape of data, so a long run of them would
reach the cap.
"""

import time
from contextlib import suppress
from pathlib import Path

from jirt.arrays.backend import jax
from jirt.support.imports import has_imported_jax

_MAPS, _CAP = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")
_SHARE = 0.75
_PAUSE = 3.0  # seconds between counts, as one takes as long as a small fit
_next_count = 0.0


def make_room() -> None:
    global _next_count
    if not has_imported_jax() or (now := time.monotonic()) < _next_count:
        return
    _next_count = now + _PAUSE
    with suppress(OSError, ValueError):
        if count_maps() > _SHARE * int(_CAP.read_text()):
            jax().clear_caches()


def count_maps() -> int:
    return _MAPS.read_bytes().count(b"\n")
