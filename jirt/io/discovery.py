"""From the paths that were named to the files to read, each with its format."""

import os
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from jirt.io.detection import FORMATS, SUFFIXES, Detected, detect, suffix_of
from jirt.io.logs.damage import refuse_damaged
from jirt.io.logs.tools import READERS
from jirt.io.logs.tools.inspect_ai import is_shard
from jirt.io.logs.tools.lm_eval import STAMP
from jirt.io.options import TABLE_FORMATS
from jirt.io.streams import BLOCK, reading
from jirt.support.errors import DataError, check_choice
from jirt.support.files import PathLike
from jirt.support.limits import check_bytes

STANDARD_INPUT = "-"

_METADATA = ("models", "subjects", "items", "questions", "metadata")  # names of such files


class Input(NamedTuple):
    path: Path
    name: str  # in messages
    format: str
    found: bool = False  # in a folder, not named by the user


def entries_of(path: PathLike | Iterable[PathLike]) -> list[Path]:
    is_table = hasattr(path, "columns")
    entries: list[Any] = (
        list(path)
        if isinstance(path, Iterable) and not (is_table or isinstance(path, str))
        else [path]
    )
    if not all(isinstance(x, str | os.PathLike) for x in entries):
        raise DataError(
            f"got a {type(path).__name__} where a path or a list of paths belongs; "
            "use Responses.from_wide or from_long for a table in memory."
        )
    if not entries:
        raise DataError("the list of paths is empty; name at least one file.")
    # Inspect gives the location of some logs as "file:/...".
    return [Path(re.sub("^file:(//)?(?=/)", "", os.fspath(x))).expanduser() for x in entries]


def candidates(entry: Path) -> list[Path]:
    """The files in a folder that might hold results, or the file itself."""
    return [x for x in _walk(entry) if suffix_of(x) in SUFFIXES] if entry.is_dir() else [entry]


@contextmanager
def discovered(
    path: PathLike | Iterable[PathLike], format: str | None, ignored: Iterable[Path] = ()
) -> Iterator[tuple[list[Input], list[str]]]:
    """The files to read, and the names of those passed over. Pipes are copied to a scratch file."""
    if format is not None:
        check_choice("format", format, FORMATS)
    inputs: list[Input] = []
    skipped: list[str] = []
    ignored = {x.resolve() for x in ignored}
    with tempfile.TemporaryDirectory(prefix="jirt-") as scratch:
        entries = entries_of(path)
        for number, entry in enumerate(map(_without_dots, entries), 1):
            name = "standard input" if str(entry) == STANDARD_INPUT else str(entry)
            if str(entry) != STANDARD_INPUT and entry.is_dir():
                taken, passed = _search(entry, format, ignored)
                inputs, skipped = inputs + taken, skipped + passed
                continue
            with reading(name):
                # A subject may be named after the file, or after its folder.
                piped = f"piped-{number}" if len(entries) > 1 else "piped"
                file = _on_disk(entry, Path(scratch, piped, piped))
                kind, has_answers = Detected(format) if format else detect(file)
                inputs += [Input(file, name, kind)] if has_answers else _logs_beside(file, kind)
        yield _without_copies(inputs, skipped), skipped


def _without_dots(entry: Path) -> Path:
    """Folders give names, and ``..`` is none. The links that follow it keep theirs."""
    if ".." not in entry.parts:
        return entry
    end = len(entry.parts) - entry.parts[::-1].index("..")
    return Path(os.path.realpath(Path(*entry.parts[:end])), *entry.parts[end:])


def _on_disk(entry: Path, scratch: Path) -> Path:
    """Readers go over a file twice, which a pipe does not allow."""
    if str(entry) != STANDARD_INPUT:
        if entry.is_file():
            return entry
        with entry.open("rb") as pipe:
            return _copy(pipe, scratch)
    if sys.stdin is None or sys.stdin.isatty():
        raise DataError("nothing is piped in; name a file, or pipe a table into the command.")
    return _copy(sys.stdin.buffer, scratch)


