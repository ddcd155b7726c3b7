"""The one-page form of `jirt.versus`."""

from pathlib import Path

import numpy as np
import pandas as pd

from jirt.analysis.verdicts.pairing import UNDECIDED
from jirt.analysis.verdicts.planning import Plan
from jirt.analysis.verdicts.versus import Versus
from jirt.analysis.verdicts.wording import Wording
from jirt.reporting import verdicts
from jirt.reporting.document import Document, Section
from jirt.reporting.tables import Column, Table, best_end, ids, intervals, numbers, table
from jirt.reporting.words import Words, named, without_advice
from jirt.support.text import counted, percent

_MOST_LISTED = 20_000


def write(
    found: Versus,
    target: Path,
    title: str,
    words: Words,
    met: pd.Series | None = None,
    plan: Plan | None = None,
) -> None:
    wording = found._wording
    rows, notes = wording.table, wording.plain.notes
    said = wording._replace(plain=wording.plain._replace(notes=[])).sentences(named)
    answer = said if met is None else [wording.gate(met, named), *said]
    answer += [*map(without_advice, notes), *(plan._sentences_by(named) if plan else [])]
    tables, given = [_comparisons("candidates", "", rows, wording)], list(rows["verdict"])
    if (groups := wording.groups) is not None:
        groups = groups.iloc[np.argsort(groups["verdict"] == UNDECIDED, kind="stable")]
        groups = groups.droplevel(0) if len(rows) == 1 else groups
        tables.append(_comparisons("groups", f"By {named(wording.by)}", groups, wording))
        given += list(groups["verdict"])
    if len(changes := found.changes):
        tables.append(_changes(changes.droplevel(0) if len(rows) == 1 else changes, wording))
    terms = verdicts.meanings(given) | {
        "gained, lost": "The items on which it did better than the baseline, and worse."
    }
    Document(
        title,
        f"{counted(len(rows), 'candidate')} against the baseline {named(wording.baseline)}",
        answer,
        list(map(without_advice, found._diagnostics["warnings"])),
        [Section("versus", "The figures", [], tables, terms=terms)],
    ).write(target, words)


def _index(rows: pd.DataFrame, wording: Wording) -> list[Column]:
    labels = {"group": named(wording.by)}
    return [
        ids(labels.get(x, x), rows.index.get_level_values(x)) for x in map(str, rows.index.names)
    ]


def _scores(rows: pd.DataFrame, wording: Wording) -> list[Column]:
    """The difference, and then the two scores."""
    units, best = wording.units, best_end(wording.plain.lower_is_better)
    name = "points" if units.per_point else "difference"
    return [
        numbers(name, rows["difference"], lambda x: units.number(x, "+"), best),
        numbers("score", rows["score"], units.level, best),
        numbers("baseline", rows["baseline_score"], units.level, best),
    ]


def _comparisons(key: str, caption: str, rows: pd.DataFrame, wording: Wording) -> Table:
    (gap, *scores), name = _scores(rows, wording), f"{percent(wording.prob)} interval"
    columns = [
        *_index(rows, wording),
        gap,
        intervals(name, rows["lower"], rows["upper"], lambda x: wording.units.number(x, "+")),
        Column("verdict", rows["verdict"].tolist()),
        *scores,
        *(numbers(x, rows[x]) for x in ("items", "gained", "lost")),
    ]
    return table(key, caption, columns, first=8)


def _changes(rows: pd.DataFrame, wording: Wording) -> Table:
    gains = rows["difference"].to_numpy() * (1 - 2 * wording.plain.lower_is_better)
    rows = rows.iloc[np.argsort(gains.round(12), kind="stable")]
    columns = [*_index(rows, wording), *_scores(rows, wording)]
    return table("changed", "Items that differ, the losses first", columns, _MOST_LISTED, first=5)
