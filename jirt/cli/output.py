"""Print results: tables to standard output, everything else to standard error."""

import io
import json
import os
import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import numpy as np
import pandas as pd

from jirt.support.errors import check_choice
from jirt.support.files import write_atomically
from jirt.support.results import Result, figure
from jirt.support.text import aligned, inert, more_rows, printable

if TYPE_CHECKING:
    from jirt.analysis.ranking import Ranking

MOST_ROWS = 200  # in a table for reading, unless --top says otherwise


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def tell(message: object) -> None:
    """A message that cannot be written must not cost the work that it is about."""
    if sys.stderr is None:  # It was closed, and `print` would take standard output for it.
        return
    try:
        print("\n".join(map(printable, str(message).split("\n"))), file=sys.stderr, flush=True)
    except OSError:
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Give up on a stream, or Python would fail at it again when it closes it."""
    os.dup2(null := os.open(os.devnull, os.O_WRONLY), stream.fileno())
    os.close(null)


def show_warning(message: object) -> None:
    tell(f"warning: {printable(message)}")


def check_plot(path: Path | None) -> None:
    if path is not None:
        check_choice("the ending of --plot", path.suffix.lower(), (".png", ".svg", ".pdf"))


def save_plot(result: Result, path: Path | None) -> None:
    if path is not None:
        drawn = result.plot().figure
        drawn.savefig(image := io.BytesIO(), format=path.suffix[1:].lower(), dpi=160)  # type: ignore[union-attr]
        write_atomically(path, image.getvalue())


def show_ranking(ranking: "Ranking", format: Format, top: int | None) -> None:
    if format is Format.table:
        print(ranking._text(top or MOST_ROWS))
    else:
        show_frame(ranking.table.iloc[:top].reset_index(), format)


def show_difference(ranking: "Ranking", a: str, b: str, unit: str, format: Format) -> None:
    show_frame(pd.DataFrame([{"a": a, "b": b, **ranking.difference(a, b, unit=unit)}]), format)
    sys.stdout.flush()
    tell(ranking._difference_in_words(a, b))


def show_pairs(ranking: "Ranking", format: Format, top: int | None) -> None:
    ids = ranking.table.index[:top]
    above, below = np.triu_indices(len(ids), 1)
    columns = {
        "a": ids[above],
        "b": ids[below],
        "superiority": ranking.superiority.to_numpy()[above, below],
        "distinguishable": ranking.distinguishable.to_numpy()[above, below],
    }
    show_frame(pd.DataFrame(columns), format)


def show_top(frame: pd.DataFrame, format: Format, top: int | None) -> None:
    shown = frame.iloc[: top or (MOST_ROWS if format is Format.table else None)]
    show_frame(shown, format)
    if format is Format.table and len(shown) < len(frame):
        print(more_rows(len(frame) - len(shown)))


def _text_columns(frame: pd.DataFrame) -> list[int]:
    return [k for k, dtype in enumerate(frame.dtypes) if dtype.kind in "OU"]


def as_csv(frame: pd.DataFrame, shown: Callable[[object], str] = str) -> str:
    """With text that a spreadsheet keeps as text."""

    def guard(value: object) -> str:
        return inert(shown(value))

    guarded = frame.rename(columns=guard)
    for k in _text_columns(frame):
        guarded.isetitem(k, frame.iloc[:, k].map(guard, na_action="ignore"))
    # The writer quotes a field for \r only if rows end in it. Every other piece is outside quotes.
    pieces = guarded.to_csv(index=False, lineterminator="\r\n").split('"')
    pieces[::2] = [x.replace("\r\n", "\n") for x in pieces[::2]]
    return '"'.join(pieces)


def show_frame(frame: pd.DataFrame, format: Format) -> None:
    if format is Format.json:
        # JSON has no infinity.
        known = frame.notna() & ~frame.isin([np.inf, -np.inf])
        print(json.dumps(frame.astype(object).where(known, None).to_dict("records"), indent=1))
    elif format is Format.csv:
        sys.stdout.write(as_csv(frame, printable if sys.stdout.isatty() else str))
    else:
        rows = [[figure(x, 3) for x in row] for row in frame.itertuples(index=False)]
        print(
            "\n".join(aligned([list(map(printable, frame.columns)), *rows], _text_columns(frame)))
        )