def _copy(source: IO[bytes], target: Path) -> Path:
    target.parent.mkdir()
    with target.open("wb") as file:
        while block := source.read(BLOCK):
            check_bytes(file.tell() + len(block))
            file.write(block)
    return target


def _walk(folder: Path) -> Iterator[Path]:
    visited = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        # Real folders come before links to them, such as HELM's "latest".
        shown = (x for x in folders if x[0] != "." and x != "__MACOSX")
        folders[:] = sorted(shown, key=lambda x: (Path(parent, x).is_symlink(), x))
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        yield from (Path(parent, x) for x in sorted(files) if not x.startswith((".", "~$")))


def _search(folder: Path, format: str | None, ignored: set[Path]) -> tuple[list[Input], list[str]]:
    """A folder's logs; failing those, its own tables; failing those, the tables further down."""
    files = [x for x in _walk(folder) if not ignored or x.resolve() not in ignored]
    known, totals = [], {}
    for file in files:
        if suffix_of(file) in SUFFIXES and file.is_file():
            with reading(file):
                kind, has_answers = detect(file)
            if has_answers:
                known.append(Input(file, str(file), kind, found=True))
            else:
                totals[file] = READERS[kind]
    tables = [x for x in known if x.format in TABLE_FORMATS]
    if format is not None:
        taken = [
            x._replace(format=format) for x in known if x.format == format.replace("tsv", "csv")
        ]
    else:
        logs = [x for x in known if x.format not in TABLE_FORMATS]
        tables = [x for x in tables if x.path.name.lower().split(".")[0] not in _METADATA] or tables
        taken = logs or [x for x in tables if x.path.parent == folder] or tables
    if not taken:
        hint = next((x.hint for x in totals.values() if x.hint), "name one that does")
        raise DataError(
            f"{folder}: the folder holds no {format or 'CSV, other table or log'} that jirt reads"
            f"; {hint}."
        )
    if read := [x.path for x in taken if x.format in READERS]:
        refuse_damaged([x.path for x in known if x.format == "json"], read)
    # Totals go with logs in a folder of the same name, or above. Others are of a run without any.
    homes = defaultdict(list)
    for x in taken:
        homes[x.path.parent].append(x.path)
    names = {name for home in homes for name in home.absolute().parts}
    used = {x for x in totals if x.absolute().parent.name in names or homes.keys() & x.parents}
    used -= {
        x
        for x, reader in totals.items()
        if x.parent in homes and not any(reader.sums_up(x, log) for log in homes[x.parent])
    }
    used |= {x for x in totals if suffix_of(x) == ".csv"}  # It sums up all the runs.
    used |= {x.path for x in taken}
    return taken, [str(x.relative_to(folder)) for x in files if x not in used]


def _logs_beside(summary: Path, format: str) -> list[Input]:
    """The logs that a file of totals sums up: those below it, with its time if it bears one."""
    stamp = re.search(STAMP, summary.name)
    files = (x for x in candidates(summary.parent) if not stamp or stamp[0] in x.name)
    files = (x for x in files if x.parent != summary.parent or READERS[format].sums_up(summary, x))
    kinds = {x: detect(x) for x in files}
    if read := [x for x, kind in kinds.items() if kind == Detected(format)]:
        refuse_damaged([x for x, kind in kinds.items() if kind.format == "json"], read)
        return [Input(x, str(x), format) for x in read]
    remedy = filter(None, ["name the folder of the logs", READERS[format].hint])
    raise DataError(f"this holds totals, not each answer; {'; '.join(remedy)}.")


def _without_copies(inputs: list[Input], skipped: list[str]) -> list[Input]:
    """A log counts once, however it was reached, and shards give way to their merged log."""
    seen: set[Path] = set()
    present, kept = {x.path for x in inputs}, []
    for file in inputs:
        merged = (file.path.parent.parent.with_suffix(x) for x in (".eval", ".json"))
        if is_shard(file.path) and not present.isdisjoint(merged):
            skipped.append(file.path.name)
        elif file.format not in READERS or file.path.resolve() not in seen:
            seen.add(file.path.resolve())
            kept.append(file)
    return kept
