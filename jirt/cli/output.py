"""Print results: tables to standard output, everything else to standard error."""

import json
import sys
from enum import StrEnum

import numpy as np
import pandas as pd

from jirt.analysis.ranking import Ranking
from jirt.support.text import aligned, counted, inert, printable

_MOST_ROWS = 200  # in a table for reading, unless --top says otherwise


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def tell(message: object) -> None:
    print("\n".join(map(printable, str(message).split("\n"))), file=sys.stderr)


def show_warning(message: object, *_: object, **__: object) -> None:
    tell(f"warning: {printable(message)}")


def show_ranking(ranking: Ranking, format: Format, top: int | None) -> None:
    if format is Format.table:
        print(ranking._text(top or _MOST_ROWS))
    else:
        show_frame(ranking.table.iloc[:top].reset_index(), format)


def show_difference(ranking: Ranking, a: str, b: str, format: Format) -> None:
    show_frame(pd.DataFrame([{"a": a, "b": b, **ranking.difference(a, b)}]), format)


def show_pairs(ranking: Ranking, format: Format, top: int | None) -> None:
    ids = ranking.table.index[:top]
    above, below = np.triu_indices(len(ids), 1)
    columns = {
        "a": ids[above],
        "b": ids[below],
        "superiority": ranking.superiority.to_numpy()[above, below],
        "distinguishable": ranking.distinguishable.to_numpy()[above, below],
    }
    show_frame(pd.DataFrame(columns), format)


def show_frame(frame: pd.DataFrame, format: Format) -> None:
    text = [name for name in frame.columns if pd.api.types.is_string_dtype(frame[name])]
    if format is Format.json:
        print(
            json.dumps(frame.astype(object).where(frame.notna(), None).to_dict("records"), indent=1)
        )
    elif format is Format.csv:
        guard = (lambda x: inert(printable(x))) if sys.stdout.isatty() else inert
        guarded = frame.assign(
            **{name: frame[name].map(guard, na_action="ignore") for name in text}
        )
        guarded = guarded.rename(columns=lambda name: guard(str(name)))
        guarded.to_csv(sys.stdout, index=False, lineterminator="\n")
    else:
        rows = [
            [f"{x:.3f}" if isinstance(x, float) else printable(x) for x in row]
            for row in frame.itertuples(index=False)
        ]
        print("\n".join(aligned([list(frame.columns), *rows], left=range(len(text)))))


def describe_chains(diagnostics: dict) -> str:
    return (
        f"R-hat at most {diagnostics['rhat']:.3f}; ESS at least {diagnostics['ess_bulk']:,.0f} in "
        f"the bulk and {diagnostics['ess_tail']:,.0f} in the tails; "
        f"{counted(diagnostics['divergences'], 'divergence')}"
    )
