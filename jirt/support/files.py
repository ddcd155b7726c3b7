"""Write a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from jirt.support.errors import DataError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike) -> Path:
    """Return the file that `path` names, links followed, or say why it cannot be written."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    if target.exists() and not target.is_file():
        raise DataError(f"{path} is a folder or a device; name a file, such as fit.nc.")
    if not target.parent.is_dir():
        raise DataError(f"{path}: the folder {target.parent} does not exist; create it first.")
    if not os.access(target.parent, os.W_OK):
        raise DataError(f"{path}: the folder {target.parent} is read-only; choose another.")
    return target


def write_atomically(path: PathLike, content: bytes | memoryview) -> None:
    """Replace `path` in one step, so that a failure leaves an existing file as it was."""
    with replacing(path) as file:
        file.write(content)


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` only if all goes well."""
    target = check_writable(path)
    scratch = target.with_name(f".jirt-{secrets.token_hex(6)}.tmp")
    try:
        with scratch.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        scratch.unlink(missing_ok=True)
