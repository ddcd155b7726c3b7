"""What a command sets up in JAX: a cache of compiled code, devices, and fellow processes.

JAX takes seconds to import, so the command line imports it only within the commands that need it.
"""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from jirt.support.errors import DataError
from jirt.support.imports import has_imported_jax
from jirt.support.text import quoted

if TYPE_CHECKING:
    from jirt.inference.tiling.placement import Devices

_PATIENCE = 30  # seconds without a sign of life, after which a process counts as lost
_MOST_CACHED_BYTES = 2**28
_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '(.*?)': ")


def keep_compiled_code() -> None:
    """Between runs, in the user's cache, unless JAX has been told otherwise."""
    from platformdirs import user_cache_path

    # JAX reads these when it is imported.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with suppress(OSError):  # Without a home to write in, each run compiles.
            folder = user_cache_path("jirt") / "compiled"
            folder.mkdir(0o700, parents=True, exist_ok=True)
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
            _trim(folder)


def _trim(folder: Path) -> None:
    """Keep what was used last. JAX's own limit would list the folder at each compilation."""
    entries = [(x.stat(), x.name) for x in os.scandir(folder)]
    total = 0
    for stat, name in sorted(entries, key=lambda x: -max(x[0].st_atime, x[0].st_mtime)):
        if (total := total + stat.st_size) > _MOST_CACHED_BYTES:
            (folder / name).unlink(missing_ok=True)


def drop_unreadable_code(warning: str) -> bool:
    """Whether JAX warns of a damaged entry, which it compiles anew but will not write over."""
    match = _UNREADABLE.match(warning)
    if match and (folder := os.environ.get("JAX_COMPILATION_CACHE_DIR")):
        with suppress(OSError):  # The warning names only the function, so all its shapes go.
            for entry in Path(folder).glob(f"{match[1]}-*-cache"):
                entry.unlink(missing_ok=True)
    return match is not None


def has_joined() -> bool:
    return has_imported_jax() and sys.modules["jax"].distributed.is_initialized()


def devices_from(text: str | None) -> "Devices":
    if text is None or text == "all":
        return text
    if not text.isdecimal():
        raise DataError(f"--devices {quoted(text)} is unknown; give a number, or all.")
    return int(text)


def join(coordinator: str | None, processes: int | None, process: int | None) -> bool:
    """Wait for the other processes of this fit, if there are any."""
    if coordinator is None and processes is None and process is None:
        return False
    import jax

    from jirt.inference.tiling.placement import Placement

    if coordinator is None or processes is None or process is None or not 0 <= process < processes:
        raise DataError(
            "several processes need --coordinator HOST:PORT, --processes N and --process, from 0 "
            "to N - 1; give all three."
        )
    if not coordinator.rpartition(":")[2].isdecimal():
        raise DataError(f"--coordinator {quoted(coordinator)} has no port; write HOST:PORT.")
    jax.distributed.initialize(
        coordinator,
        processes,
        process,
        heartbeat_timeout_seconds=_PATIENCE,
        coordinator_bind_address=coordinator,  # and not on every interface
    )
    # The first exchange prints a greeting, which must stay out of the table.
    table = os.dup(1)
    os.dup2(2, 1)
    try:
        with (everyone := Placement.of("all")).watched():
            everyone.from_each([0])
    finally:
        os.dup2(table, 1)
        os.close(table)
    return True
