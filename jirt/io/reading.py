"""`read`: from paths to responses."""

import os
from collections.abc import Iterable
from pathlib import Path

from jirt.data.merging import OVERLAP_RULES
from jirt.data.responses import Responses
from jirt.data.tables import with_unique_items
from jirt.io.delimited import read_delimited
from jirt.io.grid import Grid
from jirt.io.layout import LAYOUTS, interpret
from jirt.io.parquet import read_parquet
from jirt.support.errors import DataError, check_choice, located
from jirt.support.files import PathLike
from jirt.support.progress import stage

FORMATS = ("csv", "tsv", "parquet")

_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet")
_UNREAD_SUFFIXES = (".json", ".jsonl", ".json.gz", ".jsonl.gz", ".xls", ".xlsx", ".eval", ".nc")


def read(
    path: PathLike | Iterable[PathLike],
    *,
    format: str | None = None,
    layout: str | None = None,
    subject: str | None = None,
    item: str | None = None,
    score: str | None = None,
    trials: str | None = None,
    benchmark: str | None = None,
    metric: str | Iterable[str] | None = None,
    overlap: str | None = None,
) -> Responses:
    """Read a table of results, the tables in a folder, or a list of either.

    The result's repr says what was read, and every guess that was made.

    Parameters
    ----------
    format
        ``"csv"``, ``"tsv"`` (either may be gzipped) or ``"parquet"``; by default the content tells.
    layout
        ``"wide"``, a row a subject, or ``"long"``, a row a response; by default the header tells.
    subject, item, score, trials, benchmark
        Column names, where they are not the usual ones.
    metric
        The metric to keep, or a list: values of a long table's ``metric`` column, or the names of
        columns that each hold one. By default all are kept.
    overlap
        What to do with a cell that several files hold, as in `Responses.concat`.
    """
    options = {
        "format": (format, FORMATS),
        "layout": (layout, LAYOUTS),
        "overlap": (overlap, OVERLAP_RULES),
    }
    for name, (value, choices) in options.items():
        if value is not None:
            check_choice(name, value, choices)
    named = {
        "subject": subject,
        "item": item,
        "score": score,
        "trials": trials,
        "benchmark": benchmark,
    }
    metrics = None
    if metric is not None:
        metrics = [metric] if isinstance(metric, str) else list(dict.fromkeys(map(str, metric)))
    files, parts, tables = list_files(path), [], []
    for file in files:
        with located(file), stage(f"Reading {file.name}"):
            parts.append(interpret(_read_grid(file, format), layout, named, metrics))
    for file, part in zip(files, with_unique_items(parts), strict=True):
        with located(file):
            tables.append(Responses(part))
    if len(tables) == 1:
        return tables[0]
    with located(f"joining {', '.join(map(str, files[:5]))}{', ...' * (len(files) > 5)}"):
        return Responses.concat(tables, overlap=overlap)


def list_files(path: PathLike | Iterable[PathLike]) -> list[Path]:
    """The files that `read` takes from `path`."""
    entries = list(path) if isinstance(path, Iterable) and not isinstance(path, str) else [path]
    if hasattr(path, "columns") or not all(isinstance(x, str | os.PathLike) for x in entries):
        raise DataError(
            f"got a {type(path).__name__} where a path or a list of paths belongs; "
            "use Responses.from_wide or from_long for a table in memory."
        )
    if not entries:
        raise DataError("the list of paths is empty; name at least one file.")
    files = []
    for entry in (Path(os.fspath(entry)).expanduser() for entry in entries):
        if not entry.is_dir():
            files.append(entry)
            continue
        inside = [
            x for x in entry.iterdir() if x.name.lower().endswith(_SUFFIXES) and x.name[0] != "."
        ]
        if not inside:
            raise DataError(
                f"{entry}: the folder holds no CSV, TSV or Parquet file; name one that does."
            )
        files += sorted(inside)
    return files


def _read_grid(file: Path, format: str | None) -> Grid:
    name = file.name.lower()
    try:
        if format is None and name.endswith(_UNREAD_SUFFIXES):
            raise DataError(
                "jirt reads tables in CSV, TSV or Parquet; save the results as one of those."
            )
        if format is None and file.is_file():
            with file.open("rb") as stream:
                format = (
                    "parquet" if stream.read(4) == b"PAR1" or name.endswith(".parquet") else None
                )
        if format == "parquet":
            return read_parquet(file)
        return read_delimited(file, "\t" if format == "tsv" else None)
    except OSError as error:
        raise DataError(f"{error.strerror or error}; check the path.") from None
