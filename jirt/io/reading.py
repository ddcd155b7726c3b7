"""`read`: from paths to responses or comparisons."""

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from jirt.data.comparisons import Comparisons
from jirt.data.direction import Direction, directed
from jirt.data.frames import as_frame
from jirt.data.item_columns import with_clusters
from jirt.data.metadata import indexed_by_id
from jirt.data.responses import Responses, parts_of
from jirt.io.arena import holds_votes, interpret_votes
from jirt.io.delimited import read_delimited
from jirt.io.discovery import Input, discovered
from jirt.io.excel import read_excel
from jirt.io.grid import Grid
from jirt.io.identity import keys_of
from jirt.io.joining import Table, joined, period_of
from jirt.io.json_table import NoTableError, read_json_table
from jirt.io.layout import interpret, without_padding
from jirt.io.logs.assembly import assemble
from jirt.io.logs.runs import Logs
from jirt.io.logs.tools import READERS
from jirt.io.long import OtherSplitError
from jirt.io.metadata_files import Data, annotated, changed, interpret_metadata
from jirt.io.options import TABLE_FORMATS, Options
from jirt.io.parquet import read_parquet
from jirt.io.py_irt import read_py_irt
from jirt.io.streams import reading
from jirt.support.errors import DataError, located
from jirt.support.files import PathLike
from jirt.support.progress import stage
from jirt.support.text import counted, encodable, listed

Names = str | Iterable[str] | None

_TABLE_OPTIONS = (
    "layout",
    "transpose",
    "sheet",
    "subject",
    "item",
    "score",
    "successes",
    "trials",
    "benchmark",
)
_PLAIN_FILE_NAMES = ("results", "scores", "predictions", "output", "outputs", "samples", "eval")


def read(
    path: PathLike | Iterable[PathLike],
    *,
    format: str | None = None,
    metric: Names = None,
    filter: Names = None,
    split: Names = None,
    errors: str | None = None,
    missing: float | Iterable[float] | None = None,
    lower_is_better: Direction = None,
    check_totals: bool = True,
    text: bool = False,
    overlap: str | None = None,
    subjects: PathLike | pd.DataFrame | None = None,
    items: PathLike | pd.DataFrame | None = None,
    layout: str | None = None,
    transpose: bool = False,
    sheet: str | None = None,
    decimal: str | None = None,
    metadata: Names = None,
    subject: str | None = None,
    item: str | None = None,
    score: str | None = None,
    successes: str | None = None,
    trials: str | None = None,
    benchmark: str | None = None,
    cluster: str | None = None,
    a: str | None = None,
    b: str | None = None,
    winner: str | None = None,
    weight: str | None = None,
) -> Responses | Comparisons:
    """Read a harness's logs or a table: a file, a folder, ``"-"`` for standard input, or a list.

    Scores give `Responses` and votes give `Comparisons`. The result's repr says what was read,
    what was skipped, and every guess that was made.

    Parameters
    ----------
    format
        ``"csv"``, ``"tsv"``, ``"excel"``, ``"json"``, ``"parquet"``, ``"py-irt"``, or a tool's name
        such as ``"lm-eval"`` or ``"inspect"``; by default the content tells.
    metric
        The metric to keep, or a list. By default a table keeps all, and each task in a log its
        usual one, as it also does if it has none of these.
    filter
        For lm-evaluation-harness: the filter to keep where a task has several, or a list.
    split
        For HELM, or a long table with a column ``split``: the one to keep, or a list.
    errors
        Count an errored sample as ``"missing"`` or as ``"wrong"``; by default as its harness does.
    missing
        The numbers that stand for a missing score; ``[]`` if there are none. By default a usual
        code is missing where it cannot be a score, and any other outlier is refused.
    lower_is_better
        True or False for all the scores, or the names of metrics or benchmarks. By default the
        log tells, or else the metric's name, as with ``wer``, ``loss`` or ``latency``.
    check_totals
        Refuse a log whose own total differs from its scores for no known reason.
    text
        Keep each question and its key, as the item metadata ``text`` and ``key``.
    overlap
        For a rerun, or a cell that repeats: ``"trials"``, or the ``"first"`` or ``"last"`` by time.
    subjects, items
        A file or a frame of metadata to attach, with a row for each id.
    layout
        ``"wide"``, a row a subject, or ``"long"``, a row a response; by default the header tells.
    transpose
        The table is wide, with a row an item and a column a subject.
    sheet
        The name of the sheet to read, in a workbook with several.
    decimal
        ``"."`` or ``","``, where the numbers do not tell.
    metadata
        The columns of a wide table that hold no scores. If given, even empty, none is guessed.
        For a long table or a log: columns or fields to keep as item metadata.
    cluster
        The item column, or the field of a log's documents, by which items share a passage, a
        problem or a conversation. By default a usual one, such as ``passage_id``; ``""`` for none.
    subject, item, score, successes, trials, benchmark, a, b, winner, weight
        Column names, where they are not the usual ones. The last four are for votes.
    """
    options = dict(locals())
    sources = read_sources(options.pop("path"), **options)
    if len(sources) > 1:
        raise DataError(
            "these files hold both scores and votes; read the two kinds apart, and pass them to "
            "`fit` as a list."
        )
    return sources[0]


