"""`read`: from paths to responses."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jirt.data.comparisons import Comparisons
from jirt.data.merging import OVERLAP_RULES
from jirt.data.responses import Responses
from jirt.data.tables import with_unique_items
from jirt.io.arena import holds_votes, interpret_votes
from jirt.io.delimited import read_delimited
from jirt.io.grid import Grid
from jirt.io.json_table import read_json_table
from jirt.io.layout import LAYOUTS, interpret
from jirt.io.parquet import read_parquet
from jirt.support.errors import DataError, check_choice, located
from jirt.support.files import PathLike
from jirt.support.progress import stage

FORMATS = ("csv", "tsv", "parquet", "json")

_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet")
_JSON_SUFFIXES = (".json", ".jsonl", ".json.gz", ".jsonl.gz")
_UNREAD_SUFFIXES = (".xls", ".xlsx", ".eval", ".nc")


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
    a: str | None = None,
    b: str | None = None,
    winner: str | None = None,
) -> Responses | Comparisons:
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
    a, b, winner
        Column names in a table of votes, where they are not the usual ones.
    """
    options = dict(locals())
    sources = read_sources(options.pop("path"), **options)
    if len(sources) > 1:
        raise DataError(
            "these files hold both scores and votes; read the two kinds apart, and pass them to "
            "`fit` as a list."
        )
    return sources[0]


def read_sources(
    path: PathLike | Iterable[PathLike], **options: Any
) -> list[Responses | Comparisons]:
    """The scores, then the votes, that the files hold."""
    format, layout, overlap, metric = map(options.get, ("format", "layout", "overlap", "metric"))
    for name, choices in {"format": FORMATS, "layout": LAYOUTS, "overlap": OVERLAP_RULES}.items():
        if options.get(name) is not None:
            check_choice(name, options[name], choices)
    named = {x: options.get(x) for x in ("subject", "item", "score", "trials", "benchmark")}
    seats = {x: options.get(x) for x in ("a", "b", "winner", "item")}
    metrics = None
    if metric is not None:
        metrics = [metric] if isinstance(metric, str) else list(dict.fromkeys(map(str, metric)))
    files, parts, tables, votes = [], [], [], []
    for file in list_files(path):
        with located(file), stage(f"Reading {file.name}"):
            grid = _read_grid(file, format)
            if holds_votes(grid.header, seats):
                votes.append(interpret_votes(grid, seats))
            else:
                files.append(file)
                parts.append(interpret(grid, layout, named, metrics))
    for file, part in zip(files, with_unique_items(parts), strict=True):
        with located(file):
            tables.append(Responses(part))
    if len(tables) > 1:
        with located(f"joining {', '.join(map(str, files[:5]))}{', ...' * (len(files) > 5)}"):
            tables = [Responses.concat(tables, overlap=overlap)]
    return [*tables, *([Comparisons.concat(votes)] if votes else [])]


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
            x
            for x in entry.iterdir()
            if x.name.lower().endswith(_SUFFIXES + _JSON_SUFFIXES) and x.name[0] != "."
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
        if format == "json" or (format is None and name.endswith(_JSON_SUFFIXES)):
            return read_json_table(file)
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
