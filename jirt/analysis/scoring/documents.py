"""Subsets and adaptive tests on disk: one JSON object, with a format and its version."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from jirt.support.errors import DataError, located
from jirt.support.files import PathLike, write_atomically

_VERSIONS = {"subset": 1, "fingerprint": 1, "adaptive test": 2, "sequential comparison": 1}

T = TypeVar("T")


def stamped(kind: str, content: dict[str, Any]) -> dict[str, Any]:
    return {"jirt_format": kind, "jirt_format_version": _VERSIONS[kind]} | content


def columns_of(table: pd.DataFrame) -> dict[str, list]:
    flat = table.reset_index()
    return flat.astype(object).where(flat.notna(), None).to_dict("list")


def write(path: PathLike, kind: str, content: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(stamped(kind, content), indent=1, allow_nan=False).encode())


def rebuild(document: Any, kind: str, build: Callable[[dict[str, Any]], T]) -> T:
    found = document.get("jirt_format") if isinstance(document, dict) else None
    if found != kind:
        remedy = (
            "open it with jirt.AdaptiveTest.load" if found == "adaptive test" else "check the path"
        )
        raise DataError(
            f"this is {f'a saved {found}' if found else 'no file that jirt saved'}; {remedy}."
        )
    try:
        if document["jirt_format_version"] > _VERSIONS[kind]:
            raise DataError(f"the {kind} is from a newer jirt. Upgrade jirt.")
        return build(document)
    except DataError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise DataError(f"the saved {kind} is damaged ({error!r}); copy it again.") from None


def read(path: PathLike, kind: str, build: Callable[[dict[str, Any]], T]) -> T:
    with located(path):
        try:
            document = json.loads(Path(path).expanduser().read_bytes())
        except OSError as error:
            raise DataError(f"{error.strerror}; check the path.") from None
        except (ValueError, RecursionError) as error:
            raise DataError(
                f"this is no saved {kind}, or is damaged ({error}); check it."
            ) from None
        return rebuild(document, kind, build)