def read_sources(path: PathLike | Iterable[PathLike], **given: Any) -> list[Data]:
    """The scores, then the votes, that the files hold."""
    options = Options(**given)
    described = {role: x for role in ("subjects", "items") if (x := given.get(role)) is not None}
    frames = {
        role: read_metadata(x, role.removesuffix("s"), options.cluster)
        for role, x in described.items()
    }
    ignored = [Path(x) for x in described.values() if isinstance(x, str | os.PathLike)]
    logs = Logs(options, list(map(str, frames["items"].index)) if "items" in frames else None)
    tables: list[Table] = []
    votes: list[Comparisons] = []
    with discovered(path, options.format, ignored) as (inputs, skipped):
        _check_options_apply(inputs, options)
        label = Path(inputs[0].name).name if len(inputs) == 1 else counted(len(inputs), "file")
        with stage(f"Reading {label}", len(inputs) if len(inputs) > 1 else None) as advance:
            for file in inputs:
                with reading(file.name):
                    found = _read_file(file, logs, skipped, is_alone=len(inputs) == 1)
                if isinstance(found, Comparisons):
                    votes.append(found)
                elif found is not None:
                    tables.append(found)
                advance()
    if logs.runs:
        hint = next(READERS[x.format].hint for x in inputs if x.format in READERS)
        tables.append(Table(logs.runs[0].file, assemble(logs, hint)))
    sources: list[Data] = [joined(tables, options)] if tables else []
    sources += [Comparisons.concat(votes)] if votes else []
    if not sources and logs.unread:
        raise DataError(f"{inputs[0].name}: {logs.unread[0]}; nothing is left to read.")
    if not sources:
        raise DataError(f"{inputs[0].name}: this is no table and no log; name a file of results.")
    if skipped:
        sources[0] = changed(
            sources[0], f"{counted(len(skipped), 'file')} skipped: {listed(skipped)}"
        )
    sources = annotated(list(map(_noting_lookalikes, sources)), frames)
    if options.lower_is_better is not None:  # after the metadata, which may name benchmarks
        if not isinstance(sources[0], Responses):
            raise DataError(f"{inputs[0].name}: votes have no direction; drop `lower_is_better`.")
        sources[0] = Responses(directed(parts_of(sources[0]), options.lower_is_better))
    # Beside scores, votes need not have the column.
    known = [k == 0 or options.cluster in x.item_metadata for k, x in enumerate(sources)]
    return [
        _clustered(x, options.cluster if y else None) for x, y in zip(sources, known, strict=True)
    ]


def _clustered(data: Data, column: str | None) -> Data:
    items, notes = with_clusters(before := data.item_metadata, column)
    return data if items is before else changed(data, *notes, items=items)


def _noting_lookalikes(data: Data) -> Data:
    """Ids are kept exactly, so a stray space or capital makes a second subject or item."""
    for ids in (data.subjects, data.items):
        plain = pd.Index([unicodedata.normalize("NFKC", x).lower().strip(" \t\r\n.") for x in ids])
        if (alike := plain.duplicated(keep=False)).any():
            how = "spaces" if ids[alike].str.strip().has_duplicates else "case or form"
            data = changed(data, f"{ids.name} ids that differ only by {how}: {listed(ids[alike])}")
    return data


def _check_options_apply(inputs: list[Input], options: Options) -> None:
    formats = {x.format for x in inputs}
    if formats.isdisjoint(TABLE_FORMATS) and (idle := options.given(*_TABLE_OPTIONS)):
        raise DataError(f"{inputs[0].name}: `{idle[0]}` is for tables, and this is a log; drop it.")
    if "lm-eval" not in formats and options.filter:
        raise DataError(f"{inputs[0].name}: only logs of lm-eval have a `filter`; drop it.")
    if formats.isdisjoint(("helm", *TABLE_FORMATS)) and options.split:
        raise DataError(f"{inputs[0].name}: only HELM and long tables have a `split`; drop it.")


def _read_file(
    file: Input, logs: Logs, skipped: list[str], is_alone: bool
) -> Table | Comparisons | None:
    """A log goes into `logs`, since it can be settled only together with the others."""
    if file.format in READERS:
        READERS[file.format].read(file.path, logs)
        return None
    if file.format == "py-irt":
        parts = read_py_irt(file.path, logs.options.rules._replace(overlap=None))
        return Table(file.name, parts, file.found)
    try:
        grid = _read_grid(file, logs.options)
    except NoTableError:
        if not file.found:
            raise
        skipped.append(file.path.name)
        return None
    if holds_votes(grid.header, logs.options):
        return interpret_votes(grid, logs.options)
    try:
        parts, rows = interpret(grid, logs.options, _owner(file))
    except OtherSplitError as error:
        logs.unread.append(str(error).rstrip("."))
        skipped.append(file.path.name)
        return None
    if is_alone:  # Times and keys serve only to join tables.
        return Table(file.name, parts)
    period = period_of(grid) if logs.options.overlap in ("first", "last") else None
    return Table(file.name, parts, file.found, period, None if rows is None else keys_of(rows))


def _read_grid(file: Input, options: Options, vectors: bool = False) -> Grid:
    if file.format == "parquet":
        return read_parquet(file.path, vectors)
    if file.format == "excel":
        return read_excel(file.path, options.sheet)
    if file.format in ("csv", "tsv"):
        return read_delimited(file.path, "\t" if file.format == "tsv" else None)
    return read_json_table(file.path, options.layout == "wide" or options.transpose)


def _owner(file: Input) -> str | None:
    """The subject that a file is named after."""
    if file.name != str(file.path):
        return None
    stem = re.sub(r"\.[a-zA-Z]+(\.gz)?$", "", file.path.name)
    return encodable(
        file.path.absolute().parent.name if stem.lower() in _PLAIN_FILE_NAMES else stem
    )


def read_metadata(source: Any, role: str, cluster: str | None = None) -> pd.DataFrame:
    """A table with a row for each subject, or for each item."""
    if isinstance(source, str | os.PathLike):
        with discovered(source, None) as (inputs, _), reading(source):
            if len(inputs) > 1 or inputs[0].format not in TABLE_FORMATS:
                raise DataError(f"`{role}s` takes one table, with a row for each {role}; name one.")
            grid = _read_grid(inputs[0], Options(layout="wide"), vectors=True)
            return interpret_metadata(without_padding(grid), role, cluster)
    with located(f"{role} metadata"):
        return indexed_by_id(as_frame(source), role)
